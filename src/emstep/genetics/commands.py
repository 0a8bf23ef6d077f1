"""emstep alleles and emstep haplotypes"""

import os
import re
from collections.abc import Iterable
from typing import Any

import click

from emstep.errors import InputError
from emstep.genetics import allele_result, haplotype_result
from emstep.genetics.alleles import allele_frequencies
from emstep.genetics.haplotypes import haplotype_frequencies
from emstep.genetics.systems import NAMED_SYSTEMS
from emstep.shell.command_options import INPUT, fitting_options, reading_options
from emstep.shell.genotype_options import genotype_options
from emstep.shell.result import Result
from emstep.shell.runner import runs_job

relatives_option = click.option("--keep-relatives", is_flag=True, help="Also count people whose parents are named.")


@click.command("alleles", short_help="Allele frequencies from phenotypes or genotypes.")
@click.argument("data", nargs=-1, required=True, metavar="FILE|PHENOTYPE=COUNT...")
@click.option("--system", type=click.Choice(NAMED_SYSTEMS, case_sensitive=False), help="[default: from the phenotypes]")
@click.option("--dominance", metavar="'C>I>T'", help="Alleles from dominant to recessive; = joins codominant ones.")
@click.option("--phenotype", "definitions", multiple=True, metavar="A=A/A,A/O", help="A phenotype's genotypes; repeat.")
@click.option("--column", metavar="COL", help="The column of phenotypes.")
@click.option("--counts", metavar="COL", help="The column of counts, or 'none' for one person per row.")
@click.option("--by", metavar="COL|FILE", help="Fit each population in this column, or in this list of samples.")
@genotype_options
@relatives_option
@fitting_options
@reading_options
@runs_job(*allele_result.FILES, details=True)
def alleles(data: tuple[str, ...], definitions: tuple[str, ...], start: tuple[str, ...], **options: Any) -> Result:
    """Estimate allele frequencies from phenotypes or genotypes, and test Hardy-Weinberg proportions.

    \b
      emstep alleles A=16 B=2 AB=1 O=11
      emstep alleles moths.csv --dominance 'C>I>T'
      emstep alleles donors.csv --by region
      emstep alleles cohort.vcf.gz --by populations.csv -o results
    """
    given = file_or_numbers(data, "a count such as A=16")
    return allele_frequencies(given, phenotypes=_phenotype_map(definitions), start=_start(start), **options)


@click.command("haplotypes", short_help="Haplotype frequencies from unphased genotypes.")
@click.argument("file", type=INPUT)
@genotype_options
@relatives_option
@click.option("--ignore-phase", is_flag=True, help="Treat phased calls as unphased.")
@fitting_options
@reading_options
@runs_job(*haplotype_result.FILES, details=True)
def haplotypes(file: str, start: tuple[str, ...], **options: Any) -> Result:
    """Estimate haplotype frequencies, each person's likeliest pair, and linkage disequilibrium.

    FILE is a VCF, one of PLINK's, GENEPOP's or STRUCTURE's files, or a table with a row per person and two columns per
    locus, such as A_1 and A_2.

    \b
      emstep haplotypes hla.csv --loci A,B,DRB1
      emstep haplotypes cohort.vcf.gz --region 20:2000000-2013000 -o results
    """
    return haplotype_frequencies(file, start=_start(start), **options)


def _start(words: tuple[str, ...]) -> str | dict[str, float] | None:
    return file_or_numbers(words, "a frequency such as A=0.4") or None


def file_or_numbers(words: tuple[str, ...], what: str) -> str | dict[str, float]:
    """One path, or words such as A=16 and A=.4,B=.2 as numbers by name."""
    if len(words) == 1 and (words[0] == "-" or os.path.exists(words[0])):
        return words[0]
    numbers = {}
    for part in _assignments(words):
        name, equals, text = map(str.strip, part.rpartition("="))
        if not (name and equals):
            raise InputError(f"{part!r} is neither a file nor {what}")
        if name in numbers:
            raise InputError(f"{name} is given twice")
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) and text != "1.000":
            raise InputError(f"{part!r}: the sign in {text} may mark decimals or thousands; leave it out")
        try:
            value = float(text)
        except ValueError:
            raise InputError(f"{part!r}: {text!r} is not a number") from None
        numbers[name] = int(value) if value.is_integer() and abs(value) < 1e15 else value
    return numbers


def _assignments(words: Iterable[str]) -> Iterable[str]:
    for word in words:
        yield from re.split(r"[,;\s]+(?=[^=,;]+=)", word.strip(" ,;")) if word.count("=") > 1 else [word.rstrip(",;")]


def _phenotype_map(definitions: tuple[str, ...]) -> dict[str, str] | None:
    phenotypes: dict[str, str] = {}
    for definition in definitions:
        name, equals, genotypes = map(str.strip, definition.partition("="))
        if not (name and equals) or name in phenotypes:
            raise InputError(f"--phenotype {definition!r} must look like A=A/A,A/O, and define each phenotype once")
        phenotypes[name] = genotypes
    return phenotypes or None

"""Genotype List strings (Milius et al. 2013).

From the loosest to the tightest, ^ parts loci, | possible genotypes, + chromosomes, ~ the genes on one chromosome, and
/ possible alleles.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from emstep.data.genotypes import hla
from emstep.data.genotypes.cells import BLANK, NO_CALL, NO_GENE, AlleleCells, AlleleLabels
from emstep.data.genotypes.selection import locus_key
from emstep.data.names import count_of
from emstep.errors import InputError

OPERATOR = re.compile(r"[\w*] *[+^] *[\w*?]|\*.*~.*\*")
MOST_GENOTYPES = 1000  # in one list; each multiplies a person's pairs of haplotypes

Call = tuple[str, int, list[list[str]]]
"""A locus, its phase set or 0, and the one or two lists of alleles in each possible genotype."""


def gl_cells(
    columns: Mapping[str, Sequence[str | None]],
    people: Sequence[int],
    labels: AlleleLabels,
    place: Callable[[int, str], str],
    note: Callable[[str], None],
) -> AlleleCells:
    """`people` has the number of each row's person. A locus is named by its alleles' gene, or else by its column."""
    names = {locus_key(name): name for name in columns}
    found: dict[str, dict[int, tuple[int, str, int, list[list[str]]]]] = {}
    parsed = lru_cache(None)(_calls)
    for number, (column, cells) in enumerate(columns.items()):
        for row, cell in enumerate(cells):
            try:
                calls = [] if cell is None or NO_CALL.fullmatch(cell) else parsed(cell, column)
            except ValueError as error:
                raise InputError(f"{place(row, column)}: {error}") from None
            for locus, phase_set, genotypes in calls:
                own = found.setdefault(names.setdefault(locus_key(locus), locus), {})
                if people[row] in own:
                    if locus != hla.DRB345 or max(map(len, [*genotypes, *own[people[row]][3]])) > 1:
                        raise InputError(f"{place(row, column)}: the person has a second genotype at {locus}")
                    genotypes = [a + b for a in own[people[row]][3] for b in genotypes]  # DRB3*01:01^DRB5*01:01
                own[people[row]] = row, column, phase_set and phase_set * len(columns) + number, genotypes
    loci = list(found)

    def where(locus: int, person: int, _: int) -> str:
        return place(*found[loci[locus]][person][:2])

    codes = np.full((len(loci), max(people) + 1, 2), BLANK, np.int32)
    phase_sets, n_single = np.zeros(codes.shape[:2], np.int32), 0
    coded = AlleleCells(loci, labels, codes, where)
    for i, locus in enumerate(loci):
        if locus == hla.DRB345:  # a string that has other loci and not this one says that the genes are not there
            codes[i, sorted(set().union(*found.values()))] = labels[NO_GENE]
        for person, (_, _, phase_sets[i, person], genotypes) in found[locus].items():
            pairs = [(labels[own[0]], labels[own[-1]]) for own in genotypes]
            if hla.OPTIONAL_GENE.match(locus):
                pairs += [(labels[own[0]], labels[NO_GENE]) for own in genotypes if len(own) == 1]
            n_single += len(genotypes[0]) == 1 and not hla.OPTIONAL_GENE.match(locus)
            codes[i, person] = pairs[0]
            if pairs[1:]:
                coded.alternatives[i, person] = pairs[1:]
    if n_single:
        note(f"where a GL string has no +, both chromosomes carry an allele it names ({count_of(n_single, 'call')})")
    coded.phase_sets = phase_sets if phase_sets.any() else None
    return coded


def _calls(text: str, column: str) -> list[Call]:
    calls: list[Call] = []
    for number, block in enumerate(filter(str.strip, text.split("^")), 1):
        genotypes = [[part.strip() for part in genotype.split("+")] for genotype in block.split("|")]
        if len(genotypes) > MOST_GENOTYPES:
            raise ValueError(f"{len(genotypes):,} possible genotypes are over the limit of {MOST_GENOTYPES:,}")
        if not all(1 <= len(own) <= 2 and all(own) for own in genotypes):
            raise ValueError(f"{block[:60]!r} does not have one or two chromosomes, joined by +")
        if "~" not in block:
            if len(genotypes) > 1 and "+" not in block and not hla.is_marked(block):
                raise ValueError(f"{block[:60]!r} has no +, unlike the GL strings in its column")
            calls.append((_locus(genotypes[0][0], column), 0, genotypes))
            continue
        if len(genotypes) > 1:
            raise ValueError("a choice among phased haplotypes (~ with |) cannot be read; list each locus apart")
        chromosomes = [{_locus(name, column): name for name in own.split("~")} for own in genotypes[0]]
        if any(len(genes) <= own.count("~") for genes, own in zip(chromosomes, genotypes[0], strict=True)):
            raise ValueError(f"each allele in {block[:60]!r} must name its own gene, as in A*01:01~B*08:01")
        for locus in chromosomes[0] | chromosomes[-1]:
            unnamed = NO_GENE if hla.OPTIONAL_GENE.match(locus) else "?"
            calls.append((locus, number, [[own.get(locus, unnamed) for own in chromosomes]]))
    return calls


def _locus(name: str, column: str) -> str:
    if (gene := hla.gene_of(name := name.strip())) is None:
        return column
    return hla.DRB345 if hla.locus_of(gene) == hla.DRB345 else name.partition("*")[0]

"""emstep haplotypes"""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import click
import numpy as np

from emstep.data.output import Content, to_json
from emstep.data.tables import TableOptions, columns_writer
from emstep.genetics.api import HaplotypeFrequencies, fit_haplotypes, loaded_start, read_genotypes
from emstep.genetics.commands.options import fix_option, start_option
from emstep.genetics.formats.model_file import HAPLOTYPES
from emstep.genetics.haplotypes import TOL
from emstep.shell import report
from emstep.shell.options import INPUT, Fitting, check_output, fit_fields, fit_line, fitting_options, write_output
from emstep.shell.reporting import write_report
from emstep.shell.table_options import open_table, table_options
from emstep.shell.terminal import note, say, say_table

OUTPUTS = ("model.json", "frequencies.csv", "pairs.csv", "linkage.csv")
SHOWN = 10  # rows of each table in the summary
CONFIDENT = 0.95


@click.command("haplotypes", short_help="Haplotype frequencies from unphased genotypes.")
@click.argument("file", type=INPUT)
@click.option("--loci", metavar="A,B,DRB1", help="Loci to use, in this order [default: all].")
@click.option("--region", metavar="CHROM:FROM-TO", help="The part of a VCF to use.")
@click.option("--ignore-phase", is_flag=True, help="Treat phased calls as unphased.")
@fitting_options
@table_options
def command(
    file: str, loci: str | None, region: str | None, ignore_phase: bool, fitting: Fitting, reading: TableOptions
) -> None:
    """Estimate haplotype frequencies, each person's likeliest pair, and linkage disequilibrium.

    FILE is a VCF, or a table with a row per person and two columns per locus, such as A_1 and A_2.

    \b
      emstep haplotypes hla.csv --loci A,B,DRB1
      emstep haplotypes cohort.vcf.gz --region 20:2000000-2013000 -o results
    """
    given = start_option(fitting.start)
    inputs = [file, given if isinstance(given, str) else None]
    check_output(fitting.output, OUTPUTS, inputs)
    start = loaded_start(given, HAPLOTYPES)
    wanted = None if loci is None else [name.strip() for name in loci.split(",") if name.strip()]
    genotypes = read_genotypes(file, wanted, region, not ignore_phase, start, lambda path: open_table(path, reading))
    for text in genotypes.notes:
        note(text)
    result = fit_haplotypes(genotypes, fitting.settings(TOL), start, fix_option(fitting.fix))
    if fitting.as_json:
        trace = [{"frequencies": step.params, "log_likelihood": step.log_likelihood} for step in fitting.steps]
        click.echo(to_json(_document(result) | ({"trace": trace} if trace else {})), nl=False)
    else:
        if fitting.steps:
            fitting.say_trace(list(fitting.steps[0].params)[:SHOWN], lambda params: islice(params.values(), SHOWN))
            say()
        _summarise(result)
    if fitting.output:
        assert result.pairs is not None
        tables: list[dict[str, Any]] = [
            {"haplotype": list(result.frequencies), "frequency": result.fit.params},
            result.pairs._asdict(),
            _linkage_columns(result),
        ]
        contents: list[Content] = [result.model_text(), *map(columns_writer, tables)]
        write_output(fitting.output, dict(zip(OUTPUTS, contents, strict=True)), inputs)
        write_report(fitting.output, fitting.seed, inputs, lambda: report.HaplotypeView(result, file))


def _document(result: HaplotypeFrequencies) -> dict[str, Any]:
    return {
        **fit_fields(result.fit),
        "loci": result.loci,
        "people": result.n_people,
        "incomplete": result.n_incomplete,
        "frequencies": result.frequencies,
        "linkage": result.linkage,
        "pairs": result.pairs,
    }


def _linkage_columns(result: HaplotypeFrequencies) -> dict[str, Any]:
    i, j = np.triu_indices(len(result.loci), 1)
    loci, (d_prime, r2) = np.array(result.loci, object), result.linkage
    return {"locus_1": loci[i], "locus_2": loci[j], "d_prime": d_prime[i, j], "r2": r2[i, j]}


def _some(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= SHOWN else [*names[:3], "...", names[-1]])


def _summarise(result: HaplotypeFrequencies) -> None:
    assert result.pairs is not None
    gaps = f" ({result.n_incomplete:,} with missing calls, which are summed over)" * bool(result.n_incomplete)
    say(f"{result.n_people:,} people{gaps}; loci ({len(result.loci)}): {_some(result.loci)}.")
    say(f"{fit_line(result.fit)}\n")
    top = list(islice(result.frequencies.items(), SHOWN))
    say_table(["haplotype", "frequency"], [[name, f"{frequency:.6f}"] for name, frequency in top])
    if more := len(result.frequencies) - len(top):
        say(f"and {more:,} more, which add up to {result.fit.params[SHOWN:].sum():.6f}")
    if len(result.loci) > 1:
        columns = _linkage_columns(result)
        strongest = np.sort(np.argsort(-columns["r2"], kind="stable")[:SHOWN])
        rows = zip(*(column[strongest] for column in columns.values()), strict=True)
        say()
        say_table(
            ["loci", "D'", "r2"], [[f"{a} {b}", *(v if v != v else f"{v:.4f}" for v in ld)] for a, b, *ld in rows]
        )
        if more := len(columns["r2"]) - len(strongest):
            say(f"and {more:,} weaker pairs of loci")
        if constant := [name for name, r2 in zip(result.loci, result.linkage.r2.diagonal(), strict=True) if r2 != r2]:
            say(f"D' and r2 are undefined for a locus with one allele: {_some(constant)}.")
    n_confident = int((result.pairs.probability >= CONFIDENT).sum())
    say(f"\nThe likeliest pair has probability {CONFIDENT} or more for {n_confident:,} people; -o DIR lists each pair.")

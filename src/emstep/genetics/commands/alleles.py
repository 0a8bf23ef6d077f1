"""emstep alleles"""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import click

from emstep.data.output import Content, to_json
from emstep.data.tables import TableOptions, columns_writer
from emstep.errors import InputError
from emstep.genetics.alleles import TOL
from emstep.genetics.api import AlleleFrequencies, fit_alleles
from emstep.genetics.commands.options import assignments, fix_option, start_option
from emstep.genetics.formats.phenotypes import tally_counts, tally_table
from emstep.genetics.systems import NAMED_SYSTEMS, choose_system
from emstep.shell import report
from emstep.shell.options import Fitting, check_output, fit_fields, fit_line, fitting_options, write_output
from emstep.shell.reporting import write_report
from emstep.shell.table_options import open_table, table_options
from emstep.shell.terminal import note, say, say_table

OUTPUTS = ("model.json", "frequencies.csv", "genotypes.csv")
LONGEST_TABLE = 30  # rows of genotypes or phenotypes in the summary

Results = dict[Any, AlleleFrequencies]


@click.command("alleles", short_help="Allele frequencies from counts of phenotypes.")
@click.argument("data", nargs=-1, required=True, metavar="FILE|PHENOTYPE=COUNT...")
@click.option("--system", type=click.Choice(NAMED_SYSTEMS, case_sensitive=False), help="[default: from the phenotypes]")
@click.option("--dominance", metavar="'C>I>T'", help="Alleles from dominant to recessive; = joins codominant ones.")
@click.option("--phenotype", "definitions", multiple=True, metavar="A=A/A,A/O", help="A phenotype's genotypes; repeat.")
@click.option("--column", metavar="COL", help="The column of phenotypes.")
@click.option("--counts", metavar="COL", help="The column of counts, or 'none' for one person per row.")
@click.option("--by", metavar="COL", help="Estimate each population in this column separately.")
@fitting_options
@table_options
def command(
    data: tuple[str, ...],
    system: str | None,
    dominance: str | None,
    definitions: tuple[str, ...],
    column: str | None,
    counts: str | None,
    by: str | None,
    fitting: Fitting,
    reading: TableOptions,
) -> None:
    """Estimate allele frequencies from phenotypes by gene counting, and test Hardy-Weinberg proportions.

    \b
      emstep alleles A=16 B=2 AB=1 O=11
      emstep alleles moths.csv --dominance 'C>I>T'
      emstep alleles donors.csv --by region
    """
    start = start_option(fitting.start)
    path = data[0] if len(data) == 1 and (data[0] == "-" or os.path.exists(data[0])) else None
    inputs = [path, start if isinstance(start, str) else None]
    check_output(fitting.output, OUTPUTS, inputs)
    choose = partial(choose_system, name=system, dominance=dominance, phenotypes=_phenotype_map(definitions))
    if path is not None:
        tally = tally_table(open_table(path, reading), choose, column, counts, by)
    elif column or counts or by:
        raise InputError(f"--column, --counts and --by need one table, and {data[0]!r} is not a file")
    else:
        tally = tally_counts(assignments(data, "a count such as A=16"), choose)
    for text in tally.notes:
        note(text)
    fitted = fit_alleles(tally, fitting.settings(TOL), start, fix_option(fitting.fix))
    results: Results = {None: fitted} if isinstance(fitted, AlleleFrequencies) else dict(fitted.items())
    beginnings = [i for i, step in enumerate(fitting.steps) if step.iteration == 0]
    traces = [fitting.steps[a:b] for a, b in zip(beginnings, [*beginnings[1:], None], strict=False)]
    documents = {}
    for i, (population, result) in enumerate(results.items()):
        steps = traces[i] if traces else []
        if fitting.as_json:
            documents[population] = _document(result)
            if steps:
                documents[population]["trace"] = [
                    {
                        "frequencies": dict(zip(result.frequencies, s.params, strict=True)),
                        "log_likelihood": s.log_likelihood,
                    }
                    for s in steps
                ]
            continue
        if population is not None:
            say(f"{chr(10) * bool(i)}== {by}: {population} ==")
        if steps:
            traced = replace(fitting)
            traced.steps = steps
            traced.say_trace(list(result.frequencies))
            say()
        _summarise(result)
    if fitting.as_json:
        click.echo(to_json(documents[None] if by is None else _pooled(documents)), nl=False)
    if fitting.output:
        write_output(fitting.output, dict(zip(OUTPUTS, [fitted.model_text(), *_tables(results)], strict=True)), inputs)
        write_report(fitting.output, fitting.seed, inputs, lambda: report.AlleleView(results, path))


def _phenotype_map(definitions: tuple[str, ...]) -> dict[str, str] | None:
    phenotypes: dict[str, str] = {}
    for definition in definitions:
        name, equals, genotypes = map(str.strip, definition.partition("="))
        if not (name and equals) or name in phenotypes:
            raise InputError(f"--phenotype {definition!r} must look like A=A/A,A/O, and define each phenotype once")
        phenotypes[name] = genotypes
    return phenotypes or None


def _document(result: AlleleFrequencies) -> dict[str, Any]:
    names = "frequencies standard_errors intervals observed expected genotype_counts hardy_weinberg boundary identified"
    fields = {name: getattr(result, name) for name in [*names.split(), "notes"]}
    return {**fit_fields(result.fit), "system": result.system.name, "people": result.n_people, **fields}


def _pooled(documents: dict[Any, dict[str, Any]]) -> dict[str, Any]:
    return {
        "log_likelihood": sum(document["log_likelihood"] for document in documents.values()),
        "converged": all(document["converged"] for document in documents.values()),
        "populations": documents,
    }


def _summarise(result: AlleleFrequencies) -> None:
    say(f"{result.n_people:,} people, {result.system.name} system. {fit_line(result.fit)}\n")
    rows = []
    for name, frequency in result.frequencies.items():
        error, (low, high) = result.standard_errors[name], result.intervals[name]
        shown = "fixed" if name in result.fixed else "-" if error != error else _share(error)
        rows.append([name, _share(frequency), shown, f"{_share(low)} to {_share(high)}" if low < high else "-"])
    say_table(["allele", "frequency", "std. error", "95% interval"], rows)
    if len(result.observed) <= LONGEST_TABLE:
        say()
        rows = [[name, str(count), f"{result.expected[name]:.2f}"] for name, count in result.observed.items()]
        say_table(["phenotype", "observed", "expected"], rows)
    if len(result.observed) < len(result.genotype_counts) <= LONGEST_TABLE:
        say()
        say_table(["genotype", "expected people"], [[name, f"{n:.2f}"] for name, n in result.genotype_counts.items()])
    say()
    test = result.hardy_weinberg
    if test.chi_square is not None:
        permuted = "" if test.permutation_p_value is None else f"; by permutation p = {test.permutation_p_value:.3g}"
        say(f"Hardy-Weinberg: chi-square {test.chi_square:.4f}, {test.df} df, p = {test.p_value:.3g}{permuted}.")
    for text in dict.fromkeys(filter(None, [test.note, *result.notes])):
        say(text)


def _share(value: float) -> str:
    return f"{value:.2e}" if 0 < value < 1e-4 else f"{value:.6f}"


def _tables(results: Results) -> list[Content]:
    frequencies: list[tuple[Any, ...]] = [
        (population, name, frequency, result.standard_errors[name], *result.intervals[name])
        for population, result in results.items()
        for name, frequency in result.frequencies.items()
    ]
    genotypes: list[tuple[Any, ...]] = [
        (population, *item) for population, result in results.items() for item in result.genotype_counts.items()
    ]
    headers = ["allele", "frequency", "standard_error", "lower_95", "upper_95"], ["genotype", "expected_people"]
    writers: list[Content] = []
    for header, rows in zip(headers, (frequencies, genotypes), strict=True):
        columns = list(zip(["population", *header], zip(*rows, strict=True), strict=True))
        writers.append(columns_writer(dict(columns[None in results :])))
    return writers

"""emstep impute"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from emstep.data.output import Content, to_json
from emstep.data.tables import Table, TableOptions, choose_columns
from emstep.data.variables import Variables
from emstep.engine import StandardErrors
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Gaussian
from emstep.imputation import normal
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model_file import IMPUTER_KIND, StoredMixture, imputer_from, mixture_text
from emstep.shell import report
from emstep.shell.family_options import check_same_columns, read_start
from emstep.shell.model_file import read_model
from emstep.shell.options import (
    INPUT,
    MODEL_FILE,
    Fitting,
    check_output,
    fit_fields,
    fit_line,
    fitting_options,
    write_output,
)
from emstep.shell.reporting import write_report
from emstep.shell.scaling import checkpoint_option, dask_options, placed_rows
from emstep.shell.summary import (
    MOST_LINES,
    count_missing,
    notes_of,
    say_data,
    say_left_out,
)
from emstep.shell.table_options import columns_option, open_table, table_options
from emstep.shell.terminal import note, say, say_table

IMPUTED_FILE = "imputed.csv"


@click.command()
@click.argument("file", type=INPUT)
@columns_option
@click.option(
    "--draws", "n_draws", type=click.IntRange(1, 1000), metavar="M", help="Also write M multiple imputations."
)
@click.option("--errors", "with_errors", is_flag=True, help="Add standard errors.")
@dask_options
@fitting_options
@checkpoint_option
@table_options
def command(
    file: str,
    columns: list[str] | None,
    n_draws: int | None,
    with_errors: bool,
    on_dask: bool,
    fitting: Fitting,
    reading: TableOptions,
) -> None:
    """Estimate the mean and covariance of a table with holes, and with -o fill the holes."""
    if n_draws and not fitting.output:
        raise InputError("--draws needs -o DIR to write the tables to")
    inputs, draw_files = [file, *fitting.start], [f"draw_{number + 1}.csv" for number in range(n_draws or 0)]
    check_output(fitting.output, [MODEL_FILE, IMPUTED_FILE, *draw_files], inputs)
    table = open_table(file, reading)
    names, left_out = choose_columns(table, columns)
    variables, settings = Variables(names), fitting.settings(normal.TOL_PER_ROW)
    start = read_start(fitting.start, lambda path: _values_in(path, variables))
    with variables.placed(table):
        values = variables.read(table)
        with placed_rows(Gaussian(), values, None, 1, on_dask) as rows:
            fitted = normal.fit_normal(
                rows, start=start, fixed=[name.lower() for name in fitting.fix], settings=settings
            )
            errors = normal.errors(fitted, rows, fitting.threads) if with_errors else None
    n_missing = count_missing(values)
    if fitting.as_json:
        click.echo(
            to_json(
                _document(fitted, names, n_missing, errors, fitting)
                | {"left_out": left_out, "notes": notes_of(fitted, errors)}
            ),
            nl=False,
        )
        say_left_out(left_out, fitting)
    else:
        say_data(table, fitted.family, variables, int(n_missing.sum()))
        say_left_out(left_out, fitting)
        _say_result(fitted, names, n_missing, errors, fitting)
    for text in notes_of(fitted, errors):
        note(text)
    if fitting.output:
        files: dict[str, Content] = {
            MODEL_FILE: mixture_text(StoredMixture(fitted, variables, table.has_header), IMPUTER_KIND),
            IMPUTED_FILE: filled_table(table, variables, normal.impute(fitted, values)),
        }
        next_draw = _next_draw_writer(table, variables, normal.draws(fitted, values, len(draw_files), settings))
        write_output(fitting.output, files | dict.fromkeys(draw_files, next_draw), inputs)
        write_report(
            fitting.output,
            fitting.seed,
            inputs,
            lambda: report.ImputationView(
                fitted, names, report.Sample.of(values), n_missing, errors, table.source, left_out
            ),
        )
    elif not fitting.as_json:
        note("Add -o DIR to write the table with its holes filled.")


def filled_table(table: Table, variables: Variables, filled: Array) -> Any:
    return table.writer(filled=dict(zip(variables.columns, filled.T, strict=True)))


def _next_draw_writer(table: Table, variables: Variables, tables: Iterator[Array]) -> Content:
    """Each call writes a further draw, so that only one is in memory."""

    def write(path: Path) -> None:
        filled_table(table, variables, next(tables))(path)

    return write


def _values_in(path: str, variables: Variables) -> dict[str, Any]:
    stored = read_model(path, {IMPUTER_KIND: imputer_from})
    check_same_columns(path, stored.variables, stored.named, variables)
    return normal.by_name(stored.mixture.params)


def _document(
    fitted: FittedMixture, names: list[str], n_missing: Array, errors: StandardErrors | None, fitting: Fitting
) -> dict[str, Any]:
    assert fitted.fit is not None
    document = fit_fields(fitted.fit) | {"columns": names, "missing": n_missing, **normal.by_name(fitted.params)}
    if errors:
        document["standard_errors"] = errors.errors
    if fitting.trace:
        document["trace"] = [{"log_likelihood": s.log_likelihood, **normal.by_name(s.params)} for s in fitting.steps]
    return document


def _say_result(
    fitted: FittedMixture, names: list[str], n_missing: Array, errors: StandardErrors | None, fitting: Fitting
) -> None:
    assert fitted.fit is not None
    if fitting.trace:
        say()
        fitting.say_trace([f"mean {name}" for name in names], lambda params: params.components.means[0])
    say(f"\n{fit_line(fitted.fit)}\n")
    mean, covariance = normal.by_name(fitted.params).values()
    shown = {"column": names, "missing": n_missing.tolist(), "mean": mean.tolist()}
    if errors:
        shown["standard error"] = errors.errors["mean"].tolist()
    shown["sd"] = np.sqrt(covariance.diagonal()).tolist()
    say_table(list(shown), list(zip(*shown.values(), strict=True))[:MOST_LINES])
    if len(names) > MOST_LINES:
        say(f"... and {len(names) - MOST_LINES} more columns; --json has them all")

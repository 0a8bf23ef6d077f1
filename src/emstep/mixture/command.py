"""emstep cluster"""

from dataclasses import replace
from functools import partial
from typing import Any

import click
import numpy as np

from emstep.data.dataset import Table
from emstep.data.output import to_json
from emstep.data.tables import TableOptions
from emstep.errors import InputError
from emstep.latent.family_choice import Chosen, FamilyChoice, choose_family
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.memberships import CLUSTERS_FILE, read_weights, rows_with_clusters
from emstep.mixture.model import MixtureParams
from emstep.mixture.model_file import KIND, StoredMixture, mixture_from, mixture_text
from emstep.mixture.selection import CRITERIA, USUAL_COUNTS, Selection, select
from emstep.shell import report
from emstep.shell.family_options import Counts, check_same_columns, family_options, is_model_file, read_start
from emstep.shell.model_file import read_model
from emstep.shell.options import (
    INPUT,
    MODEL_FILE,
    Fitting,
    check_output,
    fitting_options,
    write_output,
)
from emstep.shell.reporting import write_report
from emstep.shell.scaling import checkpoint_option, dask_options, placed_rows
from emstep.shell.summary import (
    count_missing,
    model_fields,
    notes_of,
    say_data,
    say_left_out,
    say_model,
)
from emstep.shell.table_options import columns_option, open_table, table_options
from emstep.shell.terminal import note, say, say_table

EVERY_FORM = "auto"


@click.command()
@click.argument("file", type=INPUT)
@click.option(
    "-k", "counts", type=Counts(), metavar="N|A-B", help="Clusters, or a range to choose from [default: search]."
)
@columns_option
@family_options
@click.option("--weights", metavar="COL", help="A column that says how many times each row counts.")
@click.option("--criterion", type=click.Choice(CRITERIA, case_sensitive=False), default="bic", show_default=True)
@click.option("--errors", "with_errors", is_flag=True, help="Add standard errors.")
@click.option("--device", default="cpu", metavar="cuda[:N]", help="Run a Gaussian mixture on a GPU.")
@dask_options
@fitting_options
@checkpoint_option
@table_options
def command(
    file: str,
    counts: list[int] | None,
    columns: list[str] | None,
    choice: FamilyChoice,
    weights: str | None,
    criterion: str,
    with_errors: bool,
    device: str,
    on_dask: bool,
    fitting: Fitting,
    reading: TableOptions,
) -> None:
    """Cluster the rows of a table with a mixture model.

    Without -k, the number of clusters and the covariance form are chosen by BIC. With -k N the form is full, unless
    --covariance names another, or is auto to search. --tol is per row.
    """
    inputs = [file, *fitting.start]
    check_output(fitting.output, [MODEL_FILE, CLUSTERS_FILE], inputs)
    table = open_table(file, reading)
    row_weights = read_weights(table, weights)
    origins = [entry for entry in fitting.start if is_model_file(entry)]
    if origins and choice == FamilyChoice() and columns is None:
        stored = read_model(origins[-1], {KIND: mixture_from})
        chosen = Chosen(stored.mixture.family, stored.variables, {})
    else:
        searched = choice.covariance is not None and choice.covariance.lower() == EVERY_FORM
        chosen = choose_family(
            table, columns, replace(choice, covariance="full") if searched else choice, [weights] if weights else []
        )
    with chosen.variables.placed(table):
        values = chosen.variables.read(table)
        with placed_rows(chosen.family, values, row_weights, max(counts or USUAL_COUNTS), on_dask, device) as rows:
            mixture, selection = _fit(chosen, rows, counts, choice.covariance, criterion, fitting)
            errors = mixture.standard_errors(rows, n_jobs=fitting.threads) if with_errors else None
    if fitting.as_json:
        own = {"identified": mixture.identified} | ({"candidates": selection.candidates} if selection else {})
        click.echo(to_json(model_fields(mixture, chosen.variables, errors, fitting, chosen.left_out) | own), nl=False)
        say_left_out(chosen.left_out, fitting)
    else:
        say_data(table, mixture.family, chosen.variables, count_missing(values).sum())
        say_left_out(chosen.left_out, fitting)
        if selection:
            _say_selection(selection)
        lines_of = partial(MixtureParams.lines, family=mixture.family, columns=chosen.variables.columns)
        say_model(mixture, "cluster", lines_of, errors, fitting)
    for text in notes_of(mixture, errors):
        note(text)
    if fitting.output:
        stored = StoredMixture(mixture, chosen.variables, table.has_header)
        files = {
            MODEL_FILE: mixture_text(stored),
            CLUSTERS_FILE: rows_with_clusters(table, mixture, values, row_weights, fitting.threads),
        }
        write_output(fitting.output, files, inputs)
        write_report(
            fitting.output,
            fitting.seed,
            inputs,
            lambda: report.ClusterView(
                mixture,
                chosen.variables,
                report.Sample.of(values, row_weights),
                selection,
                errors,
                table,
                chosen.left_out,
            ),
        )


def _fit(
    chosen: Chosen,
    rows: Table,
    counts: list[int] | None,
    covariance: str | None,
    criterion: str,
    fitting: Fitting,
) -> tuple[FittedMixture, Selection | None]:
    settings, family = fitting.settings(), chosen.family
    start = read_start(fitting.start, lambda path: _values_in(path, chosen))
    if counts is None and "weights" in start:
        counts = [np.size(start["weights"])]
    every_form = covariance is not None and covariance.lower() == EVERY_FORM
    guided = start or fitting.fix or fitting.trace
    if counts is not None and len(counts) == 1 and not every_form:
        fixed = [name.strip().lower() for name in fitting.fix]
        mixture = fit_mixture(family, counts[0], rows, start=start, fixed=fixed, tol=fitting.tol, settings=settings)
        assert mixture.fit is not None
        if guided or covariance or family.discrete or not mixture.fit.collapsed:
            return mixture, None
        note("Full covariances collapse on these data, so the simpler forms are searched.")
    elif guided:
        raise InputError("--start, --fix and --trace need one model: give -k N, and no --covariance auto")
    forms = None if covariance is None or every_form else [covariance]
    selection = select(family, rows, None, counts, forms, criterion.lower(), fitting.tol, settings)
    return selection.best, selection


def _values_in(path: str, chosen: Chosen) -> dict[str, Any]:
    mixture, variables, named = read_model(path, {KIND: mixture_from})
    check_same_columns(path, variables, named, chosen.variables)
    return mixture.params.by_name(mixture.family.export)


def _say_selection(selection: Selection) -> None:
    scores = {(c.covariance, c.k): getattr(c, selection.criterion) if c.usable else None for c in selection.candidates}
    forms, counts = (list(dict.fromkeys(keys)) for keys in zip(*scores, strict=True))
    usable = [score for score in scores.values() if score is not None]
    if not usable:
        return

    def cell(form: str | None, k: int) -> str:
        score = scores.get((form, k), "")
        return "-" if score is None else score and f"{score - min(usable):.1f}"

    say(f"\n{selection.criterion.upper()} above the best, {min(usable):.2f} (lower is better; - is degenerate):")
    say_table(["k", *map(str, counts)], [[form or "", *(cell(form, k) for k in counts)] for form in forms])

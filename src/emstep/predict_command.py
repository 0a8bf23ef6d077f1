"""emstep predict"""

from pathlib import Path
from typing import Any

import click
import numpy as np

from emstep.data.output import to_json
from emstep.data.scratch import row_slices
from emstep.data.tables import TableOptions
from emstep.imputation.command import IMPUTED_FILE, filled_table
from emstep.imputation.normal import impute
from emstep.mixture.memberships import CLUSTERS_FILE, clusters_of, rows_with_clusters
from emstep.mixture.model_file import IMPUTER_KIND, KIND, imputer_from, mixture_from
from emstep.shell.model_file import read_model
from emstep.shell.options import INPUT, json_option, output_option, threads_option, write_output
from emstep.shell.table_options import open_table, table_options
from emstep.shell.terminal import print_file

JSON_CELLS = 1 << 16


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False))
@click.argument("file", type=INPUT)
@threads_option
@json_option
@output_option
@table_options
def command(
    model: str, file: str, threads: int | None, as_json: bool, output: Path | None, reading: TableOptions
) -> None:
    """Apply a saved mixture or imputer to a table, whose columns are matched by name.

    Prints the table as CSV: with each row's cluster and probabilities, or with its holes filled.
    """
    builders = {
        KIND: lambda document: (False, mixture_from(document)),
        IMPUTER_KIND: lambda document: (True, imputer_from(document)),
    }
    imputes, stored = read_model(model, builders)
    table = open_table(file, reading)
    mixture, variables = stored.mixture, stored.variables.matched(table, stored.named)
    with variables.placed(table):
        values = variables.read(table)
        if imputes:
            filled = impute(mixture, values)
            name, content = IMPUTED_FILE, filled_table(table, variables, filled)
        else:
            name, content = CLUSTERS_FILE, rows_with_clusters(table, mixture, values, None, threads)
    if as_json:
        document = {"log_likelihood": mixture.log_densities(values, threads).sum(), "columns": variables.columns}
        if imputes:
            document["values"] = filled
        else:
            probabilities = mixture.probabilities(values, threads)
            document |= {"cluster": clusters_of(probabilities), "probabilities": probabilities}
        _print_json(document)
    if output:
        write_output(output, {name: content}, [model, file])
    elif not as_json:
        print_file(content)


def _print_json(document: dict[str, Any]) -> None:
    """Arrays go out a few rows at a time, since as Python objects they take many times their size."""
    for position, (key, value) in enumerate(document.items()):
        click.echo(f'{", " if position else "{"}"{key}": ', nl=False)
        if not isinstance(value, np.ndarray):
            click.echo(to_json(value).rstrip(), nl=False)
            continue
        for rows in row_slices(value, JSON_CELLS):
            click.echo((", " if rows.start else "[") + to_json(value[rows]).rstrip()[1:-1], nl=False)
        click.echo("]", nl=False)
    click.echo("}")

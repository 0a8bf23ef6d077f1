"""emstep predict"""

import shutil
import sys
import tempfile
from pathlib import Path

import click

from emstep.cli.impute import IMPUTED_FILE, filled_table
from emstep.cli.memberships import CLUSTERS_FILE, rows_with_clusters
from emstep.cli.options import INPUT, json_option, output_option, threads_option, write_output
from emstep.cli.table_options import open_table, table_options
from emstep.errors import InputError
from emstep.io.mixture_file import IMPUTER_KIND, KIND, StoredMixture, imputer_from, mixture_from
from emstep.io.model_file import read_model
from emstep.io.output import Content, to_json, write_files
from emstep.io.tables import Table, TableOptions
from emstep.io.variables import Variables
from emstep.missing.normal import impute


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
    mixture, variables = stored.mixture, _matched(stored, table)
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
            document |= {"cluster": probabilities.argmax(1) + 1, "probabilities": probabilities}
        click.echo(to_json(document), nl=False)
    if output:
        write_output(output, {name: content}, [model, file])
    elif not as_json:
        _print(content)


def _matched(stored: StoredMixture, table: Table) -> Variables:
    """By position only where one side has no names, and then only if nothing is left over."""
    variables = stored.variables
    if (stored.named and table.has_header) or (
        not stored.named and not table.has_header and set(variables.columns) <= set(table.names)
    ):
        return variables
    if len(table.names) != len(variables.columns):
        nameless = "the model" if table.has_header else table.source
        raise InputError(
            f"{nameless} has no column names to match, so {table.source} must have exactly the model's "
            f"{len(variables.columns)} columns, in order; it has {len(table.names)}"
        )
    renamed = dict(zip(variables.columns, table.names, strict=True))
    return Variables(table.names, {renamed[name]: labels for name, labels in variables.labels.items()})


def _print(content: Content) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_files({(path := Path(folder, "table.csv")): content})
        with path.open("rb") as written:
            shutil.copyfileobj(written, sys.stdout.buffer)

"""The options of every command that reads a table."""

from dataclasses import fields
from functools import wraps
from typing import Any

import click

from emstep.data.output import PathLike
from emstep.data.tables import Table, TableOptions, read_table
from emstep.shell.options import Command
from emstep.shell.terminal import note


def _split_names(_context: click.Context, _option: click.Parameter, given: str | None) -> list[str] | None:
    return None if given is None else [name.strip() for name in given.split(",") if name.strip()]


columns_option = click.option(
    "--columns", metavar="A,B", callback=_split_names, help="Columns to use [default: every usable one]."
)

READING_OPTIONS = [
    click.option("--delimiter", metavar="CHAR", help="What separates cells: a character, tab or space."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option("--skip", type=click.IntRange(0), metavar="N", help="Lines above the table."),
    click.option("--na", multiple=True, metavar="TEXT", help="Another spelling of a missing cell."),
    click.option("--encoding", metavar="NAME", help="Encoding of a text file [default: UTF-8]."),
    click.option("--sheet", metavar="NAME|N", help="Sheet of a workbook [default: the first with a table]."),
]


def table_options(command: Command) -> Command:
    """Adds the reading options to a click command, which receives them as one argument, `reading`."""

    @wraps(command)
    def with_reading(**given: Any) -> None:
        reading = TableOptions(**{option.name: given.pop(option.name) for option in fields(TableOptions)})
        command(reading=reading, **given)

    decorated: Command = with_reading
    for option in reversed(READING_OPTIONS):
        decorated = option(decorated)
    return decorated


def open_table(path: PathLike, reading: TableOptions) -> Table:
    """Read a table and print its notes, now and as more come up."""
    return with_notes(read_table(path, reading))


def with_notes(table: Table) -> Table:
    for text in table.notes:
        note(text)
    table.on_note = note
    return table

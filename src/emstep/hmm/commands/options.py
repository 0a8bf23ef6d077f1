"""The options that say how `emstep hmm` reads its files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import click

from emstep.data.fasta import read_fasta
from emstep.data.sequences import Alphabet
from emstep.data.tables import Table, TableOptions, read_table
from emstep.errors import InputError
from emstep.hmm.formats.tracks import (
    BIN_SIZE,
    CHROMHMM,
    FASTA,
    KINDS,
    TABLE,
    Tracks,
    describe_paths,
    expand,
    kind_of,
    letter_tracks,
)
from emstep.shell.options import Command
from emstep.shell.table_options import table_options, with_notes

KIND_NAMES = {FASTA: "FASTA", TABLE: "a table", CHROMHMM: "in ChromHMM's format"}


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[str]
    kind: str
    sequence: str | None
    bin_size: int
    reading: TableOptions

    def refuse(self, **options: Any) -> None:
        """Options that mean nothing for this kind of file."""
        for name, value in options.items():
            if value:
                raise InputError(
                    f"--{name.replace('_', '-')} does not apply: {self.paths[0]} is {KIND_NAMES[self.kind]}"
                )

    def table(self) -> Table:
        if len(self.paths) > 1:
            raise InputError("give one table, with a column that names each row's sequence for --sequence")
        table = with_notes(self._with_gaps(read_table(self.paths[0], self.reading)))
        if table.names[0].startswith(">") or (not table.has_header and table.cell(0, table.names[0]).startswith(">")):
            raise InputError(f"{table.source} looks like FASTA; from a pipe, say so with --kind fasta")
        return table

    def _with_gaps(self, table: Table) -> Table:
        """A spreadsheet saves a lone column's empty cell as a blank line, and skipping it would shift time."""
        if len(table.names) > 1 or not any("blank row" in text for text in table.notes):
            return table
        if not os.path.isfile(self.paths[0]):
            raise InputError(f"{table.source} has blank lines: pass --na '' if they are missing steps, or remove them")
        kept = read_table(self.paths[0], replace(self.reading, na=(*self.reading.na, "")))
        if kept.n_rows >= 2 * table.n_rows - 1:  # double spacing
            return table
        kept.notes.append(f"{table.source}: read {kept.n_rows - table.n_rows} blank line(s) as missing steps")
        return kept

    def letters(self, alphabet: Alphabet | str | None, order: int) -> Tracks:
        parts = [read_fasta(self.paths[0], alphabet)]
        parts += [read_fasta(path, parts[0].alphabet) for path in self.paths[1:]]
        return letter_tracks(describe_paths(self.paths), parts, order)


def input_options(command: Command) -> Command:
    """Adds the files and their options to a click command, which receives them as one argument, `inputs`."""

    @click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True))
    @click.option("--sequence", metavar="COL", help="A column that says which sequence each row belongs to.")
    @click.option("--kind", type=click.Choice(KINDS, False), help="What the files are [default: by their first lines].")
    @click.option(
        "--bin-size", type=click.IntRange(1, 10**9), metavar="N", help=f"Bases in a ChromHMM bin [{BIN_SIZE}]."
    )
    @table_options
    @wraps(command)
    def with_inputs(
        files: Sequence[str], sequence: str | None, kind: str | None, bin_size: int | None, reading: Any, **given: Any
    ) -> None:
        paths = expand(files)
        kind = kind or kind_of(paths)
        inputs = Inputs(paths, kind, sequence, (bin_size or BIN_SIZE) if kind == CHROMHMM else 1, reading)
        inputs.refuse(sequence=kind != TABLE and sequence, bin_size=kind != CHROMHMM and bin_size)
        command(inputs=inputs, **given)

    return with_inputs

"""The sequences of a hidden Markov model, from FASTA, a table or ChromHMM's files, and the way back to their places."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emstep.data.sequences import Sequences
from emstep.data.tables import Table
from emstep.data.variables import Variables
from emstep.diagnostics import Diagnostic
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.hmm.letters import Letters
from emstep.hmm.series import Series, offsets_of


@dataclass(frozen=True)
class Tracks:
    source: str
    series: Series
    names: Sequence[str]
    """Of the sequences."""
    variables: Variables
    letters: Letters | None = None
    cells: Sequence[str] = ()
    """For ChromHMM's files, the cell type of each sequence."""
    table: Table | None = None
    sequence_column: str | None = None
    table_rows: Array | None = None
    """The table's row for each row of the series, if the sequences are interleaved in it."""
    step: int = 1
    """Bases in a row."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Why each of the table's other columns is not used."""

    @property
    def notes(self) -> Sequence[Diagnostic]:
        return [] if self.table is None else self.table.notes

    @property
    def unit(self) -> str:
        return "letter" if self.letters else "bin" if self.cells else "row"

    @property
    def n_rows(self) -> int:
        return len(self.series)

    def place(self, row: int, column: str | None = None) -> str:
        if self.table is not None:
            return self.table.place(row if self.table_rows is None else int(self.table_rows[row]), column)
        sequence, position = self.series.locate(row)
        name = f"{self.cells[sequence]} {self.names[sequence]}" if self.cells else f"record {self.names[sequence]!r}"
        mark = f", mark {column!r}" if column and self.cells else ""
        return f"{self.source}, {name}, {self.unit} {position + 1}{mark}"

    def placed(self) -> AbstractContextManager[None]:
        return self.variables.placed(self)  # type: ignore[arg-type]

    def in_table_order(self, by_row: Array) -> Array:
        return by_row if self.table_rows is None else by_row[np.argsort(self.table_rows)]

    def n_missing(self) -> int:
        """Cells; or, for FASTA, letters."""
        missing, tally = np.isnan(self.variables.without_lags(self.series.values)), self.series.tally()
        by_value = missing.all(1) if self.letters else missing.sum(1)
        return int(by_value.sum() if tally is None else by_value @ tally)


def letter_tracks(source: str, sequences: Sequences, order: int) -> Tracks:
    letters = Letters(sequences.alphabet, order)
    variables = Variables(letters.columns, {column: list(letters.alphabet.letters) for column in letters.columns})
    return Tracks(source, letters.series(sequences), sequences.names, variables, letters)


def table_tracks(table: Table, variables: Variables, sequence: str | None, lengths: Any = None) -> Tracks:
    """Rows with the same label in the `sequence` column form a sequence, in the order in which they stand."""
    with variables.placed(table):
        values = variables.read(table)
    if sequence is None:
        series = Series(values, offsets_of(lengths, len(values)))
        names = ["sequence"] if lengths is None else [f"sequence_{i}" for i in range(1, len(series.offsets))]
        return Tracks(table.source, series, names, variables, table=table)
    levels, codes = table.labels(sequence)
    if codes.min() < 0:
        place = table.place(int(codes.argmin()), table.find(sequence))
        raise InputError(f"{place}: the name of the sequence is missing; every row needs one")
    _, firsts, lengths = np.unique(codes, return_index=True, return_counts=True)
    order = np.argsort(firsts)
    rows = np.argsort(firsts[codes], kind="stable") if np.count_nonzero(np.diff(codes)) >= len(levels) else None
    series = Series(values if rows is None else values[rows], np.concatenate([[0], np.cumsum(lengths[order])]))
    names = [levels[code] for code in order]
    return Tracks(table.source, series, names, variables, None, (), table, table.find(sequence), rows)

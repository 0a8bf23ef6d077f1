"""The sequences of a hidden Markov model, from FASTA, a table or ChromHMM's files, and the way back to their places."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

import numpy as np

from emstep.data.names import count_of
from emstep.data.sequences import Sequences
from emstep.data.tables import Table
from emstep.data.variables import Variables
from emstep.diagnostics import Diagnostic, Reading
from emstep.engine.values import Array
from emstep.hmm.formats.spikes import Limits, are_spikes
from emstep.hmm.formats.timeline import Timeline
from emstep.hmm.letters import Letters
from emstep.hmm.series import Series
from emstep.latent.outliers import Outliers

NO_TABLE = Timeline(np.zeros(1, int), ())


class Spikes(Reading, Outliers):
    """Wild cells were read as missing."""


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
    timeline: Timeline = NO_TABLE
    """For a table, how its rows were put in order."""
    step: int = 1
    """Bases in a row."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Why each of the table's other columns is not used."""
    origins: Array | None = None
    """The position at which each sequence begins, if not 0."""
    limits: Limits = field(default_factory=dict)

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
            return self.table.place(row if (rows := self.timeline.rows) is None else _nearest_row(rows, row), column)
        sequence, position = self.series.locate(row)
        name = f"{self.cells[sequence]} {self.names[sequence]}" if self.cells else f"record {self.names[sequence]!r}"
        mark = f", mark {column!r}" if column and self.cells else ""
        return f"{self.source}, {name}, {self.unit} {position + 1}{mark}"

    def placed(self) -> AbstractContextManager[None]:
        return self.variables.placed(self)  # type: ignore[arg-type]

    def in_table_order(self, by_row: Array) -> Array:
        if (rows := self.timeline.rows) is None:
            return by_row
        return by_row[np.argsort(rows, kind="stable")[np.count_nonzero(rows < 0) :]]

    def times_of(self, first: int, stop: int) -> tuple[str, str]:
        """The first and the last time in these steps, as the table spells them. Both are blank within a gap."""
        table, line = self.table, self.timeline
        assert table is not None
        assert line.time is not None
        assert line.times is not None
        rows = np.arange(first, stop) if line.rows is None else line.rows[first:stop]
        rows = rows[(rows >= 0) & ~np.isnan(line.times.values[rows])]
        ends = [
            " ".join(table.cell(row, name) for name in (line.time, *line.finer))
            for row in rows[:1].tolist() + rows[-1:].tolist()
        ]
        return (ends[0], ends[1]) if ends else ("", "")

    def n_missing(self) -> int:
        """Cells; or, for FASTA, letters."""
        missing, tally = np.isnan(self.variables.without_lags(self.series.values)), self.series.tally()
        by_value = missing.all(1) if self.letters else missing.sum(1)
        return int(by_value.sum() if tally is None else by_value @ tally)


def letter_tracks(source: str, sequences: Sequences, order: int) -> Tracks:
    letters = Letters(sequences.alphabet, order)
    variables = Variables(letters.columns, {column: list(letters.alphabet.letters) for column in letters.columns})
    return Tracks(source, letters.series(sequences), sequences.names, variables, letters)


def table_tracks(table: Table, variables: Variables, values: Array, line: Timeline) -> Tracks:
    """From the `values` of the table's rows."""
    if line.rows is not None:
        values = values[line.rows]
        values[line.rows < 0] = np.nan
    series = Series(values, line.offsets)
    return Tracks(table.source, series, line.names, variables, table=table, timeline=line, origins=line.origins)


def without_spikes(tracks: Tracks, limits: Limits) -> Tracks:
    """With the cells beyond the `limits` missing, and named in a note."""
    values, columns = tracks.series.values, tracks.variables.columns
    found: list[tuple[int, str, float]] = []
    for name, own in limits.items():
        if len(rows := np.flatnonzero(are_spikes(values[:, columns.index(name)], own))):
            values = values if found else values.copy()
            found += [(row, name, values[row, columns.index(name)]) for row in rows.tolist()]
            values[rows, columns.index(name)] = np.nan
    if found and tracks.table is not None:
        shown = "; ".join(f"{value:.10g} at {tracks.place(row, name)}" for row, name, value in sorted(found)[:3])
        tracks.table.notes.append(
            Spikes(
                f"{count_of(len(found), 'spike')} far from all other values, read as missing: {shown}"
                f"{'; ...' * (len(found) > 3)}. A fit with --family gaussian keeps every value."
            )
        )
    return replace(tracks, series=Series(values, tracks.series.offsets, **tracks.series.more), limits=limits)


def _nearest_row(rows: Array, step: int) -> int:
    """For a step in a gap, the row after it."""
    return int(rows[step + (rows[step:] >= 0).argmax()])

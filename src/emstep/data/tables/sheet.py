"""What every kind of file is read into, and the steps that the kinds share."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from emstep.data.cells import CellRules, Unit
from emstep.data.scratch import Spool, row_slices
from emstep.data.tables import store
from emstep.data.tables.body import Body
from emstep.data.tables.database import Database
from emstep.data.tables.layout import Row, is_blank, is_hashed
from emstep.data.tables.store import NEXT_CELL, NEXT_ROW, Batch, JoinedBatch, Opener, Store, batch_length, check_width
from emstep.data.tables.units import read_units
from emstep.engine.values import Array

HEAD_ROWS = 500
HEAD_CELLS = 50_000
LONGEST_HEAD = 100_000  # rows, with the comments and blank rows


@dataclass
class Sheet:
    source: str
    store: Store
    header: Sequence[str] | None
    rules: CellRules
    lines: Sequence[int] | Array  # where each row stands in the file
    unit: str = "row"
    notes: list[str] = field(default_factory=list)
    column_units: dict[int, Unit] = field(default_factory=dict)


def take_head(rows: Iterator[Row], source: str) -> list[Row]:
    """The first rows, which settle the layout."""
    head, count, cells = [], 0, 0
    for row in rows:
        check_width(len(row.cells), source)
        head.append(row)
        if not is_blank(row.cells) and not is_hashed(row.cells):
            count, cells = count + 1, cells + len(row.cells)
        if count >= HEAD_ROWS or (cells >= HEAD_CELLS and count >= 8) or len(head) >= LONGEST_HEAD:
            break
    return head


def _ends_with_sums(values: Array, columns: Sequence[int]) -> bool:
    """Whether the last row is a total that has no label. Small counts can add up by chance, so they prove nothing."""
    if len(values) < 5:
        return False
    proofs = 0.0
    for j in columns:
        if not np.isfinite(last := values[-1, j]):
            continue
        total, count, nonzero, largest = 0.0, 0, 0, -np.inf
        with np.errstate(all="ignore"):
            for rows in row_slices(values[:-1]):
                above = (part := values[:-1][rows, j])[np.isfinite(part)]
                total, count, nonzero = total + above.sum(), count + len(above), nonzero + int(np.count_nonzero(above))
                largest = above.max(initial=largest)
            error = abs(total - last)
        if not error <= 1e-4 * abs(last):  # a spreadsheet rounds what it saves as text
            return False
        if nonzero >= 4 and (abs(last) >= 20 or last % 1):
            proofs += 1 if count >= 10 and error <= 1e-9 * abs(last) and last / 3 > largest else 0.5
    return proofs >= 1


class SheetBuilder:
    """Collects the rows below a header: one at a time through a `Body`, or a ready batch at once."""

    def __init__(self, body: Body) -> None:
        self.body, self.database = body, Database(body.source)
        self._values, self._lines, self._text = Spool(float, (body.layout.width,)), Spool(np.int64), Spool(np.uint8)
        self._kept_text: list[Array] = []  # filled when the last row is in
        self._batches: list[Batch] = []

    def add_batch(self, values: Array, lines: Sequence[int] | Array, opener: Opener) -> None:
        self._batches.append(Batch(self.database, self._add_values(values, lines), opener))

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Rows that the `Body` has kept."""
        length, joined, lines, size = batch_length(self.body.layout.width), [], [], 0
        for line, cells in rows:
            joined.append(text := NEXT_CELL.join(cells))
            lines.append(line)
            size += len(text)
            if len(lines) == length or 2 * size >= store.BATCH_BYTES:
                self._add_joined(joined, lines)
                joined, lines, size = [], [], 0
        if lines:
            self._add_joined(joined, lines)

    def _add_joined(self, joined: list[str], lines: list[int]) -> None:
        layout, kept, start = self.body.layout, self._kept_text, self._text.n_rows
        self._text.add(np.frombuffer(NEXT_ROW.join(joined).encode(), np.uint8))
        span = slice(start, self._text.n_rows)
        values = layout.rules.numbers(NEXT_CELL.join(joined).split(NEXT_CELL)).reshape(-1, layout.width)
        self._batches.append(
            JoinedBatch(self.database, self._add_values(values, lines), lambda: str(kept[0][span].data, "utf-8"))
        )

    def _add_values(self, values: Array, lines: Sequence[int] | Array) -> slice:
        self._values.add(values)
        self._lines.add(lines)
        return slice(self._values.n_rows - len(values), self._values.n_rows)

    def finish(self, rows: Iterable[Row] = ()) -> Sheet:
        """`rows` are the last ones, not yet sifted."""
        body = self.body
        self.add_rows(body.sift(rows, last=True))
        self._kept_text.append(self._text.finish())
        kept = Store(self._values.finish(), self._batches)
        lines, notes = self._lines.finish(), body.notes()
        units = read_units(kept, body.layout.rules)
        if _ends_with_sums(kept.values, [*body.layout.numeric, *units]):
            kept.drop_last_row()
            notes.append(f"skipped {body.unit} {lines[-1]}, which holds the sums of the rows above it")
            lines = lines[:-1]
        return Sheet(body.source, kept, body.layout.header, body.layout.rules, lines, body.unit, notes, units)

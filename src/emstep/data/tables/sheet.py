"""What every kind of file is read into, and the steps that the kinds share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from emstep.data.cells import CellRules, Unit
from emstep.data.scratch import Spool, row_slices
from emstep.data.tables.body import Body
from emstep.data.tables.grid import Grid, TextRows
from emstep.data.tables.store import Store
from emstep.data.tables.units import read_units
from emstep.engine.values import Array

# The head of a file settles its layout. A longer one has more evidence, but is most of the time of a small file.
HEAD_ROWS = 500
HEAD_BYTES = 1 << 18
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


def collect(
    body: Body, batches: Iterable[tuple[TextRows, Array]], again: Callable[[], Iterable[TextRows]], most_rows: int
) -> Sheet:
    """The table among batches of rows and their numbers. `again` gives the same batches, for their text."""
    layout = body.layout
    all_values, all_lines = Spool(float, (layout.width,), most_rows), Spool(np.int64, (), most_rows)
    for rows, values in batches:
        kept = body.keep(rows, values)
        all_values.add(values if len(kept) == len(values) else values[kept])
        all_lines.add(rows.lines[kept])
    lines = all_lines.finish()
    lines = lines[: np.searchsorted(lines, body.last_line(), "right")]

    def scan(columns: Sequence[int]) -> Iterator[Grid]:
        for rows in again():
            first, stop = np.searchsorted(lines, [rows.lines[0], rows.lines[-1] + 1])
            yield rows.grid.columns(columns).take(np.searchsorted(rows.lines, lines[first:stop]))

    store, notes = Store(all_values.finish()[: len(lines)], scan), body.notes()
    units = read_units(store, layout.rules)
    if _ends_with_sums(store.values, [*layout.numeric, *units]):
        notes.append(f"skipped {body.unit} {lines[-1]}, which holds the sums of the rows above it")
        store.values, lines = store.values[:-1], lines[:-1]
    return Sheet(body.source, store, layout.header, layout.rules, lines, body.unit, notes, units)

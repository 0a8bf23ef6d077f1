"""What every kind of file is read into, and the steps that the kinds share."""

import shutil
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.io import table_store
from emstep.io.cells import CellRules
from emstep.io.output import PathLike
from emstep.io.table_layout import Row, filled, is_hashed
from emstep.io.table_rows import Body
from emstep.io.table_store import Batch, Opener, Store, batch_length, check_width, connect, cursor_of, fetch_numbers
from emstep.scratch import Spool, needing_room, row_slices, scratch_path

HEAD_ROWS = 500
HEAD_CELLS = 50_000
LONGEST_HEAD = 100_000  # rows, with the comments and blank rows
COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", *(b"BZh%d1AY" % level for level in range(1, 10)))


@dataclass
class Sheet:
    source: str
    store: Store
    header: Sequence[str] | None
    rules: CellRules
    lines: Sequence[int] | Array  # where each row stands in the file
    unit: str = "row"
    notes: list[str] = field(default_factory=list)


class LocalFile:
    """An uncompressed file that can be read twice. A pipe or an archive is copied, for as long as this object lives."""

    def __init__(self, path: PathLike, source: str) -> None:
        self.source, self.path = source, Path(path).absolute()
        if str(path) == "-":
            self._copy(sys.stdin.buffer)
        elif not self.path.is_file():
            with self.path.open("rb") as pipe:
                self._copy(pipe)
        if self.start().startswith(COMPRESSED):
            from xopen import xopen

            try:
                with self.path.open("rb") as packed, xopen(packed, "rb", threads=0) as stream:
                    self._copy(stream)
            except InputError:
                raise
            except Exception as error:  # each codec has its own exception
                raise InputError(f"cannot unpack {source}; is it cut short or damaged? {error}") from error
        self._seen = self._state()

    def _copy(self, stream: Any) -> None:
        weakref.finalize(self, (stack := ExitStack()).close)
        self.path = stack.enter_context(scratch_path())
        with needing_room(), self.path.open("wb") as file:
            shutil.copyfileobj(stream, file, 1 << 20)

    def start(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(8)

    def _state(self) -> tuple[int, int] | None:
        return ((status := self.path.stat()).st_size, status.st_mtime_ns) if self.path.exists() else None

    def check_unchanged(self) -> None:
        if self._state() != self._seen:
            raise InputError(f"{self.source} changed while it was in use; run the command again")


def take_head(rows: Iterator[Row], source: str) -> list[Row]:
    """The first rows, which settle the layout."""
    head, count, cells = [], 0, 0
    for row in rows:
        check_width(len(row.cells), source)
        head.append(row)
        if filled(row.cells) and not is_hashed(row.cells):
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


@contextmanager
def open_joined(text: str, cursor: Any) -> Iterator[str]:
    """A batch travels as one string, cut at NUL, which no text table holds."""
    rows = "SELECT string_split(unnest(string_split(?, chr(0) || 'r')), chr(0) || 'c') AS cells"
    cursor.execute(f"CREATE TEMP TABLE joined AS {rows}", [text])
    yield "FROM joined"


def _open_kept(kept: list[Array], span: slice, cursor: Any) -> Any:
    return open_joined(str(kept[0][span].data, "utf-8"), cursor)


class SheetBuilder:
    """Collects the rows below a header: one at a time through a `Body`, or a ready batch at once."""

    def __init__(self, body: Body) -> None:
        self.body, self.database = body, connect()
        self._values, self._lines, self._text = Spool(float, (body.layout.width,)), Spool(np.int64), Spool(np.uint8)
        self._kept_text: list[Array] = []  # filled when the last row is in
        self._batches: list[Batch] = []

    def add_batch(self, values: Array, lines: Sequence[int] | Array, opener: Opener) -> None:
        self._batches.append(Batch(slice(self._values.n_rows, self._values.n_rows + len(values)), opener))
        self._values.add(values)
        self._lines.add(lines)

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Rows that the `Body` has kept."""
        length, joined, lines, size = batch_length(self.body.layout.width), [], [], 0
        for line, cells in rows:
            joined.append(text := "\0c".join(cells))
            lines.append(line)
            size += len(text)
            if len(lines) == length or 2 * size >= table_store.BATCH_BYTES:
                self._add_joined("\0r".join(joined), lines)
                joined, lines, size = [], [], 0
        if lines:
            self._add_joined("\0r".join(joined), lines)

    def _add_joined(self, text: str, lines: list[int]) -> None:
        layout, start = self.body.layout, self._text.n_rows
        with cursor_of(self.database) as cursor, open_joined(text, cursor) as query:
            values = fetch_numbers(cursor, query, layout.width, layout.rules)
        self._text.add(np.frombuffer(text.encode(), np.uint8))
        self.add_batch(values, lines, partial(_open_kept, self._kept_text, slice(start, self._text.n_rows)))

    def finish(self, rows: Iterable[Row] = ()) -> Sheet:
        """`rows` are the last ones, not yet sifted."""
        body = self.body
        self.add_rows(body.sift(rows, last=True))
        self._kept_text.append(self._text.finish())
        store = Store(self._values.finish(), self._batches, database=self.database)
        lines, notes = self._lines.finish(), body.notes()
        if _ends_with_sums(store.values, body.layout.numeric):
            store.drop_last_row()
            notes.append(f"skipped {body.unit} {lines[-1]}, which holds the sums of the rows above it")
            lines = lines[:-1]
        return Sheet(body.source, store, body.layout.header, body.layout.rules, lines, body.unit, notes)

"""What every kind of file is read into, and the steps that the kinds share."""

import shutil
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from emstep.errors import InputError
from emstep.io.cells import CellRules
from emstep.io.output import PathLike
from emstep.io.table_layout import Row, filled, is_hashed
from emstep.io.table_rows import Body
from emstep.io.table_store import Store, check_size, connect, load_rows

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
    lines: Sequence[int] | np.ndarray  # where each row stands in the file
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
            except Exception as error:  # each codec has its own exception
                raise InputError(f"cannot unpack {source}; is it cut short or damaged? {error}") from error
        self._seen = self._state()

    def _copy(self, stream: Any) -> None:
        folder = mkdtemp(prefix="emstep-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder) / "table"
        with self.path.open("wb") as file:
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
        check_size(1, len(row.cells), source)
        head.append(row)
        if filled(row.cells) and not is_hashed(row.cells):
            count, cells = count + 1, cells + len(row.cells)
        if count >= HEAD_ROWS or (cells >= HEAD_CELLS and count >= 8) or len(head) >= LONGEST_HEAD:
            break
    return head


def _ends_with_sums(values: np.ndarray, columns: Sequence[int]) -> bool:
    """Whether the last row is a total that has no label. Small counts can add up by chance, so they prove nothing."""
    if len(values) < 5:
        return False
    proofs = 0.0
    for column in (values[:, j] for j in columns if np.isfinite(values[-1, j])):
        above = column[:-1][np.isfinite(column[:-1])]
        with np.errstate(all="ignore"):
            error = abs(above.sum() - column[-1])
        if not error <= 1e-4 * abs(column[-1]):  # a spreadsheet rounds what it saves as text
            return False
        if np.count_nonzero(above) >= 4 and (abs(column[-1]) >= 20 or column[-1] % 1):
            proofs += (
                1 if len(above) >= 10 and error <= 1e-9 * abs(column[-1]) and column[-1] > 3 * above.max() else 0.5
            )
    return proofs >= 1


def sheet_of(body: Body, store: Store, lines: Sequence[int] | np.ndarray) -> Sheet:
    notes = body.notes()
    if _ends_with_sums(store.values, body.layout.numeric):
        store.drop_last_row()
        notes.append(f"skipped {body.unit} {lines[-1]}, which holds the sums of the rows above it")
        lines = lines[:-1]
    return Sheet(body.source, store, body.layout.header, body.layout.rules, lines, body.unit, notes)


def sifted_sheet(rows: Iterable[Row], body: Body) -> Sheet:
    database = connect()
    load_rows(database, body.sift(rows), body.layout.width, body.source)
    return sheet_of(body, Store.of_text(database, body.layout.width, body.layout.rules), body.lines)

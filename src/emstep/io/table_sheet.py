"""What every kind of file is read into, and the steps that the kinds share."""

import shutil
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from emstep.errors import InputError
from emstep.io.cells import CellRules
from emstep.io.output import PathLike
from emstep.io.table_layout import Row, filled, is_hashed
from emstep.io.table_rows import Body
from emstep.io.table_store import Store, check_size, connect, load_rows

HEAD_ROWS = 500
HEAD_CELLS = 50_000
LONGEST_HEAD = 100_000  # rows, with the comments and blank rows
COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", b"BZh91AY")


@dataclass
class Sheet:
    source: str
    store: Store
    header: Sequence[str] | None
    rules: CellRules
    lines: Sequence[int]  # where each row stands in the file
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


def sheet_of(body: Body, store: Store, lines: Sequence[int]) -> Sheet:
    return Sheet(body.source, store, body.layout.header, body.layout.rules, lines, body.unit, body.notes())


def sifted_sheet(rows: Iterable[Row], body: Body) -> Sheet:
    database = connect()
    load_rows(database, body.sift(rows), body.layout.width, body.source)
    return sheet_of(body, Store.of_text(database, body.layout.width, body.layout.rules), body.lines)

"""Columns of labels, such as alleles and phenotypes, whether they come from a file or from memory."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from emstep.data.cells import MISSING, factorised
from emstep.data.names import Names, column_names
from emstep.engine.values import Array
from emstep.errors import InputError


class Labelled(Protocol):
    """The part of `Table` that the genetics readers use."""

    source: str
    names: list[str]
    n_rows: int
    has_header: bool

    def find(self, name: str) -> str: ...
    def text(self, name: str) -> Array: ...
    def numbers(self, names: Sequence[str]) -> Array: ...
    def place(self, row: int, column: str | None = None) -> str: ...


class InMemory:
    """A data frame, a dict of columns, or rows of cells."""

    source = "the data"

    def __init__(self, data: Any) -> None:
        header = None
        if hasattr(data, "columns") and hasattr(data, "to_numpy"):
            header = list(map(str, data.columns))
            by_place = hasattr(data, "iloc")  # pandas allows a name twice
            self._columns = [data.iloc[:, j] if by_place else data[name] for j, name in enumerate(data.columns)]
            header = None if list(data.columns) == list(range(len(header))) else header
        elif isinstance(data, Mapping):
            header, self._columns = list(map(str, data)), list(data.values())
        else:
            cells = np.asarray(data) if hasattr(data, "__array__") else _rows(data)
            self._columns = list(cells.reshape(len(cells), -1).T) if cells.ndim and cells.size else []
        self._texts: dict[str, Array] = {}
        self.has_header = header is not None
        self.names = column_names(header, len(self._columns))
        self._names = Names(self.names, "the table")
        lengths = [len(column) if np.ndim(column) == 1 else -1 for column in self._columns]
        self.n_rows = max(lengths, default=0)
        if not self.n_rows:
            raise InputError("the data have no rows")
        if min(lengths) < 0 or min(lengths) < self.n_rows:
            raise InputError(f"column {self.names[np.argmin(lengths)]!r} must have one cell for every row")

    def find(self, name: str) -> str:
        return self._names.find(name)

    def text(self, name: str) -> Array:
        if name not in self._texts:
            self._texts[name] = self._spelled(self._columns[self._names.position(name)])
        return self._texts[name]

    @staticmethod
    def _spelled(column: Any) -> Array:
        cells = np.asarray(column, None if hasattr(column, "dtype") else object)
        if cells.dtype.kind in "iuf":
            values, codes = np.unique(cells, return_inverse=True)
            distinct = values.tolist()
        else:
            distinct, codes = factorised(cells)
        return np.array([_spelled(cell) for cell in distinct], object)[codes]

    def numbers(self, names: Sequence[str]) -> Array:
        values = np.empty((self.n_rows, len(names)))
        for j, name in enumerate(names):
            for row, cell in enumerate(self.text(name)):
                try:
                    values[row, j] = np.nan if cell is None else float(cell)
                except ValueError:
                    raise InputError(f"{self.place(row, name)}: {cell!r} is not a number") from None
        return values

    def place(self, row: int, column: str | None = None) -> str:
        return f"row {row + 1}" + ("" if column is None else f", column {column!r}")


def _rows(data: Any) -> Array:
    if not hasattr(data, "__iter__"):
        raise InputError(f"expected a path, a table or rows of cells, not {type(data).__name__}")
    rows = [[row] if isinstance(row, str) or not hasattr(row, "__iter__") else list(row) for row in data]
    rows = [[cell for part in row for cell in (part if isinstance(part, (list, tuple)) else [part])] for row in rows]
    width = max(map(len, rows), default=0)
    for number, row in enumerate(rows, 1):
        if len(row) < width:
            raise InputError(f"row {number} has {len(row)} cells, but others have {width}")
    return np.array(rows, object)


def _spelled(cell: Any) -> str | None:
    if isinstance(cell, float) and cell.is_integer():  # one gap turns a data frame's whole numbers into floats
        cell = int(cell)
    text = (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
    return None if cell is None or text in MISSING else text

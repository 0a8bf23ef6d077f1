"""Writing CSV that a spreadsheet opens safely and `read_table` reads back the same."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from emstep.data.cells import NEEDS_APOSTROPHE, NUMERAL, CellRules, Unit, factorised, is_numeral, plain_text, split_unit
from emstep.data.tables import arrow
from emstep.data.tables.arrow import Texts
from emstep.data.tables.grid import Grid
from emstep.data.tables.store import Store, batch_length, cut, map_ahead
from emstep.engine.values import Array

Writer = Callable[[Path], None]

ANY_NUMERAL = "|".join(numeral.pattern for numeral in NUMERAL.values())
UNSAFE = re.compile(NEEDS_APOSTROPHE)
HARMLESS = re.compile(rf" *(?:{ANY_NUMERAL}|-+|-[iI]nf|-nan) *")
DECIMALS = re.compile(r"[+-]?[0-9]+(?:[.,]([0-9]+))?")
OPENS_UNSAFE = np.isin(np.arange(256), list(b"=+@-# \t\r\n"))  # by first byte; an apostrophe there already guards


def as_text(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet would take it for a formula."""
    return "'" + text if UNSAFE.match(text) and not HARMLESS.fullmatch(text) else text


def csv_field(text: str, delimiter: str) -> str:
    """Text as one field of a line, safe in a spreadsheet."""
    return _quoted(as_text(text), delimiter)


def _quoted(text: str, delimiter: str) -> str:
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in _need_quotes(delimiter)) else text


def _need_quotes(delimiter: str) -> str:
    # Quoting a tab or a semicolon as well keeps it from being taken for the delimiter when the file is read back.
    return f'"\r\n\t{delimiter}{";" if delimiter == "," else ""}'


def spell_numbers(values: Array, decimal: str = ".", missing: str = "NA") -> Texts:
    """Each in the fewest digits that read back the same. Whole floats end in .0, as Python writes them."""
    wide = {"f": np.float32 if values.itemsize <= 4 else np.float64, "u": np.uint64}.get(values.dtype.kind, np.int64)
    values = np.asarray(values, wide)
    cells = arrow.cast(arrow.from_numpy(values), pa.string())
    if values.dtype.kind != "f":
        return cells
    if (whole := (np.floor(values) == values) & (abs(values) < 1e16)).any():
        cells = arrow.put(cells, whole, arrow.join([spell_numbers(values[whole].astype(np.int64)), ".0"]))
    if (gaps := np.isnan(values)).any():
        cells = arrow.put(cells, gaps, arrow.texts([missing])[0])
    return cells if decimal == "." else arrow.replace(cells, ".", decimal)


def _fields(values: Array, delimiter: str, decimal: str) -> Texts:
    """New cells, from numbers or any objects."""

    def spell(value: Any) -> str:
        if value is None or value != value or value == "":
            return "NA"
        return str(value).replace(".", decimal) if isinstance(value, float) else csv_field(str(value), delimiter)

    if values.dtype.kind in "biuf":
        return spell_numbers(values, decimal)
    distinct, codes = factorised(values)
    return arrow.take(arrow.texts(list(map(spell, distinct))), codes)


def _copied_fields(grid: Grid, values: Array, delimiter: str) -> Grid:
    """Cells from a file. One that was read as a number is written as typed, whatever it starts with."""
    cells = grid.cells
    if (unsafe := ~np.isfinite(values.T).ravel()).any():
        cells = _changed(cells, unsafe & OPENS_UNSAFE[arrow.end_bytes(cells)[0]], as_text)
    content = arrow.to_bytes(cells)[1].tobytes()
    if marks := "".join(mark for mark in _need_quotes(delimiter) if mark.encode() in content):
        cells = _changed(cells, arrow.matches(cells, f"[{marks}]"), lambda text: _quoted(text, delimiter))
    return Grid(cells, grid.width)


def _changed(cells: Texts, chosen: Array, change: Callable[[str], str]) -> Texts:
    if not chosen.any():
        return cells
    distinct, codes = arrow.distinct(arrow.take(cells, np.flatnonzero(chosen)))
    return arrow.put(cells, chosen, arrow.take(arrow.texts(list(map(change, distinct.to_pylist()))), codes))


def _as_arrays(columns: Mapping[str, Any], length: int) -> list[Array]:
    arrays = []
    for name, values in columns.items():
        if len(values) != length:
            raise ValueError(f"column {name!r} has {len(values)} values for {length} rows")
        if not isinstance(values, np.ndarray):
            numeric = all(isinstance(value, (int, float, np.number)) for value in values)
            values = np.array(values) if numeric else np.fromiter(values, object, length)
        arrays.append(values)
    return arrays


def _write(
    path: Path, names: Sequence[str], delimiter: str, batches: Iterable[Any], fields_of: Callable[[Any], list[Texts]]
) -> None:
    """Arrow's own writer would quote every text cell or none."""

    def lines_of(batch: Any) -> Array:
        lines = arrow.join(fields_of(batch), delimiter)
        if len(names) == 1:  # an empty line would be read as a spacer
            lines = _changed(lines, arrow.end_bytes(lines)[0] == 0, lambda _: '""')
        return arrow.to_bytes(arrow.join([lines, "\n"]))[1]

    with path.open("wb") as file:
        if names:
            file.write((delimiter.join(csv_field(name, delimiter) for name in names) + "\n").encode())
        for lines in map_ahead(lines_of, batches):
            file.write(lines.data)


def columns_writer(columns: Mapping[str, Any], delimiter: str = ",", header: bool = True) -> Writer:
    """A function that writes arrays or lists, by name, as a new table at a path. None and NaN are written as NA.

    >>> columns_writer({"name": ["a", None], "share": [0.5, 1]})(path := Path("shares.csv"))
    >>> path.read_text().split()
    ['name,share', 'a,0.5', 'NA,1.0']
    """
    count = len(next(iter(columns.values())))
    arrays = _as_arrays(columns, count)

    def fields_of(rows: slice) -> list[Texts]:
        return [_fields(values[rows], delimiter, ".") for values in arrays]

    names, batches = list(columns) if header else [], cut(count, batch_length(len(arrays)))
    return lambda path: _write(path, names, delimiter, batches, fields_of)


@dataclass
class Fill:
    """Values for the gaps of a column, and how the column is written."""

    values: Array
    unit: Unit | None
    is_text: bool
    first_cells: Sequence[str]

    @cached_property
    def decimals(self) -> int | None:
        """As many as each of the column's numbers has, if they agree; else 0 if some have none, for 3 beside 2.5."""
        bare = ((split_unit(cell)[0] if self.unit else cell).strip() for cell in self.first_cells)
        found = {len(match[1] or "") for match in map(DECIMALS.fullmatch, bare) if match}
        return found.pop() if len(found) == 1 else 0 if 0 in found or not found else None

    def put_into(self, cells: Texts, rows: slice, read: Array, rules: CellRules, delimiter: str) -> Texts:
        """`read` has the cells as numbers."""
        fill = np.asarray(self.values[rows])
        gaps = (np.isnan(read) if self.is_text else ~np.isfinite(read)) & (fill == fill)
        if fill.dtype == object:
            gaps &= fill != None  # noqa: E711
        if self.is_text and gaps.any():  # among words, "None" is an answer
            words = arrow.take(cells, np.flatnonzero(gaps)).to_pylist()
            gaps[gaps] = [rules.is_missing_label(plain_text(word)) or is_numeral(word) for word in words]
        new = _fields(fill := fill[gaps], delimiter, rules.decimal)
        if fill.dtype.kind == "f" and self.decimals is not None:  # zeros are added or dropped, but nothing is rounded
            fits = (fill.round(self.decimals) == fill) & (abs(fill) < 1e15)
            distinct, codes = np.unique(fill[fits] + 0.0, return_inverse=True)
            spelled = [f"{value:.{self.decimals}f}".replace(".", rules.decimal) for value in distinct.tolist()]
            new = arrow.put(new, fits, arrow.take(arrow.texts(spelled), codes))
        return arrow.put(cells, gaps, arrow.join([self.unit.before, new, self.unit.after]) if self.unit else new)


def cells_writer(
    store: Store, rules: CellRules, names: Sequence[str], added: Mapping[str, Any], fills: Mapping[int, Fill]
) -> Writer:
    """A store's cells with `added` beside them."""
    arrays, delimiter = _as_arrays(added, len(store.values)), "," if rules.decimal == "." else ";"

    def fields_of(batch: tuple[slice, Grid]) -> list[Texts]:
        rows, grid = batch
        grid = _copied_fields(grid, store.values[rows], delimiter)
        copied = [grid.column(j) for j in range(grid.width)]
        for j, fill in fills.items():
            copied[j] = fill.put_into(copied[j], rows, store.values[rows, j], rules, delimiter)
        return copied + [_fields(values[rows], delimiter, rules.decimal) for values in arrays]

    return lambda path: _write(path, names, delimiter, store.batches(), fields_of)

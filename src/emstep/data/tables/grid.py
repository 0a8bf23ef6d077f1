"""A batch of rows as text, and its cells as numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from emstep.data.cells import MINUS, MISSING_AMONG_NUMBERS, NUMERAL, SPACES, WORD, CellRules
from emstep.data.tables import arrow
from emstep.data.tables.arrow import Texts
from emstep.engine.values import Array

MOST_COLUMNS = 100_000
# Columns are converted together up to this many cells. More save calls, but one column of dates slows its whole group.
CELLS_AT_ONCE = 4096
# Up to this many distinct words, `CellRules.number` is quicker than compiling a pattern that screens them.
FEW_WORDS = 300


class TooWide(Exception):
    """The reader adds the name of the file."""


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TooWide(f"has {columns:,} columns, over the limit of {MOST_COLUMNS:,}")


@dataclass(slots=True)
class TextRow:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Grid:
    """Rows of one length. One array holds the cells column after column, so a wide table takes no more calls."""

    cells: Texts
    width: int

    @staticmethod
    def of(rows: Sequence[Sequence[str]], width: int) -> "Grid":
        """Short rows are padded and long ones cut."""
        even = (row if len(row) == width else [*row, *[""] * width][:width] for row in rows)
        return Grid(arrow.texts(list(chain.from_iterable(zip(*even, strict=True)))), width)

    def __len__(self) -> int:
        return len(self.cells) // self.width

    def column(self, j: int) -> Texts:
        return self.cells.slice(j * len(self), len(self))

    def columns(self, chosen: Sequence[int]) -> "Grid":
        if list(chosen) == list(range(len(chosen))):
            return Grid(self.cells.slice(0, len(chosen) * len(self)), len(chosen))
        return Grid(arrow.concatenate([self.column(j) for j in chosen]), len(chosen))

    def take(self, rows: Array) -> "Grid":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return Grid(arrow.take(self.cells, np.add.outer(np.arange(self.width) * len(self), rows).ravel()), self.width)

    def lists(self) -> list[list[str]]:
        cells, count = self.cells.to_pylist(), len(self)
        return [cells[i::count] for i in range(count)]

    def numbers(self, rules: CellRules) -> Array:
        """`rules.number` of every cell, (rows, columns). Arrow converts the numerals, and the rules see the rest."""
        cells, count = self.cells, len(self)
        if not count:
            return np.empty((0, self.width))
        first, last = arrow.end_bytes(cells)
        if (first == ord(" ")).any() or (last == ord(" ")).any():
            first, last = arrow.end_bytes(cells := arrow.strip(cells, " "))
        is_numeral = (first <= ord("9")) & (last >= ord("0")) & (last <= ord("9"))  # likely, and checked below
        values, step = np.empty(len(cells)), count * -(-CELLS_AT_ONCE // count)
        for start in range(0, len(cells), step):
            part = slice(start, start + step)
            values[part], is_numeral[part] = _numerals(cells[part], is_numeral[part], rules)
        if rules.na:  # which may name a numeral that overflows
            is_numeral &= np.isfinite(values)
        if not is_numeral.all():
            others = np.flatnonzero(~is_numeral)
            words, codes = arrow.distinct(arrow.take(cells, others))
            values[others] = _words(words, rules)[codes]
        return values.reshape(self.width, count).T


def _numerals(cells: Texts, likely: Array, rules: CellRules) -> tuple[Array, Array]:
    """Floats, and the cells for which they hold."""
    try:
        return arrow.parse_floats(_with_points(cells, rules), likely), likely
    except ValueError:
        sure = arrow.matches(cells, f"^{rules.numeral.pattern}$")
    for grouper in rules.groupers if sure.any() else ():
        cells = arrow.replace(cells, grouper, "")
    return arrow.parse_floats(_with_points(cells, rules), sure), sure


def _with_points(cells: Texts, rules: CellRules) -> Texts:
    """Under a decimal comma the two marks change places, so that a point is not taken for it."""
    if rules.decimal == ".":
        return cells
    offsets, content = arrow.to_bytes(cells)
    return arrow.from_bytes(offsets, content.tobytes().translate(bytes.maketrans(b",.", b".,")))


def _words(cells: Texts, rules: CellRules) -> Array:
    values, unsure = np.full(len(cells), WORD), np.arange(len(cells))
    if len(cells) > FEW_WORDS:
        numerals = (numeral.pattern.replace("[+-]", f"[+{MINUS}-]") for numeral in NUMERAL.values())
        known = "|".join([*numerals, *map(re.escape, [*MISSING_AMONG_NUMBERS, *rules.na])])
        unsure = np.flatnonzero(arrow.matches(cells, f"(?i)^[{SPACES}]*(?:{known})[{SPACES}]*$"))
        cells = arrow.take(cells, unsure)
    values[unsure] = list(map(rules.number, cells.to_pylist()))
    return values


@dataclass(frozen=True)
class TextRows:
    """A batch as it stands in a file, with its blank rows, comments and rows of the wrong length."""

    grid: Grid
    lines: Array
    """Where each row starts."""
    uneven: dict[int, list[str]]
    """The true cells of the rows that the grid pads or cuts. An empty line has none."""

    def listed(self, positions: Array | None = None) -> list[TextRow]:
        """All the rows, or those at some positions."""
        positions = np.arange(len(self.lines)) if positions is None else positions
        cells = self.grid.take(positions).lists()
        if self.uneven:
            cells = list(map(self.uneven.get, positions.tolist(), cells))
        return list(map(TextRow, self.lines[positions].tolist(), cells))

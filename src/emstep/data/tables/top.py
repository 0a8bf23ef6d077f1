"""The evidence in the first rows of a file: which are titles, which name the columns, and which are data."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise, takewhile
from math import isfinite, isnan

import numpy as np

from emstep.data.cells import SPACES, WORD, CellRules, is_numeral, label_key, plain_text, shorten, split_unit
from emstep.data.tables.grid import Grid, TextRow
from emstep.data.tables.options import TableOptions
from emstep.data.tables.rows import filled, is_hashed, reach, usual_length
from emstep.errors import InputError

LONGEST_TITLE = 100  # rows; instruments write dozens, and a longer title needs --skip
LONGEST_HEADER = 6  # rows; weather loggers write four


class Top:
    """The first rows that are neither blank nor comments, with each cell read as a number."""

    def __init__(self, rows: Sequence[TextRow], rules: CellRules) -> None:
        self.rows, self.rules = rows, rules
        self.length = usual_length([row.cells for row in rows])
        self.width = 0
        for row in rows:
            if len(row.cells) == self.length > self.width:
                self.width = max(self.width, reach(row.cells))
        lower = rows[len(rows) // 2 :]  # below any title
        values = Grid.of([row.cells for row in lower], self.width).numbers(rules)
        words = (values == WORD).sum(0)
        self.numeric = np.flatnonzero((~np.isnan(values)).sum(0) - words >= np.maximum(words, 1)).tolist()

    def values(self, i: int) -> list[float]:
        return self.read(self.rows[i].cells)

    def read(self, cells: Sequence[str]) -> list[float]:
        return list(map(self.rules.number, [*cells, *[""] * (self.width - len(cells))][: self.width]))

    def words_and_numbers(self, values: Sequence[float]) -> tuple[int, int]:
        """How many of each stand in the numeric columns."""
        words = sum(values[j] == WORD for j in self.numeric)
        return words, sum(not isnan(values[j]) for j in self.numeric) - words

    def first_row(self) -> int:
        """The first row below any title."""
        start = 0
        while start < min(len(self.rows) - 1, LONGEST_TITLE) and self._is_sparse(start):
            start += 1
        # A title with as many delimiters as the table shows itself by a better header further down.
        for i in range(start + 1, min(len(self.rows) - 1, LONGEST_TITLE)):
            if self._is_data(i - 1) or (not self.numeric and i > start + 1):
                break
            words, numbers = self.words_and_numbers(self.values(i))
            if self._outranks(i, start) and (words and not numbers if self.numeric else self._heads_labels(i, start)):
                start = i
        return start

    def _heads_labels(self, i: int, start: int) -> bool:
        """With no numbers to go by: a row of unique cells between a phrase and rows whose labels repeat."""
        phrase = any(" " in cell.strip() or is_numeral(cell) for cell in self.rows[start].cells) or self.width == 1
        return (
            i == start + 1
            and phrase
            and self.rows[i].line > self.rows[start].line + 1
            and not self.recurs(i)
            and self.recurs(i + 1)
        )

    def _is_sparse(self, i: int) -> bool:
        cells = self.rows[i].cells
        count = filled(cells)
        if self.width == 1:
            return (reach(cells) > 1 and WORD in self.values(i)) or cells[0].startswith(("sep=", "```"))
        if all(self.rules.number(cell) != WORD for cell in cells):
            return False
        if self.width == 2 and count == 1:  # a title, or the header of row names and one column
            below = [row.cells for row in self.rows[i + 1 :]]
            counted = all(row[0].strip() == str(number) for number, row in enumerate(below, 1))
            return reach(cells) == 1 and not (len(cells) == 1 and counted)
        if len(cells) < self.width - 1:
            return not self._is_data(i) or not self.words_and_numbers(self.values(i))[1]
        return count == 1 or (2 * count <= self.width and reach(cells) < self.width - 1 and not self._is_data(i))

    def _is_data(self, i: int) -> bool:
        words, numbers = self.words_and_numbers(self.values(i))
        return len(self.rows[i].cells) >= self.width and not words and 2 * numbers > len(self.numeric)

    def _outranks(self, i: int, start: int) -> bool:
        upper, lower = self.rows[start].cells, self.rows[i].cells
        if filled(lower) < max(1, self.width - 1) or reach(lower) > self.width:
            return False
        set_apart = self.rows[i].line > self.rows[i - 1].line + 1
        # A sentence above one column, or "Survey, 2024" above two.
        sentence = len(upper[0].split()) > 2 if self.width == 1 else self.width == 2 and is_numeral(upper[-1])
        # A blank first name belongs to row names, and a repeated one to a group of columns.
        more_names = len(set(lower) - {""}) > len(set(upper) - {""}) + (not upper[0].strip())
        return set_apart or sentence or reach(upper) > self.width or more_names

    def marked_header(self) -> range | None:
        """The rows of a header that shows by a mark of its own where it ends, as those of Qualtrics and pandas do."""
        for i, row in enumerate(self.rows[:5]):
            if i >= 2 and row.cells[0].startswith('{"ImportId"'):
                return range(i - 2, i + 1)
            if i >= 2 and reach(row.cells) == 1 < self.width <= len(row.cells) and i + 1 < len(self.rows):
                is_stacked = all(self._names_numbers(level) for level in range(i))
                if is_stacked and self.values(i)[0] == WORD and self.words_and_numbers(self.values(i + 1))[1]:
                    return range(i + 1)
        return None

    def _names_numbers(self, i: int) -> bool:
        return self.words_and_numbers(self.values(i))[0] >= max(1, len(set(self.numeric) - {0}))

    def more_header(self, i: int) -> list[TextRow]:
        """The rows of units, labels or questions between the names and the data."""
        return [self.rows[j] for j in takewhile(self._describes_columns, range(i, i + LONGEST_HEADER - 1))]

    def _describes_columns(self, i: int) -> bool:
        """Whether a row such as `cm, kg, -` has words, and no numbers, where the rows below have numbers."""
        if (
            i + 1 >= len(self.rows)
            or self.words_and_numbers(self.values(i))[1]
            or reach(self.rows[i].cells) > self.width
        ):
            return False
        cells = self.rows[i].cells
        units = {j: cells[j].strip(SPACES) for j in self.numeric if j < len(cells) and cells[j].strip(SPACES)}
        values = self.values(i)
        if not units or any(values[j] != WORD and unit.strip("-") for j, unit in units.items()):
            return False
        # A spelling that comes again further down marks missing values.
        if any(
            row.cells[j].strip(SPACES) == unit
            for row in self.rows[i + 1 :]
            for j, unit in units.items()
            if j < len(row.cells)
        ):
            return False
        bracketed = all(unit[0] in "([" for unit in units.values())
        labelled = any(cell.strip() for j, cell in enumerate(cells) if j not in units) and not "".join(
            units.values()
        ).strip("-")
        return bracketed or (not labelled and (len(units) > 1 or [*units.values()] == ["-"]))

    def hashed_header(self, rows: Sequence[TextRow], start: int, options: TableOptions) -> TextRow | None:
        """A header such as `# x y`, as NumPy writes it, or `#CHROM`."""
        above = [row for row in rows if row.line < self.rows[start].line]
        if options.header is False or not above or not is_hashed(above[-1].cells):
            return None
        line, (first, *rest) = above[-1].line, above[-1].cells
        first = first.strip(SPACES)
        cells = rest if first == "#" and len(rest) >= self.width else [re.sub("^# (?!of )", "", first), *rest]
        if reach(cells) != self.width or self.words_and_numbers(self.read(cells))[1]:
            return None
        if self.numeric:
            return None if self.words_and_numbers(self.values(start))[0] else TextRow(line, cells)
        return TextRow(line, cells) if self.width > 1 and first[1:2].strip() else None

    def is_header(self, start: int, source: str) -> bool:
        cells = self.rows[start].cells
        values = self.values(start)
        if start + 1 == len(self.rows):
            return WORD in values
        words, numbers = self.words_and_numbers(values)
        if not words and not numbers:
            if self._has_units_of_next(start):
                return False
            return not self.recurs(start) and (WORD in values or len(cells) < self.width)
        shown = {j: values[j] for j in self.numeric if isfinite(values[j])}
        rising = all(a < b for a, b in pairwise(shown.values()))
        if words:  # with numbers beside the words, they are years or wavelengths, or else the word is a stray
            return words > numbers or (rising and (numbers > 3 or all(v.is_integer() for v in shown.values())))
        return bool(shown) and rising and self._numbers_are_names(start, shown, source)

    def _has_units_of_next(self, i: int) -> bool:
        upper, lower = ([split_unit(cell)[1] for cell in row.cells] for row in self.rows[i : i + 2])
        return any(unit and unit == below for unit, below in zip(upper, lower, strict=False))

    def _numbers_are_names(self, start: int, shown: dict[int, float], source: str) -> bool:
        """Whether rising numbers in a first row are years, wavelengths or pandas' 0, 1, 2 rather than data."""
        cells = self.rows[start].cells
        below = Grid.of([row.cells for row in self.rows[start + 1 :]], self.width).numbers(self.rules)
        columns = {j: below[np.isfinite(below[:, j]), j].tolist() for j in shown}
        enough = min(map(len, columns.values())) >= 5
        bare = all(cells[j].strip().isdigit() for j in shown)
        fractions = enough and bare and all(20 * sum(map(float.is_integer, c)) < len(c) for c in columns.values())
        far = enough and all(
            abs(shown[j] - sum(column) / len(column)) > 2 * (max(column) - min(column)) > 0
            for j, column in columns.items()
        )
        numbers = list(shown.values())
        steps = {b - a for a, b in pairwise(numbers)}
        # Evenly spaced, as the rows below are not.
        even = (
            bare
            and len(steps) == 1
            and not all(
                {b - a for a, b in pairwise(row)} == steps for row in islice(zip(*columns.values(), strict=False), 3)
            )
        )
        labelled = len(shown) < self.width and (WORD in self.values(start) or not cells[0].strip())
        years = (
            numbers[0] >= 1800
            and numbers[-1] <= 2100
            and not all(1800 <= v <= 2100 for c in columns.values() for v in c)
        )
        years = years and (labelled or len(shown) > 2 or steps == {1})
        counting = numbers[0] in (0, 1) and steps <= {1}
        if even and (years or (counting and len(shown) > 7) or (fractions and (labelled or counting))):
            return True
        odd = fractions or far or (even and counting and len(shown) > 3)
        if (odd and len(shown) > 1) or (fractions and numbers == [0] and self.width == 1):
            raise InputError(
                f"{source}: the first row ({shorten(' '.join(cells[:20]))}) is unlike the numbers below it and may "
                "name the columns. Pass --header or --no-header"
            )
        return False

    def recurs(self, start: int) -> bool:
        """Among labels alone, a first row is data when most of its cells come again in their own columns."""
        first = [
            label_key(plain_text(cell)) for row in self.rows[start : start + 1] for cell in row.cells[: self.width]
        ]
        below = [row.cells for row in self.rows[start + 1 :] if len(row.cells) >= len(first)]
        again = [any(label_key(cells[j]) == key for cells in below) for j, key in enumerate(first) if key]
        return 2 * sum(again) > len(again)

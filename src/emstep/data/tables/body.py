"""Which rows below the header are data. Every row that is not gets a note or an error."""

from collections.abc import Sequence
from math import isfinite

import numpy as np

from emstep.data.cells import SPACES, WORD, label_key, shorten
from emstep.data.names import count_of
from emstep.data.tables import arrow
from emstep.data.tables.grid import TextRow, TextRows
from emstep.data.tables.layout import Layout
from emstep.data.tables.rows import filled, has_unit, is_blank, is_hashed, reach
from emstep.engine.values import Array
from emstep.errors import InputError

LONGEST_FOOTER = 20  # rows; each is judged in Python, and a longer run of remarks is read as data
TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}
SUMMARIES = {"mean", "average", "median", "sd", "std", "min", "max", "count", "all"}  # also ordinary labels


def excerpt(cells: Sequence[str]) -> str:
    return repr(shorten(" ".join(filter(None, map(str.strip, cells[:20])))))


def _bare(cells: Sequence[str]) -> list[str]:
    return [cell.strip(SPACES) for cell in cells[: reach(cells)]]


class Body:
    """Picks the data out of batch after batch. Only the few rows that stand out are looked at one by one."""

    def __init__(self, layout: Layout, source: str, unit: str = "line", keep_empty: bool = False) -> None:
        self.layout, self.source, self.unit = layout, source, unit
        self._keeps_blanks, self._keeps_empty = "" in layout.rules.na, keep_empty
        header = layout.header
        self._named = [j for j in layout.numeric if header and layout.rules.number(header[j]) == WORD]
        self._skipped: dict[str, tuple[int, int]] = {}  # the first line and the count, by reason
        self._last_blanks = (0, 0)  # the same for those that no data follow yet, which are not worth a note
        self._held: list[int] = []  # the lines of the first and the last empty row that keeps its place
        self._ending: list[tuple[TextRows, Array]] = []  # the latest data, which may turn out to be a footer
        self._footer: list[TextRow] = []
        self._misfit: TextRow | None = None  # the first row of the wrong length: an error, unless it is in the footer

    def numbers(self, rows: TextRows) -> Array:
        """(rows, columns of the table), without the empty cells that delimiters at the end of a row add."""
        return np.ascontiguousarray(rows.grid.columns(range(self.layout.width)).numbers(self.layout.rules))

    def keep(self, rows: TextRows, values: Array) -> Array:
        """The positions of the rows that belong to the table. `last_line` may take back the latest."""
        is_data, is_spacer = rows.lines >= self.layout.first_line, np.zeros(len(values), bool)
        holds_place = np.full(len(values), self._keeps_blanks)
        odd = np.flatnonzero(is_data & self._stand_out(rows, values))
        for i, row in zip(odd.tolist(), rows.listed(odd) if len(odd) else (), strict=True):
            if self._is_spacer(row.cells):
                is_data[i], is_spacer[i] = False, True
                holds_place[i] |= self._keeps_empty and (len(row.cells) > 1 or self.layout.width == 1)
            elif reason := self._reason_to_skip(row.cells):
                is_data[i] = False
                self._skip(reason, row.line, 1)
            elif not self._misfit and not reach(row.cells) <= self.layout.width <= len(row.cells):
                self._misfit = row
        data = np.flatnonzero(is_data)
        if len(data):
            self._remember(rows, data[-LONGEST_FOOTER:])
        self._count_blanks(rows.lines[is_spacer & ~holds_place], rows.lines[data[-1]] if len(data) else None)
        if len(held := rows.lines[is_spacer & holds_place]):
            self._held = [self._held[0] if self._held else int(held[0]), int(held[-1])]
        return np.flatnonzero(is_data | (is_spacer & holds_place))

    def _stand_out(self, rows: TextRows, values: Array) -> Array:
        """The rows that may be blank, a comment, the header again, or of the wrong length."""
        grid, first = rows.grid, values[:, 0]
        odd = np.isnan(first)
        odd[odd] = np.isnan(values[odd]).all(1)
        if (first == WORD).any():
            odd |= arrow.count(grid.column(0), "#") > 0
        if self._named:
            odd |= values[:, self._named[0]] == WORD
        if grid.width > self.layout.width:
            beyond = arrow.end_bytes(grid.cells[self.layout.width * len(grid) :])[0]
            odd |= beyond.reshape(-1, len(grid)).any(0)
        odd[[*rows.uneven]] = True
        return odd

    def _remember(self, rows: TextRows, last: Array) -> None:
        self._ending.append((rows, last))
        while sum(len(positions) for _, positions in self._ending[1:]) >= LONGEST_FOOTER:
            del self._ending[0]
        oldest, positions = self._ending[0]
        self._refuse_misfit(oldest.lines[positions[0]] - 1)

    def _count_blanks(self, lines: Array, last_data: int | None) -> None:
        if last_data is not None:
            above, lines = lines[lines < last_data], lines[lines > last_data]
            for line, count in self._last_blanks, (above[0] if len(above) else 0, len(above)):
                if count:
                    self._skip("blank row", int(line), count)
            self._last_blanks = (0, 0)
        if len(lines):
            self._last_blanks = (self._last_blanks[0] or int(lines[0]), self._last_blanks[1] + len(lines))

    def last_line(self) -> int:
        """Where the data end, above any footer and blank rows. To be called after the last batch."""
        ending = [row for rows, positions in self._ending for row in rows.listed(positions)][-LONGEST_FOOTER:]
        end = self._footer_start(ending)
        self._footer, last = ending[end:], ending[end - 1].line if end else 0
        self._refuse_misfit(last)
        if self._keeps_empty and self.layout.width > 1 and not self._footer and self._held and self._held[0] < last:
            return max(last, self._held[1])  # a series with empty steps inside may end in some; else they are padding
        return last

    def _skip(self, reason: str, line: int, count: int) -> None:
        first, before = self._skipped.get(reason, (line, 0))
        self._skipped[reason] = first, before + count

    def _is_spacer(self, cells: Sequence[str]) -> bool:
        # In a single column, "" is how CSV writers mark a missing value.
        if cells == [""] and self.layout.width == 1 and self.unit == "line":
            return False
        return is_blank(cells) and not (self._keeps_blanks and len(cells) >= self.layout.width)

    def _reason_to_skip(self, cells: Sequence[str]) -> str | None:
        layout = self.layout
        if self._named and _bare(cells) == _bare(layout.header or ()):
            return "repeated header"
        if not is_hashed(cells):
            return None
        fits = reach(cells) <= layout.width <= len(cells)
        has_numbers = any(isfinite(layout.rules.number(cell)) for cell in cells[1:])
        remark = cells[0].lstrip()[1:2] in " #" or (0 in layout.numeric and filled(cells) == 1)
        return "comment" if not fits or (remark and (0 in layout.numeric or not has_numbers)) else None

    def _refuse_misfit(self, last_line: int) -> None:
        if self._misfit and self._misfit.line <= last_line:
            line, cells, width = self._misfit.line, self._misfit.cells, self.layout.width
            found = count_of(len(cells) if len(cells) < width else reach(cells), "field")
            raise InputError(
                f"{self.source}, {self.unit} {line}: {found} where the "
                f"{'header has' if self.layout.header else 'other rows have'} {width}: {excerpt(cells)}. "
                "Correct the row, or set --delimiter or --skip"
            )

    def _footer_start(self, last: Sequence[TextRow]) -> int:
        """Where the totals and remarks begin among the last rows of a table."""
        start = len(last)
        for i in reversed(range(1, len(last))):
            verdict = self._footer_verdict(last[i].cells, last[:i])
            if verdict is False:
                break
            if verdict or last[i].line > last[i - 1].line + 1:
                start = i
        return start

    def _footer_verdict(self, cells: Sequence[str], above: Sequence[TextRow]) -> bool | None:
        """True for a footer, False for data, and None for a row that is a footer only if a gap sets it apart."""
        layout = self.layout
        values = [layout.rules.number(cell) for cell in cells]
        if WORD not in values:
            return False
        at = values.index(WORD)
        label = label_key(cells[at]).rstrip(":")
        if label in TOTALS | SUMMARIES and (layout.numeric or has_unit(cells)):
            if any(label_key(cell) == label for row in above for cell in row.cells[at : at + 1]):
                return False
            return True if label in TOTALS or at in layout.numeric else None
        if at or any(isfinite(value) for value in values[1:]):
            return False
        sentence = len(label.split()) > 1 or not any(map(str.isalnum, label))  # or a rule, such as -----
        if len(cells) < layout.width or (filled(cells) == 1 and 0 in layout.numeric):
            return True if sentence and (filled(cells) == 1 or layout.numeric) else None
        return None if sentence and layout.numeric and (filled(cells) == 1 or 0 in layout.numeric) else False

    def notes(self) -> list[str]:
        notes = [
            f"skipped {count_of(len(rows), f'{part} {self.unit}')} from {self.unit} {rows[0].line}: "
            + excerpt(rows[0].cells)
            for part, rows in (("title", self.layout.titles), ("footer", self._footer))
            if rows
        ]
        if more := self.layout.more_header:
            what = "the units or labels at" if len(more) == 1 else f"{len(more)} more rows of the header from"
            notes.append(f"skipped {what} {self.unit} {more[0].line}: {excerpt(more[0].cells)}")
        for reason, (line, count) in sorted(self._skipped.items(), key=lambda entry: entry[1]):
            advice = " (--na '' keeps them as missing observations)" if reason == "blank row" else ""
            first = "at" if count == 1 else "the first at"
            notes.append(f"skipped {count_of(count, reason)}, {first} {self.unit} {line}{advice}")
        header = self.layout.header
        if self.layout.short_header:
            notes.append("the header is one name short, so the first column is read as row names")
        if self.layout.guessed and header is None:
            notes.append("found no header, so the columns are V1, V2, ... (--header takes the first row as names)")
        elif self.layout.guessed and header and self.layout.doubtful_header:
            notes.append(f"took {excerpt(header)} as the column names (--no-header reads that row as data)")
        return notes

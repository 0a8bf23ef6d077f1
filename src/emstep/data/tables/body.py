"""Which rows below the header are data. Every row that is not gets a note or an error."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import isfinite

from emstep.data.cells import SPACES, WORD, label_key, shorten
from emstep.data.names import count_of
from emstep.data.tables.layout import Layout, Row, filled, has_unit, is_blank, is_hashed, reach
from emstep.errors import InputError

LONGEST_FOOTER = 20  # rows
TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}
SUMMARIES = {"mean", "average", "median", "sd", "std", "min", "max", "count", "all"}  # also ordinary labels


def excerpt(cells: Sequence[str]) -> str:
    return repr(shorten(" ".join(cell for cell in cells[:20] if cell.strip())))


@dataclass
class Body:
    """Sifts rows one at a time. It holds back the latest, which may turn out to be a footer."""

    layout: Layout
    source: str
    unit: str = "line"
    _held: deque[Row] = field(default_factory=deque)
    _passed: Sequence[Row] = ()  # the rows just above the held ones, if they were not sifted
    _blanks: list[range] = field(default_factory=list)  # those at the very end of a file are not worth a note
    _skipped: dict[str, tuple[int, int]] = field(default_factory=dict)  # the first line and the count, by reason
    _footer: list[Row] = field(default_factory=list)

    def sift(self, rows: Iterable[Row], last: bool = False) -> Iterator[Row]:
        """The rows that are data. Unless these are the `last`, a later call goes on from them."""
        layout, held = self.layout, self._held
        for row in rows:
            line, cells = row
            if line < layout.first_line:
                continue
            if not cells or not cells[0].strip(SPACES) or "#" in cells[0] or cells == layout.header:
                if self._is_spacer(cells):
                    follows = self._blanks and self._blanks[-1].stop == line
                    self._blanks.append(range(self._blanks.pop().start if follows else line, line + 1))
                    continue
                if reason := self._reason_to_skip(cells):
                    self._skip(reason, line, 1)
                    continue
            for kept in chain(self._settle_blanks(), [row]) if self._blanks else (row,):
                held.append(kept)
                if len(held) > LONGEST_FOOTER:
                    yield self._fitted(held.popleft())
        if last:
            ending = [*self._passed, *held][-LONGEST_FOOTER:]
            first = len(ending) - len(held)
            end = max(first, self.footer_start(ending))
            self._footer = ending[end:]
            yield from map(self._fitted, ending[first:end])

    def pass_over(self, ending: Sequence[Row], blanks: Sequence[int], last_line: int) -> list[Row]:
        """Takes note of lines that need no sifting, being data or blank, and returns the data held above them."""
        above = [self._fitted(row) for row in chain(self._held, self._settle_blanks())]
        self._held.clear()
        if len(blanks):
            self._skip("blank row", blanks[0], len(blanks))
        self._passed = ending
        self._blanks = [range(ending[-1].line + 1, last_line + 1)] if ending[-1].line < last_line else []
        return above

    def _settle_blanks(self) -> Iterator[Row]:
        runs, self._blanks = self._blanks, []
        for lines in runs:
            if "" in self.layout.rules.na:
                yield from (Row(line, [""] * self.layout.width) for line in lines)
            else:
                self._skip("blank row", lines[0], len(lines))

    def _skip(self, reason: str, line: int, count: int) -> None:
        first, before = self._skipped.get(reason, (line, 0))
        self._skipped[reason] = first, before + count

    def _is_spacer(self, cells: Sequence[str]) -> bool:
        # In a single column, "" is how CSV writers mark a missing value.
        if cells == [""] and self.layout.width == 1 and self.unit == "line":
            return False
        return is_blank(cells) and not ("" in self.layout.rules.na and len(cells) >= self.layout.width)

    def _reason_to_skip(self, cells: Sequence[str]) -> str | None:
        layout = self.layout
        if cells == layout.header and any(layout.rules.number(cells[j]) == WORD for j in layout.numeric):
            return "repeated header"
        if not is_hashed(cells):
            return None
        fits = reach(cells) <= layout.width <= len(cells)
        has_numbers = any(isfinite(layout.rules.number(cell)) for cell in cells[1:])
        remark = cells[0].lstrip()[1:2] in " #" or (0 in layout.numeric and filled(cells) == 1)
        return "comment" if not fits or (remark and (0 in layout.numeric or not has_numbers)) else None

    def _fitted(self, row: Row) -> Row:
        line, cells = row
        width = self.layout.width
        if len(cells) == width:
            return row
        if len(cells) < width or reach(cells) > width:
            found = count_of(len(cells) if len(cells) < width else reach(cells), "field")
            raise InputError(
                f"{self.source}, {self.unit} {line}: {found} where the "
                f"{'header has' if self.layout.header else 'other rows have'} {width}: {excerpt(cells)}. "
                "Correct the row, or set --delimiter or --skip"
            )
        return Row(line, cells[:width])

    def footer_start(self, last: Sequence[Row]) -> int:
        """Where the totals and remarks begin among the last rows of a table."""
        start = len(last)
        for i in reversed(range(1, len(last))):
            verdict = self._footer_verdict(last[i].cells, last[:i])
            if verdict is False:
                break
            if verdict or last[i].line > last[i - 1].line + 1:
                start = i
        return start

    def _footer_verdict(self, cells: Sequence[str], above: Sequence[Row]) -> bool | None:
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
        if units := self.layout.units:
            notes.append(f"skipped the units at {self.unit} {units.line}: {excerpt(units.cells)}")
        for reason, (line, count) in self._skipped.items():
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

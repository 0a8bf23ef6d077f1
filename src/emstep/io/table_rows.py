"""Which rows below the header are data. Every row that is not gets a note or an error."""

from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import isfinite

from emstep.errors import InputError
from emstep.io.cells import SPACES, WORD, is_numeral, label_key, shorten
from emstep.io.table_layout import Layout, Row, filled, is_hashed, reach

LONGEST_FOOTER = 20  # rows
TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}
SUMMARIES = {"mean", "average", "median", "sd", "std", "min", "max", "count", "all"}  # also ordinary labels


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def excerpt(cells: Sequence[str]) -> str:
    return repr(shorten(" ".join(cell for cell in cells[:20] if cell.strip())))


@dataclass
class Body:
    """Sifts rows one at a time, and remembers the line of each that it keeps."""

    layout: Layout
    source: str
    unit: str = "line"
    lines: array = field(default_factory=lambda: array("q"))
    _skipped: dict[str, list[int]] = field(default_factory=dict)
    _footer: list[Row] = field(default_factory=list)

    def sift(self, rows: Iterable[Row]) -> Iterator[list[str]]:
        layout, width = self.layout, self.layout.width
        held: deque[Row] = deque()
        blanks: list[int] = []
        for row in rows:
            line, cells = row
            if line < layout.first_line:
                continue
            if not cells or not cells[0].strip(SPACES) or "#" in cells[0] or cells == layout.header:
                if self._is_spacer(cells):
                    blanks.append(line)
                    continue
                if reason := self._reason_to_skip(cells):
                    self._skipped.setdefault(reason, []).append(line)
                    continue
            if blanks:  # those at the very end of a file are not worth a note
                if "" in layout.rules.na:
                    held.extend(Row(blank, [""] * width) for blank in blanks)
                else:
                    self.skip_blanks(blanks)
                blanks = []
            held.append(row)
            while len(held) > LONGEST_FOOTER:
                yield self._keep(held.popleft())
        last = list(held)
        end = self.footer_start(last)
        self._footer = last[end:]
        yield from map(self._keep, last[:end])

    def skip_blanks(self, lines: Sequence[int]) -> None:
        if lines:
            self._skipped.setdefault("blank row", []).extend(lines)

    def _is_spacer(self, cells: Sequence[str]) -> bool:
        # In a single column, "" is how CSV writers mark a missing value.
        if cells == [""] and self.layout.width == 1 and self.unit == "line":
            return False
        return not filled(cells) and not ("" in self.layout.rules.na and len(cells) >= self.layout.width)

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

    def _keep(self, row: Row) -> list[str]:
        line, cells = row
        width = self.layout.width
        if len(cells) != width:
            if len(cells) < width or reach(cells) > width:
                found = count_of(len(cells) if len(cells) < width else reach(cells), "field")
                raise InputError(
                    f"{self.source}, {self.unit} {line}: {found} where the "
                    f"{'header has' if self.layout.header else 'other rows have'} {width}: {excerpt(cells)}. "
                    "Correct the row, or set --delimiter or --skip"
                )
            cells = cells[:width]
        self.lines.append(line)
        return cells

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
        if label in TOTALS | SUMMARIES and layout.numeric:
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
        for reason, lines in self._skipped.items():
            advice = " (--na '' keeps them as missing observations)" if reason == "blank row" else ""
            first = "at" if len(lines) == 1 else "the first at"
            notes.append(f"skipped {count_of(len(lines), reason)}, {first} {self.unit} {lines[0]}{advice}")
        header = self.layout.header
        if self.layout.short_header:
            notes.append("the header is one name short, so the first column is read as row names")
        if self.layout.guessed and header is None:
            notes.append("found no header, so the columns are V1, V2, ... (--header takes the first row as names)")
        elif self.layout.guessed and header and any(is_numeral(header[j]) for j in self.layout.numeric):
            notes.append(f"took {excerpt(header)} as the column names (--no-header reads that row as data)")
        return notes

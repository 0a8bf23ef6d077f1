"""Reading delimited text of any size, a batch of lines at a time."""

import codecs
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice, pairwise
from typing import TextIO, TypeVar

import numpy as np

from emstep.data.cells import CellRules
from emstep.data.opening import LocalFile
from emstep.data.scratch import fits_in_memory
from emstep.data.tables.body import Body
from emstep.data.tables.dialect import choose_delimiter
from emstep.data.tables.grid import TextRow, TextRows
from emstep.data.tables.layout import find_layout
from emstep.data.tables.options import TableOptions
from emstep.data.tables.rows import usual_length
from emstep.data.tables.sheet import HEAD_BYTES, HEAD_ROWS, LONGEST_HEAD, Sheet, collect
from emstep.data.tables.splitting import Split, split
from emstep.data.tables.store import batch_length, map_ahead
from emstep.errors import InputError

LONGEST_LINE = 1 << 24
LONG_FIRST_LINE = 1024  # assumed, since a short title may stand above very wide rows
FEWEST_HEAD_ROWS = 8  # however wide they are

Extra = TypeVar("Extra")


def read_text(file: LocalFile, options: TableOptions) -> Sheet:
    marked = file.start().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = _Text(file, codecs.lookup(options.encoding or ("utf-16" if marked else "utf-8")).name)
    source, first_line = file.source, (options.skip or 0) + 1
    lines = text.head(first_line)
    sample = text.checked("".join(lines))

    @cache
    def split_head(delimiter: str) -> tuple[list[TextRow], bool]:
        middle = lines[len(lines) // 2] if lines else ""
        found = split(sample, delimiter, max(1, len(middle.split(None if delimiter == " " else delimiter))))
        return replace(found.rows, lines=found.rows.lines + first_line).listed(), bool(found.unfinished)

    delimiter = options.delimiter or choose_delimiter(lines, lambda mark: split_head(mark)[0], options, source)
    head, unfinished = split_head(delimiter)
    if unfinished and len(head) < FEWEST_HEAD_ROWS:
        raise text.open_quote(first_line + sum(1 + "".join(row.cells).count("\n") for row in head))
    rules = CellRules.of(list(chain.from_iterable(row.cells for row in head)), options.decimal, options.na)
    if delimiter == ";" and rules.unsure:
        raise InputError(
            f"{source}: the point in {rules.unsure!r} may mark decimals or thousands. "
            "Pass --decimal . or --decimal , to name the decimal mark"
        )
    layout = find_layout(head, options, source, rules)
    is_double_spaced = layout.width == 1 and not any(a.cells and b.cells for a, b in pairwise(head[1:]))
    body = Body(layout, source, keep_empty=options.keep_empty and not is_double_spaced)
    width = max(layout.width, usual_length([row.cells for row in head]))
    line_length = len(sample) / len(lines)
    start = max(row.line for row in head if row.line <= layout.first_line)  # a header may span lines
    batches = partial(text.batches, start, int(line_length * batch_length(width, line_length)), delimiter, width)
    size = file.path.stat().st_size
    if fits_in_memory((2 * size,), np.uint8):  # the text then need not be parsed again
        held = list(batches(body.numbers))
        kept = [rows for rows, _ in held]
        return collect(body, held, lambda: kept, sum(len(rows.lines) for rows in kept))
    most_rows = int(1.2 * size / line_length)
    return collect(body, batches(body.numbers), lambda: (rows for rows, _ in batches(lambda _: None)), most_rows)


@dataclass(frozen=True)
class _Text:
    file: LocalFile
    encoding: str

    @contextmanager
    def _opened(self, first_line: int) -> Iterator[TextIO]:
        self.file.check_unchanged()
        try:
            with self.file.path.open(encoding=self.encoding) as stream:
                deque(islice(self._lines(stream), first_line - 1), 0)
                yield stream
        except UnicodeError as error:
            raise self._not_text() from error

    def _not_text(self, has_nul: bool = False) -> InputError:
        """With the remedy that the first bytes suggest. An encoding is never guessed."""
        source = self.file.source
        with self.file.path.open("rb") as stream:
            start = stream.read(1024)
        for order, high_bytes, low_bytes in ("le", start[1::2], start[::2]), ("be", start[::2], start[1::2]):
            if self.encoding == "utf-8" and 2 * high_bytes.count(0) > len(high_bytes) and 0 not in low_bytes:
                return InputError(f"{source} looks like UTF-16; pass --encoding utf-16-{order}")
        if has_nul or (0 in start and self.encoding == "utf-8"):
            return InputError(
                f"{source} holds NUL bytes, so it is not text, nor a format that emstep reads. Save it as CSV"
            )
        return InputError(
            f"{source} is not {self.encoding.upper()} text. If it came from Excel on Windows, pass --encoding cp1252"
        )

    def _lines(self, stream: TextIO) -> Iterator[str]:
        while line := stream.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise InputError(f"{self.file.source} has a line over the limit of 16 MiB")
            yield line

    def checked(self, text: str) -> str:
        """Whole lines without byte-order marks, of which joined files have several."""
        if "\0" in text:
            raise self._not_text(has_nul=True)
        text = text.replace("\ufeff", "")
        return text if text.endswith("\n") else text + "\n"

    def open_quote(self, line: int) -> InputError:
        return InputError(f"{self.file.source}, line {line}: a quote opens here and never closes")

    def head(self, first_line: int) -> list[str]:
        """The lines that settle the layout. Blank ones and comments do not count, nor do those inside quotes."""
        lines: list[str] = []
        count = size = quotes = 0
        with self._opened(first_line) as stream:
            while len(lines) < LONGEST_HEAD and (more := self._some_lines(stream, max(1, HEAD_ROWS - count))):
                lines += more
                counted = [line for line in more if line.lstrip(" \t\n,;|")[:1] not in "#"]
                text = "".join(counted)
                count, size, quotes = count + len(counted), size + len(text), quotes + ('"' in text and text.count('"'))
                is_enough = count >= HEAD_ROWS or (count >= FEWEST_HEAD_ROWS and size >= HEAD_BYTES)
                if is_enough and (quotes % 2 == 0 or size >= 2 * HEAD_BYTES):
                    break
        return lines

    def _some_lines(self, stream: TextIO, most: int) -> list[str]:
        """Fewer if they are long."""
        first = next(self._lines(stream), "")
        rest = islice(self._lines(stream), min(most - 1, HEAD_BYTES // max(LONG_FIRST_LINE, len(first))))
        return [first.removeprefix("\ufeff"), *rest] if first else []

    def batches(
        self, line: int, size: int, delimiter: str, width: int, convert: Callable[[TextRows], Extra]
    ) -> Iterator[tuple[TextRows, Extra]]:
        """The rows from `line` on, about `size` characters at a time, each batch with `convert` of it."""

        def parse(text: str) -> tuple[str, Split, Extra]:
            found = split(text, delimiter, width)
            return text, found, convert(found.rows)

        unfinished = ""
        with self._opened(line) as stream:
            pieces = iter(lambda: stream.read(size) + next(self._lines(stream), ""), "")
            for text, found, extra in map_ahead(parse, map(self.checked, pieces)):
                if unfinished:  # this piece starts inside quotes, which its thread could not know
                    _, found, extra = parse(unfinished + text)
                if found.n_lines:
                    yield replace(found.rows, lines=found.rows.lines + line), extra
                line, unfinished = line + found.n_lines, found.unfinished
                if len(unfinished) > LONGEST_LINE:
                    break
        if unfinished:
            raise self.open_quote(line)

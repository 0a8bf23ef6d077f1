"""Reading delimited text. DuckDB parses the regular blocks of a large file in parallel; the rest goes row by row."""

import codecs
import glob
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emstep.data.cells import SPACES, CellRules, quoted
from emstep.data.opening import LocalFile
from emstep.data.scratch import needing_room, scratch_path
from emstep.data.tables import store
from emstep.data.tables.body import LONGEST_FOOTER, Body
from emstep.data.tables.database import fetch_numbers
from emstep.data.tables.dialect import LONGEST_LINE, choose_delimiter, split_rows, text_lines
from emstep.data.tables.layout import Layout, Row, find_layout
from emstep.data.tables.options import TableOptions
from emstep.data.tables.sheet import HEAD_ROWS, LONGEST_HEAD, Sheet, SheetBuilder, take_head
from emstep.data.tables.store import MOST_THREADS, batch_length, cut
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError

SMALL_FILE = 1 << 18  # bytes; below this, starting DuckDB's CSV reader costs more than it saves
WIDE_FILE = 1000  # columns; and above this
NEWLINE, RETURN = b"\n\r"


def read_text(file: LocalFile, options: TableOptions) -> Sheet:
    source, skip = file.source, options.skip or 0
    marked = file.start().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = codecs.lookup(options.encoding or ("utf-16" if marked else "utf-8")).name
    try:
        with file.path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="") as text:
            lines = islice(text_lines(text, source), skip, None)
            first = _first_lines(lines)
            delimiter = options.delimiter or choose_delimiter(first, options, source)
            rows = split_rows(chain(first, lines), delimiter, source, skip + 1)
            head = take_head(rows, source)
            rules = CellRules.of((cell for row in head for cell in row.cells), options.decimal, options.na)
            if delimiter == ";" and rules.unsure:
                raise InputError(
                    f"{source}: the point in {rules.unsure!r} may mark decimals or thousands. "
                    "Pass --decimal . or --decimal , to name the decimal mark"
                )
            layout = find_layout(head, options, source, rules)
            builder = SheetBuilder(Body(layout, source))
            large = encoding == "utf-8" and file.path.stat().st_size > SMALL_FILE and layout.width <= WIDE_FILE
            start = next((row.line for row in head if row.line >= layout.first_line), None)  # a header may span lines
            if not (large and start and (spans := _cut_at_lines(file.path, start, layout.width))):
                return builder.finish(chain(head, rows))
            _Blocks(file, delimiter, layout).read(spans, start, builder)
            return builder.finish()
    except UnicodeError as error:
        raise InputError(
            f"{source} is not {encoding.upper()} text. Name its encoding with --encoding (Excel on Windows uses cp1252)"
        ) from error


def _first_lines(lines: Iterator[str]) -> list[str]:
    first, count, size = [], 0, 0
    for line in islice(lines, LONGEST_HEAD):
        first.append(line)
        if line.strip()[:1] not in "#":
            count, size = count + 1, size + len(line)
        if count >= HEAD_ROWS or (count >= 8 and size >= SMALL_FILE):
            break
    return first


def _rows_sql(path: Path, delimiter: str, layout: Layout) -> str:
    """The rows of a regular block. Nothing is sniffed, and a row that `Body` might not keep as it is ends the query."""
    names = [f"c{j}" for j in range(layout.width)]
    cells, spaces = f"[{', '.join(names)}]", quoted(SPACES)
    opening = f"trim(c0, {spaces})"
    # Most first cells open with a letter or a digit, and cost two comparisons.
    irregular = f"""CASE WHEN c0 > '$' AND c0 < '~' THEN false
        ELSE {opening}[1] = '#' OR trim(concat({", ".join(names)}), {spaces}) = '' END"""
    if layout.header:
        irregular += f" OR (c0 = {quoted(layout.header[0])} AND ltrim({names[-1]}) = {quoted(layout.header[-1])})"
    if delimiter == " ":
        irregular += "".join(f" OR {name} = ''" for name in names)
    return f"""SELECT {cells} AS cells FROM read_csv(
        {quoted(glob.escape(str(path)))}, columns = {{{", ".join(f"{name}: 'VARCHAR'" for name in names)}}},
        delim = {quoted(delimiter)}, header = false, auto_detect = false,
        quote = '"', escape = '"', force_not_null = [{", ".join(map(quoted, names))}],
        compression = 'none', hive_partitioning = false
        ) WHERE CASE WHEN {irregular} THEN error('irregular row') ELSE true END"""


def _cut_at_lines(path: Path, first_line: int, width: int) -> list[range]:
    """The bytes below the header, in blocks of whole lines; none if a line has no end in sight."""
    with path.open(encoding="latin-1", newline="") as text:  # one character for each byte
        cuts = [sum(map(len, islice(text, first_line - 1)))]
        sample = text.read(1 << 16)
    line_length = len(sample) / max(1, sum(map(bool, sample.splitlines())))
    step = min(store.BATCH_BYTES, int(line_length * batch_length(width)))
    size = path.stat().st_size
    with path.open("rb") as stream:
        while cuts[-1] < size:
            stream.seek(cuts[-1] + step)
            if len(stream.readline(LONGEST_LINE)) == LONGEST_LINE:
                return []
            cuts.append(min(size, stream.tell()))
    return [range(start, stop) for start, stop in pairwise(cuts)]


class _Parsed(NamedTuple):
    """A regular block. Its lines count from 0."""

    values: Array
    is_blank: Array
    ending: list[Row]


class _Blocks:
    def __init__(self, file: LocalFile, delimiter: str, layout: Layout) -> None:
        self.file, self.delimiter, self.layout = file, delimiter, layout

    def read(self, spans: list[range], line: int, builder: SheetBuilder) -> None:
        body = builder.body
        with Workers(MOST_THREADS) as workers:
            waves = (spans[some] for some in cut(len(spans), 2 * workers.n_threads))
            parse = partial(self._parse, builder)
            blocks = (block for wave in waves for block in zip(wave, workers.map(parse, wave), strict=True))

            def rows_from(span: range | None) -> Iterator[Row]:
                """To the end of a block, or of a later one if a quote is open there."""
                inside_row = False

                def lines() -> Iterator[str]:
                    nonlocal span, line, inside_row
                    while span:
                        text = io.TextIOWrapper(io.BytesIO(self._bytes(span)), "utf-8", newline="")
                        for each in text_lines(text, self.file.source):
                            line, inside_row = line + 1, True
                            yield each
                        span = next(blocks, (None,))[0] if inside_row else None

                for row in split_rows(lines(), self.delimiter, self.file.source, line):
                    inside_row = False
                    yield row

            for span, parsed in blocks:
                if parsed is None:
                    builder.add_rows(body.sift(rows_from(span)))
                    continue
                ending = [Row(line + row.line, row.cells) for row in parsed.ending]
                blanks = line + np.flatnonzero(parsed.is_blank[: parsed.ending[-1].line])
                builder.add_rows(body.pass_over(ending, blanks.tolist(), line + len(parsed.is_blank) - 1))
                builder.add_batch(parsed.values, line + np.flatnonzero(~parsed.is_blank), partial(self._open, span))
                line += len(parsed.is_blank)

    def _bytes(self, span: range) -> bytes:
        self.file.check_unchanged()
        with self.file.path.open("rb") as stream:
            stream.seek(span.start)
            block = stream.read(len(span))
        return block if span.start else block.removeprefix(codecs.BOM_UTF8)

    def _open(self, span: range, _cursor: Any) -> Any:
        return self._as_file(self._bytes(span))

    @contextmanager
    def _as_file(self, block: bytes) -> Iterator[str]:
        with scratch_path() as path:  # DuckDB reads only whole files
            with needing_room():
                path.write_bytes(block)
            yield _rows_sql(path, self.delimiter, self.layout)

    def _parse(self, builder: SheetBuilder, span: range) -> _Parsed | None:
        """None unless every line is empty or data, and the last ones could not be a footer."""
        import duckdb

        layout, block = self.layout, self._bytes(span)
        if b"\0" in block or block.startswith(codecs.BOM_UTF8):
            return None
        codes = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
        ends = np.flatnonzero(codes == NEWLINE)
        returns = codes[ends - 1] == RETURN
        if b"\r" in block and np.count_nonzero(codes == RETURN) > returns.sum():
            return None
        starts = np.append(0, ends[:-1] + 1)
        is_blank = ends - starts == returns
        last = np.flatnonzero(~is_blank)[-LONGEST_FOOTER:].tolist()
        if len(last) < LONGEST_FOOTER or ("" in layout.rules.na and is_blank.any()):
            return None
        try:
            rows = split_rows((block[starts[i] : ends[i] + 1].decode() for i in last), self.delimiter, "")
            ending = [Row(line, row.cells) for line, row in zip(last, rows, strict=True)]
            if builder.body.footer_start(ending) < len(ending):
                return None
        except ValueError:  # these lines are no rows; reading the block row by row says why
            return None
        with builder.database.cursor() as cursor, self._as_file(block) as query:
            try:
                values = fetch_numbers(cursor, query, layout.width, layout.rules)
            except duckdb.InvalidInputException:
                return None
        # Fewer rows than lines show a line break inside quotes.
        return _Parsed(values, is_blank, ending) if len(values) + is_blank.sum() == len(is_blank) else None

"""Reading delimited text: in one parallel pass when a large file is regular, and row by row otherwise."""

import codecs
import glob
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from emstep.errors import InputError
from emstep.io.cells import SPACES, CellRules, quoted
from emstep.io.table_layout import Layout, Row, find_layout
from emstep.io.table_options import TableOptions
from emstep.io.table_rows import LONGEST_FOOTER, Body
from emstep.io.table_sheet import HEAD_ROWS, LONGEST_HEAD, LocalFile, Sheet, sheet_of, sifted_sheet, take_head
from emstep.io.table_store import Store, check_size, connect, fetch_numbers
from emstep.io.table_text import choose_delimiter, split_rows, text_lines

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
            body = Body(find_layout(head, options, source, rules), source)
            large = encoding == "utf-8" and file.path.stat().st_size > SMALL_FILE and body.layout.width <= WIDE_FILE
            sheet = _read_regular(file, delimiter, head, body) if large else None
            return sheet or sifted_sheet(chain(head, rows), body)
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


def rows_sql(file: LocalFile, delimiter: str, layout: Layout) -> str:
    """The rows of a regular file. Nothing is sniffed, and a row that `Body` might not keep as it is ends the query."""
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
        {quoted(glob.escape(str(file.path)))}, columns = {{{", ".join(f"{name}: 'VARCHAR'" for name in names)}}},
        delim = {quoted(delimiter)}, skip = {layout.first_line - 1}, header = false, auto_detect = false,
        quote = '"', escape = '"', force_not_null = [{", ".join(map(quoted, names))}],
        compression = 'none', hive_partitioning = false
        ) WHERE CASE WHEN {irregular} THEN error('irregular row') ELSE true END"""


def _read_regular(file: LocalFile, delimiter: str, head: Sequence[Row], body: Body) -> Sheet | None:
    """The numbers straight from the file, if every line is empty or data. Its text is loaded when first needed."""
    import duckdb

    layout = body.layout
    is_blank, ending = _scan_lines(file)
    numbers = np.arange(layout.first_line, len(is_blank) + 1)
    blanks, lines = numbers[is_blank[numbers - 1]], numbers[~is_blank[numbers - 1]]
    if not len(lines) or not ending or (len(blanks) and "" in layout.rules.na):
        return None
    check_size(len(lines), layout.width, file.source)
    top = [row.cells for row in head if row.line >= layout.first_line]
    database, query = connect(), rows_sql(file, delimiter, layout)
    try:
        last = [row for row in split_rows(ending[-len(numbers) :], delimiter, file.source) if row.cells]
        if body.footer_start(last) < len(last):
            return None
        values = fetch_numbers(database, query, layout.width, layout.rules)
    except (duckdb.InvalidInputException, InputError):
        return None
    if len(values) != len(lines):  # a line break inside quotes
        return None
    body.skip_blanks(blanks.tolist())

    def load_text() -> Any:
        file.check_unchanged()
        database.execute(f"CREATE TABLE cells AS {query}")
        return database

    store = Store(values, load_text, top=[cells for cells in top if len(cells) >= layout.width])
    return sheet_of(body, store, lines)


def _scan_lines(file: LocalFile) -> tuple[np.ndarray, list[str]]:
    """Which lines are empty, up to the last one that is not; and the text of the last few."""
    is_blank, before, last = [], b"", b"\n\n"
    with file.path.open("rb") as stream:
        while block := stream.read(1 << 20):
            codes = np.frombuffer(last[-2:] + block, np.uint8)
            ends = np.flatnonzero(codes[2:] == NEWLINE) + 2
            is_blank.append(codes[ends - 1 - (codes[ends - 1] == RETURN)] == NEWLINE)
            before, last = last, block
    end = before + last
    kept = end.rstrip(b"\r\n")
    ending = [line.decode() + "\n" for line in kept.rsplit(b"\n", LONGEST_FOOTER)[1:]]
    flags = np.concatenate(is_blank)
    return np.append(flags[: len(flags) - end.count(b"\n", len(kept))], False), ending

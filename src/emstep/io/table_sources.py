"""Opening each kind of file. All of them end as a `Sheet`: cells in a store, and where each row came from."""

import codecs
import glob
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from tokenize import TokenError
from typing import Any

import numpy as np

from emstep.errors import InputError
from emstep.io.cells import SPACES, CellRules, label_key, quoted
from emstep.io.output import PathLike
from emstep.io.table_layout import MOST_COLUMNS, Layout, Row, find_layout
from emstep.io.table_options import TableOptions
from emstep.io.table_rows import LONGEST_FOOTER, Body
from emstep.io.table_store import Store, check_size, connect, csv_rows_sql, explained, load_rows, numbers_sql
from emstep.io.table_text import choose_delimiter, split_rows, text_lines

HEAD_ROWS = 500
HEAD_CELLS = 50_000
SMALL_FILE = 1 << 18  # bytes; below this, starting DuckDB's CSV reader costs more than it saves
COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", b"BZh91AY", b"\x28\xb5\x2f\xfd")
WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_NUMBERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")


@dataclass
class Sheet:
    source: str
    store: Store
    header: Sequence[str] | None
    rules: CellRules
    lines: Sequence[int]
    unit: str = "row"
    notes: list[str] = field(default_factory=list)


def open_sheet(path: PathLike, options: TableOptions) -> Sheet:
    source = "standard input" if str(path) == "-" else str(path)
    try:
        with _plain_file(path, source) as (file, lasting):
            start = _first_bytes(file)
            if start.startswith(b"\x93NUMPY"):
                return _read_array(file, lasting, options, source)
            with explained(f"read {source}"):
                if start.startswith(WORKBOOK):
                    return _read_workbook(file, options, source)
                if start.startswith(b"PAR1") and not start[4:5].isalnum() and start[4:5] not in b"_,;\t \r\n":
                    return _read_parquet(file, options, source)
                return _read_text(file, options, source)
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}") from error


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


@contextmanager
def _plain_file(path: PathLike, source: str) -> Iterator[tuple[Path, bool]]:
    """An uncompressed local file that can be read twice, and whether it outlasts this block."""
    with ExitStack() as stack:

        def copy(stream: Any) -> Path:
            target = Path(stack.enter_context(TemporaryDirectory(prefix="emstep-"))) / "table"
            with target.open("wb") as file:
                shutil.copyfileobj(stream, file, 1 << 20)
            return target

        file = given = Path(path).absolute()
        if str(path) == "-":
            file = copy(sys.stdin.buffer)
        elif not file.is_file():  # a pipe
            file = copy(stack.enter_context(file.open("rb")))
        if _first_bytes(file).startswith(COMPRESSED):
            from xopen import xopen

            try:
                with file.open("rb") as packed, xopen(packed, "rb", threads=0) as stream:
                    file = copy(stream)
            except Exception as error:  # each codec has its own exception
                raise InputError(f"cannot unpack {source}; is it cut short or damaged? {error}") from error
        yield file, file == given


def _head(rows: Iterator[Row]) -> list[Row]:
    head, cells = [], 0
    for row in rows:
        head.append(row)
        cells += len(row.cells)
        if len(head) >= HEAD_ROWS or (cells >= HEAD_CELLS and len(head) >= 8) or len(row.cells) > MOST_COLUMNS:
            break
    return head


def _check_width(width: int, source: str) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"{source} has {width:,} columns, over the limit of {MOST_COLUMNS:,}")


def _layout(head: Sequence[Row], options: TableOptions, source: str, rules: CellRules | None = None) -> Layout:
    _check_width(max((len(row.cells) for row in head), default=0), source)
    return find_layout(head, options, source, rules)


def _sifted(database: Any, rows: Iterable[Row], body: Body) -> Sheet:
    layout = body.layout
    load_rows(database, body.sift(rows), layout.width, body.source)
    store = Store.of_text(database, layout.width, layout.rules)
    return Sheet(body.source, store, layout.header, layout.rules, body.lines, body.unit, body.notes())


def _read_text(path: Path, options: TableOptions, source: str) -> Sheet:
    marked = _first_bytes(path).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = codecs.lookup(options.encoding or ("utf-16" if marked else "utf-8")).name
    skip = options.skip or 0
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="") as file:
            lines = text_lines(file, source)
            first = list(islice(lines, skip + 8))
            first += islice(lines, min(HEAD_ROWS, SMALL_FILE // max(map(len, first), default=1)))
            delimiter = options.delimiter or choose_delimiter(first[skip:], options, source)
            rows = split_rows(chain(first, lines), delimiter, skip, source)
            head = _head(rows)
            body = Body(_layout(head, options, source), source)
            database = connect()
            if encoding == "utf-8" and path.stat().st_size > SMALL_FILE:
                sheet = _read_regular(database, path, delimiter, head, body)
                if sheet is not None:
                    return sheet
            return _sifted(database, chain(head, rows), body)
    except UnicodeError as error:
        raise InputError(
            f"{source} is not {encoding.upper()} text. Name its encoding with --encoding (Excel on Windows uses cp1252)"
        ) from error


def _read_regular(database: Any, path: Path, delimiter: str, head: Sequence[Row], body: Body) -> Sheet | None:
    """The table straight from DuckDB's parallel reader, if `body` would have kept every line as it is."""
    import duckdb

    layout = body.layout
    top = [row for row in head if row.line >= layout.first_line and row.cells]
    if not top or top[0].line != layout.first_line or layout.width > 1000:  # DuckDB is slow to set up wide files
        return None
    count = _count_lines(path) - layout.first_line + 1
    check_size(count, layout.width, body.source)
    query = csv_rows_sql(glob.escape(str(path)), delimiter, layout.first_line - 1, layout.width)
    try:
        database.execute(f"CREATE TABLE cells AS {query}")
    except duckdb.InvalidInputException:
        return None
    opening = f"trim(cells[1], {quoted(SPACES)})"
    irregular = (
        f"CASE WHEN cells[1] > '$' AND cells[1] < '~' THEN cells[1] = {quoted((layout.header or [''])[0])} "
        f"ELSE {opening}[1] = '#' OR {opening} = {quoted((layout.header or ['#'])[0])} "
        f"OR ({opening} = '' AND trim(array_to_string(cells, ''), {quoted(SPACES)}) = '') END"
    )
    if database.execute(f"SELECT count(*), bool_or({irregular}) FROM cells").fetchone() != (count, False):
        return None
    store = Store.of_text(database, layout.width, layout.rules)
    last = [Row(*row) for row in enumerate(store.rows(max(0, count - LONGEST_FOOTER), LONGEST_FOOTER))]
    if body.footer_start(last) < len(last):
        return None
    lines = range(layout.first_line, layout.first_line + count)
    return Sheet(body.source, store, layout.header, layout.rules, lines, body.unit, body.notes())


def _count_lines(path: Path) -> int:
    """Lines up to the last that is not empty."""
    count, end = 1, b""
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10))
            end = end[-1000:] + block[-1000:]
    return count - end[len(end.rstrip(b"\r\n")) :].count(b"\n")


def _read_workbook(path: Path, options: TableOptions, source: str) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets]
            visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            wanted = visible if options.sheet is None else [_find_sheet(names, options.sheet, source)]
            grid = next((grid for grid in map(book.get_sheet_by_name, wanted) if grid.height), None)
            if grid is None or grid.start is None:
                raise InputError(f"{source} is empty" if options.sheet is None else f"{source}: that sheet is empty")
            check_size(grid.height, grid.width, source)
            name, cells = grid.name, grid.to_python()
            numbered = [row for row in enumerate(cells, grid.start[0] + 1) if row[0] > (options.skip or 0)]
    except CalamineError as error:
        raise InputError(f"{source} is not a workbook that can be read; is it damaged? {error}") from error
    sheet = _read_grid(numbered, options, f"{source}, sheet {name!r}" if len(names) > 1 else source)
    if options.sheet is None and len(names) > 1:
        sheet.notes.append(f"did not read {', '.join(repr(n) for n in names if n != name)}; choose with --sheet")
    return sheet


def _find_sheet(names: Sequence[str], wanted: str, source: str) -> str:
    known = {str(i): name for i, name in enumerate(names, 1)} | {label_key(name): name for name in names}
    if label_key(str(wanted)) not in known:
        raise InputError(f"{source} has no sheet {wanted!r}; it has {', '.join(map(repr, names))}")
    return known[label_key(str(wanted))]


def _read_grid(rows: Sequence[Any], options: TableOptions, source: str) -> Sheet:
    """Rows of typed values. True numbers are spelled with the decimal mark that the text cells use."""
    texts = (value for _, values in rows[:HEAD_ROWS] for value in values if isinstance(value, str))
    rules = CellRules.of(texts, options.decimal, options.na)

    def spell(value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", rules.decimal)
        return str(value).upper() if isinstance(value, bool) else str(value).replace("\0", "")

    spelled = (Row(line, [spell(value) for value in values]) for line, values in rows)
    head = _head(spelled)
    return _sifted(connect(), chain(head, spelled), Body(_layout(head, options, source, rules), source, "row"))


def _read_parquet(path: Path, options: TableOptions, source: str) -> Sheet:
    database = connect()
    scan = f"read_parquet({quoted(glob.escape(str(path)))}, hive_partitioning = false)"
    names, types = zip(*(column[:2] for column in database.execute(f"DESCRIBE FROM {scan}").fetchall()), strict=True)
    (count,) = database.execute(f"SELECT count(*) FROM {scan}").fetchone()
    _check_width(len(names), source)
    check_size(count, len(names), source)
    database.execute(f"CREATE TABLE typed AS FROM {scan} AS t({', '.join(f'c{j}' for j in range(len(names)))})")
    numeric = [kind.removeprefix("U").startswith(PARQUET_NUMBERS) and "[" not in kind for kind in types]
    texts = [f"coalesce(c{j}::VARCHAR, '')" for j in range(len(names))]
    worded = ", ".join(text for text, number in zip(texts, numeric, strict=True) if not number)
    sample = database.execute(f"SELECT {worded} FROM typed LIMIT {HEAD_ROWS}").fetchall() if worded else []
    rules = CellRules.of(chain.from_iterable(sample), options.decimal, options.na)
    spelled = [
        f"replace({text}, '.', ',')" if number and rules.decimal == "," else text
        for text, number in zip(texts, numeric, strict=True)
    ]
    database.execute(f"CREATE VIEW cells AS SELECT [{', '.join(spelled)}] AS cells FROM typed")
    values = np.empty((count, len(names)))
    if worded:
        query = numbers_sql(f"SELECT [{worded}] AS cells FROM typed", rules)
        values[:, ~np.array(numeric)] = (
            database.execute(query).fetchnumpy()["value"].reshape(count, numeric.count(False))
        )
    if any(numeric):
        typed = ", ".join(f"c{j}" for j, number in enumerate(numeric) if number)
        found = database.execute(f"SELECT {typed} FROM typed").fetchnumpy()
        for name, column in found.items():
            values[:, int(name[1:])] = np.ma.filled(column.astype(np.float64, copy=False), np.nan)
    return Sheet(
        source, Store(values, lambda: database, np.flatnonzero(numeric).tolist()), names, rules, range(1, count + 1)
    )


def _read_array(path: Path, lasting: bool, options: TableOptions, source: str) -> Sheet:
    def load() -> np.ndarray:
        return np.load(path, mmap_mode="c" if lasting else None, allow_pickle=False)

    try:
        array = load()
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise InputError(f"{source} is cut short, damaged, or holds Python objects, which are never loaded") from error
    if (
        array.ndim not in (1, 2)
        or array.dtype.kind not in "biufUSV"
        or (array.dtype.kind == "V" and (array.ndim > 1 or not array.dtype.names))
    ):
        raise InputError(
            f"{source} holds {array.dtype} of shape {array.shape}; a table needs rows and columns of reals or text"
        )
    if not array.size:
        raise InputError(f"{source} is empty")
    rules = CellRules.of((), ".", options.na)
    header = array.dtype.names
    columns = [array[name] for name in header] if header else list(array.reshape(len(array), -1).T[: MOST_COLUMNS + 1])
    _check_width(len(header) if header else array.size // len(array), source)

    def spell() -> Any:
        database = connect()
        step = max(1, HEAD_CELLS * 20 // len(columns))
        blocks = ([_spelled(column[at : at + step]) for column in columns] for at in range(0, len(array), step))
        load_rows(database, (row for block in blocks for row in zip(*block, strict=True)), len(columns), source)
        return database

    if array.dtype.kind in "USV":
        store = Store.of_text(spell(), len(columns), rules)
    else:
        store = _MappedStore(array.reshape(len(array), -1), spell, load if lasting and not rules.na_numbers else None)
    return Sheet(source, store, header, rules, range(1, len(array) + 1))


def _spelled(column: np.ndarray) -> list[str]:
    values = (column.astype(np.int8) if column.dtype.kind == "b" else column).tolist()
    return [
        (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).replace("\0", "")
        for value in values
    ]


class _MappedStore(Store):
    """Hands out a whole float64 file as a private mapping, which costs no memory until it is changed."""

    def __init__(self, values: np.ndarray, open_database: Any, remap: Any) -> None:
        super().__init__(np.asarray(values), open_database, range(values.shape[1]))
        self._remap = remap

    def take(self, columns: Sequence[int]) -> np.ndarray:
        values = self.values
        if (
            self._remap
            and values.dtype == np.float64
            and values.flags.c_contiguous
            and list(columns) == list(range(values.shape[1]))
        ):
            return np.asarray(self._remap()).reshape(values.shape)
        return super().take(columns)

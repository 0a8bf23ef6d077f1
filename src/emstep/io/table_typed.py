"""Reading Parquet and NumPy files, whose numbers need no parsing and whose layout needs no finding."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from tokenize import TokenError
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.io import table_store
from emstep.io.cells import CellRules, quoted
from emstep.io.table_options import TableOptions
from emstep.io.table_sheet import HEAD_ROWS, LocalFile, Sheet
from emstep.io.table_store import (
    Batch,
    Store,
    batch_length,
    check_width,
    connect,
    cursor_of,
    cut,
    each_batch,
    fetch_numbers,
    scannable,
)
from emstep.scratch import Spool, by_rows

NUMBER_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")
COLUMNS_AT_ONCE = 16  # DuckDB holds a page of each, of a megabyte or more


def read_parquet(file: LocalFile, options: TableOptions) -> Sheet:
    database = cursor_of(connect())
    path = quoted(glob.escape(str(file.path)))
    scan = f"read_parquet({path}, hive_partitioning = false)"
    names, types, *_ = zip(*database.execute(f"DESCRIBE FROM {scan}").fetchall(), strict=True)
    check_width(width := len(names), file.source)
    ((count,),) = database.execute(f"SELECT count(*) FROM {scan}").fetchall()
    scan += f" AS t({', '.join(f'c{j}' for j in range(width))})"
    numeric = [j for j, kind in enumerate(types) if kind.removeprefix("U").startswith(NUMBER_TYPES) and "[" not in kind]
    worded = sorted(set(range(width)) - set(numeric))
    spelled = [f"coalesce(c{j}::VARCHAR, '')" for j in range(width)]

    def cells(columns: Sequence[int]) -> str:
        return f"[{', '.join(spelled[j] for j in columns)}] AS cells"

    head = database.execute(f"SELECT {cells(worded)} FROM {scan} LIMIT {HEAD_ROWS}").fetchall() if worded else []
    texts = [cell for (row,) in head for cell in row]
    rules = CellRules.of(texts, options.decimal, options.na)
    if rules.decimal == ",":
        for j in numeric:
            spelled[j] = f"replace({spelled[j]}, '.', ',')"

    @contextmanager
    def select(what: str, rows: slice, _cursor: Any) -> Iterator[str]:
        file.check_unchanged()
        if "file_row_number" in map(str.lower, names):  # which hides DuckDB's own
            yield f"SELECT {what} FROM (FROM {scan} LIMIT {rows.stop - rows.start} OFFSET {rows.start})"
        else:
            yield f"SELECT {what} FROM {scan} WHERE file_row_number BETWEEN {rows.start} AND {rows.stop - 1}"

    def read(cursor: Any, query: str, rows: slice) -> Array:
        columns = np.empty((width, rows.stop - rows.start))
        if worded:
            columns[worded] = fetch_numbers(cursor, f"SELECT {cells(worded)} FROM {query}", len(worded), rules).T
        for some in cut(len(numeric), COLUMNS_AT_ONCE):
            found = cursor.execute(f"SELECT {', '.join(f'c{j}' for j in numeric[some])} FROM {query}").fetchnumpy()
            for j, column in zip(numeric[some], found.values(), strict=True):
                columns[j] = rules.without_codes(np.ma.filled(column.astype(np.float64, copy=False), np.nan))
        return np.ascontiguousarray(columns.T)

    # Each query pays for every column that it opens, so a wide file gets longer batches.
    longest = table_store.BATCH_BYTES * max(1, len(head)) // max(1, sum(map(len, texts)))
    parts = cut(count, max(1, min(longest, batch_length(-(-width // 2)))))
    values = Spool(float, (width,))
    each_batch(database, [Batch(rows, partial(select, "*", rows)) for rows in parts], read, values.add)
    every_cell = cells(range(width))
    store = Store(
        values.finish(), [Batch(rows, partial(select, every_cell, rows)) for rows in parts], numeric, database
    )
    return Sheet(file.source, store, names, rules, range(1, count + 1))


def read_array(file: LocalFile, options: TableOptions) -> Sheet:
    source = file.source
    try:
        array = np.asarray(np.load(file.path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError, SyntaxError, OverflowError, TokenError) as error:
        raise InputError(f"{source} is cut short, damaged, or holds Python objects, which are never loaded") from error
    header = array.dtype.names
    parts = [array[name] for name in header] if header else [array]
    if not all(part.dtype.kind in "biufUSM" and 1 <= part.ndim <= (1 if header else 2) for part in parts):
        raise InputError(f"{source} holds {array.dtype} of shape {array.shape}, not rows and columns of reals or text")
    if not array.size:
        raise InputError(f"{source} is empty")
    parts = [part.reshape(len(array), -1) for part in parts]
    width = sum(part.shape[1] for part in parts)
    check_width(width, source)
    rules = CellRules.of((), None, options.na)

    @contextmanager
    def select(rows: slice, cursor: Any) -> Iterator[str]:
        file.check_unchanged()
        columns = (column for part in parts for column in part[rows].T)
        cursor.register("stored", {f"c{j}": _scannable(column) for j, column in enumerate(columns)})
        yield f"""SELECT [{", ".join(f"coalesce(c{j}::VARCHAR, 'NA')" for j in range(width))}] AS cells FROM stored"""

    length = min(batch_length(width), max(1, table_store.BATCH_BYTES * len(array) // array.nbytes))
    batches = [Batch(rows, partial(select, rows)) for rows in cut(len(array), length)]
    if array.dtype.kind in "biuf":
        store = Store(by_rows(rules.without_codes, parts[0]) if rules.codes else parts[0], batches, range(width))
    else:
        database, values = connect(), Spool(float, (width,))
        each_batch(database, batches, lambda cursor, query, _: fetch_numbers(cursor, query, width, rules), values.add)
        store = Store(values.finish(), batches, database=database)
    return Sheet(source, store, header, rules, range(1, len(array) + 1))


def _scannable(column: Array) -> Array:
    if column.dtype.kind in "biuf":
        return scannable(column)
    text = np.strings.decode(column, "utf-8", "replace") if column.dtype.kind == "S" else column.astype(str)
    return text.astype(object)

"""Reading Parquet and NumPy files, whose numbers need no parsing and whose layout needs no finding."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from tokenize import TokenError
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.io import table_store
from emstep.io.cells import CellRules, quoted
from emstep.io.table_options import TableOptions
from emstep.io.table_sheet import HEAD_ROWS, LocalFile, Sheet
from emstep.io.table_store import (
    MOST_THREADS,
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
from emstep.scratch import Spool, by_rows, scratch_array

NUMBER_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")
COLUMNS_AT_ONCE = 8  # DuckDB holds a page of each, of a megabyte or more


def read_parquet(file: LocalFile, options: TableOptions) -> Sheet:
    database = cursor_of(connect())
    path = quoted(glob.escape(str(file.path)))
    scan = f"read_parquet({path}, hive_partitioning = false)"
    names, types, *_ = zip(*database.execute(f"DESCRIBE FROM {scan}").fetchall(), strict=True)
    check_width(width := len(names), file.source)
    ((count,),) = database.execute(f"SELECT count(*) FROM {scan}").fetchall()
    scan += f" AS t({', '.join(f'c{j}' for j in range(width))})"
    numeric = [j for j, kind in enumerate(types) if kind.removeprefix("U").startswith(NUMBER_TYPES) and "[" not in kind]
    typed = set(numeric)
    worded = [j for j in range(width) if j not in typed]
    hides_row_number = "file_row_number" in map(str.lower, names)

    def cells(columns: Sequence[int], decimal: str = ".") -> str:
        texts = (f"coalesce(c{j}::{types[j] if j in typed else 'VARCHAR'}::VARCHAR, '')" for j in columns)
        marked = (
            f"replace({text}, '.', ',')" if decimal == "," and j in typed else text
            for j, text in zip(columns, texts, strict=True)
        )
        return f"[{', '.join(marked)}] AS cells"

    def stored(columns: Sequence[int], rows: slice) -> str:
        file.check_unchanged()
        chosen = f"SELECT {', '.join(f'c{j}' for j in columns)} FROM {scan}"
        limit = f"LIMIT {rows.stop - rows.start}"
        if hides_row_number:
            return f"({chosen} {limit} OFFSET {rows.start})"
        return f"({chosen} WHERE file_row_number BETWEEN {rows.start} AND {rows.stop - 1} {limit})"

    texts = [
        cell
        for some in cut(len(worded), COLUMNS_AT_ONCE)
        for (row,) in database.execute(f"SELECT {cells(worded[some])} FROM {scan} LIMIT {HEAD_ROWS}").fetchall()
        for cell in row
    ]
    rules = CellRules.of(texts, options.decimal, options.na)
    # The columns that their floats cannot spell.
    inexact = {j for j in range(width) if j not in typed or rules.codes or types[j].startswith("DECIMAL")}

    def read(rows: slice) -> Array:
        """Many rows of a few columns at a time, since opening a column costs as much as reading a megabyte of it."""
        columns = scratch_array((width * (rows.stop - rows.start),)).reshape(width, -1)
        with cursor_of(database) as cursor:
            for some in (worded[some] for some in cut(len(worded), COLUMNS_AT_ONCE)):
                query = f"SELECT {cells(some)} FROM {stored(some, rows)}"
                columns[some] = fetch_numbers(cursor, query, len(some), rules).T
            for some in (numeric[some] for some in cut(len(numeric), COLUMNS_AT_ONCE)):
                for j, found in zip(
                    some, cursor.execute(f"FROM {stored(some, rows)}").fetchnumpy().values(), strict=True
                ):
                    columns[j] = rules.without_codes(np.ma.filled(found.astype(np.float64, copy=False), np.nan))
                    if "INT" in types[j] and (abs(columns[j]) >= 2**53).any():
                        inexact.add(j)
        return columns.T

    spool = Spool(float, (width,))
    with Workers(MOST_THREADS) as workers:
        workers.feed(read, cut(count, table_store.BATCH_ROWS), spool.add)
    values = spool.finish()

    @contextmanager
    def select(rows: slice, cursor: Any) -> Iterator[str]:
        sources = [stored(sorted(inexact), rows)] if inexact else []
        if exact := {f"c{j}": scannable(values[rows, j]) for j in range(width) if j not in inexact}:
            cursor.register("exact", exact)
            sources.append("exact")
        yield f"SELECT {cells(range(width), rules.decimal)} FROM {' POSITIONAL JOIN '.join(sources)}"

    longest = table_store.BATCH_BYTES * min(count, HEAD_ROWS) // max(1, sum(map(len, texts)))
    batches = [Batch(rows, partial(select, rows)) for rows in cut(count, max(1, min(longest, batch_length(width))))]
    return Sheet(file.source, Store(values, batches, numeric, database), names, rules, range(1, count + 1))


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

"""Reading Parquet files, whose numbers need no parsing and whose layout needs no finding."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from emstep.data.cells import CellRules, quoted
from emstep.data.opening import LocalFile
from emstep.data.scratch import Spool, scratch_array
from emstep.data.tables import store
from emstep.data.tables.database import Database, fetch_numbers, scannable
from emstep.data.tables.options import TableOptions
from emstep.data.tables.sheet import HEAD_ROWS, Sheet
from emstep.data.tables.store import MOST_THREADS, Batch, Store, batch_length, check_width, cut
from emstep.engine.values import Array
from emstep.engine.workers import Workers

NUMBER_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")
COLUMNS_AT_ONCE = 8  # DuckDB holds a page of each, of a megabyte or more


def read_parquet(file: LocalFile, options: TableOptions) -> Sheet:
    database = Database(file.source)

    def fetch(query: str) -> list[Any]:
        with database.cursor() as cursor:
            return cursor.execute(query).fetchall()

    path = quoted(glob.escape(str(file.path)))
    scan = f"read_parquet({path}, hive_partitioning = false)"
    names, types, *_ = zip(*fetch(f"DESCRIBE FROM {scan}"), strict=True)
    check_width(width := len(names), file.source)
    ((count,),) = fetch(f"SELECT count(*) FROM {scan}")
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
        for (row,) in fetch(f"SELECT {cells(worded[some])} FROM {scan} LIMIT {HEAD_ROWS}")
        for cell in row
    ]
    rules = CellRules.of(texts, options.decimal, options.na)
    # The columns that their floats cannot spell.
    inexact = {j for j in range(width) if j not in typed or rules.codes or types[j].startswith("DECIMAL")}

    def read(rows: slice) -> Array:
        """Many rows of a few columns at a time, since opening a column costs as much as reading a megabyte of it."""
        columns = scratch_array((width * (rows.stop - rows.start),)).reshape(width, -1)
        with database.cursor() as cursor:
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
        workers.feed(read, cut(count, store.BATCH_ROWS), spool.add)
    values = spool.finish()

    @contextmanager
    def select(rows: slice, cursor: Any) -> Iterator[str]:
        sources = [stored(sorted(inexact), rows)] if inexact else []
        if exact := {f"c{j}": scannable(values[rows, j]) for j in range(width) if j not in inexact}:
            cursor.register("exact", exact)
            sources.append("exact")
        yield f"SELECT {cells(range(width), rules.decimal)} FROM {' POSITIONAL JOIN '.join(sources)}"

    longest = store.BATCH_BYTES * min(count, HEAD_ROWS) // max(1, sum(map(len, texts)))
    batches = [
        Batch(database, rows, partial(select, rows)) for rows in cut(count, max(1, min(longest, batch_length(width))))
    ]
    return Sheet(file.source, Store(values, batches, numeric), names, rules, range(1, count + 1))

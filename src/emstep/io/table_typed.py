"""Reading Parquet and NumPy files, whose numbers need no parsing and whose layout needs no finding."""

import glob
from collections.abc import Callable, Sequence
from tokenize import TokenError
from typing import Any

import numpy as np

from emstep.errors import InputError
from emstep.io.cells import CellRules, quoted
from emstep.io.table_options import TableOptions
from emstep.io.table_sheet import HEAD_ROWS, LocalFile, Sheet
from emstep.io.table_store import BATCH_CELLS, Store, check_size, connect, fetch_numbers, scannable

NUMBER_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "FLOAT", "DOUBLE", "DECIMAL")


def read_parquet(file: LocalFile, options: TableOptions) -> Sheet:
    database = connect()
    scan = f"read_parquet({quoted(glob.escape(str(file.path)))}, hive_partitioning = false)"
    names, types, *_ = zip(*database.execute(f"DESCRIBE FROM {scan}").fetchall(), strict=True)
    ((count,),) = database.execute(f"SELECT count(*) FROM {scan}").fetchall()
    check_size(count, len(names), file.source)
    scan += f" AS t({', '.join(f'c{j}' for j in range(len(names)))})"
    numeric = [j for j, kind in enumerate(types) if kind.removeprefix("U").startswith(NUMBER_TYPES) and "[" not in kind]
    worded = sorted(set(range(len(names))) - set(numeric))
    spelled = [f"coalesce(c{j}::VARCHAR, '')" for j in range(len(names))]

    def rows(columns: Sequence[int]) -> str:
        return f"SELECT [{', '.join(spelled[j] for j in columns)}] AS cells FROM {scan}"

    head = database.execute(f"{rows(range(len(names)))} LIMIT {HEAD_ROWS}").fetchall() if worded else []
    top = [cells for (cells,) in head]
    rules = CellRules.of((cells[j] for cells in top for j in worded), options.decimal, options.na)
    values = np.empty((count, len(names)))
    if worded:
        values[:, worded] = fetch_numbers(database, rows(worded), len(worded), rules)
    if numeric:
        found = database.execute(f"SELECT {', '.join(f'c{j}' for j in numeric)} FROM {scan}").fetchnumpy()
        columns = [np.ma.filled(column.astype(np.float64, copy=False), np.nan) for column in found.values()]
        step = max(1, BATCH_CELLS // len(numeric), 256)  # a block at a time stays in the cache
        for at in range(0, count, step):
            values[at : at + step, numeric] = np.array([column[at : at + step] for column in columns]).T
    if rules.decimal == ",":
        for j in numeric:
            spelled[j] = f"replace({spelled[j]}, '.', ',')"

    def load_text() -> Any:
        file.check_unchanged()
        database.execute(f"CREATE TABLE cells AS {rows(range(len(names)))}")
        return database

    return Sheet(file.source, Store(values, load_text, numeric, top), names, rules, range(1, count + 1))


def read_array(file: LocalFile, options: TableOptions) -> Sheet:
    def load() -> np.ndarray:
        file.check_unchanged()
        return np.asarray(np.load(file.path, mmap_mode="c", allow_pickle=False))

    source = file.source
    try:
        array = load()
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
    check_size(1, width, source)
    numeric = array.dtype.kind in "biuf"
    rules = CellRules.of((), None, options.na)

    def load_text() -> Any:
        file.check_unchanged()
        columns = [column for part in parts for column in part.T]
        database = connect().register("stored", {f"c{j}": _scannable(column) for j, column in enumerate(columns)})
        cells = ", ".join(f"coalesce(c{j}::VARCHAR, 'NA')" for j in range(width))
        database.execute(f"CREATE TABLE cells AS SELECT [{cells}] AS cells FROM stored").unregister("stored")
        return database

    store = _MappedStore(parts[0], load_text, load) if numeric else Store.of_text(load_text(), width, rules)
    return Sheet(source, store, header, rules, range(1, len(array) + 1))


def _scannable(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return scannable(column)
    text = np.strings.decode(column, "utf-8", "replace") if column.dtype.kind == "S" else column.astype(str)
    return text.astype(object)


class _MappedStore(Store):
    """Hands out a whole float64 file as a private mapping, which is copied only where it is changed."""

    def __init__(self, values: np.ndarray, open_database: Callable[[], Any], remap: Callable[[], np.ndarray]) -> None:
        super().__init__(values, open_database, range(values.shape[1]), top=[])
        self._mapped, self._remap = values, remap

    def take(self, columns: Sequence[int]) -> np.ndarray:
        values = self.values
        as_stored = values is self._mapped and values.dtype == np.float64 and values.flags.c_contiguous
        return self._remap().reshape(values.shape) if as_stored and self._is_all(columns) else super().take(columns)

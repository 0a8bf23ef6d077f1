"""Reading NumPy files, which are mapped and not copied."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from tokenize import TokenError
from typing import Any

import numpy as np

from emstep.data.cells import CellRules
from emstep.data.opening import LocalFile
from emstep.data.scratch import Spool, by_rows
from emstep.data.tables import store
from emstep.data.tables.database import Database, fetch_numbers, scannable
from emstep.data.tables.options import TableOptions
from emstep.data.tables.sheet import Sheet
from emstep.data.tables.store import Batch, Store, batch_length, check_width, cut, each_batch
from emstep.engine.values import Array
from emstep.errors import InputError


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

    length = min(batch_length(width), max(1, store.BATCH_BYTES * len(array) // array.nbytes))
    database = Database(source)
    batches = [Batch(database, rows, partial(select, rows)) for rows in cut(len(array), length)]
    if array.dtype.kind in "biuf":
        kept = Store(by_rows(rules.without_codes, parts[0]) if rules.codes else parts[0], batches, range(width))
    else:
        values = Spool(float, (width,))
        each_batch(batches, partial(_numbers, width=width, rules=rules), values.add)
        kept = Store(values.finish(), batches)
    return Sheet(source, kept, header, rules, range(1, len(array) + 1))


def _numbers(batch: Batch, width: int, rules: CellRules) -> Array:
    with batch.query() as (cursor, query):
        return fetch_numbers(cursor, query, width, rules)


def _scannable(column: Array) -> Array:
    if column.dtype.kind in "biuf":
        return scannable(column)
    text = np.strings.decode(column, "utf-8", "replace") if column.dtype.kind == "S" else column.astype(str)
    return text.astype(object)

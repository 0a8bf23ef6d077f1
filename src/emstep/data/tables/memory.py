"""Reading a data frame or an array."""

from functools import partial
from typing import Any

import numpy as np

from emstep.data.cells import CellRules
from emstep.data.tables.database import Database
from emstep.data.tables.options import TableOptions
from emstep.data.tables.sheet import Sheet
from emstep.data.tables.store import NEXT_CELL, NEXT_ROW, Batch, JoinedBatch, Store, batch_length, cut
from emstep.errors import InputError


def read_memory(data: Any, options: TableOptions) -> Sheet:
    rules = CellRules.of((), options.decimal, options.na)
    header = None
    if hasattr(data, "columns") or isinstance(data, dict):
        keys = list(data if isinstance(data, dict) else data.columns)
        header = keys if all(isinstance(key, str) for key in keys) else None
        by_place = hasattr(data, "iloc")  # pandas allows a name twice
        columns = [np.asarray(data.iloc[:, j] if by_place else data[key]) for j, key in enumerate(keys)]
    else:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
        columns = list(array.reshape(len(array), -1).T) if array.size and array.ndim in (1, 2) else []
    if not columns or not len(columns[0]):
        raise InputError("the data must have rows and columns")
    typed = [j for j, column in enumerate(columns) if column.dtype.kind in "iuf"]

    def cells(column: np.ndarray) -> list[str]:
        return ["" if cell is None or str(cell == cell) != "True" else str(cell) for cell in column.tolist()]

    def joined(rows: slice) -> str:
        return NEXT_ROW.join(map(NEXT_CELL.join, zip(*(cells(column[rows]) for column in columns), strict=True)))

    values = np.column_stack(
        [
            rules.without_codes(column.astype(float)) if j in typed else rules.numbers(cells(column))
            for j, column in enumerate(columns)
        ]
    )
    database = Database("the data")
    batches: list[Batch] = [
        JoinedBatch(database, rows, partial(joined, rows)) for rows in cut(len(values), batch_length(len(columns)))
    ]
    return Sheet("the data", Store(values, batches, typed), header, rules, range(len(values)))

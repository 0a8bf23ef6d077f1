"""Putting fills into the caller's own kind of table."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from emstep.data.cells import label_key
from emstep.data.tables import Table
from emstep.engine.values import Array

LEADING_ZERO = re.compile("0[0-9]+")


class Fills(NamedTuple):
    """One column, whole."""

    gaps: Array
    values: Array
    """Numbers, or positions among the labels."""
    labels: Sequence[Any] | None

    @property
    def cells(self) -> Array:
        return self.values if self.labels is None else np.array(self.labels, object)[self.values.astype(np.intp)]

    def like(self, given: Array, others: Sequence[Any] = ()) -> Array:
        """The fills as the objects that stand for them among the `given` cells or the `others`, such as True."""
        if self.labels is None:
            return self.values[self.gaps]
        spelled = {label_key(str(own)): own for own in others}
        objects = np.array([spelled.get(label_key(str(label)), label) for label in self.labels], object)
        codes, firsts = np.unique(self.values[~self.gaps].astype(np.intp), return_index=True)
        objects[codes] = given[~self.gaps][firsts]
        return objects[self.values[self.gaps].astype(np.intp)]


def categorical_columns(data: Any, table: Table) -> set[str]:
    """Those that a pandas frame declares to be categories, even if they are numbers."""
    if not hasattr(data, "iloc") or data.ndim != 2:
        return set()
    return {name for name, dtype in zip(table.names, data.dtypes, strict=True) if dtype.name == "category"}


def with_fills(data: Any, table: Table, fills: Mapping[str, Fills]) -> Any:
    """A copy of a data frame or an array with these columns filled. A file or a dict gives a dict of columns."""
    changed = {j: fills[name] for j, name in enumerate(table.names) if name in fills and fills[name].gaps.any()}
    if hasattr(data, "iloc"):
        frame = data.to_frame() if data.ndim == 1 else data.copy()
        for j, own in changed.items():
            frame.isetitem(j, _pandas_column(frame.iloc[:, j], own))
        return frame.iloc[:, 0].rename(data.name) if data.ndim == 1 else frame
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        return _arrow_frame(data, changed)
    if isinstance(data, (str, PathLike, Mapping, Table)) or np.asarray(data).dtype.names:
        return {name: fills[name].cells if name in fills else _column(table, name) for name in table.names}
    given = np.asarray(data)
    array = np.array(data, given.dtype if given.dtype.kind == "f" else float if given.dtype.kind in "iu" else object)
    for j, own in changed.items():
        column = array.reshape(len(array), -1)[:, j]
        column[own.gaps] = own.like(column)
    return array


def _column(table: Table, name: str) -> Array:
    """One that is left as it is. Ids such as 007, or too long for a float, keep their digits."""
    if not table.holds_numbers(name):
        return table.text(name)
    numbers = table.numbers([name])[:, 0]
    if table.role(name) == "measurement":
        return numbers
    cells = table.text(name)
    is_altered = (abs(numbers) >= 2**53).any() or any(cell and LEADING_ZERO.fullmatch(cell) for cell in cells)
    return cells if is_altered else numbers


def _pandas_column(column: Any, fills: Fills) -> Any:
    """Its type is kept unless it cannot hold the fills: text with cells such as <0.5 becomes numbers."""
    import pandas as pd

    given, dtype = column.to_numpy(object, copy=True), column.dtype
    if dtype.kind == "m":  # durations are read as seconds
        return column.mask(fills.gaps, pd.Series(pd.to_timedelta(fills.values, "s"), column.index).astype(dtype))
    if fills.labels is None and (dtype.kind not in "iuf" or (dtype.kind != "f" and (fills.values % 1).any())):
        return fills.values.copy()
    if fills.labels is None and isinstance(dtype, np.dtype):
        return fills.values.astype(dtype)
    is_boolean = pd.api.types.infer_dtype(given[~fills.gaps]) == "boolean" or dtype.kind == "b"
    given[fills.gaps] = new = fills.like(given, [False, True] if is_boolean else getattr(dtype, "categories", ()))
    if dtype.name == "category":
        more = [own for own in dict.fromkeys(new.tolist()) if own not in dtype.categories]
        dtype = column.cat.add_categories(more).dtype
    elif fills.labels is not None and dtype.kind in "iuf" and not all(map(_is_number, fills.labels)):
        dtype = object  # new rows whose column was all NaN
    return pd.Series(given, column.index, object).astype(dtype)


def _is_number(label: Any) -> bool:
    return str(label).lstrip("-").replace(".", "", 1).isdigit()


def _arrow_frame(data: Any, changed: Mapping[int, Fills]) -> Any:
    """A table of Arrow's, or a frame such as Polars' that can be made from one."""
    import pyarrow as pa

    frame = pa.table(data)
    for j, fills in changed.items():
        column, kind = pa.array(fills.cells), frame.schema.types[j]
        whole = fills.labels is None and pa.types.is_integer(kind) and not (fills.values % 1).any()
        if whole or pa.types.is_floating(kind) or (fills.labels is not None and not pa.types.is_null(kind)):
            column = column.cast(kind)
        frame = frame.set_column(j, frame.column_names[j], column)
    return frame if isinstance(data, pa.Table) else type(data)(frame)

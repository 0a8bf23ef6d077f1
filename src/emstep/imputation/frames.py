"""Putting fills into the caller's own kind of table."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from emstep.data.tables import Table
from emstep.engine.values import Array


def with_fills(data: Any, table: Table, fills: Mapping[str, Array]) -> Any:
    """A copy of a data frame or an array in which the columns of `fills` are whole. Any other table gives a dict."""
    positions = {name: j for j, name in enumerate(table.names)}
    if hasattr(data, "iloc"):
        frame = data.copy()
        for name, column in fills.items():
            frame.isetitem(positions[name], frame.iloc[:, positions[name]].where(_present(table, name), column))
        return frame
    if isinstance(data, (str, PathLike, Mapping, Table)) or hasattr(data, "columns"):
        return {name: fills[name] if name in fills else _column(table, name) for name in table.names}
    return np.column_stack([fills[name] if name in fills else _column(table, name) for name in table.names])


def _present(table: Table, name: str) -> Array:
    return ~np.isnan(table.numbers([name])[:, 0])


def _column(table: Table, name: str) -> Array:
    return table.numbers([name])[:, 0] if table.holds_numbers(name) else table.text(name)

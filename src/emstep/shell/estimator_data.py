"""An estimator's rows, wherever they are: in memory, mapped from disk, on Dask workers or on a GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from emstep.data.dask.frames import DaskTable
from emstep.data.dask.workers import is_dask
from emstep.data.dataset import Dataset, check_weights
from emstep.data.device import is_on_gpu, on_device, to_host
from emstep.data.frames import ArraySource, as_weights, known_columns, learn_columns
from emstep.data.placement import streamed_if_mapped
from emstep.data.variables import Variables
from emstep.errors import InputError
from emstep.families import Family
from emstep.shell.estimator_roles import SideColumns


class Opened(NamedTuple):
    family: Family
    variables: Variables
    source: ArraySource
    data: Dataset


def open_rows(
    estimator: Any, family: Family, X: Any, sample_weight: Any, k: int, known: Variables | None = None
) -> Opened:
    """Learns the columns for `estimator`, unless they are `known` from its fit. `X` may be `SideColumns`."""
    side, X = (X, X.X) if isinstance(X, SideColumns) else (SideColumns(X), X)
    k = k if isinstance(k, int) else 1  # checked with the other options

    def columns_of(rows: Any) -> tuple[Family, Variables, ArraySource]:
        if known is None:
            return learn_columns(estimator, family, rows)
        return family, known, known_columns(estimator, known, rows)

    if is_dask(X):
        parts = _on_dask(side, sample_weight)
        pool, weights, positions = parts.pool(k, every_value=family.needs_every_value)
        adapted, variables, source = columns_of(pool)
        data = parts.dataset(variables, Dataset(variables.read(source), weights), positions)
    elif is_on_gpu(X):
        data = on_device(side.dataset(None, X, as_weights(at_hand(sample_weight))), k)
        adapted, variables, source = columns_of(data.response)
    else:
        adapted, variables, source = columns_of(X)
        data = streamed_if_mapped(
            side.dataset(variables, variables.read(source), as_weights(sample_weight)), adapted, k
        )
    return Opened(adapted, variables, source, data)


def _on_dask(side: SideColumns, sample_weight: Any = None) -> DaskTable:
    if side.roles.subjects:
        raise InputError("a Dask partition may cut a sequence: give the rows at hand, or use `cluster` with `workers`")
    parts = DaskTable.of(side.X, sample_weight)
    side.check_length(sum(parts.lengths))
    parts.beside = side.roles.arrays(side)
    return parts


def by_row(estimator: Any, variables: Variables, function: Callable[[Any], Any], X: Any) -> Any:
    """`function` of the rows' matrix, or of their dataset if `X` is `SideColumns`. Dask data give a lazy Dask array."""
    side = X if isinstance(X, SideColumns) else SideColumns(X)
    parts = _on_dask(side) if is_dask(side.X) else None
    if parts and variables.lags:
        raise InputError("a mixture with lags needs its rows at hand, or memory-mapped")
    source = known_columns(estimator, variables, parts.head() if parts else at_hand(side.X))
    with variables.placed(source):
        values = variables.read(source)
        if not parts:
            return function(side.dataset(variables, values) if side.roles else values)
        first: dict[str, Any] = {name: array[:1] for name, array in parts.beside.items()}
        return parts.by_row(function, variables, like=function(Dataset(values, **first) if first else values))


def at_hand(array: Any) -> Any:
    return to_host(array) if is_on_gpu(array) else array


def weighted_total(per_row: Any, sample_weight: Any) -> tuple[float, float]:
    """The sum over rows, and their number."""
    if sample_weight is None:
        return float(per_row.sum()), len(per_row)
    per_row, weights = np.asarray(per_row), np.asarray(at_hand(sample_weight), float)
    check_weights(weights, len(per_row))
    return float(weights[weights > 0] @ per_row[weights > 0]), float(weights.sum())

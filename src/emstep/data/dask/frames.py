"""Dask arrays and frames as the data of an estimator."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from emstep.data.dask.partitions import on_workers
from emstep.data.dask.workers import compute, import_dask, task
from emstep.data.dataset import Dataset, check_weights
from emstep.data.frames import ArraySource
from emstep.data.pool import draw_by_label, pool_share, scaled
from emstep.data.variables import Variables
from emstep.engine.values import Array
from emstep.errors import BadData, InputError


class DaskTable:
    def __init__(
        self, parts: Sequence[Any], width: int, lengths: Sequence[int] | None = None, weights: Any = None
    ) -> None:
        """`parts` has a task for each partition, which yields an array or a data frame."""
        self.parts, self.width = parts, width
        self.lengths = list(lengths or compute([task(len, part) for part in parts]))
        if not sum(self.lengths):
            raise BadData("there is nothing to fit: the data have 0 rows")
        self.weights = [None] * len(self.parts) if weights is None else self._aligned(weights)
        self.beside: dict[str, Array] = {}
        """Arrays at hand with a row for each of its own, which travel to the workers with them."""

    @staticmethod
    def of(data: Any, weights: Any = None) -> "DaskTable":
        import_dask()
        if getattr(data, "ndim", 1) != 2:
            raise InputError("expected a Dask array or data frame with rows and columns")
        if hasattr(data, "columns"):
            return DaskTable(data.to_delayed(), data.shape[1], None, weights)
        lengths = None if np.isnan(data.shape[0]) else data.chunks[0]
        return DaskTable(list(data.rechunk({1: -1}).to_delayed().ravel()), data.shape[1], lengths, weights)

    def _aligned(self, weights: Any) -> list[Any]:
        import dask.array

        weights = (
            weights.to_dask_array(lengths=True) if hasattr(weights, "to_dask_array") else dask.array.asarray(weights)
        )
        if weights.shape != (sum(self.lengths),):
            raise InputError(f"there must be one weight per row: {sum(self.lengths)}, not shape {weights.shape}")
        return list(weights.astype(float).rechunk((tuple(self.lengths),)).to_delayed())

    def pool(self, k: int, every_value: bool) -> tuple[Any, Array, Array]:
        """A bounded sample in the partitions' own type, its weights, and its rows' positions in the whole."""
        share, firsts = pool_share(sum(self.lengths), self.width, k), np.cumsum([0, *self.lengths])
        parts = zip(self.parts, self.weights, firsts.tolist(), strict=False)
        each = zip(parts, self._shares(), strict=True)
        drawn = compute([task(_draw, *own, beside.get("labels"), share, every_value) for own, beside in each])
        samples, weights, positions, totals = zip(*drawn, strict=True)
        if is_frame := hasattr(samples[0], "iloc"):
            import pandas as pd
        sample = pd.concat(samples) if is_frame else np.concatenate(samples)
        return sample, scaled(np.concatenate(weights), sum(totals)), np.concatenate(positions)

    def _shares(self) -> list[dict[str, Array]]:
        edges = pairwise(np.cumsum([0, *self.lengths]))
        return [{name: array[first:stop] for name, array in self.beside.items()} for first, stop in edges]

    def _datasets(self, variables: Variables) -> list[Any]:
        return [task(_dataset, variables, *own) for own in zip(self.parts, self.weights, self._shares(), strict=True)]

    def dataset(self, variables: Variables, sample: Dataset, positions: Array) -> Dataset:
        sample = sample.replace(**{name: array[positions] for name, array in self.beside.items()})
        return on_workers(sample, self._datasets(variables), self.lengths, positions)

    def by_row(self, function: Callable[[Any], Array], variables: Variables, like: Array) -> Any:
        """A lazy Dask array of `function` on each partition. `like` is its result for some rows."""
        import dask.array

        parts = [
            (task(function, part if self.beside else part.response), n)
            for part, n in zip(self._datasets(variables), self.lengths, strict=True)
            if n
        ]
        return dask.array.concatenate(
            [dask.array.from_delayed(part, (n, *like.shape[1:]), like.dtype) for part, n in parts]
        )

    def head(self) -> Any:
        first = next(part for part, n in zip(self.parts, self.lengths, strict=True) if n)
        return compute([task(_rows, first, [0])])[0]


def _rows(part: Any, positions: Sequence[int] | Array) -> Any:
    return part.iloc[positions] if hasattr(part, "iloc") else part[positions]


def _draw(
    part: Any, weights: Array | None, first: int, labels: Array | None, share: float, every_value: bool
) -> tuple[Any, Array, Array, float]:
    if weights is not None:
        check_weights(weights, len(part), first_row=first)
    columns = (np.asarray(part.iloc[:, j]) for j in range(part.shape[1])) if hasattr(part, "iloc") else part.T
    rows, own = draw_by_label(columns, labels, len(part), weights, share, every_value, first)
    return _rows(part, rows), own, first + rows, len(part) if weights is None else weights.sum()


def _dataset(variables: Variables, part: Any, weights: Array | None, beside: dict[str, Any]) -> Dataset:
    return Dataset(variables.read(ArraySource(part, variables.inputs)), weights, **beside)

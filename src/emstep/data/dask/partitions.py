"""A table in partitions, each of which a Dask task turns into a matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emstep.data.dask.workers import OnWorkers, task
from emstep.data.dataset import Block, Blocks
from emstep.engine.values import Array
from emstep.errors import BadCell
from emstep.families import Family


def blocks_on_workers(
    matrices: Sequence[Any], weights: Sequence[Any], lengths: Sequence[int]
) -> Callable[[Family, int], OnWorkers]:
    """`matrices` and `weights` hold a task per partition, or None for no weights."""
    firsts = np.cumsum([0, *lengths])

    def blocks(family: Family, k: int) -> OnWorkers:
        parts = zip(matrices, weights, firsts, lengths, strict=False)
        return OnWorkers([task(_encode, family, k, matrix, own, int(first)) for matrix, own, first, n in parts if n])

    return blocks


def _encode(family: Family, k: int, values: Array, weights: Array | None, first_row: int) -> list[Block]:
    try:
        return list(Blocks(family, values, weights, k))
    except BadCell as error:
        raise BadCell(first_row + error.row, error.column, error.problem) from None

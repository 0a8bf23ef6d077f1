"""A dataset in partitions, each of which a Dask task yields."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emstep.data.dask.workers import OnWorkers, task
from emstep.data.dataset import Dataset, Elsewhere, Encode, renumbered
from emstep.engine.values import Array


def on_workers(
    sample: Dataset, parts: Sequence[Any], lengths: Sequence[int], positions: Array | None = None
) -> Dataset:
    """`parts` are tasks that yield datasets of these `lengths`. The `sample`'s rows stand at `positions` among them."""
    firsts = np.cumsum([0, *lengths]).tolist()

    def chunks(encode: Encode) -> OnWorkers:
        present = ((part, first) for part, first, n in zip(parts, firsts, lengths, strict=False) if n)
        return OnWorkers([task(_encode, encode, part, first) for part, first in present])

    return sample.replace(elsewhere=Elsewhere(firsts[-1], chunks, positions))


def _encode(encode: Encode, part: Dataset, first_row: int) -> list[Any]:
    with renumbered(lambda row: first_row + row):
        return list(encode(part))

"""A dataset cut into blocks that fit the cache, each encoded for a family."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from emstep.data.dataset import Dataset, renumbered
from emstep.engine.values import Array
from emstep.families import Family
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import to_tiles

BLOCK_NUMBERS = 1 << 17  # cells and responsibilities in a block: more leave the L2 cache, fewer cost more Python
LIGHT = 16  # numbers per row; below this, threads lose more to the GIL between blocks than a larger block costs
BLOCK_OPERATIONS = 1 << 30  # keeps a block short enough for Ctrl-C


class Block(NamedTuple):
    cells: Any
    """What the family's `encode` made of the response."""
    weights: Array
    """(groups, 1, 8), zero in the padding."""
    n_rows: int


class Blocks(Sequence[Block]):
    """Blocks that are encoded when asked for, so that a single pass needs no copy of the data."""

    def __init__(self, family: Family, data: Dataset, k: int, encode: Callable[..., Any] | None = None) -> None:
        """`encode` takes the place of `encode_block`."""
        self.family, self.data, self._encode = family, data, encode or encode_block
        n, d = data.response.shape
        numbers = BLOCK_NUMBERS * (2 if k + d <= LIGHT else 1)
        most = max(64, min(max(512, numbers // (k + d)), BLOCK_OPERATIONS // (k * d * min(d, 512))))
        n_blocks = -(-n // most)
        n_blocks += -n_blocks % 4 if n_blocks > 2 else 0  # so that threads get equal shares
        self._slices = data.slices(WIDTH * -(-n // (WIDTH * n_blocks)) if n_blocks else WIDTH)

    def __len__(self) -> int:
        return len(self._slices)

    def rows(self, index: int) -> slice:
        return self._slices[index]

    def __getitem__(self, index: Any) -> Any:
        rows = self.rows(index)
        with renumbered(lambda row: rows.start + row):
            return self._encode(self.family, self.data.take(rows))


def encode_block(family: Family, data: Dataset) -> Block:
    """All the rows at hand as one block."""
    n_rows = len(data.response)
    if data.weights is not None:
        weights = to_tiles(np.asarray(data.weights, float)[:, None], padding=0)
    elif WIDTH * len(weights := _ones()[: n_rows // WIDTH]) != n_rows:
        weights = to_tiles(np.ones((n_rows, 1)), padding=0)
    return Block(family.encode(data.response), weights, n_rows)


@cache
def _ones() -> Array:
    return np.ones((BLOCK_NUMBERS // WIDTH, 1, WIDTH))

"""A table cut into blocks that fit the cache, each encoded for a family."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple, overload

import numpy as np

from emstep.engine.values import Array
from emstep.errors import BadCell, BadData, InputError
from emstep.families import Family
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import to_tiles

MOST_COMPONENTS = 4096
BLOCK_NUMBERS = 1 << 17  # cells and responsibilities in a block
LIGHT = 16  # numbers per row; below this, threads lose more to the GIL between blocks than a larger block costs
BLOCK_OPERATIONS = 1 << 30  # keeps a block short enough for Ctrl-C


class Block(NamedTuple):
    cells: Any
    weights: Array
    """(groups, 1, 8), zero in the padding."""
    n_rows: int


class Blocks(Sequence[Block]):
    """Blocks that are encoded when asked for, so that a single pass needs no copy of the table."""

    def __init__(self, family: Family, values: Array, weights: Array | None, k: int) -> None:
        self.family, self.values, self.weights = family, values, weights
        d = values.shape[1]
        numbers = BLOCK_NUMBERS * (2 if k + d <= LIGHT else 1)
        most = max(64, min(max(512, numbers // (k + d)), BLOCK_OPERATIONS // (k * d * min(d, 512))))
        n_blocks = -(-len(values) // most)
        n_blocks += -n_blocks % 4 if n_blocks > 2 else 0  # so that threads get equal shares
        self.size = WIDTH * -(-len(values) // (WIDTH * n_blocks)) if n_blocks else WIDTH

    def __len__(self) -> int:
        return -(-len(self.values) // self.size)

    def rows(self, index: int) -> slice:
        return slice(index * self.size, (index + 1) * self.size)

    @overload
    def __getitem__(self, index: int) -> Block: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Block]: ...
    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < len(self):
            raise IndexError(index)
        rows = self.rows(index)
        try:
            return encode_block(
                self.family, self.values[rows], None if self.weights is None else np.asarray(self.weights[rows], float)
            )
        except BadCell as error:
            raise BadCell(rows.start + error.row, error.column, error.problem) from None


def encode_block(family: Family, values: Array, weights: Array | None = None) -> Block:
    if weights is not None:
        return Block(family.encode(values), to_tiles(weights[:, None], padding=0), len(values))
    unit_weights = _ones()[: len(values) // WIDTH]
    if WIDTH * len(unit_weights) != len(values):
        unit_weights = to_tiles(np.ones((len(values), 1)), padding=0)
    return Block(family.encode(values), unit_weights, len(values))


@cache
def _ones() -> Array:
    return np.ones((BLOCK_NUMBERS // WIDTH, 1, WIDTH))


class Table(NamedTuple):
    """Rows to fit. For data that are not in memory (see `placement`), `values` is a weighted sample of them."""

    values: Array
    weights: Array | None = None
    n_rows: int = 0
    blocks: Callable[[Family, int], Any] | None = None
    """Given the family and k, the chunks of all `n_rows` rows."""
    positions: Array | None = None
    """Where each sampled row stands among them."""

    @contextmanager
    def placed(self) -> Iterator[None]:
        try:
            yield
        except BadCell as error:
            if self.positions is None:
                raise
            raise BadCell(self.positions[error.row], error.column, error.problem) from None


@dataclass(frozen=True)
class Rows:
    """The data of a mixture: rows at hand, for starts, and the blocks that the E-step sums over."""

    values: Array
    weights: Array | None
    blocks: Any
    n_elsewhere: int = 0
    """The rows in the blocks, if `values` is only a sample of them."""

    @staticmethod
    def encode(family: Family, values: Array, weights: Array | None, k: int) -> "Rows":
        return Rows(values, weights, list(Blocks(family, values, weights, k)))

    @staticmethod
    def of(table: Table, family: Family, k: int) -> "Rows":
        if table.blocks is None:
            return Rows.encode(family, table.values, table.weights, k)
        return Rows(table.values, table.weights, table.blocks(family, k), table.n_rows)

    def __len__(self) -> int:
        return self.n_elsewhere or len(self.values)

    @property
    def total_weight(self) -> float:
        return float(len(self.values) if self.weights is None else self.weights.sum())


def row_keys(values: Array, most_bits: float) -> Array | None:
    """A whole number that tells apart rows of counts or codes, if `most_bits` are enough for it."""
    n_levels = np.nan_to_num(np.fmax.reduce(values)) + 2.0
    if np.log2(n_levels).sum() > most_bits:
        return None
    keys = np.zeros(len(values))
    for column, n in zip(values.T, n_levels, strict=True):
        keys = keys * n + np.fmin(column, n - 1)
    return keys.astype(np.int64)


def merge_repeats(values: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Distinct rows of whole numbers and their total weights, if the table has few enough patterns to gain by it."""
    if (keys := row_keys(values, most_bits=min(50, np.log2(len(values)) + 12))) is None:
        return values, weights
    _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
    return values[firsts], np.bincount(patterns, weights).astype(float)


def usable_rows(family: Family, table: Table, k: int) -> Table:
    """The table checked, without rows of weight zero, and with repeated discrete rows merged."""
    values, weights = table[:2]
    if not isinstance(k, Integral) or not 1 <= k <= MOST_COMPONENTS:
        raise InputError(f"the number of components must be a whole number from 1 to {MOST_COMPONENTS}, not {k!r}")
    if not values.size:
        raise BadData(f"there is nothing to fit: the data have {len(values)} rows and {values.shape[1]} columns")
    if weights is not None:
        check_weights(weights, len(values))
        if not weights.any():
            raise BadData("all the weights are zero")
    if family.discrete or weights is not None:
        with table.placed():
            family.bind(values).check(values)  # now, while a bad cell can still be named by its row
        if weights is not None and not weights.all():
            values, weights = values[weights > 0], weights[weights > 0]
    if (n_rows := len(values) if weights is None else max(len(values), int(weights.sum()))) < k:
        raise BadData(f"there are fewer rows ({n_rows}) than components ({k})")
    values, weights = merge_repeats(values, weights) if family.discrete else (values, weights)
    return table._replace(values=values, weights=weights)


def check_weights(weights: Array, n_rows: int, first_row: int = 0) -> None:
    if weights.shape != (n_rows,):
        raise InputError(f"there must be one weight per row: {n_rows}, not shape {weights.shape}")
    if (bad := ~((weights >= 0) & (weights < 1e100))).any():
        raise InputError(
            f"weights must be numbers, zero or more, but row {first_row + bad.argmax()} has {weights[bad.argmax()]}"
        )

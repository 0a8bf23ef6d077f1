"""Sequences cut into chunks of whole sequences, and chunks into blocks that fit the cache.

A block's rows are dealt into eight consecutive stretches that the recursions follow side by side, one in each lane:
with G steps in the block, its row r is at `tiles[r % G, :, r // G]`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.engine.workers import check_stop
from emstep.errors import BadCell
from emstep.families import Family
from emstep.hmm.batched import WholeSeries, is_quicker
from emstep.hmm.series import Series
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.lanes import WIDTH

BLOCK_NUMBERS = 1 << 17  # rows x states; larger blocks leave the cache, and smaller ones spend more time in Python
FEWEST_ROWS = 4096  # in shorter blocks, lanes spend much of their length converging from their guessed start
LONG_LANES = 4  # times the usual size, for long sequences: a genome's chain takes thousands of letters to converge
BLOCK_OPERATIONS = 1 << 28  # keeps a block short enough for Ctrl-C
MOST_SYMBOLS = (1 << 16) - 1  # codes are uint16, and one is for padding
MOST_KEPT_CELLS = 1 << 26  # half a gigabyte; beyond this, blocks are encoded afresh in each pass to save memory


class SeriesBlock(NamedTuple):
    first: int
    n_rows: int
    marks: Array
    """(2, steps) bytes with a bit per lane: whether a sequence begins there, and whether one ends there.

    Each row of padding counts as a sequence.
    """
    cells: Any
    """As the family encodes them; or (8, steps) codes, if the chunk has `symbols`."""


class SeriesChunk:
    """Whole sequences, whose statistics add to those of any other chunk."""

    def __init__(self, family: Family, series: Series, offsets: Array, size: int, symbols: Any = None) -> None:
        """`symbols` is the encoded distinct rows of a coded series."""
        self.family, self.series, self.offsets = family, series, offsets
        first, stop = int(offsets[0]), int(offsets[-1])
        self.symbols = symbols if len(series.values) <= max(1024, (stop - first) // 2) else None
        n_blocks = max(1, round((stop - first) / size))
        self.edges = [*range(first, stop, WIDTH * -(-(stop - first) // (WIDTH * n_blocks))), stop]
        self.kept: dict[int, SeriesBlock] | None = None
        """The blocks that have been encoded, if they are to be kept."""

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __iter__(self) -> Iterator[SeriesBlock]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> SeriesBlock:
        check_stop()
        if self.kept is None:
            return self._block(index)
        if index not in self.kept:
            self.kept[index] = self._block(index)
        return self.kept[index]

    def _block(self, index: int) -> SeriesBlock:
        first, stop = self.edges[index : index + 2]
        marks = np.zeros((2, -(-(stop - first) // WIDTH)), np.uint8)
        low, high = self.offsets.searchsorted((first, stop + 1)) if len(self) > 1 else (0, None)
        _mark(self.offsets[low:high] - first, stop - first, marks)
        if self.symbols is None:
            return SeriesBlock(first, stop - first, marks, self._encode(first, stop))
        assert self.series.codes is not None
        codes = np.empty(WIDTH * marks.shape[1], np.uint16)
        codes[: stop - first], codes[stop - first :] = self.series.codes[first:stop], len(self.series.values)
        return SeriesBlock(first, stop - first, marks, codes.reshape(WIDTH, -1))

    def suits_batch(self, n_climbs: int, k: int) -> bool:
        n_rows = self.edges[-1] - self.edges[0]
        return is_quicker(n_climbs, n_rows, n_rows if self.symbols is None else len(self.series.values), k)

    @cached_property
    def whole(self) -> WholeSeries:
        series, first, stop = self.series, self.edges[0], self.edges[-1]
        if self.symbols is not None and series.codes is not None:
            return WholeSeries.encode(
                self.family, Series(series.values, self.offsets - first, series.codes[first:stop])
            )
        with self._naming_bad_cells():
            return WholeSeries.encode(self.family, Series(series.rows(first, stop), self.offsets - first))

    def _encode(self, first: int, stop: int) -> Any:
        with self._naming_bad_cells():
            return self.family.encode(
                self.series.rows(first, stop).take(_dealt_rows(stop - first), axis=0, mode="clip")
            )

    @contextmanager
    def _naming_bad_cells(self) -> Iterator[None]:
        try:
            yield
        except BadCell:
            with self.series.placed():
                self.family.check(self.series.values)  # names the first such cell by its true row
            raise


def cut(family: Family, series: Series, k: int, keep: bool = False) -> list[SeriesChunk]:
    """With `keep`, blocks are encoded once for many passes, if there is room."""
    d, symbols = series.values.shape[1], None
    if series.codes is not None and len(series.values) <= MOST_SYMBOLS:
        with series.placed():
            symbols, d = family.encode(series.values), 1
    most = BLOCK_OPERATIONS // (k * (k + d * min(d, 512)))
    size, long_size = (
        max(8 * WIDTH, min(max(FEWEST_ROWS, times * BLOCK_NUMBERS // (k + d // 4)), most)) for times in (1, LONG_LANES)
    )
    offsets = series.offsets[np.diff(series.offsets, prepend=-1) > 0] if len(series.offsets) > 2 else series.offsets
    if family.lags:  # the first rows only supply lags, so the chain starts afresh at each, and at the row after them
        offsets = np.union1d(offsets, np.minimum(offsets[:-1, None] + np.arange(family.lags + 1), offsets[1:, None]))
    cuts = np.flatnonzero(np.diff(offsets[:-1] // size)) + 1 if len(series) > size else ()
    chunks = [
        SeriesChunk(family, series, offsets[first : last + 1], long_size, symbols)
        for first, last in pairwise([0, *cuts, len(offsets) - 1])
    ]
    for chunk in chunks:
        if keep and (chunk.symbols is not None or len(series) * series.values.shape[1] <= MOST_KEPT_CELLS):
            chunk.kept = {}
    return chunks


@lru_cache(maxsize=16)
def _dealt_rows(n_rows: int) -> Array:
    """The row at each place in the tiles. The padding repeats the last."""
    return np.minimum(np.arange(n_rows + -n_rows % WIDTH).reshape(WIDTH, -1).T.ravel(), n_rows - 1)


@kernel
def _mark(offsets: Array, n_rows: int, marks: Array) -> None:
    n_steps = marks.shape[1]
    for offset in offsets:
        if offset < n_rows:
            marks[0, offset % n_steps] |= 1 << (offset // n_steps)
        if offset > 0:
            marks[1, (offset - 1) % n_steps] |= 1 << ((offset - 1) // n_steps)
    for row in range(n_rows, WIDTH * n_steps):
        for side in range(2):
            marks[side, row % n_steps] |= 1 << (row // n_steps)


@kernel
def clear_padding(tiles: Array, n_rows: int) -> None:
    n_steps, k, _ = tiles.shape
    for row in range(n_rows, WIDTH * n_steps):
        for j in range(k):
            tiles[row % n_steps, j, row // n_steps] = 0.0


@kernel
def gather_rows(tiles: Array, rows: Array) -> None:
    """Undo the dealing, into a (rows, states) table."""
    n_steps, k, _ = tiles.shape
    for first in range(0, n_steps, 32):
        for lane in range(WIDTH):
            for g in range(first, min(first + 32, n_steps, len(rows) - lane * n_steps)):
                for j in range(k):
                    lanes.put(rows, (lane * n_steps + g, j), lanes.at(tiles, (g, j, lane)))


@kernel
def pick_likeliest(posterior: Array, states: Array) -> float:
    """Each row's likeliest state, in the order of the rows. Returns the sum of the logs of their probabilities."""
    n_steps, k, _ = posterior.shape
    log_total = lanes.spread(0.0)
    for g in range(n_steps):
        highest, state = lanes.spread(0.0), lanes.spread(0.0)
        for j in range(k):
            probability = lanes.load(posterior, (g, j))
            state = lanes.if_above(probability, highest, float(j), state)
            highest = lanes.maximum(probability, highest)
        log_total += lanes.ln(lanes.if_above(highest, 0.0, highest, 1.0))
        lanes.store(posterior, (g, 0), state)
    for lane in range(WIDTH):
        for g in range(min(n_steps, len(states) - lane * n_steps)):
            lanes.put(states, (lane * n_steps + g,), int(lanes.at(posterior, (g, 0, lane))))
    return lanes.total(log_total)

"""A table's numbers, and its text in batches of rows that are read again whenever the text is needed.

Nothing here holds more than a few batches at a time, and a small table is simply one batch.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from emstep.data.scratch import by_rows, fits_in_memory, is_mapped
from emstep.data.tables.grid import Grid
from emstep.engine.values import Array
from emstep.engine.workers import Workers

# A batch that stays in the processor's cache is read faster, but each column of each batch costs some calls.
BATCH_CELLS = 1 << 18
FEWEST_BATCH_ROWS = 256
BATCH_BYTES = 1 << 23  # bounds the memory of wide tables and long cells
MOST_THREADS = 4  # each holds a batch
TOP_ROWS = 200  # enough to tell codes from numbers and labels from free text

Item = TypeVar("Item")
Mapped = TypeVar("Mapped")
TextScan = Callable[[Sequence[int]], Iterable[Grid]]
"""Gives the text of some columns, batch after batch from the first row."""


def batch_length(width: int, row_bytes: float = 0) -> int:
    return max(1, min(max(FEWEST_BATCH_ROWS, BATCH_CELLS // width), int(BATCH_BYTES / max(row_bytes, 2 * width))))


def cut(count: int, length: int) -> list[slice]:
    return [slice(first, min(first + length, count)) for first in range(0, count, length)]


def map_ahead(function: Callable[[Item], Mapped], items: Iterable[Item]) -> Iterator[Mapped]:
    """`map` on threads, a few items ahead of the caller. A single item starts no thread."""
    items, n_threads = iter(items), Workers(MOST_THREADS).n_threads
    first = deque(islice(items, 2))
    alone, items = len(first) < 2, chain((first.popleft() for _ in range(len(first))), items)
    if alone or n_threads < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(n_threads, "emstep") as pool:
        running = deque(pool.submit(function, item) for item in islice(items, n_threads + 1))
        while running:
            yield running.popleft().result()
            running.extend(pool.submit(function, item) for item in islice(items, 1))


class Store:
    """`values` has every cell as a float. `typed` lists the columns that the file itself stores as numbers."""

    def __init__(self, values: Array, scan: TextScan, typed: Iterable[int] = ()) -> None:
        self.values, self._scan, self.typed = values, scan, frozenset(typed)

    def batches(self, columns: Sequence[int] | None = None) -> Iterator[tuple[slice, Grid]]:
        """Each batch's rows and text. The text may go on below the last row of `values`, and is cut there."""
        start = 0
        for grid in self._scan(range(self.values.shape[1]) if columns is None else columns):
            if count := min(len(grid), len(self.values) - start):
                yield slice(start, start + count), grid.take(np.arange(count))
            start += count

    @cached_property
    def top(self) -> list[list[str]]:
        """The text of the first rows, by column."""
        count = min(TOP_ROWS, max(8, 200_000 // self.values.shape[1]))
        columns: list[list[str]] = [[] for _ in range(self.values.shape[1])]
        for rows, grid in self.batches():
            taken = min(rows.stop, count) - rows.start
            cells = grid.take(np.arange(taken)).cells.to_pylist()
            for j, column in enumerate(columns):
                column += cells[j * taken : (j + 1) * taken]
            if rows.stop >= count:
                break
        return columns

    def cell(self, row: int, index: int) -> str:
        if index in self.typed:
            return str(self.values[row, index])
        return next(grid.cells[row - rows.start].as_py() for rows, grid in self.batches([index]) if row < rows.stop)

    def blank(self, codes: Mapping[int, Collection[float]]) -> None:
        """Makes these numbers of these columns missing, in a copy: the values may be the caller's own array."""

        def blanked(block: Array) -> Array:
            copy = block.astype(float)
            for j, own in codes.items():
                as_stored = np.array(list(own), block.dtype if block.dtype.kind == "f" else float)
                copy[np.isin(block[:, j], as_stored), j] = np.nan
            return copy

        self.values = by_rows(blanked, self.values)

    def take(self, columns: list[int]) -> Array:
        values = self.values
        if columns != list(range(values.shape[1])):
            return by_rows(lambda block: block.take(columns, axis=1), values)
        as_stored = values.dtype in (np.float32, np.float64) and values.flags.c_contiguous and values.flags.aligned
        large = is_mapped(values) and not fits_in_memory(values.shape)
        return values if large and as_stored else by_rows(np.asarray, values)

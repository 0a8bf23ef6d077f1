"""Columns of text as their distinct cells and a code for each row."""

from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from emstep.data.scratch import row_slices, scratch_array
from emstep.data.tables import arrow
from emstep.data.tables.store import Store
from emstep.engine.values import Array

MOST_LABELS = 100_000  # a column with more is free text, unless it is asked for by name
COLUMN_BLOCKS = 16  # passes over a table for all of its text; fewer would hold more of it at once


class Coded(NamedTuple):
    """Columns that were read together share their cells, so a column need not hold every one."""

    cells: list[str]
    codes: Array
    """Each row's cell."""

    def counts(self) -> Array:
        parts = (np.bincount(self.codes[rows], minlength=len(self.cells)) for rows in row_slices(self.codes))
        return sum(parts, np.zeros(len(self.cells), np.int64))

    def numbers(self, column: Array) -> Array:
        """Each cell as the column reads it: 99 may be missing in one column and an id in the next."""
        numbers = np.empty(len(self.cells))
        for rows in row_slices(self.codes):
            numbers[self.codes[rows]] = column[rows]
        return numbers


class TooManyLabels(Exception):
    pass


class Coder:
    """A pass over the text is costly, so one pass codes all the columns that are likely to be asked for next."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._repeating: dict[int, Coded] = {}
        self._latest: dict[int, Coded] = {}  # of the other columns, whose cells take room

    @cached_property
    def _repeats(self) -> list[bool]:
        return [2 * len(set(cells)) <= len(cells) for cells in self._store.top]

    def column(self, j: int, most: float = inf) -> Coded:
        if found := self._repeating.get(j) or self._latest.get(j):
            return found
        width, repeats = self._store.values.shape[1], self._repeats
        if repeats[j]:
            kept, group = self._repeating, [i for i in range(width) if repeats[i] and i not in self._repeating]
        else:
            size = -(-width // COLUMN_BLOCKS)
            self._latest = {}
            kept, group = self._latest, [i for i in range(width) if i // size == j // size and not repeats[i]]
        while j not in kept:
            try:
                kept |= self._code(group, most if len(group) == 1 else MOST_LABELS)
            except TooManyLabels:
                if len(group) == 1:
                    raise
                half = len(group) // 2
                group = group[:half] if j in group[:half] else group[half:]
        return kept[j]

    def _code(self, group: list[int], most: float) -> dict[int, Coded]:
        store = self._store
        index: dict[str, int] = {}
        codes = scratch_array((len(group) * len(store.values),), np.int32).reshape(len(group), -1)
        for rows, grid in store.batches(group):
            distinct, own = arrow.distinct(grid.cells)
            cells, own = distinct.to_pylist(), own.reshape(len(group), -1).T
            shared = np.array([index.setdefault(cell, len(index)) for cell in cells], np.int32)
            if len(index) > most:
                raise TooManyLabels
            codes[:, rows] = shared[own.T]
        cells = list(index)
        return {j: Coded(cells, own) for j, own in zip(group, codes, strict=True)}

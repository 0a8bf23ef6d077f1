"""Columns in which every number has the same unit, such as 12%, $1,200 or 5 kg."""

import re

import numpy as np

from emstep.data.cells import MINUS, SPACES, WORD, CellRules, Unit, split_unit
from emstep.data.scratch import by_rows, row_slices, scratch_array
from emstep.data.tables import arrow
from emstep.data.tables.grid import Grid
from emstep.data.tables.store import TOP_ROWS, Store
from emstep.engine.values import Array


def read_units(store: Store, rules: CellRules) -> dict[int, Unit]:
    """Puts the numbers of such columns in the store, and returns their units. Any other cell keeps a column text."""
    groups: dict[Unit, list[int]] = {}
    for j in np.flatnonzero((store.values[:TOP_ROWS] == WORD).any(0)).tolist():
        first = next((cell for cell in store.top[j] if rules.number(cell) == WORD), "")
        if unit := split_unit(first)[1]:
            groups.setdefault(unit, []).append(j)
    found: dict[int, Unit] = {}
    for unit, columns in groups.items():
        numbers, sound = _numbers_in(unit, store, columns, rules)
        if sound.any():
            if not found:
                store.values = by_rows(np.asarray, store.values)  # a large one is read-only
            kept = np.array(columns)[sound]
            for rows in row_slices(numbers):
                store.values[rows, kept] = numbers[rows][:, sound]
            found |= dict.fromkeys(kept.tolist(), unit)
    return dict(sorted(found.items()))


def _numbers_in(unit: Unit, store: Store, columns: list[int], rules: CellRules) -> tuple[Array, Array]:
    """The columns without the unit, and whether every cell of each is missing or a number in this unit."""
    gap, key = f"[{SPACES}]*", re.escape(unit.key)
    pattern = f"^{gap}'?([+{MINUS}-]?){key}{gap}(.*)$" if unit.before else f"^{gap}'?()(.*){key}{gap}$"
    numbers, sound = scratch_array((len(store.values), len(columns))), np.ones(len(columns), bool)
    for rows, grid in store.batches(columns):
        bare = Grid(arrow.replace(grid.cells, pattern, r"\1\2", regex=True), grid.width).numbers(rules)
        part = np.where(arrow.matches(grid.cells, pattern).reshape(grid.width, -1).T, bare, WORD)
        read = store.values[rows][:, columns]
        numbers[rows] = part = np.where(np.isnan(read) | np.isin(read, rules.codes), np.nan, part)
        sound &= (part != WORD).all(0)
        if not sound.any():
            break
    return numbers, sound

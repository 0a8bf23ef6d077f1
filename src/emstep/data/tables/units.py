"""Columns in which every number has the same unit, such as 12%, $1,200 or 5 kg."""

import re
from math import isnan

import numpy as np

from emstep.data.cells import MINUS, SPACES, WORD, CellRules, Unit, quoted, split_unit
from emstep.data.scratch import by_rows, scratch_array
from emstep.data.tables.database import fetch_numbers
from emstep.data.tables.store import Store
from emstep.engine.values import Array


def read_units(store: Store, rules: CellRules) -> dict[int, Unit]:
    """Puts the numbers of such columns in the store, and returns their units. Any other cell keeps a column text."""
    groups: dict[Unit, list[int]] = {}
    for j in np.flatnonzero((store.values[: len(store.top)] == WORD).any(0)).tolist():
        first = next(cells[j] for cells in store.top if not isnan(rules.number(cells[j])))
        if unit := split_unit(first)[1]:
            groups.setdefault(unit, []).append(j)
    found: dict[int, Unit] = {}
    for unit, columns in groups.items():
        numbers, sound = _numbers_in(unit, store, columns, rules)
        if sound.any():
            if not found:
                store.values = by_rows(np.asarray, store.values)  # a large one is read-only
            kept = np.array(columns)[sound]
            for batch in store.batches:
                store.values[batch.rows, kept] = numbers[batch.rows][:, sound]
            found |= dict.fromkeys(kept.tolist(), unit)
    return dict(sorted(found.items()))


def _numbers_in(unit: Unit, store: Store, columns: list[int], rules: CellRules) -> tuple[Array, Array]:
    """The columns without the unit, and whether every cell of each is missing or a number in this unit."""
    gap, key = f"[{SPACES}]*", re.escape(unit.key)
    pattern = quoted(f"^{gap}'?([+{MINUS}-]?){key}{gap}(.*)$" if unit.before else f"^{gap}'?()(.*){key}{gap}$")
    bare = f"CASE WHEN regexp_matches(cell, {pattern}) THEN regexp_replace(cell, {pattern}, '\\1\\2') ELSE 'word' END"
    cells = f"list_transform(list_select(cells, {[j + 1 for j in columns]}), lambda cell: {bare})"
    numbers, sound = scratch_array((len(store.values), len(columns))), np.ones(len(columns), bool)
    for batch in store.batches:
        with batch.query() as (cursor, query):
            part = fetch_numbers(cursor, f"SELECT {cells} AS cells FROM {query}", len(columns), rules)
        numbers[batch.rows] = part = np.where(np.isnan(store.values[batch.rows][:, columns]), np.nan, part)
        sound &= (part != WORD).all(0)
        if not sound.any():
            break
    return numbers, sound

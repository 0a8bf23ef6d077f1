"""Columns in which every number has the same unit, such as 12%, $1,200 or 5 kg."""

import re
from math import isnan

import numpy as np

from emstep.engine.values import Array
from emstep.io.cells import MINUS, SPACES, WORD, CellRules, Unit, quoted, split_unit
from emstep.io.tables.database import fetch_numbers
from emstep.io.tables.store import Store
from emstep.scratch import by_rows, scratch_array


def read_units(store: Store, rules: CellRules) -> dict[int, Unit]:
    """Puts the numbers of such columns in the store, and returns their units. Any other cell keeps a column text."""
    found: dict[int, Unit] = {}
    for j in np.flatnonzero((store.values[: len(store.top)] == WORD).any(0)).tolist():
        first = next(cells[j] for cells in store.top if not isnan(rules.number(cells[j])))
        if (unit := split_unit(first)[1]) and (numbers := _numbers_in(unit, store, j, rules)) is not None:
            if not found:
                store.values = by_rows(np.asarray, store.values)  # a large one is read-only
            store.values[:, j], found[j] = numbers, unit
    return found


def _numbers_in(unit: Unit, store: Store, j: int, rules: CellRules) -> Array | None:
    """Or None, if a cell is neither missing nor a number in this unit."""
    gap, key = f"[{SPACES}]*", re.escape(unit.key)
    pattern = quoted(f"^{gap}'?([+{MINUS}-]?){key}{gap}(.*)$" if unit.before else f"^{gap}'?()(.*){key}{gap}$")
    cell = f"cells[{j + 1}]"
    bare = (
        f"CASE WHEN regexp_matches({cell}, {pattern}) THEN regexp_replace({cell}, {pattern}, '\\1\\2') ELSE 'word' END"
    )
    numbers = scratch_array((len(store.values),))
    for batch in store.batches:
        with batch.query() as (cursor, query):
            part = fetch_numbers(cursor, f"SELECT [{bare}] AS cells FROM {query}", 1, rules)[:, 0]
        if ((part == WORD) & ~np.isnan(own := store.values[batch.rows, j])).any():
            return None
        numbers[batch.rows] = np.where(np.isnan(own), np.nan, part)
    return numbers

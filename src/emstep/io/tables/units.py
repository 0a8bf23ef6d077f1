"""Columns in which every number has the same unit, such as 12%, $1,200 or 5 kg."""

from math import inf, isnan

import numpy as np

from emstep.engine.values import Array
from emstep.io.cells import WORD, CellRules, Unit, split_unit
from emstep.io.tables.store import Store
from emstep.scratch import by_rows


def read_units(store: Store, rules: CellRules) -> dict[int, Unit]:
    """Puts the numbers of such columns in the store, and returns their units. Any other cell keeps a column text."""
    found = {}
    for j in np.flatnonzero((store.values[: len(store.top)] == WORD).any(0)).tolist():
        first = next(cells[j] for cells in store.top if not isnan(rules.number(cells[j])))
        if (unit := split_unit(first)[1]) and _all_numbers([cells[j] for cells in store.top], unit, rules) is not None:
            found[j] = unit
    if not found:
        return {}
    values = by_rows(np.asarray, store.values)
    for j, unit in list(found.items()):
        for batch in store.batches:
            cells, codes = batch.coded([j])
            if (numbers := _all_numbers(cells, unit, rules)) is None:
                values[:, j] = store.values[:, j]
                del found[j]
                break
            values[batch.rows, j] = numbers[codes[:, 0]]
    store.values = values
    return found


def _all_numbers(cells: list[str], unit: Unit, rules: CellRules) -> Array | None:
    """Or None, if a cell is neither missing nor a number in this unit."""
    numbers, key = [], unit.key
    for cell in cells:
        numeral, own = split_unit(cell)
        numbers.append(value := rules.number(numeral))
        if value == inf or not (isnan(value) or (own and own.key == key)):
            return None
    return np.array(numbers)

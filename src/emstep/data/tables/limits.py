"""Censored cells such as <0.5 or >100, which give a limit in place of a value."""

import re

import numpy as np

from emstep.data.cells import WORD, CellRules, plain_text
from emstep.data.tables import arrow
from emstep.data.tables.store import Store
from emstep.engine.values import Array

CENSORED = re.compile(r"(?:([<\u2264])|[>\u2265])=?(.+)")


def limit_of(cell: str, rules: CellRules) -> tuple[float, int]:
    """The limit, and -1 for a value below it or 1 for one above. Any other word gives `WORD` and 0."""
    match = CENSORED.fullmatch(plain_text(cell))
    if match and np.isfinite(limit := rules.number(match[2])):
        return limit, -1 if match[1] else 1
    return WORD, 0


def read_limits(store: Store, j: int, rules: CellRules) -> tuple[Array, Array]:
    """A column with the limits in its censored cells, and the side of each cell."""
    values = store.values[:, j].astype(float)
    sides = np.zeros(len(values), np.int8)
    for rows, grid in store.batches([j]) if np.isinf(values).any() else ():
        if len(at := np.flatnonzero(np.isinf(values[rows]))):
            words, codes = arrow.distinct(arrow.take(grid.cells, at))
            found = np.array([limit_of(word, rules) for word in words.to_pylist()])
            values[rows][at], sides[rows][at] = found[codes].T
    return values, sides

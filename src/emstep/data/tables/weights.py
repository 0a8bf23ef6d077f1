"""A column of row weights, and whether it can be counts of rows."""

import re

import numpy as np

from emstep.data.scratch import first_row
from emstep.data.tables.kinds import is_whole
from emstep.data.tables.roles import SAMPLE_ROWS
from emstep.data.tables.table import Table
from emstep.engine.values import Array
from emstep.errors import InputError

SURVEY_NAME = re.compile(r"weight|wg?t|wght|gewicht|poids|peso", re.IGNORECASE)
LEAST_EXPANSION = 20  # people for each respondent; a table of frequencies nearly always has a rarer row


def read_weights(table: Table, column: str) -> Array:
    """(rows,), none missing or negative."""
    weights = table.numbers([column])[:, 0]
    if (row := first_row(lambda part: ~(part >= 0), weights)) is not None:
        found = "is missing" if np.isnan(weights[row]) else f"is {weights[row]:g}"
        raise InputError(f"{table.place(row, table.find(column))}: the weight {found}; it must be 0 or more")
    return weights


def are_counts(name: str, weights: Array) -> bool:
    """Whether each weight can be a number of rows observed, so that their sum is the size of the sample.

    Fractions cannot. Nor can a survey's weights that were rounded: many, all large, and called weights.

    >>> are_counts("n", np.array([120, 45, 3])), are_counts("weight", np.array([0.8, 1.3, 0.9]))
    (True, False)
    """
    first = weights[:SAMPLE_ROWS]
    are_large = len(first) >= 50 and first[first > 0].min(initial=np.inf) >= LEAST_EXPANSION
    return is_whole(weights) and not (are_large and SURVEY_NAME.search(name))

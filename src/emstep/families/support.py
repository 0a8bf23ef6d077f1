"""The values that a family's cells can take."""

from dataclasses import dataclass

import numpy as np

from emstep.engine.values import Array
from emstep.errors import BadCell

LARGEST_VALUE = 1e140  # sums of squares of larger values overflow
LARGEST_COUNT = 1e15  # float64 holds every whole number up to here


@dataclass(frozen=True)
class Support:
    """The numbers from `low` to `high`, ends included, and only the whole ones if `whole`.

    `problem` follows a value that lies outside, in the message that names its row and column.

    >>> import numpy as np
    >>> Support("is not a score from 0 to 10", 0, 10, whole=True).excludes(np.array([3, 2.5, 11, np.nan]))
    array([False,  True,  True, False])
    """

    problem: str
    low: float = -LARGEST_VALUE
    high: float = LARGEST_VALUE
    whole: bool = False

    def excludes(self, values: Array) -> Array:
        """Which of the `values` lie outside. A missing cell does not."""
        outside = (values < np.float64(self.low)) | (values > np.float64(self.high))
        return outside | (np.floor(values) < values) if self.whole else outside


REAL = Support("is infinite, or too large to square")
NON_NEGATIVE = Support("is not a finite number, zero or more", 0)
POSITIVE = Support("is not a finite number above zero", 1e-300)
COUNTS = Support("is not a count (a whole number from 0 to 1e15)", 0, LARGEST_COUNT, whole=True)


def refuse_cells(bad: Array, values: Array, problem: str) -> None:
    """Raise `BadCell` for the first of the (rows, columns) `values` that is marked `bad`."""
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise BadCell(row, column, f"{values[row, column]:.15g} {problem}")


def refuse_partial_rows(values: Array, name: str) -> None:
    """For a family that cannot marginalise some of a row's cells."""
    missing = np.isnan(values)
    if missing.any() and (partial := missing & ~missing.all(1, keepdims=True)).any():
        row, column = np.argwhere(partial)[0]
        raise BadCell(row, column, f"is missing, but a {name} row must be whole or wholly missing")

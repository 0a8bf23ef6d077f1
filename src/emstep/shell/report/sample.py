"""The rows that a report draws, however many the table has."""

from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array

MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 20_000, 200, 600_000  # larger samples take longer and draw the same figures
POOL = 10  # with weights, this many times more rows are drawn, so that enough remain once those of weight zero go


class Sample(NamedTuple):
    rows: Array
    """Positions in the table, ascending."""
    values: Array
    weights: Array | None
    n_rows: int
    """How many rows it was drawn from."""

    @staticmethod
    def of(values: Array, weights: Array | None = None) -> "Sample":
        """The arrays are only indexed, so they may be on disk. Rows of weight zero took no part in the fit."""
        n_rows, size = len(values), max(FEWEST_ROWS, min(MOST_ROWS, MOST_CELLS // values.shape[1]))
        rows = some_of(n_rows, size if weights is None else POOL * size)
        if weights is not None:
            counted = rows[weights[rows] > 0]
            n_rows, rows = len(counted) if len(rows) == n_rows else n_rows, counted[some_of(len(counted), size)]
        return Sample(rows, np.asarray(values[rows], float), None if weights is None else weights[rows], n_rows)

    @property
    def whole(self) -> bool:
        return len(self.rows) == self.n_rows

    def remark(self, n_drawn: int | None = None) -> str:
        """For a caption."""
        n_drawn = min(n_drawn or self.n_rows, len(self.rows))
        return f" From a random {n_drawn:,} of the {self.n_rows:,} rows." if n_drawn < self.n_rows else ""


def some_of(n: int, most: int) -> Array:
    """The same random positions each time, ascending."""
    return np.arange(n) if n <= most else np.sort(np.random.default_rng(0).choice(n, most, replace=False))

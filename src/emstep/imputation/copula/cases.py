"""Rows with missing and censored cells."""

from typing import Any, NamedTuple

import numpy as np

from emstep.kernels import Array


class Cases(NamedTuple):
    x: Array
    """(n, d). NaN is a missing cell, and -inf and +inf are cells below and above their limits."""
    limits: Array
    """(n, d), or (0, d) if no cell is censored."""

    @staticmethod
    def of(x: Array) -> "Cases":
        return Cases(x, np.empty((0, x.shape[1])))

    @property
    def unknown(self) -> Array:
        return ~np.isfinite(self.x)

    def take(self, rows: Any, columns: Any = slice(None)) -> "Cases":
        """A copy in memory."""
        parts = self.x[rows], self.limits[rows] if len(self.limits) else self.limits
        return Cases(*(np.array(part[:, columns], float, order="C") for part in parts))

    def hiding(self, cells: Any) -> "Cases":
        x = self.x.copy()
        x[cells] = np.nan
        return Cases(x, self.limits)

    def beside(self, columns: Array) -> "Cases":
        limits = np.pad(self.limits, [(0, 0), (0, columns.shape[1])])
        return Cases(np.hstack([self.x, columns]), limits)

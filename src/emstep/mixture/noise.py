"""A uniform component for rows that belong to no cluster (Banfield & Raftery 1993)."""

from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.families import Family

NOISE = -1
"""Its label in Python. Commands count clusters from 1, so there it is cluster 0."""


class Noise(NamedTuple):
    """Uniform over the range that each modelled column had in the fit. New rows outside it get the same density."""

    log_widths: Array
    """By column; zero for those that a family only reads, such as predictors and trials."""

    @staticmethod
    def of(family: Family, values: Array) -> "Noise":
        """A column of counts or labels has as much width as it has possible values."""
        ranges, widths = np.fmax.reduce(values) - np.fmin.reduce(values), np.ones(values.shape[1])
        for part, positions, _ in family.with_columns(values.shape[1]).parts():
            modelled = positions[: part.n_outcomes]
            widths[modelled] = ranges[modelled] + part.support.whole
        return Noise(np.log(np.where(widths > 0, widths, 1.0)))

    def log_densities(self, values: Array) -> Array:
        """Over each row's present cells."""
        return -(~np.isnan(values) @ self.log_widths)

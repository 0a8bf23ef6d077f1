"""A uniform component for rows that belong to no cluster (Banfield & Raftery 1993)."""

from typing import NamedTuple

import numpy as np

from emstep.data.dataset import Dataset
from emstep.data.device import OnDevice
from emstep.engine.problem import Remote
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family

NOISE = -1
"""Its label in Python. Commands count clusters from 1, so there it is cluster 0."""


class Noise(NamedTuple):
    """Uniform over the range that each modelled column had in the fit. New rows outside it get the same density."""

    log_widths: Array
    """By column; zero for those that a family only reads, such as predictors and trials."""

    @staticmethod
    def of(family: Family, values: Array | Dataset) -> "Noise":
        """A column of counts or labels has as much width as it has possible values."""
        values = _extremes(values) if isinstance(values, Dataset) else values
        ranges, widths = np.fmax.reduce(values) - np.fmin.reduce(values), np.ones(values.shape[1])
        for part, positions, _ in family.with_columns(values.shape[1]).parts():
            modelled = positions[: part.n_outcomes]
            widths[modelled] = ranges[modelled] + part.support.whole
        return Noise(np.log(np.where(widths > 0, widths, 1.0)))

    def log_densities(self, values: Array) -> Array:
        """Over each row's present cells."""
        return -(~np.isnan(values) @ self.log_widths)


def _extremes(data: Dataset) -> Array:
    """Rows among which are each column's least and largest values, wherever the data lie."""
    chunks = data.chunks(_extremes_at_hand)
    return np.vstack(chunks.map(np.vstack) if isinstance(chunks, Remote) else chunks)


def _extremes_at_hand(data: Dataset) -> list[Array]:
    if isinstance(data, OnDevice):
        raise InputError("a mixture with noise needs the CPU")
    return [np.fmin.reduce(data.response), np.fmax.reduce(data.response)]

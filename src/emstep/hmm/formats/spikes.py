"""Spikes: wild cells that come singly, and so are no state. They are read as missing, and named."""

from collections.abc import Mapping

import numpy as np

from emstep.engine.values import Array
from emstep.latent.outliers import GAP, fences

SHORTEST_STAY = 3  # wild rows in a row, which make a rare state and not a spike

Limits = Mapping[str, tuple[float | None, float | None]]
"""For each column that has spikes, the values below and above which a cell is one."""


def spike_limits(values: Array, columns: Mapping[str, int]) -> Limits:
    """For (n, d) `values` in the order of time, and the positions of the columns to look at."""
    low, high = fences(values, list(columns.values()))
    limits = {}
    for name, j in columns.items():
        reach = GAP * (high[j] - low[j])
        below, above = _limit(-values[:, j], -low[j], reach), _limit(values[:, j], high[j], reach)
        if below is not None or above is not None:
            limits[name] = below and -below, above
    return limits


def _limit(cells: Array, fence: float, reach: float) -> float | None:
    wild = np.flatnonzero(cells > fence)
    if not len(wild) or (wild[SHORTEST_STAY - 1 :] - wild[: 1 - SHORTEST_STAY] < SHORTEST_STAY).any():
        return None
    return float(min(fence + reach, (fence + cells[wild].min()) / 2))


def are_spikes(cells: Array, limits: tuple[float | None, float | None]) -> Array:
    below, above = limits
    return (cells < (-np.inf if below is None else below)) | (cells > (np.inf if above is None else above))

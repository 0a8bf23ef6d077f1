"""The tiles that Poisson, binomial and multinomial columns share.

Their log densities are linear in the count and in an exposure: successes x log p + failures x log(1 - p), or
count x log(rate) - present x rate. So one product over tiles gives the densities, and one gives the statistics.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np
import scipy

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families.family import Collect
from emstep.families.support import LARGEST_COUNT
from emstep.kernels.tiles import add_products, column_totals, empty_tiles, to_tiles, weighted_sums

LOG_ZERO = -1e280  # finite, so that a zero count times it is zero
LOG_FACTORIALS = np.array([lgamma(count + 1) for count in range(1024)])  # spares importing SciPy for small counts


class CountCells(NamedTuple):
    counts: Array
    """Tiles, zero where missing."""
    exposures: Array | float
    """Tiles of trials (1 for Poisson), zero where missing; or one number if that is every cell's."""
    constants: Array | float
    """(groups, 1, 8): the terms of each row's log density that involve no parameter."""

    def by_component(self) -> tuple[Array, Array | float]:
        """The counts and exposures, shaped to broadcast over (groups, k, columns, 8)."""
        return self.counts[:, None], self.exposures if isinstance(self.exposures, float) else self.exposures[:, None]


class CountStats(NamedTuple):
    counts: Array
    exposures: Array


def read_trials(trials: float | None) -> int | None:
    if trials is not None and not (1 <= trials <= LARGEST_COUNT and trials == int(trials)):
        raise InputError(f"trials must be a whole number, 1 or more, not {trials!r}")
    return None if trials is None else int(trials)


def log_factorial(counts: Array) -> Array:
    small = counts.max(initial=0) < len(LOG_FACTORIALS)
    return LOG_FACTORIALS[counts.astype(np.intp)] if small else scipy.special.gammaln(counts + 1)


def finite_log(values: Array) -> Array:
    return np.log(values, out=np.full(values.shape, LOG_ZERO), where=values > 0)


def count_tiles(values: Array, exposures: Array | float) -> tuple[Array, Array | float]:
    counts = to_tiles(values)
    if np.isnan(counts.max()) or isinstance(exposures, np.ndarray):
        missing = np.isnan(counts)
        counts[missing] = 0
        return counts, np.where(missing, 0.0, exposures)
    return counts, exposures


def evaluate_counts(cells: CountCells, by_count: Array, by_exposure: Array) -> tuple[Array, Collect]:
    counts, exposures, constants = cells
    log_densities = empty_tiles(len(counts), len(by_count))
    if isinstance(exposures, float):
        np.add(constants, exposures * by_exposure.sum(1)[:, None], out=log_densities)
    else:
        log_densities[:] = constants
        add_products(exposures, by_exposure, log_densities)
    add_products(counts, by_count, log_densities)
    if np.fmin.reduce(by_count, axis=None) <= LOG_ZERO:
        log_densities[log_densities <= LOG_ZERO / 2] = -np.inf

    def collect(weights: Array) -> CountStats:
        sums = weighted_sums(weights, counts)
        if isinstance(exposures, float):
            return CountStats(sums, (exposures * column_totals(weights))[:, None].repeat(sums.shape[1], 1))
        return CountStats(sums, weighted_sums(weights, exposures))

    return log_densities, collect

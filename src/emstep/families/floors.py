"""Keeping covariances finite, and telling a real tight cluster from a spike.

The likelihood of a Gaussian mixture is unbounded: a component can shrink onto tied values, or onto a few rows that
happen to lie near a plane. Both tests here are relative to the data, so they carry no units.
"""

from copy import copy
from math import lgamma, log
from typing import Any, Self

import numpy as np

from emstep.engine.values import Array
from emstep.families.columns import column_moments
from emstep.families.matrices import eigen, whiten

FLOOR = 1e-8  # of a column's local variance
CONDITION = 1e-12  # of a component's own variance in a column: below this, float64 has no digits left
FLOOR_ROUNDING = 1e-4  # a floored eigenvalue keeps few digits beside the large ones
THIN = 1e-4  # of the columns' whole variance; the usual mark of a degenerate solution
ON_ONE_VALUE = 0.4  # sd, in steps of rounding, below which densities on the steps add up to well over 1
FEW_VALUES = 7  # a column with no more is a rating or a coded group, not rounded: a normal collapses on it
THINNER_THAN_OTHERS = 0.05
SPECK = 0.04  # of the rows
LOG_UNLIKELY = -7.0
ROWS_PER_DIMENSION = 10  # a thin component with more rows than this is believed


class Floors:
    """What one survey of the data says about every covariance form. `under` fits it to a form."""

    def __init__(self, sample: Array, weights: Array, lowest: float, diagonal: bool) -> None:
        self.means, variances = column_moments(sample, weights)
        self.constant, self._lowest = ~(variances > 0), lowest
        self.variances = np.where(self.constant, 1.0, variances)
        spreads, resolutions = _spacing(sample)
        self.rounding = (ON_ONE_VALUE * resolutions) ** 2
        self._by_column = self.natural = FLOOR * np.minimum(self.variances, spreads**2)
        self._for_spheres = self.natural[~self.constant].min(initial=FLOOR if self.constant.all() else np.inf)
        self.n_flat = self._n_constant = self._n_degenerate = int(self.constant.sum())
        """Directions in which the whole data have no spread, so that every component lies on the floor."""
        if not diagonal and len(complete := sample[~np.isnan(sample).any(1)]) > sample.shape[1]:
            deviations = complete - complete.mean(0)
            self._n_degenerate = int(self._n_floored((deviations.T @ deviations / len(complete))[None])[0])

    def under(self, diagonal: bool, spherical: Any) -> Self:
        """`spherical` is one answer, or a (components, 1) array of them."""
        own = copy(self)
        own.n_flat = self._n_constant if diagonal else self._n_degenerate
        own.natural = np.where(spherical, self._for_spheres, self._by_column)
        own.floors = np.maximum(own.natural, self._lowest)
        return own

    floors: Array
    """The natural ones or the user's. Only the data's own mark a collapse; to rest on the user's is a proper fit."""

    @property
    def traces(self) -> Array:
        """Too little to change a fit, but enough to keep a volume above zero."""
        return 1e-4 * self.floors

    def clip(self, covariances: Array) -> Array:
        """Raise eigenvalues to the floor: the exact M-step under that constraint, which adding a ridge is not."""
        if covariances.ndim == 2:
            return np.maximum(covariances, self.floors)
        _, log_determinants, n_low = whiten(covariances, self.floors, CONDITION)
        if not n_low:
            return covariances
        low, clipped = np.isnan(log_determinants), covariances.copy()
        scales = _scales(own := covariances[low], self.floors)
        lengths, axes = eigen(own / scales)
        lift = axes * np.sqrt(np.maximum(1 - lengths, 0))[:, None, :]
        clipped[low] = own + lift @ lift.transpose(0, 2, 1) * scales
        return clipped

    def binds(self, covariances: Array) -> Array:
        """For each component, whether it is at the floor or near it."""
        return _not_above(covariances, 2 * self.floors, 2 * CONDITION)

    def slack(self, covariances: Array) -> float:
        """Per row and column, while the floor binds. Its relative part moves with the parameters."""
        return FLOOR_ROUNDING + 10 * CONDITION * float((variances_of(covariances) / self.floors).max())

    def flat(self, covariances: Array) -> Array:
        """For each component, whether it lies on the data's own floor in more directions than the data do."""
        return self._n_floored(covariances) > self.n_flat

    def narrow(self, covariances: Array) -> Array:
        """For each component, whether it is narrower than the step to which a column is rounded."""
        return np.logical_or.reduce(variances_of(covariances) < self.rounding, 1)

    def slivers(self, means: Array, covariances: Array, counts: Array, wanted: Array) -> Array:
        """For each component, whether it is far thinner than the others of its climb, and so small that some such set
        of rows would line up by chance. It must also be thin beside the whole data, or be a speck inside another.

        `counts` is (climbs, k), and only the (climbs, 1) that are `wanted` are looked at.
        """
        (n_climbs, k), d, rows = counts.shape, means.shape[1], counts.ravel()
        found = ((counts < ROWS_PER_DIMENSION * (d + 1)) & wanted & (k > 1)).ravel()
        if not found.any():
            return found
        totals, by_climb = counts.sum(1), covariances.reshape(n_climbs, k, -1)
        within = (counts * (THINNER_THAN_OTHERS / totals[:, None]))[:, None] @ by_climb
        found &= _not_above((by_climb - within).reshape(covariances.shape), np.zeros(d), 0.0)
        suspects = np.flatnonzero(found)
        for c, thinness in zip(suspects.tolist(), self._thinness(covariances[suspects]).tolist(), strict=True):
            n, m, climb = float(totals[c // k]), float(rows[c]), slice(c - c % k, c - c % k + k)
            # Among the C(n, m) sets of m rows, each row past those that define a plane lies this near it by chance.
            log_sets, n_anchors = lgamma(n + 1) - lgamma(m + 1) - lgamma(n - m + 1), d if covariances.ndim == 3 else 1
            found[c] = log_sets + 0.5 * (m - n_anchors) * log(max(thinness, 1e-300)) > LOG_UNLIKELY and (
                thinness < THIN or (m < SPECK * n and _lies_inside_another(means[climb], covariances[climb], c % k))
            )
        return found

    def _thinness(self, covariances: Array) -> Array:
        if covariances.ndim == 2 or not len(covariances):
            return np.where(self.constant, 1, variances_of(covariances) / self.variances).min(1)
        lengths = np.linalg.eigvalsh(covariances / np.outer(*[np.sqrt(self.variances)] * 2))
        return lengths[:, min(self.n_flat, lengths.shape[1] - 1)]

    def _n_floored(self, covariances: Array) -> Array:
        if covariances.ndim == 2:
            return (covariances <= 2 * self.natural).sum(1)
        n_floored = (low := _not_above(covariances, 2 * self.natural, 2 * CONDITION)).astype(int)
        if low.any():
            scaled = np.nan_to_num(covariances[low] / _scales(covariances[low], self.natural))
            n_floored[low] = (np.linalg.eigvalsh(scaled) <= 2).sum(1)
        return n_floored


def _not_above(matrices: Array, floors: Array, share: float) -> Array:
    """For each, whether it fails to exceed the floors in some direction."""
    if matrices.ndim == 2:
        return np.logical_or.reduce(matrices <= floors, 1)
    return np.isnan(whiten(matrices, floors, share)[1])


def _scales(covariances: Array, floors: Array) -> Array:
    roots = np.sqrt(floors + CONDITION * np.abs(covariances.diagonal(0, 1, 2)))
    return roots[:, :, None] * roots[:, None, :]


def _lies_inside_another(means: Array, covariances: Array, component: int) -> bool:
    gaps = means[component] - means
    scaled = (
        gaps / np.sqrt(covariances) if covariances.ndim == 2 else (whiten(covariances)[0] @ gaps[:, :, None])[:, :, 0]
    )
    return bool((np.square(scaled).sum(1) < (means.shape[1] ** 0.5 + 3) ** 2).sum() > 1)  # one is itself


def variances_of(covariances: Array) -> Array:
    return covariances if covariances.ndim == 2 else covariances.diagonal(0, 1, 2)


def _spacing(sample: Array) -> tuple[Array, Array]:
    """Each column's local spread, and the step to which it is rounded.

    The local spread is its width if all its distinct values lay as close as its closer ones do. Unlike the variance,
    it is not inflated by the distance between clusters.
    """
    gaps = np.sort(np.ascontiguousarray(sample.T))
    gaps[:, :-1], gaps[:, -1] = gaps[:, 1:] - gaps[:, :-1], np.inf
    gaps[~(gaps > 0)] = np.inf
    gaps.sort()
    n_gaps = np.isfinite(gaps).sum(1)
    spreads = 10 * gaps[np.arange(len(gaps)), n_gaps // 10] * (n_gaps + 1)
    return spreads, np.where(n_gaps >= FEW_VALUES, gaps[:, 0], 0.0)

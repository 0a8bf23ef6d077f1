"""Keeping covariances finite, and telling a real tight cluster from a spike.

The likelihood of a Gaussian mixture is unbounded: a component can shrink onto tied values, or onto a few rows that
happen to lie near a plane. Both tests here are relative to the data, so they carry no units.
"""

from math import lgamma, log

import numpy as np

from emstep.engine.values import Array
from emstep.families import gaussian_kernels
from emstep.families.columns import column_moments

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
    def __init__(self, sample: Array, weights: Array, spherical: bool, lowest: float) -> None:
        self.means, variances = column_moments(sample, weights)
        self.constant = ~(variances > 0)
        self.variances = np.where(self.constant, 1.0, variances)
        spreads, resolutions = _spacing(sample)
        self.rounding = (ON_ONE_VALUE * resolutions) ** 2
        floors = FLOOR * np.minimum(self.variances, spreads**2)
        if spherical:
            floors = np.full_like(floors, floors[~self.constant].min(initial=FLOOR if self.constant.all() else np.inf))
        self.natural, self.floors = floors, np.maximum(floors, lowest)
        """Only the data's own floor marks a collapse; to rest on one that the user set is a proper fit."""
        self.traces = 1e-4 * self.floors
        """Too little to change a fit, but enough to keep a volume above zero."""
        self.n_flat = int(self.constant.sum())
        """Directions in which the whole data have no spread, so that every component lies on the floor."""

    def count_flat_directions(self, sample: Array) -> None:
        complete = sample[~np.isnan(sample).any(1)]
        if len(complete) > sample.shape[1]:
            deviations = complete - complete.mean(0)
            self.n_flat = int(self._n_floored((deviations.T @ deviations / len(complete))[None])[0])

    def clip(self, covariances: Array) -> Array:
        """Raise eigenvalues to the floor: the exact M-step under that constraint, which adding a ridge is not."""
        if covariances.ndim == 2:
            return np.maximum(covariances, self.floors)
        if self._exceed(covariances, 1.0):
            return covariances
        scales = _scales(covariances, self.floors)
        lengths, axes = np.linalg.eigh(covariances / scales)
        lift = axes * np.sqrt(np.maximum(1 - lengths, 0))[:, None, :]
        return covariances + lift @ lift.transpose(0, 2, 1) * scales

    def binds(self, covariances: Array) -> bool:
        return bool((covariances <= 2 * self.floors).any()) if covariances.ndim == 2 else not self._exceed(covariances)

    def slack(self, covariances: Array) -> float:
        """Per row and column, while the floor binds. Its relative part moves with the parameters."""
        return FLOOR_ROUNDING + 10 * CONDITION * float((variances_of(covariances) / self.floors).max())

    def flat(self, covariances: Array) -> tuple[int, str] | None:
        if self.binds(covariances) and (floored := self._n_floored(covariances) > self.n_flat).any():
            return int(floored.argmax()), "has collapsed onto tied values, and its variance is held at a floor"
        return None

    def spike(self, means: Array, covariances: Array, counts: Array) -> tuple[int, str] | None:
        if flat := self.flat(covariances):
            return flat
        if (narrow := variances_of(covariances) < self.rounding).any():
            return int(narrow.any(1).argmax()), "is narrower than the step to which the data are rounded"
        if len(counts) > 1 and counts.min() < (believed := ROWS_PER_DIMENSION * (means.shape[1] + 1)):
            within = (counts @ covariances.reshape(len(counts), -1)).reshape(covariances.shape[1:]) / counts.sum()
            if _wider(covariances, THINNER_THAN_OTHERS * within):
                return None
            for component in np.flatnonzero(counts < believed):
                thin = not _wider(covariances[component, None], THINNER_THAN_OTHERS * within)
                if thin and self._is_chance_alignment(means, covariances, counts, int(component)):
                    return int(component), f"is a thin sliver through {counts[component]:.1f} rows"
        return None

    def _is_chance_alignment(self, means: Array, covariances: Array, counts: Array, component: int) -> bool:
        """Whether a component far thinner than the others has so few rows that some such set would line up by chance.

        It must also be thin beside the whole data, or be a speck inside another component.
        """
        n, m, own = counts.sum(), counts[component], covariances[component]
        thinness = self._thinness(own)
        if thinness >= THIN and not (m < SPECK * n and _lies_inside_another(means, covariances, component)):
            return False
        # Among the C(n, m) sets of m rows, each row past those that define a plane lies this near it by chance.
        n_anchors = len(own) if own.ndim == 2 else 1
        log_sets = lgamma(n + 1) - lgamma(m + 1) - lgamma(n - m + 1)
        return log_sets + 0.5 * (m - n_anchors) * log(max(thinness, 1e-300)) > LOG_UNLIKELY

    def _thinness(self, covariance: Array) -> float:
        if covariance.ndim == 1:
            return np.where(self.constant, 1, covariance / self.variances).min()
        lengths = np.linalg.eigvalsh(covariance / np.outer(*[np.sqrt(self.variances)] * 2))
        return lengths[min(self.n_flat, len(lengths) - 1)]

    def _exceed(self, covariances: Array, times: float = 2.0) -> bool:
        return _above(covariances, times * self.floors, times * CONDITION)

    def _n_floored(self, covariances: Array) -> Array:
        if covariances.ndim == 2:
            return (covariances <= 2 * self.natural).sum(1)
        return (np.linalg.eigvalsh(covariances / _scales(covariances, self.natural)) <= 2).sum(1)


def _above(matrices: Array, floors: Array, share: float) -> bool:
    return gaussian_kernels.whiten(matrices, floors, share, np.zeros(matrices.shape), np.empty(len(matrices)))


def _scales(covariances: Array, floors: Array) -> Array:
    roots = np.sqrt(floors + CONDITION * np.abs(covariances.diagonal(0, 1, 2)))
    return roots[:, :, None] * roots[:, None, :]


def _wider(covariances: Array, other: Array) -> bool:
    """All of them, in every direction."""
    gaps = covariances - other
    return bool(gaps.min() > 0) if other.ndim == 1 else _above(gaps, np.zeros(len(other)), 0.0)


def _lies_inside_another(means: Array, covariances: Array, component: int) -> bool:
    gaps, others = np.delete(means - means[component], component, 0), np.delete(covariances, component, 0)
    scaled = gaps / others if others.ndim == 2 else np.linalg.solve(others, gaps[:, :, None])[:, :, 0]
    return bool(np.sqrt((gaps * scaled).sum(1).min()) < np.sqrt(means.shape[1]) + 3)


def variances_of(covariances: Array) -> Array:
    return covariances if covariances.ndim == 2 else covariances.diagonal(0, 1, 2)


def _spacing(sample: Array) -> tuple[Array, Array]:
    """Each column's local spread, and the step to which it is rounded.

    The local spread is its width if all its distinct values lay as close as its closer ones do. Unlike the variance,
    it is not inflated by the distance between clusters.
    """
    gaps = np.diff(np.sort(np.ascontiguousarray(sample.T)), append=np.nan)
    gaps[~(gaps > 0)] = np.inf
    gaps.sort()
    n_gaps = np.isfinite(gaps).sum(1)
    spreads = 10 * gaps[np.arange(len(gaps)), n_gaps // 10] * (n_gaps + 1)
    return spreads, np.where(n_gaps >= FEW_VALUES, gaps[:, 0], 0.0)

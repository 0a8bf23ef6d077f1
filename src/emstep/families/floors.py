"""Keeping covariances finite, and telling a real tight cluster from a spike.

The likelihood of a Gaussian mixture is unbounded: a component can shrink onto tied values, or onto a few rows that
happen to lie near a plane. Both tests here are relative to the data, so they carry no units.
"""

from math import lgamma, log

import numpy as np

from emstep.engine.values import Array
from emstep.families import gaussian_kernels
from emstep.families.family import column_moments

FLOOR = 1e-8  # of a column's local variance
CONDITION = 1e-12  # of a component's own variance in a column: below this, float64 has no digits left
THIN = 1e-4  # of the columns' whole variance; the usual mark of a degenerate solution
THINNER_THAN_OTHERS = 0.05
ROWS_PER_DIMENSION = 10  # a thin component with more rows than this is believed


class Floors:
    def __init__(self, sample: Array, weights: Array, spherical: bool, lowest: float) -> None:
        self.means, variances = column_moments(sample, weights)
        self.constant = ~(variances > 0)
        self.variances = np.where(self.constant, 1.0, variances)
        floors = FLOOR * np.minimum(self.variances, _local_spreads(sample) ** 2)
        if spherical:
            floors = np.full_like(floors, floors[~self.constant].min(initial=FLOOR if self.constant.all() else np.inf))
        self.floors = np.maximum(floors, lowest)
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
        scales = self._scales(covariances)
        lengths, axes = np.linalg.eigh(covariances / scales)
        lift = axes * np.sqrt(np.maximum(1 - lengths, 0))[:, None, :]
        return covariances + lift @ lift.transpose(0, 2, 1) * scales

    def binds(self, covariances: Array) -> bool:
        return bool((covariances <= 2 * self.floors).any()) if covariances.ndim == 2 else not self._exceed(covariances)

    def flat(self, covariances: Array) -> tuple[int, str] | None:
        if self.binds(covariances) and (floored := self._n_floored(covariances) > self.n_flat).any():
            return int(floored.argmax()), "has collapsed onto tied values, and its variance is held at a floor"
        return None

    def spike(self, covariances: Array, counts: Array) -> tuple[int, str] | None:
        if flat := self.flat(covariances):
            return flat
        d = covariances.shape[1]
        if len(counts) > 1 and counts.min() < ROWS_PER_DIMENSION * (d + 1):
            for component in np.flatnonzero(counts < ROWS_PER_DIMENSION * (d + 1)):
                if self._is_chance_alignment(covariances, counts, int(component)):
                    return int(component), f"is a thin sliver through {counts[component]:.1f} rows"
        return None

    def _is_chance_alignment(self, covariances: Array, counts: Array, component: int) -> bool:
        own = covariances[component]
        if own.ndim == 1:
            if (thinness := np.where(self.constant, 1, own / self.variances).min()) >= THIN:
                return False
            against_others, n_anchors = (own / (counts @ covariances)).min() * counts.sum(), 1
        else:
            if _above(own[None], THIN * self.variances, 0.0):
                return False
            scales = np.sqrt(np.outer(self.variances, self.variances))
            thinness = np.linalg.eigvalsh(own / scales)[min(self.n_flat, len(own) - 1)]
            within = np.tensordot(counts / counts.sum(), covariances, 1)
            against_others = np.linalg.eigvals(np.linalg.solve(within / scales, own / scales)).real.min()
            n_anchors = len(own)
        # Among the C(n, m) sets of m rows, each row past those that define a plane lies this near it by chance.
        n, m = counts.sum(), counts[component]
        log_chance = (
            lgamma(n + 1) - lgamma(m + 1) - lgamma(n - m + 1) + 0.5 * (m - n_anchors) * log(max(thinness, 1e-300))
        )
        return thinness < THIN and against_others < THINNER_THAN_OTHERS and log_chance > -7

    def _scales(self, covariances: Array) -> Array:
        roots = np.sqrt(self.floors + CONDITION * np.abs(covariances.diagonal(0, 1, 2)))
        return roots[:, :, None] * roots[:, None, :]

    def _exceed(self, covariances: Array, times: float = 2.0) -> bool:
        return _above(covariances, times * self.floors, times * CONDITION)

    def _n_floored(self, covariances: Array) -> Array:
        if covariances.ndim == 2:
            return (covariances <= 2 * self.floors).sum(1)
        return (np.linalg.eigvalsh(covariances / self._scales(covariances)) <= 2).sum(1)


def _above(matrices: Array, floors: Array, share: float) -> bool:
    return gaussian_kernels.whiten(matrices, floors, share, np.zeros(matrices.shape), np.empty(len(matrices)))


def _local_spreads(sample: Array) -> Array:
    """How wide each column would be if all its distinct values lay as close as its closer ones do.

    Unlike the variance, this is not inflated by the distance between clusters.
    """
    gaps = np.diff(np.sort(sample, axis=0), axis=0, append=np.nan)
    gaps = np.sort(np.where(gaps > 0, gaps, np.inf), axis=0)
    n_gaps = np.isfinite(gaps).sum(0)
    return 10 * gaps[n_gaps // 10, np.arange(sample.shape[1])] * (n_gaps + 1)

"""The geometry that normal and t components share: rows measured against k ellipsoids, whole or incomplete."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InvalidParameters
from emstep.families import conditionals, gaussian_kernels
from emstep.families.conditionals import HALF_LOG_2PI
from emstep.families.matrices import whiten
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import BUSY_GROUPS, add_products, empty_tiles, weighted_sums

NO_ROWS = np.empty(0, np.intp)


class Cells(NamedTuple):
    tiles: Array
    incomplete: Array
    """The rows with missing cells, grouped by pattern."""


class Moments(NamedTuple):
    """Weighted sums about the current means."""

    masses: Array
    sums: Array
    """Per component, d rows of products and then the deviations; or, if diagonal, deviations and then squares."""


class Measured(NamedTuple):
    exponents: Array
    """Tiles of offset - (squared distance over the present cells) / 2."""
    corrections: Array | None
    """Tiles of what a row's missing cells add to its log normaliser."""
    moments: Callable[[Array, Array], Moments]
    """From the weights of the rows, and the weights of their missing cells' conditional covariances."""


class AlignedEllipsoids:
    """For diagonal covariances. `k` is as for `_without_invalid_climbs`."""

    def __init__(self, means: Array, variances: Array, k: int = 0) -> None:
        valid = variances.min() > 0
        variances = variances if valid else np.where(variances > 0, variances, np.nan)
        self.means, self.variances, self.precisions = means, variances, 1 / variances
        self.log_scales = 0.5 * np.log(variances) + HALF_LOG_2PI
        self.log_normalisers = -self.log_scales.sum(1)
        if not valid:
            self.log_normalisers = _without_invalid_climbs(self.log_normalisers, k, "variances must be positive")

    def measure(self, cells: Cells, offsets: Array) -> Measured:
        tiles, has_missing, k = cells.tiles, len(cells.incomplete) > 0, len(self.means)
        exponents, corrections = empty_tiles(len(tiles), k), None
        gaussian_kernels.diagonal_exponents(tiles, self.means, self.precisions, offsets, has_missing, exponents)
        if has_missing:
            missing, corrections = np.isnan(tiles).astype(float), np.zeros_like(exponents)
            add_products(missing, self.log_scales, corrections)

        def moments(weights: Array, missing_weights: Array) -> Moments:
            masses, sums = moments_about(tiles, self.means, weights, diagonal=True, has_missing=has_missing)
            if has_missing:
                sums[1::2] += weighted_sums(missing_weights, missing) * self.variances
            return Moments(masses, sums)

        return Measured(exponents, corrections, moments)


class RotatedEllipsoids:
    """For full covariances. `k` is as for `_without_invalid_climbs`."""

    def __init__(self, means: Array, covariances: Array, k: int = 0) -> None:
        self.means, (self.whiteners, log_determinants, n_failed) = means, whiten(covariances)
        self.log_normalisers = -0.5 * log_determinants - means.shape[1] * HALF_LOG_2PI
        if n_failed:
            problem = "covariances must be positive definite"
            self.log_normalisers = _without_invalid_climbs(self.log_normalisers, k, problem)

    def precision(self, component: int) -> Array:
        return self.whiteners[component].T @ self.whiteners[component]

    def measure(self, cells: Cells, offsets: Array) -> Measured:
        (tiles, incomplete), (k, d), stride, corrections = cells, self.means.shape, 0, None
        exponents, scratch = empty_tiles(len(tiles), k), empty_tiles(1, d, len(tiles) > BUSY_GROUPS)
        if len(incomplete):
            precisions, stride = self.whiteners.transpose(0, 2, 1) @ self.whiteners, len(tiles)
            tiles, corrections = conditionals.fill_each(tiles, incomplete, self.means, precisions)
        gaussian_kernels.full_exponents(tiles, stride, self.means, self.whiteners, offsets, scratch, exponents)

        def moments(weights: Array, missing_weights: Array) -> Moments:
            found = moments_about(tiles, self.means, weights, stride=stride)
            if stride:
                conditionals.add_conditional_scatter(*cells, precisions, missing_weights, found.sums)
            return found

        return Measured(exponents, corrections, moments)


def _without_invalid_climbs(log_normalisers: Array, k: int, problem: str) -> Array:
    """In a batch of climbs of k components, one with a NaN gives every row density zero. By itself it raises."""
    if k in (0, len(log_normalisers)):
        raise InvalidParameters(problem)
    return np.where(np.isnan(log_normalisers).reshape(-1, k).any(1).repeat(k), -np.inf, log_normalisers)


def moments_about(
    tiles: Array, means: Array, weights: Array, diagonal: bool = False, has_missing: bool = False, stride: int = 0
) -> Moments:
    """Of the rows in `tiles`, under (groups, k, 8) `weights`. Only `diagonal` moments may skip missing cells."""
    k, d = means.shape
    sums = np.zeros((k * (2 if diagonal else d + 1), d))
    if d == 2 and not diagonal:
        gaussian_kernels.pair_moments(tiles, stride, means, weights, masses := np.zeros(k), sums)
        return Moments(masses, sums)
    masses, marks = _masses(weights)
    if diagonal:
        active = np.empty(max(8, min(256, 8192 // d)), np.intp)
        gaussian_kernels.diagonal_moments(tiles, means, weights, marks, has_missing, active, sums)
    else:
        panel = empty_tiles(d + 1, min(gaussian_kernels.BLOCK, len(weights)) + 1)
        active = np.empty(WIDTH * len(weights), np.intp)
        gaussian_kernels.full_moments(tiles, stride, means, weights, marks, panel, active, sums)
    return Moments(masses, sums)


def _masses(weights: Array) -> tuple[Array, Array]:
    n_groups, k, _ = weights.shape
    masses, marks = np.empty(k), np.empty((k, n_groups), np.uint8)
    (running := empty_tiles(1, k, n_groups > BUSY_GROUPS)[0]).fill(0)
    gaussian_kernels.mark_active(weights, marks, running, masses)
    return masses, marks

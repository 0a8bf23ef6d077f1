"""The geometry that normal and t components share: rows measured against k ellipsoids, whole or incomplete."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InvalidParameters
from emstep.families import conditionals, gaussian_kernels
from emstep.families.conditionals import HALF_LOG_2PI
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
    def __init__(self, means: Array, variances: Array) -> None:
        if not variances.min() > 0:
            raise InvalidParameters("variances must be positive")
        self.means, self.variances, self.precisions = means, variances, 1 / variances
        self.log_scales = 0.5 * np.log(variances) + HALF_LOG_2PI
        self.log_normalisers = -self.log_scales.sum(1)

    def measure(self, cells: Cells, offsets: Array) -> Measured:
        tiles, has_missing, (k, d) = cells.tiles, len(cells.incomplete) > 0, self.means.shape
        exponents, corrections = empty_tiles(len(tiles), k), None
        gaussian_kernels.diagonal_exponents(tiles, self.means, self.precisions, offsets, has_missing, exponents)
        if has_missing:
            missing, corrections = np.isnan(tiles).astype(float), np.zeros_like(exponents)
            add_products(missing, self.log_scales, corrections)

        def moments(weights: Array, missing_weights: Array) -> Moments:
            (masses, marks), sums, active = (
                _masses(weights),
                np.zeros((2 * k, d)),
                np.empty(max(8, min(256, 8192 // d)), np.intp),
            )
            gaussian_kernels.diagonal_moments(tiles, self.means, weights, marks, has_missing, active, sums)
            if has_missing:
                sums[1::2] += weighted_sums(missing_weights, missing) * self.variances
            return Moments(masses, sums)

        return Measured(exponents, corrections, moments)


class RotatedEllipsoids:
    def __init__(self, means: Array, covariances: Array) -> None:
        self.means, self.whiteners, log_determinants = means, np.zeros(covariances.shape), np.empty(len(means))
        if not gaussian_kernels.whiten(covariances, np.zeros(means.shape[1]), 0.0, self.whiteners, log_determinants):
            raise InvalidParameters("covariances must be positive definite")
        self.log_normalisers = -0.5 * log_determinants - means.shape[1] * HALF_LOG_2PI

    def precision(self, component: int) -> Array:
        return self.whiteners[component].T @ self.whiteners[component]

    def measure(self, cells: Cells, offsets: Array) -> Measured:
        if len(cells.incomplete):
            return self._measure_with_missing(cells, offsets)
        exponents = _exponents(cells.tiles, self.means, self.whiteners, offsets)
        return Measured(exponents, None, lambda weights, _: _moments(cells.tiles, self.means, weights))

    def _measure_with_missing(self, cells: Cells, offsets: Array) -> Measured:
        alone = [slice(c, c + 1) for c in range(len(self.means))]
        precisions = [self.precision(c) for c in range(len(alone))]
        filled, corrections = zip(
            *(conditionals.fill(*cells, mean, p) for mean, p in zip(self.means, precisions, strict=True)), strict=True
        )
        exponents = [_exponents(filled[c.start], self.means[c], self.whiteners[c], offsets[c]) for c in alone]

        def moments(weights: Array, missing_weights: Array) -> Moments:
            parts = [_moments(filled[c.start], self.means[c], weights[:, c].copy()) for c in alone]
            for c, part in enumerate(parts):
                part.sums[:-1] += conditionals.conditional_scatter(*cells, precisions[c], missing_weights[:, c].copy())
            return Moments(*map(np.concatenate, zip(*parts, strict=True)))

        return Measured(np.concatenate(exponents, axis=1), np.stack(corrections, axis=1), moments)


def _exponents(tiles: Array, means: Array, whiteners: Array, offsets: Array) -> Array:
    exponents = empty_tiles(len(tiles), len(means))
    scratch = empty_tiles(1, means.shape[1], len(tiles) > BUSY_GROUPS)
    gaussian_kernels.full_exponents(tiles, means, whiteners, offsets, scratch, exponents)
    return exponents


def _moments(tiles: Array, means: Array, weights: Array) -> Moments:
    k, d = means.shape
    sums = np.zeros((k * (d + 1), d))
    if d == 2:
        gaussian_kernels.pair_moments(tiles, means, weights, masses := np.zeros(k), sums)
        return Moments(masses, sums)
    (masses, marks), active = _masses(weights), np.empty(WIDTH * len(tiles), np.intp)
    panel = empty_tiles(d + 1, min(gaussian_kernels.BLOCK, len(tiles)) + 1)
    gaussian_kernels.full_moments(tiles, means, weights, marks, panel, active, sums)
    return Moments(masses, sums)


def _masses(weights: Array) -> tuple[Array, Array]:
    n_groups, k, _ = weights.shape
    masses, marks = np.empty(k), np.empty((k, n_groups), np.uint8)
    (running := empty_tiles(1, k, n_groups > BUSY_GROUPS)[0]).fill(0)
    gaussian_kernels.mark_active(weights, marks, running, masses)
    return masses, marks

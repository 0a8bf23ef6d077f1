"""The missing cells of a normal row, given its present ones.

With P the precision matrix and M the missing cells, they have covariance inv(P_MM) and mean
mean_M - inv(P_MM) P_MO (x_O - mean_O). The row filled with that mean lies at its present cells' Mahalanobis distance,
and det(cov_OO) = det(cov) det(P_MM). So the kernels for complete rows do the rest (Little & Rubin 2002, section 11.2).
"""

from math import log, pi, sqrt

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import helper, kernel

HALF_LOG_2PI = 0.5 * log(2 * pi)
NO_NOISE = np.empty((0, 0, 0))


def rows_by_pattern(missing: Array) -> Array:
    """The incomplete rows, with those that miss the same cells together so that they share a factorisation."""
    rows = np.flatnonzero(missing.any(1))
    return rows[np.lexsort(np.packbits(missing[rows], axis=1).T)]


def fill(tiles: Array, rows: Array, mean: Array, precision: Array, noise: Array = NO_NOISE) -> tuple[Array, Array]:
    """The tiles with conditional means in their holes, and (groups, 8) corrections to the log density.

    Given tiles of standard normal `noise`, the holes get conditional draws.
    """
    filled, corrections = tiles.copy(), np.zeros((len(tiles), lanes.WIDTH))
    _fill(tiles, rows, mean, precision, noise, filled, corrections, *_scratch(len(mean)))
    return filled, corrections


def conditional_scatter(tiles: Array, rows: Array, precision: Array, weights: Array) -> Array:
    """The lower triangle of the sum over rows of weight x conditional covariance. `weights` is (groups, 8)."""
    scatter = np.zeros_like(precision)
    _add_conditional_scatter(tiles, rows, precision, weights, scatter, *_scratch(len(precision)))
    return scatter


def _scratch(d: int) -> tuple[Array, Array]:
    return np.full(d + 1, -1), np.empty((d + 2, d))


@helper
def _find_holes(tiles: Array, row: int, holes: Array) -> tuple[int, bool]:
    """List the row's missing cells in `holes`, ended by -1. Returns their number and whether the list changed."""
    n_holes, changed = 0, False
    for j in range(tiles.shape[1]):
        x = lanes.at(tiles, (row >> 3, j, row & 7))
        if x != x:
            changed |= lanes.at(holes, (n_holes,)) != j
            lanes.put(holes, (n_holes,), j)
            n_holes += 1
    changed |= lanes.at(holes, (n_holes,)) != -1
    lanes.put(holes, (n_holes,), -1)
    return n_holes, changed


@kernel
def _whiten_holes(precision: Array, holes: Array, n_holes: int, root: Array) -> float:
    """Lower-triangular `root` such that root' root = inv(P_MM). Returns the correction to the log density."""
    correction = n_holes * HALF_LOG_2PI
    for i in range(n_holes):
        hole = lanes.at(holes, (i,))
        pivot = lanes.at(precision, (hole, hole))
        for j in range(i):
            lanes.put(root, (i, j), 0.0)
            factor = 0.0
            for m in range(j + 1):
                factor += lanes.at(root, (j, m)) * lanes.at(precision, (hole, lanes.at(holes, (m,))))
            pivot -= factor * factor
            for m in range(j + 1):
                lanes.put(root, (i, m), lanes.at(root, (i, m)) - factor * lanes.at(root, (j, m)))
        correction -= 0.5 * log(pivot)
        lanes.put(root, (i, i), 1.0)
        scale = 1 / sqrt(pivot)
        for m in range(i + 1):
            lanes.put(root, (i, m), scale * lanes.at(root, (i, m)))
    return correction


@kernel
def _fill(
    tiles: Array,
    rows: Array,
    mean: Array,
    precision: Array,
    noise: Array,
    filled: Array,
    corrections: Array,
    holes: Array,
    work: Array,
) -> None:
    d = len(mean)
    deviations, pulls = d, d + 1  # the last two rows of `work`; the others hold the root
    correction = 0.0
    for place in range(len(rows)):
        row = rows[place]
        g, lane = row >> 3, row & 7
        n_holes, changed = _find_holes(tiles, row, holes)
        if changed:
            correction = _whiten_holes(precision, holes, n_holes, work)
        lanes.put(corrections, (g, lane), correction)
        for j in range(d):
            t = lanes.at(tiles, (g, j, lane)) - lanes.at(mean, (j,))
            lanes.put(work, (deviations, j), t if t == t else 0.0)
        for i in range(n_holes):
            hole, pull = lanes.at(holes, (i,)), 0.0
            for j in range(d):
                pull -= lanes.at(precision, (hole, j)) * lanes.at(work, (deviations, j))
            lanes.put(work, (pulls, i), pull)
            lanes.put(filled, (g, hole, lane), lanes.at(mean, (hole,)))
        for i in range(n_holes):
            z = lanes.at(noise, (g, lanes.at(holes, (i,)), lane)) if len(noise) else 0.0
            for m in range(i + 1):
                z += lanes.at(work, (i, m)) * lanes.at(work, (pulls, m))
            for m in range(i + 1):
                cell = (g, lanes.at(holes, (m,)), lane)
                lanes.put(filled, cell, lanes.at(filled, cell) + z * lanes.at(work, (i, m)))


@kernel
def _add_conditional_scatter(
    tiles: Array, rows: Array, precision: Array, weights: Array, scatter: Array, holes: Array, root: Array
) -> None:
    weight = 0.0
    for place in range(len(rows)):
        row = rows[place]
        weight += lanes.at(weights, (row >> 3, row & 7))
        if weight == 0 or (place + 1 < len(rows) and _same_holes(tiles, row, rows[place + 1])):
            continue
        n_holes, _ = _find_holes(tiles, row, holes)
        _whiten_holes(precision, holes, n_holes, root)
        for m in range(n_holes):
            for i in range(m + 1):
                weighted = weight * lanes.at(root, (m, i))
                for j in range(i + 1):
                    cell = (lanes.at(holes, (i,)), lanes.at(holes, (j,)))
                    lanes.put(scatter, cell, lanes.at(scatter, cell) + weighted * lanes.at(root, (m, j)))
        weight = 0.0


@helper
def _same_holes(tiles: Array, first: int, second: int) -> bool:
    n_different = 0
    for j in range(tiles.shape[1]):
        a, b = lanes.at(tiles, (first >> 3, j, first & 7)), lanes.at(tiles, (second >> 3, j, second & 7))
        n_different += (a != a) != (b != b)
    return n_different == 0

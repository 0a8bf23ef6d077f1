"""The missing cells of a normal row, given its present ones.

With P the precision matrix and M the missing cells, they have covariance inv(P_MM) and mean
mean_M - inv(P_MM) P_MO (x_O - mean_O). The row filled with that mean lies at its present cells' Mahalanobis distance,
and det(cov_OO) = det(cov) det(P_MM). So the kernels for complete rows do the rest (Little & Rubin 2002, section 11.2).

Eight rows are factorised side by side, one in each lane. A row with fewer missing cells than the others is padded
with the identity.
"""

from math import log, pi

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import helper, kernel
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import empty_tiles

HALF_LOG_2PI = 0.5 * log(2 * pi)
NO_NOISE = np.empty((0, 0, 0))


def rows_by_pattern(missing: Array) -> Array:
    """The incomplete rows, by how many cells they miss. Those that miss the same ones share a factorisation."""
    rows = np.flatnonzero(missing.any(1))
    missing = missing[rows]
    return rows[np.lexsort((*np.packbits(missing, axis=1).T, missing.sum(1)))]


def fill(tiles: Array, rows: Array, mean: Array, precision: Array, noise: Array = NO_NOISE) -> tuple[Array, Array]:
    """The tiles with conditional means in their missing cells, and (groups, 8) corrections to the log density.

    Given tiles of standard normal `noise`, those cells get conditional draws.
    """
    filled, corrections = fill_each(tiles, rows, mean[None], precision[None], noise)
    return filled, corrections[:, 0]


def fill_each(
    tiles: Array, rows: Array, means: Array, precisions: Array, noise: Array = NO_NOISE
) -> tuple[Array, Array]:
    """`fill` for k components: their copies of the tiles one after another, and (groups, k, 8) corrections."""
    (k, d), n_groups = means.shape, len(tiles)
    filled, corrections = empty_tiles(k * n_groups, d), np.zeros((n_groups, k, WIDTH))
    filled.reshape(k, *tiles.shape)[:] = tiles
    _fill(tiles, rows, means, precisions, noise, filled, corrections, *_scratch(tiles, rows), np.empty(d))
    return filled, corrections


def add_conditional_scatter(tiles: Array, rows: Array, precisions: Array, weights: Array, sums: Array) -> None:
    """Add the sum over rows of weight x conditional covariance to each component's lower triangle in `Moments.sums`."""
    _add_conditional_scatter(tiles, rows, precisions, weights, sums, *_scratch(tiles, rows))


def _scratch(tiles: Array, rows: Array) -> tuple[Array, Array, Array]:
    """Each lane's missing columns and last their number; a packed lower triangle; three lines as long as its last."""
    group, lane = divmod(int(rows[-1]), WIDTH)
    most = int(np.count_nonzero(np.isnan(tiles[group, :, lane])))
    return np.empty((WIDTH, most + 2), np.intp), empty_tiles(most * (most + 1) // 2, 1), empty_tiles(3, most)


@helper
def _row(rows: Array, place: int) -> int:
    return lanes.at(rows, (min(place, len(rows) - 1),))


@helper
def _same_pattern(tiles: Array, first: int, second: int) -> bool:
    n_different = 0
    for j in range(tiles.shape[1]):
        a, b = lanes.at(tiles, (first >> 3, j, first & 7)), lanes.at(tiles, (second >> 3, j, second & 7))
        n_different += (a != a) != (b != b)
    return n_different == 0


@kernel
def _whiten_missing(tiles: Array, rows: Array, precision: Array, missing: Array, root: Array, lines: Array) -> int:
    """For the first eight `rows`, lower-triangular `root` such that root' root = inv(P_MM).

    Returns the most cells that one misses, and leaves the logs of det(P_MM) in lines[0, 0].
    """
    last, n_missing = missing.shape[1] - 1, 0
    for lane in range(WIDTH):
        row, n_missing = _row(rows, lane), 0
        for j in range(tiles.shape[1]):
            x = lanes.at(tiles, (row >> 3, j, row & 7))
            lanes.put(missing, (lane, n_missing), j)
            n_missing += x != x
        lanes.put(missing, (lane, last), n_missing)
    log_determinant = lanes.spread(0.0)
    for i in range(n_missing):
        for lane in range(WIDTH):
            if i < lanes.at(missing, (lane, last)):
                column = lanes.at(missing, (lane, i))
                for j in range(i + 1):
                    lanes.put(lines, (0, j, lane), lanes.at(precision, (column, lanes.at(missing, (lane, j)))))
            else:
                for j in range(i + 1):
                    lanes.put(lines, (0, j, lane), i == j)
        pivot = lanes.load(lines, (0, i))
        for j in range(i):  # row i of the Cholesky factor
            factor = lanes.spread(0.0)
            for m in range(j + 1):
                factor += lanes.load(root, (_packed(j, m),)) * lanes.load(lines, (0, m))
            lanes.store(lines, (1, j), factor)
            pivot -= factor * factor
        log_determinant += lanes.ln(pivot)
        scale = 1.0 / lanes.root(pivot)
        for m in range(i):
            entry = lanes.spread(0.0)
            for j in range(m, i):
                entry -= lanes.load(lines, (1, j)) * lanes.load(root, (_packed(j, m),))
            lanes.store(root, (_packed(i, m),), scale * entry)
        lanes.store(root, (_packed(i, i),), scale)
    lanes.store(lines, (0, 0), log_determinant)
    return n_missing


@helper
def _packed(i: int, j: int) -> int:
    return (i * (i + 1) >> 1) + j


@kernel
def _fill(
    tiles: Array,
    rows: Array,
    means: Array,
    precisions: Array,
    noise: Array,
    filled: Array,
    corrections: Array,
    missing: Array,
    root: Array,
    lines: Array,
    deviations: Array,
) -> None:
    d, last, most = len(deviations), missing.shape[1] - 1, 0
    for c in range(len(precisions)):
        precision = precisions[c]
        for first in range(0, len(rows), WIDTH):
            if first == 0 or not _same_pattern(tiles, rows[first - WIDTH], _row(rows, first + WIDTH - 1)):
                most = _whiten_missing(tiles, rows[first:], precision, missing, root, lines)
            for i in range(most):
                lanes.store(lines, (1, i), 0.0)
                lanes.store(lines, (2, i), 0.0)
            for lane in range(WIDTH):
                row = _row(rows, first + lane)
                for j in range(d):
                    t = lanes.at(tiles, (row >> 3, j, row & 7)) - lanes.at(means, (c, j))
                    lanes.put(deviations, (j,), t if t == t else 0.0)
                for i in range(lanes.at(missing, (lane, last))):
                    column, pull = lanes.at(missing, (lane, i)), 0.0
                    for j in range(d):
                        pull -= lanes.at(precision, (column, j)) * lanes.at(deviations, (j,))
                    lanes.put(lines, (1, i, lane), pull)
                    if len(noise):
                        lanes.put(lines, (2, i, lane), lanes.at(noise, (row >> 3, column, row & 7)))
            for i in range(most):  # root' (noise + root pulls)
                whitened = lanes.load(lines, (2, i))
                for m in range(i + 1):
                    whitened += lanes.load(root, (_packed(i, m),)) * lanes.load(lines, (1, m))
                lanes.store(lines, (2, i), 0.0)
                for m in range(i + 1):
                    lanes.store(
                        lines, (2, m), lanes.load(lines, (2, m)) + whitened * lanes.load(root, (_packed(i, m),))
                    )
            for lane in range(WIDTH):
                row, n_missing = _row(rows, first + lane), lanes.at(missing, (lane, last))
                correction = n_missing * HALF_LOG_2PI - 0.5 * lanes.at(lines, (0, 0, lane))
                lanes.put(corrections, (row >> 3, c, row & 7), correction)
                for i in range(n_missing):
                    column = lanes.at(missing, (lane, i))
                    value = lanes.at(means, (c, column)) + lanes.at(lines, (2, i, lane))
                    lanes.put(filled, (c * len(tiles) + (row >> 3), column, row & 7), value)


@kernel
def _add_conditional_scatter(
    tiles: Array,
    rows: Array,
    precisions: Array,
    weights: Array,
    scatter: Array,
    missing: Array,
    root: Array,
    lines: Array,
) -> None:
    last = missing.shape[1] - 1
    for c in range(len(precisions)):
        precision, top, weight = precisions[c], c * (tiles.shape[1] + 1), lanes.spread(0.0)
        for first in range(0, len(rows), WIDTH):
            for lane in range(WIDTH):
                row = _row(rows, first + lane)
                own = lanes.at(weights, (row >> 3, c, row & 7))
                lanes.put(lines, (2, 0, lane), own if first + lane < len(rows) else 0.0)
            weight += lanes.load(lines, (2, 0))
            goes_on = first + WIDTH < len(rows) and _same_pattern(tiles, rows[first], _row(rows, first + 2 * WIDTH - 1))
            if goes_on or not lanes.bits_above(weight, 0.0):
                continue
            most = _whiten_missing(tiles, rows[first:], precision, missing, root, lines)
            for i in range(most):
                for j in range(i + 1):
                    entry = lanes.spread(0.0)
                    for m in range(i, most):
                        entry += lanes.load(root, (_packed(m, i),)) * lanes.load(root, (_packed(m, j),))
                    lanes.store(lines, (1, j), weight * entry)
                for lane in range(WIDTH):
                    for j in range(i + 1 if i < lanes.at(missing, (lane, last)) else 0):
                        cell = (top + lanes.at(missing, (lane, i)), lanes.at(missing, (lane, j)))
                        lanes.put(scatter, cell, lanes.at(scatter, cell) + lanes.at(lines, (1, j, lane)))
            weight = lanes.spread(0.0)

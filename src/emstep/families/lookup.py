"""Densities by table look-up and statistics by tally, for columns with a limited set of values.

Cells are (rows, columns) positions in a table with a line per value of each column and a last line for "missing".
"""

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import empty_tiles


def pad_rows(positions: Array) -> Array:
    padded = np.empty((len(positions) + -len(positions) % WIDTH, positions.shape[1]), np.int32)
    padded[: len(positions)], padded[len(positions) :] = positions, positions[-1]
    return padded


def as_table(log_probabilities: Array) -> Array:
    """(k, values) as (values + 1, k rounded up to whole lanes)."""
    k, n_values = log_probabilities.shape
    table = np.zeros((n_values + 1, k + -k % WIDTH))
    table[:-1, :k] = log_probabilities.T
    return table


def look_up(positions: Array, table: Array, k: int) -> Array:
    log_densities = empty_tiles(len(positions) // WIDTH, k)
    _look_up(positions, table, np.empty((WIDTH, WIDTH)), log_densities)
    return log_densities


def tally(positions: Array, weights: Array, n_values: int) -> Array:
    """(k, values): the weight of the cells that hold each value."""
    k = weights.shape[1]
    table = np.zeros((n_values + 1, k + -k % WIDTH))
    _tally(positions, weights, np.zeros((WIDTH, WIDTH)), table)
    return table[:-1, :k].T.copy()


@kernel
def _look_up(positions: Array, table: Array, square: Array, out: Array) -> None:
    n_groups, k, _ = out.shape
    for g in range(n_groups):
        for first in range(0, k, WIDTH):
            for lane in range(0, WIDTH, 2):
                sum0 = sum1 = lanes.spread(0.0)
                for j in range(positions.shape[1]):
                    sum0 += lanes.load(table, (lanes.at(positions, (WIDTH * g + lane, j)), first))
                    sum1 += lanes.load(table, (lanes.at(positions, (WIDTH * g + lane + 1, j)), first))
                lanes.store(square, (lane,), sum0)
                lanes.store(square, (lane + 1,), sum1)
            for c in range(min(WIDTH, k - first)):
                for lane in range(WIDTH):
                    lanes.put(out, (g, first + c, lane), lanes.at(square, (lane, c)))


@kernel
def _tally(positions: Array, weights: Array, square: Array, table: Array) -> None:
    n_groups, k, _ = weights.shape
    for g in range(n_groups):
        for first in range(0, k, WIDTH):
            for c in range(min(WIDTH, k - first)):
                for lane in range(WIDTH):
                    lanes.put(square, (lane, c), lanes.at(weights, (g, first + c, lane)))
            for lane in range(WIDTH):
                weight = lanes.load(square, (lane,))
                for j in range(positions.shape[1]):
                    line = (lanes.at(positions, (WIDTH * g + lane, j)), first)
                    lanes.store(table, line, lanes.load(table, line) + weight)

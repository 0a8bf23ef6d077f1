"""From log densities to responsibilities."""

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.tiles import BUSY_GROUPS, empty_tiles

NEGLIGIBLE = -25.0  # the log of a responsibility, 1e-11, that counts as zero: the statistics skip such rows
SMALLEST = -708.0  # the log of the least normal float64
RUN = 16  # groups of rows: enough to overlap the slow operations, and few enough to stay in the L1 cache


def responsibilities(tiles: Array, log_weights: Array, row_weights: Array) -> tuple[float, Array]:
    """Turn log densities into weighted responsibilities in place. Returns the log-likelihood and their totals."""
    counts, work = np.empty(len(log_weights)), empty_tiles(RUN + 2 * len(log_weights), 1, len(tiles) > BUSY_GROUPS)
    return _normalise(tiles, log_weights, row_weights, NEGLIGIBLE, work[-RUN:], False, work, counts), counts


def normalise(tiles: Array, log_weights: Array, row_weights: Array, cutoff: float = NEGLIGIBLE) -> tuple[float, Array]:
    """The same, but returns the log-likelihood and tiles of each row's own."""
    by_row, work = empty_tiles(len(tiles), 1), empty_tiles(2 * len(log_weights), 1, len(tiles) > BUSY_GROUPS)
    return _normalise(tiles, log_weights, row_weights, cutoff, by_row, True, work, np.empty(len(log_weights))), by_row


@kernel
def _normalise(
    tiles: Array,
    log_weights: Array,
    row_weights: Array,
    cutoff: float,
    by_row: Array,
    each_row: bool,
    work: Array,
    counts: Array,
) -> float:
    n_groups, k, _ = tiles.shape
    log_likelihood = 0.0
    for c in range(k):  # small arrays share cache lines between threads, so the loops use only `work`
        lanes.store(work, (c,), log_weights[c])
        lanes.store(work, (k + c,), 0.0)
    # Separate short loops over a run of groups let the processor overlap the long chains in exp, log and division.
    for first in range(0, n_groups, RUN):
        last, offset = min(first + RUN, n_groups), 0 if each_row else first
        for g in range(first, last):
            largest = lanes.spread(-np.inf)
            for c in range(k):
                largest = lanes.maximum(lanes.load(tiles, (g, c)) + lanes.load(work, (c,)), largest)
            lanes.store(by_row, (g - offset,), largest)
        for g in range(first, last):
            largest = lanes.load(by_row, (g - offset,))
            for c in range(k):
                x = lanes.load(tiles, (g, c)) + lanes.load(work, (c,)) - largest
                share = lanes.spread(0.0)
                if lanes.bits_above(x, cutoff):
                    share = lanes.exp_above(x, cutoff)
                lanes.store(tiles, (g, c), share)
        running, product = lanes.spread(0.0), lanes.spread(1.0)
        for g in range(first, last):
            whole = lanes.spread(0.0)
            for c in range(k):
                whole += lanes.load(tiles, (g, c))
            whole = lanes.maximum(whole, 0.5)  # an impossible row has no responsibility, and a log-likelihood of -inf
            weight, own = lanes.load(row_weights, (g,)), lanes.load(by_row, (g - offset,))
            if each_row or lanes.bits_above(weight, 1.0) | lanes.bits_above(1.0, weight):
                own += lanes.ln(whole)
                lanes.store(by_row, (g - offset,), own)
                running += lanes.if_above(weight, 0.0, weight * own, 0.0)
            else:  # rows of weight 1 share one logarithm
                running += own
                product *= whole
            scale = weight / whole
            for c in range(k):
                lanes.store(tiles, (g, c), lanes.load(tiles, (g, c)) * scale)
        log_likelihood += lanes.total(running + lanes.ln(product))
        for c in range(k):
            count = lanes.load(work, (k + c,))
            for g in range(first, last):
                count += lanes.load(tiles, (g, c))
            lanes.store(work, (k + c,), count)
    for c in range(k):
        counts[c] = lanes.total(lanes.load(work, (k + c,)))
    return log_likelihood

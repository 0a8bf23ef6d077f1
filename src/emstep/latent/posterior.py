"""From log densities to responsibilities."""

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.tiles import BUSY_GROUPS, empty_tiles

NEGLIGIBLE = -25.0  # the log of a responsibility, 1e-11, that counts as zero: the statistics skip such rows
SMALLEST = -708.0  # the least that `lanes.exp` takes
RUN = 16  # groups of rows in each pass of the loops below; they must stay in the nearest cache


def responsibilities(tiles: Array, log_weights: Array, row_weights: Array, k: int) -> tuple[Array, Array]:
    """Turn log densities into weighted responsibilities in place, for each climb of k components in turn.

    Returns the climbs' log-likelihoods, NaN for one with a NaN anywhere, and the components' totals.
    """
    totals, work = np.empty(len(log_weights) // k * (k + 1)), empty_tiles(RUN + 2 * k, 1, len(tiles) > BUSY_GROUPS)
    _normalise(tiles, log_weights, row_weights, NEGLIGIBLE, k, work[2 * k :], False, work, totals)
    return totals[len(log_weights) :], totals[: len(log_weights)]


def normalise(tiles: Array, log_weights: Array, row_weights: Array, cutoff: float = NEGLIGIBLE) -> tuple[float, Array]:
    """The same for one climb. Returns the log-likelihood, and tiles of each row's own."""
    k = len(log_weights)
    by_row, work, totals = empty_tiles(len(tiles), 1), empty_tiles(2 * k, 1, len(tiles) > BUSY_GROUPS), np.empty(k + 1)
    _normalise(tiles, log_weights, row_weights, cutoff, k, by_row, True, work, totals)
    return float(totals[k]), by_row


@kernel
def _normalise(
    tiles: Array,
    log_weights: Array,
    row_weights: Array,
    cutoff: float,
    k: int,
    by_row: Array,
    each_row: bool,
    work: Array,
    totals: Array,
) -> None:
    """`totals` takes every component's, and then every climb's log-likelihood."""
    n_groups, n_components, _ = tiles.shape
    for climb in range(n_components // k):
        top, log_likelihood = climb * k, 0.0
        for c in range(k):  # small arrays share cache lines between threads, so the loops use only `work`
            lanes.store(work, (c,), log_weights[top + c])
            lanes.store(work, (k + c,), 0.0)
        # Separate short loops over a run of groups let the processor overlap the long chains in exp, log and division.
        for first in range(0, n_groups, RUN):
            last, offset = min(first + RUN, n_groups), 0 if each_row else first
            running, product = lanes.spread(0.0), lanes.spread(1.0)
            for g in range(first, last):
                largest, excess = lanes.spread(-np.inf), lanes.spread(0.0)
                for c in range(k):
                    x = lanes.load(tiles, (g, top + c)) + lanes.load(work, (c,))
                    largest = lanes.maximum(x, largest)
                    excess += lanes.maximum(0.0, x)  # this order keeps a NaN, and drops -inf
                lanes.store(by_row, (g - offset,), largest)
                running += 0.0 * excess
            for g in range(first, last):
                largest = lanes.load(by_row, (g - offset,))
                for c in range(k):
                    x = lanes.load(tiles, (g, top + c)) + lanes.load(work, (c,)) - largest
                    share = lanes.spread(0.0)
                    if lanes.bits_above(x, cutoff):
                        share = lanes.exp_above(x, cutoff)
                    lanes.store(tiles, (g, top + c), share)
            for g in range(first, last):
                whole = lanes.spread(0.0)
                for c in range(k):
                    whole += lanes.load(tiles, (g, top + c))
                whole = lanes.maximum(whole, 0.5)  # an impossible row has no responsibility, and a log density of -inf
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
                    lanes.store(tiles, (g, top + c), lanes.load(tiles, (g, top + c)) * scale)
            log_likelihood += lanes.total(running + lanes.ln(product))
            for c in range(k):
                count = lanes.load(work, (k + c,))
                for g in range(first, last):
                    count += lanes.load(tiles, (g, top + c))
                lanes.store(work, (k + c,), count)
        for c in range(k):
            totals[top + c] = lanes.total(lanes.load(work, (k + c,)))
        totals[n_components + climb] = log_likelihood

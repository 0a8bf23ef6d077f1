"""From log densities to responsibilities."""

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel

NEGLIGIBLE = -37.0  # the log of a share that cannot change a sum in float64; such rows are skipped in the statistics
SMALLEST = -708.0


def normalise(tiles: Array, log_weights: Array, row_weights: Array, cutoff: float = NEGLIGIBLE) -> tuple[float, Array]:
    """Turn log densities into weighted responsibilities in place. Returns the log-likelihood and each row's own."""
    by_row = np.empty((len(tiles), 1, lanes.WIDTH))
    return _normalise(tiles, log_weights, row_weights, cutoff, by_row), by_row


@kernel
def _normalise(tiles: Array, log_weights: Array, row_weights: Array, cutoff: float, by_row: Array) -> float:
    n_groups, k, _ = tiles.shape
    log_likelihood = 0.0
    # Separate short loops over a run of groups let the processor overlap the long chains in exp, log and division.
    for first in range(0, n_groups, 16):
        last = min(first + 16, n_groups)
        for g in range(first, last):
            largest = lanes.spread(-np.inf)
            for c in range(k):
                largest = lanes.maximum(lanes.load(tiles, (g, c)) + lanes.at(log_weights, (c,)), largest)
            lanes.store(by_row, (g,), largest)
        for g in range(first, last):
            largest = lanes.load(by_row, (g,))
            for c in range(k):
                x = lanes.load(tiles, (g, c)) + lanes.at(log_weights, (c,)) - largest
                share = lanes.spread(0.0)
                if lanes.bits_above(x, cutoff):
                    share = lanes.if_above(x, cutoff, lanes.exp(x), 0.0)
                lanes.store(tiles, (g, c), share)
        running = lanes.spread(0.0)
        for g in range(first, last):
            whole = lanes.spread(1e-300)  # an impossible row gets no responsibility, and a log-likelihood of -inf
            for c in range(k):
                whole += lanes.load(tiles, (g, c))
            weight, own = lanes.load(row_weights, (g,)), lanes.load(by_row, (g,)) + lanes.ln(whole)
            lanes.store(by_row, (g,), own)
            running += lanes.if_above(weight, 0.0, weight * own, 0.0)
            scale = lanes.if_above(whole, 0.5, weight / whole, 0.0)
            for c in range(k):
                lanes.store(tiles, (g, c), lanes.load(tiles, (g, c)) * scale)
        log_likelihood += lanes.total(running)
    return log_likelihood

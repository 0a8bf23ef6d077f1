"""The forward and backward recursions on rescaled probabilities (Rabiner 1989), eight stretches at a time.

A lane does not know how the lane before it ends, so it begins from a guess. It is then run again from the true
value until it meets its first run, which is soon because a chain forgets its past (Maleki, Musuvathi & Mytkowicz
2014). If they never meet, eight runs carry the true value through all the lanes.

Rescaling cannot keep a state whose weight underflows, and where transitions are zero it is lost for good. So FLOOR is
added to every transition, and `combine` measures the posterior probability that a path makes use of it. If that is
negligible the result is exact to rounding; if not, the work is done again in logs.
"""

from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import helper, kernel
from emstep.kernels.lanes import WIDTH

FLOOR = 1e-100  # smaller would let the product of three normalisers underflow; larger would need logs more often
MET = 1e-12  # no later step can enlarge a relative difference between two runs
FAINT = 1e-150  # products of smaller factors are subnormal, and slow
IMPROBABLE = 1e-60  # a posterior probability that may be due to FLOOR alone
MOST_FLOOR_USE = 1e-20  # expected moves that only FLOOR allows; above this the result could be inexact
NEGLIGIBLE = -520.0  # the log of a density, relative to the row's largest, that is far below FLOOR squared
LANE_BITS = (np.arange(256)[:, None] >> np.arange(WIDTH) & 1).astype(float)


@helper
def _step(
    emitted: Array, matrix: Array, spans: Array, reset: Array, mark: int, g: int, inverse: Any, work: Array, out: Array
) -> Any:
    """work[0] holds the products of the step before, and `inverse` normalises them. Both are carried one step on."""
    k = emitted.shape[1]
    for j0 in range(0, k, 4):
        j1, j2, j3 = min(j0 + 1, k - 1), min(j0 + 2, k - 1), min(j0 + 3, k - 1)
        sum0 = sum1 = sum2 = sum3 = lanes.spread(0.0)
        for i in range(lanes.at(spans, (j0, 0)), lanes.at(spans, (j0, 1))):
            weight = lanes.load(work, (0, i))
            sum0 += weight * lanes.at(matrix, (j0, i))
            sum1 += weight * lanes.at(matrix, (j1, i))
            sum2 += weight * lanes.at(matrix, (j2, i))
            sum3 += weight * lanes.at(matrix, (j3, i))
        lanes.store(out, (g, j3), sum3 * inverse + FLOOR)
        lanes.store(out, (g, j2), sum2 * inverse + FLOOR)
        lanes.store(out, (g, j1), sum1 * inverse + FLOOR)
        lanes.store(out, (g, j0), sum0 * inverse + FLOOR)
    if mark:
        fresh = lanes.load(LANE_BITS, (mark,))
        for j in range(k):
            anew = lanes.at(reset, (j,)) + FLOOR
            lanes.store(out, (g, j), lanes.if_above(fresh, 0.0, anew, lanes.load(out, (g, j))))
    total = lanes.spread(0.0)
    for j in range(k):
        weight = lanes.load(out, (g, j)) * lanes.load(emitted, (g, j))
        lanes.store(work, (0, j), weight)
        total += weight
    lanes.store(out, (g, k), total)
    return 1.0 / total


@helper
def _step_of_two(emitted: Array, matrix: Array, g: int, inverse: Any, work: Array, out: Array) -> Any:
    """The commonest case, in half the time that the loops take."""
    weight0, weight1 = lanes.load(work, (0, 0)), lanes.load(work, (0, 1))
    out0 = (weight0 * lanes.at(matrix, (0, 0)) + weight1 * lanes.at(matrix, (0, 1))) * inverse + FLOOR
    out1 = (weight0 * lanes.at(matrix, (1, 0)) + weight1 * lanes.at(matrix, (1, 1))) * inverse + FLOOR
    weight0, weight1 = out0 * lanes.load(emitted, (g, 0)), out1 * lanes.load(emitted, (g, 1))
    lanes.store(work, (0, 0), weight0)
    lanes.store(work, (0, 1), weight1)
    lanes.store(out, (g, 0), out0)
    lanes.store(out, (g, 1), out1)
    lanes.store(out, (g, 2), weight0 + weight1)
    return 1.0 / (weight0 + weight1)


@kernel
def sweep(
    emitted: Array,
    matrix: Array,
    spans: Array,
    reset: Array,
    marks: Array,
    forward: bool,
    resume: bool,
    edges: Array,
    work: Array,
    out: Array,
) -> tuple[float, bool]:
    """out[t] = matrix @ normalised(out[t'] * emitted[t']), with t' the row before t in the direction of travel.

    Where `marks` says that there is no such row, out[t] = reset. Row j of the matrix is zero outside spans[j].
    `edges` is (k, 9): the normalised products between the lanes and at both ends. `out` has a further column for the
    normalisers. Returns the sum of their logs (only if going forward), and whether the runs met.
    """
    n_steps, k, _ = emitted.shape
    behind, met = 0 if forward else 1, False
    for run in range(int(resume), WIDTH + int(resume)):
        for j in range(k):
            lanes.store(work, (0, j), lanes.load(edges, (j, behind)))
        inverse = lanes.spread(1.0)
        for step in range(n_steps):
            g = step if forward else n_steps - 1 - step
            comparing = run > 0 and step & 7 == 3
            if comparing:
                for j in range(k):
                    lanes.store(work, (1, j), lanes.load(out, (g, j)))
            mark = int(lanes.at(marks, (g,)))
            if k == 2 and not mark:
                inverse = _step_of_two(emitted, matrix, g, inverse, work, out)
            else:
                inverse = _step(emitted, matrix, spans, reset, mark, g, inverse, work, out)
            if comparing:
                apart = 0
                for j in range(k):
                    old, new = lanes.load(work, (1, j)), lanes.load(out, (g, j))
                    apart |= lanes.bits_above(lanes.maximum(old - new, new - old), MET * new)
                met = apart == 0
                if met:
                    break
        if met:
            break
        for j in range(k):
            lanes.store(edges, (j, 1 - behind), lanes.load(work, (0, j)) * inverse)
    log_total = lanes.spread(0.0)
    for first in range(0, n_steps if forward else 0, 3):  # three normalisers multiply to FLOOR cubed at least
        product = lanes.spread(1.0)
        for g in range(first, min(first + 3, n_steps)):
            product *= lanes.load(out, (g, k))
        log_total += lanes.ln(product)
    return lanes.total(log_total), met


@kernel
def combine(
    emitted: Array, ahead: Array, behind: Array, marks: Array, edges: Array, work: Array, n_rows: int, starts: Array
) -> float:
    """Turn `emitted` into posteriors, and return the expected number of moves that only FLOOR allows.

    `ahead` and `behind`, from the forward and backward sweeps, become the factors whose products over rows, times the
    transition matrix, are the expected moves. `starts`, times the start vector, becomes the expected first states.
    """
    n_steps, k, _ = emitted.shape
    floor_use = lanes.spread(0.0)
    for j in range(k):
        lanes.store(work, (0, j), lanes.load(edges, (j, 0)))
        lanes.store(work, (1, j), 0.0)
    for g in range(n_steps):
        overlap = mass = lanes.spread(0.0)
        for j in range(k):
            future = lanes.load(emitted, (g, j)) * lanes.load(behind, (g, j))
            overlap += future * lanes.load(ahead, (g, j))
            mass += future
        inverse, normaliser = 1.0 / overlap, 1.0 / lanes.load(ahead, (g, k))
        floor_use += mass * inverse
        for j in range(k):
            density, predicted = lanes.load(emitted, (g, j)), lanes.load(ahead, (g, j))
            future = density * inverse * lanes.load(behind, (g, j))
            filtered, posterior = predicted * normaliser * density, predicted * future
            lanes.store(emitted, (g, j), lanes.if_above(posterior, IMPROBABLE, posterior, 0.0))
            lanes.store(behind, (g, j), lanes.if_above(future, FAINT, future, 0.0))
            lanes.store(ahead, (g, j), lanes.load(work, (0, j)))
            lanes.store(work, (0, j), lanes.if_above(filtered, FAINT, filtered, 0.0))
        mark = int(marks[g])
        if mark:
            fresh = lanes.load(LANE_BITS, (mark,))
            real = lanes.load(LANE_BITS, (mark & (1 << (n_rows - g + n_steps - 1) // n_steps) - 1,))
            for j in range(k):
                future = lanes.load(behind, (g, j))
                lanes.store(work, (1, j), lanes.load(work, (1, j)) + real * future)
                lanes.store(behind, (g, j), future - fresh * future)
    for j in range(k):
        starts[j] = lanes.total(lanes.load(work, (1, j)))
    return FLOOR * lanes.total(floor_use)

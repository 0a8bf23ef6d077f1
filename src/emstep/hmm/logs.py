"""The recursions in logs, where nothing underflows: Viterbi's, and sums for the chains that defeat rescaling.

Lanes, edges and marks are as in `scaled`.
"""

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import helper, kernel
from emstep.kernels.lanes import WIDTH

MET = 1e-12  # as in `scaled`; a kernel's cache would not see a change to another module's constant
NEVER = -np.inf


@helper
def _log_sum(tiles: Array, g: int, k: int, summed: bool) -> Array:
    """Of the first k columns; or their largest, unless `summed`."""
    largest = lanes.spread(NEVER)
    for j in range(k):
        largest = lanes.maximum(lanes.load(tiles, (g, j)), largest)
    if not summed:
        return largest
    total = lanes.spread(1e-300)
    for j in range(k):
        total += lanes.exp(lanes.load(tiles, (g, j)) - largest)
    return largest + lanes.ln(total)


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
    summed: bool,
) -> tuple[float, bool]:
    """out[t] = normalised(emitted[t] + the best, or the sum, of matrix + out[t']).

    Returns the normalisers' total, and whether the runs met. A row that no path can reach has the normaliser -inf.
    """
    n_steps, k, _ = emitted.shape
    behind, met = 0 if forward else 1, False
    for run in range(int(resume), WIDTH + int(resume)):
        for j in range(k):
            lanes.store(work, (0, j), lanes.load(edges, (j, behind)))
        for step in range(n_steps):
            g = step if forward else n_steps - 1 - step
            for j0 in range(0, k, 4):
                j1, j2, j3 = min(j0 + 1, k - 1), min(j0 + 2, k - 1), min(j0 + 3, k - 1)
                best0 = best1 = best2 = best3 = lanes.spread(NEVER)
                for i in range(lanes.at(spans, (j0, 0)), lanes.at(spans, (j0, 1))):
                    weight = lanes.load(work, (0, i))
                    best0 = lanes.maximum(best0, weight + lanes.at(matrix, (j0, i)))
                    best1 = lanes.maximum(best1, weight + lanes.at(matrix, (j1, i)))
                    best2 = lanes.maximum(best2, weight + lanes.at(matrix, (j2, i)))
                    best3 = lanes.maximum(best3, weight + lanes.at(matrix, (j3, i)))
                lanes.store(work, (1, j3), best3)
                lanes.store(work, (1, j2), best2)
                lanes.store(work, (1, j1), best1)
                lanes.store(work, (1, j0), best0)
            for j in range(k if summed else 0):
                best, total = lanes.load(work, (1, j)), lanes.spread(1e-300)
                for i in range(lanes.at(spans, (j, 0)), lanes.at(spans, (j, 1))):
                    move = lanes.at(matrix, (j, i))
                    if move > NEVER:
                        total += lanes.exp(lanes.load(work, (0, i)) + move - best)
                lanes.store(work, (1, j), best + lanes.ln(total))
            mark = int(marks[g])
            if mark:
                for lane in range(WIDTH):
                    for j in range(k if mark >> lane & 1 else 0):
                        lanes.put(work, (1, j, lane), lanes.at(reset, (j,)))
            for j in range(k):
                lanes.store(work, (1, j), lanes.load(work, (1, j)) + lanes.load(emitted, (g, j)))
            normaliser, apart = _log_sum(work, 1, k, summed), 0
            lanes.store(out, (g, k), normaliser)
            for j in range(k):
                new = lanes.if_above(normaliser, NEVER, lanes.load(work, (1, j)) - normaliser, 0.0)
                if run > 0:
                    old = lanes.load(out, (g, j))
                    apart |= lanes.bits_above(
                        lanes.maximum(old - new, new - old), MET - 1e-14 * lanes.maximum(old, new)
                    )
                lanes.store(work, (0, j), new)
                lanes.store(out, (g, j), new)
            met = run > 0 and apart == 0
            if met:
                break
        if met:
            break
        for j in range(k):
            lanes.store(edges, (j, 1 - behind), lanes.load(work, (0, j)))
    log_total = lanes.spread(0.0)
    for g in range(n_steps):
        log_total += lanes.load(out, (g, k))
    return lanes.total(log_total), met


@kernel
def combine(
    emitted: Array, ahead: Array, behind: Array, arrivals: Array, moved: Array, edges: Array, work: Array, moves: Array
) -> None:
    """Turn `emitted` into posteriors, and add the expected moves into the rows where `moved` is 1."""
    n_steps, k, _ = emitted.shape
    for j in range(k):
        lanes.store(work, (0, j), lanes.load(edges, (j, 0)))
    for g in range(n_steps):
        for j in range(k):
            # Where the density is 0 this is NaN, which `maximum` passes over and `exp` takes for -inf.
            joint = lanes.load(ahead, (g, j)) - lanes.load(emitted, (g, j)) + lanes.load(behind, (g, j))
            lanes.store(work, (1, j), joint)
        overlap = _log_sum(work, 1, k, k > 0)
        for j in range(k):
            lanes.store(emitted, (g, j), lanes.exp(lanes.load(work, (1, j)) - overlap))
            future = lanes.load(behind, (g, j)) - overlap - lanes.load(ahead, (g, k))
            future = lanes.if_above(lanes.load(moved, (g,)), 0.0, future, NEVER)
            for i in range(k):
                move = lanes.at(arrivals, (j, i))
                if move > NEVER:
                    moves[i, j] += lanes.total(lanes.exp(lanes.load(work, (0, i)) + move + future))
        for j in range(k):
            lanes.store(work, (0, j), lanes.load(ahead, (g, j)))


@helper
def _best_before(best: Array, arrivals: Array, ends: Array, g: int, lane: int, following: int) -> int:
    k = arrivals.shape[1]
    line = k if lanes.at(ends, (g,)) >> lane & 1 else following
    highest, state = NEVER, 0
    for i in range(k):
        score = lanes.at(best, (g, i, lane)) + lanes.at(arrivals, (line, i))
        state += (i - state) * (score > highest)
        highest = score if score > highest else highest
    return state


@kernel
def trace_back(best: Array, arrivals: Array, ends: Array, next_state: int, resume: bool, path: Array) -> bool:
    """Fill in the best path through a block, given the state of the row after it. True if path[0] is unchanged.

    The last line of `arrivals`, all zeros, is for a row with nothing after it. Each lane is first traced as if that
    were so; best paths soon merge, so little of that needs correcting.
    """
    n_steps, k, n_rows = len(best), arrivals.shape[1], len(path)
    for g in range(-1 if resume else n_steps - 1, -1, -1):
        for lane in range(WIDTH):
            row = lane * n_steps + g
            if row < n_rows:
                following = int(lanes.at(path, (row + 1,))) if g + 1 < n_steps and row + 1 < n_rows else k
                lanes.put(path, (row,), _best_before(best, arrivals, ends, g, lane, following))
    first = path[0]
    for lane in range(WIDTH - 1, -1, -1):
        for row in range(min(n_rows, (lane + 1) * n_steps) - 1, lane * n_steps - 1, -1):
            following = int(path[row + 1]) if row + 1 < n_rows else next_state
            state = _best_before(best, arrivals, ends, row - lane * n_steps, lane, following)
            if state == path[row]:
                break
            path[row] = state
    return first == path[0]

"""The kernel behind `Partitioner`: seeds, Lloyd's algorithm and Ward's rule, on tiles.

`work` has four columns for each row: `NEAREST`, its squared distance from its centre; `LABEL`; and two for trials.
Each row of `centres` is a position, and in its last two places a weight and a spare number.
"""

import numpy as np

from emstep.kernels import Array, lanes
from emstep.kernels.jit import helper, kernel

UNASSIGNED = -1
NEAREST, LABEL, TRIAL, BEST = range(4)
MASS, SPARE = -2, -1
FAR = 1e100
ROUNDS_BEFORE_JOINING = 3  # Lloyd's; Ward's rule needs only rough groups


@kernel
def partition(
    plain: Array,
    whitened: Array,
    weights: Array,
    recipes: Array,
    draws: Array,
    k: int,
    work: Array,
    centres: Array,
    costs: Array,
    labels: Array,
) -> None:
    """Fill a row of `labels` for each `Recipe`. `weights` has one column for all, or one for each."""
    for r in range(len(recipes)):
        points, column = whitened if recipes[r, 0] else plain, r % weights.shape[1]
        n_centres, rounds = int(recipes[r, 1]), int(recipes[r, 4])
        _seed(points, weights, column, draws[r], n_centres, int(recipes[r, 2]), recipes[r, 3] > 0, work, centres)
        while True:
            _lloyd(
                points, weights, column, n_centres, ROUNDS_BEFORE_JOINING if n_centres > k else rounds, work, centres
            )
            if n_centres <= k:
                break
            _join(centres, n_centres, k, points.shape[1], costs)
            n_centres = k
        for c in range(n_centres):
            centres[c, SPARE] = UNASSIGNED
            if recipes[r, 5] < 1:
                _keep_core(weights, column, c, recipes[r, 5], work)
        n_seen = 0
        for row in range(labels.shape[1]):
            c = int(lanes.at(work, (row >> 3, LABEL, row & 7)))
            if c >= 0 and centres[c, SPARE] < 0:
                centres[c, SPARE] = n_seen
                n_seen += 1
            lanes.put(labels, (r, row), int(centres[c, SPARE]) if c >= 0 else UNASSIGNED)


@helper
def _distances(points: Array, g: int, centres: Array, c: int) -> lanes.LanesType:
    squares = lanes.spread(0.0)
    for j in range(points.shape[1]):
        gap = lanes.load(points, (g, j)) - lanes.at(centres, (c, j))
        squares += gap * gap
    return squares


@helper
def _weights_in(weights: Array, column: int, work: Array, g: int, c: int) -> lanes.LanesType:
    gap = lanes.load(work, (g, LABEL)) - float(c)
    return lanes.if_above(gap * gap, 0.5, 0.0, lanes.load(weights, (g, column)))


@helper
def _seed(
    points: Array,
    weights: Array,
    column: int,
    draws: Array,
    k: int,
    trials: int,
    apart: bool,
    work: Array,
    centres: Array,
) -> None:
    """Rows as centres: drawn by weight, times squared distance from the earlier centres if `apart`."""
    cap = np.inf if apart else 0.0
    for g in range(len(work)):
        lanes.store(work, (g, BEST), FAR)
    for c in range(k):
        whole = 0.0
        for g in range(len(work)):
            nearest = lanes.load(work, (g, BEST))
            chances = lanes.load(weights, (g, column)) * lanes.if_above(nearest, cap, 1.0, nearest)
            lanes.store(work, (g, NEAREST), nearest)
            lanes.store(work, (g, LABEL), chances)
            whole += lanes.total(chances)
        best, least_cost = 0, np.inf
        for trial in range(trials):
            row = _row_at(work, draws[c, trial] * whole)
            _move_to_row(centres, c, points, row)
            running = lanes.spread(0.0)
            for g in range(len(work)):
                distance, nearest = _distances(points, g, centres, c), lanes.load(work, (g, NEAREST))
                nearest = lanes.if_above(distance, nearest, nearest, distance)
                lanes.store(work, (g, TRIAL), nearest)
                running += nearest * lanes.load(weights, (g, column))
            if lanes.total(running) < (1 - 1e-9) * least_cost:
                best, least_cost = row, lanes.total(running)
                for g in range(len(work)):
                    lanes.store(work, (g, BEST), lanes.load(work, (g, TRIAL)))
        _move_to_row(centres, c, points, best)


@helper
def _row_at(work: Array, total: float) -> int:
    """The row at which the running sum of the chances, which are in place of the labels, reaches `total`."""
    g = lane = 0
    while g + 1 < len(work) and lanes.total(lanes.load(work, (g, LABEL))) < total:
        total -= lanes.total(lanes.load(work, (g, LABEL)))
        g += 1
    while lane < 7 and lanes.at(work, (g, LABEL, lane)) < total:
        total -= lanes.at(work, (g, LABEL, lane))
        lane += 1
    return 8 * g + lane


@helper
def _move_to_row(centres: Array, c: int, points: Array, row: int) -> None:
    for j in range(points.shape[1]):
        lanes.put(centres, (c, j), lanes.at(points, (row >> 3, j, row & 7)))


@helper
def _lloyd(points: Array, weights: Array, column: int, k: int, rounds: int, work: Array, centres: Array) -> None:
    previous_cost = np.inf
    for done in range(rounds + 1):
        running = lanes.spread(0.0)
        for g in range(len(work)):
            nearest, label = lanes.spread(np.inf), lanes.spread(0.0)
            for c in range(k):
                distance, to_beat = _distances(points, g, centres, c), (1 - 1e-6) * nearest  # rounding decides no tie
                label = lanes.if_above(to_beat, distance, float(c), label)
                nearest = lanes.if_above(to_beat, distance, distance, nearest)
            lanes.store(work, (g, NEAREST), nearest)
            lanes.store(work, (g, LABEL), label)
            running += nearest * lanes.load(weights, (g, column))
        cost = lanes.total(running)
        if done == rounds or cost > 0.999 * previous_cost:
            break
        previous_cost = cost
        for c in range(k):
            running = lanes.spread(0.0)
            for g in range(len(work)):
                own = _weights_in(weights, column, work, g, c)
                lanes.store(work, (g, TRIAL), own)
                running += own
            centres[c, MASS] = mass = lanes.total(running) + 1e-300
            for j in range(points.shape[1]):
                running = lanes.spread(0.0)
                for g in range(len(work)):
                    running += lanes.load(work, (g, TRIAL)) * lanes.load(points, (g, j))
                lanes.put(centres, (c, j), lanes.total(running) / mass)


@helper
def _join(centres: Array, n_centres: int, k: int, n_features: int, costs: Array) -> None:
    """Merge the pair that adds the least squared error, until the first k centres are all that is left."""
    kept = gone = -1
    for n in range(n_centres, k, -1):
        least, first, second = np.inf, 0, 1
        for b in range(n):
            for a in range(b):
                if kept < 0 or (a - kept) * (a - gone) * (b - kept) * (b - gone) == 0:  # one of them is new
                    squares = 0.0
                    for j in range(n_features):
                        gap = lanes.at(centres, (a, j)) - lanes.at(centres, (b, j))
                        squares += gap * gap
                    lanes.put(costs, (b, a), squares / (1 / centres[a, MASS] + 1 / centres[b, MASS]))
                if lanes.at(costs, (b, a)) < least:
                    least, first, second = lanes.at(costs, (b, a)), a, b
        kept, gone = first, second
        mass = centres[kept, MASS] + centres[gone, MASS]
        for j in range(n_features):
            centres[kept, j] += (centres[gone, j] - centres[kept, j]) * (centres[gone, MASS] / mass)
            centres[gone, j] = centres[n - 1, j]
        centres[kept, MASS], centres[gone, MASS] = mass, centres[n - 1, MASS]


@helper
def _keep_core(weights: Array, column: int, c: int, share: float, work: Array) -> None:
    """Unassign the rows of group c outside the radius, found by bisection, that holds `share` of the whole weight."""
    whole = farthest = lanes.spread(0.0)
    for g in range(len(work)):
        whole += lanes.load(weights, (g, column))
        farthest = lanes.maximum(lanes.load(work, (g, NEAREST)), farthest)
    wanted, low, high = share * lanes.total(whole), 0.0, lanes.total(farthest)
    for _ in range(40):
        middle, inside = (3 * low + high) / 4, lanes.spread(0.0)  # the radius is usually far below the farthest
        for g in range(len(work)):
            own = _weights_in(weights, column, work, g, c)
            inside += lanes.if_above(lanes.load(work, (g, NEAREST)), middle, 0.0, own)
        low, high = (middle, high) if lanes.total(inside) < 0.999 * wanted else (low, middle)
        if 0.999 * wanted <= lanes.total(inside) < 1.1 * wanted or high < 1.01 * low:
            break
    for g in range(len(work)):
        label = lanes.load(work, (g, LABEL))
        outside = lanes.if_above(lanes.load(work, (g, NEAREST)), high, float(UNASSIGNED), label)
        lanes.store(work, (g, LABEL), lanes.if_above((label - float(c)) * (label - float(c)), 0.5, label, outside))

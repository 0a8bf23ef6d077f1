"""Ways of dividing rows into k groups. No one kind leads to the best optimum on all data, so starts mix them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import cycle
from math import log

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.kernels import lanes
from emstep.kernels.jit import kernel

LLOYD_ROUNDS = 10  # EM does the rest; more rounds only make the starts alike
UNASSIGNED = -1
MOST_MERGED = 900  # groups; the time of Ward's rule grows with their cube


class Partitioner:
    def __init__(self, points: Array, weights: Array, rng: np.random.Generator) -> None:
        """`points` is (rows, features), from `Family.embed`."""
        self.plain, self.weights, self.rng = np.ascontiguousarray(points.T), weights, rng

    @cached_property
    def whitened(self) -> Array:
        """Clusters that lie side by side along a strong correlation separate only in these coordinates."""
        if len(self.plain) > min(200, len(self.weights) // 2):
            return self.plain
        variances, axes = np.linalg.eigh((self.plain * self.weights) @ self.plain.T / self.weights.sum())
        kept = variances > 1e-12 * variances[-1]
        return (axes[:, kept] / np.sqrt(variances[kept])).T @ self.plain if kept.any() else self.plain

    def partitions(self, k: int, kind: str = "mixed") -> Iterator[Array]:
        """Labels from 0 to k - 1, or `UNASSIGNED`, without end. The other kinds are scikit-learn's `init_params`."""
        kinds = {
            "mixed": [
                lambda: self.merged(self.plain, k),
                lambda: self.k_means(self.plain, k),
                lambda: self.k_means(self.whitened, k),
                lambda: self.random_centres(self.whitened, k),
                lambda: self.k_means(self.plain, k, trials=1),
                lambda: self.neighbourhoods(self.plain, k),
                lambda: self.merged(self.whitened, k),
                lambda: self.random_centres(self.plain, k),
                lambda: self.neighbourhoods(self.whitened, k),
            ],
            "kmeans": [lambda: self.k_means(self.plain, k)],
            "k-means++": [lambda: self.k_means(self.plain, k, rounds=0)],
            "random_from_data": [lambda: self.random_centres(self.plain, k)],
            "random": [lambda: self.rng.integers(k, size=len(self.weights))],
        }
        if kind not in kinds:
            raise InputError(f"the kind of start must be one of {', '.join(kinds)}, not {kind!r}")
        return (make() for make in cycle(kinds[kind]))

    def k_means(self, points: Array, k: int, trials: int = 0, rounds: int = LLOYD_ROUNDS) -> Array:
        """Greedy k-means++ seeds (Arthur & Vassilvitskii 2007), then Lloyd's algorithm."""
        return self._cluster(points, self.weights, k, trials or 2 + int(log(k)), True, rounds)[0]

    def merged(self, points: Array, k: int) -> Array:
        """Three times too many groups, joined by Ward's rule. With large k, k-means alone misses some cluster."""
        if not 3 * k <= min(MOST_MERGED, len(self.weights)):
            return self.k_means(points, k)
        labels, work, centres = self._cluster(points, self.weights, 3 * k, 2, True, 3)
        _join(centres, k)
        _lloyd(points, self.weights, LLOYD_ROUNDS, centres[:k], work, labels)
        return labels

    def random_centres(self, points: Array, k: int) -> Array:
        return self._cluster(points, self.weights, k, 1, False, 0)[0]

    def neighbourhoods(self, points: Array, k: int) -> Array:
        """Only the rows nearest each random centre, which lets small and nested clusters take hold."""
        labels, (distances, *_), _ = self._cluster(points, self.weights, k, 1, False, 0)
        order = np.lexsort((distances, labels))
        rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
        labels[order[rank >= max(len(points) + 3, len(labels) // (4 * k))]] = UNASSIGNED
        return labels

    def halves(self, weights: Array) -> Array:
        """A division in two of one component's rows: side by side, or a dense core and what surrounds it."""
        points = self.plain if self.rng.random() < 0.5 else self.whitened
        if self.rng.random() < 2 / 3:
            return self._cluster(points, weights, 2, 2, True, 3)[0]
        distances = self._cluster(points, weights, 1, 2, False, 0)[1][0]
        order = distances.argsort()
        return distances <= distances[order[np.searchsorted(weights[order].cumsum(), weights.sum() / 3)]]

    def _cluster(
        self, points: Array, weights: Array, k: int, trials: int, apart: bool, rounds: int
    ) -> tuple[Array, Array, Array]:
        """Labels; work space that begins with each row's squared distance; centres, each followed by its weight."""
        labels, work = np.zeros(len(weights), np.intp), np.empty((3, len(weights)))
        centres = np.zeros((k, len(points) + 1))
        _seed(points, weights, self.rng.random((k, trials)), apart, centres, work)
        _lloyd(points, weights, rounds, centres, work, labels)
        return labels, work, centres


def _join(centres: Array, k: int) -> None:
    """Merge the pair that adds the least squared error until the first k centres are all that is left."""
    positions, masses = centres[:, :-1], centres[:, -1] + 1e-300

    def costs_from(c: int, n: int) -> Array:
        gaps = positions[:n] - positions[c]
        row = np.einsum("ij,ij->i", gaps, gaps) * masses[:n] * (masses[c] / (masses[:n] + masses[c]))
        row[c] = np.inf
        return row

    costs = np.array([costs_from(c, len(centres)) for c in range(len(centres))])
    for last in range(len(centres) - 1, k - 1, -1):
        kept, gone = sorted(divmod(int(costs[: last + 1, : last + 1].argmin()), last + 1))
        masses[kept] += masses[gone]
        positions[kept] += (positions[gone] - positions[kept]) * (masses[gone] / masses[kept])
        positions[gone], masses[gone] = positions[last], masses[last]
        for c in (kept, gone) if gone < last else (kept,):
            costs[c, :last] = costs[:last, c] = costs_from(c, last)


@kernel
def _distances(points: Array, centres: Array, c: int, work: Array) -> None:
    """Squared distances from centre c, into work[1]."""
    for row in range(points.shape[1]):
        lanes.put(work, (1, row), 0.0)
    for j in range(len(points)):
        centre = centres[c, j]
        for row in range(points.shape[1]):
            gap = lanes.at(points, (j, row)) - centre
            lanes.put(work, (1, row), lanes.at(work, (1, row)) + gap * gap)


@kernel
def _seed(points: Array, weights: Array, draws: Array, apart: bool, centres: Array, work: Array) -> None:
    """Rows as centres: drawn by weight, times squared distance from the earlier centres if `apart`."""
    f, n = points.shape
    for row in range(n):
        work[0, row] = 1e100
    for c in range(len(centres)):
        running = 0.0
        for row in range(n):
            nearest = lanes.at(work, (0, row))
            running += lanes.at(weights, (row,)) * (nearest if apart else min(nearest * 1e100, 1.0))
            lanes.put(work, (2, row), running)
        best, least_cost = 0, np.inf
        for trial in range(draws.shape[1] + 1):
            chosen = best
            if trial < draws.shape[1]:
                chosen, below = 0, draws[c, trial] * running
                for row in range(n - 1):
                    chosen += lanes.at(work, (2, row)) <= below
            for j in range(f):
                centres[c, j] = points[j, chosen]
            _distances(points, centres, c, work)
            cost = 0.0
            for row in range(n):
                cost += lanes.at(weights, (row,)) * min(lanes.at(work, (0, row)), lanes.at(work, (1, row)))
            if cost < least_cost:
                best, least_cost = chosen, cost
        for row in range(n):
            lanes.put(work, (0, row), min(lanes.at(work, (0, row)), lanes.at(work, (1, row))))


@kernel
def _lloyd(points: Array, weights: Array, rounds: int, centres: Array, work: Array, labels: Array) -> None:
    f, n = points.shape
    previous_cost = np.inf
    for done in range(rounds + 1):
        for c in range(len(centres)):
            _distances(points, centres, c, work)
            for row in range(n):
                distance, nearest = lanes.at(work, (1, row)), lanes.at(work, (0, row))
                nearer = (distance < (1 - 1e-6) * nearest) | (c == 0)  # rounding must not decide a tie
                lanes.put(work, (0, row), distance if nearer else nearest)
                lanes.put(labels, (row,), c if nearer else lanes.at(labels, (row,)))
        cost = 0.0
        for row in range(n):
            cost += lanes.at(weights, (row,)) * lanes.at(work, (0, row))
        if done == rounds or cost > 0.999 * previous_cost:
            break
        previous_cost = cost
        for c in range(len(centres)):
            for j in range(f + 1):
                centres[c, j] = 0.0
        for row in range(n):
            c, weight = lanes.at(labels, (row,)), lanes.at(weights, (row,))
            for j in range(f + 1):
                term = weight * lanes.at(points, (j, row)) if j < f else weight
                lanes.put(centres, (c, j), lanes.at(centres, (c, j)) + term)
        for c in range(len(centres)):
            for j in range(f):
                centres[c, j] /= max(centres[c, f], 1e-300)

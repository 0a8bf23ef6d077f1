"""Starting parameters, from guesses at which rows belong to which state.

Clustering single rows suits states that lie apart. In a genome every state emits every letter, and states differ only
over long stretches, so windows of many widths are clustered too and the transitions begin sticky.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count, cycle
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.families import Family
from emstep.hmm.series import Series
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.latent.partitions import UNASSIGNED, Partitioner
from emstep.latent.starts import Starter

MOST_WINDOWS = 2048  # clustered for one start; more take longer and give the same centres
GOLDEN = 0.618034  # multiples of it, less their whole part, fill the unit interval evenly

HmmStart = tuple[Array, Any]
"""Transitions and emissions."""


class HmmStarter:
    def __init__(self, family: Family, series: Series, k: int, rng: np.random.Generator) -> None:
        self.family, self.series, self.k, self.rng = family, series, k, rng
        self.codes = np.arange(len(series)) if series.codes is None else series.codes.astype(np.intp)
        self.values = Starter(family, series.values, series.tally(), k, rng)
        self.few_values = family.discrete and np.count_nonzero(self.values.weights) <= 4 * k + 20
        self._widths = (self._width((0.7 + turn * GOLDEN) % 1) for turn in count())

    def starts(self, one_way: bool) -> Iterator[HmmStart]:
        """`one_way` says that the given transitions have zeros, as those of a left-to-right model do."""
        if self.k == 1:
            return iter([self._from_labels(np.zeros(len(self.series), np.intp))])
        partitions = self.values.partitioner.partitions(self.k)

        def by_value() -> HmmStart:
            return self._from_labels(next(partitions)[self.codes])

        def by_value_and_sticky() -> HmmStart:
            return self._sticky(self.rng.choice([5, 20])), by_value()[1]

        def by_window() -> HmmStart:
            return self._from_labels(self._window_labels(next(self._widths), self.k))

        def at_random() -> HmmStart:
            chances = self.rng.dirichlet(np.ones(self.k), self.k if not self.few_values else len(self.series.values))
            memberships = chances if self.few_values else chances[next(partitions)]
            blend = self.rng.choice([0, 0.8])
            transitions = blend * np.eye(self.k) + (1 - blend) * self.rng.dirichlet(np.ones(self.k), self.k)
            return transitions, self._emissions(memberships)

        def in_order() -> HmmStart:
            lengths = np.diff(self.series.offsets)
            positions = np.arange(len(self.series)) - self.series.offsets[:-1].repeat(lengths)
            return self._from_labels(positions * self.k // lengths.repeat(lengths))

        if self.few_values:
            kinds = [by_window, at_random, by_window, by_value_and_sticky, at_random, by_window, by_value, at_random]
        else:
            kinds = [by_value, by_window, by_value_and_sticky, by_value, by_window, by_value_and_sticky, at_random]
        return (kind() for kind in cycle([in_order, *kinds] if one_way else [*kinds, *kinds, in_order]))

    def around(self, emissions: Any) -> Iterator[HmmStart]:
        """Each row goes to the given state that suits it best; that settles the parameters not given."""
        memberships, _ = self.values.memberships(np.full(self.k, 1 / self.k), emissions)
        counted, emissions = self._from_labels(memberships.argmax(1)[self.codes])
        yield (counted + self._sticky(10)) / 2, emissions
        yield counted, emissions
        for width in self._widths:
            yield self._sticky(2 * width), emissions

    def revisions(self, posterior: Array, n_moves: int) -> Iterator[HmmStart]:
        """Merge two states that emit alike and split another, by value or by window."""
        counts = posterior.sum(0) + 1e-9
        centres = self._by_value(posterior).T @ self._features / counts[:, None]
        first, second = np.triu_indices(self.k, 1)
        distances = np.square(centres).sum(1) - centres @ centres.T
        costs = (distances + distances.T)[first, second] / (1 / counts[first] + 1 / counts[second])
        pairs = np.argsort(costs)
        for move in range(n_moves):
            pair = pairs[min(self.rng.geometric(1 / (1 + move / 2)), len(pairs)) - 1]
            memberships, kept, vacant = posterior.copy(), first[pair], second[pair]
            memberships[:, kept] += memberships[:, vacant]
            sizes = np.sqrt(counts + counts[vacant] * (np.arange(self.k) == kept)) * (np.arange(self.k) != vacant)
            divided = self.rng.choice(self.k, p=sizes / sizes.sum())
            whole = memberships[:, divided].copy()
            half = self._halves(whole, by_window=move % (2 if self.few_values else 3) == 1)
            memberships[:, divided], memberships[:, vacant] = whole * half, whole * (1 - half)
            yield self._from_memberships(memberships)

    def _halves(self, weights: Array, by_window: bool) -> Array:
        if by_window:
            labels = self._window_labels(next(self._widths), 2, weights)
            return np.where(labels == UNASSIGNED, 0.5, 0.02 + 0.96 * labels)
        by_value = np.bincount(self.codes, weights, len(self.series.values)) + 1e-12
        if self.few_values:
            return self.rng.uniform(0.05, 0.95, len(by_value))[self.codes]
        return self.values.partitioner.halves(by_value)[self.codes]

    @cached_property
    def _features(self) -> Array:
        """Of each value: its place and, if continuous, its distance from the middle, since regimes differ in spread."""
        points = self.values.partitioner.plain.T
        return np.ascontiguousarray(points if self.family.discrete else np.hstack([points, np.abs(points)]))

    def _width(self, share: float) -> int:
        """From 2 rows up to a width that still leaves several windows to each state, evenly on a log scale."""
        longest = min(len(self.series) / (8 * self.k), np.diff(self.series.offsets).max())
        return round(2 * max(1, longest / 2) ** share)

    def _window_labels(self, width: int, k: int, weights: Array | None = None) -> Array:
        n_rows = min(len(self.series), width * MOST_WINDOWS)
        first = self.rng.integers(len(self.series) - n_rows + 1)
        rows = slice(first, first + n_rows)
        sums = np.zeros((-(-n_rows // width), self._features.shape[1] + 1))
        _sum_windows(
            self._features, self.codes[rows], np.ones(n_rows) if weights is None else weights[rows], width, sums
        )
        masses = sums[:, -1] + 1e-12
        partitioner = Partitioner(sums[:, :-1] / masses[:, None], masses, self.rng)
        labels = np.full(len(self.series), UNASSIGNED)
        labels[rows] = partitioner.k_means(partitioner.plain, k, trials=1).repeat(width)[:n_rows]
        return labels

    def _sticky(self, dwell: float) -> Array:
        return (1 - 1 / dwell) * np.eye(self.k) + 1 / (dwell * self.k)

    def _from_labels(self, labels: Array) -> HmmStart:
        shifted, n = labels + 1, self.k + 1  # 0 stands for UNASSIGNED
        moves = np.bincount(shifted[:-1] * n + shifted[1:], minlength=n * n).reshape(n, n)[1:, 1:]
        by_value = np.bincount(self.codes * n + shifted, minlength=len(self.series.values) * n).reshape(-1, n)[:, 1:]
        return self._from_counts(moves, by_value)

    def _from_memberships(self, memberships: Array) -> HmmStart:
        return self._from_counts(memberships[:-1].T @ memberships[1:], self._by_value(memberships))

    def _by_value(self, memberships: Array) -> Array:
        if self.series.codes is None:
            return memberships
        return np.column_stack([np.bincount(self.codes, own, len(self.series.values)) for own in memberships.T])

    def _from_counts(self, moves: Array, by_value: Array) -> HmmStart:
        moves = moves + 2 / self.k
        return moves / moves.sum(1, keepdims=True), self._emissions(
            by_value / np.maximum(self.values.weights, 1)[:, None]
        )

    @cached_property
    def _emissions(self) -> Callable[[Array], Any]:
        """From each value's memberships."""
        # A starter blends in about one of its rows, and each of these stands for many.
        repeats = max(1, len(self.series) / len(self.series.values) / 10)
        return lambda memberships: self.values.from_memberships(repeats * memberships)[1]


@kernel
def _sum_windows(features: Array, codes: Array, weights: Array, width: int, sums: Array) -> None:
    """The weighted features of each window's rows, and last their weight."""
    f = features.shape[1]
    for window in range(len(sums)):
        for j in range(f + 1):
            total = 0.0
            for row in range(window * width, min((window + 1) * width, len(codes))):
                feature = lanes.at(features, (lanes.at(codes, (row,)), j)) if j < f else 1.0
                total += lanes.at(weights, (row,)) * feature
            sums[window, j] = total

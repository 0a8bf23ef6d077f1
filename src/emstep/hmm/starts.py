"""Starting parameters, from guesses at which rows belong to which state.

Clustering single rows suits states that lie apart. In a genome every state emits every letter, and states differ only
over long stretches, so windows of many widths are clustered too and the transitions begin sticky.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import count, cycle, islice
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.families import Family
from emstep.hmm.series import Series
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.tiles import to_tiles
from emstep.latent.partitions import UNASSIGNED, Partitioner, Recipe
from emstep.latent.starts import Starter

MOST_WINDOWS = 2048  # clustered for one start; more take longer and give the same centres
MEMBERSHIPS_AT_ONCE = 1 << 18  # starts x rows x states: more leave the cache, and fewer spend more time in Python
N_NARROW = 2  # of a round's splits take a small band of values, where a rare state may hide; the others take halves
GOLDEN = 0.618034  # multiples of it, less their whole part, fill the unit interval evenly

BY_VALUE, STICKY, BY_WINDOW, AT_RANDOM, IN_ORDER = range(5)
KINDS = [BY_VALUE, BY_WINDOW, STICKY, BY_VALUE, BY_WINDOW, STICKY, AT_RANDOM]
KINDS_FOR_FEW_VALUES = [BY_WINDOW, AT_RANDOM, BY_WINDOW, STICKY, AT_RANDOM, BY_WINDOW, BY_VALUE, AT_RANDOM]

HmmStart = tuple[Array, Any]
"""Transitions and emissions."""


class HmmStarter:
    """Makes several starts at a time: arrays of labels, memberships and counts have the start as their first axis."""

    def __init__(self, family: Family, series: Series, k: int, rng: np.random.Generator, narrowest: int = 2) -> None:
        """With `narrowest` above 2, only windows of at least that many rows are clustered, and no single rows."""
        self.narrowest = narrowest
        self.family, self.series, self.k, self.rng = family, series, k, rng
        self.codes = np.arange(len(series)) if series.codes is None else series.codes.astype(np.intp)
        self.values = Starter(family, series.values, series.tally(), k, rng)
        self.few_values = family.discrete and np.count_nonzero(self.values.weights) <= 4 * k + 20
        self._most_at_once = max(1, MEMBERSHIPS_AT_ONCE // (k * len(series)))
        self._widths = (self._width((0.7 + turn * GOLDEN) % 1) for turn in count())
        self._windows: dict[int, tuple[slice, Partitioner]] = {}

    def starts(self, one_way: bool, at_once: int) -> Iterator[HmmStart]:
        """`one_way` says that the given transitions have zeros, as those of a left-to-right model do."""
        k, usual = self.k, KINDS_FOR_FEW_VALUES if self.few_values else KINDS
        usual = [BY_WINDOW] if self.narrowest > 2 else usual
        if k == 1:
            yield from self._from_counts(*self._count(np.zeros((1, len(self.series)), np.intp)))
            return
        order, partitioner = (
            cycle([IN_ORDER, *usual] if one_way else [*usual, *usual, IN_ORDER]),
            self.values.partitioner,
        )
        recipes = cycle(partitioner.recipes(k, "mixed"))
        while True:
            kinds = np.array(list(islice(order, min(at_once, self._most_at_once))))
            labels = np.empty((len(kinds), len(self.series)), np.intp)
            if n_by_value := int((by_value := (kinds != BY_WINDOW) & (kinds != IN_ORDER)).sum()):
                labels[by_value] = partitioner.divide(k, list(islice(recipes, n_by_value))).take(self.codes, axis=1)
            for place in np.flatnonzero(kinds == BY_WINDOW):
                labels[place] = self._window_labels(next(self._widths), k)
            labels[kinds == IN_ORDER] = self._in_order
            moves, counts = self._count(labels)
            sticky, at_random = np.flatnonzero(kinds == STICKY), np.flatnonzero(kinds == AT_RANDOM)
            moves[sticky] = self._sticky(5 + 15 * (self.rng.random((len(sticky), 1, 1)) < 0.5))
            blend = 0.8 * (self.rng.random((len(at_random), 1, 1)) < 0.5)
            moves[at_random] = blend * np.eye(k) + (1 - blend) * self._random_shares(len(at_random), k)
            if self.few_values:
                counts[at_random] = self._random_shares(*counts[at_random].shape[:2]) * self.values.weights[:, None]
            else:
                counts[at_random] = counts[at_random] @ self._random_shares(len(at_random), k)
            yield from self._from_counts(moves, counts)

    def around(self, emissions: Any) -> Iterator[HmmStart]:
        """Each row goes to the given state that suits it best; that settles the parameters not given."""
        memberships, _ = self.values.memberships(np.full(self.k, 1 / self.k), emissions)
        ((counted, emissions),) = self._from_counts(*self._count(memberships.argmax(1)[None, self.codes]))
        yield (counted + self._sticky(10)) / 2, emissions
        yield counted, emissions
        for width in self._widths:
            yield self._sticky(2 * width), emissions

    def revisions(self, posterior: Array, n_moves: int) -> Iterator[HmmStart]:
        """Merge two states that emit alike and split another, by value or by window."""
        sizes = posterior.sum(0) + 1e-9
        pairs, misfits = (
            self._alike_pairs(posterior, sizes),
            self._misfits(posterior) if self.k > 3 else np.ones(self.k),
        )
        for first in range(0, n_moves, self._most_at_once):
            turns = np.arange(first, min(first + self._most_at_once, n_moves))
            ranks, each = self.rng.geometric(1 / (1 + turns % 8 / 2)), np.arange(len(turns))
            kept, vacant = pairs[:, np.minimum(ranks, pairs.shape[1]) - 1]
            memberships, merged = np.tile(posterior.T, (len(turns), 1, 1)), np.tile(sizes, (len(turns), 1))
            memberships[each, kept] += memberships[each, vacant]
            merged[each, kept] += sizes[vacant]
            merged[each, vacant] = 0
            ends = np.where(turns[:, None] % 4 < 2, (merged > 0) * misfits, np.sqrt(merged)).cumsum(1)
            divided = (ends <= self.rng.random((len(turns), 1)) * ends[:, -1:]).sum(1)
            whole = memberships[each, divided]
            half = whole * self._halves(
                whole, by_window=(turns % (2 if self.few_values else 3) == 1) | (self.narrowest > 2)
            )
            memberships[each, divided], memberships[each, vacant] = half, whole - half
            moves = memberships[:, :, :-1] @ memberships[:, :, 1:].transpose(0, 2, 1)
            yield from self._from_counts(self._smoothed(moves), self._by_value(memberships).transpose(0, 2, 1))

    def _alike_pairs(self, posterior: Array, sizes: Array) -> Array:
        """(2, pairs) of states, in order of Ward's cost of merging them."""
        centres = self._by_value(posterior.T) @ self._features / sizes[:, None]
        pairs = np.array(np.nonzero(np.arange(self.k)[:, None] < np.arange(self.k)))
        distances = np.square(centres).sum(1) - centres @ centres.T
        return pairs[:, np.argsort((distances + distances.T)[*pairs] / (1 / sizes[pairs]).sum(0))]

    def _misfits(self, posterior: Array) -> Array:
        """Box and Pierce's statistic at lag 1 within each state. It is large for one that stands for two."""
        stays, features = (posterior[:-1] * posterior[1:]).T, self._features.take(self.codes, axis=0)
        counts, earlier, later = stays.sum(1, keepdims=True) + 1e-9, features[:-1], features[1:]
        means = stays @ earlier / counts
        covariances = stays @ (earlier * later) / counts - means * (stays @ later) / counts
        correlations = covariances / (stays @ np.square(earlier) / counts - np.square(means) + 1e-6)
        return 1e-3 + (counts * np.square(correlations.clip(0, 1))).sum(1)

    def _halves(self, weights: Array, by_window: Array) -> Array:
        """Each row's share in one of the two parts into which each line of `weights` is split."""
        shares, n_values = np.empty(weights.shape), len(self.series.values)
        for place in np.flatnonzero(by_window):
            labels = self._window_labels(next(self._widths), 2, weights[place])
            shares[place] = np.array([0.02, 0.98, 0.5]).take(labels)  # the last is for UNASSIGNED
        if self.few_values:
            shares[~by_window] = self.rng.uniform(0.05, 0.95, ((~by_window).sum(), n_values)).take(self.codes, axis=1)
        elif not by_window.all():
            tiles = to_tiles(self._by_value(weights[~by_window]).T + 1e-12, padding=0)
            shares[~by_window] = self.values.partitioner.halves(tiles).take(self.codes, axis=1)
            if tiles.shape[1] > N_NARROW:
                recipes = [Recipe(False, 1, 1, False, 0, core) for core in self.rng.uniform(0.03, 0.2, N_NARROW)]
                narrow = self.values.partitioner.divide(2, recipes, np.ascontiguousarray(tiles[:, -N_NARROW:])) == 0
                shares[np.flatnonzero(~by_window)[-N_NARROW:]] = narrow.take(self.codes, axis=1)
        return shares

    @cached_property
    def _features(self) -> Array:
        """Of each value: its place and, if continuous, its distance from the middle, since regimes differ in spread."""
        points = self.values.partitioner.plain.T
        return np.ascontiguousarray(points if self.family.discrete else np.hstack([points, np.abs(points)]))

    @cached_property
    def _lengths(self) -> Array:
        return np.diff(self.series.offsets)

    @cached_property
    def _longest_window(self) -> float:
        return min(len(self.series) / (8 * self.k), self._lengths.max())

    @cached_property
    def _in_order(self) -> Array:
        """Labels that cut each sequence into k equal stretches."""
        positions = np.arange(len(self.series)) - self.series.offsets[:-1].repeat(self._lengths)
        return positions * self.k // self._lengths.repeat(self._lengths)

    def _width(self, share: float) -> int:
        """From the narrowest up to a width that still leaves several windows to each state, evenly on a log scale."""
        return round(self.narrowest * max(1, self._longest_window / self.narrowest) ** share)

    def _window_labels(self, width: int, k: int, weights: Array | None = None) -> Array:
        if weights is not None or width * MOST_WINDOWS < len(self.series):
            rows, partitioner = self._window_means(width, weights)
        else:
            rows, partitioner = self._windows[width] = self._windows.get(width) or self._window_means(width, None)
        labels = np.full(len(self.series), UNASSIGNED)
        labels[rows] = partitioner.divide(k, [Recipe(False, k, 1)])[0].repeat(width)[: rows.stop - rows.start]
        return labels

    def _window_means(self, width: int, weights: Array | None) -> tuple[slice, Partitioner]:
        n_rows = min(len(self.series), width * MOST_WINDOWS)
        first = int(self.rng.random() * (len(self.series) - n_rows + 1))
        rows, sums = slice(first, first + n_rows), np.zeros((-(-n_rows // width), self._features.shape[1] + 1))
        _sum_windows(
            self._features, self.codes[rows], np.ones(n_rows) if weights is None else weights[rows], width, sums
        )
        masses = sums[:, -1] + 1e-12
        return rows, Partitioner(sums[:, :-1] / masses[:, None], masses, self.rng)

    def _sticky(self, dwell: Any) -> Array:
        return (1 - 1 / dwell) * np.eye(self.k) + 1 / (dwell * self.k)

    def _random_shares(self, *shape: int) -> Array:
        """Uniform draws of k probabilities."""
        draws = self.rng.standard_exponential((*shape, self.k))
        return draws / draws.sum(-1, keepdims=True)

    def _count(self, labels: Array) -> tuple[Array, Array]:
        """The transitions, and (starts, values, k) counts of rows."""
        n_starts, n_values, n = len(labels), len(self.series.values), self.k + 1
        shifted, each = labels + 1, np.arange(n_starts)[:, None]  # 0 stands for UNASSIGNED
        moves = np.bincount(((each * n + shifted[:, :-1]) * n + shifted[:, 1:]).ravel(), minlength=n_starts * n * n)
        counts = np.bincount(((each * n_values + self.codes) * n + shifted).ravel(), minlength=n_starts * n_values * n)
        return self._smoothed(moves.reshape(-1, n, n)[:, 1:, 1:]), counts.reshape(n_starts, -1, n)[:, :, 1:].astype(
            float
        )

    def _smoothed(self, moves: Array) -> Array:
        moves = moves + 2 / self.k
        return moves / moves.sum(-1, keepdims=True)

    def _by_value(self, by_row: Array) -> Array:
        """Sums along the last axis."""
        if self.series.codes is None:
            return by_row
        lines = by_row.reshape(-1, len(self.codes))
        return np.reshape(
            [np.bincount(self.codes, own, len(self.series.values)) for own in lines], (*by_row.shape[:-1], -1)
        )

    def _from_counts(self, transitions: Array, counts: Array) -> list[HmmStart]:
        # A starter blends in about one of its rows, and each of these stands for many.
        scales = max(1, len(self.series) / len(self.series.values) / 10) / np.maximum(self.values.weights, 1)
        memberships = counts.transpose(1, 0, 2).reshape(len(scales), -1) * scales[:, None]
        starts = self.values.from_tiles(to_tiles(memberships))
        return [(own, emissions) for own, (_, emissions) in zip(transitions, starts, strict=True)]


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

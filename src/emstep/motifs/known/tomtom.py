"""Comparing a motif with every motif of a database (Gupta et al. 2007), by the complete score of Tanaka et al. (2011).

Two columns score the median distance of the query's column from all target columns, less their own Euclidean distance.
Columns that overhang score 0. A p-value is the chance of so good an alignment, at any offset and on either strand, if
the target's columns were drawn from all those of the database.
"""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import helper, kernel
from emstep.kernels.lanes import WIDTH

GRID = 62  # points of the null across the range of distances; its cost grows as the square. Scores have twice as many
FINE = 4  # parts of a score's point in which medians are found
BLOCK = 1024  # target columns, which stay in the first-level cache for all of a query's
MOST_SAMPLED = 4000  # target columns that the null is taken from; more change no p-value by over a few percent
LONGEST_SUM = 3720  # points of a whole alignment: the grid is coarser where both motifs are over 60 columns wide


class Alignments(NamedTuple):
    """One query's best alignment with each target."""

    p_value: Array
    offset: Array
    """The target's column, from 0, under the query's first; with `reverse`, in the target's reverse complement."""
    reverse: Array


class TargetColumns:
    """A database laid out for comparison: targets of one width side by side, so that they are scored together."""

    def __init__(self, matrices: Sequence[Array], both_strands: bool) -> None:
        self.n_strands = 1 + both_strands
        widths = np.array([len(matrix) for matrix in matrices])
        self.widths, counts = np.unique(widths, return_counts=True)
        self.counts, groups, blocks = (
            counts * self.n_strands,
            np.split(np.argsort(widths, kind="stable"), counts.cumsum()[:-1]),
            [],
        )
        self.places = np.empty((self.n_strands, len(matrices)), np.int64)
        for group, first in zip(groups, self.counts.cumsum() - self.counts, strict=True):
            stacked = np.array([matrices[k] for k in group.tolist()], np.float32)
            stacked = np.concatenate([stacked, stacked[:, ::-1, ::-1]][: self.n_strands])
            self.places[:, group] = first + np.arange(len(stacked)).reshape(self.n_strands, -1)
            blocks.append(stacked.T.reshape(stacked.shape[2], -1))
        self.columns = np.concatenate(blocks, axis=1)
        """(letters, all columns): by width, then by column, then by target."""
        self.target_widths = widths
        # Evenly spaced along any direction, they stand for all better than a random sample would.
        order = np.argsort(np.arange(len(self.columns), dtype=np.float32) @ self.columns)
        self.sample = np.ascontiguousarray(self.columns[:, order[:: -(-len(order) // MOST_SAMPLED)]])

    def align(self, query: Array) -> Alignments:
        longest, n_columns = min(len(query), int(self.widths[-1])), self.columns.shape[1]
        grid, best = max(min(GRID, LONGEST_SUM // longest), 10), np.empty(self.counts.sum(), np.int32)
        scores, masses = np.empty((len(query), n_columns), np.int8), np.zeros((len(query), grid + 3))
        tops = _score_columns(query.astype(np.float32), self.columns, self.sample, scores, masses)
        _best_offsets(scores, self.widths, self.counts, best)
        edges, inner = np.zeros((2, longest + 1, min(tops.sum(), longest * tops.max()) + 2))
        _null_tails(masses, tops, edges, inner)
        found = Alignments(*(np.empty(len(self.target_widths), kind) for kind in (float, np.int64, bool)))
        _p_values(best, self.places, self.target_widths - len(query), len(query), edges, inner, *found)
        return found


@helper
def _distances(column: Array, columns: Array, first: int, out: Array) -> None:
    """Squared, from `column` to as many of `columns` as `out` holds. Alphabets have a multiple of four letters."""
    for k in range(0, len(column), 4):
        a, b, c, d = columns[k, first:], columns[k + 1, first:], columns[k + 2, first:], columns[k + 3, first:]
        for_a, for_b, for_c, for_d = column[k], column[k + 1], column[k + 2], column[k + 3]
        for j in range(len(out)):
            p, q, r, s = a[j] - for_a, b[j] - for_b, c[j] - for_c, d[j] - for_d
            out[j] = p * p + q * q + r * r + s * s + (out[j] if k else np.float32(0))


@kernel
def _score_columns(query: Array, columns: Array, sample: Array, scores: Array, masses: Array) -> Array:
    """Returns each query column's top score, and fills `masses` with the chance of falling short of it by so much.

    Both are in the null's points, each of which is two of those of `scores`.
    """
    scale, tops = np.float32(2 * (masses.shape[1] - 3) / sqrt(2)), np.empty(len(query), np.int64)
    squares, shifts = np.empty(max(BLOCK, sample.shape[1]), np.float32), np.empty(len(query), np.float32)
    bins = np.empty(sample.shape[1], np.uint32)
    for c in range(len(query)):
        _distances(query[c], sample, 0, squares[: len(bins)])
        for j in range(len(bins)):
            bins[j] = np.int32(np.sqrt(squares[j]) * scale * np.float32(FINE))
        counts, middle, n_below = np.zeros(2 * FINE * masses.shape[1], np.int32), -1, 0
        for j in range(len(bins)):
            counts[bins[j]] += 1
        while 2 * n_below < len(bins):
            middle += 1
            n_below += counts[middle]
        median = (middle + 0.5) / FINE
        shifts[c], tops[c] = median + 128.5, int(median / 2 + 1.25)
        for point in range(len(counts)):
            if counts[point]:  # an odd shortfall is shared between the two points beside it
                shortfall = 2 * tops[c] - (middle + FINE // 2 - point) // FINE
                masses[c, shortfall >> 1] += 0.5 * counts[point] / len(bins)
                masses[c, (shortfall + 1) >> 1] += 0.5 * counts[point] / len(bins)
        masses[c, 0] = max(masses[c, 0], 0.1 / columns.shape[1])  # so that no score is impossible
    for first in range(0, columns.shape[1], BLOCK):
        out = squares[: min(BLOCK, columns.shape[1] - first)]
        for c in range(len(query)):
            _distances(query[c], columns, first, out)
            row, shift = scores[c, first:], shifts[c]
            for j in range(len(out)):
                row[j] = np.int32(shift - np.sqrt(out[j]) * scale) - 128
    return tops


@kernel
def _best_offsets(scores: Array, widths: Array, counts: Array, best: Array) -> None:
    """Each of `best` is a target's top score times 2^14, plus 8191 less the offset."""
    first_column, first_target, totals = 0, 0, np.empty(counts.max(), np.int32)
    for group in range(len(widths)):
        width, n = widths[group], counts[group]
        leading = best[first_target : first_target + n]
        for k in range(n):
            leading[k] = -(1 << 31)
        for offset in range(1 - len(scores), width):
            for k in range(n):
                totals[k] = 0
            for c in range(max(0, -offset), min(len(scores), width - offset)):
                row = scores[c, first_column + (c + offset) * n :]
                for k in range(n):
                    totals[k] += row[k]
            for k in range(n):
                leading[k] = max(leading[k], np.int32(totals[k] * 16384 + 8191 - offset))
        first_column, first_target = first_column + width * n, first_target + n


@helper
def _either(chances: Array, others: Array) -> None:
    for point in range(len(others)):
        chances[point] += others[point] - chances[point] * others[point]


@kernel
def _null_tails(masses: Array, tops: Array, edges: Array, inner: Array) -> None:
    """The chance that some run of query columns reaches each score from 0 up.

    `inner[n]` is for all the runs of n columns, and `edges[n]` for the runs of up to n at either end of the query.
    """
    width, longest = len(masses), len(inner) - 1
    margin = masses.shape[1]  # zeros before the sums, so that the convolution needs no bounds
    sums, tails = np.zeros((2, margin + inner.shape[1] + 4 * WIDTH)), np.empty(inner.shape[1])
    for first in range(width):
        stop = min(first + longest, width)
        sums[:] = 0.0
        sums[first & 1, margin], n_points, top, most = (
            1.0,
            1,
            0,
            tops[first:stop].sum() + 1,
        )  # a greater shortfall ends below 0
        for c in range(first, stop):
            old, new, n_points, top = c & 1, 1 - (c & 1), min(n_points + margin - 1, most), top + tops[c]
            for p in range(margin, margin + n_points, 4 * WIDTH):
                a = b = d = e = lanes.spread(0.0)
                for shortfall in range(margin):
                    mass = lanes.at(masses, (c, shortfall))
                    a += mass * lanes.load(sums, (old, p - shortfall))
                    b += mass * lanes.load(sums, (old, p - shortfall + WIDTH))
                    d += mass * lanes.load(sums, (old, p - shortfall + 2 * WIDTH))
                    e += mass * lanes.load(sums, (old, p - shortfall + 3 * WIDTH))
                lanes.store(sums, (new, p), a)
                lanes.store(sums, (new, p + WIDTH), b)
                lanes.store(sums, (new, p + 2 * WIDTH), d)
                lanes.store(sums, (new, p + 3 * WIDTH), e)
            tail = 0.0
            for point in range(top + 1):
                tail += lanes.at(sums, (new, margin + point))
                lanes.put(tails, (top - point,), min(tail, 1.0))
            _either(inner[c + 1 - first], tails[: top + 1])
            for _ in range((first == 0) + (c == width - 1)):
                _either(edges[c + 1 - first], tails[: top + 1])
    for n in range(2, longest + 1):
        _either(edges[n], edges[n - 1])


@helper
def _between(tails: Array, place: float) -> float:
    """A quarter or three quarters of the way from one point to the next, geometrically."""
    below, above = tails[int(place)], tails[int(place) + 1]
    return sqrt(sqrt(below) * sqrt(above)) * sqrt(below if place % 1 < 0.5 else above) if above > 0 else below


@kernel
def _p_values(
    best: Array,
    places: Array,
    excess: Array,
    width: int,
    edges: Array,
    inner: Array,
    p_values: Array,
    offsets: Array,
    reverse: Array,
) -> None:
    """A target wider than the query by `excess` has so many more offsets at which all of the query is aligned."""
    for k in range(len(excess)):
        forward, backward = best[places[0, k]], best[places[-1, k]]
        reverse[k] = backward >> 14 > forward >> 14
        packed, n = backward if reverse[k] else forward, width + min(excess[k], 0)
        offsets[k], place = 8191 - (packed & 16383), (packed >> 14) / 2 + 0.25  # a quarter for continuity
        p, inside = (_between(edges[n - 1], place), _between(inner[n], place)) if place >= 0 else (1.0, 1.0)
        for _ in range(max(excess[k], 0) + 1):
            p += inside - p * inside
        p_values[k] = p * (2 - p) if len(places) > 1 else p

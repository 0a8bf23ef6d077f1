"""Scoring every window of a chunk, and counting the letters of weighted windows.

Both take eight neighbouring windows at a time. A word of the sequence falls on different columns in each of the eight,
so one row of a table, chosen by the word and its distance from the first window, serves them all.
"""

from math import inf

import numpy as np

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.lanes import WIDTH
from emstep.motifs.model.chunks import SequenceChunk, word_spellings
from emstep.motifs.model.shape import MotifShape

NEGLIGIBLE = 1e-13  # windows of less weight are not counted


def tabulate(shape: MotifShape, log_matrix: Array) -> Array:
    """(variants, distances, words, WIDTH). A window that holds an unknown letter scores minus infinity."""
    spellings = word_spellings(log_matrix.shape[1])
    n_distances = _n_distances(shape.width + shape.gaps[-1], spellings)
    tables = np.zeros((shape.n_variants, n_distances, len(spellings), WIDTH))
    _tabulate(log_matrix, shape.columns, shape.reverse, shape.spans, spellings, tables)
    return tables


def score_windows(shape: MotifShape, tables: Array, chunk: SequenceChunk) -> Array:
    """(variants, positions): the log-odds against the background of the site whose leftmost letter is there."""
    scores = np.empty((shape.n_variants, chunk.starts[-1]))
    _score(
        tables,
        chunk.words,
        chunk.cumulative,
        chunk.starts,
        chunk.lengths,
        shape.spans,
        shape.spacers,
        shape.gap,
        scores,
    )
    return scores


def count_columns(shape: MotifShape, weights: Array, chunk: SequenceChunk, size: int) -> tuple[Array, Array]:
    """The weighted letter counts of each column (width, size), and the total weight of each variant."""
    spellings = word_spellings(size)
    counts, totals = np.zeros((shape.width, size)), np.empty(shape.n_variants)
    _count(weights, chunk.words, shape.columns, shape.reverse, shape.spans, spellings, counts, totals)
    return counts, totals


def count_flanks(shape: MotifShape, columns: Array, weights: Array, chunk: SequenceChunk, size: int) -> Array:
    """(columns, size + 1): letter counts of likely sites in any columns, then their background log-probability."""
    counts = np.zeros((columns.shape[1], size + 1))
    _count_flanks(weights, chunk.codes, chunk.cumulative, chunk.starts, columns, shape.reverse, counts)
    return counts


def _n_distances(span: int, spellings: Array) -> int:
    return -(-(span + WIDTH - 1) // spellings.shape[1])


@kernel
def _tabulate(log_matrix: Array, columns: Array, reverse: Array, spans: Array, spellings: Array, tables: Array) -> None:
    size, word_length = log_matrix.shape[1], spellings.shape[1]
    last = tables.shape[1] * word_length - 1
    for v in range(len(spans)):
        backwards = np.zeros((size + 1, last + WIDTH))  # later windows see a letter at a smaller offset
        for offset in range(spans[v]):
            backwards[size, last - offset] = -inf
        for c in range(columns.shape[1]):
            for letter in range(size):
                backwards[letter, last - columns[v, c]] = log_matrix[c, size - 1 - letter if reverse[v] else letter]
        for distance in range(tables.shape[1]):
            for word in range(len(spellings)):
                row = lanes.spread(0.0)
                for k in range(word_length):
                    row += lanes.load(backwards, (spellings[word, k], last - distance * word_length - k))
                lanes.store(tables, (v, distance, word), row)


@kernel
def _score(
    tables: Array,
    words: Array,
    cumulative: Array,
    starts: Array,
    lengths: Array,
    spans: Array,
    spacers: Array,
    gaps: Array,
    scores: Array,
) -> None:
    word_length = len(cumulative) // len(words)
    shift = word_length - 1
    for v in range(len(spans)):
        span, spacer, gap, table = spans[v], spacers[v], gaps[v], tables[v]
        n_distances = (span + WIDTH - 1 + shift) >> shift
        for i in range(len(lengths)):
            last = starts[i] + lengths[i] - span
            for p in range(starts[i], starts[i + 1], WIDTH):
                if p > last:
                    lanes.store(scores, (v, p), -inf)
                    continue
                score = lanes.load(cumulative, (p,)) - lanes.load(cumulative, (p + span,))
                if gap:
                    score += lanes.load(cumulative, (p + spacer + gap,)) - lanes.load(cumulative, (p + spacer,))
                for distance in range(n_distances):
                    score += lanes.load(table, (distance, lanes.at(words, ((p >> shift) + distance,))))
                lanes.store(scores, (v, p), score)


@kernel
def _count(
    weights: Array,
    words: Array,
    columns: Array,
    reverse: Array,
    spans: Array,
    spellings: Array,
    counts: Array,
    totals: Array,
) -> None:
    size, word_length = counts.shape[1], spellings.shape[1]
    shift = word_length - 1
    for v in range(len(spans)):
        n_distances = (spans[v] + WIDTH - 1 + shift) >> shift
        sums = np.zeros((n_distances, len(spellings), WIDTH))
        total = lanes.spread(0.0)
        for p in range(0, weights.shape[1], WIDTH):
            weight = lanes.load(weights, (v, p))
            if lanes.bits_above(weight, NEGLIGIBLE):
                total += weight
                for distance in range(n_distances):
                    place = (distance, lanes.at(words, ((p >> shift) + distance,)))
                    lanes.store(sums, place, lanes.load(sums, place) + weight)
        totals[v] = lanes.total(total)
        last = n_distances * word_length - 1
        backwards = np.zeros((size + 1, last + WIDTH))
        for word in range(len(spellings)):
            for distance in range(n_distances):
                for k in range(word_length):
                    place = (spellings[word, k], last - distance * word_length - k)
                    lanes.store(backwards, place, lanes.load(backwards, place) + lanes.load(sums, (distance, word)))
        for c in range(columns.shape[1]):
            for letter in range(size):
                counts[c, size - 1 - letter if reverse[v] else letter] += backwards[letter, last - columns[v, c]]


@kernel
def _count_flanks(
    weights: Array, codes: Array, cumulative: Array, starts: Array, columns: Array, reverse: Array, counts: Array
) -> None:
    size = counts.shape[1] - 1
    for v in range(len(weights)):
        for i in range(len(starts) - 1):
            for p in range(starts[i], starts[i + 1]):
                weight = lanes.at(weights, (v, p))
                if weight > 0.01:
                    for c in range(columns.shape[1]):
                        place = p + columns[v, c]
                        if starts[i] <= place < starts[i + 1] and codes[place] < size:
                            counts[c, size - 1 - codes[place] if reverse[v] else codes[place]] += weight
                            counts[c, size] += weight * (cumulative[place + 1] - cumulative[place])

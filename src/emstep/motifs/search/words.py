"""Starts for large input: words, and pairs of words some way apart, that are commoner than chance."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import log
from typing import NamedTuple

import numpy as np

from emstep.data.sequences import reverse_complement
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.motifs.model.chunks import Chunks, count_letters

NEAREST_REPEAT = 16  # a word that comes again sooner is in a tandem repeat, and counts once
BEST_PER_PATTERN = 24  # words kept; most are shifts of one another, so fewer would lose second motifs
LONGEST_SPACER = 24  # between two 3-mers; each length costs a pass over the letters
MOST_CHUNKS_FOR_SPACED = 20  # the many spaced patterns have few words each, which this much counts well enough
WORDS_TO_EXTEND, MOST_TO_EXTEND = 600, 60  # words, and occurrences of each; commoner words stand out by themselves
REACH = 12  # letters examined on each side of a word, which bounds the width of such a start
COLUMN_COST = 2.2  # nats; a column of chance letters gains about 1.7


class Word(NamedTuple):
    score: float
    left: Array
    gap: int
    right: Array
    surplus: float
    """Occurrences beyond those expected, per window."""


class WordPattern(NamedTuple):
    """Two runs of letters, with each of several distances between them counted apart."""

    left: int
    right: int
    gaps: range


def patterns_for(size: int, max_width: int, n_letters: int) -> list[WordPattern]:
    if size > 4:
        n_gaps = {(2, 1): 4, (2, 2): 1}
    else:
        n_gaps = {(2, 1): max_width < 4, (2, 2): max_width < 6, (3, 2): max_width < 7, (3, 3): LONGEST_SPACER + 1}
        n_gaps |= {(4, 3): max_width == 7, (4, 4): 3, (5, 5): n_letters > 500_000}
    return [
        WordPattern(left, right, gaps)
        for (left, right), most in n_gaps.items()
        if (gaps := range(min(int(most), max_width - left - right + 1)))
    ]


def enriched_words(
    data: Chunks, patterns: Sequence[WordPattern], size: int, both_strands: bool, palindromes: bool, workers: Workers
) -> list[Word]:
    """Best first."""

    def best_of(pattern: WordPattern) -> list[Word]:
        counted = data[:MOST_CHUNKS_FOR_SPACED] if len(pattern.gaps) > 4 else data
        tallies = _tally(counted, pattern, size)
        return [
            word
            for gap, tally in zip(pattern.gaps, tallies, strict=True)
            for word in _best(tally, pattern, gap, count_letters(counted), size, both_strands, palindromes)
        ]

    return sorted((word for words in workers.map(best_of, patterns) for word in words), key=lambda word: -word.score)


def enriched_pairs(
    data: Chunks, half: int, gaps: range, size: int, both_strands: bool, palindromes: bool
) -> list[Word]:
    """Pairs of words that are enriched when all of `gaps` are taken together. The words need not touch the spacer."""
    words: list[Word] = []
    pattern = WordPattern(half, half, range(gaps.start, gaps.stop + 4))
    tallies = _tally(data, pattern, size)
    for inset in (0, 2, 4):
        pooled = tallies[inset : inset + len(gaps)].sum(0)
        words += _best(pooled, pattern, inset, len(gaps) * count_letters(data), size, both_strands, palindromes)
    return sorted(words, key=lambda word: -word.score)


def conserved_stretches(data: Chunks, letters: Array, both_strands: bool) -> Iterator[Array]:
    """The letter counts around mildly enriched words of DNA whose occurrences agree beyond the word, best first.

    A rare, wide motif has too few exact copies of any word to stand out, but their flanks give it away.
    """
    n_letters = count_letters(data)
    half = 4 if n_letters < 400_000 else 5
    length, tally = 2 * half, _tally(data, WordPattern(half, half, range(1)), 4)[0]
    words, scores, counts, _ = _scored(tally, length, n_letters, both_strands, palindromes=False)
    eligible = np.flatnonzero((counts >= 3) & (counts <= MOST_TO_EXTEND))
    chosen = eligible[_top(scores[eligible], WORDS_TO_EXTEND)]
    # Twice the place in `chosen`, plus the strand. The last is for no word.
    ranks = np.full(len(tally) + 1, -1, np.int32)
    if both_strands:
        ranks[_reverse_complements(length)[words[chosen]]] = 2 * np.arange(len(chosen)) + 1
    ranks[words[chosen]] = 2 * np.arange(len(chosen))
    width = length + 2 * REACH
    cells = []
    for chunk in data:
        spelled = np.empty(len(chunk.codes), np.int32)
        _spell(chunk.codes, chunk.cumulative, length, 4, spelled, np.empty(len(chunk.codes)))
        positions = np.flatnonzero(ranks[spelled] >= 0)
        places, reverse = np.divmod(ranks[spelled[positions], None], 2)
        codes = chunk.codes.take(positions[:, None] + np.arange(-REACH, length + REACH), mode="clip")
        codes = np.where(reverse, reverse_complement(codes), codes)
        cells.append(((places * width + np.arange(width)) * 5 + codes).ravel())
    around = np.bincount(np.concatenate(cells), minlength=len(chosen) * width * 5).reshape(-1, width, 5)[..., :4]
    n_known = np.maximum(around.sum(2, keepdims=True), 1)
    gains = (around * np.log(np.maximum(around, 1) / (n_known * letters))).sum(2) - COLUMN_COST
    sides = [
        np.cumsum(np.pad(side, ((0, 0), (1, 0))), axis=1) for side in (gains[:, REACH - 1 :: -1], gains[:, -REACH:])
    ]
    left, right = (side.argmax(1) for side in sides)
    totals = scores[chosen] + sides[0].max(1) + sides[1].max(1)
    for k in np.argsort(-totals, kind="stable")[: 2 * BEST_PER_PATTERN]:
        if 0 < left[k] + right[k] < 2 * REACH - 4:  # what agrees all the way is a repeat
            yield around[k, REACH - left[k] : REACH + length + right[k]].astype(float)


def _tally(data: Chunks, pattern: WordPattern, size: int) -> Array:
    """(gaps, words, 2): occurrences, and the sum of their background log-probabilities. These add over chunks."""
    tallies = np.zeros((len(pattern.gaps), size ** (pattern.left + pattern.right), 2))
    latest = np.full(tallies.shape[:2], -NEAREST_REPEAT, np.int32)
    passed = 0
    for chunk in data:
        halves = {}
        for length in {pattern.left, pattern.right}:
            halves[length] = np.empty(len(chunk.codes), np.int32), np.empty(len(chunk.codes))
            _spell(chunk.codes, chunk.cumulative, length, size, *halves[length])
        (lefts, left_logs), (rights, right_logs) = halves[pattern.left], halves[pattern.right]
        lefts = lefts * np.int32(size**pattern.right)
        for k, gap in enumerate(pattern.gaps):
            distance = pattern.left + gap
            _count(lefts, left_logs, rights, right_logs, distance, chunk.starts, passed, latest[k], tallies[k])
        passed += len(chunk.codes)
    return tallies


@cache
def _reverse_complements(length: int) -> Array:
    return np.flip(np.arange(4**length, dtype=np.int32).reshape((4,) * length)).T.ravel()


def _scored(tally: Array, length: int, n_windows: int, both_strands: bool, palindromes: bool) -> tuple[Array, ...]:
    """Words, each standing for its reverse complement too, with their scores, counts and expected counts."""
    counts, log_sums = tally.T
    fewest = 2 if length < 10 else 5  # which leaves few words of a large table to be scored
    words = np.flatnonzero(counts >= fewest)
    if both_strands or palindromes:
        partners = _reverse_complements(length)
        if palindromes and length % 2 == 0:
            words = words[words == partners[words]]
        else:
            words = words[(words <= partners[words]) | (counts[partners[words]] < fewest)]
        paired = words != partners[words]
        counts, log_sums = (tally[words] + paired[:, None] * tally[partners[words]]).T
        n_chances = n_windows * (1 + paired)
    else:
        counts, log_sums, n_chances = counts[words], log_sums[words], n_windows
    # The background differs between sequences, so a word's chance is taken from the places where it occurs.
    expected = np.minimum(n_chances * np.exp(log_sums / counts), counts)
    scores = counts * np.log(counts / expected) - counts + expected - log(len(tally)) / 2
    return words, scores, counts, expected


def _top(scores: Array, n: int) -> Array:
    return np.argpartition(-scores, n)[:n] if len(scores) > n else np.arange(len(scores))


def _best(
    tally: Array, pattern: WordPattern, gap: int, n_windows: int, size: int, both_strands: bool, palindromes: bool
) -> Iterator[Word]:
    length = pattern.left + pattern.right
    words, scores, counts, expected = _scored(tally, length, n_windows, both_strands, palindromes)
    best = _top(scores, BEST_PER_PATTERN)
    spellings = words[best, None] // size ** np.arange(length)[::-1] % size
    for score, letters, surplus in zip(
        scores[best].tolist(), spellings, ((counts - expected)[best] / n_windows).tolist(), strict=True
    ):
        yield Word(score, letters[: pattern.left], gap, letters[pattern.left :], surplus)


@kernel
def _spell(codes: Array, cumulative: Array, length: int, size: int, words: Array, logs: Array) -> None:
    """The number of the word at each position, negative if it holds an unknown letter."""
    for p in range(len(codes)):
        word = -1
        if p + length <= len(codes):
            word, highest = 0, 0
            for k in range(length):
                code = lanes.at(codes, (p + k,))
                word, highest = word * size + code, max(highest, code)
            word = word if highest < size else -1
            logs[p] = lanes.at(cumulative, (p + length,)) - cumulative[p]
        words[p] = word


@kernel
def _count(
    lefts: Array,
    left_logs: Array,
    rights: Array,
    right_logs: Array,
    distance: int,
    starts: Array,
    passed: int,
    latest: Array,
    tally: Array,
) -> None:
    for i in range(len(starts) - 1):
        for p in range(starts[i], starts[i + 1] - distance):
            left, right = lanes.at(lefts, (p,)), lanes.at(rights, (p + distance,))
            if left >= 0 and right >= 0:
                word = left + right
                if passed + p - lanes.at(latest, (word,)) >= NEAREST_REPEAT:
                    background = lanes.at(left_logs, (p,)) + lanes.at(right_logs, (p + distance,))
                    lanes.put(tally, (word, 0), lanes.at(tally, (word, 0)) + 1.0)
                    lanes.put(tally, (word, 1), lanes.at(tally, (word, 1)) + background)
                lanes.put(latest, (word,), passed + p)

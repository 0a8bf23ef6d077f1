"""Starts for large input: words, and pairs of words some way apart, that are commoner than chance."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from heapq import merge
from math import log
from typing import NamedTuple

import numpy as np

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
FAINT_FLANK = 0.05  # nats an occurrence, which uneven composition alone gives the flanks of a common word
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
) -> Iterator[Word]:
    """Best first."""

    def best_of(pattern: WordPattern) -> list[Iterator[Word]]:
        counted = data[:MOST_CHUNKS_FOR_SPACED] if len(pattern.gaps) > 4 else data
        length, n_letters = pattern.left + pattern.right, count_letters(counted)
        return [
            _best(_scored(tally, length, n_letters, both_strands, palindromes), pattern, gap, n_letters, size)
            for gap, tally in zip(pattern.gaps, _tally(counted, pattern, size), strict=True)
        ]

    return _merged(words for lists in workers.map(best_of, patterns) for words in lists)


def contrasted_words(data: Chunks, reference: Chunks, max_width: int, size: int, both_strands: bool) -> Iterator[Word]:
    """Those that are commoner in `data` than in `reference`, best first. No background model has a say."""
    lists = []
    for half in [half for half in ((3, 4) if size == 4 else (1, 2)) if 2 * half <= max_width]:
        pattern = WordPattern(half, half, range(1))
        own, other = (_tally(chunks, pattern, size)[0, :, 0] for chunks in (data, reference))
        share = (own.sum() + 1) / (own.sum() + other.sum() + 2)
        if both_strands:
            partners = _reverse_complements(2 * half)
            own, other = (
                np.where(
                    partners >= np.arange(len(own)), counts + counts[partners] * (partners > np.arange(len(own))), 0
                )
                for counts in (own, other)
            )
        words = np.flatnonzero(own > share * (own + other) + 2)
        own, other = own[words], other[words]
        expected = share * (own + other)
        scores = own * np.log(own / expected) + other * np.log(np.maximum(other, 0.5) / (own + other - expected))
        scored = words, scores - half * log(size) - 2, own, other * share / (1 - share)
        lists.append(_best(scored, pattern, 0, count_letters(data), size))
    return _merged(lists)


def _merged(lists: Iterable[Iterator[Word]]) -> Iterator[Word]:
    return merge(*lists, key=lambda word: -word.score)


def enriched_pairs(
    data: Chunks, half: int, gaps: range, size: int, both_strands: bool, palindromes: bool
) -> Iterator[Word]:
    """Pairs of words that are enriched when all of `gaps` are taken together. The words need not touch the spacer."""
    pattern, n_windows = WordPattern(half, half, range(gaps.start, gaps.stop + 4)), len(gaps) * count_letters(data)
    tallies, lists = _tally(data, pattern, size), []
    for inset in (0, 2, 4):
        scored = _scored(tallies[inset : inset + len(gaps)].sum(0), 2 * half, n_windows, both_strands, palindromes)
        lists.append(_best(scored, pattern, inset, n_windows, size))
    return _merged(lists)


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
    around, left, right, gains = extended_words(data, words[chosen], length, letters, both_strands)
    for k in np.argsort(-scores[chosen] - gains, kind="stable")[: 2 * BEST_PER_PATTERN]:
        if 0 < left[k] + right[k] < 2 * REACH - 4:  # what agrees all the way is a repeat
            yield around[k, REACH - left[k] : REACH + length + right[k]]


def extended_words(data: Chunks, words: Array, length: int, letters: Array, both_strands: bool) -> tuple[Array, ...]:
    """For words of DNA, by number: the letter counts (words, columns, 4) of their occurrences with `REACH` letters on
    each side, how many of those agree on the left and on the right, and what they gain over `letters`.
    """
    ranks = np.full(4**length, -1, np.int32)  # twice the place in `words`, plus the strand
    if both_strands:
        ranks[_reverse_complements(length)[words]] = 2 * np.arange(len(words)) + 1
    ranks[words] = 2 * np.arange(len(words))
    around = np.zeros((len(words), length + 2 * REACH, 4))
    for chunk in data:
        _count_around(chunk.codes, chunk.starts, ranks, length, around)
    n_known = np.maximum(around.sum(2, keepdims=True), 1)
    gains = (
        (around * np.log(np.maximum(around, 1) / (n_known * letters))).sum(2)
        - COLUMN_COST
        - FAINT_FLANK * n_known[..., 0]
    )
    left, right = (
        np.cumsum(np.pad(side, ((0, 0), (1, 0))), axis=1) for side in (gains[:, REACH - 1 :: -1], gains[:, -REACH:])
    )
    return around, left.argmax(1), right.argmax(1), left.max(1) + right.max(1)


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


def _best(scored: tuple[Array, ...], pattern: WordPattern, gap: int, n_windows: int, size: int) -> Iterator[Word]:
    words, scores, counts, expected = scored
    best, places = _top(scores, BEST_PER_PATTERN), size ** np.arange(pattern.left + pattern.right)[::-1]
    for k in best[np.argsort(-scores[best], kind="stable")].tolist():
        letters, surplus = words[k] // places % size, (counts[k] - expected[k]) / n_windows
        yield Word(scores[k], letters[: pattern.left], gap, letters[pattern.left :], surplus)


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


@kernel
def _count_around(codes: Array, starts: Array, ranks: Array, length: int, around: Array) -> None:
    width = around.shape[1]
    for i in range(len(starts) - 1):
        word, n_known = 0, 0
        for p in range(starts[i], starts[i + 1]):
            word = (word << 2 | int(codes[p]) & 3) & (len(ranks) - 1)
            n_known = n_known + 1 if codes[p] < 4 else 0
            rank = np.int64(ranks[word])
            if n_known >= length and rank >= 0:
                first = p + 1 - length - (width - length) // 2
                for place in range(max(first, starts[i]), min(first + width, starts[i + 1])):
                    code, column = np.int64(codes[place]), place - first
                    if code < 4 and rank & 1:
                        around[rank >> 1, width - 1 - column, 3 - code] += 1
                    elif code < 4:
                        around[rank >> 1, column, code] += 1

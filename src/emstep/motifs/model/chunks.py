"""Sequences laid out for the kernels, in chunks whose statistics add."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from math import isinf
from typing import NamedTuple

import numpy as np

from emstep.data.sequences import Alphabet, Sequences
from emstep.engine.values import Array
from emstep.kernels.jit import kernel
from emstep.kernels.lanes import WIDTH
from emstep.motifs.model.background import Background

CHUNK_LETTERS = 28_000  # the scores of both strands then stay in a 512 kB cache
OVERRUN = 2 * WIDTH  # kernels read this far past the last sequence


class SequenceChunk(NamedTuple):
    """Each sequence starts on a multiple of `WIDTH` and is followed by at least one unknown letter."""

    codes: Array
    words: Array
    """The letters taken `word_length` at a time, so that one table look-up scores several columns."""
    cumulative: Array
    """The background log-probability of all letters before each position."""
    starts: Array
    """One more than there are sequences."""
    lengths: Array
    numbers: Array
    """Each sequence's number in the input."""

    def sequence_at(self, positions: Array) -> Array:
        return np.searchsorted(self.starts, positions, side="right") - 1


Chunks = Sequence[SequenceChunk]


@cache
def word_spellings(size: int) -> Array:
    """(words, word length): the codes of each word, `size` standing for an unknown letter."""
    length = 2 if size == 4 else 1
    return np.indices((size + 1,) * length).reshape(length, -1).T.copy()


def lay_out(
    sequences: Sequences, background: Background, index: Array | None = None, n_letters: int = CHUNK_LETTERS
) -> list[SequenceChunk]:
    """The sequences numbered in `index`, or all of them."""
    index = np.arange(len(sequences)) if index is None else index
    lengths = sequences.lengths[index]
    ends = np.cumsum(lengths + WIDTH)
    even_size = ends[-1] // -(-ends[-1] // n_letters) + 1
    cuts = [0, *np.flatnonzero(np.diff(ends // even_size)) + 1, len(index)]
    return [_chunk(sequences, background, index[a:b], lengths[a:b]) for a, b in pairwise(cuts)]


def _chunk(sequences: Sequences, background: Background, index: Array, lengths: Array) -> SequenceChunk:
    size = sequences.alphabet.size
    starts = np.concatenate([[0], np.cumsum((lengths // WIDTH + 1) * WIDTH)])
    codes = np.full(starts[-1] + OVERRUN, size, np.uint8)
    cumulative = np.ones(len(codes) + 1)
    local = 0.0 if isinf(background.local_weight) else 1 / background.local_weight
    _copy(sequences.codes, sequences.offsets[index], lengths, starts, codes)
    _letter_probabilities(codes, starts, background.table, background.order, local, cumulative[1:])
    np.cumsum(np.log(cumulative, out=cumulative), out=cumulative)
    return SequenceChunk(codes, _words(codes, size), cumulative, starts, lengths, index)


def _words(codes: Array, size: int) -> Array:
    return codes if word_spellings(size).shape[1] == 1 else codes[::2] * np.uint8(size + 1) + codes[1::2]


def erased(chunk: SequenceChunk, positions: Array, size: int) -> SequenceChunk:
    """With unknown letters at `positions`, which no site can then cover."""
    codes = chunk.codes.copy()
    codes[positions] = size
    return chunk._replace(codes=codes, words=_words(codes, size))


def with_background(background: Background, chunk: SequenceChunk, sequences: Sequences) -> SequenceChunk:
    """The same letters and erasures."""
    return chunk._replace(cumulative=_chunk(sequences, background, chunk.numbers, chunk.lengths).cumulative)


def as_sequences(chunks: Chunks, alphabet: Alphabet) -> Sequences:
    """The letters as they now stand, erasures included."""
    lengths = np.concatenate([chunk.lengths for chunk in chunks])
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    codes, done = np.empty(offsets[-1], np.uint8), 0
    for chunk in chunks:
        _copy(chunk.codes, chunk.starts, chunk.lengths, offsets[done:], codes)
        done += len(chunk.lengths)
    return Sequences(alphabet, [""] * len(lengths), codes, offsets)


def count_letters(chunks: Chunks) -> int:
    return sum(int(chunk.lengths.sum()) for chunk in chunks)


def count_sequences(chunks: Chunks) -> int:
    return sum(len(chunk.lengths) for chunk in chunks)


@kernel
def _copy(source: Array, source_starts: Array, lengths: Array, starts: Array, codes: Array) -> None:
    for i in range(len(lengths)):
        old, new = source[source_starts[i] :], codes[starts[i] :]
        for p in range(lengths[i]):
            new[p] = old[p]


@kernel
def _letter_probabilities(codes: Array, starts: Array, table: Array, order: int, local: float, out: Array) -> None:
    """`local` is the weight of a sequence's own letter, where the overall composition has weight 1."""
    n_contexts, size = table.shape
    tilt = np.empty(size + 1)
    for i in range(len(starts) - 1):
        for letter in range(size + 1):
            tilt[letter] = 0.0
        for p in range(starts[i], starts[i + 1]):
            tilt[codes[p]] += local
        for letter in range(size):
            tilt[letter] = 1.0 + tilt[letter] / table[n_contexts - 1, letter]
        context = n_contexts - 1
        for p in range(starts[i], starts[i + 1]):
            code = codes[p]
            if code < size:
                norm = 0.0
                for letter in range(size):
                    norm += table[context, letter] * tilt[letter]
                out[p] = table[context, code] * tilt[code] / norm
            context = context * (size + 1) + code - n_contexts * (codes[p - order] if p - order >= starts[i] else size)

"""What sequence looks like where there is no motif: a Markov chain, optionally tilted to each sequence's letters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

import numpy as np

from emstep.data.sequences import BLOCK, Alphabet, Sequences
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.kernels.jit import kernel

LARGEST_TABLE = 1 << 21  # entries: order 8 for DNA and 3 for protein
MISFIT = 4.0  # standard deviations of chi-square; 10,000 letters of a genome are well past it
SHRINKAGE = 20.0  # a context seen this often is trusted as much as the next shorter one
LEAST_LOCAL_WEIGHT = 20.0  # letters; with less, a sequence's own composition would explain its sites away


@dataclass(frozen=True, eq=False)
class Background:
    """A Markov chain of letters."""

    conditionals: Sequence[Array] = field(repr=False)
    """For k = 0 to the order: P(letter | the k letters before it), with an axis for each of the k + 1 letters."""
    source: str
    local_weight: float = inf
    """The overall composition counts as this many letters beside a sequence's own. Infinite for a plain chain."""

    @property
    def letters(self) -> Array:
        return self.conditionals[0]

    @property
    def order(self) -> int:
        return len(self.conditionals) - 1

    def tilted_to(self, other: "Background") -> "Background":
        """This chain's dependence between neighbours, with about the letter frequencies of `other`."""
        tables = [table * (other.letters / self.letters) for table in self.conditionals]
        return Background([table / table.sum(-1, keepdims=True) for table in tables], self.source, other.local_weight)

    @cached_property
    def table(self) -> Array:
        """(contexts, letters). A context is a number in base `size + 1`; an unknown letter cuts it short."""
        size = len(self.letters)
        table = np.empty((size + 1,) * self.order + (size,))
        for k, conditional in enumerate(self.conditionals):
            table[(slice(None),) * (self.order - k) + (slice(size),) * (k + 1)] = conditional
        return table.reshape(-1, size)


def plain_background(letters: Array, source: str) -> Background:
    return Background([letters / letters.sum()], source)


def check_order(order: int, alphabet: Alphabet) -> None:
    highest = int(np.log(LARGEST_TABLE) / np.log(alphabet.size + 1)) - 1
    if not 0 <= order <= highest:
        raise InputError(f"the background order for {alphabet.name} must be from 0 to {highest}, not {order}")


def default_order(sequences: Sequences) -> int:
    """Order 2 knows CpG depletion and simple repeats. On little input it would learn the motif instead."""
    return int(np.searchsorted([1000, 4000], len(sequences.codes))) if sequences.alphabet.nucleic else 0


def estimate_background(sequences: Sequences, order: int, both_strands: bool, source: str, local: bool) -> Background:
    check_order(order, sequences.alphabet)
    size = sequences.alphabet.size
    words = np.zeros((size + 1,) * (order + 1))
    compositions = []
    for part in sequences.chunks(BLOCK):
        compositions.append(np.zeros((len(part), size + 1)))
        _count(part.codes, part.offsets, words.reshape(-1), compositions[-1])
    conditionals: list[Array] = []
    for k in range(order + 1):
        counts = words.sum(tuple(range(order - k)))[(slice(size),) * (k + 1)]
        if both_strands:
            counts = strand_average(counts)
        counts = counts + (SHRINKAGE * conditionals[-1] if k else 1.0)
        conditionals.append(counts / counts.sum(-1, keepdims=True))
    weight = _local_weight(np.concatenate(compositions)[:, :size], conditionals[0]) if local else inf
    return Background(conditionals, source, weight)


def is_markov(sequences: Sequences, order: int) -> bool:
    """Whether one more letter of context tells no more than chance would. Of real genomes that is never so."""
    size = sequences.alphabet.size
    if (size + 1) ** (order + 2) > LARGEST_TABLE:
        return False
    words = np.zeros((size + 1,) * (order + 2))
    for part in sequences.chunks(BLOCK):
        _count(part.codes, part.offsets, words.reshape(-1), np.zeros((len(part), size + 1)))
    counts = words[(slice(size),) * (order + 2)].reshape(size, -1, size)
    expected = counts.sum(0) * counts.sum(2, keepdims=True) / np.maximum(counts.sum((0, 2), keepdims=True), 1)
    freedom = (size - 1) ** 2 * size**order
    return bool(((counts - expected) ** 2 / np.maximum(expected, 1)).sum() < freedom + MISFIT * np.sqrt(2 * freedom))


def background_from_words(frequencies: Sequence[Array], both_strands: bool, source: str) -> Background:
    """From the frequencies of all words of length 1, 2, ..., each array with an axis per letter."""
    tables = [strand_average(table) if both_strands else table for table in frequencies]
    return Background([table / table.sum(-1, keepdims=True) for table in tables], source)


def strand_average(words: Array) -> Array:
    return (words + np.flip(words).T) / 2


def _local_weight(compositions: Array, letters: Array) -> float:
    """The Dirichlet-multinomial's concentration, from how far Pearson's statistic exceeds its degrees of freedom."""
    lengths = compositions.sum(1)
    compositions, lengths = compositions[lengths > 0], lengths[lengths > 0]
    expected = lengths[:, None] * letters
    excess = ((compositions - expected) ** 2 / expected).sum() / (len(letters) - 1) - len(lengths)
    return max(LEAST_LOCAL_WEIGHT, float((lengths - 1).sum() / excess - 1)) if excess > 0 else inf


@kernel
def _count(codes: Array, offsets: Array, words: Array, compositions: Array) -> None:
    base = compositions.shape[1]
    n_contexts = len(words) // base
    order = 0
    while base**order < n_contexts:
        order += 1
    for i in range(len(offsets) - 1):
        context = n_contexts - 1
        for p in range(offsets[i], offsets[i + 1]):
            word = context * base + codes[p]
            words[word] += 1.0
            compositions[i, codes[p]] += 1.0
            context = word - n_contexts * (codes[p - order] if p - order >= offsets[i] else base - 1)

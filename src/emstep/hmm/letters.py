"""Biological sequences as categorical rows, in which a letter may depend on the one before it."""

from dataclasses import dataclass

import numpy as np

from emstep.data.sequences import Alphabet, Sequences
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Categorical
from emstep.hmm.series import SLAB, Series
from emstep.kernels.jit import kernel


@dataclass(frozen=True)
class Letters:
    """Of order 1 there is a column for each previous letter, and a row is missing in all the others.

    So a letter that has no known letter before it is missing: the likelihood is conditional on it.
    """

    alphabet: Alphabet
    order: int = 0

    def __post_init__(self) -> None:
        if self.order not in (0, 1):
            raise InputError(f"the order must be 0 or 1, not {self.order!r}")

    @property
    def columns(self) -> list[str]:
        return [f"after {letter}" for letter in self.alphabet.letters] if self.order else ["letter"]

    def family(self) -> Categorical:
        return Categorical([self.alphabet.letters] * len(self.columns))

    def series(self, sequences: Sequences) -> Series:
        size, n_columns, letters = self.alphabet.size, len(self.columns), sequences.codes
        symbols, unknown = np.full((n_columns * size + 1, n_columns), np.nan), n_columns * size
        symbols[np.arange(unknown), np.arange(unknown) // size] = np.arange(unknown) % size
        if not self.order:
            return Series(symbols, sequences.offsets, letters)
        pairs = np.full((size + 1, size + 1), unknown, np.min_scalar_type(unknown))
        pairs[:size, :size] = np.arange(unknown).reshape(size, size)
        codes = np.empty(len(letters), pairs.dtype)
        for first in range(1, len(letters), SLAB):
            stretch = letters[first - 1 : first + SLAB]
            codes[first : first + SLAB] = pairs.take(stretch[:-1] * np.intp(size + 1) + stretch[1:])
        codes[sequences.offsets[sequences.offsets < len(letters)]] = unknown
        return Series(symbols, sequences.offsets, codes)

    def spell(self, rows: Array, rng: np.random.Generator) -> str:
        """A sampled sequence, from rows that hold a draw for each letter that might come before."""
        codes = rows[:, 0].copy()
        if self.order:
            _follow(rows, int(rng.integers(self.alphabet.size)), codes)
        return self.alphabet.decode(codes)


@kernel
def _follow(draws: Array, previous: int, codes: Array) -> None:
    for t in range(len(codes)):
        codes[t] = previous = draws[t, previous]

"""What a motif column is expected to look like before the data are seen."""

from functools import cache
from math import exp, inf, lgamma, log

import numpy as np

from emstep.data.sequences import PROTEIN, Alphabet
from emstep.engine.values import Array
from emstep.kernels.jit import kernel

SEED_MATCH = 0.5  # the probability of a seed's own base (Bailey & Elkan 1995)


@cache
def _blosum_odds() -> Array:
    """P(a, b) / P(a) P(b) from BLOSUM62 (Henikoff & Henikoff 1992), which is in half bits."""
    from Bio.Align import substitution_matrices

    scores = substitution_matrices.load("BLOSUM62")
    return 2 ** (np.array([[scores[a, b] for b in PROTEIN.letters] for a in PROTEIN.letters]) / 2)


class ColumnPrior:
    """Pseudocounts for EM, and a mixture of Dirichlets for comparing widths."""

    def __init__(self, alphabet: Alphabet, letters: Array, weight: float | None = None) -> None:
        self.letters = letters
        self.weight = (1.0 if alphabet.nucleic else 5.0) if weight is None else weight
        """The pseudocounts of a column, in all."""
        if alphabet.nucleic:
            self.substitutions = np.where(np.eye(4, dtype=bool), SEED_MATCH, (1 - SEED_MATCH) / 3)
            self._spread = np.tile(letters, (4, 1))
            self._components = np.outer([0.6, 3.0, 20.0], letters)
            self._shares = np.array([0.45, 0.35, 0.2])
        else:
            related = _blosum_odds() * letters
            self.substitutions = self._spread = related / related.sum(1, keepdims=True)
            self._components = np.vstack([6.0 * self.substitutions, np.outer([0.5, 20.0], letters)])
            self._shares = np.concatenate([0.7 * letters, [0.15, 0.15]])

    def pseudocounts(self, matrix: Array) -> Array:
        """Split by background for bases, and by what each column's letters are replaced with for amino acids."""
        return self.weight * (matrix @ self._spread)

    def matrix(self, counts: Array) -> Array:
        """Probabilities from counts, softened enough for EM to move away from them."""
        frequencies = counts + 1e-3 * self.letters
        frequencies /= frequencies.sum(1, keepdims=True)
        smoothed = counts + max(self.weight, 1.0) * (frequencies @ self._spread)
        return smoothed / smoothed.sum(1, keepdims=True)

    def log_marginal(self, counts: Array) -> Array:
        """The log-probability of each column's letters, its probabilities integrated over a mixture of Dirichlets."""
        marginal = np.empty(len(counts))
        _log_marginal(np.ascontiguousarray(counts), self._components, self._shares, marginal)
        return marginal


@kernel
def _log_marginal(counts: Array, components: Array, shares: Array, marginal: Array) -> None:
    for c in range(len(counts)):
        top, total = -inf, 0.0
        for k in range(len(shares)):
            term, n, strength = log(shares[k]), 0.0, 0.0
            for letter in range(counts.shape[1]):
                count, alpha = counts[c, letter], components[k, letter]
                strength += alpha
                if count > 1e-4:
                    n += count
                    term += lgamma(count + alpha) - lgamma(alpha)
            term += lgamma(strength) - lgamma(n + strength)
            total = total * exp(top - term) + 1.0 if term > top else total + exp(term - top)
            top = max(top, term)
        marginal[c] = top + log(total)

"""Exact p-values of a matrix's scores under a background of independent letters (Staden 1989)."""

from bisect import bisect_right

import numpy as np

from emstep.engine.values import Array
from emstep.kernels.jit import kernel

PSEUDOCOUNT = 0.1  # FIMO's, for a whole column
COLUMN_RANGE = 1000  # FIMO's grid, so that scores and p-values equal its own
TOTAL_RANGE = 200_000  # the grid is coarser for motifs wider than 200


class ScoreTable:
    """Log-odds in bits, rounded to whole points so that the distribution of their sum can be tabulated."""

    def __init__(self, matrix: Array, background: Array) -> None:
        bits = np.log2(np.maximum(matrix, 1e-12) / background)
        self.offset = float(np.floor(bits.min()))
        n_points = min(COLUMN_RANGE, TOTAL_RANGE // len(matrix))
        self.scale = max(float(np.floor(n_points / max(bits.max() - self.offset, 1e-3))), 1.0)
        self.points = np.rint((bits - self.offset) * self.scale).astype(np.int64)
        least, most = self.points.min(1), self.points.max(1)
        self.lowest, self.highest = int(least.sum()), int(most.sum())
        self._tails = np.zeros(self.highest - self.lowest + 1)
        narrow_first = (self.points - least[:, None])[(most - least).argsort()]  # the table then grows late
        _tabulate_tails(narrow_first, background, self._tails, np.empty_like(self._tails))

    @staticmethod
    def smoothed(matrix: Array, n_sites: float, background: Array, pseudocount: float = PSEUDOCOUNT) -> "ScoreTable":
        return ScoreTable((n_sites * matrix + pseudocount * background) / (n_sites + pseudocount), background)

    def total(self, letters: Array) -> Array:
        """The points of each row of `letters`, none of which may be unknown."""
        return self.points[np.arange(len(self.points)), letters].sum(1)

    def bits(self, totals: Array) -> Array:
        return totals / self.scale + len(self.points) * self.offset

    def p_values(self, totals: Array) -> Array:
        return self._tails[totals - self.lowest]

    def least_total(self, p_value: float) -> int:
        """The lowest total whose p-value is at most `p_value`. It is above `highest` if there is none."""
        return self.highest + 1 - bisect_right(self._tails[::-1], p_value)


@kernel
def _tabulate_tails(points: Array, background: Array, masses: Array, earlier: Array) -> None:
    masses[0], n_used = 1.0, 1
    for c in range(len(points)):
        for k in range(n_used):
            earlier[k] = masses[k]
            masses[k] = 0.0
        widest = 0
        for letter in range(len(background)):
            moved, probability = masses[points[c, letter] :], background[letter]
            for k in range(n_used):
                moved[k] += probability * earlier[k]
            widest = max(widest, points[c, letter])
        n_used += widest
    tail = 0.0
    for k in range(len(masses) - 1, -1, -1):
        tail += masses[k]
        masses[k] = min(tail, 1.0)

"""Whether two matrices describe the same motif."""

import numpy as np

from emstep.engine.values import Array
from emstep.kernels.jit import kernel


class MatrixSet:
    """Matrices met so far, which a new one is compared with at every shift and on every strand."""

    def __init__(self, letters: Array, both_strands: bool) -> None:
        self.letters = letters
        self.both_strands = both_strands
        self._columns = np.empty((0, len(letters)))
        self._ends = np.zeros(1, np.int64)

    def add(self, matrix: Array) -> None:
        centred = matrix - self.letters
        for strand in (centred, centred[::-1, ::-1])[: 1 + self.both_strands]:
            self._columns = np.vstack([self._columns, strand])
            self._ends = np.append(self._ends, len(self._columns))

    def similarity(self, matrix: Array) -> float:
        """The best cosine between `matrix` and the columns of a known matrix that line up with it."""
        return _best_cosine(matrix - self.letters, self._columns, self._ends)


@kernel
def _best_cosine(new: Array, columns: Array, ends: Array) -> float:
    width, size = new.shape
    new_square, best = 1e-12, 0.0
    for c in range(width):
        for letter in range(size):
            new_square += new[c, letter] ** 2
    for k in range(len(ends) - 1):
        for shift in range(ends[k] - width + 1, ends[k + 1]):
            product, old_square = 0.0, 1e-12
            for c in range(max(0, ends[k] - shift), min(width, ends[k + 1] - shift)):
                for letter in range(size):
                    product += new[c, letter] * columns[shift + c, letter]
                    old_square += columns[shift + c, letter] ** 2
            best = max(best, product / np.sqrt(new_square * old_square))
    return best

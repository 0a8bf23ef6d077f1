"""The hidden Markov chain, in the forms that the recursions read."""

from functools import cached_property

import numpy as np

from emstep.engine.values import Array
from emstep.hmm.scaled import FLOOR
from emstep.kernels.jit import kernel

IGNORED = 1e-20 * FLOOR  # a smaller transition is lost in FLOOR, and its subnormal products would be slow
SAFE = 1e-38  # FLOOR is negligible beside the square of this


class Chain:
    """`resets`, `matrices` and `spans` have two halves: for the forward recursion, and for the backward one."""

    def __init__(self, start: Array, transitions: Array) -> None:
        """Both are reflected into the simplex: an extrapolation often overshoots a probability that tends to 0."""
        k = self.k = len(start)
        self.resets, self.transitions = np.ones((2, k)), np.empty((k, k))
        self.matrices, self.spans = np.empty((2, k, k)), np.empty((2, k, 2), np.intp)
        least = _lay_out(start, transitions, self.resets, self.transitions, self.matrices, self.spans)
        self.start = self.resets[0]
        self.mixes = least > SAFE
        """Whether every move is so much likelier than FLOOR that the forward recursion needs no check."""

    @cached_property
    def logs(self) -> tuple[Array, Array]:
        """The resets and the matrices. A last row of zeros stands for the end of a sequence."""
        matrices = np.ones((2, self.k + 1, self.k))
        matrices[:, :-1] = self.transitions.T, self.transitions
        with np.errstate(divide="ignore"):
            return np.log(self.resets), np.log(matrices)


@kernel
def _lay_out(start: Array, given: Array, resets: Array, transitions: Array, matrices: Array, spans: Array) -> float:
    """Returns the least transition. A span covers the entries that are not zero in four rows, from its own on."""
    k, least, start_total = len(start), 1.0, 0.0
    for i in range(k):
        start_total += abs(start[i])
        for side in range(2):
            spans[side, i, 0], spans[side, i, 1] = k, 0
    for i in range(k):
        resets[0, i], total = abs(start[i]) / start_total, 0.0
        for j in range(k):
            total += abs(given[i, j])
        for j in range(k):
            transitions[i, j] = value = abs(given[i, j]) / total
            matrices[0, j, i] = matrices[1, i, j] = value if value > IGNORED else 0.0
            least = min(least, value)
            if value > 0:
                spans[0, j, 0], spans[0, j, 1] = min(spans[0, j, 0], i), i + 1
                spans[1, i, 0], spans[1, i, 1] = min(spans[1, i, 0], j), j + 1
    for side in range(2):
        for i in range(k):
            for other in range(i + 1, min(i + 4, k)):
                spans[side, i, 0] = min(spans[side, i, 0], spans[side, other, 0])
                spans[side, i, 1] = max(spans[side, i, 1], spans[side, other, 1])
    return least


def stationary_distribution(transitions: Array) -> Array:
    """The long-run share of each state. If there are several such, one that has a part in each closed class."""
    k = len(transitions)
    shares = np.linalg.lstsq(np.vstack([transitions.T - np.eye(k), np.ones(k)]), np.eye(k + 1)[k], rcond=None)[0]
    return np.maximum(shares, 0) / np.maximum(shares, 0).sum()


def sample_states(start: Array, transitions: Array, n_rows: int, rng: np.random.Generator) -> Array:
    thresholds = np.cumsum(np.vstack([transitions, start]), axis=1)
    states = np.empty(n_rows, np.intp)
    _walk(thresholds / thresholds[:, -1:], rng.random(n_rows), states)
    return states


@kernel
def _walk(thresholds: Array, draws: Array, states: Array) -> None:
    state = k = thresholds.shape[1]
    for t in range(len(draws)):
        following = 0
        for j in range(k - 1):
            following += thresholds[state, j] <= draws[t]
        states[t] = state = following

"""Tail probabilities, as logs where they may be far too small for a float."""

from math import lgamma, log, log1p

import numpy as np

from emstep.engine.values import Array
from emstep.kernels.jit import helper, kernel

CENTRAL_SHARES = np.geomspace(0.04, 0.8, 10)  # of a sequence's windows; each one tried costs a factor in the p-value


@helper
def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0)


@kernel
def log_binomial_tail(k: int, n: int, p: float) -> float:
    """P(k or more of n), or 1 if k is no more than expected."""
    if k <= n * p:
        return 0.0
    total = term = 1.0
    for j in range(k, n):
        term *= (n - j) / (j + 1) * p / (1 - p)
        total += term
        if term < 1e-12 * total:
            break
    return min(_log_choose(n, k) + k * log(p) + (n - k) * log1p(-p) + log(total), 0.0)


@kernel
def log_fisher_tail(a: int, n_a: int, b: int, n_b: int) -> float:
    """Fisher's one-sided test that a of n_a is more than b of n_b, or 1 if it is no more."""
    if a * n_b <= b * n_a:
        return 0.0
    total = term = 1.0
    for j in range(min(n_a - a, b)):
        term *= (n_a - a - j) * (b - j) / ((a + j + 1.0) * (n_b - b + j + 1.0))
        total += term
        if term < 1e-12 * total:
            break
    return min(_log_choose(n_a, a) + _log_choose(n_b, b) - _log_choose(n_a + n_b, a + b) + log(total), 0.0)


def centrality(starts: Array, n_windows: Array) -> tuple[float, float]:
    """The log p-value that sites, one a sequence, gather at the centre, and the central share of windows with the most.

    `starts` count from 0. This is CentriMo's binomial test (Bailey & Machanick 2012), adjusted for the regions tried.
    Where lengths differ the binomial takes the mean chance, which errs on the safe side (Hoeffding 1956).
    """
    if not len(starts):
        return 0.0, 1.0
    lengths, counts = np.unique(n_windows, return_counts=True)
    nearest_end = np.minimum(starts, n_windows - 1 - starts)
    best = 0.0, 1.0
    for share in CENTRAL_SHARES.tolist():
        n_inside = int((nearest_end >= (n_windows * ((1 - share) / 2)).astype(np.int64)).sum())
        chance = float(counts @ (1 - 2 * (lengths * ((1 - share) / 2)).astype(np.int64) / lengths)) / len(starts)
        best = min(best, (log_binomial_tail(n_inside, len(starts), chance), chance))
    return min(best[0] + log(len(CENTRAL_SHARES)), 0.0), best[1]


def q_values(p_values: Array, n_tests: int) -> Array:
    """Benjamini and Hochberg's. If only the least p-values are given, only a high q-value can be too high."""
    order = p_values.argsort()[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(p_values[order] * n_tests / np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)

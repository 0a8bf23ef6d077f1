"""MEME's E-value, in logs: the expected number of alignments as good in random sequences (Bailey & Gribskov 1998).

A column's p-value is the chance that as many background letters give as large a log-likelihood ratio. The motif's is
that of the product of its columns' p-values. The E-value multiplies it by the number of ways to choose the sites.
"""

from math import erfc, exp, inf, lgamma, log, pi, sqrt

import numpy as np

from emstep.engine.values import Array
from emstep.kernels.jit import helper, kernel

MOST_EXACT = 64  # sites; beyond it the chi-square tail is used, with the correction that it needs at this many
GRID_POINTS = 2500  # of a column's statistic; finer is more exact, and slower to tabulate


class EValues:
    """Tables for one background and one set of sequence lengths."""

    def __init__(self, letters: Array, lengths: Array, n_variants: int, one_per_sequence: bool) -> None:
        self.letters = np.maximum(letters, 1e-4)
        self.lengths = np.sort(lengths)[::-1]
        self.n_variants = n_variants
        self.one_per_sequence = one_per_sequence
        n_exact = min(MOST_EXACT, len(lengths) if one_per_sequence else int(lengths.sum()))
        reach = n_exact * -log(self.letters.min())
        self.step = max(0.01, reach / GRID_POINTS)
        counts = np.arange(n_exact + 1)
        n_log_n = counts * np.log(np.maximum(counts, 1))
        self.terms = np.rint((n_log_n - np.outer(np.log(self.letters), counts)) / self.step).astype(np.int64)
        """(letters, count): the statistic, the sum over letters of count ln(count / background), on a grid."""
        self.lowest = (n_log_n / self.step).astype(np.int64) - len(letters)
        self.log_tails = self._log_tails(int(reach / self.step) + 2 * len(letters) + 2)
        self._alignments: dict[int, Array] = {}

    def _log_tails(self, n_points: int) -> Array:
        """(sites, statistic above `lowest`)"""
        counts = np.arange(len(self.lowest))
        log_factorials = np.cumsum(np.log(np.maximum(counts, 1)))
        weights = np.exp(np.outer(np.log(self.letters), counts) - log_factorials)
        masses = np.zeros((len(counts), n_points))
        _convolve(self.terms, weights, self.lowest, masses)
        tails = np.cumsum(masses[:, ::-1], axis=1)[:, ::-1] * np.exp(log_factorials)[:, None]
        least = np.where(tails > 0, tails, 1.0).min(1, keepdims=True)
        return np.log(np.clip(tails, least, 1.0))

    def log_alignments(self, width: int, most_sites: int) -> Array:
        """For 0, 1, 2, ... sites: the log of the number of ways to choose them. Infinite if there is no room."""
        if len(logs := self._alignments.get(width, np.empty(0))) <= most_sites:
            windows = self.lengths[self.lengths >= width] - width + 1
            n_choices = len(windows) if self.one_per_sequence else int(windows.sum())
            taken = np.arange(min(2 * most_sites, n_choices))
            ways = (
                self.n_variants * (n_choices - taken) / (taken + 1) * (windows[taken] if self.one_per_sequence else 1)
            )
            logs = np.full(2 * most_sites + 1, inf)
            logs[: len(taken) + 1] = np.concatenate([[0.0], np.cumsum(np.log(ways))])
            self._alignments[width] = logs
        return logs

    def best(self, letters: Array, site_counts: Array, widths: range) -> tuple[float, int, int, int]:
        """Over the first n rows of `letters`, n in `site_counts`, and its runs of columns: (log E, n, first, width)."""
        log_p = np.empty((len(site_counts), letters.shape[1]))
        _column_log_p(letters, site_counts, self.letters, self.terms, self.lowest, self.log_tails, self.step, log_p)
        alignments = np.array([self.log_alignments(width, site_counts[-1])[site_counts] for width in widths])
        log_e, level, first, width = _best_run(log_p, widths.start, alignments)
        return log_e, int(site_counts[level]), first, width


@kernel
def _convolve(terms: Array, weights: Array, lowest: Array, masses: Array) -> None:
    """Add one letter at a time to the joint distribution of the number of letters and the statistic."""
    n_rows, n_points = masses.shape
    masses[0, -lowest[0]] = 1.0
    for letter in range(len(terms)):
        for n in range(n_rows - 1, 0, -1):
            for count in range(1, n + 1):
                shift = lowest[n - count] + terms[letter, count] - lowest[n]
                used = min(n_points, n_points * (n - count) // (n_rows - 1) + 2 * len(terms) + 2)
                old, new = masses[n - count, max(0, -shift) : used], masses[n, max(0, shift) :]
                weight = weights[letter, count]
                for point in range(min(len(old), len(new))):
                    new[point] += weight * old[point]


@helper
def _log_chi_square_tail(ratio: float, size: int) -> float:
    """P(chi-square >= 2 ratio) for size - 1 degrees of freedom, an odd number (Abramowitz & Stegun 26.4.4)."""
    total = erfc(sqrt(ratio)) * exp(ratio) if ratio < 500 else 1 / sqrt(pi * ratio)
    term = 2 * sqrt(ratio / pi)
    for k in range(1, size // 2):
        total += term
        term *= ratio / (k + 0.5)
    return log(total) - ratio


@kernel
def _column_log_p(
    letters: Array,
    site_counts: Array,
    background: Array,
    terms: Array,
    lowest: Array,
    log_tails: Array,
    step: float,
    log_p: Array,
) -> None:
    """Infinite for a column in which a site has an unknown letter."""
    size, n_exact = len(background), len(lowest) - 1
    counts = np.zeros((letters.shape[1], size + 1), np.int64)
    n = 0
    for level in range(len(site_counts)):
        while n < site_counts[level]:
            for c in range(letters.shape[1]):
                counts[c, letters[n, c]] += 1
            n += 1
        for c in range(letters.shape[1]):
            if counts[c, size]:
                log_p[level, c] = inf
            elif n <= n_exact:
                point = -lowest[n]
                for letter in range(size):
                    point += terms[letter, counts[c, letter]]
                log_p[level, c] = log_tails[n, min(max(point, 0), log_tails.shape[1] - 1)]
            else:
                ratio = 0.0
                for letter in range(size):
                    if counts[c, letter]:
                        ratio += counts[c, letter] * log(counts[c, letter] / (n * background[letter]))
                ratio = max(ratio, 0.0)
                smaller = ratio * n_exact / n
                point = min(int(smaller / step) + size, log_tails.shape[1] - 1)
                correction = log_tails[n_exact, point] - _log_chi_square_tail(smaller, size)
                log_p[level, c] = min(_log_chi_square_tail(ratio, size) + correction, 0.0)


@kernel
def log_product_p(log_product: float, n: int) -> float:
    """The log of the chance that the product of `n` uniform values is this small."""
    x = -log_product
    if x < 1e-9:
        return 0.0
    # The sum of x^i / i! for i < n, relative to its largest term.
    peak = min(n - 1, int(x))
    total = term = 1.0
    for i in range(peak, 0, -1):
        term *= i / x
        total += term
    term = 1.0
    for i in range(peak + 1, n):
        term *= x / i
        total += term
    return min(log(total) + peak * log(x) - lgamma(peak + 1.0) - x, 0.0)


@kernel
def _best_run(log_p: Array, min_width: int, alignments: Array) -> tuple[float, int, int, int]:
    best, n_columns = (inf, 0, 0, min_width), log_p.shape[1]
    sums = np.empty(n_columns)
    for level in range(len(log_p)):
        for first in range(n_columns):
            sums[first] = 0.0
        for width in range(1, min(min_width + len(alignments) - 1, n_columns) + 1):
            lowest, place = inf, 0
            for first in range(n_columns - width + 1):
                sums[first] += log_p[level, first + width - 1]
                if sums[first] < lowest:
                    lowest, place = sums[first], first
            if width >= min_width and lowest + alignments[width - min_width, level] < best[0]:
                log_e = log_product_p(lowest, width) + alignments[width - min_width, level]
                if log_e < best[0]:
                    best = log_e, level, place, width
    return best

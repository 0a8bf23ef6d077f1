"""A row's missing cells under eight normal mixtures at once, one in each lane.

All lanes see the same row, so they share its pattern and nothing is gathered or padded. With P a precision matrix, M
the missing cells and g = (P mean)_M - P_MO x_O, those cells have covariance C = inv(P_MM) and mean C g (Little & Rubin
2002, section 11.2). Cells that are zero, as most indicators are, add nothing to any sum and are skipped.

In `x`, NaN is a missing cell, and -inf and +inf are cells below and above their entry of `limits`. Symmetric and
triangular matrices are stored as their lower triangles, row by row, and every array of parameters ends in the lanes.
Outputs by cell follow the order of `np.nonzero(~np.isfinite(x))`.
"""

from math import copysign, erfc, exp, inf, log, pi, sqrt
from typing import Any, NamedTuple

import numpy as np

from emstep.kernels import Array, lanes
from emstep.kernels.jit import helper, kernel
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import empty_tiles

LEAST_PIVOT = 1e-12
DEEPEST = -30.0  # standard deviations; the normal tail underflows at about -38
NEGLIGIBLE = 1e-3  # a component with less of a row is left out of its expected values, which halves their cost


def _borrowing(compiled: Any) -> Any:
    """Nothing here makes an array, and counting references to those passed for each row took a fifth of the time."""
    compiled.targetoptions["_nrt"] = False
    return compiled


class Terms(NamedTuple):
    """log(weight x density) = constant + pull . x - x' precision x / 2, for k components of d columns."""

    constants: Array
    pulls: Array
    precisions: Array


class Row(NamedTuple):
    """Working space: what is known of one row."""

    columns: Array
    """Of the unknown cells, and at [1] those of the present ones that are not zero."""
    shares: Array
    """Each component's responsibility, and last the row's log-likelihood."""
    means: Array
    covariances: Array
    matrices: Array
    lines: Array
    places: Array
    """In a packed matrix: the pairs of present cells, and at [1] each unknown cell with each present one."""
    numbers: Array
    """The products of those pairs, and at [1] the present cells."""

    @staticmethod
    def for_terms(terms: Terms) -> "Row":
        (k, d, _), size = terms.pulls.shape, terms.precisions.shape[1]
        shapes = (k + 1, 1), (k, d), (k, size), (2, size), (4, d + 1)
        shares, means, covariances, matrices, lines = (empty_tiles(n, width, True) for n, width in shapes)
        places, numbers = np.zeros((2, size + 4), np.intp), np.zeros((2, size + 4))
        return Row(np.empty((2, d + 1), np.intp), shares, means, covariances, matrices, lines, places, numbers)


@_borrowing
@helper
def _at(i: int, j: int) -> int:
    return (i * (i + 1) >> 1) + j


@_borrowing
@kernel
def whiten(matrices: Array, a: int, roots: Array, b: int, n: int, lines: Array) -> None:
    """Triangular roots[b] with root' root = inv(matrices[a]), both n x n. Leaves the log determinant in lines[0, 0]."""
    log_determinant, product = lanes.spread(0.0), lanes.spread(1.0)
    for i in range(n):
        pivot = lanes.load(matrices, (a, _at(i, i)))
        for j in range(i):  # row i of the Cholesky factor
            factor = lanes.spread(0.0)
            for m in range(j + 1):
                factor += lanes.load(roots, (b, _at(j, m))) * lanes.load(matrices, (a, _at(i, m)))
            lanes.store(lines, (0, j), factor)
            pivot -= factor * factor
        pivot = lanes.maximum(pivot, LEAST_PIVOT)
        scale = 1.0 / lanes.root(pivot)
        for m in range(i):
            entry = lanes.spread(0.0)
            for j in range(m, i):
                entry -= lanes.load(lines, (0, j)) * lanes.load(roots, (b, _at(j, m)))
            lanes.store(roots, (b, _at(i, m)), scale * entry)
        lanes.store(roots, (b, _at(i, i)), scale)
        product *= pivot
        if i % 16 == 15 or i == n - 1:  # before the product can leave the range of floats
            log_determinant, product = log_determinant + lanes.ln(product), lanes.spread(1.0)
    lanes.store(lines, (0, 0), log_determinant)


@_borrowing
@kernel
def square(roots: Array, a: int, out: Array, b: int, n: int) -> None:
    """out[b] = roots[a]' roots[a]."""
    for i in range(n):
        for j in range(i + 1):
            entry = lanes.spread(0.0)
            for m in range(i, n):
                entry += lanes.load(roots, (a, _at(m, i))) * lanes.load(roots, (a, _at(m, j)))
            lanes.store(out, (b, _at(i, j)), entry)


@_borrowing
@kernel
def add_terms(means: Array, roots: Array, terms: Terms) -> None:
    """Fills in `terms`, whose constants arrive as the log weights."""
    k, d = means.shape[:2]
    for c in range(k):
        square(roots, c, terms.precisions, c, d)
        constant = lanes.load(terms.constants, (c, 0))
        for i in range(d):
            pull = lanes.spread(0.0)
            for j in range(d):
                pull += lanes.load(terms.precisions, (c, _at(max(i, j), min(i, j)))) * lanes.load(means, (c, j))
            lanes.store(terms.pulls, (c, i), pull)
            constant += lanes.ln(lanes.load(roots, (c, _at(i, i)))) - 0.5 * pull * lanes.load(means, (c, i))
        lanes.store(terms.constants, (c, 0), constant)


@_borrowing
@kernel
def _censor(row: Row, c: int, n: int, i: int, limit: float, side: float) -> None:
    """Takes in that unknown cell i lies beyond a limit, by matching the truncated normal's moments (Minka 2001)."""
    shares, means, covariances, lines = row.shares, row.means, row.covariances, row.lines
    for lane in range(WIDTH):
        sd = sqrt(lanes.at(covariances, (c, _at(i, i), lane)))
        depth = side * (lanes.at(means, (c, i, lane)) - limit) / sd
        t = max(depth, DEEPEST)
        mass = 0.5 * erfc(-t / sqrt(2.0))
        ratio = exp(-0.5 * t * t) / (sqrt(2 * pi) * mass)
        lanes.put(shares, (c, 0, lane), lanes.at(shares, (c, 0, lane)) + log(mass) - 0.5 * (depth * depth - t * t))
        lanes.put(lines, (0, 0, lane), side * (ratio + t - depth) / sd)
        lanes.put(lines, (0, 1, lane), ratio * (ratio + t) / (sd * sd))
    for a in range(n):
        lanes.store(lines, (1, a), lanes.load(covariances, (c, _at(max(a, i), min(a, i)))))
    for a in range(n):
        along = lanes.load(lines, (1, a))
        lanes.store(means, (c, a), lanes.load(means, (c, a)) + along * lanes.load(lines, (0, 0)))
        for b in range(a + 1):
            lost = along * lanes.load(lines, (0, 1)) * lanes.load(lines, (1, b))
            lanes.store(covariances, (c, _at(a, b)), lanes.load(covariances, (c, _at(a, b))) - lost)


@_borrowing
@helper
def _list_cells(x: Array, r: int, columns: Array, places: Array, numbers: Array) -> tuple[int, int, bool]:
    """Once for all components, whose loops over pairs are then long and regular."""
    n, n_present, censored = 0, 0, False
    for j in range(x.shape[1]):
        cell = lanes.at(x, (r, j))
        lanes.put(columns, (0, n), j)
        lanes.put(columns, (1, n_present), j)
        lanes.put(numbers, (1, n_present), cell)
        n += not abs(cell) < inf
        n_present += (abs(cell) < inf) & (cell != 0)
        censored |= abs(cell) == inf
    for a in range(n_present):
        first, own, cell = _at(a, 0), _at(lanes.at(columns, (1, a)), 0), lanes.at(numbers, (1, a))
        for b in range(a + 1):
            lanes.put(places, (0, first + b), own + lanes.at(columns, (1, b)))
            lanes.put(numbers, (0, first + b), cell * lanes.at(numbers, (1, b)))
    for t in range(_at(n_present, 0), _at(n_present, 4)):  # so that they can be read in fours
        lanes.put(numbers, (0, t), 0.0)
    for a in range(n):
        for b in range(n_present):
            i, j = lanes.at(columns, (0, a)), lanes.at(columns, (1, b))
            lanes.put(places, (1, a * n_present + b), _at(max(i, j), min(i, j)))
    return n, n_present, censored


@_borrowing
@helper
def _term(precisions: Array, c: int, places: Array, numbers: Array, t: int) -> Any:
    return lanes.load(precisions, (c, lanes.at(places, (0, t)))) * lanes.at(numbers, (0, t))


@_borrowing
@kernel
def _condition(x: Array, limits: Array, r: int, terms: Terms, row: Row) -> tuple[int, int]:
    """Fills in `row` for x[r], and returns how many of its cells are unknown, and how many present and not zero."""
    (constants, pulls, precisions), (columns, shares, means, covariances, matrices, lines, places, numbers) = terms, row
    k, (n, n_present, censored) = len(pulls), _list_cells(x, r, columns, places, numbers)
    top = lanes.spread(-inf)
    for c in range(k):
        sum0 = sum1 = sum2 = sum3 = lanes.spread(0.0)
        for t in range(0, _at(n_present, 0), 4):
            sum0 += _term(precisions, c, places, numbers, t)
            sum1 += _term(precisions, c, places, numbers, t + 1)
            sum2 += _term(precisions, c, places, numbers, t + 2)
            sum3 += _term(precisions, c, places, numbers, t + 3)
        total = lanes.load(constants, (c, 0)) - (sum0 + sum1 + sum2 + sum3)
        for a in range(n_present):  # the diagonal counts half
            linear = lanes.load(pulls, (c, lanes.at(columns, (1, a)))) * lanes.at(numbers, (1, a))
            total += linear + 0.5 * _term(precisions, c, places, numbers, _at(a, a))
        for a in range(n):
            i = lanes.at(columns, (0, a))
            pull = lanes.load(pulls, (c, i))
            for b in range(n_present):
                pull -= lanes.load(precisions, (c, lanes.at(places, (1, a * n_present + b)))) * lanes.at(
                    numbers, (1, b)
                )
            lanes.store(lines, (1, a), pull)
            for b in range(a + 1):
                lanes.store(matrices, (0, _at(a, b)), lanes.load(precisions, (c, _at(i, lanes.at(columns, (0, b))))))
        if n:
            whiten(matrices, 0, matrices, 1, n, lines)
            square(matrices, 1, covariances, c, n)
            total -= 0.5 * lanes.load(lines, (0, 0))
        for a in range(n):
            mean = lanes.spread(0.0)
            for b in range(n):
                mean += lanes.load(covariances, (c, _at(max(a, b), min(a, b)))) * lanes.load(lines, (1, b))
            lanes.store(means, (c, a), mean)
            total += 0.5 * mean * lanes.load(lines, (1, a))
        lanes.store(shares, (c, 0), total)
        for a in range(n if censored else 0):
            i = lanes.at(columns, (0, a))
            if abs(lanes.at(x, (r, i))) == inf:
                _censor(row, c, n, a, lanes.at(limits, (r, i)), copysign(1.0, lanes.at(x, (r, i))))
        top = lanes.maximum(top, lanes.load(shares, (c, 0)))
    total = lanes.spread(0.0)
    for c in range(k):
        share = lanes.exp_above(lanes.load(shares, (c, 0)) - top, -40.0)
        lanes.store(shares, (c, 0), share)
        total += share
    for c in range(k):
        lanes.store(shares, (c, 0), lanes.load(shares, (c, 0)) / total)
    lanes.store(shares, (k, 0), top + lanes.ln(total))
    return n, n_present


@_borrowing
@kernel
def add_moments(
    x: Array, limits: Array, weights: Array, terms: Terms, row: Row, counts: Array, sums: Array, products: Array
) -> None:
    """The E-step. `weights` is (rows, 8). The entry of `counts` after the components' gets the log-likelihood."""
    columns, shares, means, covariances, _, _, places, numbers = row
    for r in range(len(x)):
        n, n_present = _condition(x, limits, r, terms, row)
        for c in range(len(counts)):
            weight = lanes.load(weights, (r,)) * lanes.load(shares, (c, 0))
            _add(counts, c, 0, weight)
            if c == len(sums):
                break
            for t in range(_at(n_present, 0)):
                _add(products, c, lanes.at(places, (0, t)), weight * lanes.at(numbers, (0, t)))
            for a in range(n_present):
                _add(sums, c, lanes.at(columns, (1, a)), weight * lanes.at(numbers, (1, a)))
            for a in range(n):
                i, own = lanes.at(columns, (0, a)), weight * lanes.load(means, (c, a))
                _add(sums, c, i, own)
                for b in range(n_present):
                    _add(products, c, lanes.at(places, (1, a * n_present + b)), own * lanes.at(numbers, (1, b)))
                for b in range(a + 1):
                    product = own * lanes.load(means, (c, b)) + weight * lanes.load(covariances, (c, _at(a, b)))
                    _add(products, c, _at(i, lanes.at(columns, (0, b))), product)


@_borrowing
@helper
def _add(totals: Array, c: int, place: int, amount: Any) -> None:
    lanes.store(totals, (c, place), lanes.load(totals, (c, place)) + amount)


@_borrowing
@helper
def _value(curves: Array, j: int, z: float) -> float:
    last = curves.shape[1] - 3
    place = min(max((z - lanes.at(curves, (j, 0))) * lanes.at(curves, (j, 1)), 0.0), last - 1e-9)
    below = lanes.at(curves, (j, 2 + int(place)))
    return below + (place - int(place)) * (lanes.at(curves, (j, 3 + int(place))) - below)


@_borrowing
@kernel
def expect_values(x: Array, limits: Array, weights: Array, terms: Terms, row: Row, curves: Array, out: Array) -> None:
    """Each unknown cell's expected value on its column's own scale, averaged over the lanes with (rows, 8) `weights`.

    curves[j] is a grid's first point, its points per unit, and the values there; with no points per unit, column j is
    its own scale. Three Gauss-Hermite nodes integrate over each component.
    """
    columns, shares, means, covariances = row[:4]
    first = 0
    for r in range(len(x)):
        n, _ = _condition(x, limits, r, terms, row)
        total = 0.0
        for c in range(len(means)):
            for lane in range(WIDTH):
                share = lanes.at(shares, (c, 0, lane))
                weight = share * lanes.at(weights, (r, lane))
                if share < NEGLIGIBLE or weight == 0:
                    continue
                total += weight
                for a in range(n):
                    j, z = lanes.at(columns, (0, a)), lanes.at(means, (c, a, lane))
                    if lanes.at(curves, (j, 1)):
                        reach = sqrt(3 * lanes.at(covariances, (c, _at(a, a), lane)))
                        z = (_value(curves, j, z - reach) + 4 * _value(curves, j, z) + _value(curves, j, z + reach)) / 6
                    lanes.put(out, (first + a,), lanes.at(out, (first + a,)) + weight * z)
        for a in range(first, first + n):
            lanes.put(out, (a,), lanes.at(out, (a,)) / total)
        first += n


@_borrowing
@helper
def _choose_component(row: Row, offsets: Array, n: int, uniform: Array, r: int) -> None:
    """Moves the drawn component's means, covariance and offsets to lines[1], matrices[0] and lines[2]."""
    columns, shares, means, covariances, matrices, lines = row[:6]
    left = lanes.load(uniform, (r,)) + 1e-300
    for c in range(len(means)):
        for a in range(n):
            lanes.store(lines, (1, a), lanes.if_above(left, 0.0, lanes.load(means, (c, a)), lanes.load(lines, (1, a))))
            offset = lanes.load(offsets, (c, lanes.at(columns, (0, a))))
            lanes.store(lines, (2, a), lanes.if_above(left, 0.0, offset, lanes.load(lines, (2, a))))
        for a in range(_at(n, 0)):
            chosen = lanes.if_above(left, 0.0, lanes.load(covariances, (c, a)), lanes.load(matrices, (0, a)))
            lanes.store(matrices, (0, a), chosen)
        left -= lanes.load(shares, (c, 0))


@_borrowing
@helper
def _choose_level(row: Row, first: int, stop: int, noise: Array, place: int) -> None:
    """Draws one category, whose indicators are the unknown cells from `first` to `stop`, by the Gumbel-max trick.

    Each level's odds against the reference level are the normal density at its corner, times exp(offset).
    """
    matrices, lines = row.matrices, row.lines
    for a in range(first, stop):
        lanes.store(lines, (3, a), 0.0 - lanes.load(lines, (1, a)))
    for a in range(first, stop):
        whitened = lanes.spread(0.0)
        for b in range(a + 1):
            whitened += lanes.load(matrices, (1, _at(a, b))) * lanes.load(lines, (3, b))
        lanes.store(lines, (0, a), whitened)
    best, level = lanes.spread(0.0), lanes.spread(-1.0)
    for a in range(first, stop):
        score = lanes.load(lines, (2, a)) + lanes.load(noise, (place + a,))
        for b in range(a, stop):
            entry = lanes.load(matrices, (1, _at(b, a)))
            score -= entry * (lanes.load(lines, (0, b)) + 0.5 * entry)
        level, best = lanes.if_above(score, best, float(a), level), lanes.maximum(score, best)
    for a in range(first, stop):
        indicator = lanes.if_above(0.5, (level - float(a)) * (level - float(a)), 1.0, 0.0)
        lanes.store(lines, (3, a), lanes.load(lines, (3, a)) + indicator)


@_borrowing
@kernel
def draw_cells(
    x: Array, limits: Array, terms: Terms, row: Row, widths: Array, offsets: Array, uniform: Array, out: Array
) -> None:
    """A joint draw of each row's unknown cells in every lane: each cell given those before it.

    `widths` is the number of indicators at a category's first column, and 0 for a number. `uniform` is (rows, 8).
    `out` arrives as noise: normal for numbers, and for indicators Gumbel less the reference level's Gumbel.
    """
    columns, matrices, lines = row.columns, row.matrices, row.lines
    first = 0
    for r in range(len(x)):
        n, _ = _condition(x, limits, r, terms, row)
        _choose_component(row, offsets, n, uniform, r)
        whiten(matrices, 0, matrices, 1, n, lines)
        a = 0
        while a < n:  # lines[3] gets the deviations from the means
            width = lanes.at(widths, (lanes.at(columns, (0, a)),))
            if width:
                _choose_level(row, a, a + width, out, first)
            else:
                rest = lanes.load(out, (first + a,))
                for b in range(a):
                    rest -= lanes.load(matrices, (1, _at(a, b))) * lanes.load(lines, (3, b))
                lanes.store(lines, (3, a), rest / lanes.load(matrices, (1, _at(a, a))))
            a += max(width, 1)
        for a in range(n):
            j, mean, deviation = lanes.at(columns, (0, a)), lanes.load(lines, (1, a)), lanes.load(lines, (3, a))
            lanes.store(out, (first + a,), mean + deviation)
            if abs(lanes.at(x, (r, j))) == inf:
                # The distance to the limit is made gamma with the same two moments (Wilson & Hilferty 1931).
                gap = mean - lanes.at(limits, (r, j))
                cube_root = 1.0 + deviation / (3.0 * gap) - lanes.load(matrices, (0, _at(a, a))) / (9.0 * gap * gap)
                cube_root = lanes.maximum(cube_root, 0.0)
                lanes.store(out, (first + a,), lanes.at(limits, (r, j)) + gap * cube_root * cube_root * cube_root)
        first += n

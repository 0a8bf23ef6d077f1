"""The E-step of the admixture model (Alexander, Novembre & Lange 2009; for likelihoods, Skotte et al. 2013).

A person with ancestry q carries an allele of frequencies f with chance h = q . f. Every statistic is a slope of the
log-likelihood: an allele's expected count in a population is its frequency times the slope in that frequency, and
likewise for ancestry. Parameters arrive as roots; `model` says why.
"""

from math import log, sqrt
from typing import Any

import numpy as np

from emstep.kernels import Array
from emstep.kernels.jit import helper, kernel
from emstep.kernels.lanes import at, put
from emstep.kernels.vectors import add_totals, constant, if_bit, load, split_power, spread, store

LEAST_ROOT = 1e-6  # a share of 1e-12 costs nothing, can still grow, and keeps float32 clear of subnormal numbers
LOW_BITS = 0x55555555  # of sixteen genotypes; alone, they say that all are missing
TILE = 24  # words of people at a time: their slopes at four sites, and their ancestry, stay in the L1 cache


@helper
def _slopes(word: Any, likelihoods: Array, where: Any, h: Any, rest: Any, q: Array) -> Any:
    """Sixteen genotypes' probabilities, and the slopes of their logs in `h` and in `rest`, which is 1 - h."""
    zero, one, two = constant(q, 0.0), constant(q, 1.0), constant(q, 2.0)
    low, high = word, word >> 1
    missing = low & ~high
    if len(likelihoods):
        site, first = where
        none, single = load(likelihoods, (site, 0, first)), load(likelihoods, (site, 1, first))
        by_h, by_rest = single * rest + load(likelihoods, (site, 2, first)) * h, none * rest + single * h
        probability = by_h * h + by_rest * rest
        scale = if_bit(missing, zero, two / probability)
    else:
        probability = if_bit(high, rest, h) * if_bit(low, rest, h)
        by_h, by_rest = if_bit(low, zero, if_bit(high, rest, h + h)), if_bit(high, if_bit(low, rest + rest, h), zero)
        scale = one / probability
    return if_bit(missing, one, probability), by_h * scale, by_rest * scale


@kernel
def two_allele_slopes(
    packed: Array, likelihoods: Array, hidden: Array, q: Array, f: Array, least: float, out: Any
) -> float:
    """The log-likelihood of sites with two alleles, four sites at a time. Slopes are added to `out`.

    `packed` is (sites, bytes) as in a .bed file, and `likelihoods` is (sites, 3, people) or empty. Site j is missing in
    the people whose bits are set in row j of `hidden`, whose rows repeat. `q` is (words, K, 16), and `f` is
    (2, K, sites): the frequencies of the counted allele and of the other, with the sites padded to a multiple of 4.
    `least` is added to each chance. `out` has arrays shaped like `q` and `f`, and scratch space (TILE, 8, 16).
    """
    by_q, by_f, slopes = out
    n_sites, n_bytes = packed.shape
    n_words, k = q.shape[:2]
    words = np.zeros((4, n_words), np.uint32)
    raw = words.view(np.uint8)
    zero, floor = constant(q, 0.0), constant(q, least)
    product, n_doublings = constant(q, 1.0), 0.0
    for j in range(0, n_sites, 4):
        for s in range(4):
            site, pattern = min(j + s, n_sites - 1), np.uint32(j + s) % np.uint32(len(hidden))
            for i in range(n_bytes):
                put(raw, (s, i), at(packed, (site, i)))
            for w in range(n_words):
                mask = at(hidden, (pattern, w)) if j + s < n_sites else np.uint32(0xFFFFFFFF)
                put(words, (s, w), np.uint32(at(words, (s, w)) & ~mask | mask & LOW_BITS))
        j1, j2, j3 = min(j + 1, n_sites - 1), min(j + 2, n_sites - 1), min(j + 3, n_sites - 1)
        powers = zero
        for first in range(0, n_words, TILE):
            stop = min(first + TILE, n_words)
            for w in range(first, stop):
                h0 = h1 = h2 = h3 = r0 = r1 = r2 = r3 = floor
                for c in range(k):
                    own = load(q, (w, c))
                    h0, r0 = h0 + own * spread(f, (0, c, j)), r0 + own * spread(f, (1, c, j))
                    h1, r1 = h1 + own * spread(f, (0, c, j + 1)), r1 + own * spread(f, (1, c, j + 1))
                    h2, r2 = h2 + own * spread(f, (0, c, j + 2)), r2 + own * spread(f, (1, c, j + 2))
                    h3, r3 = h3 + own * spread(f, (0, c, j + 3)), r3 + own * spread(f, (1, c, j + 3))
                p0, a0, b0 = _slopes(at(words, (0, w)), likelihoods, (j, 16 * w), h0, r0, q)
                p1, a1, b1 = _slopes(at(words, (1, w)), likelihoods, (j1, 16 * w), h1, r1, q)
                p2, a2, b2 = _slopes(at(words, (2, w)), likelihoods, (j2, 16 * w), h2, r2, q)
                p3, a3, b3 = _slopes(at(words, (3, w)), likelihoods, (j3, 16 * w), h3, r3, q)
                # A running product takes the place of a logarithm for each genotype.
                product, power01 = split_power(product * (p0 * p1))
                product, power23 = split_power(product * (p2 * p3))
                powers += power01 + power23
                for c in range(k):
                    counted = load(by_q, (w, c)) + (
                        a0 * spread(f, (0, c, j))
                        + a1 * spread(f, (0, c, j + 1))
                        + a2 * spread(f, (0, c, j + 2))
                        + a3 * spread(f, (0, c, j + 3))
                        + b0 * spread(f, (1, c, j))
                        + b1 * spread(f, (1, c, j + 1))
                        + b2 * spread(f, (1, c, j + 2))
                        + b3 * spread(f, (1, c, j + 3))
                    )
                    store(by_q, (w, c), counted)
                _store_four(slopes, w - first, 0, (a0, a1, a2, a3))
                _store_four(slopes, w - first, 4, (b0, b1, b2, b3))
            for c in range(k):
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero
                for w in range(first, stop):
                    own, t = load(q, (w, c)), w - first
                    a0, b0 = a0 + own * load(slopes, (t, 0)), b0 + own * load(slopes, (t, 4))
                    a1, b1 = a1 + own * load(slopes, (t, 1)), b1 + own * load(slopes, (t, 5))
                    a2, b2 = a2 + own * load(slopes, (t, 2)), b2 + own * load(slopes, (t, 6))
                    a3, b3 = a3 + own * load(slopes, (t, 3)), b3 + own * load(slopes, (t, 7))
                add_totals(by_f, (0, c, j), (a0, a1, a2, a3))
                add_totals(by_f, (1, c, j), (b0, b1, b2, b3))
        store(slopes, (0, 0), powers)
        for lane in range(16):
            n_doublings += slopes[0, 0, lane]
    store(slopes, (0, 0), product)
    total = n_doublings * log(2.0)
    for lane in range(16):
        total += log(np.float64(slopes[0, 0, lane]))
    return total


@helper
def _store_four(array: Array, row: int, first: int, four: Any) -> None:
    store(array, (row, first), four[0])
    store(array, (row, first + 1), four[1])
    store(array, (row, first + 2), four[2])
    store(array, (row, first + 3), four[3])


@kernel
def two_allele_frequencies(roots: Array, first: int, n_sites: int, f: Array) -> None:
    """Fill `f`, as `two_allele_slopes` takes it, from `n_sites` columns of `roots`."""
    for c in range(len(roots)):
        own, counted, other = roots[c, first:], f[0, c], f[1, c]
        for j in range(n_sites):
            x, y = own[j] ** 2 + LEAST_ROOT**2, (1 - own[j]) ** 2 + LEAST_ROOT**2
            counted[j], other[j] = x / (x + y), y / (x + y)


@kernel
def two_allele_steps(roots: Array, first: int, f: Array, by_f: Array, following: Array, gradient: Array) -> float:
    """Fill in the roots after an EM step and the gradient in them. Returns the log-likelihood lost by rounding `f`."""
    lost = 0.0
    for c in range(len(roots)):
        own, by_counted, by_other, counted, other = roots[c, first:], by_f[0, c], by_f[1, c], f[0, c], f[1, c]
        step, slope = following[c], gradient[c]
        for j in range(len(step)):
            u, v, a, b = own[j], 1 - own[j], by_counted[j], by_other[j]
            x, y = u * u + LEAST_ROOT**2, v * v + LEAST_ROOT**2
            scale = 1 / (x + y)
            lost += a * (x * scale - counted[j]) + b * (y * scale - other[j])
            slope[j] = 2 * u * v * scale * scale * (a - b)
            u, v = np.copysign(sqrt(x * a), u), np.copysign(sqrt(y * b), v)
            step[j] = u / (u + v) if u + v != 0 else own[j]
    return lost


@kernel
def many_allele_steps(genotypes: Any, hidden: Array, q: Array, roots: Array, out: Any) -> float:
    """The log-likelihood of loci with any number of alleles, whose arrays `chunks.ManyAlleles` describes.

    `q` is (people, K) and `roots` (K, rows). `out` is the slopes in `q`, which are added to, the roots after an EM
    step, and the gradient in them.
    """
    n_alleles, ends, pairs, weights = genotypes
    by_q, following, gradient = out
    n_people, k = q.shape
    most = n_alleles.max()
    x, f, by_f = np.empty((most, k)), np.empty((most, k)), np.empty((most, k))
    norms, by_h = np.empty(k), np.empty((most * (most + 1) // 2 + 2 * most, 2))
    total, row = 0.0, 0
    for j in range(len(n_alleles)):
        n = n_alleles[j]
        for c in range(k):
            x[0, c], norms[c] = 1.0, 0.0
            for a in range(1, n):
                x[a, c] = roots[c, row + a - 1]
                x[0, c] -= x[a, c]
            for a in range(n):
                norms[c] += x[a, c] ** 2 + LEAST_ROOT**2
            for a in range(n):
                f[a, c], by_f[a, c] = (x[a, c] ** 2 + LEAST_ROOT**2) / norms[c], 0.0
        for i in range(n_people):
            first, stop = ends[j * n_people + i], ends[j * n_people + i + 1]
            if first == stop or hidden[j % len(hidden), i // 16] >> 2 * (i % 16) & 1:
                continue
            probability = 0.0
            for g in range(first, stop):
                h, other = 0.0, 1.0 if pairs[g, 1] < 0 else 0.0
                for c in range(k):
                    h += q[i, c] * f[pairs[g, 0], c]
                    other += 0.0 if pairs[g, 1] < 0 else q[i, c] * f[pairs[g, 1], c]
                probability += weights[g] * h * other
                by_h[g - first, 0], by_h[g - first, 1] = weights[g] * other, weights[g] * h
            total += log(probability)
            for g in range(first, stop):
                for side in range(1 if pairs[g, 1] < 0 else 2):
                    a, slope = pairs[g, side], by_h[g - first, side] / probability
                    for c in range(k):
                        by_q[i, c] += slope * f[a, c]
                        by_f[a, c] += slope * q[i, c]
        for c in range(k):
            count, scale = 0.0, 0.0
            for a in range(n):
                count += f[a, c] * by_f[a, c]
                scale += np.copysign(sqrt(f[a, c] * by_f[a, c]), x[a, c])
            for a in range(1, n):
                slope = x[a, c] * (by_f[a, c] - count) - x[0, c] * (by_f[0, c] - count)
                gradient[c, row + a - 1] = 2 * slope / norms[c]
                root = np.copysign(sqrt(f[a, c] * by_f[a, c]), x[a, c])
                following[c, row + a - 1] = root / scale if scale != 0 else x[a, c]
        row += n - 1
    return total

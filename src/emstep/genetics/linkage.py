"""Linkage disequilibrium between every two loci, from haplotype frequencies."""

from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array

UNSEEN = 1e-9  # an allele this rare is what EM leaves of a zero


class Linkage(NamedTuple):
    """Loci x loci, NaN where a locus has one allele."""

    d_prime: Array
    """Lewontin's |D'|; with more than two alleles, its mean weighted by their frequencies (Hedrick 1987)."""
    r2: Array
    """With more than two alleles, the square of Cramer's V, known in HLA work as Wn."""


def linkage(haplotypes: Array, frequencies: Array) -> Linkage:
    """`haplotypes` are rows of allele numbers."""
    ends = np.cumsum(haplotypes.max(0).astype(np.int64) + 1)
    begins = np.append(0, ends[:-1])
    columns = np.ascontiguousarray((haplotypes + begins).T)  # one numbering for the alleles of all loci
    weights = np.tile(frequencies, len(columns))
    margins = np.bincount(columns.ravel(), weights)
    margins[margins < UNSEEN] = 0
    n_alleles = np.add.reduceat(margins > 0, begins, dtype=int)
    d_prime, r2 = np.full((2, len(ends), len(ends)), np.nan)
    for i in np.flatnonzero(n_alleles > 1):
        p, q = margins[begins[i] : ends[i], None], margins[begins[i] :]
        cells = columns[i:] + ((columns[i] - begins[i]) * len(q) - begins[i])
        d = np.bincount(cells.ravel(), weights[: cells.size], len(p) * len(q)).reshape(len(p), -1) - p * q
        most = np.where(d > 0, np.minimum(p * (1 - q), (1 - p) * q), np.minimum(p * q, (1 - p) * (1 - q)))
        terms = np.divide([p * q * abs(d), d * d], [most, p * q], out=np.zeros((2, *d.shape)), where=most > 0)
        sums = np.add.reduceat(terms.sum(1), begins[i:] - begins[i], axis=1)
        sums[1] /= np.maximum(np.minimum(n_alleles[i], n_alleles[i:]) - 1, 1)
        for matrix, values in zip((d_prime, r2), np.where(n_alleles[i:] > 1, sums.clip(0, 1), np.nan), strict=True):
            matrix[i, i:] = matrix[i:, i] = values
    return Linkage(d_prime, r2)

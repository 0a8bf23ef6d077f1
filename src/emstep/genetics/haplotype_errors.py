"""Standard errors of haplotype frequencies, from the observed information, which allows for unknown phase.

With P the probability of a class, g its gradient and M its Hessian, the information is the sum over people of
g g' / P^2 - M / P (Excoffier & Slatkin 1995). It is formed directly, as the engine's differences would take two E-steps
for each of perhaps thousands of haplotypes.
"""

import numpy as np

from emstep.engine.values import Array
from emstep.engine.workers import single_threaded_blas
from emstep.genetics.model import Groups, Pairs
from emstep.kernels.jit import kernel

MOST_ERRORS = 2000  # inverting the information of this many takes half a second, and eight times that for twice as many
RIDGE = 1e-10  # on the unit diagonal, so that a direction which the data leave open gets a huge variance
NOT_IDENTIFIED = 1e4  # times the variance that a frequency would have if all the others were known


def haplotype_errors(pairs: Pairs, groups: Groups, frequencies: Array, fixed: Array, wanted: Array) -> Array:
    """Of the `wanted` haplotypes: NaN if not identified or not among the `MOST_ERRORS` commonest, and 0 if fixed."""
    free = np.flatnonzero(~fixed & (frequencies > 0))
    free = free[np.argsort(-frequencies[free], kind="stable")]
    free, rare = free[:MOST_ERRORS], free[MOST_ERRORS:]
    rows = np.full(len(frequencies), -1)
    rows[free] = np.arange(len(free))
    kept = np.flatnonzero(rows[groups.members] >= 0)
    # Each node as a list of rows: a haplotype has its own or none, and a group those of its members.
    starts = np.append(np.cumsum(rows >= 0) - (rows >= 0), len(free) + np.searchsorted(kept, groups.offsets))
    information = np.zeros((len(free), len(free)))
    _add_information(
        pairs, groups.nodes(frequencies), starts, np.append(rows[rows >= 0], rows[groups.members[kept]]), information
    )
    scale = np.sqrt(np.maximum(information.diagonal(), RIDGE))
    information /= np.outer(scale, scale)
    linked = np.flatnonzero((abs(information) > RIDGE).sum(1) > 1)
    with single_threaded_blas():
        inverse = np.linalg.inv(information[np.ix_(linked, linked)] + RIDGE * np.eye(len(linked)))
    variances, pulls = np.ones(len(free)), 1 / scale
    variances[linked], pulls[linked] = inverse.diagonal(), inverse @ pulls[linked]
    # The frequencies add up to 1. Those left out take their part in that as if they were counted directly.
    spread = pulls @ (1 / scale) + frequencies[rare].sum() / (2 * pairs.counts.sum())
    variances -= pulls**2 / spread
    errors = np.where(fixed, 0.0, np.nan)
    usable = (variances > -1e-6) & (variances < NOT_IDENTIFIED) & (variances < scale**2 / 4)
    errors[free[usable]] = np.sqrt(variances[usable].clip(0)) / scale[usable]
    return errors[wanted]


@kernel
def _add_information(pairs: Pairs, nodes: Array, starts: Array, rows: Array, information: Array) -> None:
    """Node n is the rows `rows[starts[n]:starts[n + 1]]`."""
    counts, offsets, first, second, ways = pairs
    gradient, touched = np.zeros(len(information)), np.empty(len(information), np.int64)
    for j in range(len(counts)):
        total, n_touched = 0.0, 0
        for pair in range(offsets[j], offsets[j + 1]):
            total += ways[pair] * nodes[first[pair]] * nodes[second[pair]]
        for pair in range(offsets[j], offsets[j + 1]):
            share = ways[pair] / total
            for side in range(2):
                a, b = (first[pair], second[pair]) if side else (second[pair], first[pair])
                for row in rows[starts[a] : starts[a + 1]] if nodes[b] * share > 0 else rows[:0]:
                    if gradient[row] == 0:
                        touched[n_touched] = row
                        n_touched += 1
                    gradient[row] += share * nodes[b]
                    for column in rows[starts[b] : starts[b + 1]]:
                        information[row, column] -= counts[j] * share
        for row in touched[:n_touched]:
            for column in touched[:n_touched]:
                information[row, column] += counts[j] * gradient[row] * gradient[column]
        for row in touched[:n_touched]:
            gradient[row] = 0.0

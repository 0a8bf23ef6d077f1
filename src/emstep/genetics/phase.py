"""Each person's likeliest pair of haplotypes, and a probability that allows for the frequencies being estimates.

A haplotype seen once has its frequency from the very person whose phase is in question, so under the fitted frequencies
that person's pair looks certain. Here each person's own copies are taken out first, and every haplotype, seen or not,
gets a few prior copies: the predictive distribution of a Dirichlet process (as in Stephens, Smith & Donnelly 2001).
"""

import numpy as np

from emstep.engine.values import Array
from emstep.genetics.model import Groups, Pairs
from emstep.kernels.jit import kernel

# The search chose the phases that make people share haplotypes, so one copy in somebody else is weak evidence: c copies
# count as c^2 / (c + DISCOUNT). A larger value gives fewer people a sure pair, and a smaller one more who are wrong.
DISCOUNT = 3.0
FLATTENING = 0.5  # the power on the chance of an allele after its neighbour; 1 trusts that rough chain too much


def prior_copies(haplotypes: Array, transitions: list[Array], copies: Array) -> Array:
    """As many in all as there are haplotypes seen once (Good 1953), shared out by a chain over the loci."""
    chances, previous = np.ones(len(haplotypes)), np.zeros(len(haplotypes), int)
    for alleles, table in zip(haplotypes.T, transitions, strict=True):
        flatter = table**FLATTENING
        chances *= (flatter / flatter.sum(1, keepdims=True))[previous, alleles]
        previous = alleles
    return (1 + np.count_nonzero((copies > 0.1) & (copies < 1.5))) * chances


@kernel
def likeliest_pairs(
    pairs: Pairs,
    groups: Groups,
    nodes: Array,
    prior: tuple[Array, Array, float],
    haploid: Array,
    chosen: Array,
    probabilities: Array,
) -> None:
    """Fill `chosen` (classes, 2) by the frequencies of the `nodes`, and `probabilities` by the other people's copies.

    `prior` is each haplotype's prior copies, by class how many times those of a group's members the group has, and the
    copies in the sample. With no copies, the frequencies are taken as known.
    """
    (_, offsets, first, second, ways), (starts, members) = pairs, groups
    unseen, unlisted, n_copies = prior
    n_haplotypes = len(unseen)
    own = np.zeros(n_haplotypes)
    sums, tops, leaders = np.zeros(2), np.zeros((2, 2)), np.zeros((2, 2), np.int64)
    for j in range(len(probabilities)):
        total = 0.0
        for pair in range(offsets[j], offsets[j + 1]):
            total += ways[pair] * nodes[first[pair]] * nodes[second[pair]]
        for stage in range(3):  # count the person's own copies, weigh the pairs without them, and clear the count
            evidence = best = best_weight = 0.0
            for pair in range(offsets[j], offsets[j + 1]):
                share = ways[pair] * nodes[first[pair]] * nodes[second[pair]] / total
                for side in range(2):
                    node = np.int64(second[pair] if side else first[pair])
                    group = node - n_haplotypes
                    sums[side], tops[side], leaders[side] = 0.0, 0.0, -1
                    for entry in range(starts[group], starts[group + 1]) if group >= 0 else range(1):
                        h = np.int64(members[entry]) if group >= 0 else node
                        if stage != 1:
                            own[h] = 0.0 if stage else own[h] + share * nodes[h] / max(nodes[node], 1e-300)
                            continue
                        others = max(n_copies * nodes[h] - own[h], 0.0)
                        weight = others * others / (others + DISCOUNT) + unseen[h] if n_copies else nodes[h]
                        sums[side] += weight + (unlisted[j] - 1) * unseen[h] * (group >= 0)
                        if leaders[side, 0] < 0 or nodes[h] > nodes[leaders[side, 0]]:
                            leaders[side, 1], tops[side, 1] = leaders[side, 0], tops[side, 0]
                            leaders[side, 0], tops[side, 0] = h, weight
                        elif leaders[side, 1] < 0 or nodes[h] > nodes[leaders[side, 1]]:
                            leaders[side, 1], tops[side, 1] = h, weight
                if stage != 1:
                    continue
                evidence += ways[pair] * sums[0] * sums[1]
                if share > 0:
                    # From one group, the likeliest pair is its commonest haplotype twice, or that and the next.
                    a, runner_up = leaders[0, 0], leaders[1, 1]
                    mixed = int(first[pair] == second[pair] and runner_up >= 0 and 2 * nodes[runner_up] > nodes[a])
                    b, factor = leaders[1, mixed], ways[pair] * (1 + mixed)
                    fitted = factor * nodes[a] * (nodes[second[pair]] if haploid[j] else nodes[b])
                    if fitted > best:
                        best, chosen[j, 0], chosen[j, 1] = fitted, a, b
                        best_weight = factor * tops[0, 0] * (sums[1] if haploid[j] else tops[1, mixed])
            if stage == 1:
                probabilities[j] = min(best_weight / evidence, 1.0) if evidence > 0 else 0.0

"""Each person's likeliest pair of haplotypes, and a probability that allows for the frequencies being estimates.

A rare haplotype has its frequency from the very people whose phase is in question, so under the fitted frequencies
their pairs look certain. Here the frequencies are integrated out instead, under a Dirichlet process: a Gibbs sampler
redraws each person's pair from everybody else's copies plus a few prior ones (Stephens, Smith & Donnelly 2001).
"""

from typing import Any, NamedTuple

import numpy as np

from emstep.data.genotypes import MISSING
from emstep.engine.values import Array
from emstep.genetics.candidates import Candidates
from emstep.genetics.classes import Classes
from emstep.genetics.model import Groups, Pairs
from emstep.kernels.jit import helper, kernel

# These three were set on simulated HLA and SNP data of known phase. A prior that favours new haplotypes more makes
# fewer pairs sure, and one that favours them less makes more of the sure ones wrong.
FLATTENING = 0.5  # the power on the chance of an allele after its neighbour, by which the prior copies are shared out
NOVELTY = 4.0  # prior copies for each haplotype seen once. Good (1953) has 1, but the chain wastes many
DISCOUNT = 0.7  # off each haplotype's copies, as in the Pitman-Yor process: one seen once is seldom seen again
NEGLIGIBLE = 1e-3  # a pair's weight against the best; a lower mark keeps more pairs, and changes the third decimal
BURN_IN = 3  # stages that are discarded; the prior's weight is estimated anew after each
SWEEPS = 8  # in such a stage, and four times as many at the end; more make the probabilities less noisy
SURE = 0.99  # a class this sure of its choice is redrawn in every fourth sweep only; a lower mark slows the mixing
MOST_TERMS = 2e5  # in a stage. Large samples get fewer sweeps, as their frequencies depend little on any one phase


class Choice(NamedTuple):
    """One pair for each class."""

    pairs: Array
    nodes: Array
    """(classes, 2): two haplotypes, or for a haploid class one and the group that stands for none."""
    ways: Array
    probabilities: Array
    """With the frequencies taken as true."""


def likeliest(candidates: Candidates, frequencies: Array, haploid: Array) -> Choice:
    pairs, groups, n = candidates.pairs, candidates.groups, len(frequencies)
    ranked = np.append(groups.members[np.lexsort((-frequencies[groups.members], groups.owners()))], 0)
    sizes, begins = np.diff(groups.offsets), groups.offsets[:-1]
    best = np.append(np.arange(n), ranked[begins])
    runner_up = np.append(np.arange(n), ranked[begins + (sizes > 1)])
    owners, nodes = pairs.owners(), groups.nodes(frequencies)
    first, second = best[pairs.first], best[pairs.second]
    # From one group, the likeliest pair is its commonest haplotype twice, or that and the next in either order.
    other = runner_up[pairs.second]
    mixed = (pairs.first == pairs.second) & (other != first) & (2 * frequencies[other] > frequencies[first])
    second = np.where(haploid[owners], pairs.second, np.where(mixed, other, second))
    totals, ways = pairs.weights(nodes), pairs.ways * (1.0 + (mixed & ~haploid[owners]))
    weights = (totals > 0) * ways * nodes[first] * nodes[second]
    chosen = np.lexsort((-weights, owners))[pairs.offsets[:-1]]
    return Choice(chosen, np.stack([first, second], 1)[chosen], ways[chosen], weights[chosen] / pairs.totals(totals))


def posterior(
    candidates: Candidates, choice: Choice, classes: Classes, transitions: list[Array], rng: np.random.Generator
) -> Array:
    """The probability of each class's `choice`, among `candidates` that include haplotypes which nobody was given."""
    pairs, groups, n = candidates.pairs, candidates.groups, len(candidates.weights)
    chains = [table**FLATTENING / (table**FLATTENING).sum(1, keepdims=True) for table in transitions]
    shares, previous = np.ones(n), np.zeros(n, int)
    for alleles, chain in zip(candidates.spelled(np.arange(n)).T, chains, strict=True):
        shares, previous = shares * chain[previous, alleles], alleles
    # A missing allele is listed as one guess, which stands for the other alleles too.
    unlisted = np.ones(len(classes.counts))
    for calls, options, chain in zip(classes.calls, classes.options, chains, strict=True):
        plain = options.of_class < 0 if len(options.of_class) else True
        unlisted[(calls.min(1) == MISSING) & plain] /= chain.max(1).mean()
    held = np.repeat(np.where(choice.nodes < n, choice.nodes, -1), pairs.counts.astype(int), 0)
    tally = np.bincount(held[held >= 0], minlength=n).astype(float)
    sizes = np.append(np.ones(n), np.diff(groups.offsets))
    for share in [1] * BURN_IN + [4]:
        prior, sums = NOVELTY * (1 + np.count_nonzero(tally == 1)) * shares + 1e-100, np.zeros(len(pairs.counts))
        # A pair is set aside if it is negligible even when the best one has lost the person's own copies.
        best = np.maximum.reduceat(
            pairs.weights(groups.nodes((tally - 2 - DISCOUNT).clip(0) + prior)), pairs.offsets[:-1]
        )
        kept = pairs.weights(groups.nodes(tally + prior)) > np.repeat(
            NEGLIGIBLE * best / unlisted, np.diff(pairs.offsets)
        )
        kept[choice.pairs] = True
        rows = np.flatnonzero(kept)
        some = Pairs(pairs.counts, np.searchsorted(rows, pairs.offsets), *(part[rows] for part in pairs[2:]))
        n_terms = pairs.counts @ some.totals(sizes[some.first] + sizes[some.second])
        length = share * int(np.clip(MOST_TERMS / n_terms, 1, SWEEPS))
        _sweep(some, groups, (prior, unlisted), choice, (length, int(rng.integers(1 << 31))), tally, held, sums)
    return np.minimum(sums / (length * pairs.counts), 1)


@helper
def _weight(haplotype: Any, tally: Array, mates: Array, prior: Array) -> float:
    """People with the same genotype vouch for each other's phase only as far as somebody else has the haplotype."""
    others = tally[haplotype]
    if mates[haplotype] > 0:
        others -= mates[haplotype] * (mates[haplotype] / others) ** 4
    return max(others - DISCOUNT, 0.0) + prior[haplotype]


@kernel
def _sweep(
    pairs: Pairs,
    groups: Groups,
    priors: tuple[Array, Array],
    choice: Choice,
    run: tuple[int, int],
    tally: Array,
    held: Array,
    sums: Array,
) -> None:
    """`held` is each person's two haplotypes, class by class. Adds each one's chance of the choice to `sums`."""
    (counts, offsets, first, second, ways), (starts, members) = pairs, groups
    (prior, unlisted), (n_sweeps, seed), (_, targets, target_ways, _) = priors, run, choice
    n = len(tally)
    mates, weights = np.zeros(n), np.zeros(n + len(starts) - 1)
    running = np.empty((offsets[1:] - offsets[:-1]).max())
    latest = np.zeros(len(counts))
    for sweep in range(n_sweeps):
        last = 0
        for j in range(len(counts)):
            begin, end, people = offsets[j], offsets[j + 1], range(last, last + int(counts[j]))
            last += int(counts[j])
            if end - begin == 1 and max(first[begin], second[begin]) < n:
                latest[j] = counts[j]
            if latest[j] >= counts[j] or (sweep % 4 and latest[j] > SURE * counts[j]):
                sums[j] += latest[j]
                continue
            latest[j] = 0.0
            for person in people:
                for side in range(1 + (held[person, 1] >= 0)):
                    mates[held[person, side]] += 1
            for person in people:
                ploidy = 1 + (held[person, 1] >= 0)
                for side in range(ploidy):
                    tally[held[person, side]] -= 1
                    mates[held[person, side]] -= 1
                total = 0.0
                for pair in range(begin, end):
                    for node in (np.int64(first[pair]), np.int64(second[pair])):
                        weight = _weight(node, tally, mates, prior) if node < n else 0.0
                        for entry in range(starts[node - n], starts[node - n + 1]) if node >= n else range(0):
                            h = np.int64(members[entry])
                            weights[h] = _weight(h, tally, mates, prior)
                            weight += weights[h] + (unlisted[j] - 1) * prior[h]
                        weights[node] = weight
                    total += ways[pair] * weights[first[pair]] * weights[second[pair]]
                    running[pair - begin] = total
                latest[j] += target_ways[j] * weights[targets[j, 0]] * weights[targets[j, 1]] / total
                seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
                pair = begin
                while pair < end - 1 and running[pair - begin] <= total * seed / 2**31:
                    pair += 1
                for side in range(ploidy):
                    drawn = np.int64(second[pair] if side else first[pair])
                    if drawn >= n:
                        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
                        left, group = weights[drawn] * seed / 2**31, drawn - n
                        for entry in range(starts[group], starts[group + 1]):
                            drawn = np.int64(members[entry])
                            left -= weights[drawn] + (unlisted[j] - 1) * prior[drawn]
                            if left < 0:
                                break
                    held[person, side] = drawn
                    tally[drawn] += 1
                    mates[drawn] += 1
            for person in people:
                mates[held[person, 0]] = mates[held[person, 1]] = 0
            sums[j] += latest[j]

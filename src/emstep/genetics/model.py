"""The gene-counting model (Ceppellini, Siniscalco & Smith 1955), for alleles and haplotypes alike.

Each class of people stands for a set of pairs, and under Hardy-Weinberg has probability sum(ways * p_first * p_second).
A pair's two sides are *nodes*: first the alleles, then any groups of them. A group, whose frequency is the sum of its
members', stands for a haplotype with missing calls, so that those calls add terms to the work and not factors.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np

from emstep.engine.charts import Chart, free
from emstep.engine.values import Array
from emstep.kernels.jit import kernel

CHUNK_PAIRS = 1 << 16  # fewer are not worth a thread
FURTHEST_FALL = 0.2  # of the plain step's frequency; lower reaches a zero sooner, and recovers from a wrong one later
MOST_CHUNKS = 8  # more would use more threads, but each returns a number per node
VANISHED = 1e-100  # smaller frequencies become zero before their products turn subnormal, which is slow


class Pairs(NamedTuple):
    """Class j holds `counts[j]` people, who each carry one of the pairs `offsets[j]:offsets[j + 1]`."""

    counts: Array  # float64, positive
    offsets: Array  # int64
    first: Array  # uint32 nodes
    second: Array
    ways: Array  # float32: 2 if the pair also stands for its mirror image, else 1; times its genotype's likelihood

    def weights(self, nodes: Array) -> Array:
        """The probability of each pair, given the frequency of each node."""
        return self.ways * nodes[self.first] * nodes[self.second]

    def totals(self, weights: Array) -> Array:
        """Sums by class."""
        return np.add.reduceat(weights, self.offsets[:-1])

    def owners(self) -> Array:
        """The class of each pair."""
        return np.repeat(np.arange(len(self.counts)), np.diff(self.offsets))


class Groups(NamedTuple):
    """Group g is the alleles `members[offsets[g]:offsets[g + 1]]`."""

    offsets: Array = np.zeros(1, np.int64)
    members: Array = np.zeros(0, np.uint32)

    def nodes(self, frequencies: Array) -> Array:
        """`frequencies`, followed by those of the groups."""
        nodes = np.empty(len(frequencies) + len(self.offsets) - 1)
        _spread(frequencies, self.offsets, self.members, nodes)
        return nodes

    def owners(self) -> Array:
        """The group of each entry of `members`."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


class GeneCounting:
    """Parameters are the frequencies; statistics are the log-likelihood's slope by each node's frequency."""

    def __init__(
        self, n_alleles: int, groups: Groups | None = None, fixed: Array | None = None, n_people: float = 0
    ) -> None:
        self.n_alleles = n_alleles
        self.n_people = n_people
        self.groups = groups or Groups()
        self.fixed = np.zeros(n_alleles, bool) if fixed is None else fixed

    def starts(self, data: Pairs, rng: np.random.Generator) -> Iterator[Array]:
        yield np.full(self.n_alleles, 1 / self.n_alleles)
        while True:
            yield rng.dirichlet(np.ones(self.n_alleles))

    def split(self, data: Pairs) -> list[Pairs]:
        n_chunks = min(MOST_CHUNKS, len(data.first) // max(CHUNK_PAIRS, 2 * self.n_alleles))
        if n_chunks < 2:
            return [data]
        edges = np.unique(np.searchsorted(data.offsets, np.linspace(0, len(data.first), n_chunks + 1)))
        return [data._replace(counts=data.counts[a:b], offsets=data.offsets[a : b + 1]) for a, b in pairwise(edges)]

    def prepare(self, params: Array) -> Array:
        return self.groups.nodes(params)

    def expect(self, nodes: Array, data: Pairs) -> tuple[Array, float]:
        slopes = np.zeros(len(nodes))
        return slopes, _count(nodes, *data, slopes)

    def gradient(self, params: Array, stats: Array) -> Array:
        slopes = stats[: self.n_alleles].copy()
        if len(stats) > self.n_alleles:
            _gather(stats, *self.groups, slopes)
        return slopes

    def maximize(self, params: Array, stats: Array) -> Array:
        updated = self.gradient(params, stats)
        _update(params, self.fixed, updated)
        return updated

    def project(self, params: Array, plain: Array) -> Array:
        """A frequency may shrink only so far in one step, because one that falls too low is slow to recover."""
        projected = (plain > 0).astype(float)
        _update(np.where(self.fixed, plain, np.maximum(params, FURTHEST_FALL * plain)), self.fixed, projected)
        return projected

    def slack(self, params: Array) -> float:
        """A probability near 1 is rounded once for each person who has it, though it adds nothing to the total."""
        return 1e-14 * self.n_people

    def free_parameters(self, params: Array) -> Chart:
        """A simplex without its fixed and its zero frequencies."""
        moving = ~self.fixed & (params > 0)
        largest = np.arange(len(params)) == np.where(moving, params, -1).argmax()
        others = free(params, params, ~moving | largest)

        def move(displacement: Array) -> Array:
            moved = others.move(displacement)
            return moved - largest * (moved - params).sum()

        return Chart(others.size, move, ~self.fixed & ((params == 0) | (params == 1)))


# An extrapolated step can take a vanishing frequency below zero. These kernels use its absolute value, so that the rest
# of the step is not wasted.


@kernel
def _spread(frequencies: Array, offsets: Array, members: Array, nodes: Array) -> None:
    n = len(frequencies)
    for allele in range(n):
        nodes[allele] = abs(frequencies[allele])
    for group in range(len(offsets) - 1):
        total = 0.0
        for entry in range(offsets[group], offsets[group + 1]):
            total += nodes[members[entry]]
        nodes[n + group] = total


@kernel
def _count(
    nodes: Array, counts: Array, offsets: Array, first: Array, second: Array, ways: Array, slopes: Array
) -> float:
    log_likelihood = 0.0
    for j in range(len(counts)):
        begin, end = np.uint64(offsets[j]), np.uint64(offsets[j + 1])
        total = 0.0
        for pair in range(begin, end):
            total += ways[pair] * nodes[first[pair]] * nodes[second[pair]]
        log_likelihood += counts[j] * log(total)
        scale = counts[j] / total
        for pair in range(begin, end):
            a, b, share = first[pair], second[pair], scale * ways[pair]
            slopes[a] += share * nodes[b]
            slopes[b] += share * nodes[a]
    return log_likelihood


@kernel
def _gather(node_slopes: Array, offsets: Array, members: Array, slopes: Array) -> None:
    for group in range(len(offsets) - 1):
        slope = node_slopes[len(slopes) + group]
        for entry in range(offsets[group], offsets[group + 1]):
            slopes[members[entry]] += slope


@kernel
def _update(frequencies: Array, fixed: Array, slopes: Array) -> None:
    """Turn `slopes` into the next frequencies. An allele's expected copies are its frequency times its slope."""
    copies, room = 0.0, 1.0
    for allele in range(len(slopes)):
        slopes[allele] *= abs(frequencies[allele])
        copies += 0.0 if fixed[allele] else slopes[allele]
        room -= frequencies[allele] if fixed[allele] else 0.0
    for allele in range(len(slopes)):
        share = slopes[allele] * room / copies
        slopes[allele] = frequencies[allele] if fixed[allele] or copies == 0 else share if share > VANISHED else 0.0

"""Starts for haplotype frequencies, by simulated annealing over each person's pair.

With many rare haplotypes the likelihood has a peak for nearly every way to phase the people who carry them, and EM
cannot leave one: a person's own copies vote for the pair they came from. So here each class in turn takes its copies
out of the tally and draws a pair by the likelihood it would add, which for whole copies is the change in sum(n log n).
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.genetics.candidates import Candidates
from emstep.genetics.extension import LEADING_MEMBERS
from emstep.genetics.model import VANISHED, GeneCounting, Groups, Pairs
from emstep.kernels.jit import kernel

FEW_HAPLOTYPES = 16  # up to here the opposite phases are worth a start of their own
RANDOM_STARTS = 12  # for uncertain calls, where many people must change together to reach another peak
FEW_UNCERTAIN_PAIRS = 50_000  # up to here such starts take milliseconds; beyond, the data are many enough to decide
RUNS = 3  # more find slightly higher peaks, and each costs about a fifth of a fit
TEMPERATURES = np.append(np.geomspace(0.7, 0.07, 150), [0, 0])  # one per sweep; slower cooling gains little
TIE_BREAK = 1e-3  # of pairs that the likelihood cannot tell apart, prefer the one with the greater rough frequencies
UNDRAWN = 0.03  # copies given to each haplotype left out, because EM never revives a zero
LONGEST_SKIP = 16  # sweeps that a class skips when one pair is far ahead; more save time but freeze it early
NOISE = 1 << 12  # random numbers drawn ahead, and read from a random place for each class
PAIRS_PER_CALL = 1 << 23  # a kernel cannot be interrupted, so a long run takes several calls


class AnnealedGeneCounting(GeneCounting):
    """`candidates.weights` is where each annealing run sets out from."""

    def __init__(self, candidates: Candidates, uncertain: bool) -> None:
        super().__init__(len(candidates.weights), candidates.groups)
        self.candidates = candidates
        self.n_random = RANDOM_STARTS * (uncertain and candidates.size() <= FEW_UNCERTAIN_PAIRS)

    def project(self, params: Array, plain: Array) -> Any:
        """Not offered: most frequencies in a race are on their way to zero, where quasi-Newton steps only cost time."""
        return None

    def n_starts(self, data: Pairs) -> int:
        return RUNS + 1 + (len(self.candidates.weights) <= FEW_HAPLOTYPES) + self.n_random

    def starts(self, data: Pairs, rng: np.random.Generator) -> Iterator[Array]:
        runs = self._runs(data, rng)
        yield (first := next(runs))
        yield self.candidates.weights / self.candidates.weights.sum()  # whole copies can miss a peak that splits them
        if len(first) <= FEW_HAPLOTYPES:  # the other peak of a few loci has the opposite phases
            opposite = 1 / (first + 0.01) ** 2
            yield opposite / opposite.sum()
        yield from islice(runs, RUNS - 1)
        yield from rng.dirichlet(np.ones(len(first)), self.n_random) if self.n_random else ()
        yield from runs

    def _runs(self, data: Pairs, rng: np.random.Generator) -> Iterator[Array]:
        weights, groups = self.candidates.weights, self.candidates.ranked_groups()
        nodes, n_copies = groups.nodes(weights), 2 * int(data.counts.sum())
        copies = np.arange(2 * n_copies + 1.0)
        n_log_n, tie_breaks = copies * np.log(np.maximum(copies, 1)), TIE_BREAK * np.log(nodes + VANISHED)
        n_calls = 1 + len(TEMPERATURES) * (len(data.first) + len(groups.members)) // PAIRS_PER_CALL
        incomplete = np.maximum.reduceat(np.maximum(data.first, data.second), data.offsets[:-1]) >= len(weights)
        tables = n_log_n, np.log(data.ways), tie_breaks, rng.gumbel(size=NOISE), LEADING_MEMBERS
        while True:
            held = np.full((len(data.counts), 4), -1, np.int32)
            held[:, 3] = incomplete
            _sweep(data, groups, tables, np.zeros(1), 0, np.rint(nodes * n_copies).astype(np.uint32), held)
            tally = np.bincount(held[:, :2].ravel(), np.repeat(data.counts, 2), len(nodes)).astype(np.uint32)
            for stretch in np.array_split(TEMPERATURES, n_calls):
                _sweep(data, groups, tables, stretch, int(rng.integers(1 << 31)), tally, held)
            start = tally[: len(weights)] + UNDRAWN * (1 + n_copies * weights)
            yield start / start.sum()


@kernel
def _sweep(
    pairs: Pairs,
    groups: Groups,
    tables: tuple[Array, Array, Array, Array, int],
    temperatures: Array,
    seed: int,
    tally: Array,
    held: Array,
) -> None:
    """Redraw every class's pair once per temperature.

    `held[j]` is its two haplotypes, the sweeps it may skip, and whether any of its nodes is a group. A class that
    holds no haplotypes yet is left out of `tally`.
    """
    counts, offsets, first, second, _ = pairs
    (starts, members), (n_log_n, log_ways, tie_breaks, noise, n_leading) = groups, tables
    n_haplotypes = len(tally) - len(starts) + 1
    for temperature in temperatures:
        for j in range(len(counts)):
            if held[j, 2] > 0 and temperature > 0:
                held[j, 2] -= 1
                continue
            begin, end, n = np.uint64(offsets[j]), np.uint64(offsets[j + 1]), np.uint64(counts[j])
            moved = n if held[j, 0] >= 0 else np.uint64(0)
            tally[held[j, 0]] -= moved
            tally[held[j, 1]] -= moved
            if held[j, 3]:
                for pair in range(begin, end):
                    for node in (first[pair], second[pair]):
                        if node >= n_haplotypes:
                            total, group = 0, node - n_haplotypes
                            for entry in range(starts[group], min(starts[group + 1], starts[group] + n_leading)):
                                total += tally[members[entry]]
                            tally[node] = total
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
            best, top, runner_up, each, offset = begin, -1e300, -1e300, 1 / counts[j], np.uint64(seed >> 19)
            for pair in range(begin, end):
                g, h = first[pair], second[pair]
                a, b = tally[g], tally[h] + (n if g == h else np.uint64(0))
                gain = (n_log_n[a + n] - n_log_n[a] + n_log_n[b + n] - n_log_n[b]) * each + log_ways[pair]
                gain += tie_breaks[g] + tie_breaks[h] + temperature * noise[(offset + pair) & np.uint64(NOISE - 1)]
                runner_up = max(runner_up, min(top, gain))
                best = np.uint64(pair) if gain > top else best  # Gumbel noise makes the maximum a draw
                top = max(top, gain)
            for side in range(2):
                drawn = np.int64(second[best] if side else first[best])
                if drawn >= n_haplotypes:  # draw a member by its copies; the likeliest if none has any
                    seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
                    left, group = (seed * np.int64(tally[drawn])) >> 31, drawn - n_haplotypes
                    drawn = np.int64(members[starts[group]])
                    for entry in range(starts[group], min(starts[group + 1], starts[group] + n_leading)):
                        left -= tally[members[entry]]
                        if left < 0 or tie_breaks[members[entry]] > tie_breaks[drawn]:
                            drawn = np.int64(members[entry])
                        if left < 0:
                            break
                held[j, side] = drawn
                tally[drawn] += moved
            held[j, 2] = min((top - runner_up) / (temperature + 1e-9) - 3, LONGEST_SKIP)

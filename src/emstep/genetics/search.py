"""The search for the likeliest haplotype frequencies.

1. Add the loci one at a time. Whenever the pairs have doubled, take a few EM steps and drop the unlikely ones.
2. Race annealed starts on the pairs that remain.
3. If any were dropped, add the loci again, now keeping the pairs that use the winner's haplotypes, and race again.
4. List every pair of the winner's haplotypes that fits each genotype, and finish on those. So whatever was dropped on
   the way, the log-likelihood is that of the whole data.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emstep.engine import Fit, Settings, Starts, solve
from emstep.engine.progress import ProgressBar
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics.annealing import FEW_UNCERTAIN_PAIRS, AnnealedGeneCounting
from emstep.genetics.candidates import MOST_PAIRS, Candidates, check_size
from emstep.genetics.classes import Classes, HaplotypeData
from emstep.genetics.phase import likeliest, posterior
from emstep.genetics.starts import ALL, SUMMING, on_boundary, starting_point

BEAMS = (32, 16, 8, 4)  # pairs kept per genotype; a wider beam loses fewer true pairs, and takes time in proportion
EASY_PAIRS = 20_000_000  # the beam is the widest whose pairs, summed over the loci, stay within this: a few seconds
FEW_PAIRS = 2000  # pruning fewer costs more than keeping them
PILOT_STEPS = 4  # of EM before a pruning; more rank the pairs better, but commit to a phase before later loci are seen
UNLIKELY = 1e-4  # a pair this much lighter than its genotype's best is dropped; a lower ratio keeps more, slowly
SMOOTHING = 0.1  # copies added to each haplotype when pairs are weighed; more give new ones a chance, and fill the beam
LONGEST_RACE = 1000  # updates; starts that still differ after these differ by little
MOST_ROUNDS = 3  # each round of step 3 costs as much as the first race
WORTH_A_ROUND = 0.5  # a round that gains less log-likelihood is the last
SAME_PEAK = 0.05  # log-likelihoods this close count as agreeing
NO_WEIGHT = 1e-10  # with likelihoods every pair fits, so the last climb drops those this much lighter than the best
TRACE = 1e-50  # a frequency that only keeps a haplotype in play
NEGLIGIBLE = 1e-4  # a haplotype with fewer expected copies is set to zero, which EM would take long to reach


class Pool(NamedTuple):
    """Haplotypes, as rows of alleles, and their frequencies."""

    haplotypes: Array
    frequencies: Array


class HaplotypeSearch:
    def __init__(self, data: HaplotypeData, settings: Settings, bar: ProgressBar) -> None:
        self.data, self.settings, self.bar = data, settings, bar
        self.classes = data.classes
        self.uncertain = any(len(options.of_class) for options in self.classes.options)
        self.few_pairs = FEW_UNCERTAIN_PAIRS // 4 if self.uncertain else FEW_PAIRS
        self.beam = _beam(self.classes)
        self.transitions = _transitions(self.classes)
        self.copy = 1 / (2 * len(data.samples))
        """The frequency of one copy."""
        self.dropped_pairs = False

    def from_scratch(self) -> tuple[Candidates, Fit]:
        candidates = self._add_loci(self._prune_by_em)
        # Annealing cannot draw from a group without members, so pairs that weigh nothing go first.
        candidates = candidates.pruned(self._pilot(candidates) + TRACE, 0.0, MOST_PAIRS, 0.0)
        fit = self._race(candidates)
        starts = fit.starts
        for _ in range(MOST_ROUNDS if self.dropped_pairs else 0):
            nearby = self._around(_pool(candidates, fit.params), SMOOTHING * self.copy, UNLIKELY, self.beam)
            rival = self._race(nearby)
            gain = rival.log_likelihood - fit.log_likelihood
            agreed = starts.agreed * (gain < SAME_PEAK) + rival.starts.agreed * (gain > -SAME_PEAK)
            starts = Starts(starts.tried + rival.starts.tried, starts.finished + rival.starts.finished, agreed)
            if gain > 0:
                candidates, fit = nearby, rival
            if gain < max(WORTH_A_ROUND, 1e-4 / self.copy):
                break
        if self.dropped_pairs:
            candidates = self._within(_pool(candidates, fit.params))
        else:
            candidates = candidates.pruned(fit.params, 0.0, MOST_PAIRS, 0.0)
        return candidates, replace(self._finish(candidates, _shares(candidates.weights)), starts=starts)

    def from_start(self, start: Mapping[str, float], fixed: Collection[str]) -> tuple[Candidates, Fit]:
        """One climb. Haplotypes that `start` lacks join it if it leaves them room, or cannot explain somebody."""
        pool = Pool(self.data.parsed(list(start)), np.array(list(start.values())) + TRACE)
        candidates = self._within(pool)
        impossible = self._impossible(candidates, candidates.weights)
        if ALL not in fixed and (impossible.any() or pool.frequencies.sum() < 1 - SUMMING):
            others = self._add_loci(self._prune_by_em)
            rows = np.concatenate([pool.haplotypes, others.spelled(np.arange(len(others.weights)))])
            candidates = self._within(Pool(rows, np.ones(len(rows))))
        names = self.data.named(candidates.spelled(np.arange(len(candidates.weights))))
        values, held = starting_point(names, start, fixed)
        if (impossible := self._impossible(candidates, values)).any():
            person = self.data.samples[impossible[self.classes.of_person].argmax()]
            raise InputError(f"no pair of haplotypes fits person {person} while those frequencies are fixed; fix fewer")
        return candidates, self._finish(candidates, values, held)

    def likeliest_pairs(self, candidates: Candidates, frequencies: Array, fitted: bool) -> tuple[Array, Array]:
        """Each class's two haplotypes among `candidates`, and their probability. See `phase`."""
        haploid = np.zeros(len(self.classes.counts), bool)
        haploid[self.classes.of_person] = self.data.haploid()
        if not fitted:
            choice = likeliest(candidates, frequencies, haploid)
            return np.where(haploid[:, None], choice.nodes[:, :1], choice.nodes), np.minimum(choice.probabilities, 1)
        present = np.flatnonzero(frequencies)
        nearby = self._around(_pool(candidates, frequencies), SMOOTHING * self.copy, UNLIKELY**2, self.beam)
        numbers = np.zeros(len(nearby.weights) + len(nearby.groups.offsets), int)
        numbers[nearby.followed] = present
        choice = likeliest(nearby, np.bincount(nearby.followed, frequencies[present], len(nearby.weights)), haploid)
        rng = np.random.default_rng(self.settings.seed)
        return numbers[choice.nodes], posterior(nearby, choice, self.classes, self.transitions, rng)

    def _add_loci(self, prune: Callable[[Candidates], Candidates], followed: Array | None = None) -> Candidates:
        rows = np.zeros((0, len(self.transitions)), np.int16) if followed is None else followed
        candidates = Candidates.before_any_locus(self.classes, len(rows))
        due = max(self.few_pairs, (self.beam * 3 // 4 if followed is None else 2) * len(self.classes.counts))
        for locus, transitions in enumerate(self.transitions):
            self.bar.show(f"adding locus {locus + 1} of {len(self.transitions)}", locus / len(self.transitions))
            candidates = candidates.extended(self.classes, transitions, rows[:, locus])
            if candidates.size() > due:
                candidates = prune(candidates)
                due = max(self.few_pairs, 2 * candidates.size())
        return candidates

    def _pilot(self, candidates: Candidates) -> Array:
        settings = replace(self.settings, tol=0, max_iter=PILOT_STEPS, accelerate=False, callback=None)
        return solve(candidates.model(), candidates.pairs, settings, _shares(candidates.weights)).params

    def _prune_by_em(self, candidates: Candidates) -> Candidates:
        self.dropped_pairs = True
        rough = candidates.weights
        weights = self._pilot(candidates) + SMOOTHING * self.copy * (1 + rough / (self.copy + rough))
        return candidates.pruned(weights, UNLIKELY, self.beam, 2.1 * SMOOTHING * self.copy)

    def _around(self, pool: Pool, novelty: float, ratio: float, beam: int) -> Candidates:
        """The likeliest pairs if each haplotype has its frequency in `pool`, if any, plus `novelty`."""

        def prune(candidates: Candidates) -> Candidates:
            weights = np.bincount(candidates.followed, pool.frequencies, len(candidates.weights))
            return candidates.pruned(weights + novelty, ratio, beam, 2 * novelty)

        candidates = prune(self._add_loci(prune, pool.haplotypes))
        return replace(candidates, weights=_shares(candidates.weights))

    def _within(self, pool: Pool) -> Candidates:
        weighted = any((options.weights < 1).any() for options in self.classes.options)
        return self._around(pool, 0.0, NO_WEIGHT * weighted, MOST_PAIRS)

    def _race(self, candidates: Candidates) -> Fit:
        self.bar.show("racing starts")
        tol = max(self.settings.race_tol, 2e-7 / self.copy)  # with more people there are more slow, tiny gains
        settings = replace(self.settings, tol=tol, max_iter=LONGEST_RACE, accelerate=True, callback=None)
        fit = solve(AnnealedGeneCounting(candidates, self.uncertain), candidates.pairs, settings)
        return replace(fit, params=fit.params * (fit.params > NEGLIGIBLE * self.copy))

    def _finish(self, candidates: Candidates, start: Array, fixed: Array | None = None) -> Fit:
        self.bar.show("finishing")
        model = candidates.model(fixed)
        fit = solve(model, candidates.pairs, self.settings, start)
        vanishing = ~model.fixed & (fit.params > 0) & (fit.params < NEGLIGIBLE * self.copy) & fit.converged
        return on_boundary(model, candidates.pairs, fit, self.settings, vanishing)

    @staticmethod
    def _impossible(candidates: Candidates, frequencies: Array) -> Array:
        return candidates.pairs.totals(candidates.pairs.weights(candidates.groups.nodes(frequencies))) == 0


def _pool(candidates: Candidates, frequencies: Array) -> Pool:
    present = np.flatnonzero(frequencies)
    return Pool(candidates.spelled(present), frequencies[present])


def _shares(weights: Array) -> Array:
    return weights / weights.sum()


def _beam(classes: Classes) -> int:
    """h unphased heterozygous calls make 2^(h - 1) pairs. Refuses data that are too large for the narrowest beam."""
    added = ((classes.calls[..., 0] != classes.calls[..., 1]) & (classes.slots <= 0)).astype(np.int16)
    for own, options in zip(added, classes.options, strict=True):
        if len(options.of_class):
            own[:] = np.where(options.of_class < 0, own, np.log2(options.n_ways())[options.of_class].round())
    doublings = np.cumsum(added, 0, np.int16)
    steps = np.bincount(np.minimum(doublings, 8).ravel(), minlength=9)
    for beam in BEAMS:
        if (n_pairs := steps @ np.clip(2.0 ** np.arange(-1, 8), 1, beam)) <= EASY_PAIRS:
            break
    check_size(n_pairs, len(doublings))
    return beam


def _transitions(classes: Classes) -> list[Array]:
    """For each locus, a rough chance of each allele given the one before it on the haplotype.

    Of the four ways to match a person's alleles at two loci, two lie on a haplotype and two are independent draws.
    """
    codes, weights = np.maximum(classes.calls, -1).astype(np.int32) + 1, np.repeat(classes.counts, 4)
    tables, previous, height = [], np.zeros_like(codes[0]), 2
    for current, options in zip(codes, classes.options, strict=True):
        width = options.sets.shape[1] + 1
        cells = width * previous[:, :, None] + current[:, None, :]
        together = np.bincount(cells.ravel(), weights, height * width).reshape(height, width)[:, 1:]
        overall = _shares(together.sum(0) + 1e-3)
        table = np.maximum(together[1:] - together[1:].sum(1, keepdims=True) * (overall / 2), 0) + overall
        tables.append(table / table.sum(1, keepdims=True))
        previous, height = current, width
    return tables

"""Haplotype frequencies, and each person's likeliest pair."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emstep.engine import Settings, Step
from emstep.engine.progress import ProgressBar
from emstep.engine.values import Array
from emstep.genetics.candidates import Candidates
from emstep.genetics.estimate import Estimate
from emstep.genetics.genotypes import SEPARATOR, Genotypes
from emstep.genetics.linkage import Linkage, linkage
from emstep.genetics.search import Search
from emstep.genetics.starts import check_start

TOL = 1e-6


class LikeliestPairs(NamedTuple):
    """One entry per person."""

    sample: list[str]
    first: list[str]
    second: list[str | None]
    """None for a haploid person."""
    probability: Array


@dataclass(frozen=True)
class HaplotypeEstimate(Estimate):
    """The commonest haplotypes come first."""

    loci: list[str]
    n_people: int
    n_incomplete: int
    """People with a missing allele."""
    pairs: LikeliestPairs | None = field(default=None, repr=False)
    """Not kept in a model file."""

    @cached_property
    def linkage(self) -> Linkage:
        columns = zip(*(name.split(SEPARATOR) for name in self.frequencies), strict=True)
        codes = [np.unique(column, return_inverse=True)[1] for column in columns]
        return linkage(np.stack(codes, 1), self.fit.params)


def estimate_haplotypes(
    genotypes: Genotypes, settings: Settings, start: Mapping[str, float] | None = None, fixed: Collection[str] = ()
) -> HaplotypeEstimate:
    """`settings.callback` sees the last climb once it has ended, with a dict of frequencies as each step's params."""
    check_start(start or {}, fixed)
    steps: list[Step] = []
    with ProgressBar(settings.progress) as bar:
        search = Search(genotypes, replace(settings, callback=steps.append if settings.callback else None), bar)
        candidates, fit = search.from_start(start, fixed) if start else search.from_scratch()
    rows = candidates.spelled(np.arange(len(fit.params)))
    order = np.lexsort((*rows.T[::-1], -fit.params.round(12)))
    names = np.array(genotypes.named(rows), object)
    for step in steps if settings.callback else ():
        settings.callback(step._replace(params=dict(zip(names[order], step.params[order], strict=True))))  # type: ignore[misc]
    first, second, probability = (column[search.classes.of_person] for column in _likeliest(candidates, fit.params))
    haploid = genotypes.haploid()
    probability[haploid] /= fit.params[second[haploid]]
    swap = ~haploid & (np.argsort(order)[first] > np.argsort(order)[second])
    pairs = LikeliestPairs(
        genotypes.samples or list(map(str, range(1, len(first) + 1))),
        names[np.where(swap, second, first)].tolist(),
        np.where(haploid, None, names[np.where(swap, first, second)]).tolist(),  # type: ignore[call-overload]
        np.minimum(probability, 1),
    )
    order = order[fit.params[order] > 0]
    frequencies = dict(zip(names[order].tolist(), fit.params[order].tolist(), strict=True))
    fit = replace(fit, params=fit.params[order])
    n_incomplete = int(genotypes.incomplete().sum())
    return HaplotypeEstimate(genotypes.loci, len(first), n_incomplete, pairs, frequencies=frequencies, fit=fit)


def _likeliest(candidates: Candidates, frequencies: Array) -> tuple[Array, Array, Array]:
    """Each class's likeliest two haplotypes, and their probability given its genotype."""
    pairs, groups, n = candidates.pairs, candidates.groups, len(frequencies)
    ranked = np.append(groups.members[np.lexsort((-frequencies[groups.members], groups.owners()))], 0)
    sizes, begins = np.diff(groups.offsets), groups.offsets[:-1]
    best = np.append(np.arange(n), ranked[begins])
    runner_up = np.append(np.arange(n), ranked[begins + (sizes > 1)])
    first, second = best[pairs.first], best[pairs.second]
    # From one group, the likeliest pair is its commonest haplotype twice, or that and the next in either order.
    other = runner_up[pairs.second]
    mixed = (pairs.first == pairs.second) & (other != first) & (2 * frequencies[other] > frequencies[first])
    second = np.where(mixed, other, second)
    totals = pairs.weights(groups.nodes(frequencies))
    weights = (totals > 0) * (pairs.ways + mixed) * frequencies[first] * frequencies[second]
    chosen = np.lexsort((-weights, pairs.owners()))[pairs.offsets[:-1]]
    return first[chosen], second[chosen], weights[chosen] / pairs.totals(totals)

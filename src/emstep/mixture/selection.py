"""Choosing the number of components and the covariance form by BIC or ICL.

A full race for each of 126 candidates would be slow, and most are hopeless. So every candidate first gets a short
search, started from its neighbours' solutions, and only those that come near the lead get the full one.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from emstep.data.dataset import Rows, Table, usable_rows
from emstep.data.streaming import as_table
from emstep.engine import Settings, solve
from emstep.engine.climb import Climb
from emstep.engine.fitting import working
from emstep.engine.problem import Problem
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.families import Family, Gaussian, Product
from emstep.families.catalogue import parts_of
from emstep.families.forms import UPDATES, Form
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import DEFAULT_SETTINGS, describe_fit, fit_rows
from emstep.mixture.model import MixtureModel, MixtureParams

USUAL_COUNTS = range(1, 10)
MOST_UNASKED = 40  # the search goes past the usual counts while the largest is the best
CRITERIA = ("bic", "icl")
SHORT_SEARCH = Settings(max_iter=60)
CLOSENESS = 0.02  # a short search stops within this share of its distance from the lead
CONTENDERS = 5
CONTENDER_STARTS = 4
WORTH_SHARING = 1.0  # in BIC, once the forms have had one solution with that k
MOST_RACED_ROWS = 5000  # with more, a contender gains little from a race that a longer climb does not give it
WIDEST_FULL_SEARCH = 50  # columns; past this, the forms that need eigenvectors cost more than they can repay


class Candidate(NamedTuple):
    k: int
    covariance: str | None
    log_likelihood: float
    n_parameters: int
    bic: float
    icl: float | None
    """Worked out only when it is the criterion."""
    usable: bool
    """False for a degenerate or unidentified fit, which is never chosen over a sound one."""


@dataclass(frozen=True)
class Selection:
    best: FittedMixture
    criterion: str
    candidates: list[Candidate]


Key = tuple[int, str | None]


def select(
    family: Family,
    values: Array | Table,
    weights: Array | None = None,
    counts: Sequence[int] | None = None,
    forms: Sequence[str] | None = None,
    criterion: str = "bic",
    tol: float | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> Selection:
    """By default 1 to 9 components or more, and every covariance form if the family has one."""
    if criterion not in CRITERIA:
        raise InputError(f"the criterion must be bic or icl, not {criterion!r}")
    if counts is not None and not len(counts):
        raise InputError("give at least one number of components")
    largest = max(counts or USUAL_COUNTS)
    table = usable_rows(family, as_table(family, values, weights, largest), min(counts or [1]))
    values, weights = table[:2]
    families = {name: own.bind(values, weights) for name, own in _variants(family, values, forms).items()}
    rows = Rows.of(table, list(families.values())[-1], largest)
    with working(settings) as (workers, bar):
        search = Search(families, rows, largest, criterion, settings, workers)
        wanted = [k for k in sorted(set(counts or USUAL_COUNTS)) if k == min(counts or [1]) or k <= len(values)]
        for done, k in enumerate(wanted):
            bar.show(f"trying {k} components", done / (len(wanted) + 1))
            search.survey(k, list(search.families))
        k = wanted[-1]
        while counts is None and k < min(MOST_UNASKED, len(values)) and search.ranking()[0][0] >= k - 1 > 0:
            k += 1
            bar.show(f"trying {k} components")
            search.survey(k, list(dict.fromkeys(form for _, form in search.ranking()))[:2])
        bar.show("refining the leaders")
        best = search.refine(tol)
    candidates = [search.candidates[key] for key in sorted(search.candidates, key=lambda key: key[0])]
    return Selection(best, criterion, candidates)


class SeededModel(MixtureModel):
    """Starts from given memberships of the sample's rows first, and then as usual."""

    def __init__(self, family: Family, k: int, search: "Search", seeds: list[Array]) -> None:
        super().__init__(family, k, search.rows.total_weight)
        self.sample, self.seeds = search.sample, seeds

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"sample": None, "seeds": []}

    def subsample(self, data: Rows, rng: np.random.Generator) -> Rows:
        return self.sample

    def starts(self, data: Rows, rng: np.random.Generator) -> Iterator[MixtureParams]:
        starter = self.starter(data, rng)
        return (MixtureParams(*start) for start in chain(map(starter.from_memberships, self.seeds), starter.starts()))


class Search:
    def __init__(
        self,
        families: dict[str | None, Family],
        rows: Rows,
        largest: int,
        criterion: str,
        settings: Settings,
        workers: Workers,
    ) -> None:
        self.families, self.rows, self.criterion, self.settings, self.workers = (
            families,
            rows,
            criterion,
            settings,
            workers,
        )
        self.rng = np.random.default_rng(settings.seed)
        most_general = MixtureModel(list(families.values())[-1], largest, rows.total_weight)
        self.sample = most_general.subsample(rows, self.rng)
        self.candidates: dict[Key, Candidate] = {}
        self.memberships: dict[Key, tuple[Array, Array]] = {}
        self._least_bic = inf

    def ranking(self, k: int | None = None) -> list[Key]:
        """Best first; of equals, as all forms are at k = 1, the simplest."""

        def score(key: Key) -> tuple[bool, float]:
            candidate = self.candidates[key]
            return not candidate.usable, round(getattr(candidate, self.criterion), 6)

        return sorted((key for key in self.candidates if k in (None, key[0])), key=score)

    def survey(self, k: int, forms: list[str | None]) -> None:
        for form in forms:
            model = SeededModel(self.families[form], k, self, [self.memberships[key][0] for key in self.ranking(k)[:1]])
            if (k - 1, form) in self.memberships:
                model.seeds += model.starter(self.sample, self.rng).grown(*self.memberships[k - 1, form])
            self._try((k, form), model, n_starts=1 if k == 1 else 3 if len(model.seeds) == 3 else 5)

    def _share(self, source: Key) -> None:
        """A solution that a race found may suit the other forms better than any they have tried."""
        for key in self.ranking(source[0])[: 2 * CONTENDERS]:
            if key != source:
                self._try(key, SeededModel(self.families[key[1]], key[0], self, [self.memberships[source][0]]), 1)

    def _try(self, key: Key, model: SeededModel, n_starts: int) -> None:
        climb = self._short_search(model, islice(model.starts(self.sample, self.rng), n_starts))
        fit = climb.result()
        if self.sample is not self.rows:
            settings = replace(self.settings, tol=self._tolerance(model, climb), max_iter=2, accelerate=False)
            fit = solve(model, self.rows, settings, model.generalize(fit.params))
        mixture, known = describe_fit(model, fit), self.candidates.get(key)
        if known is None or (not mixture.notes and (not known.usable or mixture.bic < known.bic)):
            self._record(key, model, mixture)

    def _short_search(self, model: MixtureModel, starts: Iterable[MixtureParams]) -> Climb:
        problem = Problem(model, self.sample, self.workers)
        climbs = [Climb(problem, start, SHORT_SEARCH) for start in starts]
        for climb in climbs:
            climb.advance(self._tolerance(model, climb), n_expect=3)
        for climb in sorted(climbs, key=lambda climb: -climb.point.objective):
            while not (climb.finished(tol := self._tolerance(model, climb)) or _has_slowed(climb, tol)):
                climb.advance(tol, climb.n_expect + 3)
            if not climb.collapsed():
                break
        return climb

    def _tolerance(self, model: MixtureModel, climb: Climb) -> float:
        bic = model.n_parameters * log(model.n_rows) - 2 * climb.point.log_likelihood
        behind = bic - self._least_bic
        return max(CLOSENESS * behind / 2 if self.criterion == "bic" else 0.0, 0.05, 1e-4 * model.n_rows)

    def refine(self, tol: float | None) -> FittedMixture:
        """Small races for the contenders, and then the usual one for the leader, until the lead has had both."""
        n_starts = CONTENDER_STARTS if len(self.rows) <= MOST_RACED_ROWS else 1
        raced: set[Key] = set()
        final: dict[Key, FittedMixture] = {}
        while (ranking := self.ranking())[0] not in final:
            if pending := [key for key in ranking[:CONTENDERS] if key not in raced]:
                before = self.candidates[pending[0]].bic
                after = self._race(pending[0], 1e-5, replace(self.settings, n_init=n_starts)).bic
                if after < before - WORTH_SHARING or all(k != pending[0][0] for k, _ in raced):
                    self._share(pending[0])
                raced.add(pending[0])
            else:
                final[ranking[0]] = self._race(ranking[0], tol, self.settings)
        best = final[ranking[0]]
        self._record(ranking[0], SeededModel(best.family, best.k, self, []), best)
        return best

    def _race(self, key: Key, tol: float | None, settings: Settings) -> FittedMixture:
        k, form = key
        seeds = [self.memberships[other][0] for other in list(dict.fromkeys([key, *self.ranking(k)]))[:3]]
        model = SeededModel(self.families[form], k, self, seeds)
        mixture = fit_rows(model, self.rows, tol, settings)
        self._record(key, model, mixture)
        return mixture

    def _record(self, key: Key, model: MixtureModel, mixture: FittedMixture) -> None:
        icl = None
        if self.criterion == "icl":
            doubts = mixture.doubts(self.rows.values, self.settings.n_jobs)
            icl = mixture.bic + float(doubts.sum() if self.rows.weights is None else doubts @ self.rows.weights)
        self.candidates[key] = Candidate(
            *key, mixture.log_likelihood, mixture.n_parameters, mixture.bic, icl, not mixture.notes
        )
        self._least_bic = min(self._least_bic, inf if mixture.notes else mixture.bic)
        self.memberships[key] = model.starter(self.sample, self.rng).memberships(*mixture.params)


def _has_slowed(climb: Climb, tol: float) -> bool:
    return len(climb.trace) > 3 and climb.trace[-1] - climb.trace[-3] < tol


def _variants(family: Family, values: Array, forms: Sequence[str] | None) -> dict[str | None, Family]:
    """The family under each covariance form, by the form's code."""
    parts = parts_of(family) if isinstance(family, Product) else [(family, list(range(values.shape[1])))]
    widths = [len(columns) for part, columns in parts if isinstance(part, Gaussian)]
    if not widths:
        return {None: family}
    if forms is not None:
        codes = [Form.named(name).code for name in forms]
    elif max(widths) == 1:
        codes = ["EEE", "VVV"]
    else:
        codes = [
            code for code in UPDATES if max(widths) <= WIDEST_FULL_SEARCH or Form(code).diagonal or Form(code).linear
        ]
        codes = [code for code in codes if Form(code).diagonal or max(widths) < len(values)]
    if not codes:
        raise InputError("give at least one covariance form")

    def under(part: Any, code: str) -> Family:
        if isinstance(part, Gaussian):
            part = copy(part)
            part.requested = Form(code)
        return part

    variants = {code: [(under(part, code), columns) for part, columns in parts] for code in codes}
    return {code: Product(own) if isinstance(family, Product) else own[0][0] for code, own in variants.items()}

"""Choosing a mixture's number of components and covariance form. Each candidate starts from its neighbours' fits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from math import log
from typing import Any

import numpy as np

from emstep.data.dataset import Dataset, Encoded
from emstep.engine import Settings, solve
from emstep.engine.climb import Climb
from emstep.engine.fitting import working
from emstep.engine.problem import Problem
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.families import Family
from emstep.families.forms import UPDATES, Form
from emstep.families.given import set_apart
from emstep.latent.fitted import Candidate
from emstep.latent.fitting import DEFAULT_SETTINGS
from emstep.latent.search import CRITERIA as CRITERIA
from emstep.latent.search import Key, Search, Variant
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_rows
from emstep.mixture.model import MixtureModel, MixtureParams
from emstep.mixture.rows import usable_rows

USUAL_COUNTS = range(1, 10)
SHORT_SEARCH = Settings(max_iter=60)
CLOSENESS = 0.02  # a short search stops within this share of its distance from the lead
CONTENDER_STARTS = 4  # in a contender's race; more find better optima for models that seldom win
WORTH_SHARING = 1.0  # in BIC, once the forms have had one solution with that k
MOST_RACED_ROWS = 5000  # with more, a contender gains little from a race that a longer climb does not give it
WIDEST_FULL_SEARCH = 50  # columns; past this, the forms that need eigenvectors cost more than they can repay


@dataclass(frozen=True)
class Selection:
    best: FittedMixture
    criterion: str
    candidates: list[Candidate]


def select(
    family: Family,
    values: Array | Dataset,
    weights: Array | None = None,
    counts: Sequence[int] | None = None,
    forms: Sequence[str] | None = None,
    criterion: str = "bic",
    tol: float | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> Selection:
    """By default 1 to 9 components or more, and every covariance form if the family has one."""
    largest = max(counts or USUAL_COUNTS)
    data = usable_rows(family, Dataset.of(values, weights), largest, min(counts or [1]))
    family = set_apart(family, ["weights"], data.response.shape[1])
    families = {key: own.bind(data.response, data.weights) for key, own in variants(family, data, forms).items()}
    with working(settings) as (workers, bar):
        search = MixtureSearch(families, data, largest, criterion, tol, settings, workers)
        best = search.run(counts, len(data.response), bar.show)
    return Selection(best, criterion, list(best.candidates))


class SeededModel(MixtureModel):
    """Starts from given memberships of the sample's rows first, and then as usual."""

    def __init__(self, family: Family, k: int, n_rows: float, sample: Encoded, seeds: list[Array]) -> None:
        super().__init__(family, k, n_rows)
        self.sample, self.seeds = sample, seeds

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"sample": None, "seeds": []}

    def subsample(self, rows: Encoded, rng: np.random.Generator) -> Encoded:
        return self.sample

    def starts(self, rows: Encoded, rng: np.random.Generator) -> Iterator[MixtureParams]:
        starter = self.starter(rows, rng)
        return map(self.with_given, chain(map(starter.from_memberships, self.seeds), starter.starts()))


class MixtureSearch(Search):
    """Variants with the same `family` share one encoding of the data, and all share one sample of the rows."""

    n_usual, most_unasked, n_contenders = len(USUAL_COUNTS), 40, 5

    def __init__(
        self,
        families: Mapping[Variant, Family],
        data: Dataset,
        largest: int,
        criterion: str,
        tol: float | None,
        settings: Settings,
        workers: Workers,
    ) -> None:
        super().__init__(families, criterion)
        self.data, self.tol, self.settings, self.workers = data, tol, settings, workers
        self.n_rows, self.rng = data.total_weight, np.random.default_rng(settings.seed)
        most_general = {key.family: MixtureModel(own, largest, self.n_rows) for key, own in families.items()}
        self.rows = {name: model.encode(data) for name, model in most_general.items()}
        name, model = next(iter(most_general.items()))
        sample = model.subsample(self.rows[name], self.rng).data
        self.samples = self.rows if sample is data else {name: m.encode(sample) for name, m in most_general.items()}
        self.memberships: dict[Key, tuple[Array, Array]] = {}
        self._shared: set[int] = set()

    def survey(self, k: int, variants: list[Variant]) -> None:
        for variant in variants:
            with self.attempting((k, variant)):
                model = self._model((k, variant), self.ranking(k)[:1])
                if (k - 1, variant) in self.memberships:
                    model.seeds += model.starter(model.sample, self.rng).grown(*self.memberships[k - 1, variant])
                self._try((k, variant), model, n_starts=1 if k == 1 else 3 if len(model.seeds) == 3 else 5)

    def race(self, key: Key) -> None:
        """A solution that the race finds may suit the other variants better than any they have tried."""
        before, n_starts = self.candidates[key].bic, CONTENDER_STARTS if len(self.data) <= MOST_RACED_ROWS else 1
        self._keep(key, self._fit(key, 1e-5, replace(self.settings, n_init=n_starts)), final=True)
        if self.candidates[key].bic < before - WORTH_SHARING or key[0] not in self._shared:
            self._shared.add(key[0])
            for other in self.ranking(key[0])[: 2 * self.n_contenders]:
                if other != key:
                    with self.attempting(other):
                        self._try(other, self._model(other, [key]), 1)

    def finish(self, key: Key) -> FittedMixture:
        return self._fit(key, self.tol, self.settings)

    def entropy(self, fitted: FittedMixture) -> float:
        by_row, weights = fitted.entropies(self.data.response, self.settings.n_jobs), self.data.weights
        return float(by_row.sum() if weights is None else by_row @ weights)

    def _model(self, key: Key, seeds: Iterable[Key]) -> SeededModel:
        k, variant = key
        memberships = [self.memberships[seed][0] for seed in seeds]
        return SeededModel(self.families[variant], k, self.n_rows, self.samples[variant.family], memberships)

    def _fit(self, key: Key, tol: float | None, settings: Settings) -> FittedMixture:
        model = self._model(key, list(dict.fromkeys([key, *self.ranking(key[0])]))[:3])
        return fit_rows(model, self.rows[key[1].family], tol, settings)

    def _try(self, key: Key, model: SeededModel, n_starts: int) -> None:
        climb = self._short_search(model, islice(model.starts(model.sample, self.rng), n_starts))
        fit = climb.result()
        if self.samples is not self.rows:
            settings = replace(self.settings, tol=self._tolerance(model, climb), max_iter=2, accelerate=False)
            fit = solve(model, self.rows[key[1].family], settings, model.generalize(fit.params))
        self._keep(key, FittedMixture.of(model, fit), model=model)

    def _keep(self, key: Key, fitted: FittedMixture, final: bool = False, model: SeededModel | None = None) -> None:
        model = model or self._model(key, ())
        memberships = model.starter(model.sample, self.rng).memberships(*fitted.params)
        if self.record(key, fitted, final):
            self.memberships[key] = memberships

    def _short_search(self, model: SeededModel, starts: Iterable[MixtureParams]) -> Climb:
        problem = Problem(model, model.sample, self.workers)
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
        behind = model.n_parameters * log(model.n_rows) - 2 * climb.point.log_likelihood - self.least_score
        return max(CLOSENESS * behind / 2 if self.criterion == "bic" else 0.0, 0.05, 1e-4 * model.n_rows)


def _has_slowed(climb: Climb, tol: float) -> bool:
    return len(climb.trace) > 3 and climb.trace[-1] - climb.trace[-3] < tol


def variants(family: Family, data: Dataset, forms: Sequence[str] | None) -> dict[Variant, Family]:
    """The family under each of the covariance `forms`, or by default under each that suits the data's width."""
    n_rows, n_columns = data.response.shape
    if not (widest := max(family.covariance_widths(n_columns), default=0)):
        return {Variant(family.name): family}
    if forms is not None:
        codes = [Form.named(name).code for name in forms]
    elif widest == 1:
        codes = ["EEE", "VVV"]
    else:
        codes = [code for code in UPDATES if widest <= WIDEST_FULL_SEARCH or Form(code).diagonal or Form(code).linear]
        codes = [code for code in codes if Form(code).diagonal or widest < n_rows]
    if not codes:
        raise InputError("give at least one covariance form")
    return {Variant(family.name, code): family.with_covariance(code) for code in codes}

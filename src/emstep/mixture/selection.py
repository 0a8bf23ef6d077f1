"""Choosing the number of components and the covariance form by BIC or ICL.

A full race for each of 126 candidates would be slow, and most are hopeless. So every candidate first gets a short
search, started from its neighbours' solutions, and only those that come near the lead get the full one.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from emstep.engine import Settings
from emstep.engine.progress import ProgressBar
from emstep.engine.values import Array
from emstep.engine.workers import Workers, single_threaded_blas
from emstep.errors import InputError
from emstep.families import Family, Gaussian, Product
from emstep.families.catalogue import parts_of
from emstep.families.forms import UPDATES, Form
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import DEFAULT_SETTINGS, fit_rows
from emstep.mixture.model import MixtureModel, MixtureParams
from emstep.mixture.rows import Rows, usable_rows
from emstep.mixture.starts import Starter

USUAL_COUNTS = range(1, 10)
MOST_UNASKED = 40  # the search goes past the usual counts while the largest is the best
CRITERIA = ("bic", "icl")
SHORT_SEARCH = Settings(max_iter=30, n_init=2, progress=False)
SHORT_TOL = 3e-5
CONTENDERS = 4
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
    values: Array,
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
    values, weights = usable_rows(family, values, weights, min(counts or [1]))
    with Workers(settings.n_jobs) as workers, single_threaded_blas(), ProgressBar(settings.progress) as bar:
        search = Search(family, values, weights, forms, criterion, settings, max(counts or USUAL_COUNTS), workers)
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
        search.refine(tol)
    candidates = [search.candidates[key] for key in sorted(search.candidates, key=lambda key: key[0])]
    return Selection(search.fits[search.ranking()[0]], criterion, candidates)


class SeededModel(MixtureModel):
    """Starts from given memberships of the sample's rows first, and then as usual."""

    sample: Rows
    shared_starter: Starter
    seeds: list[Array]
    thorough: bool

    def subsample(self, data: Rows, rng: np.random.Generator) -> Rows:
        return self.sample

    def starter(self, data: Rows, rng: np.random.Generator) -> Starter:
        return self.shared_starter

    def starts(self, data: Rows, rng: np.random.Generator) -> Iterator[MixtureParams]:
        seeded = map(self.shared_starter.from_memberships, self.seeds)
        return (MixtureParams(*start) for start in chain(seeded, self.shared_starter.starts()))

    def revisions(self, params: MixtureParams, data: Rows, rng: np.random.Generator) -> Iterator[MixtureParams]:
        return super().revisions(params, data, rng) if self.thorough else iter(())


class Search:
    def __init__(
        self,
        family: Family,
        values: Array,
        weights: Array | None,
        forms: Sequence[str] | None,
        criterion: str,
        settings: Settings,
        largest: int,
        workers: Workers,
    ) -> None:
        self.criterion, self.settings, self.workers = criterion, settings, workers
        self.families = {name: own.bind(values, weights) for name, own in _variants(family, values, forms).items()}
        general = list(self.families.values())[-1]
        self.rows = Rows.encode(general, values, weights, largest)
        self.rng = np.random.default_rng(settings.seed)
        self.sample = MixtureModel(general, largest, self.rows.total_weight).subsample(self.rows, self.rng)
        self.fits: dict[Key, FittedMixture] = {}
        self.candidates: dict[Key, Candidate] = {}
        self.memberships: dict[Key, Array] = {}

    def ranking(self) -> list[Key]:
        """Best first; of equals, as all forms are at k = 1, the simplest."""

        def score(key: Key) -> tuple[bool, float]:
            candidate = self.candidates[key]
            return not candidate.usable, round(getattr(candidate, self.criterion), 6)

        return sorted(self.candidates, key=score)

    def survey(self, k: int, forms: list[str | None]) -> None:
        for form in forms:
            model = self._model((k, form), thorough=False)
            neighbours = [key for key in self.ranking() if key[0] == k and self.candidates[key].usable]
            model.seeds = [self.memberships[key] for key in neighbours[:1]]
            if (k - 1, form) in self.fits:
                model.seeds.append(model.shared_starter.grown(self.memberships[k - 1, form]))
            n_init = 1 if k == 1 else SHORT_SEARCH.n_init if neighbours else 6
            self._fit((k, form), model, SHORT_TOL, replace(SHORT_SEARCH, n_init=n_init, n_jobs=self.settings.n_jobs))

    def refine(self, tol: float | None) -> None:
        refined: set[Key] = set()
        while pending := [key for key in self.ranking()[:CONTENDERS] if key not in refined]:
            key = pending[0]
            refined.add(key)
            model = self._model(key, thorough=True)
            model.seeds = [
                self.memberships[key],
                *islice((self.memberships[o] for o in self.ranking() if o[0] == key[0] and o != key), 3),
            ]
            self._fit(key, model, tol, self.settings)

    def _model(self, key: Key, thorough: bool) -> SeededModel:
        k, family, sample = key[0], self.families[key[1]], self.sample
        model = SeededModel(family, k, self.rows.total_weight)
        block = sample.blocks[0] if len(sample.blocks) == 1 else None
        model.sample, model.thorough = sample, thorough
        model.shared_starter = Starter(family, sample.values, sample.weights, k, self.rng, block)
        return model

    def _fit(self, key: Key, model: SeededModel, tol: float | None, settings: Settings) -> None:
        mixture = fit_rows(model, self.rows, tol, settings)
        assert mixture.fit is not None
        usable = mixture.identified and not mixture.fit.collapsed
        icl = (
            mixture.bic + mixture.uncertainty(self.rows.values, self.rows.weights, settings.n_jobs)
            if self.criterion == "icl"
            else None
        )
        self.fits[key] = mixture
        self.candidates[key] = Candidate(*key, mixture.log_likelihood, mixture.n_parameters, mixture.bic, icl, usable)
        self.memberships[key] = model.shared_starter.memberships(*mixture.params)[0]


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

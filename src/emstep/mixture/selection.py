"""Choosing a mixture's number of components and covariance form. Each candidate starts from its neighbours' fits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import log
from typing import Any

import numpy as np

from emstep.data.dataset import Dataset, Encoded
from emstep.engine import Settings, solve
from emstep.engine.fitting import working
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.families import Family
from emstep.families.forms import CODES, Form
from emstep.families.given import set_apart
from emstep.kernels.lanes import WIDTH
from emstep.latent.fitted import Candidate
from emstep.latent.fitting import DEFAULT_SETTINGS
from emstep.latent.model import N_MOVES
from emstep.latent.roles import NO_ROLES, Roles
from emstep.latent.search import Key, Search, Variant
from emstep.latent.starts import Starter
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_rows
from emstep.mixture.guided_search import GuidedSearch
from emstep.mixture.model import MixtureModel, MixtureParams
from emstep.mixture.noise import Noise
from emstep.mixture.rows import usable_rows
from emstep.mixture.survey import short_climbs

USUAL_COUNTS = range(1, 10)
# More starts find better optima for models that seldom win. On small data they cost little, as they share each step.
FEWEST_SEEDS, FIRST_SEEDS, MOST_SEEDS = 3, 5, 8  # for each candidate; the second if it has no smaller fit to grow from
SEED_NUMBERS = 1 << 17  # cells x components that a batch of them may take at little cost
MOST_MEMBERSHIPS = 1 << 16  # rows x k x candidates that climb together: more leave the cache
CLOSENESS = 0.08  # a short climb stops when it gains less than this share of its distance from the lead
SURVEY_TOL, CONTENDER_TOL = 1e-4, 2e-5  # or less than this per row
REACH = 0.6  # in BIC per parameter: a better optimum seldom makes up more, so a candidate further behind is not raced
RACED_TOGETHER = 3  # variants with the same k
MOST_ROUNDS = 4  # of a race, each of which must gain 1 in BIC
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
    roles: Roles = NO_ROLES,
    noise: Noise | None = None,
) -> Selection:
    """By default 1 to 9 components or more, and every covariance form if the family has one."""
    largest = max(counts or USUAL_COUNTS)
    data = usable_rows(family, Dataset.of(values, weights), largest, min(counts or [1]))
    family = set_apart(family, ["weights"], data.response.shape[1])
    families = variants(family, data, forms)
    with working(settings) as (workers, bar):
        search: Search
        if roles or noise:
            search = GuidedSearch(families, data, criterion, tol, settings, roles, noise)
        else:
            search = MixtureSearch(families, data, largest, criterion, tol, settings, workers)
        best = search.run(counts, len(data.response), bar.show)
    return Selection(best, search.criterion, list(best.candidates))


class SeededModel(MixtureModel):
    """Races on a given sample, and starts from `seeds`, tiles of its rows' memberships, before the usual starts."""

    def __init__(self, family: Family, k: int, n_rows: float, sample: Encoded, starter: Starter, seeds: Array) -> None:
        super().__init__(family, k, n_rows)
        self._racing: Any = sample, starter.under(self.family), seeds

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_racing": None}

    def subsample(self, rows: Encoded, rng: np.random.Generator) -> Encoded:
        return self._racing[0]

    def starter(self, rows: Encoded, rng: np.random.Generator) -> Starter:
        return self._racing[1]

    def starts(self, rows: Encoded, rng: np.random.Generator) -> Iterator[MixtureParams]:
        _, starter, seeds = self._racing
        yield from map(self.with_given, starter.from_tiles(seeds.copy()))
        yield from super().starts(rows, rng)


class MixtureSearch(Search):
    """Variants with the same `family` differ in covariance form only, and share an encoding of the data.

    All share one sample of the rows, through whose memberships each starts from the others' fits.
    """

    n_usual, most_unasked, n_contenders = len(USUAL_COUNTS), 40, 12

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
        most_general = {name: own for (name, _), own in families.items()}
        models = {name: MixtureModel(own, largest, self.n_rows) for name, own in most_general.items()}
        self.rows = {name: model.encode(data) for name, model in models.items()}
        name = next(iter(models))
        sample = models[name].subsample(self.rows[name], self.rng).data
        self.samples = self.rows if sample is data else {name: own.encode(sample) for name, own in models.items()}
        self.starters = {name: own.make_starter(self.samples[name], self.rng) for name, own in models.items()}
        self._raced: set[int] = set()

    def survey(self, k: int, variants: list[Variant]) -> None:
        for batch in self._batches(k, variants):
            with self.attempting(*((k, variant) for variant in batch)):
                self._try(k, batch, self._seeds(k, batch))

    def race(self, key: Key) -> None:
        """The leading variants with this k try rearrangements of its solution together, for as long as that helps."""
        k, own = key[0], self.candidates[key]
        behind = getattr(own, self.criterion) - self.least_score
        if k == 1 or k in self._raced or behind > 5 + REACH * own.n_parameters:
            return
        self._raced.add(k)
        for _ in range(MOST_ROUNDS):
            leaders = self.ranking(k)[:RACED_TOGETHER]
            before, seeds = self.candidates[leaders[0]].bic, self._rearranged(leaders)[:, None]
            for batch in self._batches(k, [variant for _, variant in leaders]):
                with self.attempting(*((k, variant) for variant in batch)):
                    self._try(k, batch, seeds.repeat(len(batch), 1), CONTENDER_TOL)
            if self.candidates[self.ranking(k)[0]].bic > before - 1:
                break

    def _rearranged(self, leaders: list[Key]) -> Array:
        """(groups, starts, k, 8) memberships: the leaders' own, revisions of the first, and from k - 1 and k + 1."""
        k, (weights, components) = leaders[0][0], self.fits[leaders[0]].params
        seeds = [self._memberships([key])[0] for key in leaders[:2]]
        revised = self._starter(leaders[0]).revised(weights, components, N_MOVES)
        seeds += [tiles.reshape(len(tiles), -1, k, WIDTH) for tiles in revised]
        for smaller in self.ranking(k - 1)[:1]:
            tiles, by_row = self._memberships([smaller])
            seeds += self._starter(leaders[0]).grown(tiles.repeat(3, 1), by_row)
        for larger in self.ranking(k + 1)[:1]:
            weights, components = self.fits[larger].params
            dropped = weights.argsort()[:2]
            fits = [(weights * (np.arange(k + 1) != each), components) for each in dropped]
            tiles = self._starter(larger).membership_tiles(fits)[0]
            seeds += [np.delete(tiles[:, [place]], each, axis=2) for place, each in enumerate(dropped)]
        return np.concatenate(seeds, axis=1)

    def _starter(self, key: Key) -> Starter:
        return self.starters[key[1].family].under(self.families[key[1]].grouped(key[0]))

    def finish(self, key: Key) -> FittedMixture:
        return self._fit(key, self.tol, self.settings)

    def entropy(self, fitted: FittedMixture) -> float:
        by_row, weights = fitted.entropies(self.data.response, self.settings.n_jobs), self.data.weights
        return float(by_row.sum() if weights is None else by_row @ weights)

    def _batches(self, k: int, variants: Sequence[Variant]) -> Iterator[list[Variant]]:
        """Those whose parameters have the same shapes can climb together."""
        alike: dict[Any, list[Variant]] = {}
        for variant in variants:
            diagonal = variant.covariance and Form(variant.covariance).diagonal
            alike.setdefault((variant.family, diagonal or self.data.response.shape[1] == 1), []).append(variant)
        for (name, _), own in alike.items():
            size = max(1, MOST_MEMBERSHIPS // (k * len(self.starters[name].values)))
            yield from (own[first : first + size] for first in range(0, len(own), size))

    def _seeds(self, k: int, batch: list[Variant]) -> Array:
        """(groups, variants, starts, k, 8) memberships, from the fits with one component fewer and the best with k."""
        starter = self._starter((k, batch[0]))
        if k == 1:
            return np.ones((len(starter.block.weights), len(batch), 1, 1, WIDTH))
        shared = [self._memberships([key])[0] for key in self.ranking(k)[:1]]
        own, parents = [], [key for key in self.ranking(k - 1) if key[1] in batch]
        if parents:
            split, added = starter.grown(*self._memberships(parents))
            places = {variant: place for place, (_, variant) in enumerate(parents)}
            own, shared = [split[:, [places.get(variant, 0) for variant in batch], None]], [*shared, added]
        affordable = SEED_NUMBERS // (k * len(batch) * starter.values.size)
        if (
            n_fresh := min(max(FEWEST_SEEDS if parents else FIRST_SEEDS, affordable), MOST_SEEDS)
            - len(own)
            - len(shared)
        ):
            fresh = starter.indicators(next(starter.partitioner.batches(k, size=n_fresh * len(batch))))
            own.append(fresh.reshape(len(fresh), n_fresh, len(batch), k, WIDTH).swapaxes(1, 2))
        return np.concatenate([*own, *(each[:, None].repeat(len(batch), 1) for each in shared)], axis=2)

    def _memberships(self, keys: Sequence[Key]) -> tuple[Array, Array]:
        """(groups, keys, k, 8) tiles of the sample under these fits, and its rows' log-likelihoods under the first."""
        return self._starter(keys[0]).membership_tiles([self.fits[key].params for key in keys])

    def _fit(self, key: Key, tol: float | None, settings: Settings) -> FittedMixture:
        k, variant = key
        sources = list(dict.fromkeys([key, *self.ranking(k)]))[:3]
        seeds = np.concatenate([self._memberships([source])[0][:, 0] for source in sources], axis=1)
        racing = self.samples[variant.family], self.starters[variant.family], seeds
        model = SeededModel(self.families[variant], k, self.n_rows, *racing)
        return fit_rows(model, self.rows[variant.family], tol, settings)

    def _try(self, k: int, batch: list[Variant], seeds: Array, tol: float = SURVEY_TOL) -> None:
        name, models = batch[0].family, [MixtureModel(self.families[variant], k, self.n_rows) for variant in batch]
        penalties, least_score = log(self.n_rows) * np.array([own.n_parameters for own in models]), self.least_score

        def tolerance(places: Any, log_likelihoods: Any) -> Any:
            behind = penalties[places] - 2 * log_likelihoods - least_score if self.criterion == "bic" else 0 * places
            return np.maximum(CLOSENESS * behind / 2, tol * max(500, self.n_rows))

        starter, codes = self.starters[name].under(models[-1].family), [variant.covariance for variant in batch]
        tiles = seeds.reshape(len(seeds), -1, WIDTH)
        fits = short_climbs(models[-1], codes, starter, tiles, self.samples[name], tolerance, self.workers)
        for place, (variant, model, fit) in enumerate(zip(batch, models, fits, strict=True)):
            with self.attempting((k, variant)):
                if isinstance(fit, Exception):
                    raise fit
                if self.samples is not self.rows:
                    gain = float(tolerance(place, fit.log_likelihood))
                    settings = replace(self.settings, tol=gain, max_iter=2, accelerate=False)
                    fit = solve(model, self.rows[name], settings, model.generalize(fit.params))
                self.record((k, variant), FittedMixture.of(model, fit))


def variants(family: Family, data: Dataset, forms: Sequence[str] | None) -> dict[Variant, Family]:
    """The family, bound to the data, under each of the covariance `forms`: by default all that suit their width."""
    n_rows, n_columns = data.response.shape
    if not (widest := max(family.covariance_widths(n_columns), default=0)):
        return {Variant(family.name): family.bind(data.response, data.weights)}
    if forms is not None:
        codes = [Form.named(name).code for name in forms]
    elif widest == 1:
        codes = ["EEE", "VVV"]
    else:
        codes = [code for code in CODES if widest <= WIDEST_FULL_SEARCH or Form(code).diagonal or Form(code).linear]
        codes = [code for code in codes if Form(code).diagonal or widest < n_rows]
    if not codes:
        raise InputError("give at least one covariance form")
    fullest = min(codes, key=lambda code: Form(code).diagonal)  # its survey of the data serves the other forms too
    family = family.with_covariance(fullest).bind(data.response, data.weights)
    return {Variant(family.name, code): family.with_covariance(code) for code in codes}

"""Emissions in which each state is itself a mixture of normals."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import InputError, InvalidParameters
from emstep.families import Family, Gaussian
from emstep.families.family import (
    NEGLIGIBLE_COUNT,
    Collect,
    Lines,
    ratio,
    read_probabilities,
    short_of_zero,
    table_lines,
)
from emstep.families.gaussian import GaussianParams, full_matrices
from emstep.families.priors import Prior, log_dirichlet
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import column_totals, empty_tiles
from emstep.latent.posterior import normalise
from emstep.latent.starts import Starter

MOST_PARTS = 1000


class MixedParams(NamedTuple):
    """The first two axes are the state and the part of its mixture."""

    means: Array
    covariances: Array
    weights: Array

    def normals(self) -> list[GaussianParams]:
        return list(map(GaussianParams, self.means, self.covariances))

    @staticmethod
    def join(normals: Iterable[Sequence[Array]], weights: Array) -> "MixedParams":
        means, covariances = map(np.stack, zip(*normals, strict=True))
        return MixedParams(means, covariances, weights)


class MixedStats(NamedTuple):
    counts: Array
    moments: list[Any]


class GaussianMixtures(Family):
    """`n_mix` normals in each state. A tied covariance is shared within a state, and not between states."""

    name = "gaussian-mixture"
    Params = MixedParams
    discrete = False
    n_mix: int
    normal: Gaussian

    def __init__(self, n_mix: int = 2, covariance: str = "full", min_variance: float = 0.0) -> None:
        if not isinstance(n_mix, Integral) or not 1 <= n_mix <= MOST_PARTS:
            raise InputError(f"n_mix must be a whole number from 1 to {MOST_PARTS}, not {n_mix!r}")
        self.n_mix, self.normal = int(n_mix), Gaussian(covariance, min_variance=min_variance)

    def options(self) -> dict[str, Any]:
        return {"n_mix": self.n_mix, **self.normal.options()}

    def with_columns(self, n_columns: int) -> Self:
        """Ready to score and sample."""
        self.n_columns = self.normal.n_columns = n_columns
        return self

    def bind(self, values: Array, weights: Array | None = None, fixed: Iterable[str] = ()) -> Self:
        bound = copy(self)
        bound.n_columns, bound.fixed = values.shape[1], frozenset(fixed)
        bound.normal = self.normal.bind(values, weights, bound.fixed - {"weights"})
        return bound

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        """The normal family surveys the data in `bind`."""

    def check(self, values: Array) -> None:
        self.normal.check(values)

    def encode(self, values: Array) -> Any:
        return self.normal.encode(values)

    def embed(self, values: Array) -> Array:
        return self.normal.embed(values)

    def pooled(self, k: int) -> Any:
        return MixedParams.join([self.normal.pooled(self.n_mix)] * k, np.full((k, self.n_mix), 1 / self.n_mix))

    def starts_from(self, values: Array, rng: np.random.Generator) -> Callable[[Array], MixedParams]:
        """From the rows' memberships of the states to parameters, by clustering the rows of each state."""
        starter = Starter(self.normal, values, None, self.n_mix, rng)

        def start(memberships: Array) -> MixedParams:
            found = []
            for column in memberships.T:
                starter.weights = starter.partitioner.weights = column + 1e-3 / len(values)
                found.append(next(starter.starts()))
            return MixedParams.join((normals for _, normals in found), np.stack([shares for shares, _ in found]))

        return start

    def prepare(self, params: Any) -> Any:
        if not params.weights.min() >= 0:
            raise InvalidParameters("weights must not be negative")
        with np.errstate(divide="ignore"):
            return list(zip(np.log(params.weights), map(self.normal.prepare, params.normals()), strict=True))

    def evaluate(self, prepared: Any, cells: Any) -> tuple[Array, Collect]:
        states = [self.normal.evaluate(normals, cells) for _, normals in prepared]
        n_groups = len(states[0][0])
        log_densities, ones = empty_tiles(n_groups, len(states)), np.ones((n_groups, 1, WIDTH))
        for state, (tiles, _) in enumerate(states):
            log_densities[:, state : state + 1] = normalise(tiles, prepared[state][0], ones)[1]

        def collect(weights: Array) -> MixedStats:
            counts, moments = [], []
            for state, (shares, own) in enumerate(states):
                weighted = shares * weights[:, state : state + 1]
                counts.append(column_totals(weighted))
                moments.append(own(weighted))
            return MixedStats(np.stack(counts), moments)

        return log_densities, collect

    def maximize(self, params: Any, stats: Any) -> Any:
        return MixedPrior(0.0, [Prior()] * len(params.weights)).maximize(self, params, stats)

    def project(self, params: Any, plain: Any) -> Any:
        weights = short_of_zero(params.weights, plain.weights)
        normals = map(self.normal.project, params.normals(), plain.normals())
        return self.hold_fixed(plain, MixedParams.join(normals, weights / weights.sum(1, keepdims=True)))

    def centres(self, params: Any) -> Array:
        return np.einsum("km,kmd->kd", params.weights, params.means)

    def collapsed(self, params: Any, counts: Array) -> tuple[int, str] | None:
        for state, normals in enumerate(params.normals()):
            if found := self.normal.collapsed(normals, counts[state] * params.weights[state]):
                return state, f"has a part that {found[1]}"
        return None

    def slack(self, params: Any) -> float:
        return max(map(self.normal.slack, params.normals()))

    def units(self, params: Any) -> Any:
        return MixedParams.join(map(self.normal.units, params.normals()), np.ones_like(params.weights))

    def sizes(self, k: int) -> list[int]:
        return [k * size for size in (*self.normal.sizes(self.n_mix), self.n_mix - 1)]

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        by_state = map(self.normal.charts, params.normals(), counts[:, None] * params.weights)
        normals = [charts.combine(lambda *parts: np.stack(parts), *own) for own in zip(*by_state, strict=True)]
        return [*normals, charts.simplex(params.weights, NEGLIGIBLE_COUNT / np.maximum(counts[:, None], 1e-300))]

    def gradient(self, params: Any, stats: Any) -> Any:
        by_weights = ratio(stats.counts, params.weights, np.zeros_like(stats.counts))
        return MixedParams.join(map(self.normal.gradient, params.normals(), stats.moments), by_weights)

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        rows = np.empty((len(components), self.n_columns))
        for state, normals in enumerate(params.normals()):
            own = np.flatnonzero(components == state)
            rows[own] = self.normal.sample(normals, rng.choice(self.n_mix, len(own), p=params.weights[state]), rng)
        return rows

    def read(self, name: str, value: Any, k: int) -> Array:
        if name == "weights":
            return read_probabilities(name, value, (k, self.n_mix))
        if not np.ndim(value) or len(value) != k:
            raise InputError(f"{name} must have an entry for each of the {k} states")
        return np.stack([self.normal.read(name, own, self.n_mix) for own in value])

    def export(self, params: Any) -> dict[str, Any]:
        return params._asdict() | {"covariances": np.stack([self.normal.compact(own) for own in params.covariances])}

    def describe(self, params: Any) -> dict[str, Any]:
        return params._asdict() | {"covariances": np.stack([full_matrices(own) for own in params.covariances])}

    def table(self, params: Any, columns: list[str]) -> Lines:
        lines = []
        for part, normals in enumerate(
            zip(params.means.swapaxes(0, 1), params.covariances.swapaxes(0, 1), strict=True)
        ):
            own = table_lines([""], weight=params.weights[:, [part]])
            own += self.normal.table(GaussianParams(*normals), columns)
            lines += [(f"part {part + 1} {name}", column, values) for name, column, values in own]
        return lines


@dataclass(frozen=True)
class MixedPrior(Prior):
    pseudocounts: Any
    """For the weights."""
    normals: Sequence[Prior]
    """For each state."""

    @property
    def flat(self) -> bool:
        return not np.any(self.pseudocounts) and all(prior.flat for prior in self.normals)

    @property
    def exact(self) -> bool:  # type: ignore[override]
        return all(prior.exact for prior in self.normals)

    def maximize(self, family: Any, params: Any, stats: Any) -> Any:
        counts = stats.counts + self.pseudocounts * (params.weights > 0)
        by_state = zip(self.normals, params.normals(), stats.moments, strict=True)
        normals = (prior.maximize(family.normal, own, moments) for prior, own, moments in by_state)
        weights = ratio(counts, counts.sum(1, keepdims=True), params.weights)
        return family.hold_fixed(params, MixedParams.join(normals, weights))

    def log_density(self, family: Any, params: Any) -> float:
        by_state = zip(self.normals, params.normals(), strict=True)
        normals = sum(prior.log_density(family.normal, own) for prior, own in by_state)
        return log_dirichlet(self.pseudocounts, params.weights) + normals

    def tells_states_apart(self) -> bool:
        first = vars(self.normals[0])
        alike = all(np.array_equal(part, first[name]) for own in self.normals for name, part in vars(own).items())
        return super().tells_states_apart() or not alike

"""A finite mixture as a model for the engine."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from emstep.data.dataset import Block, Rows
from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array, flatten, map_leaves
from emstep.errors import InvalidParameters
from emstep.families import Family
from emstep.families.family import NEGLIGIBLE_COUNT, Lines, ratio, short_of_zero
from emstep.latent.posterior import responsibilities
from emstep.latent.starts import Start, Starter
from emstep.latent.subsample import race_size, representative_rows

N_STARTS = 16
N_MOVES = 8
MOST_STARTS = 200
RACE_TOL_PER_ROW = 3e-6
STEPS_PER_START = 16
RACE_SECONDS = 0.3  # by `step_seconds`, which is a formula and not a clock, so results repeat
RACE_PASSES = 16  # or, if that is more, what this many passes over all the rows cost


class MixtureParams(NamedTuple):
    weights: Array
    components: Any
    """The family's parameters."""

    def by_name(self, shape: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        """`shape` is the family's `export` or `describe`."""
        return {"weights": self.weights, **shape(self.components)}

    def lines(self, family: Family, columns: list[str]) -> Lines:
        return [("weight", "", self.weights), *family.table(self.components, columns)]


class MixtureStats(NamedTuple):
    counts: Array
    components: Any


class MixtureModel:
    def __init__(
        self,
        family: Family,
        k: int,
        n_rows: float,
        given: Mapping[str, Array] | None = None,
        hold_weights: bool = False,
        start_kind: str = "mixed",
    ) -> None:
        """`family` is bound to data of total weight `n_rows`. Every start takes the `given` values, by name."""
        self.family, self.k, self.n_rows, self.hold_weights = family, k, n_rows, hold_weights
        self.start_kind = start_kind
        self.given = dict(given or {})
        self._starter: Starter | None = None
        self._race_seconds = RACE_SECONDS

    def __getstate__(self) -> dict[str, Any]:
        """The model travels to workers, and the starter's rows must not."""
        return vars(self) | {"_starter": None}

    @cached_property
    def n_parameters(self) -> int:
        return self.family.n_parameters(self.k) + (0 if self.hold_weights else self.k - 1)

    def split(self, data: Rows) -> Any:
        return data.blocks

    def prepare(self, params: MixtureParams) -> tuple[Array, Any]:
        if (least := params.weights.min()) > 0:
            return np.log(params.weights), self.family.prepare(params.components)
        if not least == 0:
            raise InvalidParameters("weights must not be negative")
        with np.errstate(divide="ignore"):
            return np.log(params.weights), self.family.prepare(params.components)

    def expect(self, prepared: tuple[Array, Any], block: Any) -> tuple[MixtureStats, float]:
        if not isinstance(block, Block):  # rows on a GPU bring their own E-step
            return block.expect(*prepared)
        tiles, collect = self.family.evaluate(prepared[1], block.cells)
        log_likelihood, counts = responsibilities(tiles, prepared[0], block.weights)
        return MixtureStats(counts, collect(tiles)), log_likelihood

    def maximize(self, params: MixtureParams, stats: MixtureStats) -> MixtureParams:
        weights = params.weights if self.hold_weights else stats.counts / stats.counts.sum()
        return MixtureParams(weights, self.family.maximize(params.components, stats.components))

    def project(self, params: MixtureParams, plain: MixtureParams) -> MixtureParams | None:
        components = self.family.project(params.components, plain.components)
        weights = short_of_zero(params.weights, plain.weights)
        return components and MixtureParams(plain.weights if self.hold_weights else weights / weights.sum(), components)

    def log_prior(self, params: MixtureParams) -> float:
        return self.family.log_prior(params.components)

    def slack(self, params: MixtureParams) -> float:
        return self.n_rows * (1e-14 + self.family.slack(params.components))

    def units(self, params: MixtureParams) -> Array:
        return flatten((np.ones(self.k), self.family.units(params.components)))

    def collapsed(self, params: MixtureParams, stats: MixtureStats) -> str | None:
        if stats.counts.min() < 1e-9 * self.n_rows and not self.hold_weights:
            return f"component {stats.counts.argmin() + 1} is empty"
        found = self.family.collapsed(params.components, stats.counts)
        return found and f"component {found[0] + 1} {found[1]}"

    def subsample(self, data: Rows, rng: np.random.Generator) -> Rows:
        size = min(race_size(len(data), self.k, self.n_parameters), len(data.values))
        if size == len(data) and not data.n_elsewhere:
            self._race_seconds = max(RACE_SECONDS, 6 * RACE_PASSES * self.step_seconds(len(data)))
            return data
        self._race_seconds = max(RACE_SECONDS / 2, RACE_PASSES * self.step_seconds(len(data)))
        if size == len(data.values):
            return Rows.encode(self.family, data.values, data.weights, self.k)
        return Rows.encode(self.family, *representative_rows(self.family, data.values, data.weights, size, rng), self.k)

    def race_tol(self, data: Rows) -> float:
        """In total. A subsample overfits by half a unit per parameter, so finer differences mean nothing."""
        size = race_size(len(data), self.k, self.n_parameters)
        noise = max(1e-5, 0.005 * self.n_parameters / (self.k * size)) if size < len(data) else 0.0
        return max(RACE_TOL_PER_ROW, noise) * self.n_rows

    def step_seconds(self, n_rows: int) -> float:
        return 6e-5 + 1e-9 * n_rows * (2.5 * self.k + 0.14 * self.n_parameters)

    def generalize(self, params: MixtureParams) -> MixtureParams:
        return params if self._is_located() else params._replace(components=self.family.soften(params.components))

    def n_starts(self, data: Rows) -> int:
        return 1 if self.k == 1 or self._is_located() else min(N_STARTS, round(self.most_starts(data) / 2.5))

    def most_starts(self, data: Rows) -> int:
        """Local optima multiply with k."""
        affordable = self._race_seconds / (STEPS_PER_START * self.step_seconds(len(data.values)))
        return int(min(MOST_STARTS, 64 * (self.k - 1) - 24, max(6, affordable)))

    def given_start(self) -> MixtureParams | None:
        """If every parameter is given, nothing need be learnt from the rows."""
        complete = len(self.given) > len(self.family.parameter_names)
        return self._with_given((self.given["weights"], self.family.pooled(self.k))) if complete else None

    def starts(self, data: Rows, rng: np.random.Generator) -> Iterator[MixtureParams]:
        starter = self.starter(data, rng)
        if not self._is_located():
            return map(self._with_given, starter.starts(self.start_kind))
        # Each row goes to the given component that suits it best; that settles the parameters not given.
        equal = np.full(self.k, 1 / self.k)
        memberships, _ = starter.memberships(*self._with_given((equal, starter.pooled)))
        return iter([self._with_given((equal, starter.from_labels(memberships.argmax(1))[1]))])

    def revisions(self, params: MixtureParams, data: Rows, rng: np.random.Generator) -> Iterator[MixtureParams]:
        n_moves = 0 if self.k == 1 or self._is_located() else N_MOVES
        return map(self._with_given, self.starter(data, rng).revisions(*params, n_moves))

    def starter(self, data: Rows, rng: np.random.Generator) -> Starter:
        if self._starter is None or self._starter.values is not data.values or self._starter.rng is not rng:
            block = data.blocks[0] if len(data.blocks) == 1 else None
            self._starter = Starter(self.family, data.values, data.weights, self.k, rng, block)
        return self._starter

    def arrange(self, params: MixtureParams) -> MixtureParams:
        if any((value != value[0]).any() for value in self.given.values()):
            return params
        order = canonical_order(self.family, params.components)
        return map_leaves(lambda value: value[order], params)

    def free_parameters(self, params: MixtureParams) -> Chart:
        negligible = NEGLIGIBLE_COUNT / self.n_rows
        weights = charts.held(params.weights) if self.hold_weights else charts.simplex(params.weights, negligible)
        components = self.family.free_parameters(params.components, self.n_rows * params.weights)
        return charts.combine(MixtureParams, weights, components)

    def gradient(self, params: MixtureParams, stats: MixtureStats) -> MixtureParams:
        by_weights = ratio(stats.counts, params.weights, np.zeros(self.k))
        return MixtureParams(by_weights, self.family.gradient(params.components, stats.components))

    def _is_located(self) -> bool:
        return any(name in self.given for name in self.family.locations)

    def _with_given(self, start: Start) -> MixtureParams:
        components = {name: value for name, value in self.given.items() if name != "weights"}
        return MixtureParams(self.given.get("weights", start[0]), self.family.replace(start[1], components))


def canonical_order(family: Family, components: Any) -> Array:
    """By the first column's mean, then the second's. Means that differ only by rounding count as equal."""
    centres = family.centres(components)
    spans = np.ptp(centres, axis=0)
    keys = np.round((centres - centres.min(0)) / np.where(spans > 0, spans, 1), 9)
    return np.lexsort(np.vstack([centres.T[::-1], keys.T[::-1]]))

"""Components or states that are each a mixture of normals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import InputError, InvalidParameters
from emstep.families.columns import Lines, ratio, table_lines
from emstep.families.ellipsoids import Cells, Moments
from emstep.families.family import Collapse, Collect
from emstep.families.gaussian import Gaussian, GaussianParams, full_matrices
from emstep.families.parameters import Shares, log_dirichlet
from emstep.families.priors import Prior, by_climb
from emstep.families.tiled import TiledFamily
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.tiles import empty_tiles, from_tiles, to_tiles

MOST_PARTS = 1000
WEIGHTS = Shares("weight")


class MixedParams(NamedTuple):
    """The first two axes are the state and the part of its mixture."""

    means: Array
    covariances: Array
    weights: Array

    def normals(self) -> list[GaussianParams]:
        return list(map(GaussianParams, self.means, self.covariances))

    def flat(self) -> GaussianParams:
        """All the normals, state after state."""
        return GaussianParams(*(np.ascontiguousarray(own).reshape(-1, *own.shape[2:]) for own in self[:2]))

    @staticmethod
    def of(flat: Sequence[Array], weights: Array) -> "MixedParams":
        means, covariances = (own.reshape(*weights.shape, *own.shape[1:]) for own in flat)
        return MixedParams(means, covariances, weights)

    @staticmethod
    def join(normals: Iterable[Sequence[Array]], weights: Array) -> "MixedParams":
        means, covariances = map(np.stack, zip(*normals, strict=True))
        return MixedParams(means, covariances, weights)


class GaussianMixtures(TiledFamily):
    """`n_mix` normals in each state. A tied covariance is shared within a state, and not between states.

    The parameters are `means` (k, n_mix, d), `covariances` and `weights` (k, n_mix). A `Mixture` has weights of its
    own, so there they are named as in a product: "gaussian-mixture.weights".

    >>> import numpy as np
    >>> from emstep import HMM
    >>> rows = np.random.default_rng(0).normal(size=(200, 1)) + 9 * (np.arange(200)[:, None] % 2)
    >>> np.sort(HMM(GaussianMixtures(2), 1).fit(rows).means_.ravel()).round() + 0
    array([0., 9.])
    """

    name = "gaussian-mixture"
    parameters = {**Gaussian.parameters, "weights": WEIGHTS}
    Params = MixedParams
    needs_every_value = False
    n_mix: int
    normal: Gaussian

    def __init__(self, n_mix: int = 2, covariance: str = "full", min_variance: float = 0.0) -> None:
        if not isinstance(n_mix, Integral) or not 1 <= n_mix <= MOST_PARTS:
            raise InputError(f"n_mix must be a whole number from 1 to {MOST_PARTS}, not {n_mix!r}")
        self.n_mix, self.normal = int(n_mix), Gaussian(covariance, min_variance=min_variance).grouped(int(n_mix))

    def options(self) -> dict[str, Any]:
        return {"n_mix": self.n_mix, **self.normal.options()}

    def with_columns(self, n_columns: int) -> Self:
        sized = super().with_columns(n_columns)
        sized.normal = self.normal.with_columns(n_columns)
        return sized

    def bind(self, values: Array, weights: Array | None = None, fixed: Iterable[str] = ()) -> Self:
        bound = self.with_columns(values.shape[1])
        bound.fixed = frozenset(fixed)
        bound.normal = self.normal.bind(values, weights, bound.fixed - {"weights"})
        return bound

    def encode(self, values: Array) -> Any:
        return self.normal.encode(values)

    def embed(self, values: Array) -> Array:
        return self.normal.embed(values)

    def pooled(self, k: int) -> Any:
        return MixedParams.of(self.normal.pooled(k * self.n_mix), np.full((k, self.n_mix), 1 / self.n_mix))

    def from_responsibilities(self, cells: Cells, weights: Array, rng: np.random.Generator) -> Any:
        """Each state's rows are divided among its parts, which would never separate if they began alike."""
        points = self.embed(from_tiles(cells.tiles, cells.tiles.size))
        states = from_tiles(weights, len(points)).T + 1e-300
        shares = [(_k_means(points, own, self.n_mix, rng) + 1e-3 / len(points)) * own[:, None] for own in states]
        tiles = to_tiles(np.hstack(shares))
        counts = tiles.sum((0, 2)).reshape(-1, self.n_mix)
        return MixedParams.of(self.normal.from_responsibilities(cells, tiles, rng), counts / counts.sum(1)[:, None])

    def soften(self, params: Any) -> Any:
        return params

    def prepare(self, params: Any) -> Any:
        if not params.weights.min() >= 0:
            raise InvalidParameters("weights must not be negative")
        with np.errstate(divide="ignore"):
            return np.log(params.weights), self.normal.grouped(self.k * self.n_mix).prepare(params.flat())

    def evaluate(self, prepared: Any, cells: Any) -> tuple[Array, Collect]:
        log_weights, normals = prepared
        shares, collect = self.normal.evaluate(normals, cells)
        log_densities = empty_tiles(len(shares), len(log_weights))
        _mix(log_weights, shares, log_densities)
        return log_densities, lambda weights: collect(shares * weights.repeat(self.n_mix, 1))

    def estimate(self, params: Any, stats: Moments) -> Any:
        counts = stats.masses.reshape(-1, self.n_mix)
        weights = ratio(counts, counts.sum(1, keepdims=True), params.weights)
        return MixedParams.of(self.normal.maximize(params.flat(), stats), weights)

    def project(self, params: Any, plain: Any) -> Any:
        normals = self.normal.project(params.flat(), plain.flat())
        return self.hold_fixed(plain, MixedParams.of(normals, WEIGHTS.project(params.weights, plain.weights)))

    def centres(self, params: Any) -> Array:
        return np.einsum("km,kmd->kd", params.weights, params.means)

    def collapses(self, params: Any, counts: Array) -> list[Collapse]:
        k = self.k or len(counts)
        by_state = self.normal.collapses(params.flat(), (counts[:, None] * params.weights).ravel())
        found = [own and (state % k, f"has a part that {own[1]}") for state, own in enumerate(by_state)]
        return [next(filter(None, found[first : first + k]), None) for first in range(0, len(found), k)]

    def slack(self, params: Any) -> float:
        return self.normal.slack(params.flat())

    def units(self, params: Any) -> Any:
        return MixedParams.of(self.normal.units(params.flat()), np.ones_like(params.weights))

    def sizes(self, k: int) -> list[int]:
        return [k * size for size in (*self.normal.sizes(self.n_mix), self.n_mix - 1)]

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        by_state = map(self.normal.charts, params.normals(), counts[:, None] * params.weights)
        normals = [charts.combine(lambda *parts: np.stack(parts), *own) for own in zip(*by_state, strict=True)]
        return [*normals, WEIGHTS.chart(params.weights, params.weights, counts[:, None])]

    def gradient(self, params: Any, stats: Any) -> Any:
        by_weights = ratio(stats.masses.reshape(-1, self.n_mix), params.weights, np.zeros_like(params.weights))
        return MixedParams.of(self.normal.gradient(params.flat(), stats), by_weights)

    def cdf(self, params: Any, x: Array) -> Array:
        by_part = self.normal.cdf(params.flat(), x).reshape(len(x), -1, self.n_mix, self.n_columns)
        return np.einsum("km,nkmd->nkd", params.weights, by_part)

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        parts = (rng.random((len(components), 1)) > params.weights.cumsum(1)[components, :-1]).sum(1)
        return self.normal.sample(params.flat(), components * self.n_mix + parts, rng)

    def moments(self, params: Any) -> tuple[Array, Array]:
        means, variances, weights = MixedParams.of(self.normal.moments(params.flat()), params.weights)
        overall = self.centres(params)
        return overall, np.einsum("km,kmd->kd", weights, variances + (means - overall[:, None]) ** 2)

    def column_density(self, params: Any, column: int, x: Array) -> Array:
        by_part = self.normal.column_density(params.flat(), column, x).reshape(-1, self.n_mix, len(x))
        return np.einsum("km,kmx->kx", params.weights, by_part)

    def read(self, name: str, value: Any, k: int) -> Array:
        if name == "weights":
            return WEIGHTS.read(name, value, (k, self.n_mix))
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
        if self.flat:
            return family.maximize(params, stats)
        k = len(params.weights)
        counts = stats.masses.reshape(k, -1) + self._pseudocounts(params) * (params.weights > 0)
        by_state = zip(cycle(self.normals), params.normals(), map(Moments, *(np.split(own, k) for own in stats)))
        normals = (prior.maximize(family.normal, own, moments) for prior, own, moments in by_state)
        weights = ratio(counts, counts.sum(1, keepdims=True), params.weights)
        return family.hold_fixed(params, MixedParams.join(normals, weights))

    def log_density(self, family: Any, params: Any) -> Any:
        by_state = zip(cycle(self.normals), params.normals())
        normals = [np.sum(prior.log_density(family.normal, own)) for prior, own in by_state]
        return by_climb(family, log_dirichlet(self._pseudocounts(params), params.weights) + normals)

    def _pseudocounts(self, params: Any) -> Array:
        return np.resize(self.pseudocounts, params.weights.shape)

    def tells_states_apart(self) -> bool:
        first = vars(self.normals[0])
        alike = all(np.array_equal(part, first[name]) for own in self.normals for name, part in vars(own).items())
        return super().tells_states_apart() or not alike


def _k_means(points: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """(rows, k) indicators, after a few of Lloyd's steps from the seeds of k-means++ (Arthur & Vassilvitskii 2007)."""
    centres, distances = np.empty((k, points.shape[1])), np.full(len(points), np.inf)
    for c in range(k):
        chances = (weights * (distances + 1e-12) if c else weights).cumsum()
        centres[c] = points[chances.searchsorted(rng.random() * chances[-1])]
        distances = np.minimum(distances, np.square(points - centres[c]).sum(1))
    for _ in range(4):
        nearest = (np.square(centres).sum(1) - 2 * points @ centres.T).argmin(1)[:, None] == np.arange(k)
        centres = ratio((nearest.T * weights) @ points, (weights @ nearest)[:, None], centres)
    return nearest[:, centres[:, 0].argsort()]


@kernel
def _mix(log_weights: Array, tiles: Array, out: Array) -> None:
    """From the parts' log densities in `tiles` to each state's in `out`. `tiles` are left with the parts' shares."""
    k, m = log_weights.shape
    for g in range(len(tiles)):
        for c in range(k):
            largest, whole = lanes.spread(-np.inf), lanes.spread(0.0)
            for p in range(m):
                largest = lanes.maximum(lanes.load(tiles, (g, c * m + p)) + log_weights[c, p], largest)
            for p in range(m):
                share = lanes.exp_above(lanes.load(tiles, (g, c * m + p)) + log_weights[c, p] - largest, -37.0)
                lanes.store(tiles, (g, c * m + p), share)
                whole += share
            whole = lanes.maximum(whole, 0.5)  # an impossible row has no shares
            lanes.store(out, (g, c), largest + lanes.ln(whole))
            for p in range(m):
                lanes.store(tiles, (g, c * m + p), lanes.load(tiles, (g, c * m + p)) / whole)

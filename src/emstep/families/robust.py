"""Components that follow real groups: heavy tails, log scales for skewed columns, and covariances held in check."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families.columns import Lines, standardized, table_lines
from emstep.families.ellipsoids import Cells, Moments
from emstep.families.family import Collapse, Collect
from emstep.families.floors import variances_of
from emstep.families.gaussian import full_matrices
from emstep.families.log_scales import LogScale, fit_log_scale, on_scales
from emstep.families.matrices import whiten
from emstep.families.spacing import ON_ONE_VALUE, local_variances, rounding_steps
from emstep.families.student import StudentT
from emstep.kernels.tiles import to_tiles

DEGREES = 8.0  # fewer lose close groups, and more let a few stray rows reshape one; fitting them did no better
FEWEST_ROWS = 4.0  # a smaller component is a few stray rows, not a group, unless the table has no more to give


class ScaledCells(NamedTuple):
    cells: Cells
    log_slopes: Array | None
    """(groups, 1, 8): what the change of scale adds to each row's log density."""


class _InDataUnits(NamedTuple):
    means: Array
    covariances: Array
    degrees_of_freedom: Array


class Robust(StudentT):
    """t components with 8 degrees of freedom, on a log scale in each column that is skewed.

    No variance falls below `smoothing` times its column's, nor below the column's rounding, so ties and point masses
    attract no component of their own. `scales` has None or the (edge, bend) of a `LogScale` for each column, and by
    default is fitted. `typical` is a covariance on those scales, towards which each component's is drawn by the weight
    of d + 2 rows (the prior of Fraley & Raftery 2007).

    `means` are the centres in the data's own units (a median, on a log scale), and `covariances` the scale matrices
    there.

    >>> from emstep import Mixture
    >>> Mixture(Robust()).fit([[2.0**power] for power in range(-6, 7)] * 5).means_.round()
    array([[1.]])
    """

    name = "robust"
    link = None

    def __init__(
        self,
        covariance: str = "full",
        smoothing: float = 0.002,
        scales: Sequence[Sequence[float] | None] | None = None,
        typical: Any = None,
    ) -> None:
        super().__init__(covariance)
        self.smoothing, self.typical = float(smoothing), None if typical is None else np.array(typical, float)
        self.scales = [None if own is None else LogScale(*map(float, own)) for own in scales or ()]
        if not 0 <= self.smoothing < 1 or any(own and not 0 < abs(own.bend) < np.inf for own in self.scales):
            raise InputError("smoothing must be from 0 to 1, and the bend of a scale a number other than 0")

    def options(self) -> dict[str, Any]:
        return {"covariance": self.requested.name, "smoothing": self.smoothing}

    def fields(self) -> dict[str, Any]:
        return self.options() | {"scales": [own and list(own) for own in self.scales], "typical": self.typical}

    def with_columns(self, n_columns: int) -> Self:
        if self.scales and len(self.scales) != n_columns:
            raise InputError(f"there are scales for {len(self.scales)} columns, not {n_columns}")
        return super().with_columns(n_columns)

    def drawn_towards(self, typical: Array) -> Self:
        """A copy with another `typical`: a matrix, or for a diagonal form its variances."""
        other = copy(self)
        other.typical = typical
        return other

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        steps = rounding_steps(sample)
        self.scales = self.scales or [fit_log_scale(*own) for own in zip(sample.T, steps, strict=True)]
        scaled, slopes = self._scaled(sample), self._scaled(sample, "slope")
        rounding = (ON_ONE_VALUE * steps) ** 2 * np.nanmean(slopes**2, 0)
        self.min_variance = np.maximum(self.smoothing * local_variances(scaled), rounding)
        super().survey(scaled, scaled, sample_weights)

    def _scaled(self, values: Array, method: str = "forward") -> Array:
        return on_scales(self.scales, values, method)

    def encode(self, values: Array) -> Any:
        if not any(self.scales):
            return ScaledCells(super().encode(values), None)
        self.check(values)
        log_slopes = np.nansum(np.log(self._scaled(values, "slope")), 1, keepdims=True)
        return ScaledCells(super().encode(self._scaled(values)), to_tiles(log_slopes))

    def embed(self, values: Array) -> Array:
        return standardized(self._scaled(values))

    def pooled(self, k: int) -> Any:
        return super().pooled(k)._replace(degrees_of_freedom=np.full(k, DEGREES))

    def from_responsibilities(self, cells: Any, weights: Array, rng: np.random.Generator) -> Any:
        # Under the pooled fit a far group would look like stray rows, so these are taken to be all but normal.
        pooled = self.pooled(weights.shape[1])
        normal = pooled._replace(degrees_of_freedom=np.full(weights.shape[1], 1e4))
        return self.maximize(pooled, self.evaluate(self.prepare(normal), cells)[1](weights))

    def evaluate(self, prepared: Any, cells: Any) -> tuple[Array, Collect]:
        log_densities, collect = super().evaluate(prepared, cells.cells)
        if cells.log_slopes is not None:
            log_densities += cells.log_slopes
        return log_densities, collect

    def estimate(self, params: Any, stats: Any) -> Any:
        return self.Params(*self.update_ellipsoids(params, *self._with_prior(stats)), params.degrees_of_freedom)

    def gradient(self, params: Any, stats: Any) -> Any:
        return self.Params(*self.ellipsoid_gradient(params, *self._with_prior(stats)), np.zeros(len(stats.counts)))

    def _with_prior(self, stats: Any) -> tuple[Moments, Array]:
        if self.typical is None:
            return stats.moments, stats.counts
        d = self.n_columns
        sums = stats.moments.sums.reshape(len(stats.counts), -1, d).copy()
        sums[:, 1 if self.typical.ndim == 1 else slice(d)] += (d + 2) * self.typical
        return Moments(stats.moments.masses, sums.reshape(-1, d)), stats.counts + d + 2

    def log_prior(self, params: Any) -> Any:
        if self.typical is None:
            return 0.0
        if self.typical.ndim == 1:
            costs = (self.typical / params.covariances + np.log(params.covariances)).sum(1)
        else:
            roots, log_determinants, _ = whiten(params.covariances)
            costs = ((roots @ self.typical) * roots).sum((1, 2)) + log_determinants
        by_climb = -0.5 * (self.n_columns + 2) * costs.reshape(-1, self.k or len(costs)).sum(1)
        return by_climb if len(by_climb) > 1 else float(by_climb[0])

    def collapses(self, params: Any, counts: Array) -> list[Collapse]:
        by_climb = counts.reshape(-1, self.k or len(counts))
        small = by_climb.min(1) < np.minimum(FEWEST_ROWS, by_climb.mean(1) / 2) - 0.5
        found = zip(by_climb.argmin(1).tolist(), by_climb.min(1), small, strict=True)
        return [(c, f"has too few rows ({rows:.1f}) to be a group") if flawed else None for c, rows, flawed in found]

    def sizes(self, k: int) -> list[int]:
        means, covariances, _ = super().sizes(k)
        return [means + sum(map(bool, self.scales)), covariances, 0]

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        return [*super().charts(params, counts)[:2], charts.held(params.degrees_of_freedom)]

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        return self._scaled(super().sample(params, components, rng), "inverse")

    def cdf(self, params: Any, x: Array) -> Array:
        return super().cdf(params, self._scaled(x[:, 0])[:, None])

    # Parameters are held on the fitted scales, and shown, stored and given in the data's units.

    def in_data_units(self, params: Any) -> Any:
        if isinstance(params, _InDataUnits):
            return params
        centres = self._scaled(params.means, "inverse")
        return _stretched(params, centres, 1 / self._scaled(centres, "slope"))

    def errors_as_shown(self, params: Any, errors: Any) -> Any:
        factors = 1 / self._scaled(self._scaled(params.means, "inverse"), "slope")  # the delta method
        return _InDataUnits(*_stretched(errors, errors.means * factors, factors))

    def _on_own_scales(self, params: Any) -> Any:
        return _stretched(params, self._scaled(params.means), self._scaled(params.means, "slope"))

    def export(self, params: Any) -> dict[str, Any]:
        return self.in_data_units(params)._asdict()

    def describe(self, params: Any) -> dict[str, Any]:
        return super().describe(self.in_data_units(params))

    def read(self, name: str, value: Any, k: int) -> Array:
        unshared = StudentT("diag" if self.form.diagonal else "full").with_columns(self.n_columns)
        return unshared.read(name, value, k)

    def restore(self, fields: Mapping[str, Any], k: int) -> Any:
        return self._on_own_scales(super().restore(fields, k))

    def replace(self, params: Any, given: Mapping[str, Array]) -> Any:
        return self._on_own_scales(self.in_data_units(params)._replace(**given)) if given else params

    def moments(self, params: Any) -> tuple[Array, Array]:
        return super().moments(self.in_data_units(params))

    def table(self, params: Any, columns: list[str]) -> Lines:
        centres, variances = self.moments(params)
        return table_lines(columns, centre=centres, scale=variances)

    def in_words(self, columns: list[str]) -> str:
        logged = [name for name, scale in zip(columns, self.scales, strict=False) if scale]
        named = " and ".join(map(repr, logged)) if len(logged) <= 2 else f"{len(logged)} skewed columns"
        return "heavy-tailed" + (f", on a log scale in {named}" if logged else "")

    def column_density(self, params: Any, column: int, x: Array) -> Array:
        single = Robust("diag", scales=[self.scales[column]] if self.scales else None).with_columns(1)
        means, variances = params.means[:, [column]], variances_of(params.covariances)[:, [column]]
        own = params._replace(means=np.ascontiguousarray(means), covariances=np.ascontiguousarray(variances))
        return np.exp(single.log_density(own, x[:, None]).T)

    def contours(self, params: Any, columns: list[int], coverage: float) -> tuple[Array, Array, Array]:
        return super().contours(self.in_data_units(params), columns, coverage)


def _stretched(params: Any, means: Array, factors: Array) -> Any:
    if params.covariances.ndim == 2:
        return params._replace(means=means, covariances=params.covariances * factors**2)
    covariances = full_matrices(params.covariances) * (factors[:, :, None] * factors[:, None, :])
    return params._replace(means=means, covariances=covariances)

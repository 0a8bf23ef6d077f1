"""Components whose means are generalised linear models of predictors (DeSarbo & Cron 1988; Wedel & DeSarbo 1995)."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import BadColumn, BadData, InputError
from emstep.families import regression_steps
from emstep.families.catalogue import family_fields, family_from
from emstep.families.chance import fits_by_chance
from emstep.families.columns import (
    COEFFICIENT,
    Labels,
    Lines,
    Marginal,
    NamedColumns,
    Trend,
    column_moments,
    standardized,
)
from emstep.families.design import Design
from emstep.families.family import SURVEY_ROWS, Collapse, Collect, Family
from emstep.families.links import IDENTITY, LARGEST_PREDICTOR, Link
from emstep.families.parameters import read_array
from emstep.families.product import in_whole_table
from emstep.families.tiled import TiledFamily
from emstep.kernels.tiles import to_tiles

COEFFICIENTS = "coefficients"
DRAWN_ROWS = 60  # a figure averages each density over this many rows' predictors; more are smoother and slower


class RegressionParams(NamedTuple):
    coefficients: Array
    """(k, responses, terms), in the user's units."""
    rest: Any
    """The inner family's parameters, with the first held where the linear predictor is zero."""


class Regression(TiledFamily):
    """A `family` whose first parameter depends, through its link, on a table's last columns, the `predictors`.

    `labels` has the levels of those that hold codes. The last predictors are the responses of the `lags` rows before,
    and a row that lacks one of those is treated as blank. Models build this from their `predictors` and `lags`.
    """

    def __init__(self, family: Any, predictors: Sequence[str], labels: Labels | None = None, lags: int = 0) -> None:
        if family.link is None or not predictors:
            raise InputError(f"a regression needs predictors, and a family with a link, which {family.name} is not")
        self.family, self.design, self.lags = family, Design(predictors, labels), int(lags)
        self.n_predictors, self.pooled_spreads = len(predictors), None
        self.inner_link: Link = family.link
        self.steps = regression_steps.NORMAL if family.covariance_widths(1) else regression_steps.GENERALISED

    def _with_family(self, family: Family) -> Self:
        other = copy(self)
        other.family = family
        return other

    @property
    def stem(self) -> str:
        return self.family.name

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return COEFFICIENTS, *self.family.parameter_names[1:]

    @property
    def n_outcomes(self) -> int:
        return self.family.n_outcomes

    # Meeting the data

    def with_labels(self, columns: NamedColumns) -> tuple[Self, Labels]:
        if columns.names[(width := len(columns.names) - self.n_predictors) :] != self.design.names:
            raise InputError(f"the last columns of this regression must be {', '.join(self.design.names)}")
        family, labels = self.family.with_labels(columns.subset(range(width)))
        return self._with_family(family), labels | self.design.labels

    def with_columns(self, n_columns: int) -> Self:
        if n_columns <= self.n_predictors:
            raise InputError("a regression needs a column to model, beside its predictors")
        return super().with_columns(n_columns)._with_family(self.family.with_columns(n_columns - self.n_predictors))

    def _separate(self, values: Array) -> tuple[Array, Array, Array]:
        """The inner family's columns, the predictors, and whether each row has a response."""
        own, given = values[:, : self.family.n_columns], values[:, self.family.n_columns :]
        if self.lags:
            own = np.where(np.isnan(given[:, -self.lags * self.n_outcomes :]).any(1, keepdims=True), np.nan, own)
        return own, given, np.logical_or.reduce(~np.isnan(own[:, : self.n_outcomes]), 1)

    def _among_predictors(self) -> Any:
        return in_whole_table(range(self.family.n_columns, self.n_columns))

    def check(self, values: Array) -> None:
        self.family.check(values[:, : self.family.n_columns])
        with self._among_predictors():
            self.design.check(*self._separate(values)[1:])

    def _matrix(self, values: Array) -> tuple[Array, Array]:
        own, given, answered = self._separate(values)
        if self.lags:
            self.family.check(values[:, : self.family.n_columns])
        with self._among_predictors():
            return own, self.design.matrix(given, answered)

    def bind(self, values: Array, weights: Array | None = None, fixed: Iterable[str] = ()) -> Self:
        bound = self.with_columns(values.shape[1])
        own, given, answered = bound._separate(values)
        counts = answered * (1.0 if weights is None else weights)
        if (n_rows := max(counts.sum(), np.count_nonzero(counts))) < (n_terms := len(self.design.terms)):
            raise BadData(f"there are fewer rows with a response ({n_rows:.0f}) than terms to fit ({n_terms})")
        with bound._among_predictors():
            bound.design = self.design.bind(given, counts)
        held = frozenset(fixed) - {COEFFICIENTS} | {self.family.parameter_names[0]}
        bound.family, bound.fixed = self.family.bind(own, weights, held), frozenset()
        if self.inner_link is not IDENTITY and (silent := np.fmax.reduce(own[:, : bound.n_outcomes]) == 0).any():
            raise BadColumn(np.flatnonzero(silent), "is zero in every row, so there is nothing to regress")
        bound.overall = np.zeros((1, bound.n_outcomes, n_terms))
        bound.overall[:, :, 0] = self.inner_link.apply(bound.family.pooled(1)[0])
        rows = slice(None, None, -(-len(values) // SURVEY_ROWS))
        alone = bound.grouped(1)._from_pooled(bound.encode(values[rows]), to_tiles(counts[rows, None], padding=0), 8)
        bound.overall, bound.fixed = alone.coefficients, frozenset(fixed)
        bound.pooled_spreads = bound.family.predictor_spreads(alone.rest)
        return bound

    def _neutral(self, k: int) -> Array:
        return self.inner_link.invert(np.zeros((k, self.n_outcomes)))

    def pooled(self, k: int) -> Any:
        rest = self.family.replace(self.family.pooled(k), {self.family.parameter_names[0]: self._neutral(k)})
        return RegressionParams(self.overall.repeat(k, 0), rest)

    def embed(self, values: Array) -> Array:
        """Residuals from the pooled fit, and their products with the terms: rows of one line agree in their signs."""
        own, matrix = self._matrix(values)
        fitted = self.inner_link.invert(self._bounded(matrix @ self.design.to_standard(self.overall[0]).T))
        residuals = standardized(self.family.residuals(own, fitted))
        residuals /= np.sqrt(1 + np.square(residuals) / 9)  # so that no outlier takes a component for itself
        terms = matrix[:, 1:] / np.sqrt(matrix.shape[1] - 1)
        terms /= np.sqrt(column_moments(matrix[:, 1:], np.ones(len(matrix)))[1].mean() + 1e-300)
        return np.hstack([residuals, (residuals[:, :, None] * terms[:, None]).reshape(len(terms), -1), 0.5 * terms])

    def from_responsibilities(self, cells: Any, weights: Array, rng: np.random.Generator) -> Any:
        return self._from_pooled(cells, weights, 3)

    def _from_pooled(self, cells: Any, weights: Array, n_steps: int) -> Any:
        params = self.pooled(weights.shape[1])
        for _ in range(1 if self.steps.exact else n_steps):
            params = self.maximize(params, self.evaluate(self.prepare(params), cells)[1](weights))
        return params

    def soften(self, params: Any) -> Any:
        return params._replace(rest=self.family.soften(params.rest))

    # The steps of EM

    def grouped(self, k: int) -> Self:
        return super().grouped(k)._with_family(self.family.grouped(k))

    def covariance_widths(self, n_columns: int) -> list[int]:
        return self.family.covariance_widths(n_columns - self.n_predictors)

    def with_covariance(self, code: str) -> Self:
        return self._with_family(self.family.with_covariance(code))

    def with_covariances(self, codes: Sequence[str]) -> Self:
        return self._with_family(self.family.with_covariances(codes))

    def encode(self, values: Array) -> Any:
        return self.steps.encode(self.family, *self._matrix(values))

    def prepare(self, params: Any) -> Any:
        return self.steps.prepare(self.family, self.design.to_standard(params.coefficients), params.rest)

    def evaluate(self, prepared: Any, cells: Any) -> tuple[Array, Collect]:
        return self.steps.evaluate(self.family, prepared, cells)

    def maximize(self, params: Any, stats: Any) -> Any:
        standard, reach = self.design.to_standard(params.coefficients), self.design.reach
        step, rest = self.steps.estimate(self.family, standard, params.rest, stats, reach, COEFFICIENTS in self.fixed)
        return RegressionParams(params.coefficients + self.design.to_user(step), rest)

    estimate = maximize

    def gradient(self, params: Any, stats: Any) -> Any:
        standard = self.design.to_standard(params.coefficients)
        by_coefficients, rest = self.steps.gradient(self.family, standard, params.rest, stats)
        rest = self.family.replace(rest, {self.family.parameter_names[0]: np.zeros(params.rest[0].shape)})
        return RegressionParams(self.design.user_gradient(by_coefficients), rest)

    def project(self, params: Any, plain: Any) -> Any:
        coefficients = (plain if COEFFICIENTS in self.fixed else params).coefficients
        return RegressionParams(coefficients, self.family.project(params.rest, plain.rest))

    def slack(self, params: Any) -> float:
        # In the user's units an intercept may be far larger than the linear predictor, which then loses digits.
        sizes = np.abs(params.coefficients[:, :, :1]) / self._predictor_units(params)
        return self.family.regression_slack(params.rest) + 1e-11 + 1e-15 * float(sizes.max()) ** 1.5

    def collapses(self, params: Any, counts: Array) -> list[Collapse]:
        if self.steps.exact and (self.k or len(counts)) == 1:
            return [None] * len(counts)  # rows that all lie on one line are a finding, and no reason to fit two
        typical = self.inner_link.invert(self._bounded(centres := self.centres(params)))
        rest = self.family.replace(params.rest, {self.family.parameter_names[0]: typical})
        k, found = self.k or len(counts), self.family.collapses(rest, counts)
        needed = len(self.design.terms) + (len(self.parameter_names) > 1) + 0.5  # fewer rows are fitted exactly
        flawed = (counts < needed) & (k > 1) & (COEFFICIENTS not in self.fixed)
        if self.pooled_spreads is not None and not self.fixed:
            sds, by_climb = self.family.predictor_spreads(params.rest), counts.reshape(-1, k)
            flawed |= fits_by_chance(by_climb, len(self.design.terms), sds / self.pooled_spreads, centres, sds)
        for c in np.flatnonzero(flawed).tolist():
            found[c // k] = c % k, f"has too few rows ({counts[c]:.1f}) for a line of its own"
        return found

    # The parameters

    def _bounded(self, predictors: Array) -> Array:
        return predictors if self.inner_link is IDENTITY else np.clip(predictors, -LARGEST_PREDICTOR, LARGEST_PREDICTOR)

    def _predictor_units(self, params: Any) -> Any:
        return self.family.units(params.rest)[0][:, :, None] if self.inner_link is IDENTITY else 1.0

    def units(self, params: Any) -> Any:
        sizes = np.ones(params.coefficients.shape) * self.design.units() * self._predictor_units(params)
        return RegressionParams(sizes, self.family.units(params.rest))

    def sizes(self, k: int) -> list[int]:
        return [k * self.n_outcomes * len(self.design.terms), *self.family.sizes(k)[1:]]

    def free_parameters(self, params: Any, counts: Array) -> Chart:
        own = self.design.chart(params.coefficients, self._predictor_units(params))
        own = charts.held(params.coefficients) if COEFFICIENTS in self.fixed else own
        return charts.combine(RegressionParams, own, self.family.free_parameters(params.rest, counts))

    def centres(self, params: Any) -> Array:
        return self.design.to_standard(params.coefficients)[:, :, 0]

    def read(self, name: str, value: Any, k: int) -> Array:
        shape = k, self.n_outcomes, len(self.design.terms)
        return read_array(name, value, shape) if name == COEFFICIENTS else self.family.read(name, value, k)

    def replace(self, params: Any, given: Mapping[str, Array]) -> Any:
        rest = self.family.replace(params.rest, {name: own for name, own in given.items() if name != COEFFICIENTS})
        return RegressionParams(given.get(COEFFICIENTS, params.coefficients), rest)

    def restore(self, fields: Mapping[str, Any], k: int) -> Any:
        rest = self.family.restore({**fields, self.family.parameter_names[0]: self._neutral(k)}, k)
        return RegressionParams(self.read(COEFFICIENTS, fields[COEFFICIENTS], k), rest)

    def export(self, params: Any) -> dict[str, Any]:
        return {COEFFICIENTS: params.coefficients} | dict(list(self.family.export(params.rest).items())[1:])

    def describe(self, params: Any) -> dict[str, Any]:
        rest = dict(list(self.family.describe(params.rest).items())[1:])
        return {"terms": self.design.terms, COEFFICIENTS: params.coefficients} | rest

    def table(self, params: Any, columns: list[str]) -> Lines:
        lines = [
            (COEFFICIENT, f"{columns[j]} ~ {term}", params.coefficients[:, j, t])
            for j in range(self.n_outcomes)
            for t, term in enumerate(self.design.terms)
        ]
        return lines + self.family.table(params.rest, columns[: self.family.n_columns])[self.n_outcomes :]

    # At given predictors

    def means_at(self, params: Any, rows: Array) -> Array:
        """(n, k, responses): the inverse link of each component's linear predictor. Responses may be missing."""
        with self._among_predictors():
            means = self.at_rows(params, rows[:, self.family.n_columns :])[0]
        return means.reshape(-1, len(rows), self.n_outcomes).transpose(1, 0, 2)

    def at_rows(self, params: Any, given: Array) -> Any:
        """The inner family's parameters at each of m rows of predictors: k x m components, m after m."""
        predictors = self.design.to_standard(params.coefficients) @ self.design.matrix(given).T
        locations = self.inner_link.invert(self._bounded(predictors.transpose(0, 2, 1))).reshape(-1, self.n_outcomes)
        return type(params.rest)(locations, *(own.repeat(len(given), 0) for own in params.rest[1:]))

    def cumulative(self, params: Any, rows: Array) -> tuple[Array, Array]:
        own, matrix = self._matrix(rows)
        predictors = np.einsum("nt,kdt->nkd", matrix, self.design.to_standard(params.coefficients))
        by_row = type(params.rest)(self.inner_link.invert(self._bounded(predictors)), *params.rest[1:])
        both = np.full((2, *predictors.shape[:2], self.n_columns), np.nan)
        both[..., : own.shape[1]] = self.family.cumulative(by_row, own)
        return both[0], both[1]

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        """An autoregression's rows, one after another, from earlier values of zero."""
        width = self.family.n_columns
        if self.lags * width < self.n_predictors:
            raise InputError("a model has no distribution for its predictors, so it cannot draw rows")
        rows = np.zeros((len(components) + 1, self.n_columns))
        for t in range(len(components)):
            at = self.at_rows(params, rows[t, None, width:])
            rows[t, :width] = self.family.sample(at, components[t, None], rng)[0]
            rows[t + 1, width:] = rows[t, :-width]
        return rows[:-1]

    def marginals(self, params: Any, columns: list[str], rows: Array | None = None) -> list[Marginal]:
        """Averaged over the predictors of some of the `rows`. Without rows there are none."""
        width, k = self.family.n_columns, len(params.coefficients)
        if rows is None or not len(rows := rows[~np.isnan(rows[:, width:]).any(1)]):
            return []
        at = self.at_rows(params, rows[:: -(-len(rows) // DRAWN_ROWS), width:])
        found = []
        for own in self.family.grouped(0).marginals(at, columns[:width], rows[:, :width]):
            means, variances = own.means.reshape(k, -1), own.variances.reshape(k, -1)
            density = own.density and partial(_averaged, own.density, k)
            found.append(own._replace(means=means.mean(1), variances=variances.mean(1) + means.var(1), density=density))
        return found

    def trends(self, params: Any, columns: list[str], rows: Array) -> list[Trend]:
        """Along the predictors of numbers that move each response most. The other terms follow a cubic in that one."""
        width, design = self.family.n_columns, self.design
        whole, (observed, wording) = ~np.isnan(rows[:, width:]).any(1), self.family.observed(rows[:, :width])
        numeric = [j for j, name in enumerate(design.names) if name not in design.labels]
        if not numeric or whole.sum() < 2:
            return []
        matrix, standard, found = design.matrix(rows[whole, width:]), design.to_standard(params.coefficients), []
        for j in numeric:
            x = rows[:, width + j]
            grid = np.linspace(x[whole].min(), x[whole].max(), 120)
            degree = min(3, len(np.unique(x[whole])) - 1)
            powers = [np.vander((own - grid[0]) / (np.ptp(grid) or 1.0), degree + 1) for own in (x[whole], grid)]
            terms = np.linalg.lstsq(powers[0], matrix)[0].T @ np.vstack(powers).T
            at_rows, at_grid = np.split(standard @ terms, [len(matrix)], axis=2)
            curves = self.inner_link.invert(self._bounded(at_grid))
            for i in range(self.n_outcomes):
                names = wording.format(columns[i]), columns[width + j]
                trend = Trend(*names, x, observed[:, i], grid, curves[:, i], len(design.names) > 1)
                found.append((-at_rows[:, i].var(1).sum() / ((standard[:, i] @ matrix.T).var(1).sum() or 1.0), trend))
        return [trend for _, trend in sorted(found, key=lambda pair: round(pair[0], 2))]

    # Model files

    def caption(self) -> str:
        link = f" with a {self.inner_link.name} link" * (self.inner_link is not IDENTITY)
        return f"{self.family.caption()} regression{link}"

    def options(self) -> dict[str, Any]:
        extras = {"labels": self.design.labels, "lags": self.lags}
        return {"family": self.family, "predictors": self.design.names} | {n: own for n, own in extras.items() if own}

    def fields(self) -> dict[str, Any]:
        return self.options() | {"family": family_fields(self.family)}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "family": family_from(fields["family"], 0)})


def _averaged(density: Any, k: int, x: Array) -> Array:
    return density(x).reshape(k, -1, len(x)).mean(1)

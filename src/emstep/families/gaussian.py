"""The multivariate normal distribution."""

from collections.abc import Sequence
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import BadColumn, InputError
from emstep.families import conditionals, ellipsoids, gaussian_kernels, spurious
from emstep.families.columns import Lines, standardized, table_lines
from emstep.families.ellipsoids import AlignedEllipsoids, Cells, Moments, RotatedEllipsoids
from emstep.families.family import Collapse, Collect
from emstep.families.floors import CONDITION, FLOOR, Floors, not_above, variances_of
from emstep.families.forms import Form, Forms, forms_of
from emstep.families.links import IDENTITY
from emstep.families.matrices import whiten
from emstep.families.parameters import Parameter, read_array
from emstep.families.support import LARGEST_VALUE
from emstep.families.tiled import TiledFamily
from emstep.kernels.tiles import all_within, from_tiles, to_tiles

SMALLEST_SPREAD = 1e-140  # the squares of smaller differences underflow
EMPTY = 1e-20  # rows; a component with fewer keeps its parameters
MOST_COLUMNS = 5000  # for forms with a full matrix, which then takes 200 MB a component
FLAT = "has no spread in some direction in which the data have, and its variance is held at a floor"
FLAWS = (
    "has too few rows ({:.1f}) to estimate its covariance",
    "is narrower than the step to which the data are rounded",
    "is a thin sliver through {:.1f} rows",
)


class GaussianParams(NamedTuple):
    means: Array
    covariances: Array
    """(k, d) variances for a diagonal form or a single column, else (k, d, d)."""


class Gaussian(TiledFamily):
    """Normal components with `means` (k, d) and `covariances` of a form: full, tied, diag, spherical or mclust's code.

    `ridge` is added to every variance at each step, as scikit-learn's `reg_covar` is; `min_variance` is a floor.
    Both are in the data's units. Without them, the floor is the step to which the data are rounded.

    >>> from emstep import Mixture
    >>> Mixture(Gaussian("diag")).fit([[0, 1], [2, 5]]).covariances_
    array([[1., 4.]])
    """

    parameters = {"means": Parameter("mean", -LARGEST_VALUE, LARGEST_VALUE), "covariances": Parameter("variance")}
    Params: ClassVar[Any] = GaussianParams
    needs_every_value = False
    plain_normal = True
    link: Any = IDENTITY
    _is_rounded = True
    _codes: tuple[str, ...] = ()
    """Each climb's form, if they differ."""

    def __init__(self, covariance: str = "full", ridge: float = 0.0, min_variance: float = 0.0) -> None:
        self.requested = Form.named(covariance)
        self.ridge = float(ridge)
        self.min_variance: Any = float(min_variance)
        if not (0 <= self.ridge < np.inf and 0 <= self.min_variance < np.inf):
            raise InputError("a ridge or a minimum variance must be zero or more")

    @property
    def form(self) -> Form:
        return self.requested.in_one_dimension if self.n_columns == 1 else self.requested

    @property
    def forms(self) -> Forms:
        return forms_of(self._codes or (self.requested.code,), self.n_columns)

    def options(self) -> dict[str, Any]:
        extras = {"ridge": self.ridge, "min_variance": self.min_variance}
        return {"covariance": self.requested.name} | {name: value for name, value in extras.items() if value}

    def unrounded(self) -> Self:
        """A copy that takes the values as exact, for a single normal, whose likelihood needs no bound."""
        other = copy(self)
        other._is_rounded = False
        return other

    def covariance_widths(self, n_columns: int) -> list[int]:
        return [n_columns]

    def with_covariance(self, code: str) -> Self:
        return self.with_covariances([Form.named(code).code])

    def with_covariances(self, codes: Sequence[str]) -> Self:
        other = copy(self)
        other.requested, other._codes = Form(codes[0]), tuple(codes) if len(set(codes)) > 1 else ()
        if hasattr(self, "floors"):
            mixed = other._codes and other.form.diagonal
            spherical = other.forms.spherical.repeat(self.k)[:, None] if mixed else other.form.spherical
            other.floors = self.floors.under(other.form.diagonal, spherical)
        return other

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        if not self.form.diagonal and self.n_columns > MOST_COLUMNS:
            raise InputError(f"full covariances are limited to {MOST_COLUMNS} columns; use diag or spherical")
        ranges = np.fmax.reduce(sample) - np.fmin.reduce(sample)
        if (tiny := (ranges > 0) & (ranges < SMALLEST_SPREAD)).any():
            raise BadColumn(np.flatnonzero(tiny), "must be rescaled: differences this small cannot be squared")
        floors = Floors(sample, sample_weights, self.min_variance, self.ridge, self.form.diagonal, self._is_rounded)
        self.floors: Floors = floors.under(self.form.diagonal, self.form.spherical)

    def encode(self, values: Array) -> Cells:
        tiles = to_tiles(values)
        if all_within(tiles, LARGEST_VALUE):
            return Cells(tiles, ellipsoids.NO_ROWS)
        self.check(values)
        return Cells(tiles, conditionals.rows_by_pattern(np.isnan(from_tiles(tiles, tiles.size))))

    def embed(self, values: Array) -> Array:
        if self.form.spherical:
            return np.nan_to_num(values - self.floors.means) / np.sqrt(self.floors.variances.mean())
        return standardized(values)

    def pooled(self, k: int) -> Any:
        variances = self.floors.variances
        variances = np.full_like(variances, variances.mean()) if self.form.spherical else variances
        variances = np.maximum(variances[None].repeat(k, 0), self.floors.floors)
        return GaussianParams(
            self.floors.means[None].repeat(k, 0), variances if self.form.diagonal else full_matrices(variances)
        )

    def from_responsibilities(self, cells: Cells, weights: Array, rng: np.random.Generator) -> Any:
        if len(cells.incomplete) or not self.plain_normal:
            return super().from_responsibilities(cells, weights, rng)
        pooled = self.pooled(weights.shape[1])  # the moments of whole rows need no densities
        return self.maximize(pooled, ellipsoids.moments_about(cells.tiles, pooled.means, weights, self.form.diagonal))

    def prepare(self, params: Any, shapes: Any = None) -> Any:
        """A regression gives its own `shapes`, which measure each row from a line and not from a point."""
        return shapes or (AlignedEllipsoids if params[1].ndim == 2 else RotatedEllipsoids)(params[0], params[1], self.k)

    def evaluate(self, prepared: Any, cells: Cells) -> tuple[Array, Collect]:
        log_densities, corrections, moments = prepared.measure(cells, prepared.log_normalisers)
        if corrections is not None:
            log_densities += corrections
        return log_densities, lambda weights: moments(weights, weights)

    def estimate(self, params: Any, stats: Any) -> Any:
        return GaussianParams(*self.update_ellipsoids(params, stats, stats.masses))

    def update_ellipsoids(self, params: Any, moments: Moments, counts: Array) -> tuple[Array, Array]:
        means, scatter = self.recentre(params.means, moments, "means" not in self.fixed)
        if "covariances" in self.fixed:
            return means, params.covariances
        forms, previous = self.forms, params.covariances
        if not counts.min() > EMPTY:
            empty = ~(counts > EMPTY)
            counts = np.where(empty, EMPTY, counts)
            scatter[empty] = EMPTY * previous[empty]
        if not forms.linear:  # these forms divide by volumes, which must not be zero
            scatter = self._plus_diagonal(scatter, counts[:, None] * self.floors.traces, CONDITION)
        covariances = forms.update(scatter, counts, previous, self.k or len(counts))
        if self.ridge:
            covariances = self._plus_diagonal(covariances, self.ridge, 0.0)
        return means, self.floors.clip(covariances)

    @staticmethod
    def recentre(means: Array, moments: Moments, moves: bool) -> tuple[Array, Array]:
        """The weighted means (or the old ones, unless `moves`) and the scatter about them."""
        (k, d), n_lines = means.shape, len(moments.sums) // len(means) - 1
        new_means, scatter = np.empty((k, d)), np.empty((k, n_lines, d))
        gaussian_kernels.recentre(means, *moments, moves, new_means, scatter)
        return new_means, scatter if n_lines > 1 else scatter.reshape(k, d)

    @staticmethod
    def _plus_diagonal(matrices: Array, amount: Any, share: float) -> Array:
        diagonals = matrices if matrices.ndim == 2 else np.einsum("kjj->kj", matrices)
        diagonals[:] = (1 + share) * diagonals + amount
        return matrices

    def project(self, params: Any, plain: Any) -> Any:
        if "covariances" in self.fixed:
            return params
        covariances, k, forms = params.covariances, self.k or len(params.means), self.forms
        if any_low := (low := self.floors.binds(covariances)).any():
            # A climb may be extrapolated onto the floor only if plain EM is there too.
            invalid = low.reshape(-1, k).any(1) & ~self.floors.binds(plain.covariances).reshape(-1, k).any(1)
            covariances = covariances.copy()
            covariances[invalid.repeat(k)] = plain.covariances[invalid.repeat(k)]
            covariances = self.floors.clip(covariances)
        if not forms.linear:
            covariances = forms.update(covariances.copy(), np.ones(len(covariances)), plain.covariances, k)
        if any_low:
            covariances[invalid.repeat(k)] = np.nan
        return params._replace(covariances=covariances)

    def slack(self, params: Any) -> float:
        if self.ridge or not_above(params.covariances, 0.99 * self.floors.floors).any():  # as a given value may be
            return np.inf
        linear = self.forms.linear
        if self.floors.binds(params.covariances).any():
            return self.floors.slack(params.covariances) * self.n_columns if linear else np.inf
        if self.form.diagonal:
            return 0.0 if linear else FLOOR
        # Rounding in a Cholesky factor, or in the axes, grows with the condition number.
        sds = np.sqrt(params.covariances.diagonal(0, 1, 2))
        matrices = params.covariances / (sds[:, :, None] * sds[:, None, :]) if linear else params.covariances
        return 1e-14 * self.n_columns * float(np.linalg.cond(matrices).max()) + (0 if linear else FLOOR)

    def collapses(self, params: Any, counts: Array) -> list[Collapse]:
        by_climb = counts.reshape(-1, self.k or len(counts))
        found: list[Collapse] = [None] * len(by_climb)
        if "covariances" in self.fixed:
            return found
        (means, covariances), k, floors = params[:2], by_climb.shape[1], self.floors
        if k == 1:
            flat = floors.n_floored(covariances) > floors.n_flat
            return [(0, FLAT) if own and not floors.is_users else None for own in flat]
        few = (by_climb < self.forms.rows_needed[:, None] - 0.5).ravel()
        spikes = spurious.spikes(floors, means, covariances, by_climb) if floors.is_users else few
        slivers = spurious.slivers(floors, means, covariances, by_climb)
        for flaw, marks in zip(FLAWS, (few, spikes, slivers), strict=True):
            for c in marks.nonzero()[0].tolist():
                own = slice(c - c % k, c - c % k + k)
                if not (found[c // k] or spurious.stands_apart(means[own], covariances[own], counts[own], c % k)):
                    found[c // k] = c % k, flaw.format(counts[c])
        return found

    def soften(self, params: Any) -> Any:
        return params

    def units(self, params: Any) -> Any:
        if params.covariances.ndim == 2:
            return GaussianParams(np.sqrt(params.covariances), params.covariances)
        sds = np.sqrt(params.covariances.diagonal(0, 1, 2))
        return GaussianParams(sds, sds[:, :, None] * sds[:, None, :])

    def sizes(self, k: int) -> list[int]:
        return [k * self.n_columns, self.form.n_parameters(k, self.n_columns)]

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        chart = self.form.chart(params.covariances)
        if self.floors.binds(params.covariances).any():
            chart = charts.held(params.covariances)._replace(boundary=~chart.boundary)
        return [charts.free(params.means, Gaussian.units(self, params).means), chart]

    def gradient(self, params: Any, stats: Any) -> Any:
        return GaussianParams(*self.ellipsoid_gradient(params, stats, stats.masses))

    def ellipsoid_gradient(self, params: Any, moments: Moments, counts: Array) -> tuple[Array, Array]:
        scatter, d = self.recentre(params.means, moments, moves=False)[1], self.n_columns
        if scatter.ndim == 2:
            precisions = 1 / params.covariances
            return moments.sums[::2] * precisions, 0.5 * precisions * (scatter * precisions - counts[:, None])
        roots = whiten(params.covariances)[0]
        precisions = roots.transpose(0, 2, 1) @ roots
        by_means = (precisions @ moments.sums[d :: d + 1, :, None])[:, :, 0]
        return by_means, 0.5 * (precisions @ scatter @ precisions - counts[:, None, None] * precisions)

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        rows = self.deviations(params.covariances, components, rng)
        rows += params.means.take(components, axis=0)
        return rows

    @staticmethod
    def deviations(covariances: Array, components: Array, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((len(components), covariances.shape[1]))
        if covariances.ndim == 2:
            return noise * np.sqrt(covariances)[components]
        for component, root in enumerate(np.linalg.cholesky(covariances)):
            rows = np.flatnonzero(components == component)
            run = slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] < len(rows) else rows
            noise[run] = noise[run] @ root.T
        return noise

    def compact_shape(self, k: int) -> tuple[int, ...]:
        form, d = self.requested, self.n_columns
        return (() if form.shared else (k,)) + (() if form.spherical else (d,) if form.diagonal else (d, d))

    def compact(self, covariances: Array) -> Array:
        """Without repeats: (k, d, d) if full, (d, d) tied, (k, d) diag, (k,) spherical."""
        kept = covariances[:, 0] if self.requested.spherical else covariances
        return (kept[0] if self.requested.shared else kept).reshape(self.compact_shape(len(covariances)))

    def read(self, name: str, value: Any, k: int) -> Array:
        d = self.n_columns
        if name == "means":
            return super().read(name, value, k)
        working = (k, d) if self.form.diagonal else (k, d, d)
        if np.isscalar(value) or (len(np.shape(value)) == 1 and len(value) == 1):
            compact = read_array(name, value, ()) * (1 if self.form.diagonal else np.eye(d))
        else:
            compact = read_array(name, value, self.compact_shape(k))
            compact = compact.reshape(-1, 1) if self.form.spherical else compact
        covariances = np.array(np.broadcast_to(compact, working), order="C")
        Gaussian.prepare(self.grouped(0), (np.zeros((k, d)), covariances))
        if covariances.ndim == 3:
            scales = Gaussian.units(self, GaussianParams(covariances, covariances)).covariances
            if (np.abs(covariances - covariances.transpose(0, 2, 1)) > 1e-6 * scales).any():
                raise InputError("covariances must be symmetric")
        return covariances

    def export(self, params: Any) -> dict[str, Any]:
        return params._asdict() | {"covariances": self.compact(params.covariances)}

    def describe(self, params: Any) -> dict[str, Any]:
        return params._asdict() | {"covariances": full_matrices(params.covariances)}

    def table(self, params: Any, columns: list[str]) -> Lines:
        return table_lines(columns, mean=params.means, variance=variances_of(params.covariances))

    def in_words(self, columns: list[str]) -> str:
        return self.caption() if self.k == 1 else f"{self.name}, {self.form.in_words(len(columns))}"

    def moments(self, params: Any) -> tuple[Array, Array]:
        return params.means, variances_of(params.covariances)

    def column_density(self, params: Any, column: int, x: Array) -> Array:
        means, variances = (np.ascontiguousarray(both[:, [column]]) for both in self.moments(params))
        single = params._replace(means=means, covariances=variances)
        return np.exp(self.with_columns(1).log_density(single, x[:, None]).T)

    def cdf(self, params: Any, x: Array) -> Array:
        return scipy.special.ndtr((x - params.means) / np.sqrt(variances_of(params.covariances)))

    def contours(self, params: Any, columns: list[int], coverage: float) -> tuple[Array, Array, Array]:
        held, radii = params.covariances[:, columns], np.full(len(params.means), np.sqrt(-2 * np.log1p(-coverage)))
        return params.means[:, columns], full_matrices(held if held.ndim == 2 else held[:, :, columns]), radii


def full_matrices(covariances: Array) -> Array:
    """(k, d, d), whichever way the covariances are held."""
    if covariances.ndim == 3:
        return covariances
    return np.where(np.eye(covariances.shape[1], dtype=bool), covariances[:, :, None], 0.0)

"""The multivariate t distribution, as a normal whose precision is scaled by a hidden gamma variable.

The steps follow Peel & McLachlan (2000), Robust mixture modelling using the t distribution.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import InvalidParameters
from emstep.families.columns import Lines, table_lines
from emstep.families.ellipsoids import Cells, Moments
from emstep.families.family import Collect
from emstep.families.floors import variances_of
from emstep.families.gamma_functions import gamma_shapes, log_gammas
from emstep.families.gaussian import EMPTY, Gaussian
from emstep.families.parameters import Positive
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.tiles import column_totals, empty_tiles

FEWEST_DEGREES, MOST_DEGREES = 1.0, 200.0  # Cauchy, and as good as normal
STARTING_DEGREES = 10.0  # lower lets a start ignore a true cluster, and higher lets outliers drag it
DEGREES = Positive("degrees of freedom", FEWEST_DEGREES, MOST_DEGREES, per_column=False)


class StudentStats(NamedTuple):
    moments: Moments
    counts: Array
    excess: Array
    """The weighted sum of E[u - log u - 1] for the hidden scale u."""


class StudentT(Gaussian):
    """Heavy-tailed components that outliers do not drag. The arguments are those of `Gaussian`.

    Each has its own `degrees_of_freedom` (k,), from 1 to 200. `covariances` are the scale matrices: the covariance
    proper is df / (df - 2) times that.

    >>> from emstep import Mixture
    >>> Mixture(StudentT()).fit([[-1], [0], [1], [-0.5], [0.5], [1000]]).means_.round()
    array([[0.]])
    """

    name = "t"
    parameters = {**Gaussian.parameters, "degrees_of_freedom": DEGREES}
    plain_normal = False

    def pooled(self, k: int) -> Any:
        return self.Params(*super().pooled(k), np.full(k, STARTING_DEGREES))

    def prepare(self, params: Any, shapes: Any = None) -> Any:
        degrees = params.degrees_of_freedom
        if not degrees.min() > 0:
            raise InvalidParameters("degrees of freedom must be positive")
        return super().prepare(params, shapes), degrees, _constants(degrees, np.array([0, self.n_columns]))

    def evaluate(self, prepared: Any, cells: Cells) -> tuple[Array, Collect]:
        shapes, degrees, (constants, expected_logs) = prepared
        n_groups, k, d = len(cells.tiles), len(degrees), self.n_columns
        log_densities, corrections, moments = shapes.measure(cells, np.zeros(k))
        if corrections is None:
            n_present = np.full((1, lanes.WIDTH), float(d))
        else:
            n_present = d - np.isnan(cells.tiles).sum(1, dtype=float)
            constants, expected_logs = _constants(degrees, np.arange(d + 1))
        scales, excess = empty_tiles(n_groups, k), empty_tiles(n_groups, k)
        constants = constants + shapes.log_normalisers[:, None]
        _heavy_tails(degrees, n_present, constants, expected_logs, log_densities, scales, excess)
        if corrections is not None:
            log_densities += corrections

        def collect(weights: Array) -> StudentStats:
            return StudentStats(
                moments(weights * scales, weights), column_totals(weights), column_totals(weights * excess)
            )

        return log_densities, collect

    def estimate(self, params: Any, stats: Any) -> Any:
        degrees = params.degrees_of_freedom
        if "degrees_of_freedom" not in self.fixed:
            best = 2 * gamma_shapes(stats.excess / np.maximum(stats.counts, EMPTY), MOST_DEGREES / 2)
            degrees = np.where(stats.counts > EMPTY, np.maximum(best, FEWEST_DEGREES), degrees)
        return self.Params(*self.update_ellipsoids(params, stats.moments, stats.counts), degrees)

    def project(self, params: Any, plain: Any) -> Any:
        degrees = np.minimum(np.maximum(params.degrees_of_freedom, FEWEST_DEGREES), MOST_DEGREES)
        return super().project(params, plain)._replace(degrees_of_freedom=degrees)

    def slack(self, params: Any) -> float:
        return super().slack(params) + 1e-12  # the gamma functions cancel at high degrees

    def units(self, params: Any) -> Any:
        return self.Params(*super().units(params), 3 * params.degrees_of_freedom)

    def sizes(self, k: int) -> list[int]:
        return [*super().sizes(k), k]

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        degrees = params.degrees_of_freedom
        return [*super().charts(params, counts), DEGREES.chart(degrees, degrees, counts)]

    def gradient(self, params: Any, stats: Any) -> Any:
        half = params.degrees_of_freedom / 2
        by_degrees = 0.5 * (stats.counts * (np.log(half) - log_gammas(half)[1]) - stats.excess)
        return self.Params(*self.ellipsoid_gradient(params, stats.moments, stats.counts), by_degrees)

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        degrees = params.degrees_of_freedom[components]
        stretch = np.sqrt(degrees / rng.chisquare(degrees))[:, None]
        return params.means[components] + stretch * self.deviations(params.covariances, components, rng)

    def read(self, name: str, value: Any, k: int) -> Array:
        if name == "degrees_of_freedom":
            return DEGREES.read(name, value, (k,))
        return super().read(name, value, k)

    def table(self, params: Any, columns: list[str]) -> Lines:
        means, scales = self.moments(params)
        return table_lines(columns, mean=means, scale=scales, **{DEGREES.label: params.degrees_of_freedom})

    def cdf(self, params: Any, x: Array) -> Array:
        scores = (x - params.means) / np.sqrt(variances_of(params.covariances))
        return scipy.special.stdtr(params.degrees_of_freedom[:, None], scores)

    def contours(self, params: Any, columns: list[int], coverage: float) -> tuple[Array, Array, Array]:
        means, scales, _ = super().contours(params, columns, coverage)
        degrees = params.degrees_of_freedom
        return means, scales, np.sqrt(degrees * np.expm1(-2 * np.log1p(-coverage) / degrees))


def _constants(degrees: Array, n_present: Array) -> tuple[Array, Array]:
    """By component and number of present cells, which begins at 0: the constants of the density and of E[log u]."""
    half = degrees[:, None] / 2
    (log_gamma, digamma, _), log_half = log_gammas(half + n_present / 2), np.log(half)
    return log_gamma - log_gamma[:, :1] - n_present / 2 * log_half, digamma - log_half


@kernel
def _heavy_tails(
    degrees: Array, n_present: Array, constants: Array, expected_logs: Array, tiles: Array, scales: Array, excess: Array
) -> None:
    """Turn `tiles` from minus half the squared distance into log densities, and fill in E[u] and E[u - log u - 1]."""
    for g in range(len(tiles)):
        pattern = min(g, len(n_present) - 1)
        for c in range(len(degrees)):
            if len(n_present) > 1 or g == 0:
                for lane in range(lanes.WIDTH):
                    n = min(int(lanes.at(n_present, (pattern, lane))), constants.shape[1] - 1)
                    lanes.put(scales, (g, c, lane), lanes.at(constants, (c, n)))
                    lanes.put(excess, (g, c, lane), lanes.at(expected_logs, (c, n)))
                constant, expected_log = lanes.load(scales, (g, c)), lanes.load(excess, (g, c))
            else:
                constant = lanes.spread(lanes.at(constants, (c, constants.shape[1] - 1)))
                expected_log = lanes.spread(lanes.at(expected_logs, (c, constants.shape[1] - 1)))
            shape = 0.5 * (lanes.load(n_present, (pattern,)) + degrees[c])
            stretch = 1.0 - lanes.load(tiles, (g, c)) * (2 / degrees[c])
            log_stretch, scale = lanes.ln(stretch), shape / (stretch * (0.5 * degrees[c]))
            lanes.store(tiles, (g, c), constant - shape * log_stretch)
            lanes.store(scales, (g, c), scale)
            lanes.store(excess, (g, c), scale - expected_log + log_stretch - 1.0)

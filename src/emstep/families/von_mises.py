"""The von Mises distribution of angles (Mardia & Jupp 2000, Directional statistics, sections 3.5 and 5.3)."""

from collections.abc import Sequence
from math import log, pi
from typing import Any

import numpy as np
import scipy

from emstep.engine.values import Array
from emstep.families.columns import Marginal, ratio
from emstep.families.parameters import Parameter, Positive
from emstep.families.sufficient import ContinuousFamily
from emstep.families.support import Support

LEAST, MOST = 1e-6, 1e7  # concentrations: as good as uniform, and a spread of 0.02 degrees
LARGEST_ANGLE = 6.3  # 2 pi, however it was rounded


class VonMises(ContinuousFamily):
    """Angles in radians, in columns that are independent within a component.

    The parameters are `means` and `concentrations`, (k, columns). The means lie between -pi and pi, or between 0 and
    2 pi in the columns at the positions `from_zero`. A fit adds those whose angles do.

    >>> from emstep import Mixture
    >>> Mixture(VonMises()).fit([[3.0], [-3.0], [3.1]]).means_.round(2)
    array([[3.13]])
    """

    support = Support(
        "is not an angle in radians, from -2 pi to 2 pi: multiply degrees by pi / 180", -LARGEST_ANGLE, LARGEST_ANGLE
    )
    parameters = {"means": Parameter("direction"), "concentrations": Positive("concentration", LEAST, MOST)}

    def __init__(self, from_zero: Sequence[int] = ()) -> None:
        self.from_zero = [int(column) for column in from_zero]

    def options(self) -> dict[str, Any]:
        return {"from_zero": self.from_zero} if self.from_zero else {}

    def _wrapped(self, angles: Array) -> Array:
        lowest = np.array([0.0 if column in self.from_zero else -pi for column in range(self.n_columns)])
        return (angles - lowest) % (2 * pi) + lowest

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        found = np.flatnonzero((np.fmin.reduce(sample) >= 0) & (np.fmax.reduce(sample) > 3.15))
        self.from_zero = sorted({*self.from_zero, *found.tolist()})
        super().survey(values, sample, sample_weights)

    def features(self, cells: Array) -> tuple[Sequence[Array], Any]:
        return (np.ones(cells.shape), np.cos(cells), np.sin(cells)), -log(2 * pi)

    def coefficients(self, params: Any) -> Sequence[Array]:
        means, kappas = params
        return -np.log(scipy.special.i0e(kappas)) - kappas, kappas * np.cos(means), kappas * np.sin(means)

    def embed(self, values: Array) -> Array:
        points = np.hstack([np.cos(values), np.sin(values)])
        return np.nan_to_num(points - np.nanmean(points, axis=0)) * np.sqrt(2)

    def estimate(self, params: Any, stats: Array) -> Any:
        means, used = params.means, stats[:, 0] > 1e-100
        if "means" not in self.fixed:
            means = np.where(used, self._wrapped(np.arctan2(stats[:, 2], stats[:, 1])), means)
        lengths = ratio(_along(means, stats), stats[:, 0], np.zeros(means.shape))
        lengths = np.clip(lengths, LEAST / 2, 1 - 0.5 / MOST)
        kappas = lengths * (2 - lengths**2) / (1 - lengths**2)  # Banerjee et al. (2005), then Newton's method
        for _ in range(3):
            found = _mean_length(kappas)
            kappas = kappas - np.where(kappas < 1e5, (found - lengths) / (1 - found / kappas - found**2 + 1e-300), 0)
        return self.Params(means, np.where(used, np.clip(kappas, LEAST, MOST), params.concentrations))

    def gradient(self, params: Any, stats: Array) -> Any:
        means, kappas = params
        by_kappas = _along(means, stats) - stats[:, 0] * _mean_length(kappas)
        return self.Params(kappas * _along(means + pi / 2, stats), by_kappas)

    def slack(self, params: Any) -> float:
        return 1e-13 * float((1 + params.concentrations).max(0).sum())

    def units(self, params: Any) -> Any:
        return self.Params((1 + params.concentrations) ** -0.5, 3 * params.concentrations)

    def spreads(self, params: Any) -> tuple[Array, Array]:
        sds = (1 / 3 + params.concentrations) ** -0.5 * (params.concentrations < 0.99 * MOST)
        return sds, sds

    def cdf(self, params: Any, x: Array) -> Array:
        """From -pi, by the trapezoid rule over the stretch about the mean that holds all the probability."""
        result = np.empty((len(x), *params.means.shape))
        for (c, j), mean in np.ndenumerate(params.means):
            kappa = params.concentrations[c, j]
            grid = np.linspace(-1, 1, 4001) * min(pi, 14 / kappa**0.5)
            density = np.exp(kappa * (np.cos(grid) - 1))
            areas = np.cumsum(density) - (density + density[0]) / 2
            turns, within = np.divmod(np.append((x[:, 0, j] + pi) % (2 * pi), 0.0) - mean, 2 * pi)
            around = turns + np.interp(within - pi, grid, areas / areas[-1])
            result[:, c, j] = around[:-1] - around[-1]
        return result

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        return self._wrapped(rng.vonmises(params.means[components], params.concentrations[components]))

    def moments(self, params: Any) -> tuple[Array, Array]:
        """The mean directions, and the squares of the circular standard deviations, up to that of a uniform angle."""
        return params.means, np.minimum(-2 * np.log(_mean_length(params.concentrations)), pi**2 / 3)

    def marginals(self, params: Any, columns: list[str], rows: Array | None = None) -> list[Marginal]:
        return [own._replace(circular=True) for own in super().marginals(params, columns, rows)]


def _along(directions: Array, stats: Array) -> Array:
    """The weighted sum of cos(angle - direction)."""
    return stats[:, 1] * np.cos(directions) + stats[:, 2] * np.sin(directions)


def _mean_length(concentrations: Array) -> Array:
    return scipy.special.i1e(concentrations) / scipy.special.i0e(concentrations)

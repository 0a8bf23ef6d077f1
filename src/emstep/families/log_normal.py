"""The log-normal distribution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from emstep.engine.values import Array
from emstep.families.columns import ratio
from emstep.families.conditionals import HALF_LOG_2PI
from emstep.families.links import IDENTITY, CollectScores, Scores
from emstep.families.parameters import Parameter, Positive
from emstep.families.sufficient import Features
from emstep.families.zero_mass import ZERO_MASSES, ZeroMassFamily

SMALLEST_SD = 1e-4  # below it the terms of the log density cancel to too few digits


class LogNormal(ZeroMassFamily):
    """Columns whose logs are normal, independent within a component, with a mass at zero where there are zeros.

    The parameters are the `log_means` and `log_sds` of the positive values' logs, and `zero_masses`, each (k, columns).

    >>> from emstep import Mixture
    >>> Mixture(LogNormal()).fit([[0.1], [1], [10]]).log_sds_.round(2)
    array([[1.88]])
    """

    parameters = {
        "log_means": Parameter("mean of log", unit="log_sds"),
        "log_sds": Positive("sd of log", SMALLEST_SD),
        "zero_masses": ZERO_MASSES,
    }
    link = IDENTITY

    def features(self, cells: Array) -> tuple[Sequence[Array], Any]:
        logs = np.log(np.where(cells > 0, cells, 1.0))
        return (cells == 0, cells > 0, logs, logs**2), -logs

    def coefficients(self, params: Any) -> Sequence[Array]:
        (by_zero, by_positive), (means, sds, _) = self.mass_coefficients(params), params
        constants = by_positive - np.log(sds) - HALF_LOG_2PI - 0.5 * (means / sds) ** 2
        return by_zero, constants, means / sds**2, -0.5 / sds**2

    @staticmethod
    def _squares(means: Array, stats: Array) -> Array:
        return np.maximum(stats[:, 3] - means * (2 * stats[:, 2] - means * stats[:, 1]), 0)

    def estimate(self, params: Any, stats: Array) -> Any:
        n_cells = np.where(stats[:, 1] > 1e-100, stats[:, 1], 0.0)
        means = params.log_means if "log_means" in self.fixed else ratio(stats[:, 2], n_cells, params.log_means)
        sds = np.sqrt(ratio(self._squares(means, stats), n_cells, params.log_sds**2))
        return self.Params(means, np.maximum(sds, SMALLEST_SD), self.best_masses(params, stats))

    def gradient(self, params: Any, stats: Array) -> Any:
        means, sds, _ = params
        by_sds = (self._squares(means, stats) / sds**2 - stats[:, 1]) / sds
        return self.Params((stats[:, 2] - means * stats[:, 1]) / sds**2, by_sds, self.mass_gradient(params, stats))

    def at_predictors(self, params: Any, predictors: Array, cells: Features) -> tuple[Array, CollectScores]:
        zero, positive, logs, _ = np.split(cells.tiles[:, None], 4, axis=2)
        residuals = logs - positive * predictors
        features = zero, positive, residuals, residuals**2
        log_densities, collect = self.per_component(self.coefficients(params), features, cells.constants)

        def scores(weights: Array) -> Scores:
            scaled = weights[:, :, None] / params.log_sds[:, :, None] ** 2
            return Scores(scaled * residuals, scaled * positive, collect(weights))

        return log_densities, scores

    def observed(self, values: Array) -> tuple[Array, str]:
        return np.log(np.where(values > 0, values, np.nan)), "log {}"

    def slack(self, params: Any) -> float:
        return 1e-14 * float((10 + (params.log_means / params.log_sds) ** 2).max(0).sum())

    def spreads(self, params: Any) -> tuple[Array, Array]:
        spreads = np.where(params.log_sds > SMALLEST_SD, params.log_sds, 0.0)
        return spreads, spreads * np.exp(params.log_means)

    def cdf(self, params: Any, x: Array) -> Array:
        positive = scipy.special.ndtr((np.log(np.maximum(x, 0)) - params.log_means) / params.log_sds)
        return (x >= 0) * params.zero_masses + (1 - params.zero_masses) * positive

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        positive = rng.lognormal(params.log_means[components], params.log_sds[components])
        return self.with_zeros(params, components, positive, rng)

    def moments(self, params: Any) -> tuple[Array, Array]:
        positive = np.exp(params.log_means + params.log_sds**2 / 2)
        means = (1 - params.zero_masses) * positive
        return means, means * positive * (np.expm1(params.log_sds**2) + params.zero_masses)

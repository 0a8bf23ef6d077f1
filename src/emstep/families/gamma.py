"""The gamma distribution, by its mean and shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from emstep.engine.values import Array
from emstep.families.columns import ratio
from emstep.families.gamma_functions import gamma_shapes, log_gammas
from emstep.families.links import LOG, CollectScores, Scores
from emstep.families.parameters import Positive
from emstep.families.sufficient import Features
from emstep.families.zero_mass import ZERO_MASSES, ZeroMassFamily

LARGEST_SHAPE = 1e7  # a spread of 0.03%; beyond it the terms of the log density cancel to too few digits


class Gamma(ZeroMassFamily):
    """Positive, right-skewed columns, independent within a component, with a mass at zero where there are zeros.

    The parameters are the positive values' `means` and `shapes`, and `zero_masses`, each (k, columns). The variance is
    mean^2 / shape.

    >>> from emstep import Mixture
    >>> fitted = Mixture(Gamma()).fit([[0], [1], [2], [6]])
    >>> fitted.means_, fitted.zero_masses_
    (array([[3.]]), array([[0.25]]))
    """

    parameters = {
        "means": Positive("mean", 1e-300),
        "shapes": Positive("shape", 1e-4, LARGEST_SHAPE),
        "zero_masses": ZERO_MASSES,
    }
    link = LOG

    def features(self, cells: Array) -> tuple[Sequence[Array], Any]:
        logs = np.log(np.where(cells > 0, cells, 1.0))
        return (cells == 0, cells > 0, cells, logs), -logs

    def coefficients(self, params: Any) -> Sequence[Array]:
        (by_zero, by_positive), rates = self.mass_coefficients(params), params.shapes / params.means
        return (
            by_zero,
            by_positive + params.shapes * np.log(rates) - log_gammas(params.shapes)[0],
            -rates,
            params.shapes,
        )

    @staticmethod
    def _deviance(means: Array, stats: Array) -> Array:
        """The weighted sum of y / mean - log(y / mean) - 1."""
        return stats[:, 2] / means - stats[:, 3] + stats[:, 1] * (np.log(means) - 1)

    def estimate(self, params: Any, stats: Array) -> Any:
        n_cells = np.where(stats[:, 1] > 1e-100, stats[:, 1], 0.0)
        means = params.means if "means" in self.fixed else np.maximum(ratio(stats[:, 2], n_cells, params.means), 1e-300)
        shapes = gamma_shapes(ratio(self._deviance(means, stats), n_cells, means), LARGEST_SHAPE)
        return self.Params(means, np.where(n_cells > 0, shapes, params.shapes), self.best_masses(params, stats))

    def gradient(self, params: Any, stats: Array) -> Any:
        means, shapes, _ = params
        by_shapes = stats[:, 1] * (np.log(shapes) - log_gammas(shapes)[1]) - self._deviance(means, stats)
        by_means = shapes * (stats[:, 2] / means - stats[:, 1]) / means
        return self.Params(by_means, by_shapes, self.mass_gradient(params, stats))

    def at_predictors(self, params: Any, predictors: Array, cells: Features) -> tuple[Array, CollectScores]:
        zero, positive, values, logs = np.split(cells.tiles[:, None], 4, axis=2)
        features = zero, positive, values * np.exp(-predictors), logs - positive * predictors  # those of y / mean
        log_densities, collect = self.per_component(self.coefficients(params), features, cells.constants)

        def scores(weights: Array) -> Scores:
            scaled = weights[:, :, None] * params.shapes[:, :, None]
            return Scores(scaled * (features[2] - positive), scaled * features[2], collect(weights))

        return log_densities, scores

    def predictor_spreads(self, params: Any) -> Any:
        return params.shapes**-0.5

    def slack(self, params: Any) -> float:
        return 1e-14 * float((10 + params.shapes * (10 + np.abs(np.log(params.means)))).max(0).sum())

    def spreads(self, params: Any) -> tuple[Array, Array]:
        spreads = np.where(params.shapes < 0.99 * LARGEST_SHAPE, params.shapes**-0.5, 0.0)
        return spreads, spreads * params.means

    def cdf(self, params: Any, x: Array) -> Array:
        positive = scipy.special.gammainc(params.shapes, np.maximum(x, 0) * params.shapes / params.means)
        return (x >= 0) * params.zero_masses + (1 - params.zero_masses) * positive

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        positive = rng.gamma(params.shapes[components], (params.means / params.shapes)[components])
        return self.with_zeros(params, components, np.maximum(positive, 1e-300), rng)

    def moments(self, params: Any) -> tuple[Array, Array]:
        means = (1 - params.zero_masses) * params.means
        return means, means * params.means * (1 / params.shapes + params.zero_masses)

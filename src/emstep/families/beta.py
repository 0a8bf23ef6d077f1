"""The beta distribution, by its mean and precision (Ferrari & Cribari-Neto 2004)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from emstep.engine.values import Array
from emstep.families.columns import ratio, standardized
from emstep.families.gamma_functions import log_gammas
from emstep.families.parameters import Parameter, Positive
from emstep.families.sufficient import ContinuousFamily
from emstep.families.support import Support

SMALLEST_PRECISION, LARGEST_PRECISION = 1e-3, 1e7  # beyond these the gamma functions cancel to too few digits
EDGE = 1e-12  # how near a mean may come to 0 or 1


class Beta(ContinuousFamily):
    """Proportions strictly between 0 and 1, in columns that are independent within a component.

    The parameters are `means` and `precisions`, (k, columns). The usual two shapes are mean x precision and
    (1 - mean) x precision, and the variance is mean (1 - mean) / (1 + precision).

    >>> from emstep import Mixture
    >>> Mixture(Beta()).fit([[0.2], [0.5], [0.8]]).means_.round(3)
    array([[0.5]])
    """

    support = Support("is not a proportion above 0 and below 1", 1e-300, 1 - 1e-16)
    parameters = {
        "means": Parameter("mean", EDGE, 1 - EDGE),
        "precisions": Positive("precision", SMALLEST_PRECISION, LARGEST_PRECISION),
    }
    typical = 0.5

    def features(self, cells: Array) -> tuple[Sequence[Array], Any]:
        logs, rests = np.log(cells), np.log1p(-cells)
        return (np.ones(cells.shape), logs, rests), -logs - rests

    @staticmethod
    def _shapes(params: Any) -> Array:
        return np.array([params.means * params.precisions, (1 - params.means) * params.precisions, params.precisions])

    def coefficients(self, params: Any) -> Sequence[Array]:
        shapes = self._shapes(params)
        first, second, both = log_gammas(shapes)[0]
        return both - first - second, shapes[0], shapes[1]

    def embed(self, values: Array) -> Array:
        return standardized(np.log(values) - np.log1p(-values))

    def estimate(self, params: Any, stats: Array) -> Any:
        """Fisher scoring in logit(mean) and log(precision). A step that does not gain is tried again, shorter."""
        used = stats[:, 0] > 1e-100
        averages, lengths = stats / np.where(used, stats[:, 0], 1.0)[:, None], used.astype(float)
        best, (by_means, by_precisions) = self._expected(params, averages)
        for _ in range(40):
            sizes = np.maximum(np.abs(by_means), np.abs(by_precisions))
            shares = lengths / np.maximum(sizes, 1.0)
            odds = params.means / (1 - params.means) * np.exp(shares * by_means)
            precisions = np.clip(params[1] * np.exp(shares * by_precisions), SMALLEST_PRECISION, LARGEST_PRECISION)
            tried = self.Params(np.clip(odds / (1 + odds), EDGE, 1 - EDGE), precisions)
            if not np.fmax.reduce(shares * sizes, axis=None) > 1e-3:  # so short a step is safe
                return tried
            value, steps = self._expected(tried, averages)
            better = value > best
            params, best = self.Params(*np.where(better, tried, params)), np.where(better, value, best)
            by_means, by_precisions = np.where(better, steps, [by_means, by_precisions])
            lengths = np.where(better, used, lengths / 8)
        return params

    def _expected(self, params: Any, averages: Array) -> tuple[Array, Array]:
        """The expected log density of a cell, up to a constant, and the scoring steps."""
        shapes, means = self._shapes(params), params.means
        (a, b, _), (logs, slopes, bends) = shapes, log_gammas(shapes)
        by_a, by_b = averages[:, 1] - slopes[0] + slopes[2], averages[:, 2] - slopes[1] + slopes[2]
        turn = a * (1 - means)  # the derivative of a by logit(mean)
        first, second = turn * (by_a - by_b) * ("means" not in self.fixed), a * by_a + b * by_b
        second = second * (("precisions" not in self.fixed) & ((params[1] < LARGEST_PRECISION) | (second < 0)))
        across = turn * (a * bends[0] - b * bends[1]) * (not self.fixed) * (second != 0)
        along = turn**2 * (bends[0] + bends[1]), a**2 * bends[0] + b**2 * bends[1] - shapes[2] ** 2 * bends[2]
        steps = np.array([along[1] * first - across * second, along[0] * second - across * first])
        value = logs[2] - logs[0] - logs[1] + a * averages[:, 1] + b * averages[:, 2]
        return value, ratio(steps, along[0] * along[1] - across**2, np.zeros(steps.shape))

    def gradient(self, params: Any, stats: Array) -> Any:
        first, second, both = stats[:, 0] * log_gammas(self._shapes(params))[1]
        by_a, by_b = stats[:, 1] - first + both, stats[:, 2] - second + both
        return self.Params(params.precisions * (by_a - by_b), params.means * by_a + (1 - params.means) * by_b)

    def slack(self, params: Any) -> float:
        return 1e-13 * float((1 + params.precisions).max(0).sum())

    def units(self, params: Any) -> Any:
        return self.Params(np.sqrt(self.moments(params)[1]), 3 * params.precisions)

    def spreads(self, params: Any) -> tuple[Array, Array]:
        sds = np.sqrt(self.moments(params)[1]) * (params.precisions < 0.99 * LARGEST_PRECISION)
        return sds / (params.means * (1 - params.means)), sds

    def cdf(self, params: Any, x: Array) -> Array:
        return scipy.special.betainc(*self._shapes(params)[:2], x)

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        first, second, _ = self._shapes(params)
        return np.clip(rng.beta(first[components], second[components]), self.support.low, self.support.high)

    def moments(self, params: Any) -> tuple[Array, Array]:
        return params.means, params.means * (1 - params.means) / (1 + params.precisions)

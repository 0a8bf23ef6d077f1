"""Poisson counts."""

from typing import Any

import numpy as np
import scipy

from emstep.engine.values import Array
from emstep.families.columns import column_moments, ratio, standardized
from emstep.families.counts import CountCells, count_tiles, evaluate_counts, finite_log, log_factorial
from emstep.families.family import Collect
from emstep.families.links import LOG, CollectScores, Scores
from emstep.families.parameters import MeanCount
from emstep.families.support import COUNTS
from emstep.families.tiled import TiledFamily


class Poisson(TiledFamily):
    """Columns of counts, independent within a component. The parameter is `rates`, (k, columns).

    >>> from emstep import Mixture
    >>> Mixture(Poisson()).fit([[1], [2], [6]]).rates_
    array([[3.]])
    """

    support = COUNTS
    parameters = {"rates": MeanCount("rate")}
    link = LOG

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        self.overall = self.Params(column_moments(sample, sample_weights)[0][None])

    def encode(self, values: Array) -> CountCells:
        self.check(values)
        counts, exposures = count_tiles(values, 1.0)
        return CountCells(counts, exposures, -log_factorial(counts).sum(1, keepdims=True))

    def embed(self, values: Array) -> Array:
        return standardized(np.sqrt(values))

    def prepare(self, params: Any) -> Any:
        params = self.validated(params)
        return finite_log(params.rates), -params.rates

    def evaluate(self, prepared: Any, cells: CountCells) -> tuple[Array, Collect]:
        return evaluate_counts(cells, *prepared)

    def estimate(self, params: Any, stats: Any) -> Any:
        return self.Params(ratio(stats.counts, stats.exposures, params.rates))

    def gradient(self, params: Any, stats: Any) -> Any:
        return self.Params(ratio(stats.counts, params.rates, stats.exposures) - stats.exposures)

    def at_predictors(self, params: Any, predictors: Array, cells: CountCells) -> tuple[Array, CollectScores]:
        counts, exposures = cells.by_component()
        expected = exposures * np.exp(predictors)
        log_densities = (counts * predictors - expected).sum(2) + cells.constants
        return log_densities, lambda w: Scores(w[:, :, None] * (counts - expected), w[:, :, None] * expected, None)

    def regression_slack(self, params: Any) -> float:
        return self.slack(self.overall)

    def slack(self, params: Any) -> float:
        return 1e-13 * float(params.rates.max(0).sum())  # count x log(rate) cancels against log(count!)

    def cdf(self, params: Any, x: Array) -> Array:
        return np.where(x < 0, 0, scipy.special.pdtr(x, params.rates))

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(params.rates[components])

    def moments(self, params: Any) -> tuple[Array, Array]:
        return params.rates, params.rates

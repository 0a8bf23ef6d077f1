"""Negative binomial counts with extra zeros."""

from typing import Any

import numpy as np

from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.families.negative_binomial import Levels, NegativeBinomial
from emstep.families.zero_inflated_poisson import EXTRA_ZEROS, best_masses, mass_gradient, own_share


class ZeroInflatedNegativeBinomial(NegativeBinomial):
    """Columns of counts, independent within a component: zero with some probability, and otherwise negative binomial.

    The parameters are that part's `means` and `sizes`, and `zero_masses`, that probability, each (k, columns).

    >>> from emstep import Mixture
    >>> Mixture(ZeroInflatedNegativeBinomial()).fit([[0], [0], [30], [50]]).zero_masses_.round(3)
    array([[0.5]])
    """

    parameters = {**NegativeBinomial.parameters, "zero_masses": EXTRA_ZEROS}
    link = None

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        super().survey(values, sample, sample_weights)
        self.overall = self.overall._replace(zero_masses=0.5 * np.mean(sample == 0, axis=0)[None])

    def log_masses(self, params: Any, levels: Levels) -> Array:
        masses = params.zero_masses[:, levels.columns]
        with np.errstate(divide="ignore"):
            own = super().log_masses(params, levels) + np.log1p(-masses)
            return np.where(levels.counts == 0, np.logaddexp(own, np.log(masses)), own)

    def _split(self, params: Any, stats: Array) -> tuple[Array, Array, Array]:
        """The weights of the zeros and of the other counts; and the histogram without the extra zeros."""
        is_zero, shares = self.levels.counts == 0, own_share(params.zero_masses, _log_zero(params))
        own = np.where(is_zero, stats * shares[:, self.levels.columns], stats)
        return self.by_column(stats * is_zero), self.by_column(stats * ~is_zero), own

    def estimate(self, params: Any, stats: Array) -> Any:
        zeros, positives, own = self._split(params, stats)
        params = super().estimate(params, own)
        return params._replace(zero_masses=best_masses(zeros, positives, _log_zero(params), params.zero_masses))

    def gradient(self, params: Any, stats: Array) -> Any:
        zeros, positives, own = self._split(params, stats)
        by_masses = mass_gradient(zeros, positives, _log_zero(params), params.zero_masses)
        return super().gradient(params, own)._replace(zero_masses=by_masses)

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        masses = params.zero_masses
        return [*super().charts(params, counts), EXTRA_ZEROS.chart(masses, np.ones(masses.shape), counts[:, None])]

    def centres(self, params: Any) -> Array:
        return self.moments(params)[0]

    def cdf(self, params: Any, x: Array) -> Array:
        return (x >= 0) * params.zero_masses + (1 - params.zero_masses) * super().cdf(params, x)

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        counts = super().sample(params, components, rng)
        return counts * (rng.random(counts.shape) >= params.zero_masses[components])

    def moments(self, params: Any) -> tuple[Array, Array]:
        means = (1 - params.zero_masses) * params.means
        return means, means * (1 + params.means * (params.zero_masses + 1 / params.sizes))


def _log_zero(params: Any) -> Array:
    return -params.sizes * np.log1p(params.means / params.sizes)

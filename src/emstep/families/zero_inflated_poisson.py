"""Poisson counts with extra zeros (Lambert 1992)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from emstep.engine.values import Array
from emstep.families.columns import ratio, standardized
from emstep.families.counts import finite_log, log_factorial
from emstep.families.parameters import NEARLY_CERTAIN, MeanCount, Probability
from emstep.families.sufficient import SufficientFamily
from emstep.families.support import COUNTS

EXTRA_ZEROS = Probability("extra zeros")


class ZeroInflatedPoisson(SufficientFamily):
    """Columns of counts, independent within a component: zero with some probability, and otherwise Poisson.

    The parameters are the Poisson part's `rates`, and `zero_masses`, that probability, each (k, columns).

    >>> from emstep import Mixture
    >>> Mixture(ZeroInflatedPoisson()).fit([[0], [0], [0], [20]]).zero_masses_.round(3)
    array([[0.75]])
    """

    support = COUNTS
    parameters = {"rates": MeanCount("rate"), "zero_masses": EXTRA_ZEROS}

    def features(self, cells: Array) -> tuple[Sequence[Array], Any]:
        return (cells == 0, cells > 0, cells), -log_factorial(cells)

    def coefficients(self, params: Any) -> Sequence[Array]:
        rates, masses = params
        by_positive = finite_log(1 - masses) - rates
        return np.logaddexp(finite_log(masses), by_positive), by_positive, finite_log(rates)

    def embed(self, values: Array) -> Array:
        return standardized(np.sqrt(values))

    def estimate(self, params: Any, stats: Array) -> Any:
        (rates, masses), (zeros, positives, totals) = params, stats.transpose(1, 0, 2)
        if "zero_masses" in self.fixed:
            return self.Params(ratio(totals, positives + zeros * own_share(masses, -rates), rates), masses)
        if "rates" not in self.fixed:
            # The positive counts alone give the rate, unless that would call for fewer zeros than Poisson's own.
            means = np.maximum(ratio(totals, positives, np.ones(rates.shape)), 1 + 1e-6)
            found = np.minimum(means, 2 * (means - 1))
            for _ in range(5):
                found -= (found + means * np.expm1(-found)) / (1 - means * np.exp(-found))
            inflated = best_masses(zeros, positives, -found, masses) > 0
            rates = np.where(inflated, found, ratio(totals, zeros + positives, rates))
        return self.Params(rates, best_masses(zeros, positives, -rates, masses))

    def gradient(self, params: Any, stats: Array) -> Any:
        (rates, masses), (zeros, positives, totals) = params, stats.transpose(1, 0, 2)
        by_rates = ratio(totals, rates, np.zeros(rates.shape)) - positives - zeros * own_share(masses, -rates)
        return self.Params(by_rates, mass_gradient(zeros, positives, -rates, masses))

    def slack(self, params: Any) -> float:
        return 1e-13 * float((1 + params.rates).max(0).sum())

    def centres(self, params: Any) -> Array:
        return self.moments(params)[0]

    def cdf(self, params: Any, x: Array) -> Array:
        return np.where(x < 0, 0, params.zero_masses + (1 - params.zero_masses) * scipy.special.pdtr(x, params.rates))

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        counts = rng.poisson(params.rates[components])
        return counts * (rng.random(counts.shape) >= params.zero_masses[components])

    def moments(self, params: Any) -> tuple[Array, Array]:
        means = (1 - params.zero_masses) * params.rates
        return means, means * (1 + params.zero_masses * params.rates)


# These hold for any count distribution with extra zeros. `log_zero` is the log of its own probability of a zero.


def own_share(masses: Array, log_zero: Array) -> Array:
    """The share of the zeros that are the count distribution's own."""
    own = (1 - masses) * np.exp(log_zero)
    return ratio(own, masses + own, np.ones(own.shape))


def best_masses(zeros: Array, positives: Array, log_zero: Array, masses: Array) -> Array:
    """Those that match the weight of the `zeros`. Where nothing says what they are, they stay `masses`."""
    rest = ratio(positives, (zeros + positives) * -np.expm1(log_zero), 1 - masses)
    return np.clip(1 - rest, 0, NEARLY_CERTAIN)


def mass_gradient(zeros: Array, positives: Array, log_zero: Array, masses: Array) -> Array:
    none = np.zeros(masses.shape)
    by_zeros = ratio(zeros * -np.expm1(log_zero), masses + (1 - masses) * np.exp(log_zero), none)
    return by_zeros - ratio(positives, 1 - masses, none)

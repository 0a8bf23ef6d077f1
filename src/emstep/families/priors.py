"""Conjugate priors, as imagined observations that the M-step adds to the real ones."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from emstep.engine.values import Array
from emstep.families.columns import ratio
from emstep.families.ellipsoids import Moments
from emstep.families.matrices import whiten


def by_climb(family: Any, by_component: Array) -> Any:
    """The sum over each climb's components."""
    return by_component.reshape(-1, family.k).sum(1) if family.k else float(by_component.sum())


class Prior:
    """No prior on the emissions.

    A prior's arrays have an entry for each of k states, and serve every climb of a batch.
    """

    exact = True
    """Whether `maximize` maximises the likelihood times `log_density`."""

    @property
    def flat(self) -> bool:
        return type(self) is Prior

    def maximize(self, family: Any, params: Any, stats: Any) -> Any:
        return family.maximize(params, stats)

    def log_density(self, family: Any, params: Any) -> Any:
        """Of each climb if the family is `grouped`, and otherwise a number."""
        return 0.0

    def repeated(self, n_components: int) -> Self:
        """With its arrays repeated for a batch of that many components."""
        arrays = {name: own for name, own in vars(self).items() if np.ndim(own) and 1 < len(own) < n_components}
        longer = {name: np.concatenate([own] * (n_components // len(own))) for name, own in arrays.items()}
        return replace(self, **longer) if longer else self  # type: ignore[type-var]

    def tells_states_apart(self) -> bool:
        parts = vars(self).values()
        return any(np.ndim(part) and (part != part[0]).any() for part in parts if isinstance(part, np.ndarray))


@dataclass(frozen=True)
class Pseudocounts(Prior):
    """Each category, success and failure is taken to have been seen `amount` more times in each state."""

    amount: Any

    def maximize(self, family: Any, params: Any, stats: Any) -> Any:
        return family.maximize(params, family.with_pseudocounts(params, stats, self._amount(params)))

    def log_density(self, family: Any, params: Any) -> Any:
        return by_climb(family, family.log_pseudocounts(params, self._amount(params)))

    def _amount(self, params: Any) -> Any:
        return self.repeated(len(params[0])).amount if np.ndim(self.amount) == 2 else self.amount


@dataclass(frozen=True)
class SharedGamma(Prior):
    """`events` in `exposure` rows, which the Poisson states divide by their shares of the rows, as in hmmlearn."""

    events: Array
    exposure: Array
    exact = False

    def maximize(self, family: Any, params: Any, stats: Any) -> Any:
        grouped = stats.exposures.reshape(-1, family.k or len(params[0]), family.n_columns)
        shares = ratio(grouped, grouped.sum(1, keepdims=True), grouped)
        counts = stats.counts + (shares * self.events).reshape(stats.counts.shape)
        exposures = stats.exposures + (shares * self.exposure).reshape(stats.counts.shape)
        return family.maximize(params, stats._replace(counts=counts, exposures=exposures))


@dataclass(frozen=True)
class NormalWishart(Prior):
    """`weights` (k,) rows at `means` (k, d); and `scatter`, shaped like the covariances, from `degrees` (k,) rows."""

    means: Array
    weights: Array
    scatter: Array
    degrees: Array
    covariances_first: bool = False
    """Whether the rows' scatter is taken about the means that the step began with, as in hmmlearn's GMMHMM."""

    @property
    def exact(self) -> bool:  # type: ignore[override]
        return not (self.covariances_first and self.weights.any())

    def maximize(self, family: Any, params: Any, stats: Moments) -> Any:
        if (longer := self.repeated(len(params.means))) is not self:
            return longer.maximize(family, params, stats)
        counts = stats.masses + self.degrees
        at_means = self._moments(self.means - params.means, with_deviations=True)
        both = Moments(stats.masses + self.weights, stats.sums + at_means)
        means, covariances = family.update_ellipsoids(params, both, counts)
        if self.covariances_first:
            sums = stats.sums + self._moments(self.means - means, with_deviations=False)
            self._deviations_in(sums)[:] = 0
            covariances = family.update_ellipsoids(params, Moments(stats.masses, sums), counts)[1]
        return family.Params(means, covariances)

    def _moments(self, gaps: Array, with_deviations: bool) -> Array:
        """The imagined rows, laid out as `Moments.sums`."""
        deviations = self.weights[:, None] * gaps
        if self.scatter.ndim == 2:
            parts = deviations[:, None] * with_deviations, (self.scatter + deviations * gaps)[:, None]
        else:
            parts = self.scatter + deviations[:, :, None] * gaps[:, None], deviations[:, None] * with_deviations
        return np.concatenate(parts, axis=1).reshape(-1, gaps.shape[1])

    def _deviations_in(self, sums: Array) -> Array:
        d = self.means.shape[1]
        return sums[::2] if self.scatter.ndim == 2 else sums[d :: d + 1]

    def log_density(self, family: Any, params: Any) -> Any:
        own = self.repeated(len(params.means))
        gaps, covariances = own.means - params.means, params.covariances
        if covariances.ndim == 2:
            spread = ((own.scatter + own.weights[:, None] * gaps**2) / covariances).sum(1)
            return -0.5 * by_climb(family, spread + own.degrees * np.log(covariances).sum(1))
        scatter = own.scatter + own.weights[:, None, None] * gaps[:, :, None] * gaps[:, None]
        roots, log_determinants, _ = whiten(covariances)
        return -0.5 * by_climb(family, (roots @ scatter * roots).sum((1, 2)) + own.degrees * log_determinants)

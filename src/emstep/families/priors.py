"""Conjugate priors, as imagined observations that the M-step adds to the real ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.families.columns import ratio
from emstep.families.ellipsoids import Moments


class Prior:
    """No prior on the emissions."""

    exact = True
    """Whether `maximize` maximises the likelihood times `log_density`."""

    @property
    def flat(self) -> bool:
        return type(self) is Prior

    def maximize(self, family: Any, params: Any, stats: Any) -> Any:
        return family.maximize(params, stats)

    def log_density(self, family: Any, params: Any) -> float:
        return 0.0

    def tells_states_apart(self) -> bool:
        parts = vars(self).values()
        return any(np.ndim(part) and (part != part[0]).any() for part in parts if isinstance(part, np.ndarray))


@dataclass(frozen=True)
class Pseudocounts(Prior):
    """Each category, success and failure is taken to have been seen `amount` more times in each state."""

    amount: Any

    def maximize(self, family: Any, params: Any, stats: Any) -> Any:
        return family.maximize(params, family.with_pseudocounts(params, stats, self.amount))

    def log_density(self, family: Any, params: Any) -> float:
        return family.log_pseudocounts(params, self.amount)


@dataclass(frozen=True)
class SharedGamma(Prior):
    """`events` in `exposure` rows, which the Poisson states divide by their shares of the rows, as in hmmlearn."""

    events: Array
    exposure: Array
    exact = False

    def maximize(self, family: Any, params: Any, stats: Any) -> Any:
        shares = ratio(stats.exposures, stats.exposures.sum(0), stats.exposures)
        counts, exposures = stats.counts + shares * self.events, stats.exposures + shares * self.exposure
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

    def log_density(self, family: Any, params: Any) -> float:
        gaps, covariances = self.means - params.means, params.covariances
        if covariances.ndim == 2:
            spread, log_volumes = (self.scatter + self.weights[:, None] * gaps**2) / covariances, np.log(covariances)
            return -0.5 * float(spread.sum() + self.degrees @ log_volumes.sum(1))
        scatter = self.scatter + self.weights[:, None, None] * gaps[:, :, None] * gaps[:, None]
        spread = np.einsum("kjj->", np.linalg.solve(covariances, scatter))
        return -0.5 * float(spread + self.degrees @ np.linalg.slogdet(covariances)[1])

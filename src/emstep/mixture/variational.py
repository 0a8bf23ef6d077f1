"""Variational EM for a Gaussian mixture under conjugate priors (Bishop 2006, section 10.2).

The posterior of the parameters is known once each component's expected number of rows is, with its mean and
covariance. So the parameters here are a mixture's with those counts in place of the weights, the E-step is a mixture's
with other log weights, and the M-step is the one under `NormalWishart`. The objective is the lower bound on the
evidence, less the terms that scikit-learn leaves out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log, pi
from typing import Any

import numpy as np
from scipy.special import betaln, digamma, gammaln

from emstep.data.dataset import Encoded
from emstep.engine.values import Array, map_leaves
from emstep.families import Family
from emstep.families.ellipsoids import Moments
from emstep.families.priors import NormalWishart
from emstep.latent.model import N_MOVES
from emstep.latent.starts import Start
from emstep.mixture.model import MixtureModel, MixtureParams, MixtureStats

N_DELETIONS = 5  # of a heat's revisions. EM takes hundreds of steps to empty a spare component, and these take none
IN_USE = 0.5  # rows; a component with fewer is as good as empty


@dataclass(frozen=True)
class VariationalPrior:
    stick_breaking: bool
    """A Dirichlet process (Blei & Jordan 2006), or else a Dirichlet distribution."""
    concentration: float
    mean: Array
    mean_precision: float
    degrees_of_freedom: float
    covariance: Array
    """(d, d), or (d,) for a diagonal form."""

    def concentrations(self, counts: Array) -> Any:
        """The posterior of the weights, for (..., k) counts: a Dirichlet's parameters, or each stick's pair."""
        if not self.stick_breaking:
            return self.concentration + counts
        return 1 + counts, self.concentration + counts[..., ::-1].cumsum(-1)[..., ::-1] - counts

    def weights(self, counts: Array) -> Array:
        """Their posterior means, for (k,) counts."""
        if not self.stick_breaking:
            return self.concentrations(counts) / self.concentrations(counts).sum()
        taken, left = self.concentrations(counts)
        pieces = taken / left * np.cumprod(left / (taken + left))
        return pieces / pieces.sum()

    def terms(self, counts: Array, tied: bool) -> tuple[Array, Array]:
        """For (climbs, k) counts: the E-step's log weights, and the part of each climb's bound that the counts settle.

        The log weights hold all by which an expected log density differs from that at the expected precision.
        """
        if self.stick_breaking:
            taken, left = self.concentrations(counts)
            whole = digamma(taken + left)
            log_left = digamma(left) - whole
            log_weights, bound = digamma(taken) - whole + log_left.cumsum(1) - log_left, betaln(taken, left).sum(1)
        else:
            own = self.concentrations(counts)
            log_weights = digamma(own) - digamma(own.sum(1, keepdims=True))
            bound = gammaln(own).sum(1) - gammaln(own.sum(1))
        d, precisions, degrees = len(self.mean), self.mean_precision + counts, self.degrees(counts, tied)
        halves, scale = (degrees[:, :, None] - np.arange(d)) / 2, d * np.log(2 / degrees)
        excess = digamma(halves).sum(2) + scale  # of the expected log determinant over that of the expected precision
        of_means = d * (1 - np.log(precisions) - self.mean_precision / precisions)
        of_precisions = (
            degrees * (scale + d) + 2 * gammaln(halves).sum(2) + (self.degrees_of_freedom - degrees) * excess
        )
        bound += ((of_means + of_precisions) / 2 - counts * log_weights).sum(1)
        return log_weights + (excess - d / precisions) / 2, bound

    def degrees(self, counts: Array, tied: bool) -> Array:
        return self.degrees_of_freedom + (np.broadcast_to(counts.mean(-1)[..., None], counts.shape) if tied else counts)


class VariationalMixture(MixtureModel):
    """`ridge` is added to the variances of each component's rows, as scikit-learn's `reg_covar` is."""

    def __init__(
        self, family: Family, k: int, n_rows: float, prior: VariationalPrior, ridge: float, start_kind: str
    ) -> None:
        super().__init__(family, k, n_rows, start_kind=start_kind)
        self.prior, self.ridge, self.tied = prior, ridge, family.options()["covariance"] == "tied"
        each: Any = (prior.mean, prior.mean_precision, prior.covariance, prior.degrees_of_freedom)
        self.normal_prior = NormalWishart(*map_leaves(lambda part: np.repeat([part], k, 0).astype(float), each))
        self._latest: tuple[Any, ...] = (None,)

    def _terms(self, counts: Array) -> tuple[Array, Array]:
        """Kept for `log_prior`, which comes after `prepare`. A leap may overshoot zero."""
        if (latest := self._latest)[0] is not counts:
            latest = self._latest = counts, *self.prior.terms(np.maximum(counts, 0).reshape(-1, self.k), self.tied)
        return latest[1:]

    def prepare(self, params: MixtureParams) -> tuple[Array, Any]:
        return self._terms(params.weights)[0].ravel(), self.family.prepare(params.components)

    def log_prior(self, params: MixtureParams) -> Any:
        constant = self.n_rows * self.family.n_columns * log(2 * pi) / 2
        return self._terms(params.weights)[1] + self.normal_prior.log_density(self.family, params.components) + constant

    def maximize(self, params: MixtureParams, stats: MixtureStats) -> MixtureParams:
        masses, sums = stats.components
        if self.ridge:
            d = sums.shape[1]
            diagonal = np.eye(d + 1, d) if params.components[1].ndim == 3 else np.outer([0, 1], np.ones(d))
            sums = sums + np.kron(self.ridge * masses[:, None], diagonal)
        components = self.normal_prior.maximize(self.family, params.components, Moments(masses, sums))
        return MixtureParams(stats.counts, components)

    def slack(self, params: MixtureParams) -> float:
        return np.inf if self.ridge else super().slack(params)

    def units(self, params: MixtureParams) -> MixtureParams:
        return MixtureParams(np.full(len(params.weights), self.n_rows), self.family.units(params.components))

    def project(self, params: MixtureParams, plain: MixtureParams) -> None:
        """Not offered, since `gradient` leaves the priors out."""

    def collapsed(self, params: MixtureParams, stats: MixtureStats) -> list[str | None]:
        """Never: the prior keeps every covariance finite, and components are meant to empty."""
        return [None] * (len(params.weights) // self.k)

    def arrange(self, params: MixtureParams) -> MixtureParams:
        """The order of the sticks is part of the fit."""
        return params if self.prior.stick_breaking else super().arrange(params)

    def starts(self, rows: Encoded, rng: np.random.Generator) -> Iterator[MixtureParams]:
        return map(self._largest_first, self.starter(rows, rng).starts(self.start_kind, self.n_opening(rows)))

    def revisions(self, params: MixtureParams, rows: Encoded, rng: np.random.Generator) -> Iterator[MixtureParams]:
        """The same fit with its sticks in order, the fit without one or more components, and a mixture's revisions."""
        if self.k == 1:
            return
        starter, shares = self.starter(rows, rng), np.maximum(params.weights, 0) / self.n_rows
        yield self._largest_first((shares, params.components))
        in_use = np.flatnonzero(params.weights > IN_USE)
        fewer = []
        for turn in range(min(N_DELETIONS, len(in_use)) if len(in_use) > 1 else 0):
            order = in_use[np.argsort(shares[in_use] * np.exp(rng.normal(0, 0.5, len(in_use))))]
            deleted = order[: len(in_use) // 2] if turn == N_DELETIONS - 1 else order[turn : turn + 1]
            fewer.append((np.where(np.isin(np.arange(self.k), deleted), 0, shares), params.components))
        if fewer:
            tiles = starter.membership_tiles(fewer)[0]
            yield from map(self._largest_first, starter.from_tiles(tiles.reshape(len(tiles), -1, tiles.shape[3])))
        moves = starter.revisions(shares, params.components, N_MOVES - N_DELETIONS)
        yield from map(self._largest_first, moves)

    def _largest_first(self, start: Start) -> MixtureParams:
        order = np.argsort(-start[0], kind="stable")
        return MixtureParams(self.n_rows * start[0][order], map_leaves(lambda leaf: leaf[order], start[1]))

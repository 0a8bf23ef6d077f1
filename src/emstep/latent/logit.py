"""Weights or transitions that are a multinomial logit of covariates."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from emstep.diagnostics import Doubt
from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.families.design import Design, newton_step
from emstep.families.parameters import read_array
from emstep.latent.fitting import default_tol
from emstep.latent.prior import Probabilities

LOG_ODDS = "log_odds"
LEAST_LOG = -230.0  # of a probability: never zero, so that no row is impossible and no product underflows
LEAST_START = 1e-6  # of a probability in a start, since Newton's steps leave a far smaller one slowly
# Along a direction in which the likelihood rises without end, the information is about the gain that a fit leaves.
NO_INFORMATION = 1e-4, 0.05  # for small and for large data; more would take weak effects for infinite ones


class Separation(Doubt):
    """Some log odds have no finite estimate."""


SEPARATION = Separation(
    "Separation: at some values of the covariates an outcome never occurs, so its log odds have no finite estimate. "
    "The probabilities are sound, but the largest coefficients only say which way they point."
)


class LogitStats(NamedTuple):
    """For each set of k probabilities, by its k x terms standardised coefficients."""

    score: Array
    information: Array


@dataclass(frozen=True, eq=False)
class Logit:
    """A prior with the methods of `Probabilities`, whose value has a last axis for the `design`'s terms.

    Coefficients are in the covariates' own units. Those of the baseline are zero: the first label of a single set, or
    staying in the same state.

    >>> logit = Logit((2,), Design(["age"]))
    >>> logit.probabilities(np.array([[0.0, 0.0], [-4.0, 0.1]]), logit.terms(np.array([[40.0]]))).ravel().tolist()
    [0.5, 0.5]
    """

    shape: tuple[int, ...]
    design: Design
    given: Array | None = None
    held: bool = False
    diverging: Array | None = None
    """Which coefficients have no finite estimate, if `judged` found any."""
    name = LOG_ODDS
    flat = True

    @property
    def n_parameters(self) -> int:
        return 0 if self.held else (prod(self.shape) - prod(self.shape[:-1])) * len(self.design.terms)

    @cached_property
    def _baseline(self) -> Array:
        """Of `shape` with one more axis."""
        return np.eye(self.shape[-1], dtype=bool)[slice(None) if len(self.shape) == 2 else 0, :, None]

    def _from_baseline(self, value: Array) -> Array:
        each = value.reshape(-1, *self.shape, value.shape[-1])
        return (each - (each * self._baseline).sum(-2, keepdims=True)).reshape(value.shape)

    def guided(self, start: Any, held: bool) -> Self:
        return replace(self, given=None if start is None else self.read(start), held=held)

    def read(self, value: Any) -> Array:
        return self._from_baseline(read_array(self.name, value, (*self.shape, len(self.design.terms))))

    def starting_at(self, probabilities: Array) -> Array:
        if self.given is not None:
            return self.given
        value = np.zeros((*self.shape, len(self.design.terms)))
        value[..., 0] = np.log(np.maximum(probabilities, LEAST_START))
        return self._from_baseline(value)

    def terms(self, covariates: Array, needed: Array | None = None) -> Array:
        """(terms, n), standardised, from (n, columns) covariates."""
        return np.ascontiguousarray(self.design.matrix(covariates, needed).T)

    def log_probabilities(self, value: Array, terms: Array) -> tuple[Array, Array]:
        """(sets, k, n) logs, and the probabilities themselves."""
        logs = self.design.to_standard(value.reshape(-1, len(terms))) @ terms
        logs = logs.reshape(-1, self.shape[-1], terms.shape[1])
        logs -= logs.max(1, keepdims=True)
        probabilities = np.exp(np.maximum(logs, LEAST_LOG, out=logs))
        totals = probabilities.sum(1, keepdims=True)
        probabilities /= totals
        logs -= np.log(totals)
        return logs, probabilities

    def probabilities(self, value: Array, terms: Array) -> Array:
        return self.log_probabilities(value, terms)[1]

    def statistics(self, terms: Array, probabilities: Array, counts: Array) -> LogitStats:
        """From the (sets, k, n) probabilities and the expected draws of each label at each row."""
        (n_sets, k, n), q = probabilities.shape, len(terms)
        draws = counts.sum(1, keepdims=True)
        score = (counts - draws * probabilities).reshape(-1, n) @ terms.T
        scaled = terms * (roots := np.sqrt(draws))
        spread = (probabilities[:, :, None] * scaled[:, None]).reshape(n_sets, k * q, n)
        information = -(spread @ spread.transpose(0, 2, 1))
        own = spread @ (terms * roots).transpose(0, 2, 1)
        np.einsum("scicj->scij", information.reshape(n_sets, k, q, k, q))[:] += own.reshape(n_sets, k, q, q)
        return LogitStats(score.reshape(n_sets, k * q), information)

    def _anchored(self, information: Array) -> Array:
        """Adding one vector to all k labels' coefficients changes nothing, so that direction is given a curvature."""
        k, sizes = self.shape[-1], np.einsum("sjj->s", information) / information.shape[1]
        return information + (1 + sizes[:, None, None]) * np.tile(np.eye(len(self.design.terms)), (k, k))

    def maximize(self, value: Array, stats: LogitStats) -> Array:
        """One safe Newton step, which makes this a generalised EM with the same limit and rate (Lange 1995)."""
        if self.held:
            return value
        reach = np.tile(self.design.reach, self.shape[-1])
        step = newton_step(stats.score, self._anchored(stats.information), reach)
        return value + self._from_baseline(self.design.to_user(step.reshape(value.shape)))

    def project(self, value: Array, plain: Array) -> Array:
        return plain if self.held else self._from_baseline(value)

    def log_density(self, value: Array) -> float:
        return 0.0

    def gradient(self, value: Array, stats: LogitStats) -> Array:
        by_user = self.design.user_gradient(stats.score.reshape(-1, *self.shape, value.shape[-1]))
        return (by_user * ~self._baseline).reshape(value.shape)

    def units(self, value: Array) -> Array:
        return np.broadcast_to(4 * self.design.units(), value.shape)  # a probability moves a quarter as far

    def chart(self, value: Array) -> Chart:
        if self.held:
            return charts.held(value)
        if self.diverging is not None:
            return charts.free(value, self.design.units(), self.diverging | self._baseline)._replace(
                boundary=self.diverging.ravel()
            )
        free = ~self._baseline[..., 0]
        chart = self.design.chart(value[free])

        def move(step: Array) -> Array:
            moved = value.copy()
            moved[free] = chart.move(step)
            return moved

        return Chart(chart.size, move, np.zeros(value.size, bool))

    def reordered(self, value: Array, order: Array) -> Array:
        return self._from_baseline(Probabilities(self.name, self.shape).reordered(value, order))

    def tells_labels_apart(self) -> bool:
        return self.given is not None and bool(self.given.any())

    def judged(self, value: Array, covariates: Array, draws: Any) -> Self:
        """Knowing which coefficients diverge. Each of the (n, columns) covariates' rows has `draws` from each set."""
        terms = self.terms(covariates, np.zeros(len(covariates), bool))
        probabilities = self.probabilities(value, terms)
        information = self.statistics(terms, probabilities, probabilities * draws).information
        free = np.broadcast_to(~self._baseline, value.shape).reshape(len(information), -1)
        diverging = np.zeros(free.shape, bool)
        for own, kept, marks in zip(information, free, diverging, strict=True):
            amounts, directions = np.linalg.eigh(own[np.ix_(kept, kept)])
            for flat in directions.T[amounts < np.clip(1e3 * default_tol(len(covariates)), *NO_INFORMATION)]:
                moves = np.abs(self.design.to_user(flat.reshape(-1, len(terms))) / self.design.units()).ravel()
                marks[kept] |= moves > 0.1 * moves.max()
        return replace(self, diverging=diverging.reshape(value.shape)) if diverging.any() and not self.held else self


class Averages(Probabilities):
    """What a `Logit` comes to over all the rows. They are kept for people to read, and no likelihood uses them."""

    @property
    def n_parameters(self) -> int:
        return 0

    def project(self, value: Array, plain: Array) -> Array:
        return plain

    def gradient(self, value: Array, counts: Array) -> Array:
        return np.zeros(value.shape)

    def chart(self, value: Array) -> Chart:
        return charts.held(value)

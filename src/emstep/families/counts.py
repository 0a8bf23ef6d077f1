"""Poisson, binomial and Bernoulli columns, independent within a component.

Their log densities are linear in the count and in an exposure: successes x log p + failures x log(1 - p), or
count x log(rate) - present x rate. So one product over tiles gives the densities, and one gives the statistics.
"""

from math import lgamma
from typing import Any, NamedTuple

import numpy as np
import scipy

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import BadCell, InputError, InvalidParameters
from emstep.families.family import (
    NEGLIGIBLE_COUNT,
    Collect,
    Family,
    Lines,
    column_moments,
    ratio,
    read_array,
    refuse_cells,
    short_of_zero,
    standardized,
    table_lines,
)
from emstep.kernels.tiles import add_products, column_totals, empty_tiles, to_tiles, weighted_sums

LARGEST_COUNT = 1e15
LOG_ZERO = -1e280  # finite, so that a zero count times it is zero
LOG_FACTORIALS = np.array([lgamma(count + 1) for count in range(1024)])


class CountCells(NamedTuple):
    counts: Array
    """Tiles, zero where missing."""
    exposures: Array | float
    """Tiles of trials (1 for Poisson), zero where missing; or one number if that is every cell's."""
    constants: Array | float
    """(groups, 1, 8): the terms of each row's log density that involve no parameter."""


class CountStats(NamedTuple):
    counts: Array
    exposures: Array


class PoissonParams(NamedTuple):
    rates: Array


class BinomialParams(NamedTuple):
    probabilities: Array


def refuse_non_counts(values: Array) -> None:
    bad = (values < 0) | (values > LARGEST_COUNT) | (np.floor(values) < values)
    refuse_cells(bad, values, "is not a count (a whole number from 0 to 1e15)")


def read_trials(trials: float | None) -> int | None:
    if trials is not None and not (1 <= trials <= LARGEST_COUNT and trials == int(trials)):
        raise InputError(f"trials must be a whole number, 1 or more, not {trials!r}")
    return None if trials is None else int(trials)


def log_factorial(counts: Array) -> Array:
    return (
        LOG_FACTORIALS[counts.astype(np.intp)]
        if counts.max() < len(LOG_FACTORIALS)
        else scipy.special.gammaln(counts + 1)
    )


def _log(values: Array) -> Array:
    return np.log(values, out=np.full(values.shape, LOG_ZERO), where=values > 0)


def _count_tiles(values: Array, exposures: Array | float) -> tuple[Array, Array | float]:
    counts = to_tiles(values)
    if np.isnan(counts.max()) or isinstance(exposures, np.ndarray):
        missing = np.isnan(counts)
        counts[missing] = 0
        return counts, np.where(missing, 0.0, exposures)
    return counts, exposures


def _evaluate(cells: CountCells, by_count: Array, by_exposure: Array) -> tuple[Array, Collect]:
    counts, exposures, constants = cells
    log_densities = empty_tiles(len(counts), len(by_count))
    if isinstance(exposures, float):
        np.add(constants, exposures * by_exposure.sum(1)[:, None], out=log_densities)
    else:
        log_densities[:] = constants
        add_products(exposures, by_exposure, log_densities)
    add_products(counts, by_count, log_densities)
    if by_count.min() <= LOG_ZERO:
        log_densities[log_densities <= LOG_ZERO / 2] = -np.inf

    def collect(weights: Array) -> CountStats:
        sums = weighted_sums(weights, counts)
        if isinstance(exposures, float):
            return CountStats(sums, (exposures * column_totals(weights))[:, None].repeat(sums.shape[1], 1))
        return CountStats(sums, weighted_sums(weights, exposures))

    return log_densities, collect


class Poisson(Family):
    name = "poisson"
    Params = PoissonParams

    def check(self, values: Array) -> None:
        refuse_non_counts(values)

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        self.overall = column_moments(sample, sample_weights)[0]

    def encode(self, values: Array) -> CountCells:
        self.check(values)
        counts, exposures = _count_tiles(values, 1.0)
        return CountCells(counts, exposures, -log_factorial(counts).sum(1, keepdims=True))

    def embed(self, values: Array) -> Array:
        return standardized(np.sqrt(values))

    def pooled(self, k: int) -> Any:
        return PoissonParams(self.overall[None].repeat(k, 0))

    def prepare(self, params: Any) -> Any:
        if not params.rates.min() >= 0:
            raise InvalidParameters("rates must not be negative")
        return _log(params.rates), -params.rates

    def evaluate(self, prepared: Any, cells: CountCells) -> tuple[Array, Collect]:
        return _evaluate(cells, *prepared)

    def maximize(self, params: Any, stats: Any) -> Any:
        return self.hold_fixed(params, PoissonParams(ratio(stats.counts, stats.exposures, params.rates)))

    def project(self, params: Any, plain: Any) -> Any:
        return PoissonParams(short_of_zero(params.rates, plain.rates))

    def slack(self, params: Any) -> float:
        return 1e-13 * float(params.rates.max(0).sum())  # count x log(rate) cancels against log(count!)

    def units(self, params: Any) -> Any:
        return PoissonParams(np.sqrt(params.rates + 0.1))

    def sizes(self, k: int) -> list[int]:
        return [k * self.n_columns]

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        rates = params.rates
        return [charts.free(rates, np.minimum(rates, np.sqrt(rates)), rates * counts[:, None] < NEGLIGIBLE_COUNT)]

    def gradient(self, params: Any, stats: Any) -> Any:
        return PoissonParams(ratio(stats.counts, params.rates, stats.exposures) - stats.exposures)

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(params.rates[components])

    def read(self, name: str, value: Any, k: int) -> Array:
        return read_array(name, value, (k, self.n_columns), 0, LARGEST_COUNT)

    def table(self, params: Any, columns: list[str]) -> Lines:
        return table_lines(columns, rate=params.rates)


class Binomial(Family):
    """Successes out of `trials`. If that is None, the table's last column holds each row's number of trials."""

    name = "binomial"
    Params = BinomialParams

    def __init__(self, trials: float | None = None) -> None:
        self.trials = read_trials(trials)

    @property
    def n_outcomes(self) -> int:
        return self.n_columns - (self.trials is None)

    def options(self) -> dict[str, Any]:
        return {"trials": self.trials}

    def _separate(self, values: Array) -> tuple[Array, Any]:
        return (values[:, :-1], values[:, -1:]) if self.trials is None else (values, float(self.trials))

    def check(self, values: Array) -> None:
        if not self.n_outcomes:
            raise InputError("a binomial family needs a number of trials, or a last column that holds them")
        refuse_non_counts(values)
        successes, trials = self._separate(values)
        refuse_cells(successes > trials, values, "is more than the number of trials")
        if self.trials is None and (unknown := np.isnan(trials[:, 0]) & ~np.isnan(successes).all(1)).any():
            raise BadCell(unknown.argmax(), self.n_outcomes, "the number of trials is missing")

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        successes, trials = self._separate(sample)
        self.most_trials = float(np.fmax.reduce(self._separate(values)[1], axis=None))
        exposures = sample_weights @ np.where(np.isnan(successes), 0, trials)
        self.overall = np.clip(ratio(sample_weights @ np.nan_to_num(successes), exposures, exposures), 1e-9, 1 - 1e-9)

    def encode(self, values: Array) -> CountCells:
        self.check(values)
        successes, trials = self._separate(values)
        counts, exposures = _count_tiles(successes, to_tiles(trials) if self.trials is None else trials)
        if self.trials == 1:
            return CountCells(counts, exposures, 0.0)
        ways = log_factorial(np.asarray(exposures)) - log_factorial(counts) - log_factorial(exposures - counts)
        return CountCells(counts, exposures, ways.sum(1, keepdims=True))

    def embed(self, values: Array) -> Array:
        successes, trials = self._separate(values)
        return standardized(successes / np.maximum(trials, 1))

    def pooled(self, k: int) -> Any:
        return BinomialParams(self.overall[None].repeat(k, 0))

    def prepare(self, params: Any) -> Any:
        p = params.probabilities
        if not (p.min() >= 0 and p.max() <= 1):
            raise InvalidParameters("probabilities must lie between 0 and 1")
        certain = p == 1
        log_failure = np.log1p(-np.where(certain, 0, p))
        return _log(p) - log_failure, log_failure, certain.astype(float) if certain.any() else None

    def evaluate(self, prepared: Any, cells: CountCells) -> tuple[Array, Collect]:
        log_odds, log_failure, certain = prepared
        log_densities, collect = _evaluate(cells, log_odds, log_failure)
        if certain is not None:  # infinite odds have no place in the product, so failures are ruled out apart from it
            failures = np.zeros_like(log_densities)
            add_products(cells.exposures - cells.counts, certain, failures)
            log_densities[failures > 0] = -np.inf
        return log_densities, collect

    def maximize(self, params: Any, stats: Any) -> Any:
        # Rounding must not make an outcome certain, which no later step could undo.
        highest = np.where(params.probabilities == 1, 1, 1 - 1e-15)
        updated = np.minimum(ratio(stats.counts, stats.exposures, params.probabilities), highest)
        return self.hold_fixed(params, BinomialParams(updated))

    def project(self, params: Any, plain: Any) -> Any:
        p, anchor = params.probabilities, plain.probabilities
        return BinomialParams(np.minimum(short_of_zero(p, anchor), np.maximum(anchor, 1 - 1e-15 - 0.1 * (1 - anchor))))

    def slack(self, params: Any) -> float:
        return 1e-13 * self.most_trials * self.n_outcomes

    def sizes(self, k: int) -> list[int]:
        return [k * self.n_outcomes]

    def n_distinguishable(self) -> float:
        return (self.most_trials + 1) ** self.n_outcomes - 1 if self.n_outcomes < 20 else np.inf

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        room = np.minimum(params.probabilities, 1 - params.probabilities)
        return [charts.free(params.probabilities, room, room * counts[:, None] * self.most_trials < NEGLIGIBLE_COUNT)]

    def gradient(self, params: Any, stats: Any) -> Any:
        p = params.probabilities
        return BinomialParams(ratio(stats.counts - p * stats.exposures, p * (1 - p), np.zeros_like(p)))

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        if self.trials is None:
            raise InputError("sampling needs a fixed number of trials")
        return rng.binomial(self.trials, params.probabilities[components])

    def read(self, name: str, value: Any, k: int) -> Array:
        return read_array(name, value, (k, self.n_outcomes), 0, 1)

    def table(self, params: Any, columns: list[str]) -> Lines:
        return table_lines(columns, probability=params.probabilities)


class Bernoulli(Binomial):
    """Yes/no columns, as 1 and 0."""

    name = "bernoulli"

    def __init__(self) -> None:
        super().__init__(trials=1)

    def options(self) -> dict[str, Any]:
        return {}

    def check(self, values: Array) -> None:
        refuse_cells((values != 0) & (values != 1) & ~np.isnan(values), values, "is neither 0 nor 1")

"""Rows of counts that divide a number of trials among the columns."""

from typing import Any, NamedTuple

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import BadCell, InputError
from emstep.families.counts import Poisson, PoissonParams, log_factorial, read_trials, refuse_non_counts
from emstep.families.family import (
    NEGLIGIBLE_COUNT,
    Collect,
    Family,
    Lines,
    ratio,
    read_probabilities,
    short_of_zero,
    standardized,
    table_lines,
)
from emstep.kernels.tiles import to_tiles

POISSON = Poisson()


class MultinomialParams(NamedTuple):
    probabilities: Array


class Multinomial(Family):
    """A row's number of trials is its total. `trials`, if given, is checked against it, and lets `sample` work.

    The density is that of independent Poisson counts with the probabilities as rates, times e x trials!.
    """

    name = "multinomial"
    Params = MultinomialParams

    def __init__(self, trials: int | None = None) -> None:
        self.trials = read_trials(trials)

    def options(self) -> dict[str, Any]:
        return {"trials": self.trials}

    def check(self, values: Array) -> None:
        refuse_non_counts(values)
        totals = values @ np.ones(values.shape[1])
        if np.isnan(totals).any():
            missing = np.isnan(values)
            if (partial := missing & ~missing.all(1, keepdims=True)).any():
                row, column = np.argwhere(partial)[0]
                raise BadCell(row, column, "is missing, but a multinomial row must be whole or wholly missing")
        if self.trials is not None and (wrong := np.abs(totals - self.trials) > 0).any():
            problem = f"the row's counts add up to {totals[wrong.argmax()]:.0f}, not to {self.trials} trials"
            raise BadCell(wrong.argmax(), 0, problem)

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        totals = sample_weights @ np.nan_to_num(sample) + 0.1 * sample_weights.mean()
        self.overall, self.most_trials = totals / totals.sum(), float(np.nansum(sample, axis=1).max())

    def encode(self, values: Array) -> Any:
        self.check(values)
        cells, totals = POISSON.encode(values), to_tiles((values @ np.ones(values.shape[1]))[:, None])
        ways = log_factorial(np.nan_to_num(totals)) + ~np.isnan(totals)
        return cells._replace(constants=cells.constants + ways)

    def embed(self, values: Array) -> Array:
        return standardized(np.sqrt(values / np.maximum(values.sum(1, keepdims=True), 1)))

    def pooled(self, k: int) -> Any:
        return MultinomialParams(self.overall[None].repeat(k, 0))

    def prepare(self, params: Any) -> Any:
        return POISSON.prepare(PoissonParams(params.probabilities))

    def evaluate(self, prepared: Any, cells: Any) -> tuple[Array, Collect]:
        log_densities, collect = POISSON.evaluate(prepared, cells)
        return log_densities, lambda weights: collect(weights).counts

    def maximize(self, params: Any, stats: Array) -> Any:
        updated = ratio(stats, stats.sum(1, keepdims=True), params.probabilities)
        return self.hold_fixed(params, MultinomialParams(updated))

    def project(self, params: Any, plain: Any) -> Any:
        p = short_of_zero(params.probabilities, plain.probabilities)
        return self.hold_fixed(plain, MultinomialParams(p / p.sum(1, keepdims=True)))

    def slack(self, params: Any) -> float:
        return 1e-13 * self.most_trials

    def sizes(self, k: int) -> list[int]:
        return [k * (self.n_columns - 1)]

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        n_trials = np.maximum(counts[:, None] * self.most_trials, 1e-300)
        return [charts.simplex(params.probabilities, NEGLIGIBLE_COUNT / n_trials)]

    def gradient(self, params: Any, stats: Array) -> Any:
        return MultinomialParams(ratio(stats, params.probabilities, np.zeros_like(stats)))

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        if self.trials is None:
            raise InputError("sampling needs a fixed number of trials")
        return rng.multinomial(self.trials, params.probabilities[components])

    def read(self, name: str, value: Any, k: int) -> Array:
        return read_probabilities(name, value, (k, self.n_columns))

    def table(self, params: Any, columns: list[str]) -> Lines:
        return table_lines(columns, probability=params.probabilities)

"""Rows of counts that divide a number of trials among the columns."""

from typing import Any

import numpy as np

from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import BadCell, InputError
from emstep.families.columns import Marginal, ratio, standardized
from emstep.families.counts import CountCells, count_tiles, evaluate_counts, finite_log, log_factorial, read_trials
from emstep.families.family import Collect
from emstep.families.parameters import Shares, log_dirichlet
from emstep.families.support import COUNTS
from emstep.families.tiled import TiledFamily


class Multinomial(TiledFamily):
    """A row's number of trials is its total. `trials`, if given, is checked against it, and lets `sample` work.

    The parameter is `probabilities`, (k, columns), whose rows sum to 1.

    >>> from emstep import Mixture
    >>> Mixture(Multinomial()).fit([[3, 1], [5, 1]]).probabilities_
    array([[0.8, 0.2]])
    """

    support = COUNTS
    parameters = {"probabilities": Shares("probability")}
    takes_missing = False

    def __init__(self, trials: int | None = None) -> None:
        self.trials = read_trials(trials)

    def check(self, values: Array) -> None:
        super().check(values)
        totals = values @ np.ones(values.shape[1])
        if self.trials is not None and (wrong := np.abs(totals - self.trials) > 0).any():
            problem = f"the row's counts add up to {totals[wrong.argmax()]:.0f}, not to {self.trials} trials"
            raise BadCell(wrong.argmax(), 0, problem)

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        totals = sample_weights @ np.nan_to_num(sample) + 0.1 * sample_weights.mean()
        self.overall, self.most_trials = self.Params(totals[None] / totals.sum()), float(np.nansum(sample, 1).max())

    def encode(self, values: Array) -> CountCells:
        self.check(values)
        counts = count_tiles(values, 0.0)[0]
        ways = log_factorial(counts.sum(1, keepdims=True)) - log_factorial(counts).sum(1, keepdims=True)
        return CountCells(counts, 0.0, ways)

    def embed(self, values: Array) -> Array:
        return standardized(np.sqrt(values / np.maximum(values.sum(1, keepdims=True), 1)))

    def prepare(self, params: Any) -> Any:
        params = self.validated(params)
        return finite_log(params.probabilities), params.probabilities

    def evaluate(self, prepared: Any, cells: CountCells) -> tuple[Array, Collect]:
        log_densities, collect = evaluate_counts(cells, *prepared)
        return log_densities, lambda weights: collect(weights).counts

    def estimate(self, params: Any, stats: Array) -> Any:
        return self.Params(ratio(stats, stats.sum(1, keepdims=True), params.probabilities))

    def gradient(self, params: Any, stats: Array) -> Any:
        return self.Params(ratio(stats, params.probabilities, np.zeros_like(stats)))

    def with_pseudocounts(self, params: Any, stats: Array, amount: Any) -> Array:
        return stats + amount * (params.probabilities > 0)

    def log_pseudocounts(self, params: Any, amount: Any) -> Array:
        return log_dirichlet(amount, params.probabilities)

    def slack(self, params: Any) -> float:
        return 1e-13 * self.most_trials

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        return super().charts(params, counts * self.most_trials)

    def cdf(self, params: Any, x: Array) -> Array:
        return np.full(x.shape, np.nan)  # the cells are tied by their total

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        if self.trials is None:
            raise InputError("sampling needs a fixed number of trials")
        return rng.multinomial(self.trials, params.probabilities[components])

    def marginals(self, params: Any, columns: list[str], rows: Array | None = None) -> list[Marginal]:
        return [Marginal.of_outcome(name, j, params.probabilities[:, j]) for j, name in enumerate(columns)]

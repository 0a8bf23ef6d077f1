"""Successes out of a number of trials."""

from functools import partial
from typing import Any

import numpy as np
import scipy

from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import BadCell, InputError
from emstep.families.columns import Marginal, ratio, standardized
from emstep.families.counts import CountCells, count_tiles, evaluate_counts, finite_log, log_factorial, read_trials
from emstep.families.family import Collect
from emstep.families.links import LOGIT, CollectScores, Scores
from emstep.families.parameters import NEARLY_CERTAIN, Probability, log_dirichlet
from emstep.families.support import COUNTS, refuse_cells
from emstep.families.tiled import TiledFamily
from emstep.kernels.tiles import add_products, to_tiles


class Binomial(TiledFamily):
    """Successes out of `trials`. If that is None, the table's last column holds each row's number of trials.

    Columns are independent within a component. The parameter is `probabilities`, (k, columns).

    >>> from emstep import Mixture
    >>> Mixture(Binomial(10)).fit([[5], [9], [4]]).probabilities_
    array([[0.6]])
    """

    support = COUNTS
    parameters = {"probabilities": Probability("probability")}
    needs_trials = True
    link = LOGIT

    def __init__(self, trials: float | None = None) -> None:
        self.trials = read_trials(trials)

    @property
    def n_outcomes(self) -> int:
        return self.n_columns - (self.trials is None)

    def _separate(self, values: Array) -> tuple[Array, Any]:
        return (values[:, :-1], values[:, -1:]) if self.trials is None else (values, float(self.trials))

    def check(self, values: Array) -> None:
        if not self.n_outcomes:
            raise InputError("a binomial family needs a number of trials, or a last column that holds them")
        super().check(values)
        successes, trials = self._separate(values)
        refuse_cells(successes > trials, values, "is more than the number of trials")
        if self.trials is None and (unknown := np.isnan(trials[:, 0]) & ~np.isnan(successes).all(1)).any():
            raise BadCell(unknown.argmax(), self.n_outcomes, "the number of trials is missing")

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        successes, trials = self._separate(sample)
        self.most_trials = float(np.fmax.reduce(self._separate(values)[1], axis=None))
        exposures = sample_weights @ np.where(np.isnan(successes), 0, trials)
        overall = ratio(sample_weights @ np.nan_to_num(successes), exposures, exposures)
        self.overall = self.Params(np.clip(overall, 1e-9, 1 - 1e-9)[None])

    def encode(self, values: Array) -> CountCells:
        self.check(values)
        successes, trials = self._separate(values)
        counts, exposures = count_tiles(successes, to_tiles(trials) if self.trials is None else trials)
        if self.trials == 1:
            return CountCells(counts, exposures, 0.0)
        ways = log_factorial(np.asarray(exposures)) - log_factorial(counts) - log_factorial(exposures - counts)
        return CountCells(counts, exposures, ways.sum(1, keepdims=True))

    def embed(self, values: Array) -> Array:
        successes, trials = self._separate(values)
        return standardized(successes / np.maximum(trials, 1))

    def prepare(self, params: Any) -> Any:
        params = self.validated(params)
        certain = (p := params.probabilities) == 1
        log_failure = np.log1p(-np.where(certain, 0, p))
        return finite_log(p) - log_failure, log_failure, certain.astype(float) if certain.any() else None

    def evaluate(self, prepared: Any, cells: CountCells) -> tuple[Array, Collect]:
        log_odds, log_failure, certain = prepared
        log_densities, collect = evaluate_counts(cells, log_odds, log_failure)
        if certain is not None:  # infinite odds cannot enter the product, so failures are ruled out separately
            failures = np.zeros_like(log_densities)
            add_products(cells.exposures - cells.counts, certain, failures)
            log_densities[failures > 0] = -np.inf
        return log_densities, collect

    def estimate(self, params: Any, stats: Any) -> Any:
        highest = np.maximum(params.probabilities, NEARLY_CERTAIN)
        return self.Params(np.minimum(ratio(stats.counts, stats.exposures, params.probabilities), highest))

    def gradient(self, params: Any, stats: Any) -> Any:
        p = params.probabilities
        return self.Params(ratio(stats.counts - p * stats.exposures, p * (1 - p), np.zeros_like(p)))

    def at_predictors(self, params: Any, predictors: Array, cells: CountCells) -> tuple[Array, CollectScores]:
        (successes, trials), odds = cells.by_component(), np.exp(predictors)
        log_densities = (successes * predictors - trials * np.log1p(odds)).sum(2) + cells.constants

        def scores(weights: Array) -> Scores:
            failure, weights = 1 / (1 + odds), weights[:, :, None]
            slopes = (successes - (trials - successes) * odds) * failure
            return Scores(weights * slopes, weights * trials * odds * failure * failure, None)

        return log_densities, scores

    def residuals(self, values: Array, fitted: Array) -> Array:
        successes, trials = self._separate(values)
        return (successes - trials * fitted) / np.sqrt(trials * fitted * (1 - fitted) + 0.1)

    def observed(self, values: Array) -> tuple[Array, str]:
        successes, trials = self._separate(values)
        return ratio(successes, np.asarray(trials), np.full(successes.shape, np.nan)), "{} (share)"

    def with_pseudocounts(self, params: Any, stats: Any, amount: Any) -> Any:
        successes, failures = amount * (params.probabilities > 0), amount * (params.probabilities < 1)
        return stats._replace(counts=stats.counts + successes, exposures=stats.exposures + successes + failures)

    def log_pseudocounts(self, params: Any, amount: Any) -> Array:
        return log_dirichlet(amount, params.probabilities) + log_dirichlet(amount, 1 - params.probabilities)

    def slack(self, params: Any) -> float:
        return 1e-13 * self.most_trials * self.n_outcomes

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        return super().charts(params, counts * self.most_trials)

    def n_distinguishable(self) -> float:
        return (self.most_trials + 1) ** self.n_outcomes - 1 if self.n_outcomes < 20 else np.inf

    def what_is_identified(self, weights: Array, params: Any) -> str:
        overall = f"the overall success rate ({', '.join(f'{rate:.6g}' for rate in weights @ params.probabilities)})"
        known = super().what_is_identified(weights, params)
        return overall if self.n_distinguishable() == 1 else f"{known}, and so {overall}"

    def cdf(self, params: Any, x: Array) -> Array:
        successes, trials = (x[..., :-1], x[..., -1:]) if self.trials is None else (x, self.trials)
        within = scipy.special.betaincc(successes + 1, trials - successes, params.probabilities)
        return np.where(successes < 0, 0, np.where(successes >= trials, 1, within))

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        if self.trials is None:
            raise InputError("sampling needs a fixed number of trials")
        return rng.binomial(self.trials, params.probabilities[components])

    def marginals(self, params: Any, columns: list[str], rows: Array | None = None) -> list[Marginal]:
        """Counts if all rows have the same number of trials, and otherwise the probabilities."""
        trials = self.trials or 1
        if self.trials is None and rows is not None and np.nanmin(rows[:, -1]) == np.nanmax(rows[:, -1]):
            trials = np.nanmax(rows[:, -1])
        each = list(enumerate(zip(columns, params.probabilities.T, strict=False)))  # trials may be a last column
        if trials <= 1:
            return [Marginal.of_outcome(name, j, p) for j, (name, p) in each]
        return [
            Marginal(name, j, trials * p, trials * p * (1 - p), partial(_masses, trials, p), whole=True)
            for j, (name, p) in each
        ]


def _masses(trials: float, probabilities: Array, x: Array) -> Array:
    single = Binomial(trials).with_columns(1)
    return (x <= trials) * single.column_density(single.Params(probabilities[:, None]), 0, np.minimum(x, trials))

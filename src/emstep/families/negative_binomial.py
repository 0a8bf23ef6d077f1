"""Overdispersed counts: variance = mean + mean^2 / size, columns independent within a component.

The size has no finite sufficient statistic, so the statistics are a weighted histogram of each column's counts.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.families import lookup
from emstep.families.columns import column_moments, ratio, standardized
from emstep.families.counts import LOG_ZERO, finite_log, log_factorial
from emstep.families.family import Collect
from emstep.families.gamma_functions import log_rising
from emstep.families.links import LOG, CollectScores, Link, Scores
from emstep.families.parameters import NEGLIGIBLE_COUNT, MeanCount, Parameter, Positive
from emstep.families.support import COUNTS
from emstep.families.tiled import TiledFamily
from emstep.kernels.tiles import to_tiles

SMALLEST_SIZE, LARGEST_SIZE = 1e-4, 1e5  # the largest is as good as Poisson; beyond it the gamma functions lose digits


class Levels(NamedTuple):
    """The distinct counts of every column, column after column."""

    counts: Array
    columns: Array

    @staticmethod
    def of(values: Array) -> "Levels":
        distinct = [np.unique(column[~np.isnan(column)]).astype(float) for column in values.T]
        return Levels(np.concatenate(distinct), np.arange(len(distinct)).repeat([len(part) for part in distinct]))

    def keys(self) -> Array:
        return self.columns + 1j * self.counts  # complex numbers sort by real part, then imaginary


class NegativeBinomial(TiledFamily):
    """Columns of counts with variance mean + mean^2 / size. The parameters are `means` and `sizes`, (k, columns).

    >>> from emstep import Mixture
    >>> Mixture(NegativeBinomial()).fit([[0], [1], [2], [13]]).means_
    array([[4.]])
    """

    support = COUNTS
    parameters: ClassVar[Mapping[str, Parameter]] = {
        "means": MeanCount("mean"),
        "sizes": Positive("size", SMALLEST_SIZE, LARGEST_SIZE),
    }
    link: Link | None = LOG

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        means, others = column_moments(sample, sample_weights)[0][None], len(self.parameters) - 1
        self.overall = self.Params(means, *[np.full(means.shape, 5.0)] * others)
        self.levels = Levels.of(values)
        self.level_keys = self.levels.keys()
        self.firsts = np.searchsorted(self.levels.columns, np.arange(self.n_columns))

    def encode(self, values: Array) -> tuple[Array, Levels]:
        self.check(values)
        levels = Levels.of(values)
        edges = np.searchsorted(levels.columns, np.arange(self.n_columns + 1))
        places = [
            edges[j] + np.searchsorted(levels.counts[edges[j] : edges[j + 1]], values[:, j])
            for j in range(self.n_columns)
        ]
        return lookup.pad_rows(np.where(np.isnan(values), edges[-1], np.column_stack(places))), levels

    def embed(self, values: Array) -> Array:
        return standardized(np.log1p(values))

    def log_masses(self, params: Any, levels: Levels) -> Array:
        """(k, levels)."""
        (x, columns), (means, sizes) = levels, params[:2]
        by_count, constants = finite_log(means / (means + sizes)), sizes * np.log1p(means / sizes)
        table = log_rising(x, columns, sizes)[0] - log_factorial(x) - constants[:, columns] + x * by_count[:, columns]
        return table if means.min() > 0 else np.where(table < LOG_ZERO / 2, -np.inf, table)

    def evaluate(self, prepared: Any, cells: tuple[Array, Levels]) -> tuple[Array, Collect]:
        table = lookup.as_table(self.log_masses(prepared, cells[1]))
        return lookup.look_up(cells[0], table, len(prepared.means)), partial(self._histogram, *cells)

    def _histogram(self, positions: Array, levels: Levels, weights: Array) -> Array:
        histogram = np.zeros((weights.shape[1], len(self.level_keys)))
        tallies = lookup.tally(positions, weights, len(levels.counts))
        seen = tallies.any(0)  # a count that occurs only in rows of weight zero has no level
        histogram[:, self.level_keys.searchsorted(levels.keys()[seen])] = tallies[:, seen]
        return histogram

    def by_column(self, terms: Array) -> Array:
        """Sums over the levels, which lie along the last axis."""
        return np.add.reduceat(terms, self.firsts, axis=-1)

    def estimate(self, params: Any, stats: Array) -> Any:
        n_cells, totals = self.by_column(stats), self.by_column(stats * self.levels.counts)
        means, sizes = params.means if "means" in self.fixed else ratio(totals, n_cells, params.means), params.sizes

        def expected(sizes: Array) -> tuple[Array, Array, Array]:
            """The part of the expected log-likelihood that depends on the sizes, and its first two derivatives."""
            value, slope, bend = self.by_column(stats * log_rising(*self.levels, sizes))
            both, log_odds = means + sizes, np.log1p(means / sizes)
            surplus = (n_cells * means - totals) / both
            value -= n_cells * sizes * log_odds + totals * np.log(both)
            return value, slope + surplus - n_cells * log_odds, bend + (n_cells * means / sizes - surplus) / both

        if "sizes" not in self.fixed:
            before, slope, bend = expected(sizes)
            step = _size_step(sizes, slope, bend)
            for _ in range(4):  # a short step is safe, and its gain is too small to check
                sizes = _stepped(params.sizes, step)
                if not (long := np.abs(step) > 1e-2).any() or not (worse := long & (expected(sizes)[0] < before)).any():
                    break
                step = np.where(worse, step / 5, step)
        return params._replace(means=means, sizes=sizes)

    def encode_responses(self, values: Array) -> Any:
        return self.encode(values), to_tiles(np.nan_to_num(values))[:, None], to_tiles(~np.isnan(values))[:, None]

    def at_predictors(self, params: Any, predictors: Array, cells: Any) -> tuple[Array, CollectScores]:
        """The rest of the scores is (k, 2, columns): the first two derivatives by the sizes."""
        ((positions, levels), counts, present), sizes = cells, params.sizes[:, :, None]
        rising, log_odds = log_rising(levels.counts, levels.columns, params.sizes), predictors - np.log(sizes)
        odds, trials = np.exp(log_odds), counts + present * sizes
        log_totals = np.log1p(odds)
        log_densities = lookup.look_up(positions, lookup.as_table(rising[0] - log_factorial(levels.counts)), len(sizes))
        log_densities += (counts * log_odds - trials * log_totals).sum(2)

        def scores(weights: Array) -> Scores:
            by_level = lookup.tally(positions, weights, len(levels.counts)) * rising[1:]
            weights, rest = weights[:, :, None], 1 / (1 + odds)
            slopes, shares = weights * (counts - present * sizes * odds) * rest, weights * present * odds * rest
            first = -(weights * present * log_totals).sum((0, 3)) - slopes.sum((0, 3)) / params.sizes
            second = (shares * sizes + slopes * rest).sum((0, 3)) / params.sizes**2
            by_sizes = np.stack([first, second]) + by_level @ (levels.columns[:, None] == np.arange(self.n_columns))
            return Scores(slopes, weights * trials * odds * rest * rest, by_sizes.transpose(1, 0, 2))

        return log_densities, scores

    def maximize_rest(self, params: Any, stats: Array) -> Any:
        sizes = _stepped(params.sizes, _size_step(params.sizes, stats[:, 0], stats[:, 1]))
        return self.hold_fixed(params, params._replace(sizes=sizes))

    def rest_gradient(self, params: Any, stats: Array) -> Any:
        return params._replace(sizes=stats[:, 0])

    def residuals(self, values: Array, fitted: Array) -> Array:
        return np.log1p(values) - np.log1p(fitted)

    def regression_slack(self, params: Any) -> float:
        """The step in the sizes is short, but to check it would take another pass over the rows."""
        return np.inf

    def slack(self, params: Any) -> float:
        return 1e-14 * float((params.sizes.max(0) + params.means.max(0)).sum())  # the gamma functions cancel

    def units(self, params: Any) -> Any:
        return super().units(params)._replace(means=np.sqrt(0.1 + self.moments(params)[1]))

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        empty = params.means * counts[:, None] < NEGLIGIBLE_COUNT
        at_limit = empty | (params.sizes <= SMALLEST_SIZE) | (params.sizes >= 0.1 * LARGEST_SIZE)
        return [charts.free(params.means, params.means, empty), charts.free(params.sizes, params.sizes, at_limit)]

    def gradient(self, params: Any, stats: Array) -> Any:
        means, sizes = params[:2]
        n_cells, totals = self.by_column(stats), self.by_column(stats * self.levels.counts)
        surplus = (n_cells * means - totals) / (means + sizes)
        by_sizes = self.by_column(stats * log_rising(*self.levels, sizes)[1]) - n_cells * np.log1p(means / sizes)
        return params._replace(means=ratio(-surplus * sizes, means, np.zeros_like(means)), sizes=by_sizes + surplus)

    def cdf(self, params: Any, x: Array) -> Array:
        return np.where(x < 0, 0, scipy.special.betainc(params.sizes, x + 1, 1 / (1 + params.means / params.sizes)))

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        return rng.negative_binomial(
            params.sizes[components], (params.sizes / (params.sizes + params.means))[components]
        )

    def moments(self, params: Any) -> tuple[Array, Array]:
        return params.means, params.means * (1 + params.means / params.sizes)


def _size_step(sizes: Array, slope: Array, bend: Array) -> Array:
    """Newton's step in log(size), from derivatives in the size. It is shortened to at most 1 where it would be long."""
    rise = sizes * slope
    return rise / (np.hypot(np.minimum(rise + sizes**2 * bend, 0), rise) + 1e-300)


def _stepped(sizes: Array, step: Array) -> Array:
    return np.minimum(np.maximum(sizes * np.exp(step), SMALLEST_SIZE), LARGEST_SIZE)

"""Overdispersed counts: variance = mean + mean^2 / size, columns independent within a component.

The size has no finite sufficient statistic, so the statistics are a weighted histogram of each column's counts.
"""

from typing import Any, NamedTuple

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.families import lookup
from emstep.families.columns import column_moments, ratio, standardized
from emstep.families.counts import LOG_ZERO, finite_log, log_factorial
from emstep.families.family import Collect, TiledFamily
from emstep.families.gamma_functions import log_rising
from emstep.families.parameters import NEGLIGIBLE_COUNT, MeanCount, Positive
from emstep.families.support import COUNTS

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
    parameters = {"means": MeanCount("mean"), "sizes": Positive("size", SMALLEST_SIZE, LARGEST_SIZE)}

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        self.overall = self.Params(column_moments(sample, sample_weights)[0][None], np.full((1, self.n_columns), 5.0))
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

    def evaluate(self, prepared: Any, cells: tuple[Array, Levels]) -> tuple[Array, Collect]:
        positions, levels = cells
        k = len(prepared.means)

        def collect(weights: Array) -> Array:
            histogram = np.zeros((k, len(self.level_keys)))
            tallies = lookup.tally(positions, weights, len(levels.counts))
            seen = tallies.any(0)  # a count that occurs only in rows of weight zero has no level
            histogram[:, self.level_keys.searchsorted(levels.keys()[seen])] = tallies[:, seen]
            return histogram

        return lookup.look_up(positions, lookup.as_table(_log_masses(levels, *prepared)), k), collect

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
            step = size_step(sizes, slope, bend)
            for _ in range(4):  # a short step is safe, and its gain is too small to check
                sizes = np.minimum(np.maximum(params.sizes * np.exp(step), SMALLEST_SIZE), LARGEST_SIZE)
                if not (long := np.abs(step) > 1e-2).any() or not (worse := long & (expected(sizes)[0] < before)).any():
                    break
                step = np.where(worse, step / 5, step)
        return self.Params(means, sizes)

    def slack(self, params: Any) -> float:
        return 1e-14 * float((params.sizes.max(0) + params.means.max(0)).sum())  # the gamma functions cancel

    def units(self, params: Any) -> Any:
        return self.Params(np.sqrt(0.1 + self.moments(params)[1]), 3 * params.sizes)

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        empty = params.means * counts[:, None] < NEGLIGIBLE_COUNT
        at_limit = empty | (params.sizes <= SMALLEST_SIZE) | (params.sizes >= 0.1 * LARGEST_SIZE)
        return [charts.free(params.means, params.means, empty), charts.free(params.sizes, params.sizes, at_limit)]

    def gradient(self, params: Any, stats: Array) -> Any:
        means, sizes = params[:2]
        n_cells, totals = self.by_column(stats), self.by_column(stats * self.levels.counts)
        surplus = (n_cells * means - totals) / (means + sizes)
        by_sizes = self.by_column(stats * log_rising(*self.levels, sizes)[1]) - n_cells * np.log1p(means / sizes)
        return self.Params(ratio(-surplus * sizes, means, np.zeros_like(means)), by_sizes + surplus)

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        return rng.negative_binomial(
            params.sizes[components], (params.sizes / (params.sizes + params.means))[components]
        )

    def moments(self, params: Any) -> tuple[Array, Array]:
        return params.means, params.means * (1 + params.means / params.sizes)


def size_step(sizes: Array, slope: Array, bend: Array) -> Array:
    """Newton's step in log(size), from derivatives in the size. It is shortened to at most 1 where it would be long."""
    rise = sizes * slope
    return rise / (np.hypot(np.minimum(rise + sizes**2 * bend, 0), rise) + 1e-300)


def _log_masses(levels: Levels, means: Array, sizes: Array) -> Array:
    x, columns = levels
    by_count, constants = finite_log(means / (means + sizes)), sizes * np.log1p(means / sizes)
    table = log_rising(x, columns, sizes)[0] - log_factorial(x) - constants[:, columns] + x * by_count[:, columns]
    return table if means.min() > 0 else np.where(table < LOG_ZERO / 2, -np.inf, table)

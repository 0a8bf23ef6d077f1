"""Overdispersed counts: variance = mean + mean^2 / size, columns independent within a component.

The size has no finite sufficient statistic, so the statistics are a weighted histogram of each column's counts.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.families import lookup
from emstep.families.columns import column_moments, ratio, standardized
from emstep.families.family import Collect, TiledFamily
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

    def _by_column(self, terms: Array) -> Array:
        return np.add.reduceat(terms, self.firsts, axis=1)

    def estimate(self, params: Any, stats: Array) -> Any:
        means = params.means
        if "means" not in self.fixed:
            means = ratio(self._by_column(stats * self.levels.counts), self._by_column(stats), means)
        return self.Params(
            means, params.sizes if "sizes" in self.fixed else self._better_sizes(means, params.sizes, stats)
        )

    def _better_sizes(self, means: Array, sizes: Array, histogram: Array) -> Array:
        """A Newton step in log(size), halved where it does not raise the expected log-likelihood."""

        def expected(candidate: Array) -> Array:
            return self._by_column(histogram * np.where(histogram > 0, _log_masses(self.levels, means, candidate), 0))

        slope = sizes * self._size_slope(means, sizes, histogram)
        nudged = sizes * np.exp(1e-3)
        bend = (nudged * self._size_slope(means, nudged, histogram) - slope) / 1e-3
        step = np.clip(ratio(slope, -bend, 2 * np.sign(slope)), -2, 2)
        before, best, settled = expected(sizes), sizes, step == 0
        for _ in range(4):
            candidate = np.clip(sizes * np.exp(step), SMALLEST_SIZE, LARGEST_SIZE)
            # A short Newton step is safe, and its gain is too small to check.
            accepted = ~settled & ((np.abs(step) < 1e-4) | (expected(candidate) >= before))
            best, settled, step = np.where(accepted, candidate, best), settled | accepted, step / 3
            if settled.all():
                break
        return best

    def _size_slope(self, means: Array, sizes: Array, histogram: Array) -> Array:
        x, mean, size = self.levels.counts, means[:, self.levels.columns], sizes[:, self.levels.columns]
        terms = scipy.special.digamma(x + size) + (mean - x) / (mean + size)
        return self._by_column(
            histogram * (terms - (scipy.special.digamma(sizes) + np.log1p(means / sizes))[:, self.levels.columns])
        )

    def slack(self, params: Any) -> float:
        return 1e-14 * float((params.sizes.max(0) + params.means.max(0)).sum())  # the gamma functions cancel

    def units(self, params: Any) -> Any:
        return self.Params(np.sqrt(0.1 + self.moments(params)[1]), 3 * params.sizes)

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        empty = params.means * counts[:, None] < NEGLIGIBLE_COUNT
        at_limit = empty | (params.sizes <= SMALLEST_SIZE) | (params.sizes >= 0.1 * LARGEST_SIZE)
        return [charts.free(params.means, params.means, empty), charts.free(params.sizes, params.sizes, at_limit)]

    def gradient(self, params: Any, stats: Array) -> Any:
        means, sizes = params
        surplus = self._by_column(stats * self.levels.counts) - means * self._by_column(stats)
        by_means = ratio(surplus, means * (1 + means / sizes), np.zeros_like(means))
        return self.Params(by_means, self._size_slope(means, sizes, stats))

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        return rng.negative_binomial(
            params.sizes[components], (params.sizes / (params.sizes + params.means))[components]
        )

    def moments(self, params: Any) -> tuple[Array, Array]:
        return params.means, params.means * (1 + params.means / params.sizes)


def _log_masses(levels: Levels, means: Array, sizes: Array) -> Array:
    x, columns = levels
    constants = scipy.special.gammaln(sizes) + sizes * np.log1p(means / sizes)
    ways = scipy.special.gammaln(x + sizes[:, columns]) - scipy.special.gammaln(x + 1)
    return ways - constants[:, columns] + scipy.special.xlogy(x, (means / (means + sizes))[:, columns])

"""Categorical columns, independent within a component: the latent class model."""

from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from math import prod
from typing import Any, Self

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import BadColumn, InputError
from emstep.families import lookup
from emstep.families.columns import Labels, Lines, Marginal, NamedColumns, ratio
from emstep.families.family import Collect
from emstep.families.parameters import NEGLIGIBLE_COUNT, Shares, log_dirichlet, read_probabilities, short_of_zero
from emstep.families.support import COUNTS, refuse_cells
from emstep.families.tiled import TiledFamily

MOST_CATEGORIES = 1_000_000  # a column with more holds ids, and its table would not fit the cache
MOST_EMBEDDED = 32  # the commonest levels of a column that starts look at: more would slow them


class Categorical(TiledFamily):
    """Cells are codes 0, 1, 2, ... into each column's `categories`, which by default are the labels in the data.

    The parameter is `probabilities`, a (k, levels) matrix per column; in `Params` they stand side by side.

    >>> from emstep import Mixture
    >>> Mixture(Categorical()).fit([["a"], ["b"], ["b"], ["c"]]).probabilities_
    [array([[0.25, 0.5 , 0.25]])]
    """

    support = COUNTS
    parameters = {"probabilities": Shares("probability")}
    reads_labels = True

    def __init__(self, categories: Sequence[Sequence[Any]] | None = None) -> None:
        self.categories: list[list[Any]] = []
        if categories is not None:
            self._set_categories(categories)

    def _set_categories(self, categories: Sequence[Sequence[Any]]) -> None:
        self.categories = [list(levels) for levels in categories]
        self.n_levels = np.array([len(levels) for levels in self.categories], np.intp)
        self.edges = np.concatenate([[0], np.cumsum(self.n_levels)])
        self.spans = [slice(*pair) for pair in pairwise(self.edges)]

    def with_categories(self, categories: Sequence[Sequence[Any]]) -> Self:
        named = copy(self)
        named._set_categories(categories)
        return named

    def with_labels(self, columns: NamedColumns) -> tuple[Self, Labels]:
        categories = self.categories or [columns.levels(name) for name in columns.names]
        if len(categories) != len(columns.names):
            raise InputError(f"there are categories for {len(categories)} columns, not {len(columns.names)}")
        return self.with_categories(categories), dict(zip(columns.names, categories, strict=True))

    def options(self) -> dict[str, Any]:
        return {"categories": self.categories or None}

    def check(self, values: Array) -> None:
        if self.categories and len(self.categories) != values.shape[1]:
            raise InputError(f"there are categories for {len(self.categories)} columns, not {values.shape[1]}")
        limits = self.n_levels if self.categories else MOST_CATEGORIES
        refuse_cells((np.floor(values) < np.abs(values)) | (values >= limits), values, "is not the code of a category")

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        if not self.categories:
            self.check(values)
            self._set_categories([range(int(largest) + 1) for largest in np.fmax.reduce(values)])
        if self.n_levels.max() > MOST_CATEGORIES:
            raise BadColumn([self.n_levels.argmax()], f"has more than the limit of {MOST_CATEGORIES} categories")
        weights = sample_weights.repeat(self.n_columns)
        tallies = np.bincount(self._positions(sample).ravel(), weights, self.edges[-1] + 1)[None, :-1]
        self.overall = self.Params(self._normalise(tallies + 0.1 * sample_weights.mean(), tallies))

    def _positions(self, values: Array) -> Array:
        return np.fmin(values + self.edges[:-1], self.edges[-1]).astype(np.int32)

    def _normalise(self, tallies: Array, otherwise: Array) -> Array:
        return ratio(tallies, np.add.reduceat(tallies, self.edges[:-1], axis=1).repeat(self.n_levels, 1), otherwise)

    def encode(self, values: Array) -> Array:
        self.check(values)
        return lookup.pad_rows(self._positions(values))

    def embed(self, values: Array) -> Array:
        blocks = []
        for codes, span in zip(values.T, self.spans, strict=True):
            shares = self.overall.probabilities[0, span]
            common = np.argsort(-shares, kind="stable")[:MOST_EMBEDDED]
            blocks.append(np.where(np.isnan(codes)[:, None], 0, (codes[:, None] == common) - shares[common]))
        return np.sqrt(2) * np.hstack(blocks)

    def prepare(self, params: Any) -> Any:
        params = self.validated(params)
        p = params.probabilities
        return lookup.as_table(np.log(p, out=np.full(p.shape, -np.inf), where=p > 0)), len(p)

    def evaluate(self, prepared: Any, cells: Array) -> tuple[Array, Collect]:
        return lookup.look_up(cells, *prepared), lambda weights: lookup.tally(cells, weights, self.edges[-1])

    def estimate(self, params: Any, stats: Array) -> Any:
        return self.Params(self._normalise(stats, params.probabilities))

    def with_pseudocounts(self, params: Any, stats: Array, amount: Any) -> Array:
        return stats + amount * (params.probabilities > 0)

    def from_responsibilities(self, cells: Any, weights: Array, rng: np.random.Generator) -> Any:
        """A category that no row has starts above zero, where a pseudocount can raise it."""
        return self.soften(super().from_responsibilities(cells, weights, rng))

    def log_pseudocounts(self, params: Any, amount: Any) -> Array:
        return log_dirichlet(amount, params.probabilities)

    def project(self, params: Any, plain: Any) -> Any:
        p = short_of_zero(params.probabilities, plain.probabilities)
        return self.hold_fixed(plain, self.Params(self._normalise(p, p)))

    def centres(self, params: Any) -> Array:
        codes = np.arange(self.edges[-1]) - self.edges[:-1].repeat(self.n_levels)
        return np.add.reduceat(params.probabilities * codes, self.edges[:-1], axis=1)

    def sizes(self, k: int) -> list[int]:
        return [k * int((self.n_levels - 1).sum())]

    def n_distinguishable(self) -> float:
        return prod(map(float, self.n_levels)) - 1

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        p, negligible = params.probabilities, NEGLIGIBLE_COUNT / np.maximum(counts, 1e-300)
        parts = [charts.simplex(p[c, span], negligible[c]) for c in range(len(p)) for span in self.spans]
        return [charts.combine(lambda *pieces: np.concatenate(pieces).reshape(p.shape), *parts)]

    def gradient(self, params: Any, stats: Array) -> Any:
        return self.Params(ratio(stats, params.probabilities, np.zeros_like(stats)))

    def cdf(self, params: Any, x: Array) -> Array:
        return np.full(x.shape, np.nan)  # labels have no order

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        codes = np.empty((len(components), self.n_columns), np.intp)
        for component, p in enumerate(params.probabilities):
            rows = np.flatnonzero(components == component)
            for column, span in enumerate(self.spans):
                codes[rows, column] = rng.choice(len(p[span]), len(rows), p=p[span])
        return codes

    def read(self, name: str, value: Any, k: int) -> Array:
        """A (k, levels) matrix per column; or all the numbers, component by component."""
        if not isinstance(value, np.ndarray) and len(value) == self.n_columns and np.ndim(value[0]) == 2:
            per_column = value
        elif np.size(value) == k * self.edges[-1]:
            per_column = value if np.ndim(value) == 3 else [np.reshape(value, (k, -1))[:, span] for span in self.spans]
        else:
            raise InputError(
                f"{name} must hold a matrix per column, with shapes {[(k, int(n)) for n in self.n_levels]}"
            )
        return np.hstack(
            [read_probabilities(name, p, (k, int(n))) for p, n in zip(per_column, self.n_levels, strict=True)]
        )

    def export(self, params: Any) -> dict[str, Any]:
        return {"probabilities": [params.probabilities[:, span] for span in self.spans]}

    def describe(self, params: Any) -> dict[str, Any]:
        return {"categories": self.categories} | self.export(params)

    def table(self, params: Any, columns: list[str]) -> Lines:
        return [("probability", own.name, own.means) for own in self._outcomes(params, columns, " = ")]

    def marginals(self, params: Any, columns: list[str], rows: Array | None = None) -> list[Marginal]:
        return self._outcomes(params, columns, ": ")

    def _outcomes(self, params: Any, columns: list[str], joint: str) -> list[Marginal]:
        named = [(f"{columns[j]}{joint}{level}", j) for j, levels in enumerate(self.categories) for level in levels]
        return [Marginal.of_outcome(*own, p) for own, p in zip(named, params.probabilities.T, strict=True)]

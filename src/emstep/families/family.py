"""What a distribution provides so that mixtures and hidden Markov models can both use it."""

import re
from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from inspect import signature
from operator import itemgetter
from typing import Any, ClassVar, Self

import numpy as np

from emstep.engine.values import Array, map_leaves
from emstep.errors import BadCell, BadColumn, InputError, InvalidParameters
from emstep.families.catalogue import register
from emstep.families.columns import Labels, Marginal, NamedColumns, Trend, standardized
from emstep.families.declared import DeclaredParameters
from emstep.families.links import Link
from emstep.families.support import REAL, Support, refuse_cells, refuse_partial_rows
from emstep.kernels.tiles import from_tiles, to_tiles

SURVEY_ROWS = 4096  # more would find a column's scale more exactly, and slow every small fit
SIMULATED_CELLS = 200_000  # for a report on a family with no formula for its moments: smoother curves take longer

Collect = Callable[[Array], Any]
"""Turns (groups, k, 8) tiles of weighted responsibilities, zero in the padding, into statistics that add."""
Collapse = tuple[int, str] | None
"""A degenerate component and what is wrong with it."""


class Family(DeclaredParameters, ABC):
    """k distributions of one kind over the rows of a float table in which NaN is a missing cell.

    A subclass declares its `support` and `parameters`, and writes `log_density`, `statistics`, `estimate` and `sample`.
    All else has a default; docs/adding-a-family.md has an example. Defining the class registers its `name`.

    >>> import numpy as np
    >>> from emstep.families import Poisson
    >>> family = Poisson().bind(np.array([[0.0], [2.0]]))
    >>> family.log_density(family.Params(rates=np.array([[1.0], [2.0]])), np.array([[0.0]]))
    array([[-1., -2.]])
    """

    name: ClassVar[str]
    """In commands and model files. By default, the class's name in lower case with hyphens."""
    support: ClassVar[Support] = REAL
    takes_missing: ClassVar[bool] = False
    """Whether the methods marginalise missing cells. If not, they see no blank row, and a partial one is refused."""
    takes_fixed: ClassVar[bool] = False
    """Whether `estimate` stays the maximum when some parameters are held at their old values."""
    batched: bool = False
    """Whether the components of several climbs may share a call: the M-step couples none, or only within `self.k`."""

    needs_every_value: bool = True
    """Whether `survey` must meet every distinct whole value, even if the rows at hand are a sample."""
    needs_trials: ClassVar[bool] = False
    """Whether it takes `trials`: a number, or else a last column."""
    reads_labels: ClassVar[bool] = False
    """Whether every cell is the code of a label."""
    plain_normal: ClassVar[bool] = False
    """Whether the components are multivariate normals and nothing more."""
    link: Link | None = None
    """If the first parameter can depend on predictors: how. See `TiledFamily.at_predictors`."""
    n_predictors = 0
    """How many of the last columns are predictors."""
    lags = 0
    """How many earlier rows a row's density depends on."""

    def __init_subclass__(cls, register_name: bool = True) -> None:
        if isinstance(vars(cls).get("discrete"), bool):
            raise TypeError(f"{cls.__name__} must not set `discrete`: declare its support, such as COUNTS")
        if "parameters" in vars(cls) and "Params" not in vars(cls):
            cls.Params = namedtuple("Params", cls.parameters, module=cls.__module__)  # type: ignore[misc]
            cls.Params.__qualname__ = f"{cls.__qualname__}.Params"  # where pickle finds it
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()
        if register_name:
            register(cls)

    @abstractmethod
    def log_density(self, params: Any, rows: Array) -> Array:
        """(n, k): the log density of each of the (n, d) `rows` in each component, with all constants."""

    @abstractmethod
    def statistics(self, params: Any, rows: Array, responsibilities: Array) -> Any:
        """An array, or a tuple of arrays, of sums over the `rows`, weighted by the (n, k) `responsibilities`."""

    @abstractmethod
    def estimate(self, params: Any, stats: Any) -> Any:
        """The M-step: the `Params` that fit the statistics best, or at least better than `params` do."""

    @abstractmethod
    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        """(n, d): a row from each of the (n,) `components`."""

    def gradient(self, params: Any, stats: Any) -> Any:
        """The log-likelihood's derivative, shaped like `params`. Optional: it saves E-steps."""
        raise NotImplementedError

    # Meeting the data

    @property
    def discrete(self) -> bool:
        """Whether all cells are counts or codes, so that equal rows can be merged."""
        return self.support.whole and self.support.low >= 0

    def with_labels(self, columns: NamedColumns) -> tuple[Self, Labels]:
        """The family as it reads these columns, and the labels of those that it reads as codes."""
        return self, {}

    def with_columns(self, n_columns: int) -> Self:
        """A copy that can score and sample rows of this width."""
        sized = copy(self)
        sized.n_columns = n_columns
        return sized

    def bind(self, values: Array, weights: Array | None = None, fixed: Iterable[str] = ()) -> Self:
        """A copy that can fit the (n, d) `values`: it knows their scale, and which parameters to hold."""
        bound = self.with_columns(values.shape[1])
        stride = -(-len(values) // SURVEY_ROWS)
        sample = np.array(values[::stride], float)
        for column in np.flatnonzero(~(np.fmax.reduce(sample) > np.fmin.reduce(sample))):
            # Rare values can fall between the sampled rows.
            cells = values[:, column]
            sample[-1, column], sample[0, column] = np.fmin.reduce(cells), np.fmax.reduce(cells)
            if np.isnan(sample[0, column]):
                raise BadColumn([column], "has no values")
        try:
            bound.check(sample)
        except BadCell:
            bound.check(values)  # names the first such cell by its true row
            raise
        bound.fixed = frozenset()
        bound.survey(values, sample, np.ones(len(sample)) if weights is None else weights[::stride])
        bound.fixed = frozenset(fixed)
        if bound.fixed and bound.fixed < set(self.parameter_names) and not self.takes_fixed:
            raise InputError(f"the {self.name} family can hold all of its parameters fixed, but not only some")
        return bound

    def check(self, values: Array) -> None:
        """Raise `BadCell` for a value that this family cannot produce."""
        refuse_cells(self.support.excludes(values), values, self.support.problem)
        if not self.takes_missing:
            refuse_partial_rows(values, self.name)

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        """Set `overall` to one component that roughly fits the `values`, of which `sample` is an evenly spaced part."""
        self.overall = self.Params(*(kind.neutral(self.shape(name, 1)) for name, kind in self.parameters.items()))
        cells, weights = self.encode(sample), to_tiles(sample_weights[:, None], padding=0)
        for _ in range(5):  # an M-step may be one step of an iteration
            self.overall = self.maximize(self.overall, self.evaluate(self.prepare(self.overall), cells)[1](weights))

    def pooled(self, k: int) -> Any:
        """k identical components that roughly fit the whole data."""
        return self.Params(*(value.repeat(k, 0) for value in self.overall))

    def embed(self, values: Array) -> Array:
        """The rows as points for distance-based starts, with no missing cell and no units."""
        return standardized(values)

    def residuals(self, values: Array, fitted: Array) -> Array:
        """For the starts of a regression: how far each response lies from its `fitted` first parameter."""
        return (values - fitted) / np.sqrt(fitted + 0.1) if self.discrete else values - fitted

    def from_responsibilities(self, cells: Any, weights: Array, rng: np.random.Generator) -> Any:
        """Starting parameters from (groups, components, 8) tiles of weighted responsibilities."""
        pooled = self.pooled(weights.shape[1])
        return self.maximize(pooled, self.evaluate(self.prepare(pooled), cells)[1](weights))

    def soften(self, params: Any) -> Any:
        """Parameters with a trace of the pooled fit, under which no row of the data is impossible."""
        each = zip(self.parameters.values(), params, self.pooled(len(params[0])), strict=True)
        blended = (own + 1e-4 * (pooled - own) if kind.can_exclude else own for kind, own, pooled in each)
        return self.hold_fixed(params, self.Params(*blended))

    # The steps of EM, as the models call them

    def grouped(self, k: int) -> Self:
        """A copy whose methods take the components of any number of climbs, k after k."""
        grouped = copy(self)
        grouped.k = k
        return grouped

    def encode(self, values: Array) -> Any:
        """A chunk of rows, checked, in the form that `evaluate` reads."""
        self.check(values)
        present = np.ones(len(values), bool) if self.takes_missing else ~np.isnan(values[:, 0])
        return np.asarray(values[present], float), present

    def prepare(self, params: Any) -> Any:
        """What `evaluate` needs of the parameters, once for all chunks. Raises `InvalidParameters`."""
        return self.validated(params)

    def evaluate(self, prepared: Any, cells: Any) -> tuple[Array, Collect]:
        """New (groups, k, 8) tiles of log densities, which the caller may overwrite, and the way to statistics."""
        rows, present = cells
        table = np.zeros((len(present), len(prepared[0])))
        with np.errstate(divide="ignore", invalid="ignore"):
            own = self.log_density(prepared, rows)
        if np.shape(own) != (shape := (len(rows), table.shape[1])):
            raise TypeError(f"{type(self).__name__}.log_density must return shape {shape}, not {np.shape(own)}")
        if not (own < np.inf).all():
            raise InvalidParameters(f"a {self.name} log density is NaN or infinite")
        table[present] = own
        return to_tiles(table), lambda tiles: self.statistics(prepared, rows, from_tiles(tiles, len(present))[present])

    def maximize(self, params: Any, stats: Any) -> Any:
        """`estimate` within the declared ranges. Held parameters, and those of an empty component, stay as they are."""
        with np.errstate(divide="ignore", invalid="ignore"):
            each = zip(self.parameters.values(), params, self.estimate(params, stats), strict=True)
        kept = (np.where(np.isnan(new), old, np.clip(new, kind.low, kind.high)) for kind, old, new in each)
        return self.hold_fixed(params, self.Params(*kept))

    def project(self, params: Any, plain: Any) -> Any:
        """None without a `gradient`, which tells the engine to accelerate by a method that needs none."""
        return None if type(self).gradient is Family.gradient else super().project(params, plain)

    def collapsed(self, params: Any, counts: Array) -> Collapse:
        """For one climb, given each component's expected number of rows."""
        return None

    def collapses(self, params: Any, counts: Array) -> list[Collapse]:
        """`collapsed` for each climb of a batch. The models call this one, so a family may write either."""
        k = self.k or len(counts)
        climbs = [slice(first, first + k) for first in range(0, len(counts), k)]
        if type(self).collapsed is Family.collapsed:
            return [None] * len(climbs)
        return [self.collapsed(map_leaves(itemgetter(own), params), counts[own]) for own in climbs]

    def slack(self, params: Any) -> float:
        """How far rounding in an M-step may lower the log-likelihood of one row."""
        return 1e-13 * self.n_columns

    def regression_slack(self, params: Any) -> float:
        """The same, when the first parameter depends on predictors."""
        return self.slack(params)

    def log_prior(self, params: Any) -> float:
        return 0.0

    def with_pseudocounts(self, params: Any, stats: Any, amount: Any) -> Any:
        """The statistics as if each of the family's outcomes, if it has any, had been seen `amount` more times."""
        return stats

    def log_pseudocounts(self, params: Any, amount: Any) -> Array:
        """By component, the log density, up to a constant, of the prior that `with_pseudocounts` stands for."""
        return np.zeros(len(params[0]))

    # Choosing among models

    def covariance_widths(self, n_columns: int) -> list[int]:
        """The number of columns in each part that has a covariance form."""
        return []

    def with_covariance(self, code: str) -> Self:
        """A copy under another covariance form. One that is bound stays so."""
        return self

    def with_covariances(self, codes: Sequence[str]) -> Self:
        """A `grouped` family's copy with a form for each climb of a batch. They are all diagonal, or none is."""
        return self

    def n_distinguishable(self) -> float:
        """How many parameters a mixture of this family can have before the data cannot identify them."""
        return np.inf

    def what_is_identified(self, weights: Array, params: Any) -> str:
        """For a mixture with more parameters than that."""
        return "the probability of each possible row"

    # Reports and model files

    def moments(self, params: Any) -> tuple[Array, Array]:
        """The (k, columns) means and variances."""
        draws = self._draws(params)
        return draws.mean(1), draws.var(1)

    def _draws(self, params: Any) -> Array:
        k = len(params[0])
        components = np.arange(k).repeat(max(200, SIMULATED_CELLS // (k * self.n_columns)))
        return self.sample(params, components, np.random.default_rng(0)).reshape(k, -1, self.n_columns)

    def marginals(self, params: Any, columns: list[str], rows: Array | None = None) -> list[Marginal]:
        """Each column by itself, for figures. `columns` has their names, and `rows` some of the data."""
        means, variances = self.moments(params)
        return [
            Marginal(name, j, means[:, j], variances[:, j], partial(self.column_density, params, j), self.discrete)
            for j, name in enumerate(columns)
        ]

    def column_density(self, params: Any, column: int, x: Array) -> Array:
        """(k, points): the density of one column at `x`, which is that of a row with no other cell."""
        if self.n_columns > 1 and not self.takes_missing:
            return _histograms(self._draws(params)[:, :, column], x, self.discrete)
        rows, inside = np.full((len(x), self.n_columns), np.nan), ~self.support.excludes(x)
        rows[inside, column] = x[inside]
        return inside * np.exp(from_tiles(self.evaluate(self.prepare(params), self.encode(rows))[0], len(x)).T)

    def means_at(self, params: Any, rows: Array) -> Array:
        """(n, k, any): each component's fitted means at the predictors of the `rows`, if it has predictors."""
        return np.empty((len(rows), len(params[0]), 0))

    def trends(self, params: Any, columns: list[str], rows: Array) -> list[Trend]:
        """For figures of regression lines."""
        return []

    def cdf(self, params: Any, x: Array) -> Array:
        """(n, k, outcomes): the chance that each cell by itself is at most `x`, which is (n, 1, columns)."""
        draws = np.sort(self._draws(params), axis=1).transpose(0, 2, 1)
        ranks = [[own.searchsorted(x[:, 0, j], "right") for j, own in enumerate(component)] for component in draws]
        return (np.transpose(ranks, (2, 0, 1)) + 0.5) / (draws.shape[2] + 1)

    def cumulative(self, params: Any, rows: Array) -> tuple[Array, Array]:
        """(n, k, columns) each: P(X < x) and P(X <= x). NaN for a cell that is missing, unordered or not modelled."""
        cells, d = np.array(rows, float)[:, None], self.n_outcomes
        before = cells.copy()
        before[..., :d] = cells[..., :d] - 1 if self.support.whole else np.where(cells == 0, -1e-300, cells)[..., :d]
        k = params[0].shape[1 if params[0].ndim == 3 and self.link else 0]  # a regression's first is (n, k, columns)
        both = np.full((2, len(rows), k, self.n_columns), np.nan)
        with np.errstate(all="ignore"):
            both[0, ..., :d], both[1, ..., :d] = self.cdf(params, before), self.cdf(params, cells)
        below, upto = np.where(np.isnan(cells), np.nan, both)
        return below, upto

    def contours(self, params: Any, columns: list[int], coverage: float) -> tuple[Array, Array, Array] | None:
        """For elliptical components: their means and matrices on `columns`, and radii that hold `coverage` in 2-d."""
        return None

    def errors_as_shown(self, params: Any, errors: Any) -> Any:
        """Standard errors in the form that `describe` and `table` take, if those change a parameter's scale."""
        return errors

    def parts(self, params: Any = None) -> list[tuple["Family", list[int], Any]]:
        """Each plain family within this one, the positions of its columns, and its share of `params`."""
        return [(self, list(range(self.n_columns)), params)]

    @property
    def stem(self) -> str:
        """What a product puts before the names of its parameters."""
        return self.name

    def caption(self) -> str:
        """A short name for people to read, such as "gaussian (full)" or "poisson + categorical"."""
        return f"{self.name} ({form})" if (form := self.options().get("covariance")) else self.name

    def in_words(self, columns: list[str]) -> str:
        """The `caption` with its terms explained, for the sentence that gives a newcomer the answer."""
        return self.caption()

    def options(self) -> dict[str, Any]:
        """The constructor's arguments, for a model file. By default, the attributes of the same names."""
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    def fields(self) -> dict[str, Any]:
        """`options` as plain data."""
        return self.options()

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**fields)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.options().items())})"


def _histograms(draws: Array, x: Array, whole: bool) -> Array:
    """The density at `x` of each row of `draws`, from the share that lies nearby."""
    reach = np.full(len(draws), 0.5) if whole else 0.15 * draws.std(1) + 1e-300
    each = zip(np.sort(draws), reach, strict=True)
    return np.array([np.diff(own.searchsorted([x - r, x + r]), axis=0)[0] / (2 * r * len(own)) for own, r in each])

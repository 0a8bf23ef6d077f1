"""What a distribution provides so that mixtures and hidden Markov models can both use it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array, map_leaves
from emstep.errors import BadCell, BadColumn, InputError

SURVEY_ROWS = 4096
NEGLIGIBLE_COUNT = 1e-3  # a probability expected to produce fewer observations than this is on the boundary

Collect = Callable[[Array], Any]
"""Turns (groups, k, 8) tiles of weighted responsibilities, zero in the padding, into statistics that add."""


Lines = list[tuple[str, str, Array]]
"""For people to read: a parameter, the column it belongs to, and its value in each component."""


class Family(ABC):
    """k distributions of one kind over the rows of a float table in which NaN is a missing cell.

    Parameters are a named tuple of arrays whose first axis is the component; the first of them locates the component.
    Missing cells are marginalised, so a row with no cells has density 1.
    """

    name: ClassVar[str]
    Params: ClassVar[Any]
    discrete = True
    n_columns = 0
    fixed: frozenset[str] = frozenset()

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return self.Params._fields

    @property
    def locations(self) -> tuple[str, ...]:
        """The parameters that tell components apart."""
        return self.parameter_names[:1]

    def bind(self, values: Array, weights: Array | None = None, fixed: Iterable[str] = ()) -> Self:
        """A copy that can fit `values`: it knows their scale, and which parameters to hold."""
        bound = copy(self)
        bound.n_columns, bound.fixed = values.shape[1], frozenset(fixed)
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
        bound.survey(values, sample, np.ones(len(sample)) if weights is None else weights[::stride])
        return bound

    @abstractmethod
    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        """Learn what `pooled` and `maximize` need, from the evenly spaced `sample` where that is enough."""

    @abstractmethod
    def check(self, values: Array) -> None:
        """Raise `BadCell` for a value that this family cannot produce."""

    @abstractmethod
    def encode(self, values: Array) -> Any:
        """A chunk of rows, checked, in the form that `evaluate` reads."""

    def prepare(self, params: Any) -> Any:
        """What `evaluate` needs of the parameters, once for all chunks. Raises `InvalidParameters`."""
        return params

    @abstractmethod
    def evaluate(self, prepared: Any, cells: Any) -> tuple[Array, Collect]:
        """New (groups, k, 8) tiles of log densities, which the caller may overwrite, and the way to statistics."""

    @abstractmethod
    def maximize(self, params: Any, stats: Any) -> Any:
        """The M-step. A component that explains no row keeps its parameters."""

    @abstractmethod
    def pooled(self, k: int) -> Any:
        """k identical components that roughly fit the whole data."""

    @abstractmethod
    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        """A row from each of the given components."""

    @abstractmethod
    def gradient(self, params: Any, stats: Any) -> Any:
        """The derivative of the log-likelihood, shaped like `params`."""

    @abstractmethod
    def charts(self, params: Any, counts: Array) -> list[Chart]:
        """How each parameter can move, given each component's expected number of rows."""

    @abstractmethod
    def sizes(self, k: int) -> list[int]:
        """The number of free values in each parameter."""

    @abstractmethod
    def read(self, name: str, value: Any, k: int) -> Array:
        """One parameter from a user or a file, checked and in its working shape."""

    def embed(self, values: Array) -> Array:
        """The rows as points for distance-based starts, with no missing cell and no units."""
        return standardized(values)

    def project(self, params: Any, plain: Any) -> Any:
        """Extrapolated parameters within their constraints, given the `plain` EM step. None if not offered."""
        return None

    def soften(self, params: Any) -> Any:
        """Parameters with a trace of the pooled fit, under which no row of the data is impossible."""
        if not self.discrete:
            return params
        blended = map_leaves(lambda own, pooled: own + 1e-4 * (pooled - own), params, self.pooled(len(params[0])))
        return self.hold_fixed(params, blended)

    def units(self, params: Any) -> Any:
        """The natural size of every number in `params`."""
        return self.Params(*(np.ones_like(value) for value in params))

    def centres(self, params: Any) -> Array:
        """(k, any) numbers whose lexicographic order is the canonical order of the components."""
        return params[0]

    def collapsed(self, params: Any, counts: Array) -> tuple[int, str] | None:
        """A degenerate component and what is wrong with it."""
        return None

    def slack(self, params: Any) -> float:
        """How far an M-step may lower the log-likelihood of one row."""
        return 0.0

    def log_prior(self, params: Any) -> float:
        return 0.0

    def n_distinguishable(self) -> float:
        """How many parameters a mixture of this family can have before the data cannot identify them."""
        return np.inf

    def n_parameters(self, k: int, fixed: frozenset[str] = frozenset()) -> int:
        fixed |= self.fixed
        return sum(size for name, size in zip(self.parameter_names, self.sizes(k), strict=True) if name not in fixed)

    def free_parameters(self, params: Any, counts: Array) -> Chart:
        parts = zip(params._fields, params, self.charts(params, counts), strict=True)
        return charts.combine(self.Params, *(charts.held(v) if name in self.fixed else c for name, v, c in parts))

    def hold_fixed(self, params: Any, updated: Any) -> Any:
        return updated._replace(**{name: getattr(params, name) for name in self.fixed}) if self.fixed else updated

    def replace(self, params: Any, given: Mapping[str, Array]) -> Any:
        """`params` with some of them, by name, replaced by values from `read`."""
        return params._replace(**given)

    def named(self, params: Any) -> dict[str, Array]:
        return params._asdict()

    def options(self) -> dict[str, Any]:
        """The constructor's arguments, for a model file."""
        return {}

    def export(self, params: Any) -> dict[str, Any]:
        """The parameters in the compact shapes that `read` takes."""
        return self.named(params)

    def describe(self, params: Any) -> dict[str, Any]:
        """The parameters as `--json` shows them."""
        return self.export(params)

    def restore(self, fields: Mapping[str, Any], k: int) -> Any:
        """The inverse of `export`."""
        return self.Params(*(self.read(name, fields[name], k) for name in self.parameter_names))

    @abstractmethod
    def table(self, params: Any, columns: list[str]) -> Lines:
        """`columns` has their names."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.options().items())})"


def column_moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and variance of each column's present cells. A constant column's variance is exactly 0."""
    missing = np.isnan(values)
    has_holes = missing.any()
    origin = np.nan_to_num(np.fmin.reduce(values)) if has_holes else values[0]
    totals = np.maximum(weights @ ~missing if has_holes else weights.sum(), np.finfo(float).tiny)
    deviations = np.subtract(values, origin, dtype=float)
    deviations[missing] = 0
    means = weights @ deviations / totals
    deviations -= means
    deviations[missing] = 0
    return origin + means, weights @ np.square(deviations, out=deviations) / totals


def standardized(values: Array) -> Array:
    """Missing cells get the mean."""
    means, variances = column_moments(values, np.ones(len(values)))
    scores = values - means
    scores /= np.sqrt(np.where(variances > 0, variances, 1.0))
    scores[np.isnan(scores)] = 0
    return scores


def refuse_cells(bad: Array, values: Array, problem: str) -> None:
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise BadCell(row, column, f"{values[row, column]:.15g} {problem}")


def short_of_zero(extrapolated: Array, plain: Array) -> Array:
    """A leap may bring a positive parameter much nearer to zero than the plain step does, but not onto it."""
    return np.maximum(extrapolated, 0.1 * plain)


def ratio(numerator: Array, denominator: Array, otherwise: Array) -> Array:
    """A new estimate where there is evidence for one, and the old estimate elsewhere."""
    return np.divide(numerator, denominator, out=np.array(otherwise), where=denominator > 0)


def read_array(name: str, value: Any, shape: tuple[int, ...], low: float = -np.inf, high: float = np.inf) -> Array:
    """Numbers given in `shape`, as a flat list of the right length, or as one value for all."""
    try:
        array = np.array(value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers with shape {shape}") from error
    if array.size == 1:
        array = np.full(shape, array.item())
    if array.size != np.prod(shape) or (
        array.ndim > 1 and array.squeeze().shape != array.reshape(shape).squeeze().shape
    ):
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    if not (np.isfinite(array) & (array >= low) & (array <= high)).all():
        raise InputError(f"{name} must be finite" + (f" and between {low:g} and {high:g}" if low > -np.inf else ""))
    return np.ascontiguousarray(array.reshape(shape))


def read_probabilities(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """Probabilities that sum to 1 along the last axis, allowing for values typed to a few decimals."""
    array = read_array(name, value, shape, 0, 1)
    sums = array.sum(-1, keepdims=True)
    if (worst := np.abs(sums - 1).max()) > 0.011:
        raise InputError(f"{name} must sum to 1, not {sums.flat[np.abs(sums - 1).argmax()]:g}")
    return array / sums if worst > 1e-12 else array


def table_lines(columns: list[str], **matrices: Array) -> Lines:
    return [(name, columns[j], values) for name, matrix in matrices.items() for j, values in enumerate(matrix.T)]

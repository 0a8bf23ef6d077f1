"""The kinds of parameter that a family declares. Reading, counting, constraints and units follow from the kind."""

from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families.support import LARGEST_COUNT

NEGLIGIBLE_COUNT = 1e-3  # a probability expected to produce fewer observations than this is on the boundary
NEARLY_CERTAIN = 1 - 1e-15  # rounding must not make an outcome certain, which no later step could undo


@dataclass(frozen=True)
class Parameter:
    """Numbers from `low` to `high`: a (k, columns) array, or (k,) unless `per_column`.

    `label` heads its lines in a table. A `shared` parameter has the same value in every component, and counts once.
    `unit` names the parameter that gives this one's natural size, as a standard deviation does for a mean.

    >>> Parameter("mean").read("means", [1, 2], (2, 1))
    array([[1.],
           [2.]])
    """

    label: str
    low: float = -np.inf
    high: float = np.inf
    per_column: bool = True
    shared: bool = False
    unit: str | None = None

    can_exclude: ClassVar[bool] = False
    """Whether a value on the edge of its range makes some rows impossible."""

    def neutral(self, shape: tuple[int, ...]) -> Array:
        """A value to begin from before any data are seen."""
        bounded = self.high - self.low < 2
        return np.full(shape, (self.low + self.high) / 2 if bounded else np.clip(0.0, self.low + 1, self.high - 1))

    def read(self, name: str, value: Any, shape: tuple[int, ...]) -> Array:
        """A value from a user or a file, checked."""
        array = read_array(name, value, shape, self.low, self.high)
        if self.shared and (array != array[0]).any():
            raise InputError(f"{name} must be the same in every component")
        return array

    def n_free(self, shape: tuple[int, ...]) -> int:
        return prod(shape[1:] if self.shared else shape)

    def project(self, value: Array, plain: Array) -> Array:
        """An extrapolated `value` within its range, given the `plain` EM step."""
        return np.minimum(np.maximum(value, self.low), self.high)

    def units(self, value: Array) -> Array:
        return np.maximum(np.abs(value), 1e-2)

    def room(self, value: Array) -> Array:
        """The distance to the nearer end of the range."""
        return np.minimum(value - self.low, self.high - value)

    def on_boundary(self, value: Array, counts: Array) -> Array:
        """`counts` has each component's expected number of rows, shaped to broadcast."""
        return self.room(value) <= 1e-9 * np.abs(value)

    def chart(self, value: Array, units: Array, counts: Array) -> Chart:
        steps, edge = np.minimum(units, self.room(value)), self.on_boundary(value, counts)
        if not self.shared:
            return charts.free(value, steps, edge)
        one = charts.free(value[:1], steps[:1], edge[:1])
        return Chart(one.size, lambda step: one.move(step).repeat(len(value), 0), np.tile(one.boundary, len(value)))


@dataclass(frozen=True)
class Positive(Parameter):
    """A scale, rate or shape, whose natural size is itself. The arguments are those of `Parameter`.

    >>> import numpy as np
    >>> Positive("rate").project(np.array([-1.0]), plain=np.array([2.0]))
    array([0.2])
    """

    low: float = 0.0

    def project(self, value: Array, plain: Array) -> Array:
        return super().project(short_of_zero(value, plain), plain)

    def units(self, value: Array) -> Array:
        return 3 * value

    def on_boundary(self, value: Array, counts: Array) -> Array:
        return (value <= self.low) | (value >= 0.99 * self.high)  # EM nears an upper limit slowly


@dataclass(frozen=True)
class MeanCount(Positive):
    """The expected value of a count, which may be zero. The arguments are those of `Parameter`.

    >>> import numpy as np
    >>> MeanCount("rate").on_boundary(np.array([1e-9, 0.5]), counts=np.array([100]))
    array([ True, False])
    """

    high: float = LARGEST_COUNT
    can_exclude = True

    def units(self, value: Array) -> Array:
        return np.sqrt(value + 0.1)

    def on_boundary(self, value: Array, counts: Array) -> Array:
        return value * counts < NEGLIGIBLE_COUNT


@dataclass(frozen=True)
class Probability(Parameter):
    """A number from 0 to 1. The arguments are those of `Parameter`.

    >>> import numpy as np
    >>> Probability("probability").project(np.array([1.3]), plain=np.array([0.9])).round(3)
    array([0.99])
    """

    low: float = 0.0
    high: float = 1.0
    can_exclude = True

    def project(self, value: Array, plain: Array) -> Array:
        return np.minimum(short_of_zero(value, plain), np.maximum(plain, NEARLY_CERTAIN - 0.1 * (1 - plain)))

    def units(self, value: Array) -> Array:
        return np.ones_like(value)

    def on_boundary(self, value: Array, counts: Array) -> Array:
        return self.room(value) * counts < NEGLIGIBLE_COUNT


@dataclass(frozen=True)
class Shares(Probability):
    """Probabilities that sum to 1 over the columns, in each component.

    >>> Shares("probability").n_free((2, 5))
    8
    """

    def __post_init__(self) -> None:
        if self.shared or not self.per_column:
            raise InputError("shares have a value for each component and column")

    def neutral(self, shape: tuple[int, ...]) -> Array:
        return np.full(shape, 1 / shape[-1])

    def read(self, name: str, value: Any, shape: tuple[int, ...]) -> Array:
        return read_probabilities(name, value, shape)

    def n_free(self, shape: tuple[int, ...]) -> int:
        return shape[0] * (shape[1] - 1)

    def project(self, value: Array, plain: Array) -> Array:
        shares = short_of_zero(value, plain)
        return shares / shares.sum(1, keepdims=True)

    def chart(self, value: Array, units: Array, counts: Array) -> Chart:
        return charts.simplex(value, NEGLIGIBLE_COUNT / np.maximum(counts, 1e-300))


def short_of_zero(extrapolated: Array, plain: Array) -> Array:
    """Extrapolation may bring a positive parameter much nearer to zero than the plain step does, but not onto it."""
    return np.maximum(extrapolated, 0.1 * plain)


def log_dirichlet(pseudocounts: Any, probabilities: Array) -> Array:
    """Of each row, up to a constant. A probability that is zero stays so, and is left out of the prior."""
    return (pseudocounts * np.log(np.abs(probabilities) + (probabilities == 0))).sum(-1)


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

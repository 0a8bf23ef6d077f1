"""A table's columns one at a time: their moments, their labels, and how a report shows them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from emstep.engine.values import Array

Lines = list[tuple[str, str, Array]]
"""For people to read: a parameter, the column it belongs to, and its value in each component."""
COEFFICIENT = "coefficient"
"""The parameter of the lines that go into a table of coefficients."""
Labels = dict[str, list[Any]]
"""By column name, the labels that the codes 0, 1, 2, ... stand for."""


class NamedColumns(Protocol):
    """What a family may ask of the columns that it is about to be fitted to."""

    @property
    def names(self) -> list[str]: ...
    def levels(self, name: str) -> list[Any]: ...
    def holds_numbers(self, name: str) -> bool: ...
    def no_and_yes(self, name: str) -> list[Any]: ...
    def position(self, column: str | int) -> int: ...
    def subset(self, positions: Sequence[int]) -> "NamedColumns": ...


class Marginal(NamedTuple):
    """The distribution in each component of a column of numbers, or of one outcome of a column of labels."""

    name: str
    position: int
    means: Array
    """By component, as are the variances."""
    variances: Array
    density: Callable[[Array], Array] | None = None
    """From points to (components, points). None for a probability, which needs no histogram."""
    whole: bool = False
    """Whether the values are counts."""
    circular: bool = False
    """Whether they are angles."""

    @staticmethod
    def of_outcome(name: str, position: int, probabilities: Array) -> "Marginal":
        return Marginal(name, position, probabilities, probabilities * (1 - probabilities))

    def standardized(self, weights: Array, values: Array) -> Array:
        """How far each component's value lies from their average, in the column's overall standard deviations."""
        variance = weights @ (self.variances + (self.means - weights @ self.means) ** 2)
        return (values - weights @ values) / (np.sqrt(variance) or 1.0)


class Trend(NamedTuple):
    """A response along one predictor: the rows' `x` and `y`, and each component's mean on a `grid` of x."""

    response: str
    predictor: str
    x: Array
    y: Array
    grid: Array
    curves: Array
    has_others: bool
    """Whether there are other predictors."""


def most_telling(marginals: list[Marginal], weights: Array, most: int) -> list[Marginal]:
    """Those whose means differ most between components, in their own order."""
    between = np.array([weights @ own.standardized(weights, own.means) ** 2 for own in marginals])
    return [marginals[j] for j in np.sort(np.argsort(-between, stable=True)[:most])]


def table_lines(columns: Sequence[str], **arrays: Array) -> Lines:
    """A line for each column of each (k, columns) array, and one for each (k,) array."""
    return [
        (name, columns[j] if array.ndim > 1 else "", values)
        for name, array in arrays.items()
        for j, values in enumerate(array.reshape(len(array), -1).T)
    ]


def column_moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and variance of each column's present cells. A constant column's variance is exactly 0."""
    missing = np.isnan(values)
    incomplete = missing.any()
    origin = np.nan_to_num(np.fmin.reduce(values)) if incomplete else values[0]
    totals = np.maximum(weights @ ~missing if incomplete else weights.sum(), np.finfo(float).tiny)
    deviations = np.subtract(values, origin, dtype=float)
    deviations[missing] = 0
    means = weights @ deviations / totals
    deviations -= means
    deviations[missing] = 0
    return origin + means, weights @ np.square(deviations, out=deviations) / totals


def standardized(values: Array) -> Array:
    """Each column with mean 0 and variance 1. Missing cells get the mean."""
    means, variances = column_moments(values, np.ones(len(values)))
    scores = values - means
    scores /= np.sqrt(np.where(variances > 0, variances, 1.0))
    scores[np.isnan(scores)] = 0
    return scores


def ratio(numerator: Array, denominator: Array, otherwise: Array) -> Array:
    """The quotient where the denominator is positive, and `otherwise` (usually the old estimate) elsewhere."""
    return np.divide(numerator, denominator, out=np.array(otherwise), where=denominator > 0)

"""Free parameters, described as the ways in which a value can move while it keeps its constraints."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from emstep.engine.values import Array, flatten


class Chart(NamedTuple):
    """Local coordinates for a value, one for each free parameter.

    >>> chart = simplex(np.array([0.25, 0.75]), negligible=1e-9)
    >>> chart.size, chart.move(np.array([1.0])).tolist()
    (1, [0.5, 0.5])
    """

    size: int
    move: Callable[[Array], Any]
    """The value after a displacement of `size` numbers, in units where 1 is a large move. Zeros leave it unmoved."""
    boundary: Array
    """For each flattened entry of the value: is it held because it lies on the edge of its range?"""
    curved: bool = False
    """Whether `move` is non-linear."""


def held(value: Any) -> Chart:
    """A value that does not move."""
    return Chart(0, lambda _: value, np.zeros(flatten(value).size, bool))


def free(values: Array, units: ArrayLike, boundary: ArrayLike = False) -> Chart:
    """Each entry moves by itself, except those on a boundary."""
    at_edge = np.broadcast_to(np.asarray(boundary, bool), values.shape)
    steps = np.broadcast_to(np.asarray(units, float), values.shape)[~at_edge]

    def move(displacement: Array) -> Array:
        moved = values.copy()
        moved[~at_edge] += steps * displacement
        return moved

    return Chart(len(steps), move, at_edge.ravel())


def simplex(probabilities: Array, negligible: ArrayLike) -> Chart:
    """Probabilities that sum to 1 along the last axis. Those below `negligible` are on the boundary."""
    at_edge = probabilities < np.asarray(negligible)
    largest = np.arange(probabilities.shape[-1]) == probabilities.argmax(-1)[..., None]
    others = free(probabilities, probabilities, at_edge | largest)

    def move(displacement: Array) -> Array:
        moved = others.move(displacement)
        return moved - largest * (moved - probabilities).sum(-1, keepdims=True)

    certain = largest & (at_edge | largest).all(-1, keepdims=True) & (probabilities.shape[-1] > 1)
    return Chart(others.size, move, (at_edge | certain).ravel())


def combine(build: Callable[..., Any], *parts: Chart) -> Chart:
    """The chart of `build(*values)`, given a chart of each value in flattened order."""
    ends = np.cumsum([part.size for part in parts])
    unmoved = [part.move(np.zeros(part.size)) for part in parts]

    def move(displacement: Array) -> Any:
        shares = [displacement[end - part.size : end] for part, end in zip(parts, ends, strict=True)]
        return build(*(p.move(share) if share.any() else u for p, share, u in zip(parts, shares, unmoved, strict=True)))

    boundary = np.concatenate([part.boundary for part in parts])
    return Chart(int(ends[-1]), move, boundary, any(part.curved for part in parts))

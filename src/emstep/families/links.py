"""What a family offers so that its first parameter can be a generalised linear model of predictors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.values import Array

LARGEST_PREDICTOR = 300.0  # on a log or logit scale: the square of its exponential is still finite


class Link(NamedTuple):
    name: str
    apply: Callable[[Array], Array]
    """From the family's first parameter to the linear predictor."""
    invert: Callable[[Array], Array]


class Scores(NamedTuple):
    """The first two are weighted (groups, k, columns, 8) derivatives of the log density by the linear predictor."""

    slopes: Array
    curvatures: Array
    """Minus the second derivatives."""
    rest: Any
    """Statistics for the family's other parameters, or None if it has none."""


CollectScores = Callable[[Array], Scores]
"""From (groups, k, 8) tiles of weighted responsibilities."""


def _logit(p: Array) -> Array:
    return np.log(p) - np.log1p(-p)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _log(x: Array) -> Array:
    return np.log(np.maximum(x, 1e-100))


IDENTITY = Link("identity", np.asarray, np.asarray)
LOG = Link("log", _log, np.exp)
LOGIT = Link("logit", _logit, _logistic)

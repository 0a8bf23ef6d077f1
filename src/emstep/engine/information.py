"""Standard errors from the observed information, for any model.

Two optional methods of a model serve here:

- `free_parameters(params) -> Chart` gives its constraints. Without it every number in `params` is free, unless the
  likelihood still rises along some: probabilities that sum to 1 are then recognised, and anything else is refused.
- `gradient(params, stats)` gives the derivative of the log-likelihood, shaped like `params`. By Fisher's identity that
  is the derivative of the expected complete-data log-likelihood. It cuts the E-steps for p parameters from p^2 to 2p.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emstep.engine.charts import Chart, combine, free, simplex
from emstep.engine.problem import Problem
from emstep.engine.values import Array, flatten, map_leaves, unflatten
from emstep.engine.workers import Workers, single_threaded_blas
from emstep.errors import InputError, InvalidParameters

MOST_FREE_PARAMETERS = 5000  # the information matrix is then 200 MB
FIRST_DIFFERENCE = 1e-5  # steps in a chart's units, where rounding and truncation errors about balance
SECOND_DIFFERENCE = 1e-3
SINGULAR = 1e-6  # smallest eigenvalue of the information once it is scaled to a unit diagonal
OFF_TOP = 0.3  # standard errors; a converged fit is far nearer, and a constraint that binds is far further
NEGLIGIBLE = 1e-6  # a probability below this is on the boundary

NOT_A_FREE_MAXIMUM = (
    "No standard errors: the likelihood still rises from these parameters. Either the fit has not converged, or they "
    "are constrained, and the model must say how in `free_parameters`."
)
ON_BOUNDARY = "Estimates on the boundary have no standard error; the other errors treat them as known."
NOT_IDENTIFIED = "No standard errors: the information matrix is singular, so the data do not identify the parameters."
NEXT_TO_INVALID = "No standard errors: the estimate lies on the boundary of the valid parameters."


@dataclass(frozen=True)
class StandardErrors:
    errors: Any
    """Shaped like the parameters: NaN where there is none (see `note`), and 0 for a parameter held fixed."""
    note: str | None = None
    identified: bool = True
    root: Array | None = field(default=None, repr=False)
    """R such that R R' is the covariance of the flattened parameters."""


def standard_errors(model: Any, data: Any, params: Any, n_jobs: int | None = None) -> StandardErrors:
    """The standard errors of maximum-likelihood estimates `params` of `model` (see `Model`), on `n_jobs` threads.

    >>> class Mean:
    ...     def expect(self, mean, values):
    ...         return None, -sum((x - mean) ** 2 for x in values) / 2
    >>> round(standard_errors(Mean(), [1, 2, 3, 6], 3.0).errors, 4)
    0.5
    """
    declared = hasattr(model, "free_parameters")
    chart = model.free_parameters(params) if declared else _guessed(params)
    if chart.size > MOST_FREE_PARAMETERS:
        raise InputError(f"standard errors are limited to {MOST_FREE_PARAMETERS} free parameters, not {chart.size}")
    unknown = unflatten(np.full(chart.boundary.size, np.nan), params)
    with Workers(n_jobs) as workers, single_threaded_blas():
        problem = Problem(model, data, workers)
        try:
            if not declared and (rising := _rising(problem, chart)).any():
                chart = _guessed(params, rising)
                if _rising(problem, chart).any():
                    return StandardErrors(unknown, NOT_A_FREE_MAXIMUM)
            jacobian = _derivatives(lambda step: flatten(chart.move(step)), chart.size, chart.boundary.size)
            information = -_hessian(problem, chart, jacobian)
        except InvalidParameters:
            return StandardErrors(unknown, NEXT_TO_INVALID)
    diagonal = information.diagonal()
    if not (diagonal > 1e-12 * diagonal.max(initial=1.0)).all():
        return StandardErrors(unknown, NOT_IDENTIFIED, identified=False)
    scale = np.sqrt(diagonal)
    eigenvalues, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    if eigenvalues.min(initial=1.0) < SINGULAR:
        return StandardErrors(unknown, NOT_IDENTIFIED, identified=False)
    root = jacobian @ (vectors / np.sqrt(eigenvalues) / scale[:, None])
    errors = np.where(chart.boundary, np.nan, np.hypot.reduce(root, axis=1, initial=0.0))
    return StandardErrors(unflatten(errors, params), ON_BOUNDARY if chart.boundary.any() else None, root=root)


def _guessed(params: Any, rising: Array | None = None) -> Chart:
    """Every number is free, except that an array which is `rising` and sums to 1 keeps doing so."""
    parts: list[Chart] = []

    def describe(leaf: Any, rises: Any) -> None:
        values = np.atleast_1d(np.asarray(leaf, float))
        if np.any(rises) and values.min() >= 0 and np.allclose(values.sum(-1), 1, rtol=0, atol=1e-9):
            parts.append(simplex(values, NEGLIGIBLE))
        else:
            parts.append(free(values, np.maximum(np.abs(values), 1e-2)))

    map_leaves(describe, params, unflatten(np.zeros(flatten(params).size) if rising is None else rising, params))
    return combine(lambda *leaves: unflatten(flatten(leaves), params), *parts)


def _rising(problem: Problem, chart: Chart) -> Array:
    """Along each of the chart's directions, whether the top is still a good part of a standard error away."""

    def objective(step: Array) -> float:
        return problem.evaluate(chart.move(SECOND_DIFFERENCE * step)).objective

    centre = objective(np.zeros(chart.size))
    up, down = np.array([(objective(step), objective(-step)) for step in np.eye(chart.size)]).reshape(-1, 2).T - centre
    return np.abs(up - down) / 2 > OFF_TOP * np.sqrt(np.abs(up + down)) + 1e-12 * abs(centre)


def _hessian(problem: Problem, chart: Chart, jacobian: Array) -> Array:
    if hasattr(problem.model, "gradient"):
        with suppress(NotImplementedError):  # as from a family that has none
            return _hessian_by_gradient(problem, chart, jacobian)
    return _second_derivatives(lambda step: problem.evaluate(chart.move(step)).log_likelihood, chart.size)


def _hessian_by_gradient(problem: Problem, chart: Chart, jacobian: Array) -> Array:
    def gradient(step: Array) -> Array:
        point = problem.evaluate(chart.move(step))
        return np.where(chart.boundary, 0.0, flatten(problem.model.gradient(point.params, point.stats)))

    hessian = jacobian.T @ _derivatives(gradient, chart.size, len(jacobian))
    if chart.curved:  # the chain rule's second term: against a constraint the gradient is not zero
        origin = np.zeros(chart.size)
        slope, centre = gradient(origin), flatten(chart.move(origin))
        hessian += _second_derivatives(lambda step: slope @ (flatten(chart.move(step)) - centre), chart.size)
    return (hessian + hessian.T) / 2


def _derivatives(function: Callable[[Array], Array], size: int, length: int) -> Array:
    columns = np.empty((length, size))
    for column, step in zip(columns.T, FIRST_DIFFERENCE * np.eye(size), strict=True):
        column[:] = (function(step) - function(-step)) / (2 * FIRST_DIFFERENCE)
    return columns


def _second_derivatives(function: Callable[[Array], float], size: int) -> Array:
    centre, steps = function(np.zeros(size)), SECOND_DIFFERENCE * np.eye(size)

    def curvature(step: Array) -> float:
        return (function(step) + function(-step) - 2 * centre) / SECOND_DIFFERENCE**2

    hessian = np.diag([curvature(step) for step in steps])
    for i, j in zip(*np.triu_indices(size, 1), strict=True):
        hessian[i, j] = hessian[j, i] = (curvature(steps[i] + steps[j]) - hessian[i, i] - hessian[j, j]) / 2
    return hessian

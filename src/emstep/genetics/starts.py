"""Starting frequencies that a user gave, and the step onto the boundary that EM only ever approaches."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from emstep.engine import Fit, Settings, solve
from emstep.engine.values import Array
from emstep.errors import InputError, InvalidParameters
from emstep.genetics.model import GeneCounting, Pairs

ALL = "frequencies"  # fixes every frequency
SUMMING = 1e-9  # how far a model file's frequencies may miss a sum of 1
ROUNDING = 0.02  # how far typed values such as .33/.33/.33 may miss a sum of 1
REVIVED = 1e-4  # what free frequencies that start at zero share, because EM never moves a zero


def check_start(start: Mapping[str, float], fixed: Collection[str]) -> None:
    for name, value in start.items():
        if not 0 <= value <= 1:
            raise InputError(f"the starting frequency of {name} is {value}; it must lie between 0 and 1")
    if (total := sum(start.values())) > 1 + ROUNDING:
        raise InputError(f"the starting frequencies add up to {total:g}, which is more than 1")
    for name in fixed:
        if name not in start and not (name == ALL and start):
            raise InputError(f"{name} is to be held fixed but has no starting value; give it one with --start")


def starting_point(names: Sequence[str], start: Mapping[str, float], fixed: Collection[str]) -> tuple[Array, Array]:
    """The frequencies, in which those not named share what is left, and which of them are fixed."""
    check_start(start, fixed)
    values = np.array([start.get(name, np.nan) for name in names], float)
    unnamed, total = np.isnan(values), np.nansum(values)
    if total < 1 - ROUNDING and not unnamed.any():
        raise InputError(f"the starting frequencies add up to {total:g}, not 1")
    values[unnamed] = (1 - total if total < 1 - SUMMING else 0) / max(unnamed.sum(), 1)
    held = np.array([name in fixed or (ALL in fixed and ALL not in names) for name in names])
    room = 1 - values[held].sum()
    if held.all() or room < SUMMING:
        values[~held] = 0
        return values / (1 if abs(room) < SUMMING else values.sum()), np.ones_like(held)
    stuck = ~held & (values < 1e-15)
    values[stuck] = REVIVED * room / max(stuck.sum(), 1)
    values[~held] *= room / values[~held].sum()
    return values, held


def on_boundary(model: GeneCounting, data: Pairs, fit: Fit, settings: Settings, vanishing: Array) -> Fit:
    """`fit` with the `vanishing` frequencies at zero, if that is no worse; else as it was."""
    free = ~model.fixed & ~vanishing
    if not vanishing.any() or not fit.params[free].any():
        return fit
    start = np.where(vanishing, 0, fit.params)
    start[free] *= (1 - start[model.fixed].sum()) / start[free].sum()
    try:
        edge = solve(model, data, replace(settings, callback=None, accelerate=True), start)
    except InvalidParameters:
        return fit
    if edge.log_likelihood < fit.log_likelihood - settings.tol - 1e-14 * abs(fit.log_likelihood) - model.slack(start):
        return fit
    trace = np.append(fit.trace, edge.log_likelihood)
    return replace(edge, trace=trace, n_expect=fit.n_expect + edge.n_expect, starts=fit.starts)

"""Stopping a fit, and going on later from its parameters."""

from math import inf, isinf
from typing import Any

import numpy as np

from emstep.engine.climb import Climb
from emstep.engine.problem import REFUSALS, Problem
from emstep.engine.results import Starts
from emstep.engine.settings import Settings, State
from emstep.engine.stepping import ROUNDING
from emstep.engine.values import flatten, unflatten
from emstep.errors import InputError


def state_of(climb: Climb, starts: Starts) -> State:
    remaining = float(climb.state["remaining"])
    return {
        "params": flatten(climb.point.params),
        "trace": climb.trace.copy(),
        "n_expect": climb.n_expect,
        "remaining": None if isinf(remaining) else remaining,
        "starts": list(starts),
    }


def resumed(problem: Problem, state: State, template: Any, settings: Settings) -> tuple[Climb, Starts] | None:
    """None for the state of some other fit, as when another release took a search's fits in another order."""
    try:
        numbers, trace = (np.array(state[name], float).ravel() for name in ("params", "trace"))
        remaining = inf if state["remaining"] is None else float(state["remaining"])
        n_expect, starts, latest = int(state["n_expect"]), Starts(*map(int, state["starts"])), trace[-1]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"the checkpoint is damaged ({error}); delete it to start again") from error
    if numbers.size != flatten(template).size:
        return None
    try:
        climb = Climb(problem, unflatten(numbers, template), settings)
        params, stats, log_likelihood, objective = climb.point
        following = problem.model.maximize(params, stats)
        gain = problem.evaluate(following).objective - objective
    except REFUSALS:
        return None
    # Parameters of a looser model fall in the next step, and those of a stricter one are not at the top.
    rounding = ROUNDING * (1 + abs(objective))
    leeway, most = rounding + problem.hooks.slack(following), 10 * settings.tol if remaining < settings.tol else inf
    if abs(log_likelihood - latest) > rounding:
        return None
    if gain < -leeway and isinf(problem.hooks.slack(params)):  # they lie beyond a bound, which one step restores
        climb = Climb(problem, following, settings)
        trace, remaining = np.append(trace, climb.point.log_likelihood), inf
    elif not -leeway <= gain <= most + leeway:
        return None
    climb.continue_trace(trace, n_expect, remaining)
    return climb, starts

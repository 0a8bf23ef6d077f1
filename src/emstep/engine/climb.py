"""One climb from one start: plain steps, safeguarded acceleration and the stopping rule."""

from collections.abc import Callable
from math import inf, isinf
from typing import Any

import numpy as np

from emstep.engine.acceleration import QuasiNewton, Squarem, restore_accelerator
from emstep.engine.journal import State
from emstep.engine.problem import Point, Problem
from emstep.engine.results import Fit, Step
from emstep.engine.settings import Settings
from emstep.engine.values import flatten, unflatten
from emstep.errors import InvalidParameters, ObjectiveFell

RESOLUTION = 1e-15  # a relative change in the objective that float64 cannot tell from none
ROUNDING = 1e-10  # the relative fall that long sums can explain
FIRST_LEAP = 5  # E-steps; the first steps bend too much to extrapolate
SLOW_CLIMB = 12  # E-steps; a climb that needs more repays the dearer quasi-Newton steps


def projected_gain(earlier: float, latest: float) -> float:
    """The latest gain and all still to come if gains keep shrinking at this rate (Aitken; Böhning et al. 1994)."""
    return latest / (1 - latest / earlier) if latest < earlier else inf


class Climb:
    """A fit in progress, which a race can advance a little at a time."""

    def __init__(self, problem: Problem, start: Any, settings: Settings) -> None:
        self.problem = problem
        self.settings = settings
        self.point = problem.evaluate(start)
        self.trace = [self.point.log_likelihood]
        self.n_expect = 1
        self.remaining = inf
        """The projected gain still to be had."""
        self.stopped = False
        self.discarded = False
        """Whether it had collapsed when a race last looked."""
        self.unseen = [self._step()] if settings.callback else []
        """Steps that the callback will be shown if this climb wins its race."""
        self.on_update: Callable[[Climb], None] | None = None
        self._previous: Point | None = None  # where the latest update came from, if it was a plain step
        self._accelerator: Squarem | QuasiNewton = Squarem(problem)
        self._may_switch = True
        self._leap_gain = inf  # of the latest leaps, unless the stopping rule has since failed

    def converged(self, tol: float) -> bool:
        return self.remaining < tol

    def finished(self, tol: float) -> bool:
        return self.remaining < tol or self.stopped or len(self.trace) > self.settings.max_iter

    def collapsed(self) -> str | None:
        return self.problem.hooks.collapsed(self.point.params, self.point.stats)

    def result(self) -> Fit:
        params, _, log_likelihood, objective = self.point
        converged, trace = self.converged(self.settings.tol), np.array(self.trace)
        return Fit(params, log_likelihood, objective, converged, trace, self.n_expect, collapsed=self.collapsed())

    def state(self) -> State:
        """All that the next steps depend on. A finished climb has none, so its accelerator is left out."""
        accelerator = Squarem(self.problem) if self.finished(self.settings.tol) else self._accelerator
        return {
            "params": flatten(self.point.params),
            "previous": self._previous and flatten(self._previous.params),
            "trace": list(self.trace),
            "n_expect": self.n_expect,
            "remaining": None if isinf(self.remaining) else self.remaining,
            "leap_gain": None if isinf(self._leap_gain) else self._leap_gain,
            "may_switch": self._may_switch,
            "accelerator": accelerator.state(),
        }

    @staticmethod
    def resumed(problem: Problem, state: State, template: Any, settings: Settings) -> "Climb | None":
        """None unless `state` is a place on a climb of this very problem."""

        def params(numbers: Any) -> Any:
            return unflatten(np.array(numbers, float).reshape(flatten(template).shape), template)

        if np.size(state["params"]) != flatten(template).size:
            return None
        try:
            climb = Climb(problem, params(state["params"]), settings)
        except InvalidParameters:
            return None
        climb._previous = None if state["previous"] is None else problem.evaluate(params(state["previous"]))
        climb.trace, climb.n_expect = list(map(float, state["trace"])), int(state["n_expect"])
        climb.remaining, climb._leap_gain = (
            inf if state[key] is None else float(state[key]) for key in ("remaining", "leap_gain")
        )
        climb._accelerator = restore_accelerator(problem, state["accelerator"])
        climb._may_switch = bool(state["may_switch"])
        return climb if climb._is_on_its_path() else None

    def _is_on_its_path(self) -> bool:
        """Parameters of a looser model fall in the next step, and those of a stricter one are not at the top."""
        params, stats, log_likelihood, objective = self.point
        following = self.problem.model.maximize(params, stats)
        gain, rounding = self.problem.evaluate(following).objective - objective, ROUNDING * (1 + abs(objective))
        leeway = rounding + self.problem.hooks.slack(following)
        most = 10 * self.settings.tol if self.converged(self.settings.tol) else inf
        return abs(log_likelihood - self.trace[-1]) <= rounding and -leeway <= gain <= most + leeway

    def advance(self, tol: float, n_expect: float = inf) -> None:
        """Climb until finished, or until the climb has taken `n_expect` E-steps in all."""
        while self.n_expect < n_expect and not self.finished(tol):
            params = self.problem.model.maximize(self.point.params, self.point.stats)
            if not (self.settings.accelerate and not self._near_top(tol) and self._leap(params)):
                self._take_plain_step(params)

    def _near_top(self, tol: float) -> bool:
        """If so, plain steps are taken, because the stopping rule needs two of their gains in a row."""
        gain = abs(self.point.objective - self._previous.objective) if self._previous else 0.0
        return max(self._leap_gain, gain * self._accelerator.slowness) < tol

    def _leap(self, plain: Any) -> bool:
        if self.n_expect < FIRST_LEAP:
            return False
        if self._may_switch and self.n_expect >= SLOW_CLIMB and isinstance(self._accelerator, Squarem):
            self._accelerator, self._may_switch = QuasiNewton.succeeding(self._accelerator, plain), False
        landing = self._accelerator.leap(self._previous, self.point, plain, self._evaluate)
        if landing is not None:
            gain = landing.objective - self.point.objective
            self._leap_gain = gain if isinf(self._leap_gain) else max(gain, min(self._leap_gain / 4, 100 * gain))
            self.remaining = inf
            self._move(landing, previous=None)
        return landing is not None

    def _take_plain_step(self, params: Any) -> None:
        point = self._evaluate(params)
        gain, size = point.objective - self.point.objective, 1 + abs(point.objective)
        settled = abs(gain) <= RESOLUTION * size
        if gain < 0 and not settled:
            slack = self.problem.hooks.slack(params)
            if -gain > slack + ROUNDING * size:
                raise ObjectiveFell(
                    f"update {len(self.trace)} lowered the objective from {self.point.objective!r} to "
                    f"{point.objective!r}: `maximize` does not raise the function whose statistics `expect` returns"
                )
            settled = not isinf(slack)
            if isinf(slack) and isinstance(self._accelerator, QuasiNewton):
                self._accelerator = Squarem(self.problem)  # the other heads for a top that EM will not stay on
        if settled:
            self.remaining = 0.0
        elif self._previous is not None:
            earlier = abs(self.point.objective - self._previous.objective)
            # Just after a leap, fast directions hide the slow one from Aitken's ratio.
            self.remaining = max(projected_gain(earlier, abs(gain)), abs(gain) * self._accelerator.slowness)
            self._leap_gain = inf
        self._move(point, previous=self.point)

    def _evaluate(self, params: Any) -> Point:
        point = self.problem.evaluate(params)
        self.n_expect += 1
        return point

    def _move(self, point: Point, previous: Point | None) -> None:
        self.point, self._previous = point, previous
        self.trace.append(point.log_likelihood)
        if self.settings.callback:
            self.unseen.append(self._step())
        if self.on_update:
            self.on_update(self)

    def _step(self) -> Step:
        return Step(len(self.trace) - 1, self.point.params, self.point.log_likelihood, self.point.objective)

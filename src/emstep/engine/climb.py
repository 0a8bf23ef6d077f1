"""One climb from one start: plain steps, safeguarded acceleration and the stopping rule."""

from collections.abc import Callable
from math import inf, isinf, sqrt
from typing import Any

import numpy as np

from emstep.engine.problem import Point, Problem
from emstep.engine.results import Step
from emstep.engine.settings import Settings
from emstep.engine.values import flatten, unflatten
from emstep.errors import InvalidParameters, ObjectiveFell

RESOLUTION = 1e-15  # a relative change in the objective that float64 cannot tell from none
ROUNDING = 1e-10  # the relative fall that long sums can explain
SHORTEST_LEAP = 1.5  # below this stride a leap gains less than the plain steps that it costs
STRIDE_GROWTH = 4.0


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
        self.unseen = [self._step()] if settings.callback else []
        """Steps that the callback will be shown if this climb wins its race."""
        self.on_update: Callable[[Climb], None] | None = None
        self._previous: Point | None = None  # where the latest update came from, if it was a plain step
        self._leap_gain = 0.0
        self._max_stride = STRIDE_GROWTH
        self._slowness = 1.0  # about 1 / (1 - rate) for the slowest direction lately seen

    def converged(self, tol: float) -> bool:
        return self.remaining < tol

    def finished(self, tol: float) -> bool:
        return self.remaining < tol or self.stopped or len(self.trace) > self.settings.max_iter

    def collapsed(self) -> str | None:
        return self.problem.hooks.collapsed(self.point.params, self.point.stats)

    def advance(self, tol: float, n_expect: float = inf) -> None:
        """Climb until finished, or until the climb has taken `n_expect` E-steps in all."""
        while self.n_expect < n_expect and not self.finished(tol):
            params = self.problem.model.maximize(self.point.params, self.point.stats)
            if not (self._wants_leap(tol) and self._leap(params)):
                self._take_plain_step(params)

    def _wants_leap(self, tol: float) -> bool:
        if not self.settings.accelerate or self._previous is None:
            return False
        # Near the top a second plain step is taken, because the stopping rule needs two gains in a row.
        gain = abs(self.point.objective - self._previous.objective)
        return self.remaining < inf or max(gain * self._slowness, self._leap_gain) >= tol or self._leap_gain == 0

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
        if settled:
            self.remaining = 0.0
        elif self._previous is not None:
            earlier = abs(self.point.objective - self._previous.objective)
            # Just after a leap, fast directions hide the slow one from Aitken's ratio.
            self.remaining = max(projected_gain(earlier, abs(gain)), abs(gain) * self._slowness)
            self._leap_gain = 0.0
        self._move(point, previous=self.point)

    def _leap(self, next_params: Any) -> bool:
        """SQUAREM (Varadhan & Roland 2008, scheme S3), kept only if it ends higher after one more EM step."""
        assert self._previous is not None
        origin, middle = flatten(self._previous.params), flatten(self.point.params)
        change = middle - origin
        bend = flatten(next_params) - middle - change
        units = self.problem.hooks.units(self.point.params)
        scaled_change, scaled_bend = change / units, bend / units
        curvature = float(scaled_bend @ scaled_bend)
        if not 0 < curvature < inf:
            return False
        stride = min(sqrt(float(scaled_change @ scaled_change) / curvature), self._max_stride)
        while stride >= SHORTEST_LEAP:
            params = unflatten(origin + (2 * stride) * change + (stride * stride) * bend, next_params)
            if (landing := self._land(params)) is None:
                stride = (stride + 1) / 2
            elif landing.objective >= self.point.objective:
                if stride == self._max_stride:
                    self._max_stride *= STRIDE_GROWTH
                self._slowness = max(stride, 0.8 * self._slowness)
                self._leap_gain = landing.objective - self.point.objective or RESOLUTION
                self.remaining = inf
                self._move(landing, previous=None)
                return True
            else:
                self._max_stride = max(STRIDE_GROWTH, stride / STRIDE_GROWTH)
                break
        return False

    def _land(self, params: Any) -> Point | None:
        """One EM step from extrapolated parameters, which also restores any constraint that they break."""
        if not self.problem.hooks.valid(params):
            return None
        try:
            with np.errstate(all="ignore"):
                return self._evaluate(self.problem.model.maximize(params, self._evaluate(params).stats))
        except InvalidParameters:
            return None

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

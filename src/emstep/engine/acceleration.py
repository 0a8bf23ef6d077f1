"""Longer steps than EM's own. Each is kept only if it raises the objective."""

from collections.abc import Callable
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.journal import State
from emstep.engine.problem import Point, Problem
from emstep.engine.values import Array, flatten, unflatten
from emstep.errors import InvalidParameters

Evaluate = Callable[[Any], Point]

SHORTEST_STRIDE = 1.5  # below this a leap gains less than the plain steps that it costs
STRIDE_GROWTH = 4.0
MOST_PAIRS = 12
HISTORY_NUMBERS = 1_000_000
UPPER = np.triu(np.ones((MOST_PAIRS, MOST_PAIRS)))


def _length(vector: Array) -> float:
    return sqrt(np.vdot(vector, vector))


class Squarem:
    """Varadhan & Roland (2008), scheme S3. It needs nothing from a model but the EM step."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.slowness = 1.0
        """About 1 / (1 - rate of convergence) in the slowest direction lately seen."""
        self._max_stride = STRIDE_GROWTH

    def leap(self, previous: Point | None, point: Point, plain: Any, evaluate: Evaluate) -> Point | None:
        """`point` is one EM step from `previous`, if there is one, and `plain` is one EM step from `point`."""
        if previous is None:
            return None
        origin, middle = flatten(previous.params), flatten(point.params)
        change = middle - origin
        bend = flatten(plain) - middle - change
        units = self.problem.hooks.units(point.params)
        speed, curvature = _length(change / units), _length(bend / units)
        if not 0 < curvature < inf:
            return None
        stride = min(speed / curvature, self._max_stride)
        while stride >= SHORTEST_STRIDE:
            landing = self._land(unflatten(origin + (2 * stride) * change + stride**2 * bend, plain), evaluate)
            if landing is None:
                stride = (stride + 1) / 2
            elif landing.objective >= point.objective:
                if stride == self._max_stride:
                    self._max_stride *= STRIDE_GROWTH
                self.slowness = max(stride, 0.8 * self.slowness)
                return landing
            else:
                self._max_stride = max(STRIDE_GROWTH, stride / STRIDE_GROWTH)
                break
        return None

    def state(self) -> State:
        return {"slowness": self.slowness, "max_stride": self._max_stride}

    def _land(self, params: Any, evaluate: Evaluate) -> Point | None:
        """One EM step from extrapolated parameters, which also restores any constraint that they break."""
        if not self.problem.hooks.valid(params):
            return None
        try:
            with np.errstate(all="ignore"):
                return evaluate(self.problem.model.maximize(params, evaluate(params).stats))
        except InvalidParameters:
            return None


class Slope(NamedTuple):
    position: Array
    gradient: Array
    em_step: Array


class QuasiNewton:
    """L-BFGS with the EM step as its preconditioned gradient, after QN2 of Jamshidian & Jennrich (1997).

    On long curved ridges it needs a half to a fifth of SQUAREM's E-steps. The model must have `gradient` and `project`.
    """

    def __init__(self, problem: Problem, n_pairs: int, slowness: float) -> None:
        self.model, self.n_pairs, self.slowness = problem.model, n_pairs, slowness
        self._last: Slope | None = None
        self._pairs: list[Slope] = []  # moves, with the falls in gradient and in EM step along them
        self._length = 1.0

    @staticmethod
    def succeeding(squarem: Squarem, params: Any) -> "QuasiNewton | Squarem":
        model, n_pairs = squarem.problem.model, min(MOST_PAIRS, HISTORY_NUMBERS // flatten(params).size)
        if n_pairs < 3 or not hasattr(model, "gradient") or squarem.problem.hooks.project(params, params) is None:
            return squarem
        return QuasiNewton(squarem.problem, n_pairs, squarem.slowness)

    def leap(self, previous: Point | None, point: Point, plain: Any, evaluate: Evaluate) -> Point | None:
        with np.errstate(all="ignore"):
            position = flatten(point.params)
            here = Slope(position, flatten(self.model.gradient(point.params, point.stats)), flatten(plain) - position)
            self._remember(here)
            direction = self._direction(here)
            rise, length, n_tried = float(here.gradient @ direction), self._length, 0
            while 0 < rise < inf and n_tried < 2 and length > 1e-3 and (self._pairs or length > 1):
                try:
                    params = self.model.project(unflatten(position + length * direction, plain), plain)
                    landing = evaluate(params)
                except InvalidParameters:
                    length /= 2
                    continue
                gain, n_tried = landing.objective - point.objective, n_tried + 1
                if gain > 0.05 * length * rise:
                    self._length = 2 * length if gain > 0.95 * length * rise else 1.0
                    em_rise = float(here.gradient @ here.em_step)
                    self.slowness = max(length * rise / em_rise if em_rise > 0 else 1.0, 0.8 * self.slowness, 1.0)
                    return landing
                length *= max(0.1, min(0.5, length * rise / (2 * (length * rise - gain))))  # the top of the parabola
        self._length = 1.0 if self._pairs or n_tried else 2.0
        self._pairs = []
        return None

    def state(self) -> State:
        slopes = [list(slope) for slope in (self._last, *self._pairs) if slope]
        return {"slowness": self.slowness, "n_pairs": self.n_pairs, "length": self._length, "slopes": slopes}

    def _remember(self, here: Slope) -> None:
        if last := self._last:
            pair = Slope(here.position - last.position, last.gradient - here.gradient, last.em_step - here.em_step)
            curvature = pair.position @ pair.gradient
            if curvature > 0.01 * abs(pair.position @ last.gradient) and pair.gradient @ pair.em_step > 0:
                self._pairs = [*self._pairs[1 - self.n_pairs :], pair]
        self._last = here

    def _direction(self, here: Slope) -> Array:
        """The two-loop recursion in matrix form (Byrd, Nocedal & Schnabel 1994)."""
        if not self._pairs:
            return here.em_step
        moves, gradients, em_steps = np.array(self._pairs).transpose(1, 0, 2)
        products = moves @ gradients.T
        inverse = np.linalg.inv(products * UPPER[: len(products), : len(products)])
        shares = inverse @ (moves @ here.gradient)
        direction = here.em_step - shares @ em_steps
        return direction + (products.diagonal() * shares - gradients @ direction) @ inverse @ moves


def restore_accelerator(problem: Problem, state: State) -> Squarem | QuasiNewton:
    if "max_stride" in state:
        squarem = Squarem(problem)
        squarem.slowness, squarem._max_stride = float(state["slowness"]), float(state["max_stride"])
        return squarem
    restored = QuasiNewton(problem, int(state["n_pairs"]), float(state["slowness"]))
    slopes = [Slope(*np.array(slope, float)) for slope in state["slopes"]]
    restored._length, restored._last, restored._pairs = (
        float(state["length"]),
        slopes[0] if slopes else None,
        slopes[1:],
    )
    return restored

"""Racing starts: many short climbs, the best continued (Biernacki, Celeux & Govaert 2003), in halving rounds."""

from collections.abc import Callable, Iterable
from math import ceil, inf
from time import perf_counter
from typing import Any

import numpy as np

from emstep.engine.climb import Climb
from emstep.engine.problem import Problem
from emstep.engine.results import Starts
from emstep.engine.settings import Settings
from emstep.errors import InvalidParameters

FIRST_ROUND = 8  # E-steps; each later round doubles the total
FINALISTS = 3
LONGEST_FINAL = 1000  # E-steps; only the winner goes further
MOST_REVISIONS = 20
AGREEMENT = 50  # climbs this many `race_tol` apart are on the same optimum
THREADED_STEP = 2e-4  # seconds; quicker E-steps are mostly Python, which threads only slow down


class Race:
    def __init__(self, settings: Settings, on_update: Callable[[Climb], None] | None) -> None:
        self.settings = settings
        self.on_update = on_update
        self.tol = max(settings.tol, settings.race_tol)
        self.margin = AGREEMENT * self.tol
        self.n_tried = 0
        self.n_collapsed = 0
        self._finishers: list[float] = []
        self._step_seconds = 0.0

    def run(self, problem: Problem, starts: Iterable[Any], rng: np.random.Generator) -> list[Climb]:
        """The leading climbs, best first and one per optimum. They are collapsed only if all are."""
        leaders = self._knock_out(self._enter(problem, starts), rival=-inf)
        for _ in range(MOST_REVISIONS):
            revisions = list(problem.hooks.revisions(leaders[0].point.params, problem.data, rng))
            if not revisions:
                break
            to_beat = -inf if leaders[0].collapsed() else leaders[0].point.objective + self.margin
            try:
                best = self._knock_out(self._enter(problem, revisions), rival=to_beat)[0]
            except InvalidParameters:
                break
            if best.point.objective <= to_beat or best.collapsed():
                break
            leaders = [best, *leaders[: FINALISTS - 1]] if to_beat > -inf else [best]
        distinct = leaders[:1]
        for climb in leaders[1:]:
            if distinct[-1].point.objective - climb.point.objective > self.margin:
                distinct.append(climb)
        return distinct

    def play_off(self, problem: Problem, leaders: list[Climb]) -> Climb:
        """The best on all the data of the leaders on a subsample."""
        climbs = self._begin(problem, [leader.point.params for leader in leaders])
        budget = 2
        while len(climbs) > 1 and budget <= LONGEST_FINAL:
            self._advance(climbs, budget)
            climbs.sort(key=_rank)
            best = climbs[0].point.objective
            climbs = climbs[:1] + [c for c in climbs[1:] if self._may_pass(c, best + self.margin) and not c.collapsed()]
            budget *= 2
        return climbs[0]

    def summary(self, best: float) -> Starts:
        agreed = sum(abs(objective - best) <= self.margin for objective in self._finishers)
        return Starts(self.n_tried, len(self._finishers), agreed, self.n_collapsed)

    def _enter(self, problem: Problem, starts: Iterable[Any]) -> list[Climb]:
        starts = list(starts)
        self.n_tried += len(starts)
        return self._begin(problem, starts)

    def _begin(self, problem: Problem, starts: list[Any]) -> list[Climb]:
        climbs, refusal, self._step_seconds = [], None, inf
        for start in starts:
            began = perf_counter()
            try:
                climbs.append(Climb(problem, start, self.settings))
            except InvalidParameters as error:
                refusal = error
                self.n_collapsed += 1
            else:
                climbs[-1].on_update = self.on_update
                self._step_seconds = min(self._step_seconds, perf_counter() - began)
        if not climbs:
            raise refusal or InvalidParameters("the model gave no start")
        return climbs

    def _knock_out(self, climbs: list[Climb], rival: float) -> list[Climb]:
        """Halve the field each round. A place lost to a collapse goes to the next in line."""
        fallen: list[Climb] = []
        waiting, places, budget = climbs, len(climbs), FIRST_ROUND
        while True:
            field: list[Climb] = []
            while waiting and len(field) < places:
                called, waiting = waiting[: places - len(field)], waiting[places - len(field) :]
                self._advance(called, budget)
                for climb in called:
                    (fallen if climb.collapsed() else field).append(climb)
            field.sort(key=lambda climb: -climb.point.objective)
            if not field or budget >= LONGEST_FINAL:
                break
            to_pass = max(rival, field[0].point.objective - self.margin)
            if places <= FINALISTS and not any(self._may_pass(climb, to_pass) for climb in field):
                break
            waiting = field + waiting
            places, budget = max(FINALISTS, ceil(places / 2)), 2 * budget
        self.n_collapsed += len(fallen)
        ended = [climb for climb in field + waiting if climb.converged(self.tol) or climb in field[:1]]
        self._finishers += [climb.point.objective for climb in ended]
        return field or [max(fallen, key=lambda climb: climb.point.objective)]

    def _may_pass(self, climb: Climb, objective: float) -> bool:
        """Whether an unfinished climb could reach `objective` if its recent pace held for a long time."""
        if climb.finished(self.tol):
            return False
        recent = climb.trace[-1] - climb.trace[-min(len(climb.trace), 5)]
        return climb.point.objective + 20 * abs(recent) >= objective

    def _advance(self, climbs: list[Climb], budget: int) -> None:
        def advance(climb: Climb) -> None:
            climb.advance(self.tol, budget)

        problem = climbs[0].problem
        if self._step_seconds > THREADED_STEP and len(problem.chunks) <= len(climbs):
            problem.workers.map(advance, climbs)
        else:
            for climb in climbs:
                advance(climb)


def _rank(climb: Climb) -> tuple[bool, float]:
    return climb.collapsed() is not None, -climb.point.objective

"""Racing starts: many short climbs, the best continued (Biernacki, Celeux & Govaert 2003), in halving rounds."""

from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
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
MOST_HEATS = 40  # after the first: revisions of the leader, and more starts
AGREEMENT = 50  # climbs this many `race_tol` apart are on the same optimum
THREADED_STEP = 2e-4  # seconds; quicker E-steps are mostly Python, which threads only slow down


class Race:
    def __init__(
        self, settings: Settings, n_starts: int, most_starts: int, on_update: Callable[[Climb], None] | None
    ) -> None:
        self.settings, self.n_starts, self.most_starts = settings, n_starts, most_starts
        self.on_update = on_update
        self.tol = max(settings.tol, settings.race_tol)
        self.margin = AGREEMENT * self.tol
        self.n_tried = 0
        self.n_collapsed = 0
        self._reserve: list[Climb] = []
        self._finishers: list[float] = []
        self._step_seconds = 0.0

    def run(self, problem: Problem, starts: Iterator[Any], rng: np.random.Generator) -> list[Climb]:
        """The leading climbs, best first and one per optimum. They are collapsed only if all are."""
        climbs = self._enter(problem, islice(starts, self.n_starts))
        leaders = self._knock_out(climbs, rival=-inf)
        self._count_finishers(climbs, leaders[0].point.objective, leaders[0])
        self._reserve = [climb for climb in climbs if not climb.discarded]
        n_fresh, n_fruitless = len(climbs), 0
        for _ in range(MOST_HEATS):
            if n_fruitless >= self._patience(leaders[0], n_fresh) or 0 < self.most_starts <= self.n_tried:
                break
            fresh = list(islice(starts, self.n_starts // 2 if self.most_starts and n_fruitless else 0))
            room = max(self.n_starts, self.most_starts - self.n_tried) if self.most_starts else None
            try:
                revisions = islice(problem.hooks.revisions(leaders[0].point.params, problem.data, rng), room)
                climbs = self._enter(problem, [*fresh, *revisions])
            except InvalidParameters:
                break
            lead = -inf if leaders[0].discarded else leaders[0].point.objective
            rivals = [climb for climb in self._knock_out(climbs, rival=lead + self.tol) if not climb.discarded]
            leaders = self._distinct(sorted(leaders + rivals, key=_rank))
            improved = bool(rivals) and rivals[0].point.objective > lead + self.margin
            self._count_finishers(climbs[: len(fresh)], leaders[0].point.objective, rivals[0] if improved else None)
            n_fresh, n_fruitless = n_fresh + len(fresh), 0 if improved else n_fruitless + 1
        return self._distinct(leaders)

    def _patience(self, leader: Climb, n_fresh: int) -> int:
        """How many further heats may bring nothing. The fewer the starts that found the lead, the more."""
        if not self.most_starts:
            return 1
        agreed = self.summary(leader.point.objective).agreed
        return 1 if 4 * agreed >= 3 * n_fresh else 3 if 5 * agreed >= n_fresh else 6

    def _count_finishers(self, climbs: list[Climb], top: float, winner: Climb | None) -> None:
        arrived = (climb for climb in climbs if climb.converged(self.tol) or climb.point.objective >= top - self.margin)
        ended = [climb for climb in arrived if climb is not winner and not climb.discarded]
        self._finishers += [climb.point.objective for climb in ([*ended, winner] if winner else ended)]

    def _distinct(self, leaders: list[Climb]) -> list[Climb]:
        distinct = leaders[:1]
        for climb in leaders[1:]:
            if distinct[-1].point.objective - climb.point.objective > 5 * self.tol:
                distinct.append(climb)
        return distinct[:FINALISTS]

    def first_sound(self, leaders: list[Climb]) -> Climb:
        """A leader can still collapse in its last steps; the next in line then takes over."""
        for climb in dict.fromkeys([*leaders, *sorted(self._reserve, key=_rank)]):
            climb.advance(self.settings.tol, LONGEST_FINAL)
            if not climb.collapsed():
                return climb
            self.n_collapsed += not climb.discarded
        return leaders[0]

    def play_off(self, problem: Problem, leaders: list[Climb]) -> Climb:
        """The best on all the data of the leaders on a subsample."""
        climbs = self._begin(problem, [problem.hooks.generalize(leader.point.params) for leader in leaders])
        budget = 3
        while len(climbs) > 1 and budget <= LONGEST_FINAL:
            self._advance(climbs, budget)
            for climb in climbs:
                climb.discarded = climb.collapsed() is not None
            climbs.sort(key=_rank)
            best = climbs[0].point.objective
            climbs = climbs[:1] + [
                c for c in climbs[1:] if self._may_pass(c, best + self.tol, reach=5, span=1) and not c.discarded
            ]
            budget *= 2
        return climbs[0]

    def summary(self, best: float) -> Starts:
        agreed = max(1, sum(abs(objective - best) <= self.margin for objective in self._finishers))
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
                    climb.discarded = climb.collapsed() is not None
                    (fallen if climb.discarded else field).append(climb)
            field.sort(key=lambda climb: -climb.point.objective)
            if not field or budget >= LONGEST_FINAL:
                break
            to_pass = max(rival, field[0].point.objective - self.margin)
            if places <= FINALISTS and not any(self._may_pass(climb, to_pass) for climb in field):
                break
            waiting = field + waiting
            places, budget = max(FINALISTS, ceil(places / 2)), 2 * budget
        self.n_collapsed += len(fallen)
        return field or [max(fallen, key=lambda climb: climb.point.objective)]

    def _may_pass(self, climb: Climb, objective: float, reach: int = 20, span: int = 4) -> bool:
        """Whether an unfinished climb would get to `objective` with `reach` times its last `span` updates' gain."""
        if climb.finished(self.tol):
            return False
        recent = climb.trace[-1] - climb.trace[-min(len(climb.trace), span + 1)]
        return climb.point.objective + reach * abs(recent) >= objective

    def _advance(self, climbs: list[Climb], budget: int) -> None:
        def advance(climb: Climb) -> None:
            climb.advance(self.tol, budget)

        problem = climbs[0].problem
        if (
            self._step_seconds > THREADED_STEP
            and isinstance(problem.chunks, Sized)
            and len(problem.chunks) <= len(climbs)
        ):
            problem.workers.map(advance, climbs)
        else:
            for climb in climbs:
                advance(climb)


def _rank(climb: Climb) -> tuple[bool, float]:
    return climb.discarded, -climb.point.objective

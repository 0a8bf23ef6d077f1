"""Racing starts: many short climbs, the best continued (Biernacki, Celeux & Govaert 2003), in halving rounds."""

from collections.abc import Callable, Iterator
from itertools import islice
from math import ceil, inf
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.climb import Climb, Climbs
from emstep.engine.problem import Problem
from emstep.engine.results import Starts
from emstep.engine.settings import Settings
from emstep.engine.values import Array, flatten
from emstep.errors import InvalidParameters

FIRST_ROUND = 8  # E-steps; each later round doubles the total. Fewer tell too little of where a climb will end
FINALISTS = 3  # climbs that go on for as long as they might win
LONGEST_FINAL = 1000  # E-steps; only the winner goes further
MOST_HEATS = 40  # after the first: revisions of the leader, and more starts
AGREEMENT = 50  # climbs this many `race_tol` apart are on the same optimum


class Entrant(NamedTuple):
    """A climb as its heat left it. Entrants sort best first."""

    collapsed: bool
    shortfall: float
    """Minus the objective."""
    number: int
    climb: Climb

    @property
    def objective(self) -> float:
        return -self.shortfall


class Race:
    """Heats of starts, each halved round by round, until several in a row have brought nothing better."""

    def __init__(
        self, settings: Settings, n_starts: int, most_starts: int, on_update: Callable[[], object] | None = None
    ) -> None:
        self.settings, self.n_starts, self.most_starts = settings, n_starts, most_starts
        self.on_update = on_update
        self.tol = max(settings.tol, settings.race_tol)
        self.margin = AGREEMENT * self.tol
        self.n_tried = 0
        self.n_collapsed = 0
        self._first_heat: Climbs | None = None
        self._numbers: dict[object, int] = {}  # of the distinct starts, by their bytes
        self._ends: dict[int, float] = {}  # the objectives of those that were run to the end
        self._counted: list[int] = []  # the starts, repeats included, whose agreement counts

    def run(self, problem: Problem, starts: Iterator[Any], rng: np.random.Generator) -> list[Entrant]:
        """The leading climbs, best first and one per optimum. They are collapsed only if all are."""
        fresh = list(islice(starts, self.n_starts))
        leaders = self._heat(problem, fresh, [], lead=-inf)
        n_fresh, n_fruitless = len(fresh), 0
        for _ in range(MOST_HEATS):
            if n_fruitless >= self._patience(leaders[0], n_fresh) or 0 < self.most_starts <= self.n_tried:
                break
            fresh = list(islice(starts, self.n_starts // 2 if self.most_starts and n_fruitless else 0))
            room = max(self.n_starts, self.most_starts - self.n_tried) if self.most_starts else None
            lead = -inf if leaders[0].collapsed else leaders[0].objective
            try:
                revisions = list(
                    islice(problem.hooks.revisions(leaders[0].climb.point.params, problem.data, rng), room)
                )
            except InvalidParameters:
                break
            if not fresh and not revisions and not self.most_starts:
                break
            rivals = [each for each in self._heat(problem, fresh, revisions, lead) if not each.collapsed]
            leaders = self._distinct(sorted(leaders + rivals))
            improved = bool(rivals) and rivals[0].objective > lead + self.margin
            n_fresh, n_fruitless = n_fresh + len(fresh), 0 if improved else n_fruitless + 1
        return self._distinct(leaders)

    def first_sound(self, leaders: list[Entrant]) -> Climb:
        """A leader can still collapse or fail in its last steps; the next in line then takes over."""
        for climb in self._in_line(leaders):
            climb.climbs.advance(self.settings.tol, LONGEST_FINAL, [climb.row])
            if not climb.collapsed():
                return climb
            self.n_collapsed += not leaders[0].collapsed
        standing = (climb for climb in self._in_line(leaders) if climb.row not in climb.climbs.errors)
        return next(standing, leaders[0].climb)

    def _in_line(self, leaders: list[Entrant]) -> Iterator[Climb]:
        yield from (leader.climb for leader in leaders)
        if (climbs := self._first_heat) is not None:
            flaws = climbs.collapsed()
            yield from (climbs[row] for row in np.argsort(-climbs.objectives, kind="stable").tolist() if not flaws[row])

    def play_off(self, problem: Problem, leaders: list[Entrant]) -> Climb:
        """The best on all the data of the leaders on a subsample."""
        climbs = self._begin(problem, [problem.hooks.generalize(leader.climb.point.params) for leader in leaders])
        field, budget = np.argsort(-climbs.objectives, kind="stable").tolist(), 3
        while len(field) > 1 and budget <= LONGEST_FINAL:
            climbs.advance(self.tol, budget, field)
            flaws, objectives = dict(zip(field, climbs.collapsed(field), strict=True)), climbs.objectives
            best, *others = sorted(field, key=lambda row: (flaws[row] is not None, -objectives[row]))
            hopeful = self._may_pass(climbs, objectives[best] + self.tol, reach=5, span=1)
            field, budget = [best, *(row for row in others if hopeful[row] and not flaws[row])], 2 * budget
        return climbs[field[0]]

    def summary(self, best: float) -> Starts:
        ends = [self._ends[number] for number in self._counted if number in self._ends]
        agreed = max(1, sum(abs(objective - best) <= self.margin for objective in ends))
        return Starts(self.n_tried, max(agreed, len(ends)), agreed, self.n_collapsed)

    def _patience(self, leader: Entrant, n_fresh: int) -> int:
        """How many further heats may bring nothing. The fewer the starts that found the lead, the more."""
        if not self.most_starts:
            return 1
        agreed = self.summary(leader.objective).agreed
        return 1 if 4 * agreed >= 3 * n_fresh else 3 if 5 * agreed >= n_fresh else 6

    def _distinct(self, leaders: list[Entrant]) -> list[Entrant]:
        distinct = leaders[:1]
        for each in leaders[1:]:
            if distinct[-1].objective - each.objective > 5 * self.tol:
                distinct.append(each)
        return distinct[:FINALISTS]

    def _heat(self, problem: Problem, fresh: list[Any], revisions: list[Any], lead: float) -> list[Entrant]:
        """The heat's finalists, best first. A start that has been seen before does not climb again."""
        first, starts, numbers = len(self._numbers), [], []
        for start in fresh + revisions:
            key = flatten(start).tobytes() if hasattr(problem.model, "batch_size") else object()
            if key not in self._numbers:
                self._numbers[key] = len(self._numbers)
                starts.append(start)
            numbers.append(self._numbers[key])
        self.n_tried += len(numbers)
        self._counted += numbers[: len(fresh)]
        if not starts and self._first_heat:
            return []
        climbs = self._begin(problem, starts)
        self._first_heat = self._first_heat or climbs
        field, fallen = self._knock_out(climbs, rival=lead + self.tol)
        self.n_collapsed += sum(number - first in fallen for number in numbers)
        objectives = climbs.objectives
        if not field:
            if first == 0:
                climbs[int(objectives.argmax())].check()
            return [Entrant(True, -objectives.max(), first, climbs[int(objectives.argmax())])]
        arrived = (climbs.state["remaining"] < self.tol) | (objectives >= max(lead, objectives[field[0]]) - self.margin)
        self._ends |= {first + row: objectives[row] for row in np.flatnonzero(arrived).tolist() if row not in fallen}
        if objectives[field[0]] > lead + self.margin and first + field[0] not in self._counted:
            self._counted.append(first + field[0])
        return [Entrant(False, -objectives[row], first + row, climbs[row]) for row in field]

    def _begin(self, problem: Problem, starts: list[Any]) -> Climbs:
        climbs = Climbs(problem, starts, self.settings)
        climbs.on_update = self.on_update
        return climbs

    def _knock_out(self, climbs: Climbs, rival: float) -> tuple[list[int], set[int]]:
        """The finalists and the collapsed. The field halves each round; a place lost to a collapse goes to the next."""
        fallen: set[int] = set()
        waiting, places, budget = list(range(len(climbs))), len(climbs), FIRST_ROUND
        while True:
            field: list[int] = []
            while waiting and len(field) < places:
                called, waiting = waiting[: places - len(field)], waiting[places - len(field) :]
                climbs.advance(self.tol, budget, called)
                fallen.update(row for row, flaw in zip(called, climbs.collapsed(called), strict=True) if flaw)
                field += [row for row in called if row not in fallen]
            objectives = climbs.state["objective"].tolist()
            field.sort(key=lambda row: -objectives[row])
            if not field or budget >= LONGEST_FINAL:
                return field, fallen
            to_pass = max(rival, objectives[field[0]] - self.margin)
            if places <= FINALISTS and not self._may_pass(climbs, to_pass)[field].any():
                return field, fallen
            waiting = field + waiting
            places, budget = max(FINALISTS, ceil(places / 2)), 2 * budget

    def _may_pass(self, climbs: Climbs, objective: float, reach: int = 20, span: int = 4) -> Array:
        """Whether each unfinished climb would get to `objective` with `reach` times its last `span` updates' gain."""
        state = climbs.state
        earlier = climbs.traces[np.arange(len(climbs)), np.maximum(state["n_iter"] - span, 0)]
        with np.errstate(invalid="ignore"):
            reachable = state["objective"] + reach * np.abs(state["log_likelihood"] - earlier)
        return ~climbs.finished(self.tol) & (reachable >= objective)

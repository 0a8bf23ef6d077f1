"""The search for one motif: starts race as short climbs, and the leaders shift, grow and trim between climbs.

The engine's own race compares objectives, which is not fair between widths. Here a criterion does the comparing.
"""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, NamedTuple, Protocol

from emstep.engine import Settings, Starts
from emstep.engine.climb import Climb
from emstep.engine.problem import Point, Problem
from emstep.engine.workers import Workers
from emstep.motifs.chunks import Chunks
from emstep.motifs.models import Params, SiteModel
from emstep.motifs.similarity import Catalogue
from emstep.motifs.space import Space, Start

FIRST_CLIMB, LATER_CLIMB = 3, 4  # E-steps
CLIMB_TOL = 0.05
MOST_MOVES = 12
SAME_CANDIDATE = 0.9
SAME_MOTIF = 0.8
SAME_FAMILY = 0.65


class Candidate(NamedTuple):
    score: float
    model: SiteModel
    point: Point
    detail: Any
    """What the criterion wants to remember."""

    @property
    def params(self) -> Params:
        return self.point.params

    @property
    def start(self) -> Start:
        return Start(self.model.shape, self.params)


class Criterion(Protocol):
    held: frozenset[str]
    """Parameters that the criterion sets, and EM leaves alone."""
    longest_climb: int
    """E-steps between moves."""

    def assess(self, model: SiteModel, point: Point, data: Chunks) -> Candidate: ...

    def moves(self, candidate: Candidate, data: Chunks, n_moves: int) -> Iterator[Start]:
        """Up to about `n_moves` starts near the candidate that may score better, the most promising first."""


class Search:
    def __init__(self, space: Space, criterion: Criterion, data: Chunks, workers: Workers, max_iter: int = 100) -> None:
        self.space = space
        self.criterion = criterion
        self.data = data
        self.workers = workers
        self.summary = Starts()
        self.contenders: list[Candidate] = []
        """The better half of the latest race."""
        self.settings = Settings(max_iter=max_iter, accelerate=criterion.longest_climb > LATER_CLIMB)

    def climb(self, start: Start, n_expect: int | None = None) -> Candidate:
        model = self.space.model_for(start, self.criterion.held)
        climb = Climb(Problem(model, self.data, self.workers), start.params, self.settings)
        climb.advance(CLIMB_TOL, start.n_expect or n_expect or self.criterion.longest_climb)
        return self.criterion.assess(model, climb.point, self.data)

    def race(self, starts: Sequence[Start], known: Catalogue) -> list[Candidate]:
        """The finalists, best first, but those that resemble a `known` motif last."""
        field = self.workers.map(lambda start: self.climb(start, FIRST_CLIMB), starts)
        field = self.workers.map(self._step, self._leaders(field, ceil(len(starts) / 2), known))
        self.contenders = field
        field = self.workers.map(self._step, self._leaders(field, ceil(len(starts) / 4), known))
        n_moves = 4 if len(starts) > 16 else 2
        field = self.workers.map(
            lambda each: self.polish(each.start, n_moves, each), self._leaders(field, ceil(len(starts) / 10), known)
        )
        distinct = self._leaders(field, 2 * len(field), known)
        self.summary = Starts(len(starts), len(field), sum(distinct[0].score - each.score < 1 for each in field))
        return distinct

    def _leaders(self, field: list[Candidate], places: int, known: Catalogue) -> list[Candidate]:
        field = sorted(field, key=lambda each: (known.likeness(each.params.matrix) >= SAME_MOTIF, -each.score))
        leaders: list[Candidate] = []
        chosen = self.space.catalogue()
        for candidate in field:
            # Variants of one motif must not take every place.
            limit = SAME_CANDIDATE if 2 * len(leaders) < places + 1 else SAME_FAMILY
            if len(leaders) < places and chosen.likeness(candidate.params.matrix) < limit:
                chosen.add(candidate.params.matrix)
                leaders.append(candidate)
        return leaders

    def _step(self, candidate: Candidate) -> Candidate:
        """A climb from the most promising move, or on from here if no move is promising."""
        start = next(self.criterion.moves(candidate, self.data, 1), candidate.start)
        return max(candidate, self.climb(start, LATER_CLIMB), key=lambda each: each.score)

    def polish(self, start: Start, n_moves: int, so_far: Candidate | None = None) -> Candidate:
        """Climb, and then take moves for as long as one of them helps."""
        candidate = self.climb(start)
        if so_far is not None and so_far.score > candidate.score:
            candidate = so_far
        for _ in range(MOST_MOVES):
            moved = (self.climb(start) for start in self.criterion.moves(candidate, self.data, n_moves))
            better = next((each for each in moved if each.score > candidate.score + CLIMB_TOL), None)
            if better is None:
                break
            candidate = better
        return candidate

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
from emstep.motifs.model.chunks import Chunks
from emstep.motifs.model.site_models import MotifParams, SiteModel
from emstep.motifs.search.similarity import MatrixSet
from emstep.motifs.search.space import MotifSpace, MotifStart

FIRST_CLIMB, LATER_CLIMB = 3, 4  # E-steps; fewer misjudge slow starters, and more are spent mostly on losers
CLIMB_TOL = 0.05  # nats; scores closer than this are a tie
MOST_MOVES = 12  # of a finalist, which seldom needs half as many
# Cosines between matrices. Higher values keep more variants of one motif; lower ones merge related motifs.
SAME_CANDIDATE = 0.9
SAME_MOTIF = 0.8
SAME_FAMILY = 0.65


class ScoredMotif(NamedTuple):
    """The end of a short climb, with a criterion's score: higher is better."""

    score: float
    model: SiteModel
    point: Point
    detail: Any
    """What the criterion's `moves` needs: the log-likelihood ratio, or the aligned sites."""

    @property
    def params(self) -> MotifParams:
        return self.point.params

    @property
    def start(self) -> MotifStart:
        return MotifStart(self.model.shape, self.params)


class MotifCriterion(Protocol):
    """Compares motifs of different widths, and proposes changes of width."""

    held: frozenset[str]
    """Parameters that the criterion sets, and EM leaves alone."""
    longest_climb: int
    """E-steps between moves."""

    def assess(self, model: SiteModel, point: Point, data: Chunks) -> ScoredMotif: ...

    def moves(self, candidate: ScoredMotif, data: Chunks, n_moves: int) -> Iterator[MotifStart]:
        """Up to about `n_moves` starts near the candidate that may score better, the most promising first."""


class MotifRace:
    """Short climbs on `data`, compared by `criterion`."""

    def __init__(
        self, space: MotifSpace, criterion: MotifCriterion, data: Chunks, workers: Workers, max_iter: int = 100
    ) -> None:
        self.space = space
        self.criterion = criterion
        self.data = data
        self.workers = workers
        self.summary = Starts()
        self.contenders: list[ScoredMotif] = []
        """The better half of the latest race."""
        self.settings = Settings(max_iter=max_iter, accelerate=criterion.longest_climb > LATER_CLIMB)

    def climb(self, start: MotifStart, n_expect: int | None = None) -> ScoredMotif:
        model = self.space.model_for(start, self.criterion.held)
        climb = Climb(Problem(model, self.data, self.workers), start.params, self.settings)
        climb.advance(CLIMB_TOL, start.n_expect or n_expect or self.criterion.longest_climb)
        return self.criterion.assess(model, climb.point, self.data)

    def race(self, starts: Sequence[MotifStart], known: MatrixSet) -> list[ScoredMotif]:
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

    def _leaders(self, field: list[ScoredMotif], places: int, known: MatrixSet) -> list[ScoredMotif]:
        field = sorted(field, key=lambda each: (known.similarity(each.params.matrix) >= SAME_MOTIF, -each.score))
        leaders: list[ScoredMotif] = []
        chosen = self.space.matrix_set()
        for candidate in field:
            # Variants of one motif must not take every place.
            limit = SAME_CANDIDATE if 2 * len(leaders) < places + 1 else SAME_FAMILY
            if len(leaders) < places and chosen.similarity(candidate.params.matrix) < limit:
                chosen.add(candidate.params.matrix)
                leaders.append(candidate)
        return leaders

    def _step(self, candidate: ScoredMotif) -> ScoredMotif:
        """A climb from the most promising move, or on from here if no move is promising."""
        start = next(self.criterion.moves(candidate, self.data, 1), candidate.start)
        return max(candidate, self.climb(start, LATER_CLIMB), key=lambda each: each.score)

    def polish(self, start: MotifStart, n_moves: int, so_far: ScoredMotif | None = None) -> ScoredMotif:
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

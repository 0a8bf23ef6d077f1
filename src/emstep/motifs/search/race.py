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
FEWEST_RACED = 4  # a race of fewer new starts keeps as many places as one of these, for those left from earlier
MOST_FINALS = 4  # leaders polished in turn, when the old score of each proves too high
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
    merit: float = 0.0
    """What a race ranks it by."""
    stage: int = 0
    """The rounds of a race that it has been through."""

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

    def merit(self, candidate: ScoredMotif, data: Chunks) -> float:
        """How the candidate ranks among other motifs, where its score compares it with its own variants."""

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
        self.others: list[ScoredMotif] = []
        """Those of the latest race that were no finalists."""
        self.settings = Settings(max_iter=max_iter, accelerate=criterion.longest_climb > LATER_CLIMB)

    def climb(self, start: MotifStart, n_expect: int | None = None) -> ScoredMotif:
        model = self.space.model_for(start, self.criterion.held)
        climb = Climb(Problem(model, self.data, self.workers), start.params, self.settings)
        climb.advance(CLIMB_TOL, start.n_expect or n_expect or self.criterion.longest_climb)
        return self.criterion.assess(model, climb.point, self.data)

    def race(
        self, starts: Sequence[MotifStart], known: MatrixSet, earlier: Sequence[ScoredMotif] = ()
    ) -> list[ScoredMotif]:
        """The finalists, best first, but those that resemble a `known` motif last.

        `earlier` is what is left of the last race. Their scores stand until they lead, since erasing one motif
        seldom changes another.
        """
        field = [*self.workers.map(lambda start: self._rated(self.climb(start, FIRST_CLIMB), 0), starts), *earlier]
        size = max(len(starts), FEWEST_RACED)
        for stage, share in ((1, 2), (2, 4)):
            leaders = [each for each in self._leaders(field, ceil(size / share), known) if each.stage < stage]
            field = _without(field, leaders) + self.workers.map(self._step, leaders)
        finalists: list[ScoredMotif] = []
        n_moves = 4 if size > 16 else 2
        for _ in range(MOST_FINALS):
            leaders = _without(self._leaders(field, 1 if finalists else ceil(size / 10), known), finalists)
            polished = self.workers.map(
                lambda each: self._rated(self.polish(each.start, n_moves, LATER_CLIMB), 3),
                leaders,
            )
            finalists, field = finalists + polished, _without(field, leaders) + polished
        ranked = self._leaders(finalists, 2 * len(finalists), known)
        self.summary = Starts(
            len(starts) + len(earlier), len(finalists), sum(ranked[0].score - each.score < 1 for each in finalists)
        )
        self.others = self._leaders(_without(field, finalists), len(field), known)
        return ranked

    def _rated(self, candidate: ScoredMotif, stage: int) -> ScoredMotif:
        return candidate._replace(merit=self.criterion.merit(candidate, self.data), stage=stage)

    def _leaders(self, field: list[ScoredMotif], places: int, known: MatrixSet) -> list[ScoredMotif]:
        field = sorted(field, key=lambda each: (known.similarity(each.params.matrix) >= SAME_MOTIF, -each.merit))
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
        moved = self.climb(start, LATER_CLIMB)
        stage = candidate.stage + 1
        return self._rated(moved, stage) if moved.score > candidate.score else candidate._replace(stage=stage)

    def polish(self, start: MotifStart, n_moves: int, n_expect: int | None = None) -> ScoredMotif:
        """Climb, and then take moves for as long as one of them helps."""
        candidate = self.climb(start, n_expect)
        for _ in range(MOST_MOVES):
            moved = (self.climb(start) for start in self.criterion.moves(candidate, self.data, n_moves))
            better = next((each for each in moved if each.score > candidate.score + CLIMB_TOL), None)
            if better is None:
                break
            candidate = better
        return candidate


def _without(field: Sequence[ScoredMotif], others: Sequence[ScoredMotif]) -> list[ScoredMotif]:
    return [each for each in field if not any(each is other for other in others)]

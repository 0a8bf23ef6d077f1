"""Baum-Welch as a model for the engine."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from emstep.data.dataset import Encoded
from emstep.engine.problem import Remote
from emstep.engine.values import Array, join, pick
from emstep.errors import InputError
from emstep.families import Family
from emstep.families.columns import Lines
from emstep.families.priors import Prior, Pseudocounts
from emstep.hmm.batched import smooth_batch
from emstep.hmm.blocks import SeriesChunk, cut
from emstep.hmm.chain import Chain
from emstep.hmm.inference import HmmStats, PreparedHmm, smooth, state_probabilities
from emstep.hmm.series import Series
from emstep.hmm.starts import HmmStart, HmmStarter
from emstep.kernels.lanes import WIDTH
from emstep.latent.model import MOST_STARTS, N_MOVES, N_STARTS, LatentModel
from emstep.latent.prior import Probabilities

CHAIN_NAMES = ("start", "transitions")
STEPS_PER_START = 25  # E-steps that a start takes in a race, on average
RACE_PASSES = 100  # over all of large data: the race may cost as much as the final climb
RACE_SECONDS = 0.6  # by an estimate, not by the clock, so that a seed gives the same fit on any machine
RACE_TOL_PER_ROW = 1e-6  # coarser ranks starts wrongly on the plateaus of Baum-Welch; finer wastes steps on losers
RACE_NUMBERS = 1 << 19  # rows x states in the sample on which starts are raced: more shows rarer states, more slowly
RACE_SHARE = 0.1  # of the rows; the sample is halved or doubled towards this
BATCH_NUMBERS = 1 << 17  # densities in a batch: more leave the cache, and fewer spend more time in Python
SMALL = 50_000  # rows x states squared, below which a step's time is mostly Python
UNSEEN_FIRST = 0.01  # of the first states' probability, shared out after that race: a sample has few first rows
UNSEEN_MOVES = 0.1  # moves in the sample, likewise; more would blur long dwells, and fewer take EM long to regrow
N_PIECES = 64  # stretches in that sample: more see more of the data, and each shows less of a long dwell


class HmmParams(NamedTuple):
    start: Array
    transitions: Array
    emissions: Any
    """The family's parameters."""

    def by_name(self, spell: Callable[[Any], Mapping[str, Any]]) -> dict[str, Any]:
        """`spell` is the family's `export`, `describe` or `named`."""
        return {"start": self.start, "transitions": self.transitions, **spell(self.emissions)}

    def lines(self, family: Family, columns: list[str], most_moves: int = 0, first: int = 1, terms: Any = ()) -> Lines:
        """States count from `first`. Above `most_moves` of them, only the chance of staying is listed."""
        start, transitions = self.start.round(12), self.transitions.round(12)  # what EM leaves of a zero
        moves = [("move to", str(state), column) for state, column in enumerate(transitions.T, first)]
        moves = moves if len(moves) <= most_moves else [("stay", "", transitions.diagonal())]
        return [("start", "", start), *moves, *family.table(self.emissions, columns)]


@dataclass(frozen=True)
class HmmPriors:
    """Pseudocounts for the chain, each a number or shaped like its parameter, and a prior for the emissions."""

    start: Any = 0.0
    transitions: Any = 0.0
    emissions: Prior = field(default_factory=Prior)

    @staticmethod
    def flat(pseudocount: float) -> "HmmPriors":
        """The same pseudocount for every probability."""
        if not 0 <= pseudocount < 1e100:
            raise InputError(f"the pseudocount must be zero or more, not {pseudocount!r}")
        return HmmPriors(pseudocount, pseudocount, Pseudocounts(pseudocount) if pseudocount else Prior())


class FirstStates(Probabilities):
    def units(self, value: Array) -> Array:
        """So large that acceleration ignores them: they rest on one row a sequence, and rush to 0 or 1."""
        return np.full(value.shape, 1e6)


class Transitions(Probabilities):
    def units(self, value: Array) -> Array:
        """A probability's standard error goes with its root, so a rare move that is still changing is not missed."""
        return np.sqrt(np.abs(value) + 1 / self.n_draws)


def _cut_part(family: Family, series: Series, k: int, keep: bool) -> list[SeriesChunk]:
    """Rows on a worker have been neither checked nor coded."""
    series = series.with_labels_as_column()
    with series.placed():
        family.check(series.values)
    return cut(family, series.coded() if family.discrete else series, k, keep)


class HmmModel(LatentModel):
    Params, noun = HmmParams, "state"
    Transitions = Transitions
    reach = 200.0  # Baum-Welch crosses long plateaus: at 40 a race is a fifth quicker and misses the best more often

    def __init__(
        self,
        family: Family,
        k: int,
        n_rows: float,
        start: Mapping[str, Any] | None = None,
        fixed: frozenset[str] = frozenset(),
        priors: HmmPriors | None = None,
    ) -> None:
        priors = priors or HmmPriors()
        chain = (
            FirstStates("start", (k,), pseudocounts=priors.start),
            self.Transitions("transitions", (k, k), pseudocounts=priors.transitions, n_draws=n_rows),
        )
        super().__init__(family, k, n_rows, chain, start, fixed, priors.emissions)
        given, self._equal = self.priors[1].given, np.full(k, 1 / k)
        # A longer first round ranks starts better, and on small data it costs little.
        self.first_round = 16 if n_rows * k * k < SMALL else 8
        self._is_one_way = given is not None and not given.all()

    def encode(self, series: Series) -> Encoded:
        """The rows at hand, for starts, and the chunks of all the rows."""
        at_hand = series.at_hand.with_labels_as_column()
        if not series.elsewhere:
            return Encoded(at_hand, cut(self.family, at_hand, self.k, keep=True))
        return Encoded(at_hand, series.chunks(partial(_cut_part, self.family, k=self.k, keep=True)))

    def batch_size(self, data: Encoded) -> int:
        if not self.takes_batches or isinstance(data.chunks, Remote):
            return 1
        if not all(chunk.suits_batch(WIDTH, self.k) for chunk in data.chunks):
            return 1
        series: Any = data.data
        return WIDTH * int(
            np.clip(BATCH_NUMBERS // (WIDTH * self.k * max(len(series.values), len(series) // 8)), 1, 16)
        )

    def prepare(self, params: HmmParams) -> tuple[HmmParams, Any]:
        return params, self.family.prepare(params.emissions)

    def expect(self, prepared: tuple[HmmParams, Any], chunk: SeriesChunk) -> tuple[HmmStats, Array]:
        (params, emissions), n_climbs = prepared, len(prepared[0].start) // self.k
        if not chunk.suits_batch(n_climbs, self.k):
            return join([self._expect_one(prepared, chunk, place) for place in range(n_climbs)])
        tiles, collect = self.family.evaluate(emissions, chunk.whole.cells)
        starts, moves, totals = smooth_batch(tiles, chunk.whole, params.start, params.transitions)
        result = HmmStats(starts, moves, collect(tiles)), totals
        if not (totals > -np.inf).any():
            self._expect_one(prepared, chunk, 0)  # raises, and names the impossible row
        if np.inf not in totals.tolist():
            return result
        return join(
            [
                self._expect_one(prepared, chunk, place) if total == np.inf else pick(result, n_climbs, place)
                for place, total in enumerate(totals)
            ]
        )

    def _expect_one(self, prepared: tuple[HmmParams, Any], chunk: SeriesChunk, place: int) -> tuple[HmmStats, Array]:
        n_climbs = len(prepared[0].start) // self.k
        params, emissions = prepared if n_climbs == 1 else self.prepare(pick(prepared[0], n_climbs, place))
        stats, log_likelihood = smooth(PreparedHmm(Chain(params.start, params.transitions), emissions), chunk)
        return stats, np.array([log_likelihood])

    def race_size(self) -> int:
        usual = max(RACE_NUMBERS // (self.k + self.family.n_columns // 4), 200 * self.k, 20_000)
        return int(np.clip(self.n_rows * RACE_SHARE, usual // 2, 2 * usual))

    def race_tol(self, data: Encoded) -> float:
        return max(1e-4, RACE_TOL_PER_ROW * min(self.n_rows, 2 * self.race_size()))

    def subsample(self, data: Any, rng: np.random.Generator) -> Encoded:
        size, sample = self.race_size(), data.data
        if len(sample) > 2 * size:
            sample = sample.pieces(size, len(sample) if self._is_one_way else size // N_PIECES, rng)
        is_most = 2 * len(sample) > len(data.data) and not isinstance(data.chunks, Remote)
        return data if is_most else self.encode(sample)

    def generalize(self, params: HmmParams) -> HmmParams:
        """A first state, a move or a value that the sample never showed may still occur in the rest of the data."""
        first, moves = self.priors[:2]
        params = super().generalize(params)._replace(start=first.softened(params.start, UNSEEN_FIRST))
        return params._replace(transitions=moves.softened(params.transitions, UNSEEN_MOVES / self.race_size()))

    def n_starts(self, data: Encoded) -> int:
        if self.is_located:
            return 4 if self.priors[1].given is None else 1
        return 1 if self.k == 1 else max(4, min(N_STARTS, self.most_starts(data) // 2))

    def most_starts(self, data: Any) -> int:
        if self.is_located:
            return 0
        per_row = 1e-9 * (3 + 3 * self.k + 0.25 * self.k**2)
        if data.data.codes is None:
            per_row += 1.4e-10 * self.family.n_parameters(self.k)
        seconds = max(RACE_SECONDS, RACE_PASSES * per_row * self.n_rows)
        affordable = seconds / (STEPS_PER_START * (1e-4 + per_row * len(data.data)))
        # Optima multiply with the states, until there are so many that no start is much better than another.
        return int(min(MOST_STARTS, max(12, affordable, min(8 * self.k, 1000 / self.k))))

    def make_starter(self, data: Any, rng: np.random.Generator) -> HmmStarter:
        return HmmStarter(self.family, data.data, self.k, rng)

    def starts(self, data: Encoded, rng: np.random.Generator) -> Iterator[HmmParams]:
        starter = self.starter(data, rng)
        if self.is_located:
            return map(self._completed, starter.around(self.family.replace(starter.values.pooled, self.given)))
        return map(self._completed, starter.starts(self._is_one_way, self.n_starts(data)))

    def revisions(self, params: HmmParams, data: Encoded, rng: np.random.Generator) -> Iterator[HmmParams]:
        if self.k == 1 or self.is_located:
            return iter(())
        return map(self._completed, self.starter(data, rng).revisions(self._posterior(params, data), N_MOVES))

    def _posterior(self, params: HmmParams, data: Encoded) -> Array:
        posterior = np.empty((len(data.data), self.k))
        prepared = PreparedHmm(Chain(params.start, params.transitions), self.family.prepare(params.emissions))
        for chunk in data.chunks:
            state_probabilities(prepared, chunk, posterior)
        return posterior

    def _completed(self, start: HmmStart) -> HmmParams:
        return self.with_given((self._equal, *start))

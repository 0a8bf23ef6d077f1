"""Baum-Welch as a model for the engine."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.problem import Remote
from emstep.engine.values import Array, flatten, map_leaves
from emstep.errors import InputError
from emstep.families import Family
from emstep.families.family import NEGLIGIBLE_COUNT, Lines, ratio, short_of_zero
from emstep.families.priors import Prior, Pseudocounts, log_dirichlet
from emstep.hmm.blocks import SeriesChunk, cut
from emstep.hmm.chain import Chain
from emstep.hmm.inference import HmmStats, PreparedHmm, smooth, state_probabilities
from emstep.hmm.scaled import IMPROBABLE
from emstep.hmm.series import RemoteSeries, Series
from emstep.hmm.starts import HmmStarter, Start
from emstep.latent.model import canonical_order

CHAIN_NAMES = ("start", "transitions")
N_STARTS = 16
MOST_STARTS = 200
N_MOVES = 8
STEPS_PER_START = 25
RACE_PASSES = 100  # over all of large data: the race may cost as much as the final climb
RACE_SECONDS = 0.6  # by an estimate, not by the clock, so that a seed gives the same fit on any machine
RACE_SHARE = 0.1
N_PIECES = 64
RACE_NUMBERS = 1 << 19  # rows x states in the sample of large data on which starts are raced


class HmmParams(NamedTuple):
    start: Array
    transitions: Array
    emissions: Any
    """The family's parameters."""

    def by_name(self, spell: Callable[[Any], Mapping[str, Any]]) -> dict[str, Any]:
        """`spell` is the family's `export`, `describe` or `named`."""
        return {"start": self.start, "transitions": self.transitions, **spell(self.emissions)}

    def lines(self, family: Family, columns: list[str], most_moves: int, first: int = 1) -> Lines:
        """States count from `first`. Above `most_moves` of them, only the chance of staying is listed."""
        start, transitions = self.start.round(12), self.transitions.round(12)  # what EM leaves of a zero
        moves = [("move to", str(state), column) for state, column in enumerate(transitions.T, first)]
        moves = moves if len(moves) <= most_moves else [("stay", "", transitions.diagonal())]
        return [("start", "", start), *moves, *family.table(self.emissions, columns)]


class EncodedSeries(NamedTuple):
    """The data of the model: the series itself, for starts, and its chunks."""

    series: Series
    chunks: Any
    """A list; or `Remote` chunks, of which the series is only a sample."""

    @staticmethod
    def encode(family: Family, series: Series | RemoteSeries, k: int) -> "EncodedSeries":
        if isinstance(series, RemoteSeries):
            return EncodedSeries(series.pool, series.chunks(family, k))
        return EncodedSeries(series, cut(family, series, k, keep=True))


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

    def tell_states_apart(self) -> bool:
        moves = np.atleast_2d(self.transitions)
        stays = np.eye(len(moves), moves.shape[1]) > 0
        parts = np.ravel(self.start), moves[stays], moves[~stays]
        return any((part != part[:1]).any() for part in parts) or self.emissions.tells_states_apart()


class HmmModel:
    def __init__(
        self,
        family: Family,
        k: int,
        n_rows: float,
        given: Mapping[str, Array] | None = None,
        held: frozenset[str] = frozenset(),
        priors: HmmPriors | None = None,
    ) -> None:
        """`family` is bound to the data. Every start takes the `given` values. `held` is part of `CHAIN_NAMES`."""
        self.family, self.k, self.n_rows, self.held = family, k, n_rows, held
        self.given, self.priors = dict(given or {}), priors or HmmPriors()
        self._smoothed = bool(np.any(self.priors.start) or np.any(self.priors.transitions))
        self._starter: HmmStarter | None = None

    def __getstate__(self) -> dict[str, Any]:
        """The model travels to workers, and the starter's rows must not."""
        return vars(self) | {"_starter": None}

    @property
    def n_parameters(self) -> int:
        """Neither a held parameter nor a given zero counts."""
        sizes = {"start": self.k, "transitions": self.k**2}
        sizes |= {name: int(np.count_nonzero(self.given[name])) for name in CHAIN_NAMES if name in self.given}
        free = {"start": sizes["start"] - 1, "transitions": sizes["transitions"] - self.k}
        return self.family.n_parameters(self.k) + int(sum(n for name, n in free.items() if name not in self.held))

    def split(self, data: EncodedSeries) -> Any:
        return data.chunks

    def prepare(self, params: HmmParams) -> PreparedHmm:
        return PreparedHmm(Chain(params.start, params.transitions), self.family.prepare(params.emissions))

    def expect(self, prepared: PreparedHmm, chunk: SeriesChunk) -> tuple[HmmStats, float]:
        return smooth(prepared, chunk)

    def maximize(self, params: HmmParams, stats: HmmStats) -> HmmParams:
        return HmmParams(
            self._normalised("start", params.start, stats.starts),
            self._normalised("transitions", params.transitions, stats.moves),
            self.priors.emissions.maximize(self.family, params.emissions, stats.emissions),
        )

    def _normalised(self, name: str, old: Array, counts: Array) -> Array:
        if name in self.held:
            return old
        if self._smoothed:
            counts = counts + getattr(self.priors, name) * (old != 0)
        totals = counts.sum(-1, keepdims=True)
        if totals.min() > IMPROBABLE:
            return counts / totals
        counts = np.where(totals > IMPROBABLE, counts, np.abs(old))  # a state that is never left keeps its row
        return counts / counts.sum(-1, keepdims=True)

    def project(self, params: HmmParams, plain: HmmParams) -> HmmParams | None:
        """None under a prior, which `gradient` leaves out."""
        emissions = self.family.project(params.emissions, plain.emissions)
        if emissions is None or self._smoothed or not self.priors.emissions.flat:
            return None
        chain = [short_of_zero(own, anchor) for own, anchor in zip(params[:2], plain[:2], strict=True)]
        start, transitions = (
            getattr(plain, name) if name in self.held else value / value.sum(-1, keepdims=True)
            for name, value in zip(CHAIN_NAMES, chain, strict=True)
        )
        return HmmParams(start, transitions, emissions)

    def log_prior(self, params: HmmParams) -> float:
        total = self.priors.emissions.log_density(self.family, params.emissions)
        if self._smoothed:
            total += sum(log_dirichlet(getattr(self.priors, name), getattr(params, name)) for name in CHAIN_NAMES)
        return total

    def slack(self, params: HmmParams) -> float:
        return self.n_rows * (1e-13 + self.family.slack(params.emissions)) if self.priors.emissions.exact else np.inf

    def units(self, params: HmmParams) -> Array:
        # A probability's standard error goes with its root, so a rare move that is still changing is not overlooked.
        chain = np.sqrt(np.abs(params.transitions) + 1 / self.n_rows)
        return flatten((np.full(self.k, self.n_rows), chain, self.family.units(params.emissions)))

    def collapsed(self, params: HmmParams, stats: HmmStats) -> str | None:
        counts = stats.counts
        if counts.min() < 1e-6 and not self.held:
            return f"state {counts.argmin() + 1} is never visited"
        found = self.family.collapsed(params.emissions, counts)
        return found and f"state {found[0] + 1} {found[1]}"

    def race_size(self) -> int:
        usual = max(RACE_NUMBERS // (self.k + self.family.n_columns // 4), 200 * self.k, 20_000)
        return int(np.clip(self.n_rows * RACE_SHARE, usual // 2, 2 * usual))

    def subsample(self, data: EncodedSeries, rng: np.random.Generator) -> EncodedSeries:
        size, sample = self.race_size(), data.series
        if len(sample) > 2 * size:
            sample = sample.pieces(size, len(sample) if self._is_one_way() else size // N_PIECES, rng)
        is_most = 2 * len(sample) > len(data.series) and not isinstance(data.chunks, Remote)
        return data if is_most else EncodedSeries.encode(self.family, sample, self.k)

    def generalize(self, params: HmmParams) -> HmmParams:
        """A first state, a move or a value that the sample never showed may still occur in the rest of the data."""
        chain = []
        for name, value, share in zip(CHAIN_NAMES, params[:2], (0.01, 0.1 / self.race_size()), strict=True):
            allowed = self.given.get(name, np.ones(value.shape)) > 0
            blended = (1 - share) * value + share * allowed / allowed.sum(-1, keepdims=True)
            chain.append(value if name in self.held else blended)
        emissions = params.emissions if self._is_located() else self.family.soften(params.emissions)
        return HmmParams(chain[0], chain[1], emissions)

    def n_starts(self, data: EncodedSeries) -> int:
        if self._is_located():
            return 1 if "transitions" in self.given else 4
        return 1 if self.k == 1 else max(4, min(N_STARTS, self.most_starts(data) // 2))

    def most_starts(self, data: EncodedSeries) -> int:
        if self._is_located():
            return 0
        per_row = 1e-9 * (3 + 3 * self.k + 0.25 * self.k**2)
        if data.series.codes is None:
            per_row += 1.4e-10 * self.family.n_parameters(self.k)
        seconds = max(RACE_SECONDS, RACE_PASSES * per_row * self.n_rows)
        affordable = seconds / (STEPS_PER_START * (1e-4 + per_row * len(data.series)))
        # Optima multiply with the states, until there are so many that no start is much better than another.
        return int(min(MOST_STARTS, max(12, affordable, min(8 * self.k, 1000 / self.k))))

    def given_start(self) -> HmmParams | None:
        complete = len(self.given) == len(CHAIN_NAMES) + len(self.family.parameter_names)
        return self._with_given((self.given["transitions"], self.family.pooled(self.k))) if complete else None

    def starts(self, data: EncodedSeries, rng: np.random.Generator) -> Iterator[HmmParams]:
        starter = self._starter_for(data, rng)
        if self._is_located():
            emissions = self._with_given((np.eye(self.k), starter.values.pooled)).emissions
            return map(self._with_given, starter.around(emissions))
        return map(self._with_given, starter.starts(self._is_one_way()))

    def revisions(self, params: HmmParams, data: EncodedSeries, rng: np.random.Generator) -> Iterator[HmmParams]:
        if self.k == 1 or self._is_located():
            return iter(())
        posterior, prepared = np.empty((len(data.series), self.k)), self.prepare(params)
        for chunk in data.chunks:
            state_probabilities(prepared, chunk, posterior)
        return map(self._with_given, self._starter_for(data, rng).revisions(posterior, N_MOVES))

    def arrange(self, params: HmmParams) -> HmmParams:
        given = HmmPriors(self.given.get("start", 0), self.given.get("transitions", 0))
        emissions = [value for name, value in self.given.items() if name not in CHAIN_NAMES]
        if given.tell_states_apart() or self.priors.tell_states_apart() or any((v != v[0]).any() for v in emissions):
            return params
        order = canonical_order(self.family, params.emissions)
        arranged = map_leaves(lambda value: value[order], params)
        return arranged._replace(transitions=np.ascontiguousarray(arranged.transitions[:, order]))

    def free_parameters(self, params: HmmParams) -> Chart:
        chain = [
            charts.held(value) if name in self.held else charts.simplex(value, NEGLIGIBLE_COUNT / n_draws)
            for name, value, n_draws in zip(CHAIN_NAMES, params[:2], (1, self.n_rows), strict=True)
        ]
        emissions = self.family.free_parameters(params.emissions, np.full(self.k, self.n_rows / self.k))
        return charts.combine(HmmParams, *chain, emissions)

    def gradient(self, params: HmmParams, stats: HmmStats) -> HmmParams:
        return HmmParams(
            ratio(stats.starts, params.start, np.zeros(self.k)),
            ratio(stats.moves, params.transitions, np.zeros((self.k, self.k))),
            self.family.gradient(params.emissions, stats.emissions),
        )

    def _starter_for(self, data: EncodedSeries, rng: np.random.Generator) -> HmmStarter:
        if self._starter is None or self._starter.series is not data.series or self._starter.rng is not rng:
            self._starter = HmmStarter(self.family, data.series, self.k, rng)
        return self._starter

    def _is_located(self) -> bool:
        return any(name in self.given for name in self.family.locations)

    def _is_one_way(self) -> bool:
        return "transitions" in self.given and not self.given["transitions"].all()

    def _with_given(self, start: Start) -> HmmParams:
        emissions = {name: value for name, value in self.given.items() if name not in CHAIN_NAMES}
        return HmmParams(
            self.given.get("start", np.full(self.k, 1 / self.k)),
            self.given.get("transitions", start[0]),
            self.family.replace(start[1], emissions),
        )

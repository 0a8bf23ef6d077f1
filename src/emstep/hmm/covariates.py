"""A hidden Markov model in which each row of the transitions is a multinomial logit of covariates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from emstep.data.dataset import Encoded
from emstep.data.variables import Source
from emstep.engine import StandardErrors, standard_errors
from emstep.engine.problem import Remote
from emstep.engine.values import Array, add
from emstep.errors import InputError
from emstep.families.columns import COEFFICIENT, Lines
from emstep.families.design import Design
from emstep.hmm import varying
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.lattices import ImpossibleObservation
from emstep.hmm.model import CHAIN_NAMES, HmmModel, HmmParams, HmmPriors
from emstep.hmm.series import Series
from emstep.kernels.tiles import from_tiles
from emstep.latent.logit import LOG_ODDS, SEPARATION, Averages, Logit
from emstep.latent.model import MOST_STARTS
from emstep.latent.roles import Roles

BATCH_NUMBERS = 1 << 17  # transition probabilities in a batch of climbs: more leave the cache
SLAB = 4096  # rows whose share of the information is worked out at once


class CovariateParams(NamedTuple):
    start: Array
    transitions: Array
    """Only their average over the data."""
    log_odds: Array
    """(from, to, terms), against staying."""
    emissions: Any

    def by_name(self, spell: Callable[[Any], Mapping[str, Any]]) -> dict[str, Any]:
        return HmmParams(self.start, self.transitions, self.emissions).by_name(spell) | {LOG_ODDS: self.log_odds}

    def lines(self, family: Any, columns: list[str], most_moves: int = 0, first: int = 1, terms: Any = ()) -> Lines:
        plain = HmmParams(self.start, self.transitions, self.emissions).lines(family, columns, most_moves, first)
        moves = [
            (state + first, term, self.log_odds[:, state, j])
            for state in range(len(self.start))
            for j, term in enumerate(terms)
        ]
        return [*plain, *((COEFFICIENT, f"move to {state} ~ {term}", values) for state, term, values in moves)]


class CovariateStats(NamedTuple):
    starts: Array
    moves: Array
    logit: Any
    emissions: Any

    @property
    def counts(self) -> Array:
        k = self.moves.shape[1]
        return self.starts + self.moves.reshape(-1, k, k).sum(1).ravel()


class CovariateHmm(HmmModel):
    """The arguments after the bound `design` are those of `HmmModel`. Given transitions start the intercepts."""

    Params = CovariateParams  # type: ignore[assignment]

    def __init__(
        self,
        design: Design,
        family: Any,
        k: int,
        n_rows: float,
        start: Mapping[str, Any] | None = None,
        fixed: frozenset[str] = frozenset(),
        priors: HmmPriors | None = None,
    ) -> None:
        start = dict(start or {})
        if "transitions" in fixed or (LOG_ODDS in fixed and LOG_ODDS not in start):
            raise InputError(f"with covariates the transitions follow from {LOG_ODDS}; give and hold those instead")
        self.logit = Logit((k, k), design).guided(start.pop(LOG_ODDS, None), LOG_ODDS in fixed)
        super().__init__(family, k, n_rows, start, fixed - {LOG_ODDS}, priors and replace(priors, transitions=0.0))
        self.fixed, self._is_one_way = fixed, False
        self.priors[1:] = [Averages("transitions", (k, k), self.priors[1].given), self.logit]

    def encode(self, series: Series) -> Encoded:
        return Encoded(series.at_hand.with_labels_as_column(), series.chunks(self._chunks))

    def _chunks(self, series: Any) -> list[varying.VaryingChunk]:
        return varying.varying_chunks(self.family, self.logit, series.with_labels_as_column())

    def batch_size(self, data: Encoded) -> int:
        if not self.takes_batches or isinstance(data.chunks, Remote):
            return 1
        return int(np.clip(BATCH_NUMBERS // (self.k**2 * len(data.data)), 1, MOST_STARTS))

    def expect(self, prepared: Any, chunk: Any) -> tuple[Any, Array]:
        params, emissions = prepared
        tiles, collect = self.family.evaluate(emissions, chunk.cells)
        transitions = self.logit.probabilities(params.log_odds, chunk.terms)
        starts, moves, totals = varying.smooth(tiles, params.start, transitions, chunk.firsts)
        slabs = (np.s_[..., first : first + SLAB] for first in range(0, len(chunk.firsts), SLAB))
        logit = reduce(add, (self.logit.statistics(chunk.terms[at], transitions[at], moves[at]) for at in slabs))
        invalid = ~(params.start.reshape(-1, self.k).min(1) >= 0)
        return CovariateStats(starts, moves.sum(2), logit, collect(tiles)), np.where(invalid, np.nan, totals)

    def with_given(self, start: Sequence[Any]) -> Any:
        return super().with_given((start[0], *[self.priors[1].starting_at(start[1])] * 2, start[-1]))

    def _posterior(self, params: Any, data: Encoded) -> Array:
        return _probabilities(self.family, self.logit, params, data.chunks)[1]


class FittedCovariateHmm(FittedHmm):
    """Its series have covariates. `sample` and what is said of the chain as a whole use the average transitions."""

    @cached_property
    def logit(self) -> Logit:
        assert self.roles.design is not None
        return Logit((self.k, self.k), self.roles.design)

    def checked_on(self, series: Series) -> "FittedCovariateHmm":
        """With a note if the covariates of the rows at hand rule out some move."""
        logit = self._judged_logit(series, replace(self.logit, held=LOG_ODDS in self.fixed))
        return self if logit.diverging is None else replace(self, notes=(*self.notes, SEPARATION))

    def _judged_logit(self, series: Series, logit: Logit) -> Logit:
        before = np.roll(self.probabilities(series)[1], 1, axis=0)
        draws = before.T[:, None] * ~varying.first_rows(series.offsets, self.family.lags)
        return logit.judged(self.params.log_odds, series.get("covariates"), draws)

    def one_step_on(self, probabilities: Array, series: Series) -> Array:
        moves = self.logit.probabilities(self.params.log_odds, self.logit.terms(series.get("covariates")))
        return np.einsum("ti,ijt->tj", probabilities, moves)

    def staying_at(self, covariates: Array) -> Array:
        """(n, k): the probability of staying in each state at these (n, columns) covariates."""
        return self.logit.probabilities(self.params.log_odds, self.logit.terms(covariates)).diagonal()

    def _chunks(self, series: Series) -> tuple[Any, list[varying.VaryingChunk]]:
        if series.get("covariates") is None:
            raise InputError(f"the model needs its covariates: {', '.join(self.logit.design.names)}")
        family, series = self._with_labels(series)
        return family, varying.varying_chunks(family, self.logit, series)

    def score(self, series: Series, n_jobs: int | None = None) -> float:
        return self.probabilities(series, filtered=True)[0]

    def probabilities(self, series: Series, n_jobs: int | None = None, filtered: bool = False) -> tuple[float, Array]:
        family, chunks = self._chunks(series)
        return _probabilities(family, self.logit, self.params, chunks, filtered)

    def viterbi(self, series: Series, n_jobs: int | None = None) -> tuple[float, Array]:
        (family, chunks), path, total = self._chunks(series), np.empty(len(series), np.uint16), 0.0
        for chunk in chunks:
            tiles = _log_densities(family, self.params, chunk)
            logs = self.logit.log_probabilities(self.params.log_odds, chunk.terms)[0]
            total += varying.best_path(tiles, self.params.start, logs, chunk.firsts, path[chunk.rows])
        return total, path

    def likeliest_states(
        self, series: Series, n_jobs: int | None = None, filtered: bool = False
    ) -> tuple[float, Array]:
        table = self.probabilities(series, n_jobs, filtered)[1]
        return float(np.log(table.max(1)).sum()), table.argmax(1).astype(np.uint16)

    def standard_errors(self, series: Series, n_jobs: int | None = None) -> StandardErrors:
        family = self.family.bind(series.values, series.tally(), self.fixed - {*CHAIN_NAMES, LOG_ODDS})
        held = {name: self.by_name()[name] for name in self.fixed}
        family = self._with_labels(series, family)[0]
        covariates = series.get("covariates")
        design = self.logit.design.bind(covariates, ~np.isnan(covariates).any(1))
        model = CovariateHmm(design, family, self.k, len(series), held, self.fixed)
        model.priors[-1] = self._judged_logit(series, model.logit)
        return self.errors_as_shown(standard_errors(model, model.encode(series), self.params, n_jobs))


def with_roles(series: Series, source: Source, roles: Roles, lags: int, rows: Array | None = None) -> Series:
    """The series with the arrays that `roles` read from the source, of which `rows` are its own, or -1 if none is.

    No move leads into a first row, so it needs no covariates.
    """
    rows, needed = np.arange(len(series)) if rows is None else rows, np.zeros(source.n_rows + 1, bool)
    needed[rows] = ~varying.first_rows(series.offsets, lags)
    arrays: dict[str, Any] = {name: array[rows] for name, array in roles.arrays(source, needed[:-1]).items()}
    if "labels" in arrays:
        arrays["labels"][rows < 0] = np.nan
    return Series(series.values, series.offsets, series.codes, **arrays)


def bound_roles(source: Source, roles: Roles) -> Roles:
    """On the rows that have all their covariates."""
    return roles.bound(source, 1 - np.isnan(roles.covariates.read(source)).max(1)) if roles.covariates else roles


def _log_densities(family: Any, params: Any, chunk: varying.VaryingChunk) -> Array:
    tiles = family.evaluate(family.prepare(params.emissions), chunk.cells)[0]
    if (impossible := ~(tiles.max(1) > -np.inf)).any():
        raise ImpossibleObservation(chunk.rows.start + impossible.argmax(), "it has probability zero in every state")
    return tiles


def _probabilities(
    family: Any, logit: Logit, params: Any, chunks: Sequence[varying.VaryingChunk], filtered: bool = False
) -> tuple[float, Array]:
    table, total = np.empty((chunks[-1].rows.stop, len(params.start))), 0.0
    for chunk in chunks:
        tiles, transitions = _log_densities(family, params, chunk), logit.probabilities(params.log_odds, chunk.terms)
        total += varying.smooth(tiles, params.start, transitions, chunk.firsts, filtered)[2][0]
        table[chunk.rows] = from_tiles(tiles, len(chunk.firsts))
    return float(total), table

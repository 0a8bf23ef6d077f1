"""The motif models, as the engine sees them. Their data is a list of chunks."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from emstep.engine.values import Array, flatten
from emstep.motifs.model import posteriors
from emstep.motifs.model.chunks import Chunks, SequenceChunk, count_letters, count_sequences
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.windows import count_columns, score_windows, tabulate

LOWEST_RATE = 1e-12  # keeps the rate's logarithm finite when no site is left
GAP_PSEUDOCOUNT = 0.05  # for each spacer length: enough for EM to return to one, too little to show in the result
ZONE_PSEUDOCOUNT = 3.0  # sites in each zone; more keeps a rare motif from fitting chance, and from showing its place
NO_ZONES = np.empty(0)
TINY = 1e-100  # keeps a letter that was never seen possible, when there are no pseudocounts


class MotifParams(NamedTuple):
    matrix: Array
    """(width, letters): the probability of each letter in each column."""
    rate: float
    """The probability of a site: per sequence (oops, zoops), per free position (anr) or per window (windows)."""
    gaps: Array
    """The probability of each spacer length."""
    background: Array | None = None
    """Letter probabilities, where the model estimates them."""
    positions: Array | None = None
    """How likely a site is in each zone from the centre outwards (oops, zoops), in proportion; None for uniform."""


class SiteCounts(NamedTuple):
    counts: Array
    sites: Array
    """The expected number of sites of each variant."""
    trials: float
    background: Array | None = None
    zones: Array | None = None
    """(2, zones): see `posteriors.at_most_one`."""


class ScoringTables(NamedTuple):
    params: MotifParams
    tables: Array
    priors: Array


@dataclass(frozen=True, eq=False)
class SiteModel:
    """Sites of one motif in a given background. Subclasses say how many a sequence may have."""

    shape: MotifShape
    pseudocounts: Array
    """(width, letters)"""
    palindrome: bool = False
    fixed: frozenset[str] = frozenset()
    highest_rate: float = 1 - 1e-9
    site_cost: float = 0.0
    """Nats taken off every window's log-odds, so that a motif gains nothing by mending a slightly wrong background."""

    name: ClassVar[str]
    description: ClassVar[str]
    one_per_sequence: ClassVar[bool] = False

    def weigh(self, prepared: ScoringTables, scores: Array, chunk: SequenceChunk, ratios: Array, zones: Array) -> float:
        """See `posteriors`."""
        raise NotImplementedError

    @classmethod
    def rate_for(cls, n_sites: float, data: Chunks) -> float:
        return min(n_sites / count_letters(data), 0.1)

    def posterior(
        self, prepared: ScoringTables, chunk: SequenceChunk, in_full: bool = True
    ) -> tuple[Array, Array, float, Array]:
        """Each window's probability of being a site, each sequence's log-likelihood ratio, trials and zone counts."""
        scores, ratios = score_windows(self.shape, prepared.tables, chunk), np.empty(len(chunk.lengths))
        zones = np.zeros((2 * in_full, len(posteriors.ZONES)))
        return scores, ratios, self.weigh(prepared, scores, chunk, ratios, zones), zones

    def ratios(self, params: MotifParams, data: Chunks) -> Array:
        """Each sequence's log-likelihood ratio against the background."""
        prepared = self.prepare(params)
        return np.concatenate([self.posterior(prepared, chunk, in_full=False)[1] for chunk in data])

    def split(self, data: Chunks) -> Chunks:
        return data

    def prepare(self, params: MotifParams) -> ScoringTables:
        priors = params.gaps if self.shape.n_strands == 1 else np.concatenate([params.gaps, params.gaps]) / 2
        return ScoringTables(
            params, tabulate(self.shape, np.log(params.matrix) - self.site_cost / self.shape.width), priors
        )

    def expect(self, prepared: ScoringTables, chunk: SequenceChunk) -> tuple[SiteCounts, float]:
        weights, ratios, trials, zones = self.posterior(prepared, chunk)
        counts, sites = count_columns(self.shape, weights, chunk, self.pseudocounts.shape[1])
        return SiteCounts(counts, sites, trials, None, zones), ratios.sum() + chunk.cumulative[-1]

    def maximize(self, params: MotifParams, stats: SiteCounts) -> MotifParams:
        matrix, rate, gaps, _, positions = params
        if "matrix" not in self.fixed:
            matrix = stats.counts + self.pseudocounts + TINY
            if self.palindrome:
                matrix = matrix + matrix[::-1, ::-1]
            matrix /= matrix.sum(1, keepdims=True)
        if "rate" not in self.fixed:
            rate = self._best_rate(stats)
        if "gaps" not in self.fixed and len(gaps) > 1:
            gaps = stats.sites.reshape(-1, len(gaps)).sum(0) + GAP_PSEUDOCOUNT
            gaps /= gaps.sum()
        if positions is not None and stats.zones is not None:
            # Each sequence's weights are normalised, so this maximises a bound (Hunter 2004, as for Bradley-Terry).
            positions = _falling_ratios(*(stats.zones + ZONE_PSEUDOCOUNT).tolist())
        return MotifParams(matrix, rate, gaps, None, positions)

    def _best_rate(self, stats: SiteCounts) -> float:
        return min(max(float(stats.sites.sum()) / max(stats.trials, TINY), LOWEST_RATE), self.highest_rate)

    def log_prior(self, params: MotifParams) -> float:
        spacer = GAP_PSEUDOCOUNT * np.log(params.gaps).sum() if len(params.gaps) > 1 else 0.0
        zones = 0.0 if params.positions is None else (np.log(params.positions) - params.positions + 1).sum()
        return float(np.vdot(self.pseudocounts, np.log(params.matrix)) + spacer + ZONE_PSEUDOCOUNT * zones)

    def valid(self, params: MotifParams) -> bool:
        falls = params.positions is None or (params.positions[1:] <= params.positions[:-1]).all()
        return bool(falls and params.rate <= 1 and flatten(params).min() > 0)

    def units(self, params: MotifParams) -> Any:
        units = np.ones_like(flatten(params))
        units[params.matrix.size] = params.rate
        return units


def _falling_ratios(seen: list[float], expected: list[float]) -> Array:
    """seen / expected, with neighbours pooled until none rises (Ayer et al. 1955): peaks have no rim of sites."""
    pools: list[tuple[float, float, int]] = []
    for a, b in zip(seen, expected, strict=True):
        n = 1
        while pools and pools[-1][0] * b < a * pools[-1][1]:
            inner = pools.pop()
            a, b, n = a + inner[0], b + inner[1], n + inner[2]
        pools.append((a, b, n))
    return np.array([a / b for a, b, n in pools for _ in range(n)])


class ZeroOrOne(SiteModel):
    name, description = "zoops", "zero or one site in each sequence"
    one_per_sequence = True

    @classmethod
    def rate_for(cls, n_sites: float, data: Chunks) -> float:
        return min(n_sites / count_sequences(data), 0.95)

    def weigh(self, prepared: ScoringTables, scores: Array, chunk: SequenceChunk, ratios: Array, zones: Array) -> float:
        params, n_windows = prepared.params, chunk.lengths - (self.shape.spans[0] - 1)
        weights = NO_ZONES if params.positions is None else params.positions
        return posteriors.at_most_one(
            scores, chunk.starts, n_windows, prepared.priors, params.rate, weights, zones, ratios
        )


class ExactlyOne(ZeroOrOne):
    name, description = "oops", "one site in each sequence"

    @classmethod
    def rate_for(cls, n_sites: float, data: Chunks) -> float:
        return 1.0

    def _best_rate(self, stats: SiteCounts) -> float:
        return 1.0


class AnyNumber(SiteModel):
    name, description = "anr", "any number of sites"

    def weigh(self, prepared: ScoringTables, scores: Array, chunk: SequenceChunk, ratios: Array, zones: Array) -> float:
        n_known = np.add.reduceat(chunk.codes < self.pseudocounts.shape[1], chunk.starts[:-1], dtype=np.int64)
        # Only a very wide motif scores above the cap. Such a site is certain either way, so its excess is just added.
        excess = np.maximum(scores - posteriors.HIGHEST_SCORE, 0) if scores.max() > posteriors.HIGHEST_SCORE else None
        if excess is not None:
            scores -= excess
        spans, rate = self.shape.spans, prepared.params.rate
        trials = posteriors.any_number(scores, chunk.starts, n_known, spans, prepared.priors, rate, ratios)
        if excess is not None:
            ratios += np.add.reduceat((scores * excess).sum(0), chunk.starts[:-1])
        return trials

    def _best_rate(self, stats: SiteCounts) -> float:
        """A site takes one trial however many letters it covers."""
        return min(super()._best_rate(stats._replace(trials=stats.trials - stats.sites @ (self.shape.spans - 1))), 0.5)

    def valid(self, params: MotifParams) -> bool:
        return super().valid(params) and params.rate <= 0.5


class Windows(SiteModel):
    """Bailey and Elkan's (1994) two-component mixture: all windows are independent draws from motif or background."""

    name, description = "windows", "a mixture over all windows"

    def prepare(self, params: MotifParams) -> ScoringTables:
        assert params.background is not None
        prepared = super().prepare(params)
        # The background reads the given strand, so it enters after the matrix has been turned round.
        background = tabulate(MotifShape(self.shape.blocks), np.tile(-np.log(params.background), (self.shape.width, 1)))
        return prepared._replace(tables=prepared.tables + background)

    def weigh(self, prepared: ScoringTables, scores: Array, chunk: SequenceChunk, ratios: Array, zones: Array) -> float:
        return posteriors.independent(scores, chunk.starts, prepared.priors, prepared.params.rate, ratios)

    def expect(self, prepared: ScoringTables, chunk: SequenceChunk) -> tuple[SiteCounts, float]:
        assert prepared.params.background is not None
        size, forward = self.pseudocounts.shape[1], MotifShape(self.shape.blocks)
        scores = score_windows(self.shape, prepared.tables, chunk._replace(cumulative=np.zeros_like(chunk.cumulative)))
        usable, ratios = (scores[:1] > -np.inf).astype(float), np.empty(len(chunk.lengths))
        trials = self.weigh(prepared, scores, chunk, ratios, NO_ZONES)
        counts, sites = count_columns(self.shape, scores, chunk, size)
        everywhere = count_columns(forward, usable, chunk, size)[0].sum(0)
        in_sites = count_columns(forward, scores.sum(0, keepdims=True), chunk, size)[0].sum(0)
        log_likelihood = ratios.sum() + everywhere @ np.log(prepared.params.background)
        return SiteCounts(counts, sites, trials, everywhere - in_sites), log_likelihood

    def maximize(self, params: MotifParams, stats: SiteCounts) -> MotifParams:
        assert stats.background is not None
        counts = np.maximum(stats.background, 0) + self.pseudocounts.mean(0) + TINY
        background = params.background if "background" in self.fixed else counts / counts.sum()
        return super().maximize(params, stats)._replace(background=background)

    def log_prior(self, params: MotifParams) -> float:
        assert params.background is not None
        return super().log_prior(params) + float(self.pseudocounts.mean(0) @ np.log(params.background))

    def valid(self, params: MotifParams) -> bool:
        return super().valid(params) and params.rate <= self.highest_rate


MODELS = {model.name: model for model in (ZeroOrOne, ExactlyOne, AnyNumber, Windows)}

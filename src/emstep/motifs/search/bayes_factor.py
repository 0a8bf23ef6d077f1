"""The default criterion: a motif's log-likelihood ratio, less what its parameters cost.

The cost is that of integrating over the parameters had the expected counts been observed (Cheeseman & Stutz 1996),
which makes the score a log Bayes factor. That overcharges a weak motif, whose many uncertain sites fix its parameters
far less than observed ones would, and so it is capped at about what a parameter can gain by chance.
"""

from collections.abc import Iterator
from math import lgamma, log
from typing import Any

import numpy as np

from emstep.engine.problem import Point
from emstep.engine.values import Array
from emstep.motifs.model.chunks import Chunks
from emstep.motifs.model.site_models import SiteModel
from emstep.motifs.model.windows import count_flanks
from emstep.motifs.search.race import ScoredMotif
from emstep.motifs.search.space import MotifSpace, MotifStart

# Nats a site that a column must earn: with enough sites any flank differs a little from chance.
LEAST_INFORMATION = 0.02
FAINT_COLUMN = 0.1  # nats a site more that an end column must earn to be reported, over the letters around the motif
FLANK_PSEUDOCOUNT = 50  # letters of the background among those, which steady the estimate for a rare motif
WIDTH_PENALTY = 0.2  # nats a column: a geometric prior on the width
MOST_PER_PARAMETER = 1.15  # nats; a higher cap loses weak motifs, and a lower one admits noise columns
FEWEST_SITES = 1.5  # expected; with fewer the model is the background alone
OPTIMISM = 4.0  # nats; a move is rated with the sites held where they are, which understates it
MARGIN = 6  # columns that one move may add or drop at each end; more takes fewer moves, each dearer
NARROWEST_BLOCK = 2


class BayesFactor:
    """A `MotifCriterion`."""

    held: frozenset[str] = frozenset()
    longest_climb = 5

    def __init__(self, space: MotifSpace) -> None:
        self.space = space

    def assess(self, model: SiteModel, point: Point, data: Chunks) -> ScoredMotif:
        params, stats = point.params, point.stats
        ratio = point.log_likelihood - sum(chunk.cumulative[-1] for chunk in data)
        columns = self._columns(stats.counts)
        score = ratio + columns.sum() - np.vdot(stats.counts, np.log(params.matrix))
        score += self._spare(columns - stats.counts @ np.log(self.space.prior.letters))
        score -= log(1 + stats.sites.sum()) / 2
        if stats.sites.sum() < FEWEST_SITES:  # the background alone, which would otherwise beat any weak motif
            score -= 100
        if (n_gaps := len(params.gaps)) > 1:
            counts = stats.sites.reshape(-1, n_gaps).sum(0)
            score += sum(lgamma(count + 0.5) - lgamma(0.5) for count in counts) - counts @ np.log(params.gaps)
            score += lgamma(n_gaps / 2) - lgamma(counts.sum() + n_gaps / 2)
        if params.positions is not None and stats.zones is not None:
            (seen, by_chance), weights = stats.zones + 1e-9, params.positions
            gain = seen @ np.log(weights * by_chance.sum() / (weights @ by_chance))
            score -= min(max(gain, 0.0), MOST_PER_PARAMETER * (len(seen) - 1))
        return ScoredMotif(float(score), model, point, ratio)

    def merit(self, candidate: ScoredMotif, data: Chunks) -> float:
        return candidate.score

    def _spare(self, gains: Array) -> float:
        """What dropping the useless columns at both ends would save: a short word is not judged by its padding."""
        n_spare = max(len(gains) - self.space.widths[0], 0)
        left, right = (np.cumsum(np.append(0.0, -side[:n_spare])) for side in (gains, gains[::-1]))
        return float((left + np.maximum.accumulate(right)[::-1]).max())

    def _columns(self, counts: Array) -> Array:
        """Each column's log-probability, less what its parameters cost."""
        n_sites, share = counts.sum(1), 1.0
        if self.space.palindrome:
            counts, share = counts + counts[::-1, ::-1], 0.5
        best = (counts * np.log(counts / (n_sites[:, None] / share + 1e-300) + 1e-300)).sum(1)
        marginal = np.maximum(self.space.prior.log_marginal(counts), best - MOST_PER_PARAMETER * (self.space.size - 1))
        return share * (marginal - WIDTH_PENALTY) - LEAST_INFORMATION * n_sites

    def moves(self, candidate: ScoredMotif, data: Chunks, n_moves: int, trimming: bool = False) -> Iterator[MotifStart]:
        """Every way to move each end of each block by up to a margin, rated by the letters beside the present sites.

        `trimming` only drops columns, those that differ little from the letters around. A Markov background that
        has learnt a common motif predicts the letters beside it badly, which makes blank columns look useful.
        """
        model, shape, space = candidate.model, candidate.model.shape, self.space
        margin = MARGIN if space.gaps else max(MARGIN, shape.width // 2)
        columns, prepared = shape.flanked_columns(margin), model.prepare(candidate.params)
        parts = [count_flanks(shape, columns, model.posterior(prepared, c)[0], c, space.size) for c in data]
        tally = np.sum(parts, axis=0)
        counts, totals = tally[:, :-1], tally[:, :-1].sum(1)
        around = counts[:margin].sum(0) + counts[-margin:].sum(0) + FLANK_PSEUDOCOUNT * space.prior.letters
        null = counts @ np.log(around / around.sum()) + FAINT_COLUMN * totals if trimming else tally[:, -1]
        gains = np.concatenate([[0.0], np.cumsum(self._columns(counts) - null)])
        worth = max(candidate.detail, 0.0)
        # A site is lost if a new column would lie past the end of its sequence.
        losses = worth * (1 - totals / max(totals.max(), 1e-9))
        present = np.cumsum([margin, shape.blocks[0], 2 * margin, shape.blocks[-1]])[: 2 * len(shape.blocks)]
        shifts = np.ix_(*[np.arange(-margin, margin + 1)] * len(present))
        edges = [edge + shift for edge, shift in zip(present, shifts, strict=True)]
        ratings, width = np.zeros(()), 0
        for first, stop in zip(edges[::2], edges[1::2], strict=True):
            first, stop = np.minimum(first, len(totals) - 1), np.maximum(stop, 1)
            rating = gains[stop] - gains[first] - losses[first] - losses[stop - 1]
            ratings, width = ratings + np.where(stop - first >= NARROWEST_BLOCK, rating, -np.inf), width + stop - first
        allowed: Any = (width >= space.widths[0]) & (width <= space.widths[-1])
        for k, shift in enumerate(shifts if trimming else ()):
            allowed = allowed & (shift <= 0 if k % 2 else shift >= 0)
        if space.palindrome:
            allowed = allowed & (shifts[0] == -shifts[-1]) & (shifts[1] == -shifts[-2])
        if space.gaps:
            kept = np.array([_slid(candidate.params.gaps, by).sum() for by in range(-2 * margin, 2 * margin + 1)])
            ratings = ratings - worth * (1 - kept[shifts[2] - shifts[1] + 2 * margin])
        unmoved = (margin,) * len(present)
        to_beat = ratings[unmoved] - OPTIMISM * (n_moves > 1)
        ratings = np.where(allowed, ratings, -np.inf)
        ratings[unmoved] = -np.inf
        for _ in range(n_moves):
            best = np.unravel_index(ratings.argmax(), ratings.shape)
            if ratings[best] <= to_beat:
                return
            ratings[best] = -np.inf
            moved = present + best - margin
            blocks = [space.prior.matrix(counts[first:stop]) for first, stop in moved.reshape(-1, 2)]
            gaps = _slid(candidate.params.gaps, int(best[2] - best[1])) + 0.01 if space.gaps else None
            yield space.start(blocks, candidate.point.stats.sites.sum(), data, gaps, candidate.params.positions)


def _slid(gaps: Array, by: int) -> Array:
    """The probabilities of spacer lengths once every spacer is longer `by` so many letters."""
    sources = np.arange(len(gaps)) - by
    return np.where((sources >= 0) & (sources < len(gaps)), gaps.take(sources, mode="clip"), 0.0)

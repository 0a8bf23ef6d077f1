"""Whether a motif is more than chance, judged on sequences and not by a formula that trusts the background model.

With enough sequences, some are kept out of the search and compared with their own shuffles or with a control. With
few, the whole search is repeated on shuffles to see what score chance reaches.
"""

from collections.abc import Callable
from math import log, pi, sqrt
from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.motifs.discovery.control import matched
from emstep.motifs.discovery.repeats import without_tandem_repeats
from emstep.motifs.discovery.shuffle import shuffled
from emstep.motifs.discovery.split_corpus import SplitCorpus
from emstep.motifs.model.chunks import Chunks, as_sequences, lay_out
from emstep.motifs.model.sites import Sites
from emstep.motifs.search.race import ScoredMotif
from emstep.motifs.tails import centrality

LEVEL = 0.01
# A motif that was no better than noise in the search needs more. Every run ends by testing two such, so at the usual
# level about one run in fifty would report one.
NOISE_LEVEL, NOISE_SCORE, NOISE_MERIT = 1e-4, -12.0, 12.0
REPEAT_LEVEL = 1e-6  # stricter, because the copies of a repeat are not independent of those that it was fitted to
MOST_NEGATIVES, FEWEST_NEGATIVES = 63, 7  # shuffles or controls for each tested sequence; more sharpen a rare motif's p
NEGATIVE_LETTERS = 160_000  # over all of them, within those limits
FEWEST_SEARCHES, MOST_SEARCHES = 2, 4  # on shuffles; each costs as much as finding a motif
FITTED_COLUMN = 0.75  # nats that each column of a motif fitted to these very sequences gains on negatives by chance
MOST_CHUNKS = 8  # in that comparison; in more sequences the held-out ones are enough
LEAST_SPREAD = 2.5  # nats; the scale of the best score by chance is seldom lower, and few searches can underrate it
BEYOND_DOUBT = -10.0, -2.0  # a log p-value outside this range is not worth another search

Scorer = Callable[[Chunks], float]


class Significance(NamedTuple):
    log_p: float
    test: str
    level: float = LEVEL

    @property
    def significant(self) -> bool:
        return self.log_p <= log(self.level)


class SignificanceTest:
    """The tests of one discovery, which share what chance was seen to reach."""

    def __init__(self, corpus: SplitCorpus) -> None:
        self.corpus, self.alphabet, self.rng = corpus, corpus.sequences.alphabet, corpus.rng
        self.control = corpus.control
        self._negatives = "their shuffles" if self.control is None else "the control"
        self.masks_tandem_repeats = self.alphabet.name == "DNA" and self.control is None
        """Any genomic DNA has more of them than its shuffles have. In RNA they are what many proteins bind."""
        self._chance_scores: list[float] = []
        self._held_out: tuple[Chunks, Chunks] | None = None

    def refresh(self) -> None:
        """After so much was erased that the held-out sequences need new negatives."""
        self._held_out = None

    def _masked(self, chunks: Chunks) -> Chunks:
        return without_tandem_repeats(chunks) if self.masks_tandem_repeats else chunks

    def on_held_out(self, candidate: ScoredMotif, searched: bool) -> Significance:
        self._held_out = self._held_out or self._with_negatives(self._masked(self.corpus.held_out))
        is_like_noise = searched and candidate.score < NOISE_SCORE and candidate.merit < NOISE_MERIT
        level = NOISE_LEVEL if is_like_noise else LEVEL
        return Significance(_log_p(candidate, *self._held_out), "held-out sequences against " + self._negatives, level)

    def by_bayes_factor(self, candidate: ScoredMotif) -> Significance:
        """For a rare motif. Chance gives a Bayes factor of B at most one time in B, if the background is right."""
        in_sample = _log_p(candidate, *self._with_negatives(self._masked(self.corpus.distinct[:MOST_CHUNKS])))
        log_p = max(-candidate.score, in_sample + FITTED_COLUMN * candidate.model.shape.width)
        return Significance(min(log_p, 0.0), "the Bayes factor, and all sequences against " + self._negatives)

    def by_searching_shuffles(self, candidate: ScoredMotif, refit: Scorer, search: Scorer, anew: bool) -> Significance:
        """`refit` gives the candidate's score on other data, and `search` the best score of any motif there.

        Scores from earlier shuffles serve again, unless the search is of another kind (`anew`).
        """
        masked = self._masked(self.corpus.distinct)
        score, sequences = min(candidate.score, refit(masked)), as_sequences(masked, self.alphabet)
        scores = [] if anew else self._chance_scores
        while len(scores) < MOST_SEARCHES:
            if (
                len(scores) >= FEWEST_SEARCHES
                and not BEYOND_DOUBT[0] < _log_gumbel_tail(score, scores) < BEYOND_DOUBT[1]
            ):
                break
            scores.append(search(lay_out(shuffled(sequences, 1, self.rng), self.corpus.background)))
        log_p, test = _log_gumbel_tail(score, scores), "the same search in shuffled sequences"
        if self.control is not None:
            log_p, test = max(log_p, _log_p(candidate, *self._with_negatives(masked))), test + ", and the control"
        return Significance(log_p, test)

    def of_repeat(self, candidate: ScoredMotif, sites: Sites) -> Significance:
        """Shuffles lack every repeat, so without a control only its place in the sequences can tell."""
        if self.control is not None:
            corpus = self.corpus
            tested = corpus.unmasked[len(corpus.training) * bool(corpus.held_out) : len(corpus.distinct)]
            return Significance(
                _log_p(candidate, *self._with_negatives(tested, masked=False)), "the control", REPEAT_LEVEL
            )
        sites = sites.take(np.unique(sites.sequence, return_index=True)[1])
        n_windows = self.corpus.sequences.lengths[sites.sequence] - candidate.model.shape.spans[sites.variant] + 1
        return Significance(centrality(sites.start, n_windows)[0], "the gathering of sites at the centre", REPEAT_LEVEL)

    def _with_negatives(self, chunks: Chunks, masked: bool = True) -> tuple[Chunks, Chunks]:
        """The sequences, and the same number of negatives for each in turn."""
        tested = as_sequences(chunks, self.alphabet)
        n_negatives = min(max(NEGATIVE_LETTERS // max(len(tested.codes), 1), FEWEST_NEGATIVES), MOST_NEGATIVES)
        if self.control is None:
            negatives = shuffled(tested, n_negatives, self.rng)
        else:
            control = as_sequences(self.control.data if masked else self.control.unmasked, self.alphabet)
            tested, negatives = matched(tested, control, n_negatives, self.rng)
        return lay_out(tested, self.corpus.background), lay_out(negatives, self.corpus.background)


def _log_p(candidate: ScoredMotif, tested: Chunks, negatives: Chunks) -> float:
    model, params = candidate.model, candidate.params
    if model.one_per_sequence:  # or else one sequence without a site would outweigh many that have one
        params = params._replace(rate=min(params.rate, 0.9))
    own = model.ratios(params, tested)
    return log_permutation_bound(np.column_stack([own, model.ratios(params, negatives).reshape(len(own), -1)]))


def log_permutation_bound(values: Array) -> float:
    """Chernoff's bound on the chance that a random entry from each row sums to as much as the first column does."""
    excess = values - values[:, :1]
    top = excess.max(1)
    shifted = excess - top[:, None]
    slopes = np.geomspace(0.02, 20, 22)
    return min(0.0, *(float(t * top.sum() + np.log(np.exp(t * shifted).mean(1)).sum()) for t in slopes))


def _log_gumbel_tail(score: float, chance_scores: list[float]) -> float:
    """The best of many tries follows Gumbel's distribution, fitted here by moments."""
    if score == -np.inf:
        return 0.0
    scores = np.maximum(chance_scores, min(score, 0.0) - 100)
    spread = max(float(np.std(scores, ddof=1)) * sqrt(6) / pi, LEAST_SPREAD)
    return min(0.0, -(score - float(scores.mean())) / spread - np.euler_gamma)

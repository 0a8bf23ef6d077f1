"""Whether a motif is more than chance, judged on sequences and not by a formula that trusts the background model.

With enough sequences, some are kept out of the search and compared with their own shuffles or with a control. With
few, the whole search is repeated on shuffles to see what score chance reaches. Repeats are masked in both cases.
"""

from collections.abc import Callable
from math import log, pi, sqrt
from typing import Any, Literal, NamedTuple

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine.values import Array
from emstep.motifs.discovery.repeats import FLANK, are_copies, in_tandem_repeats
from emstep.motifs.discovery.shuffle import shuffled
from emstep.motifs.discovery.split_corpus import SplitCorpus
from emstep.motifs.model.chunks import Chunks, as_sequences, erased, lay_out
from emstep.motifs.model.site_models import ZeroOrOne
from emstep.motifs.model.sites import SitePicker
from emstep.motifs.search.race import ScoredMotif

LEVEL = 0.01
REPEAT_LEVEL = 1e-8  # masking misses the more distant copies of a repeat
MOST_NEGATIVES, FEWEST_NEGATIVES = 63, 7  # shuffles or controls for each tested sequence
NEGATIVE_LETTERS = 160_000
FEWEST_SEARCHES, MOST_SEARCHES = 2, 8
LEAST_SPREAD = 2.5  # nats; the scale of the best score by chance is seldom lower, and few searches can underrate it
BEYOND_DOUBT = -10.0
REPEAT_SHARE, PLAIN_SHARE = 1 / 3, 0.6  # of the sites
FEWEST_EXAMINED = 300

Scorer = Callable[[Chunks], float]


class Significance(NamedTuple):
    log_p: float
    test: str
    repeat: Literal["tandem", "copies", "remnant"] | None
    """Whether many sites lie in tandem repeats or in copies of a longer stretch, or the motif is like such copies."""

    @property
    def significant(self) -> bool:
        return self.log_p <= log(REPEAT_LEVEL if self.repeat else LEVEL)


class SignificanceTest:
    def __init__(self, corpus: SplitCorpus) -> None:
        self.corpus = corpus
        self.alphabet, self.control, self.rng = corpus.sequences.alphabet, corpus.options.control, corpus.rng
        self._chance_scores: list[float] = []

    def on_held_out(self, candidate: ScoredMotif, picker: SitePicker) -> Significance:
        masked, repeat = self._without_repeats(picker, len(self.corpus.training))
        test = "held-out sequences against " + ("their shuffles" if self.control is None else "the control")
        return Significance(self._against_negatives(candidate, as_sequences(masked, self.alphabet)), test, repeat)

    def by_searching_shuffles(
        self, candidate: ScoredMotif, picker: SitePicker, refit: Scorer, search: Scorer, anew: bool
    ) -> Significance:
        """`refit` gives the candidate's score on other data, and `search` the best score of any motif there.

        Scores from earlier shuffles serve again, unless the search is of another kind (`anew`).
        """
        masked, repeat = self._without_repeats(picker, 0)
        score, sequences = min(candidate.score, refit(masked)), as_sequences(self.corpus.distinct, self.alphabet)
        scores = [] if anew else self._chance_scores
        while len(scores) < MOST_SEARCHES:
            if len(scores) >= FEWEST_SEARCHES and not BEYOND_DOUBT < _log_gumbel_tail(score, scores) < -1:
                break
            scores.append(search(lay_out(shuffled(sequences, 1, self.rng), self.corpus.background)))
        log_p, test = _log_gumbel_tail(score, scores), "the same search in shuffled sequences"
        if self.control is not None:
            log_p = max(log_p, self._against_negatives(candidate, as_sequences(masked, self.alphabet)))
            test += ", and the control"
        return Significance(log_p, test, repeat)

    def _without_repeats(self, picker: SitePicker, first_tested: int) -> tuple[Chunks, Any]:
        """The chunks from `first_tested` on with repeats erased, and the verdict's `repeat`."""
        corpus = self.corpus
        if not self.alphabet.nucleic:
            return corpus.distinct[first_tested:], None
        sites = picker.collect(corpus.distinct)
        flanked = corpus.letters_at(picker.shape, sites, picker.shape.flanked_columns(FLANK))
        n_tested = np.isin(sites.sequence, np.concatenate([c.numbers for c in corpus.distinct[first_tested:]])).sum()
        first = max(len(flanked) - max(n_tested, FEWEST_EXAMINED), 0)
        copies, tandem = are_copies(flanked, first), np.zeros(flanked[first:].shape, bool)
        masked = corpus.without(picker.shape, sites.take(first + np.flatnonzero(copies)))[
            first_tested : len(corpus.distinct)
        ]
        if self.control is None:  # a control has tandem repeats of its own
            masked = [erased(chunk, in_tandem_repeats(chunk.codes), 4) for chunk in masked]
            tandem.flat[in_tandem_repeats(flanked[first:].ravel())] = True
        in_tandem = tandem[:, FLANK:-FLANK].mean(1) >= 1 / 3
        if (copies | in_tandem).sum() <= REPEAT_SHARE * len(copies):
            return masked, None
        return masked, "tandem" if in_tandem.sum() > copies.sum() else "copies"

    def is_plainly_copies(self, picker: SitePicker) -> bool:
        """A quick look at the sample, for a candidate that is not worth a test."""
        flanked = self.corpus.letters_at(
            picker.shape, picker.collect(self.corpus.sample), picker.shape.flanked_columns(FLANK)
        )
        copies = are_copies(flanked, max(len(flanked) - FEWEST_EXAMINED, 0))
        return bool(copies.sum() > PLAIN_SHARE * len(copies))

    def _against_negatives(self, candidate: ScoredMotif, tested: Sequences) -> float:
        n_negatives = min(max(NEGATIVE_LETTERS // max(len(tested.codes), 1), FEWEST_NEGATIVES), MOST_NEGATIVES)
        if self.control is None:
            negatives = shuffled(tested, n_negatives, self.rng)
        else:
            tested, negatives = _matched(tested, self.control, n_negatives, self.rng)
        own, others = (self._ratios(candidate, sequences) for sequences in (tested, negatives))
        return log_permutation_bound(np.column_stack([own, others.reshape(len(own), -1)]))

    def _ratios(self, candidate: ScoredMotif, sequences: Sequences) -> Array:
        model, params = candidate.model, candidate.params
        if model.one_per_sequence:  # or else one sequence without a site would outweigh many that have one
            model, params = ZeroOrOne(model.shape, model.pseudocounts), params._replace(rate=min(params.rate, 0.9))
        prepared = model.prepare(params)
        chunks = lay_out(sequences, self.corpus.background)
        return np.concatenate(self.corpus.workers.map(lambda chunk: model.posterior(prepared, chunk)[1], chunks))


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


def _matched(tested: Sequences, control: Sequences, most: int, rng: np.random.Generator) -> tuple[Sequences, Sequences]:
    """For each tested sequence, up to `most` separate stretches of the control, all cut to the same length."""
    n_pieces = np.maximum(control.lengths // max(int(np.median(tested.lengths)), 1), control.lengths > 0)
    owners = np.repeat(np.arange(len(control)), n_pieces)
    lengths = control.lengths[owners] // n_pieces[owners]
    starts = control.offsets[owners] + (np.arange(len(owners)) - np.searchsorted(owners, owners)) * lengths
    n_tested = min(len(tested), len(owners))
    chosen = rng.permutation(len(owners))[: n_tested * min(most, len(owners) // n_tested)]
    chosen = chosen[np.argsort(lengths[chosen], kind="stable")].reshape(n_tested, -1)
    order = np.argsort(tested.lengths[:n_tested], kind="stable")
    shared = np.minimum(tested.lengths[order], lengths[chosen].min(1))

    def middles(source: Sequences, starts: Array, lengths: Array, kept: Array) -> Sequences:
        return source.stretches(starts + (lengths - kept) // 2, kept)

    negatives = middles(control, starts[chosen.ravel()], lengths[chosen.ravel()], np.repeat(shared, chosen.shape[1]))
    return middles(tested, tested.offsets[order], tested.lengths[order], shared), negatives

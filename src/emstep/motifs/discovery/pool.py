"""The candidates of one discovery. A race for one motif also turns up the next ones, so they are kept."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from emstep.motifs.discovery.shuffle import shuffled
from emstep.motifs.discovery.split_corpus import SplitCorpus
from emstep.motifs.model.chunks import Chunks, as_sequences, count_letters, count_sequences, lay_out
from emstep.motifs.model.site_models import ExactlyOne
from emstep.motifs.search.bayes_factor import BayesFactor
from emstep.motifs.search.enrichment import Enrichment, best_separation
from emstep.motifs.search.race import FIRST_CLIMB, SAME_MOTIF, MotifRace, ScoredMotif
from emstep.motifs.search.similarity import MatrixSet
from emstep.motifs.search.space import MotifStart
from emstep.motifs.search.starts import motif_starts

WEAK_MERIT = 12.0  # twice what noise reaches; a winner below it may only be the best of too short a search
FIRST_EFFORT = 3  # times the starts in that longer search while nothing has been found, when a miss costs most
MOST_CHUNKS = 24  # about 650,000 letters: the most that the longer search races on, and that negatives are made of
NEGATIVE_LETTERS, MOST_COPIES = 80_000, 4  # a small input gets several negatives a sequence, for a steadier ranking


class MotifPool:
    """Races new starts against what is left of earlier races."""

    def __init__(self, corpus: SplitCorpus, known: MatrixSet) -> None:
        self.corpus, self.known = corpus, known
        self.n_significant = 0
        self._n_longer = 0  # searches; the first is free, and each two significant motifs earn another
        self._field: list[ScoredMotif] = []
        self._n_chunks = len(corpus.sample)
        self._starts: Iterator[MotifStart] | None = None
        self._negatives: Chunks = ()

    def refresh(self) -> None:
        """After so much was erased that the old word counts and shuffles mislead."""
        self._starts = None

    def race_on(self, data: Chunks, negatives: Chunks = ()) -> MotifRace:
        space = self.corpus.space
        return MotifRace(
            space, Enrichment(space, negatives) if negatives else BayesFactor(space), data, self.corpus.workers
        )

    def starts_in(self, data: Chunks, sample: Chunks, known: MatrixSet, negatives: Chunks = ()) -> Iterator[MotifStart]:
        corpus, model, n_sequences = self.corpus, self.corpus.space.model, count_sequences(sample)
        most = n_sequences if model.one_per_sequence else count_letters(sample) // 100 + n_sequences + 1
        limits = (most if model is ExactlyOne else min(max(3, most // 25), most), most)
        return motif_starts(
            corpus.space, data, sample, corpus.n_starts, limits, known, corpus.workers, negatives, hurried=True
        )

    def take_best(self, n_new: int | None) -> tuple[ScoredMotif, MotifRace] | None:
        """The winner of a race with `n_new` new starts, or more if none is left from earlier.

        With None there is no race: the leader of those left is taken as it is.
        """
        corpus = self.corpus
        field = [each for each in self._field if self.known.similarity(each.params.matrix) < SAME_MOTIF]
        if n_new is None and field:
            self._field, race = field[1:], self._race()
            return race.climb(field[0].start, FIRST_CLIMB), race
        if self._starts is None:
            self._negatives = self._draw_negatives()
            self._starts = self.starts_in(corpus.training, corpus.sample, self.known, self._negatives)
        starts = list(islice(self._starts, n_new if n_new and field else corpus.n_starts))
        if not starts and not field:
            return None
        best, *field = (race := self._race()).race(starts, self.known, field) + race.others
        is_weak = best.merit < WEAK_MERIT if self._negatives else best.score < 0 and bool(corpus.held_out)
        if is_weak and self._n_longer <= self.n_significant // 2:
            self._n_longer += 1
            n_more = corpus.n_starts * (1 if self.n_significant else FIRST_EFFORT)
            starts, field = list(islice(self._starts, n_more)), [best, *field]
            if self._n_chunks < (n_chunks := min(len(corpus.training), MOST_CHUNKS)):
                self._n_chunks, starts, field = n_chunks, starts + [each.start for each in field[: n_more // 2]], []
            best, *field = (race := self._race()).race(starts, self.known, field) + race.others
        self._field = field
        return best, race

    def enrichment(self, candidate: ScoredMotif) -> float:
        """Like a race's merit, but on the same sequences for every motif, where a race may have seen a sample."""
        if not self._negatives:
            return candidate.score
        ratios = (
            candidate.model.ratios(candidate.params, each)
            for each in (self.corpus.training[:MOST_CHUNKS], self._negatives)
        )
        gain = best_separation(*ratios)
        return gain + min(gain, max(candidate.score, 0.0) / 2)

    def _race(self) -> MotifRace:
        data = self.corpus.data[: self._n_chunks]
        share = count_letters(data) / count_letters(self.corpus.training[:MOST_CHUNKS])
        return self.race_on(data, self._negatives[: max(round(share * len(self._negatives)), 1)])

    def _draw_negatives(self) -> Chunks:
        """None where the Bayes factor ranks better: if the background fits, or the sequences are too few to count."""
        corpus, data = self.corpus, self.corpus.training[:MOST_CHUNKS]
        n_copies = int(np.clip(NEGATIVE_LETTERS // count_letters(data), 1, MOST_COPIES))
        if corpus.control:
            return corpus.control.data[: n_copies * len(data)]
        if not corpus.held_out or corpus.trusts_background:
            return ()
        return lay_out(shuffled(as_sequences(data, corpus.sequences.alphabet), n_copies, corpus.rng), corpus.background)

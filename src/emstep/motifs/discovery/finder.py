"""One round of discovery: find a motif, test it, fit it to all the sequences, and erase its sites."""

from dataclasses import replace
from itertools import islice
from math import inf, log

import numpy as np

from emstep.engine import Fit, Starts, solve
from emstep.motifs.discovery.corpus import Corpus
from emstep.motifs.discovery.pool import MotifPool
from emstep.motifs.discovery.repeats import FLANK, RepeatKind, commonest_copy, repeat_kind
from emstep.motifs.discovery.results import FoundMotif
from emstep.motifs.discovery.significance import Significance, SignificanceTest
from emstep.motifs.discovery.split_corpus import SplitCorpus
from emstep.motifs.model.background import estimate_background
from emstep.motifs.model.chunks import Chunks, as_sequences, count_letters, count_sequences
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.site_models import ExactlyOne, MotifParams, Windows
from emstep.motifs.model.sites import SitePicker, Sites
from emstep.motifs.search.bayes_factor import BayesFactor
from emstep.motifs.search.evalue import EValues
from emstep.motifs.search.race import SAME_MOTIF, MotifRace, ScoredMotif
from emstep.motifs.search.space import MotifStart
from emstep.motifs.search.starts import spelled

DOUBTFUL_SCORE = 0.0  # a Bayes factor of 1; a motif below it that fails on held-out sequences gets no second test
STRONG_SCORE = 200.0  # erasing such a motif changes which words stand out, so they are counted again
STALE_SHARE = 0.02  # of the letters erased, after which the background is estimated again
WINDOWS_HEADROOM = 1.5  # times the rate of sites that do not overlap
FEW_STARTS = 3  # added to the pool after a motif that is not significant
ENOUGH_SITES, MOST_EXAMINED = 50, 200  # sites, in deciding whether they are repeats; more take time and change nothing
CERTAIN_SITES = 1.5  # nats of likelihood ratio a site; a motif with less has its rate held, or EM would blur it
STAYED = 0.85  # the cosine with its start that a motif must keep
ANCHORS = (0.0, 20.0, 100.0, 500.0, 2500.0, 1e5)  # sites that the start counts as, tried in turn until it stays
LOOSER = 10  # times the tolerance for a repeat or a motif that may be chance, whose last digits nobody needs
FEWEST_LISTED = 0.25  # of the expected sites, for a motif so weak that hardly any one window is likely to be a site
VARIANT_MARGIN = 2.0  # nats below the usual threshold at which a motif that came back is erased


class MotifFinder:
    """Finds one motif after another in a corpus, which it changes."""

    def __init__(self, corpus: SplitCorpus) -> None:
        self.corpus = corpus
        self.space = space = corpus.space
        self.known = space.matrix_set()
        self.pool, self.test = MotifPool(corpus, self.known), SignificanceTest(corpus)
        n_variants, lengths = space.n_strands * len(space.gaps or [0]), corpus.whole.sequences.lengths
        self.evalues = EValues(space.prior.letters, lengths, n_variants, space.model.one_per_sequence)
        self._n_erased = 0  # letters, since the background was estimated
        self._n_new = corpus.n_starts

    def next_motif(self, number: int, hopeful: bool) -> tuple[FoundMotif, bool] | None:
        """A motif, which is then erased, and whether it differs from those before it.

        A search that is not `hopeful` only fills the number of motifs asked for, from what earlier races left.
        """
        corpus = self.corpus
        self._refresh_background()
        if (given := corpus.given_start(number, corpus.data)) is not None:
            candidate, race = self._from_given(self.pool.race_on(corpus.sample), given), Starts()
        elif (winner := self.pool.take_best(self._n_new if hopeful else None)) is not None:
            candidate, race = winner[0], winner[1].summary
        else:
            return None
        kind = self._repeat_kind(candidate)
        candidate, verdict = self._tested(candidate, kind, given)
        if kind == "tandem" and (verdict.significant or corpus.sequences.alphabet.name == "RNA"):
            kind = None
        shape, fit = self._fit(
            candidate,
            given,
            corpus.unmasked if kind else corpus.whole.data,
            given is not None or (verdict.significant and not kind),
        )
        if (described := self._described(shape, replace(fit, starts=race), verdict, kind)) is None:
            return None
        strength = self.pool.enrichment(candidate) - verdict.log_p if verdict.significant else 0.0
        is_new = self.known.similarity(fit.params.matrix) < SAME_MOTIF
        self.known.add(fit.params.matrix)
        for part in dict.fromkeys([corpus.whole, corpus]):
            is_listed = part is corpus.whole and is_new
            margin = 0.0 if is_new else VARIANT_MARGIN
            sites = described[1] if is_listed else self._sites(part, shape, fit.params, margin)[1]
            if kind is None:
                part.erase(shape, sites)
            else:
                part.mask(shape, sites, FLANK * (kind == "interspersed"))
            if kind == "tandem":
                part.mask_tandem_repeats()
        self._n_erased += sites.letters.size
        self._n_new = corpus.n_starts // 2 if verdict.significant else FEW_STARTS
        self.pool.n_significant += verdict.significant
        if candidate.score > STRONG_SCORE:
            self.pool.refresh()
            self.test.refresh()
        return replace(described[0], strength=strength), is_new

    def commonest_repeat(self) -> list[FoundMotif]:
        """A piece of the largest family of the repeats that were masked, if there is one."""
        corpus, sample = self.corpus, self.corpus.unmasked[: len(self.corpus.sample)]
        if self.space.gaps or (codes := commonest_copy(sample, corpus.sample, self.space.widths[-1])) is None:
            return []
        candidate = self.pool.race_on(sample).climb(self.space.start([spelled(self.space, codes)], 10, sample))
        shape, fit = self._fit(candidate, None, corpus.unmasked, matters=False)
        described = self._described(
            shape, fit, self.test.of_repeat(candidate, self._sample_sites(candidate, sample)), "interspersed"
        )
        return [] if described is None else [described[0]]

    def _described(
        self, shape: MotifShape, fit: Fit, verdict: Significance, kind: RepeatKind | None
    ) -> tuple[FoundMotif, Sites] | None:
        """The motif as it is reported, and the sites to erase."""
        reported, everywhere = self._sites(self.corpus.whole, shape, fit.params)
        if not len(reported.start):
            return None
        fields = {"significant": verdict.significant, "log10_p_value": verdict.log_p / log(10), "test": verdict.test}
        motif = self.corpus.describe(shape, fit.params.matrix, reported, fit, self.evalues, repeat=bool(kind), **fields)
        return motif, everywhere

    def _refresh_background(self) -> None:
        """A background that has learnt an erased motif fits the rest so badly that a blank motif would beat it."""
        corpus, old = self.corpus, self.corpus.background
        if old.source != "the input" or self._n_erased < STALE_SHARE * len(corpus.sequences.codes):
            return
        rest = as_sequences(corpus.data, corpus.sequences.alphabet)
        background = estimate_background(rest, old.order, self.space.both_strands, old.source, local=True)
        for part in dict.fromkeys([corpus.whole, corpus]):
            part.change_background(background)
        self._n_erased = 0
        self.pool.refresh()
        self.test.refresh()

    def _sample_sites(self, candidate: ScoredMotif, chunks: Chunks) -> Sites:
        picker = self._picker(candidate.model.shape, candidate.params)
        return picker.collect(chunks[: len(self.corpus.sample)]).best_first()

    def _repeat_kind(self, candidate: ScoredMotif) -> RepeatKind | None:
        """By the sites that masking left, and only if those are few by the rest: true sites lie in repeats too."""
        corpus, shape = self.corpus, candidate.model.shape
        if not (shortest := corpus.shortest_repeat):
            return None

        def kind_of(sites: Sites, independent: bool) -> RepeatKind | None:
            sites = sites.take(slice(0, None, len(sites.start) // MOST_EXAMINED + 1))
            return repeat_kind(corpus.letters_at(shape, sites, shape.outer_columns(FLANK)), shortest, independent)

        left, every = (self._sample_sites(candidate, chunks) for chunks in (corpus.data, corpus.unmasked))
        kind = kind_of(left, independent=True)
        if kind or len(left.start) >= min(ENOUGH_SITES, len(every.start)):
            return kind
        return kind_of(every, independent=False)

    def _tested(
        self, candidate: ScoredMotif, kind: RepeatKind | None, given: MotifStart | None
    ) -> tuple[ScoredMotif, Significance]:
        """The candidate comes back as all the distinct sequences shape it, if it is worth that."""
        corpus, verdict = self.corpus, None
        if kind == "interspersed" or (kind and self.test.masks_tandem_repeats):
            return candidate, self.test.of_repeat(candidate, self._sample_sites(candidate, corpus.unmasked))
        if corpus.held_out:
            verdict = self.test.on_held_out(candidate, searched=given is None)
            if not verdict.significant and candidate.score < DOUBTFUL_SCORE:
                return candidate, verdict
        if len(corpus.sample) < len(corpus.distinct) and given is None:
            candidate = self.pool.race_on(corpus.distinct).polish(candidate.start, 1, n_expect=2)
        if verdict is None:
            verdict = self._test_by_search(candidate, given)
        elif not verdict.significant and candidate.score > DOUBTFUL_SCORE:
            # Too few of its sites may have been held out.
            verdict = min(verdict, self.test.by_bayes_factor(candidate))
        return candidate, verdict

    def _test_by_search(self, candidate: ScoredMotif, given: MotifStart | None) -> Significance:
        def search(data: Chunks) -> float:
            race, nothing = self.pool.race_on(data), self.space.matrix_set()
            if given is not None:
                return self._from_given(race, given).score
            starts = list(islice(self.pool.starts_in(data, data, nothing), self.corpus.n_starts))
            return race.race(starts, nothing)[0].score if starts else -inf

        def refit(data: Chunks) -> float:
            return self.pool.race_on(data).climb(candidate.start, 3).score

        return self.test.by_searching_shuffles(candidate, refit, search, anew=given is not None)

    def _may_move(self) -> bool:
        """A given start keeps its width and frame unless a range of widths was asked for."""
        options = self.corpus.options
        return options.min_width != options.max_width and "matrix" not in options.fixed

    def _from_given(self, race: MotifRace, given: MotifStart) -> ScoredMotif:
        candidate = race.polish(given, 4) if self._may_move() else race.climb(given, 20)
        return candidate if self._stayed(given.params, candidate.params) else race.climb(given, 2)

    def _stayed(self, start: MotifParams, end: MotifParams) -> bool:
        """Blank columns of the start may fill in."""
        told = np.abs(start.matrix - self.space.prior.letters).max(1) > 0.15
        if start.matrix.shape == end.matrix.shape and told.any():
            return self.space.similarity(start.matrix[told], end.matrix[told]) >= STAYED
        return self.space.similarity(start.matrix, end.matrix) >= STAYED

    def _fit(
        self, candidate: ScoredMotif, given: MotifStart | None, data: Chunks, matters: bool
    ) -> tuple[MotifShape, Fit]:
        """The last climb, by the plain likelihood.

        Left free, EM can turn a weak motif into a vague one that only mends the background. If it does, the start
        joins the pseudocounts, as strongly as it takes to hold it.
        """
        corpus, start = self.corpus, given
        if start is None or self._may_move():
            trimmed = next(BayesFactor(self.space).moves(candidate, corpus.distinct, 1, trimming=True), candidate.start)
            start = _turned_to_purines(trimmed) if given is None else trimmed
        is_weak = self.space.site_cost and candidate.detail < CERTAIN_SITES * candidate.point.stats.sites.sum()
        model = self.space.model_for(start, frozenset(["rate"] if is_weak and given is None else []))
        model, params = replace(model, site_cost=0.0), start.params
        if corpus.options.model == Windows.name:
            # Overlapping windows count each letter many times, so left free the motif turns into a second background.
            highest_rate = model.highest_rate if start is given else min(WINDOWS_HEADROOM * params.rate, 0.99)
            model = Windows(model.shape, model.pseudocounts, model.palindrome, model.fixed, highest_rate)
            params = params._replace(background=self.space.prior.letters)
        settings = corpus.settings if matters else replace(corpus.settings, tol=corpus.settings.tol * LOOSER)
        for anchor in ANCHORS:
            anchored = replace(model, pseudocounts=model.pseudocounts + anchor * params.matrix)
            fit = solve(anchored, data, settings, params)
            if corpus.settings.callback or self._stayed(params, fit.params):  # a callback is shown one climb
                break
        return start.shape, fit

    def _picker(self, shape: MotifShape, params: MotifParams, margin: float = 0.0) -> SitePicker:
        """For every window that is more likely a site than not, given how common sites are."""
        per_letter, data = params.rate, self.corpus.data
        if self.space.model.one_per_sequence:
            per_letter *= count_sequences(data) / max(count_letters(data), 1)
        return SitePicker(shape, params, log(shape.n_strands / per_letter) - margin, one_per_sequence=False)

    def _sites(
        self, corpus: Corpus, shape: MotifShape, params: MotifParams, margin: float = 0.0
    ) -> tuple[Sites, Sites]:
        """Those that the site model allows, best first, and all that are to be erased."""
        model = self.space.model
        reported = everywhere = corpus.collect(self._picker(shape, params, margin)).best_first()
        fewest = max(round(FEWEST_LISTED * params.rate * len(corpus.sequences)) * model.one_per_sequence, 2)
        if model is ExactlyOne or len(everywhere.start) < fewest:
            best = corpus.collect(SitePicker(shape, params, -inf, model.one_per_sequence)).best_first()
            reported = best.take(slice(None if model is ExactlyOne else fewest))
            everywhere = Sites.joined([everywhere, reported])
        elif model.one_per_sequence:
            reported = everywhere.take(np.sort(np.unique(everywhere.sequence, return_index=True)[1]))
        return reported, everywhere


def _turned_to_purines(start: MotifStart) -> MotifStart:
    """Of a motif and its reverse complement, the one with more A and G, so that the seed does not decide."""
    matrix = start.params.matrix
    if start.shape.n_strands == 1 or (matrix**2).sum(0) @ [1, -1, 1, -1] >= 0:
        return start
    shape = replace(start.shape, blocks=start.shape.blocks[::-1])
    return MotifStart(shape, start.params._replace(matrix=matrix[::-1, ::-1].copy()))

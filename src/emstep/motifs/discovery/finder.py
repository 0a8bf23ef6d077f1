"""Discovery: find a motif, test it, fit it to all the sequences, erase its sites, and go on."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, log
from typing import Any

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine import Fit, Settings, Starts, solve
from emstep.engine.fitting import working
from emstep.errors import InputError
from emstep.motifs.discovery.corpus import Corpus
from emstep.motifs.discovery.options import MotifOptions
from emstep.motifs.discovery.repeats import FLANK, are_copies
from emstep.motifs.discovery.results import Discovery, FoundMotif
from emstep.motifs.discovery.significance import PLAIN_SHARE, Significance, SignificanceTest
from emstep.motifs.discovery.split_corpus import SplitCorpus
from emstep.motifs.model.background import Background, default_order, estimate_background
from emstep.motifs.model.chunks import Chunks, as_sequences, count_letters, count_sequences
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.site_models import ExactlyOne, MotifParams, Windows
from emstep.motifs.model.sites import SitePicker, Sites
from emstep.motifs.search.bayes_factor import BayesFactor
from emstep.motifs.search.evalue import EValues
from emstep.motifs.search.race import SAME_FAMILY, SAME_MOTIF, MotifRace, ScoredMotif
from emstep.motifs.search.similarity import MatrixSet
from emstep.motifs.search.space import MotifStart
from emstep.motifs.search.starts import choose_starts

MOST_BY_DEFAULT = 10
PATIENCE = 2  # motifs in a row that are not significant
DOUBTFUL_SCORE = -7.0  # about the best that chance reaches; below it more work on a motif is wasted
WINDOWS_HEADROOM = 1.5  # times the rate of sites that do not overlap
NARROWEST_REMNANT = 12  # a narrower motif can resemble part of a repeat by chance
STALE_SHARE = 0.02  # of the letters erased
MOST_SET_ASIDE = 5  # repeats, and leftovers of earlier motifs, which are erased without counting


def discover(
    sequences: Sequences,
    options: MotifOptions,
    settings: Settings,
    elsewhere: Callable[[Background], Any] | None = None,
) -> Discovery:
    """If `sequences` is only a sample, `elsewhere` lays out the whole of them as a `CorpusOnWorkers`."""
    with working(settings) as (workers, bar):
        background = _background(sequences, options)
        corpus = SplitCorpus(sequences, options, settings, background, workers, tested=True)
        corpus.whole = elsewhere(background) if elsewhere else corpus
        finder = MotifFinder(corpus)
        motifs: list[FoundMotif] = []
        repeats: list[FoundMotif] = []
        n_set_aside = 0
        while not (stopped := _reason_to_stop(motifs, options)):
            bar.show(f"searching for motif {len(motifs) + 1}")
            if (found := finder.next_motif(len(motifs))) is None:
                stopped = "no sequence was left to search"
                break
            motif, is_new = found
            if len(motifs) < len(options.starts) or (is_new and (motif.significant or not motif.repeat)):
                motifs.append(motif)
                continue
            if not motif.significant and not motif.repeat:
                stopped = "nothing significant was left"
                break
            repeats += [motif] * is_new
            if (n_set_aside := n_set_aside + 1) > MOST_SET_ASIDE + len(motifs):
                stopped = "only repeats and variants of earlier motifs were left"
                break
    given = motifs[: len(options.starts)]
    motifs = given + sorted(motifs[len(given) :] + repeats, key=lambda motif: not motif.significant)
    corpus.require(motifs)
    motifs = motifs[: options.n_motifs or max(len(given) + sum(m.significant for m in motifs[len(given) :]), 1)]
    motifs = [motif.ranked(n, f"{n}-{motif.consensus}", f"emstep-{n}") for n, motif in enumerate(motifs, 1)]
    return Discovery(motifs, corpus.whole.sequences, background, options.model, finder.space.both_strands, stopped)


def _background(sequences: Sequences, options: MotifOptions) -> Background:
    if options.background is not None:
        return options.background
    source, name = (sequences, "the input") if options.control is None else (options.control, "the control")
    if not (source.codes < source.alphabet.size).any():
        raise InputError(f"{name} has only ambiguous letters")
    order = default_order(source) if options.background_order is None else options.background_order
    return estimate_background(source, order, options.both_strands, name, local=True)


def _reason_to_stop(motifs: list[FoundMotif], options: MotifOptions) -> str | None:
    if wanted := options.n_motifs or len(options.starts):
        return "as many motifs were found as were asked for" if len(motifs) >= wanted else None
    if sum(motif.significant for motif in motifs) >= MOST_BY_DEFAULT:
        return f"{MOST_BY_DEFAULT} motifs is the most that are sought by default"
    if len(motifs) >= PATIENCE and not any(motif.significant for motif in motifs[-PATIENCE:]):
        return "nothing significant was left"
    return None


class MotifFinder:
    def __init__(self, corpus: SplitCorpus) -> None:
        self.corpus = corpus
        self.space = space = corpus.space
        self.criterion = BayesFactor(space)
        self.known, self.repeats = space.matrix_set(), space.matrix_set()
        self.test = SignificanceTest(corpus)
        n_variants, lengths = space.n_strands * len(space.gaps or [0]), corpus.whole.sequences.lengths
        self.evalues = EValues(space.prior.letters, lengths, n_variants, space.model.one_per_sequence)
        self._race = Starts()
        self._contenders: list[ScoredMotif] = []
        self._n_erased = 0  # letters, since the background was estimated

    def next_motif(self, number: int) -> tuple[FoundMotif, bool] | None:
        """A motif, which is then erased, and whether it differs from those before it."""
        corpus = self.corpus
        self._erase_copied_contenders()
        self._refresh_background()
        given = corpus.given_start(number, corpus.data)
        if (candidate := self._search(corpus.training, corpus.sample, given, self.known)) is None:
            return None
        race, (candidate, verdict) = self._race, self._tested(candidate, given)
        if given is not None and not self._may_move(given):
            start = given
        else:
            start = next(self.criterion.moves(candidate, corpus.distinct, 1, trimming=True), candidate.start)
            start = _turned_to_purines(start) if given is None else start
        shape, fit = start.shape, replace(self._fit(start, searched=start is not given), starts=race)
        if given is None and self.space.similarity(fit.params.matrix, start.params.matrix) < SAME_MOTIF:
            verdict = verdict._replace(log_p=0.0)  # what was tested is not what the last climb ended on
        if verdict.significant and not verdict.repeat and self.repeats.similarity(fit.params.matrix) >= SAME_FAMILY:
            suspected = verdict._replace(repeat="remnant")
            verdict = verdict if suspected.significant or shape.width < NARROWEST_REMNANT else suspected
        picker = self._picker(shape, fit.params, corpus.data)
        everywhere = corpus.whole.collect(picker).best_first()
        if not len((sites := self._reported(corpus.whole, shape, fit.params, everywhere)).start):
            return None
        motif = corpus.describe(
            shape,
            fit.params.matrix,
            sites,
            fit,
            self.evalues,
            significant=verdict.significant,
            log10_p_value=verdict.log_p / log(10),
            test=verdict.test,
            repeat=verdict.repeat is not None,
        )
        is_new = self.known.similarity(fit.params.matrix) < SAME_MOTIF
        if verdict.repeat == "copies" and not verdict.significant:
            self._erase_copies(picker, fit.params)
        else:
            self.known.add(fit.params.matrix)
            corpus.whole.erase(shape, Sites.joined([everywhere, sites]))
            if corpus.whole is not corpus:
                in_sample = corpus.collect(picker).best_first()
                corpus.erase(shape, Sites.joined([in_sample, self._reported(corpus, shape, fit.params, in_sample)]))
            self._n_erased += everywhere.letters.size
        return motif, is_new

    def _erase_copies(self, picker: SitePicker, params: MotifParams) -> None:
        """Unless nearly all the sites are copies, the others are left, since they may yet be a motif."""
        self.repeats.add(params.matrix)
        shape = picker.shape
        for corpus in dict.fromkeys([self.corpus, self.corpus.whole]):
            sites = corpus.collect(picker).best_first()
            copies = are_copies(corpus.letters_at(shape, sites, shape.flanked_columns(FLANK)), 0)
            corpus.erase(shape, sites.take(copies | (copies.sum() > PLAIN_SHARE * len(copies))), FLANK)

    def _erase_copied_contenders(self) -> None:
        """Genomes hold many families of repeats, and each would otherwise take a whole search to itself."""
        corpus = self.corpus
        for candidate in self._contenders if corpus.held_out and corpus.sequences.alphabet.nucleic else ():
            picker = self._picker(candidate.model.shape, candidate.params, corpus.sample)
            if self.known.similarity(candidate.params.matrix) < SAME_MOTIF and self.test.is_plainly_copies(picker):
                self._erase_copies(picker, candidate.params)

    def _refresh_background(self) -> None:
        """A background that has learnt an erased motif fits the rest so badly that a blank motif would beat it."""
        corpus, options = self.corpus, self.corpus.options
        if options.background or options.control or self._n_erased < STALE_SHARE * corpus.whole.sequences.offsets[-1]:
            return
        rest, old = as_sequences(corpus.data, corpus.sequences.alphabet), corpus.background
        corpus.change_background(estimate_background(rest, old.order, self.space.both_strands, old.source, local=True))
        if corpus.whole is not corpus:
            corpus.whole.change_background(corpus.background)
        self._n_erased = 0

    def _tested(self, candidate: ScoredMotif, given: MotifStart | None) -> tuple[ScoredMotif, Significance]:
        """The verdict, and the candidate as all the distinct sequences shape it if it is worth that."""
        corpus, verdict = self.corpus, None
        if corpus.held_out:
            verdict = self.test.on_held_out(
                candidate, self._picker(candidate.model.shape, candidate.params, corpus.sample)
            )
            if not verdict.significant and (verdict.repeat or candidate.score < DOUBTFUL_SCORE):
                return candidate, verdict
        if len(corpus.sample) < len(corpus.distinct):
            on_all = self._on(corpus.distinct)
            candidate = on_all.polish(candidate.start, 1) if self._may_move(given) else on_all.climb(candidate.start)
        # A fifth of a few hundred sequences may hold too few of a rare motif's sites to show anything.
        few_held_out = len(corpus.sample) == len(corpus.training)
        if verdict is None or (not verdict.significant and few_held_out and candidate.score > DOUBTFUL_SCORE):
            verdict = self._test_by_search(candidate, given)
        return candidate, verdict

    def _may_move(self, given: MotifStart | None) -> bool:
        """A given start keeps its width and frame unless a range of widths was asked for."""
        options = self.corpus.options
        return given is None or (options.min_width != options.max_width and "matrix" not in options.fixed)

    def _on(self, data: Chunks) -> MotifRace:
        return MotifRace(self.space, self.criterion, data, self.corpus.workers)

    def _search(self, data: Chunks, sample: Chunks, given: MotifStart | None, known: MatrixSet) -> ScoredMotif | None:
        corpus, search = self.corpus, self._on(sample)
        if given is not None:
            return search.polish(given, 4) if self._may_move(given) else search.climb(given, 50)
        n_sequences = count_sequences(sample)
        most = n_sequences if self.space.model.one_per_sequence else count_letters(sample) // 100 + n_sequences + 1
        limits = (most if self.space.model is ExactlyOne else min(max(3, most // 25), most), most)
        starts = choose_starts(self.space, data, sample, corpus.n_starts, limits, known, corpus.workers)
        if not starts:
            return None
        best = search.race(starts, known)[0]
        self._race, self._contenders = search.summary, search.contenders
        return best

    def _test_by_search(self, candidate: ScoredMotif, given: MotifStart | None) -> Significance:
        picker = self._picker(candidate.model.shape, candidate.params, self.corpus.distinct)

        def search(data: Chunks) -> float:
            found = self._search(data, data, given, self.space.matrix_set())
            return -inf if found is None else found.score

        def refit(data: Chunks) -> float:
            return self._on(data).climb(candidate.start).score

        return self.test.by_searching_shuffles(candidate, picker, refit, search, anew=given is not None)

    def _fit(self, start: MotifStart, searched: bool) -> Fit:
        model, params = self.space.model_for(start), start.params
        if self.corpus.options.model == Windows.name:
            # Overlapping windows count each letter many times, so left free the motif turns into a second background.
            highest_rate = min(WINDOWS_HEADROOM * params.rate, 0.99) if searched else model.highest_rate
            model = Windows(model.shape, model.pseudocounts, model.palindrome, model.fixed, highest_rate)
            params = params._replace(background=self.space.prior.letters)
        return solve(model, self.corpus.whole.data, self.corpus.settings, params)

    def _picker(self, shape: MotifShape, params: MotifParams, data: Chunks) -> SitePicker:
        """For every window that is more likely a site than not, given how common sites are."""
        per_letter = params.rate
        if self.space.model.one_per_sequence:
            per_letter *= count_sequences(data) / max(count_letters(data), 1)
        return SitePicker(shape, params.matrix, params.gaps, log(shape.n_strands / per_letter), one_per_sequence=False)

    def _reported(self, corpus: Corpus, shape: MotifShape, params: MotifParams, everywhere: Sites) -> Sites:
        model = self.space.model
        if model is ExactlyOne or len(everywhere.start) < 2:
            best = corpus.collect(SitePicker(shape, params.matrix, params.gaps, -inf, model.one_per_sequence))
            return best.best_first().take(slice(None if model is ExactlyOne else 2))
        if model.one_per_sequence:
            return everywhere.take(np.sort(np.unique(everywhere.sequence, return_index=True)[1]))
        return everywhere


def _turned_to_purines(start: MotifStart) -> MotifStart:
    """Of a motif and its reverse complement, the one with more A and G, so that the seed does not decide."""
    matrix = start.params.matrix
    if start.shape.n_strands == 1 or (matrix**2).sum(0) @ [1, -1, 1, -1] >= 0:
        return start
    shape = replace(start.shape, blocks=start.shape.blocks[::-1])
    return MotifStart(shape, start.params._replace(matrix=matrix[::-1, ::-1].copy()))

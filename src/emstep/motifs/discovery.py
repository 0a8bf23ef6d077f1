"""Discovery: find a motif, test it, fit it to all the sequences, erase its sites, and go on."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, log
from typing import Any

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine import Fit, Starts, solve
from emstep.engine.fitting import working
from emstep.errors import InputError
from emstep.motifs.background import Background, default_order, estimate_background
from emstep.motifs.chunks import Chunks, as_sequences, count_letters, count_sequences
from emstep.motifs.corpus import Corpus
from emstep.motifs.evalue import EValues
from emstep.motifs.evidence import Evidence
from emstep.motifs.hunt import Hunt, named
from emstep.motifs.models import ExactlyOne, Params, Windows
from emstep.motifs.options import Options
from emstep.motifs.repeats import FLANK, are_copies
from emstep.motifs.results import Discovery, FoundMotif
from emstep.motifs.search import SAME_FAMILY, SAME_MOTIF, Candidate, Search
from emstep.motifs.seeds import choose_starts
from emstep.motifs.shape import Shape
from emstep.motifs.significance import PLAIN_SHARE, Judge, Verdict
from emstep.motifs.similarity import Catalogue
from emstep.motifs.sites import Picker, Sites
from emstep.motifs.space import Space, Start

MOST_BY_DEFAULT = 10
PATIENCE = 2  # motifs in a row that are not significant
DOUBTFUL_SCORE = -7.0  # about the best that chance reaches; below it more work on a motif is wasted
WINDOWS_HEADROOM = 1.5  # times the rate of sites that do not overlap
NARROWEST_REMNANT = 12  # a narrower motif can resemble part of a repeat by chance
STALE_SHARE = 0.02  # of the letters erased
MOST_SET_ASIDE = 5  # repeats, and leftovers of earlier motifs, which are erased without counting


def discover(sequences: Sequences, options: Options, elsewhere: Callable[[Background], Any] | None = None) -> Discovery:
    """If `sequences` is only a sample, `elsewhere` lays out the whole of them (see `placement`)."""
    with working(options.settings) as (workers, bar):
        background = _background(sequences, options)
        hunt = Hunt(sequences, options, background, workers, tested=True)
        hunt.whole = elsewhere(background) if elsewhere else hunt
        finder = Finder(hunt)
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
    hunt.require(motifs)
    motifs = motifs[: options.n_motifs or max(len(given) + sum(m.significant for m in motifs[len(given) :]), 1)]
    motifs = [named(motif, f"{n}-{motif.consensus}", f"emstep-{n}") for n, motif in enumerate(motifs, 1)]
    return Discovery(motifs, hunt.whole.sequences, background, options.model, finder.space.both_strands, stopped)


def _background(sequences: Sequences, options: Options) -> Background:
    if options.background is not None:
        return options.background
    source, name = (sequences, "the input") if options.control is None else (options.control, "the control")
    if not (source.codes < source.alphabet.size).any():
        raise InputError(f"{name} has only ambiguous letters")
    order = default_order(source) if options.background_order is None else options.background_order
    return estimate_background(source, order, options.strands_for(sequences), name, local=True)


def _reason_to_stop(motifs: list[FoundMotif], options: Options) -> str | None:
    if wanted := options.n_motifs or len(options.starts):
        return "as many motifs were found as were asked for" if len(motifs) >= wanted else None
    if sum(motif.significant for motif in motifs) >= MOST_BY_DEFAULT:
        return f"{MOST_BY_DEFAULT} motifs is the most that are sought by default"
    if len(motifs) >= PATIENCE and not any(motif.significant for motif in motifs[-PATIENCE:]):
        return "nothing significant was left"
    return None


class Finder:
    def __init__(self, hunt: Hunt) -> None:
        self.hunt = hunt
        self.space = space = hunt.space
        self.criterion = Evidence(space)
        self.known, self.repeats = space.catalogue(), space.catalogue()
        self.judge = Judge(hunt)
        n_variants, lengths = space.n_strands * len(space.gaps or [0]), hunt.whole.sequences.lengths
        self.evalues = EValues(space.prior.letters, lengths, n_variants, space.model.one_per_sequence)
        self._race = Starts()
        self._contenders: list[Candidate] = []
        self._n_erased = 0  # letters, since the background was estimated

    def next_motif(self, number: int) -> tuple[FoundMotif, bool] | None:
        """A motif, which is then erased, and whether it differs from those before it."""
        hunt = self.hunt
        self._erase_copied_contenders()
        self._refresh_background()
        given = hunt.given_start(number, hunt.data)
        if (candidate := self._search(hunt.training, hunt.sample, given, self.known)) is None:
            return None
        race, (candidate, verdict) = self._race, self._judged(candidate, given)
        if given is not None and not self._may_move(given):
            start = given
        else:
            start = next(self.criterion.moves(candidate, hunt.distinct, 1, trimming=True), candidate.start)
            start = _turned_to_purines(start) if given is None else start
        shape, fit = start.shape, replace(self._fit(start, searched=start is not given), starts=race)
        if given is None and _likeness(self.space, fit.params, start.params) < SAME_MOTIF:
            verdict = verdict._replace(log_p=0.0)  # what was tested is not what the last climb ended on
        if verdict.significant and not verdict.repeat and self.repeats.likeness(fit.params.matrix) >= SAME_FAMILY:
            suspected = verdict._replace(repeat="remnant")
            verdict = verdict if suspected.significant or shape.width < NARROWEST_REMNANT else suspected
        picker = self._picker(shape, fit.params, hunt.data)
        everywhere = hunt.whole.collect(picker).best_first()
        if not len((sites := self._reported(hunt.whole, shape, fit.params, everywhere)).start):
            return None
        motif = hunt.describe(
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
        is_new = self.known.likeness(fit.params.matrix) < SAME_MOTIF
        if verdict.repeat == "copies" and not verdict.significant:
            self._erase_copies(picker, fit.params)
        else:
            self.known.add(fit.params.matrix)
            hunt.whole.erase(shape, Sites.joined([everywhere, sites]))
            if hunt.whole is not hunt:
                in_sample = hunt.collect(picker).best_first()
                hunt.erase(shape, Sites.joined([in_sample, self._reported(hunt, shape, fit.params, in_sample)]))
            self._n_erased += everywhere.letters.size
        return motif, is_new

    def _erase_copies(self, picker: Picker, params: Params) -> None:
        """Unless nearly all the sites are copies, the others are left, since they may yet be a motif."""
        self.repeats.add(params.matrix)
        shape = picker.shape
        for corpus in dict.fromkeys([self.hunt, self.hunt.whole]):
            sites = corpus.collect(picker).best_first()
            copies = are_copies(corpus.flanked_letters(shape, sites, FLANK), 0)
            corpus.erase(shape, sites.take(copies | (copies.sum() > PLAIN_SHARE * len(copies))), FLANK)

    def _erase_copied_contenders(self) -> None:
        """Genomes hold many families of repeats, and each would otherwise take a whole search to itself."""
        hunt = self.hunt
        for candidate in self._contenders if hunt.held_out and hunt.sequences.alphabet.nucleic else ():
            picker = self._picker(candidate.model.shape, candidate.params, hunt.sample)
            if self.known.likeness(candidate.params.matrix) < SAME_MOTIF and self.judge.is_plainly_copies(picker):
                self._erase_copies(picker, candidate.params)

    def _refresh_background(self) -> None:
        """A background that has learnt an erased motif fits the rest so badly that a blank motif would beat it."""
        hunt, options = self.hunt, self.hunt.options
        if options.background or options.control or self._n_erased < STALE_SHARE * hunt.whole.sequences.offsets[-1]:
            return
        rest, old = as_sequences(hunt.data, hunt.sequences.alphabet), hunt.background
        hunt.change_background(estimate_background(rest, old.order, self.space.both_strands, old.source, local=True))
        if hunt.whole is not hunt:
            hunt.whole.change_background(hunt.background)
        self._n_erased = 0

    def _judged(self, candidate: Candidate, given: Start | None) -> tuple[Candidate, Verdict]:
        """The verdict, and the candidate as all the distinct sequences shape it if it is worth that."""
        hunt, verdict = self.hunt, None
        if hunt.held_out:
            verdict = self.judge.on_held_out(
                candidate, self._picker(candidate.model.shape, candidate.params, hunt.sample)
            )
            if not verdict.significant and (verdict.repeat or candidate.score < DOUBTFUL_SCORE):
                return candidate, verdict
        if len(hunt.sample) < len(hunt.distinct):
            on_all = self._on(hunt.distinct)
            candidate = on_all.polish(candidate.start, 1) if self._may_move(given) else on_all.climb(candidate.start)
        # A fifth of a few hundred sequences may hold too few of a rare motif's sites to show anything.
        few_held_out = len(hunt.sample) == len(hunt.training)
        if verdict is None or (not verdict.significant and few_held_out and candidate.score > DOUBTFUL_SCORE):
            verdict = self._test_by_search(candidate, given)
        return candidate, verdict

    def _may_move(self, given: Start | None) -> bool:
        """A given start keeps its width and frame unless a range of widths was asked for."""
        options = self.hunt.options
        return given is None or (options.min_width != options.max_width and "matrix" not in options.fixed)

    def _on(self, data: Chunks) -> Search:
        return Search(self.space, self.criterion, data, self.hunt.workers)

    def _search(self, data: Chunks, sample: Chunks, given: Start | None, known: Catalogue) -> Candidate | None:
        hunt, search = self.hunt, self._on(sample)
        if given is not None:
            return search.polish(given, 4) if self._may_move(given) else search.climb(given, 50)
        n_sequences = count_sequences(sample)
        most = n_sequences if self.space.model.one_per_sequence else count_letters(sample) // 100 + n_sequences + 1
        limits = (most if self.space.model is ExactlyOne else min(max(3, most // 25), most), most)
        starts = choose_starts(self.space, data, sample, hunt.n_starts, limits, known, hunt.workers)
        if not starts:
            return None
        best = search.race(starts, known)[0]
        self._race, self._contenders = search.summary, search.contenders
        return best

    def _test_by_search(self, candidate: Candidate, given: Start | None) -> Verdict:
        picker = self._picker(candidate.model.shape, candidate.params, self.hunt.distinct)

        def search(data: Chunks) -> float:
            found = self._search(data, data, given, self.space.catalogue())
            return -inf if found is None else found.score

        def refit(data: Chunks) -> float:
            return self._on(data).climb(candidate.start).score

        return self.judge.by_searching_shuffles(candidate, picker, refit, search, anew=given is not None)

    def _fit(self, start: Start, searched: bool) -> Fit:
        model, params = self.space.model_for(start), start.params
        if self.hunt.options.model == Windows.name:
            # Overlapping windows count each letter many times, so left free the motif turns into a second background.
            highest_rate = min(WINDOWS_HEADROOM * params.rate, 0.99) if searched else model.highest_rate
            model = Windows(model.shape, model.pseudocounts, model.palindrome, model.fixed, highest_rate)
            params = params._replace(background=self.space.prior.letters)
        return solve(model, self.hunt.whole.data, self.hunt.options.settings, params)

    def _picker(self, shape: Shape, params: Params, data: Chunks) -> Picker:
        """For every window that is more likely a site than not, given how common sites are."""
        per_letter = params.rate
        if self.space.model.one_per_sequence:
            per_letter *= count_sequences(data) / max(count_letters(data), 1)
        return Picker(shape, params.matrix, params.gaps, log(shape.n_strands / per_letter), one_per_sequence=False)

    def _reported(self, corpus: Corpus, shape: Shape, params: Params, everywhere: Sites) -> Sites:
        model = self.space.model
        if model is ExactlyOne or len(everywhere.start) < 2:
            best = corpus.collect(Picker(shape, params.matrix, params.gaps, -inf, model.one_per_sequence))
            return best.best_first().take(slice(None if model is ExactlyOne else 2))
        if model.one_per_sequence:
            return everywhere.take(np.sort(np.unique(everywhere.sequence, return_index=True)[1]))
        return everywhere


def _likeness(space: Space, new: Params, old: Params) -> float:
    catalogue = space.catalogue()
    catalogue.add(old.matrix)
    return catalogue.likeness(new.matrix)


def _turned_to_purines(start: Start) -> Start:
    """Of a motif and its reverse complement, the one with more A and G, so that the seed does not decide."""
    matrix = start.params.matrix
    if start.shape.n_strands == 1 or (matrix**2).sum(0) @ [1, -1, 1, -1] >= 0:
        return start
    shape = replace(start.shape, blocks=start.shape.blocks[::-1])
    return Start(shape, start.params._replace(matrix=matrix[::-1, ::-1].copy()))

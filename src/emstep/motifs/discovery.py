"""Discovery: find a motif, test it, fit it to all the sequences, erase its sites, and go on."""

from dataclasses import replace
from math import inf, log

import numpy as np

from emstep.engine import Fit, solve
from emstep.engine.progress import ProgressBar
from emstep.engine.workers import Workers, single_threaded_blas
from emstep.errors import InputError
from emstep.motifs.background import Background, default_order, estimate_background
from emstep.motifs.chunks import Chunks, count_letters, count_sequences
from emstep.motifs.evalue import EValues
from emstep.motifs.evidence import Evidence
from emstep.motifs.hunt import Hunt, named
from emstep.motifs.models import ExactlyOne, Params, Windows
from emstep.motifs.options import Options
from emstep.motifs.results import Discovery, FoundMotif
from emstep.motifs.search import SAME_MOTIF, Candidate, Search
from emstep.motifs.seeds import choose_starts
from emstep.motifs.shape import Shape
from emstep.motifs.significance import Judge, Verdict
from emstep.motifs.similarity import Catalogue
from emstep.motifs.sites import Picker, Sites
from emstep.motifs.space import Space, Start
from emstep.sequences import Sequences

FEWEST_TO_HOLD_OUT = 150  # sequences in all
HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 2000
MOST_BY_DEFAULT = 10
PATIENCE = 2  # motifs in a row that are not significant
DOUBTFUL_SCORE = -7.0  # about the best that chance reaches; below it more work on a motif is wasted
WINDOWS_HEADROOM = 1.5  # times the rate of sites that do not overlap
MOST_SET_ASIDE = 5  # repeats, and leftovers of earlier motifs, which are erased without counting


def discover(sequences: Sequences, options: Options) -> Discovery:
    with (
        Workers(options.settings.n_jobs) as workers,
        single_threaded_blas(),
        ProgressBar(options.settings.progress) as bar,
    ):
        n_held_out = min(int(HELD_OUT_SHARE * len(sequences)), MOST_HELD_OUT) * (len(sequences) >= FEWEST_TO_HOLD_OUT)
        finder = Finder(Hunt(sequences, options, _background(sequences, options), workers, n_held_out))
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
            repeats += [motif] * is_new
            if (n_set_aside := n_set_aside + 1) > MOST_SET_ASIDE + len(motifs):
                stopped = "only repeats and variants of earlier motifs were left"
                break
    given = motifs[: len(options.starts)]
    motifs = given + sorted(motifs[len(given) :] + repeats, key=lambda motif: not motif.significant)
    finder.hunt.require(motifs)
    motifs = motifs[: options.n_motifs or max(len(given) + sum(m.significant for m in motifs[len(given) :]), 1)]
    motifs = [named(motif, f"{n}-{motif.consensus}", f"emstep-{n}") for n, motif in enumerate(motifs, 1)]
    return Discovery(motifs, sequences, finder.hunt.background, options.model, finder.space.both_strands, stopped)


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
        self.known = space.catalogue()
        self.judge = Judge(hunt.sequences.alphabet, hunt.background, hunt.options.control, hunt.rng, hunt.workers)
        n_variants, lengths = space.n_strands * len(space.gaps or [0]), hunt.sequences.lengths
        self.evalues = EValues(space.prior.letters, lengths, n_variants, space.model.one_per_sequence)

    def next_motif(self, number: int) -> tuple[FoundMotif, bool] | None:
        """A motif, which is then erased, and whether it differs from those before it."""
        hunt = self.hunt
        given = hunt.given_start(number, hunt.data)
        candidate = self._search(hunt.training, hunt.sample, given, self.known)
        if candidate is None:
            return None
        verdict = self._test(candidate) if hunt.held_out else self._test_by_search(candidate, given)
        if len(hunt.sample) < len(hunt.data) and (
            verdict.significant or (candidate.score > DOUBTFUL_SCORE and not verdict.repeat)
        ):
            on_all = self._on(hunt.data)
            candidate = on_all.polish(candidate.start, 1) if self._may_move(given) else on_all.climb(candidate.start)
            # A fifth of a few hundred sequences may hold too few of a rare motif's sites to show anything.
            is_open = not verdict.significant and len(hunt.sample) == len(hunt.training)
            if is_open and hunt.held_out and candidate.score > DOUBTFUL_SCORE:
                verdict = self._test_by_search(candidate, given)
        if given is None:
            start = _turned_to_purines(candidate.start)
        else:
            start = candidate.start if self._may_move(given) else given
        shape, fit = start.shape, self._fit(start, searched=start is not given)
        if given is None and _likeness(self.space, fit.params, start.params) < SAME_MOTIF:
            verdict = verdict._replace(log_p=0.0)  # what was tested is not what the last climb ended on
        everywhere = self._picker(shape, fit.params, hunt.data).collect(hunt.data).best_first()
        sites = self._reported(shape, fit.params, everywhere)
        if not len(sites.start):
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
            repeat=verdict.repeat,
        )
        is_new = self.known.likeness(fit.params.matrix) < SAME_MOTIF
        self.known.add(fit.params.matrix)
        hunt.data = hunt.without(shape, Sites(*map(np.concatenate, zip(everywhere, sites, strict=True))))
        return motif, is_new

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
        return search.race(starts, known)[0] if starts else None

    def _test(self, candidate: Candidate) -> Verdict:
        picker = self._picker(candidate.model.shape, candidate.params, self.hunt.sample)
        return self.judge.on_held_out(candidate, picker, self.hunt.training, self.hunt.held_out)

    def _test_by_search(self, candidate: Candidate, given: Start | None) -> Verdict:
        hunt = self.hunt
        picker = self._picker(candidate.model.shape, candidate.params, hunt.data)

        def search(data: Chunks) -> float:
            found = self._search(data, data, given, self.space.catalogue())
            return -inf if found is None else found.score

        def refit(data: Chunks) -> float:
            return self._on(data).climb(candidate.start).score

        return self.judge.by_searching_shuffles(candidate, picker, hunt.data, refit, search, anew=given is not None)

    def _fit(self, start: Start, searched: bool) -> Fit:
        model, params = self.space.model_for(start), start.params
        if self.hunt.options.model == Windows.name:
            # Overlapping windows count each letter many times, so left free the motif turns into a second background.
            highest_rate = min(WINDOWS_HEADROOM * params.rate, 0.99) if searched else model.highest_rate
            model = Windows(model.shape, model.pseudocounts, model.palindrome, model.fixed, highest_rate)
            params = params._replace(background=self.space.prior.letters)
        return solve(model, self.hunt.data, self.hunt.options.settings, params)

    def _picker(self, shape: Shape, params: Params, data: Chunks) -> Picker:
        """For every window that is more likely a site than not, given how common sites are."""
        per_letter = params.rate
        if self.space.model.one_per_sequence:
            per_letter *= count_sequences(data) / max(count_letters(data), 1)
        return Picker(shape, params.matrix, params.gaps, log(shape.n_strands / per_letter), one_per_sequence=False)

    def _reported(self, shape: Shape, params: Params, everywhere: Sites) -> Sites:
        model = self.space.model
        if model is ExactlyOne or len(everywhere.start) < 2:
            best = Picker(shape, params.matrix, params.gaps, -inf, model.one_per_sequence).collect(self.hunt.data)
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

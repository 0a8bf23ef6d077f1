"""Discovery by MEME's rules: a fixed number of motifs, each the alignment with the best E-value that can be found."""

from dataclasses import replace
from itertools import islice
from math import ceil, inf, log
from time import monotonic

from emstep.data.sequences import Sequences
from emstep.engine import Settings, solve
from emstep.engine.fitting import working
from emstep.motifs.discovery.options import MotifOptions
from emstep.motifs.discovery.results import Discovery, FoundMotif
from emstep.motifs.discovery.split_corpus import SplitCorpus
from emstep.motifs.meme.criterion import LeastEValue
from emstep.motifs.meme.flags import MemeFlags
from emstep.motifs.model.background import estimate_background
from emstep.motifs.model.chunks import Chunks, count_sequences
from emstep.motifs.model.sites import letter_counts
from emstep.motifs.search.race import SAME_MOTIF, MotifRace, ScoredMotif
from emstep.motifs.search.starts import motif_starts

SIGNIFICANT_EVALUE = 0.05  # where MEME's reports grey a motif out
SMALL_LOSS = log(100)  # in log E: what the winner may give up so that another motif keeps its sites


def discover_by_evalue(sequences: Sequences, flags: MemeFlags, options: MotifOptions, settings: Settings) -> Discovery:
    began, wanted = monotonic(), options.n_motifs or 1
    background = options.background or estimate_background(
        sequences, options.background_order or 0, options.both_strands, "the input", local=False
    )
    motifs: list[FoundMotif] = []
    stopped = f"requested number of motifs ({wanted}) found"
    with working(settings) as (workers, bar):
        searched = len(sequences.codes) if flags.searchsize == 0 else flags.searchsize
        corpus = SplitCorpus(sequences, options, settings, background, workers, tested=False, sample_letters=searched)
        finder = _MemeFinder(corpus, flags.site_limits(sequences, corpus.space.widths[0]))
        while len(motifs) < wanted:
            bar.show(f"searching for motif {len(motifs) + 1}", len(motifs) / wanted)
            if motifs and (monotonic() - began) * (1 + 1 / len(motifs)) > flags.time:
                stopped = f"would probably run out of time ({flags.time:g} secs)"
            elif (motif := finder.next_motif(len(motifs), more_to_come=len(motifs) + 1 < wanted)) is None:
                corpus.require(motifs)
                stopped = "couldn't find any more starting points for EM"
            elif motif.log10_evalue * log(10) > log(flags.evt):
                stopped = f"motif E-value > {flags.evt:.2e}"
            else:
                motifs.append(motif)
                continue
            break
    n_given = len(options.starts)
    motifs[n_given:] = sorted(motifs[n_given:], key=lambda motif: motif.log10_evalue)
    motifs = [motif.ranked(n, motif.consensus, f"MEME-{n}") for n, motif in enumerate(motifs, 1)]
    return Discovery(motifs, sequences, background, options.model, corpus.space.both_strands, stopped)


class _MemeFinder:
    def __init__(self, corpus: SplitCorpus, site_limits: tuple[int, int]) -> None:
        self.corpus = corpus
        self.on_all = self.on_sample = LeastEValue(corpus.space, corpus.data, site_limits)
        if (share := count_sequences(corpus.sample) / count_sequences(corpus.data)) < 1:
            fewest, most = (max(ceil(limit * share - 1e-9), 2) for limit in site_limits)
            self.on_sample = LeastEValue(corpus.space, corpus.sample, (fewest, most))
        self.runners_up: list[ScoredMotif] = []

    def _search(self, criterion: LeastEValue, data: Chunks) -> MotifRace:
        return MotifRace(self.corpus.space, criterion, data, self.corpus.workers, self.corpus.settings.max_iter)

    def next_motif(self, number: int, more_to_come: bool) -> FoundMotif | None:
        corpus, space = self.corpus, self.corpus.space
        search, nothing = self._search(self.on_sample, corpus.sample), space.matrix_set()
        if (given := corpus.given_start(number, corpus.sample)) is not None:
            field = [search.polish(given, 4)]
        else:
            limits, n_starts = self.on_sample.site_limits, corpus.n_starts
            offered = motif_starts(space, corpus.data, corpus.sample, n_starts, limits, nothing, corpus.workers)
            starts = list(islice(offered, n_starts))
            starts += [candidate.start for candidate in self.runners_up]
            field = search.race(starts, nothing) if starts else []
        if field and self.on_sample is not self.on_all:
            field = [self._search(self.on_all, corpus.data).polish(field[0].start, 2), *field[1:]]
        elif field and more_to_come:
            field.insert(0, field.pop(self._first_to_erase(field)))
        if not field or field[0].score == -inf:
            return None
        best, *self.runners_up = field
        shape, sites = best.model.shape, best.detail
        counts = letter_counts(sites.letters, space.size)
        if space.palindrome:
            counts = counts + counts[::-1, ::-1]
        fit = replace(solve(best.model, corpus.data, corpus.settings, best.params), starts=search.summary)
        matrix, significant = counts / counts.sum(1, keepdims=True), best.score > -log(SIGNIFICANT_EVALUE)
        motif = corpus.describe(shape, matrix, sites, fit, self.on_all.evalues, significant=significant)
        corpus.erase(shape, sites)
        return motif

    def _first_to_erase(self, field: list[ScoredMotif]) -> int:
        """The winner, unless its weakest sites would spoil another good motif that it could spare at little cost."""

        def loss(candidate: ScoredMotif, other: ScoredMotif) -> float:
            data = self.corpus.without(self.corpus.data, other.model.shape, other.detail)
            return candidate.score - self._search(self.on_all, data).polish(candidate.start, 2).score

        for place, runner_up in enumerate(field[1:], 1):
            is_other = self.corpus.space.similarity(runner_up.params.matrix, field[0].params.matrix) < SAME_MOTIF
            if (
                is_other
                and runner_up.score > 0
                and loss(field[0], runner_up) < min(loss(runner_up, field[0]) - 1, SMALL_LOSS)
            ):
                return place
        return 0

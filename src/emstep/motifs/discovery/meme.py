"""Discovery by MEME's rules: a fixed number of motifs, each the alignment with the best E-value that can be found."""

from dataclasses import dataclass, replace
from math import ceil, inf, log
from time import monotonic

from emstep.data.sequences import Sequences
from emstep.engine import solve
from emstep.engine.fitting import working
from emstep.errors import InputError
from emstep.motifs.discovery.options import MotifOptions
from emstep.motifs.discovery.results import Discovery, FoundMotif
from emstep.motifs.discovery.split_corpus import SplitCorpus, named
from emstep.motifs.model.background import estimate_background
from emstep.motifs.model.chunks import Chunks, count_sequences
from emstep.motifs.model.sites import letter_counts
from emstep.motifs.search.least_evalue import LeastEValue
from emstep.motifs.search.race import SAME_MOTIF, MotifRace, ScoredMotif
from emstep.motifs.search.starts import choose_starts

SITES_PER_SEQUENCE = 5  # the default limit for anr
SIGNIFICANT_EVALUE = 0.05
SMALL_LOSS = log(100)


@dataclass(frozen=True)
class MemeLimits:
    min_sites: int | None = None
    max_sites: int | None = None
    largest_evalue: float = inf
    seconds: float = inf
    search_letters: int | None = None

    def site_limits(self, sequences: Sequences, model: str, min_width: int) -> tuple[int, int]:
        n_fitting = int((sequences.lengths >= min_width).sum())
        if model == "oops":
            if {self.min_sites, self.max_sites} - {None, len(sequences)}:
                raise InputError("the oops model has one site in each sequence, so the number of sites cannot be set")
            return n_fitting, n_fitting
        room = n_fitting if model == "zoops" else int((sequences.lengths // min_width).sum())
        fewest = self.min_sites or min(2, room)
        most = min(self.max_sites or max(SITES_PER_SEQUENCE * n_fitting, fewest), room)
        if fewest > most:
            raise InputError(f"at least {fewest} sites were asked for, but at most {most} are allowed or possible")
        return fewest, most


def discover_like_meme(sequences: Sequences, options: MotifOptions, limits: MemeLimits) -> Discovery:
    began, wanted = monotonic(), options.n_motifs or 1
    background = options.background or estimate_background(
        sequences, options.background_order or 0, options.strands_for(sequences), "the input", local=False
    )
    motifs: list[FoundMotif] = []
    stopped = f"requested number of motifs ({wanted}) found"
    with working(options.settings) as (workers, bar):
        corpus = SplitCorpus(
            sequences, options, background, workers, tested=False, sample_letters=limits.search_letters
        )
        finder = _MemeFinder(corpus, limits.site_limits(sequences, options.model, corpus.space.widths[0]))
        while len(motifs) < wanted:
            bar.show(f"searching for motif {len(motifs) + 1}", len(motifs) / wanted)
            if motifs and (monotonic() - began) * (1 + 1 / len(motifs)) > limits.seconds:
                stopped = f"would probably run out of time ({limits.seconds:g} secs)"
            elif (motif := finder.next_motif(len(motifs), more_to_come=len(motifs) + 1 < wanted)) is None:
                corpus.require(motifs)
                stopped = "couldn't find any more starting points for EM"
            elif motif.log10_evalue * log(10) > log(limits.largest_evalue):
                stopped = f"motif E-value > {limits.largest_evalue:.2e}"
            else:
                motifs.append(motif)
                continue
            break
    n_given = len(options.starts)
    motifs[n_given:] = sorted(motifs[n_given:], key=lambda motif: motif.log10_evalue)
    motifs = [named(motif, motif.consensus, f"MEME-{n}") for n, motif in enumerate(motifs, 1)]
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
        return MotifRace(self.corpus.space, criterion, data, self.corpus.workers, self.corpus.options.settings.max_iter)

    def next_motif(self, number: int, more_to_come: bool) -> FoundMotif | None:
        corpus, space = self.corpus, self.corpus.space
        search, nothing = self._search(self.on_sample, corpus.sample), space.matrix_set()
        if (given := corpus.given_start(number, corpus.sample)) is not None:
            field = [search.polish(given, 4)]
        else:
            starts = choose_starts(
                space, corpus.data, corpus.sample, corpus.n_starts, self.on_sample.site_limits, nothing, corpus.workers
            )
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
        fit = replace(solve(best.model, corpus.data, corpus.options.settings, best.params), starts=search.summary)
        matrix, significant = counts / counts.sum(1, keepdims=True), best.score > -log(SIGNIFICANT_EVALUE)
        motif = corpus.describe(shape, matrix, sites, fit, self.on_all.evalues, significant=significant)
        corpus.erase(shape, sites)
        return motif

    def _first_to_erase(self, field: list[ScoredMotif]) -> int:
        """The winner, unless its weakest sites would spoil another good motif that it could spare at little cost."""

        def loss(candidate: ScoredMotif, other: ScoredMotif) -> float:
            data = self.corpus.without(other.model.shape, other.detail)
            return candidate.score - self._search(self.on_all, data).polish(candidate.start, 2).score

        winner = self.corpus.space.matrix_set()
        winner.add(field[0].params.matrix)
        for place, rival in enumerate(field[1:], 1):
            is_other = rival.score > 0 and winner.similarity(rival.params.matrix) < SAME_MOTIF
            if is_other and loss(field[0], rival) < min(loss(rival, field[0]) - 1, SMALL_LOSS):
                return place
        return 0

"""The sequences of one discovery, split into training and test sets, and the description of a motif found in them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import log
from typing import Any

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine import Fit, Settings
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.motifs.discovery.control import control_corpus
from emstep.motifs.discovery.corpus import Corpus
from emstep.motifs.discovery.options import MANY_SEQUENCES, MotifOptions
from emstep.motifs.discovery.repeats import shortest_repeat
from emstep.motifs.discovery.results import FoundMotif, Spacer
from emstep.motifs.hits import Hits, spell_rows
from emstep.motifs.model.background import Background, is_markov
from emstep.motifs.model.chunks import Chunks, count_letters, count_sequences
from emstep.motifs.model.priors import ColumnPrior
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.site_models import MODELS, AnyNumber, Windows
from emstep.motifs.model.sites import Sites, letter_counts
from emstep.motifs.motif import consensus_of
from emstep.motifs.scanning.pvalues import ScoreTable
from emstep.motifs.search.evalue import EValues
from emstep.motifs.search.space import MotifSpace, MotifStart

SAMPLE_LETTERS = 80_000, 600_000
"""Starts race on a tenth of the letters, within these limits. The winner is then fitted to all of them."""
FEWEST_IN_SAMPLE = 50  # sequences, however long they are: with one site in each, fewer hold too few sites
HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 2000  # more gives the test power, and takes it from the search
LONGEST_ZONED = 10_000  # letters; longer sequences are no peaks, and have no centre that matters
SITE_COST = 0.2  # nats; more keeps vague motifs out of genomic DNA more surely, and costs weak true ones their lead
START_LETTERS = 500_000  # starts x letters of the sample: the work of a race, against its chance of a weak motif
FEWEST_STARTS, MOST_STARTS = 10, 36


class SplitCorpus(Corpus):
    """The chunks come in four groups: the sample that starts race on, the rest of the training sequences, those held
    out, and second copies of sequences. The last two are empty unless motifs are to be `tested`.
    """

    def __init__(
        self,
        sequences: Sequences,
        options: MotifOptions,
        settings: Settings,
        background: Background,
        workers: Workers,
        tested: bool,
        sample_letters: int | None = None,
    ) -> None:
        self.options, self.settings, self.workers = options, settings, workers
        self.rng = np.random.default_rng(settings.seed)
        model = MODELS[options.model]
        zoned = tested and len(sequences) >= MANY_SEQUENCES and sequences.lengths.max() <= LONGEST_ZONED
        self.trusts_background = background.source == "the input" and is_markov(sequences, background.order)
        """If so, the likelihood is the best judge of a weak motif, and needs no guard against what the chain misses."""
        self.space = MotifSpace(
            AnyNumber if model is Windows else model,  # Windows would favour tandem repeats
            options.widths_for(sequences),
            options.gaps,
            options.both_strands,
            options.palindrome,
            ColumnPrior(sequences.alphabet, background.letters, options.pseudocount),
            options.fixed,
            zoned and model.one_per_sequence and "positions" not in options.fixed,
            SITE_COST * (zoned and not self.trusts_background),
        )
        order = self.rng.permutation(len(sequences))
        n_distinct = n_training = len(order)
        if tested:
            is_copy = _later_copies(sequences)[order]
            order, n_distinct = order[np.argsort(is_copy, kind="stable")], len(order) - int(is_copy.sum())
            n_held_out = min(int(HELD_OUT_SHARE * n_distinct), MOST_HELD_OUT) if n_distinct >= MANY_SEQUENCES else 0
            n_training = n_distinct - n_held_out
        sample_letters = sample_letters or int(np.clip(len(sequences.codes) // 10, *SAMPLE_LETTERS))
        n_sampled = max(int(np.searchsorted(np.cumsum(sequences.lengths[order]), sample_letters)), FEWEST_IN_SAMPLE)
        n_sampled = n_training if n_sampled > 0.8 * n_training else n_sampled
        longest_site = self.space.widths[-1] + (options.gaps or [0])[-1]
        shortest = shortest_repeat(longest_site) if tested and sequences.alphabet.nucleic else None
        super().__init__(sequences, background, np.split(order, [n_sampled, n_training, n_distinct]), shortest)
        self.control: Corpus | None = None
        if tested and options.control is not None:
            self.control = control_corpus(options.control, sequences, background, shortest, self.rng)
        self._n_sample, self._n_training, self._n_distinct, _ = accumulate(self.group_sizes)
        self.whole: Any = self
        """The corpus that sites are reported from: this one, unless it is a sample of sequences that are elsewhere."""

    def change_background(self, background: Background) -> None:
        super().change_background(background)
        if self.control:
            self.control.change_background(background)

    @property
    def sample(self) -> Chunks:
        return self.data[: self._n_sample]

    @property
    def training(self) -> Chunks:
        return self.data[: self._n_training]

    @property
    def held_out(self) -> Chunks:
        return self.data[self._n_training : self._n_distinct]

    @property
    def distinct(self) -> Chunks:
        return self.data[: self._n_distinct]

    @property
    def n_starts(self) -> int:
        default = np.clip(START_LETTERS // max(count_letters(self.sample), 1), FEWEST_STARTS, MOST_STARTS)
        return self.settings.n_init or int(default)

    def given_start(self, number: int, data: Chunks) -> MotifStart | None:
        """The user's start for a motif, numbered from 0, if there is one."""
        if number >= len(self.options.starts):
            return None
        n_sites = count_sequences(data) / 2
        start = self.space.start(self.options.starts[number], n_sites, data)
        return start._replace(params=start.params._replace(rate=float(self.options.rate or start.params.rate)))

    def describe(
        self, shape: MotifShape, matrix: Array, sites: Sites, fit: Fit, evalues: EValues, **verdict: Any
    ) -> FoundMotif:
        """`sites` come best first, without flanks."""
        alphabet, letters = self.sequences.alphabet, self.space.prior.letters
        counts = letter_counts(sites.letters, alphabet.size)
        n_sites = len(sites.start)
        ratio = float(np.vdot(counts, np.log(np.maximum(counts, 1) / (n_sites * letters))))
        log_e = evalues.best(sites.letters, np.array([n_sites]), range(shape.width, shape.width + 1))[0]
        table = ScoreTable.smoothed(matrix, n_sites, letters)
        totals = table.total(sites.letters)
        spacer = Spacer(shape.blocks[0], shape.gaps, fit.params.gaps) if self.space.gaps else None
        if spacer:
            matrix = np.insert(matrix, [spacer.after] * spacer.usual, letters, axis=0)
        spans, reverse = shape.spans[sites.variant], shape.reverse[sites.variant]
        hits = Hits(
            [],
            self.whole.sequences.names,
            np.zeros(n_sites, np.int64),
            sites.sequence,
            sites.start + 1,
            sites.start + spans,
            reverse,
            table.bits(totals),
            table.p_values(totals),
            np.full(n_sites, np.nan),
            spell_rows(self.whole.letters_at(shape, sites, shape.covered_columns), alphabet, spans),
        ).take(np.argsort(-totals, kind="stable"))
        return FoundMotif(
            consensus_of(matrix, alphabet),
            alphabet,
            matrix,
            n_sites,
            background=letters,
            sites=hits,
            middles=(hits.start + hits.stop) / 2,
            sequences=self.whole.sequences,
            log_likelihood_ratio=ratio,
            log10_evalue=log_e / log(10),
            log10_alignments=evalues.log_alignments(shape.width, n_sites)[n_sites] / log(10),
            spacer=spacer,
            fit=fit,
            **verdict,
        )

    def require(self, motifs: Sequence[FoundMotif]) -> None:
        if not motifs:
            width = self.space.widths[0] + (self.space.gaps or [0])[0]
            raise InputError(
                f"too little to search: it takes two stretches of {width} letters with no ambiguous letter"
            )


def _later_copies(sequences: Sequences) -> Array:
    text, firsts = sequences.codes.tobytes(), dict[bytes, int]()
    spans = enumerate(pairwise(sequences.offsets.tolist()))
    return np.array([firsts.setdefault(text[start:stop], i) != i for i, (start, stop) in spans])

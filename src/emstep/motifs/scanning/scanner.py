"""Every match of known motifs, with FIMO's scores and p-values (Grant, Bailey & Noble 2011)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from emstep.data.sequences import Sequences, reverse_complement
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.motifs.hits import Hits, spell_rows
from emstep.motifs.model.background import Background, plain_background, strand_average
from emstep.motifs.motif import Motif, default_strands
from emstep.motifs.scanning.prefilter import Prefilter, packed_words
from emstep.motifs.scanning.pvalues import PSEUDOCOUNT, ScoreTable
from emstep.motifs.tails import q_values

THRESHOLD = 1e-4  # FIMO's default
SPAN = 1 << 22  # letters in one task; fewer share out better among threads, but cost more calls
MOST_HITS = 100_000_000  # held at once, at about 60 bytes each


class Scanner:
    """Motifs made ready for scanning any number of batches of sequences."""

    def __init__(
        self,
        motifs: Sequence[Motif],
        background: Background | None = None,
        threshold: float = THRESHOLD,
        both_strands: bool | None = None,
        pseudocount: float = PSEUDOCOUNT,
        n_jobs: int | None = None,
    ) -> None:
        """Without a `background`, the first motif's own is used, or else equal frequencies."""
        if not motifs:
            raise InputError("there are no motifs to scan for")
        self.alphabet = alphabet = motifs[0].alphabet
        if other := next((motif for motif in motifs if motif.alphabet.size != alphabet.size), None):
            raise InputError(f"motif {other.name} is {other.alphabet.name}, but {motifs[0].name} is {alphabet.name}")
        if not 0 < threshold <= 1:
            raise InputError(f"the p-value threshold must be above 0 and at most 1, not {threshold!r}")
        if not 0 <= pseudocount <= 1e6:
            raise InputError(f"the pseudocount must be from 0 to a million, not {pseudocount!r}")
        self.motifs, self.threshold, self.n_jobs = motifs, threshold, n_jobs
        self.both_strands = default_strands(alphabet, both_strands)
        if background is None and motifs[0].background is not None:
            background = plain_background(motifs[0].background, "the motif file")
        background = background or plain_background(np.ones(alphabet.size), "equal frequencies")
        letters, self.background_source = background.letters, background.source
        self.background = strand_average(letters) if self.both_strands else letters
        self.pseudocount = pseudocount
        with Workers(n_jobs) as workers:
            self.tables, self._prefilters = zip(*workers.map(self._prepare, motifs), strict=True)
        self._widths = np.array([motif.width for motif in motifs])
        self.n_windows = np.zeros(len(motifs), np.int64)
        """Tested so far for each motif, on all strands."""

    def _prepare(self, motif: Motif) -> tuple[ScoreTable, Prefilter | None]:
        table = ScoreTable.smoothed(motif.matrix, motif.n_sites, self.background, self.pseudocount)
        least = table.least_total(self.threshold)
        return table, Prefilter(table.points, least, self.both_strands) if least <= table.highest else None

    @property
    def out_of_reach(self) -> list[Motif]:
        """The motifs whose best possible match does not pass the threshold."""
        return [motif for motif, prefilter in zip(self.motifs, self._prefilters, strict=True) if prefilter is None]

    def scan(self, batches: Iterable[Sequences]) -> Hits:
        """By motif, and then by place. Q-values are Benjamini and Hochberg's, over all the windows of each motif."""
        names: list[str] = []
        parts: list[list[Hits]] = [[] for _ in self.motifs]
        n_hits = 0
        for batch in batches:
            for number, hits in self._search(batch):
                parts[number].append(replace(hits, sequence=hits.sequence + len(names)))
                if (n_hits := n_hits + len(hits)) > MOST_HITS:
                    raise InputError(f"over {MOST_HITS:,} matches: lower the threshold, or use `emstep scan --stream`")
            names += batch.names
        hits = Hits.joined(self.motifs, names, [part for motif_parts in parts for part in motif_parts])
        ends = np.searchsorted(hits.motif, np.arange(len(self.motifs) + 1))
        for first, stop, n_windows in zip(ends, ends[1:], self.n_windows, strict=False):
            hits.q_value[first:stop] = q_values(hits.p_value[first:stop], int(n_windows))
        return hits

    def stream(self, batches: Iterable[Sequences], n_hits: int) -> Iterator[Hits]:
        """About `n_hits` at a time, without q-values."""
        for batch in batches:
            parts, n_waiting = [], 0
            for _, hits in self._search(batch):
                parts.append(hits)
                if (n_waiting := n_waiting + len(hits)) >= n_hits:
                    yield Hits.joined(self.motifs, batch.names, parts)
                    parts, n_waiting = [], 0
            yield Hits.joined(self.motifs, batch.names, parts)

    def _search(self, batch: Sequences) -> Iterator[tuple[int, Hits]]:
        if batch.alphabet.size != self.alphabet.size:
            raise InputError(f"the motifs are {self.alphabet.name}, but the sequences are {batch.alphabet.name}")
        words = packed_words(batch.codes, self.alphabet.size)
        self.n_windows += (1 + self.both_strands) * _count_windows(batch, self._widths)
        tasks = [
            (k, first)
            for first in range(0, len(batch.codes), SPAN)
            for k, prefilter in enumerate(self._prefilters)
            if prefilter
        ]
        at_once = max(2, int(min(4096, 1 / self.threshold / 4)))  # so that no more than some millions of hits wait
        with Workers(self.n_jobs) as workers:
            for first in range(0, len(tasks), at_once):
                yield from workers.map(lambda task: self._hits(batch, words, *task), tasks[first : first + at_once])

    def _hits(self, batch: Sequences, words: Array, number: int, first: int) -> tuple[int, Hits]:
        table, width = self.tables[number], self.motifs[number].width
        found = self._prefilters[number].search(batch.codes, words, first, first + SPAN)
        owners = np.searchsorted(batch.offsets, found[0], side="right") - 1
        inside = found[0] + width <= batch.offsets[owners + 1]
        (positions, strands, totals), owners = found[:, inside], owners[inside]
        reverse, starts = strands.astype(bool), positions - batch.offsets[owners]
        letters = np.ndarray((max(len(batch.codes) - width + 1, 0), width), np.uint8, batch.codes, 0, (1, 1))[positions]
        letters[reverse] = reverse_complement(letters[reverse])
        return number, Hits(
            self.motifs,
            batch.names,
            np.full(len(starts), number, np.int32),
            owners,
            starts + 1,
            starts + width,
            reverse,
            table.bits(totals),
            table.p_values(totals),
            np.full(len(starts), np.nan),
            spell_rows(letters, batch.alphabet),
        )


def _count_windows(batch: Sequences, widths: Array) -> Array:
    """Of each width, free of unknown letters."""
    starts, stops = [batch.offsets[:-1]], [batch.offsets[1:]]
    for first in range(0, len(batch.codes), SPAN):
        part = batch.codes[first : first + SPAN]
        if part.max() == batch.alphabet.unknown:
            edges = first + np.flatnonzero(np.diff(part == batch.alphabet.unknown, prepend=False, append=False))
            stops.append(edges[::2])
            starts.append(edges[1::2])
    cuts = np.unique(np.concatenate(starts + stops))
    runs = np.diff(cuts)[batch.codes[cuts[:-1]] != batch.alphabet.unknown]
    lengths, counts = np.unique(runs, return_counts=True)
    distinct, which = np.unique(widths, return_inverse=True)
    return np.array([np.maximum(lengths - width + 1, 0) @ counts for width in distinct], np.int64)[which]

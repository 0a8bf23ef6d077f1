"""Motif discovery over sequences on Dask workers.

Motifs are sought and tested in a bounded sample. Each one's last climb, its sites and their erasure cover everything.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from emstep.data.dask.shared_file import shared_arrays, whole_sequence_edges
from emstep.data.dask.workers import OnWorkers, compute, task
from emstep.data.sequences import Sequences
from emstep.engine import Settings
from emstep.engine.problem import Remote
from emstep.engine.values import Array
from emstep.motifs.discovery.corpus import Corpus
from emstep.motifs.discovery.options import MotifOptions
from emstep.motifs.discovery.results import Discovery
from emstep.motifs.discovery.rounds import discover
from emstep.motifs.model.background import Background
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.sites import SitePicker, Sites

POOL_LETTERS = 4_000_000  # brought to the client to search in; more finds rarer motifs, and takes longer to gather


def discover_on_workers(parts: Sequence[Any], options: MotifOptions, settings: Settings) -> Discovery:
    """Each task yields `Sequences` of one alphabet, or None. The result's `sequences` has no letters."""
    outlines = compute([task(_outline, part) for part in parts])
    parts = [part for part, outline in zip(parts, outlines, strict=True) if outline]
    whole = _joined([outline for outline in outlines if outline])
    share = POOL_LETTERS / max(1, whole.offsets[-1])
    pool = _joined(compute([task(_drawn, part, share, seed) for seed, part in enumerate(parts)]))
    firsts = np.cumsum([0, *(len(outline) for outline in outlines if outline)]).tolist()
    return discover(pool, options, settings, partial(CorpusOnWorkers, whole, list(zip(parts, firsts, strict=False))))


@contextmanager
def sequences_through_file(sequences: Sequences) -> Iterator[list[Any]]:
    """Tasks for sequences that the command line has read."""
    cuts = whole_sequence_edges(sequences.offsets)
    with shared_arrays(sequences.offsets[cuts]) as share:
        outlines = [_outline(sequences.part(first, stop)) for first, stop in pairwise(cuts)]
        yield [task(_with_codes, *pair) for pair in zip(outlines, share(sequences.codes), strict=True)]


class CorpusPart(NamedTuple):
    first: int
    """The number of its first sequence in the whole."""
    corpus: Corpus

    def own(self, sites: Sites) -> tuple[Array, Sites]:
        """Which of the sites are here, and those with this part's numbering."""
        here = np.flatnonzero(
            (self.first <= sites.sequence) & (sites.sequence < self.first + len(self.corpus.sequences))
        )
        return here, sites.take(here)._replace(sequence=sites.sequence[here] - self.first)


class CorpusOnWorkers(Remote):
    """Stands in for a `Corpus`."""

    def __init__(
        self, outline: Sequences, parts: Sequence[tuple[Any, int]], background: Background, shortest_repeat: int | None
    ) -> None:
        self.sequences, self.data = outline, self
        self._held = OnWorkers([task(_laid_out, part, first, background, shortest_repeat) for part, first in parts])

    def map(self, function: Callable[[Sequence[Any]], Any]) -> list[Any]:
        return self._held.map(lambda parts: function([chunk for part in parts for chunk in part.corpus.data]))

    def _each(self, function: Callable[[CorpusPart], Any]) -> list[Any]:
        return [result for group in self._held.map(lambda parts: list(map(function, parts))) for result in group]

    def collect(self, picker: SitePicker) -> Sites:
        def sites_of(part: CorpusPart) -> Sites:
            sites = part.corpus.collect(picker)
            return sites._replace(sequence=sites.sequence + part.first)

        return Sites.joined(self._each(sites_of))

    def letters_at(self, shape: MotifShape, sites: Sites, columns: Array) -> Array:
        def letters_of(part: CorpusPart) -> tuple[Array, Array]:
            here, own = part.own(sites)
            return here, part.corpus.letters_at(shape, own, columns)

        places, letters = map(np.concatenate, zip(*self._each(letters_of), strict=True))
        return letters[np.argsort(places)]

    def erase(self, shape: MotifShape, sites: Sites) -> None:
        self._change(lambda part: part.corpus.erase(shape, part.own(sites)[1]))

    def mask(self, shape: MotifShape, sites: Sites, margin: int) -> None:
        self._change(lambda part: part.corpus.mask(shape, part.own(sites)[1], margin))

    def mask_tandem_repeats(self) -> None:
        self._change(lambda part: part.corpus.mask_tandem_repeats())

    def change_background(self, background: Background) -> None:
        self._change(lambda part: part.corpus.change_background(background))

    def _change(self, change: Callable[[CorpusPart], None]) -> None:
        def changed(part: CorpusPart) -> CorpusPart:
            change(part := part._replace(corpus=copy(part.corpus)))  # Dask may need the old one again
            return part

        self._held.update(lambda parts: list(map(changed, parts)))


def _laid_out(
    sequences: Sequences, first: int, background: Background, shortest_repeat: int | None
) -> list[CorpusPart]:
    return [CorpusPart(first, Corpus(sequences, background, [np.arange(len(sequences))], shortest_repeat))]


def _outline(sequences: Sequences | None) -> Sequences | None:
    return sequences and replace(sequences, codes=np.empty(0, np.uint8))


def _with_codes(outline: Sequences, codes: Array) -> Sequences:
    return replace(outline, codes=codes)


def _drawn(sequences: Sequences, share: float, seed: int) -> Sequences:
    n_drawn = min(len(sequences), int(np.ceil(share * len(sequences))))
    return sequences.take(np.sort(np.random.default_rng(seed).choice(len(sequences), n_drawn, replace=False)))


def _joined(parts: Sequence[Sequences]) -> Sequences:
    """Sequences that had no names are numbered through the whole."""
    names: list[str] = []
    for part in parts:
        first = len(names)
        names += [f"sequence_{first + n}" if name == f"sequence_{n}" else name for n, name in enumerate(part.names, 1)]
    return replace(Sequences.joined(parts), names=names)

"""Sequences laid out in chunks, as they stand after the sites found so far were erased."""

from collections.abc import Sequence

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine.values import Array
from emstep.motifs.discovery.repeats import without_later_copies, without_tandem_repeats
from emstep.motifs.model.background import Background
from emstep.motifs.model.chunks import Chunks, erased, lay_out, with_background
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.sites import SitePicker, Sites, letters_at


class Corpus:
    """Sequences in memory. `CorpusOnWorkers` offers the same methods for sequences on Dask workers.

    Motifs are fitted to `data`, in which repeats are masked. Their sites are collected from `unmasked`.
    """

    def __init__(
        self, sequences: Sequences, background: Background, groups: Sequence[Array], shortest_repeat: int | None
    ) -> None:
        """Each group of sequence numbers gets chunks of its own. Without `shortest_repeat` nothing is masked."""
        self.sequences, self.background, self.shortest_repeat = sequences, background, shortest_repeat
        laid_out = [lay_out(sequences, background, numbers) if len(numbers) else [] for numbers in groups]
        self.group_sizes = list(map(len, laid_out))
        self.unmasked: Chunks = [chunk for group in laid_out for chunk in group]
        self.data = without_later_copies(self.unmasked, shortest_repeat) if shortest_repeat else self.unmasked
        self._chunk_of, self._start_of = np.empty((2, len(sequences)), np.int64)
        for k, chunk in enumerate(self.data):
            self._chunk_of[chunk.numbers], self._start_of[chunk.numbers] = k, chunk.starts[:-1]

    def masked_share(self) -> float:
        size = self.sequences.alphabet.size
        left, every = (sum(int((chunk.codes < size).sum()) for chunk in each) for each in (self.data, self.unmasked))
        return 1 - left / max(every, 1)

    def collect(self, picker: SitePicker) -> Sites:
        return picker.collect(self.unmasked)

    def letters_at(self, shape: MotifShape, sites: Sites, columns: Array) -> Array:
        return letters_at(self.sequences, shape, sites, columns)

    def without(self, chunks: Chunks, shape: MotifShape, sites: Sites, margin: int = 0) -> Chunks:
        """`data` or `unmasked` with the letters under the sites' columns erased, and `margin` more on each side."""
        sites = sites.take(np.argsort(self._chunk_of[sites.sequence], kind="stable"))
        places = sites.start[:, None] + shape.flanked_columns(margin)[sites.variant]
        places = np.clip(places, 0, self.sequences.lengths[sites.sequence, None])
        cuts = np.searchsorted(self._chunk_of[sites.sequence], np.arange(1, len(chunks)))
        parts = np.split(self._start_of[sites.sequence, None] + places, cuts)
        return [erased(chunk, part, self.sequences.alphabet.size) for chunk, part in zip(chunks, parts, strict=True)]

    def erase(self, shape: MotifShape, sites: Sites) -> None:
        self.data, self.unmasked = (self.without(chunks, shape, sites) for chunks in (self.data, self.unmasked))

    def mask(self, shape: MotifShape, sites: Sites, margin: int) -> None:
        self.data = self.without(self.data, shape, sites, margin)

    def mask_tandem_repeats(self) -> None:
        self.data = without_tandem_repeats(self.data)

    def change_background(self, background: Background) -> None:
        """For the likelihood from now on. Pseudocounts and E-values keep the first background's letter frequencies."""
        self.background = background
        self.data = [with_background(background, chunk, self.sequences) for chunk in self.data]
        pairs = zip(self.unmasked, self.data, strict=True)
        self.unmasked = [chunk._replace(cumulative=masked.cumulative) for chunk, masked in pairs]

"""Sequences laid out in chunks, as they stand after the sites found so far were erased."""

from collections.abc import Sequence

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine.values import Array
from emstep.motifs.model.background import Background
from emstep.motifs.model.chunks import SequenceChunk, erased, lay_out, with_background
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.sites import SitePicker, Sites, letters_at


class Corpus:
    """Sequences in memory. `CorpusOnWorkers` offers the same methods for sequences on Dask workers."""

    def __init__(self, sequences: Sequences, background: Background, groups: Sequence[Array]) -> None:
        """Each group of sequence numbers gets chunks of its own."""
        self.sequences, self.background = sequences, background
        laid_out = [lay_out(sequences, background, numbers) if len(numbers) else [] for numbers in groups]
        self.group_sizes = list(map(len, laid_out))
        self.data: list[SequenceChunk] = [chunk for group in laid_out for chunk in group]
        self._chunk_of, self._start_of = np.empty((2, len(sequences)), np.int64)
        for k, chunk in enumerate(self.data):
            self._chunk_of[chunk.numbers], self._start_of[chunk.numbers] = k, chunk.starts[:-1]

    def collect(self, picker: SitePicker) -> Sites:
        return picker.collect(self.data)

    def without(self, shape: MotifShape, sites: Sites, margin: int = 0) -> list[SequenceChunk]:
        """The data with the letters under the sites' columns erased, and `margin` more on each side."""
        sites = sites.take(np.argsort(self._chunk_of[sites.sequence], kind="stable"))
        places = sites.start[:, None] + shape.flanked_columns(margin)[sites.variant]
        positions = self._start_of[sites.sequence, None] + np.clip(
            places, 0, self.sequences.lengths[sites.sequence, None]
        )
        parts = np.split(positions, np.searchsorted(self._chunk_of[sites.sequence], np.arange(1, len(self.data))))
        return [erased(chunk, part, self.sequences.alphabet.size) for chunk, part in zip(self.data, parts, strict=True)]

    def change_background(self, background: Background) -> None:
        """For the likelihood from now on. Pseudocounts and E-values keep the first background's letter frequencies."""
        self.background = background
        self.data = [with_background(background, chunk, self.sequences) for chunk in self.data]

    def erase(self, shape: MotifShape, sites: Sites, margin: int = 0) -> None:
        self.data = self.without(shape, sites, margin)

    def letters_at(self, shape: MotifShape, sites: Sites, columns: Array) -> Array:
        return letters_at(self.sequences, shape, sites, columns)

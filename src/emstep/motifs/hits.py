"""A table of the places where motifs match."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from emstep.data.sequences import Alphabet
from emstep.engine.values import Array
from emstep.motifs.motif import Motif

COLUMN_TYPES = np.int32, np.int64, np.int64, np.int64, bool, float, float, float, "S1"


class Hit(NamedTuple):
    """One row of `Hits`."""

    motif_id: str
    motif_alt_id: str
    sequence_name: str
    start: int
    stop: int
    strand: str
    score: float
    p_value: float
    q_value: float
    matched_sequence: str


@dataclass(frozen=True, eq=False)
class Hits:
    """Matches, an array per column. Positions count from 1 and include both ends; start <= stop always."""

    motifs: Sequence[Motif] = field(repr=False)
    sequence_names: Sequence[str] = field(repr=False)
    motif: Array
    """Indices into `motifs`."""
    sequence: Array
    """Indices into `sequence_names`."""
    start: Array
    stop: Array
    reverse: Array
    score: Array
    """Log-odds in bits."""
    p_value: Array
    q_value: Array
    letters: Array
    """The matches as bytes, read in the motif's direction."""

    @staticmethod
    def joined(motifs: Sequence[Motif], sequence_names: Sequence[str], parts: Sequence["Hits"]) -> "Hits":
        rows = [[np.empty(0, kind) for kind in COLUMN_TYPES], *(part.arrays() for part in parts)]
        return Hits(motifs, sequence_names, *map(np.concatenate, zip(*rows, strict=True)))

    def __len__(self) -> int:
        return len(self.start)

    def __iter__(self) -> Iterator[Hit]:
        return map(Hit._make, zip(*(column.tolist() for column in self.columns().values()), strict=True))

    def __repr__(self) -> str:
        return f"<Hits: {len(self)} of {len(self.motifs)} motifs in {len(self.sequence_names)} sequences>"

    def take(self, which: Array | slice) -> "Hits":
        return Hits(self.motifs, self.sequence_names, *(array[which] for array in self.arrays()))

    def arrays(self) -> list[Array]:
        return [value for value in vars(self).values() if isinstance(value, np.ndarray)]

    def columns(self) -> dict[str, Array]:
        """FIMO's columns, under its names."""
        return {
            "motif_id": np.array([motif.name for motif in self.motifs], object)[self.motif],
            "motif_alt_id": np.array([motif.alt_name for motif in self.motifs], object)[self.motif],
            "sequence_name": np.array(self.sequence_names, object)[self.sequence],
            "start": self.start,
            "stop": self.stop,
            "strand": np.array(["+", "-"], object)[self.reverse.astype(np.uint8)],
            "score": self.score,
            "p-value": self.p_value,
            "q-value": self.q_value,
            "matched_sequence": self.letters.astype(str),
        }

    def to_pandas(self) -> Any:
        """A data frame of `columns`."""
        import pandas

        return pandas.DataFrame(self.columns())


def spell_rows(letters: Array, alphabet: Alphabet, lengths: Array | None = None) -> Array:
    """Each row of codes as bytes, cut to `lengths` if given."""
    symbols = np.frombuffer((alphabet.letters + alphabet.ambiguous[0]).encode(), np.uint8)[letters]
    if lengths is not None:
        symbols[np.arange(letters.shape[1]) >= lengths[:, None]] = 0
    return symbols.view(f"S{letters.shape[1]}")[:, 0]

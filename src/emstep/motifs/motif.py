"""A motif as files hold it, and a table of the places where motifs match."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from emstep.data.sequences import Alphabet
from emstep.engine.values import Array
from emstep.errors import InputError

WIDEST = 5000
# IUPAC's letters for sets of bases, indexed by A = 1, C = 2, G = 4, T = 8.
BASE_SETS = "-ACMGRSVTWYHKDBN"
PROTEIN_SETS = {"B": "DN", "Z": "EQ", "J": "IL"}


@dataclass(frozen=True, eq=False)
class Motif:
    name: str
    alphabet: Alphabet
    matrix: Array = field(repr=False)
    """(width, letters): probabilities, the letters in the alphabet's order."""
    n_sites: float = 20
    alt_name: str = ""
    background: Array | None = field(default=None, repr=False)
    """The letter frequencies that the motif was found against, if known."""

    def __post_init__(self) -> None:
        matrix = self.matrix
        if matrix.ndim != 2 or matrix.shape[1] != self.alphabet.size or not 1 <= len(matrix) <= WIDEST:
            raise InputError(
                f"motif {self.name}: expected 1 to {WIDEST} rows of {self.alphabet.size} probabilities, "
                f"not the shape {matrix.shape}"
            )
        if not ((matrix >= 0).all() and (np.abs(matrix.sum(1) - 1) < 1e-6).all()):
            raise InputError(f"motif {self.name}: each row must hold probabilities that sum to 1")
        if not 0 < self.n_sites < np.inf:
            raise InputError(f"motif {self.name}: the number of sites must be positive, not {self.n_sites}")
        if (letters := self.background) is not None and not (letters.shape == matrix.shape[1:] and (letters > 0).all()):
            raise InputError(f"motif {self.name}: the background must give every letter a positive frequency")

    @property
    def width(self) -> int:
        return len(self.matrix)

    @property
    def consensus(self) -> str:
        return consensus_of(self.matrix, self.alphabet)

    def to_biopython(self) -> Any:
        """A `Bio.motifs.Motif` whose counts are the probabilities times the number of sites."""
        from Bio import motifs

        letters = self.alphabet.letters
        motif = motifs.Motif(letters, counts=dict(zip(letters, (self.n_sites * self.matrix.T).tolist(), strict=True)))
        motif.name = self.name
        if self.background is not None:
            motif.background = dict(zip(letters, self.background.tolist(), strict=True))
        return motif


def consensus_of(matrix: Array, alphabet: Alphabet) -> str:
    """For bases, the IUPAC letter whose even mixture is closest in angle to each column."""
    if not alphabet.nucleic:
        return alphabet.decode(np.where(matrix.max(1) >= 0.15, matrix.argmax(1), alphabet.unknown))
    sets = np.arange(1, 16)[:, None] >> np.arange(4) & 1
    closest = (matrix @ (sets / np.sqrt(sets.sum(1, keepdims=True))).T).argmax(1) + 1
    return "".join(BASE_SETS[i] for i in closest).replace("T", alphabet.letters[3])


def allowed_letters(consensus: str, alphabet: Alphabet) -> Array:
    """(width, letters): 1 where a consensus, which may have ambiguity letters, allows the letter."""
    rows = []
    for letter in consensus.upper():
        if alphabet.nucleic and (index := BASE_SETS.find({"U": "T", "X": "N", ".": "N"}.get(letter, letter))) > 0:
            rows.append([index >> code & 1 for code in range(4)])
        elif not alphabet.nucleic and letter in alphabet.letters + "BZJX.":
            rows.append([letter in "X." or each in PROTEIN_SETS.get(letter, letter) for each in alphabet.letters])
        else:
            raise InputError(
                f"the consensus {consensus!r} has {letter!r}, which is not in the {alphabet.name} alphabet"
            )
    return np.array(rows, float).reshape(-1, alphabet.size)


class Hit(NamedTuple):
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
        import pandas

        return pandas.DataFrame(self.columns())


def spell_rows(letters: Array, alphabet: Alphabet, lengths: Array | None = None) -> Array:
    """Each row of codes as bytes, cut to `lengths` if given."""
    symbols = np.frombuffer((alphabet.letters + alphabet.ambiguous[0]).encode(), np.uint8)[letters]
    if lengths is not None:
        symbols[np.arange(letters.shape[1]) >= lengths[:, None]] = 0
    return symbols.view(f"S{letters.shape[1]}")[:, 0]

"""A motif as files hold it, and its consensus."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emstep.data.sequences import Alphabet
from emstep.engine.values import Array
from emstep.errors import InputError

WIDEST = 5000  # columns; a stated limit, which keeps the tables of one motif to some megabytes
# IUPAC's letters for sets of bases, indexed by A = 1, C = 2, G = 4, T = 8.
BASE_SETS = "-ACMGRSVTWYHKDBN"
PROTEIN_SETS = {"B": "DN", "Z": "EQ", "J": "IL"}
_MEMBERS = np.arange(1, 16) >> np.arange(4)[:, None] & 1
_MIXTURES = _MEMBERS / np.sqrt(_MEMBERS.sum(0))


@dataclass(frozen=True, eq=False)
class Motif:
    """A position probability matrix with its names."""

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

    @staticmethod
    def from_counts(name: str, alphabet: Alphabet, counts: Array, alt_name: str = "") -> "Motif":
        """From (width, letters) counts, or probabilities, which then stand for the default number of sites."""
        totals = counts.sum(1, keepdims=True)
        if counts.min(initial=0) < 0 or not (totals > 0).all():
            raise InputError(f"motif {name}: each column needs counts or probabilities, not scores or only zeros")
        n_sites = float(totals.mean())
        return Motif(name, alphabet, counts / totals, n_sites if n_sites > 1.03 else Motif.n_sites, alt_name)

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
    closest = (matrix @ _MIXTURES).argmax(1) + 1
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


def default_strands(alphabet: Alphabet, both_strands: bool | None) -> bool:
    """Whether both strands are read. None is both for DNA, and one for RNA and protein."""
    if both_strands and not alphabet.nucleic:
        raise InputError("protein has no other strand")
    return alphabet.name == "DNA" if both_strands is None else bool(both_strands)

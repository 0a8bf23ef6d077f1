"""The several forms in which users give sequences, motifs, backgrounds and starts, in Python and at the shell."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from emstep.data.fasta import read_fasta, stream_fasta
from emstep.data.names import count_of
from emstep.data.sequences import (
    ALPHABETS,
    DNA,
    LOWER_AS_UNKNOWN,
    PROTEIN,
    Alphabet,
    Sequences,
    alphabet_named,
    from_texts,
)
from emstep.diagnostics import Diagnostic, Reading
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.motifs.formats.background import read_background
from emstep.motifs.formats.reading import read_motifs
from emstep.motifs.model.background import Background, background_from_words
from emstep.motifs.motif import Motif, allowed_letters

BATCH = 1 << 24  # letters scanned at a time, or one whole record if it is longer
CONSENSUS_WEIGHT = 0.7  # of a start's own letters; more holds EM closer to the word, less lets it drift


class GapsRemoved(Reading):
    """The sequences were an alignment."""


@dataclass
class Cleaning:
    """A `Cleaner` that drops an alignment's gaps and counts them, and may mask lower case."""

    mask_lower: bool = False
    n_gaps: int = 0

    def __call__(self, letters: bytes) -> bytes:
        cleaned = letters.translate(LOWER_AS_UNKNOWN if self.mask_lower else None, b"-.")
        self.n_gaps += len(letters) - len(cleaned)
        return cleaned

    @property
    def notes(self) -> list[Diagnostic]:
        text = f"Removed {count_of(self.n_gaps, 'gap')} (- or .); positions count the letters alone."
        return [GapsRemoved(text)] if self.n_gaps else []


def _is_path(value: Any) -> bool:
    return isinstance(value, (str, os.PathLike))


def path_of(given: Any) -> str | None:
    """The name of the file, if that is what was given."""
    return os.fspath(given) if _is_path(given) else None


def to_sequences(given: Any, alphabet: Alphabet | str | None = None, clean: Cleaning | None = None) -> Sequences:
    if _is_path(given):
        return read_fasta(given, alphabet, clean)
    if isinstance(given, Sequences):
        if alphabet is not None and alphabet_named(alphabet).size != given.alphabet.size:
            raise InputError(f"expected {alphabet_named(alphabet).name} sequences, not {given.alphabet.name}")
        return given
    if hasattr(given, "reverse_complement"):  # one Biopython sequence, which would be taken letter by letter
        given = [given]
    if not isinstance(given, Iterable):
        raise InputError(f"expected a FASTA path, strings or Biopython records, not {type(given).__name__}")
    return from_texts(given, alphabet, clean)


def to_batches(given: Any, alphabet: Alphabet, clean: Cleaning) -> Iterable[Sequences]:
    return stream_fasta(given, alphabet, BATCH, clean) if _is_path(given) else [to_sequences(given, alphabet, clean)]


def to_motifs(given: Any) -> list[Motif]:
    """From a path, motifs of emstep or Biopython, (width, letters) matrices, or a mapping from names to these."""
    if _is_path(given):
        return read_motifs(given)
    if isinstance(given, Motif) or hasattr(given, "counts") or getattr(given, "ndim", 0) == 2:
        given = [given]
    if not isinstance(given, Iterable):
        raise InputError(f"expected a motif file, motifs or matrices, not {type(given).__name__}")
    if isinstance(given, Mapping):
        return [_to_motif(motif, str(name), rename=True) for name, motif in given.items()]
    return [_to_motif(motif, f"motif_{n}", rename=False) for n, motif in enumerate(given, 1)]


def _to_motif(given: Any, name: str, rename: bool) -> Motif:
    if isinstance(given, Motif):
        return replace(given, name=name) if rename else given
    if hasattr(given, "counts"):
        alphabet = next((each for each in ALPHABETS.values() if set(each.letters) == set(given.alphabet)), None)
        if alphabet is None:
            raise InputError(f"motif {name}: the alphabet {given.alphabet!r} is not DNA, RNA or protein")
        counts = np.array([given.counts[letter] for letter in alphabet.letters], float).T
        identifier = name if rename else getattr(given, "matrix_id", None) or given.name or name
        return Motif.from_counts(
            identifier, alphabet, counts, "" if identifier in (name, given.name) else given.name or ""
        )
    try:
        matrix = np.array(given, float, ndmin=2)
    except (TypeError, ValueError):
        raise InputError(f"motif {name} is {type(given).__name__}, not a motif or a matrix") from None
    totals = matrix.sum(1, keepdims=True)
    if (np.abs(totals - 1) <= 0.01).all():
        matrix /= totals
    return Motif(name, PROTEIN if matrix.shape[1] == PROTEIN.size else DNA, matrix)


def to_background(given: Any, alphabet: Alphabet, both_strands: bool, order: int | None = None) -> Background | None:
    """From "uniform", a background file, or letter frequencies as a mapping or in the alphabet's order."""
    if given is None:
        return None
    if isinstance(given, str) and given.strip("-").lower() == "uniform":
        return background_from_words([np.ones(alphabet.size)], both_strands, "equal frequencies")
    if _is_path(given):
        return read_background(given, alphabet, both_strands, order)
    try:
        letters = np.array(
            [given[letter] for letter in alphabet.letters] if isinstance(given, Mapping) else given, float
        )
    except (KeyError, TypeError, ValueError):
        letters = np.zeros(0)
    if letters.shape != (alphabet.size,) or not (np.isfinite(letters) & (letters > 1e-9)).all():
        raise InputError(f"the background must give a positive frequency to each of {alphabet.letters}")
    return background_from_words([letters], both_strands, "the frequencies given")


def to_starts(given: Any, alphabet: Alphabet) -> list[list[Array]]:
    """From a consensus (a dash parts two blocks), a motif file, motifs or matrices, or a list of these."""
    if given is None:
        return []
    if isinstance(given, (list, tuple)) and all(map(_is_path, given)):
        return [start for each in given for start in to_starts(each, alphabet)]
    if isinstance(given, str) and not os.path.isfile(given):
        if "/" in given or ("." in given and given[-1].islower()):
            raise InputError(f"cannot read {given}: there is no such file")
        blocks = [allowed_letters(block, alphabet) for block in given.split("-")]
        return [
            [CONSENSUS_WEIGHT * b / b.sum(1, keepdims=True) + (1 - CONSENSUS_WEIGHT) / alphabet.size for b in blocks]
        ]
    starts = []
    for motif in to_motifs(given):
        if motif.alphabet.size != alphabet.size:
            raise InputError(f"motif {motif.name} is {motif.alphabet.name}, but the sequences are {alphabet.name}")
        matrix = motif.matrix + 1e-3 * (motif.matrix == 0)  # EM could never raise a zero
        starts.append([matrix / matrix.sum(1, keepdims=True)])
    return starts

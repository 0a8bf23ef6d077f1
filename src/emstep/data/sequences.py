"""Alphabets, and biological sequences packed into one array of letter codes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError

FOREIGN = 255  # the code of a character that the alphabet does not have
WHITESPACE = b" \t\n\r\v\f"
LOWER_AS_UNKNOWN = bytes.maketrans(bytes(range(97, 123)), b"X" * 26)  # X is ambiguous in every alphabet
DETECTION_SAMPLE = 1 << 20  # letters, spread over the input, that settle its alphabet
BLOCK = 1 << 22  # letters handled at once, so that no temporary is the size of a chromosome

Cleaner = Callable[[bytes], bytes]
"""Changes the letters of a record, or of part of one, before they are encoded."""


@dataclass(frozen=True)
class Alphabet:
    """The letters of DNA, RNA or protein, and their codes."""

    name: str
    letters: str
    """In code order. For DNA and RNA the complement of code c is 3 - c."""
    ambiguous: str = field(repr=False)
    """Letters that all get the code `unknown`. The first is the one that is printed."""

    @property
    def size(self) -> int:
        return len(self.letters)

    @property
    def unknown(self) -> int:
        return len(self.letters)

    @property
    def nucleic(self) -> bool:
        return self.size == 4

    @cached_property
    def encoding(self) -> bytes:
        """The code of each byte, as a table for `bytes.translate`. Case is ignored, and T and U are one base."""
        codes = dict.fromkeys(self.ambiguous, self.unknown) | {letter: i for i, letter in enumerate(self.letters)}
        if self.nucleic:
            codes |= {"T": 3, "U": 3}
        return bytes(codes.get(chr(byte).upper(), FOREIGN) if byte < 128 else FOREIGN for byte in range(256))

    def decode(self, codes: Array) -> str:
        table = (self.letters + self.ambiguous[0]).encode().ljust(256)
        return codes.astype(np.uint8, copy=False).tobytes().translate(table).decode()


DNA = Alphabet("DNA", "ACGT", "NRYSWKMBDHVX.")
RNA = Alphabet("RNA", "ACGU", "NRYSWKMBDHVX.")
PROTEIN = Alphabet("protein", "ACDEFGHIKLMNPQRSTVWY", "XBZJUO*.")
ALPHABETS = {"dna": DNA, "rna": RNA, "protein": PROTEIN}


def reverse_complement(codes: Array) -> Array:
    """Of the codes of bases, along the last axis. Unknown letters stay unknown."""
    return np.where(codes < 4, 3 - codes, codes)[..., ::-1]


def alphabet_named(alphabet: Alphabet | str) -> Alphabet:
    if isinstance(alphabet, Alphabet):
        return alphabet
    if str(alphabet).lower() not in ALPHABETS:
        raise InputError(f"unknown alphabet {alphabet!r}; choose from {', '.join(ALPHABETS)}")
    return ALPHABETS[alphabet.lower()]


def detect_alphabet(text: bytes | bytearray) -> Alphabet:
    """Nucleic if the letters are nearly all bases, or mostly bases and the rest ambiguous; otherwise protein."""
    sample = bytes(text[:: len(text) // DETECTION_SAMPLE + 1]).upper().translate(None, b"NX.-")
    others = sample.translate(None, b"ACGTU")
    only_ambiguous = not others.translate(None, DNA.ambiguous.encode())
    if len(others) > (0.5 if only_ambiguous else 0.1) * len(sample):
        return PROTEIN
    return RNA if sample.count(b"U") > sample.count(b"T") else DNA


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence i is `codes[offsets[i] : offsets[i + 1]]`. Names may repeat and sequences may be empty."""

    alphabet: Alphabet
    names: Sequence[str] = field(repr=False)
    codes: Array = field(repr=False)
    """uint8: 0 to `alphabet.size - 1`, or `alphabet.unknown`."""
    offsets: Array = field(repr=False)
    """int64, one more than there are sequences, starting at 0."""

    @staticmethod
    def joined(parts: Sequence["Sequences"]) -> "Sequences":
        if len(parts) == 1:
            return parts[0]
        names = [name for part in parts for name in part.names]
        offsets = np.concatenate([[0], *(part.lengths for part in parts)]).cumsum()
        return Sequences(parts[0].alphabet, names, np.concatenate([part.codes for part in parts]), offsets)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Array:
        return self.codes[self.offsets[:-1][index] : self.offsets[1:][index]]

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def text(self, index: int) -> str:
        return self.alphabet.decode(self[index])

    def part(self, first: int, stop: int) -> "Sequences":
        """Sequences `first` to `stop - 1`, sharing this value's codes."""
        offsets = self.offsets[first : stop + 1]
        return Sequences(
            self.alphabet, self.names[first:stop], self.codes[offsets[0] : offsets[-1]], offsets - offsets[0]
        )

    def take(self, indices: Array) -> "Sequences":
        return self.stretches(self.offsets[indices], self.lengths[indices], [self.names[i] for i in indices])

    def stretches(self, starts: Array, lengths: Array, names: Sequence[str] | None = None) -> "Sequences":
        """Runs of `codes` as sequences of their own."""
        parts = [
            self.codes[start:stop] for start, stop in zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        ]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return Sequences(self.alphabet, names or [""] * len(parts), np.concatenate([self.codes[:0], *parts]), offsets)

    def chunks(self, n_letters: int) -> list["Sequences"]:
        """Runs of whole sequences of about `n_letters` each."""
        cuts = np.flatnonzero(np.diff(self.offsets[:-1] // n_letters)) + 1
        return [self.part(first, stop) for first, stop in pairwise([0, *cuts, len(self)])]


def pack(
    names: Sequence[str], text: bytearray, offsets: Sequence[int], alphabet: Alphabet | str | None, source: str
) -> Sequences:
    """Turn the letters of all records, joined in `text`, into codes in place."""
    chosen = detect_alphabet(text) if alphabet is None else alphabet_named(alphabet)
    for start in range(0, len(text), BLOCK):
        codes = text[start : start + BLOCK].translate(chosen.encoding)
        if (found := codes.find(FOREIGN)) >= 0:
            place = start + found
            record = int(np.searchsorted(offsets, place, side="right")) - 1
            letter = text[place : place + 4].decode(errors="replace")[0]
            advice = "; remove the gaps of an alignment first" if letter == "-" else ""
            raise InputError(
                f"{source}, record {names[record]!r}: {letter!r} at position {place - offsets[record] + 1} "
                f"is not in the {chosen.name} alphabet{advice}"
            )
        text[start : start + BLOCK] = codes
    return Sequences(chosen, names, np.frombuffer(text, np.uint8), np.array(offsets, np.int64))


def from_texts(
    records: Iterable[Any], alphabet: Alphabet | str | None = None, clean: Cleaner | None = None
) -> Sequences:
    """From strings, Biopython `Seq`s or `SeqRecord`s, or a mapping from names to any of these."""
    named = records.items() if hasattr(records, "items") else ((getattr(r, "id", None), r) for r in records)
    names, text, offsets = [], bytearray(), [0]
    for name, record in named:
        names.append(f"sequence_{len(offsets)}" if name in (None, "", "<unknown id>") else str(name))
        letters = getattr(record, "seq", record)
        if not isinstance(letters, (str, bytes)) and not hasattr(letters, "reverse_complement"):
            raise InputError(f"record {names[-1]!r} is {type(record).__name__}, not a string or a Biopython sequence")
        letters = (letters.encode() if isinstance(letters, str) else bytes(letters)).translate(None, WHITESPACE)
        text += clean(letters) if clean else letters
        offsets.append(len(text))
    if not names:
        raise InputError("no sequences were given")
    return pack(names, text, offsets, alphabet, "the sequences")

"""Genotypes at several loci, coded as integers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emstep.diagnostics import Reading
from emstep.engine.values import Array
from emstep.errors import InputError

MISSING = -1
ABSENT = -2  # the second allele of a haploid call
MOST_LOCI = 500
MOST_ALLELES = 2000
PHASE_SLOTS = 15  # phase sets that one person can have open at once: two bits each of a pair's 32
SEPARATOR = "~"


class Classes(NamedTuple):
    """The distinct genotypes, locus first."""

    calls: Array  # int16, loci x classes x 2
    slots: Array  # int8, loci x classes: 0 if unphased, else the phase set's slot, negated where the set begins
    ordered: Array  # bool: a haploid call tells the two chromosomes apart
    counts: Array
    of_person: Array


@dataclass(frozen=True)
class Genotypes:
    loci: list[str]
    alleles: list[list[str]]
    """The names of each locus's alleles."""
    calls: Array
    """People x loci x 2: an index into `alleles`, `MISSING`, or (second only) `ABSENT`."""
    phase_sets: Array | None = None
    """People x loci: 0 if unphased, else positive. A person's calls with the same number are phased together."""
    samples: list[str] | None = None
    notes: Sequence[Reading] = ()

    def __post_init__(self) -> None:
        if not len(self.calls) or not self.loci:
            raise InputError(f"there are {len(self.calls)} people and {len(self.loci)} loci; nothing to estimate")
        check_locus_count(len(self.loci))
        typed = self.calls.max(0).max(1) >= 0
        for locus, names, seen in zip(self.loci, self.alleles, typed, strict=True):
            if not seen:
                raise InputError(f"nobody has a call at locus {locus}; leave it out")
            if len(names) > MOST_ALLELES:
                raise InputError(f"locus {locus} has {len(names):,} alleles, over the limit of {MOST_ALLELES:,}")
            if joined := [name for name in names if SEPARATOR in name]:
                raise InputError(f"allele {joined[0]!r} at locus {locus} holds {SEPARATOR!r}, which joins haplotypes")

    def name_of(self, person: int) -> str:
        return self.samples[person] if self.samples else f"person {person + 1}"

    def named(self, haplotypes: Array) -> list[str]:
        """Rows of allele numbers as text, such as 01:01~08:01."""
        columns = [
            np.array(names, object)[codes].tolist() for names, codes in zip(self.alleles, haplotypes.T, strict=True)
        ]
        return list(map(SEPARATOR.join, zip(*columns, strict=True)))

    def parsed(self, haplotypes: list[str]) -> Array:
        """The inverse of `named`."""
        numbers = [{name: code for code, name in enumerate(names)} for names in self.alleles]
        rows = np.empty((len(haplotypes), len(self.loci)), np.int16)
        for row, haplotype in zip(rows, haplotypes, strict=True):
            alleles = haplotype.split(SEPARATOR)
            if len(alleles) != len(self.loci):
                raise InputError(f"haplotype {haplotype!r} needs {len(self.loci)} alleles joined by {SEPARATOR}")
            row[:] = [known.get(allele, MISSING) for known, allele in zip(numbers, alleles, strict=True)]
            if row[locus := row.argmin()] == MISSING:
                raise InputError(f"haplotype {haplotype!r}: nobody has {alleles[locus]!r} at locus {self.loci[locus]}")
        return rows

    def haploid(self) -> Array:
        """The people who have one chromosome here."""
        called, single = self.calls.max(2) >= 0, self.calls[..., 1] == ABSENT
        return called.any(1) & (single | ~called).all(1)

    def incomplete(self) -> Array:
        """The people with a missing allele."""
        return (self.calls == MISSING).any((1, 2))

    def classes(self) -> Classes:
        a, b = self.calls[..., 0], self.calls[..., 1]
        slots = np.zeros(a.shape, np.int8)
        if self.phase_sets is not None:
            slots = _slots(np.where((a == b) | (b == ABSENT), 0, self.phase_sets))
        swap = (slots == 0) & (a < b)
        rows = np.stack([np.where(swap, b, a), np.where(swap, a, b), slots], 2).astype(np.int16)
        keys = rows.reshape(len(rows), -1).view(f"V{rows[0].nbytes}").ravel()
        _, chosen, of_person, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        rows = rows[chosen].transpose(1, 0, 2)
        calls = np.ascontiguousarray(rows[..., :2])
        ordered = ((calls[..., 0] >= 0) & (calls[..., 1] == ABSENT)).any(0)
        return Classes(calls, np.ascontiguousarray(rows[..., 2], np.int8), ordered, counts.astype(float), of_person)


def check_locus_count(n_loci: int) -> None:
    if n_loci > MOST_LOCI:
        raise InputError(f"haplotypes are limited to {MOST_LOCI} loci; choose fewer loci, or a shorter region of a VCF")


def _slots(phase_sets: Array) -> Array:
    """Give each phase set a slot, taking over the one that its person has left unused for longest."""
    if ((phase_sets == 0) | (phase_sets == phase_sets.max(1, keepdims=True))).all():
        return (phase_sets != 0).astype(np.int8)
    people = np.arange(len(phase_sets))
    owners, last_used = np.zeros((2, len(people), PHASE_SLOTS), np.int64)
    slots = np.zeros(phase_sets.shape, np.int8)
    for locus, sets in enumerate(phase_sets.T):
        rows = people[sets != 0]
        owned = owners[rows] == sets[rows, None]
        slot = np.where(owned.any(1), owned.argmax(1), last_used[rows].argmin(1))
        slots[rows, locus] = np.where(owned.any(1), slot + 1, -slot - 1)
        owners[rows, slot], last_used[rows, slot] = sets[rows], locus + 1
    return slots

"""People with the same genotypes at every locus, as the haplotype search takes them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emstep.data.genotypes import ABSENT, MISSING, Genotypes
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics.ambiguity import Options, locus_options

MOST_LOCI = 500
MOST_ALLELES = 2000
PHASE_SLOTS = 15  # phase sets that one person can have open at once: two bits each of a pair's 32
SEPARATOR = "~"


class Classes(NamedTuple):
    """The distinct genotypes, locus first."""

    calls: Array  # int16, loci x classes x 2
    slots: Array  # int8, loci x classes: 0 if unphased, else the phase set's slot, negated where the set begins
    ordered: Array  # bool: a haploid call tells the two chromosomes apart
    options: list[Options]  # for each locus, what the uncertain calls may be
    counts: Array
    of_person: Array


@dataclass(frozen=True)
class HaplotypeData:
    genotypes: Genotypes
    samples: list[str]

    def __post_init__(self) -> None:
        check_locus_count(len(self.loci))
        for locus, names in zip(self.loci, self.genotypes.loci.alleles, strict=True):
            if len(names) > MOST_ALLELES:
                raise InputError(f"locus {locus} has {len(names):,} alleles, over the limit of {MOST_ALLELES:,}")
            if joined := [name for name in names if SEPARATOR in name]:
                raise InputError(f"allele {joined[0]!r} at locus {locus} holds {SEPARATOR!r}, which joins haplotypes")

    @property
    def loci(self) -> list[str]:
        return self.genotypes.loci.names

    def named(self, haplotypes: Array) -> list[str]:
        """Rows of allele numbers as text, such as 01:01~08:01."""
        by_locus = zip(self.genotypes.loci.alleles, haplotypes.T, strict=True)
        columns = [np.array(names, object)[codes].tolist() for names, codes in by_locus]
        return list(map(SEPARATOR.join, zip(*columns, strict=True)))

    def parsed(self, haplotypes: list[str]) -> Array:
        """The inverse of `named`."""
        numbers = [{name: code for code, name in enumerate(names)} for names in self.genotypes.loci.alleles]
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
        calls, _, _, _, _, of_person = self.classes
        called, single = calls.max(2) >= 0, calls[..., 1] == ABSENT
        return (called.any(0) & (single | ~called).all(0))[of_person]

    def uncertain(self) -> tuple[Array, Array]:
        """The people with a missing allele, and those with a call that is ambiguous or a set of likelihoods."""
        classes = self.classes
        gaps, doubts = (classes.calls == MISSING).any(2), np.zeros(len(classes.counts), bool)
        for missing, options in zip(gaps, classes.options, strict=True):
            if len(options.of_class):
                missing &= options.of_class < 0
                doubts |= options.of_class >= 0
        return gaps.any(0)[classes.of_person], doubts[classes.of_person]

    @cached_property
    def classes(self) -> Classes:
        calls, phase_sets = self.genotypes.calls.copy(), self.genotypes.phase_sets
        options = [locus_options(self.genotypes, locus, own) for locus, own in enumerate(calls)]
        a, b = calls[..., 0], calls[..., 1]
        uncertain = [locus for locus, own in enumerate(options) if len(own.of_class)]
        numbers = np.array([options[locus].of_class for locus in uncertain], np.int32).reshape(-1, a.shape[1])
        slots = np.zeros(a.shape, np.int8)
        if phase_sets is not None:
            no_phase = (a == b) | (b == ABSENT)
            no_phase[uncertain] &= numbers < 0
            slots = _slots(np.where(no_phase, 0, phase_sets).T).T
        swap = (slots == 0) & (a < b)
        rows = np.stack([np.where(swap, b, a), np.where(swap, a, b), slots], 2)
        keys = np.hstack([rows.transpose(1, 0, 2).reshape(a.shape[1], -1), numbers.T.copy().view(np.int16)])
        keys = np.ascontiguousarray(keys).view(f"V{keys[0].nbytes}").ravel()
        _, chosen, of_person, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        calls, slots = np.ascontiguousarray(rows[:, chosen, :2]), np.ascontiguousarray(rows[:, chosen, 2], np.int8)
        for locus in uncertain:
            options[locus] = options[locus]._replace(of_class=options[locus].of_class[chosen])
        ordered = ((calls[..., 0] >= 0) & (calls[..., 1] == ABSENT)).any(0)
        return Classes(calls, slots, ordered, options, counts.astype(float), of_person)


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

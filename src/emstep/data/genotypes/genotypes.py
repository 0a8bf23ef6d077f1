"""What every genotype format is read into."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Self

import numpy as np

from emstep.data.genotypes.people import People
from emstep.diagnostics import Reading
from emstep.errors import InputError
from emstep.kernels import Array

MISSING = -1
ABSENT = -2  # the second allele of a haploid call
BLOCK_CALLS = 1 << 18  # read at a time; larger blocks save little, and no longer fit the processor's cache

AlleleSet = tuple[int, ...]
"""The alleles that one chromosome may carry. Empty means any."""
Typing = tuple[tuple[AlleleSet, AlleleSet], ...]
"""The genotypes that an ambiguous call may be."""


class UnknownLayout(InputError):
    """The input has the marks of no genotype format."""


@dataclass(frozen=True)
class Loci:
    names: list[str]
    alleles: Sequence[Sequence[str]]
    """The names of each locus's alleles. The first is a VCF's REF, or the second allele of a .bim file."""
    chromosomes: list[str] | None = None
    positions: list[int] | None = None

    def __len__(self) -> int:
        return len(self.names)

    def take(self, chosen: Sequence[int]) -> Self:
        return type(self)(*(_take(part, chosen) for part in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(_joined, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Genotypes:
    """Everybody's genotypes at some loci."""

    loci: Loci
    calls: Array
    """int16 (loci, people, 2): an index into the locus's alleles, `MISSING`, or (second only) `ABSENT`.

    Where there are likelihoods, a call may be their likeliest genotype and not the file's own.
    """
    phase_sets: Array | None = None
    """(loci, people): 0 if unphased, else positive. A person's calls with the same number are phased together."""
    likelihoods: list[Array | None] | None = None
    """For each locus that has them, float32 (genotypes, people), in the order 0/0, 0/1, 1/1, 0/2, 1/2, 2/2, ...

    Each person's largest is 1. They hold all that is known: a call without likelihoods has zeros for the genotypes that
    it rules out, and a haploid person has those of a diploid whose second allele was not seen.
    """
    typings: list[dict[int, Typing]] | None = None
    """For each locus, the ambiguous calls by person. In `calls`, an allele that is in doubt is `MISSING`."""

    def take(self, chosen: Sequence[int]) -> Self:
        """These loci."""
        loci, *parts = vars(self).values()
        return type(self)(loci.take(chosen), *(_take(part, chosen) for part in parts))

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        if len(blocks) == 1:
            return blocks[0]
        loci, *parts = zip(*(vars(block).values() for block in blocks), strict=True)
        return cls(Loci.joined(loci), *map(_joined, parts))


@dataclass
class GenotypeFile:
    """An input whose people are known, and whose loci are read once, by `blocks` or by `whole`."""

    source: str
    format: str
    people: People
    stream: Iterable[Genotypes] = field(repr=False)
    notes: list[Reading] = field(default_factory=list)
    """What was skipped or assumed. It can grow while the loci are read, so collect it last."""
    ranks: list[int] = field(default_factory=list, repr=False)
    """Where the caller wants each locus of the stream, if that is not the file's order."""
    packed: Callable[[], tuple[Loci, Array] | None] = field(default=lambda: None, repr=False)
    """For a .bed file: its loci, and its mapped bytes (loci, ceil(people / 4)), of everybody in the .fam file.

    A person has two bits, the first person lowest: 0, 2 and 3 are two, one and no copies of allele 1, and 1 is missing.
    """

    def blocks(self) -> Iterable[Genotypes]:
        """A few loci at a time, in the file's order."""
        return self.stream

    def whole(self, check: Callable[[int], None] = lambda _: None) -> Genotypes:
        """All the loci, in the order asked for. `check` hears how many have been read, and may refuse more."""
        blocks, n_loci = [], 0
        for block in self.stream:
            blocks.append(block)
            check(n_loci := n_loci + len(block.loci))
        genotypes = Genotypes.joined(blocks)
        return genotypes.take(np.argsort(self.ranks, kind="stable").tolist()) if self.ranks else genotypes

    def note(self, text: str, kind: type[Reading] = Reading) -> None:
        self.notes.append(kind(f"{self.source}: {text}"))


def block_length(n_people: int) -> int:
    """Loci in a block. Few people get short blocks too, so that a limit on the loci is noticed early."""
    return int(np.clip(BLOCK_CALLS // n_people, 1, 2048))


def genotype_alleles(n_alleles: int) -> tuple[Array, Array]:
    """The lower and the higher allele of each genotype, in the order of `Genotypes.likelihoods`."""
    higher, lower = np.tril_indices(n_alleles)
    return lower, higher


def _take(part: Any, chosen: Sequence[int]) -> Any:
    if part is None:
        return None
    return part[list(chosen)] if isinstance(part, np.ndarray) else [part[i] for i in chosen]


def _joined(parts: Sequence[Any]) -> Any:
    if parts[0] is None:
        return None
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else list(chain.from_iterable(parts))

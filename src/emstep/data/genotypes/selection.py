"""Choosing loci by name or by position."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from emstep.data.cells import label_key
from emstep.data.names import Names
from emstep.errors import InputError

MOST_NAMED = 30  # chromosomes in a message


@dataclass
class LocusSelection:
    """The sites in `region` that `loci` names by ID or as CHROM:POS. With neither, every site."""

    loci: Sequence[str] | None = None
    region: str | None = None
    ranks: list[int] = field(default_factory=list, init=False)
    """With `loci`, the place in that list of each site taken so far."""

    def __post_init__(self) -> None:
        self._ranks = {bare(name): rank for rank, name in enumerate(self.loci or ())}
        if self.loci is not None and not self.loci:
            raise InputError("the list of loci is empty")
        if twice := [name for rank, name in enumerate(self.loci or ()) if self._ranks[bare(name)] != rank]:
            raise InputError(f"locus {twice[0]!r} is named twice")
        self._chromosomes: dict[str, None] = {}
        self._any_taken = False
        match = re.fullmatch(r"(.*?)(?::(\d+)(-(\d*))?)?", re.sub(r"[,\s]", "", self.region or ""))
        assert match
        begin = int(match[2] or 0)
        end = int(match[4]) if match[4] else begin if match[2] and not match[3] else inf
        if end < begin:
            raise InputError(f"the region {self.region!r} ends before it begins")
        # A chromosome's own name may end in a colon and a number, as HLA-A*01:01:01:01 does.
        self._spans = {bare(match[1]): (begin, end), bare(match[0]): (0, inf)}

    def span(self, chromosome: str) -> tuple[int, float] | None:
        """The first and last position wanted there."""
        return self._spans.get(bare(chromosome))

    def takes(self, chromosome: str, position: int, ids: str) -> bool:
        if self.region is not None:
            if len(self._chromosomes) < MOST_NAMED:
                self._chromosomes[chromosome] = None
            if not ((span := self.span(chromosome)) and span[0] <= position <= span[1]):
                return False
        if self.loci:
            keys = map(bare, (f"{chromosome}:{position}", ids, *ids.split(";")))
            if (rank := next((self._ranks[key] for key in keys if key in self._ranks), None)) is None:
                return False
            self.ranks.append(rank)
        self._any_taken = True
        return True

    def check_found(self, source: str) -> None:
        """After the last site."""
        where = "" if self.region is None else " in that region"
        if self.loci and (absent := set(self._ranks.values()).difference(self.ranks)):
            raise InputError(f"{source} has no locus {self.loci[min(absent)]!r}{where}")
        if not self._any_taken:
            seen = f"; its chromosomes are {', '.join(self._chromosomes)}" if self._chromosomes else ""
            form = ". A region looks like 20:2000000-2010000, 20:2000021 or 20" * bool(where)
            raise InputError(f"{source} has no variants{where}{seen}{form}")

    def among(self, names: Sequence[str], source: str) -> list[int]:
        """The places of the loci wanted, in a file that gives no positions."""
        if self.region is not None:
            raise InputError(f"a region applies only to a VCF or to PLINK's files; choose the loci of {source} by name")
        if self.loci is None:
            return list(range(len(names)))
        chosen = list(map(Names(names, source, "locus", locus_key).position, self.loci))
        if twice := [at for at, count in Counter(chosen).items() if count > 1]:
            raise InputError(f"locus {names[twice[0]]!r} is named twice")
        return chosen

    def names_for(self, n_loci: int, source: str) -> list[str]:
        """For a file that does not name its loci."""
        if self.loci is not None and len(self.loci) != n_loci:
            raise InputError(f"{source} has {n_loci} loci and no header, so the loci named must be as many")
        return list(self.loci or (f"L{i + 1}" for i in range(n_loci)))


def bare(name: str) -> str:
    return name.strip().casefold().removeprefix("chr")


def locus_key(name: str) -> str:
    return re.sub("^hla[-_. ]?(?=.)", "", label_key(name))

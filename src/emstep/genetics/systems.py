"""Which genotypes show as which phenotype."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from emstep.errors import InputError
from emstep.genetics.model import Pairs

MOST_ALLELES = 500
NAMED_SYSTEMS = ("abo", "a1a2bo", "codominant")
A1A2BO = {
    "A1": ["A1/A1", "A1/A2", "A1/O"],
    "A2": ["A2/A2", "A2/O"],
    "B": ["B/B", "B/O"],
    "A1B": ["A1/B"],
    "A2B": ["A2/B"],
    "O": ["O/O"],
}
BLOOD_TYPE = re.compile(
    r"(?:TYPE|GROUP)?(A[12]?B?|B|O|0)(?:(?:RHD?)?(?:[-+\u2212](?:VE)?|POS(?:ITIVE)?|NEG(?:ATIVE)?))?"
)

Genotype = tuple[int, int]  # the lower allele number first


class UnknownPhenotypes(InputError):
    """The data are of no system that is recognised unasked."""


@dataclass(frozen=True)
class System:
    name: str
    alleles: list[str]
    phenotypes: dict[str, list[Genotype]]
    """A codominant system lists only the genotypes that were seen."""

    @property
    def single_peaked(self) -> bool:
        """Whether the likelihood is known to have one maximum."""
        return self.name != "custom"

    def spelled(self, genotype: Genotype) -> str:
        return f"{self.alleles[genotype[0]]}/{self.alleles[genotype[1]]}"

    def find(self, label: str) -> str | None:
        """The phenotype that `label` spells."""
        if label in self.phenotypes:
            return label
        if self.name in ("abo", "a1a2bo"):
            return name if (name := blood_type(label)) in self.phenotypes else None
        if self.name == "codominant":
            a, b = _two_alleles(label) or ("", "")
            return next((name for name in (f"{a}/{b}", f"{b}/{a}") if name in self.phenotypes), None)
        return self._loose_names.get(_loose(label))

    @cached_property
    def _loose_names(self) -> dict[str, str | None]:
        names: dict[str, str | None] = {}
        for name in self.phenotypes:
            names[_loose(name)] = None if _loose(name) in names else name
        return names

    def unknown(self, label: str) -> str:
        if self.name == "codominant":
            return f"{label!r} is not a genotype such as A/B"
        listed = ", ".join(list(self.phenotypes)[:20])
        return f"unknown phenotype {label!r}; the {self.name} system has {listed}"

    def pairs(self, counts: Mapping[str, float]) -> Pairs:
        """The classes of these phenotypes."""
        sets = [self.phenotypes[name] for name in counts]
        first, second = np.array([genotype for genotypes in sets for genotype in genotypes], np.uint32).T.copy()
        offsets = np.cumsum([0, *map(len, sets)], dtype=np.int64)
        return Pairs(np.array(list(counts.values()), float), offsets, first, second, np.float32(1) + (first != second))


def choose_system(
    labels: Iterable[str],
    name: str | None = None,
    dominance: str | None = None,
    phenotypes: Mapping[str, Sequence[str] | str] | None = None,
) -> System:
    """The system that was asked for, or else the one that the phenotypes in `labels` belong to."""
    if sum(choice is not None for choice in (name, dominance, phenotypes)) > 1:
        raise InputError("give only one of a system, a dominance order and a map of phenotypes")
    if dominance is not None:
        return from_dominance(dominance)
    if phenotypes is not None:
        return from_map("custom", phenotypes)
    labels = list(labels)
    name = guess_system(labels) if name is None else name.lower()
    if name == "abo":
        return from_dominance("A=B>O", name)
    if name == "a1a2bo":
        return from_map(name, A1A2BO, ["A1", "A2", "B", "O"])
    if name == "codominant":
        seen = sorted({tuple(sorted(alleles)) for label in labels if (alleles := _two_alleles(label))})
        if not seen:
            raise InputError("no phenotype is a genotype such as A/B, which the codominant system needs")
        return from_map(name, {f"{a}/{b}": [f"{a}/{b}"] for a, b in seen}, sorted({a for pair in seen for a in pair}))
    if name is None:
        raise UnknownPhenotypes(
            f"cannot tell which genotypes the phenotypes {', '.join(map(repr, labels[:8]))} stand for; "
            "say so with --system, --dominance or --phenotype"
        )
    raise InputError(f"unknown system {name!r}; choose from {', '.join(NAMED_SYSTEMS)}")


def guess_system(labels: Sequence[str]) -> str | None:
    """A few stray labels do not change the guess, so that they can be reported as such."""
    types = [kind for label in labels if (kind := blood_type(label))]
    if all(not label.strip("0+- ") for label in labels if blood_type(label)):  # zeros alone are just numbers
        types = []
    genotypes = {label: pair for label in labels if (pair := _two_alleles(label))}
    # Two letters are a genotype among AA and Aa, but not among US and UK.
    n_genotypes = len(genotypes) * any(len(label) > 2 or a == b for label, (a, b) in genotypes.items())
    if types and (len(types) == len(labels) or (len(types) >= n_genotypes and 2 * len(types) >= len(labels))):
        return "a1a2bo" if any(kind[1:2].isdigit() for kind in types) else "abo"
    return "codominant" if 2 * n_genotypes > len(labels) else None


def from_dominance(order: str, name: str = "dominance") -> System:
    """As in C>I>T. Alleles joined by = are codominant: A=B>O has the phenotypes A, AB, B and O."""
    ranked = [(allele.strip(), rank) for rank, tier in enumerate(order.split(">")) for allele in tier.split("=")]
    alleles = [allele for allele, _ in ranked]
    if len(alleles) < 2 or len(set(alleles)) < len(alleles) or not all(alleles) or re.search("[/<,]", order):
        raise InputError(f"the dominance order {order!r} must name each of two or more alleles once, as in C>I>T")
    check_allele_count(alleles)
    phenotypes: dict[str, list[Genotype]] = {}
    for (i, (a, upper)), (j, (b, lower)) in combinations_with_replacement(enumerate(ranked), 2):
        both = f"{a}/{b}" if len(a + b) > 2 or a + b in alleles else a + b
        phenotypes.setdefault(both if upper == lower and i != j else a, []).append((i, j))
    return System(name, alleles, phenotypes)


def from_map(name: str, phenotypes: Mapping[str, Sequence[str] | str], alleles: Sequence[str] = ()) -> System:
    numbers = {allele: number for number, allele in enumerate(alleles)}
    sets: dict[str, list[Genotype]] = {}
    for phenotype, genotypes in phenotypes.items():
        found = []
        for genotype in genotypes.split(",") if isinstance(genotypes, str) else genotypes:
            if not isinstance(genotype, str) or "/" not in genotype or not (pair := _two_alleles(genotype)):
                raise InputError(f"phenotype {phenotype}: {genotype!r} is not a genotype such as A/O")
            a, b = sorted(numbers.setdefault(allele, len(numbers)) for allele in pair)
            found.append((a, b))
        if not found:
            raise InputError(f"phenotype {phenotype} has no genotypes")
        sets[str(phenotype)] = list(dict.fromkeys(found))
    if not sets:
        raise InputError("the map of phenotypes is empty")
    check_allele_count(list(numbers))
    return System(name, list(numbers), sets)


def check_allele_count(alleles: Sequence[str]) -> None:
    if len(alleles) > MOST_ALLELES:
        raise InputError(f"a system is limited to {MOST_ALLELES} alleles, and this one has {len(alleles):,}")


def _loose(label: str) -> str:
    return "".join(label.casefold().split())


def blood_type(label: str) -> str | None:
    """Without any Rh sign, and with the zero that some languages write for O."""
    match = BLOOD_TYPE.fullmatch(_loose(label).upper())
    return match[1].replace("0", "O") if match else None


def _two_alleles(label: str) -> tuple[str, str] | None:
    label = label.strip()
    parts = (
        [part.strip() for part in re.split("[/|]", label)] if len(label) != 2 or not label.isalpha() else list(label)
    )
    return (parts[0], parts[1]) if len(parts) == 2 and all(part not in ("", ".", "?", "NA") for part in parts) else None

"""HLA allele names, such as HLA-A*02:01:01:02L, by the WHO nomenclature (Marsh et al. 2010)."""

import re
from collections.abc import Collection
from typing import NamedTuple

NAME = re.compile(r"(?i)((?:HLA[-_])?([A-Z][A-Z0-9]*)\*)?(\d+(?::\d+)*)(:[A-Z]{2,6})?([NLSCAQ]?)([GP]?)")
OTHER_NAME = re.compile(r"(?i)((?:HLA[-_])?([A-Z][A-Z0-9]*)\*)[\w.]+")  # such as CYP2D6*1xN, which has no fields
NMDP_CODE = re.compile(r"\d:(?!XX\b)[A-Z]{2,6}\b")
# Many chromosomes lack these genes, so there "no allele" is an allele.
OPTIONAL_GENE = re.compile(r"(?i)(hla[-_. ]?)?(drb[345x]|kir)")
NO_GENE = re.compile(r"(?i)([\w-]+\*)?(00+(:0+)*|N{4}|neg|absent|not present)")
DRB345 = "DRB345"  # a chromosome has at most one of DRB3, DRB4 and DRB5, so they are alleles of one locus


class AlleleKey(NamedTuple):
    """What tells an allele from the others at its locus."""

    gene: str
    fields: tuple[int, ...]
    tail: str = ""
    """The letter that marks expression, or the whole of a name that has no fields."""

    def covers(self, other: "AlleleKey") -> bool:
        """Whether `other` is one of the alleles that this name stands for, at a higher resolution."""
        finer = 0 < len(self.fields) < len(other.fields) and other.fields[: len(self.fields)] == self.fields
        return finer and self.gene == other.gene and self.tail in ("", other.tail)


def is_marked(label: str) -> bool:
    """Whether the label has the colon or the star of an HLA name."""
    return bool(re.search(r"\d:[\dA-Za-z]|\w\*\d", label))


def gene_of(name: str) -> str | None:
    match = OTHER_NAME.match(name)
    return re.sub("^CW$", "C", match[2].upper()) if match else None


def locus_of(gene: str) -> str:
    return DRB345 if re.fullmatch("DRB[345X]", gene) else gene


def members(label: str, usual_gene: str, n_fields: int | None) -> list[tuple[AlleleKey, str]] | None:
    """The key and the spelling of each allele in a list such as A*02:01/02:09/66; None if one is not a name."""
    found, prefix, gene, previous = [], "", usual_gene, list[str]()
    for name in map(str.strip, label.split("/")):
        if not (match := NAME.fullmatch(name) or OTHER_NAME.fullmatch(name)):
            return None
        prefix, gene = match[1] or prefix, gene_of(name) or gene
        if match.re is OTHER_NAME:
            found.append((AlleleKey(gene, (), name[len(prefix) :].upper()), name))
            continue
        digits, code, expression, group = (part or "" for part in match.groups()[2:])
        fields = digits.split(":")
        if len(fields) == 1 and len(digits) in (4, 6, 8):  # names had no colons before 2010
            fields = re.findall("..", digits)
        elif len(fields) == 1 and len(previous) > 1 and not match[1]:
            fields = [*previous[:-1], digits]
            digits = ":".join(fields)
        while len(fields) > 2 and not int(fields[-1]):  # a spreadsheet makes the time 02:01:00 of 02:01
            digits = ":".join(fields := fields[:-1])
        previous = fields
        if n_fields and len(fields) + bool(code) > n_fields:
            digits, code, expression = ":".join(fields := fields[:n_fields]), "", ""
        spelling = prefix + digits + code + expression + ("" if n_fields else group)
        found.append((AlleleKey(gene, tuple(map(int, fields)), expression.upper()), spelling))
    return found


def finest(keys: Collection[AlleleKey]) -> dict[AlleleKey, list[AlleleKey]]:
    """For each name, the names of highest resolution among `keys` that it stands for."""
    finer: dict[AlleleKey, list[AlleleKey]] = {key: [] for key in keys}
    for key in keys:
        for length in range(1, len(key.fields)):
            for tail in {"", key.tail}:
                finer.get(AlleleKey(key.gene, key.fields[:length], tail), []).append(key)
    return {key: [other for other in own if not finer[other]] or [key] for key, own in finer.items()}

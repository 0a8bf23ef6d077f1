"""What the cells of a genotype file mean: an allele, a list of alleles, or a mark for something else."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from emstep.data.cells import MISSING as MISSING_CELLS
from emstep.data.genotypes import hla
from emstep.data.genotypes.genotypes import ABSENT, MISSING, AlleleSet, Genotypes, Loci, Typing
from emstep.data.genotypes.hla import AlleleKey
from emstep.data.genotypes.selection import locus_key
from emstep.data.names import listing
from emstep.diagnostics import Reading
from emstep.errors import InputError
from emstep.kernels import Array

NO_CALL = re.compile(
    r"\*{2,}|-{2,}|\?+|-[19]|-99+|(?i:x{3,}|n/?a|n\.a\.|nan|null|none|missing|not[ _]?typed|untyped|no[ _]?call)"
)
NOT_TYPED = re.compile(r"(?i)not[ _]?typed")
DOUBTFUL = re.compile(r"(\w+\*)?0+(:0+)*|[N*-]")  # alleles in some tables and gaps in others
BASES = re.compile(r"(?i)[ACGT]+")
BESIDE_BASES = r"(?i)[ACGTN]+|[A-Z*+-]|del|ins|<.+>"
MANY_HETEROZYGOTES = 10  # among fewer, a real allele may well never be heterozygous
MOST_ALLELES = 30_000  # calls are 16-bit numbers
USUAL = 0.8  # when this share of a locus's cells are of one kind, a cell of another kind is refused
NO_GENE = "absent"
BLANK, NO_SECOND = 0, 1  # the first two numbers in every `AlleleLabels`


class LowResolution(Reading):
    """Some HLA names stand for several finer ones."""


class AlleleLabels(dict[str | None, int]):
    """Numbers each text as it is first looked up."""

    def __init__(self) -> None:
        super().__init__({None: BLANK, "\0": NO_SECOND})
        self.texts = list(self)
        """By number."""

    def __missing__(self, label: str) -> int:
        self[label] = len(self)
        self.texts.append(label)
        return self[label]

    def of(self, cells: Sequence[str | None]) -> Array:
        return np.fromiter(map(self.__getitem__, cells), np.int32, len(cells))


@dataclass
class AlleleCells:
    """Genotypes as the file spells them."""

    loci: list[str]
    labels: AlleleLabels
    codes: Array
    """(loci, people, 2): numbers in `labels`."""
    place: Callable[[int, int, int], str]
    """Where an entry of `codes` stands in the file."""
    phase_sets: Array | None = None
    alternatives: dict[tuple[int, int], list[tuple[int, int]]] = field(default_factory=dict)
    """By locus and person, the other genotypes that a call may be."""
    missing: set[str] | None = None
    """The marks for no call, if the format has its own. Otherwise 0, N, - and * are judged by their use."""

    def take(self, chosen: list[int]) -> "AlleleCells":
        """These loci."""
        now = {old: new for new, old in enumerate(chosen)}
        return AlleleCells(
            [self.loci[i] for i in chosen],
            self.labels,
            self.codes[chosen],
            lambda locus, person, side: self.place(chosen[locus], person, side),
            None if self.phase_sets is None else self.phase_sets[chosen],
            {(now[locus], person): own for (locus, person), own in self.alternatives.items() if locus in now},
            self.missing,
        )


class OddCell(Exception):
    """A label that is unlike the alleles of its locus, and one that is like them."""


@dataclass
class AlleleCoder:
    """`fields` shortens HLA names. `known` has, by `locus_key`, the alleles of a model that the cells must match."""

    note: Callable[..., None]
    na: Sequence[str] = ()
    fields: int | None = None
    known: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def genotypes(self, cells: AlleleCells) -> Genotypes:
        self._fill_homozygotes(cells)
        labels = cells.labels.texts
        counts = np.bincount(cells.codes.ravel(), minlength=len(labels))
        marks = self._no_call_marks(cells, [label for label, n in zip(labels, counts, strict=True) if n and label])
        others: dict[int, dict[int, list[tuple[int, int]]]] = {}
        for (locus, person), own in cells.alternatives.items():
            others.setdefault(locus, {})[person] = own
        calls, alleles, typings = np.empty(cells.codes.shape, np.int16), [], []
        self._coarse: list[str] = []
        plain: dict[bytes, tuple[list[str], dict[int, AlleleSet], Array]] = {}  # most SNPs have the same few labels
        for locus, (name, codes) in enumerate(zip(cells.loci, cells.codes, strict=True)):
            listed = np.array([pair for own in others.get(locus, {}).values() for pair in own], int)
            tally = np.bincount(np.append(codes, listed), minlength=len(labels))
            if (coded := plain.get(key := (tally > 0).tobytes())) is None:
                used = {labels[code] or "": int(tally[code]) for code in np.flatnonzero(tally) if code > NO_SECOND}
                try:
                    names, meaning = self._locus(name, used, marks)
                except OddCell as odd:
                    raise _refusal(cells, locus, *odd.args) from None
                sets = {cells.labels[label]: own for label, own in meaning.items()}
                numbers = np.full(len(labels), MISSING, np.int16)
                numbers[[NO_SECOND, *sets]] = [ABSENT, *(own[0] if len(own) == 1 else MISSING for own in sets.values())]
                coded = names, sets, numbers
                if len(used) <= 3 and not self.known and all(len(label) == 1 for label in used):
                    plain[key] = coded
            alleles.append(coded[0])
            calls[locus] = coded[2][codes]
            typings.append(_typings(codes, coded[1], others.get(locus, {}), calls[locus]))
        if coded_lists := [label for label in labels if label and hla.NMDP_CODE.search(label)]:
            self.note(
                f"NMDP codes, such as {listing(coded_lists, 2)}, stand for any allele of their first field",
                LowResolution,
            )
        if self._coarse:
            self.note(
                f"names of lower resolution, such as {listing(self._coarse, 3)}, stand for the finer alleles seen at "
                "their locus; --fields N compares all names at N fields",
                LowResolution,
            )
        return Genotypes(Loci(cells.loci, alleles), calls, cells.phase_sets, None, typings if any(typings) else None)

    def _fill_homozygotes(self, cells: AlleleCells) -> None:
        """HLA-HD and others write - for a second allele that is no different. Then - is never a first allele."""
        dash, codes = cells.labels.get("-"), cells.codes
        if dash is None or "-" in self.na or (codes[..., 0] == dash).any():
            return
        again, labels = codes[..., 1] == dash, cells.labels.texts
        if any(hla.is_marked(labels[code] or "") for code in np.unique(codes[..., 0][again])):
            codes[..., 1][again] = codes[..., 0][again]
            self.note("- after an HLA allele is read as that allele again; if it means missing, pass --na -")
            for locus in (i for i, name in enumerate(cells.loci) if hla.OPTIONAL_GENE.match(name)):
                for person in np.flatnonzero(again[locus]).tolist():  # the other chromosome may lack the gene
                    cells.alternatives[locus, person] = [(int(codes[locus, person, 0]), cells.labels[NO_GENE])]

    def _no_call_marks(self, cells: AlleleCells, labels: list[str]) -> set[str]:
        na = {word.lower() for word in self.na}
        marks = {name for name in labels if name in MISSING_CELLS or NO_CALL.fullmatch(name) or name.lower() in na}
        marks.add("\0")
        if cells.missing is not None:
            return marks | cells.missing
        doubtful = sorted(name for name in labels if name not in marks and DOUBTFUL.fullmatch(name))
        if not doubtful:
            return marks
        others = set(labels).difference(marks, doubtful)
        bases = len(others) > 1 and all(map(BASES.fullmatch, others))
        kinds = np.array([2 if label in others else int(label in doubtful) for label in cells.labels], np.int8)
        mixed = cells.codes[(cells.codes[..., 0] != cells.codes[..., 1]) & kinds[cells.codes].all(2)]
        n_plain = (kinds[mixed] == 2).all(1).sum()
        for mark in doubtful:
            plausible = bases if mark in "*-" else not bases and not any(map(hla.is_marked, others))
            where = (cells.codes == cells.labels[mark]).any((1, 2))
            if hla.NO_GENE.fullmatch(mark) and all(map(hla.OPTIONAL_GENE.match, np.array(cells.loci)[where])):
                continue
            if not plausible or (cells.labels[mark] not in mixed and n_plain >= MANY_HETEROZYGOTES):
                marks.add(mark)
                self.note(f"{mark} is read as a missing allele")
            elif n_plain:
                self.note(f"{mark} is read as an allele; if it means missing, pass --na {mark}")
        return marks

    def _locus(self, locus: str, used: dict[str, int], marks: set[str]) -> tuple[list[str], dict[str, AlleleSet]]:
        """The names of the alleles, and those that each label may be. The commonest spelling names an allele."""
        known = self.known.get(locus_key(locus), ())
        no_gene = self._no_gene_marks(locus, [*known, *used])
        counts = Counter({label: n for label, n in used.items() if label not in marks and label not in no_gene})
        labels = [*(name for name in known if name not in no_gene), *(label for label, _ in counts.most_common())]
        members = self._hla_members(labels, counts) or _plain_members(labels, counts)
        # The known alleles may each have been a list, or have a lower resolution than the cells.
        stand_ins = {key: members[name][0][0] for name in known if name in members for key, _ in members[name]}
        spellings = {members[name][0][0]: name for name in known if name in members}
        keys: dict[str, list[AlleleKey]] = {}
        for label, own in members.items():
            for key, spelling in own:
                key = next((stand_ins[other] for other in stand_ins if other == key or other.covers(key)), key)
                keys.setdefault(label, []).append(key)
                spellings.setdefault(key, spelling)
        finest = hla.finest(spellings)
        order = sorted(key for key, own in finest.items() if own == [key])
        self._coarse += [spellings[key] for key, own in finest.items() if own != [key]]
        if len(order) > MOST_ALLELES:
            raise InputError(f"locus {locus} has {len(order):,} alleles, over the limit of {MOST_ALLELES:,}")
        numbers = {key: number for number, key in enumerate(order)}
        sets = {
            label: tuple(sorted({numbers[fine] for key in keys[label] for fine in finest[key]})) for label in counts
        }
        names = [spellings[key] for key in order]
        if no_gene:
            names.append(next((mark for mark in no_gene if not NOT_TYPED.fullmatch(mark)), NO_GENE))
            sets |= {mark: (len(order),) for mark in no_gene if mark in used}
        return names, sets

    def _no_gene_marks(self, locus: str, labels: Iterable[str]) -> list[str]:
        if not hla.OPTIONAL_GENE.match(locus):
            return []
        labels = [label for label in dict.fromkeys(labels) if label not in self.na]
        marks = [label for label in labels if hla.NO_GENE.fullmatch(label)]
        if set(marks) <= {NO_GENE}:  # HLA-HD has no other word for a gene that no read comes from
            marks += filter(NOT_TYPED.fullmatch, labels)
        if marks:
            self.note(f"at {locus}, a chromosome with {listing(marks)} lacks the gene, which counts as an allele")
        return marks

    def _hla_members(self, labels: list[str], counts: Counter[str]) -> dict[str, list[tuple[AlleleKey, str]]] | None:
        """None if these are not HLA names."""
        if not any(map(hla.is_marked, labels)):
            return None
        genes = Counter[str]()
        for label in labels:
            genes.update({gene: counts[label]} if (gene := hla.gene_of(label)) else {})
        usual = genes.most_common(1)[0][0] if genes else ""
        found = {label: hla.members(label, usual, self.fields) or [] for label in labels}
        odd = [
            label
            for label, own in found.items()
            if not own or any(hla.locus_of(key.gene)[:6] != hla.locus_of(usual)[:6] for key, _ in own)
        ]
        if 2 * sum(counts[label] for label in labels if not found[label]) > counts.total():
            return None
        if odd:
            raise OddCell(odd[0], next(label for label in labels if label not in odd))
        return found


def _plain_members(labels: list[str], counts: Counter[str]) -> dict[str, list[tuple[AlleleKey, str]]]:
    """Names are text: A and a differ, unless the alleles are bases."""
    lists = {label: [name.strip() for name in label.split("/")] for label in labels}
    letters = {name.upper() for names in lists.values() for name in names}
    bases = len(letters & set("ACGT")) > 1
    for usual, allowed in [(r"\d+(\.\d+)?", r"\d[\w.]*|[A-Za-z]{1,2}\d+"), *[(BASES.pattern, BESIDE_BASES)] * bases]:
        typical = [label for label in labels if all(re.fullmatch(usual, name) for name in lists[label])]
        if typical and sum(counts[label] for label in typical) >= USUAL * counts.total():
            for label in labels:
                if not all(re.fullmatch(allowed, name) for name in lists[label]):
                    raise OddCell(label, typical[0])
    folded = bases and letters <= set("ACGT")
    return {
        label: [(AlleleKey("", (), name.upper() if folded else name), name) for name in names]
        for label, names in lists.items()
    }


def _typings(
    codes: Array, sets: dict[int, AlleleSet], others: dict[int, list[tuple[int, int]]], calls: Array
) -> dict[int, Typing]:
    """The ambiguous calls at one locus. Where the genotypes differ, `calls` is made missing."""
    lists = [code for code, own in sets.items() if len(own) > 1]
    typings = {}
    for person in {*(np.flatnonzero(np.isin(codes, lists).any(1)).tolist() if lists else ()), *others}:
        pairs = [codes[person].tolist(), *others.get(person, ())]
        typing = tuple(dict.fromkeys((sets.get(a, ()), sets.get(b, ())) for a, b in pairs))
        if len({frozenset(pair) for pair in typing}) > 1:
            calls[person] = MISSING
        elif max(map(len, typing[0])) < 2:
            continue
        typings[person] = typing
    return typings


def _refusal(cells: AlleleCells, locus: int, label: str, usual: str) -> InputError:
    code = cells.labels[label]
    listed = [(person, 0) for (at, person), own in cells.alternatives.items() if at == locus and code in np.ravel(own)]
    person, side = [*np.argwhere(cells.codes[locus] == code).tolist(), *listed][0]
    return InputError(
        f"{cells.place(locus, person, side)}: {label[:40]!r} is unlike the alleles of {cells.loci[locus]}, such as "
        f"{usual[:40]!r}. Correct it, or name it with --na if it means missing"
    )

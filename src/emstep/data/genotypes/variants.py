"""Calls, phase and likelihoods from the records of a VCF (version 4.4 of the specification, section 1.6.2)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice
from math import exp, log
from typing import Any

import numpy as np

from emstep.data.genotypes.genotypes import ABSENT, MISSING, GenotypeFile, Genotypes, Loci, block_length
from emstep.data.genotypes.selection import LocusSelection
from emstep.data.genotypes.vcf import Records
from emstep.data.names import column_names, count_of
from emstep.data.opening import reading
from emstep.errors import InputError
from emstep.kernels import Array
from emstep.kernels.jit import kernel

UNSEEN_ALLELES = ("<*>", "<NON_REF>")  # placeholders for any allele that no read showed
LN_10 = log(10)
SLACK = 1e-3  # how far above zero rounding may leave a log-likelihood
SMALLEST_RATIO = 1e-30  # to the likeliest genotype; smaller ones are raised to it, and so stay normal float32 numbers
PHRED_RATIOS = (10 ** (-np.arange(301) / 10)).astype(np.float32)
NO_CALL, HAPLOID = -1, -2  # cyvcf2's codes, which are ours too
POLYPLOID, UNLISTED, PHASED = 1, 2, 4
WRONG_COUNT, WRONG_SIGN = 1, 2


class VariantReader:
    """`types` are those of the tags. `phase` and `likelihoods` say whether to read them."""

    def __init__(self, file: GenotypeFile, types: dict[str, str], phase: bool, likelihoods: bool) -> None:
        self.file, self.types, self.phase = file, types, phase
        self.tags = ("PL", "GL") if likelihoods else ()
        self._phase_numbers: dict[tuple[str, str], int] = {}
        self._n_failed = self._n_likely = 0

    def blocks(self, records: Records, selection: LocusSelection) -> Iterator[Genotypes]:
        with reading(self.file.source):
            while block := self._block(records, block_length(len(self.file.people))):
                yield block
        selection.check_found(self.file.source)
        if self._phase_numbers:
            self.file.note("using the phase in the file; --ignore-phase infers it anew")
        if self._n_likely:
            variants = count_of(self._n_likely, "variant")
            self.file.note(f"read the genotype likelihoods of {variants}; --ignore-likelihoods uses the calls alone")
        if self._n_failed:
            self.file.note(f"{self._n_failed:,} of the variants used did not pass the FILTER")

    def _block(self, records: Records, length: int) -> Genotypes | None:
        n_people = len(self.file.people)
        calls, phase_sets = np.full((length, n_people, 2), MISSING, np.int16), np.zeros((length, n_people), np.int32)
        sites = []
        for locus, (place, chromosome, variant) in enumerate(islice(records, length)):
            keys, listed = variant.FORMAT, (variant.REF, *variant.ALT)
            alleles = _allele_names(listed)
            tag = next((tag for tag in self.tags if tag in keys), None)
            values: Any = self._values(variant, tag, place) if tag else None
            ratios: Any = None if values is None else np.empty((len(alleles) * (len(alleles) + 1) // 2, n_people), "f4")
            usual = (
                values is not None and not self.phase and tag == "PL" and values.dtype.kind == "i" and len(listed) == 2
            )
            if not (usual and len(alleles) == 2 and _fill_from_phred(values, calls[locus], ratios)):
                if (
                    "GT" in keys
                    and (phased := self._calls(variant, len(listed), len(alleles), calls[locus], place)) is not None
                ):
                    phase_sets[locus] = phased * self._phase_sets(variant, chromosome)
                if tag:
                    self._likelihoods(tag, values, len(listed), calls[locus], ratios, place)
            self._n_likely += bool(tag)
            self._n_failed += bool(variant.FILTER)
            sites.append((variant.ID or f"{chromosome}:{variant.POS}", alleles, chromosome, variant.POS, ratios))
        if not sites:
            return None
        *loci, likelihoods = map(list, zip(*sites, strict=True))
        n = len(sites)
        return Genotypes(Loci(*loci), calls[:n], phase_sets[:n] if self.phase else None, likelihoods)

    def _calls(self, variant: Any, n_listed: int, n_alleles: int, calls: Array, place: str) -> Array | None:
        """Fill `calls`. Returns which are phased, if any is and phase is wanted."""
        array = variant.genotype.array()
        status = _copy_calls(array, n_listed, n_alleles, calls)
        if status & POLYPLOID:
            problem = "a call has more than two alleles; only diploid and haploid calls can be used"
            raise InputError(f"{self.file.source}, {place}: {problem}")
        if status & UNLISTED:
            raise InputError(f"{self.file.source}, {place}: a call names an allele that REF and ALT do not list")
        return (array[:, -1] != 0) & (calls[:, 1] != ABSENT) if status & PHASED and self.phase else None

    def _phase_sets(self, variant: Any, chromosome: str) -> Array:
        """Each sample's number for its set. Phased calls that name no set share one for the chromosome."""
        names = np.array(["."])
        if "PSL" in variant.FORMAT:  # a name for each allele
            lists = variant.format("PSL", "String").tolist()
            names = np.array([next((name for name in own.split(",") if name != "."), ".") for own in lists])
        if "PS" in variant.FORMAT:
            own = variant.format("PS", self.types["PS"]).ravel()
            names = np.where(names != ".", names, own if own.dtype.kind == "U" else np.where(own < 0, ".", own))
        distinct, of_person = np.unique(names, return_inverse=True)
        numbers = self._phase_numbers
        return np.array([numbers.setdefault((chromosome, name), len(numbers) + 1) for name in distinct])[of_person]

    def _values(self, variant: Any, tag: str, place: str) -> Array:
        values = variant.format(tag, self.types[tag])
        if values is None or values.dtype.kind not in "if":
            raise InputError(f"{self.file.source}, {place}: the header must declare {tag} as numbers")
        return values

    def _likelihoods(self, tag: str, values: Any, n_listed: int, calls: Array, ratios: Any, place: str) -> None:
        unit = -0.1 if tag == "PL" else 1.0
        status, person = _fill_likelihoods(values, values.dtype.kind == "i", unit, n_listed, calls, ratios)
        if status:
            shown = ",".join(f"{value:g}" for value in values[person] if value > -(2**31) + 1)
            expected = f"are {'negative' if tag == 'PL' else 'positive'} or all infinite, so cannot be log-likelihoods"
            if status == WRONG_COUNT:
                expected = f"are not one for each of the {n_listed * (n_listed + 1) // 2} genotypes"
            raise InputError(
                f"{self.file.source}, {place}: the {tag} values of {self.file.people.names[person]} ({shown}) "
                f"{expected}. Correct them, or pass --ignore-likelihoods to use the calls"
            )


@lru_cache(1024)
def _allele_names(listed: tuple[str, ...]) -> tuple[str, ...]:
    names = [name.upper() if name.isalpha() else name for name in listed]
    names = names[:-1] if len(names) > 1 and names[-1] in UNSEEN_ALLELES else names
    return tuple(column_names(names, len(names)))


@kernel
def _copy_calls(array: Array, n_listed: int, n_alleles: int, calls: Array) -> int:
    """`array` is cyvcf2's: each person's alleles, then whether they are phased."""
    status, ploidy = 0, array.shape[1] - 1
    for person in range(len(calls)):
        a, b = array[person, 0], array[person, 1] if ploidy > 1 else HAPLOID
        status |= POLYPLOID * (ploidy > 2 and array[person, 2] != HAPLOID)
        status |= UNLISTED * (max(a, b) >= n_listed or min(a, b) < HAPLOID)
        status |= PHASED * (array[person, ploidy] != 0 and b != HAPLOID)
        calls[person, 0] = a if 0 <= a < n_alleles else NO_CALL
        calls[person, 1] = b if b < n_alleles and (b != HAPLOID or a >= 0) else NO_CALL  # a lone dot shows no ploidy
    return status


@kernel
def _fill_from_phred(values: Array, calls: Array, ratios: Array) -> bool:
    """The usual record, at which everybody has three PL values. Reading its GT too would take a third longer."""
    if values.shape[1] != 3 or values.min() < 0:
        return False
    for person in range(len(calls)):
        none, one, two = values[person, 0], values[person, 1], values[person, 2]
        least = min(none, one, two)
        ratios[0, person] = PHRED_RATIOS[min(none - least, 300)]
        ratios[1, person] = PHRED_RATIOS[min(one - least, 300)]
        ratios[2, person] = PHRED_RATIOS[min(two - least, 300)]
        flat = max(none, one, two) == least
        calls[person, 0] = int(min(none, one) != least) - flat
        calls[person, 1] = int(none != least) - flat
    return True


@kernel
def _fill_likelihoods(
    values: Array, whole: bool, unit: float, n_listed: int, calls: Array, ratios: Array
) -> tuple[int, int]:
    """`unit` turns `values` into base-10 logs. Returns what is wrong, if anything, and with whom."""
    n_genotypes, width = len(ratios), values.shape[1]
    n_alleles = int((np.sqrt(8.0 * n_genotypes + 1) - 1) / 2)
    for person in range(len(calls)):
        count = 0  # htslib pads with NaN, or with the lowest integers
        while count < width and (values[person, count] > -2147483640 if whole else not np.isnan(values[person, count])):
            count += 1
        haploid = count == n_listed > 1 and calls[person, 1] < 0
        if count and not haploid and count != n_listed * (n_listed + 1) // 2 and n_listed > 1:
            return WRONG_COUNT, person
        top = -np.inf
        for k in range(min(count, n_alleles if haploid else n_genotypes)):
            top = max(top, unit * values[person, k])
        if count and not -np.inf < top <= SLACK:
            return WRONG_SIGN, person
        if haploid:
            calls[person, 1] = HAPLOID
        x, y, k = calls[person, 0], calls[person, 1], 0
        for b in range(n_alleles):
            for a in range(b + 1):
                if haploid:
                    ratio = (
                        exp(LN_10 * (unit * values[person, a] - top)) + exp(LN_10 * (unit * values[person, b] - top))
                    ) / 2
                elif count:
                    ratio = exp(LN_10 * (unit * values[person, k] - top))
                elif min(x, y) >= 0:
                    ratio = 1.0 if a == min(x, y) and b == max(x, y) else 0.0
                else:
                    ratio = 1.0 if max(x, y) < 0 else ((a == max(x, y)) + (b == max(x, y))) / 2
                ratios[k, person] = max(ratio, SMALLEST_RATIO) if count else ratio
                k += 1
    return 0, 0


def join_split_sites(genotypes: Genotypes) -> tuple[Genotypes, int]:
    """One locus for the records of a site whose alleles were split over several, and how many calls that lost.

    A call is lost if its records give it more than two alleles. The likelihoods of such records cannot be joined.
    """
    loci = genotypes.loci
    if loci.chromosomes is None or loci.positions is None or genotypes.likelihoods is None:
        return genotypes, 0
    # A substitution and an insertion at one place can lie on the same chromosome, so they stay apart.
    sites = [
        (chromosome, position, own[0], all(len(name) == len(own[0]) for name in own))
        for chromosome, position, own in zip(loci.chromosomes, loci.positions, loci.alleles, strict=True)
    ]
    calls, alleles, likelihoods = genotypes.calls.copy(), list(loci.alleles), list(genotypes.likelihoods)
    kept, n_lost = [], 0
    for _, run in groupby(range(len(sites)), sites.__getitem__):
        first, *others = run
        kept.append(first)
        for other in others:
            if set(alleles[first][1:]) & set(alleles[other][1:]) or not (calls[[first, other]] >= 0).any((1, 2)).all():
                kept.append(other)
                continue
            phased = genotypes.phase_sets is not None and genotypes.phase_sets[[first, other]].all(0)
            added = np.where(calls[other] > 0, calls[other] + len(alleles[first]) - 1, calls[other])
            calls[first], lost = _joined_calls(calls[first], added, phased)
            alleles[first], likelihoods[first] = (*alleles[first], *alleles[other][1:]), None
            n_lost += lost
    joined = replace(genotypes, loci=replace(loci, alleles=alleles), calls=calls, likelihoods=likelihoods)
    return joined.take(kept), n_lost


def _joined_calls(old: Array, new: Array, phased: Any) -> tuple[Array, int]:
    """In each record, the other records' alleles are written as REF or as missing."""
    swap = (((old > 0) & (new > 0)).any(1) | ((old > 0) & (new[:, ::-1] == MISSING)).any(1)) & (new[:, 1] != ABSENT)
    new = np.where((swap & ~np.asarray(phased))[:, None], new[:, ::-1], new)
    calls = np.where(np.maximum(old, new) > 0, np.maximum(old, new), np.minimum(old, new))
    lost = ((old > 0) & (new > 0)).any(1)
    calls[lost] = MISSING
    return calls, int(lost.sum())

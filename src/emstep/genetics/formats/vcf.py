"""Genotypes from a local VCF or BCF file."""

import os
import re
import sys
import warnings
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from math import inf
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from emstep.data.names import column_names
from emstep.data.opening import first_bytes, opened_text, reading, source_name
from emstep.data.output import PathLike
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics.formats.genotypes import Reading, with_calls
from emstep.genetics.genotypes import ABSENT, check_locus_count

CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO, FORMAT, CALLS = range(10)
BCF_MAGIC = b"BCF\x02"
BARE_HEADER = (
    '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"
)
BARE_RECORD = "1\t1\t.\tA\tC\t.\t.\t.\tGT\t"


class Region(NamedTuple):
    chromosome: str
    begin: int
    end: float

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(.+?)(?::(\d+)(-(\d*))?)?", re.sub(r"[,\s]", "", text))
        if not match or (":" in match[1] and not match[2]):
            raise InputError(f"the region {text!r} must look like 20:2000000-2010000, 20:2000021 or 20")
        begin = int(match[2] or 0)
        region = cls(match[1], begin, int(match[4]) if match[4] else begin if match[2] and not match[3] else inf)
        if region.end < region.begin:
            raise InputError(f"the region {text!r} ends before it begins")
        return region

    def holds(self, chromosome: str, position: int) -> bool:
        return self.begin <= position <= self.end and _bare(chromosome) == _bare(self.chromosome)


def is_vcf(path: PathLike) -> bool:
    if re.search(r"(?i)\.[vb]cf(\.\w+)?$", os.fspath(path)):
        return True
    start = sys.stdin.buffer.peek(32) if path == "-" else first_bytes(path)  # type: ignore[union-attr]
    return start.removeprefix(BOM_UTF8).startswith((b"##fileformat=VCF", BCF_MAGIC))


def read_vcf(
    path: PathLike, region: str | None = None, loci: Sequence[str] | None = None, phase: bool = True
) -> Reading:
    """The variants in `region`, or those that `loci` names by ID or as CHROM:POS, or all. "-" is standard input."""
    try:
        import cyvcf2
    except ImportError as error:
        raise InputError("reading a VCF needs cyvcf2, which is not available on Windows; use a table") from error
    source = source_name(path)
    samples, records = _select(path, source, None if region is None else Region.parse(region), loci)
    # cyvcf2 gets only the calls, under a header of ours: it can crash on a damaged line whose tags are undeclared.
    header = BARE_HEADER + "\t".join(map(str, range(len(samples)))) + "\n"
    calls = np.empty((len(samples), len(records), 2), np.int16)
    phase_sets = np.zeros(calls.shape[:2], np.int32)
    numbers: dict[tuple[str, str], int] = {}
    with closing(cyvcf2.Writer.from_string(os.devnull, header)) as parser:
        for locus, (place, fields) in enumerate(records):
            calls[:, locus], phased = _calls(parser, fields, len(samples), f"{source}, {place}")
            if phase and phased.any():
                names, of_person = np.unique(_subfield(fields, "PS"), return_inverse=True)
                codes = np.array([numbers.setdefault((fields[CHROM], name), len(numbers) + 1) for name in names])
                phase_sets[:, locus] = phased * codes[of_person]
    variants = [fields for _, fields in records]
    notes = ["using the phase in the file; --ignore-phase infers it anew"] if numbers else []
    if failed := sum(fields[FILTER] not in ("PASS", ".") for fields in variants):
        notes.append(f"{failed} of the variants used did not pass the FILTER")
    if len({fields[CHROM] for fields in variants}) > 1:
        notes.append("the variants are on more than one chromosome; --region chooses one")
    ids = [f"{fields[CHROM]}:{fields[POS]}" if fields[ID] == "." else fields[ID] for fields in variants]
    named = column_names(ids, len(ids))
    return with_calls(
        source, named, list(map(_alleles, variants)), calls, phase_sets if numbers else None, samples, notes
    )


def _select(
    path: PathLike, source: str, region: Region | None, loci: Sequence[str] | None
) -> tuple[list[str], list[tuple[str, list[str]]]]:
    """The samples, and the place and fields of each variant wanted."""
    ranks = {_bare(name): rank for rank, name in enumerate(loci or ())}
    if loci is not None and (not loci or len(ranks) < len(loci)):
        raise InputError("the list of loci must name one or more, each once")
    chromosomes: dict[str, None] = {}

    def rank_of(chromosome: str, position: int, ids: str) -> int | None:
        chromosomes[chromosome] = None
        if region and not region.holds(chromosome, position):
            return None
        names = (f"{chromosome}:{position}", ids, *ids.split(";")) if loci else ()
        return next((ranks[key] for key in map(_bare, names) if key in ranks), None if loci else 0)

    samples, found = [], []
    with reading(path):
        for rank, place, line in (_by_htslib if _needs_htslib(path, region) else _as_text)(path, region, rank_of):
            fields = line.rstrip().split("\t", CALLS)
            if len(fields) <= CALLS:
                raise InputError(f"{source}, {place}: no samples; expected {CALLS + 1} or more columns parted by tabs")
            if rank < 0:
                samples = fields[CALLS].split("\t")
            else:
                found.append((rank, place, fields))
                check_locus_count(len(found))
    if not samples:
        raise InputError(f"{source} is not a VCF: it has no #CHROM line")
    if absent := sorted(set(ranks.values()).difference(rank for rank, _, _ in found)):
        raise InputError(f"{source} has no locus {(loci or ())[absent[0]]!r}{' in that region' * bool(region)}")
    if not found:
        seen = f"; its chromosomes are {', '.join(list(chromosomes)[:30])}" if chromosomes else ""
        raise InputError(f"{source} has no variants{' in that region' * bool(region)}{seen}")
    return samples, [(place, fields) for _, place, fields in sorted(found, key=lambda record: record[0])]


Ranker = Callable[[str, int, str], int | None]
Lines = Iterator[tuple[int, str, str]]
"""The rank, place and text of each line wanted. The line that names the samples has rank -1."""


def _as_text(path: PathLike, region: Region | None, rank_of: Ranker) -> Lines:
    """Much quicker than htslib without an index, as the calls of the lines passed over are never parsed."""
    with opened_text(path) as file:
        started = False
        for number, line in enumerate(file, 1):
            if line[:6].upper() == "#CHROM":
                started = True
                yield -1, f"line {number}", line
            elif started and line[0] != "#" and not line.isspace():
                fields = line.split("\t", REF)
                if len(fields) <= REF or not fields[POS].strip().isdecimal():
                    raise InputError(f"{path}, line {number}: expected CHROM, POS and ID, parted by tabs")
                if (rank := rank_of(fields[CHROM], int(fields[POS]), fields[ID])) is not None:
                    yield rank, f"line {number}", line


def _by_htslib(path: PathLike, region: Region | None, rank_of: Ranker) -> Lines:
    from cyvcf2 import VCF

    with closing(VCF(_local(path), lazy=True)) as file, warnings.catch_warnings(action="ignore"):
        yield -1, "header", file.raw_header.splitlines()[-1]
        variants = file
        if region and _has_index(path):
            name = next((name for name in file.seqnames if _bare(name) == _bare(region.chromosome)), region.chromosome)
            variants = file(f"{name}:{max(region.begin, 1)}-{'' if region.end == inf else region.end}")
        for variant in variants:
            if (rank := rank_of(variant.CHROM, variant.POS, variant.ID or ".")) is not None:
                yield rank, f"variant {variant.CHROM}:{variant.POS}", str(variant)


def _needs_htslib(path: PathLike, region: Region | None) -> bool:
    if not os.path.isfile(path):
        return False
    needed = (region is not None and _has_index(path)) or first_bytes(path).startswith(BCF_MAGIC)
    if needed and "##idx##" in _local(path):  # htslib would open what follows as the address of an index
        raise InputError(f"rename {path}: a name with ##idx## in it cannot be read")
    return needed


def _local(path: PathLike) -> str:
    """An absolute path, which htslib cannot take for a URL."""
    return str(Path(path).absolute())


def _has_index(path: PathLike) -> bool:
    """An index older than its file may miss variants."""
    indexes = [f"{os.fspath(path)}.{suffix}" for suffix in ("tbi", "csi")]
    return any(os.path.isfile(index) and os.path.getmtime(index) >= os.path.getmtime(path) - 60 for index in indexes)


def _bare(name: str) -> str:
    return name.strip().casefold().removeprefix("chr")


def _alleles(fields: list[str]) -> list[str]:
    names = [fields[REF], *([] if fields[ALT] == "." else fields[ALT].split(","))]
    return column_names([name.upper() if name.isalpha() else name for name in names], len(names))


def _subfield(fields: list[str], key: str) -> list[str]:
    """Each sample's value for a FORMAT key, or one dot for all if the key is absent."""
    keys = fields[FORMAT].split(":")
    if key not in keys:
        return ["."]
    at = keys.index(key)
    return [(cell + ":." * at).split(":", at + 1)[at] for cell in fields[CALLS].split("\t")]


def _calls(parser: Any, fields: list[str], n_samples: int, place: str) -> tuple[Array, Array]:
    """Each sample's two allele numbers, and whether they are phased."""
    if (n_calls := fields[CALLS].count("\t") + 1) != n_samples:
        raise InputError(f"{place}: {n_calls} calls for {n_samples} samples")
    if "GT" not in fields[FORMAT].split(":"):
        raise InputError(f"{place}: the variant has no GT field")
    text = fields[CALLS] if fields[FORMAT] == "GT" else "\t".join(_subfield(fields, "GT"))
    text = ("\t" + text).replace("\t|", "\t").replace("\t/", "\t")[1:]  # VCF 4.4 may mark the first allele too
    try:
        array = parser.variant_from_string(BARE_RECORD + text).genotype.array()
    except Exception:  # cyvcf2 raises nothing narrower
        call = next(
            (cell for cell in text.split("\t") if not re.fullmatch(r"(\d{1,4}|\.)([/|](\d{1,4}|\.))*", cell)), ""
        )
        raise InputError(f"{place}: {call[:40]!r} is not a call such as 0/1") from None
    if (array[:, 2:-1] != ABSENT).any():
        raise InputError(f"{place}: a call has more than two alleles; only diploid and haploid calls can be used")
    calls = np.column_stack([array[:, 0], array[:, 1] if array.shape[1] > 2 else np.full(n_samples, ABSENT)])
    if calls.max() >= len(_alleles(fields)) or calls.min() < ABSENT:
        raise InputError(f"{place}: a call names an allele that REF and ALT do not list")
    return calls, (array[:, -1] != 0) & (calls[:, 1] != ABSENT)

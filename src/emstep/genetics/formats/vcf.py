"""Genotypes from a local VCF or BCF file, parsed by htslib through cyvcf2."""

import os
import re
import sys
import warnings
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from math import inf
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from emstep.data.names import column_names
from emstep.data.opening import first_bytes, opened_text, reading, source_name
from emstep.data.output import PathLike
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics.formats.genotypes import with_calls
from emstep.genetics.genotypes import ABSENT, Genotypes, check_locus_count

FIXED_COLUMNS = 9  # CHROM to FORMAT
BCF_MAGIC = b"BCF\x02"
# Text is parsed under this header, so that a fault in a tag that we never use cannot stop the reading.
HEADER = (
    '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"
)

Wanted = Callable[[str, int, str], bool]
"""Whether to parse the record with this CHROM, POS and ID."""
Records = Iterator[tuple[str, str, Any]]
"""The place in the file, the chromosome and the cyvcf2 `Variant` of each."""


class Interval(NamedTuple):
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
) -> Genotypes:
    """The variants in `region`, or those that `loci` names by ID or as CHROM:POS, or all. "-" is standard input."""
    source, interval = source_name(path), None if region is None else Interval.parse(region)
    ranks = {_bare(name): rank for rank, name in enumerate(loci or ())}
    if loci is not None and (not loci or len(ranks) < len(loci)):
        raise InputError("the list of loci must name one or more, each once")
    chromosomes: dict[str, None] = {}
    order: list[int] = []

    def wanted(chromosome: str, position: int, ids: str) -> bool:
        chromosomes[chromosome] = None
        names = (f"{chromosome}:{position}", ids, *ids.split(";")) if loci else ()
        rank = next((ranks[key] for key in map(_bare, names) if key in ranks), None if loci else 0)
        if rank is None or (interval and not interval.holds(chromosome, position)):
            return False
        order.append(rank)
        check_locus_count(len(order))
        return True

    with reading(path), ExitStack() as stack:
        samples, found = _open(stack, path, interval, wanted)
        records = [record for _, _, record in sorted((order[i], i, record) for i, record in enumerate(found))]
        if absent := sorted(set(ranks.values()).difference(order)):
            raise InputError(f"{source} has no locus {(loci or ())[absent[0]]!r}{' in that region' * bool(region)}")
        if not records:
            seen = f"; its chromosomes are {', '.join(list(chromosomes)[:30])}" if chromosomes else ""
            raise InputError(f"{source} has no variants{' in that region' * bool(region)}{seen}")
        return _genotypes(source, samples, records, phase)


def _genotypes(source: str, samples: list[str], records: list[tuple[str, str, Any]], phase: bool) -> Genotypes:
    calls = np.empty((len(samples), len(records), 2), np.int16)
    phase_sets = np.zeros(calls.shape[:2], np.int32)
    numbers: dict[tuple[str, str], int] = {}
    ids, alleles = [], []
    for locus, (place, chromosome, variant) in enumerate(records):
        ids.append(variant.ID or f"{chromosome}:{variant.POS}")
        names = [name.upper() if name.isalpha() else name for name in (variant.REF, *variant.ALT)]
        alleles.append(column_names(names, len(names)))
        calls[:, locus], phased = _calls(variant, f"{source}, {place}")
        if phase and phased.any():
            sets, of_person = np.unique(_phase_sets(variant), return_inverse=True)
            codes = np.array([numbers.setdefault((chromosome, name), len(numbers) + 1) for name in sets.tolist()])
            phase_sets[:, locus] = phased * codes[of_person.ravel()]
    notes = ["using the phase in the file; --ignore-phase infers it anew"] if numbers else []
    if failed := sum(bool(variant.FILTER) for _, _, variant in records):
        notes.append(f"{failed} of the variants used did not pass the FILTER")
    if len({chromosome for _, chromosome, _ in records}) > 1:
        notes.append("the variants are on more than one chromosome; --region chooses one")
    loci = column_names(ids, len(ids))
    return with_calls(source, loci, alleles, calls, phase_sets if numbers else None, samples, notes)


def _open(stack: ExitStack, path: PathLike, interval: Interval | None, wanted: Wanted) -> tuple[list[str], Records]:
    """The samples and the records."""
    try:
        import cyvcf2
    except ImportError as error:
        raise InputError("reading a VCF needs cyvcf2, which is not available on Windows; use a table") from error
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    stack.enter_context(warnings.catch_warnings(action="ignore"))
    indexed = interval is not None and _has_index(path)
    if indexed or first_bytes(path).startswith(BCF_MAGIC):
        local = str(Path(path).absolute())  # which htslib cannot take for a URL
        if "##idx##" in local:  # htslib would open what follows as the address of an index
            raise InputError(f"rename {path}: a name with ##idx## in it cannot be read")
        file = stack.enter_context(closing(cyvcf2.VCF(local)))
        return file.samples, _binary_records(file, interval if indexed else None, wanted)
    lines = enumerate(stack.enter_context(opened_text(path)), 1)
    return _text_records(stack, lines, source_name(path), wanted)


def _binary_records(file: Any, interval: Interval | None, wanted: Wanted) -> Records:
    if interval:
        name = next((name for name in file.seqnames if _bare(name) == _bare(interval.chromosome)), interval.chromosome)
        file = file(f"{name}:{max(interval.begin, 1)}-{'' if interval.end == inf else interval.end}")
    for variant in file:
        if wanted(variant.CHROM, variant.POS, variant.ID or "."):
            yield f"variant {variant.CHROM}:{variant.POS}", variant.CHROM, variant


def _text_records(
    stack: ExitStack, lines: Iterator[tuple[int, str]], source: str, wanted: Wanted
) -> tuple[list[str], Records]:
    """htslib gets the lines one by one: reading the file itself, it crashes on a blank line and names no line."""
    from cyvcf2 import Writer

    number, line = next(((number, line) for number, line in lines if line[:6].upper() == "#CHROM"), (0, ""))
    if not number:
        raise InputError(f"{source} is not a VCF: it has no #CHROM line")
    if not (samples := line.rstrip().split("\t")[FIXED_COLUMNS:]):
        raise InputError(f"{source}, line {number}: no samples; expected 10 or more columns parted by tabs")
    header = HEADER + "".join(f"\t{number}" for number in range(len(samples))) + "\n"
    parser = stack.enter_context(closing(Writer.from_string(os.devnull, header)))

    def records() -> Records:
        for number, line in lines:
            if line[0] == "#" or line.isspace():
                continue
            if not (site := re.match(r"([^\t]*)\t *(\d+) *\t([^\t]*)", line)):
                raise InputError(f"{source}, line {number}: expected CHROM, POS and ID, parted by tabs")
            if wanted(site[1], int(site[2]), site[3]):
                record = "1" + line[site.end(1) :].rstrip()
                yield f"line {number}", site[1], _parsed(parser, record, len(samples), f"{source}, line {number}")

    return samples, records()


def _parsed(parser: Any, record: str, n_samples: int, place: str) -> Any:
    if (n_calls := record.count("\t") + 1 - FIXED_COLUMNS) != n_samples:  # htslib would ignore extra ones
        raise InputError(f"{place}: {max(n_calls, 0)} calls for {n_samples} samples")
    try:  # VCF 4.4 may mark the phase of the first allele too, which htslib does not know
        return parser.variant_from_string(record.replace("\t|", "\t").replace("\t/", "\t"))
    except Exception:  # cyvcf2 raises nothing narrower
        calls = (cell.partition(":")[0] for cell in record.split("\t")[FIXED_COLUMNS:])
        call = next((call for call in calls if not re.fullmatch(r"([/|]?(\d{1,4}|\.))+", call)), None)
        problem = "the line does not follow its FORMAT" if call is None else f"{call[:40]!r} is not a call such as 0/1"
        raise InputError(f"{place}: {problem}") from None


def _has_index(path: PathLike) -> bool:
    """An index older than its file may miss variants."""
    indexes = [f"{os.fspath(path)}.{suffix}" for suffix in ("tbi", "csi")]
    return any(os.path.isfile(index) and os.path.getmtime(index) >= os.path.getmtime(path) - 60 for index in indexes)


def _bare(name: str) -> str:
    return name.strip().casefold().removeprefix("chr")


def _phase_sets(variant: Any) -> Array:
    """PS is an integer by the specification, and text under our own header."""
    if "PS" not in variant.FORMAT:
        return np.array(["."])
    numbers = variant.format("PS", "Integer")
    return variant.format("PS", "String") if numbers is None else np.where(numbers < 0, ".", numbers.astype(str))


def _calls(variant: Any, place: str) -> tuple[Array, Array]:
    """Each sample's two allele numbers, and whether they are phased."""
    if "GT" not in variant.FORMAT:
        raise InputError(f"{place}: the variant has no GT field")
    array = variant.genotype.array()
    if (array[:, 2:-1] != ABSENT).any():
        raise InputError(f"{place}: a call has more than two alleles; only diploid and haploid calls can be used")
    calls = np.column_stack([array[:, 0], array[:, 1] if array.shape[1] > 2 else np.full(len(array), ABSENT)])
    if calls.max() > len(variant.ALT) or calls.min() < ABSENT:
        raise InputError(f"{place}: a call names an allele that REF and ALT do not list")
    return calls, (array[:, -1] != 0) & (calls[:, 1] != ABSENT)

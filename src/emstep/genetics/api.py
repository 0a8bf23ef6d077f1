"""Allele and haplotype frequencies from Python. See docs/genetics.md."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

from emstep.data.output import PathLike, write_files
from emstep.data.tables import read_table
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.genetics import alleles, haplotypes
from emstep.genetics.formats import model_file as genetics_file
from emstep.genetics.formats.genotypes import Reading, table_genotypes
from emstep.genetics.formats.labelled import InMemory, Labelled
from emstep.genetics.formats.model_file import ALLELES, HAPLOTYPES, POPULATIONS
from emstep.genetics.formats.phenotypes import Tally, tally_counts, tally_table
from emstep.genetics.formats.vcf import is_vcf, read_vcf
from emstep.genetics.genotypes import SEPARATOR, Genotypes
from emstep.genetics.systems import choose_system
from emstep.shell import report
from emstep.shell.display import Shown
from emstep.shell.model_file import model_text, read_model

Result = TypeVar("Result")


class Saveable:
    def model_text(self) -> str:
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write a model file, which `emstep.load` reads and `start` accepts."""
        write_files({Path(path): self.model_text()})


@dataclass(frozen=True)
class AlleleFrequencies(alleles.AlleleEstimate, Saveable, Shown):
    def _view(self) -> "report.View":
        return report.AlleleView({None: self})

    def model_text(self) -> str:
        return model_text(ALLELES, genetics_file.allele_fields(self))


class AllelesByPopulation(dict[str, AlleleFrequencies], Saveable, Shown):
    def _view(self) -> "report.View":
        return report.AlleleView(self)

    def model_text(self) -> str:
        populations = {name: genetics_file.allele_fields(result) for name, result in self.items()}
        return model_text(POPULATIONS, {"populations": populations})


@dataclass(frozen=True)
class HaplotypeFrequencies(haplotypes.HaplotypeEstimate, Saveable, Shown):
    def _view(self) -> "report.View":
        return report.HaplotypeView(self)

    def model_text(self) -> str:
        return model_text(HAPLOTYPES, genetics_file.haplotype_fields(self))


def _as(kind: Callable[..., Result], estimate: Any, **changes: Any) -> Result:
    return kind(**{field.name: getattr(estimate, field.name) for field in fields(estimate)} | changes)


BUILDERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    ALLELES: lambda document: _as(AlleleFrequencies, genetics_file.alleles_from(document)),
    POPULATIONS: lambda document: AllelesByPopulation(
        {name: BUILDERS[ALLELES](part) for name, part in document["populations"].items()}
    ),
    HAPLOTYPES: lambda document: _as(HaplotypeFrequencies, genetics_file.haplotypes_from(document)),
}


def allele_frequencies(
    data: Any,
    system: str | None = None,
    *,
    dominance: str | None = None,
    phenotypes: Mapping[str, Sequence[str] | str] | None = None,
    column: str | None = None,
    counts: str | None = None,
    by: str | None = None,
    start: Any = None,
    fixed: Collection[str] = (),
    **settings: Any,
) -> Any:
    """Estimate allele frequencies from phenotypes, assuming Hardy-Weinberg proportions.

    `data` is a dict of counts by phenotype, a list of phenotypes, a data frame or the path of a table; `column`,
    `counts` and `by` name its columns. The genotypes behind each phenotype come from one of `system` ("abo", "a1a2bo"
    or "codominant", which are also recognised unasked), `dominance` ("C>I>T") and `phenotypes` ({"A": ["A/A", "A/O"]}).
    `start` is a dict of frequencies, a result or a model file; `fixed` names alleles to hold there. The other keywords
    are those of `emstep.fit`.

    Returns `AlleleFrequencies`, or with `by` a dict of them.
    """
    choose = partial(choose_system, name=system, dominance=dominance, phenotypes=phenotypes)
    pairs = _count_pairs(data)
    if pairs is None:
        tally = tally_table(_table(data), choose, column, counts, by)
    elif column or counts or by:
        raise InputError("column, counts and by name the columns of a table, but the data are counts")
    else:
        tally = tally_counts(pairs, choose)
    return fit_alleles(tally, Settings(**{"tol": alleles.TOL, **settings}), start, fixed, tally.notes[1:])


def fit_alleles(
    tally: Tally, settings: Settings, start: Any, fixed: Collection[str], notes: Sequence[str] = ()
) -> AlleleFrequencies | AllelesByPopulation:
    values, results = _frequencies(loaded_start(start, ALLELES)), AllelesByPopulation()
    for population, counts in tally.counts.items():
        try:
            estimate = alleles.estimate_alleles(tally.system, counts, settings, values, _names(fixed))
        except InputError as error:
            raise error if population is None else InputError(f"population {population}: {error}") from None
        result = _as(AlleleFrequencies, estimate, notes=[*notes, *estimate.notes])
        if population is None:
            return result
        results[population] = result
    return results


def haplotype_frequencies(
    data: Any,
    loci: Sequence[str] | None = None,
    *,
    region: str | None = None,
    ignore_phase: bool = False,
    start: Any = None,
    fixed: Collection[str] = (),
    **settings: Any,
) -> HaplotypeFrequencies:
    """Estimate haplotype frequencies from genotypes, assuming Hardy-Weinberg proportions.

    `data` is the path of a table or a VCF, a data frame, or an array with a row per person and two columns per locus.
    `loci` chooses among named loci, or names those of an array; `region` chooses part of a VCF. `start` is a dict of
    frequencies, a result or a model file; `fixed` names haplotypes to hold there, or is "frequencies" for all. The
    other keywords are those of `emstep.fit`.
    """
    start = loaded_start(start, HAPLOTYPES)
    reading = read_genotypes(data, _names(loci) if loci is not None else None, region, not ignore_phase, start)
    return fit_haplotypes(reading, Settings(**{"tol": haplotypes.TOL, **settings}), start, fixed)


def read_genotypes(
    data: Any,
    loci: Sequence[str] | None,
    region: str | None,
    phase: bool,
    start: Any,
    open_table: Callable[[Any], Labelled] | None = None,
) -> Reading:
    """Without `loci`, those of a fitted `start` are used."""
    loci = start.loci if loci is None and isinstance(start, HaplotypeFrequencies) else loci
    if isinstance(data, (str, os.PathLike)) and is_vcf(data):
        return read_vcf(data, region, loci, phase)
    if region is not None:
        raise InputError("a region applies only to a VCF; choose the loci of a table by name")
    return table_genotypes((open_table or _table)(data), loci, phase)


def fit_haplotypes(reading: Reading, settings: Settings, start: Any, fixed: Collection[str]) -> HaplotypeFrequencies:
    genotypes = reading.genotypes
    if isinstance(start, HaplotypeFrequencies):
        genotypes = _with_alleles_of(start, genotypes)
    estimate = haplotypes.estimate_haplotypes(genotypes, settings, _frequencies(start), _names(fixed))
    return _as(HaplotypeFrequencies, estimate, notes=reading.notes)


def _with_alleles_of(fitted: HaplotypeFrequencies, genotypes: Genotypes) -> Genotypes:
    if [name.casefold() for name in fitted.loci] != [name.casefold() for name in genotypes.loci]:
        raise InputError(f"the start has the loci {', '.join(fitted.loci)}, not {', '.join(genotypes.loci)}")
    columns = zip(*(name.split(SEPARATOR) for name in fitted.frequencies), strict=True)
    merged = [list(dict.fromkeys([*own, *other])) for own, other in zip(genotypes.alleles, columns, strict=True)]
    return replace(genotypes, alleles=merged)


def _table(data: Any) -> Labelled:
    return read_table(data) if isinstance(data, (str, os.PathLike)) else InMemory(data)


def _count_pairs(data: Any) -> Iterable[tuple[Any, Any]] | None:
    """The items of a dict of counts, or of a pandas Series such as `value_counts()` gives."""
    if isinstance(data, Mapping):
        return (
            None
            if any(hasattr(cell, "__len__") and not isinstance(cell, str) for cell in data.values())
            else data.items()
        )
    is_series = hasattr(data, "items") and getattr(data, "ndim", 0) == 1
    return data.items() if is_series and data.dtype.kind in "iuf" and data.index.dtype.kind == "O" else None


def loaded_start(start: Any, kind: str) -> Any:
    return read_model(start, {kind: BUILDERS[kind]}) if isinstance(start, (str, os.PathLike)) else start


def _frequencies(start: Any) -> dict[str, float] | None:
    start = getattr(start, "frequencies", start)
    if start is None:
        return None
    if not isinstance(start, Mapping) or not all(isinstance(value, Real) for value in start.values()):
        raise InputError("start must be a dict of frequencies by name, a result, or the path of a model file")
    return {str(name): float(value) for name, value in start.items()}


def _names(names: Iterable[str]) -> list[str]:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else list(map(str, names))


load_alleles, load_alleles_by_population, load_haplotypes = BUILDERS.values()

"""`allele_frequencies`: from data and options to a result."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from emstep.data.genotypes import ABSENT, GenotypeFile, open_genotypes
from emstep.data.genotypes.genotypes import UnknownLayout
from emstep.data.genotypes.reading import Recognised, recognise
from emstep.data.genotypes.tables import WHAT_IS_READ
from emstep.data.tables import open_table
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.genetics.allele_estimate import TOL, describe, estimate_alleles
from emstep.genetics.allele_result import AlleleFrequencies, AllelesByPopulation
from emstep.genetics.ambiguity import without_indistinct_alleles
from emstep.genetics.hardy_weinberg import among_sure_calls
from emstep.genetics.options import loaded_start, name_list, source_of, split_keywords, start_frequencies
from emstep.genetics.phenotypes import Tally, shows_phenotypes, tally_counts, tally_table
from emstep.genetics.result import saved_fit
from emstep.genetics.sites import WITH_REFERENCE, populations_of, site_frequencies, tally_locus
from emstep.genetics.systems import UnknownPhenotypes, choose_system, from_map
from emstep.shell.effort import Effort


def allele_frequencies(
    data: Any,
    system: str | None = None,
    *,
    dominance: str | None = None,
    phenotypes: Mapping[str, Sequence[str] | str] | None = None,
    column: str | None = None,
    counts: str | None = None,
    by: Any = None,
    format: str | None = None,
    loci: Sequence[str] | None = None,
    region: str | None = None,
    fields: int | None = None,
    ignore_likelihoods: bool = False,
    keep_relatives: bool = False,
    start: Any = None,
    fixed: Collection[str] = (),
    **keywords: Any,
) -> Any:
    """Estimate allele frequencies from phenotypes or genotypes, and test Hardy-Weinberg proportions.

    Phenotypes are a dict of counts, a list, a data frame or the path of a table; `column` and `counts` name its
    columns. The genotypes behind each come from one of `system` ("abo", "a1a2bo" or "codominant", which are also
    recognised unasked), `dominance` ("C>I>T") and `phenotypes` ({"A": ["A/A", "A/O"]}).

    Genotypes are any input of `haplotype_frequencies`, which explains `format` to `keep_relatives`. `by` is a column
    of populations, or for genotypes also a dict or a table of them by sample. `start` is a dict of frequencies, a
    result or a model file; `fixed` names alleles to hold there. The other keywords say how hard the fit tries and how
    a table is read (docs/api.md).

    Returns `AlleleFrequencies`, or with `by` a dict of them by population. Several loci, or a file of SNPs, give
    `SiteFrequencies`.

    >>> abo = allele_frequencies({"A": 16, "B": 2, "AB": 1, "O": 11})
    >>> round(abo.frequencies["A"], 4), round(abo.standard_errors["A"], 4)
    (0.342, 0.0687)
    >>> allele_frequencies({"rs1": [0, 1, 1, 2], "rs7": [0, 0, 1, None]})["frequency"].round(3).tolist()
    [0.5, 0.167]
    """
    reading, effort = split_keywords(keywords)
    choose = partial(choose_system, name=system, dominance=dominance, phenotypes=phenotypes)
    fit = partial(_fit, effort=effort, start=start, fixed=fixed, by=by, source=source_of(data))
    as_phenotypes, as_genotypes = (
        system or dominance or phenotypes or column or counts,
        format or loci or region or fields,
    )
    if (pairs := _count_pairs(data)) is not None:
        if column or counts or by or as_genotypes:
            raise InputError(
                "--column, --counts, --by and the options for genotypes need a file, but the data are counts"
            )
        return fit(tally_counts(pairs, choose))
    found = recognise(data, format, **reading)
    opened = partial(
        open_genotypes,
        found,
        format,
        loci=None if loci is None else name_list(loci),
        region=region,
        fields=fields,
        likelihoods=not ignore_likelihoods,
        founders_only=not keep_relatives,
        **reading,
    )
    if isinstance(found, Recognised) or as_genotypes:
        if as_phenotypes:
            raise InputError(
                "--system, --dominance, --phenotype, --column and --counts are for phenotypes, not genotypes"
            )
        return _from_genotypes(opened(), by, fit, effort, bool(start or fixed))
    table = open_table(found)
    if not as_phenotypes and not shows_phenotypes(table, by):
        with suppress(UnknownLayout):
            return _from_genotypes(opened(), by, fit, effort, bool(start or fixed))
    if not isinstance(by, str | None):
        raise InputError("for phenotypes, `by` must name a column of the table")
    try:
        return fit(tally_table(table, choose, column, counts, by))
    except UnknownPhenotypes as error:
        raise InputError(f"{error}. {WHAT_IS_READ}") from None


def _from_genotypes(file: GenotypeFile, by: Any, fit: Any, effort: Effort, has_start: bool) -> Any:
    populations, blocks = populations_of(file, by), iter(file.blocks())
    first = next(blocks)
    if len(first.loci) == 1 and file.format not in WITH_REFERENCE and not (first.calls == ABSENT).any():
        if not first.loci.alleles[0]:
            raise InputError(f"{file.source} has no genotype calls at {first.loci.names[0]}")
        genotypes, notes = without_indistinct_alleles(first)
        return fit(tally_locus(genotypes, 0, populations)._replace(notes=[*file.notes, *notes]), from_calls=True)
    if has_start or effort.trace:
        raise InputError("--start, --fix and --trace apply to one locus of a table, and not to a file of sites")
    return site_frequencies(file, chain([first], blocks), populations, effort.settings(TOL))


def _fit(
    tally: Tally,
    effort: Effort,
    start: Any,
    fixed: Collection[str],
    by: Any,
    source: str | None,
    from_calls: bool = False,
) -> AlleleFrequencies | AllelesByPopulation:
    values, results = start_frequencies(loaded_start(start, "alleles", load_alleles)), {}
    for population, counted in tally.counts.items():
        effort.steps.clear()
        try:
            result = estimate_alleles(tally.system, counted, effort.settings(TOL), values, name_list(fixed))
        except InputError as error:
            raise error if population is None else InputError(f"population {population}: {error}") from None
        if from_calls and tally.system.name == "custom":
            result.hardy_weinberg = among_sure_calls(tally.system, counted, effort.seed)
        result.steps = [s._replace(params=dict(zip(result.frequencies, s.params, strict=True))) for s in effort.steps]
        results[population or ""] = result
    heading = by if isinstance(by, str) and not os.path.isfile(by) else "population"
    answer = results[""] if by is None else AllelesByPopulation(results, heading)
    answer.notes, answer.source = [*tally.notes, *answer.notes], source
    return answer


def _count_pairs(data: Any) -> Iterable[tuple[Any, Any]] | None:
    """The items of a dict of counts, or of a pandas Series such as `value_counts()` gives."""
    if isinstance(data, Mapping):
        holds_columns = any(hasattr(cell, "__len__") and not isinstance(cell, str) for cell in data.values())
        return None if holds_columns else data.items()
    is_series = hasattr(data, "items") and getattr(data, "ndim", 0) == 1
    return data.items() if is_series and data.dtype.kind in "iuf" and data.index.dtype.kind == "O" else None


def load_alleles(document: Mapping[str, Any]) -> AlleleFrequencies:
    fit, alleles = saved_fit(document), list(document["frequencies"])
    system = from_map(str(document["system"]), document["phenotypes"], alleles)
    if system.alleles != alleles:
        raise ValueError(f"allele {system.alleles[-1]!r} has no frequency")
    counts = tally_counts(document["counts"].items(), lambda _: system).counts[None]
    return describe(system, counts, fit, np.array([name in document["fixed"] for name in alleles]), Settings.seed)


def load_populations(document: Mapping[str, Any]) -> AllelesByPopulation:
    return AllelesByPopulation({name: load_alleles(part) for name, part in document["populations"].items()})

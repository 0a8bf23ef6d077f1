"""`allele_frequencies`: from data and options to a result."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from emstep.data.tables import open_table
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.genetics.allele_estimate import TOL, describe, estimate_alleles
from emstep.genetics.allele_result import AlleleFrequencies, AllelesByPopulation
from emstep.genetics.formats.phenotypes import tally_counts, tally_table
from emstep.genetics.options import loaded_start, name_list, source_of, split_keywords, start_frequencies
from emstep.genetics.result import saved_fit
from emstep.genetics.systems import choose_system, from_map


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
    **keywords: Any,
) -> Any:
    """Estimate allele frequencies from phenotypes, assuming Hardy-Weinberg proportions.

    `data` is a dict of counts by phenotype, a list of phenotypes, a data frame or the path of a table; `column`,
    `counts` and `by` name its columns. The genotypes behind each phenotype come from one of `system` ("abo", "a1a2bo"
    or "codominant", which are also recognised unasked), `dominance` ("C>I>T") and `phenotypes` ({"A": ["A/A", "A/O"]}).
    `start` is a dict of frequencies, a result or a model file; `fixed` names alleles to hold there. The other keywords
    say how hard the fit tries and how a table is read (docs/api.md).

    Returns `AlleleFrequencies`, or with `by` a dict of them by population.

    >>> abo = allele_frequencies({"A": 16, "B": 2, "AB": 1, "O": 11})
    >>> round(abo.frequencies["A"], 4), round(abo.standard_errors["A"], 4)
    (0.342, 0.0687)
    """
    reading, effort = split_keywords(keywords)
    choose = partial(choose_system, name=system, dominance=dominance, phenotypes=phenotypes)
    if (pairs := _count_pairs(data)) is None:
        tally = tally_table(open_table(data, **reading), choose, column, counts, by)
    elif column or counts or by:
        raise InputError("--column, --counts and --by name the columns of a table, but the data are counts")
    else:
        tally = tally_counts(pairs, choose)
    values, results = start_frequencies(loaded_start(start, "alleles", load_alleles)), {}
    for population, counted in tally.counts.items():
        effort.steps.clear()
        try:
            result = estimate_alleles(tally.system, counted, effort.settings(TOL), values, name_list(fixed))
        except InputError as error:
            raise error if population is None else InputError(f"population {population}: {error}") from None
        result.steps = [s._replace(params=dict(zip(result.frequencies, s.params, strict=True))) for s in effort.steps]
        results[population or ""] = result
    answer = results[""] if by is None else AllelesByPopulation(results, by)
    answer.notes, answer.source = [*tally.notes, *answer.notes], source_of(data)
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

"""`haplotype_frequencies`: from data and options to a result."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from emstep.data.tables import open_table
from emstep.engine import Settings, Step
from emstep.engine.progress import ProgressBar
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics.candidates import Candidates
from emstep.genetics.formats.genotypes import table_genotypes
from emstep.genetics.formats.vcf import is_vcf, read_vcf
from emstep.genetics.genotypes import SEPARATOR, Genotypes
from emstep.genetics.haplotype_result import HaplotypeFrequencies, LikeliestPairs, load_haplotypes
from emstep.genetics.options import loaded_start, name_list, source_of, split_keywords, start_frequencies
from emstep.genetics.search import HaplotypeSearch
from emstep.genetics.starts import check_start

TOL = 1e-6  # a tighter one spends its steps on haplotypes that are vanishing anyway


def haplotype_frequencies(
    data: Any,
    loci: Sequence[str] | None = None,
    *,
    region: str | None = None,
    ignore_phase: bool = False,
    start: Any = None,
    fixed: Collection[str] = (),
    **keywords: Any,
) -> HaplotypeFrequencies:
    """Estimate haplotype frequencies from genotypes, assuming Hardy-Weinberg proportions.

    `data` is the path of a table or a VCF, a data frame, or an array (people, 2 x loci). `loci` chooses among named
    loci, or names those of an array; `region` chooses part of a VCF. `start` is a dict of frequencies, a result or a
    model file; `fixed` names haplotypes to hold there, or is "frequencies" for all. The other keywords say how hard
    the fit tries and how a table is read (docs/api.md).

    >>> people = [["A", "A", "B", "B"], ["A", "a", "B", "b"]]
    >>> {name: round(p, 3) for name, p in haplotype_frequencies(people).frequencies.items()}
    {'A~B': 0.75, 'a~b': 0.25}
    """
    reading, effort = split_keywords(keywords)
    start = loaded_start(start, "haplotypes", load_haplotypes)
    loci = getattr(start, "loci", None) if loci is None else name_list(loci)
    if isinstance(data, (str, os.PathLike)) and is_vcf(data):
        genotypes = read_vcf(data, region, loci, not ignore_phase)
    elif region is None:
        genotypes = table_genotypes(open_table(_flat(data), **reading), loci, not ignore_phase)
    else:
        raise InputError("a region applies only to a VCF; choose the loci of a table by name")
    if isinstance(start, HaplotypeFrequencies):
        genotypes = _with_alleles_of(start, genotypes)
    result = estimate_haplotypes(genotypes, effort.settings(TOL), start_frequencies(start), name_list(fixed))
    return replace(result, notes=genotypes.notes, source=source_of(data), steps=effort.steps)


def _flat(data: Any) -> Any:
    """A row of cells per person, from rows that hold a pair of alleles per locus."""
    if isinstance(data, (list, tuple)) and all(isinstance(row, (list, tuple, np.ndarray)) for row in data):
        rows = [[cell for part in row for cell in (part if np.ndim(part) else [part])] for row in data]
        width = max(map(len, rows), default=0)
        for number, row in enumerate(rows, 1):
            if len(row) < width:
                raise InputError(f"row {number} has {len(row)} cells, but others have {width}")
        return np.array(rows, object)
    return data.reshape(len(data), -1) if isinstance(data, np.ndarray) and data.ndim == 3 else data


def _with_alleles_of(fitted: HaplotypeFrequencies, genotypes: Genotypes) -> Genotypes:
    if [name.casefold() for name in fitted.loci] != [name.casefold() for name in genotypes.loci]:
        raise InputError(f"the start has the loci {', '.join(fitted.loci)}, not {', '.join(genotypes.loci)}")
    columns = zip(*(name.split(SEPARATOR) for name in fitted.frequencies), strict=True)
    merged = [list(dict.fromkeys([*own, *other])) for own, other in zip(genotypes.alleles, columns, strict=True)]
    return replace(genotypes, alleles=merged)


def estimate_haplotypes(
    genotypes: Genotypes, settings: Settings, start: Mapping[str, float] | None = None, fixed: Collection[str] = ()
) -> HaplotypeFrequencies:
    """`settings.callback` sees the last climb once it has ended, with a dict of frequencies as each step's params."""
    check_start(start or {}, fixed)
    steps: list[Step] = []
    with ProgressBar(settings.progress) as bar:
        search = HaplotypeSearch(
            genotypes, replace(settings, callback=steps.append if settings.callback else None), bar
        )
        candidates, fit = search.from_start(start, fixed) if start else search.from_scratch()
    rows = candidates.spelled(np.arange(len(fit.params)))
    order = np.lexsort((*rows.T[::-1], -fit.params.round(12)))
    names = np.array(genotypes.named(rows), object)
    for step in steps if settings.callback else ():
        settings.callback(step._replace(params=dict(zip(names[order], step.params[order], strict=True))))  # type: ignore[misc]
    first, second, probability = (column[search.classes.of_person] for column in _likeliest(candidates, fit.params))
    haploid = genotypes.haploid()
    probability[haploid] /= fit.params[second[haploid]]
    swap = ~haploid & (np.argsort(order)[first] > np.argsort(order)[second])
    pairs = LikeliestPairs(
        genotypes.samples or list(map(str, range(1, len(first) + 1))),
        names[np.where(swap, second, first)].tolist(),
        np.where(haploid, None, names[np.where(swap, first, second)]).tolist(),  # type: ignore[call-overload]
        np.minimum(probability, 1),
    )
    order = order[fit.params[order] > 0]
    frequencies = dict(zip(names[order].tolist(), fit.params[order].tolist(), strict=True))
    fit = replace(fit, params=fit.params[order])
    n_incomplete = int(genotypes.incomplete().sum())
    return HaplotypeFrequencies(genotypes.loci, len(first), n_incomplete, pairs, frequencies=frequencies, fit=fit)


def _likeliest(candidates: Candidates, frequencies: Array) -> tuple[Array, Array, Array]:
    """Each class's likeliest two haplotypes, and their probability given its genotype."""
    pairs, groups, n = candidates.pairs, candidates.groups, len(frequencies)
    ranked = np.append(groups.members[np.lexsort((-frequencies[groups.members], groups.owners()))], 0)
    sizes, begins = np.diff(groups.offsets), groups.offsets[:-1]
    best = np.append(np.arange(n), ranked[begins])
    runner_up = np.append(np.arange(n), ranked[begins + (sizes > 1)])
    first, second = best[pairs.first], best[pairs.second]
    # From one group, the likeliest pair is its commonest haplotype twice, or that and the next in either order.
    other = runner_up[pairs.second]
    mixed = (pairs.first == pairs.second) & (other != first) & (2 * frequencies[other] > frequencies[first])
    second = np.where(mixed, other, second)
    totals = pairs.weights(groups.nodes(frequencies))
    weights = (totals > 0) * (pairs.ways + mixed) * frequencies[first] * frequencies[second]
    chosen = np.lexsort((-weights, pairs.owners()))[pairs.offsets[:-1]]
    return first[chosen], second[chosen], weights[chosen] / pairs.totals(totals)

"""`haplotype_frequencies`: from data and options to a result."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from emstep.data.genotypes import GenotypeFile, Genotypes, open_genotypes
from emstep.data.genotypes.selection import locus_key
from emstep.data.genotypes.variants import join_split_sites
from emstep.data.names import column_names, count_of, listing
from emstep.diagnostics import Diagnostic
from emstep.engine import Settings, Step
from emstep.engine.progress import ProgressBar
from emstep.errors import InputError
from emstep.genetics.ambiguity import without_indistinct_alleles
from emstep.genetics.classes import SEPARATOR, HaplotypeData, check_locus_count
from emstep.genetics.haplotype_errors import haplotype_errors
from emstep.genetics.haplotype_result import HaplotypeFrequencies, LikeliestPairs, load_haplotypes
from emstep.genetics.options import loaded_start, name_list, source_of, split_keywords, start_frequencies
from emstep.genetics.search import HaplotypeSearch
from emstep.genetics.starts import ALL, check_start

TOL = 1e-6  # a tighter one spends its steps on haplotypes that are vanishing anyway


def haplotype_frequencies(
    data: Any,
    loci: Sequence[str] | None = None,
    *,
    format: str | None = None,
    region: str | None = None,
    fields: int | None = None,
    ignore_phase: bool = False,
    ignore_likelihoods: bool = False,
    keep_relatives: bool = False,
    start: Any = None,
    fixed: Collection[str] = (),
    **keywords: Any,
) -> HaplotypeFrequencies:
    """Estimate haplotype frequencies from genotypes, assuming Hardy-Weinberg proportions.

    `data` is the path of a genotype file (docs/genotypes.md), a data frame, or an array (people, 2 x loci); `format`
    names its layout where that is in doubt. `loci` chooses among named loci, or names those of an array, and `region`
    chooses by position. `fields` shortens HLA names. Phase and genotype likelihoods in the file are used unless they
    are ignored, and people whose parents are named are left out unless they are kept.

    `start` is a dict of frequencies, a result or a model file; `fixed` names haplotypes to hold there, or is
    "frequencies" for all. The other keywords say how hard the fit tries and how a table is read (docs/api.md).

    >>> people = [["A", "A", "B", "B"], ["A", "a", "B", "b"]]
    >>> {name: round(p, 3) for name, p in haplotype_frequencies(people).frequencies.items()}
    {'A~B': 0.75, 'a~b': 0.25}
    """
    reading, effort = split_keywords(keywords)
    start = loaded_start(start, "haplotypes", load_haplotypes)
    known = _alleles_of(start) if isinstance(start, HaplotypeFrequencies) else None
    file = open_genotypes(
        data,
        format,
        loci=name_list(loci) if loci is not None else list(known) if known else None,
        region=region,
        fields=fields,
        phase=not ignore_phase,
        likelihoods=not ignore_likelihoods,
        founders_only=not keep_relatives,
        known_alleles=known,
        **reading,
    )
    genotypes, notes = _usable_loci(file), list[Diagnostic]()
    if known:
        genotypes = _with_alleles(genotypes, known)
    elif not start:
        genotypes, notes = without_indistinct_alleles(genotypes)
    data, source = HaplotypeData(genotypes, file.people.names), source_of(data)
    result = estimate_haplotypes(data, effort.settings(TOL), start_frequencies(start), name_list(fixed))
    return replace(result, notes=[*file.notes, *notes], source=source, steps=effort.steps)


def _usable_loci(file: GenotypeFile) -> Genotypes:
    """Those where anybody has a call, with the records of a split site joined."""
    whole = file.whole(check_locus_count)
    genotypes, n_lost = join_split_sites(whole)
    if n_joined := len(whole.loci) - len(genotypes.loci):
        lost = f"; {count_of(n_lost, 'call')} with more than two alleles became missing" * bool(n_lost)
        file.note(f"joined {count_of(n_joined, 'record')} to an earlier one of the same site{lost}")
    if len(set(genotypes.loci.chromosomes or ())) > 1:
        file.note("the variants are on more than one chromosome; --region chooses one")
    typed = genotypes.calls.max((1, 2)) >= 0
    for locus in np.flatnonzero(~typed):
        likelihoods = genotypes.likelihoods[locus] if genotypes.likelihoods else None
        typed[locus] = bool(genotypes.typings and genotypes.typings[locus]) or (
            likelihoods is not None and likelihoods.min() < 1
        )
    untyped = [name for name, kept in zip(genotypes.loci.names, typed, strict=True) if not kept]
    if not typed.any():
        raise InputError(f"{file.source} has no genotype calls at {listing(untyped)}")
    if untyped:
        file.note(f"left out, as nobody has a call there: {listing(untyped)}")
        genotypes = genotypes.take(np.flatnonzero(typed).tolist())
    names = column_names(genotypes.loci.names, len(genotypes.loci))
    return replace(genotypes, loci=replace(genotypes.loci, names=names))


def _alleles_of(fitted: HaplotypeFrequencies) -> dict[str, list[str]]:
    columns = zip(*(name.split(SEPARATOR) for name in fitted.frequencies), strict=True)
    return {locus: list(dict.fromkeys(names)) for locus, names in zip(fitted.loci, columns, strict=True)}


def _with_alleles(genotypes: Genotypes, known: Mapping[str, list[str]]) -> Genotypes:
    loci = genotypes.loci
    if list(map(locus_key, known)) != list(map(locus_key, loci.names)):
        raise InputError(f"the start has the loci {', '.join(known)}, not {', '.join(loci.names)}")
    alleles = [list(dict.fromkeys([*own, *other])) for own, other in zip(loci.alleles, known.values(), strict=True)]
    likelihoods = genotypes.likelihoods and [  # an allele that a VCF does not list is in nobody's genotype
        own if own is None else np.pad(own, ((0, len(names) * (len(names) + 1) // 2 - len(own)), (0, 0)))
        for own, names in zip(genotypes.likelihoods, alleles, strict=True)
    ]
    return replace(genotypes, loci=replace(loci, alleles=list(alleles)), likelihoods=likelihoods)


def estimate_haplotypes(
    data: HaplotypeData, settings: Settings, start: Mapping[str, float] | None = None, fixed: Collection[str] = ()
) -> HaplotypeFrequencies:
    """`settings.callback` sees the last climb once it has ended, with a dict of frequencies as each step's params."""
    check_start(start or {}, fixed)
    steps: list[Step] = []
    with ProgressBar(settings.progress) as bar:
        search = HaplotypeSearch(data, replace(settings, callback=steps.append if settings.callback else None), bar)
        candidates, fit = search.from_start(start, fixed) if start else search.from_scratch()
        chosen, probability = search.likeliest_pairs(candidates, fit.params, fitted=ALL not in fixed)
    rows = candidates.spelled(np.arange(len(fit.params)))
    order = np.lexsort((*rows.T[::-1], -fit.params.round(12)))
    names = np.array(data.named(rows), object)
    for step in steps if settings.callback else ():
        settings.callback(step._replace(params=dict(zip(names[order], step.params[order], strict=True))))  # type: ignore[misc]
    (first, second), haploid = chosen[data.classes.of_person].T, data.haploid()
    swap = ~haploid & (np.argsort(order)[first] > np.argsort(order)[second])
    pairs = LikeliestPairs(
        data.samples,
        names[np.where(swap, second, first)].tolist(),
        [None if alone else name for alone, name in zip(haploid, names[np.where(swap, first, second)], strict=True)],
        probability[data.classes.of_person],
    )
    order = order[fit.params[order] > 0]
    held = np.array([ALL in fixed or name in fixed for name in names])
    incomplete, ambiguous = data.uncertain()
    return HaplotypeFrequencies(
        data.loci,
        len(first),
        int(incomplete.sum()),
        int(ambiguous.sum()),
        pairs,
        partial(haplotype_errors, candidates.pairs, candidates.groups, fit.params, held, order)
        if fit.converged
        else None,
        frequencies=dict(zip(names[order].tolist(), fit.params[order].tolist(), strict=True)),
        fit=replace(fit, params=fit.params[order]),
    )

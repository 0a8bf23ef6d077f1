"""Allele frequencies from genotypes: at one locus in full, or at many sites as they are read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from emstep.data.cells import factorised
from emstep.data.genotypes import MISSING, GenotypeFile, Genotypes
from emstep.data.genotypes.genotypes import Typing
from emstep.data.genotypes.people import POPULATION_NAME
from emstep.data.names import count_of
from emstep.engine import Settings
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics.allele_estimate import estimate_alleles
from emstep.genetics.ambiguity import disjoint_pairs, without_indistinct_alleles
from emstep.genetics.phenotypes import MOST_POPULATIONS, Tally
from emstep.genetics.site_kernels import COLUMNS, ERROR, FREQUENCY, PEOPLE, count_sites, fit_site
from emstep.genetics.site_result import SiteFrequencies
from emstep.genetics.systems import System, check_allele_count

WITH_REFERENCE = ("vcf", "bed", "raw", "dosages")  # formats whose first allele is the one that the others replace

Populations = dict[Any, Array]
"""The people in each, under None if they are not divided."""


def populations_of(file: GenotypeFile, by: Any) -> Populations:
    if by is None:
        if len(own := set(file.people.populations() or ()) - {None}) > 1:
            column = next(filter(POPULATION_NAME.fullmatch, file.people.columns))
            file.note(f"its {len(own):,} populations are pooled; --by {column} fits each")
        return {None: np.arange(len(file.people))}
    names, codes = factorised(file.people.populations(by) or ())
    if len(names) > MOST_POPULATIONS:
        raise InputError(f"--by gives {len(names):,} populations, over the limit of {MOST_POPULATIONS:,}")
    members = dict(zip(names, np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))), strict=False))
    if len(nowhere := members.pop(None, ())):
        file.note(f"left out {count_of(len(nowhere), 'person', 'people')} with no population")
    if not members:
        raise InputError(f"nobody in {file.source} has a population")
    return members


def tally_locus(genotypes: Genotypes, locus: int, populations: Populations) -> Tally:
    """The genotypes as phenotypes. A call in doubt is a phenotype that overlaps the others."""
    alleles = [name.replace("/", " or ") for name in genotypes.loci.alleles[locus]]  # a slash joins a genotype
    check_allele_count(alleles)
    typings = genotypes.typings[locus] if genotypes.typings else {}
    calls: list[Typing] = [
        typings.get(person) or (((a,) * (a != MISSING), (b,) * (b != MISSING)),)
        for person, (a, b) in enumerate(np.sort(genotypes.calls[locus]).tolist())
    ]
    phenotypes, names = {}, {}
    for typing in sorted(set(calls) - {(((), ()),)}):
        pairs = disjoint_pairs(typing, len(alleles))
        names[typing] = " | ".join(
            "/".join(" or ".join(alleles[a] for a in one) or "?" for one in pair) for pair in typing
        )
        phenotypes[names[typing]] = sorted({(min(a, b), max(a, b)) for one, other in pairs for a in one for b in other})
    sure = all(len(own) == 1 and name.count("/") == 1 and "?" not in name for name, own in phenotypes.items())
    counts = {
        population: dict(Counter(names[calls[i]] for i in people.tolist() if calls[i] in names))
        for population, people in populations.items()
    }
    return Tally(System("codominant" if sure else "custom", alleles, phenotypes), counts, [])


def site_frequencies(
    file: GenotypeFile, blocks: Iterable[Genotypes], populations: Populations, settings: Settings
) -> SiteFrequencies:
    order = np.concatenate(list(populations.values()))
    starts = np.cumsum([0, *map(len, populations.values())])
    result = SiteFrequencies(file.source, len(order), [name for name in populations if name is not None])
    for block in blocks:
        block, notes = without_indistinct_alleles(block)
        sizes = np.maximum([len(names) for names in block.loci.alleles], 2 if file.format in WITH_REFERENCE else 1)
        offsets, likelihoods = np.append(0, np.cumsum(sizes)), block.likelihoods or [None] * len(sizes)
        likely = np.array([own is not None and len(own) > 1 for own in likelihoods])
        table = np.empty((offsets[-1], len(populations), len(COLUMNS)))
        ambiguous = [locus for locus, own in enumerate(block.typings or ()) if own]
        total = count_sites(block.calls, offsets, likely, order, starts, table)
        for site, ratios in enumerate(likelihoods):
            if ratios is not None and likely[site]:
                total += fit_site(ratios, order, starts, table[offsets[site] : offsets[site + 1]])
        for locus in ambiguous:  # the test stays that of the calls which are sure
            own = table[offsets[locus] : offsets[locus + 1]]
            total -= count_sites(block.calls[[locus]], np.array([0, len(own)]), likely[[locus]], order, starts, own)
            total += _fit_typings(tally_locus(block, locus, populations), settings, own)
        result.add(_columns(block, sizes, table, list(populations), file.format in WITH_REFERENCE), len(sizes), total)
        result.n_from_likelihoods += int(likely.sum())
        result.notes += notes
    result.notes[:0] = file.notes
    return result


def _fit_typings(tally: Tally, settings: Settings, table: Array) -> float:
    total = 0.0
    for own, counts in zip(table.transpose(1, 0, 2), tally.counts.values(), strict=True):
        if counts:
            fit = estimate_alleles(tally.system, counts, replace(settings, callback=None))
            own[:, FREQUENCY], own[:, ERROR] = fit.fit.params, list(fit.standard_errors.values())
            own[:, PEOPLE] = fit.n_people
            total += fit.log_likelihood
    return total


def _columns(
    block: Genotypes, sizes: Array, table: Array, populations: Sequence[Any], with_reference: bool
) -> dict[str, Array]:
    """A row for each allele and population. A site with no alternate allele gets one called "."."""
    loci = block.loci
    alleles = [name for names, size in zip(loci.alleles, sizes, strict=True) for name in (*names, ".", ".")[:size]]
    firsts = np.cumsum(sizes) - sizes
    kept = np.delete(np.arange(len(alleles)), firsts if with_reference else [])
    rows = np.repeat(kept, len(populations))
    sites, names = np.repeat(np.arange(len(sizes)), sizes)[rows], np.array(alleles, object)
    columns = {}
    if loci.chromosomes is not None:
        columns = {"chrom": np.array(loci.chromosomes, object)[sites], "pos": np.array(loci.positions)[sites]}
    columns["locus"] = np.array(loci.names, object)[sites]
    columns |= {"ref": names[firsts[sites]], "alt": names[rows]} if with_reference else {"allele": names[rows]}
    if populations[0] is not None:
        columns["population"] = np.tile(np.array(populations, object), len(kept))
    columns |= dict(zip(COLUMNS, table[kept].reshape(-1, len(COLUMNS)).T, strict=True))
    return columns | {"people": columns["people"].astype(int)}

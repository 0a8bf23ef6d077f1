"""The fields of saved allele and haplotype frequencies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emstep.engine import Fit, Settings, Starts
from emstep.genetics.alleles import AlleleEstimate, describe
from emstep.genetics.estimate import Estimate
from emstep.genetics.formats.phenotypes import tally_counts
from emstep.genetics.genotypes import SEPARATOR, check_locus_count
from emstep.genetics.haplotypes import HaplotypeEstimate
from emstep.genetics.starts import ROUNDING
from emstep.genetics.systems import from_map

ALLELES, POPULATIONS, HAPLOTYPES = "alleles", "alleles_by_population", "haplotypes"


def allele_fields(estimate: AlleleEstimate) -> dict[str, Any]:
    system = estimate.system
    return {
        "system": system.name,
        "phenotypes": {name: list(map(system.spelled, genotypes)) for name, genotypes in system.phenotypes.items()},
        "counts": estimate.observed,
        "fixed": estimate.fixed,
        **_fit_fields(estimate),
    }


def alleles_from(document: Mapping[str, Any]) -> AlleleEstimate:
    fit, alleles = _fit_from(document), list(document["frequencies"])
    system = from_map(str(document["system"]), document["phenotypes"], alleles)
    if system.alleles != alleles:
        raise ValueError(f"allele {system.alleles[-1]!r} has no frequency")
    counts = tally_counts(document["counts"].items(), lambda _: system).counts[None]
    return describe(system, counts, fit, np.array([name in document["fixed"] for name in alleles]), Settings.seed)


def haplotype_fields(estimate: HaplotypeEstimate) -> dict[str, Any]:
    return {
        "loci": estimate.loci,
        "people": estimate.n_people,
        "incomplete": estimate.n_incomplete,
        **_fit_fields(estimate),
    }


def haplotypes_from(document: Mapping[str, Any]) -> HaplotypeEstimate:
    fit, loci = _fit_from(document), list(map(str, document["loci"]))
    check_locus_count(len(loci))
    frequencies = dict(zip(document["frequencies"], fit.params.tolist(), strict=True))
    if odd := [name for name in frequencies if name.count(SEPARATOR) != len(loci) - 1]:
        raise ValueError(f"haplotype {odd[0]!r} does not have {len(loci)} alleles")
    return HaplotypeEstimate(
        loci, int(document["people"]), int(document["incomplete"]), frequencies=frequencies, fit=fit
    )


def _fit_fields(estimate: Estimate) -> dict[str, Any]:
    return {
        "frequencies": estimate.frequencies,
        "log_likelihood": estimate.log_likelihood,
        "converged": estimate.converged,
    }


def _fit_from(document: Mapping[str, Any]) -> Fit:
    frequencies = np.array(list(document["frequencies"].values()), float)
    if frequencies.ndim != 1 or not ((frequencies >= 0).all() and abs(frequencies.sum() - 1) < ROUNDING):
        raise ValueError("the frequencies are not numbers between 0 and 1 that add up to 1")
    total = float(document["log_likelihood"])
    return Fit(frequencies, total, total, bool(document["converged"]), np.array([total]), 0, Starts())

"""The test of Hardy-Weinberg proportions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy

from emstep.engine.values import Array
from emstep.genetics.systems import System

SPARSE = 5  # with fewer people expected in a class, the chi-square distribution is a poor guide
MOST_SHUFFLES = 9999  # enough to resolve p = 0.0001
FEWEST_SHUFFLES = 199  # fewer could not resolve p = 0.01
SHUFFLED_COPIES = 4_000_000  # over all shuffles, which bounds the test's time and memory


class HardyWeinberg(NamedTuple):
    """Pearson's test. Where there is none, the numbers are None and `note` says why."""

    chi_square: float | None = None
    df: int | None = None
    p_value: float | None = None
    permutation_p_value: float | None = None
    note: str | None = None


def hardy_weinberg(
    system: System, observed: Array, expected: Array, frequencies: Array, fixed: Array, seed: int | None
) -> HardyWeinberg:
    """`observed` and `expected` are the people in each of the system's phenotypes."""
    genotypes = [genotype for listed in system.phenotypes.values() for genotype in listed]
    n_alleles, n_present = len(system.alleles), int((frequencies > 0).sum())
    if len(set(genotypes)) < len(genotypes):
        return HardyWeinberg(note="No Hardy-Weinberg test: some genotypes belong to more than one phenotype.")
    if system.name != "codominant" and len(genotypes) < n_alleles * (n_alleles + 1) // 2:
        return HardyWeinberg(note="No Hardy-Weinberg test: some genotypes belong to no phenotype.")
    possible = expected > 0
    n_classes, smallest = int(possible.sum()), expected[possible].min()
    chi_square = float(((observed - expected)[possible] ** 2 / expected[possible]).sum())
    if system.name == "codominant":  # each genotype that nobody has adds its expected count
        n_classes = n_present * (n_present + 1) // 2
        smallest = observed.sum() * frequencies[frequencies > 0].min() ** 2
        chi_square += max(float(observed.sum() - expected.sum()), 0.0)
    df = n_classes - 1 - max(int((~fixed & (frequencies > 0)).sum()) - 1, 0)
    if df < 1:
        note = "No Hardy-Weinberg test: it has no degrees of freedom, as the alleles are as many as the phenotypes."
        return HardyWeinberg(df=0, note=note)
    test = HardyWeinberg(chi_square, df, float(scipy.special.chdtrc(df, chi_square)))
    if smallest >= SPARSE:
        return test
    n_shuffles = min(MOST_SHUFFLES, int(SHUFFLED_COPIES / (2 * observed.sum())))
    if system.name == "codominant" and n_shuffles >= FEWEST_SHUFFLES and not fixed.any():
        people = np.repeat(genotypes, observed.astype(int), axis=0)
        p_value = _permutation_test(people, n_alleles, n_shuffles, np.random.default_rng(seed))
        note = f"Some genotypes are expected in under {SPARSE} people, so prefer the p of {n_shuffles} permutations."
        return test._replace(permutation_p_value=p_value, note=note)
    return test._replace(note=f"Some phenotypes are expected in under {SPARSE} people, so this p is rough.")


def among_sure_calls(system: System, counts: Mapping[str, int], seed: int | None) -> HardyWeinberg:
    """The test of the people whose phenotype is one genotype."""
    sure = {name: own for name, own in system.phenotypes.items() if len(own) == 1 and counts.get(name)}
    if not sure:
        return HardyWeinberg(note="No Hardy-Weinberg test: no call is sure.")
    plain = System("codominant", system.alleles, sure)
    pairs = plain.pairs({name: counts[name] for name in sure})
    n = pairs.counts.sum()
    p = np.bincount([*pairs.first, *pairs.second], np.tile(pairs.counts, 2), len(system.alleles)) / (2 * n)
    test = hardy_weinberg(plain, pairs.counts, n * pairs.weights(p), p, np.zeros(len(p), bool), seed)
    return test._replace(note=f"The test is of the {n:,.0f} people whose calls are sure. {test.note or ''}".strip())


def _permutation_test(people: Array, n_alleles: int, n_shuffles: int, rng: np.random.Generator) -> float:
    """The share of random pairings of the same alleles that are no more probable (Guo & Thompson 1992)."""
    copies = np.tile(people.ravel().astype(np.int32), (n_shuffles + 1, 1))
    rng.permuted(copies[1:], axis=1, out=copies[1:])
    a, b = copies[:, ::2], copies[:, 1::2]
    genotypes = np.sort(np.minimum(a, b) * n_alleles + np.maximum(a, b), axis=1)
    begins = np.flatnonzero(np.diff(genotypes, axis=1, prepend=-1))
    log_factorials = np.bincount(
        begins // len(people), scipy.special.gammaln(np.diff(begins, append=genotypes.size) + 1)
    )
    log_chances = np.log(2) * (a != b).sum(1) - log_factorials
    return float((log_chances <= log_chances[0] + 1e-7).mean())

"""Slow, plain versions of the haplotype model, and data to try them on."""

from itertools import product

import numpy as np

from emstep.data.genotypes import ABSENT, Genotypes, Loci
from emstep.genetics.classes import HaplotypeData


def simulate(rng, n_people, sizes, n_haplotypes, missing=0.0, half_missing=0.0):
    """Calls (people x loci x 2, in true phase, -1 where missing), the haplotypes and their frequencies."""
    haplotypes = np.unique(rng.integers(sizes, size=(n_haplotypes, len(sizes))), axis=0)
    frequencies = rng.dirichlet(np.ones(len(haplotypes)))
    calls = haplotypes[rng.choice(len(haplotypes), (n_people, 2), p=frequencies)].transpose(0, 2, 1).copy()
    calls[1:][rng.random((n_people - 1, len(sizes))) < missing] = -1
    calls[1:][rng.random(calls[1:].shape) < half_missing] = -1
    return calls, haplotypes, frequencies


def genotypes(calls, phase_sets=None):
    alleles = [[str(allele) for allele in range(top + 1)] for top in calls.max((0, 2))]
    loci = Loci([f"L{i}" for i in range(len(alleles))], alleles)
    whole = Genotypes(loci, calls.transpose(1, 0, 2).astype(np.int16), None if phase_sets is None else phase_sets.T)
    return HaplotypeData(whole, list(map(str, range(len(calls)))))


def every_haplotype(calls):
    return np.array(list(product(*(range(top + 1) for top in calls.max((0, 2))))))


def fitting_pairs(person, haplotypes, phase_sets=None):
    """Haplotypes x haplotypes: whether the ordered pair fits this person's calls."""
    first, second = ((haplotypes == side) | (side < 0) for side in person.T)
    straight, haploid = first[:, None] & second, person[:, 1] == ABSENT
    fits = straight[..., haploid].all(2)
    sets = np.zeros(len(person), int) if phase_sets is None else phase_sets
    sets = np.where(sets == 0, -1 - np.arange(len(person)), sets)
    for number in np.unique(sets[~haploid]):
        block = straight[..., (sets == number) & ~haploid].all(2)
        fits &= block | block.T
    return fits


def all_fitting_pairs(calls, haplotypes, phase_sets=None):
    sets = [None] * len(calls) if phase_sets is None else phase_sets
    return np.array([fitting_pairs(person, haplotypes, own) for person, own in zip(calls, sets, strict=True)])


def as_arrays(frequencies):
    return np.array([name.split("~") for name in frequencies], int), np.array(list(frequencies.values()))


def log_likelihood(calls, frequencies, phase_sets=None):
    haplotypes, p = as_arrays(frequencies)
    if phase_sets is not None or (calls == ABSENT).any():
        return np.log(all_fitting_pairs(calls, haplotypes, phase_sets) @ p @ p).sum()
    total = 0.0
    for person in calls:
        possible = ((haplotypes[..., None] == person) | (person < 0)).any(2).all(1)
        total += np.log(p[possible] @ fitting_pairs(person, haplotypes[possible]) @ p[possible])
    return total


def plain_em(fits, p, n_steps):
    for _ in range(n_steps):
        slopes = (fits + fits.transpose(0, 2, 1)) @ p
        p = p * (slopes / (fits @ p @ p)[:, None]).sum(0) / (2 * len(fits))
    return p, np.log(fits @ p @ p).sum()

"""Calls that may be several genotypes: ambiguous typings and genotype likelihoods."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from emstep.data.genotypes import ABSENT, MISSING, Genotypes
from emstep.data.genotypes.genotypes import AlleleSet, Typing, genotype_alleles
from emstep.data.names import count_of, listing
from emstep.diagnostics import Diagnostic
from emstep.engine.values import Array

# A genotype this much less likely than a call's best is ruled out. Keeping it would triple the pairs of every sure
# call, for a share of the posterior that no frequency in a sample could make up.
LEAST_RATIO = 1e-7


class IndistinctAlleles(Diagnostic):
    """Alleles that occur only in lists were joined into one, or have no frequency."""


class Options(NamedTuple):
    """The disjoint ways to give the two chromosomes their alleles, for each uncertain call at a locus.

    A symbol is an allele's number, or -1 - r for the set of alleles in row r of `sets`. Row 0 is every allele, and row
    1 + x every allele but x.
    """

    of_class: Array  # int32: the number of each one's call, or -1 if it is plain. Empty if all are
    offsets: Array  # int64: call c has the options offsets[c]:offsets[c + 1]
    symbols: Array  # int32, options x 2. The two are the same or have no allele in common
    weights: Array  # float32: the likelihood of each
    sets: Array  # bool, rows x alleles

    def n_ways(self) -> Array:
        """For each call, the ordered pairs of symbols."""
        return np.add.reduceat(1 + (self.symbols[:, 0] != self.symbols[:, 1]), self.offsets[:-1])


@lru_cache(64)
def _no_options(n_alleles: int) -> Options:
    sets = ~np.eye(n_alleles + 1, n_alleles, -1, bool)
    return Options(np.zeros(0, np.int32), np.zeros(1, np.int64), np.zeros((0, 2), np.int32), np.zeros(0, "f4"), sets)


def locus_options(genotypes: Genotypes, locus: int, calls: Array) -> Options:
    """By person. Where there are likelihoods, `calls` become the likeliest genotypes."""
    plain = _no_options(len(genotypes.loci.alleles[locus]))
    if genotypes.typings and genotypes.typings[locus]:
        return _typing_options(genotypes.typings[locus], len(calls), plain)
    if genotypes.likelihoods and (likelihoods := genotypes.likelihoods[locus]) is not None:
        phased = np.zeros(len(calls), bool) if genotypes.phase_sets is None else genotypes.phase_sets[locus] > 0
        return _likelihood_options(likelihoods.T, calls, phased & (calls.min(1) >= 0), plain)
    return plain


def _likelihood_options(likelihoods: Array, calls: Array, as_called: Array, plain: Options) -> Options:
    """A phased call stays as it is, since its phase means nothing for another genotype."""
    lower, higher = genotype_alleles(plain.sets.shape[1])
    haploid = calls[:, 1] == ABSENT
    ratios = likelihoods * (likelihoods >= LEAST_RATIO) * ((lower == higher) | ~haploid[:, None])
    flat, best = likelihoods.min(1) == 1, ratios.argmax(1)
    likeliest = np.stack([lower[best], np.where(haploid, ABSENT, higher[best])], 1)
    calls[~as_called] = np.where(flat[:, None] & (len(lower) > 1), MISSING, likeliest)[~as_called]
    if not (uncertain := ~as_called & ~flat & (np.count_nonzero(ratios, axis=1) > 1)).any():
        return plain
    distinct, numbers = np.unique(ratios[uncertain], axis=0, return_inverse=True)
    of_class = np.full(len(calls), -1, np.int32)
    of_class[uncertain] = numbers.ravel()
    owners, genotypes = np.nonzero(distinct)
    symbols = np.stack([higher[genotypes], lower[genotypes]], 1).astype(np.int32)
    offsets = np.searchsorted(owners, np.arange(len(distinct) + 1))
    return Options(of_class, offsets, symbols, distinct[owners, genotypes], plain.sets)


def _typing_options(typings: dict[int, Typing], n_people: int, plain: Options) -> Options:
    n_alleles = plain.sets.shape[1]
    numbers = {typing: number for number, typing in enumerate(sorted(set(typings.values())))}
    of_class = np.full(n_people, -1, np.int32)
    of_class[list(typings)] = [numbers[typing] for typing in typings.values()]
    rows: dict[AlleleSet, int] = {}

    def symbol(alleles: AlleleSet) -> int:
        return alleles[0] if len(alleles) == 1 else -1 - rows.setdefault(alleles, len(plain.sets) + len(rows))

    options = [[(symbol(a), symbol(b)) for a, b in disjoint_pairs(typing, n_alleles)] for typing in numbers]
    symbols = np.array([option for own in options for option in own], np.int32)
    sets = np.vstack([plain.sets, _membership(list(rows), n_alleles)])
    offsets = np.cumsum([0, *map(len, options)], dtype=np.int64)
    return Options(of_class, offsets, symbols, np.ones(len(symbols), np.float32), sets)


def disjoint_pairs(typing: Typing, n_alleles: int) -> Iterator[tuple[AlleleSet, AlleleSet]]:
    """Pairs of sets that hold each genotype of the typing once, so that their probabilities add.

    Alleles that are in just the same lists form a part, and any two parts either fit the typing whole or not at all.
    """
    lists = {own: set(own or range(n_alleles)) for pair in typing for own in pair}
    places: dict[int, list[AlleleSet]] = {}
    for own, alleles in lists.items():
        for allele in alleles:
            places.setdefault(allele, []).append(own)
    parts: dict[tuple[AlleleSet, ...], list[int]] = {}
    for allele in sorted(places):
        parts.setdefault(tuple(places[allele]), []).append(allele)
    allowed = set(typing)
    for (in_a, a), (in_b, b) in combinations_with_replacement(parts.items(), 2):
        if any((x, y) in allowed for x in in_a for y in in_b):
            yield tuple(a), tuple(b)
        elif any((y, x) in allowed for x in in_a for y in in_b):
            yield tuple(b), tuple(a)


def without_indistinct_alleles(genotypes: Genotypes) -> tuple[Genotypes, list[Diagnostic]]:
    """The same maximum of the likelihood, with fewer alleles.

    If every list that has x also has y, moving x's frequency to y lowers nobody's likelihood, so x can go. If the
    converse holds too, no data tell them apart, and they become the one allele x/y.
    """
    if not genotypes.typings:
        return genotypes, []
    calls, alleles, typings = genotypes.calls.copy(), list(genotypes.loci.alleles), list(genotypes.typings)
    dropped, joined = [], []
    for locus, own in enumerate(genotypes.typings):
        if not own:
            continue
        names, lists = (
            alleles[locus],
            sorted({one for typing in own.values() for pair in typing for one in pair if one}),
        )
        sure = np.delete(calls[locus], list(own), 0)
        members = _membership(lists + [(allele,) for allele in np.unique(sure[sure >= 0]).tolist()], len(names))
        implies = members.T.astype(np.float32) @ ~members == 0
        same = implies & implies.T
        stays = ~(implies & ~same).any(1)
        leaders = np.flatnonzero(stays & (same.argmax(1) == np.arange(len(names))))
        numbers = np.where(stays, np.searchsorted(leaders, same.argmax(1)), MISSING)
        alleles[locus] = ["/".join(names[i] for i in np.flatnonzero(same[leader]).tolist()) for leader in leaders]
        dropped += [names[i] for i in np.flatnonzero(~stays).tolist()]
        joined += [name for name in alleles[locus] if "/" in name]
        shorter = {(): ()} | {one: tuple(sorted(set(numbers[list(one)].tolist()) - {MISSING})) for one in lists}
        calls[locus], typings[locus] = np.where(calls[locus] < 0, calls[locus], numbers[calls[locus]]), {}
        for person, typing in own.items():
            pairs = [(shorter[a], shorter[b]) for a, b in typing if (shorter[a] or not a) and (shorter[b] or not b)]
            if len({frozenset(pair) for pair in pairs}) == 1:
                calls[locus, person] = [one[0] if len(one) == 1 else MISSING for one in pairs[0]]
                if max(map(len, pairs[0])) < 2:
                    continue
            typings[locus][person] = tuple(dict.fromkeys(pairs))
    notes = []
    if dropped:
        others = f"{count_of(len(dropped), 'allele')} ({listing(dropped, 3)})"
        notes.append(f"The likeliest frequency is 0 for {others} listed only beside one with more support.")
    if joined:
        notes.append(f"Alleles that are always listed together are given one frequency: {listing(joined, 3)}.")
    reduced = replace(genotypes, loci=replace(genotypes.loci, alleles=alleles), calls=calls, typings=typings)
    return reduced, list(map(IndistinctAlleles, notes))


def _membership(sets: list[AlleleSet], n_alleles: int) -> Array:
    members = np.zeros((len(sets), n_alleles), bool)
    for row, alleles in zip(members, sets, strict=True):
        row[list(alleles)] = True
    return members

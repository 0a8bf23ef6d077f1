"""Kernels that lengthen every candidate pair of haplotypes by one locus.

A node grows by a *symbol*: an allele, or a set of them such as `ANY` (see `Options`). A haplotype that grows by an
allele is a haplotype again; everything else is a group. The new nodes are linked in a list under each parent:
`newest[parent]` is a row of `children`, whose `OLDER` column leads to the next.
"""

from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.genetics.ambiguity import Options
from emstep.genetics.model import Groups, Pairs
from emstep.kernels.jit import helper, kernel

ANY = -1  # a missing allele in a call has this number too
HAPLOID = -2  # in place of the second allele of a call
PARENT, SYMBOL, OLDER = range(3)
LEADING_MEMBERS = 32  # only these of a group give rise to new haplotypes; more would multiply with each missing call
AS_WRITTEN, SWAPPED = 1, 2  # a pair's orientation to a phase set, two bits per slot; 0 while either would do
LEAST_WEIGHT = 1e-36  # of a pair, so that a product of many likelihoods stays a normal float32 number
wide: Any = np.int64  # one integer type throughout, so that `_child` is compiled once


@helper
def _child(newest: Array, children: Array, size: int, parent: int, symbol: int) -> tuple[int, int]:
    """The row for this parent and symbol, added if need be, and the rows now in use."""
    row = wide(newest[parent])
    while row >= 0 and children[row, SYMBOL] != symbol:
        row = wide(children[row, OLDER])
    if row >= 0:
        return row, size
    children[size, PARENT], children[size, SYMBOL], children[size, OLDER] = parent, symbol, newest[parent]
    newest[parent] = size
    return size, size + 1


@kernel
def grow_pairs(
    old: Pairs,
    old_orientations: Array,
    locus: tuple[Array, Array, Array, Options],
    new: Pairs,
    orientations: Array,
    tree: tuple[Array, Array],
) -> int:
    """Fill `new` and `orientations` with every way to give each pair its class's call. Returns the number of children.

    The ways are disjoint, so their probabilities add: x/? is x/x, x/not-x or not-x/x.
    """
    (calls, slots, ordered, (of_class, listed, symbols, likelihoods, _)), (newest, children) = locus, tree
    _, old_offsets, old_first, old_second, old_ways = old
    _, offsets, first, second, ways = new
    size, end = wide(0), 0
    for j in range(len(calls)):
        a, b, slot = wide(calls[j, 0]), wide(calls[j, 1]), wide(slots[j])
        call, shift = of_class[j] if len(of_class) else -1, 2 * abs(slot)
        half_missing = min(a, b) == ANY and a != b
        for pair in range(old_offsets[j], old_offsets[j + 1]):
            g, h = wide(old_first[pair]), wide(old_second[pair])
            mirrored = g != h and not ordered[j]
            state = wide(old_orientations[pair])
            if slot <= 0:
                state &= ~(3 << shift)
            orientation = (state >> shift) & 3
            begin, stop = (listed[call], listed[call + 1]) if call >= 0 else (0, 1 + (half_missing and not orientation))
            for option in range(begin, stop):
                s, t, weight = a, b, old_ways[pair] * (0.5 if mirrored else 1.0)
                if call >= 0:
                    s, t = wide(symbols[option, 0]), wide(symbols[option, 1])
                    weight = max(weight * likelihoods[option], LEAST_WEIGHT)
                elif stop == 2 and option == 0:
                    s = t = max(a, b)
                elif stop == 2:
                    s, t = a if a >= 0 else -2 - b, b if b >= 0 else -2 - a
                if b == HAPLOID or s == t:
                    t, lowest, highest = ANY if b == HAPLOID else t, 0, 0
                elif orientation:
                    lowest = highest = orientation
                else:
                    lowest, highest = AS_WRITTEN, AS_WRITTEN if g == h and not ordered[j] else SWAPPED
                for way in range(lowest, highest + 1):
                    x, size = _child(newest, children, size, g, t if way == SWAPPED else s)
                    y, size = _child(newest, children, size, h, s if way == SWAPPED else t)
                    first[end], second[end] = x, y
                    ways[end] = weight if x == y or ordered[j] else 2 * weight
                    orientations[end] = state | (way << shift)
                    end += 1
        offsets[j + 1] = end
    return size


@kernel
def add_haplotypes(
    tree: tuple[Array, Array], size: int, groups: Groups, sets: Array, guesses: Array, wanted: Array
) -> int:
    """Add the haplotypes that the new groups need, and those in `wanted` (rows of haplotype, allele).

    An ambiguous call adds each allele that it lists. A missing one adds only the haplotype's likeliest allele: one that
    nobody's call asks for can raise the likelihood no more. `wanted[:, 0]` becomes the rows of the children.
    """
    (newest, children), (offsets, members) = tree, groups
    n_haplotypes, n_alleles = len(guesses), sets.shape[1]
    for row in range(size):
        parent, symbol = wide(children[row, PARENT]), wide(children[row, SYMBOL])
        group, is_list = parent - n_haplotypes, -1 - symbol > n_alleles
        if symbol == ANY or is_list or (symbol >= 0 and group >= 0):
            begin, end = (offsets[group], offsets[group + 1]) if group >= 0 else (0, 1)
            for entry in range(begin, min(end, begin + LEADING_MEMBERS)):
                member = wide(members[entry]) if group >= 0 else parent
                only = symbol if symbol >= 0 else guesses[member]
                for allele in range(n_alleles) if is_list else range(only, only + 1):
                    if not is_list or sets[-1 - symbol, allele]:
                        _, size = _child(newest, children, size, member, allele)
    for i in range(len(wanted)):
        row, size = _child(newest, children, size, wanted[i, 0], wanted[i, 1])
        wanted[i, 0] = row
    return size


@kernel
def fill_groups(tree: tuple[Array, Array], old: Groups, sets: Array, rows: Array, new: Groups) -> int:
    """List, as far as there is room, the children that belong to each group in `rows`. Returns the room needed."""
    (newest, children), (old_offsets, old_members), (offsets, members) = tree, old, new
    n_haplotypes = len(newest) - len(old_offsets) + 1
    size = 0
    for i in range(len(rows)):
        parent, symbol = wide(children[rows[i], PARENT]), children[rows[i], SYMBOL]
        group = parent - n_haplotypes
        begin, end = (old_offsets[group], old_offsets[group + 1]) if group >= 0 else (0, 1)
        for entry in range(begin, end):
            row = newest[wide(old_members[entry]) if group >= 0 else parent]
            while row >= 0:
                allele = children[row, SYMBOL]
                if allele >= 0 and (allele == symbol or (symbol < 0 and sets[-1 - symbol, allele])):
                    if size < len(members):
                        members[size] = row
                    size += 1
                row = children[row, OLDER]
        offsets[i + 1] = size
    return size


@kernel
def choose_pairs(weights: Array, offsets: Array, ratio: float, beam: int, kept: Array) -> None:
    """Mark each class's best pair and, up to `beam` in all, those that weigh over `ratio` times as much."""
    for j in range(len(offsets) - 1):
        begin, end = offsets[j], offsets[j + 1]
        best = begin
        for pair in range(begin, end):
            if weights[pair] > weights[best]:
                best = pair
        cut = low = ratio * weights[best]
        high = weights[best]
        for step in range(12 if end - begin > beam else 0):  # bisect for the lowest cut that leaves few enough
            above = 0
            for pair in range(begin, end):
                above += weights[pair] > cut
            if above > beam:
                low = cut
            else:
                high = cut
                if step == 0 or above == beam:
                    break
            cut = high if step == 11 else np.sqrt(low) * np.sqrt(high)
        for pair in range(begin, end):
            kept[pair] = weights[pair] > cut
        kept[best] = True

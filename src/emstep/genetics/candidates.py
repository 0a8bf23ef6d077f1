"""The pairs of haplotypes that each genotype may be, over the loci added so far."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emstep.data.genotypes import MISSING
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics import extension
from emstep.genetics.classes import Classes
from emstep.genetics.extension import ANY, LEADING_MEMBERS, PARENT, SYMBOL
from emstep.genetics.model import VANISHED, GeneCounting, Groups, Pairs

MOST_PAIRS = 50_000_000  # about 2 GB while a locus is added


def check_size(n_pairs: float, n_loci: int) -> None:
    if n_pairs > MOST_PAIRS:
        raise InputError(
            f"{n_loci} loci need {n_pairs:,.0f} compatible pairs of haplotypes, over the limit of "
            f"{MOST_PAIRS:,}; use fewer loci or fewer people, or leave out the loci with most calls in doubt"
        )


@dataclass(frozen=True)
class Candidates:
    pairs: Pairs
    orientations: Array
    """For each pair, its orientation to its class's phase sets."""
    groups: Groups
    lineage: tuple[tuple[Array, Array], ...]
    """For each locus, every haplotype's parent at the locus before, and its allele."""
    weights: Array
    """A rough frequency for each haplotype."""
    followed: Array
    """The haplotypes that begin those the caller asked to keep in play."""

    @classmethod
    def before_any_locus(cls, classes: Classes, n_followed: int) -> Self:
        n = len(classes.counts)
        nodes, root = np.zeros(n, np.uint32), np.zeros(1, np.int32)
        pairs = Pairs(classes.counts, np.arange(n + 1), nodes, nodes, np.ones(n, np.float32))
        return cls(pairs, nodes, Groups(), ((root, root),), np.ones(1), np.zeros(n_followed, np.int64))

    def size(self) -> int:
        return len(self.pairs.first) + len(self.groups.members)

    def model(self, fixed: Array | None = None) -> GeneCounting:
        return GeneCounting(len(self.weights), self.groups, fixed, self.pairs.counts.sum())

    def spelled(self, haplotypes: Array) -> Array:
        """The alleles of these haplotypes, a row each."""
        rows = np.empty((len(self.lineage) - 1, len(haplotypes)), np.int16)
        for row, (parents, alleles) in zip(rows[::-1], self.lineage[:0:-1], strict=True):
            row[:], haplotypes = alleles[haplotypes], parents[haplotypes]
        return rows.T

    def ranked_groups(self) -> Groups:
        """The groups with their likeliest members first, where the order matters."""
        offsets, members = self.groups
        if len(members) <= LEADING_MEMBERS or np.diff(offsets).max() <= LEADING_MEMBERS:
            return self.groups
        return Groups(offsets, members[np.lexsort((-self.weights[members], self.groups.owners()))])

    def extended(self, classes: Classes, transitions: Array, followed_alleles: Array) -> Self:
        """With the next locus. `transitions[a, b]` is a rough chance that allele b follows allele a."""
        locus, n_haplotypes = len(self.lineage) - 1, len(self.weights)
        calls, old, groups = classes.calls[locus], self.pairs, self.ranked_groups()
        (a, b), options = calls.T, classes.options[locus]
        factors = 1 + (a != b) + ((a == MISSING) != (b == MISSING))
        if len(options.of_class):
            factors = np.where(options.of_class < 0, factors, options.n_ways()[options.of_class])
        room = int((old.offsets[1:] - old.offsets[:-1]) @ factors)
        check_size(room, locus + 1)
        first, second, orientations = np.empty((3, room), np.uint32)
        new = Pairs(old.counts, np.zeros_like(old.offsets), first, second, np.empty(room, np.float32))
        spare = n_haplotypes + len(self.followed)
        children = np.empty((2 * room + spare, 3), np.int32)
        tree = np.full(n_haplotypes + len(groups.offsets) - 1, -1, np.int32), children
        size = extension.grow_pairs(
            old, self.orientations, (calls, classes.slots[locus], classes.ordered, options), new, orientations, tree
        )
        if len(groups.members) or len(options.sets) > 1 + options.sets.shape[1]:
            n_leading = np.append(np.ones(n_haplotypes, int), np.minimum(np.diff(groups.offsets), LEADING_MEMBERS))
            n_alleles = options.sets.sum(1)
            n_alleles[: 1 + options.sets.shape[1]] = 1  # a missing allele adds one haplotype
            n_added = n_leading[children[:size, PARENT]] @ n_alleles[np.maximum(-1 - children[:size, SYMBOL], 0)]
            check_size(n_added, locus + 1)
            children = np.concatenate([children[:size], np.empty((n_added + spare, 3), np.int32)])
            tree = tree[0], children

        latest = self.lineage[-1][1]
        wanted = np.stack([self.followed, followed_alleles], 1)
        size = extension.add_haplotypes(tree, size, groups, options.sets, transitions.argmax(1)[latest], wanted)
        parents, alleles = children[:size, PARENT], children[:size, SYMBOL]
        end = new.offsets[-1]
        first, second, followed = first[:end], second[:end], wanted[:, 0]
        if len(groups.offsets) > 1 or alleles.min() <= ANY:  # number the haplotypes before the groups
            is_haplotype = (parents < n_haplotypes) & (alleles > ANY)
            offsets, members = _filled_groups(tree, groups, options.sets, np.flatnonzero(~is_haplotype), locus + 1)
            before = np.cumsum(is_haplotype)
            numbers = np.where(is_haplotype, before - 1, before[-1] + np.arange(size) - before).astype(np.uint32)
            first, second, followed = numbers[first], numbers[second], numbers[followed].astype(np.int64)
            groups, parents, alleles = Groups(offsets, numbers[members]), parents[is_haplotype], alleles[is_haplotype]
        weights = np.maximum(self.weights[parents] * transitions[latest[parents], alleles], VANISHED)
        pairs = Pairs(old.counts, new.offsets, first, second, new.ways[:end])
        lineage = (*self.lineage, (parents.copy(), alleles.astype(np.int16)))
        return type(self)(pairs, orientations[:end], groups, lineage, weights / weights.sum(), followed)

    def pruned(self, weights: Array, ratio: float, beam: int, least: float) -> Self:
        """With each class's likeliest pairs under `weights` (see `choose_pairs`), and the haplotypes that they use.

        A haplotype used only through groups must weigh over `least`, or be the heaviest in one of them.
        """
        old, n_haplotypes = self.pairs, len(weights)
        nodes = self.groups.nodes(weights)
        kept = np.empty(len(old.first), bool)
        extension.choose_pairs(old.weights(nodes), old.offsets, ratio, beam, kept)
        kept = np.flatnonzero(kept)
        first, second = old.first[kept], old.second[kept]
        used = np.zeros(len(nodes), bool)
        used[first] = used[second] = used[self.followed] = True
        offsets, members = self.groups
        if len(offsets) > 1:
            in_use = np.repeat(used[n_haplotypes:], np.diff(offsets))
            heaviest = np.empty(len(members), bool)
            extension.choose_pairs(weights[members], np.unique(offsets), 1.0, len(members), heaviest)
            used[members[in_use & (heaviest | (weights[members] > least))]] = True
            entries = np.flatnonzero(in_use & used[members])
            offsets, members = np.searchsorted(entries, offsets[np.append(True, used[n_haplotypes:])]), members[entries]
        numbers = np.cumsum(used, dtype=np.uint32) - np.uint32(1)
        survivors = np.flatnonzero(used[:n_haplotypes])
        parents, alleles = self.lineage[-1]
        return replace(
            self,
            pairs=Pairs(
                old.counts, np.searchsorted(kept, old.offsets), numbers[first], numbers[second], old.ways[kept]
            ),
            orientations=self.orientations[kept],
            groups=Groups(offsets, numbers[members]),
            lineage=(*self.lineage[:-1], (parents[survivors], alleles[survivors])),
            weights=weights[survivors],
            followed=numbers[self.followed].astype(np.int64),
        )


def _filled_groups(tree: tuple[Array, Array], old: Groups, sets: Array, rows: Array, n_loci: int) -> Groups:
    groups = Groups(np.zeros(len(rows) + 1, np.int64), np.empty(2 * len(old.members) + 4 * len(rows), np.uint32))
    size = extension.fill_groups(tree, old, sets, rows, groups)
    if size > len(groups.members):
        check_size(size, n_loci)
        groups = groups._replace(members=np.empty(size, np.uint32))
        extension.fill_groups(tree, old, sets, rows, groups)
    return groups._replace(members=groups.members[:size])

"""Starting parameters for the components of any family, from partitions of the rows and from earlier fits."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from emstep.data.blocks import Block, encode_block
from emstep.data.dataset import Dataset
from emstep.engine.values import Array, apart, join
from emstep.families import Family
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import column_totals, from_tiles, to_tiles
from emstep.latent.partitions import AT_ONCE, Partitioner
from emstep.latent.posterior import normalise, responsibilities

MEMBERSHIPS_AT_ONCE = 1 << 17  # starts x k x rows in one M-step: more leave the cache, fewer cost more Python

# Revisions come in rounds of eight. Most split a component, and the others are these.
N_REVISIONS = 8
ON_HALF = 2, 4  # a fit to half of the rows, since with few rows a component overfits its own and keeps them
ON_OUTLIERS = 3, 7

Start = tuple[Array, Any]
"""The components' shares of the rows, and their parameters."""


class Starter:
    """Makes starts from rows that are few enough to be handled as one block."""

    def __init__(
        self,
        family: Family,
        values: Array,
        weights: Array | None,
        k: int,
        rng: np.random.Generator,
        block: Block | None = None,
    ) -> None:
        self.family, self.values, self.k, self.rng = family.grouped(k), values, k, rng
        self.weights = np.ones(len(values)) if weights is None else weights
        self.block = block or encode_block(family, Dataset(values, weights))
        self._ones = np.ones(self.block.weights.shape)
        # A little of every row in every component: EM never leaves a zero probability or a singular covariance.
        self._blend = (1.0 if family.discrete else 1e-3) / len(values)

    def under(self, family: Family) -> "Starter":
        """For a `grouped` family that differs in k or covariance form only. The rows are embedded once for all."""
        other = copy(self)
        other.family, other.k, other.partitioner = family, family.k, self.partitioner
        return other

    @property
    def _most_at_once(self) -> int:
        return max(1, MEMBERSHIPS_AT_ONCE // (self.k * len(self.values)))

    @property
    def pooled(self) -> Any:
        return self.family.pooled(self.k)

    @cached_property
    def partitioner(self) -> Partitioner:
        return Partitioner(self.family.embed(self.values), self.weights, self.rng)

    def starts(self, kind: str = "mixed", at_once: int = AT_ONCE) -> Iterator[Start]:
        """Without end, unless k is 1. Equal partitions give the very same start, which a race climbs once."""
        if self.k == 1:
            return iter([self.from_labels(np.zeros(len(self.values), np.intp))])
        return self._from_partitions(self.partitioner.batches(self.k, kind, min(at_once, self._most_at_once)))

    def _from_partitions(self, batches: Iterator[Array]) -> Iterator[Start]:
        known: dict[int, Start] = {}
        for labels in batches:
            keys = [hash(own.tobytes()) for own in labels]
            if new := {key: place for place, key in enumerate(keys) if key not in known}:
                known.update(zip(new, self.from_tiles(self.indicators(labels[list(new.values())])), strict=True))
            yield from (known[key] for key in keys)

    def indicators(self, labels: Array) -> Array:
        """Tiles of memberships from (starts, rows) labels."""
        tiles = to_tiles(labels.T)[:, :, None] == np.arange(self.k, dtype=float)[:, None]
        return tiles.reshape(len(tiles), -1, WIDTH).astype(float)

    def from_labels(self, labels: Array) -> Start:
        return self.from_tiles(self.indicators(labels[None]))[0]

    def from_memberships(self, memberships: Array) -> Start:
        return self.from_many([memberships])[0]

    def from_many(self, memberships: Sequence[Array]) -> list[Start]:
        """A start from each (rows, k) array of memberships, by one M-step if the family takes batches."""
        return self.from_tiles(to_tiles(np.concatenate(memberships, axis=1, dtype=float)))

    def from_tiles(self, memberships: Array, family: Family | None = None) -> list[Start]:
        """The same for (groups, starts x k, 8) tiles, which are overwritten. `family` may have other forms."""
        k, n_starts = self.k, memberships.shape[1] // self.k
        if n_starts > 1 and not self.family.batched:
            return [self.from_tiles(own.copy())[0] for own in np.split(memberships, n_starts, axis=1)]
        memberships += self._blend
        memberships *= self.block.weights
        counts = column_totals(memberships).reshape(n_starts, k)
        components = (family or self.family).from_responsibilities(self.block.cells, memberships, self.rng)
        return list(zip(counts / counts.sum(1, keepdims=True), apart(components, n_starts), strict=True))

    def memberships(self, shares: Array, components: Any) -> tuple[Array, Array]:
        """The (rows, components) responsibilities under given parameters, and each row's log-likelihood."""
        tiles, _ = self.family.evaluate(self.family.prepare(components), self.block.cells)
        _, by_row = normalise(tiles, np.log(np.maximum(shares, 1e-300)), self._ones)
        return from_tiles(tiles, len(self.values)), by_row.ravel()[: len(self.values)]

    def membership_tiles(self, fits: Sequence[Start]) -> tuple[Array, Array]:
        """The same for several fits, as (groups, fits, k, 8) tiles, with the rows' log-likelihoods under the first."""
        family, log_shares = self.family, np.log(np.maximum(np.concatenate([fit[0] for fit in fits]), 1e-300))
        batches = [join([fit[1] for fit in fits])] if family.batched else [fit[1] for fit in fits]
        tiles = np.concatenate([family.evaluate(family.prepare(own), self.block.cells)[0] for own in batches], axis=1)
        by_row = normalise(tiles[:, : self.k].copy(), log_shares[: self.k], self._ones)[1]
        responsibilities(tiles, log_shares, self._ones, self.k)
        return tiles.reshape(len(tiles), len(fits), self.k, WIDTH), by_row

    def revisions(self, shares: Array, components: Any, n_moves: int) -> Iterator[Start]:
        """Merge two components and split another (Ueda et al. 2000), which escapes optima that restarts repeat."""
        return chain.from_iterable(map(self.from_tiles, self.revised(shares, components, n_moves) if n_moves else ()))

    def revised(self, shares: Array, components: Any, n_moves: int) -> Iterator[Array]:
        """The memberships behind `revisions`, as (groups, moves x k, 8) tiles of some moves at a time."""
        log_densities, _ = self.family.evaluate(self.family.prepare(components), self.block.cells)
        log_shares, memberships = np.log(np.maximum(shares, 1e-300)), log_densities.copy()
        by_row = normalise(memberships, log_shares, self._ones)[1]
        dispensable, divisible = self._ranked(memberships, by_row)
        for first in range(0, n_moves, self._most_at_once):
            moves = [move % N_REVISIONS for move in range(first, min(first + self._most_at_once, n_moves))]
            ranks = self.rng.geometric(1 / (1 + np.array(moves) / 3), (2, len(moves))).tolist()
            removed = [dispensable[min(rank, self.k) - 1] for rank in ranks[0]]
            remaining = np.tile(log_shares, (len(moves), 1))
            for place, move in enumerate(moves):
                remaining[place, removed[place]] -= 0 if move in ON_HALF else np.inf
            tiles = np.tile(log_densities, (1, len(moves), 1))
            responsibilities(tiles, remaining.ravel(), self._ones, self.k)
            splits = []
            for place, move in enumerate(moves):
                top = place * self.k
                if move in ON_HALF:
                    tiles[:, top : top + self.k] *= self.rng.random(self._ones.shape) < 0.5
                elif move in ON_OUTLIERS:
                    self._seed_outliers(tiles[:, top : top + self.k], by_row, removed[place])
                else:
                    candidates = [each for each in divisible if each != removed[place]]
                    splits.append((top + candidates[min(ranks[1][place], self.k - 1) - 1], top + removed[place]))
            if splits:
                self._split(tiles, *np.array(splits).T)
            yield tiles

    def _ranked(self, memberships: Array, by_row: Array) -> tuple[list[int], list[int]]:
        """The components by how worth merging they are, as they share rows; and splitting, as they fit many badly."""
        weighted = memberships * self.block.weights
        counts, overlaps = column_totals(weighted) + 1e-300, column_totals(weighted * (1 - memberships))
        misfit = np.log(counts) - column_totals(weighted * np.maximum(by_row, -1e100)) / counts
        sharing = overlaps / counts + 1e-3 * self.rng.random(self.k) + 1e-2 / counts
        return (-sharing).argsort().tolist(), (-misfit).argsort().tolist()

    def grown(self, memberships: Array, by_row: Array) -> tuple[Array, Array]:
        """Two ways to k components from (groups, fits, k - 1, 8) memberships, as (groups, fits, k, 8) tiles.

        Each fit has a component split. The first, whose rows have the log-likelihoods `by_row`, also gets one added
        where it fits badly.
        """
        (n_groups, n_fits), k = memberships.shape[:2], self.k
        tiles = np.zeros((n_groups, n_fits, k, WIDTH))
        tiles[:, :, :-1] = memberships
        added, flat, tops = tiles[:, :1].copy(), tiles.reshape(n_groups, -1, WIDTH), k * np.arange(n_fits)
        ends = column_totals(flat * self.block.weights).reshape(n_fits, k).cumsum(1)
        self._split(flat, tops + (ends < self.rng.random((n_fits, 1)) * ends[:, -1:]).sum(1), tops + k - 1)
        self._seed_outliers(added[:, 0], by_row, k - 1)
        return tiles, added

    def _seed_outliers(self, memberships: Array, by_row: Array, vacant: int) -> None:
        """The vacant component takes badly explained rows that lie close together."""
        n_features, n_rows = self.partitioner.plain.shape
        size = min(2 * n_features + 4, n_rows // 2)
        n_worst = min(max(2 * size, n_rows // 20, 1), n_rows)
        worst = by_row.ravel()[:n_rows].argpartition(n_worst - 1)[:n_worst]
        points = self.partitioner.plain.T[worst]
        gaps = points - points[(n_worst * self.rng.random((5, 1))).astype(int)]
        distances = np.einsum("crj,crj->cr", gaps, gaps)
        groups, places = np.divmod(
            worst[distances[np.sort(distances)[:, :size].sum(1).argmin()].argsort()[:size]], WIDTH
        )
        memberships[groups, :, places] = np.arange(self.k) == vacant

    def _split(self, memberships: Array, divided: Array, vacant: Array) -> None:
        """Share each of the `divided` columns of these tiles with one of the `vacant` ones, which are empty."""
        whole = memberships.take(divided, axis=1)
        half = whole * to_tiles(self.partitioner.many_halves(whole * self.block.weights).T)
        memberships[:, divided], memberships[:, vacant] = half, whole - half

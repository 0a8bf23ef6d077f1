"""Starting parameters for the components of any family, from partitions of the rows and from earlier fits."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from emstep.data.blocks import Block, encode_block
from emstep.data.dataset import Dataset
from emstep.engine.values import Array, apart
from emstep.families import Family
from emstep.kernels.tiles import column_totals, from_tiles, to_tiles
from emstep.latent.partitions import Partitioner
from emstep.latent.posterior import normalise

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
        self.pooled = family.pooled(k)
        # A little of every row in every component: EM never leaves a zero probability or a singular covariance.
        self._blend = (1.0 if family.discrete else 1e-3) / len(values)

    @cached_property
    def partitioner(self) -> Partitioner:
        return Partitioner(self.family.embed(self.values), self.weights, self.rng)

    def starts(self, kind: str = "mixed") -> Iterator[Start]:
        if self.k == 1:
            return iter([self.from_labels(np.zeros(len(self.values), np.intp))])
        return map(self.from_labels, self.partitioner.partitions(self.k, kind))

    def from_labels(self, labels: Array) -> Start:
        return self.from_memberships(labels[:, None] == np.arange(self.k))

    def from_memberships(self, memberships: Array) -> Start:
        return self.from_many([memberships])[0]

    def from_many(self, memberships: Sequence[Array]) -> list[Start]:
        """A start from each (rows, k) array of memberships, by one M-step if the family takes batches."""
        return self.from_tiles(to_tiles(np.concatenate(memberships, axis=1, dtype=float)))

    def from_tiles(self, memberships: Array) -> list[Start]:
        """The same for (groups, starts x k, 8) tiles, which are overwritten."""
        k, n_starts = self.k, memberships.shape[1] // self.k
        if n_starts > 1 and not self.family.batched:
            return [self.from_tiles(own.copy())[0] for own in np.split(memberships, n_starts, axis=1)]
        memberships += self._blend
        memberships *= self.block.weights
        counts = column_totals(memberships).reshape(n_starts, k)
        components = self.family.from_responsibilities(self.block.cells, memberships, self.rng)
        return list(zip(counts / counts.sum(1, keepdims=True), apart(components, n_starts), strict=True))

    def memberships(self, shares: Array, components: Any) -> tuple[Array, Array]:
        """The (rows, components) responsibilities under given parameters, and each row's log-likelihood."""
        tiles, _ = self.family.evaluate(self.family.prepare(components), self.block.cells)
        _, by_row = normalise(tiles, np.log(np.maximum(shares, 1e-300)), np.ones_like(self.block.weights))
        return from_tiles(tiles, len(self.values)), by_row.ravel()[: len(self.values)]

    def revisions(self, shares: Array, components: Any, n_moves: int) -> Iterator[Start]:
        """Merge two components and split another (Ueda et al. 2000), which escapes optima that restarts repeat."""
        memberships, by_row = self.memberships(shares, components)
        weighted = memberships * self.weights[:, None]
        counts, overlaps = weighted.sum(0) + 1e-300, weighted.T @ memberships
        np.fill_diagonal(overlaps, 0)
        # Components that share rows are worth merging, and large ones that fit their rows badly are worth splitting.
        dispensable = np.argsort(-overlaps.sum(1) / counts - 1e-3 * self.rng.random(self.k) - 1e-2 / counts)
        misfit = np.log(counts) - np.nan_to_num(by_row, neginf=-1e3) @ weighted / counts
        divisible = np.argsort(-misfit)
        for move in range(n_moves):
            if move in (2, 4):
                yield self._refitted_on_half(memberships)
                continue
            removed = dispensable[min(self.rng.geometric(1 / (1 + move / 3)), self.k) - 1]
            remaining = np.where(np.arange(self.k) == removed, 0, shares)
            revised, _ = self.memberships(remaining, components)
            if move % 4 == 3:
                yield self.from_memberships(self._seed_outliers(revised, by_row, removed))
                continue
            candidates = divisible[divisible != removed]
            divided = candidates[min(self.rng.geometric(1 / (1 + move / 3)), self.k - 1) - 1]
            yield self.from_memberships(self._split(revised, divided, removed))

    def _refitted_on_half(self, memberships: Array) -> Start:
        """With few rows per parameter, a component overfits its rows and keeps them. A fit to half frees the rest."""
        kept = self.rng.random(len(memberships)) < 0.5
        return self.from_memberships(memberships * kept[:, None])

    def grown(self, memberships: Array, by_row: Array) -> list[Array]:
        """Two ways from the memberships of k - 1 components to k: split one, or add one where the fit is poor."""
        counts = self.weights @ memberships
        divided = self.rng.choice(self.k - 1, p=counts / counts.sum())
        widened = np.column_stack([memberships, np.zeros(len(memberships))])
        return [self._split(widened.copy(), divided, self.k - 1), self._seed_outliers(widened, by_row, self.k - 1)]

    def _seed_outliers(self, memberships: Array, by_row: Array, vacant: int) -> Array:
        """The vacant component takes badly explained rows that lie close together."""
        points = self.partitioner.plain
        size = min(2 * len(points) + 4, len(by_row) // 2)
        worst = np.argsort(by_row)[: max(2 * size, len(by_row) // 20)]
        centres = self.rng.choice(worst, 5)
        distances = np.array([((points[:, worst] - points[:, [centre]]) ** 2).sum(0) for centre in centres])
        nearest = worst[distances[np.sort(distances)[:, :size].sum(1).argmin()].argsort()[:size]]
        memberships[nearest] = np.arange(self.k) == vacant
        return memberships

    def _split(self, memberships: Array, divided: int, vacant: int) -> Array:
        whole = memberships[:, divided] + memberships[:, vacant]
        half = self.partitioner.halves(whole * self.weights)
        memberships[:, divided], memberships[:, vacant] = whole * half, whole * (1 - half)
        return memberships

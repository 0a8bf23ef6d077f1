"""Starting parameters for the components of any family, from partitions of the rows and from earlier fits."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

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

# The kinds of revision, in the order in which they are taken. Each beats a race's leader several times as often, per
# E-step, as a fresh start does.
SPLIT = 0  # merge two components and split another (Ueda et al. 2000)
OUTLIERS = 1  # move a component to rows that are badly explained
FEW = 2  # fit each to a few of its rows: a component overfits its own rows and keeps them, and this frees the rest
HALF = 3  # the same with half of them
REDRAW = 4  # draw the labels from a tempered posterior, as stochastic EM does (Celeux & Diebolt 1985)
ANY_ROWS = 5  # move a component to the rows around a random one
REVISIONS = SPLIT, OUTLIERS, SPLIT, FEW, SPLIT, REDRAW, FEW, HALF
NARROW_REVISIONS = SPLIT, OUTLIERS, SPLIT, ANY_ROWS, SPLIT, OUTLIERS, ANY_ROWS, FEW
NARROW = 2  # features; with so few, no component overfits its rows

Start = tuple[Array, Any]
"""The components' shares of the rows, and their parameters."""


class Ranked(NamedTuple):
    dispensable: list[int]
    """The components, first those that share most of their rows."""
    divisible: list[int]
    """First the large ones that fit their rows badly."""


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
        """Starts near a fit, which escape the optima that fresh starts keep finding."""
        return chain.from_iterable(map(self.from_tiles, self.revised(shares, components, n_moves) if n_moves else ()))

    def revised(self, shares: Array, components: Any, n_moves: int) -> Iterator[Array]:
        """The memberships behind `revisions`, as (groups, moves x k, 8) tiles of some moves at a time."""
        joint, _ = self.family.evaluate(self.family.prepare(components), self.block.cells)
        joint += np.log(np.maximum(shares, 1e-300))[:, None]
        by_row = normalise(memberships := joint.copy(), np.zeros(self.k), self._ones)[1]
        ranked = self._ranked(memberships, by_row)
        for first in range(0, n_moves, self._most_at_once):
            moves = range(first, min(first + self._most_at_once, n_moves))
            yield self._revised(joint, by_row, shares, ranked, moves)

    def _revised(self, joint: Array, by_row: Array, shares: Array, ranked: Ranked, moves: range) -> Array:
        """The memberships of each move, from the fit's `joint` log densities. Later moves choose more at random."""
        k, rng, (n_features, n_rows) = self.k, self.rng, self.partitioner.plain.shape
        kinds = [(REVISIONS if n_features > NARROW else NARROW_REVISIONS)[move % len(REVISIONS)] for move in moves]
        ranks = rng.geometric([1 / (1 + move % len(REVISIONS) / 2) for move in moves], (2, len(moves))).tolist()
        removed = [ranked.dispensable[min(rank, k) - 1] for rank in ranks[0]]
        tiles, log_weights, splits = np.concatenate([joint] * len(moves), axis=1), np.zeros(len(moves) * k), []
        for place, kind in enumerate(kinds):
            if kind in (SPLIT, OUTLIERS, ANY_ROWS):
                log_weights[place * k + removed[place]] = -np.inf
            elif kind == REDRAW:  # the largest of these is a draw, and the factor makes it certain
                temperature = 1 + n_features ** rng.uniform(0.3, 1)
                tiles[:, place * k : (place + 1) * k] = 50 * (joint / temperature + rng.gumbel(size=joint.shape))
        responsibilities(tiles, log_weights, self._ones, k)
        for place, kind in enumerate(kinds):
            own = tiles[:, place * k : (place + 1) * k]
            if kind == SPLIT:
                others = [each for each in ranked.divisible if each != removed[place]]
                splits.append((place * k + others[min(ranks[1][place], k - 1) - 1], place * k + removed[place]))
            elif kind == OUTLIERS:
                self._seed_outliers(own, by_row, removed[place])
            elif kind == ANY_ROWS:
                points = self.partitioner.plain
                self._seed_outliers(
                    own, np.square(points - points[:, rng.integers(n_rows), None]).sum(0), removed[place]
                )
            elif kind != REDRAW:
                few = (1.5 * n_features + 3) / (n_rows * shares[:, None] + 1e-300)
                own *= rng.random(self._ones.shape) < (few if kind == FEW else 0.5)
        if splits:
            self._split(tiles, *np.array(splits).T)
        return tiles

    def _ranked(self, memberships: Array, by_row: Array) -> Ranked:
        weighted = memberships * self.block.weights
        counts, overlaps = column_totals(weighted) + 1e-300, column_totals(weighted * (1 - memberships))
        misfit = np.log(counts) - column_totals(weighted * np.maximum(by_row, -1e100)) / counts
        sharing = overlaps / counts + 1e-3 * self.rng.random(self.k) + 1e-2 / counts
        return Ranked((-sharing).argsort().tolist(), (-misfit).argsort().tolist())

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
        half = whole * to_tiles(self.partitioner.halves(whole * self.block.weights).T)
        memberships[:, divided], memberships[:, vacant] = half, whole - half

"""Rows whose component is known."""

from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.families.family import Collect
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import to_tiles

TRACE = 1e-6  # of a row's weight that a start leaves in the components that it is kept out of


class Labelled:
    """Stands in for a bound family during a fit, and has the same parameters.

    It reads one more column, the last: the component that each row comes from, or NaN. The row's density is zero in
    all the others.
    """

    def __init__(self, family: Any) -> None:
        self.family, self.n_columns = family, family.n_columns + 1

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "family":  # as pickle asks, before there is a family
            raise AttributeError(name)
        return getattr(self.family, name)

    def grouped(self, k: int) -> "Labelled":
        return Labelled(self.family.grouped(k))

    def check(self, values: Array) -> None:
        self.family.check(values[:, :-1])

    def embed(self, values: Array) -> Array:
        return self.family.embed(values[:, : self.family.n_columns])

    def encode(self, values: Array) -> tuple[Any, Array]:
        return self.family.encode(values[:, :-1]), to_tiles(values[:, -1:])

    def evaluate(self, prepared: Any, cells: tuple[Any, Array]) -> tuple[Array, Collect]:
        tiles, collect = self.family.evaluate(prepared, cells[0])
        components = np.arange(tiles.shape[1])[:, None] % (self.family.k or tiles.shape[1])
        np.copyto(tiles, -np.inf, where=(cells[1] != components) & (cells[1] >= 0))
        return tiles, collect

    def centres(self, params: Any) -> Array:
        """The classes keep their order."""
        return np.arange(len(self.family.centres(params)), dtype=float)[:, None]

    def from_responsibilities(self, cells: tuple[Any, Array], weights: Array, rng: np.random.Generator) -> Any:
        """Each start's groups take the classes that they overlap most. Some starts use the labelled rows alone."""
        k = self.family.k or weights.shape[1]
        starts, known = weights.reshape(len(weights), -1, k, WIDTH), cells[1] == np.arange(k)[:, None]
        overlaps = np.einsum("gscr,gjr->scj", starts, known)
        starts = np.take_along_axis(starts, np.array(list(map(_matching, overlaps)))[None, :, :, None], axis=2)
        totals = starts.sum(2, keepdims=True)
        if len(overlaps) > 1 or rng.random() < 0.5:
            starts[:, 0, known.any((0, 2))] *= TRACE
        starts = np.where((cells[1] >= 0)[:, None], totals * (known[:, None] + TRACE), starts)
        return self.family.from_responsibilities(cells[0], starts.reshape(weights.shape), rng)


def _matching(overlaps: Array) -> Array:
    """The group for each class, greedily, from the (groups, classes) rows that they share."""
    left, groups = overlaps.copy(), np.empty(len(overlaps), np.intp)
    for _ in groups:
        group, label = divmod(int(left.argmax()), len(left))
        groups[label], left[group], left[:, label] = group, -1, -1
    return groups

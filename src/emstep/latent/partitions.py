"""Ways of dividing rows into k groups. No one kind leads to the best optimum on all data, so starts mix them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, count, cycle, islice
from math import log
from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.kernels.tiles import empty_tiles, to_tiles
from emstep.latent.k_means import UNASSIGNED as UNASSIGNED
from emstep.latent.k_means import partition

LLOYD_ROUNDS = 10  # EM does the rest; more rounds only make the starts alike
MOST_MERGED = 900  # groups; the time of Ward's rule grows with their cube
MOST_WHITENED = 200  # features; with more, the eigenvectors cost more than the starts
N_KINDS, N_CAREFUL = 9, 4  # of mixed starts; the first few find well separated clusters most often
AT_ONCE = 8  # partitions made in one call: a race asks for them in about such numbers


class Recipe(NamedTuple):
    """One kind of partition."""

    whitened: bool
    n_seeds: int
    """Rows drawn as centres. More than k are joined by Ward's rule."""
    trials: int = 1
    """Draws for each seed, of which the best is kept, as in greedy k-means++ (Arthur & Vassilvitskii 2007)."""
    apart: bool = True
    """Whether rows far from the earlier seeds are likelier."""
    rounds: int = LLOYD_ROUNDS
    core: float = 1.0
    """Each group keeps its central rows, up to this share of the whole weight."""


class Partitioner:
    """Divides weighted rows into groups by k-means and its relatives, several partitions in each call of the kernel."""

    def __init__(self, points: Array, weights: Array, rng: np.random.Generator) -> None:
        """`points` is (rows, features), from `Family.embed`."""
        self.plain, self.weights, self.rng = points.T, weights, rng
        self._tiles, self._weight_tiles = to_tiles(points), to_tiles(weights[:, None], padding=0)

    @cached_property
    def _whitened(self) -> Array:
        """Clusters that lie side by side along a strong correlation separate only in these coordinates."""
        if not 1 < len(self.plain) <= min(MOST_WHITENED, len(self.weights) // 2):
            return self._tiles
        variances, axes = np.linalg.eigh((self.plain * self.weights) @ self.plain.T)
        kept = variances > 1e-12 * variances[-1]
        return to_tiles(self.plain.T @ (axes[:, kept] / np.sqrt(variances[kept]))) if kept.any() else self._tiles

    def recipes(self, k: int, kind: str = "mixed") -> list[Recipe]:
        """To take in turn. The other kinds are scikit-learn's `init_params`."""
        n_features, n_rows = self.plain.shape
        k_means, centres = Recipe(False, k, 2 + int(log(k))), Recipe(False, k, apart=False, rounds=0)
        # With large k, k-means alone misses some cluster. Small neighbourhoods let rare and nested ones take hold.
        merged = Recipe(False, 3 * k, 2) if 3 * k <= min(MOST_MERGED, n_rows) else k_means
        near = centres._replace(core=max((n_features + 3) / n_rows, 0.25 / k))
        mixed = [merged, k_means, Recipe(False, k), merged, near, k_means, centres, centres, near]
        kinds = {
            "mixed": [own._replace(whitened=True) if i in (3, 5, 6, 8) else own for i, own in enumerate(mixed)],
            "kmeans": [k_means],
            "k-means++": [k_means._replace(rounds=0)],
            "random_from_data": [centres],
            "random": [],
        }
        if kind not in kinds:
            raise InputError(f"the kind of start must be one of {', '.join(kinds)}, not {kind!r}")
        return kinds[kind]

    def batches(self, k: int, kind: str = "mixed", size: int = AT_ONCE) -> Iterator[Array]:
        """(size, rows) labels from 0 to k - 1, or `UNASSIGNED`, without end."""
        recipes = cycle(self.recipes(k, kind))
        if kind == "random":
            return (self.rng.integers(k, size=(size, len(self.weights))) for _ in count())
        return (self.divide(k, list(islice(recipes, size))) for _ in count())

    def partitions(self, k: int, kind: str = "mixed") -> Iterator[Array]:
        """The same, one at a time."""
        return chain.from_iterable(self.batches(k, kind))

    def divide(self, k: int, recipes: Sequence[Recipe], weights: Array | None = None) -> Array:
        """(recipes, rows) labels, numbered in order of appearance so that equal partitions look equal.

        `weights` are (groups, recipes, 8) tiles, to use in place of the rows' own.
        """
        table, (n_groups, n_features, _) = np.array(recipes, float), self._tiles.shape
        draws = self.rng.random((len(recipes), *table[:, 1:3].max(0).astype(int)))
        labels = np.empty((len(recipes), len(self.weights)), np.intp)
        whitened = self._whitened if table[:, 0].any() else self._tiles
        centres, costs = np.empty((draws.shape[1], n_features + 2)), np.empty((draws.shape[1],) * 2)
        weights = self._weight_tiles if weights is None else weights
        partition(self._tiles, whitened, weights, table, draws, k, empty_tiles(n_groups, 4), centres, costs, labels)
        return labels

    def halves(self, weights: Array) -> Array:
        """For each column of these tiles, its rows in two parts: side by side, or a dense core and its surroundings."""
        recipes = [
            Recipe(space < 0.5, 2, 2, rounds=3) if shape < 2 / 3 else Recipe(space < 0.5, 1, 2, False, 0, core=1 / 3)
            for space, shape in self.rng.random((weights.shape[1], 2)).tolist()
        ]
        return self.divide(2, recipes, weights) == 0

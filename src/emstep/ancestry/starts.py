"""Ancestries to start from, all found among the people's principal components.

Under the model, people lie in a simplex whose corners are the populations, and the first K - 1 components span it.
"""

from collections.abc import Iterator
from itertools import count
from weakref import WeakKeyDictionary

import numpy as np

from emstep.ancestry.panel import Panel
from emstep.kernels import Array

SPARE_COMPONENTS = 8  # beyond 2 K, for revisions to find structure in; more cost time in the SVD
POWER_STEPS = 4  # of the randomised SVD; a start needs no more accuracy
KEPT_CELLS = 1 << 23  # up to this, the standardised genotypes are kept between steps and not decoded again
N_REVISIONS = 6  # merges and splits in a round; each costs about 25 passes
SOFTNESS = 0.05  # of each person's ancestry is spread evenly, since EM is slow to leave a share of 0

_COMPONENTS: WeakKeyDictionary[Panel, dict[int, Array]] = WeakKeyDictionary()


class Starter:
    def __init__(self, panel: Panel, k: int, labels: Array | None) -> None:
        self.panel, self.k, self.labels = panel, k, labels

    @property
    def components(self) -> Array:
        known = _COMPONENTS.setdefault(self.panel, {})
        if self.k not in known:
            known[self.k] = principal_components(self.panel, 2 * self.k + SPARE_COMPONENTS)
        return known[self.k]

    def starts(self, rng: np.random.Generator) -> Iterator[Array]:
        """In turn: the corners of the simplex, clusters in it, and clusters in more dimensions."""
        k = self.k
        if k == 1:
            yield from (np.ones((self.panel.n_people, 1)) for _ in count())
        for number in count():
            points = self.components[:, : k - 1 + (number % 3 == 2) * int(rng.integers(1, k + 1))]
            centres = _corners(points, k) if number == 0 else _seeds(points, k, rng)
            yield self._softened(_mixes(points, _k_means(points, centres)))

    def revisions(self, ancestry: Array, rng: np.random.Generator) -> Iterator[Array]:
        """Two populations that are alike merge, and one splits along a direction that is left unexplained."""
        k, points = self.k, self.components
        if k < 3:
            return
        centres = np.linalg.lstsq(ancestry, points, rcond=None)[0]
        residuals, sizes = points - ancestry @ centres, ancestry.sum(0) + 1e-9
        costs = _distances(centres, centres) / (1 / sizes + 1 / sizes[:, None])  # Ward's
        merges = [(costs[a, b], a, b) for a in range(k) for b in range(a)]
        splits = []
        for c in range(k):
            _, spreads, directions = np.linalg.svd(residuals * ancestry[:, [c]], full_matrices=False)
            splits += [(spread**2, c, residuals @ own) for spread, own in zip(spreads[:3], directions, strict=False)]
        merges.sort(key=lambda merge: merge[0] * rng.lognormal(0, 0.3))
        splits.sort(key=lambda split: -split[0] * rng.lognormal(0, 0.3))
        for m, s in sorted(np.ndindex(3, len(splits)), key=lambda ranks: (ranks[0] + 1) * (ranks[1] + 1))[:N_REVISIONS]:
            (_, kept, freed), (_, divided, scores) = merges[m], splits[s]
            revised, moving = ancestry.copy(), ancestry[:, divided] * _upper_group(scores, ancestry[:, divided])
            revised[:, divided] -= moving
            revised[:, kept] += revised[:, freed]
            revised[:, freed] = moving
            yield self._softened(revised)

    def _softened(self, ancestry: Array) -> Array:
        if self.labels is not None:
            ancestry = ancestry[:, matching(np.eye(self.k)[self.labels] * (self.labels >= 0)[:, None], ancestry)]
        return softened(ancestry, self.labels)


def softened(ancestry: Array, labels: Array | None) -> Array:
    """Away from 0, except for people whose population is known."""
    k = ancestry.shape[1]
    soft = (1 - SOFTNESS) * ancestry + SOFTNESS / k
    return soft if labels is None else np.where(labels[:, None] >= 0, np.eye(k)[labels], soft)


def principal_components(panel: Panel, n_components: int) -> Array:
    """(people, components), each as long as its singular value, by subspace iteration (Halko et al. 2011)."""

    def blocks() -> Iterator[Array]:
        for chunk in panel.chunks:
            copies = chunk.copies(panel.n_people)
            missing = np.isnan(copies)
            copies[missing] = 0
            mean = copies.sum(1, keepdims=True) / np.maximum((~missing).sum(1, np.float32, keepdims=True), 1)
            copies -= mean
            copies[missing] = 0
            copies /= np.sqrt(mean * (2 - mean) + 0.02)  # the constant keeps the rarest alleles from taking over
            yield copies

    kept = list(blocks()) if panel.n_people * len(panel.n_alleles) <= KEPT_CELLS else None
    product: Array = np.random.default_rng(0).normal(size=(panel.n_people, min(n_components + 8, panel.n_people)))
    for _ in range(POWER_STEPS + 1):
        basis = np.linalg.qr(product)[0].astype(np.float32)
        product = sum((block.T @ (block @ basis) for block in kept or blocks()), np.zeros(basis.shape))
    variances, turns = np.linalg.eigh((basis.T @ product).astype(float))
    return (basis @ turns * np.sqrt(variances.clip(0)))[:, ::-1][:, :n_components]


def matching(earlier: Array, later: Array) -> Array:
    """The order of the `later` ancestry's populations that best continues the `earlier` one's. New ones come last."""
    from scipy.optimize import linear_sum_assignment

    matched = linear_sum_assignment(earlier.T @ later, maximize=True)[1]
    return np.concatenate([matched, np.setdiff1d(np.arange(later.shape[1]), matched)])


def _distances(points: Array, centres: Array) -> Array:
    return ((points**2).sum(1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1)).clip(0)


def _corners(points: Array, k: int) -> Array:
    """Each is the point furthest from the span of those before it (Araújo et al. 2001)."""
    chosen = [int((points**2).sum(1).argmax())]
    rest = points - points[chosen[0]]
    for _ in range(k - 1):
        chosen.append(int((rest**2).sum(1).argmax()))
        rest = rest - np.outer(rest @ rest[chosen[-1]], rest[chosen[-1]]) / ((rest[chosen[-1]] ** 2).sum() + 1e-12)
    return points[chosen]


def _seeds(points: Array, k: int, rng: np.random.Generator) -> Array:
    """k-means++ (Arthur & Vassilvitskii 2007)."""
    chosen = [int(rng.integers(len(points)))]
    for _ in range(k - 1):
        distances = _distances(points, points[chosen]).min(1) + 1e-12
        chosen.append(rng.choice(len(points), p=distances / distances.sum()))
    return points[chosen]


def _k_means(points: Array, centres: Array) -> Array:
    for _ in range(5):
        members = np.eye(len(centres))[_distances(points, centres).argmin(1)]
        centres = (members.T @ points + 1e-9 * centres) / (members.sum(0)[:, None] + 1e-9)
    return centres


def _mixes(points: Array, centres: Array) -> Array:
    """Each point's barycentric coordinates, without the negative ones."""
    middle = centres.mean(0)
    mixes = (1 / len(centres) + (points - middle) @ np.linalg.pinv(centres - middle, 1e-6)).clip(0)
    return mixes / mixes.sum(1, keepdims=True)


def _upper_group(scores: Array, weights: Array) -> Array:
    """Who is above the cut that best divides the weighted scores in two."""
    order = np.argsort(scores)
    below, sums = weights[order].cumsum(), (weights * (scores - np.average(scores, weights=weights)))[order].cumsum()
    return scores > scores[order][(sums**2 / (below * (below[-1] - below) + 1e-6)).argmax()]

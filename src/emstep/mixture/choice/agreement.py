"""How far partitions of the same rows agree. A partition is a code from 0 for each row."""

from collections.abc import Sequence

import numpy as np

from emstep.engine.values import Array

MOST_ROUNDS = 20  # of reassignment; a consensus settles in a few


def contingency(first: Array, second: Array, k: int = 0) -> Array:
    """The rows in each pair of groups, for at least k groups a side."""
    n_first, n_second = max(k, first.max() + 1), max(k, second.max() + 1)
    return np.bincount(first * n_second + second, minlength=n_first * n_second).reshape(n_first, n_second)


def consensus(partitions: Sequence[Array], k: int) -> Array:
    """The k groups whose rows the partitions most often put together.

    That is k-means on the rows' indicators (Topchy, Jain & Punch 2005), here started from each partition in turn.
    """
    patterns, pattern_of, counts = np.unique(
        np.column_stack(partitions), axis=0, return_inverse=True, return_counts=True
    )
    points = (patterns[:, :, None] == np.arange(k)).reshape(len(patterns), -1).astype(float)
    best, least = patterns[:, 0], np.inf
    for labels in patterns.T:
        for _ in range(MOST_ROUNDS):
            members = (labels[:, None] == np.arange(k)) * counts[:, None]
            centres = members.T @ points / np.maximum(members.sum(0), 1)[:, None]
            distances = (centres**2).sum(1) - 2 * points @ centres.T
            labels, previous = distances.argmin(1), labels
            if (labels == previous).all():
                break
        if (scatter := counts @ distances.min(1)) < least - 1e-9:
            best, least = labels, scatter
    return best[pattern_of.ravel()]


def best_overlaps(groups: Array, other: Array, k: int) -> Array:
    """For each of k groups, its Jaccard index with the most similar group of `other`; NaN if it has no rows."""
    shared = contingency(groups, other, k)[:k]
    sizes = shared.sum(1)
    overlaps = shared / np.maximum(sizes[:, None] + shared.sum(0) - shared, 1)
    return np.where(sizes > 0, overlaps.max(1), np.nan)

"""Partitions against their definitions."""

import numpy as np
import pytest
from scipy.cluster import hierarchy

from emstep.families import Gaussian
from emstep.kernels.tiles import to_tiles
from emstep.latent.partitions import UNASSIGNED, Partitioner, Recipe
from emstep.latent.starts import Starter


def blobs(sizes, rng, spread=30):
    truth = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    return spread * np.eye(len(sizes))[truth] + rng.standard_normal((len(truth), len(sizes))), truth


def same_groups(one, other):
    return ((one[:, None] == one) == (other[:, None] == other)).all()


@pytest.mark.parametrize("seed", range(5))
def test_k_means_leaves_each_row_at_its_nearest_weighted_mean(seed):
    rng = np.random.default_rng(seed)
    points, weights = blobs([20, 33, 8], rng, spread=5)[0], rng.uniform(0.1, 3, 61)
    (labels,) = Partitioner(points, weights, rng).divide(3, [Recipe(False, 3, 3, rounds=50)])
    means = np.array([np.average(points[labels == c], 0, weights[labels == c]) for c in range(3)])
    assert (np.square(points[:, None] - means).sum(2).argmin(1) == labels).mean() > 0.96
    assert list(dict.fromkeys(labels)) == [0, 1, 2]


@pytest.mark.parametrize("seed", range(5))
def test_joining_single_rows_is_wards_rule(seed):
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((21, 3))
    (labels,) = Partitioner(points, np.ones(21), rng).divide(4, [Recipe(False, 21, rounds=0)])
    ward = hierarchy.fcluster(hierarchy.ward(points), 4, "maxclust")
    means = np.array([points[ward == c].mean(0) for c in range(1, 5)])
    assert same_groups(labels, np.square(points[:, None] - means).sum(2).argmin(1))


def test_seeds_are_drawn_by_weight():
    weights, rng = np.array([0, 1, 0, 0, 0, 0, 0, 0, 0, 3.0, 0]), np.random.default_rng(0)
    labels = Partitioner(np.arange(11.0)[:, None], weights, rng).divide(
        1, [Recipe(False, 1, rounds=0, core=0.01)] * 800
    )
    np.testing.assert_allclose((labels == 0).mean(0), weights / 4, atol=0.08)


def test_a_core_holds_its_share_of_the_rows():
    rng = np.random.default_rng(0)
    points = np.append(rng.standard_normal(999), 1e5)[:, None]
    (labels,) = Partitioner(points, np.append(np.ones(999), 0), rng).divide(1, [Recipe(False, 1, core=0.2)])
    assert 199 <= (labels == 0).sum() <= 220
    assert (
        np.abs(points[labels == 0] - points[:999].mean()).max()
        < np.abs(points[labels == UNASSIGNED] - points[:999].mean()).min()
    )


def test_halves_divide_each_columns_own_rows():
    rng = np.random.default_rng(0)
    points, truth = blobs([30, 30, 30, 30], rng)
    weights = np.column_stack([truth < 2, truth >= 2]).astype(float)
    first, second = Partitioner(points, np.ones(120), rng).divide(2, [Recipe(False, 2, 3)] * 2, to_tiles(weights, 0))
    assert same_groups(first[truth < 2], truth[truth < 2])
    assert same_groups(second[truth >= 2], truth[truth >= 2])


def test_equal_partitions_give_one_start_with_their_own_moments():
    rng = np.random.default_rng(0)
    points, truth = blobs([40, 25, 35], rng)
    starts = Starter(Gaussian().bind(points), points, None, 3, rng).starts("kmeans")
    (shares, components), *others = (next(starts) for _ in range(20))
    assert all(other[1] is components for other in others)
    order = list(dict.fromkeys(truth))
    np.testing.assert_allclose(shares, np.bincount(truth)[order] / 100, atol=1e-3)
    np.testing.assert_allclose(components.means, [points[truth == c].mean(0) for c in order], atol=0.01)

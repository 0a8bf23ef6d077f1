"""A batch of climbs gives what each gives alone, and the compiled pieces match LAPACK and SciPy."""

import numpy as np
import pytest
from mixture_cases import CASES, simulate
from scipy import special

from emstep.engine.values import flatten, map_leaves
from emstep.families import Gaussian, GaussianMixtures, StudentT
from emstep.families.forms import CODES
from emstep.families.gamma_functions import gamma_shapes, log_gammas, log_rising
from emstep.families.matrices import eigen, whiten
from emstep.families.priors import NormalWishart, Pseudocounts
from emstep.kernels.tiles import to_tiles

K = 3


def joined(values):
    return map_leaves(lambda *leaves: np.concatenate(leaves), *values)


def climbs_of(family, rows, n):
    """Parameters from random memberships, and responsibilities to go with them."""
    rng = np.random.default_rng(0)
    shares = [rng.dirichlet(np.full(K, 0.2), len(rows)) for _ in range(2 * n)]
    starts = [family.from_responsibilities(family.encode(rows), to_tiles(own, padding=0), rng) for own in shares[:n]]
    return starts, shares[n:]


def everything(family, params, rows, shares):
    stats = family.statistics(params, rows, shares)
    plain = family.maximize(params, stats)
    ahead = map_leaves(lambda old, new: old + 1.1 * (new - old), params, plain)
    return family.log_density(params, rows).T, plain, family.gradient(params, stats), family.project(ahead, plain)


def assert_batch_is_its_climbs(batch, singles, starts, rows, shares):
    alone = [everything(*own, rows, weights) for *own, weights in zip(singles, starts, shares, strict=True)]
    together = everything(batch, joined(starts), rows, np.hstack(shares))
    np.testing.assert_allclose(flatten(together), flatten(joined(alone)), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("name", [*CASES, "mixtures"])
def test_each_family_takes_a_batch(name, missing):
    family, rows, _ = simulate(name if name in CASES else "full", 90, np.random.default_rng(1), missing)
    family = (family if name in CASES else GaussianMixtures(2, "tied")).bind(rows)
    assert family.batched
    starts, shares = climbs_of(family, rows, 4)
    assert_batch_is_its_climbs(family.grouped(K), [family] * 4, starts, rows, shares)


@pytest.mark.parametrize("kind", [Gaussian, StudentT])
@pytest.mark.parametrize("codes", [CODES[:6] * 2, CODES[6:] * 2], ids=["diagonal", "full"])
def test_each_climb_may_have_its_own_form(kind, codes):
    rows = simulate("full", 90, np.random.default_rng(2))[1]
    singles = [kind(code).bind(rows) for code in codes]
    starts, shares = zip(*([own[i % 2] for own in climbs_of(f, rows, 2)] for i, f in enumerate(singles)), strict=True)
    batch = kind().bind(rows).grouped(K).with_covariances(codes)
    assert_batch_is_its_climbs(batch, singles, starts, rows, shares)
    tiles = to_tiles(np.hstack(shares), padding=0)
    assert batch.from_responsibilities(batch.encode(rows), tiles, None)[1].shape == joined(starts)[1].shape
    counts = np.tile([2.2, 40, 40], len(codes))  # too few rows for some forms only
    alone = [family.collapses(params, counts[:K])[0] for family, params in zip(singles, starts, strict=True)]
    assert None in alone
    assert any(alone)
    assert batch.collapses(joined(starts), counts) == alone


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("family", [Gaussian(), Gaussian("VEI"), Gaussian("VVE"), StudentT("VEV")], ids=repr)
def test_a_singular_component_spoils_only_its_own_climb(family, missing):
    rows = simulate("full", 60, np.random.default_rng(3), missing)[1]
    family = family.bind(rows)
    starts, shares = climbs_of(family, rows, 3)
    params, batch = joined(starts), family.grouped(K)
    params.covariances[K + 1] = 0
    with np.errstate(all="ignore"):
        densities = batch.log_density(params, rows)
        updated = batch.maximize(params, batch.statistics(params, rows, np.hstack(shares)))
    assert not (densities[:, K : 2 * K] > -np.inf).any()
    expected, plain, *_ = everything(family, starts[2], rows, shares[2])
    np.testing.assert_allclose(densities[:, 2 * K :], expected.T)
    np.testing.assert_allclose(updated.covariances[2 * K :], plain.covariances)


@pytest.mark.parametrize("name", ["poisson", "binomial", "categorical", "negative binomial"])
def test_a_value_out_of_range_spoils_only_its_own_climb(name):
    family, rows, _ = simulate(name, 40, np.random.default_rng(3))
    family = family.bind(rows)
    starts, _ = climbs_of(family, rows, 2)
    starts[0][0][1, 0] = -0.1
    with np.errstate(all="ignore"):
        densities = family.grouped(K).log_density(joined(starts), rows)
    assert not (densities[:, :K] > -np.inf).any()
    np.testing.assert_allclose(densities[:, K:], family.log_density(starts[1], rows))


@pytest.mark.parametrize("name", ["tied", "diag", "binomial", "categorical"])
def test_a_prior_serves_every_climb(name):
    family, rows, _ = simulate(name, 60, rng := np.random.default_rng(4))
    family = family.bind(rows)
    starts, shares = climbs_of(family, rows, 2)
    if family.discrete:
        prior = Pseudocounts(rng.random(starts[0][0].shape))
    else:
        prior = NormalWishart(rng.random((K, 3)), rng.random(K), family.pooled(K).covariances, rng.random(K))
    stats = [family.statistics(params, rows, own) for params, own in zip(starts, shares, strict=True)]
    alone = [prior.maximize(family, *own) for own in zip(starts, stats, strict=True)]
    together = prior.maximize(family.grouped(K), joined(starts), joined(stats))
    np.testing.assert_allclose(flatten(together), flatten(joined(alone)))
    expected = [prior.log_density(family, params) for params in starts]
    np.testing.assert_allclose(prior.log_density(family.grouped(K), joined(starts)), expected)


@pytest.mark.parametrize("d", [1, 2, 5, 13])
def test_small_factorisations_match_lapack(d):
    roots = np.random.default_rng(d).normal(size=(11, d, d + 2))
    matrices = roots @ roots.transpose(0, 2, 1) * np.logspace(-200, 200, 11)[:, None, None]
    matrices[3], matrices[4] = np.eye(d), -matrices[4]
    lengths, axes = eigen(matrices)
    np.testing.assert_allclose(lengths, np.linalg.eigvalsh(matrices), rtol=1e-10)
    sizes = np.abs(matrices).max((1, 2), keepdims=True)
    np.testing.assert_allclose(axes * lengths[:, None] @ axes.transpose(0, 2, 1) / sizes, matrices / sizes, atol=1e-12)
    _, log_determinants, n_failed = whiten(matrices)
    assert n_failed == 1
    np.testing.assert_allclose(log_determinants, np.where(np.arange(11) == 4, np.nan, np.log(np.abs(lengths)).sum(1)))


def test_gamma_functions_match_scipy():
    x = np.logspace(-4, 7, 60)
    np.testing.assert_allclose(log_gammas(x), [special.gammaln(x), special.digamma(x), special.zeta(2, x)], rtol=1e-11)
    np.testing.assert_allclose(gamma_shapes(np.log(x) - special.digamma(x), 1e4), np.minimum(x, 1e4), rtol=1e-8)
    counts, columns, sizes = np.array([0.0, 1, 5, 400, 402, 2, 30]), np.repeat([0, 1], [5, 2]), x[:40].reshape(20, 2)
    expected = log_gammas(counts + sizes[:, columns]) - log_gammas(sizes[:, columns])
    np.testing.assert_allclose(log_rising(counts, columns, sizes), expected, rtol=1e-9, atol=1e-12)

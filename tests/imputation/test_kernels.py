"""The mixtures' conditional distributions, against dense algebra and quadrature."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm, truncnorm

from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.mixtures import Mixtures

K, D, NAN = 3, 4, np.nan


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(K, 8, D, D + 2))
    covariances, means = factors @ factors.swapaxes(2, 3) / D, rng.normal(size=(K, 8, D))
    weights = rng.dirichlet([5] * K, 8).T
    roots = np.linalg.inv(np.linalg.cholesky(covariances))[:, :, *np.tril_indices(D)]
    parts = weights[:, None], means.swapaxes(1, 2), roots.swapaxes(1, 2)
    return Mixtures(*map(np.ascontiguousarray, parts)), weights, means, covariances


def conditionals(truth, row, lane):
    """Each component's weight times density, and the mean and covariance of the whole row."""
    o = np.isfinite(row)
    for weight, mean, cov in zip(*(part[:, lane] for part in truth[1:]), strict=True):
        slopes = cov[:, o] @ np.linalg.inv(cov[np.ix_(o, o)])
        density = multivariate_normal(mean[o], cov[np.ix_(o, o)]).pdf(row[o]) if o.any() else 1
        yield weight * density, mean + slopes @ (row - mean)[o], cov - slopes @ cov[o]


def test_the_e_step_and_the_expected_values(truth):
    x = np.array([[0.3, NAN, 0, NAN], [NAN] * 4, [1, -1, 0.5, 0], [NAN, 2, -0.4, 1]])
    weights = np.random.default_rng(1).random((4, 8))
    counts, sums, products, total = np.zeros((K, 8)), np.zeros((K, 8, D)), np.zeros((K, 8, D, D)), 0
    expected = np.zeros(x.shape)
    for r, lane in np.ndindex(4, 8):
        joint, means, covariances = map(np.array, zip(*conditionals(truth, x[r], lane), strict=True))
        shares = weights[r, lane] * joint / joint.sum()
        counts[:, lane] += shares
        sums[:, lane] += shares[:, None] * means
        products[:, lane] += shares[:, None, None] * (covariances + means[:, None] * means[..., None])
        total += weights[r, lane] * (np.log(joint.sum()) + np.isfinite(x[r]).sum() * np.log(2 * np.pi) / 2)
        expected[r] += shares @ means / weights[r].sum()
    found = truth[0]._moments(Cases.of(x), weights)
    np.testing.assert_allclose(found[0][:, 0], counts, atol=1e-9)
    np.testing.assert_allclose(found[1].swapaxes(1, 2), sums, atol=1e-9)
    np.testing.assert_allclose(found[2].swapaxes(1, 2), products[:, :, *np.tril_indices(D)], atol=1e-9)
    assert found[3] == pytest.approx(total / weights.sum())
    np.testing.assert_allclose(
        truth[0].expected(Cases.of(x), np.zeros((D, 3)), weights), expected[np.isnan(x)], atol=3e-3
    )


@pytest.mark.parametrize("side", [-1, 1])
def test_a_censored_cell_is_a_truncated_normal(truth, side):
    row, limit = np.array([0.3, side * np.inf, NAN, 1]), 0.4 * side
    weights, moments = [], []
    for joint, mean, cov in conditionals(truth, row, 0):
        sd = cov[1, 1] ** 0.5
        cut = truncnorm(*sorted([(limit - mean[1]) / sd, side * np.inf]), mean[1], sd)
        weights.append(joint * norm.cdf(side * (mean[1] - limit) / sd))
        moments.append([cut.mean(), mean[2] + cov[1, 2] / cov[1, 1] * (cut.mean() - mean[1]), cut.moment(2)])
    expected = np.average(moments, 0, weights)
    cases = Cases(np.tile(row, (20_000, 1)), np.full((20_000, D), limit))
    found = truth[0].expected(cases.take([0]), np.zeros((D, 3)), np.eye(8)[:1])
    np.testing.assert_allclose(found, expected[:2], atol=3e-3)
    drawn = truth[0].draw(cases, np.zeros(D, np.intp), np.zeros((K, D, 8)), np.random.default_rng(0))[::2, 0]
    assert (side * (drawn - limit) >= 0).all()
    np.testing.assert_allclose([drawn.mean(), (drawn**2).mean()], expected[[0, 2]], rtol=0.05)


def test_draws_have_the_joint_conditional_moments(truth):
    row = np.array([NAN, 0.5, NAN, NAN])
    cases = Cases.of(np.tile(row, (40_000, 1)))
    drawn = truth[0].draw(cases, np.zeros(D, np.intp), np.zeros((K, D, 8)), np.random.default_rng(0)).reshape(-1, 3, 8)
    for lane in (0, 7):
        joint, means, covariances = map(np.array, zip(*conditionals(truth, row, lane), strict=True))
        second = np.average(covariances + means[:, None] * means[..., None], 0, joint)[np.ix_([0, 2, 3], [0, 2, 3])]
        np.testing.assert_allclose(drawn[..., lane].T @ drawn[..., lane] / 40_000, second, atol=0.12)


def test_a_category_is_drawn_as_discriminant_analysis_would():
    shares, centres, y = np.array([0.5, 0.3, 0.2]), np.array([0, 1.5, -1]), 0.9
    among = np.diag(shares[1:]) - np.outer(shares[1:], shares[1:])
    across = among @ centres[1:]
    covariance = np.block([[among, across[:, None]], [across, 1 + centres[1:] @ across]])
    parts = [1.0], [*shares[1:], shares @ centres], np.linalg.inv(np.linalg.cholesky(covariance))[np.tril_indices(3)]
    normal, widths = (
        Mixtures(*(np.tile(np.array(own)[None, :, None], 8) for own in parts)),
        np.array([2, 0, 0], np.intp),
    )
    cases = Cases.of(np.tile([NAN, NAN, y], (5000, 1)))
    drawn = normal.draw(cases, widths, normal.level_offsets(widths), np.random.default_rng(0)).reshape(-1, 2, 8)
    odds = shares * norm.pdf(y, centres)
    assert set(drawn.round(9).flat) == {0, 1}
    np.testing.assert_allclose(drawn.mean((0, 2)), odds[1:] / odds.sum(), atol=0.01)

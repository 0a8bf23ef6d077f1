"""With no family named, `cluster` finds the groups that made the data, whatever else is in them."""

import contextlib
import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import integrate, optimize, special, stats
from sklearn.metrics import adjusted_rand_score

import emstep
from emstep.families.robust import DEGREES, Robust
from emstep.latent.outliers import Outliers, fences
from emstep.mixture.choice.agreement import consensus
from emstep.mixture.trust import AtTheEdge, Unstable
from emstep.program import main


def blobs(rng, n, k, d, gap=8.0):
    groups = np.arange(n) % k
    corners = np.array([np.unravel_index(c, [int(np.ceil(k ** (1 / d)))] * d) for c in range(k)])
    return rng.normal(size=(n, d)) + gap * corners[groups], groups


def zeros_and_a_normal(rng, groups):
    return np.where(groups, rng.normal(40, 9, len(groups)).round(2), 0)[:, None]


def a_ceiling(rng, groups):
    return np.minimum(rng.normal(size=(len(groups), 2)) + 7 * groups[:, None], [7, np.inf])


def an_unrelated_rating(rng, groups):
    return np.column_stack(
        [rng.normal(size=(len(groups), 2)) + 6 * groups[:, None], rng.integers(2, 11, len(groups)) / 2]
    )


def skewed(rng, groups):
    return np.exp(0.8 * rng.normal(size=(len(groups), 4)) + 2.5 * groups[:, None])


def heavy_tailed(rng, groups):
    return rng.standard_t(3, (len(groups), 3)) + 7 * groups[:, None]


def repeated_rows(rng, groups):
    return (rng.normal(size=(60, 2))[rng.integers(60, size=len(groups))] + 9 * groups[:, None]).round(3)


def constant_and_collinear(rng, groups):
    x = (rng.normal(size=(len(groups), 2)) + 6 * groups[:, None]).round(1)
    return np.column_stack([x, x.sum(1), np.full(len(groups), 3.5)])


def with_holes(rng, groups):
    x = skewed(rng, groups)
    x[rng.random(len(x)) < 0.3, 1] = np.nan
    return x


KINDS = [zeros_and_a_normal, a_ceiling, an_unrelated_rating, skewed, heavy_tailed, constant_and_collinear, with_holes]


@pytest.mark.parametrize("make", KINDS)
def test_two_groups_stay_two(make):
    rng = np.random.default_rng(0)
    groups = (rng.random(500) < 0.45).astype(int)
    found = emstep.cluster(make(rng, groups))
    assert found.k == 2
    assert adjusted_rand_score(groups, found.labels) > 0.93


def test_repeated_rows_give_the_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(400) % 2
    found = emstep.cluster(repeated_rows(rng, groups))
    assert adjusted_rand_score(groups, found.labels) == 1


def test_noise_is_one_cluster():
    rng = np.random.default_rng(1)
    shapes = [(n, d) for n in (8, 12, 20, 40, 90, 200) for d in (1, 2, 4, 10)]
    draws = [rng.normal, rng.uniform]
    counts = [emstep.cluster(draws[i % 2](size=shape)).k for i, shape in enumerate(shapes)]
    assert counts.count(1) >= len(shapes) - 2


def test_one_correlated_or_skewed_group_is_not_split():
    rng = np.random.default_rng(2)
    assert emstep.cluster(rng.normal(size=(400, 4)) @ rng.normal(size=(4, 4))).k == 1
    assert emstep.cluster(rng.lognormal(size=(600, 2))).k == 1


@pytest.mark.parametrize(("n", "k", "d"), [(150, 3, 2), (700, 14, 2), (300, 5, 1), (60, 3, 40)])
def test_groups_that_stand_apart_are_all_found(n, k, d):
    rng = np.random.default_rng(3)
    values, groups = blobs(rng, n, k, d) if d < 9 else blobs(rng, n, k, 1, 0)
    values = values if d < 9 else rng.normal(size=(n, d)) + 1.5 * rng.normal(size=(k, d))[groups]
    assert adjusted_rand_score(groups, emstep.cluster(values).labels) > 0.98


def test_tight_groups_are_told_apart_beside_a_far_one():
    groups = np.arange(300) % 3
    values = np.random.default_rng(4).normal(np.array([0, 1, 1000])[groups], 0.05)[:, None]
    assert adjusted_rand_score(groups, emstep.cluster(values).labels) == 1


@pytest.mark.parametrize("k", [None, 3])
@pytest.mark.parametrize("slip", [1e3, -1e6, 1e9, 1e12])
def test_a_slip_is_an_outlier_and_moves_no_other_row(slip, k, tmp_path):
    values, groups = blobs(np.random.default_rng(5), 120, 3, 3)
    values = values.round(2)
    values[17, 1] = slip
    found = emstep.cluster(values, k)
    assert found.trust.outliers.tolist() == [17]
    assert adjusted_rand_score(np.delete(groups, 17), np.delete(found.labels, 17)) == 1
    assert any(isinstance(note, Outliers) for note in found.notes)
    found.save(tmp_path / "model.json")
    np.testing.assert_array_equal(emstep.predict(tmp_path / "model.json", values).labels, found.labels)


@pytest.mark.parametrize("draw", ["normal", "lognormal", "exponential", "uniform"])
def test_ordinary_tails_are_not_wild(draw):
    values = getattr(np.random.default_rng(6), draw)(size=(300, 100))
    np.testing.assert_array_equal(fences(values), [values.min(0), values.max(0)])


def test_counts_get_a_count_family():
    rng = np.random.default_rng(7)
    spread = emstep.cluster(rng.negative_binomial(1.5, 0.12, (1000, 1)))
    assert (spread.to_dict()["family"]["name"], spread.k) == ("negative-binomial", 1)
    two = emstep.cluster(rng.poisson(np.repeat([2, 11], 400))[:, None])
    np.testing.assert_allclose(np.ravel(two.to_dict()["rates"]), [2, 11], rtol=0.1)


@pytest.mark.parametrize("options", [{}, {"k": 3}, {"k": 3, "family": "gaussian"}, {"k": 3, "covariance": "EII"}])
def test_a_rare_group_in_a_large_table_is_found(options):
    rng = np.random.default_rng(8)
    values, _ = blobs(rng, 200_000, 2, 2)
    values[:15] = rng.normal([14, -9], 1, (15, 2))
    labels = emstep.cluster(values, **options).labels
    assert sorted(np.bincount(labels))[0] == pytest.approx(15, abs=1)
    assert len(set(labels[:15])) == 1
    assert labels.max() == 2


def test_the_answer_does_not_depend_on_units_or_threads():
    rng = np.random.default_rng(9)
    values = skewed(rng, np.arange(200) % 2)
    found = emstep.cluster(values, n_jobs=1)
    np.testing.assert_array_equal(emstep.cluster(values, n_jobs=2).probabilities, found.probabilities)
    rescaled = emstep.cluster(values * [1e-4, 1, 1e5, 3] + [0, 50, 0, -9])
    np.testing.assert_allclose(rescaled.probabilities, found.probabilities, atol=1e-3)


def test_centres_are_in_the_users_units_and_the_model_is_saved(tmp_path):
    rng = np.random.default_rng(10)
    groups = np.arange(1000) % 2
    values = skewed(rng, groups)
    found = emstep.cluster(values, errors=True)
    document = found.to_dict()
    assert document["family"]["name"] == "robust"
    np.testing.assert_allclose(document["means"], np.exp([[0] * 4, [2.5] * 4]), rtol=0.15)
    # The median of n log-normal values with sigma 0.8, fitted as the centre of a t, errs by about this share.
    np.testing.assert_allclose(document["standard_errors"]["means"] / document["means"], 0.8 / 500**0.5, rtol=0.3)
    found.save(tmp_path / "model.json")
    again = emstep.load(tmp_path / "model.json")
    np.testing.assert_allclose(again.predict_proba(values), found.probabilities, atol=1e-9)
    assert again.score(values) * len(values) == pytest.approx(document["log_likelihood"])


@pytest.mark.parametrize("bend", [0.7, -3.0])
def test_a_robust_density_integrates_to_one(bend):
    family = Robust(scales=[(1.0, bend)]).with_columns(1)
    params = family.Params(np.array([[0.2]]), np.array([[0.05]]), np.array([DEGREES]))

    def density(x):
        return np.exp(family.log_density(params, np.array([[x]]))).item()

    assert sum(integrate.quad(density, *ends)[0] for ends in [(-np.inf, 1), (1, np.inf)]) == pytest.approx(1, abs=1e-4)


def test_a_robust_fit_is_the_optimum_of_its_penalised_likelihood():
    x = np.exp(np.random.default_rng(11).normal(np.repeat([0, 2], 60), 0.5))
    fitted = emstep.Mixture(Robust(smoothing=0, scales=[(1e-3, 1e-3)], typical=[0.3e-6]), 2).fit(x[:, None])

    def loss(p):
        parts = stats.t.logpdf(np.log(x)[:, None], DEGREES, p[1:3], p[3:]) - np.log(x)[:, None]
        prior = -1.5 * (0.3 / p[3:] ** 2 + np.log(p[3:] ** 2)).sum()
        return -special.logsumexp(parts, b=[p[0], 1 - p[0]], axis=1).sum() - prior

    best = optimize.minimize(loss, [0.5, 0, 2, 0.5, 0.5], bounds=[(0.1, 0.9), (-1, 1), (1, 3), (0.1, 2), (0.1, 2)]).x
    np.testing.assert_allclose([fitted.weights_[0], *np.log(fitted.means_.ravel())], best[:3], atol=1e-3)


def test_a_consensus_outvotes_each_partitions_own_errors():
    rng, truth = np.random.default_rng(12), np.arange(300) % 3
    noisy = [
        rng.permutation(3)[np.where(np.arange(300) // 60 == i, rng.integers(3, size=300), truth)] for i in range(5)
    ]
    assert adjusted_rand_score(truth, consensus(noisy, 3)) == 1


def test_stability_tells_real_clusters_from_forced_ones():
    rng = np.random.default_rng(13)
    real = emstep.cluster(blobs(rng, 200, 2, 2)[0], 2)
    forced = emstep.cluster(rng.normal(size=(200, 3)), 4, family="gaussian")
    assert real.trust.stability.min() > 0.98
    assert real.trust.rows.tolist() == [100, 100]
    assert not real.notes
    assert any(isinstance(note, Unstable) for note in forced.notes)


def test_a_winner_at_the_edge_is_said_with_its_runner_up():
    found = emstep.cluster(blobs(np.random.default_rng(14), 300, 5, 2)[0], [1, 2, 3], family="gaussian")
    best = {k: min(own.bic for own in found.selection.candidates if own.k == k and own.usable) for k in (2, 3)}
    assert any(isinstance(note, AtTheEdge) for note in found.notes)
    assert (found.trust.runner_up.k, found.trust.runner_up.margin) == (2, pytest.approx(best[2] - best[3]))


def test_the_bootstrap_rejects_too_few_clusters_and_not_enough():
    values = np.random.default_rng(15).normal(np.repeat([0, 4], 60))[:, None]
    too_few, enough = (emstep.cluster(values, k, family="gaussian", test=True) for k in (1, 2))
    assert too_few.test.statistic == pytest.approx(
        2 * (enough.model.log_likelihood_ - too_few.model.log_likelihood_), 1e-3
    )
    assert too_few.test.p_value == 0.005
    assert enough.test.p_value > 0.05


def test_latent_classes_show_their_fit_and_the_pair_that_breaks_it(tmp_path):
    rng = np.random.default_rng(16)
    answers = rng.random((2000, 5)) < np.where(np.arange(2000) % 2, 0.85, 0.2)[:, None]
    answers[:, 4] = np.where(rng.random(2000) < 0.25, answers[:, 3], answers[:, 4])
    np.savetxt(tmp_path / "t.csv", answers, "%d", ",", header="a,b,c,d,e", comments="")
    document = json.loads(CliRunner().invoke(main, ["cluster", str(tmp_path / "t.csv"), "-k", "2", "--json"]).stdout)
    weights, chances, fit = (
        np.array(document["weights"]),
        np.array(document["probabilities"]),
        document["latent_classes"],
    )
    patterns, counts = np.unique(answers, axis=0, return_counts=True)
    joint = weights * np.where(patterns[:, None], chances, 1 - chances).prod(2)
    shares = joint / joint.sum(1, keepdims=True)
    assert fit["g_squared"] == pytest.approx(2 * counts @ np.log(counts / 2000 / joint.sum(1)))
    assert fit["degrees_of_freedom"] == 31 - 11
    assert fit["entropy"] == pytest.approx(1 - counts @ stats.entropy(shares, axis=1) / (2000 * np.log(2)))
    expected = 2000 * np.einsum("c,ic,jc->ij", weights, *([1 - chances[:, j], chances[:, j]] for j in (3, 4)))
    observed = stats.contingency.crosstab(answers[:, 3], answers[:, 4]).count
    chi_squared = pytest.approx(((observed - expected) ** 2 / expected).sum())
    assert fit["bivariate_residuals"][0] == {"first": "d", "second": "e", "value": chi_squared}


def test_what_the_sample_misses_stops_no_fit():
    rng = np.random.default_rng(17)
    groups = np.arange(60_000) % 2
    values = np.column_stack([rng.poisson(np.array([[3, 30], [30, 3]])[groups]), np.full(len(groups), np.nan)])
    values[5, 0], values[:12, 2] = 2.5, rng.integers(20, 90, 12)
    assert adjusted_rand_score(groups, emstep.cluster(values).labels) > 0.99


def test_awkward_tables_end_in_clusters_or_a_message():
    rng = np.random.default_rng(18)
    for _ in range(60):
        n, d = rng.choice([1, 2, 3, 5, 9, 40]), rng.integers(1, 5)
        values = rng.normal(size=(n, d)).round(rng.choice([0, 1, 9])) * rng.choice([1e-100, 1, 1, 1, 1e100], d)
        values = values[rng.integers(n, size=n)] if rng.random() < 0.3 else values
        values[:, -1] = 2 * values[:, 0] if rng.random() < 0.2 else values[:, -1]
        values[0, 0] *= 10.0 ** rng.choice([0, 0, 3, 12])
        values[rng.random((n, d)) < rng.choice([0, 0.3])] = np.nan
        with contextlib.suppress(emstep.InputError):
            found = emstep.cluster(values, [None, 1, 2, 3, range(1, 4)][rng.integers(5)])
            assert np.isfinite(found.to_dict()["log_likelihood"]), values

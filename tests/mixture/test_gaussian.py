"""Gaussian mixtures: units, spikes, fixed parameters, and faults that users reported of other tools."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from kit import shared_file
from mixture_cases import simulate
from scipy import stats
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import emstep

IRIS = datasets.load_iris().data


def fit(values, k, **options):
    return emstep.GaussianMixture(k, random_state=0, **options).fit(values)


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_offsets_and_units_change_nothing(form):
    scales = np.full(4, 1e-9) if form == "spherical" else np.array([1e-9, 1, 1e7, 1e-3])
    offsets = scales * [0, 1e6, -1e5, 3]
    plain, moved = fit(IRIS, 3, covariance_type=form), fit(IRIS * scales + offsets, 3, covariance_type=form)
    np.testing.assert_array_equal(plain.predict(IRIS), moved.predict(IRIS * scales + offsets))
    np.testing.assert_allclose((moved.means_ - offsets) / scales, plain.means_, atol=1e-4)
    assert moved.log_likelihood_ + 150 * np.log(scales).sum() == pytest.approx(plain.log_likelihood_, abs=1e-5)


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical", "VEV"])
@pytest.mark.parametrize(("n", "d"), [(20, 1), (300, 1), (300, 3), (20_000, 2)])
def test_tight_clusters_far_apart(form, n, d):
    near, far = np.random.default_rng(0).standard_normal((2, n, d))
    fitted = fit(np.vstack([near, far + 1e8]), 2, covariance_type=form).result_
    variances = fitted.family.describe(fitted.params.components)["covariances"].diagonal(0, 1, 2)
    assert fitted.converged
    assert not fitted.notes
    assert variances.mean() == pytest.approx(
        (near.var(0).mean() + far.var(0).mean()) / 2, rel=1e-2 if form == "VEV" else 1e-6
    )


def test_a_real_tight_cluster_is_kept():
    rng = np.random.default_rng(1)
    fitted = fit(np.r_[rng.normal(0, 1, 300), rng.normal(0.5, 1e-4, 60)][:, None], 2)
    np.testing.assert_allclose(np.sqrt(fitted.covariances_.ravel()), [1, 1e-4], rtol=0.2)


def test_a_spike_on_ties_never_beats_a_proper_fit():
    rng = np.random.default_rng(2)
    rounded = np.round(np.r_[rng.normal(0, 3, 150), rng.normal(12, 3, 150)])[:, None]
    assert fit(rounded, 4).covariances_.min() > 0.1
    assert emstep.select_mixture(rounded, range(1, 25)).n_components == 2


@pytest.mark.parametrize("options", [{}, {"reg_covar": 1e-6}])
@pytest.mark.parametrize("decimals", [1, 9])
def test_a_point_mass_is_a_component(decimals, options):
    rng = np.random.default_rng(3)
    values = np.r_[np.zeros(60), rng.normal(2, 0.6, 150), rng.normal(5, 0.8, 150)].round(decimals)[:, None]
    with warnings.catch_warnings(action="error"):
        fitted = fit(values, 3, **options)
    np.testing.assert_allclose(fitted.means_.ravel(), [0, 2, 5], atol=0.2)


def test_no_row_is_more_than_certain():
    values = np.r_[np.zeros(100), np.random.default_rng(3).poisson(30, 100)][:, None]
    assert fit(values, 2).score_samples(values).max() == pytest.approx(np.log(0.5), abs=0.01)


def test_a_start_narrower_than_the_rounding_is_widened():
    values = np.r_[np.zeros(50), np.random.default_rng(0).poisson(20, 50)][:, None]
    fitted = fit(values, 2, weights_init=[0.5, 0.5], means_init=[[0], [20]], precisions_init=[[[1e4]], [[0.05]]])
    np.testing.assert_allclose(fitted.covariances_.ravel(), [0.4**2, values[50:].var()], rtol=1e-3)


def test_a_race_on_a_sample_backs_no_sliver_through_a_few_of_its_rows():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        values = 3 * rng.normal(size=(8, 2))[rng.integers(8, size=100_000)] + rng.normal(size=(100_000, 2))
        with warnings.catch_warnings(action="error"):
            assert fit(values, 8, tol=1e-5).weights_.min() > 5e-4


def test_the_users_floor_is_the_only_one():
    fitted = fit(np.array([[9999.0], [0]]), 2, covariance_type="spherical", reg_covar=0.1)
    np.testing.assert_allclose(fitted.covariances_, 0.1)


def test_under_the_users_floor_a_rounded_value_is_no_point_mass():
    rounded = np.round(np.random.default_rng(2).normal(np.repeat([0, 12], 150), 3))[:, None]
    assert fit(rounded, 4, reg_covar=1e-6).covariances_.min() > 0.1


@pytest.mark.parametrize("form", ["full", "tied", "diag", "VEE", "EEV", "VVE"])
@pytest.mark.parametrize("slip", [1e3, 1e7, 1e12])
def test_a_slip_takes_a_component_of_its_own(slip, form):
    groups = np.arange(90) % 3
    values = (np.random.default_rng(4).normal(size=(90, 3)) + 9 * groups[:, None]).round(1)
    values[5, 1], groups[5] = slip, 3
    assert adjusted_rand_score(fit(values, 4, covariance_type=form).predict(values), groups) == 1


@pytest.mark.parametrize("extra", [IRIS.sum(1), np.full(150, 3.0)])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_a_dependent_or_constant_column_leaves_the_clusters_alone(extra, scale):
    widened = np.column_stack([IRIS, extra]) * scale
    with warnings.catch_warnings(action="error"):
        assert adjusted_rand_score(fit(widened, 3).predict(widened), fit(IRIS, 3).predict(IRIS)) == 1


def test_two_normals_with_a_known_shared_sigma():
    x = np.random.default_rng(4).normal(np.repeat([0, 3], [300, 700]), 1.5)
    fitted = fit(x[:, None], 2, covariances_init=1.5**2, fixed=["covariances"])
    shares = fitted.weights_ * stats.norm.pdf(x[:, None], fitted.means_.ravel(), 1.5)
    shares /= shares.sum(1, keepdims=True)
    assert fitted.covariances_.ravel().tolist() == [2.25, 2.25]
    np.testing.assert_allclose(fitted.means_.ravel(), x @ shares / shares.sum(0), atol=1e-4)
    np.testing.assert_allclose(fitted.weights_, shares.mean(0), atol=1e-5)


def test_fixed_means_keep_their_values_and_order():
    _, values, truth = simulate("full", 500, np.random.default_rng(5))
    means = truth.components.means[::-1] + 0.3
    fitted = fit(values, 2, means_init=means, fixed="means")
    shares = fitted.predict_proba(values)[:, 0]
    np.testing.assert_array_equal(fitted.means_, means)
    np.testing.assert_allclose(
        fitted.covariances_[0], (shares * (values - means[0]).T) @ (values - means[0]) / shares.sum(), atol=1e-4
    )
    assert fitted._n_parameters() == 13


def test_many_clusters_and_a_rare_one_are_all_found():
    rng = np.random.default_rng(6)
    centres = 12.0 * np.array([(i, j) for i in range(5) for j in range(5)] + [(30, 30)])
    labels = np.r_[rng.integers(25, size=50_000), np.full(25, 25)]
    values = centres[labels] + rng.standard_normal((len(labels), 2))
    found = fit(values, 26).predict(values)
    assert len(set(zip(labels, found, strict=True))) == len(set(found)) == 26


def test_fitting_needs_one_copy_of_the_data():
    values = np.random.default_rng(7).standard_normal((1_000_000, 2))
    fit(values[:100], 2)
    tracemalloc.start()
    fit(values, 20, max_iter=1, tol=0, n_init=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes + 12e6  # the subsample and one block; responsibilities for all rows would be 160e6


def test_report_no_early_stop():
    state = np.random.RandomState(1234)
    values = np.vstack(
        [
            state.multivariate_normal([2, 4], [[5, 2], [2, 6]], 300),
            state.multivariate_normal([0, 0], [[4, 2], [2, 3]], 100),
        ]
    )
    from_truth = emstep.GaussianMixture(2, means_init=[[0, 0], [2, 4]]).fit(values)
    np.testing.assert_allclose(from_truth.weights_, [0.239, 0.761], atol=1e-3)
    assert from_truth.log_likelihood_ == pytest.approx(-1803.870, abs=1e-3)
    assert fit(values, 2).log_likelihood_ > -1803.871  # there is a higher maximum, -1803.06, which some races find


def test_report_a_wide_noise_column_does_not_hide_the_clusters():
    rng, labels = np.random.default_rng(8), np.repeat([0, 1], 200)
    values = np.column_stack([rng.normal(0, 100, 400), rng.normal(6 * labels, 1)])
    assert adjusted_rand_score(labels, fit(values, 2).predict(values)) > 0.97


def test_report_row_weights_are_copies_in_bic_too():
    weights = np.random.default_rng(9).integers(0, 4, 150)
    copies = IRIS.repeat(weights, 0)
    weighted, copied = emstep.GaussianMixture(2, random_state=0).fit(IRIS, sample_weight=weights), fit(copies, 2)
    np.testing.assert_allclose(weighted.means_, copied.means_, atol=1e-5)
    assert weighted.bic(IRIS, weights) == pytest.approx(copied.bic(copies))
    assert weighted.icl(IRIS, weights) == pytest.approx(copied.icl(copies))


def test_report_missing_cells():
    fitted = fit(pd.read_csv(shared_file("mixtures/airquality.csv")).iloc[:, :4], 1)
    np.testing.assert_allclose(fitted.means_[0], [41.871, 184.847, 9.958, 77.882], atol=1e-3)
    assert fitted.log_likelihood_ == pytest.approx(-2326.6974, abs=1e-4)


@pytest.mark.parametrize("criterion", ["bic", "icl"])
def test_report_model_choice_leaves_out_spikes(criterion):
    waiting = pd.read_csv(shared_file("mixtures/faithful.csv"))[["waiting"]]
    best = emstep.select_mixture(waiting, [1, 2, 3, 5, 20, 51], "full", criterion=criterion)
    assert (best.n_components, round(best.bic(waiting))) == (2, 2096)
    assert not best.candidates_[-1].usable


@pytest.mark.filterwarnings("ignore::emstep.shell.estimator.FitWarning")
@pytest.mark.parametrize("seed", range(5))
def test_report_an_unlucky_start_is_dropped(seed):
    values = np.random.default_rng(seed).standard_normal((20, 2)) + np.repeat([0, 3], [18, 2])[:, None]
    fitted = fit(values, 2)
    assert fitted.converged_
    assert fitted.starts_.collapsed > 0
    assert fitted.result_.notes or 20 * fitted.weights_.min() >= 3.5


def test_report_death_notices_in_a_twentieth_of_the_steps():
    table = pd.read_csv(shared_file("mixtures/death_notices.csv"))
    for seed in range(5):
        options = {"start": {"rates": np.sort(np.random.default_rng(seed).uniform(0.3, 5, 2))}}
        fast, plain = (
            emstep.Mixture("poisson", 2, accelerate=on, **options).fit(table[["deaths"]], sample_weight=table.days)
            for on in (True, False)
        )
        np.testing.assert_allclose([*fast.rates_.ravel(), *fast.weights_], [1.2561, 2.6634, 0.3599, 0.6401], atol=1e-4)
        assert fast.log_likelihood_ == pytest.approx(-1989.9459, abs=1e-4)
        assert 20 * fast.result_.fit.n_expect < plain.result_.fit.n_expect

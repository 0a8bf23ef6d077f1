"""BayesianGaussianMixture against scikit-learn's."""

import warnings

import numpy as np
import pytest
from sklearn import mixture as peer
from sklearn.utils.estimator_checks import parametrize_with_checks

import emstep
from emstep.mixture import BayesianGaussianMixture

FORMS = ["full", "tied", "diag", "spherical"]
WEIGHT_PRIORS = ["dirichlet_process", "dirichlet_distribution"]
POSTERIOR = ["weights_", "means_", "covariances_", "weight_concentration_", "mean_precision_", "degrees_of_freedom_"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def blobs(seed, n=300, d=3, spread=3):
    rng = np.random.default_rng(seed)
    return spread * rng.standard_normal((3, d))[rng.choice(3, n, p=[0.5, 0.3, 0.2])] + rng.standard_normal((n, d))


def continuing(theirs, **options):
    """Our estimator, set by hand to where scikit-learn's stands."""
    ours = BayesianGaussianMixture(**theirs.get_params() | options)
    vars(ours).update({name: value for name, value in vars(theirs).items() if name.endswith("_")})
    return ours


@pytest.mark.parametrize("weight_prior", WEIGHT_PRIORS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("d", "reg_covar"), [(1, 0.0), (2, 0.0), (3, 0.01)])
def test_iterates_and_scores_are_scikit_learns(form, weight_prior, d, reg_covar):
    X = blobs(1, d=d).round(1)
    options = {"covariance_type": form, "weight_concentration_prior_type": weight_prior, "reg_covar": reg_covar}
    options |= {"mean_precision_prior": 0.3, "degrees_of_freedom_prior": d + 1.5, "warm_start": True, "tol": 0}
    theirs = peer.BayesianGaussianMixture(n_components=4, max_iter=1, random_state=0, **options).fit(X)
    ours = continuing(theirs, max_iter=7, accelerate=False).fit(X)
    theirs.set_params(max_iter=7).fit(X)
    for name in [*POSTERIOR, "precisions_", "precisions_cholesky_", "covariance_prior_", "mean_prior_"]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-9, strict=True)
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-8)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("weight_prior", WEIGHT_PRIORS)
@pytest.mark.parametrize("form", FORMS)
def test_the_bound_is_scikit_learns_and_a_default_fit_is_higher(form, weight_prior):
    X, options = blobs(2), {"n_components": 6, "covariance_type": form, "weight_concentration_prior_type": weight_prior}
    ours = BayesianGaussianMixture(random_state=0, **options).fit(X)
    assert ours.converged_
    assert (np.diff(ours.lower_bounds_) > -1e-9).all()
    assert ours.lower_bound_ > peer.BayesianGaussianMixture(random_state=0, **options).fit(X).lower_bound_ - 1e-3
    theirs = peer.BayesianGaussianMixture(reg_covar=0, warm_start=True, max_iter=1, **options)
    vars(theirs).update({name: value for name, value in vars(ours).items() if name.endswith("_")})
    assert theirs.fit(X).lower_bound_ == pytest.approx(ours.lower_bound_, abs=1e-5)


def test_spare_components_empty():
    fitted = BayesianGaussianMixture(n_components=10, random_state=0).fit(blobs(3, n=2000, spread=5))
    np.testing.assert_allclose(fitted.weights_[:4], [0.5, 0.3, 0.2, 0], atol=0.04)


def test_a_weight_is_that_many_copies_and_cells_may_be_missing():
    X, counts = blobs(4, n=120, spread=8), np.random.default_rng(0).integers(1, 4, 120)
    X[::7, 1] = np.nan
    weighted = BayesianGaussianMixture(n_components=3, random_state=0).fit(X, sample_weight=counts)
    copied = BayesianGaussianMixture(n_components=3, random_state=0).fit(X.repeat(counts, 0))
    for name in [*POSTERIOR, "lower_bound_"]:
        np.testing.assert_allclose(getattr(weighted, name), getattr(copied, name), rtol=1e-3, atol=1e-4)


def test_a_constant_column_does_no_harm():
    X = blobs(3, spread=8)
    with_constant = BayesianGaussianMixture(n_components=3, random_state=0).fit(np.column_stack([X, np.ones(len(X))]))
    np.testing.assert_allclose(with_constant.weights_, [0.5, 0.3, 0.2], atol=0.08)


@pytest.mark.parametrize("form", FORMS)
def test_saved_equals_loaded_and_it_plots(form, tmp_path):
    X = blobs(5)
    fitted = BayesianGaussianMixture(n_components=4, covariance_type=form, random_state=0, n_init=1).fit(X)
    fitted.save(tmp_path / "model.json")
    loaded = emstep.load(tmp_path / "model.json")
    for name in [*POSTERIOR, "lower_bound_"]:
        np.testing.assert_allclose(getattr(loaded, name), getattr(fitted, name), rtol=1e-12)
    np.testing.assert_allclose(loaded.score_samples(X), fitted.score_samples(X), rtol=1e-12)
    np.testing.assert_array_equal(emstep.predict(tmp_path / "model.json", X).labels, fitted.predict(X))
    assert form != "full" or loaded.plot(X).has_data()


@parametrize_with_checks([BayesianGaussianMixture()])
def test_estimator_checks(estimator, check):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        check(estimator)

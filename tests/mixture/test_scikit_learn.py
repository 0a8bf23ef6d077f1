"""The estimators as scikit-learn's users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, mixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import emstep
from emstep import families

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
IRIS = datasets.load_iris(as_frame=True).data


@parametrize_with_checks(
    [emstep.GaussianMixture(), emstep.GaussianMixture(2, n_init=1), emstep.Mixture(), emstep.NormalImputer()],
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ridge", [0, 1e-2])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 7, 13])
@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_iterates_are_scikit_learns(form, d, ridge):
    values, _, centres = datasets.make_blobs(701, d, centers=3, center_box=(-4, 4), random_state=d, return_centers=True)
    precisions = {"full": [np.eye(d)] * 3, "tied": np.eye(d), "diag": np.ones((3, d)), "spherical": np.ones(3)}[form]
    options = {
        "weights_init": [0.2, 0.3, 0.5],
        "means_init": centres + 0.5,
        "precisions_init": np.array(precisions) / 2,
    }
    options |= {"covariance_type": form, "reg_covar": ridge, "max_iter": 12, "tol": 0}
    ours, theirs = (
        emstep.GaussianMixture(3, accelerate=False, **options).fit(values),
        mixture.GaussianMixture(3, **options).fit(values),
    )
    trace = ["lower_bounds_"] * hasattr(theirs, "lower_bounds_")  # which scikit-learn 1.6 lacks
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "n_iter_", *trace):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=0, atol=1e-8, strict=True, err_msg=name
        )
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, name)(values), getattr(theirs, name)(values), rtol=1e-8, atol=1e-8)


def test_pipelines_searches_and_pickles():
    pipeline = make_pipeline(StandardScaler(), emstep.GaussianMixture(random_state=0, n_init=2))
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2]}, cv=3).fit(
        IRIS.sample(frac=1, random_state=0)
    )
    assert search.best_params_ == {"gaussianmixture__n_components": 2}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(IRIS), search.predict(IRIS))


def test_attributes_set_by_hand():
    theirs, ours = mixture.GaussianMixture(2, random_state=0).fit(IRIS.values), emstep.GaussianMixture(2)
    ours.weights_, ours.means_, ours.precisions_cholesky_ = theirs.weights_, theirs.means_, theirs.precisions_cholesky_
    np.testing.assert_allclose(ours.score_samples(IRIS.values), theirs.score_samples(IRIS.values))


def test_warm_start_continues():
    options = {"accelerate": False, "tol": 0, "n_init": 1, "random_state": 0}
    stepwise = emstep.GaussianMixture(3, max_iter=2, warm_start=True, **options).fit(IRIS).fit(IRIS)
    np.testing.assert_allclose(stepwise.means_, emstep.GaussianMixture(3, max_iter=4, **options).fit(IRIS).means_)


@pytest.mark.parametrize("kind", ["kmeans", "k-means++", "random", "random_from_data"])
def test_each_kind_of_start(kind):
    assert emstep.GaussianMixture(2, init_params=kind, random_state=0).fit(IRIS).log_likelihood_ == pytest.approx(
        -214.355, abs=1e-3
    )


def test_samples_follow_the_model():
    fitted = emstep.GaussianMixture(2, random_state=0).fit(IRIS)
    values, labels = fitted.sample(30_000)
    np.testing.assert_allclose(np.cov(values[labels == 1].T), fitted.covariances_[1], atol=0.02)
    np.testing.assert_allclose(np.bincount(labels) / 30_000, fitted.weights_, atol=0.01)


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, lambda x: x.astype(np.float32), np.ndarray.tolist, pd.DataFrame]
)
def test_any_array_layout(convert):
    whole = np.round(IRIS.values * 10)
    fits = [emstep.GaussianMixture(3, random_state=0).fit(data) for data in (whole, convert(whole))]
    np.testing.assert_allclose(fits[0].means_, fits[1].means_, rtol=1e-9)


def test_mixed_frame_with_labels_and_holes_survives_saving(tmp_path):
    rng = np.random.default_rng(0)
    group = rng.random(400) < 0.5
    frame = pd.DataFrame(
        {
            "height": rng.normal(4 * group),
            "visits": pd.array(rng.poisson(1 + 4 * group), "Int64"),
            "colour": np.where(rng.random(400) < 0.1 + 0.8 * group, "red", "blue"),
            "smokes": np.where(rng.random(400) < 0.2 + 0.6 * group, "yes", "no"),
        }
    ).mask(rng.random((400, 4)) < 0.1)
    kinds = [families.Gaussian(), families.Poisson(), families.Categorical(), families.Bernoulli()]
    family = families.Product([(kind, [name]) for kind, name in zip(kinds, frame, strict=True)])
    fitted = emstep.Mixture(family, 2, random_state=0).fit(frame)
    assert (fitted.predict(frame) == group).mean() > 0.95
    np.testing.assert_allclose(fitted.bernoulli_probabilities_.ravel(), [0.2, 0.8], atol=0.08)
    assert set(fitted.sample(50)[0][:, 2]) == {"red", "blue"}
    fitted.save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        emstep.load(tmp_path / "model.json").predict_proba(frame), fitted.predict_proba(frame)
    )
    with pytest.raises(ValueError, match="row 0, column 'colour': 'green' is not among"):
        fitted.predict(frame.assign(colour="green"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 151}, r"fewer rows \(150\)"),
        ({"n_components": 0}, "number of components"),
        ({"covariance_type": "round"}, "unknown covariance form"),
        ({"tol": -1}, "tol must be"),
        ({"fixed": ["means"]}, "without a starting value"),
        ({"fixed": ["sigma"]}, "no parameter 'sigma'"),
        ({"means_init": np.zeros((4, 2))}, r"shape \(2, 4\)"),
        ({"weights_init": [0.5, 0.6]}, "sum to 1"),
        ({"covariances_init": -np.ones((2, 4, 4))}, "positive definite"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        emstep.GaussianMixture(**{"n_components": 2} | options).fit(IRIS)

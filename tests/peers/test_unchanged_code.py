"""Idioms of scikit-learn's and hmmlearn's users that their own tests leave out, run on both libraries."""

import hmmlearn.hmm
import numpy as np
import pandas as pd
import pytest
import sklearn.mixture

from emstep import hmm, mixture

RNG = np.random.default_rng(0)
ROWS = RNG.standard_normal((300, 2)) + 4 * RNG.integers(2, size=(300, 1))
SYMBOLS = RNG.integers(2, size=(200, 1))


@pytest.mark.parametrize("name", sklearn.mixture.__all__)
def test_a_check_for_scikit_learns_class_accepts_ours(name):
    ours = getattr(mixture, name)(n_components=2, random_state=0).fit(ROWS)
    assert isinstance(ours, getattr(sklearn.mixture, name))
    np.testing.assert_allclose(np.exp(ours._estimate_log_prob_resp(ROWS)[1]), ours.predict_proba(ROWS), atol=1e-9)


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("fitted_first", [False, True])
def test_assigned_parameters_are_the_model(form, fitted_first):
    other = sklearn.mixture.GaussianMixture(2, covariance_type=form, random_state=0).fit(3 * ROWS)
    other.weights_ = np.ones(2)
    ours = mixture.GaussianMixture(2, covariance_type=form, n_init=1)
    if fitted_first:
        ours.fit(ROWS)
    ours.weights_, ours.means_, ours.precisions_cholesky_ = other.weights_, other.means_, other.precisions_cholesky_
    np.testing.assert_allclose(ours.score_samples(ROWS), other.score_samples(ROWS))
    np.testing.assert_array_equal(ours.predict(ROWS), other.predict(ROWS))


@pytest.mark.parametrize(
    ("kind", "hook"),
    [
        (mixture.GaussianMixture, "_m_step"),
        (mixture.BayesianGaussianMixture, "_estimate_weights"),
        (hmm.GaussianHMM, "_do_mstep"),
        (hmm.GMMHMM, "_compute_log_likelihood"),
    ],
)
def test_an_overridden_step_is_refused_by_name(kind, hook):
    with pytest.raises(NotImplementedError, match=f"{hook}.*Adding a family"):
        type("Mine", (kind,), {hook: print})().fit(ROWS)
    patched = type("Harmless", (kind,), {})().fit(ROWS)
    setattr(patched, hook, print)
    with pytest.raises(NotImplementedError, match=hook):
        patched.fit(ROWS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("tol", [None, 1e-3])
def test_one_update_at_a_time_ends_at_the_top(tol):
    model = mixture.GaussianMixture(2, tol=tol, warm_start=True, max_iter=1, random_state=0)
    assert any(model.fit(ROWS).converged_ for _ in range(100))
    assert model.score(ROWS) == pytest.approx(mixture.GaussianMixture(2).fit(ROWS).score(ROWS), abs=1e-3)


@pytest.mark.parametrize("library", [hmmlearn.hmm, hmm])
def test_a_fitted_categorical_model_samples_new_sequences_repeatably(library):
    def samples():
        model = library.CategoricalHMM(2, random_state=0, n_iter=10_000).fit(SYMBOLS)
        return [model.sample(60)[0].tobytes() for _ in range(5)]

    assert len(set(first := samples())) == 5
    assert samples() == first


@pytest.mark.parametrize("start", [None, [[0.5, 0.5, 0, 0]]])
def test_a_prior_reaches_symbols_that_were_never_seen(start):
    model = hmm.CategoricalHMM(n_features=4, emissionprob_prior=2, init_params="st" if start else "ste")
    if start:
        model.emissionprob_ = np.array(start)
    expected = (np.bincount(SYMBOLS[:, 0], minlength=4) + 1) / 204
    np.testing.assert_allclose(model.fit(SYMBOLS).emissionprob_[0], expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_monitor_is_obeyed_whether_assigned_or_edited():
    def updates(change):
        model = hmm.GaussianHMM(3, random_state=0, n_init=1, accelerate=False)
        change(model)
        return model.fit(ROWS).monitor_.iter

    assert hmm.GaussianHMM().monitor_.tol == 0.01
    assert updates(lambda model: setattr(model, "monitor_", hmm.ConvergenceMonitor(0, 4, False))) == 4
    assert updates(lambda model: setattr(model.monitor_, "n_iter", 3)) == 3
    assert updates(lambda model: setattr(model.monitor_, "tol", 50.0)) < 20 < updates(lambda model: None)


def test_columns_go_by_position_and_sequences_in_any_order():
    model = hmm.GaussianHMM(3, random_state=0, n_init=1).fit(pd.DataFrame(ROWS, columns=["a", "b"]), [100, 200])
    np.testing.assert_array_equal(model.predict(pd.DataFrame(ROWS, columns=["c", "d"])), model.predict(ROWS))
    with pytest.raises(ValueError, match="model's order"):
        model.predict(pd.DataFrame(ROWS, columns=["b", "a"]))
    swapped = hmm.GaussianHMM(3, random_state=0, n_init=1).fit(np.roll(ROWS, 200, axis=0), [200, 100])
    np.testing.assert_allclose(swapped.means_, model.means_, rtol=1e-9)


def test_a_bad_cell_is_named_by_the_users_row():
    counts = np.ones((30, 1))
    counts[25] = -1
    with pytest.raises(ValueError, match="row 25"):
        hmm.PoissonHMM(2).fit(counts, [20, 10])


def test_init_sets_starting_values_and_check_reads_them():
    model = hmm.GaussianHMM(2, random_state=0)
    model._init(ROWS)
    model._check()
    model.transmat_ = np.ones((3, 3))
    with pytest.raises(ValueError, match="shape"):
        model._check()

"""The classes with hmmlearn's interface: its iterates, its calls, and the faults that its users have reported."""

import inspect
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import emstep
from emstep import hmm as ours
from emstep.hmm.hmmlearn.classes import ConvergenceMonitor

theirs = pytest.importorskip("hmmlearn.hmm")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

K, M, D = 3, 2, 2
LENGTHS = [150, 1, 249]
FORMS = ["spherical", "diag", "full", "tied"]
CHAIN_PRIORS = {"startprob_prior": np.arange(1, 4), "transmat_prior": 1 + 4 * np.eye(K)}


def covariances(form, rng, shape):
    roots = rng.normal(size=(*(shape[:-1] if form == "tied" else shape), D, D))
    if form in ("full", "tied"):
        return roots @ roots.swapaxes(-1, -2) + np.eye(D)
    return rng.uniform(1, 2, shape if form == "spherical" else (*shape, D))


def attributes(name, options, seed):
    rng, form = np.random.default_rng(seed), options.get("covariance_type")
    values = {"startprob_": rng.dirichlet(np.ones(K)), "transmat_": rng.dirichlet(np.full(K, 3), K)}
    if name == "PoissonHMM":
        return values | {"lambdas_": rng.uniform(1, 9, (K, D))}
    if form is None:
        return values | {"emissionprob_": rng.dirichlet(np.ones(4), K)}
    shape = (K, M) if name == "GMMHMM" else (K,)
    values |= {"means_": 2 * rng.normal(size=(*shape, D)), "covars_": covariances(form, rng, shape)}
    return values | ({"weights_": rng.dirichlet(np.full(M, 5), K)} if name == "GMMHMM" else {})


def by_hand(library, name, options, seed=1, **more):
    model = getattr(library, name)(K, **{"init_params": "", "tol": -np.inf, **options, **more})
    for attribute, value in attributes(name, options, seed).items():
        setattr(model, attribute, value)
    return model


def gmm_priors(form):
    wishart = {"covars_prior": np.eye(D), "covars_weight": 2.0}
    priors = wishart if form in ("full", "tied") else {"covars_prior": 1.5, "covars_weight": 0.7}
    return priors | {"weights_prior": 2.0, "means_prior": 0.5, "means_weight": 3.0}


GAUSSIAN_PRIORS = {"means_prior": 0.5, "means_weight": 3, "covars_prior": 0.7, "covars_weight": 5}
CASES = [
    ("CategoricalHMM", {}),
    ("CategoricalHMM", {"emissionprob_prior": 2.5, **CHAIN_PRIORS}),
    ("CategoricalHMM", {"params": "te"}),
    ("PoissonHMM", {}),
    ("PoissonHMM", {"lambdas_prior": 30.0, "lambdas_weight": 20.0, "params": "sl"}),
    ("MultinomialHMM", {"n_trials": 5}),
    *(("GaussianHMM", {"covariance_type": form, "covars_prior": 0}) for form in FORMS),
    *(("GaussianHMM", {"covariance_type": form, **GAUSSIAN_PRIORS}) for form in FORMS),
    *(("GaussianHMM", {"covariance_type": "full", **GAUSSIAN_PRIORS, "params": letters}) for letters in ("mc", "tm")),
    *(("GMMHMM", {"covariance_type": form, "n_mix": M}) for form in FORMS),
    *(("GMMHMM", {"covariance_type": form, "n_mix": M, **gmm_priors(form)}) for form in FORMS),
    ("GMMHMM", {"covariance_type": "diag", "n_mix": M, "params": "tmw"}),
]


def data_for(name, options):
    return by_hand(ours, name, options, seed=0).sample(sum(LENGTHS), random_state=0)[0]


@pytest.mark.filterwarnings("ignore:Degenerate")
@pytest.mark.parametrize(("name", "options"), CASES)
def test_iterates_are_hmmlearns(name, options):
    X = data_for(name, options)
    own = by_hand(ours, name, options, n_iter=6, accelerate=False).fit(X, LENGTHS)
    peer = by_hand(theirs, name, options, n_iter=6).fit(X, LENGTHS)
    for attribute in attributes(name, options, 0):
        wanted = getattr(peer, attribute)
        if (name, attribute, options.get("covariance_type")) == ("GaussianHMM", "covars_", "spherical"):
            wanted = wanted[::D]  # it repeats each matrix
        np.testing.assert_allclose(getattr(own, attribute), wanted, rtol=1e-7, atol=1e-10)
    np.testing.assert_allclose(own.monitor_.history, peer.monitor_.history, rtol=1e-10)
    assert (own.monitor_.iter, own.n_features) == (6, peer.n_features)
    for method in ("score", "predict", "predict_proba"):
        np.testing.assert_allclose(getattr(own, method)(X, LENGTHS), getattr(peer, method)(X, LENGTHS), atol=1e-7)
    assert own.log_likelihood_ == pytest.approx(peer.score(X, LENGTHS))
    assert own.decode(X)[0] == pytest.approx(peer.decode(X)[0])
    uncounted = (K - 1) * (M - 1) * (name == "GMMHMM")  # it counts the weights of one state only
    assert (own.aic(X) - 2 * uncounted, own.bic(X) - np.log(len(X)) * uncounted) == pytest.approx(
        (peer.aic(X), peer.bic(X))
    )
    np.testing.assert_array_equal(own.decode(X, algorithm="map")[1], peer.decode(X, algorithm="map")[1])
    np.testing.assert_allclose(own.get_stationary_distribution(), peer.get_stationary_distribution())


@pytest.mark.parametrize(("name", "options"), [case for case in CASES if "params" not in case[1]][::2])
def test_default_fit_survives_a_file_and_beats_the_truth(name, options, tmp_path):
    X, model = data_for(name, options), getattr(ours, name)(K, **options, random_state=0, n_init=3)
    model = clone(model).fit(X, LENGTHS)
    assert model.monitor_.converged
    assert model.score(X, LENGTHS) > by_hand(ours, name, options, seed=0).score(X, LENGTHS) - 10 * (len(options) > 2)
    model.save(tmp_path / "model.json")
    for copy in (emstep.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert copy.score(X, LENGTHS) == model.score(X, LENGTHS) == pytest.approx(copy.log_likelihood_)


@pytest.mark.parametrize("name", theirs.__all__)
def test_arguments_come_in_hmmlearns_order(name):
    own, peer = (list(inspect.signature(getattr(library, name)).parameters.values()) for library in (ours, theirs))
    assert [(p.name, p.kind) for p in own[: len(peer)]] == [(p.name, p.kind) for p in peer]
    changed = {p.name for p, q in zip(own, peer, strict=False) if p.default != q.default}
    assert changed <= {"n_iter", "tol", "min_covar", "covars_prior"}


def test_zeros_stay_zero_under_a_prior():
    X = np.repeat([0.0, 3, 6], 30)[:, None] + np.random.default_rng(0).normal(size=(90, 1))
    model = ours.GaussianHMM(3, startprob_prior=2, transmat_prior=2, init_params="mc", random_state=0)
    model.startprob_, model.transmat_ = [1, 0, 0], [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]
    model.fit(X[::-1])
    np.testing.assert_array_equal(model.transmat_ > 0, np.eye(3) + np.eye(3, k=1))
    np.testing.assert_array_equal(model.startprob_, [1, 0, 0])
    np.testing.assert_allclose(model.means_[:, 0], [6, 3, 0], atol=0.5)


def test_a_monitor_of_the_users_own_stops_the_fit(capsys):
    class Impatient(ConvergenceMonitor):
        @property
        def converged(self):
            return self.iter == 3

    model = by_hand(ours, "PoissonHMM", {}, verbose=True)
    model.monitor_ = Impatient(model.monitor_.tol, model.monitor_.n_iter, model.monitor_.verbose)
    assert model.fit(data_for("PoissonHMM", {})).n_iter_ == 3
    assert len(capsys.readouterr().err.splitlines()) == 3


def test_set_params_reaches_the_fit():
    model = by_hand(ours, "PoissonHMM", {}, n_iter=2, random_state=5)
    assert model.monitor_.n_iter == 2
    assert model.set_params(n_iter=7).fit(data_for("PoissonHMM", {})).monitor_.iter == 7
    assert model.random_state == 5


def test_fixed_keeps_a_value_set_by_hand():
    model = ours.PoissonHMM(K, fixed=["transmat"], random_state=0)
    model.transmat_ = transitions = np.full((K, K), 1 / K)
    np.testing.assert_array_equal(model.fit(data_for("PoissonHMM", {})).transmat_, transitions)


@pytest.mark.parametrize("form", FORMS)
def test_covars_of_one_model_start_another(form):
    first, second = (by_hand(ours, "GaussianHMM", {"covariance_type": form}, seed) for seed in (0, 1))
    second.covars_ = first.covars_
    assert first.covars_.shape == (K, D, D)
    np.testing.assert_array_equal(second.covars_, first.covars_)


def test_attribute_edited_in_place_takes_effect():
    model, X = toy(), column([0, 0, 1])
    before = model.score(X)
    model.emissionprob_[:] = 0.5
    assert before != model.score(X) == pytest.approx(3 * np.log(0.5))


def test_wrong_calls_are_refused():
    X, model = np.zeros((10, D)), by_hand(ours, "PoissonHMM", {})
    for data, lengths in (
        (X[:, 0], None),
        (X, [3, 3]),
        (X, [12, -2]),
        (X, [4.5, 5.5]),
        (X[:, :1], None),
        (X - 1, None),
    ):
        with pytest.raises(ValueError, match=r"2D|lengths|columns|row 0"):
            model.score(data, lengths)
    with pytest.raises(NotFittedError, match="startprob_"):
        ours.GaussianHMM(2).predict(X)
    with pytest.raises(ValueError, match="row 2, column 0: 9 is not"):
        toy().score([[0], [1], [9]])


# Faults that users have reported


def toy(**options):
    model = ours.CategoricalHMM(2, **options)
    model.startprob_, model.transmat_ = np.array([0.5, 0.5]), np.array([[0.9, 0.1], [0.1, 0.9]])
    model.emissionprob_ = np.array([[0.8, 0.2], [0.2, 0.8]])
    return model


def column(*parts):
    return np.concatenate(parts)[:, None]


def two_levels(rng):
    return column(rng.normal(1100, 130, 28), rng.normal(850, 125, 72))


def test_converged_means_that_the_tolerance_was_met():
    X = column([0] * 60, [1], [0] * 60, [1, 1, 0, 1, 1, 1, 0, 1], [0] * 30)
    with pytest.raises(ValueError, match=r"concentrations.*starting values"):
        ours.CategoricalHMM(2, startprob_prior=[0.5, 0.5], transmat_prior=[[0.9, 0.1], [0.3, 0.7]]).fit(X)
    for seed in range(3):
        model = ours.CategoricalHMM(2, random_state=seed).fit(X)
        assert model.monitor_.converged
        np.testing.assert_allclose([model.startprob_.sum(), *model.transmat_.sum(1), *model.emissionprob_.sum(1)], 1)
    with pytest.warns(ConvergenceWarning):
        assert not ours.PoissonHMM(3, n_iter=2).fit(data_for("PoissonHMM", {})).monitor_.converged


def test_posterior_decoding_returns_a_log():
    log_probability, path = toy().decode(column([0, 0, 1, 1]), algorithm="map")
    assert (log_probability, path.tolist()) == (pytest.approx(-1.2657, abs=1e-4), [0, 0, 1, 1])


def test_a_missing_step_keeps_its_place():
    gap = toy().score(column([0, np.nan, 1]))
    assert gap == pytest.approx(np.logaddexp(*(toy().score(column([0, symbol, 1])) for symbol in (0, 1))))
    X = two_levels(np.random.default_rng(0))
    X[40] = np.nan
    assert ours.GaussianHMM(2, random_state=0).fit(X).predict(X)[39:42].tolist() == [0, 0, 0]


def test_a_missing_coordinate_is_marginalised():
    model, narrow = by_hand(ours, "GaussianHMM", {"covariance_type": "full"}), ours.GaussianHMM(K)
    narrow.startprob_, narrow.transmat_ = model.startprob_, model.transmat_
    narrow.means_, narrow.covars_ = model.means_[:, :1], model.covars_[:, 0, :1]
    X = model.sample(50, random_state=0)[0]
    assert model.score(X * [1, np.nan]) == pytest.approx(narrow.score(X[:, :1]))


def test_filtered_probabilities_use_only_the_past():
    X = column([0, 1, 1, 1])
    np.testing.assert_allclose(toy().filter_proba(X)[:, 0], [0.8, 0.415730, 0.160083, 0.068782], atol=1e-6)
    assert toy().predict_proba(X)[0, 0] == pytest.approx(0.3895, abs=1e-4)


@pytest.mark.parametrize("kind", [ours.GaussianHMM, ours.GMMHMM])
def test_min_covar_is_no_floor(kind):
    calm = np.arange(600) // 100 % 2 == 0
    returns = np.random.default_rng(0).normal(0, np.where(calm, 0.004, 0.02))[:, None]
    states = kind(2, min_covar=1e-3, random_state=0).fit(returns).predict(returns)
    assert max((states == calm).mean(), (states != calm).mean()) > 0.95


def test_states_come_in_one_order_and_units_change_nothing():
    X = two_levels(np.random.default_rng(0))
    fits = [ours.GaussianHMM(2, random_state=seed).fit(X * 10.0**-seed) for seed in range(6)]
    for seed, model in enumerate(fits):
        np.testing.assert_allclose(model.means_ * 10**seed, np.sort(fits[0].means_, axis=0), rtol=1e-5)


def test_several_symbol_columns_are_not_flattened():
    X = np.random.default_rng(0).integers(2, size=(50, 3))
    with pytest.raises(ValueError, match=r"one column of symbols.*emstep.HMM"):
        ours.CategoricalHMM(2).fit(X)
    assert len(emstep.HMM("categorical", 2, n_init=2, random_state=0).fit(X).predict(X)) == 50


def test_symbols_given_to_the_multinomial_model():
    models = ours.MultinomialHMM(3, n_trials=2), ours.CategoricalHMM(3)
    for model in models:
        model.startprob_, model.transmat_ = [0.2, 0.4, 0.4], [[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]]
        model.emissionprob_ = [[0.5, 0.5], [0.4, 0.6], [0.7, 0.3]]
    with pytest.raises(ValueError, match="use CategoricalHMM"):
        models[0].decode(column([1, 1, 0]))
    log_probability, path = models[1].decode(column([1, 1, 0]))
    assert (log_probability, path.tolist()) == (pytest.approx(-4.240527, abs=1e-6), [1, 1, 1])


def test_overwriting_a_value_set_by_hand_is_announced(caplog):
    model = toy(init_params="t", params="", random_state=0)
    for _ in range(2):
        model.fit(column([0, 0, 1, 1]))
    np.testing.assert_array_equal(model.emissionprob_, toy().emissionprob_)
    assert [record.args[0] for record in caplog.records] == ["transmat_"]


def test_impossible_observation_scores_minus_infinity_and_is_placed():
    model = toy()
    model.emissionprob_ = [[0.5, 0.5, 0], [0.1, 0.9, 0]]
    with pytest.warns(RuntimeWarning, match="row 2: this observation is impossible"):
        assert model.score(column([0, 1, 2, 0])) == -np.inf
    with pytest.raises(ValueError, match="row 2: this observation is impossible"):
        model.predict(column([0, 1, 2, 0]))

"""Covariates, labels, subjects and noise, against likelihoods that are written out here and optimised directly."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import log_softmax, logsumexp, softmax

import emstep
from emstep.latent.logit import Separation
from emstep.mixture.clustering import SamplingWeights

EXACT = {"family": "gaussian", "tol": 1e-12}


def people(n, rng, rows_each=1):
    """Two groups whose odds depend on age and sex. A third of the rows have their group's name."""
    age, sex = rng.uniform(20, 80, n), rng.integers(2, size=n)
    group = rng.random(n) < 1 / (1 + np.exp(3 - 0.05 * age - sex))
    frame = pd.DataFrame({"person": np.arange(n), "age": age, "sex": np.array(["f", "m"])[sex], "group": group})
    frame = frame.assign(w=rng.integers(0, 4, n)).loc[frame.index.repeat(rows_each)].sample(frac=1, random_state=0)
    names = np.where(rng.random(len(frame)) < 0.3, np.where(frame.group, "sick", "healthy"), None)
    return frame.assign(x=rng.normal(3.0 * frame.group, 1 + 0.5 * frame.group), known=names).reset_index(drop=True)


def mixture_log_likelihood(frame, options, log_odds, means, log_sds):
    logs = np.nan_to_num(stats.norm.logpdf(frame.x.to_numpy()[:, None], means, np.exp(log_sds)))
    if options.get("noise"):
        logs = np.column_stack([logs, -np.log(frame.x.max() - frame.x.min()) * frame.x.notna()])
    for c, name in enumerate(["healthy", "sick"] if "labels" in options else []):
        logs[np.ix_(frame.known == name, np.arange(logs.shape[1]) != c)] = -np.inf
    if "sequence" in options:
        logs = np.array([logs[rows].sum(0) for rows in frame.groupby("person").indices.values()])
        frame = frame.groupby("person").first()
    terms = np.column_stack([np.ones(len(frame)), frame.age, frame.sex == "m"])[:, : log_odds.shape[1]]
    return frame.w @ logsumexp(logs + log_softmax(terms @ log_odds.T, axis=1), axis=1)


def assert_is_maximum(log_likelihood, estimate, value):
    assert log_likelihood(estimate) == pytest.approx(value, abs=1e-6)
    assert -optimize.minimize(lambda own: -log_likelihood(own), estimate, options={"maxiter": 6}).fun < value + 1e-4


OPTIONS = {"covariates": ["age", "sex"], "labels": "known", "sequence": "person", "noise": True}


@pytest.mark.parametrize("names", [[name] for name in OPTIONS] + [list(OPTIONS)], ids="+".join)
def test_a_mixture_is_at_the_maximum_of_its_likelihood(names, tmp_path):
    rng, options = np.random.default_rng(0), {name: OPTIONS[name] for name in names}
    frame = people(120, rng, 3) if "sequence" in options else people(400, rng)
    if "noise" in options:
        frame.loc[frame.person % 8 == 0, "known"] = None
        frame.loc[frame.person % 8 == 0, "x"] = rng.uniform(-25, 25, (frame.person % 8 == 0).sum())
    frame.loc[::17, "x"] = np.nan
    found = emstep.cluster(frame, 2, columns=["x"], weights="w", **options, **EXACT)
    own = found.to_dict()
    shares = np.append(own["weights"], own.get("noise", []))
    log_odds = own.get("log_odds", np.log(shares / shares[0])[:, None])
    estimate = np.concatenate([log_odds[1:], own["means"], np.log(own["covariances"]) / 2], axis=None)

    def log_likelihood(vector):
        odds = np.vstack([np.zeros(log_odds.shape[1]), vector[:-4].reshape(log_odds[1:].shape)])
        return mixture_log_likelihood(frame, options, odds, vector[-4:-2], vector[-2:])

    assert own["n_parameters"] == len(estimate)
    assert_is_maximum(log_likelihood, estimate, own["log_likelihood"])
    found.save(path := tmp_path / "model.json")
    assert json.loads(path.read_text())["format_version"] == (1 if names == ["labels"] else 2)
    applied, unlabelled = emstep.predict(path, frame), {name: options[name] for name in options.keys() - {"labels"}}
    expected = mixture_log_likelihood(frame.assign(w=1), unlabelled, log_odds, estimate[-4:-2], estimate[-2:])
    assert applied.to_dict()["log_likelihood"] == pytest.approx(expected)
    if "labels" in options:
        rows = found.by_row()["clusters.csv"]
        assert (rows["class"] == frame.known)[frame.known.notna()].all()
    else:
        np.testing.assert_allclose(applied.probabilities, found.probabilities)
    if "sequence" in options:
        assert frame.assign(cluster=found.labels).groupby("person").cluster.nunique().max() == 1
    if "noise" in options:
        assert (applied.labels[frame.x.abs() > 15] == -1).all()


def chain(rng, n=150):
    frame = pd.DataFrame({"run": np.arange(n) * 3 // n, "heat": rng.normal(20, 5, n), "state": 0})
    for t in range(1, n):
        before = frame.state[t - 1]
        leaves = rng.random() < 1 / (1 + np.exp(1.5 - (0.2 - 0.4 * before) * (frame.heat[t] - 20)))
        frame.loc[t, "state"] = before ^ leaves
    known = np.where(rng.random(n) < 0.2, np.array(["rest", "walk"])[frame.state], None)
    return frame.assign(x=rng.normal(2.5 * frame.state), known=known)


def chain_logs(frame, labelled, log_odds, means, log_sds):
    logs = np.nan_to_num(stats.norm.logpdf(frame.x.to_numpy()[:, None], means, np.exp(log_sds)))
    if labelled:
        logs[frame.known == "rest", 1] = logs[frame.known == "walk", 0] = -np.inf
    terms = np.column_stack([np.ones(len(frame)), frame.heat])[:, : log_odds.shape[2]]
    return logs, log_softmax(np.einsum("ijq,tq->tij", log_odds, terms), axis=2)


@pytest.mark.parametrize("names", [["covariates"], ["labels"], ["covariates", "labels"]], ids="+".join)
def test_a_hidden_markov_model_is_at_the_maximum_of_its_likelihood(names, tmp_path):
    frame, options = (
        chain(np.random.default_rng(1)),
        {name: {"covariates": ["heat"], "labels": "known"}[name] for name in names},
    )
    frame.loc[::13, "x"] = np.nan
    found = emstep.fit_hmm(frame, 2, columns=["x"], sequence="run", **options, **EXACT)
    own, leaving, runs = found.to_dict(), ~np.eye(2, dtype=bool), frame.run.to_numpy()
    log_odds = own.get("log_odds", np.log(own["transitions"] / own["transitions"].diagonal()[:, None])[:, :, None])
    estimate = np.concatenate([log_odds[leaving], own["means"], np.log(own["covariances"]) / 2], axis=None)

    def log_likelihood(vector):
        odds, total, ahead = np.zeros(log_odds.shape), 0.0, None
        odds[leaving] = vector[:-4].reshape(2, -1)
        logs, moves = map(np.exp, chain_logs(frame, "labels" in options, odds, vector[-4:-2], vector[-2:]))
        for t in range(len(frame)):
            ahead = logs[t] * (ahead @ moves[t] if t and runs[t] == runs[t - 1] else own["start"])
            total, ahead = total + np.log(ahead.sum()), ahead / ahead.sum()
        return total

    assert own["n_parameters"] == len(estimate) + 1
    assert_is_maximum(log_likelihood, estimate, own["log_likelihood"])
    if "labels" in options:
        assert (found.by_row()["states.csv"]["class"] == frame.known)[frame.known.notna()].all()

    found.save(path := tmp_path / "model.json")
    short = frame[20:29]
    logs, moves = chain_logs(short, False, log_odds, estimate[-4:-2], estimate[-2:])
    paths, steps = np.array(list(itertools.product(range(2), repeat=len(short)))), np.arange(len(short))
    joint = np.log(own["start"] + 1e-300)[paths[:, 0]] + logs[steps, paths].sum(1)
    joint += moves[steps[1:], paths[:, :-1], paths[:, 1:]].sum(1)
    decoded = emstep.decode_hmm(path, short, method="viterbi")
    assert decoded.log_likelihood == pytest.approx(logsumexp(joint))
    np.testing.assert_array_equal(decoded.states - 1, paths[joint.argmax()])
    np.testing.assert_allclose(decoded.probabilities[:, 1], softmax(joint) @ paths, atol=1e-8)


def test_estimators_take_columns_by_name_or_beside_the_data(tmp_path):
    frame = people(300, np.random.default_rng(2))
    job = emstep.cluster(frame, columns=["x"], covariates=["age", "sex"], labels="known", errors=True, **EXACT)
    named = emstep.Mixture().fit(frame[["x", "age", "sex", "known"]], covariates=["age", "sex"], labels="known")
    codes = frame.known.map({"healthy": 0, "sick": 1}).fillna(-1).to_numpy(int)
    terms = np.column_stack([frame.age, frame.sex == "m"])
    beside = emstep.Mixture().fit(frame[["x"]].to_numpy(), covariates=terms, labels=codes)
    for model in (named, beside):
        np.testing.assert_allclose(model.log_odds_, job.to_dict()["log_odds"], atol=1e-3)
    assert (named.classes_.tolist(), beside.classes_.tolist()) == (["healthy", "sick"], [0, 1])
    named.save(path := tmp_path / "model.json")
    predicted = emstep.load(path).predict(frame[["x", "age", "sex"]])
    np.testing.assert_array_equal(predicted, named.classes_[beside.predict(frame[["x"]].to_numpy(), covariates=terms)])
    errors = named.standard_errors(frame[["x", "age", "sex", "known"]]).errors["log_odds"]
    np.testing.assert_allclose(errors, job.to_dict()["standard_errors"]["log_odds"], rtol=1e-3)
    with pytest.raises(emstep.InputError, match="needs its covariates"):
        named.predict(frame[["x"]])

    frame = chain(np.random.default_rng(3))
    job = emstep.fit_hmm(frame, columns=["x"], covariates=["heat"], labels="known", **EXACT)
    model = emstep.HMM().fit(frame[["x"]], covariates=frame.heat, labels=frame.known)
    assert model.log_likelihood_ == pytest.approx(job.log_likelihood, abs=1e-4)
    assert (model.predict(frame[["x", "heat"]]) == frame.state).mean() > 0.85


def test_separation_is_survived_and_reported():
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"year": 2000 + np.arange(80) / 4, "x": rng.normal(10.0 * (np.arange(80) >= 30))})
    found = emstep.cluster(frame, 2, columns=["x"], covariates=["year"], family="gaussian")
    assert Separation in map(type, found.notes)
    assert found.to_dict()["converged"]
    best = sum(stats.norm.logpdf(part, part.mean(), part.std(ddof=0)).sum() for part in (frame.x[:30], frame.x[30:]))
    assert found.to_dict()["log_likelihood"] == pytest.approx(best, abs=1e-3)
    mixed = emstep.cluster(people(300, rng), 2, columns=["x"], covariates=["age"], family="gaussian")
    assert Separation not in map(type, mixed.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("covariates gap", "line 4, column 'gap'.*missing"),
        ("covariates age,twice", "'age', 'twice' are collinear"),
        ("covariates same", "'same' has only one value"),
        ("covariates age sequence who", "line 2, column 'age'.*differ"),
        ("labels kind sequence who", "line 2, column 'kind'.*differ"),
        ("labels who", "3 classes"),
    ],
)
def test_bad_columns_are_named(options, message, tmp_path):
    rows = ["1,30,60,1,5,a,p", "2,31,62,2,5,a,q", "9,40,80,,5,b,", "8,44,88,4,5,b,", "7,50,100,3,5,c,q"]
    (path := tmp_path / "t.csv").write_text("\n".join(["x,age,twice,gap,same,who,kind", *rows]))
    words = options.split()
    options = {
        name: value.split(",") if name == "covariates" else value
        for name, value in zip(words[::2], words[1::2], strict=True)
    }
    with pytest.raises(emstep.InputError, match=message):
        emstep.cluster(path, 2, columns=["x"], family="poisson", **options)


def test_a_level_unseen_in_the_fit_is_named(tmp_path):
    frame = people(100, np.random.default_rng(5))
    emstep.cluster(frame, 2, columns=["x"], covariates=["sex"], **EXACT).save(path := tmp_path / "model.json")
    with pytest.raises(emstep.InputError, match="column 'sex': 'x' is not among"):
        emstep.predict(path, frame.assign(sex="x"))


def test_a_search_with_covariates_finds_the_groups():
    frame = people(150, np.random.default_rng(6), 3)
    assert emstep.cluster(frame, columns=["x"], covariates=["age"], sequence="person").k == 2


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_cover_the_truth(weighted):
    """Of the log odds, the means and an outcome by class. With weights, the sample favours the young fivefold."""
    rng, hits = np.random.default_rng(7), []
    start = {"log_odds": [[0, 0], [-2.5, 0.05]], "means": [0, 3], "covariances": [1, 1], "weights": [0.5, 0.5]}
    for _ in range(150):
        age = rng.uniform(20, 80, 1500 if weighted else 800)
        chances = np.where(weighted & (age > 50), 0.2, 1.0)
        age = age[rng.random(len(age)) < chances]
        group = rng.random(len(age)) < 1 / (1 + np.exp(2.5 - 0.05 * age))
        columns = {"age": age, "x": rng.normal(3.0 * group), "y": rng.normal(0.5 * group)}
        options = {"sampling_weights": "w"} if weighted else {}
        found = emstep.cluster(
            columns | {"w": np.where(age > 50, 5.0, 1.0)},
            columns=["x"],
            covariates=["age"],
            outcomes=["y"],
            covariance="tied",
            start=start | {"covariances": 1},
            errors=True,
            **options,
        ).to_dict()
        (outcome,), errors = found["outcomes"], found["standard_errors"]
        estimates = np.concatenate([found["log_odds"][1], found["means"], outcome.means], axis=None)
        sizes = np.concatenate([errors["log_odds"][1], errors["means"], outcome.standard_errors], axis=None)
        hits.append(np.abs(estimates - [-2.5, 0.05, 0, 3, 0, 0.5]) < 1.96 * sizes)
    assert 0.93 <= np.mean(hits) <= 0.97
    assert np.mean(hits, 0).min() > 0.88


def test_sampling_weights_have_no_scale_and_their_effective_size_enters_bic():
    frame = people(200, np.random.default_rng(8))
    small, large = (
        emstep.cluster(frame.assign(w=frame.w * scale), 2, columns=["x"], sampling_weights="w", **EXACT).to_dict()
        for scale in (0.01, 5000)
    )
    size = frame.w.sum() ** 2 / (frame.w**2).sum()
    assert small["bic"] == pytest.approx(large["bic"]) == 5 * np.log(size) - 2 * small["log_likelihood"]


def test_the_three_step_correction_undoes_the_shrinking_of_differences():
    rng = np.random.default_rng(9)
    group = rng.integers(2, size=20_000)
    answer = np.where(rng.random(len(group)) < 0.2 + 0.5 * group, "yes", "no")
    columns = {
        "x": rng.normal(2.0 * group),
        "y": rng.normal(10.0 * group),
        "answer": answer,
        "z": rng.normal(size=len(group)),
    }
    found = emstep.cluster(columns, 2, columns=["x"], covariance="tied", outcomes=["y", "answer", "z"])
    y, answer, z = found.outcomes
    assert columns["y"][found.labels == 0].mean() > 1.2
    np.testing.assert_allclose(y.means, [0, 10], atol=0.4)
    np.testing.assert_allclose(answer.means, [[0.8, 0.2], [0.3, 0.7]], atol=0.03)
    assert answer.p_value < 1e-10 < 0.01 < z.p_value


def test_weights_that_cannot_be_counts_are_sampling_weights_in_a_search():
    frame = people(200, np.random.default_rng(10)).assign(w=np.linspace(500.5, 900.5, 200))
    taken, named = (
        emstep.cluster(frame, [1, 2, 3], columns=["x"], family="gaussian", **{option: "w"})
        for option in ("weights", "sampling_weights")
    )
    assert taken.to_dict()["bic"] == named.to_dict()["bic"]
    assert SamplingWeights in map(type, taken.notes)
    assert taken.trust.rows.sum() == 200


def test_lags_look_back_within_each_subject():
    rng = np.random.default_rng(11)
    paths = rng.normal(size=(12, 20)).cumsum(0)
    frame = pd.DataFrame({"who": np.tile(np.arange(20), 12), "x": paths.ravel()})  # the subjects take turns
    found = emstep.cluster(frame, 1, columns=["x"], family="gaussian", lags=1, sequence="who").to_dict()
    np.testing.assert_allclose(
        found["coefficients"].ravel(), np.polyfit(paths[:-1].ravel(), paths[1:].ravel(), 1)[::-1]
    )


@pytest.mark.parametrize("job", [emstep.cluster, emstep.fit_hmm])
def test_log_odds_can_be_held_at_those_of_a_saved_model(job, tmp_path):
    first, second = (chain(np.random.default_rng(seed)) for seed in (12, 13))
    (before := job(first, 2, columns=["x"], covariates=["heat"], **EXACT)).save(path := tmp_path / "model.json")
    before, after = before.to_dict(), job(second, start=path, fixed=["log_odds"], errors=True).to_dict()
    np.testing.assert_array_equal(after["log_odds"], before["log_odds"])
    assert after["n_parameters"] == before["n_parameters"] - np.count_nonzero(before["log_odds"])
    assert not after["standard_errors"]["log_odds"].any()
    assert (after["means"] != before["means"]).all()


def test_an_empty_list_of_covariates_is_none():
    rows = np.random.default_rng(0).normal(size=(40, 1))
    with_none, with_empty = (emstep.Mixture("gaussian", 1).fit(rows, covariates=given) for given in (None, []))
    assert with_empty.log_likelihood_ == with_none.log_likelihood_


def test_noise_is_found_in_a_table_so_large_that_the_starts_race_on_a_sample():
    rng = np.random.default_rng(0)
    rows = np.append(rng.normal(np.repeat([0, 8], 7200)), rng.uniform(-30, 40, 1600))[:, None]
    model = emstep.Mixture("gaussian", 2, noise=True, random_state=0).fit(rows)
    assert model.noise_ == pytest.approx(0.1, abs=0.01)
    assert model.means_.ravel() == pytest.approx([0, 8], abs=0.1)

"""Dwell times, forecasts and pseudo-residuals, against loops written from their definitions."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import optimize, stats

import emstep
from emstep.program import main

MOVES = np.array([[0.9, 0.1], [0.25, 0.75]])
CHAIN = {"start": [0.4, 0.6], "transitions": MOVES}
MODELS = {
    "gaussian": ({"means": [0, 3], "covariances": [1, 4]}, stats.norm([0, 3], [1, 2])),
    "poisson": ({"rates": [2, 9]}, stats.poisson([2, 9])),
}


def model_and_rows(family, n_rows=60):
    model = emstep.HMM(family, 2, start=CHAIN | MODELS[family][0], max_iter=0).fit(np.arange(9.0).repeat(20)[:, None])
    return model, model.sample(n_rows, random_state=1)[0].astype(float)


def predictions(densities, start=CHAIN["start"], moves=lambda _: MOVES):
    """The states' probabilities at each row and one more, given the rows before."""
    beliefs = [np.array(start)]
    for t, density in enumerate(densities):
        joint = beliefs[-1] * np.nan_to_num(density, nan=1)
        beliefs.append(joint / joint.sum() @ moves(t + 1))
    return np.array(beliefs)


def density_of(law, X):
    return law.pmf(X) if hasattr(law, "pmf") else law.pdf(X)


def test_dwell_times_and_shares_are_those_of_a_long_path():
    model = model_and_rows("poisson")[0]
    states = model.sample(200_000, random_state=0)[1]
    stays = np.bincount(states) / np.bincount(states[np.diff(states, append=2) != 0])
    np.testing.assert_allclose(model.dwell_times_, stays, rtol=0.03)
    np.testing.assert_allclose(model.stationary_, np.bincount(states) / len(states), atol=0.01)


@pytest.mark.parametrize("family", MODELS)
def test_pseudo_residuals(family):
    (model, X), law = model_and_rows(family), MODELS[family][1]
    X[7] = np.nan
    weights = np.vstack([predictions(density_of(law, part))[:-1] for part in (X[:25], X[25:])])
    middles = law.cdf(X) - (law.pmf(X) / 2 if family == "poisson" else 0)
    np.testing.assert_allclose(model.pseudo_residuals(X, [25, 35])[:, 0], stats.norm.ppf((weights * middles).sum(1)))


def test_pseudo_residuals_under_covariates():
    X, z = model_and_rows("gaussian", 200)[1], np.random.default_rng(0).normal(size=(201, 1))
    model = emstep.HMM("gaussian", 2, n_init=2, random_state=0).fit(X, covariates=z[:-1])
    law = stats.norm(model.means_[:, 0], np.sqrt(model.covariances_.ravel()))

    def moves(t):
        odds = np.exp(model.log_odds_ @ [1, z[t, 0]])
        return odds / odds.sum(1, keepdims=True)

    wanted = stats.norm.ppf((predictions(law.pdf(X), model.start_, moves)[:-1] * law.cdf(X)).sum(1))
    np.testing.assert_allclose(model.pseudo_residuals(X, covariates=z[:-1])[:, 0], wanted, atol=1e-7)
    with pytest.raises(emstep.InputError, match="covariates"):
        emstep.fit_hmm({"x": X[:, 0], "z": z[:-1, 0]}, 2, covariates=["z"], n_init=1, forecast=1)


@pytest.mark.parametrize("family", MODELS)
def test_forecasts(family):
    (model, X), law = model_and_rows(family), MODELS[family][1]
    found = model.forecast(X, [25, 35], n_steps=3)
    firsts = [predictions(density_of(law, part))[-1] for part in (X[:25], X[25:])]
    weights = np.array([first @ np.linalg.matrix_power(MOVES, step) for first in firsts for step in range(3)])
    np.testing.assert_allclose(found["probabilities"], weights)
    np.testing.assert_allclose(found["V1_mean"], weights @ law.mean())
    for end, share in ("V1_low", 0.025), ("V1_high", 0.975):
        wanted = [optimize.bisect(lambda x, w=w, p=share: w @ law.cdf(x) - p, -20, 40) for w in weights]
        np.testing.assert_allclose(found[end], wanted, atol=0.05)


def test_an_autoregression_is_forecast_from_its_last_rows():
    rng, x = np.random.default_rng(0), [0.0, 0.0]
    for _ in range(300):
        x.append(1 + 1.2 * x[-1] - 0.5 * x[-2] + rng.normal())
    x = np.array(x)
    (constant, first, second), squares = np.linalg.lstsq(np.c_[np.ones(300), x[1:-1], x[:-2]], x[2:])[:2]
    result, wanted = emstep.fit_hmm({"x": x}, 1, lags=2), list(x[-2:])
    for _ in range(3):
        wanted.append(constant + first * wanted[-1] + second * wanted[-2])
    found, spread = result.forecast(3), np.sqrt(squares[0] / 300)
    np.testing.assert_allclose(found["x_mean"], wanted[2:], atol=0.07)
    assert found["x_high"][1] - found["x_low"][1] == pytest.approx(3.92 * spread * np.hypot(1, first), rel=0.04)
    errors = x[2:] - constant - first * x[1:-1] - second * x[:-2]
    np.testing.assert_allclose(result.residuals["x"], [np.nan, np.nan, *errors / spread], atol=1e-5)


def test_an_interval_of_angles_may_cross_the_cut():
    angles = np.random.default_rng(0).vonmises(3.0, 8, 2000)
    found = emstep.fit_hmm({"turn": angles}, 1, family="von-mises").forecast(1)
    wanted = (stats.vonmises.ppf([0.5, 0.025, 0.975], 8) + 3.0 + np.pi) % (2 * np.pi) - np.pi
    np.testing.assert_allclose([found[f"turn_{end}"][0] for end in ("mean", "low", "high")], wanted, atol=0.06)


def test_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = model_and_rows("gaussian", 80)[1][:, 0]
    table = pd.DataFrame({"year": 1940 + np.arange(80), "x": X, "mood": np.where(X > 1, "up", "down")})
    table[::-1].to_csv("t.csv", index=False)

    def run(*words):
        return CliRunner().invoke(main, ["hmm", *words], catch_exceptions=False).stdout

    run("fit", "t.csv", "-k", "2", "--columns", "x,mood", "--residuals", "--forecast", "4", "-o", "out")
    model, written = emstep.load("out/model.json"), pd.read_csv("out/forecast.csv")
    wanted = model.pseudo_residuals(table[["x", "mood"]])[::-1, 0]
    np.testing.assert_allclose(pd.read_csv("out/states.csv")["residual_x"], wanted, atol=1e-6)
    np.testing.assert_allclose(written["mood=up"] + written["mood=down"], 1)
    assert "Pseudo-residuals" in (tmp_path / "out/report.html").read_text()
    printed = pd.read_csv(io.StringIO(run("decode", "out/model.json", "t.csv", "--forecast", "4")))
    np.testing.assert_allclose(printed["x_mean"], written["x_mean"])
    found = json.loads(run("fit", "t.csv", "--start", "out/model.json", "--forecast", "1", "--json"))
    assert found["dwell_times"] == pytest.approx(model.dwell_times_, rel=1e-3)
    assert found["forecast"]["step"] == [1]

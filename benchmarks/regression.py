"""Mixtures of regressions and switching autoregressions, against flexmix and statsmodels."""

import warnings

import numpy as np

import emstep
from benchmarks.harness import Row, best_time, per_iteration, run_r

K, N_PREDICTORS = 3, 5
NAMES = "gaussian", "poisson"


def simulated(name, n):
    rng = np.random.default_rng(0)
    x, lines = rng.normal(size=(n, N_PREDICTORS)), rng.normal(0, 0.4, (K, 1 + N_PREDICTORS))
    lines[:, 0] += np.arange(K)
    own = lines[rng.integers(K, size=n)]
    predictor = own[:, 0] + (own[:, 1:] * x).sum(1)
    return np.column_stack([rng.normal(predictor, 0.5) if name == "gaussian" else rng.poisson(np.exp(predictor)), x])


def mixture(name, **options):
    return emstep.Mixture(name, K, predictors=range(1, 1 + N_PREDICTORS), n_jobs=1, random_state=0, **options)


def iterations():
    for name in NAMES:
        rows = simulated(name, 100_000)

        def fit(steps, name=name, rows=rows):
            return mixture(name, n_init=1, tol=0, accelerate=False, max_iter=steps).fit(rows)

        fit(1)
        seconds, _ = per_iteration(fit, 40)
        code = f"""
            d <- data.frame(y=x[, 1], x[, -1]); run <- function(n) {{
                set.seed(1); control <- list(iter.max=n, tolerance=0, minprior=0)
                system.time(flexmix(y ~ ., d, k={K}, model=FLXMRglm(family="{name}"), control=control))[[3]] }}
            run(1); list(seconds=(run(7) - run(1)) / 6)"""
        peer = run_r("flexmix", code, x=rows) or {}
        job = f"Iteration, {name.capitalize()}, 100,000 rows"
        yield Row(job, seconds, {"flexmix": peer.get("seconds")}, "not compared")


def whole_fits():
    for name in NAMES:
        rows = simulated(name, 2000)
        seconds, model = best_time(lambda name=name, rows=rows: mixture(name).fit(rows), least=2)
        code = f"""
            d <- data.frame(y=x[, 1], x[, -1]); set.seed(1)
            time <- system.time(fit <- flexmix(y ~ ., d, k={K}, model=FLXMRglm(family="{name}")))[[3]]
            list(seconds=time, log_likelihood=fit@logLik)"""
        peer = run_r("flexmix", code, x=rows) or {}
        gain = model.log_likelihood_ - peer.get("log_likelihood", model.log_likelihood_)
        job = f"Default fit, {name.capitalize()}, 2,000 rows"
        yield Row(job, seconds, {"flexmix": peer.get("seconds")}, f"{gain:+.2f}", gain > -0.01)


def autoregression():
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    rng = np.random.default_rng(0)
    states, y = np.cumsum(rng.random(5000) < 0.03) % 2, np.zeros(5000)
    for t in range(1, len(y)):
        y[t] = [0.8 * y[t - 1], 2 + 0.2 * y[t - 1]][states[t]] + rng.normal(0, [0.4, 1][states[t]])
    seconds, model = best_time(
        lambda: emstep.HMM("gaussian", 2, lags=1, n_jobs=1, random_state=0).fit(y[:, None]), least=2
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer, fit = best_time(lambda: MarkovRegression(y[1:], 2, exog=y[:-1], switching_variance=True).fit(), 2)
    gain = model.log_likelihood_ - fit.llf
    job = "Default fit, switching autoregression, 5,000 rows, k 2"
    yield Row(job, seconds, {"statsmodels": peer}, f"{gain:+.2f}", gain > -0.01)


JOBS = {"iterations": iterations, "fits": whole_fits, "autoregression": autoregression}

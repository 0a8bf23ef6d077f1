"""Whole jobs on inputs of awkward shape or kind: tiny, wide, crowded, float32, Fortran order and data frames."""

import logging
from functools import partial

import numpy as np
import pandas as pd
from hmmlearn import hmm
from sklearn import mixture

import emstep
from benchmarks.gaussian import from_start, simulate, whole_fit
from benchmarks.harness import Row, best_time, run_r

logging.getLogger("hmmlearn").setLevel(logging.ERROR)

# rows, columns, components, spread, form
AWKWARD = [
    (2000, 50, 3, 1, "full"),
    (500, 1000, 4, 0.3, "diag"),
    (5000, 20, 5, 1, "full"),
    (20_000, 3, 4, 4, "full"),
    (100_000, 8, 50, 2, "full"),
    (100_000, 50, 10, 1, "full"),
    (100_000, 16, 256, 2, "diag"),
    (100_000, 4, 4, 0, "full"),
]
HMMLEARN = "hmmlearn scaling"
KINDS = {"float32": lambda rows: rows.astype(np.float32), "Fortran order": np.asfortranarray, "a frame": pd.DataFrame}


def shapes():
    for n, d, k, spread, form in AWKWARD:
        yield whole_fit(f"{form}, spread {spread},", simulate(n, d, k, spread, seed=3)[0], k, form)


def kinds():
    rows, centres = simulate(100_000, 12, 6, 2, seed=4)
    for name, convert in KINDS.items():
        data = convert(rows)
        fits = (
            from_start(emstep.GaussianMixture, data, centres, "full", accelerate=False, n_jobs=1),
            from_start(mixture.GaussianMixture, data, centres, "full"),
        )
        (ours, a), (theirs, b) = (best_time(lambda f=fit, x=data: f(5).predict(x)) for fit in fits)
        job = f"Five updates and `predict`, 100,000 x 12, k 6, {name}"
        yield Row(job, ours, {"scikit-learn": theirs}, agrees=(a == b).mean() > 0.9999)


def errors():
    rows = simulate(500, 3, 3, 3, seed=5)[0]
    fitted = emstep.GaussianMixture(3, random_state=0, n_jobs=1).fit(rows)
    ours, found = best_time(lambda: fitted.standard_errors(rows))
    code = """fit <- Mclust(x, 3, "VVV", verbose=FALSE)
        seconds <- system.time(boot <- MclustBootstrap(fit, verbose=FALSE))[[3]]
        list(seconds=seconds, errors=sort(summary(boot, "se")$mean))"""
    if peer := run_r("mclust", code, x=rows):
        gap = np.abs(np.sort(found.errors["means"], None) / peer["errors"] - 1).max()
        answer = f"errors of the means within {gap:.0%}"
        yield Row("Standard errors, 500 x 3, k 3", ours, {"mclust's bootstrap": peer["seconds"]}, answer, gap < 0.25)


def _regimes(n_rows, k, rng):
    return np.cumsum(rng.random(n_rows) < 0.1) % k


def _sequences():
    rng = np.random.default_rng(6)
    yield "GaussianHMM", 2, (2.0 * _regimes(200, 2, rng) + rng.standard_normal(200))[:, None], None
    yield "PoissonHMM", 3, rng.poisson(3.0 * 2.5 ** _regimes(150, 3, rng))[:, None], None
    dice = np.where(_regimes(300, 2, rng) * (rng.random(300) < 0.6), 5, rng.integers(6, size=300))
    yield "CategoricalHMM", 2, dice[:, None], None
    yield "GaussianHMM", 3, 2.0 * _regimes(10_000, 3, rng)[:, None] + rng.standard_normal((10_000, 2)), [10] * 1000


def _beside_hmmlearn(name, k, rows, lengths):
    own_kind, peer_kind = getattr(emstep, name), partial(getattr(hmm, name), n_iter=1000, implementation="scaling")
    ours, fitted = best_time(lambda: own_kind(k, random_state=0, n_jobs=1).fit(rows, lengths))
    theirs, peer = best_time(lambda: peer_kind(k, random_state=0).fit(rows, lengths))
    gain, n_sequences = fitted.log_likelihood_ - peer.score(rows, lengths), len(lengths or [1])
    shape = f"`{name}`, {n_sequences:,} x {len(rows) // n_sequences}, {k} states"
    yield Row(f"Default fit, {shape}", ours, {HMMLEARN: theirs}, f"log-likelihood {gain:+.1f}", gain > -0.01)
    for attribute in ("startprob_", "transmat_", "means_", "_covars_", "lambdas_", "emissionprob_"):
        if hasattr(peer, attribute):
            setattr(fitted, attribute.removeprefix("_"), getattr(peer, attribute))
    for method in () if lengths else ("score", "decode"):
        (ours, a), (theirs, b) = (best_time(partial(getattr(model, method), rows), 200) for model in (fitted, peer))
        agrees = np.isclose(a, b) if method == "score" else np.isclose(a[0], b[0])  # paths may tie
        yield Row(f"`{method}`, {shape}", ours, {HMMLEARN: theirs}, agrees=agrees)


def short_sequences():
    for case in _sequences():
        yield from _beside_hmmlearn(*case)


JOBS = {job.__name__: job for job in (shapes, kinds, errors, short_sequences)}

"""Gaussian mixtures beside scikit-learn, mclust and pomegranate."""

import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn import datasets, metrics, mixture

import emstep
from benchmarks.harness import SHARED_DATA, Row, best_time, per_iteration, run_r

warnings.simplefilter("ignore")

# rows, columns, components, form, and the standard deviation of the centres in units of the clusters' own
SHAPES = [
    (2**19, 1, 2, "full", 2),
    (2**18, 2, 8, "full", 2),
    (2**17, 16, 16, "full", 2),
    (2**15, 64, 16, "full", 2),
    (2**17, 32, 64, "diag", 2),
    (2**16, 16, 16, "full", 0.5),
    (100_000, 5, 3, "full", 1),
    (50_000, 10, 10, "tied", 1),
    (100_000, 7, 12, "spherical", 1),
    (500, 4, 3, "full", 1),
]
MCLUST_FORMS = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}


def simulate(n, d, k, spread, seed=0):
    rng = np.random.default_rng(seed)
    centres, labels = spread * rng.standard_normal((k, d)), rng.integers(k, size=n)
    rows = rng.standard_normal((n, d))
    for c in range(k):
        rows[labels == c] = rows[labels == c] @ (np.eye(d) + 0.3 * rng.standard_normal((d, d)) / np.sqrt(d))
    return rows + centres[labels], centres


def from_start(kind, rows, means, form, **options):
    k, d = means.shape
    unit = {"full": np.eye(d)[None].repeat(k, 0), "tied": np.eye(d), "diag": np.ones((k, d)), "spherical": np.ones(k)}
    start = {"weights_init": np.full(k, 1 / k), "means_init": means, "precisions_init": unit[form]}
    return lambda steps: kind(k, covariance_type=form, tol=0, reg_covar=0, max_iter=steps, **start, **options).fit(rows)


def pomegranate_iteration(rows, means, form, steps):
    if not find_spec("pomegranate"):
        return None
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    torch.set_num_threads(1)
    unit = np.eye(rows.shape[1]) if form == "full" else np.ones(rows.shape[1])

    def fit(n):
        parts = [Normal(torch.tensor(mean), torch.tensor(unit), covariance_type=form) for mean in means]
        return GeneralMixtureModel(parts, max_iter=n, tol=-np.inf).double().fit(torch.tensor(rows))

    return per_iteration(fit, steps)[0]


def mclust_iteration(rows, means, form, steps):
    code = f"""
        form <- if (ncol(x) == 1) "V" else "{MCLUST_FORMS[form]}"
        z <- sapply(seq_len(nrow(means)), function(c) -colSums((t(x) - means[c, ])^2) / 2)
        z <- exp(z - apply(z, 1, max)); z <- z / rowSums(z)
        repeats <- ceiling(20000 / nrow(x))
        run <- function(n) system.time(for (i in 1:repeats) me(x, form, z, control=emControl(tol=0, itmax=n)))[[3]]
        run(1); list(seconds=(run(1 + {steps}) - run(1)) / {steps} / repeats)"""
    result = run_r("mclust", code, x=rows, means=means)
    return result and result["seconds"]


def iterations():
    for n, d, k, form, spread in SHAPES:
        rows, centres = simulate(n, d, k, spread)
        steps, means = 2 if n * k * d > 1e7 else 4 if n > 1000 else 15, centres + 0.1
        ours = from_start(emstep.GaussianMixture, rows, means, form, accelerate=False, n_jobs=1)
        theirs, peer = per_iteration(from_start(mixture.GaussianMixture, rows, means, form), steps)
        peers = {"scikit-learn": theirs, "mclust": mclust_iteration(rows, means, form, steps)}
        if form in ("full", "diag"):
            peers["pomegranate"] = pomegranate_iteration(rows, means, form, max(steps, 4))
        agrees = np.allclose(ours(peer.n_iter_).means_, peer.means_, atol=1e-8)
        job = f"Iteration, {n:,} x {d}, k {k}, {form}, spread {spread}"
        yield Row(job, per_iteration(ours, 5 * steps)[0], peers, agrees=agrees)


def threads():
    for n, d, k, form, spread in SHAPES[:5]:
        rows, centres = simulate(n, d, k, spread)
        fits = [from_start(emstep.GaussianMixture, rows, centres, form, accelerate=False, n_jobs=j) for j in (1, 2)]
        (one, first), (two, second) = (per_iteration(fit, 40 if d < 3 else 8) for fit in fits)
        agrees = np.array_equal(first.means_, second.means_)
        yield Row(f"Iteration on two threads, {n:,} x {d}, k {k}, {form}", two, {"one thread": one}, agrees=agrees)


def whole_fit(name, rows, k, form="full", **peer_options):
    shared = {"covariance_type": form, "random_state": 0}
    ours, fitted = best_time(lambda: emstep.GaussianMixture(k, n_jobs=1, **shared).fit(rows), 3, least=2)
    theirs, peer = best_time(lambda: mixture.GaussianMixture(k, **shared, **peer_options).fit(rows), 3)
    gain = fitted.log_likelihood_ - peer.score(rows) * len(rows)
    job = f"Default fit, {name} {len(rows):,} x {rows.shape[1]}, k {k}"
    options = ", ".join(f"{option}={value}" for option, value in peer_options.items())
    peer_name = f"scikit-learn `{options}`" if options else "scikit-learn"
    return Row(job, ours, {peer_name: theirs}, f"log-likelihood {gain:+.1f}", gain > -0.01)


def large_fits():
    shapes = [(100_000, 2, 3, 8), (100_000, 2, 8, 3), (100_000, 10, 5, 3), (100_000, 20, 20, 1), (1_000_000, 4, 6, 2)]
    for n, d, k, spread in shapes:
        yield whole_fit(f"spread {spread},", simulate(n, d, k, spread, seed=1)[0], k)


def small_fits():
    tables = [
        ("iris", datasets.load_iris().data, 3),
        ("wine", datasets.load_wine().data, 3),
        ("breast cancer", datasets.load_breast_cancer().data[:, :10], 2),
        ("spread 8,", simulate(200, 2, 2, 8, seed=2)[0], 2),
        ("spread 2,", simulate(900, 3, 6, 2, seed=2)[0], 6),
    ]
    for name, rows, k in tables:
        yield whole_fit(name, rows, k, n_init=20, tol=1e-6)


def memory():
    rows = simulate(1_000_000, 4, 16, 4)[0]
    peaks = []
    for kind in (emstep.GaussianMixture, mixture.GaussianMixture):
        kind(16).fit(rows[:10_000])
        tracemalloc.start()
        seconds, _ = best_time(lambda kind=kind: kind(16, max_iter=2).fit(rows), 1)
        peaks.append((seconds, tracemalloc.get_traced_memory()[1] / rows.nbytes))
        tracemalloc.stop()
    answer = f"peak memory {peaks[0][1]:.2f} times the data, against {peaks[1][1]:.0f}"
    yield Row("Starts and two updates, 1,000,000 x 4, k 16", peaks[0][0], {"scikit-learn": peaks[1][0]}, answer)


def using_a_model():
    rows, centres = simulate(200_000, 8, 8, 2)
    ours = from_start(emstep.GaussianMixture, rows, centres, "full", accelerate=False, n_jobs=1)(2)
    theirs = from_start(mixture.GaussianMixture, rows, centres, "full")(2)
    for method, data in [("predict", rows), ("predict_proba", rows), ("score_samples", rows), ("predict", rows[:10])]:
        (mine, a), (other, b) = (best_time(lambda m=m, x=data, f=method: getattr(m, f)(x), 20) for m in (ours, theirs))
        yield Row(f"`{method}`, {len(data):,} x 8, k 8", mine, {"scikit-learn": other}, agrees=np.allclose(a, b))
    (mine, a), (other, b) = (best_time(lambda m=m: m.sample(200_000)[0]) for m in (ours, theirs))
    agrees = np.allclose(a.std(0), b.std(0), rtol=0.02)
    yield Row("`sample`, 200,000 x 8, k 8", mine, {"scikit-learn": other}, "same spread", agrees)


def command_line():
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(table := Path(folder, "iris.csv"), datasets.load_iris().data, "%g", ",")
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}

        def run(*words):
            return lambda: subprocess.run([sys.executable, *words], env=environment, capture_output=True, check=True)

        cluster = run("-m", "emstep", "cluster", table, "-k", "3", "--json")
        first, _ = best_time(cluster, 1)
        ours, done = best_time(cluster, patience=3)
        theirs, _ = best_time(run("-c", "import sklearn.mixture"), patience=3)
    agrees = abs(json.loads(done.stdout)["log_likelihood"] + 180.185) < 0.01
    peers = {"`import sklearn.mixture` alone": theirs}
    yield Row("`emstep cluster -k 3` on iris, whole process", ours, peers, f"the first run takes {first:.1f} s", agrees)


def search():
    """On the reference tables, where they are present."""
    import pandas as pd

    listing = SHARED_DATA / "mixtures" / "reference.json"
    totals, rand_indices = np.zeros(2), []
    for case in json.loads(listing.read_text()) if listing.exists() else ():
        if case["task"] == "gaussian":
            table = pd.read_csv(listing.with_name(case["file"]))
            rows = table[case["columns"]].to_numpy(float)
            ours, best = best_time(lambda rows=rows: emstep.select_mixture(rows, n_jobs=1), 2, least=2)
            code = """set.seed(1); Mclust(x[1:30, ], G=2, verbose=FALSE)
                seconds <- system.time(fit <- Mclust(x, verbose=FALSE))[[3]]
                list(seconds=seconds, bic=-fit$bic, labels=as.vector(fit$classification))"""
            if (peer := run_r("mclust", code, x=rows)) is None:
                return
            totals += ours, peer["seconds"]
            answer = f"{best.covariance_type}, k {best.n_components}, BIC {best.bic(rows) - peer['bic']:+.1f}"
            if "label" in table:
                rand_indices.append(
                    [metrics.adjusted_rand_score(table.label, x) for x in (best.predict(rows), peer["labels"])]
                )
                answer += ", adjusted Rand {:.2f} against {:.2f}".format(*rand_indices[-1])
            yield Row(
                f"Search, {case['file']}",
                ours,
                {"mclust": peer["seconds"]},
                answer,
                best.bic(rows) < peer["bic"] + 0.01,
            )
    if rand_indices:
        answer = "mean adjusted Rand {:.3f} against {:.3f}".format(*np.mean(rand_indices, 0))
        yield Row("Search, all of these", totals[0], {"mclust": totals[1]}, answer)


JOBS = {
    job.__name__: job
    for job in (iterations, threads, large_fits, small_fits, memory, using_a_model, command_line, search)
}

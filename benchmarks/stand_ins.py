"""Default fits of the classes that stand in for scikit-learn's, against its default single start."""

from functools import partial

import numpy as np
from sklearn import mixture

import emstep
from benchmarks.gaussian import simulate
from benchmarks.harness import Row, best_time, per_iteration

# rows, columns, components
SMALL = [(120, 3, 2), (400, 1, 3), (800, 6, 4), (1500, 30, 3), (4000, 2, 5), (8000, 12, 6), (20_000, 5, 3)]


def small():
    for n, d, k in SMALL:
        for apart in (12, 4):
            rows = simulate(n, d, k, apart / np.sqrt(d), seed=n)[0]
            ours, a = best_time(partial(emstep.GaussianMixture(k, random_state=0, n_jobs=1).fit, rows), patience=0.2)
            theirs, b = best_time(partial(mixture.GaussianMixture(k, random_state=0).fit, rows), patience=0.2)
            gain = n * (a.score(rows) - b.score(rows))
            job = f"Default fit, {n:,} x {d}, k {k}, {'apart' if apart > 4 else 'overlapping'}"
            spiked = n * b.weights_.min() < d + 1
            answer = "the peer has a component on too few rows" if spiked else f"log-likelihood {gain:+.1f}"
            yield Row(job, ours, {"scikit-learn": theirs}, answer, spiked or gain > -0.01)


def _stepping(kind, rows, k, form, **options):
    """From the state that a first update leaves."""
    model = kind(n_components=k, covariance_type=form, tol=0, max_iter=1, n_init=1, warm_start=True, **options).fit(
        rows
    )
    return lambda steps: model.set_params(max_iter=steps).fit(rows)


def bayesian():
    for n, d, k, form in [(100_000, 2, 10, "full"), (30_000, 10, 10, "full"), (50_000, 20, 16, "diag")]:
        rows = simulate(n, d, k // 2, 2, seed=6)[0]
        ours = per_iteration(_stepping(emstep.BayesianGaussianMixture, rows, k, form, accelerate=False, n_jobs=1), 20)[
            0
        ]
        theirs = per_iteration(_stepping(mixture.BayesianGaussianMixture, rows, k, form), 4)[0]
        yield Row(f"Variational update, {n:,} x {d}, k {k}, {form}", ours, {"scikit-learn": theirs})
    for n, d, k in [(500, 2, 10), (5000, 5, 10)]:
        rows = simulate(n, d, 4, 3, seed=7)[0]
        ours, a = best_time(partial(emstep.BayesianGaussianMixture(n_components=k, random_state=0, n_jobs=1).fit, rows))
        theirs, b = best_time(partial(mixture.BayesianGaussianMixture(n_components=k, random_state=0).fit, rows))
        gain = a.lower_bound_ - b.lower_bound_
        job = f"Default variational fit, {n:,} x {d}, k {k}"
        yield Row(job, ours, {"scikit-learn": theirs}, f"bound {gain:+.1f}", gain > -0.01)


JOBS = {job.__name__: job for job in (small, bayesian)}

"""Covariates on class weights and on transitions, against StepMix and depmixS4."""

import warnings

import numpy as np
from scipy.special import softmax

import emstep
from benchmarks.harness import Row, best_time, per_iteration, run_r

PLAIN_STEPS = {"n_init": 1, "tol": 0, "accelerate": False, "n_jobs": 1, "random_state": 0}


def draw(probabilities, rng):
    return (probabilities.cumsum(-1) < rng.random((*probabilities.shape[:-1], 1))).sum(-1)


def latent_classes():
    from stepmix import StepMix

    warnings.simplefilter("ignore")
    rng, n, k = np.random.default_rng(0), 50_000, 4
    covariates = rng.normal(size=(n, 3))
    classes = draw(softmax(covariates @ rng.normal(0, 0.7, (3, k)), axis=1), rng)
    items = draw(rng.dirichlet(np.ones(3), (k, 12))[classes], rng)

    def ours(steps):
        return emstep.Mixture("categorical", k, max_iter=steps, **PLAIN_STEPS).fit(items, covariates=covariates)

    def theirs(**options):
        structure = {"structural": "covariate", "structural_params": {"method": "newton-raphson", "intercept": True}}
        model = StepMix(k, measurement="categorical", random_state=0, verbose=0, progress_bar=0, **structure, **options)
        return model.fit(items, covariates)

    ours(1)
    peer = per_iteration(lambda steps: theirs(max_iter=steps, abs_tol=0), 10)[0]
    job = "Latent classes, 50,000 rows, 12 items, 3 covariates, k 4"
    yield Row(f"{job}: an iteration", per_iteration(ours, 50)[0], {"StepMix": peer}, "not compared")
    default = emstep.Mixture("categorical", k, n_jobs=1, random_state=0)
    seconds, model = best_time(lambda: default.fit(items, covariates=covariates), least=2)
    peer, fitted = best_time(theirs, 1)
    gain = model.log_likelihood_ - n * fitted.score(items, covariates)
    yield Row(f"{job}: a default fit", seconds, {"one start of StepMix": peer}, f"{gain:+.2f}", gain > -0.02)


def transitions():
    rng, n, k = np.random.default_rng(0), 20_000, 3
    covariates, states = rng.normal(size=(n, 2)), np.zeros(n, int)
    moves = draw(softmax(2.5 * np.eye(k) + np.einsum("tq,ijq->tij", covariates, rng.normal(0, 0.5, (k, k, 2))), 2), rng)
    for t in range(1, n):
        states[t] = moves[t, states[t - 1]]
    rows = rng.normal(2.0 * states)[:, None]

    def ours(steps):
        return emstep.HMM("gaussian", k, max_iter=steps, **PLAIN_STEPS).fit(rows, covariates=covariates)

    ours(1)
    code = f"""
        d <- data.frame(y=x[, 1], a=x[, 2], b=x[, 3]); model <- depmix(y ~ 1, d, {k}, transition=~ a + b)
        run <- function(n) {{ set.seed(1); system.time(fit(model, emcontrol=em.control(maxit=n, tol=1e-300)))[[3]] }}
        list(seconds=(run(6) - run(1)) / 5)"""
    peer = run_r("depmixS4", code, x=np.column_stack([rows, covariates])) or {}
    job = "HMM, 20,000 rows, 3 states, 2 covariates: an iteration"
    yield Row(job, per_iteration(ours, 50)[0], {"depmixS4": peer.get("seconds")}, "not compared")


JOBS = {"latent_classes": latent_classes, "transitions": transitions}

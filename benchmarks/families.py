"""Families beside pomegranate, StepMix and flexmix; imputation beside Amelia and scikit-learn; mclust's forms."""

import warnings
from importlib.util import find_spec

import numpy as np
from sklearn import datasets

import emstep
from benchmarks.harness import Row, best_time, per_iteration, run_r
from emstep import families
from emstep.families.forms import CODES

warnings.simplefilter("ignore")

LEVELS, TRIALS = 4, 20
SIZES = [(500, 6, 3), (50_000, 20, 6)]


def simulate(name, n, d, k):
    rng = np.random.default_rng(0)
    labels, p = rng.integers(k, size=n), rng.uniform(0.2, 0.8, (k, d))
    if name == "categorical":
        p = rng.dirichlet(np.full(LEVELS, 3), (d, k))
        return (rng.random((n, d, 1)) > p.cumsum(2).transpose(1, 0, 2)[labels]).sum(2), p
    if name in ("poisson", "negbin"):
        return rng.poisson(10 * p[labels] * (rng.gamma(4, 1 / 4, (n, d)) if name == "negbin" else 1)), 10 * p
    if name == "t":
        return 4 * p[labels] + rng.standard_t(5, (n, d)), 4 * p
    return rng.binomial(TRIALS if name == "binomial" else 1, p[labels]), p


def pomegranate(name, rows, start):
    import torch
    from pomegranate import distributions as kinds
    from pomegranate.gmm import GeneralMixtureModel

    torch.set_num_threads(1)
    make = {
        "bernoulli": kinds.Bernoulli,
        "poisson": kinds.Poisson,
        "categorical": kinds.Categorical,
        "t": lambda mean: kinds.StudentT(5, mean, torch.ones_like(mean)),
    }[name]
    own = start.transpose(1, 0, 2) if name == "categorical" else start
    data = torch.tensor(rows if name == "categorical" else rows.astype(float))

    def fit(steps):
        model = GeneralMixtureModel([make(torch.tensor(p)) for p in own], max_iter=steps, tol=-np.inf).double()
        return model.fit(data)

    seconds, model = per_iteration(fit, 5)
    return seconds, float(model.log_probability(data).sum())


def stepmix(name, rows, k):
    from stepmix.stepmix import StepMix

    options = {"measurement": name, "abs_tol": 0, "rel_tol": 0, "progress_bar": 0, "random_state": 0}
    return per_iteration(lambda steps: StepMix(k, max_iter=steps, **options).fit(rows), 5 if len(rows) > 1000 else 50)[
        0
    ]


def flexmix(name, rows, k):
    models = {
        "bernoulli": "x ~ 1, model=FLXMCmvbinary()",
        "poisson": "x ~ 1, model=FLXMCmvpois()",
        "binomial": f"cbind(x[, 1], {TRIALS} - x[, 1]) ~ 1, model=FLXMRglm(family='binomial')",
    }
    steps = 4 if len(rows) > 1000 else 40
    code = f"""
        run <- function(n) {{
            set.seed(1); control <- list(iter.max=n, tolerance=0, minprior=0)
            system.time(flexmix({models[name]}, k={k}, control=control))[[3]] }}
        run(1); list(seconds=(run(1 + {steps}) - run(1)) / {steps})"""
    result = run_r("flexmix", code, x=rows)
    return result and result["seconds"]


def iterations():
    for name in ("bernoulli", "categorical", "poisson", "binomial", "t", "negbin"):
        for n, d, k in SIZES:
            d = 1 if name == "binomial" else d  # as flexmix takes it
            rows, start = simulate(name, n, d, k)
            family = {"binomial": families.Binomial(TRIALS), "t": families.StudentT("diag")}.get(name, name)
            given = {{"poisson": "rates", "t": "means", "negbin": "means"}.get(name, "probabilities"): start}

            def fit(steps, family=family, k=k, given=given, rows=rows):
                return emstep.Mixture(family, k, start=given, tol=0, max_iter=steps, accelerate=False, n_jobs=1).fit(
                    rows
                )

            peers, answer, agrees = {}, "not compared", True
            if name in ("bernoulli", "categorical", "poisson", "t") and find_spec("pomegranate"):
                peers["pomegranate"], reached = pomegranate(name, rows, start)
                if name != "t":  # pomegranate's t has fixed degrees of freedom and a normal's M-step
                    answer, agrees = "same", abs(fit(6).log_likelihood_ / reached - 1) < 1e-5
            if name in ("bernoulli", "categorical"):
                peers["StepMix"] = stepmix(name, rows, k)
            if name in ("bernoulli", "poisson", "binomial"):
                peers["flexmix"] = flexmix(name, rows, k)
            yield Row(f"Iteration, {name}, {n:,} x {d}, k {k}", per_iteration(fit, 100)[0], peers, answer, agrees)


def imputation():
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    rng = np.random.default_rng(0)
    for n, d, share in [(100_000, 20, 0.1), (500, 8, 0.3), (5000, 50, 0.3)]:
        truth = rng.standard_normal((n, d)) @ (np.eye(d) + rng.standard_normal((d, d)) / np.sqrt(2 * d))
        holes = rng.random((n, d)) < share
        rows, imputer = np.where(holes, np.nan, truth), emstep.NormalImputer(n_jobs=1)
        emstep.NormalImputer().fit_transform(rows[:2000])
        ours, filled = best_time(lambda imputer=imputer, rows=rows: imputer.fit_transform(rows))
        theirs, other = best_time(lambda rows=rows: IterativeImputer().fit_transform(rows), 2)
        code = """x[is.nan(x)] <- NA
            prepared <- Amelia:::amelia.prep(as.data.frame(x), m=1, boot.type="none", p2s=0, incheck=FALSE)
            list(seconds=system.time(Amelia:::emarch(prepared$x, p2s=0))[[3]])"""
        amelia = run_r("Amelia", code, x=rows) if d < 50 else None  # it aborts on the widest
        errors = [np.sqrt(((table - truth)[holes] ** 2).mean()) for table in (filled, other)]
        peers = {"Amelia's EM alone": amelia and amelia["seconds"], "IterativeImputer": theirs}
        answer = "error {:.4f} against {:.4f}".format(*errors)
        yield Row(f"`NormalImputer`, {n:,} x {d}, {share:.0%} missing", ours, peers, answer, errors[0] <= errors[1])


def forms():
    """Each form from the partition that mclust starts from, by plain EM to convergence."""
    for name, rows in [("iris", datasets.load_iris().data), ("wine", datasets.load_wine().data)]:
        code = """
            z <- unmap(hclass(hc(x, "VVV", use="SVD"), 3)); tight <- emControl(tol=1e-12)
            sapply(mclust.options("emModelNames"), simplify=FALSE, function(form) {
                first <- mstep(x, form, z, control=tight)$parameters
                seconds <- system.time(for (i in 1:5) fit <- me(x, form, z, control=tight))[[3]] / 5
                list(weights=first$pro, means=t(first$mean), sigma=aperm(first$variance$sigma),
                     loglik=fit$loglik, seconds=seconds)
            })"""
        if (fits := run_r("mclust", code, x=rows)) is None:
            return
        gaps, ours = {}, 0.0
        for code in CODES:
            peer, family = fits[code], families.Gaussian(code).bind(rows)
            sigma = np.array(peer["sigma"])
            covariances = family.compact(sigma.diagonal(0, 1, 2) if family.form.diagonal else sigma)
            start = {"weights": peer["weights"], "means": peer["means"], "covariances": covariances}
            seconds, fitted = best_time(
                lambda f=family, s=start, x=rows: emstep.Mixture(f, 3, start=s, accelerate=False).fit(x), 3
            )
            gaps[code], ours = fitted.log_likelihood_ - peer["loglik"], ours + seconds
        unequal = ", ".join(f"{code} {gap:+.3f}" for code, gap in gaps.items() if abs(gap) > 1e-4)
        answer = "same log-likelihood" + (f", except {unequal}" if unequal else "")
        peers = {"mclust": sum(fit["seconds"] for fit in fits.values())}
        yield Row(f"The 14 forms from mclust's start, {name}, k 3", ours, peers, answer, min(gaps.values()) > -1e-4)


JOBS = {job.__name__: job for job in (iterations, imputation, forms)}

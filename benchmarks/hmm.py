"""Hidden Markov models against hmmlearn, dynamax, pomegranate and ChromHMM, on one thread."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
from hmmlearn import hmm as hmmlearn

from benchmarks.harness import SHARED_DATA, Row, best_time
from emstep.data.fasta import read_fasta
from emstep.hmm.hmmlearn import classes as ours

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
logging.getLogger("hmmlearn").setLevel(logging.ERROR)
warnings.simplefilter("ignore")

ROWS = {2: 400_000, 8: 200_000, 32: 100_000, 128: 40_000}
SHORT = 20
N_SYMBOLS, N_COLUMNS, N_STEPS = 20, 3, 10
PEER_WORK = 3e7  # rows x states^2 given to a slow peer, whose time is linear in the rows and is scaled up


class Shape:
    """Data from a random sticky model, and another such model to start from."""

    def __init__(self, k, family, short):
        self.k, self.family, self.short = k, family, short
        self.name = f"{k} states, {family}, " + (f"{ROWS[k] // SHORT:,} x {SHORT}" if short else f"1 x {ROWS[k]:,}")
        rng = np.random.default_rng(k)
        self.values = self._draw(rng)
        self.X = self.model(ours).sample(ROWS[k], random_state=0)[0]
        self.values = self._draw(rng)

    def _draw(self, rng):
        k = self.k
        chain = {"startprob_": np.full(k, 1 / k), "transmat_": 0.8 * np.eye(k) + 0.2 * rng.dirichlet(np.ones(k), k)}
        if self.family == "categorical":
            return chain | {"emissionprob_": rng.dirichlet(np.ones(N_SYMBOLS), k)}
        return chain | {"means_": 2 * rng.normal(size=(k, N_COLUMNS)), "covars_": rng.uniform(1, 2, (k, N_COLUMNS))}

    def model(self, library, **options):
        if library is ours:
            options |= {"accelerate": False, "n_jobs": 1}
        if self.family == "categorical":
            model = library.CategoricalHMM(self.k, n_features=N_SYMBOLS, init_params="", tol=-np.inf, **options)
        else:
            model = library.GaussianHMM(self.k, covars_prior=0, init_params="", tol=-np.inf, **options)
        for name, value in self.values.items():
            setattr(model, name, value)
        return model

    def data(self, n_rows=None):
        X = self.X[:n_rows]
        return X, np.full(len(X) // SHORT, SHORT) if self.short else None

    def batch(self, n_rows):
        return self.X[:n_rows].reshape(-1, SHORT if self.short else n_rows, self.X.shape[1])

    def part(self, work=PEER_WORK):
        return min(len(self.X), 40_000, int(work / self.k**2) // SHORT * SHORT)


def shapes(counts):
    return (Shape(*choice) for choice in product(counts, ("categorical", "gaussian"), (False, True)))


def time_hmmlearn(shape, implementation, n_rows):
    def run():
        return shape.model(hmmlearn, n_iter=1, implementation=implementation).fit(*shape.data(n_rows))

    seconds, model = best_time(run, 3, 0.3)
    return seconds / n_rows, model


@contextmanager
def one_core():
    """JAX uses every core that it can see."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def time_dynamax(shape, n_rows):
    """Its bare E-step in float32, already compiled: several times quicker than the EM step of its model classes."""
    import jax
    from dynamax.hidden_markov_model import hmm_smoother
    from jax import numpy as jnp

    values, batch = {name: jnp.array(value) for name, value in shape.values.items()}, jnp.array(shape.batch(n_rows))

    def expect(values, x):
        if shape.family == "categorical":
            posterior = hmm_smoother(
                values["startprob_"], values["transmat_"], jnp.log(values["emissionprob_"]).T[x[:, 0]]
            )
            emitted = jnp.zeros((N_SYMBOLS, shape.k)).at[x[:, 0]].add(posterior.smoothed_probs)
        else:
            densities = jax.scipy.stats.norm.logpdf(x[:, None], values["means_"], jnp.sqrt(values["covars_"])).sum(2)
            posterior = hmm_smoother(values["startprob_"], values["transmat_"], densities)
            emitted = posterior.smoothed_probs.T @ jnp.hstack([x, x * x])
        return posterior.marginal_loglik, posterior.trans_probs, emitted

    step = jax.jit(lambda values, batch: [part.sum(0) for part in jax.vmap(expect, (None, 0))(values, batch)])
    jax.block_until_ready(step(values, batch))
    return best_time(lambda: jax.block_until_ready(step(values, batch)), 3, 0.3)[0] / n_rows


def time_pomegranate(shape, n_rows):
    import torch
    from pomegranate import distributions
    from pomegranate.hmm import DenseHMM

    torch.set_num_threads(1)
    values = {name: np.float32(value) for name, value in shape.values.items()}
    if shape.family == "categorical":
        states = [distributions.Categorical(p[None]) for p in values["emissionprob_"]]
    else:
        states = [distributions.Normal(*own, "diag") for own in zip(values["means_"], values["covars_"], strict=True)]
    model = DenseHMM(states, values["transmat_"], values["startprob_"])
    batch = torch.tensor(shape.batch(n_rows), dtype=torch.int64 if shape.family == "categorical" else torch.float32)
    return best_time(lambda: model.summarize(batch), 2, 0.3)[0] / n_rows


def iterations(counts=ROWS):
    against = []
    for shape in shapes(counts):
        seconds, _ = best_time(lambda shape=shape: shape.model(ours, n_iter=N_STEPS).fit(*shape.data()), 3, 0.6)
        scaling, theirs = time_hmmlearn(shape, "scaling", shape.part())
        per_row = {"hmmlearn scaling": scaling, "hmmlearn": time_hmmlearn(shape, "log", shape.part(PEER_WORK / 5))[0]}
        if find_spec("dynamax"):
            with one_core():
                per_row["dynamax"] = time_dynamax(shape, shape.part(4 * PEER_WORK))
        if find_spec("pomegranate"):
            per_row["pomegranate"] = time_pomegranate(shape, shape.part() if shape.short else 1000)
        own = shape.model(ours, n_iter=1).fit(*shape.data(shape.part()))
        same = all(np.allclose(getattr(own, name), getattr(theirs, name), atol=1e-8) for name in shape.values)
        # A fit of n updates has n + 1 E-steps, and all of its time is charged to the n.
        row = Row(f"EM step: {shape.name}", seconds / N_STEPS, {p: t * len(shape.X) for p, t in per_row.items()})
        row.agrees = same
        against.append([row.seconds, row.peers["hmmlearn scaling"], row.peers["hmmlearn"]])
        yield row
    seconds, scaling, default = np.exp(np.log(against).mean(0))
    yield Row("EM step: geometric mean", seconds, {"hmmlearn scaling": scaling, "hmmlearn": default})


def decoding(counts=ROWS):
    for shape, method in product(shapes(counts), ("score", "decode", "score_samples")):
        n_rows, own = shape.part(), getattr(shape.model(ours), method)
        theirs = getattr(shape.model(hmmlearn, implementation="scaling"), method)
        seconds, _ = best_time(lambda own=own, shape=shape: own(*shape.data()), 3, 0.3)
        data = shape.data(n_rows)
        peer, answer = best_time(lambda theirs=theirs, data=data: theirs(*data), 3, 0.1)
        pairs = [(own(*data), answer)] if method == "score" else zip(own(*data), answer, strict=True)
        (total, their_total), *others = pairs
        # Paths may differ where two are equally likely.
        same = np.isclose(total, their_total) and all(np.isclose(a, b, atol=1e-8).mean() > 0.99 for a, b in others)
        yield Row(f"{method}: {shape.name}", seconds, {"hmmlearn scaling": peer * len(shape.X) / n_rows}, agrees=same)


def sampling():
    for shape in (Shape(8, "categorical", False), Shape(8, "gaussian", False)):
        seconds, _ = best_time(lambda shape=shape: shape.model(ours).sample(5000))
        peer, _ = best_time(lambda shape=shape: shape.model(hmmlearn).sample(5000), 1)
        yield Row(f"sample 5,000 rows: 8 states, {shape.family}", seconds, {"hmmlearn": peer}, "random")


def small_problem(seed):
    """100 to 1,000 rows from 2 to 5 states. Returns the class's name, its arguments and the rows."""
    rng = np.random.default_rng(5000 + seed)
    n, k, stay = int(10 ** rng.uniform(2, 3)), int(rng.choice([2, 2, 3, 3, 4, 5])), rng.uniform(0.5, 0.95)
    states = rng.integers(k, size=n).repeat(rng.geometric(1 - stay, n))[:n]
    name, options = ("GaussianHMM", "PoissonHMM", "GaussianHMM", "CategoricalHMM")[seed % 4], {"n_components": k}
    if name == "GaussianHMM":
        shape, options["covariance_type"] = (k, rng.choice([1, 2, 4])), str(rng.choice(["diag", "full"]))
        return name, options, rng.normal(rng.normal(0, 2, shape)[states], rng.uniform(0.5, 1.5, shape)[states])
    if name == "PoissonHMM":
        return name, options, rng.poisson(rng.gamma(2, 6, (k, 1))[states])
    chances = rng.dirichlet(np.full(6, 0.6), k).cumsum(1)
    return name, options, (chances[states] < rng.random((n, 1))).sum(1, keepdims=True)


def small(n_problems=80):
    """Default fits, each a race of starts, against one start of hmmlearn."""
    results = {}
    for seed in range(-4, n_problems):  # the first four load the kernels
        name, options, X = small_problem(seed)
        models = getattr(ours, name)(n_jobs=1, **options), getattr(hmmlearn, name)(n_iter=1000, **options)
        seconds = [best_time(lambda m=m, X=X: m.set_params(random_state=0).fit(X), 1)[0] for m in models]
        for key in (name, "all classes") * (seed >= 0):
            results.setdefault(key, []).append([*np.log(seconds), models[0].score(X) - models[1].score(X)])
    for key, rows in sorted(results.items()):
        own, peer, leads = np.transpose(rows)
        answer = f"log-likelihood higher by over 0.5 in {(leads > 0.5).sum()}, lower in {(leads < -0.5).sum()}"
        job = f"Default fit of 100 to 1,000 rows, {key} (geometric mean of {len(rows)})"
        yield Row(job, np.exp(own.mean()), {"hmmlearn n_iter=1000": np.exp(peer.mean())}, answer, leads.mean() >= 0)


def search():
    if (path := SHARED_DATA / "hmm/lambda.fasta").exists():
        seconds, _, printed = min(run_emstep("fit", path, "--threads", 1, "--json") for _ in range(2))
        yield Row("Command line: choose the states of phage lambda", seconds, {}, f"{json.loads(printed)['k']} states")


def phage():
    if not (path := SHARED_DATA / "hmm/lambda.fasta").exists():
        return
    X = read_fasta(path).codes.astype(int)[:, None]
    ours.CategoricalHMM(2, random_state=9).fit(X)
    fits = [best_time(lambda s=s: ours.CategoricalHMM(2, random_state=s, n_jobs=1).fit(X), 1) for s in range(3)]
    peers = [best_time(lambda s=s: hmmlearn.CategoricalHMM(2, random_state=s, n_iter=1000).fit(X), 1) for s in range(3)]
    own, theirs = ([round(model.score(X), 1) for _, model in runs] for runs in (fits, peers))
    seconds, peer = (np.median([seconds for seconds, _ in runs]) for runs in (fits, peers))
    answer = f"log-likelihoods {own} against {theirs}"
    job = "Default fit of phage lambda, 2 states (median of 3 seeds)"
    yield Row(job, seconds, {"hmmlearn n_iter=1000": peer}, answer, min(own) >= max(theirs))


def run_emstep(*words):
    """Seconds, the peak resident memory in MB, and what was printed."""
    began = perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "emstep", "hmm", *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
    assert status == 0
    return perf_counter() - began, usage.ru_maxrss / 1024, printed


def chromatin():
    """On the reference rows, and on the whole of ChromHMM's own example (Debian's chromhmm-example)."""
    program = shutil.which("chromhmm") or shutil.which("ChromHMM")
    example = sorted(Path("/usr/share/doc").glob("chromhmm*/**/*_binary.txt*"))
    for files in ([SHARED_DATA / "hmm/GM12878_chr11_binary.txt.gz"], example):
        if not (program and files and files[0].exists()):
            continue
        with tempfile.TemporaryDirectory() as folder:
            (inputs := Path(folder, "in")).mkdir()
            for file in files:
                shutil.copy(file, inputs)
            words = "fit", inputs, "-k", 6, "--threads", 1, "--json", "-o", Path(folder, "ours")
            seconds, _, printed = min(run_emstep(*words) for _ in range(2))
            flags = "-noautoopen", "-nobrowser", "-noenrich", "-noimage"
            command = [program, "LearnModel", *flags, inputs, Path(folder, "theirs"), "6", "hg18"]
            peer, _ = best_time(lambda command=command: subprocess.run(command, capture_output=True, check=True), 1)
            theirs = float(re.split(r"\s", Path(folder, "theirs/model_6.txt").read_text())[3])
        fit = json.loads(printed)
        answer = f"log-likelihood {fit['log_likelihood']:.1f} against {theirs:.1f}"
        job = f"Command line: fit and segment {fit['n_rows']:,} chromatin bins, 6 states"
        yield Row(job, seconds, {"ChromHMM": peer}, answer, fit["log_likelihood"] > theirs)


def write_genome(path, n_letters):
    """Four kinds of region, each about 5,000 letters long."""
    rng = np.random.default_rng(0)
    kinds = np.array([[30, 20, 20, 30], [20, 30, 30, 20], [32, 18, 28, 22], [22, 28, 18, 32]])
    wheels = np.array([np.frombuffer(b"ACGT", np.uint8).repeat(shares) for shares in kinds])
    with open(path, "wb") as file:
        file.write(b">chromosome\n")
        for _ in range(n_letters // 1_000_000):
            states = rng.integers(4, size=400).repeat(rng.geometric(1 / 5000, 400))[:1_000_000]
            file.write(wheels[states, rng.integers(100, size=len(states))].tobytes() + b"\n")


def chromosome():
    for n_letters in (10_000_000, 100_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_genome(path := Path(folder, "genome.fasta"), n_letters)
            seconds, peak, printed = run_emstep("fit", path, "-k", 4, "--threads", 1, "--json", "-o", folder)
            fit = json.loads(printed)
            answer = f"peak {peak:.0f} MB, {fit['iterations']} updates"
            job = f"Command line: fit and segment one sequence of {n_letters:,} letters, 4 states"
            yield Row(job, seconds, {}, answer, fit["converged"] and min(np.diag(fit["transitions"])) > 0.999)
            seconds, peak, _ = run_emstep("decode", Path(folder, "model.json"), path, "--method", "posterior")
            yield Row("The same, posterior decoding alone", seconds, {}, f"peak {peak:.0f} MB")


JOBS = {
    "small": small,
    "search": search,
    "phage": phage,
    "chromatin": chromatin,
    "chromosome": chromosome,
    "decoding": decoding,
    "sampling": sampling,
    "iterations": iterations,
}

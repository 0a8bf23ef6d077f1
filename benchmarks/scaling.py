"""What streaming and Dask cost beside a fit in memory; with a GPU, emstep beside scikit-learn on it."""

import os
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

import emstep
from benchmarks.gaussian import from_start, simulate
from benchmarks.harness import Row, per_iteration
from emstep.data.dask.client import LOOPBACK
from emstep.engine import Settings


def timed_steps(rows, means, steps=7):
    """The median seconds between updates, which leaves set-up out, and the fitted means."""
    times = []

    class Timed(emstep.GaussianMixture):
        def _settings(self):
            return Settings(max_iter=steps, accelerate=False, n_jobs=1, callback=lambda _: times.append(perf_counter()))

    fitted = from_start(Timed, rows, means, "full")(steps)
    return float(np.median(np.diff(times))), fitted.means_


def _beside(job, ours, name, theirs):
    """Two results of `timed_steps`."""
    return Row(job, ours[0], {name: theirs[0]}, agrees=np.allclose(ours[1], theirs[1], 1e-9))


def streaming():
    for n, d, k in [(8_000_000, 2, 4), (4_000_000, 8, 8), (2_000_000, 16, 16)]:
        rows, centres = simulate(n, d, k, 2)
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder, "rows.npy"), rows)
            there, here = (timed_steps(x, centres) for x in (np.load(path, mmap_mode="r"), rows))
        yield _beside(f"Iteration from a mapped file, {n:,} x {d}, k {k}", there, "in memory", here)


def workers():
    import dask.array as da
    from distributed import Client, LocalCluster

    for n, d, k in [(4_000_000, 16, 16), (8_000, 16, 16)]:
        results = []
        for n_workers in (1, 2):
            with (
                LocalCluster(n_workers=n_workers, threads_per_worker=1, silence_logs=50, **LOOPBACK) as cluster,
                Client(cluster),
            ):
                rows = da.random.default_rng(0).standard_normal((n, d), chunks=(n // 16, d))
                results.append(timed_steps(rows, np.random.default_rng(0).standard_normal((k, d)) / 2, 5))
        one, two = results
        yield _beside(f"Iteration on two Dask workers, {n:,} x {d}, k {k}", two, "one worker", one)


def gpu():
    import torch

    if not torch.cuda.is_available():
        return
    if os.environ.get("SCIPY_ARRAY_API") != "1":
        raise SystemExit("scikit-learn needs SCIPY_ARRAY_API=1 to run on a GPU")
    import sklearn.mixture

    for n, d, k in [(2**23, 2, 8), (2**22, 16, 32), (2**20, 64, 64)]:
        rows, centres = simulate(n, d, k, 2)
        there = torch.asarray(rows, device="cuda")
        ours, fitted = per_iteration(from_start(emstep.GaussianMixture, there, centres, "full", accelerate=False), 10)
        with sklearn.config_context(array_api_dispatch=True):
            theirs, _ = per_iteration(
                from_start(sklearn.mixture.GaussianMixture, there, centres, "full", init_params="random"), 5
            )
        here = from_start(emstep.GaussianMixture, rows, centres, "full", accelerate=False)(fitted.n_iter_)
        agrees = np.allclose(fitted.means_, here.means_, 1e-9)
        yield Row(f"Iteration on a GPU, {n:,} x {d}, k {k}", ours, {"scikit-learn on CUDA": theirs}, agrees=agrees)


JOBS = {job.__name__: job for job in (streaming, workers, gpu)}

"""The default choice of clusters: how well it finds known classes, and what it costs."""

import json
import tracemalloc

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import emstep
from benchmarks.harness import SHARED_DATA, Row, best_time

FOLDER = SHARED_DATA / "agreement"


def known_classes():
    """mclust takes minutes here, so its times and indices are the recorded ones, without R's start."""
    if not FOLDER.is_dir():
        return
    cases = json.loads((FOLDER / "reference.json").read_text())
    emstep.cluster(np.random.default_rng(0).lognormal(size=(99, 3)))
    for mode, job in (("known_k", "k given"), ("unknown_k", "k chosen")):
        rows = []
        for case in (case for case in cases if case["cpu_seconds"][mode]["mclust"]):
            table, theirs = pd.read_csv(FOLDER / case["file"]), case[mode]["mclust"]
            labels, k = table.pop("label"), case["k"] if mode == "known_k" else None
            seconds, found = best_time(lambda table=table, k=k: emstep.cluster(table, k, n_jobs=1).labels, 1)
            indices = adjusted_rand_score(labels, found), theirs if k else theirs["ari"]
            rows.append((seconds, case["cpu_seconds"][mode]["mclust"], *indices))
        (ours, peer), (index, peer_index) = np.sum(rows, 0)[:2], np.mean(rows, 0)[2:]
        answer = f"mean adjusted Rand {index:.3f} against {peer_index:.3f}"
        yield Row(f"{len(rows)} tables, {job}", ours, {"mclust, recorded": peer}, answer, index >= peer_index)


def skewed():
    rng = np.random.default_rng(0)
    for n in (100_000, 1_000_000):
        groups = rng.integers(2, size=n)
        values = rng.lognormal(1.5 * groups[:, None], 0.7, (n, 4))
        seconds, found = best_time(lambda values=values: emstep.cluster(values, n_jobs=1), 2)
        tracemalloc.start()
        emstep.cluster(values, n_jobs=1)
        peak = tracemalloc.get_traced_memory()[1] / values.nbytes
        tracemalloc.stop()
        answer = f"{found.k} clusters; peak memory {peak:.1f} times the data"
        yield Row(f"Two log-normal groups, {n:,} x 4", seconds, {}, answer, found.k == 2)


JOBS = {"known_classes": known_classes, "skewed": skewed}

"""One fit for each of many small groups, as whole processes, beside a loop over scikit-learn."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, best_time

N_GROUPS, N_ROWS = 3000, 150
LOOP = """
import sys
import pandas as pd
from sklearn.mixture import GaussianMixture
table, total = pd.read_csv(sys.argv[1]), 0
for _, group in table.groupby("gene"):
    rows = group[["a", "b"]].to_numpy()
    model = GaussianMixture(2, random_state=0)
    table.loc[group.index, "cluster"] = model.fit_predict(rows)
    total += model.score(rows) * len(rows)
print(total)
"""


def many_groups():
    rng, n = np.random.default_rng(0), N_GROUPS * N_ROWS
    gaps = rng.uniform(2, 6, N_GROUPS).repeat(N_ROWS)
    a, b = rng.normal(gaps * rng.integers(2, size=n), size=(2, n)).round(4)
    with tempfile.TemporaryDirectory() as folder:
        genes = np.char.add("g", np.arange(N_GROUPS).astype(str)).repeat(N_ROWS)
        pd.DataFrame({"gene": genes, "a": a, "b": b}).to_csv(path := Path(folder, "genes.csv"), index=False)
        words = [
            "-m",
            "emstep",
            "cluster",
            path,
            *["-k", "2", "--family", "gaussian", "--by", "gene", "--threads", "1", "--json"],
        ]
        (ours, found), (theirs, total) = (
            best_time(lambda own=own: subprocess.run([sys.executable, *own], capture_output=True, check=True).stdout, 1)
            for own in (words, ["-c", LOOP, path])
        )
    gain = json.loads(found)["log_likelihood"] - float(total)
    job = f"`cluster --by`, {N_GROUPS:,} groups of {N_ROWS} x 2, k 2, whole process"
    yield Row(job, ours, {"scikit-learn loop": theirs}, f"log-likelihood {gain:+.1f}", gain > -0.01)


JOBS = {"many_groups": many_groups}

"""The default imputer: a fill and five draws against mice and a forest, large tables, and pooled regressions."""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import emstep
from benchmarks.harness import SHARED_DATA, Row, best_time, run_r
from emstep.data.tables import columns_writer

N_TABLES, N_ROWS, N_DRAWS = 250, 500, 16  # 250 tables give a bias to 0.04 standard errors, and a coverage to 1.4%


def fill_and_draw(path):
    result = emstep.impute(path, draws=5, n_jobs=1, progress=False)
    return result.filled, result.draws


def forest_seconds(path):
    """missForest's settings, in scikit-learn."""
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    table = pd.read_csv(path)
    parts = [
        own if own.dtype.kind in "if" else pd.get_dummies(own, dtype=float).mask(own.isna()) for _, own in table.items()
    ]
    imputer = IterativeImputer(RandomForestRegressor(100, max_features=1 / 3, min_samples_leaf=3), random_state=0)
    return best_time(lambda: imputer.fit(pd.concat(parts, axis=1).to_numpy(float)), 1)[0]


def real_tables(with_forest=False):
    for path in sorted((SHARED_DATA / "imputation").glob("*_holes.csv")):
        fill_and_draw(path)
        code = f"""x <- read.csv("{path}", stringsAsFactors=TRUE, na.strings="")
            list(seconds=system.time(suppressWarnings(mice(x, m=5, printFlag=FALSE, seed=1)))[[3]])"""
        mice = run_r("mice", code)
        peers = {"mice": mice and mice["seconds"], "forest": with_forest and forest_seconds(path)}
        seconds = best_time(lambda path=path: fill_and_draw(path), 2)[0]
        yield Row(f"Fill and five draws, {path.stem.removesuffix('_holes')}", seconds, peers, "")


def mixed_table(n, d, path):
    """Skewed amounts, counts, ratings, normal numbers and labels, with a fifth of the cells missing."""
    rng = np.random.default_rng(0)
    factors, words, columns = rng.normal(size=(n, 3)), np.array(["north", "south", "east", "west"], object), {}
    for j in range(d):
        z = factors @ rng.normal(0, 0.5, 3) + 0.6 * rng.normal(size=n)
        kinds = np.exp(z).round(2), np.exp(z / 2 + 1).round(), (z + 3).clip(1, 5).round(), z.round(3)
        cells = kinds[j % 5] if j % 5 < 4 else words[np.digitize(z, [-0.8, 0, 0.8])]
        columns[f"c{j}"] = np.where(rng.random(n) < 0.2, np.nan if j % 5 < 4 else None, cells)
    columns_writer(columns)(path)


def large_tables(shapes=((1_000_000, 20, 0), (1_000_000, 20, 5), (10_000, 20, 5), (10_000, 200, 5), (30, 4900, 5))):
    measured = "from emstep.program import main; import resource; main(standalone_mode=False); "
    measured += "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    for n, d, n_draws in shapes:
        with tempfile.TemporaryDirectory() as folder:
            mixed_table(n, d, path := Path(folder, "table.csv"))
            command = [sys.executable, "-c", measured, "impute", path, "--draws", str(n_draws), "-o", folder]
            began = perf_counter()
            kilobytes = int(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
            job = f"`impute -o --draws {n_draws}`, {n:,} x {d:,} mixed, whole process"
            yield Row(job, perf_counter() - began, {}, f"{kilobytes / 1000:.0f} MB")


INTERACTIONS = {
    "none": (lambda t: [], []),
    "text x skewed": (lambda t: [t.x * (t.g == "b"), t.x * (t.g == "c")], [0.6, -0.4]),
    "skewed x normal": (lambda t: [t.x * t.z], [0.4]),
}


def pooled_regressions(n_tables=N_TABLES, interactions=INTERACTIONS, drivers="zy"):
    """y on a lognormal x, a normal z and a label g. The chance that a cell is missing rises ninefold with z, or y."""
    for name, driver in ((name, driver) for name in interactions for driver in drivers):
        products, more = INTERACTIONS[name]
        slopes, shifts, covered, errors, began = np.array([1, 0.6, 0.5, 0.8, -0.6, *more]), [], [], [], perf_counter()

        def design(t, products=products):
            return np.column_stack([np.ones(len(t)), t.x, t.z, t.g == "b", t.g == "c", *products(t)]).astype(float)

        def regression(t, design=design):
            own, squares = np.linalg.lstsq(x := design(t), t.y)[:2]
            return own, np.sqrt(np.linalg.inv(x.T @ x).diagonal() * squares / (len(t) - len(own)))

        for seed in range(n_tables):
            rng = np.random.default_rng([seed, 1])
            full = pd.DataFrame({"g": rng.choice(list("abc"), N_ROWS, p=[0.45, 0.35, 0.2])})
            full["z"] = rng.normal(0.3 * (full.g == "b"))
            full["x"] = rng.lognormal(0.25 * full.z + 0.3 * (full.g == "c"), 0.6)
            full["y"] = rng.normal(design(full) @ slopes)
            chances = np.outer(0.04 + 0.32 * full[driver].rank(pct=True), full.columns != driver)
            given = full.mask(rng.random(full.shape) < chances)
            draws = emstep.impute(given, draws=N_DRAWS, seed=seed, n_jobs=1, progress=False).draws
            pooled = emstep.pool(*zip(*map(regression, draws), strict=True), df=N_ROWS - len(slopes))
            shifts.append(pooled.estimate - regression(full)[0])
            errors.append(pooled.standard_error)
            covered.append((pooled.low < slopes) & (slopes < pooled.high))
        bias, coverage = abs(np.mean(shifts, 0) / np.mean(errors, 0)).max(), 100 * np.mean(covered, 0)
        answer = (
            f"bias up to {bias:.2f} SE; coverage {coverage.mean():.1f}% ({coverage.min():.0f} to {coverage.max():.0f})"
        )
        yield Row(f"Interaction {name}, missing by {driver}", (perf_counter() - began) / n_tables, {}, answer)


JOBS = {
    "real": lambda: real_tables(with_forest=True),
    "large": large_tables,
    "pooled": pooled_regressions,
}

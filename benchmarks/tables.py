"""Reading a table's numbers, and writing its rows back with results beside them."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.harness import Row, best_time
from emstep.data.tables import choose_columns, read_table


def _save(folder, name, n_rows, n_columns=10):
    values = np.random.default_rng(0).normal(size=(n_rows, n_columns)).round(6)
    columns = {f"x{j}": values[:, j].copy() for j in range(n_columns)}
    path = Path(folder, name)
    if path.suffix == ".parquet":
        parquet.write_table(pa.table(columns), path)
    else:
        with pa.output_stream(path) as stream:
            csv.write_csv(pa.table(columns), stream)
    return path, values


def _numbers(path):
    table = read_table(path)
    return table.numbers(choose_columns(table, None)[0])


def _pandas_frame(path):
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)


def _compare(job, ways, check, repeats=3):
    times, agrees = {}, True
    for name, way in ways.items():
        times[name], result = best_time(way, repeats)
        agrees &= check(result)
    return Row(job, times.pop("emstep"), times, agrees=agrees)


def _read(folder, name, n_rows):
    path, values = _save(folder, name, n_rows)
    ways = {
        "emstep": lambda: _numbers(path),
        "pandas": lambda: np.ascontiguousarray(_pandas_frame(path)),
    }
    job = f"Read {n_rows:,} x 10, {name.partition('.')[2]}"
    return _compare(
        job, ways, lambda found: np.allclose(found, values, rtol=1e-14, atol=0), 30 if n_rows <= 1000 else 3
    )


def read():
    with tempfile.TemporaryDirectory() as folder:
        for name, n_rows in [("t.csv", 1000), ("t.csv", 10**6), ("t.csv.gz", 250_000), ("t.parquet", 10**6)]:
            yield _read(folder, name, n_rows)


def write():
    with tempfile.TemporaryDirectory() as folder:
        path, values = _save(folder, "t.csv", 200_000)
        added = {"cluster": values.argmax(1), "probability": np.random.default_rng(1).random(len(values)).round(10)}
        expected, out = np.column_stack([values, *added.values()]), Path(folder, "out.csv")
        ways = {
            "emstep": lambda: read_table(path).writer(added)(out),
            "pandas": lambda: pd.read_csv(path).assign(**added).to_csv(out, index=False),
        }
        job = "Read 200,000 x 10, csv, and write it with two more columns"
        yield _compare(job, ways, lambda _: np.allclose(pd.read_csv(out), expected, rtol=1e-14, atol=0))


JOBS = {"read": read, "write": write}

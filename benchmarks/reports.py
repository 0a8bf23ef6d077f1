"""What report.html adds to a command: its seconds, matplotlib's import included, and its size."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Row

N_ROWS, N_PEAKS = 1_000_000, 20_000
MOST_SECONDS, MOST_BYTES = 2.0, 2_000_000

# Runs a command in a fresh process, and prints how long its one call of `_write_report` took.
TIMED = """
import sys
from time import perf_counter
from emstep.shell.result import Result

def timed(*arguments, write=Result._write_report, **options):
    assert "matplotlib" not in sys.modules
    began = perf_counter()
    names = write(*arguments, **options)
    print(perf_counter() - began)
    return names

Result._write_report = timed
from emstep.program import main
main()
"""


def measure(job, write, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.fa" if arguments[0] == "motifs" else "data.csv")
        write(path)
        command = [sys.executable, "-c", TIMED, *arguments, path, "-o", folder]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        seconds, size = float(done.stdout.split()[0]), Path(folder, "report.html").stat().st_size
    return Row(job, seconds, {}, f"{size / 1e6:.2f} MB", seconds < MOST_SECONDS and size < MOST_BYTES)


def table(n_columns, k, stay=1, missing=0.0):
    def write(path):
        from emstep.data.tables import columns_writer

        rng = np.random.default_rng(0)
        groups = rng.integers(k, size=N_ROWS // stay).repeat(stay)
        rows = (3 * rng.normal(size=(k, n_columns))[groups] + rng.normal(size=(N_ROWS, n_columns))).round(3)
        rows[rng.random(rows.shape) < missing] = np.nan
        columns_writer({f"x{j}": column for j, column in enumerate(rows.T)})(path)

    return write


def peaks(path):
    """Ten words, each in a fifth of the peaks: as many motifs as are sought by default."""
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=(N_PEAKS, 100))
    for word in rng.integers(4, size=(10, 12)):
        rows = np.flatnonzero(rng.random(N_PEAKS) < 0.2)
        codes[rows[:, None], rng.integers(88, size=(len(rows), 1)) + np.arange(12)] = word
    texts = np.frombuffer(b"ACGT", np.uint8)[codes].view("S100")[:, 0]
    path.write_bytes(b"".join(b">%d\n%s\n" % pair for pair in enumerate(texts)))


JOBS = {
    "cluster": lambda: [measure("Report: 1M x 10, 8 clusters", table(10, 8), "cluster", "-k", "8")],
    "impute": lambda: [measure("Report: 1M x 10, 10% missing", table(10, 3, missing=0.1), "impute")],
    "hmm": lambda: [measure("Report: 1M x 2, 4 hidden states", table(2, 4, stay=20), "hmm", "fit", "-k", "4")],
    "motifs": lambda: [measure("Report: 20,000 peaks, 10 motifs", peaks, "motifs", "-n", "10")],
}

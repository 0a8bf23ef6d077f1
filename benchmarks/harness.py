"""Timing, running R, and printing a row of results."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass
class Row:
    job: str
    seconds: float
    peers: dict
    """Peer name to seconds; None where the peer is not installed."""
    answer: str = "same"
    agrees: bool = True
    """Whether emstep's answer is equal to the peers' or better."""

    def __str__(self):
        ratios = ", ".join(f"{name} {time / self.seconds:.3g}x" for name, time in self.peers.items() if time)
        time = f"{self.seconds:.3g} s" if self.seconds >= 1 else f"{1000 * self.seconds:.3g} ms"
        return f"| {self.job} | {time} | {ratios} | {self.answer if self.agrees else 'DIFFERS: ' + self.answer} |"


def best_time(function, repeats=5, patience=1.0, least=1):
    """The shortest of several runs, stopping early once `patience` seconds are spent, and the last result."""
    times = []
    while len(times) < repeats and (sum(times) < patience or len(times) < least):
        began = perf_counter()
        result = function()
        times.append(perf_counter() - began)
    return min(times), result


def per_iteration(fit, steps):
    """Seconds per iteration of `fit(n_iterations)` without its set-up, and the longer fit's result."""
    longer, result = best_time(lambda: fit(1 + steps), 4)
    return (longer - best_time(lambda: fit(1), 4, patience=0.5)[0]) / steps, result


def run_r(package, code, **arrays):
    """Run R code that sees `arrays` by name and ends in a list, returned as a dict. None without the package."""
    probe = ["Rscript", "-e", f"library({package}); library(jsonlite)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"suppressMessages(library({package}))"]
        for name, array in arrays.items():
            array = np.asarray(array, float)
            array.T.tofile(Path(folder, name))
            shape = ",".join(map(str, array.shape or (1,)))
            lines.append(f'{name} <- array(readBin("{name}", "double", {array.size}), c({shape}))')
        lines.append(f'jsonlite::write_json(local({{{code}}}), "result.json", auto_unbox=TRUE, digits=NA)')
        Path(folder, "run.R").write_text("\n".join(lines))
        subprocess.run(["Rscript", "run.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(folder, "result.json").read_text())

"""python -m benchmarks [AREA[:JOB] ...] prints the tables of docs/performance.md.

An area is a module here whose `JOBS` maps a name to a function that yields `Row`s.
"""

import compileall
import os
import sys
from importlib import import_module
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

AREAS = sorted(
    path.stem for path in Path(__file__).parent.glob("*.py") if path.stem[0] != "_" and "\nJOBS = " in path.read_text()
)


def main():
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)  # as pip does, which commands' timings depend on
    agreed = True
    for choice in sys.argv[1:] or AREAS:
        area, _, only = choice.partition(":")
        print(f"\n### {area}\n\n| Job | emstep | Peers (times slower) | Answer |\n|---|---|---|---|", flush=True)
        for name, job in import_module(f"benchmarks.{area}").JOBS.items():
            for row in job() if only in ("", name) else ():
                print(row, flush=True)
                agreed &= row.agrees
    sys.exit(0 if agreed else "Some answers disagree.")


if __name__ == "__main__":
    main()

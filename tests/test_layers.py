"""Imports point one way, lazy ones too. docs/architecture.md has the layers."""

import ast
from pathlib import Path

import pytest

import emstep

ROOT = Path(emstep.__file__).parent
SHARED = ["errors", "diagnostics", "registry", "kernels", "engine", "families", "data", "latent", "shell"]
BUILT_ON = {"imputation": {"mixture"}, "demo": {"mixture", "hmm", "motifs", "genetics"}}
ABOVE_THE_JOBS = {"__init__", "__main__", "program", "saved", "predict_command"}
JOB_FOLDERS = {job.package.split(".")[1] for job in emstep.JOBS if "." in job.package}


def may_import(owner):
    if owner in SHARED:
        return set(SHARED[: SHARED.index(owner) + 1])
    assert owner in JOB_FOLDERS, f"{owner} is neither a shared layer nor a registered job"
    return {*SHARED, owner, *BUILT_ON.get(owner, ())}


def imported_by(path):
    """The top-level names under emstep that a file imports anywhere, even inside a function."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            modules = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            modules = [f"{alias.name}.__init__" for alias in node.names]
        elif isinstance(node, ast.Name) and node.id in ("import_module", "__import__"):
            modules = [] if path.name == "registry.py" else ["emstep.(by name)"]
        else:
            continue
        yield from (module.split(".")[1] for module in modules if module.startswith("emstep."))


def test_no_import_points_upwards_or_sideways():
    wrong = []
    for path in sorted(ROOT.rglob("*.py")):
        if (owner := path.relative_to(ROOT).parts[0].removesuffix(".py")) not in ABOVE_THE_JOBS:
            names = set(imported_by(path)) - may_import(owner) - {"__version__"}
            wrong += [f"{path.relative_to(ROOT)} imports {name}" for name in sorted(names)]
    assert not wrong


@pytest.mark.parametrize("job", emstep.JOBS, ids=lambda job: job.package)
def test_all_that_a_job_declares_exists(job):
    for places in (job.names, job.own_names, job.commands, job.loaders, job.predictors):
        assert all(callable(job.fetch(place)) for place in places.values())

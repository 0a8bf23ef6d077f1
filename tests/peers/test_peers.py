"""Unchanged code: the peers' own tests, with emstep's classes in place of theirs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SUITES = {
    "scikit-learn": ("sklearn.mixture.tests", ["gaussian_mixture", "bayesian_mixture", "mixture"], 50),
    "hmmlearn": (
        "hmmlearn.tests",
        [f"{name}_hmm" for name in ("categorical", "gaussian", "gmm", "multinomial", "poisson")]
        + ["gmm_hmm_new", "gmm_hmm_multisequence"],
        60,
    ),
}


@pytest.mark.parametrize("peer", SUITES)
def test_a_peers_own_tests_pass_but_for_documented_differences(peer, tmp_path):
    package, names, fewest = SUITES[peer]
    (tmp_path / "pytest.ini").touch()
    options = ["-q", "-rxf", "--tb=short", "-p", "swap_classes", "-p", "no:cacheprovider", "-c", "pytest.ini"]
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *(f"{package}.test_{name}" for name in names)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "HMMLEARN_SEED": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:]
    assert int(re.findall(r"(\d+) passed", done.stdout)[-1]) >= fewest
    manual = (HERE.parents[1] / "docs" / f"from-{peer}.md").read_text()
    rows = set(re.findall(r"^XFAIL .* - (.*)$", done.stdout, re.MULTILINE))
    assert rows
    assert all(f"\n| {row} |" in manual for row in rows)

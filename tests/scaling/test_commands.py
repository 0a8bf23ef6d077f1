"""--checkpoint, --workers and --device."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import LocalCluster

from emstep.data.dask.client import LOOPBACK
from emstep.program import main
from emstep.shell import checkpoint


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    np.save("rows.npy", rng.standard_normal((20_000, 2)) + rng.integers(3, size=(20_000, 1)))
    return tmp_path


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def assert_same_optimum(one, other):
    one, other = json.loads(one), json.loads(other)
    assert (one["converged"], one["starts"]) == (other["converged"], other["starts"])
    assert one["log_likelihood"] == pytest.approx(other["log_likelihood"], abs=0.01)
    np.testing.assert_allclose(one["means"], other["means"], atol=0.1)


@pytest.mark.parametrize(("job", "n_writes"), [("-k 3", 4), ("-k 3", 25), ("-k 1-3 --covariance tied", 12)])
def test_a_resumed_fit_reaches_the_same_optimum(job, n_writes, monkeypatch):
    whole, write, written = run(f"cluster rows.npy {job} --json").stdout, checkpoint.Checkpoint.write, []

    def write_and_die(self):
        if len(written) < n_writes:
            written.append(write(self))
        if len(written) == n_writes:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "is_due", lambda self: True)
        patch.setattr(checkpoint.Checkpoint, "write", write_and_die)
        run(f"cluster rows.npy {job} --json --checkpoint state.json", code=1)
    resumed = run(f"cluster rows.npy {job} --json --checkpoint state.json --threads 1")
    assert "Resuming" in resumed.stderr
    assert_same_optimum(resumed.stdout, whole)


@pytest.mark.parametrize("other", ["-k 2 --covariance full", "-k 3 --covariance full", "-k 3 --covariance tied"])
def test_the_state_of_another_fit_is_not_resumed(folder, other):
    line = "cluster rows.npy -k 3 --covariance EVV --starts 1 --json --checkpoint state.json"
    whole = run(line).stdout
    run(f"cluster rows.npy {other} --starts 1 --checkpoint other.json")
    own, foreign = (json.loads((folder / name).read_text()) for name in ("state.json", "other.json"))
    (folder / "state.json").write_text(json.dumps(own | {"fits": foreign["fits"]}))
    assert run(line).stdout == whole


def test_a_killed_process_resumes_and_leaves_no_damaged_output(folder):
    line = "cluster rows.npy -k 3 --starts 1 --tol 0 --max-iter 3000 --json"
    code = "from emstep.shell import checkpoint as c; c.INTERVAL = 0.05; from emstep.program import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", code, *line.split(), "--checkpoint", "state.json", "-o", "out"]
    ) as process:
        while process.poll() is None and not (
            os.path.exists("state.json") and json.loads((folder / "state.json").read_text())["fits"]
        ):
            time.sleep(0.01)
        process.kill()
    assert len(json.loads((folder / "state.json").read_text())["fits"][0]["trace"]) < 3000
    assert not (folder / "out").exists()
    resumed = run(f"{line} --checkpoint state.json").stdout
    assert json.loads(resumed)["iterations"] == 3000
    assert_same_optimum(resumed, run(line).stdout)


def test_a_checkpoint_for_other_data_or_options_is_refused_and_kept(folder):
    run("cluster rows.npy -k 2 --checkpoint state.json")
    saved = (folder / "state.json").read_text()
    assert "other options (seed)" in run("cluster rows.npy -k 2 --seed 1 --checkpoint state.json", code=2).stderr
    np.save("rows.npy", np.load("rows.npy")[1:])
    assert "other data" in run("cluster rows.npy -k 2 --checkpoint state.json", code=2).stderr
    assert (folder / "state.json").read_text() == saved
    assert "would be overwritten" in run("cluster rows.npy -k 2 --checkpoint rows.npy", code=2).stderr
    (folder / "notes.txt").write_text("mine")
    run("cluster rows.npy -k 2 --checkpoint notes.txt", code=2)
    assert (folder / "notes.txt").read_text() == "mine"


def test_local_workers_give_the_same_fit_and_clean_up(folder):
    (folder / "scratch").mkdir()
    line = "cluster rows.npy -k 2 --start means=0,0,2,2 --start covariances=1 --tol 0 --max-iter 4 --json"
    environment = os.environ | {"TMPDIR": str(folder / "scratch")}
    done = subprocess.run(
        [sys.executable, "-m", "emstep", *line.split(), "--workers", "2"],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(
        json.loads(done.stdout)["covariances"], json.loads(run(line).stdout)["covariances"], rtol=1e-9
    )
    assert not list((folder / "scratch").iterdir())


def test_hmm_and_motif_commands_on_a_running_cluster(folder):
    rng = np.random.default_rng(1)
    records = ["".join(rng.choice(list("ACGT"), 80, p=rng.dirichlet([9] * 4))) + "TGACGTCATC" for _ in range(60)]
    (folder / "peaks.fa").write_text("".join(f">peak{n}\n{text}\n" for n, text in enumerate(records)))
    with LocalCluster(n_workers=1, threads_per_worker=1, silence_logs=50, **LOOPBACK) as cluster:
        for line in ("hmm fit peaks.fa -k 2 --checkpoint state.json --json", "motifs peaks.fa -n 1 --json -o out"):
            there = json.loads(run(f"{line} --scheduler {cluster.scheduler_address}").stdout)
            here = json.loads(run(line.replace("state", "other")).stdout)
            there, here = (fit["motifs"][0] if "motifs" in fit else fit for fit in (there, here))
            assert there["log_likelihood"] == pytest.approx(here["log_likelihood"], abs=1e-3)
    assert (folder / "out/report.html").exists()


def test_asking_for_a_gpu_that_is_not_there():
    assert "GPU" in run("cluster rows.npy -k 2 --device cuda:99", code=2).stderr

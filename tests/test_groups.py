"""One fit for each group, against the same fits made one by one."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import emstep
from emstep.program import main
from emstep.shell import groups
from emstep.shell.groups import FailedGroups

JOBS = {
    "cluster": (emstep.cluster, {"k": 2, "family": "gaussian"}, "cluster"),
    "hmm fit": (emstep.fit_hmm, {"k": 2, "family": "gaussian"}, "state"),
    "impute": (emstep.impute, {}, "y"),
}


@pytest.fixture
def frame():
    """Three interleaved sites on different scales, with a column that only describes the site."""
    rng = np.random.default_rng(0)
    site = rng.integers(3, size=180)
    x = rng.normal(8 * (np.arange(180) // 30 % 2)) * (1 + site) + 100 * site
    y = np.where(rng.random(180) < 0.15, np.nan, rng.normal(x))
    return pd.DataFrame({"site": np.array(["b", "a", "c"])[site], "height": 7.5 * site, "x": x, "y": y})


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("name", JOBS)
def test_each_group_is_fitted_as_if_alone(name, threaded, frame, monkeypatch):
    monkeypatch.setattr(groups, "THREADED_ROWS", 1 if threaded else 10**9)
    job, options, column = JOBS[name]
    found = job(frame, by="site", **options)
    assert found.table["group"] == ["a", "b", "c"]
    for site, log_likelihood in zip(found.table["group"], found.table["log_likelihood"], strict=True):
        alone = job(frame.loc[frame.site == site, ["x", "y"]], **options)
        assert log_likelihood == pytest.approx(alone.to_dict()["log_likelihood"], abs=1e-6)
        expected = next(iter(alone.by_row().values()))[column]
        np.testing.assert_allclose(found.rows[column][frame.site == site], expected, rtol=1e-6)


@pytest.mark.parametrize("name", JOBS)
def test_the_saved_groups_predict_their_own_rows(name, frame, tmp_path):
    frame.to_csv(path := tmp_path / "sites.csv", index=False)
    options = [] if name == "impute" else ["-k", 2, "--family", "gaussian"]
    run(*name.split(), path, "--by", "site", *options, "-o", out := tmp_path / "out")
    (rows,) = {file.name for file in out.iterdir()} & {"clusters.csv", "states.csv", "imputed.csv"}
    assert (out / "report.html").exists()
    assert pd.read_csv(out / "groups.csv").rows.tolist() == frame.groupby("site").size().tolist()
    assert run("predict", out / "model.json", path).stdout == (out / rows).read_text()
    assert list(emstep.load(out / "model.json")) == ["a", "b", "c"]
    if name == "hmm fit":
        assert run("hmm", "decode", out / "model.json", path).stdout == (out / rows).read_text()


def test_a_failed_group_stops_no_other(frame, tmp_path):
    frame.loc[5, "site"], frame.loc[6, "site"] = "lone", None
    frame.to_csv(path := tmp_path / "sites.csv", index=False)
    words = ["cluster", path, "--by", "site", "-k", 2, "--family", "gaussian", "--json", "-o", tmp_path]
    found = json.loads(run(*words).stdout)
    assert (list(found["groups"]), list(found["failures"])) == (["a", "b", "c"], ["lone"])
    assert [note["kind"] for note in found["diagnostics"]] == ["reading", "failed_groups"]
    assert np.flatnonzero(pd.read_csv(tmp_path / "clusters.csv").cluster.isna()).tolist() == [5, 6]
    applied = emstep.predict(tmp_path / "model.json", frame.dropna(subset="site"))
    assert FailedGroups in map(type, applied.notes)


def test_a_bad_cell_is_named_by_its_line_in_the_file(tmp_path):
    (path := tmp_path / "counts.csv").write_text("site,n\na,1\nb,2\na,7\nb,-4\n")
    assert "line 5, column 'n'" in emstep.cluster(path, 1, family="poisson", by="site").failures["b"]


def test_what_fails_in_every_group_is_an_error(frame):
    with pytest.raises(emstep.InputError, match="'z'"):
        emstep.cluster(frame, 2, columns=["z"], by="site")
    with pytest.raises(emstep.InputError, match="--trace cannot go with --by"):
        emstep.cluster(frame, 2, trace=True, by="site")


def test_many_groups_are_not_resampled(frame, monkeypatch):
    monkeypatch.setattr(groups, "MOST_LISTED", 2)
    found = emstep.cluster(frame, 2, family="gaussian", by="site")
    assert np.isnan([own["stability"] for own in found.to_dict()["groups"].values()]).all()


def test_many_groups_get_a_short_summary():
    rng = np.random.default_rng(1)
    found = emstep.cluster({"gene": np.arange(400) % 40, "n": rng.poisson(9, 400)}, 1, family="poisson", by="gene")
    (table,) = (part for part in found.summary() if not isinstance(part, str))
    assert len(table.header) == 6
    assert {row[0]: row[3] for row in table.rows}["rate_n_1"] == pytest.approx(np.median(found.table["rate_n_1"]))


def test_lengths_as_an_array_are_refused_by_name():
    with pytest.raises(emstep.InputError, match="--lengths cannot go with --by"):
        emstep.fit_hmm({"site": list("abab"), "x": [1.5, 2, 3, 4.5]}, 2, by="site", lengths=np.array([2, 2]))

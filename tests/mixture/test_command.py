"""emstep cluster, impute and predict."""

import json
import subprocess
import sys
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import datasets

import emstep
from emstep.program import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iris = datasets.load_iris()
    frame = pd.DataFrame(iris.data, columns=list("abcd")).assign(species=iris.target_names[iris.target], site=7)
    frame.rename_axis("id").to_csv("iris.csv")
    return tmp_path


def run(line, code=0, **options):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def document(line, **options):
    return json.loads(run(f"{line} --json", **options).stdout)


def test_summary_names_what_was_used_and_left_out():
    text = run("cluster iris.csv -k 3").stdout
    for part in (
        "150 rows",
        "'a', 'b', 'c', 'd'",
        "(id): 'id'",
        "(text): 'species'",
        "(constant): 'site'",
        "-180.1855",
    ):
        assert part in text


def test_search_shows_its_table():
    assert "VEV" in run("cluster iris.csv -k 1-3 --family gaussian --details").stdout
    result = document("cluster iris.csv --criterion bic")
    assert (result["k"], result["family"]["covariance"]) == (2, "VEV")
    assert result["bic"] == pytest.approx(561.7285, abs=1e-3)  # Scrucca et al. 2016, mclust 5


def test_output_predict_and_load_agree():
    fitted = document("cluster iris.csv -k 3 --covariance diag -o out")
    original, written = pd.read_csv("iris.csv", dtype=str), pd.read_csv("out/clusters.csv", dtype=str)
    pd.testing.assert_frame_equal(written[original.columns], original)
    assert np.shape(fitted["covariances"]) == (3, 4, 4)
    original[["d", "species", "b", "a", "c"]].rename(columns=str.upper).to_csv("other.tsv", sep="\t", index=False)
    predicted = pd.read_csv(StringIO(run("predict out/model.json other.tsv").stdout), dtype=str)
    assert list(predicted.cluster) == list(written.cluster)
    model = emstep.load("out/model.json")
    assert list(model.predict(original[list("abcd")].astype(float)) + 1) == list(written.cluster.astype(int))
    again = document("cluster iris.csv --start out/model.json")
    assert again["log_likelihood"] == pytest.approx(fitted["log_likelihood"], abs=1e-6)


def test_two_coins_step_by_step():
    line = "cluster - -k 2 --trials 10 --start probabilities=.6,.5 --fix weights --trace"
    steps = document(line, input="heads\n5\n9\n8\n4\n7\n")["trace"]
    np.testing.assert_allclose(np.ravel(steps[1]["probabilities"]), [0.713012, 0.581339], atol=1e-6)
    assert "0.796744" in run(line, input="heads\n5\n9\n8\n4\n7\n").stdout


def test_one_flip_per_draw_says_what_is_identified():
    result = run("cluster - -k 2 --family bernoulli", input="flip\n" + "H\nH\nT\nH\n" * 5)
    assert "Not identified" in result.stderr
    assert "(0.75)" in result.stderr


def test_missing_normal_step_by_step():
    result = document("impute - --start mean=0 --fix covariance=1 --trace", input="x\n5\n11\nNA\nNA\n")
    assert [step["mean"][0] for step in result["trace"][:6]] == [0, 4, 6, 7, 7.5, 7.75]


def test_coded_columns_do_not_collapse_the_fit():
    frame = pd.read_csv("iris.csv")
    frame.assign(code=frame.species.factorize()[0] + 1).to_csv("coded.csv", index=False)
    result = document("cluster coded.csv -k 3")
    assert [part["name"] for part in result["family"]["parts"]] == ["gaussian", "categorical"]
    assert not result["notes"]
    np.testing.assert_allclose(result["weights"], 1 / 3, atol=1e-4)


def test_a_frequency_table_of_labels():
    result = document("cluster - -k 1 --family categorical --weights count", input="pet,count\ncat,6\ndog,2\nemu,0\n")
    assert result["probabilities"] == [[[0.75, 0.25, 0]]]


def test_families_by_column():
    result = document("cluster iris.csv -k 2 --family t:a,b --family categorical:species --errors")
    assert result["columns"] == ["a", "b", "species"]
    assert np.shape(result["standard_errors"]["t.means"]) == (2, 2)


def test_genotypes_that_differ_only_in_case_stay_apart():
    result = document("cluster - -k 1", input="genotype,answer\n" + "AA,Yes\nAa,yes\naa,NO\nAa,no\n" * 3)
    assert [len(levels) for levels in result["categories"]] == [3, 2]


def test_impute_leaves_other_cells_as_typed(folder):
    rows = [
        f"{x:.3f},{'' if i % 5 == 0 else f'{x + y:.2f}'},=n{i}"
        for i, (x, y) in enumerate(np.random.default_rng(0).normal(size=(60, 2)))
    ]
    (folder / "holes.csv").write_text("x,y,name\n" + "\n".join(rows))
    run("impute holes.csv -o out --draws 2")
    original = pd.read_csv("holes.csv", dtype=str)[["x", "y"]]
    tables = [pd.read_csv(f"out/{name}.csv", dtype=str)[["x", "y"]] for name in ("imputed", "draw_1", "draw_2")]
    for table in tables:
        assert table.notna().all(axis=None)
        pd.testing.assert_frame_equal(table.where(original.notna()), original)
    assert len({table.y[0] for table in tables}) == 3
    assert run("predict out/model.json holes.csv").stdout == (folder / "out/imputed.csv").read_text()


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        ("cluster t.csv", "x,y\n1,2\n3,oops\n5,6\n7,9\n", "line 3, column 'y'"),
        ("cluster t.csv", "x,y\n1,2\n3,4,5\n5,6\n", "line 3"),
        ("cluster t.csv", "", "t.csv"),
        ("cluster t.csv -k 5", "x,y\n1.5,2\n3,1\n", "t.csv: there are fewer rows (2) than components (5)"),
        ("cluster t.csv -k 1 --family poisson", "x\n1\n4\n2.5\n", "line 4, column 'x': 2.5 is not a count"),
        ("cluster t.csv -k 1 --weights w", "x,w\n1.5,2\n4,-1\n", "line 3, column 'w'"),
        ("cluster t.csv -k 1 --trials n", "x,n\n1,2\n4,3\n", "line 3, column 'x': 4 is more than"),
        ("cluster t.csv -k 1 --family bernoulli", "x\nyes\nno\nno\nyse\nyes\n", "line 5, column 'x': 'yse'"),
        ("cluster t.csv --family binomial", "x\n1\n4\n", "--trials"),
        ("cluster t.csv -k 2 --start means=1,2,3", "x\n1\n4\n6\n", "shape (2, 1)"),
        ("cluster t.csv -k 2 --start rates=0,0 --family poisson", "x\n1\n4\n6\n", "impossible"),
        ("cluster iris.csv -k 0", "", "not a number from 1"),
        ("impute t.csv --family gaussian --columns x,y", "x,y\n1,NA\n4,NA\n", "column 'y' has no values"),
        ("impute t.csv --family gaussian", "x,y\n1,2\n4,8\n3,6\n9,\n7,14\n", "columns 'x', 'y' are linearly dependent"),
        ("predict t.csv iris.csv", '{"format_version": 99}', "format version 99"),
        ("predict t.csv iris.csv", '{"format_version": 1, "kind": "mixture"}', "damaged"),
    ],
)
def test_bad_input_is_named(folder, line, text, message):
    (folder / "t.csv").write_text(text)
    assert message in run(line, code=2).stderr


def test_an_input_is_never_overwritten(folder):
    before = (folder / "iris.csv").rename("clusters.csv").read_text()
    assert "would be overwritten" in run("cluster clusters.csv -k 2 -o .", code=2).stderr
    assert (folder / "clusters.csv").read_text() == before


def test_any_damage_to_a_model_file_is_reported(folder):
    run("cluster iris.csv -k 2 --family mixed -o out")
    model, rng = json.loads((folder / "out/model.json").read_text()), np.random.default_rng(0)
    for _ in range(150):
        node = damaged = json.loads(json.dumps(model))
        while True:
            key = list(node if isinstance(node, dict) else range(len(node)))[rng.integers(len(node))]
            if not (isinstance(node[key], (dict, list)) and node[key] and rng.random() < 0.8):
                break
            node = node[key]
        node[key] = [None, "x", -1, [], {}, [[1]], 1e308][rng.integers(7)]
        (folder / "damaged.json").write_text(json.dumps(damaged))
        result = CliRunner().invoke(main, ["predict", "damaged.json", "iris.csv"], catch_exceptions=False)
        assert result.exit_code == 2 or (result.exit_code == 0 and "nan" not in result.stdout.lower())


def test_awkward_tables_end_in_a_result_or_a_message(folder):
    rng = np.random.default_rng(1)
    for _ in range(80):
        n, d = rng.choice([1, 2, 3, 8, 40]), rng.integers(1, 5)
        values = rng.normal(size=(n, d)).round(rng.choice([0, 1, 9])) * rng.choice(
            [1e-200, 1e-100, 1, 1, 1e100, 1e200], d
        )
        values = values[rng.integers(n, size=n)] if rng.random() < 0.3 else values
        values[rng.random((n, d)) < rng.choice([0, 0.3])] = np.nan
        family = rng.choice(["gaussian", "t", "poisson", "negbin", "categorical", "mixed"])
        np.save("t.npy", np.abs(values).round() if family in ("poisson", "negbin") else values)
        line = rng.choice(
            [
                f"cluster t.npy -k 2 --errors --family {family}",
                f"cluster t.npy -k 1-3 --family {family}",
                "impute t.npy",
            ]
        )
        result = CliRunner().invoke(main, [*line.split(), "--json", "--max-iter", "200"], catch_exceptions=False)
        assert result.exit_code == 2 or np.isfinite(json.loads(result.stdout)["log_likelihood"]), (line, values)


def test_heavy_libraries_stay_unloaded():
    code = (
        "import sys; from emstep.program import main; main('cluster iris.csv -k 2'.split(), standalone_mode=False);"
        "heavy = {'sklearn', 'pandas', 'matplotlib', 'scipy.stats', 'rich', 'pyarrow.compute'};"
        "sys.exit(' '.join(heavy & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

"""A table larger than memory gives what a small one gives. The thresholds are lowered until these tables are large."""

import gzip
import json
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from table_kit import large

from emstep.data import scratch
from emstep.data.scratch import is_mapped
from emstep.data.tables import TableOptions, choose_columns, read_table
from emstep.data.tables import labels as table_labels
from emstep.data.tables.store import Store
from emstep.errors import InputError
from emstep.latent.family_choice import choose_family
from emstep.program import main
from emstep.shell import terminal

N = 240


def sample(n=N):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=n)
    return {
        "id": rng.permutation(n) + 7,
        "x": (rng.normal(size=n) + 9 * group).round(4),
        "y": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n).round(4)),
        "answer": np.array(["yes", "no", "Yes"], object)[np.where(rng.random(n) < 0.2, 2, group)],
        "rating": rng.integers(1, 4, size=n),
    }


def csv_lines(n=N):
    columns = sample(n)
    return [",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values(), strict=True))]


def save(path, columns):
    if path.suffix == ".npy":
        np.save(path, np.rec.fromarrays([np.array(c.tolist()) for c in columns.values()], names=list(columns)))
    elif path.suffix == ".parquet":
        pd.DataFrame(columns).to_parquet(path)
    else:
        pd.DataFrame(columns).to_csv(path, index=False)
    return path


def everything(path, **options):
    """All that a table has to say, or its complaint."""
    try:
        table = read_table(path, TableOptions(**options))
        found = [table.names, [table.place(row) for row in range(table.n_rows)]]
        for name in table.names:
            levels, codes = table.labels(name)
            found += [table.role(name), levels, codes.tolist(), table.text(name).tolist()]
        table.writer({"n": np.arange(table.n_rows)})(written := path.with_name("written.csv"))
        found += [written.read_bytes(), table.notes, str(table.numbers(["x", "y"]).tolist())]
    except InputError as error:
        return str(error)
    return found


ODD_LINES = {
    "blank lines": "\n\n",
    "a run of blank lines": "\n" * 2000,
    "empty cells": ",,,,\n",
    "comment": "# checked\n",
    "repeated header": "id,x,y,answer,rating\n",
    "total": "Total,1,2,,3\n",
    "mean after a gap": "\nMean,1,2,,3\n",
    "remark": "\nSource: our survey\n" + ",,,,\n" * 400,
    "word": "1,oops,2,no,1\n",
    "short row": "1,2\n",
    "line break in quotes": '1,2,3,"no\nway",1\n',
    "rows inside quotes": '1,2,3,"' + "5,1.5,2.5,no,1\n" * 200 + '",1\n',
    "open quote": '1,2,3,"no,1\n',
    "formula": "1,2,3,=1+1,1\n",
    "carriage return": "\r1,2,3,no,1\r",
    "NUL": "1,2,3,n\0,1\n",
}


@pytest.mark.parametrize("odd", ODD_LINES)
@pytest.mark.parametrize(("at", "end", "na"), [(51, "\n", ()), (121, "\n", ()), (42, "\r\n", ("",))])
def test_odd_lines_mean_the_same_at_any_size(tmp_path, odd, at, end, na):
    lines = [line + "\n" for line in csv_lines(120)]
    lines.insert(at, ODD_LINES[odd][: 60 if na and "blank" in odd else None])
    (path := tmp_path / "t.csv").write_text("".join(lines), newline=end)
    small = everything(path, na=na)
    with large():
        assert everything(path, na=na) == small


@pytest.mark.parametrize("ending", ["\n\nMean,1,2,,3\nSD,1,2,,3\n", "\nTotal,1,2,,3", "\n\n\n1,2,3,no,1\n\n"])
def test_a_footer_is_found_wherever_the_batches_are_cut(tmp_path, ending):
    (path := tmp_path / "t.csv").write_text("\n".join(csv_lines(50)) + ending)
    small = read_table(path)
    for batch_rows in range(47, 55):
        with large(batch_rows):
            table = read_table(path)
        assert (table.notes, table.n_rows, table.place(-1)) == (small.notes, small.n_rows, small.place(-1))


def test_a_row_of_sums_is_dropped(tmp_path):
    values = np.random.default_rng(1).random((N, 2)) + 1
    np.savetxt(path := tmp_path / "t.csv", [*values, values.sum(0)], delimiter=",", header="x,y", comments="")
    small = everything(path)
    with large():
        assert_array_equal(read_table(path).numbers(["x", "y"]), values)
        assert everything(path) == small


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.npy"])
def test_every_format_is_mapped_and_the_same(tmp_path, name):
    path = save(tmp_path / name, columns := sample())
    small = everything(path)
    with large():
        assert everything(path) == small
        table = read_table(path)
        chosen = choose_family(table, family="mixed")
        values = chosen.variables.read(table)
    assert is_mapped(values)
    assert (chosen.variables.columns, chosen.left_out) == (["x", "y", "answer", "rating"], {"id": "id"})
    assert_array_equal(values.T, [columns["x"], columns["y"], columns["answer"] != "no", columns["rating"] - 1])


@pytest.mark.parametrize(
    ("dtype", "order", "own"), [("f8", "C", True), ("f4", "C", True), ("f8", "F", False), (">f8", "C", False)]
)
def test_an_array_file_is_used_where_it_lies(tmp_path, dtype, order, own):
    np.save(path := tmp_path / "t.npy", array := np.random.default_rng(2).random((N, 3)).astype(dtype, order))
    with large():
        table = read_table(path)
        whole, part = table.numbers(table.names), table.numbers(["V3", "V1"])
    assert all(is_mapped(values) and values.flags.c_contiguous for values in (whole, part))
    assert (whole.dtype, whole.flags.writeable) == ((dtype, False) if own else (np.float64, True))
    assert_array_equal(whole, array)
    assert_array_equal(part, array[:, [2, 0]])


def test_kinds_depend_on_every_row(tmp_path):
    count, last = np.arange(1.0, N + 1), np.arange(N) == N - 1
    columns = {"n": count, "u": count + last, "no": np.where(last, 1, count), "key": count + last / 2, "c": 1.0 * last}
    with large():
        table = read_table(save(tmp_path / "t.csv", columns | {"few": count % 7 + 9 * last}))
        assert choose_columns(table, None)[1] == {"n": "counter"}
        assert {name: few.tolist() for name, few in table.few_values(table.names, 7).items()} == {"c": [0, 1]}


def test_columns_with_too_many_labels_are_left_out_unless_named(tmp_path, monkeypatch):
    monkeypatch.setattr(table_labels, "MOST_LABELS", 30)
    many = np.array([f"s{i % 60}" for i in range(N)], object)
    with large():
        table = read_table(save(tmp_path / "t.csv", {"sample": many, "remark": many, "answer": sample()["answer"]}))
        assert choose_family(table).left_out == {"sample": "text", "remark": "text"}
        levels, codes = table.labels("remark")
    assert [levels[code] for code in codes] == many.tolist()


def test_label_columns_share_one_pass(tmp_path, monkeypatch):
    passes, batches = [], Store.batches
    monkeypatch.setattr(Store, "batches", lambda store, *chosen: passes.extend(chosen) or batches(store, *chosen))
    with large():
        table = read_table(save(tmp_path / "t.csv", {f"q{j}": np.roll(sample()["answer"], j) for j in range(20)}))
        choose_family(table).variables.read(table)
    assert len(passes) == 1


@pytest.mark.parametrize("delimiter", [",", "   "])
def test_memory_does_not_grow_with_the_rows(tmp_path, delimiter):
    def peak(n):
        (path := tmp_path / "t.csv").write_text("\n".join(csv_lines(n)).replace(",", delimiter))
        with large(1000):
            tracemalloc.start()
            table = read_table(path)
            values = choose_family(table, family="mixed").variables.read(table)
            table.writer({"p": values[:, 0]}, {"y": values[:, 0]})(tmp_path / "out.csv")
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return most

    peak(100)
    assert peak(30_000) - peak(10_000) < 8 * 20_000


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return result.stdout if result.exit_code == 0 else result.stderr


def test_cluster_and_predict(tmp_path, monkeypatch):
    path = save(tmp_path / "t.csv", sample())
    fit = ["cluster", path, "-k", 2, "--columns", "x,y", "--weights", "rating", "--tol", 1e-13, "-o"]
    apply = ["predict", tmp_path / "small/model.json", path]
    run(*fit, tmp_path / "small")
    printed, document = run(*apply), json.loads(run(*apply, "--json"))
    monkeypatch.setattr(terminal, "JSON_CELLS", 50)
    with large():
        run(*fit, tmp_path / "large")
        assert run(*apply) == printed == (tmp_path / "small/clusters.csv").read_text()
        streamed = json.loads(run(*apply, "--json"))
    assert streamed == document | {"log_likelihood": pytest.approx(document["log_likelihood"])}
    results = ["x", "cluster", "probability_1", "probability_2"]
    assert_allclose(
        *(read_table(tmp_path / size / "clusters.csv").numbers(results) for size in ("small", "large")), atol=1e-6
    )


def test_errors_far_down_are_placed(tmp_path):
    columns = sample()
    columns["rating"][200], columns["answer"][210] = -1, "maybe"
    path = save(tmp_path / "t.csv", columns)
    with large():
        assert "line 202, column 'rating': the weight is -1" in run("cluster", path, "--weights", "rating")
        assert "line 212, column 'answer': 'maybe'" in run("cluster", path, "--family", "bernoulli:answer")
        assert "line 202, column 'rating'" in run("cluster", path, "--family", "poisson:rating", "-k", 2)


def test_a_full_temporary_folder_is_named(tmp_path):
    resource = pytest.importorskip("resource")
    path, limits = save(tmp_path / "t.parquet", sample(20_000)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with large(5000), pytest.raises(InputError, match="Set TMPDIR"):
            read_table(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_named_scratch_files_are_removed(tmp_path, monkeypatch):
    """The way of systems that cannot open a nameless file by a path."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(scratch, "OPEN_FILES", tmp_path / "absent")
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    path = save(tmp_path / "t.csv.gz", sample())
    with large():
        table = read_table(path)
        table.writer()(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == gzip.decompress(path.read_bytes())
    assert len(list(folder.iterdir())) == 1
    del table
    assert not list(folder.iterdir())


@pytest.mark.skipif(not scratch.OPEN_FILES.is_dir(), reason="elsewhere a copied pipe has a name")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_no_temporary_file(tmp_path, name):
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # a background job ignores it
    command = [sys.executable, "-c", f"{heed}; from emstep.data.tables import read_table; read_table('-')"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as child:
        child.stdin.write(b"1,2\n" * 1_000_000)  # more than a pipe holds, so the copy is under way
        child.stdin.flush()
        assert any(str(tmp_path) in os.readlink(link) for link in os.scandir(f"/proc/{child.pid}/fd"))
        child.send_signal(getattr(signal, name))
    assert child.returncode
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [["impute"], ["hmm", "fit", "-k", 2]])
def test_other_commands_take_a_mapped_file(tmp_path, command):
    columns = sample()
    np.save(path := tmp_path / "t.npy", np.column_stack([columns["x"], columns["y"]]).astype("f4"))
    small = json.loads(run(*command, path, "--json"))
    with large():
        streamed = json.loads(run(*command, path, "--json", "-o", tmp_path / "out"))
    assert streamed["log_likelihood"] == pytest.approx(small["log_likelihood"], abs=1e-3)

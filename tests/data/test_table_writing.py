"""What we write keeps the user's cells, is inert in a spreadsheet, and reads back the same."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from emstep.data.output import write_files
from emstep.data.tables import TableOptions, columns_writer, read_table

FORMULAS = ["=1+1", "+A1", "-1+1", "@SUM(A1)", '=HYPERLINK("x","y")', "+/-"]
TEXTS = [*FORMULAS, "'=1", "it's", "a,b", "a;b", 'say "hi"', "two\nlines", "# note", "é", "+", "-", "-1.5", "0101"]


@pytest.fixture
def rewrite(tmp_path):
    def rewrite(text, options=None, **columns):
        (path := tmp_path / "in.csv").write_text(text, "utf-8")
        write_files({tmp_path / "out.csv": read_table(path, options or TableOptions()).writer(**columns)})
        return (tmp_path / "out.csv").read_text("utf-8")

    return rewrite


def test_cells_are_untouched_and_names_never_clash(rewrite):
    text = ',x,Cluster\n1,1.50,0101\n2,NA,"a,b"\n3,-1e3,\n'
    added = {"cluster": np.array([2, 1, 2]), "p": np.array([0.25, np.nan, 1])}
    assert rewrite(text, added=added) == (
        ',x,Cluster,emstep_cluster,p\n1,1.50,0101,2,0.25\n2,NA,"a,b",1,NA\n3,-1e3,,2,1.0\n'
    )


def test_only_gaps_are_filled(rewrite):
    filled = {"x": np.array([9, 0.5, -2.5]), "y": np.full(3, 9.0)}
    assert rewrite("x,y,z\n1.50,1,NA\nNA,2,\n,3,1\n", filled=filled) == "x,y,z\n1.50,1,NA\n0.50,2,\n-2.50,3,1\n"


def test_decimal_commas_come_out_consistent(rewrite):
    columns = {"added": {"p": np.array([0.125, 1.234]), "q": [0.5, None]}, "filled": {"x": np.array([0, -2.5])}}
    assert rewrite("x\ty\n-1,5\ta;b\nNA\tc\n", **columns) == 'x;y;p;q\n-1,5;"a;b";0,125;0,5\n-2,5;c;1,234;NA\n'


def test_a_single_column_keeps_its_gaps(rewrite):
    assert rewrite('x\n1\n""\n2\n') == 'x\n1\n""\n2\n'


def test_users_formulas_stay_text(tmp_path, rewrite):
    with (tmp_path / "raw.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["=name", "n"], *([text, -i - 1] for i, text in enumerate(TEXTS))])
    table = read_table(tmp_path / "raw.csv")
    table.writer({"@more": TEXTS})(path := tmp_path / "out.csv")
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[0] == ["'=name", "n", "'@more"]
    assert rows[1:7] == [["'" + text, str(-i - 1), "'" + text] for i, text in enumerate(FORMULAS)]
    assert rows[-2][0] == rows[-2][2] == "-1.5"
    again = read_table(path)
    assert again.names == ["=name", "n", "@more"]
    assert again.text("=name").tolist() == table.text("=name").tolist()
    assert again.text("@more").tolist() == TEXTS


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_new_tables_read_back(tmp_path, delimiter):
    values = np.random.default_rng(0).normal(size=len(TEXTS) + 1) ** 15
    values[3] = np.nan
    columns = {"=text": [*TEXTS, None], "x": values, "X": list(range(len(values))), "flag": values > 0}
    columns_writer(columns, delimiter)(path := tmp_path / "out.csv.gz")
    table = read_table(path)
    assert table.names == list(columns)
    assert table.text("=text").tolist() == columns["=text"]
    assert_array_equal(table.numbers(["x", "X", "flag"]).T, [values, columns["X"], values > 0])


def test_no_header_and_no_rows(tmp_path):
    columns_writer({"a": ["chr1"], "b": [5], "c": ["-"]}, "\t", header=False)(path := tmp_path / "out.bed")
    assert path.read_text() == "chr1\t5\t-\n"
    columns_writer({"a": [], "b": np.zeros(0)})(path)
    assert path.read_text() == "a,b\n"


def test_rows_keep_their_order_in_a_large_table(tmp_path):
    count = np.arange(300_000)
    columns_writer({"n": count, "x": np.where(count % 5, count, np.nan)})(first := tmp_path / "first.csv")
    read_table(first).writer({"m": count}, {"x": count.astype(float)})(second := tmp_path / "second.csv")
    assert_array_equal(read_table(second).numbers(["n", "x", "m"]).T, [count] * 3)


def test_reading_and_writing_load_neither_pandas_nor_arrows_compute_module(tmp_path):
    (tmp_path / "t.csv").write_text('Title\nx,y,z\n1.5,"a,b",5%\nNA,=c,6%\n')
    code = (
        "import sys, pathlib, numpy; from emstep.data.tables import open_table; table = open_table('t.csv');"
        "table.labels('y'); table.writer({'n': ['a', 2]}, {'x': numpy.ones(2)})(pathlib.Path('out.csv'));"
        "sys.exit(' '.join({'pandas', 'pyarrow.compute'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_a_cell_read_as_a_number_is_written_as_typed(rewrite):
    text = "change,price,n\n-0.8%,-$5,+3\n+1.2%,$7,-1 234\n-2%,-$1,4\n"
    assert rewrite(text) == text


def test_fills_are_spelled_as_their_column_is(rewrite):
    text = "n,dose,kind,level\n1,2.50,a,<0.5\n,,None,0.75\n2,,,> 9\n4,1.25,b,\n"
    filled = {"n": np.full(4, 3.0), "dose": np.array([0, 3, 1 / 8, 0]), "kind": np.full(4, "x,y", object)}
    assert rewrite(text, filled=filled | {"level": np.array([0.2, 0, 11, np.nan])}).splitlines()[1:] == [
        "1,2.50,a,0.20",
        "3,3.00,None,0.75",
        '2,0.125,"x,y",11.00',
        "4,1.25,b,",
    ]

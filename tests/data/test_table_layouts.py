"""Text files as people save them give the clean file's numbers, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import re
import shlex
import sys
import zipfile
from contextlib import nullcontext

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal, assert_equal
from table_kit import large

from emstep.data.opening import LocalFile
from emstep.data.tables import TableOptions, choose_columns, read_table
from emstep.data.tables.grid import TextRow
from emstep.data.tables.splitting import split
from emstep.errors import InputError
from emstep.shell.command_options import reading_options

NAN = np.nan
ROWS = [[1.5, -2.25, 30], [0.125, 4.75, 10], [7.5, NAN, 20], [2.5, 8.125, 70], [-3.5, 0.5, 40], [9.25, 6.5, 5]]
BODY = "1.5,-2.25,30\n0.125,4.75,10\n7.5,NA,20\n2.5,8.125,70\n-3.5,0.5,40\n9.25,6.5,5\n"
CLEAN = "x,y,z\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines()


@pytest.fixture(params=["small", "large"])
def read(request, tmp_path):
    """Every case is also read two rows at a time."""

    def read(content, **options):
        path = tmp_path / "d[1]'s.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, TableOptions(**options))

    with large(2) if request.param == "large" else nullcontext():
        yield read


def numbered(delimiter, corner):
    rows = [delimiter.join([f'"{i}"', *line.split(",")]) for i, line in enumerate(LINES[1:], 1)]
    return "\n".join([delimiter.join([*corner, '"x"', '"y"', '"z"']), *rows])


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return content.getvalue()


SAME = {
    "clean": (CLEAN, None),
    "tabs": (CLEAN.replace(",", "\t"), None),
    "semicolons": (CLEAN.replace(",", ";"), None),
    "pipes": (CLEAN.replace(",", "|"), None),
    "spaces": (CLEAN.replace(",", " "), None),
    "aligned": ("".join(f"  {line.replace(',', '    ')} \n" for line in LINES), None),
    "padded": (CLEAN.replace(",", " , "), None),
    "decimal commas": (EUROPEAN, "decimal commas"),
    "decimal commas and tabs": (EUROPEAN.replace(";", "\t"), "decimal commas"),
    "decimal commas and spaces": (EUROPEAN.replace(";", " "), "decimal commas"),
    "decimal commas in quotes": ("".join('"' + r.replace(";", '","') + '"\n' for r in EUROPEAN.split()), "commas"),
    "byte-order mark and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), None),
    "carriage returns": (CLEAN.replace("\n", "\r"), None),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 3), None),
    "UTF-16": (CLEAN.encode("utf-16"), None),
    "gzip": (gzip.compress(CLEAN.encode()), None),
    "bzip2": (bz2.compress(CLEAN.encode(), 1), None),
    "xz": (lzma.compress(CLEAN.encode()), None),
    "zstd": (pa.compress(CLEAN.encode(), "zstd", asbytes=True), None),
    "zip": (zipped({"data/": "", "data/t.csv": CLEAN, "__MACOSX/._t.csv": "x"}), None),
    "survey tool's header": (
        "x,y,z\nHow much?,How often?,Age\n" + ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n" + BODY,
        "2 more rows",
    ),
    "logger's header": ("x,y,z\nm/s,degC,V\nAvg,Smp,Min\n" + BODY, "2 more rows"),
    "no last newline": (CLEAN.strip(), None),
    "blank lines around": ("\n\n" + CLEAN + "\n\n", None),
    "blank line": (CLEAN.replace("7.5", "\n7.5"), "1 blank row, at line 4"),
    "padded blank row": (CLEAN.replace("7.5", ",,\n , ,\n7.5"), "2 blank rows"),
    "title": ("Survey\n" + CLEAN, "1 title line"),
    "padded title": ("Survey,,\n,,\n" + CLEAN, "1 title line"),
    "title with commas": ("Survey of May 3, 2024, Oslo\n\n" + CLEAN, "title"),
    "title with a comma": ("Survey, 2024\n" + CLEAN, "title"),
    "title with commas over semicolons": ("Survey, May, 2024\n" + EUROPEAN, "title"),
    "long preamble": ("".join(f"Setting {i},on\n" for i in range(12)) + "\n" + CLEAN, "12 title lines"),
    "sep line": ("sep=;\n" + EUROPEAN, "title"),
    "group names above": ("Size,,Age\n" + CLEAN, "title"),
    "repeated group names above": ("Size,Size,Age\n" + CLEAN, "title"),
    "units": ("x,y,z\ncm,kg,-\n" + BODY, "units or labels at line 2"),
    "comments": ("# made, by, hand\n" + CLEAN.replace("7.5", "# a, b, c\n#x\n7.5"), "2 comments"),
    "many comments": ("# note\n" * 700 + CLEAN, "700 title lines"),
    "savetxt header": ("# " + CLEAN, None),
    "savetxt header and spaces": ("# " + CLEAN.replace(",", " "), None),
    "trailing delimiters": (CLEAN.replace("\n", ",\n"), None),
    "trailing delimiters in rows": ("x,y,z\n" + BODY.replace("\n", ",\n"), None),
    "trailing delimiter in header": ("x,y,z,\n" + BODY, None),
    "total": (CLEAN + "Total,17.6,175\n", "1 footer line from line 8"),
    "total without a label": (CLEAN + "17.375,17.625,175\n", "line 8, which holds the sums"),
    "fenced": ("```\n" + CLEAN + "```\n", "footer"),
    "summaries": (CLEAN + "\nMean,3.5,29\nSD,1,2\n", "2 footer lines"),
    "source": (CLEAN + "Source: our survey\n", "footer"),
    "padded source": (CLEAN + ",,\nSource: our survey,,\nEnd,,\n", "2 footer lines"),
    "two files joined": (CLEAN.replace("7.5", "x,y,z\n7.5"), "repeated header"),
    "write.csv": (numbered(",", ['""']), None),
    "write.table": (numbered(" ", []), "row names"),
    "write.table with tabs": (numbered("\t", []), "row names"),
    "minus sign and hard spaces": (CLEAN.replace("-", "\u2212").replace("30", "\u00a030"), None),
    **{
        f"gap {gap!r}": (CLEAN.replace("NA", gap), None)
        for gap in ["", "n/a", "#N/A", "NaN", "-nan", "#DIV/0!", "None", "-", "?", "."]
    },
}


@pytest.mark.parametrize("case", SAME)
def test_gives_the_clean_files_result(read, case):
    content, noted = SAME[case]
    table = read(content)
    names, _ = choose_columns(table, None)
    assert names == ["x", "y", "z"]
    assert_array_equal(table.numbers(names), ROWS)
    assert len(table.text("z")) == len(ROWS)
    assert any(noted in note for note in table.notes) if noted else table.notes == []


@pytest.mark.parametrize(
    ("content", "options", "names", "values"),
    [
        (BODY, {}, ["V1", "V2", "V3"], ROWS),
        ("Survey\n" + BODY, {}, ["V1", "V2", "V3"], ROWS),
        ("Survey,,\n" + BODY, {}, ["V1", "V2", "V3"], ROWS),
        (EUROPEAN[6:], {}, ["V1", "V2", "V3"], ROWS),
        ("NA,NA\n1,2\n3,4\n", {}, ["V1", "V2"], [[NAN, NAN], [1, 2], [3, 4]]),
        ("x,y\nNA,NA\n1,2\nNA,NA\n3,4\nNA,NA\n", {}, ["x", "y"], [[NAN] * 2, [1, 2], [NAN] * 2, [3, 4], [NAN] * 2]),
        ("x,y\n1,2\n,\n3,4\n", {"na": ("",)}, ["x", "y"], [[1, 2], [NAN, NAN], [3, 4]]),
        ("x\n1\n\n2\n\n", {}, ["x"], [[1], [2]]),
        ("x\n1\n\n2\n\n", {"na": ("",)}, ["x"], [[1], [NAN], [2]]),
        ('x\n1\n""\n2\nNA\n', {}, ["x"], [[1], [NAN], [2], [NAN]]),
        ("wait time\n1\n2\n", {}, ["wait time"], [[1], [2]]),
        ("Speeds of some galaxies\nx\n1\n2\n3\n", {}, ["x"], [[1], [2], [3]]),
        ("Survey, 2024\nx,y\n1,2\n3,4\n5,6\n", {}, ["x", "y"], [[1, 2], [3, 4], [5, 6]]),
        ("x\n1,5\n2\n-3,25\n", {}, ["x"], [[1.5], [2], [-3.25]]),
        ("1,5\n2,05\n-3,25\n", {}, ["V1"], [[1.5], [2.05], [-3.25]]),
        ("1,5\n2,7\n", {"decimal": ","}, ["V1"], [[1.5], [2.7]]),
        ("1,5\n2,7\n", {"delimiter": ","}, ["V1", "V2"], [[1, 5], [2, 7]]),
        ("0,162\n1,260\n2,7\n", {}, ["V1", "V2"], [[0, 162], [1, 260], [2, 7]]),
        ("x,y\n1,5\n2,7\n", {}, ["x", "y"], [[1, 5], [2, 7]]),
        ("x,y\n1.234,5\n2.345,7\n", {}, ["x", "y"], [[1.234, 5], [2.345, 7]]),
        ('x,y\n"1,234.5",5\n"2,345",7\n', {}, ["x", "y"], [[1234.5, 5], [2345, 7]]),
        ("x;y\n1.234,5;5\n2.345;7\n", {}, ["x", "y"], [[1234.5, 5], [2345, 7]]),
        ("x;y\n1 234,5;5\n2\u202f345;7\n", {}, ["x", "y"], [[1234.5, 5], [2345, 7]]),
        ("x;y\n1,234;5\n2,345;7\n", {"decimal": ","}, ["x", "y"], [[1.234, 5], [2.345, 7]]),
        ("x;y\n1,234;5\n2,345;7\n", {"decimal": "."}, ["x", "y"], [[1234, 5], [2345, 7]]),
        ("x,y\n-999.0,ND\n2,7\n", {"na": ("-999", "nd")}, ["x", "y"], [[NAN, NAN], [2, 7]]),
        ("1,2\n3,4\n5,6\n", {"header": True, "delimiter": ","}, ["1", "2"], [[3, 4], [5, 6]]),
        ("0,1\n" + "0.5,1.5\n2.5,0.25\n" * 3, {}, ["0", "1"], [[0.5, 1.5], [2.5, 0.25]] * 3),
        ("n,2019,2020\n1,5,6\n2,7,8\n", {}, ["n", "2019", "2020"], [[1, 5, 6], [2, 7, 8]]),
        ("a,b\nx,y\n1,2\n", {"skip": 1}, ["x", "y"], [[1, 2]]),
        ("é,y\n1,2\n".encode("cp1252"), {"encoding": "cp1252"}, ["é", "y"], [[1, 2]]),
        ("x,,x,x.1\n1,2,3,4\n", {}, ["x", "V2", "x.2", "x.1"], [[1, 2, 3, 4]]),
        ('"a\nb",y\n1,2\n', {}, ["a b", "y"], [[1, 2]]),
        ("# of kids,y\n1,2\n3,4\n", {}, ["# of kids", "y"], [[1, 2], [3, 4]]),
        ("x,y\n#N/A,2\n3,4\n", {}, ["x", "y"], [[NAN, 2], [3, 4]]),
        ("x\n1 234\n12 345\n", {}, ["x"], [[1234], [12345]]),
        ("1, 2\n3, 4\n", {}, ["V1", "V2"], [[1, 2], [3, 4]]),
        ("1990;1991\n1950;2001\n1960;1975\n", {}, ["V1", "V2"], [[1990, 1991], [1950, 2001], [1960, 1975]]),
        ("x,y\n1,0\n1,1\n1,1\n1,1\n0,1\n4,4\n", {}, ["x", "y"], [[1, 0], [1, 1], [1, 1], [1, 1], [0, 1], [4, 4]]),
        ("x\n1\n  \n2\n", {}, ["x"], [[1], [2]]),
        ("sep=,\nx\n-\n1\n2\n", {}, ["x"], [[1], [2]]),
        ("x\n-\n1\n-\n", {}, ["x"], [[NAN], [1], [NAN]]),
        ("PAR1,BZh\n1,2\n", {}, ["PAR1", "BZh"], [[1, 2]]),
    ],
)
def test_reads(read, content, options, names, values):
    table = read(content, **options)
    assert table.names == names
    assert_array_equal(table.numbers(names), values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n,,\n", "is empty"),
        ("x,y\n", "header but no rows"),
        (CLEAN + "1,2,3,4\n", "line 8: 4 fields where the header has 3"),
        (CLEAN + "1,2,3,,5\n", "line 8: 5 fields"),
        (CLEAN + "1,2\n", "line 8: 2 fields"),
        ("x,y,z\n1,2\n" + BODY, "line 2: 2 fields"),
        ("5,2\n" + BODY, "line 1: 2 fields"),
        ("x,y\n1,5,2\n3,5,4\n7,25,1\n", "line 2: 3 fields"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 1: 2 names for 4 columns"),
        ("x,y\n" + BODY, "line 2: 3 fields"),
        (CLEAN.replace("7.5", "\n# note\nabout 7"), "line 6, column 'x': 'about 7' is not a number"),
        (CLEAN.replace("1.5", "abc"), "line 2, column 'x': 'abc'"),
        (BODY.replace("1.5", "abc"), "line 1, column 'V1': 'abc'"),
        (CLEAN.replace("9.25", "abc"), "line 7, column 'x': 'abc'"),
        ("x\nabc\n1\n2\n3\n", "line 2, column 'x': 'abc'"),
        ("Groups,Sizes\nname,n\na,1\nb,2\n", "is the header, pass --skip 1"),
        ("x\n1\n2\n3\nabc\n", "line 5, column 'x': 'abc'"),
        ('x,n\n1,"two\nlines"\nabc,b\n3,c\n4,d\n', "line 4, column 'x'"),
        (CLEAN.replace("4.75", "-Inf"), "line 3, column 'y': '-Inf' is infinite"),
        (CLEAN.replace("4.75", "1e999"), "is infinite"),
        (CLEAN.replace("4.75", "4_75"), "'4_75' is not a number"),
        (CLEAN.replace("4.75", '"4,75"'), "'4,75' does not use the decimal mark"),
        (CLEAN.replace("4.75", '"4,750"'), "'4,750' may have decimals or thousands"),
        (EUROPEAN.replace("4,75", "4.750"), "'4.750' may have decimals or thousands"),
        (CLEAN.replace("4.75", '"4.75'), "line 3: a quote opens here and never closes"),
        ("x;y\n1,234;5\n2,345;7\n", "--decimal"),
        ("x;y\n1.234;5\n2.345;7\n", "--decimal"),
        ("x\n1,234\n2,345\n", "--decimal"),
        ("1,5\n2,7\n", "--delimiter , or --decimal ,"),
        ("400,410,420\n" + "0.5,1.5,2\n2.5,3.5,3\n" * 3, "--header or --no-header"),
        ("é,y\n1,2\n".encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "archive of 2 files"),
        (CLEAN.replace("-2.25", "(2.25)"), "may be an accountant's -2.25"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "Save it as CSV"),
        (b"PAR1\x15 and no more", "cannot read"),
        (b"\x93NUMPY and no more", "damaged"),
        ("name\nann\nbob\n", "no usable column of numbers: 'name' is text"),
        pytest.param("1," * 100_001 + "\n", "over the limit of 100,000", id="wide"),
        pytest.param("x" * (1 << 24), "limit of 16 MiB", id="long"),
    ],
)
def test_refuses(read, content, message):
    def use():
        table = read(content)
        table.numbers(choose_columns(table, None)[0])

    with pytest.raises(InputError) as error:
        use()
    assert message in str(error.value)
    assert "d[1]'s.csv" in str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        "n,x\n#1,5\n#2,6\n#3,7\n",
        "n,x\nfree,5\ntotal,6\ntotal,7\n",
        "n,x\nlow,5\nhigh,6\naverage,7\n",
        "n,x\nAnn Lee,5\nBo Ek,6\nCy Young,\n",
        "n,x\nAnn Lee,\nBo Ek,6\nCy Young,7\n",
        "n,x\na;b,5\nc;d,6\ne;f,7\n",
        "n,x\n0|1,5\n1|1,6\n0|0,7\n",
        "Survey, 2024\n\nq1,q2\nyes,no\nyes,no\nno,no\n",
        "n,x\na,1.5\nb,2.5\nc,4\n",
        "A,16\nB,2\nAB,1\n",
        "yes,no\nyes,yes\nno,no\n",
        "city\nNew York\nSan Jose\nLos Angeles\n",
    ],
)
def test_keeps_rows_that_only_resemble_comments_titles_or_totals(read, content):
    table = read(content)
    assert (table.n_rows, len(table.names)) == (3, 2 if "," in content else 1)


def test_a_word_far_down_a_large_file_is_placed(tmp_path):
    lines = ["x,y", *(f"{i},{i % 7}" for i in range(60_000)), "1.6,oops", "2,3"]
    (path := tmp_path / "large.csv").write_text("\n".join(lines))
    table = read_table(path)
    assert table.numbers(["x"])[-2, 0] == 1.6
    with pytest.raises(InputError, match="line 60002, column 'y': 'oops'"):
        table.numbers(["x", "y"])
    with large(10_000):
        table = read_table(path)
    path.write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match="changed while it was in use"):
        table.text("x")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    table = read_table("-")
    assert_array_equal(table.numbers(table.names), ROWS)
    assert table.place(1, "y") == "standard input, line 3, column 'y'"
    assert read_table(LocalFile("-", io.BytesIO(CLEAN.encode()))).place(1) == "standard input, line 3"


@pytest.mark.parametrize("options", [{"delimiter": "ab"}, {"decimal": ";"}, {"skip": -1}, {"encoding": "hex"}])
def test_bad_options(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        TableOptions(**options)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "\u00a7"])
def test_rows_and_lines_are_those_of_pythons_csv_module(delimiter):
    rng = np.random.default_rng(0)
    cells = ["", "1.5", "a b", '5" nail', "two\nlines", f"x{delimiter}y", f'a{delimiter} "b"', "\n\n", "\u00e9"]
    for _ in range(30):
        rows = [rng.choice(cells, rng.choice([0, 1, 3, 3, 3, 4])).tolist() for _ in range(rng.integers(1, 12))]
        csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
        starts = np.cumsum([0, *(1 + "".join(row).count("\n") for row in rows)]).tolist()
        for unfinished in ["", f'1{delimiter}"open\n', f'1{delimiter}2{delimiter}"open\n\n']:
            found = split(text.getvalue() + unfinished, delimiter, 3)
            assert found.rows.listed() == list(map(TextRow, starts, rows))
            assert (found.n_lines, found.unfinished) == (starts[-1], unfinished)


@pytest.mark.parametrize("content", ['x, name\n1,  "a,  b"\n2, "c"\n', ' x   name\n 1 \t"a,  b" \n 2   "c"\n'])
def test_spaces_count_only_inside_quotes(read, content):
    assert read(content).text("name").tolist() == ["a,  b", "c"]


@pytest.mark.parametrize(
    ("content", "options", "noted"),
    [
        ("Ann,Oslo\nBo,Rome\nCy,Lima\n", {}, True),
        ("Ann,Oslo\nBo,Rome\nCy,Lima\n", {"header": True}, False),
        ("q1,q2\nyes,no\nyes,no\nno,yes\n", {}, False),
        ("name,age\nBo,31\nCy,45\n", {}, False),
    ],
)
def test_a_header_taken_on_no_evidence_is_noted(read, content, options, noted):
    assert any("--no-header reads that row as data" in note for note in read(content, **options).notes) == noted


@pytest.mark.parametrize(
    ("levels", "index_name", "names"),
    [
        ([["Close", "Volume"], ["ACME"]], "Date", ["Date", "Close", "Volume"]),
        ([["Close"], ["ACME"]], "Date", ["Date", "Close"]),
        (
            [["Close", "Open"], ["A", "B", "C"]],
            "Date",
            ["Date", *(f"{a} {b}" for a in ("Close", "Open") for b in "ABC")],
        ),
        ([["x", "y"], ["mean", "sd"]], None, ["Price", "x mean", "x sd", "y mean", "y sd"]),
    ],
)
def test_headers_that_pandas_stacks(read, levels, index_name, names):
    columns = pd.MultiIndex.from_product(levels, names=["Price", "Ticker"])
    values = np.random.default_rng(0).random((8, len(columns)))
    table = read(pd.DataFrame(values, pd.date_range("2024", periods=8, name=index_name), columns).to_csv())
    assert table.names == names
    assert_array_equal(table.numbers(choose_columns(table, None)[0]), values)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,Size,,Mass,\n,min,max,min,max\n", ["id", "Size min", "Size max", "Mass min", "Mass max"]),
        (
            "id,age,Rate us,,\n,Response,Price,Speed,Care\n",
            ["id", "age", "Rate us Price", "Rate us Speed", "Rate us Care"],
        ),
    ],
)
def test_merged_header_cells_complete_the_names(read, header, names):
    table = read(header + "7,31,1,2,5\n9,45,3,4,4\n4,28,5,1,3\n")
    assert (table.names, table.n_rows) == (names, 3)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("x,y\n,\n1,2\n,\n\n3,4\n,\n", [[NAN, NAN], [1, 2], [NAN, NAN], [3, 4], [NAN, NAN]]),
        ("x,y\n1,2\n3,4\n,\n,\n", [[1, 2], [3, 4]]),
        ("x\n1\n2\n\n\n3\n\n", [[1], [2], [NAN], [NAN], [3]]),
        ("x\n\n1\n\n2\n\n3\n\n", [[1], [2], [3]]),
    ],
)
def test_an_empty_row_of_a_series_keeps_its_place(read, content, rows):
    table = read(content, keep_empty=True)
    assert_array_equal(table.numbers(table.names), rows)


@pytest.mark.parametrize(
    ("content", "first_row"),
    [
        ("x;y\n1.234;5\n2.345;7\n", [[1.234, 5], [1234, 5]]),
        ('x,y\n"1,234",5\n2,7\n3,8\n', [[1.234, 5], [1234, 5]]),
        ("1,5\n2,7\n", [[1, 5], [1.5]]),
        ("400,410\n" + "0.5,1.5\n2.5,3.5\n" * 3, [[0.5, 1.5], [400, 410]]),
        ("Groups,Sizes\nname,n\na,1\nb,2\n", [[NAN], [1]]),
        ("x,y\n1,5,2,5\n3,6,4,7\n", [[1, 5, 2, 5]]),
        ("x,y\n-Inf,2\n3,4\n5,6\n", [[NAN, 2]]),
        ("x,y\n1e999,2\n3,4\n5,6\n", [[NAN, 2]]),
        ("x,y\nno data,2\n3,4\n5,6\n", [[NAN, 2]]),
        ("é,y\n1,2\n3,4\n".encode("cp1252"), [[1, 2]]),
        ("x,y\n1,2\n3,4\n".encode("utf-16-le"), [[1, 2]]),
        ("é,y\n1,2\n3,4\n".encode("utf-16-be"), [[1, 2]]),
    ],
)
def test_the_advice_in_an_error_works(read, content, first_row):
    def numbers(**options):
        table = read(content, **options)
        return table.numbers(choose_columns(table, None)[0])

    with pytest.raises(InputError) as error:
        numbers()
    advice = re.findall(
        r"--(?:no-)?header|--(?:decimal|delimiter) [.,]|--skip \d+|--encoding [a-z][\w-]+\d[\w-]*|--na (?:'.*'|\S+)",
        str(error.value),
    )
    parse = click.command()(reading_options(lambda **given: numbers(**given)[0].tolist()))
    assert_equal([parse.main(shlex.split(option), standalone_mode=False) for option in advice], first_row)

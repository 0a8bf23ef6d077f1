"""Workbooks, Parquet and NumPy files, frames and arrays."""

import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from emstep.data.opening import whole_text
from emstep.data.tables import TableOptions, choose_columns, open_table, read_table
from emstep.errors import InputError


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook(tmp_path):
    rows = [
        [],
        ["Survey"],
        [],
        ["x", "y", "allele"],
        [1.234, "2,5", "0101"],
        [],
        [3, None, "T"],
        [5, "?!", "A"],
        [7, 1, 2],
    ]
    path = workbook(tmp_path / "t.xlsx", Data=rows, Other=[["z"], [1], [2]])
    table = read_table(path)
    assert_array_equal(table.numbers(["x"])[:, 0], [1.234, 3, 5, 7])
    assert table.text("allele").tolist() == ["0101", "T", "A", "2"]
    with pytest.raises(InputError, match="sheet 'Data', row 8, column 'y'"):
        table.numbers(["y"])
    for noted in ["title row from row 2", "blank row, at row 6", "'Other'; choose with --sheet"]:
        assert noted in " ".join(table.notes)
    assert (
        read_table(path, TableOptions(sheet="other")).names == read_table(path, TableOptions(sheet="3")).names == ["z"]
    )
    with pytest.raises(InputError, match="no sheet 'More'"):
        read_table(path, TableOptions(sheet="More"))
    with pytest.raises(InputError, match="is empty"):
        read_table(workbook(path))


def test_years_as_a_workbooks_header(tmp_path):
    rows = [["country", 2019, 2020], *([f"c{i}", i + 0.5, i * 1.5 + 0.25] for i in range(8))]
    assert read_table(workbook(tmp_path / "t.xlsx", Cover=[["Our survey"]], Data=rows)).names == [
        "country",
        "2019",
        "2020",
    ]


def test_parquet(tmp_path):
    columns = {"x": [1.5, None, 0.25], 'n "n': [7, None, 9], "s": ["2.5", "NA", "4"], "label": ["a", None, "b"]}
    pq.write_table(pa.table(columns | {"far": [np.inf, 1, 2], "list": [[1], None, [2]]}), tmp_path / "t.parquet")
    table = read_table((tmp_path / "t.parquet").rename(tmp_path / "t[1].pq"))
    assert choose_columns(table, None) == (["x", 'n "n', "s", "far"], {"label": "text", "list": "text"})
    assert_array_equal(table.numbers(table.names[:3]), [[1.5, 7, 2.5], [np.nan] * 3, [0.25, 9, 4]])
    assert table.text("label").tolist() == ["a", None, "b"]
    with pytest.raises(InputError, match="row 1, column 'far': 'inf' is infinite"):
        table.numbers(["far"])
    pq.write_table(pa.table(columns).slice(0, 0), tmp_path / "t.parquet")
    with pytest.raises(InputError, match="no rows"):
        read_table(tmp_path / "t.parquet")


def test_parquet_numbers_are_written_as_they_are_stored(tmp_path):
    cells = [
        np.int8(7),
        9007199254740993,
        5,
        np.float32(0.1),
        0.1,
        Decimal("1.50"),
        pa.scalar(None, "int32"),
        -999,
        "a",
    ]
    pq.write_table(pa.table([pa.array([cell]) for cell in cells], list("abcdefghi")), tmp_path / "t.parquet")
    for na in [(), ("-999",)]:
        read_table(tmp_path / "t.parquet", TableOptions(na=na)).writer()(path := tmp_path / "out.csv")
        assert path.read_text().splitlines()[1] == "7,9007199254740993,5,0.1,0.1,1.50,,-999,a"


@pytest.mark.parametrize("dtype", ["f8", ">f8", "f4", "f2", "i1", "u8", "?"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_array(tmp_path, dtype, order):
    array = np.array([[1, 0], [0, 1], [1, 1]], dtype=dtype, order=order)
    np.save(path := tmp_path / "t.npy", array)
    table = read_table(path)
    assert choose_columns(table, None) == (["V1", "V2"], {})
    table.numbers(table.names)[:] = 5
    numbers = table.numbers(table.names)
    assert (numbers.dtype, numbers.flags.c_contiguous, type(numbers)) == (np.float64, True, np.ndarray)
    assert_array_equal(numbers, array)
    assert_array_equal(table.numbers(["V2"])[:, 0], array[:, 1])
    table.writer()(tmp_path / "out.csv")
    assert_array_equal(np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1), array)
    assert table.labels("V2")[1].tolist() == [0, 1, 1]


def test_arrays_of_one_column_and_of_records(tmp_path):
    np.save(path := tmp_path / "t.npy", [1.0, -999, np.nan])
    assert_array_equal(read_table(path, TableOptions(na=("-999",))).numbers(["V1"]), [[1], [np.nan], [np.nan]])
    np.save(path, np.array([(0.25, "a"), (2, "b")], dtype=[("x", "f4"), ("label", "S1")]))
    table = read_table(path)
    assert (table.numbers(["x"]).tolist(), table.text("label").tolist()) == ([[0.25], [2]], ["a", "b"])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}, 1], dtype=object), "never loaded"),
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros(3, complex), "complex"),
        (np.float64(1), "shape"),
        (np.zeros((0, 3)), "is empty"),
        (np.array([1, -np.inf]), "row 2, column 'V1': '-inf' is infinite"),
    ],
)
def test_unusable_arrays(tmp_path, array, message):
    np.save(path := tmp_path / "t.npy", array)
    with pytest.raises(InputError, match=message):
        read_table(path).numbers(["V1"])


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="cannot read"):
            read_table(path)


def test_error_cells_are_missing(tmp_path):
    rows = [["x", "y"], [1.5, "#DIV/0!"], ["#N/A", 2], ["#REF!", "#VALUE!"], [3, 4]]
    table = read_table(path := workbook(tmp_path / "t.xlsx", Data=rows))
    assert openpyxl.load_workbook(path)["Data"]["B2"].data_type == "e"
    assert_array_equal(table.numbers(["x", "y"]), [[1.5, np.nan], [np.nan, 2], [3, 4]])
    assert "blank row, at row 4" in table.notes[0]
    assert read_table(path, TableOptions(na=("",))).n_rows == 4


OTHER_BOOKS = [["Survey"], [], ["x", "allele"], [1.25, "0101"], [3, "T"], [-2, "é"]]


def write_ods(path):
    def cell(value):
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}><text:p>{value}</text:p></table:table-cell>"

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, row)) or '<table:table-cell/>'}</table:table-row>" for row in OTHER_BOOKS
    )
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def write_xls(path):
    sheet = (book := pytest.importorskip("xlwt").Workbook()).add_sheet("Data")
    for i, row in enumerate(OTHER_BOOKS):
        for j, value in enumerate(row):
            sheet.write(i, j, value)
    book.save(path)


@pytest.mark.parametrize("write", [write_ods, write_xls])
def test_other_kinds_of_workbook(tmp_path, write):
    write(path := tmp_path / "book")
    table = read_table(path)
    assert table.numbers(["x"]).tolist() == [[1.25], [3], [-2]]
    assert table.text("allele").tolist() == ["0101", "T", "é"]
    assert table.place(0).endswith("row 4")


COLUMNS = {"x": [1.5, None, -2.0], "n": [3, 4, None], "label": ["a", None, "=b"], "far": [1, -999, 2]}
IN_MEMORY = {
    "dict": lambda: COLUMNS,
    "pandas": lambda: pd.DataFrame(COLUMNS, index=[7, 7, 1]),
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes().astype({"label": "category"}),
    "objects": lambda: pd.DataFrame(COLUMNS, dtype=object).fillna(pd.NA),
    "arrow": lambda: pa.concat_tables([pa.table(COLUMNS).slice(0, 1), pa.table(COLUMNS).slice(1)]),
}


@pytest.mark.parametrize("kind", IN_MEMORY)
def test_frames_are_tables(tmp_path, kind):
    table = open_table(IN_MEMORY[kind](), na=-999)
    assert choose_columns(table, None) == (["x", "n", "far"], {"label": "text"})
    assert_array_equal(table.numbers(["x", "n", "far"]), [[1.5, 3, 1], [np.nan, 4, np.nan], [-2, np.nan, 2]])
    assert table.text("label").tolist() == ["a", None, "=b"]
    with pytest.raises(InputError, match="row 0, column 'label'"):
        table.numbers(["label"])
    table.writer({"k": [1, 2, 1]})(path := tmp_path / "out.csv")
    written = pd.read_csv(path)
    assert_array_equal(written[["x", "far", "k"]], [[1.5, 1, 1], [np.nan, -999, 2], [-2, 2, 1]])
    assert written["label"][2] == "'=b"


@pytest.mark.parametrize(
    "data",
    [[[1, 2], [None, 4]], np.ma.masked_equal([[1, 2], [0, 4]], 0), pd.DataFrame([[1, 2], [None, 4]])],
    ids=["lists", "masked", "frame"],
)
def test_arrays_are_tables_without_a_header(data):
    table = open_table(data)
    assert (table.has_header, open_table(table)) == (False, table)
    assert_array_equal(table.numbers(["V1", "V2"]), [[1, 2], [np.nan, 4]])


@pytest.mark.parametrize("data", [[], {}, None, [[1, 2], [3]], {"a": [1], "b": [1, 2]}, np.zeros((2, 2, 2))])
def test_what_is_no_table_is_refused(data):
    with pytest.raises(InputError):
        open_table(data)


@pytest.mark.parametrize("kind", ["sav", "dta", "xport", "old Stata"])
def test_files_of_statistics_programs(tmp_path, kind):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = pd.DataFrame({"x": [1.5, None, -2], "seen": pd.date_range("2024-02-28", periods=3), "arm": ["a", "", "b"]})
    path = tmp_path / "study"
    if kind == "old Stata":
        frame.to_stata(path, write_index=False, version=114)
    elif kind == "sav":
        pyreadstat.write_sav(frame.fillna({"x": 7}), str(path), missing_ranges={"x": [7]})
    else:
        getattr(pyreadstat, f"write_{kind}")(frame, str(path))
    table = read_table(path)
    assert choose_columns(table, None) == (["x"], {"seen": "time", "arm": "text"})
    assert_array_equal(table.numbers(["x"])[:, 0], frame["x"])
    assert table.text("arm").tolist() == ["a", None, "b"]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="study"):
        read_table(path)


def test_the_extra_for_those_files_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    (path := tmp_path / "t.sav").write_bytes(b"$FL2@(#) SPSS DATA FILE")
    with pytest.raises(InputError, match=r"SPSS.*emstep\[stats\]"):
        read_table(path)


@pytest.mark.parametrize(("name", "codec"), [("plain.gz", None), ("packed.txt", "zstd"), ("wrong.bz2", "gzip")])
def test_compression_is_told_by_the_bytes(tmp_path, name, codec):
    text = b"x\n1\n2\n"
    (path := tmp_path / name).write_bytes(pa.compress(text, codec, asbytes=True) if codec else text)
    assert (whole_text(path), read_table(path).n_rows) == (text.decode(), 2)


def test_an_infinity_in_an_array_can_be_named_as_missing():
    assert_array_equal(open_table([[1.0], [-np.inf]], na="-inf").numbers(["V1"]), [[1], [np.nan]])

"""Numbers that carry a unit read like the same numbers without it."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from table_kit import large

from emstep.data.tables import read_table
from emstep.errors import InputError
from emstep.program import main

VALUES = np.random.default_rng(0).normal(0, 900, 300).round(2)


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "percent": (",", lambda v: f"{v}%"),
    "dollars": (",", lambda v: f'"{"-" * int(v < 0)}${abs(v):,.2f}"'),
    "euros": (";", lambda v: f"{german(v)}\u00a0\u20ac"),
    "joined": ("\t", lambda v: f"{v}kg"),
    "word": (",", lambda v: f"{v} mmol/L"),
}


@pytest.fixture(params=["small", "large"])
def saved(request, tmp_path):
    def saved(lines):
        (path := tmp_path / "t.csv").write_text("\n".join(lines) + "\n", "utf-8")
        return path

    with large() if request.param == "large" else nullcontext():
        yield saved


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("layout", ["labelled", "one column", "no header", "total"])
def test_units_are_taken_off(saved, spelling, layout):
    delimiter, spell = SPELLINGS[spelling]
    rows = [["who", "x"], *([f"p{i}", spell(v)] for i, v in enumerate(VALUES.tolist()))]
    rows = {
        "labelled": rows,
        "one column": [row[1:] for row in rows],
        "no header": rows[1:],
        "total": [*rows, ["Total", spell(5.5)]],
    }[layout]
    table = read_table(saved(map(delimiter.join, rows)))
    assert table.role(table.names[-1]) == "measurement"
    assert_array_equal(table.numbers(table.names[-1:])[:, 0], VALUES)
    assert any("without the unit" in note for note in table.notes)


@pytest.mark.parametrize("odd", ["5 g", "5", "heavy", "5 KG"])
@pytest.mark.parametrize("row", [3, 290])
def test_one_other_cell_keeps_a_column_text(saved, odd, row):
    cells = [odd if i == row else f"{v} kg" for i, v in enumerate(VALUES)]
    table = read_table(saved(["a,b", *(f"{cell},{v} kg" for cell, v in zip(cells, VALUES, strict=True))]))
    assert [table.role("a"), table.role("b")] == ["text", "measurement"]
    assert table.text("a").tolist() == cells


def test_labels_are_not_units(saved):
    table = read_table(saved(["well,floor,decade", *(f"{i}A,{i}th,{i}0s" for i in range(4, 20))]))
    assert [table.role(name) for name in table.names] == ["text"] * 3


def test_filled_cells_get_the_unit(saved, tmp_path):
    cells = ["" if i % 50 == 7 else f'"${v:,.2f}"' for i, v in enumerate(VALUES)]
    path = saved(
        ["price,x", *(f"{cell},{v / 2 + i % 5}" for i, (cell, v) in enumerate(zip(cells, VALUES, strict=True)))]
    )
    result = CliRunner().invoke(main, ["impute", str(path), "-o", str(tmp_path / "out"), "--json"])
    assert json.loads(result.stdout)["converged"]
    filled = read_table(tmp_path / "out" / "imputed.csv")
    assert filled.cell(7, "price").startswith("$")
    np.testing.assert_allclose(filled.numbers(["price"])[:, 0], VALUES, atol=10)


def test_a_name_in_the_second_row_points_to_skip(saved):
    table = read_table(saved(["Details,Values", "animal,step", *(f"fox,{v}" for v in VALUES)]))
    with pytest.raises(InputError, match="If line 2 is the header, pass --skip 1"):
        table.find("animal")


@pytest.mark.parametrize("name", ["n", "share"])
def test_percentages_are_not_counts_of_people(saved, name):
    path = saved([f"group,{name}", "A,42%", "B,10%", "AB,4%", "O,44%"])
    result = CliRunner().invoke(main, ["alleles", str(path)])
    assert result.exit_code == 2
    assert "not shares" in result.stderr


def test_one_column_with_a_gap(saved):
    table = read_table(saved(["weight", "5.5 kg", "NA", "6.5 kg", "7 kg"]))
    assert_array_equal(table.numbers(["weight"])[:, 0], [5.5, np.nan, 6.5, 7])

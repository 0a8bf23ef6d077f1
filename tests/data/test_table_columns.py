"""Cells as numbers, text and labels, and the choice of columns."""

import click
import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from emstep.data.cells import CellRules
from emstep.data.tables import choose_columns, open_table, read_table
from emstep.data.tables.grid import Grid
from emstep.errors import InputError
from emstep.shell.command_options import columns_option, reading_options


@pytest.fixture
def table_of(tmp_path):
    def table_of(columns):
        rows = [columns, *zip(*columns.values(), strict=True)]
        (path := tmp_path / "t.csv").write_text(
            "".join(",".join(f'"{c}"' for c in row) + "\n" for row in rows), "utf-8"
        )
        return read_table(path)

    return table_of


@pytest.mark.parametrize("decimal", [".", ","])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_batch_reads_each_cell_by_the_rules(decimal, grouped):
    rng = np.random.default_rng(0)
    pieces = [*"0112..,,+-e _'\u2212\u00a0", "234", "000", "NA", "x", "nan", "inf"]
    cells = ["".join(rng.choice(pieces, rng.integers(6))) for _ in range(5000)]
    rules = CellRules(decimal, grouped, ("x",))
    # Alone, a cell may take the quick way that its neighbours would bar.
    found = [
        *Grid.of([cells], len(cells)).numbers(rules)[0],
        *(Grid.of([[c]], 1).numbers(rules)[0, 0] for c in cells[:800]),
    ]
    assert_array_equal(found, [rules.number(cell) for cell in cells + cells[:800]])


def test_numbers_are_exact(table_of):
    rng = np.random.default_rng(1)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)
    table = table_of({"x": values})
    table.numbers(["x"])[:] = 0
    assert_array_equal(table.numbers(["x"])[:, 0], values)


def test_text_stays_as_typed(table_of):
    cells = ["01:01", "0101", " T ", "None", "NA", "", "Na", "-", "1.10", "1e5"]
    table = table_of({"allele": cells, "n": range(10)})
    assert table.text("allele").tolist() == ["01:01", "0101", "T", "None", None, None, "Na", "-", "1.10", "1e5"]


def test_labels(table_of):
    table = table_of({"a": ["yes", "No", " YES", "NA", "yes", "None"], "n": [10, 9, "None", 2, 10, 9]})
    levels, codes = table.labels("a")
    assert (levels, codes.tolist()) == (["No", "None", "yes"], [2, 0, 2, -1, 2, 1])
    table.labels("a")
    assert [note.split(": ")[-1] for note in table.notes] == [
        "in column 'a', labels such as 'yes' and 'YES' count as one"
    ]
    levels, codes = table.labels("n")
    assert (levels, codes.tolist()) == (["2", "9", "10"], [2, 1, -1, 0, 2, 1])


def test_every_column_of_a_wide_table_keeps_its_own_text(table_of):
    table = table_of({f"c{j}": [f"a{j}", f"b{j}"] for j in range(50)})
    assert [table.text(f"c{j}")[1] for j in range(50)] == [f"b{j}" for j in range(50)]


def test_choose_columns(table_of):
    table = table_of({"id": [4, 9], "Len, cm": [1.5, 2], "w": [1, 2], "sex": "fm", "c": [1, 1], "e": ["", ""]})
    left_out = {"id": "id", "c": "constant", "e": "empty"}
    assert choose_columns(table, None, ["W"]) == (["Len, cm"], {**left_out, "sex": "text"})
    assert choose_columns(table, None, text=True) == (["Len, cm", "w", "sex"], left_out)
    assert choose_columns(table, [" ID", "len", "cm"]) == (["id", "Len, cm"], {})
    with pytest.raises(InputError, match="no column 'age'; it has 'id', 'Len, cm'"):
        choose_columns(table, ["age"])
    with pytest.raises(InputError, match="'w' is named twice"):
        choose_columns(table, ["w", "W"])


def test_names_that_differ_only_in_case_must_be_given_exactly(table_of):
    table = table_of({"Ms": [1], "MS": [2]})
    assert table.find("MS") == "MS"
    with pytest.raises(InputError, match="could be any"):
        table.find("ms")


def test_command_line_options():
    @click.command()
    @columns_option
    @reading_options
    def command(columns, **reading):
        click.echo(open_table("-", **reading).numbers(columns).tolist())

    arguments = ["--columns", "b, a", "--delimiter", "tab", "--decimal", ",", "--skip", "1", "--na", "x", "--header"]
    result = CliRunner().invoke(command, arguments, input="1\t2\t3\na\tb\tc\n1,234\tx\tu\n2\t3\tU\n")
    assert result.stdout == "[[nan, 1.234], [3.0, 2.0]]\n"

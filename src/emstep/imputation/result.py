"""A table with its missing cells filled, in the forms that every imputer gives it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from emstep.data.output import Content, PathLike, write_files
from emstep.data.tables import Table, open_table
from emstep.data.variables import Variables
from emstep.engine.values import Array
from emstep.imputation.frames import with_fills
from emstep.shell.family_result import count_missing
from emstep.shell.result import MODEL_FILE, Listing, Result

IMPUTED_FILE = "imputed.csv"


@dataclass
class Cells:
    """The data as they were given, as a table, and as the (n, d) matrix of the columns in use."""

    data: Any
    table: Table
    variables: Variables
    values: Array

    @staticmethod
    def for_model(data: Any, variables: Variables, named: bool, **reading: Any) -> "Cells":
        table = open_table(data, **reading)
        variables = variables.matched(table, named)
        with variables.placed(table):
            return Cells(data, table, variables, variables.read(table))

    @cached_property
    def n_missing(self) -> Array:
        return count_missing(self.values)

    def as_given(self, filled: Array) -> Any:
        return with_fills(self.data, self.table, self.by_column(filled))

    def as_file(self, filled: Array) -> Any:
        return self.table.writer(filled=self.by_column(filled))

    def by_column(self, filled: Array) -> dict[str, Array]:
        return dict(zip(self.variables.columns, filled.T, strict=True))


@dataclass
class Imputation(Result):
    """What `emstep.impute` returns. Tables are filled when asked for, so that only one at a time is in memory."""

    cells: Cells
    left_out: Mapping[str, str]
    n_draws: int
    fills_cells = True

    def fill(self) -> Array:
        raise NotImplementedError

    def draw(self) -> Iterator[Array]:
        raise NotImplementedError

    def model_text(self) -> str:
        raise NotImplementedError

    @cached_property
    def filled(self) -> Any:
        """The table with each missing cell's best guess: a frame, an array, or for a file a dict of columns."""
        return self.cells.as_given(self.fill())

    @cached_property
    def draws(self) -> list[Any]:
        """The multiple imputations, each in the form of `filled`."""
        return list(map(self.cells.as_given, self.draw()))

    def save(self, path: PathLike) -> None:
        """Write the model file that `emstep.load` and `emstep.predict` read."""
        write_files({Path(path): self.model_text()})

    def by_row(self) -> dict[str, dict[str, Array]]:
        tables = zip([IMPUTED_FILE, *draw_files(self.n_draws)], [self.fill(), *self.draw()], strict=True)
        return {name: self.cells.by_column(table) for name, table in tables}

    def files(self) -> dict[str, Content]:
        tables = self.draw()
        draws: dict[str, Content] = dict.fromkeys(
            draw_files(self.n_draws), lambda path: self.cells.as_file(next(tables))(path)
        )
        return {MODEL_FILE: self.model_text(), IMPUTED_FILE: lambda to: self.cells.as_file(self.fill())(to), **draws}


def draw_files(n_draws: int) -> list[str]:
    return [f"draw_{number + 1}.csv" for number in range(n_draws)]


@dataclass
class NewRows(Result):
    """What `emstep.predict` returns for a saved imputer."""

    cells: Cells
    values: Array
    fields: dict[str, Any]
    fills_cells = True

    def __post_init__(self) -> None:
        self.notes = self.cells.table.notes

    @property
    def filled(self) -> Any:
        return self.cells.as_given(self.values)

    def summary(self) -> Iterator[Listing]:
        yield Listing(self.cells.as_file(self.values))

    def to_dict(self) -> dict[str, Any]:
        return self.fields | {"columns": self.cells.variables.columns, "values": self.values}

    def by_row(self) -> dict[str, dict[str, Array]]:
        return {IMPUTED_FILE: self.cells.by_column(self.values)}

    def files(self) -> dict[str, Content]:
        return {IMPUTED_FILE: self.cells.as_file(self.values)}

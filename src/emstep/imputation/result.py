"""A table with its missing cells filled, in the forms that every imputer gives it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from emstep.data.output import Content
from emstep.data.tables import columns_writer
from emstep.engine.values import Array
from emstep.imputation.cells import TableCells
from emstep.shell.result import MODEL_FILE, Listing, Result, SavedResult

IMPUTED_FILE = "imputed.csv"
GAPS_FILE = "was_filled.csv"
WRITING_HINT = Listing("\nAdd -o DIR to write the filled table.\n")


@dataclass
class Imputation(SavedResult):
    """What `emstep.impute` returns. Tables are filled when asked for, so that only one at a time is in memory."""

    cells: TableCells
    left_out: Mapping[str, str]
    n_draws: int
    fills_cells = True

    def fill(self) -> Array:
        raise NotImplementedError

    def draw(self) -> Iterator[Array]:
        raise NotImplementedError

    @cached_property
    def filled(self) -> Any:
        """The table with each missing cell's best guess: a frame, an array, or for a file a dict of columns."""
        return self.cells.as_given(self.fill())

    @cached_property
    def draws(self) -> list[Any]:
        """The multiple imputations, each in the form of `filled`."""
        return list(map(self.cells.as_given, self.draw()))

    def by_row(self) -> dict[str, dict[str, Array]]:
        tables = zip([IMPUTED_FILE, *draw_files(self.n_draws)], [self.fill(), *self.draw()], strict=True)
        return {name: self.cells.by_column(table) for name, table in tables}

    def files(self) -> dict[str, Content]:
        cells, tables = self.cells, self.draw()
        files: dict[str, Content] = {
            MODEL_FILE: self.model_text(),
            IMPUTED_FILE: lambda path: cells.as_file(self.fill())(path),
            GAPS_FILE: columns_writer(dict(zip(cells.variables.columns, cells.gaps.T, strict=True))),
        }
        return files | dict.fromkeys(draw_files(self.n_draws), lambda path: cells.as_file(next(tables))(path))


def draw_files(n_draws: int) -> list[str]:
    return [f"draw_{number + 1}.csv" for number in range(n_draws)]


@dataclass
class NewRows(Result):
    """What `emstep.predict` returns for a saved imputer."""

    cells: TableCells
    values: Array
    log_likelihood: Callable[[], float]
    fills_cells = True

    def __post_init__(self) -> None:
        self.notes = self.cells.table.notes

    @property
    def filled(self) -> Any:
        return self.cells.as_given(self.values)

    def summary(self) -> Iterator[Listing]:
        yield Listing(self.cells.as_file(self.values))

    def to_dict(self) -> dict[str, Any]:
        variables = self.cells.variables
        return {
            "log_likelihood": self.log_likelihood(),
            "columns": variables.columns,
            "values": variables.decode(self.values),
        }

    def by_row(self) -> dict[str, dict[str, Array]]:
        return {IMPUTED_FILE: self.cells.by_column(self.values)}

    def files(self) -> dict[str, Content]:
        return {IMPUTED_FILE: self.cells.as_file(self.values)}

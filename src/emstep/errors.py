"""The exceptions that emstep raises on purpose."""

from collections.abc import Iterable, Sequence
from typing import SupportsInt


class InputError(ValueError):
    """The data or an option cannot be used. The message says what was found, where, and what to try.

    >>> issubclass(InputError, ValueError)
    True
    """


class InvalidParameters(InputError):
    """Parameters lie outside a model's valid region, or give the data zero probability."""


class ObjectiveFell(RuntimeError):
    """A plain EM step lowered the objective, so the model's E-step and M-step do not match."""


class UnknownFamily(InputError):
    """A model file is sound, but its family is a user's own and has not been imported."""


class BadData(InputError):
    """Data that a model cannot take as a whole. Whoever knows the file's name puts it in front."""


class BadCell(InputError):
    """A value that a model cannot take. Whoever knows the table's names and lines restates the place."""

    def __init__(self, row: SupportsInt, column: SupportsInt, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = int(row), int(column), problem

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column}: {self.problem}"


class BadRow(InputError):
    """The same for a row as a whole."""

    def __init__(self, row: SupportsInt, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = int(row), problem

    def __str__(self) -> str:
        return f"row {self.row}: {self.problem}"


class BadColumn(InputError):
    """Columns that a model cannot take, by position until `named` is used."""

    def __init__(self, columns: Iterable[SupportsInt], problem: str) -> None:
        self.columns, self.problem = [int(column) for column in columns], problem
        super().__init__(self.columns, problem)

    def named(self, names: Sequence[str] | None) -> str:
        listed = ", ".join(repr(names[column]) if names is not None else str(column) for column in self.columns[:12])
        listed += f" and {len(self.columns) - 12} more" if len(self.columns) > 12 else ""
        return f"{'column' if len(self.columns) == 1 else 'columns'} {listed} {self.problem}"

    def __str__(self) -> str:
        return self.named(None)

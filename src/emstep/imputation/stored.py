"""The default imputer with the names of its columns, and its model file. docs/formats.md gives the layout."""

from typing import Any, NamedTuple

from emstep.data.variables import Variables
from emstep.imputation.copula.fitting import ColumnError
from emstep.imputation.copula.model import Copulas
from emstep.shell.model_file import model_text

KIND = "copula_imputer"


class StoredImputer(NamedTuple):
    copulas: Copulas
    variables: Variables
    named: bool
    """False if the data had no column names, so that columns are matched by position."""
    table_columns: list[str]
    """All the columns of the fit's table, with those that were left as they are."""
    errors: list[ColumnError]

    def text(self) -> str:
        own = {"named": self.named, "table_columns": self.table_columns, "errors": self.errors}
        return model_text(KIND, self.variables.fields() | own | self.copulas.fields())

    @staticmethod
    def from_fields(fields: dict[str, Any]) -> "StoredImputer":
        variables, copulas = Variables.from_fields(fields), Copulas.from_fields(fields)
        errors = [ColumnError(**own) for own in fields["errors"]]
        if not len(variables.columns) == len(copulas.margins) == len(errors):
            raise ValueError("each column needs one margin and one error")
        for name, margin in zip(variables.columns, copulas.margins, strict=True):
            if name in variables.labels and margin.natural_bounds != (0, len(variables.labels[name]) - 1):
                raise ValueError(f"the margin of {name!r} does not match its labels")
        return StoredImputer(copulas, variables, bool(fields["named"]), list(map(str, fields["table_columns"])), errors)

    def matched(self, names: list[str], has_header: bool) -> Variables | None:
        """The columns by position in a table as wide as the fit's, if either table has no names."""
        if (self.named and has_header) or len(names) != len(self.table_columns):
            return None
        return self.variables.renamed(dict(zip(self.table_columns, names, strict=True)))

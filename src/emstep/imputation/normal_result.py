"""The result of imputing from a single normal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from emstep.data.tables import open_table
from emstep.diagnostics import NoErrors
from emstep.engine import Settings, StandardErrors, Step
from emstep.engine.values import Array
from emstep.imputation import normal
from emstep.imputation.cells import TableCells
from emstep.imputation.result import WRITING_HINT, Imputation, NewRows
from emstep.mixture.model_file import IMPUTER_KIND, StoredMixture, imputer_from, mixture_text
from emstep.shell.effort import fit_fields, fit_line, trace_table
from emstep.shell.family_result import MOST_LINES, column_lines, size_line
from emstep.shell.result import Listing, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View


@dataclass
class NormalImputation(Imputation):
    model: StoredMixture
    settings: Settings
    errors: StandardErrors | None
    steps: Sequence[Step]

    def __post_init__(self) -> None:
        self.fitted, self.columns = self.model.mixture, self.cells.variables.columns
        self.mean, self.covariance = normal.by_name(self.fitted.params).values()
        no_errors = [NoErrors(self.errors.note)] if self.errors and self.errors.note else []
        self._own_notes = [*self.fitted.notes, *no_errors]
        self.notes = [*self.cells.table.notes, *self._own_notes]

    def fill(self) -> Array:
        return normal.impute(self.fitted, self.cells.values)

    def draw(self) -> Iterator[Array]:
        return normal.draws(self.fitted, self.cells.values, self.n_draws, self.settings)

    def estimates(self) -> dict[str, Any]:
        """The fit as one row of a table."""
        by_column = {"missing": self.cells.n_missing, "mean": self.mean, "sd": np.sqrt(self.covariance.diagonal())}
        fit = {"log_likelihood": self.fitted.log_likelihood, "converged": self.fitted.converged}
        return fit | {
            f"{name}_{c}": own[j].item() for j, c in enumerate(self.columns) for name, own in by_column.items()
        }

    def model_text(self) -> str:
        return mixture_text(self.model, IMPUTER_KIND)

    def summary(self) -> Iterator[str | TextTable | Listing]:
        assert self.fitted.fit is not None
        cells = self.cells
        yield size_line(cells.table.source, cells.table.n_rows, int(cells.n_missing.sum()))
        yield from column_lines(self.fitted.family, cells.variables, self.left_out)
        if self.steps:
            yield ""
            yield trace_table(self.steps, [f"mean {name}" for name in self.columns], lambda p: p.components.means[0])
        yield f"\n{fit_line(self.fitted.fit)}\n"
        shown = {"column": self.columns, "missing": cells.n_missing.tolist(), "mean": self.mean.tolist()}
        if self.errors:
            shown["standard error"] = self.errors.errors["mean"].tolist()
        shown["sd"] = np.sqrt(self.covariance.diagonal()).tolist()
        yield TextTable(list(shown), list(zip(*shown.values(), strict=True))[:MOST_LINES])
        if len(self.columns) > MOST_LINES:
            yield f"... and {len(self.columns) - MOST_LINES} more columns; --json has them all"
        yield WRITING_HINT

    def to_dict(self) -> dict[str, Any]:
        assert self.fitted.fit is not None
        document = fit_fields(self.fitted.fit) | {"columns": self.columns, "missing": self.cells.n_missing}
        document |= normal.by_name(self.fitted.params) | {"left_out": self.left_out, "notes": self._own_notes}
        if self.errors:
            document["standard_errors"] = self.errors.errors
        if self.steps:
            document["trace"] = [{"log_likelihood": s.log_likelihood, **normal.by_name(s.params)} for s in self.steps]
        return document

    def view(self) -> "View":
        from emstep.imputation.normal_view import NormalView
        from emstep.shell.report.sample import Sample

        cells, sample = self.cells, Sample.of(self.cells.values)
        return NormalView(
            self.fitted, self.columns, sample, cells.n_missing, self.errors, cells.table.source, self.left_out
        )


def predictor(document: dict[str, Any]) -> Callable[..., NewRows]:
    fitted, variables, named = imputer_from(document)

    def predict(data: Any, n_jobs: int | None = None, **reading: Any) -> NewRows:
        table = open_table(data, **{"keep_empty": True} | reading)
        cells = TableCells.of_numbers(data, table, variables.matched(table, named))
        with cells.variables.placed(cells.table):
            log_likelihood = fitted.log_densities(cells.values, n_jobs).sum()
            return NewRows(cells, normal.impute(fitted, cells.values), lambda: log_likelihood)

    return predict

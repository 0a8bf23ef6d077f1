"""The result of the default imputer."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from emstep.data.names import count_of, listing
from emstep.data.scratch import by_rows, row_slices
from emstep.data.tables import open_table
from emstep.diagnostics import Diagnostic, Doubt
from emstep.engine import Settings, Starts
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.imputation import normal
from emstep.imputation.cells import TableCells
from emstep.imputation.copula.drawing import draw_tables
from emstep.imputation.copula.fitting import Checks, ColumnError, fit_copulas
from emstep.imputation.copula.margins import Category
from emstep.imputation.copula.starts import FIRST_STEPS
from emstep.imputation.result import WRITING_HINT, Imputation, NewRows
from emstep.imputation.stored import StoredImputer
from emstep.kernels.lanes import WIDTH
from emstep.mixture.fitted import FittedMixture
from emstep.shell.effort import Effort, fit_fields
from emstep.shell.family_result import left_out_lines
from emstep.shell.result import Listing, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View

MOST_SUMS = 5  # in the summary, which should fit a small window
MOST_LISTED = 12  # columns in a summary, which should fit a screen
FEWEST_CELLS = 10  # observed in a column; with fewer, not even its error can be told
WIDEST_COVARIANCE = 1000  # columns; a larger one would make tens of megabytes of JSON
VERDICTS = {0.5: "good", 0.75: "fair", 0.93: "weak"}
"""By the error over that of the mean or commonest value. For numbers these explain 75%, 44% and 14% of the variance."""


class FewCells(Doubt):
    """A column has too few values for its fills to be trusted."""


class Unused(Diagnostic):
    """An option had no effect."""


class GapsLeft(Diagnostic):
    """A column that was left out has missing cells."""


def verdict(error: ColumnError) -> str:
    if error.n_hidden < FEWEST_CELLS:
        return "unknown"
    return next((word for ratio, word in VERDICTS.items() if error.error <= ratio * error.baseline), "no gain")


def fit_imputer(cells: TableCells, settings: Settings) -> tuple[StoredImputer, Checks]:
    variables, table = cells.variables, cells.table
    labelled = {j for j, name in enumerate(variables.columns) if name in variables.labels}
    copulas, checks = fit_copulas(cells.cases, labelled, settings)
    return StoredImputer(copulas, variables, table.has_header, table.names, checks.errors), checks


def few_cells(cells: TableCells) -> list[Diagnostic]:
    n_unknown = cells.n_missing + cells.n_censored
    few = np.flatnonzero((n_unknown > 0) & (cells.table.n_rows - n_unknown < FEWEST_CELLS))
    names = listing([cells.variables.columns[j] for j in few])
    return [FewCells(f"The fills of {names} rest on fewer than {FEWEST_CELLS} values.")] if len(few) else []


@dataclass
class CopulaImputation(Imputation):
    """`errors` has each column's error on cells that were hidden to test it."""

    model: StoredImputer
    checks: Checks
    settings: Settings

    @staticmethod
    def of(cells: TableCells, left_out: Mapping[str, str], n_draws: int, effort: Effort) -> "CopulaImputation":
        settings = Settings(seed=effort.seed, n_jobs=effort.n_jobs, progress=effort.progress)
        result = CopulaImputation(cells, left_out, n_draws, *fit_imputer(cells, settings), settings)
        given: dict[str, Any] = {
            "starts": effort.n_init,
            "max-iter": effort.max_iter != Settings.max_iter,
            "tol": effort.tol,
        }
        given |= {"checkpoint": effort.checkpoint, "workers": effort.workers, "scheduler": effort.scheduler}
        result.notes = [*cells.table.notes, *few_cells(cells)]
        constant = [name for name, why in left_out.items() if why == "constant"]
        if gapped := [name for name in constant if None in cells.table.text(name)]:
            reason = "as a blank beside a single value may mean no; --columns fills them with that value"
            result.notes.append(GapsLeft(f"The missing cells of {listing(gapped)} stay missing, {reason}."))
        if unused := [f"--{name}" for name, value in given.items() if value]:
            reason = "The default imputer takes a fixed few steps on a sample of the rows"
            result.notes.append(Unused(f"{reason}, so only --family gaussian uses {' and '.join(unused)}."))
        return result

    @property
    def columns(self) -> list[str]:
        return self.cells.variables.columns

    @property
    def errors(self) -> dict[str, ColumnError]:
        return dict(zip(self.columns, self.checks.errors, strict=True))

    def fill(self) -> Array:
        return self.model.copulas.fill(self.cells.cases, self.settings)

    def draw(self) -> Iterator[Array]:
        return draw_tables(self.model.copulas, self.cells.cases, self.n_draws, self.settings)

    def model_text(self) -> str:
        return self.model.text()

    def headline(self) -> str:
        cells, n_rows = self.cells, self.cells.table.n_rows
        n_missing, n_censored = int(cells.n_missing.sum()), int(cells.n_censored.sum())
        size = f"{count_of(n_rows, 'row')} of {count_of(len(self.columns), 'column')}"
        if not n_missing + n_censored:
            return f"{size}, with no missing cell."
        counts = [count_of(n, f"{kind} cell") for kind, n in (("missing", n_missing), ("censored", n_censored)) if n]
        return f"{size}, with {' and '.join(counts)} ({(n_missing + n_censored) / cells.values.size * 100:.3g}%)."

    def summary(self) -> Iterator[str | TextTable | Listing]:
        yield f"{self.cells.table.source}: {self.headline()}"
        errors, sums = self._error_table(), self._sum_lines()
        if errors.rows:
            yield "\nHow well each column can be filled, on cells that were hidden to test it:\n"
            yield errors._replace(rows=errors.rows[:MOST_LISTED])
            n_more = len(errors.rows) - MOST_LISTED
            yield f"... and {n_more} more; --details has them all\n" * (n_more > 0)
        yield from sums[:MOST_SUMS]
        if sums[MOST_SUMS:]:
            yield f"... and {len(sums) - MOST_SUMS} more; --details has them all"
        yield from left_out_lines(self.left_out)
        yield WRITING_HINT

    def details(self) -> Iterator[str | TextTable]:
        if len((errors := self._error_table()).rows) > MOST_LISTED:
            yield from ("", errors)
        yield from self._sum_lines()[MOST_SUMS:]

    def _error_table(self) -> TextTable:
        n_unknown = self.cells.n_missing + self.cells.n_censored
        incomplete = np.argsort(-n_unknown, stable=True)[: np.count_nonzero(n_unknown)].tolist()
        rows = [[self.columns[j], int(n_unknown[j]), *error_texts(self.model, j)] for j in incomplete]
        return TextTable(["column", "to fill", "typical error", "of the mean or mode", "verdict"], rows)

    def _sum_lines(self) -> list[str]:
        return [f"Kept exact: {own.text(self.columns)}" for own in self.model.copulas.sums]

    def estimates(self) -> dict[str, Any]:
        """The fit as one row of a table."""
        own = zip(self.columns, self.cells.n_missing.tolist(), self.checks.errors, strict=True)
        by_column = [{f"missing_{name}": n, f"error_{name}": error.error} for name, n, error in own]
        fit = {key: value for key, value in self._fit_fields().items() if key in ("log_likelihood", "converged")}
        return fit | {key: value for own in by_column for key, value in own.items()}

    def to_dict(self) -> dict[str, Any]:
        cells, labels = self.cells, self.cells.variables.labels
        by_column = {
            name: {
                "missing": cells.n_missing[j],
                "censored": cells.n_censored[j],
                **error._asdict(),
                "verdict": verdict(error),
            }
            for j, (name, error) in enumerate(self.errors.items())
        }
        sums = [own.text(self.columns) for own in self.model.copulas.sums]
        return (
            self._fit_fields()
            | self._moments()
            | {
                "columns": [self.columns[j] for j in self._numeric],
                "missing": cells.n_missing[self._numeric],
                "labels": labels,
                "by_column": by_column,
                "sums": sums,
                "left_out": self.left_out,
                "notes": [note for note in self.notes if note not in cells.table.notes],
            }
        )

    @cached_property
    def _numeric(self) -> list[int]:
        return [j for j, name in enumerate(self.columns) if name not in self.cells.variables.labels]

    @cached_property
    def _normal(self) -> FittedMixture | None:
        """The maximum-likelihood normal, if one can take the whole table."""
        cells, copulas = self.cells, self.model.copulas
        if not (cells.variables.labels or cells.n_censored.any() or copulas.sums or len(copulas.ensembles) != 1):
            with suppress(InputError):  # columns that are dependent, though not exactly
                return normal.fit_normal(cells.values, settings=replace(self.settings, tol=normal.TOL_PER_ROW))
        return None

    def _fit_fields(self) -> dict[str, Any]:
        if self._normal and self._normal.fit:
            return fit_fields(self._normal.fit)
        steps, log_likelihood = max(self.checks.steps, default=0), self.model.copulas.log_likelihood(self.cells.cases)
        return {
            "log_likelihood": log_likelihood,
            "converged": steps < FIRST_STEPS,
            "iterations": steps,
            "starts": Starts(),
        }

    def _moments(self) -> dict[str, Any]:
        """Of the numeric columns."""
        if self._normal:
            return normal.by_name(self._normal.params)
        n_draws = WIDTH if self.cells.values.size < 1e6 else 1  # in a large table one draw's noise is slight
        draws = draw_tables(self.model.copulas, self.cells.cases, n_draws, self.settings)
        means, covariances = zip(*(_moments(draw, self._numeric) for draw in draws), strict=True)
        narrow = len(self._numeric) <= WIDEST_COVARIANCE
        return {"mean": np.mean(means, 0), "covariance": np.mean(covariances, 0) if narrow else None}

    def view(self) -> "View":
        from emstep.imputation.copula_view import CopulaView

        return CopulaView(self.model, self.cells, self.headline(), self.left_out, self.notes, self.checks.n_rows)


def error_texts(model: StoredImputer, j: int) -> list[str]:
    """A column's error, that of its mean or commonest value, and the verdict."""
    error, is_category = model.errors[j], isinstance(model.copulas.margins[j], Category)
    spell = "{:.0%} wrong".format if is_category else lambda x: f"{x:,.0f}" if 100 <= x < 1e12 else f"{x:.3g}"
    return [spell(error.error), spell(error.baseline), verdict(error)]


def _moments(table: Array, columns: list[int]) -> tuple[Array, Array]:
    """The covariance has divisor n, and is empty for a table that is too wide."""
    mean = by_rows(lambda rows: rows[:, columns], table).mean(0)
    shown = columns if len(columns) <= WIDEST_COVARIANCE else []
    deviations = (table[rows][:, shown] - mean[: len(shown)] for rows in row_slices(table))
    return mean, np.sum([own.T @ own for own in deviations], 0) / len(table)


def predictor(document: dict[str, Any]) -> Callable[..., NewRows]:
    model = StoredImputer.from_fields(document)

    def predict(data: Any, n_jobs: int | None = None, **reading: Any) -> NewRows:
        table = open_table(data, **{"keep_empty": True} | reading)
        variables = model.matched(table.names, table.has_header) or model.variables
        cells = TableCells.of(data, table, variables.matched(table, model.named and table.has_header))
        return NewRows(
            cells,
            model.copulas.fill(cells.cases, Settings(n_jobs=n_jobs)),
            partial(model.copulas.log_likelihood, cells.cases),
        )

    return predict

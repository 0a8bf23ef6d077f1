"""The default imputer as a scikit-learn transformer."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from emstep.data.frames import as_seed, frame_or_array, remember_columns
from emstep.data.names import listing
from emstep.data.output import PathLike, write_files
from emstep.data.tables import Table, open_table
from emstep.data.variables import Variables
from emstep.engine import Settings
from emstep.imputation.cells import TableCells, every_column
from emstep.imputation.copula.drawing import draw_tables
from emstep.imputation.copula_result import few_cells, fit_imputer
from emstep.imputation.stored import StoredImputer
from emstep.shell.estimator import Estimator, FitWarning

if TYPE_CHECKING:
    from emstep.shell.report.view import View


class Imputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fills missing numbers, ratings, yes/no and text with values that their columns can hold.

    `X` is a data frame or an (n, d) array, with NaN or None for a missing cell. A frame comes back as a frame with its
    types. `random_state` seeds the fit, and `n_jobs` limits the threads. After `fit`, `errors_` has each column's error
    on cells that were hidden to test it, and `left_out_` says why any column is left as it is.

    >>> import emstep
    >>> rows = [[4, "cat"], [30, "dog"], [5, "cat"], [28, "dog"]] * 10
    >>> emstep.Imputer().fit(rows).transform([[29, None]]).tolist()
    [[29, 'dog']]
    """

    def __init__(self, *, random_state: Any = 0, n_jobs: int | None = None) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the cells that `X` has. `y` is ignored, so that it cannot leak into the features."""
        X, table = self._opened(X, reset=True)
        variables, left_out = every_column(X, table)
        cells = TableCells.of(X, table, variables)
        self._adopt(fit_imputer(cells, self._settings(self.random_state))[0])
        self.left_out_ = left_out
        for note in few_cells(cells):
            warnings.warn(note, FitWarning, stacklevel=2)
        if unfilled := [name for name, why in left_out.items() if why in ("empty", "free text")]:
            warnings.warn(f"Left as they are, being empty or free text: {listing(unfilled)}", FitWarning, stacklevel=2)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with the best guess at each missing cell. Its rows may be new ones."""
        cells = self._cells(X)
        return cells.as_given(self.result_.copulas.fill(cells.cases, self._settings(0)))

    def draws(self, X: Any, n_draws: int = 5, random_state: Any = None) -> list[Any]:
        """Multiple imputations of the data of the fit, to be analysed one by one and combined by `emstep.pool`."""
        cells = self._cells(X)
        return list(
            map(cells.as_given, draw_tables(self.result_.copulas, cells.cases, n_draws, self._settings(random_state)))
        )

    def plot(self, X: Any = None, kind: str | None = None, *, ax: Any = None) -> Any:
        """Draw each column's error, or another of the kinds in docs/reports.md, and return the matplotlib axes."""
        return self._view(None if X is None else self._cells(X)).plot(kind, ax)

    def save(self, path: PathLike) -> None:
        """Write the model file that `emstep.load` and `emstep predict` read."""
        check_is_fitted(self)
        write_files({Path(path): self.result_.text()})

    def _opened(self, X: Any, reset: bool) -> tuple[Any, Table]:
        X = frame_or_array(X)
        validate_data(self, X, skip_check_array=True, reset=reset)
        return X, open_table(X)

    def _cells(self, X: Any) -> TableCells:
        check_is_fitted(self)
        X, table = self._opened(X, reset=False)
        return TableCells.of(X, table, self.result_.matched(table.names, table.has_header) or self.result_.variables)

    def _settings(self, random_state: Any) -> Settings:
        return Settings(seed=as_seed(random_state), n_jobs=self.n_jobs, progress=False)

    def _adopt(self, model: StoredImputer) -> None:
        self.result_, self.errors_ = model, dict(zip(model.variables.columns, model.errors, strict=True))

    def _view(self, cells: TableCells | None = None) -> "View":
        from emstep.imputation.copula_view import CopulaView

        check_is_fitted(self)
        return CopulaView(self.result_, cells)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def load_imputer(document: dict[str, Any]) -> Imputer:
    imputer, model = Imputer(), StoredImputer.from_fields(document)
    remember_columns(imputer, Variables(model.table_columns), model.named)
    imputer._adopt(model)
    return imputer

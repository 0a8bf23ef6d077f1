"""Maximum-likelihood imputation as a scikit-learn transformer."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from emstep.data.dask.workers import is_dask
from emstep.data.frames import as_seed, remember_columns
from emstep.data.output import PathLike, write_files
from emstep.data.variables import Variables
from emstep.engine import Settings, StandardErrors
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Gaussian
from emstep.imputation import normal
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model_file import IMPUTER_KIND, StoredMixture, imputer_from, mixture_text
from emstep.shell.estimator import Estimator
from emstep.shell.estimator_data import by_row, open_rows

if TYPE_CHECKING:
    from emstep.shell.report.view import View


class NormalImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fills each NaN with its conditional mean under the maximum-likelihood multivariate normal.

    `mean_init` (d,) and `covariance_init` (d, d) are starting values, and `fixed` names "mean" or "covariance" to hold
    at them. The fit stops when less than `tol` per row is left to gain, or after `max_iter` updates. `accelerate=False`
    takes plain EM steps, and `n_jobs` limits the threads. After `fit`, `mean_` and `covariance_` are the estimates.

    >>> import emstep
    >>> emstep.NormalImputer().fit_transform([[5.0], [11.0], [float("nan")]]).round(3).tolist()
    [[5.0], [11.0], [8.0]]
    """

    def __init__(
        self,
        *,
        mean_init: Any = None,
        covariance_init: Any = None,
        fixed: Iterable[str] = (),
        tol: float = normal.TOL_PER_ROW,
        max_iter: int = Settings.max_iter,
        accelerate: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.mean_init = mean_init
        self.covariance_init = covariance_init
        self.fixed = fixed
        self.tol = tol
        self.max_iter = max_iter
        self.accelerate = accelerate
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`X` is (n, d) with NaN for missing cells, and `sample_weight` (n,) counts rows. `y` is ignored."""
        _, variables, source, table = open_rows(self, Gaussian(), X, sample_weight, 1)
        given = {"mean": self.mean_init, "covariance": self.covariance_init}
        start = {name: value for name, value in given.items() if value is not None}
        with variables.placed(source):
            fitted = normal.fit_normal(table, start=start, fixed=self.fixed, settings=self._settings())
        self._adopt(fitted, variables)
        self._warn(self.max_iter > 0 and self.tol > 0)
        return self

    def transform(self, X: Any) -> Array:
        """An (n, d) copy of `X` with each missing cell's conditional mean."""
        check_is_fitted(self)
        return by_row(self, self.variables_, partial(normal.impute, self.result_.portable), X)

    def draws(self, X: Any, n_draws: int = 5, random_state: Any = None) -> list[Array]:
        """Multiple imputations of the data of the fit, to be analysed one by one and pooled by Rubin's rules."""
        check_is_fitted(self)
        if is_dask(X):
            raise InputError("draws need the data on one machine; a memory-mapped array will do")
        settings = self._settings(as_seed(random_state))
        return by_row(self, self.variables_, lambda rows: list(normal.draws(self.result_, rows, n_draws, settings)), X)

    def standard_errors(self, X: Any, sample_weight: Any = None) -> StandardErrors:
        """Given the data of the fit. `.errors` has "mean" and "covariance"."""
        check_is_fitted(self)
        table = open_rows(self, Gaussian(), X, sample_weight, 1, self.variables_).data
        return normal.errors(self.result_, table, self.n_jobs)

    def plot(self, X: Any = None, kind: str | None = None, *, ax: Any = None) -> Any:
        """Draw the missing cells of `X`, or another of the kinds in docs/reports.md, and return the matplotlib axes."""
        check_is_fitted(self)
        from emstep.shell.report.sample import Sample

        sample = None if X is None else by_row(self, self.variables_, Sample.of, X)
        return self._view(sample).plot(kind, ax)

    def _view(self, sample: Any = None) -> "View":
        from emstep.imputation.normal_view import NormalView

        check_is_fitted(self)
        return NormalView(self.result_, self.variables_.columns, sample)

    def save(self, path: PathLike) -> None:
        """Write the model file that `emstep.load` and `emstep predict` read."""
        check_is_fitted(self)
        stored = StoredMixture(self.result_, self.variables_, hasattr(self, "feature_names_in_"))
        write_files({Path(path): mixture_text(stored, IMPUTER_KIND)})

    def _restore(self, stored: StoredMixture) -> Self:
        remember_columns(self, stored.variables, stored.named)
        self._adopt(stored.mixture, stored.variables)
        return self

    def _settings(self, seed: int = 0) -> Settings:
        return Settings(self.tol, self.max_iter, self.accelerate, seed=seed, n_jobs=self.n_jobs)

    def _adopt(self, fitted: FittedMixture, variables: Variables) -> None:
        self._set_result(fitted)
        self.variables_ = variables
        self.mean_, self.covariance_ = normal.by_name(fitted.params).values()


def load_imputer(document: dict[str, Any]) -> NormalImputer:
    return NormalImputer()._restore(imputer_from(document))

"""Maximum-likelihood imputation as a scikit-learn transformer."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from emstep.engine import Settings, StandardErrors
from emstep.engine.values import Array
from emstep.estimators.inputs import as_seed, as_weights, known_columns, learn_columns, remember_columns
from emstep.families import Gaussian
from emstep.io.mixture_file import IMPUTER_KIND, StoredMixture, mixture_text
from emstep.io.output import PathLike, write_files
from emstep.io.variables import Variables
from emstep.missing import normal
from emstep.mixture.fitted import FittedMixture


class NormalImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills each NaN with its conditional mean under the maximum-likelihood multivariate normal.

    `fixed` names "mean" or "covariance" to hold at `mean_init` or `covariance_init`.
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
        _, variables, source = learn_columns(self, Gaussian(), X)
        given = {"mean": self.mean_init, "covariance": self.covariance_init}
        start = {name: value for name, value in given.items() if value is not None}
        with variables.placed(source):
            values, weights = variables.read(source), as_weights(sample_weight)
            fitted = normal.fit_normal(values, weights, start=start, fixed=self.fixed, settings=self._settings())
        self._adopt(fitted, variables)
        if not self.converged_ and self.max_iter > 0 and self.tol > 0:
            warnings.warn(
                f"No convergence in {self.max_iter} updates; raise max_iter.", ConvergenceWarning, stacklevel=2
            )
        return self

    def transform(self, X: Any) -> Array:
        return self._apply(normal.impute, X)

    def draws(self, X: Any, n_draws: int = 5, random_state: Any = None) -> list[Array]:
        """Multiple imputations of the data of the fit, to be analysed one by one and pooled by Rubin's rules."""
        settings = self._settings(as_seed(random_state))
        return self._apply(lambda fitted, values: list(normal.draws(fitted, values, n_draws, settings)), X)

    def standard_errors(self, X: Any, sample_weight: Any = None) -> StandardErrors:
        """Given the data of the fit. `.errors` has "mean" and "covariance"."""
        return self._apply(
            lambda fitted, values: normal.errors(fitted, values, as_weights(sample_weight), self.n_jobs), X
        )

    def save(self, path: PathLike) -> None:
        check_is_fitted(self)
        stored = StoredMixture(self.result_, self.variables_, hasattr(self, "feature_names_in_"))
        write_files({Path(path): mixture_text(stored, IMPUTER_KIND)})

    def restore(self, stored: StoredMixture) -> Self:
        remember_columns(self, stored.variables, stored.named)
        self._adopt(stored.mixture, stored.variables)
        return self

    def _settings(self, seed: int = 0) -> Settings:
        return Settings(self.tol, self.max_iter, self.accelerate, seed=seed, n_jobs=self.n_jobs)

    def _adopt(self, fitted: FittedMixture, variables: Variables) -> None:
        self.result_, self.variables_ = fitted, variables
        self.mean_, self.covariance_ = normal.by_name(fitted.params).values()
        self.log_likelihood_, self.converged_ = fitted.log_likelihood, fitted.converged
        if fitted.fit is not None:
            self.n_iter_ = fitted.fit.n_iter

    def _apply(self, function: Any, X: Any) -> Any:
        check_is_fitted(self)
        source = known_columns(self, self.variables_, X)
        with self.variables_.placed(source):
            return function(self.result_, self.variables_.read(source))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

"""Mixtures of any family as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from emstep.data.dataset import check_weights
from emstep.data.frames import as_seed, as_weights, remember_columns
from emstep.data.output import PathLike, write_files
from emstep.data.variables import Variables
from emstep.engine import Settings, StandardErrors
from emstep.engine.values import Array
from emstep.families import Family
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.model_file import StoredMixture, mixture_text
from emstep.mixture.placement import by_row, open_rows, weighted_total
from emstep.shell import report
from emstep.shell.estimator import Estimator, as_family


class MixtureEstimator(DensityMixin, Estimator):
    """What `Mixture` and `GaussianMixture` share."""

    tol: float | None
    max_iter: int
    n_init: int | None
    accelerate: bool
    n_jobs: int | None
    random_state: Any

    def _fit(self, X: Any, sample_weight: Any, family: Family, k: int, **options: Any) -> Self:
        family, variables, source, table = open_rows(self, family, X, sample_weight, k)
        with variables.placed(source):
            self._adopt(fit_mixture(family, k, table, tol=self.tol, settings=self._settings(), **options), variables)
        self._warn(self.max_iter > 0 and self.tol != 0, stacklevel=4)
        return self

    def _settings(self) -> Settings:
        seed = as_seed(self.random_state)
        return Settings(
            max_iter=self.max_iter, accelerate=self.accelerate, n_init=self.n_init, seed=seed, n_jobs=self.n_jobs
        )

    def _adopt(self, mixture: FittedMixture, variables: Variables) -> None:
        self.weights_: Array
        self._set_result(mixture)
        self._set_parameters(mixture.params.by_name(mixture.family.export), variables)
        self.variables_, self.identified_ = variables, mixture.identified

    def restore(self, stored: StoredMixture) -> Self:
        remember_columns(self, stored.variables, stored.named)
        self._adopt(stored.mixture, stored.variables)
        return self

    def _fitted(self) -> tuple[FittedMixture, Variables]:
        check_is_fitted(self, "result_")
        return self.result_, self.variables_

    def _apply(self, method: Any, X: Any) -> Any:
        mixture, variables = self._fitted()
        return by_row(self, variables, partial(method, mixture.portable, n_jobs=self.n_jobs), X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """Each row's likeliest component."""
        return self._apply(FittedMixture.labels, X)

    def predict_proba(self, X: Any) -> Array:
        return self._apply(FittedMixture.probabilities, X)

    def score_samples(self, X: Any) -> Array:
        """Each row's log density, over its present cells."""
        return self._apply(FittedMixture.log_densities, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density."""
        total, n_rows = self._total(X, sample_weight)
        return total / n_rows

    def _total(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        return weighted_total(self.score_samples(X), sample_weight)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Lower is better, as for `aic` and `icl`."""
        total, n_rows = self._total(X, sample_weight)
        return self._n_parameters() * float(np.log(n_rows)) - 2 * total

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        return 2 * self._n_parameters() - 2 * self._total(X, sample_weight)[0]

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        return self.bic(X, sample_weight) + weighted_total(self._apply(FittedMixture.doubts, X), sample_weight)[0]

    def _n_parameters(self) -> int:
        return self._fitted()[0].n_parameters

    def standard_errors(self, X: Any, sample_weight: Any = None) -> StandardErrors:
        """Given the data of the fit. `.errors` maps each parameter's name to an array shaped like its attribute."""
        mixture, variables = self._fitted()
        _, _, source, table = open_rows(self, mixture.family, X, sample_weight, mixture.k, variables)
        with variables.placed(source):
            result = mixture.standard_errors(table, n_jobs=self.n_jobs)
        return replace(result, errors=result.errors.by_name(mixture.family.export))

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Rows, and the component of each. Label columns come back as labels."""
        mixture, variables = self._fitted()
        if n_samples < 1:
            raise ValueError(f"n_samples must be 1 or more, not {n_samples}")
        rng = np.random.Generator(np.random.SFC64(as_seed(self.random_state)))  # a fifth quicker than the default
        values, components = mixture.sample(n_samples, rng)
        return variables.decode(values), components

    def plot(
        self,
        X: Any = None,
        kind: str | None = None,
        *,
        columns: Sequence[str | int] | None = None,
        sample_weight: Any = None,
        ax: Any = None,
    ) -> Any:
        """Draw the fit, over `X` if given, and return the matplotlib axes. docs/reports.md lists the kinds."""

        def draw(_: FittedMixture, values: Array, n_jobs: int | None) -> Any:
            if (weights := as_weights(sample_weight)) is not None:
                check_weights(weights, len(values))
            return self._view(report.Sample.of(values, weights), columns).plot(kind, ax)

        return self._view(None, columns).plot(kind, ax) if X is None else self._apply(draw, X)

    def _view(self, sample: Any = None, columns: Sequence[str | int] | None = None) -> "report.View":
        mixture, variables = self._fitted()
        selection = getattr(self, "selection_", None)
        selection = selection if selection and selection.best.fit is mixture.fit else None  # not after a refit
        return report.ClusterView(mixture, variables, sample, selection, columns=columns, first=0)

    def save(self, path: PathLike) -> None:
        """Write a JSON model file, for `emstep.load` and `emstep predict`."""
        write_files({Path(path): mixture_text(StoredMixture(*self._fitted(), hasattr(self, "feature_names_in_")))})


class Mixture(MixtureEstimator):
    """A mixture of `n_components` distributions from `family`: one of `emstep.families`, or its name.

    `start` gives starting values by name, and `fixed` names those to hold. `tol` is the log-likelihood per row that
    may be left ungained. Each parameter becomes an attribute: `weights_`, `rates_`, `probabilities_` and so on.
    """

    def __init__(
        self,
        family: Family | str = "gaussian",
        n_components: int = 1,
        *,
        start: Mapping[str, Any] | None = None,
        fixed: Iterable[str] = (),
        tol: float | None = None,
        max_iter: int = Settings.max_iter,
        n_init: int | None = None,
        accelerate: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.family = family
        self.n_components = n_components
        self.start = start
        self.fixed = fixed
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.accelerate = accelerate
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return self._fit(
            X, sample_weight, as_family(self.family), self.n_components, start=self.start, fixed=self.fixed
        )

"""What `Mixture` and the classes with scikit-learn's interface share: all that is asked of a fitted mixture."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from emstep.data.dask.workers import is_dask
from emstep.data.dataset import Dataset, check_weights
from emstep.data.frames import as_seed, as_weights, remember_columns
from emstep.data.output import PathLike, write_files
from emstep.data.variables import Variables
from emstep.engine import Settings, StandardErrors
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model_file import StoredMixture, mixture_text
from emstep.mixture.noise import NOISE
from emstep.mixture.sampling_weights import rescaled, sandwich_errors
from emstep.shell.estimator import Estimator
from emstep.shell.estimator_data import by_row, open_rows, weighted_total
from emstep.shell.estimator_roles import SideColumns
from emstep.shell.report.sample import Sample

if TYPE_CHECKING:
    from emstep.shell.report.view import View


def _classes(mixture: FittedMixture, values: Any, n_jobs: int | None) -> Array:
    names = mixture.roles.class_names(mixture.k) + ([NOISE] if mixture.noise else [])
    return np.array(names, object if len(set(map(type, names))) > 1 else None)[mixture.labels(values, n_jobs)]


def row_weights(side: SideColumns, sample_weight: Any, sampling_weights: Any) -> Any:
    if sampling_weights is None:
        return sample_weight
    if sample_weight is not None:
        raise InputError("give sample_weight or sampling_weights, not both")
    return rescaled(np.asarray(sampling_weights, float), side.roles.subject_codes(side))


class MixtureEstimator(DensityMixin, Estimator):
    """What `Mixture` and `GaussianMixture` share.

    `X` is an (n, d) array or data frame, in memory, memory-mapped or on Dask, with NaN for a missing cell. `y` is
    ignored. `sample_weight` is (n,), and says how many times each row counts. A model that was fitted with
    `covariates` or a `sequence` takes them in its other methods too, as keywords or as the same columns of `X`.
    """

    tol: float | None
    max_iter: int
    n_init: int | None
    accelerate: bool
    n_jobs: int | None
    random_state: Any

    @property
    def _means_to_converge(self) -> bool:
        return self.max_iter > 0 and self.tol != 0

    def _settings(self) -> Settings:
        seed = as_seed(self.random_state)
        return Settings(
            max_iter=self.max_iter, accelerate=self.accelerate, n_init=self.n_init, seed=seed, n_jobs=self.n_jobs
        )

    def _adopt(self, mixture: FittedMixture, variables: Variables) -> None:
        self.weights_: Array
        self._set_result(mixture)
        self._set_attributes(mixture.by_name(), variables)
        self.variables_, self.identified_ = variables, mixture.identified
        self._set_roles(mixture)

    def restore(self, stored: StoredMixture) -> Self:
        """Take on a mixture that was read from a model file."""
        remember_columns(self, stored.variables, stored.named)
        self._adopt(stored.mixture, stored.variables)
        return self

    def _fitted(self) -> tuple[FittedMixture, Variables]:
        check_is_fitted(self, "result_")
        return self.result_, self.variables_

    def _apply(self, method: Any, X: Any, **beside: Any) -> Any:
        mixture, variables = self._fitted()
        X = SideColumns.for_model(X, mixture.roles, **beside) if mixture.roles or beside else X
        return by_row(self, variables, partial(method, mixture.portable, n_jobs=self.n_jobs), X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **beside: Any) -> Array:
        """`fit`, and then `predict` for the same rows."""
        self.fit(X, sample_weight=sample_weight, **beside)
        return self.predict(X, **{name: own for name, own in beside.items() if name != "sampling_weights"})

    def predict(self, X: Any, **beside: Any) -> Array:
        """The (n,) likeliest component of each row of the (n, d) `X`: from 0, or its class's name. Noise is -1."""
        return self._apply(_classes if hasattr(self, "classes_") else FittedMixture.labels, X, **beside)

    def predict_proba(self, X: Any, **beside: Any) -> Array:
        """The (n, k) posterior probability of each component at each row of the (n, d) `X`."""
        return self._apply(FittedMixture.probabilities, X, **beside)

    def score_samples(self, X: Any, **beside: Any) -> Array:
        """The (n,) log density of each row of the (n, d) `X`, over its present cells."""
        return self._apply(FittedMixture.log_densities, X, **beside)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **beside: Any) -> float:
        """The mean log density of the rows of `X`, each counted `sample_weight` times. `y` is ignored."""
        total, n_rows = self._total(X, sample_weight, **beside)
        return total / n_rows

    def _total(self, X: Any, sample_weight: Any, **beside: Any) -> tuple[float, float]:
        return weighted_total(self.score_samples(X, **beside), sample_weight)

    def bic(self, X: Any, sample_weight: Any = None, **beside: Any) -> float:
        """The Bayesian information criterion on `X`: parameters x log(rows) - 2 log-likelihood. Lower is better."""
        total, n_rows = self._total(X, sample_weight, **beside)
        return self._n_parameters() * float(np.log(n_rows)) - 2 * total

    def aic(self, X: Any, sample_weight: Any = None, **beside: Any) -> float:
        """Akaike's information criterion on `X`: 2 parameters - 2 log-likelihood. Lower is better."""
        return 2 * self._n_parameters() - 2 * self._total(X, sample_weight, **beside)[0]

    def icl(self, X: Any, sample_weight: Any = None, **beside: Any) -> float:
        """`bic` with a penalty for rows whose component is in doubt, so it favours clusters that lie apart."""
        entropy = weighted_total(self._apply(FittedMixture.entropies, X, **beside), sample_weight)[0]
        return self.bic(X, sample_weight, **beside) + entropy

    def _n_parameters(self) -> int:
        return self._fitted()[0].n_parameters

    def standard_errors(
        self, X: Any, sample_weight: Any = None, *, sampling_weights: Any = None, **beside: Any
    ) -> StandardErrors:
        """Given what `fit` was given. `.errors` maps each parameter's name to an array shaped like its attribute."""
        result = self._errors(X, sample_weight, sampling_weights, **beside)
        return replace(result, errors=result.errors.by_name(self.result_.family.export))

    def _errors(self, X: Any, sample_weight: Any, sampling_weights: Any = None, **beside: Any) -> StandardErrors:
        mixture, variables = self._fitted()
        side = SideColumns.for_model(X, mixture.roles, with_labels=True, **beside)
        weights = row_weights(side, sample_weight, sampling_weights)
        mixture = replace(mixture, roles=mixture.roles.bound(side, None))
        _, _, source, data = open_rows(self, mixture.family, side, weights, mixture.k, variables)
        with variables.placed(source):
            result = mixture.standard_errors(data, n_jobs=self.n_jobs)
            if sampling_weights is not None:
                if is_dask(X):
                    raise InputError("errors under sampling weights need the rows at hand, or memory-mapped")
                result = sandwich_errors(mixture, side.dataset(variables, variables.read(source), weights), result)
        return result

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """(n_samples, d) random rows, and the component of each. Label columns come back as labels."""
        mixture, variables = self._to_sample()
        if n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': it must be 1 or more, not {n_samples}")
        rng = np.random.Generator(np.random.SFC64(as_seed(self.random_state)))  # a fifth quicker than the default
        values, components = mixture.sample(n_samples, rng)
        return variables.decode(values), components

    def _to_sample(self) -> tuple[FittedMixture, Variables]:
        return self._fitted()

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

        def draw(_: FittedMixture, rows: Any, n_jobs: int | None) -> Any:
            values = Dataset.of(rows).in_source_order()
            if (weights := as_weights(sample_weight)) is not None:
                check_weights(weights, len(values))
            return self._view(Sample.of(values, weights), columns, Dataset.of(rows)).plot(kind, ax)

        return self._view(None, columns).plot(kind, ax) if X is None else self._apply(draw, X)

    def _view(self, sample: Any = None, columns: Sequence[str | int] | None = None, data: Any = None) -> "View":
        from emstep.mixture.view import ClusterView

        mixture, variables = self._fitted()
        selection = getattr(self, "selection_", None)
        selection = selection if selection and selection.best.fit is mixture.fit else None  # not after a refit
        return ClusterView(mixture, variables, sample, selection, columns=columns, first=0, data=data)

    def save(self, path: PathLike) -> None:
        """Write a JSON model file, for `emstep.load` and `emstep predict`."""
        write_files({Path(path): mixture_text(StoredMixture(*self._fitted(), hasattr(self, "feature_names_in_")))})

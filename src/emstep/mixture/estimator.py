"""Mixtures of any family as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping, Sequence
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
from emstep.families import Family
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.model_file import StoredMixture, mixture_text
from emstep.mixture.noise import NOISE, Noise
from emstep.mixture.sampling_weights import rescaled, sandwich_errors
from emstep.shell.coefficients import Coefficient, coefficient_table
from emstep.shell.estimator import Estimator, as_family
from emstep.shell.estimator_data import by_row, open_rows, weighted_total
from emstep.shell.estimator_roles import SideColumns
from emstep.shell.report.sample import Sample

if TYPE_CHECKING:
    from emstep.shell.report.view import View


def _means_at(mixture: FittedMixture, values: Any, n_jobs: int | None) -> Array:
    return mixture.family.means_at(mixture.params.components, Dataset.of(values).in_source_order())


def _classes(mixture: FittedMixture, values: Any, n_jobs: int | None) -> Array:
    names = mixture.roles.class_names(mixture.k) + ([NOISE] if mixture.noise else [])
    return np.array(names, object if len(set(map(type, names))) > 1 else None)[mixture.labels(values, n_jobs)]


def _weights(side: SideColumns, sample_weight: Any, sampling_weights: Any) -> Any:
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
        weights = _weights(side, sample_weight, sampling_weights)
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


class Mixture(MixtureEstimator):
    """A mixture of `n_components` distributions from `family`: one of `emstep.families`, or its name.

    Parameters
    ----------
    family : Family or str
        The distribution of each component. docs/clustering.md lists them.
    n_components : int
        The number of components, k.
    predictors : sequence of str or int, optional
        Columns of X on which each component's mean is regressed, giving `coefficients_`. See docs/regression.md.
    noise : bool
        Adds a uniform component for rows that belong to no cluster. Its share is `noise_`, and its label -1.
    start : dict, optional
        Starting values by name, such as `{"weights": [0.5, 0.5]}`, each shaped like its attribute.
    fixed : sequence of str
        The parameters to hold at their starting values.
    tol : float, optional
        The log-likelihood per row that may be left ungained. By default it follows the number of rows.
    max_iter : int
        The most updates.
    n_init : int, optional
        The starts to race. By default a few dozen, and more while they disagree.
    accelerate : bool
        False takes plain EM steps.
    n_jobs : int, optional
        Threads; by default every core. The answer does not depend on it.
    random_state : int, generator or None
        Seeds the starts and `sample`.

    Attributes
    ----------
    weights_ : (k,) array
        Each of the family's parameters is an attribute too, with a row for each component: `rates_`, `means_`, ...
    log_likelihood_, converged_, n_iter_, starts_, identified_
        How the fit went.

    Examples
    --------
    >>> model = Mixture("poisson", 2, random_state=0).fit([[0], [1], [2], [1], [19], [20], [21]])
    >>> model.rates_.ravel().round(1).tolist(), model.predict([[3], [18]]).tolist()
    ([1.0, 20.0], [0, 1])
    """

    def __init__(
        self,
        family: Family | str = "gaussian",
        n_components: int = 1,
        *,
        predictors: Sequence[str | int] | None = None,
        noise: bool = False,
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
        self.predictors = predictors
        self.noise = noise
        self.start = start
        self.fixed = fixed
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.accelerate = accelerate
        self.n_jobs = n_jobs
        self.random_state = random_state

    def coefficient_table(self, X: Any, sample_weight: Any = None, **beside: Any) -> list[Coefficient]:
        """Given what `fit` was given: each coefficient of each component, with its error, 95% interval and p-value."""
        (mixture, variables), errors = self._fitted(), self._errors(X, sample_weight, **beside).errors
        return coefficient_table(*(mixture.lines(own, variables.columns) for own in (mixture.params, errors)), first=0)

    def predict_means(self, X: Any) -> Array:
        """(n, k, responses): each component's regression at the predictors of `X`, whose responses may be missing."""
        if not (means := self._apply(_means_at, X)).shape[2]:
            raise InputError("this model has no predictors")
        return means

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        covariates: Any = None,
        labels: Any = None,
        sequence: Any = None,
        sampling_weights: Any = None,
    ) -> Self:
        """Fit to the (n, d) `X`, whose rows count `sample_weight` times each. `y` is ignored.

        The next three are names of columns of `X`, or arrays or frames with a row for each of its own. The weights are
        a multinomial logit of `covariates`, with coefficients `log_odds_`. `labels` are the rows' known classes, with
        None, NaN or -1 where unknown; there is then a component for each of `classes_`. Rows with the same `sequence`
        belong to one component. `sampling_weights` (n,) are those of a survey. See docs/regression.md.
        """
        side = SideColumns.for_fit(X, covariates, labels, sequence)
        weights, k = _weights(side, sample_weight, sampling_weights), self.n_components
        if side.roles.labels:
            (k,) = side.roles.counts(None if k == 1 else [k])
        if side.roles.covariates and weights is not None:
            check_weights(weights := np.asarray(weights, float), side.n_rows)
        options: Any = {"start": self.start, "fixed": self.fixed, "roles": side.roles.bound(side, weights)}
        family, variables, source, data = open_rows(self, as_family(self.family), side, weights, k)
        with variables.placed(source):
            noise = Noise.of(family, data) if self.noise else None
            fitted = fit_mixture(family, k, data, noise=noise, tol=self.tol, settings=self._settings(), **options)
            self._adopt(fitted, variables)
        self._warn(self._means_to_converge)
        return self

"""scikit-learn's GaussianMixture, on emstep's engine. docs/from-scikit-learn.md lists the differences."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from emstep.data.variables import Variables
from emstep.engine import Settings, Step
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Gaussian
from emstep.families.gaussian import GaussianParams
from emstep.families.parameters import read_probabilities
from emstep.mixture.estimator import MixtureEstimator
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model import MixtureParams


class GaussianMixture(MixtureEstimator):
    """A Gaussian mixture with scikit-learn's interface, which also takes row weights and NaN for missing cells.

    Parameters
    ----------
    n_components : int
        The number of components, k.
    covariance_type : str
        "full", "tied", "diag", "spherical", or one of mclust's 14 codes, such as "VEV".
    tol : float, optional
        The log-likelihood per row that may be left ungained. By default it follows the number of rows.
    reg_covar : float
        Added to each variance. None is needed to keep the covariances from becoming singular.
    max_iter : int
        The most updates.
    n_init : int, optional
        The starts to race. By default a few dozen, and more while they disagree.
    init_params : str
        "mixed" takes starts of several kinds; "kmeans", "k-means++", "random" and "random_from_data" take one.
    weights_init, means_init, precisions_init, covariances_init : array, optional
        Starting values, each shaped like its attribute.
    fixed : sequence of str
        Any of "weights", "means" and "covariances", to hold at their starting values.
    accelerate : bool
        False takes plain EM steps.
    n_jobs : int, optional
        Threads; by default every core. The answer does not depend on it.
    random_state : int, generator or None
        Seeds the starts and `sample`.
    warm_start : bool
        Whether `fit` goes on from the last fit.
    verbose, verbose_interval : int
        If `verbose`, the log-likelihood is printed after every `verbose_interval` updates.

    Attributes
    ----------
    weights_, means_ : (k,) and (k, d) arrays
    covariances_, precisions_, precisions_cholesky_ : array
        (k, d, d) for "full", (d, d) for "tied", (k, d) for "diag" and (k,) for "spherical".
    log_likelihood_, lower_bound_ : float
        In total, and per row.
    converged_, n_iter_, starts_
        How the fit went.

    Examples
    --------
    >>> model = GaussianMixture(2, random_state=0).fit([[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]])
    >>> model.means_.ravel().round(1).tolist()
    [1.0, 11.0]
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float = 0.0,
        max_iter: int = Settings.max_iter,
        n_init: int | None = None,
        init_params: str = "mixed",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        covariances_init: Any = None,
        fixed: Iterable[str] = (),
        accelerate: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.covariances_init = covariances_init
        self.fixed = fixed
        self.accelerate = accelerate
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the (n, d) `X`, whose rows count `sample_weight` times each. `y` is ignored."""
        family = Gaussian(self.covariance_type, ridge=self.reg_covar)
        options = {"start": self._start(family), "fixed": self.fixed, "start_kind": self.init_params}
        return self._fit(X, sample_weight, family, self.n_components, **options)

    def _start(self, family: Gaussian) -> dict[str, Any]:
        if self.warm_start and hasattr(self, "converged_"):
            return {"weights": self.weights_, "means": self.means_, "covariances": self.covariances_}
        start = {"weights": self.weights_init, "means": self.means_init, "covariances": self.covariances_init}
        if self.precisions_init is not None:
            if self.covariances_init is not None:
                raise InputError("give precisions_init or covariances_init, not both")
            start["covariances"] = _inverse(np.asarray(self.precisions_init, float), family)
        return {name: value for name, value in start.items() if value is not None}

    def _settings(self) -> Settings:
        def show(step: Step) -> None:
            if step.iteration % self.verbose_interval == 0:
                print(f"  Iteration {step.iteration}\t log-likelihood {step.log_likelihood:.5f}")

        return replace(super()._settings(), callback=show if self.verbose else None)

    def _adopt(self, mixture: FittedMixture, variables: Variables) -> None:
        super()._adopt(mixture, variables)
        family: Any = mixture.family
        self.means_: Array
        self.covariances_: Array
        shapes = family.prepare(mixture.params.components)
        if family.form.diagonal:
            precisions, roots = shapes.precisions, np.sqrt(shapes.precisions)
        else:
            roots = np.ascontiguousarray(shapes.whiteners.transpose(0, 2, 1))
            precisions = roots @ shapes.whiteners
        self.precisions_, self.precisions_cholesky_ = family.compact(precisions), family.compact(roots)
        self.lower_bound_ = mixture.log_likelihood / mixture.n_rows
        if mixture.fit is not None:
            self.lower_bounds_ = (mixture.fit.trace[:-1] / mixture.n_rows).tolist()

    def _fitted(self) -> tuple[FittedMixture, Variables]:
        """From the attributes as they stand, because scikit-learn's users set and reorder them by hand."""
        if hasattr(self, "result_") and self._is_as_fitted():
            return self.result_, self.variables_
        check_is_fitted(self, ["weights_", "means_"])
        family, (k, d) = Gaussian(self.covariance_type, ridge=self.reg_covar), np.shape(self.means_)
        family.n_columns = d
        if hasattr(self, "covariances_"):
            covariances = self.covariances_
        else:
            roots = np.asarray(self.precisions_cholesky_, float)
            covariances = _inverse(roots**2 if family.requested.diagonal else roots @ roots.swapaxes(-1, -2), family)
        components = GaussianParams(family.read("means", self.means_, k), family.read("covariances", covariances, k))
        params = MixtureParams(read_probabilities("weights", self.weights_, (k,)), components)
        if hasattr(self, "result_"):
            known, variables = self.result_, self.variables_
        else:
            known, variables = (
                FittedMixture(family, params, 0.0, False, 1.0),
                Variables([f"V{j + 1}" for j in range(d)]),
            )
        n_parameters = family.n_parameters(k, known.fixed) + (0 if "weights" in known.fixed else k - 1)
        return replace(known, family=family, params=params, n_parameters=n_parameters), variables

    def _is_as_fitted(self) -> bool:
        family = self.result_.family
        fitted = self.result_.by_name()
        same = (_identical(getattr(self, f"{name}_", None), value) for name, value in fitted.items())
        return all(same) and family.options()["covariance"] == self.covariance_type


def _identical(first: Any, second: Array) -> bool:
    return np.shape(first) == second.shape and np.asarray(first).tobytes() == second.tobytes()


def _inverse(precisions: Array, family: Gaussian) -> Array:
    if not family.requested.diagonal and precisions.ndim > 1:
        return np.linalg.inv(precisions)
    if not (precisions > 0).all():
        raise InputError("precisions must be positive")
    return 1 / precisions

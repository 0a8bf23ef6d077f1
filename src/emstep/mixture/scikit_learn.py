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
from emstep.families.family import read_probabilities
from emstep.families.gaussian import GaussianParams
from emstep.mixture.estimator import MixtureEstimator
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model import MixtureParams


class GaussianMixture(MixtureEstimator):
    """A Gaussian mixture with scikit-learn's interface, which also takes row weights and NaN for missing cells.

    `covariance_type` is full, tied, diag, spherical or one of mclust's 14 codes. `n_init=None` races a few dozen
    starts. `tol` bounds the projected remaining gain per row. `fixed` names any of "weights", "means" and
    "covariances" to hold at their `*_init` values.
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
        family = mixture.family
        assert isinstance(family, Gaussian)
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
            return replace(self.result_, family=family, params=params), self.variables_
        return FittedMixture(family, params, 0.0, False, 1.0), Variables([f"V{j + 1}" for j in range(d)])

    def _is_as_fitted(self) -> bool:
        family = self.result_.family
        fitted = self.result_.params.by_name(family.export)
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

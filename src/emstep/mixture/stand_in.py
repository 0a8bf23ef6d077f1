"""What the two classes that stand in for `sklearn.mixture`'s share. docs/from-scikit-learn.md lists the differences."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from emstep.data.variables import Variables
from emstep.engine import Fit, Settings, Step
from emstep.engine.values import Array
from emstep.errors import BadData, InputError
from emstep.families import Gaussian
from emstep.families.gaussian import GaussianParams
from emstep.mixture.estimator_base import MixtureEstimator
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model import MixtureParams, count_parameters
from emstep.shell.hooks import refuse_overrides

HOOKS = frozenset(
    """_compute_lower_bound _e_step _estimate_log_prob _estimate_log_prob_resp _estimate_log_weights _estimate_means
    _estimate_precisions _estimate_weighted_log_prob _estimate_weights _estimate_wishart_diag _estimate_wishart_full
    _estimate_wishart_spherical _estimate_wishart_tied _initialize _initialize_parameters _m_step""".split()  # noqa: SIM905
)


class StandIn(MixtureEstimator):
    """The model is whatever its attributes say, because scikit-learn's users set and reorder them by hand."""

    DEFINING: ClassVar[tuple[str, ...]] = (
        "covariance_type",
        "weights_",
        "means_",
        "covariances_",
        "precisions_cholesky_",
    )
    UNCONVERGED = (
        "Best performing initialization did not converge. Try different init parameters, or increase max_iter, tol, "
        "or check for degenerate data."
    )
    n_components: int
    covariance_type: str
    reg_covar: float
    verbose: int
    verbose_interval: int
    means_: Array
    covariances_: Array

    def _check_before_fit(self, X: Any, sample_weight: Any) -> None:
        refuse_overrides(self, HOOKS, "scikit-learn")
        if self.verbose and not self.verbose_interval >= 1:
            raise InputError(f"verbose_interval must be 1 or more, not {self.verbose_interval!r}")
        n_rows, k = len(X) if isinstance(X, np.ndarray) and X.ndim == 2 else 0, self.n_components
        if sample_weight is None and isinstance(k, Integral) and 0 < n_rows < int(k):
            raise BadData(
                f"Expected n_samples >= n_components, but there are fewer rows ({n_rows}) than components ({k})"
            )

    def _settings(self) -> Settings:
        def show(step: Step) -> None:
            if step.iteration % self.verbose_interval == 0:
                print(f"  Iteration {step.iteration}\t objective {step.objective:.5f}")

        return replace(super()._settings(), callback=show if self.verbose else None)

    def _best(self, fit: Callable[[Settings], FittedMixture]) -> FittedMixture:
        """scikit-learn's users ask for several starts to get a better fit, so that is never worse than the default."""
        settings = self._settings()
        if (settings.n_init or 1) == 1:
            return fit(settings)
        usual = fit(replace(settings, n_init=None))
        if not 1 < _history(usual).starts.tried < (settings.n_init or 1):
            return usual
        return max(usual, fit(settings), key=lambda own: (own.usable, _history(own).objective))

    def _adopt(self, mixture: FittedMixture, variables: Variables) -> None:
        super()._adopt(mixture, variables)
        family: Any = mixture.family
        shapes = family.prepare(mixture.params.components)
        if family.form.diagonal:
            precisions, roots = shapes.precisions, np.sqrt(shapes.precisions)
        else:
            roots = np.ascontiguousarray(shapes.whiteners.transpose(0, 2, 1))
            precisions = roots @ shapes.whiteners
        self.precisions_, self.precisions_cholesky_ = family.compact(precisions), family.compact(roots)
        self._adopt_own(mixture)
        self._as_fitted = {name: deepcopy(getattr(self, name)) for name in self.DEFINING}

    def _adopt_own(self, mixture: FittedMixture) -> None:
        raise NotImplementedError

    def _changed(self) -> set[str]:
        fitted = getattr(self, "_as_fitted", {})
        return {name for name in self.DEFINING if not _identical(getattr(self, name, None), fitted.get(name))}

    def _family(self) -> Gaussian:
        return Gaussian(self.covariance_type, ridge=self.reg_covar)

    def _factors(self) -> Array:
        """What each component's density is multiplied by. They need not sum to 1."""
        return np.asarray(self.weights_, float)

    def _covariances(self) -> Any:
        """scikit-learn scores by `precisions_cholesky_` alone, so that comes first if both were set."""
        if "precisions_cholesky_" not in self._changed() or not hasattr(self, "precisions_cholesky_"):
            return self.covariances_
        family, roots = self._family(), np.asarray(self.precisions_cholesky_, float)
        return inverse(roots**2 if family.requested.diagonal else roots @ roots.swapaxes(-1, -2), family)

    def _fitted(self) -> tuple[FittedMixture, Variables]:
        refuse_overrides(self, HOOKS, "scikit-learn")
        if hasattr(self, "result_") and not self._changed():
            return self.result_, self.variables_
        check_is_fitted(self, ["weights_", "means_"])
        (k, d), factors = np.shape(self.means_), self._factors()
        if factors.shape != (k,) or not (factors.min() >= 0 and 0 < factors.sum() < np.inf):
            raise InputError(f"weights_ must be {k} numbers, none negative and not all zero")
        family = self._family().with_columns(d)
        means, covariances = family.read("means", self.means_, k), family.read("covariances", self._covariances(), k)
        params = MixtureParams(factors / factors.sum(), GaussianParams(means, covariances))
        known = getattr(self, "result_", None) or FittedMixture(family, params, 0.0, False, 1.0)
        variables = getattr(self, "variables_", None) or Variables([f"V{j + 1}" for j in range(d)])
        n_parameters = count_parameters(family, k, known.fixed)
        return replace(known, family=family, params=params, n_parameters=n_parameters), variables

    def score_samples(self, X: Any, **beside: Any) -> Array:
        """The (n,) log density of each row of the (n, d) `X`, over its present cells."""
        densities, excess = super().score_samples(X, **beside), float(np.log(self._factors().sum()))
        return densities + excess if abs(excess) > 1e-14 else densities

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags


def _history(mixture: FittedMixture) -> Fit:
    assert mixture.fit is not None
    return mixture.fit


def _identical(first: Any, second: Any) -> bool:
    if not isinstance(second, (np.ndarray, tuple)):
        return first is second if second is None else bool(first == second)
    return np.shape(first) == np.shape(second) and np.asarray(first).tobytes() == np.asarray(second).tobytes()


def inverse(precisions: Array, family: Gaussian) -> Array:
    """Covariances in the same compact shape."""
    if not family.requested.diagonal and precisions.ndim > 1:
        try:
            return np.linalg.inv(precisions)
        except np.linalg.LinAlgError as error:
            raise InputError(f"precisions must be square and positive definite: {error}") from error
    if not (precisions > 0).all():
        raise InputError("precisions must be positive")
    return 1 / precisions

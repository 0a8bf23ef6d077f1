"""What every estimator shares: its attributes and warnings after a fit, and how it shows itself in a notebook."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from emstep.data.variables import Variables
from emstep.families import Family
from emstep.families.catalogue import family_named

if TYPE_CHECKING:
    from emstep.shell.report.view import View


class FitWarning(UserWarning):
    """The fit is degenerate, or the data do not identify it."""


class Estimator(BaseEstimator):
    UNCONVERGED = "No convergence in {n_iter} updates; allow more."

    def _take(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name not in ("self", "__class__")})

    def _set_result(self, result: Any) -> None:
        """`result` is a fitted mixture or HMM."""
        self.result_, self.log_likelihood_, self.converged_ = result, result.log_likelihood, result.converged
        if result.fit is not None:
            self.n_iter_, self.starts_ = result.fit.n_iter, result.fit.starts

    def _set_attributes(self, by_name: Mapping[str, Any], variables: Variables) -> None:
        for name, value in by_name.items():
            setattr(self, name.replace(".", "_").replace("-", "_") + "_", deepcopy(value))
        if labels := variables.labels:
            self.categories_ = [labels[column] for column in variables.columns if column in labels]

    def _set_roles(self, result: Any) -> None:
        self.__dict__.pop("classes_", None)
        if result.roles.labels:
            names = result.roles.class_names(result.k)
            self.classes_ = np.array(names, object if len(set(map(type, names))) > 1 else None)
        if result.roles.design:
            self.covariate_terms_ = list(result.roles.design.terms)

    def _warn(self, meant_to_converge: bool, stacklevel: int = 3) -> None:
        for note in self.result_.notes:
            warnings.warn(note, FitWarning, stacklevel=stacklevel)
        if meant_to_converge and not self.converged_:
            message = self.UNCONVERGED.format(n_iter=self.n_iter_)
            warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)

    def _view(self) -> "View":
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """scikit-learn's diagram is kept for an estimator that is not yet fitted."""
        if hasattr(self, "result_"):
            return {"text/plain": repr(self), "text/html": self._view().html()}
        return super()._repr_mimebundle_(**options)

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def as_family(family: Family | str) -> Family:
    return family if isinstance(family, Family) else family_named(family)()

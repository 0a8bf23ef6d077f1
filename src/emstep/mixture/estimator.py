"""Mixtures of any family as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from emstep.data.dataset import Dataset, check_weights
from emstep.engine import Settings
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family
from emstep.mixture.estimator_base import MixtureEstimator, row_weights
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.noise import Noise
from emstep.shell.coefficients import Coefficient, coefficient_table
from emstep.shell.estimator import as_family
from emstep.shell.estimator_data import open_rows
from emstep.shell.estimator_roles import SideColumns


def _means_at(mixture: FittedMixture, values: Any, n_jobs: int | None) -> Array:
    return mixture.family.means_at(mixture.params.components, Dataset.of(values).in_source_order())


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
        weights, k = row_weights(side, sample_weight, sampling_weights), self.n_components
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

"""scikit-learn's GaussianMixture, on emstep's engine. docs/from-scikit-learn.md lists the differences."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.mixture import GaussianMixture as Peer

from emstep.engine import Settings
from emstep.errors import InputError
from emstep.families.parameters import read_probabilities
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.stand_in import StandIn, inverse
from emstep.shell.estimator_data import open_rows


class GaussianMixture(StandIn, Peer):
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
        The fewest starts to race; 1 is a single one. By default, more are added while they disagree.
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
        self._check_before_fit(X, sample_weight)
        family, variables, source, data = open_rows(self, self._family(), X, sample_weight, self.n_components)
        start = self._start(data.response.shape[1])
        options: Any = {"start": start, "fixed": self.fixed, "start_kind": self.init_params, "tol": self.tol}
        with variables.placed(source):
            fitted = self._best(
                lambda settings: fit_mixture(family, self.n_components, data, settings=settings, **options)
            )
        self._adopt(fitted, variables)
        self._warn(self._means_to_converge)
        return self

    def _start(self, n_columns: int) -> dict[str, Any]:
        if self.warm_start and hasattr(self, "converged_"):
            return {
                "weights": self._fitted()[0].params.weights,
                "means": self.means_,
                "covariances": self._covariances(),
            }
        start = {"weights": self.weights_init, "means": self.means_init, "covariances": self.covariances_init}
        if self.precisions_init is not None and self.covariances_init is not None:
            raise InputError("give precisions_init or covariances_init, not both")
        try:
            family, k = self._family().with_columns(n_columns), self.n_components
            if self.precisions_init is not None:
                start["covariances"] = inverse(np.asarray(self.precisions_init, float), family)
            start = {name: value for name, value in start.items() if value is not None}
            for name in start.keys() - {"weights"}:
                family.read(name, start[name], k)
            if "weights" in start:
                read_probabilities("weights", start["weights"], (k,))
        except InputError as error:
            self._refuse_as_peer(n_columns, error)
            raise
        return start

    def _refuse_as_peer(self, n_columns: int, own: InputError) -> None:
        """Starting values that scikit-learn refuses get its message as well, which programs may look for."""
        if self.covariance_type in ("full", "tied", "diag", "spherical") and self.covariances_init is None:
            given = {name: getattr(self, name) for name in ("weights_init", "means_init", "precisions_init")}
            other = Peer(
                self.n_components, covariance_type=self.covariance_type, max_iter=0, init_params="random", **given
            )
            try:
                other.fit(np.eye(self.n_components + 1, n_columns))
            except ValueError as error:
                raise InputError(f"{own}. {error}") from None

    def _adopt_own(self, mixture: FittedMixture) -> None:
        self.lower_bound_ = mixture.log_likelihood / mixture.n_rows
        if mixture.fit is not None:
            self.lower_bounds_ = (mixture.fit.trace[:-1] / mixture.n_rows).tolist()

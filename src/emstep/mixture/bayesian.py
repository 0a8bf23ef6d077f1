"""scikit-learn's BayesianGaussianMixture, on emstep's engine."""

from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.mixture import BayesianGaussianMixture as Peer

from emstep.data.dataset import Dataset
from emstep.data.output import PathLike, write_files
from emstep.data.variables import Variables
from emstep.engine import Settings, StandardErrors
from emstep.engine.values import Array
from emstep.errors import InputError, InvalidParameters
from emstep.families import Gaussian
from emstep.families.parameters import read_array
from emstep.latent.fitting import fit_model
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model import MixtureParams
from emstep.mixture.model_file import StoredMixture, mixture_text
from emstep.mixture.rows import usable_rows
from emstep.mixture.stand_in import StandIn
from emstep.mixture.variational import VariationalMixture, VariationalPrior
from emstep.shell.estimator_data import open_rows

PRIORS = ("weight_concentration", "mean_precision", "mean", "degrees_of_freedom", "covariance")
WEIGHT_PRIORS = ("dirichlet_process", "dirichlet_distribution")
FORMS = ("full", "tied", "diag", "spherical")
NO_FLOOR = 1e-300  # as a minimum variance, in place of the data's rounding step: the prior is this model's floor


class BayesianGaussianMixture(StandIn, Peer):
    """A Gaussian mixture by variational Bayes, which empties the components that it does not need.

    It has scikit-learn's interface, and also takes row weights and NaN for missing cells.

    Parameters
    ----------
    n_components : int
        The most components, k.
    covariance_type : str
        "full", "tied", "diag" or "spherical".
    tol : float, optional
        The total lower bound that may be left ungained. By default it follows the number of rows.
    weight_concentration_prior_type : str
        "dirichlet_process" or "dirichlet_distribution".
    weight_concentration_prior : float, optional
        Higher keeps more components in use. By default 1 / k.
    mean_prior, mean_precision_prior : (d,) array and float, optional
        Where the means are expected, and how many rows that is worth. By default the data's mean, and 1.
    covariance_prior, degrees_of_freedom_prior : array and float, optional
        The Wishart prior: (d, d), (d,) for "diag" or a number for "spherical". By default the data's covariance, and d.
    reg_covar, max_iter, n_init, init_params, accelerate, n_jobs, random_state, warm_start, verbose, verbose_interval
        As for `GaussianMixture`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : array
        Shaped as for `GaussianMixture`.
    weight_concentration_, mean_precision_, degrees_of_freedom_ : (k,) arrays
        The rest of the posterior. The first is a pair for a Dirichlet process, and the last a number for "tied".
    lower_bound_ : float
        On the log evidence, in total, without the constants that scikit-learn leaves out.

    Examples
    --------
    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(np.repeat([0, 10], 200))[:, None]
    >>> BayesianGaussianMixture(n_components=5, random_state=0).fit(rows).weights_.round(1).tolist()
    [0.5, 0.5, 0.0, 0.0, 0.0]
    """

    DEFINING = (*StandIn.DEFINING, "weight_concentration_", "mean_precision_", "degrees_of_freedom_")

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float = 0.0,
        max_iter: int = Settings.max_iter,
        n_init: int | None = None,
        init_params: str = "mixed",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        accelerate: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self._take(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the (n, d) `X`, whose rows count `sample_weight` times each. `y` is ignored."""
        self._check_before_fit(X, sample_weight)
        if self.covariance_type not in FORMS or self.weight_concentration_prior_type not in WEIGHT_PRIORS:
            raise InputError(
                f"covariance_type must be in {FORMS}, and weight_concentration_prior_type in {WEIGHT_PRIORS}"
            )
        if not 0 <= self.reg_covar < inf:
            raise InputError(f"reg_covar must be zero or more, not {self.reg_covar!r}")
        k, is_warm = self.n_components, self.warm_start and hasattr(self, "converged_")
        start = MixtureParams(self._counts(), self._fitted()[0].params.components) if is_warm else None
        family, variables, source, data = open_rows(self, self._family(), X, sample_weight, k)
        with variables.placed(source):
            data = usable_rows(family, data, k)
            family = family.bind(data.response, data.weights)
            if start and start.components.means.shape != (k, family.n_columns):
                raise InputError("warm_start needs the same n_components and columns as the last fit")
            self._set_priors(data)
            model = VariationalMixture(family, k, data.total_weight, self._prior(), self.reg_covar, self.init_params)
            rows, tol = model.encode(data), None if self.tol is None else self.tol / model.n_rows
            fitted = self._best(lambda own: FittedMixture.of(model, fit_model(model, rows, len(data), tol, own, start)))
        assert fitted.fit is not None
        self._set_posterior(fitted.params.weights)
        self.lower_bound_, self.lower_bounds_ = fitted.fit.objective, fitted.fit.objectives[1:].tolist()
        factors = self._factors()
        self._adopt(replace(fitted, params=fitted.params._replace(weights=factors / factors.sum())), variables)
        self._warn(self._means_to_converge)
        return self

    def _family(self) -> Gaussian:
        return Gaussian(self.covariance_type, min_variance=NO_FLOOR)

    def _set_priors(self, data: Dataset) -> None:
        d, form = data.response.shape[1], self.covariance_type
        mean, covariance = _moments(data, form)
        defaults: tuple[Any, ...] = 1 / self.n_components, 1.0, mean, float(d), covariance
        for name, default in zip(PRIORS, defaults, strict=True):
            given = getattr(self, f"{name}_prior")
            shape = np.shape(default)
            value = default if given is None else read_array(f"{name}_prior", given, shape).reshape(shape)
            if name not in ("mean", "covariance") and not value > (least := d - 1 if name.startswith("degrees") else 0):
                raise InputError(f"The parameter '{name}_prior' should be greater than {least}, but got {value:.3f}.")
            setattr(self, f"{name}_prior_", value if np.ndim(value) else float(value))
        if self.covariance_prior is not None:
            family = self._family().with_columns(d)
            try:
                family.read("covariances", np.reshape(self.covariance_prior_, family.compact_shape(1)), 1)
            except InputError as error:
                raise InvalidParameters(f"covariance_prior cannot be used: {error}") from None

    def _prior(self) -> VariationalPrior:
        concentration, precision, mean, degrees, covariance = (getattr(self, f"{name}_prior_") for name in PRIORS)
        if np.ndim(covariance) < 2 or len(mean) == 1:
            covariance = np.broadcast_to(np.ravel(covariance), len(mean))
        is_process = self.weight_concentration_prior_type == WEIGHT_PRIORS[0]
        return VariationalPrior(is_process, concentration, mean, precision, degrees, covariance)

    def _set_posterior(self, counts: Array) -> None:
        prior, tied = self._prior(), self.covariance_type == "tied"
        self.weight_concentration_, self.mean_precision_ = prior.concentrations(counts), prior.mean_precision + counts
        self.degrees_of_freedom_ = prior.degrees(counts, tied)[0 if tied else slice(None)]

    def _counts(self) -> Array:
        return np.maximum(np.asarray(self.mean_precision_, float) - self.mean_precision_prior_, 0)

    def _factors(self) -> Array:
        """As in scikit-learn, rows are scored by the expected log densities."""
        return np.exp(self._prior().terms(self._counts()[None], self.covariance_type == "tied")[0][0])

    def _adopt_own(self, mixture: FittedMixture) -> None:
        self.weights_ = self._prior().weights(self._counts())

    def _to_sample(self) -> tuple[FittedMixture, Variables]:
        """Rows are drawn with the weights' posterior means, not with the factors that score them."""
        mixture, variables = self._fitted()
        params = mixture.params._replace(weights=self.weights_ / np.sum(self.weights_))
        return replace(mixture, params=params), variables

    def standard_errors(self, X: Any, sample_weight: Any = None, **beside: Any) -> StandardErrors:
        """Not offered: the attributes describe the posterior."""
        raise NotImplementedError(
            "a variational fit is not a maximum of the likelihood; use GaussianMixture for errors"
        )

    def save(self, path: PathLike) -> None:
        """Write a JSON model file, for `emstep.load` and `emstep predict`."""
        stored = StoredMixture(*self._fitted(), hasattr(self, "feature_names_in_"))
        fields = {f"{name}_prior": getattr(self, f"{name}_prior_") for name in PRIORS}
        fields |= {"weight_prior": self.weight_concentration_prior_type, "reg_covar": self.reg_covar}
        fields |= {"counts": self._counts(), "lower_bound": self.lower_bound_}
        write_files({Path(path): mixture_text(stored, variational=fields)})


def load_bayesian(stored: StoredMixture, fields: dict[str, Any]) -> BayesianGaussianMixture:
    k, family = stored.mixture.k, stored.mixture.family
    model = BayesianGaussianMixture(
        n_components=k,
        covariance_type=family.options()["covariance"],
        reg_covar=float(fields["reg_covar"]),
        weight_concentration_prior_type=WEIGHT_PRIORS[WEIGHT_PRIORS.index(fields["weight_prior"])],
        **{f"{name}_prior": fields[f"{name}_prior"] for name in PRIORS},
    )
    for name in PRIORS:
        setattr(model, f"{name}_prior_", np.array(fields[f"{name}_prior"], float)[()])
    model._set_posterior(read_array("counts", fields["counts"], (k,), 0))
    model.lower_bound_ = float(fields["lower_bound"])
    return model.restore(stored)


def _moments(data: Dataset, form: str) -> tuple[Array, Any]:
    """The rows' mean, and their unbiased covariance in the shape of `form`. A missing cell counts as at the mean."""
    values = np.asarray(data.response, float)
    weights = np.ones(len(values)) if data.weights is None else data.weights
    present = ~np.isnan(values)
    totals = weights @ present
    mean = weights @ np.where(present, values, 0) / totals
    scaled = np.where(present, values - mean, 0) * np.sqrt(
        weights[:, None] / np.where(totals > 1.5, totals - 1, totals)
    )
    if form in ("full", "tied"):
        return mean, scaled.T @ scaled
    variances = np.square(scaled).sum(0)
    return mean, variances if form == "diag" else variances.mean()

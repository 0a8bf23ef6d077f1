"""hmmlearn's classes for real numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family, Gaussian
from emstep.families.catalogue import family_from
from emstep.families.gaussian import full_matrices
from emstep.families.gaussian_mixtures import GaussianMixtures, MixedPrior
from emstep.families.priors import NormalWishart, Prior
from emstep.hmm.hmmlearn.base import N_ITER, HmmlearnBase
from emstep.hmm.series import Series

COVARIANCE_TYPES = ("spherical", "diag", "full", "tied")


class NormalBase(HmmlearnBase):
    LETTERS = HmmlearnBase.LETTERS | {"m": ("means_", "means"), "c": ("covars_", "covariances")}
    covariance_type: str
    means_weight: Any
    means_: Any

    def _normal_options(self) -> dict[str, Any]:
        if self.covariance_type not in COVARIANCE_TYPES:
            raise InputError(f"covariance_type must be one of {', '.join(COVARIANCE_TYPES)}")
        return {"covariance": self.covariance_type}

    def _options_of(self, family: Family) -> dict[str, Any]:
        options = family.options()
        own = {"covariance_type": options["covariance"]}
        return own | ({"n_mix": options["n_mix"]} if "n_mix" in options else {})

    def _normal_prior(self, means: Array, weights: Array, scatter: Array, degrees: Array, in_turn: bool) -> Prior:
        """For components that may share one covariance, and so one `scatter` and its `degrees`."""
        if not (weights.any() or scatter.any() or degrees.any() or in_turn):
            return Prior()
        if scatter.ndim == 3:
            scatter = (scatter + scatter.transpose(0, 2, 1)) / 2
            scatter = scatter[:, 0] if means.shape[1] == 1 else scatter
        sharers = len(means) if self.covariance_type == "tied" else 1
        return NormalWishart(means, weights, scatter / sharers, degrees / sharers, in_turn)


class GaussianHMM(NormalBase):
    """States that emit from normal distributions. NaN is a missing cell.

    Besides `startprob_` (k,) and `transmat_` (k, k), it has `means_` (k, d) and `covars_`, whose letters are m and c.
    `covars_` is read as (k, d, d), and set in the shape given under `covariance_type`.

    Args:
        covariance_type: "spherical" (k,), "diag" (k, d), "full" (k, d, d) or "tied" (d, d).
        min_covar: Ignored. hmmlearn adds it to its starting variances only, and emstep's starts need nothing added.
        means_prior, means_weight: The centre of a normal prior on the means, (k, d), and how many rows it is worth.
        covars_prior, covars_weight: The scale and degrees of freedom of an inverse-Wishart prior on the covariances.
        {shared arguments}

    >>> X = [[0.1], [-0.3], [0.2], [0.0], [5.2], [4.6], [5.3], [4.9]]
    >>> GaussianHMM(2, random_state=0).fit(X).predict(X).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float = 0.0,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0,
        means_weight: Any = 0,
        covars_prior: Any = 0,
        covars_weight: Any = 1,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        fixed: Iterable[str] = (),
        n_init: int | None = None,
        accelerate: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    @property
    def covars_(self) -> Array:
        covariances = np.asarray(self._covars_)
        if self.covariance_type == "full":
            return covariances
        d = covariances.shape[-1] if self.covariance_type != "spherical" else self._n_columns()
        family = family_from({"name": Gaussian.name, **self._normal_options()}, d)
        return full_matrices(family.read("covariances", covariances, self.n_components))

    @covars_.setter
    def covars_(self, covariances: Any) -> None:
        """Full matrices are taken too, if they are of the type, so that one model's `covars_` can start another."""
        given = np.array(covariances, float)
        if given.ndim == 3 and self.covariance_type != "full":
            variances = given.diagonal(0, 1, 2)
            compact = given[0] if self.covariance_type == "tied" else variances
            if not np.allclose(given, compact if self.covariance_type == "tied" else full_matrices(variances), atol=0):
                raise InputError(f"these covars_ are not {self.covariance_type}")
            given = compact.copy()
        if given.ndim == 2 and self.covariance_type == "spherical" and (given == given[:, :1]).all():
            given = given[:, 0]
        self._covars_ = given

    def _get(self, attribute: str) -> Any:
        return super()._get("_covars_" if attribute == "covars_" else attribute)

    def _family(self, series: Series | None) -> Family:
        return Gaussian(**self._normal_options())

    def _n_columns(self) -> int:
        return max(1, np.size(self.means_) // self.n_components)

    def _prior(self, family: Any, n_columns: int) -> Prior:
        k, d, diagonal = self.n_components, n_columns, self.covariance_type in ("spherical", "diag")
        degrees = np.maximum(self._spread("covars_weight", (k,)) - (1 if diagonal else d), 0)
        scatter = self._spread("covars_prior", (k, d), 0) if diagonal else self._spread("covars_prior", (k, d, d))
        weights = self._spread("means_weight", (k, 1) if np.ndim(self.means_weight) == 2 else (k,), 0).ravel()
        return self._normal_prior(self._spread("means_prior", (k, d)), weights, scatter, degrees, in_turn=False)


class GMMHMM(NormalBase):
    """States that each emit from a mixture of `n_mix` normal distributions.

    Besides `startprob_` (k,) and `transmat_` (k, k), it has `weights_` (k, m), `means_` (k, m, d) and `covars_`, whose
    letters are w, m and c.

    Args:
        n_mix: The number of normals in each state, m.
        covariance_type: "spherical" (k, m), "diag" (k, m, d), "full" (k, m, d, d) or "tied" (k, d, d).
        min_covar: Ignored. hmmlearn adds it to its starting variances only, and emstep's starts need nothing added.
        weights_prior: Dirichlet concentrations of 1 or more: a number, or (k, m).
        means_prior, means_weight: The centre of a normal prior on the means, (k, m, d), and how many rows it is worth.
        covars_prior, covars_weight: An inverse-Wishart or inverse-gamma prior, as in hmmlearn. None is no prior.
        {shared arguments}

    >>> X = [[-5.1], [4.8], [-4.7], [5.2], [-5.2], [5.0]]
    >>> GMMHMM(1, n_mix=2, random_state=0).fit(X).means_.round().tolist()
    [[[-5.0], [5.0]]]
    """

    LETTERS = NormalBase.LETTERS | {"w": ("weights_", "weights")}
    n_mix: int
    covars_prior: Any
    covars_weight: Any

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float = 0.0,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        weights_prior: Any = 1.0,
        means_prior: Any = 0.0,
        means_weight: Any = 0.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Any = None,
        n_iter: int = N_ITER,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
        *,
        fixed: Iterable[str] = (),
        n_init: int | None = None,
        accelerate: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def _family(self, series: Series | None) -> Family:
        return GaussianMixtures(self.n_mix, **self._normal_options())

    def _n_columns(self) -> int:
        return max(1, np.size(self.means_) // (self.n_components * self.n_mix))

    def _prior(self, family: Any, n_columns: int) -> Prior:
        parts, d = (self.n_components, self.n_mix), n_columns
        means, weights = self._spread("means_prior", (*parts, d)), self._spread("means_weight", parts, 0)
        by_state = zip(means, weights, *self._scatter_and_degrees(d), strict=True)
        # Plain steps are hmmlearn's. The same maximum comes sooner if the covariances are about the new means.
        normals = [self._normal_prior(*own, in_turn=not self.accelerate) for own in by_state]
        return MixedPrior(self._pseudocounts("weights_prior", parts), normals)

    def _scatter_and_degrees(self, d: int) -> tuple[Array, Array]:
        """From the inverse-Wishart or inverse-gamma priors. Each is zero where its argument is None."""
        k, m, kind = self.n_components, self.n_mix, self.covariance_type

        def read(name: str, shape: tuple[int, ...], offset: float = 0.0) -> Array:
            return np.zeros(shape) if getattr(self, name) is None else self._spread(name, shape) + offset

        if kind == "full":
            scatter, degrees = read("covars_prior", (k, m, d, d)), read("covars_weight", (k, m), d + 2)
        elif kind == "tied":
            scatter = read("covars_prior", (k, d, d))[:, None].repeat(m, 1)
            degrees = read("covars_weight", (k,), m + d + 1)[:, None].repeat(m, 1)
        elif kind == "spherical":
            scatter = (2 / d * read("covars_weight", (k, m)))[:, :, None].repeat(d, 2)
            degrees = 2 / d * read("covars_prior", (k, m), 1 + d / 2)
        else:
            scatter, by_column = 2 * read("covars_weight", (k, m, d)), 2 * read("covars_prior", (k, m, d), 1.5)
            if (by_column != (degrees := by_column[:, :, 0])[:, :, None]).any():
                raise InputError("covars_prior must be the same for all the columns of a diagonal covariance")
        if degrees.min() < 0 or (scatter.ndim == 3 and scatter.min() < 0):
            raise InputError("covars_prior and covars_weight are so low that a variance could turn negative")
        return scatter, degrees

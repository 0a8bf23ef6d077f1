"""A mixture's model file back into the estimator that wrote it."""

from typing import Any

from emstep.mixture.bayesian import load_bayesian
from emstep.mixture.estimator import Mixture
from emstep.mixture.estimator_base import MixtureEstimator
from emstep.mixture.model_file import StoredMixture, mixture_from
from emstep.mixture.scikit_learn import GaussianMixture


def load_mixture(document: dict[str, Any]) -> MixtureEstimator:
    if "variational" in document:
        return load_bayesian(mixture_from(document), document["variational"])
    return mixture_estimator(mixture_from(document))


def mixture_estimator(stored: StoredMixture) -> MixtureEstimator:
    family: Any = stored.mixture.family
    k, noise = stored.mixture.k, stored.mixture.noise is not None
    if family.plain_normal and not (family.min_variance or stored.mixture.roles or noise):
        return GaussianMixture(k, covariance_type=family.requested.name, reg_covar=family.ridge).restore(stored)
    return Mixture(family, k, noise=noise).restore(stored)

"""A mixture's model file back into the estimator that wrote it."""

from typing import Any

from emstep.families import Gaussian
from emstep.mixture.estimator import Mixture, MixtureEstimator
from emstep.mixture.model_file import StoredMixture, mixture_from
from emstep.mixture.scikit_learn import GaussianMixture


def load_mixture(document: dict[str, Any]) -> MixtureEstimator:
    return mixture_estimator(mixture_from(document))


def mixture_estimator(stored: StoredMixture) -> MixtureEstimator:
    family, k = stored.mixture.family, stored.mixture.k
    if type(family) is Gaussian and not family.min_variance:
        return GaussianMixture(k, covariance_type=family.requested.name, reg_covar=family.ridge).restore(stored)
    return Mixture(family, k).restore(stored)

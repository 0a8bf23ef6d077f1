"""Model files back into the objects that wrote them."""

from typing import Any

from emstep.api import genetics
from emstep.estimators import hmm
from emstep.estimators.gaussian_mixture import GaussianMixture
from emstep.estimators.imputer import NormalImputer
from emstep.estimators.mixture import Mixture, MixtureEstimator
from emstep.families import Gaussian
from emstep.io.mixture_file import IMPUTER_KIND, KIND, StoredMixture, imputer_from, mixture_from
from emstep.io.model_file import read_model
from emstep.io.output import PathLike


def load(path: PathLike) -> Any:
    """The fitted model in a file written by `.save` or by a command's `-o`."""
    builders = {
        KIND: lambda document: mixture_estimator(mixture_from(document)),
        IMPUTER_KIND: lambda document: NormalImputer().restore(imputer_from(document)),
        **hmm.BUILDERS,
        **genetics.BUILDERS,
    }
    return read_model(path, builders)


def mixture_estimator(stored: StoredMixture) -> MixtureEstimator:
    family, k = stored.mixture.family, stored.mixture.k
    if type(family) is Gaussian and not family.min_variance:
        return GaussianMixture(k, covariance_type=family.requested.name, reg_covar=family.ridge).restore(stored)
    return Mixture(family, k).restore(stored)

"""Expectation-maximisation: one engine, and the models built on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use: scikit-learn alone takes a second to import, and the command line never needs it.
_HOMES = {
    "CategoricalHMM": "estimators.hmmlearn_shaped",
    "Fit": "engine",
    "GMMHMM": "estimators.hmmlearn_shaped",
    "GaussianHMM": "estimators.hmmlearn_shaped",
    "GaussianMixture": "estimators.gaussian_mixture",
    "HMM": "estimators.hmm",
    "InputError": "errors",
    "Mixture": "estimators.mixture",
    "MultinomialHMM": "estimators.hmmlearn_shaped",
    "NormalImputer": "estimators.imputer",
    "PoissonHMM": "estimators.hmmlearn_shaped",
    "allele_frequencies": "api.genetics",
    "discover_motifs": "api.motifs",
    "fit": "engine",
    "haplotype_frequencies": "api.genetics",
    "load": "estimators.loading",
    "scan_motifs": "api.motifs",
    "select_mixture": "estimators.selection",
    "standard_errors": "engine",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from emstep.api.genetics import allele_frequencies as allele_frequencies
    from emstep.api.genetics import haplotype_frequencies as haplotype_frequencies
    from emstep.api.motifs import discover_motifs as discover_motifs
    from emstep.api.motifs import scan_motifs as scan_motifs
    from emstep.engine import Fit as Fit
    from emstep.engine import fit as fit
    from emstep.engine import standard_errors as standard_errors
    from emstep.errors import InputError as InputError
    from emstep.estimators.gaussian_mixture import GaussianMixture as GaussianMixture
    from emstep.estimators.hmm import HMM as HMM
    from emstep.estimators.hmmlearn_shaped import GMMHMM as GMMHMM
    from emstep.estimators.hmmlearn_shaped import CategoricalHMM as CategoricalHMM
    from emstep.estimators.hmmlearn_shaped import GaussianHMM as GaussianHMM
    from emstep.estimators.hmmlearn_shaped import MultinomialHMM as MultinomialHMM
    from emstep.estimators.hmmlearn_shaped import PoissonHMM as PoissonHMM
    from emstep.estimators.imputer import NormalImputer as NormalImputer
    from emstep.estimators.loading import load as load
    from emstep.estimators.mixture import Mixture as Mixture
    from emstep.estimators.selection import select_mixture as select_mixture


def __getattr__(name: str) -> Any:
    if name == "families":
        return import_module("emstep.families")
    if name not in _HOMES:
        raise AttributeError(f"module 'emstep' has no attribute {name!r}")
    return getattr(import_module(f"emstep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

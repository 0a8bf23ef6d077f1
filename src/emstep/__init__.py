"""Expectation-maximisation: one engine, and the models built on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use: scikit-learn alone takes a second to import, and the command line never needs it.
_HOMES = {
    "Fit": "engine",
    "CategoricalHMM": "estimators.hmmlearn_shaped",
    "GMMHMM": "estimators.hmmlearn_shaped",
    "GaussianHMM": "estimators.hmmlearn_shaped",
    "HMM": "estimators.hmm",
    "MultinomialHMM": "estimators.hmmlearn_shaped",
    "PoissonHMM": "estimators.hmmlearn_shaped",
    "GaussianMixture": "estimators.gaussian_mixture",
    "InputError": "errors",
    "Mixture": "estimators.mixture",
    "NormalImputer": "estimators.imputer",
    "load": "estimators.loading",
    "select_mixture": "estimators.selection",
    "allele_frequencies": "api.genetics",
    "discover_motifs": "api.motifs",
    "fit": "engine",
    "haplotype_frequencies": "api.genetics",
    "scan_motifs": "api.motifs",
    "standard_errors": "engine",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from emstep.engine import Fit as Fit
    from emstep.engine import fit as fit
    from emstep.engine import standard_errors as standard_errors
    from emstep.errors import InputError as InputError


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'emstep' has no attribute {name!r}")
    return getattr(import_module(f"emstep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

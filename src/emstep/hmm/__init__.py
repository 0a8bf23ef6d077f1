"""Hidden Markov models: the recursions, Baum-Welch as a model for the engine, and its starts."""

from importlib import import_module
from typing import Any

__all__ = ["GMMHMM", "CategoricalHMM", "GaussianHMM", "MultinomialHMM", "PoissonHMM"]
_HOMES = dict.fromkeys([*__all__, "ConvergenceMonitor"], "estimators.hmmlearn_shaped")
_HOMES["GaussianMixtures"] = "hmm.mixed_emissions"


def __getattr__(name: str) -> Any:
    """So that `from emstep import hmm` can stand in for `from hmmlearn import hmm`."""
    if name not in _HOMES:
        raise AttributeError(f"module 'emstep.hmm' has no attribute {name!r}")
    return getattr(import_module(f"emstep.{_HOMES[name]}"), name)

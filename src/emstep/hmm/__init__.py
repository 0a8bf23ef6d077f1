"""Hidden Markov models: the recursions, Baum-Welch as a model for the engine, and its starts."""

from typing import Any

import emstep

__all__ = ["GMMHMM", "CategoricalHMM", "GaussianHMM", "MultinomialHMM", "PoissonHMM"]


def __getattr__(name: str) -> Any:
    """So that `from emstep import hmm` can stand in for `from hmmlearn import hmm`."""
    if name not in __all__:
        raise AttributeError(f"module 'emstep.hmm' has no attribute {name!r}")
    return getattr(emstep, name)

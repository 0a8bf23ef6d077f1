"""Distributions for the components of mixtures and the states of hidden Markov models.

A family is one class in one file of this folder. Those that are not imported here are found on first use.
"""

from typing import Any

from emstep.families.bernoulli import Bernoulli
from emstep.families.binomial import Binomial
from emstep.families.catalogue import registered
from emstep.families.categorical import Categorical
from emstep.families.family import Family
from emstep.families.gaussian import Gaussian
from emstep.families.multinomial import Multinomial
from emstep.families.negative_binomial import NegativeBinomial
from emstep.families.parameters import MeanCount, Parameter, Positive, Probability, Shares
from emstep.families.poisson import Poisson
from emstep.families.product import Product
from emstep.families.student import StudentT
from emstep.families.support import COUNTS, NON_NEGATIVE, POSITIVE, REAL, Support
from emstep.families.tiled import TiledFamily

__all__ = [
    "COUNTS",
    "NON_NEGATIVE",
    "POSITIVE",
    "REAL",
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Family",
    "Gaussian",
    "MeanCount",
    "Multinomial",
    "NegativeBinomial",
    "Parameter",
    "Poisson",
    "Positive",
    "Probability",
    "Product",
    "Shares",
    "StudentT",
    "Support",
    "TiledFamily",
    "registered",
]


def __getattr__(name: str) -> Any:
    for kind in registered().values() if name[:1].isupper() else ():
        if kind.__name__ == name:
            return kind
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(
        {*__all__, *(kind.__name__ for kind in registered().values() if kind.__module__.startswith(__name__))}
    )

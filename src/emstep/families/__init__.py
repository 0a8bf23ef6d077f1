"""Distributions for the components of mixtures and the states of hidden Markov models."""

from emstep.families.categorical import Categorical
from emstep.families.counts import Bernoulli, Binomial, Poisson
from emstep.families.family import Family
from emstep.families.gaussian import Gaussian
from emstep.families.multinomial import Multinomial
from emstep.families.negative_binomial import NegativeBinomial
from emstep.families.product import Product
from emstep.families.student import StudentT

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Family",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Product",
    "StudentT",
]

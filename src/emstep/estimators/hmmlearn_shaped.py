"""The classes with hmmlearn's interface. docs/from-hmmlearn.md lists where they differ."""

from emstep.estimators.hmmlearn_base import ConvergenceMonitor, HmmlearnBase
from emstep.estimators.hmmlearn_discrete import CategoricalHMM, MultinomialHMM, PoissonHMM
from emstep.estimators.hmmlearn_gaussian import GMMHMM, GaussianHMM

__all__ = ["GMMHMM", "CategoricalHMM", "ConvergenceMonitor", "GaussianHMM", "MultinomialHMM", "PoissonHMM"]

CLASSES: dict[str, type[HmmlearnBase]] = {
    kind.__name__: kind for kind in (CategoricalHMM, GaussianHMM, GMMHMM, MultinomialHMM, PoissonHMM)
}

"""The classes with hmmlearn's interface. docs/from-hmmlearn.md lists where they differ."""

from emstep.hmm.hmmlearn.base import HmmlearnBase
from emstep.hmm.hmmlearn.discrete import CategoricalHMM, MultinomialHMM, PoissonHMM
from emstep.hmm.hmmlearn.gaussian import GMMHMM, GaussianHMM
from emstep.hmm.hmmlearn.monitor import ConvergenceMonitor

__all__ = ["GMMHMM", "CategoricalHMM", "ConvergenceMonitor", "GaussianHMM", "MultinomialHMM", "PoissonHMM"]

CLASSES: dict[str, type[HmmlearnBase]] = {
    kind.__name__: kind for kind in (CategoricalHMM, GaussianHMM, GMMHMM, MultinomialHMM, PoissonHMM)
}

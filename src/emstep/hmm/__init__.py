"""Hidden Markov models. `from emstep import hmm` stands in for `from hmmlearn import hmm`."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={
        "fit_hmm": "api.fit_hmm",
        "decode_hmm": "api.decode_hmm",
        "HMM": "estimator.HMM",
        "CategoricalHMM": "hmmlearn.classes.CategoricalHMM",
        "GMMHMM": "hmmlearn.classes.GMMHMM",
        "GaussianHMM": "hmmlearn.classes.GaussianHMM",
        "MultinomialHMM": "hmmlearn.classes.MultinomialHMM",
        "PoissonHMM": "hmmlearn.classes.PoissonHMM",
    },
    own_names={
        "ConvergenceMonitor": "hmmlearn.classes.ConvergenceMonitor",
        "GaussianMixtures": "api.GaussianMixtures",
    },
    commands={"hmm": "command.command"},
    loaders={"hmm": "estimator.load_hmm"},
    predictors={"hmm": "api.predictor"},
)
__all__ = ["GMMHMM", "HMM", "CategoricalHMM", "GaussianHMM", "MultinomialHMM", "PoissonHMM", "decode_hmm", "fit_hmm"]
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.hmm.api import decode_hmm as decode_hmm
    from emstep.hmm.api import fit_hmm as fit_hmm
    from emstep.hmm.estimator import HMM as HMM
    from emstep.hmm.hmmlearn.classes import GMMHMM as GMMHMM
    from emstep.hmm.hmmlearn.classes import CategoricalHMM as CategoricalHMM
    from emstep.hmm.hmmlearn.classes import GaussianHMM as GaussianHMM
    from emstep.hmm.hmmlearn.classes import MultinomialHMM as MultinomialHMM
    from emstep.hmm.hmmlearn.classes import PoissonHMM as PoissonHMM

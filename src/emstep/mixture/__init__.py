"""Clustering with finite mixtures. `from emstep import mixture` stands in for `from sklearn import mixture`."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={
        "cluster": "clustering.cluster",
        "BayesianGaussianMixture": "bayesian.BayesianGaussianMixture",
        "GaussianMixture": "scikit_learn.GaussianMixture",
        "Mixture": "estimator.Mixture",
        "select_mixture": "select_estimator.select_mixture",
    },
    commands={"cluster": "command.command"},
    predictors={"mixture": "result.predictor"},
    loaders={"mixture": "loading.load_mixture"},
)
__all__ = ["BayesianGaussianMixture", "GaussianMixture", "Mixture", "cluster", "select_mixture"]
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.mixture.bayesian import BayesianGaussianMixture as BayesianGaussianMixture
    from emstep.mixture.clustering import cluster as cluster
    from emstep.mixture.estimator import Mixture as Mixture
    from emstep.mixture.scikit_learn import GaussianMixture as GaussianMixture
    from emstep.mixture.select_estimator import select_mixture as select_mixture

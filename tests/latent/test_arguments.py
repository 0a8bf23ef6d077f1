"""Arguments that mixtures and hidden Markov models must refuse by name."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import emstep
from emstep.errors import InputError

X = np.random.default_rng(0).normal(np.repeat([[0.0], [8.0]], 20, axis=0))
JOBS = [emstep.cluster, emstep.fit_hmm, emstep.select_mixture]


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("k", [2.0, "2", [], [1, 2.5], 0])
def test_the_numbers_of_components_must_be_whole(job, k):
    with pytest.raises(InputError, match="number"):
        job(X, k)


@pytest.mark.parametrize("job", [emstep.cluster, emstep.fit_hmm])
@pytest.mark.parametrize("seed", [-1, 0.5])
def test_a_seed_must_be_a_natural_number(job, seed):
    with pytest.raises(InputError, match="seed"):
        job(X, 2, seed=seed)


def test_an_unknown_criterion_is_refused_even_with_nothing_to_choose():
    with pytest.raises(InputError, match="criterion"):
        emstep.cluster(X, 2, criterion="aic")


def test_a_forecast_has_whole_steps():
    with pytest.raises(InputError, match="forecast"):
        emstep.fit_hmm(X, 1, forecast=1.5)


def test_progress_needs_an_interval():
    with pytest.raises(InputError, match="verbose_interval"):
        emstep.GaussianMixture(2, verbose=1, verbose_interval=0).fit(X)


@pytest.mark.parametrize("estimator", [emstep.Mixture, emstep.HMM])
@pytest.mark.parametrize("method", ["standard_errors", "coefficient_table"])
def test_errors_need_a_fit(estimator, method):
    with pytest.raises(NotFittedError):
        getattr(estimator("gaussian", 2), method)(X)

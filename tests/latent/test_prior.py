import numpy as np
import pytest

from emstep.latent.prior import Probabilities


@pytest.mark.parametrize("shape", [(3,), (3, 3)])
def test_a_batch_is_its_climbs_one_by_one(shape):
    rng = np.random.default_rng(0)
    prior = Probabilities("p", shape, pseudocounts=rng.random(shape))
    values, counts = rng.dirichlet(np.ones(3), (4, *shape[:-1])), rng.random((4, *shape))
    counts[2] = 0
    for method in (prior.maximize, prior.project, prior.gradient):
        alone = np.concatenate([method(*pair) for pair in zip(values, counts, strict=True)])
        np.testing.assert_allclose(method(np.concatenate(values), np.concatenate(counts)), alone)
    expected = [(prior.pseudocounts * np.log(value)).sum() for value in values]
    np.testing.assert_allclose(prior.log_density(np.concatenate(values)), expected)


def test_given_zeros_stay_zero_and_are_not_counted():
    prior = Probabilities("transitions", (2, 2), pseudocounts=1.0).guided([[0.5, 0.5], [0, 1]], held=False)
    assert prior.n_parameters == 1
    assert prior.tells_labels_apart()
    np.testing.assert_allclose(prior.maximize(prior.given, np.array([[2.0, 0], [0, 5]])), [[0.75, 0.25], [0, 1]])

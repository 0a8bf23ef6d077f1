"""The 14 covariance forms, and the search over them."""

import numpy as np
import pytest
from mixture_cases import log_likelihood, simulate
from scipy import linalg, optimize

import emstep
from emstep.families import Gaussian
from emstep.families.forms import CODES
from emstep.families.gaussian import GaussianParams, full_matrices
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.model import MixtureParams


def covariances_of(code, numbers, k=2, d=3):
    """Volume x rotation x shape x rotation', straight from the definition. Also how many numbers that took."""
    numbers, used = iter(numbers), 0

    def take(letter, size):
        nonlocal used
        copies = {"I": 0, "E": 1, "V": k}[letter]
        used += copies * size
        own = np.reshape([next(numbers) for _ in range(copies * size)], (copies, size))
        return np.broadcast_to(own if copies else 0.0, (k, size))

    matrices = []
    for volume, shape, turn in zip(take(code[0], 1), take(code[1], d - 1), take(code[2], 3), strict=True):
        rotation = linalg.expm(np.cross(np.eye(3), turn))
        matrices.append(rotation * np.exp(volume + np.r_[shape, -shape.sum()]) @ rotation.T)
    return np.array(matrices), used


@pytest.mark.parametrize("code", CODES)
def test_fit_is_the_maximum_found_by_direct_optimisation(code):
    values = simulate("full", 150, np.random.default_rng(0))[1]
    fitted = fit_mixture(Gaussian(code), 2, values)
    size = covariances_of(code, np.zeros(20))[1]
    assert fitted.n_parameters == 7 + size

    def loss(numbers):
        components = GaussianParams(fitted.params.components.means, covariances_of(code, numbers)[0])
        return -log_likelihood(Gaussian(), MixtureParams(fitted.params.weights, components), values)

    starts = np.random.default_rng(1).normal(0, 0.5, (3 if code[2] == "E" else 1, size))
    best = min((optimize.minimize(loss, start, tol=1e-4) for start in starts), key=lambda result: result.fun)
    assert fitted.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    np.testing.assert_allclose(
        full_matrices(fitted.params.components.covariances), covariances_of(code, best.x)[0], atol=2e-3
    )


@pytest.mark.parametrize("code", CODES)
def test_each_form_climbs_with_holes_and_survives_saving(code, tmp_path):
    values = simulate("full", 200, np.random.default_rng(2), missing=0.15)[1]
    fitted = emstep.GaussianMixture(3, covariance_type=code, n_init=2, random_state=0).fit(values)
    assert fitted.converged_
    assert np.diff(fitted.result_.fit.trace).min() > -1e-7
    fitted.save(tmp_path / "model.json")
    assert emstep.load(tmp_path / "model.json").score(values) * 200 == pytest.approx(fitted.log_likelihood_)


@pytest.mark.parametrize(
    ("name", "chosen"), [("full", "full"), ("tied", "tied"), ("diag", "diag"), ("spherical", "spherical")]
)
def test_search_finds_the_true_form_and_count(name, chosen):
    values = simulate(name, 2500, np.random.default_rng(3))[1]
    best = emstep.select_mixture(values, range(1, 5))
    assert (best.covariance_type, best.n_components) == (chosen, 2)
    assert len(best.candidates_) == 56
    assert best.bic(values) == pytest.approx(min(candidate.bic for candidate in best.candidates_ if candidate.usable))


def test_search_goes_past_nine_while_more_is_better():
    rng = np.random.default_rng(4)
    values = 10.0 * np.array([(i, j) for i in range(4) for j in range(3)]).repeat(40, 0) + rng.standard_normal((480, 2))
    assert emstep.select_mixture(values).n_components == 12


def test_search_over_latent_classes():
    values = simulate("categorical", 2000, np.random.default_rng(5))[1]
    best = emstep.select_mixture(values, family="categorical")
    assert best.n_components == 2
    assert [candidate.usable for candidate in best.candidates_][:4] == [True, True, True, False]

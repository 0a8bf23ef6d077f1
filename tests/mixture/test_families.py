"""Every family through the model kit, and against SciPy's densities and a numerical Hessian."""

import numpy as np
import pytest
from kit import ModelKit
from mixture_cases import CASES, log_densities, log_likelihood, simulate

import emstep
from emstep import families
from emstep.data.blocks import encode_block
from emstep.data.dataset import Dataset, Encoded
from emstep.data.variables import Variables
from emstep.engine.values import flatten
from emstep.families.forms import CODES
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.model import MixtureModel
from emstep.mixture.model_file import StoredMixture, mixture_text


def problem(family, values, weights=None, n_blocks=1):
    family = family.bind(values, weights)
    parts = np.array_split(np.arange(len(values)), n_blocks)
    data = Dataset(values, weights)
    rows = Encoded(data, [encode_block(family, data.take(at)) for at in parts])
    return MixtureModel(family, 2, data.total_weight), rows


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("name", CASES)
class TestKit(ModelKit):
    recovery_tolerance = 0.15

    @pytest.fixture(autouse=True)
    def choose(self, name, missing):
        self.name, self.missing = name, missing

    def simulate(self, rng):
        family, values, truth = simulate(self.name, 9001, rng, self.missing)
        return *problem(family, values, n_blocks=3), truth

    def whole(self, model, data):
        return encode_block(model.family, data.data)

    def weighted_and_copied(self, rng):
        family, values, _ = simulate(self.name, 300, rng, self.missing)
        weights = rng.integers(0, 4, len(values))
        return problem(family, values, weights.astype(float)), problem(family, values.repeat(weights, 0))

    def saved_and_loaded(self, model, data, fit, path):
        variables = Variables([f"x{j}" for j in range(data.data.response.shape[1])])
        path.write_text(mixture_text(StoredMixture(FittedMixture.of(model, fit), variables, True)))
        return emstep.load(path).result_.params


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("name", CASES)
def test_likelihood_is_scipys_and_the_fit_is_its_maximum(name, missing):
    rng = np.random.default_rng(3)
    family, values, _ = simulate(name, 403, rng, missing)
    fitted = fit_mixture(family, 2, values)
    assert fitted.log_likelihood == pytest.approx(log_likelihood(family, fitted.params, values), abs=1e-7)
    joint = fitted.params.weights * np.exp(log_densities(family, fitted.params.components, values))
    np.testing.assert_allclose(fitted.probabilities(values), joint / joint.sum(1, keepdims=True), rtol=1e-8)
    chart = MixtureModel(fitted.family, 2, len(values)).free_parameters(fitted.params)
    for step in 1e-3 * np.eye(chart.size):
        rise, fall = (log_likelihood(family, chart.move(side * step), values) for side in (1, -1))
        assert max(rise, fall) < fitted.log_likelihood + 1e-6


def errors_by_numerical_hessian(fitted, values):
    chart = MixtureModel(fitted.family, fitted.k, len(values)).free_parameters(fitted.params)
    steps = 1e-3 * np.eye(chart.size)
    hessian = np.empty((chart.size, chart.size))
    for i, j in zip(*np.triu_indices(chart.size), strict=True):
        corners = [(a * b, chart.move(a * steps[i] + b * steps[j])) for a in (1, -1) for b in (1, -1)]
        hessian[i, j] = hessian[j, i] = (
            sum(sign * log_likelihood(fitted.family, p, values) for sign, p in corners) / 4e-6
        )
    jacobian = np.array([flatten(chart.move(step)) - flatten(chart.move(-step)) for step in steps]).T / 2e-3
    return np.sqrt((jacobian @ np.linalg.inv(-hessian) @ jacobian.T).diagonal())


@pytest.mark.parametrize("name", [name for name in CASES if name != "t"])
def test_standard_errors_match_a_numerical_hessian(name):
    family, values, _ = simulate(name, 400, np.random.default_rng(4), 0.1 * (name in ("tied", "bernoulli", "poisson")))
    fitted = fit_mixture(family, 2, values)
    errors = fitted.standard_errors(values)
    assert errors.note is None
    np.testing.assert_allclose(flatten(errors.errors), errors_by_numerical_hessian(fitted, values), rtol=2e-3)


@pytest.mark.parametrize("form", [form for form in CODES if form not in ("VII", "VVI", "EEE", "VVV")])
def test_standard_errors_of_constrained_forms(form):
    values = simulate("full", 200, np.random.default_rng(5))[1][:, :2]
    fitted = fit_mixture(families.Gaussian(form), 2, values)
    errors = flatten(fitted.standard_errors(values).errors)
    np.testing.assert_allclose(errors, errors_by_numerical_hessian(fitted, values), rtol=2e-3)


@pytest.mark.parametrize("name", ["one column", "poisson", "tied"])
def test_intervals_cover_the_truth_95_times_in_100(name):
    rng, covered = np.random.default_rng(6), []
    for _ in range(300):
        family, values, truth = simulate(name, 500, rng, 0.1 * (name == "tied"))
        fitted = fit_mixture(family, 2, values, start=truth.by_name(family.export))
        covered.append(
            np.abs(flatten(fitted.params) - flatten(truth)) < 1.96 * flatten(fitted.standard_errors(values).errors)
        )
    assert 0.93 <= np.mean(covered) <= 0.97


def test_a_boundary_estimate_has_no_error():
    rng = np.random.default_rng(7)
    _, values, _ = simulate("bernoulli", 500, rng)
    values = np.column_stack([values, np.zeros(500)])
    result = emstep.Mixture("bernoulli", 2, random_state=0).fit(values).standard_errors(values)
    assert "boundary" in result.note
    assert np.isnan(result.errors["probabilities"][:, -1]).all()
    assert (result.errors["probabilities"][:, :-1] > 0).all()


HEADS = np.array([[5.0], [9], [8], [4], [7]])


@pytest.mark.parametrize(("steps", "coins"), [(1, [0.713012, 0.581339]), (10, [0.796744, 0.519659])])
def test_two_coins(steps, coins):
    """Do & Batzoglou (2008)."""
    options = {"start": {"probabilities": [0.6, 0.5]}, "fixed": ["weights"], "accelerate": False, "tol": 0}
    fitted = emstep.Mixture(families.Binomial(10), 2, max_iter=steps, **options).fit(HEADS)
    np.testing.assert_allclose(fitted.probabilities_[:, 0], coins, atol=1e-6)
    assert fitted.result_.fit.trace[0] == pytest.approx(-11.320587, abs=1e-6)
    assert list(fitted.weights_) == [0.5, 0.5]


def test_one_flip_per_draw_identifies_only_the_overall_rate():
    flips = np.array([[1.0]] * 13 + [[0]] * 7)
    with pytest.warns(UserWarning, match=r"Not identified.*overall success rate \(0\.65\)"):
        fitted = emstep.Mixture("bernoulli", 2, start={"probabilities": [0.6, 0.5]}, max_iter=1, tol=0).fit(flips)
    assert not fitted.identified_
    assert fitted.weights_ @ fitted.probabilities_ == pytest.approx(0.65)
    result = fitted.standard_errors(flips)
    assert not result.identified
    assert np.isnan(flatten(result.errors)).all()


def test_trials_per_row_come_from_the_last_column():
    from scipy import stats

    rng = np.random.default_rng(8)
    trials = rng.integers(0, 40, 600)
    successes = rng.binomial(trials, np.where(rng.random(600) < 0.3, 0.2, 0.6))
    fitted = emstep.Mixture(families.Binomial(), 2, random_state=0).fit(np.column_stack([successes, trials]))
    masses = stats.binom.pmf(successes[:, None], trials[:, None], fitted.probabilities_[:, 0])
    assert fitted.log_likelihood_ == pytest.approx(np.log(masses @ fitted.weights_).sum())
    np.testing.assert_allclose(fitted.probabilities_[:, 0], [0.2, 0.6], atol=0.03)


def test_t_components_ignore_outliers():
    rng = np.random.default_rng(9)
    values = np.vstack([rng.normal(0, 1, (200, 2)), rng.normal(6, 1, (200, 2)), rng.uniform(-60, 60, (12, 2))])
    np.testing.assert_allclose(emstep.Mixture("t", 2, random_state=0).fit(values).means_, [[0, 0], [6, 6]], atol=0.25)


def test_a_category_too_rare_for_the_subsample_stays_possible():
    family, values, _ = simulate("product", 60_000, np.random.default_rng(10))
    values[31_337, 3] = 2
    family = families.Product([(families.Gaussian(), [0, 2]), (families.Poisson(), [1]), (families.Categorical(), [3])])
    fitted = fit_mixture(family, 2, values)
    assert fitted.converged
    assert np.isfinite(fitted.log_densities(values)).all()


@pytest.mark.parametrize(
    ("family", "cell", "problem"),
    [
        ("poisson", -1, "not a count"),
        ("negbin", 1.5, "not a count"),
        ("bernoulli", 2, "neither"),
        ("t", np.inf, "infinite"),
    ],
)
def test_a_cell_outside_the_family_is_placed(family, cell, problem):
    values = np.random.default_rng(0).integers(0, 2, (70_000, 2)).astype(float)
    values[66_001, 1] = cell
    with pytest.raises(ValueError, match=f"row 66001, column 1: .*{problem}"):
        emstep.Mixture(family, 2).fit(values)

"""Every registered family through both models, and what a user's family gets from its declarations."""

import ast
import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import optimize, special, stats

import emstep
from emstep import HMM, InputError, Mixture, families
from emstep.engine.values import flatten
from emstep.families import NON_NEGATIVE, Family, Parameter, Positive, Product


class Waits(Family):
    """Exponential columns, with every switch at its default."""

    support = NON_NEGATIVE
    parameters = {"rates": Positive("rate")}

    def log_density(self, params, rows):
        return np.log(params.rates).sum(1) - rows @ params.rates.T

    def statistics(self, params, rows, responsibilities):
        return responsibilities.sum(0), responsibilities.T @ rows

    def estimate(self, params, stats):
        return self.Params(stats[0][:, None] / stats[1])

    def sample(self, params, components, rng):
        return rng.exponential(1 / params.rates[components])


class CommonSpread(Family):
    """Normal columns with one standard deviation for all components: an M-step that couples them."""

    parameters = {"means": Parameter("mean", unit="sds"), "sds": Positive("sd", shared=True)}

    def log_density(self, params, rows):
        return stats.norm.logpdf(rows[:, None], params.means, params.sds).sum(2)

    def statistics(self, params, rows, responsibilities):
        return responsibilities.sum(0)[:, None], responsibilities.T @ rows, responsibilities.T @ rows**2

    def estimate(self, params, stats):
        counts, sums, squares = stats
        variances = (squares - sums**2 / counts).sum(0) / counts.sum()
        return self.Params(sums / counts, np.sqrt(variances) * np.ones_like(sums))

    def sample(self, params, components, rng):
        return rng.normal(params.means[components], params.sds[components])


KINDS = {name: kind for name, kind in families.registered().items() if kind.__module__.startswith("emstep.")}
KINDS |= {kind.name: kind for kind in (Waits, CommonSpread)}
TRIALS = 30


def two_regimes(kind, rng, n=240):
    """A family, and rows within its support whose two columns swap levels every 30 rows."""
    family = kind(trials=TRIALS) if "trials" in kind().options() else kind()
    level = np.where(np.arange(n)[:, None] // 30 % 2 == np.arange(2), 0.8, 0.1)
    if "trials" in family.options():
        first = rng.binomial(TRIALS, level[:, 0])
        return family, np.column_stack([first, TRIALS - first]).astype(float)
    if family.reads_labels or (family.discrete and family.support.high == 1):
        return family, (rng.random((n, 4)) < np.tile(level, 2)).astype(float)
    if family.discrete:
        return family, rng.negative_binomial(8, 8 / (8 + 40 * level**1.5)).astype(float)
    return family, rng.beta(40 * level**2 + 2, 40 * (1 - level**2))


@pytest.mark.parametrize("model", [Mixture, HMM])
@pytest.mark.parametrize("name", KINDS)
def test_every_family_in_every_model(name, model, tmp_path):
    family, rows = two_regimes(KINDS[name], np.random.default_rng(0))
    rows[5] = np.nan
    fitted = model(family, 2, n_init=3, random_state=0).fit(rows)
    assert fitted.converged_
    agreement = np.mean(fitted.predict(rows) == np.arange(len(rows)) // 30 % 2)
    assert max(agreement, 1 - agreement) > 0.85
    assert fitted.score(rows) * (len(rows) if model is Mixture else 1) == pytest.approx(fitted.log_likelihood_)

    drawn, _ = fitted.sample(2000)
    np.testing.assert_allclose(np.mean(drawn.astype(float), 0), np.nanmean(rows, 0), atol=0.6 * np.nanstd(rows))
    fitted.save(tmp_path / "model.json")
    for again in (emstep.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted))):
        assert again.score(rows) == pytest.approx(fitted.score(rows), rel=1e-13)  # a file has the data's units

    errors = flatten(fitted.standard_errors(rows).errors)
    assert (errors[np.isfinite(errors)] > 0).sum() >= 4
    ax = fitted.plot(rows, ax=Figure().subplots())
    assert ax.lines or ax.collections or ax.images


@pytest.mark.parametrize("name", KINDS)
def test_figures_draw_the_density_that_the_sampler_has(name):
    family, rows = two_regimes(KINDS[name], np.random.default_rng(1))
    family, rng = family.bind(rows), np.random.default_rng(2)
    params = family.pooled(1)
    drawn = family.sample(params, np.zeros(20_000, int), rng)
    for marginal in family.marginals(params, list("abcd")[: rows.shape[1]], rows):
        if marginal.density:
            column = drawn[:, marginal.position]
            low, high = np.quantile(column, [0.2, 0.7], method="nearest")
            x = np.arange(low, high + 1) if marginal.whole else np.linspace(low, high, 400)
            mass = marginal.density(x).sum() * (1 if marginal.whole else x[1] - x[0])
            assert mass == pytest.approx(np.mean((column >= low) & (column <= high)), abs=0.03)


@pytest.mark.parametrize("name", [name for name in KINDS if name not in ("categorical", "multinomial")])
def test_cumulative_probabilities_are_those_of_the_sampler(name):
    family, rows = two_regimes(KINDS[name], np.random.default_rng(1))
    if "zero_masses" in family.parameter_names:
        rows[::5] = 0
    fitted = Mixture(family, 2, n_init=2, random_state=0).fit(rows).result_
    family, params = fitted.family, fitted.params.components
    both = np.array(family.cumulative(params, np.vstack([rows[:60], np.full(rows.shape[1], np.nan)])))
    assert np.isnan(both[:, -1]).all()
    for c in range(2):
        drawn = family.sample(params, np.full(8000, c), np.random.default_rng(2))[:, None]
        np.testing.assert_allclose(
            both[:, :-1, c], [(drawn < rows[:60]).mean(0), (drawn <= rows[:60]).mean(0)], atol=0.035
        )


def test_a_users_family_reaches_the_direct_optimum_and_its_errors():
    x = np.random.default_rng(0).exponential(np.repeat([0.2, 3.0], 150))  # many would share a whole-number key

    def loss(p):
        return -special.logsumexp(stats.expon.logpdf(x[:, None], scale=1 / p[1:]), b=[p[0], 1 - p[0]], axis=1).sum()

    best = optimize.minimize(loss, [0.5, 0.3, 5], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-10})
    fitted = Mixture(Waits(), 2, random_state=0).fit(x[:, None])
    assert fitted.log_likelihood_ == pytest.approx(-best.fun, abs=1e-6)
    steps = 1e-4 * np.eye(3)
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [[sum(s * t * loss(best.x + s * a + t * b) for s, t in signs) / 4e-8 for a in steps] for b in steps]
    expected = np.sqrt(np.linalg.inv(hessian).diagonal())[1:]
    np.testing.assert_allclose(fitted.standard_errors(x[:, None]).errors["rates"].ravel(), expected, rtol=5e-3)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_coupled_step_matches_the_tied_normal_in_any_units(scale):
    rows = scale * np.random.default_rng(0).normal(np.repeat([0, 3], 100))[:, None]
    own, tied = (Mixture(family, 2, random_state=0).fit(rows) for family in (CommonSpread(), families.Gaussian("tied")))
    assert own.bic(rows) == pytest.approx(tied.bic(rows), abs=1e-5)
    np.testing.assert_allclose(*(m.standard_errors(rows).errors["means"] for m in (own, tied)), rtol=5e-3)


def test_what_a_family_has_not_promised_is_refused():
    rows = np.random.default_rng(0).exponential(size=(40, 2))
    with pytest.raises(InputError, match="not only some"):
        Mixture(CommonSpread(), 2, start={"means": [[0, 0], [1, 1]]}, fixed=["means"]).fit(rows)
    for cell, problem in ((np.nan, "whole or wholly missing"), (-1, "zero or more")):
        rows[7, 1] = cell
        with pytest.raises(InputError, match=f"row 7, column 1: .*{problem}"):
            Mixture(Waits(), 2).fit(rows)
    with pytest.raises(TypeError, match="declare its support"):
        type("Rounded", (Waits,), {"discrete": True, "__module__": __name__})
    with pytest.raises(TypeError, match="is taken"):
        type("Poisson", (Waits,), {"__module__": __name__})


def test_a_file_is_written_only_if_it_can_be_read_back(tmp_path):
    class Tilted(families.Poisson):
        def __init__(self, tilt=None):
            self.tilt = tilt

    rows, path = [[1], [2], [6]], tmp_path / "model.json"
    with pytest.raises(InputError, match="cannot be saved"):
        Mixture(Tilted(np.exp)).fit(rows).save(path)
    assert not path.exists()
    Mixture(Tilted(2)).fit(rows).save(path)
    assert repr(emstep.load(path).family) == "Tilted(tilt=2)"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"family": {"name": "elsewhere"}}))
    with pytest.raises(InputError, match="import the module that defines it"):
        emstep.load(path)


def test_a_mixture_of_mixtures_keeps_both_sets_of_weights():
    rng = np.random.default_rng(0)
    rows = rng.normal(rng.choice([0, 6, 40, 46], 600, p=[0.1, 0.2, 0.35, 0.35]))[:, None]
    nested = Mixture(emstep.hmm.GaussianMixtures(2), 2, random_state=0).fit(rows)
    flat = Mixture("gaussian", 4, random_state=0).fit(rows)
    products = (nested.weights_[:, None] * nested.gaussian_mixture_weights_).ravel()
    np.testing.assert_allclose(products[nested.gaussian_mixture_means_.ravel().argsort()], flat.weights_, atol=1e-4)


def type_checks(tree):
    """The names that are used as classes in isinstance, issubclass or a comparison, and the `.name`s compared."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("isinstance", "issubclass"):
            yield from (own.id for own in ast.walk(node.args[1]) if isinstance(own, ast.Name))
        elif isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            yield from (own.id for own in sides if isinstance(own, ast.Name))
            if any(ast.unparse(own).endswith(("family.name", "part.name")) for own in sides):
                yield from (repr(own.value) for own in sides if isinstance(own, ast.Constant))


def test_no_code_outside_its_file_checks_for_a_concrete_family():
    kinds = (*KINDS.values(), Product)
    homes = {word: inspect.getfile(kind) for kind in kinds for word in (kind.__name__, repr(kind.name))}
    assert "Poisson" in set(type_checks(ast.parse("type(family) is Poisson")))
    found = [
        f"{path.name}: {word}"
        for path in Path(emstep.__file__).parent.rglob("*.py")
        for word in type_checks(ast.parse(path.read_text()))
        if homes.get(word, str(path)) != str(path)
    ]
    assert not found

"""A batch of climbs must do what its climbs would do one at a time."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats

import emstep
from emstep.engine import Settings, climb_each, values
from emstep.errors import InvalidParameters, ObjectiveFell

DEATHS = np.arange(12)
COUNTS = np.round(5000 * (0.4 * stats.poisson.pmf(DEATHS, 1.5) + 0.6 * stats.poisson.pmf(DEATHS, 3.7)))


class Poissons:
    """Two Poisson components, for up to `size` climbs at once."""

    def __init__(self, size):
        self.size, self.n_calls, self.n_steps = size, 0, 0

    def batch_size(self, counts):
        return self.size

    def start(self, counts, rng):
        return {"weights": rng.dirichlet([2, 2]), "rates": rng.uniform(0.2, 6, 2)}

    def expect(self, params, counts):
        weights, rates = params["weights"].reshape(-1, 2, 1), params["rates"].reshape(-1, 2, 1)
        assert len(weights) <= self.size
        self.n_calls, self.n_steps = self.n_calls + 1, self.n_steps + len(weights)
        joint = np.exp(np.log(weights) + DEATHS * np.log(rates) - rates - special.gammaln(DEATHS + 1))
        shares = (counts * joint / joint.sum(1, keepdims=True)).reshape(-1, 12)
        return (shares.sum(1), (shares * DEATHS).sum(1)), (counts * np.log(joint.sum(1))).sum(1)

    def maximize(self, params, stats):
        return {"weights": stats[0] / COUNTS.sum(), "rates": stats[1] / stats[0]}


class WithGradient(Poissons):
    def gradient(self, params, stats):
        return {"weights": stats[0] / params["weights"], "rates": stats[1] / params["rates"] - stats[0]}

    def project(self, params, plain):
        weights = params["weights"].reshape(-1, 2)
        return params | {"weights": (weights / weights.sum(1, keepdims=True)).ravel()}


class Refusing(WithGradient):
    def prepare(self, params):
        if not values.flatten(params).min() > 0:
            raise InvalidParameters("a rate is negative")
        return params


def some_starts(n):
    rng = np.random.default_rng(5)
    return [Poissons(1).start(COUNTS, rng) for _ in range(n)]


@pytest.mark.parametrize("kind", [Poissons, WithGradient, Refusing])
@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("size", [3, 64])
def test_a_batch_takes_the_steps_of_its_climbs(kind, accelerate, size):
    settings = Settings(tol=1e-4, accelerate=accelerate)
    alone, together = (climb_each(kind(own), COUNTS, some_starts(11), settings) for own in (1, size))
    for one, other in zip(alone, together, strict=True):
        assert other.converged
        n_clear = (one.trace < one.log_likelihood - 1e-3).sum()  # nearer the top, rounding decides between moves
        np.testing.assert_allclose(one.trace[:n_clear], other.trace[:n_clear], rtol=0, atol=1e-4)
        assert other.log_likelihood == pytest.approx(one.log_likelihood, abs=3e-4)


def test_a_race_in_batches_shares_its_calls_and_shows_the_winner():
    alone, together, steps = WithGradient(1), WithGradient(64), []
    one = emstep.fit(alone, COUNTS, n_init=32, tol=1e-5)
    other = emstep.fit(together, COUNTS, n_init=32, tol=1e-5, callback=steps.append)
    assert other.log_likelihood == pytest.approx(one.log_likelihood, abs=1e-4)
    assert 5 * together.n_calls < alone.n_calls
    assert [step.log_likelihood for step in steps] == list(other.trace)
    assert [alone.expect(step.params, COUNTS)[1][0] for step in steps] == pytest.approx(other.trace)


def test_quasi_newton_steps_save_e_steps():
    with_gradient, without = (
        climb_each(kind(64), COUNTS, some_starts(11), Settings()) for kind in (Refusing, Poissons)
    )
    assert sum(fit.n_expect for fit in with_gradient) < 0.85 * sum(fit.n_expect for fit in without)


@pytest.mark.parametrize("kind", [Poissons, Refusing])
def test_an_invalid_start_harms_no_other(kind):
    starts = some_starts(4)
    starts[1]["rates"][0] = -1
    assert [fit is None for fit in climb_each(kind(8), COUNTS, starts, Settings())] == [False, True, False, False]


def test_a_repeated_start_climbs_once_and_still_agrees():
    class Repeating(Poissons):
        def start(self, counts, rng):
            return some_starts(1)[0]

    model = Repeating(8)
    fit = emstep.fit(model, COUNTS, n_init=6)
    assert model.n_steps == model.n_calls
    assert fit.starts == (6, 6, 6, 0)


@pytest.mark.parametrize("size", [1, 8])
@pytest.mark.parametrize("fault", ["falls", "singular"])
def test_a_failed_climb_ends_only_a_users_race(size, fault):
    class Fragile(Poissons):
        limit = 5

        def maximize(self, params, stats):
            following, broken = super().maximize(params, stats), params["rates"] > self.limit
            if fault == "singular" and broken.any():
                raise np.linalg.LinAlgError("singular")
            return following | {"rates": np.where(broken, 30, following["rates"])}

    model, error = Fragile(size), ObjectiveFell if fault == "falls" else np.linalg.LinAlgError
    with pytest.raises(error):
        emstep.fit(model, COUNTS)
    model.drops_failed_climbs = True
    fit = emstep.fit(model, COUNTS)
    assert fit.log_likelihood == pytest.approx(emstep.fit(Poissons(size), COUNTS).log_likelihood, abs=1e-6)
    assert fit.starts.collapsed > 0
    model.limit = 0
    with pytest.raises(error):
        emstep.fit(model, COUNTS)


def test_batches_come_apart_as_they_were_joined():
    rng = np.random.default_rng(0)
    climbs = [{"a": (rng.random((1, 3)), None), "b": [rng.random((2, 2, 2)), np.empty((2, 0))]} for _ in range(5)]
    batch, flat = values.join(climbs), np.array([values.flatten(climb) for climb in climbs])
    np.testing.assert_array_equal(values.to_rows(batch, 5), flat)
    np.testing.assert_equal(values.from_rows_like(climbs[0])(flat), batch)
    np.testing.assert_equal(values.pick(batch, 5, 3), climbs[3])
    np.testing.assert_equal(values.select(batch, 5, np.array([4, 1])), values.join([climbs[4], climbs[1]]))


def test_a_users_model_needs_no_compiler():
    code = """
import sys, emstep
class Halving:
    def expect(self, x, data): return 0.0, -x * x
    def maximize(self, x, stats): return 0.9 * x
assert emstep.fit(Halving(), None, start=1.0).converged and "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


class Slopes:
    """Climb (top, gap) stands `gap` below `top`, and closes half of the gap at each step."""

    reach = 10.0

    def __init__(self, starts, rate=0.5):
        self.all_starts, self.rate, self.steps = starts, rate, []

    def starts(self, data, rng):
        return iter(self.all_starts)

    def n_starts(self, data):
        return len(self.all_starts)

    def expect(self, params, data):
        self.steps.append(params[0])
        return None, params[0] - params[1]

    def maximize(self, params, stats):
        return params[0], self.rate * params[1]

    def collapsed(self, params, stats):
        return "a spike" if params[0] > 1000 else None


def test_a_hopeless_climb_is_dropped_early_and_a_late_winner_is_not():
    model = Slopes([(0.0, 1.0), (-50.0, 1.0), (1.0, 400.0)])
    assert emstep.fit(model, None, accelerate=False).params[0] == 1
    assert model.steps.count(-50) == 3


def test_climbs_that_a_collapsing_leader_outran_go_on():
    fit = emstep.fit(Slopes([(2000.0, 1.0), (0.0, 1.0), (1.0, 400.0)]), None, accelerate=False)
    assert (fit.params[0], fit.collapsed) == (1, None)


@pytest.mark.parametrize(("rate", "n_tried"), [(0.0, 2), (0.9, 8)])
def test_only_starts_that_agree_at_once_spare_the_others(rate, n_tried):
    model = Slopes([(0.0, 1.0 + n) for n in range(8)], rate)
    model.n_opening, model.most_starts = lambda data: 2, lambda data: 100
    assert emstep.fit(model, None, accelerate=False).starts.tried == n_tried

"""The checks that every model goes through. A model's test file subclasses `ModelKit` and fills in the blanks."""

from pathlib import Path

import numpy as np
import pytest

import emstep
from emstep.engine.model import Hooks
from emstep.engine.values import add, flatten

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def shared_file(name):
    """A reference data set, which is not part of the project."""
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"reference data {name} is absent")
    return SHARED_DATA / name


class ModelKit:
    recovery_tolerance = 0.1

    def simulate(self, rng):
        """(model, data, true parameters in canonical order). The model must split the data into several chunks."""
        raise NotImplementedError

    def whole(self, model, data):
        """The same data as a single chunk."""
        return data

    def weighted_and_copied(self, rng):
        """Two (model, data) pairs: one with whole-number weights, one with each observation repeated that often."""
        raise NotImplementedError

    def saved_and_loaded(self, model, data, fit, path):
        """The parameters of `fit` after a trip through a file at `path`."""
        raise NotImplementedError

    def recovered(self, params):
        """The numbers that are compared with the truth."""
        return flatten(params)

    @pytest.fixture
    def case(self):
        return self.simulate(np.random.default_rng(11))

    @pytest.mark.parametrize("accelerate", [False, True])
    def test_objective_never_falls(self, case, accelerate):
        model, data, _ = case
        for seed in range(3):
            steps = []
            emstep.fit(model, data, n_init=1, seed=seed, accelerate=accelerate, max_iter=25, callback=steps.append)
            objectives = np.array([step.objective for step in steps])
            assert len(objectives) > 1
            assert (np.diff(objectives) >= -1e-11 * np.abs(objectives[1:])).all()

    def test_truth_comes_back(self, case):
        model, data, truth = case
        fit = emstep.fit(model, data)
        assert fit.converged
        assert fit.objective >= emstep.fit(model, data, start=truth, max_iter=0).objective
        tolerance = self.recovery_tolerance
        np.testing.assert_allclose(self.recovered(fit.params), self.recovered(truth), atol=tolerance, rtol=tolerance)

    def test_chunked_equals_whole(self, case):
        model, data, truth = case
        hooks = Hooks(model)
        first, *others = (model.expect(hooks.prepare(truth), chunk) for chunk in hooks.split(data))
        assert others
        for part in others:
            first = add(first, part)
        whole = model.expect(hooks.prepare(truth), self.whole(model, data))
        np.testing.assert_allclose(flatten(first), flatten(whole), rtol=1e-9, atol=1e-8)

    def test_threads_change_nothing(self, case):
        model, data, _ = case
        one, two = (emstep.fit(model, data, n_init=4, max_iter=20, n_jobs=n_jobs) for n_jobs in (1, 2))
        np.testing.assert_array_equal(flatten(one.params), flatten(two.params))
        np.testing.assert_array_equal(one.trace, two.trace)

    def test_saved_equals_loaded(self, case, tmp_path):
        model, data, truth = case
        fit = emstep.fit(model, data, start=truth, max_iter=3)
        loaded = self.saved_and_loaded(model, data, fit, tmp_path / "model.json")
        np.testing.assert_array_equal(flatten(loaded), flatten(fit.params))

    def test_weight_equals_copies(self, case):
        pairs = self.weighted_and_copied(np.random.default_rng(12))
        weighted, copied = (emstep.fit(*pair, start=case[2], accelerate=False, max_iter=5, tol=0) for pair in pairs)
        np.testing.assert_allclose(weighted.trace, copied.trace, rtol=1e-10)
        np.testing.assert_allclose(flatten(weighted.params), flatten(copied.params), rtol=1e-7, atol=1e-9)

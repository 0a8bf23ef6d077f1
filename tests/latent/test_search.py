"""The choice among models, and the diagnostics that it and model files rely on."""

import json

import numpy as np
import pytest

import emstep
from emstep.data.dataset import Dataset
from emstep.diagnostics import Degenerate, NotIdentified
from emstep.engine import Settings
from emstep.engine.workers import Workers
from emstep.errors import ObjectiveFell
from emstep.families import Gaussian, Poisson
from emstep.latent.search import Variant
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.model import MixtureModel
from emstep.mixture.selection import MixtureSearch, select

VALUES = np.random.default_rng(0).normal(np.repeat([[0, 0], [8, 0], [0, 8]], 40, axis=0))


def failing(monkeypatch, when):
    maximize = MixtureModel.maximize

    def broken(self, params, stats):
        if when(self):
            raise ObjectiveFell("it fell")
        return maximize(self, params, stats)

    monkeypatch.setattr(MixtureModel, "maximize", broken)


def test_a_failed_candidate_leaves_the_search(monkeypatch):
    failing(monkeypatch, lambda model: model.k == 2 or model.family.form.code == "EII")
    found = select(Gaussian(), VALUES, counts=[1, 2, 3, 4], forms=["EII", "EEE"])
    assert (found.best.k, found.best.family.form.code) == (3, "EEE")
    failed = {(c.k, c.covariance) for c in found.candidates if c.failure and not c.usable}
    assert failed == {(2, "EEE"), *((k, "EII") for k in (1, 2, 3, 4))}


def test_a_leader_that_fails_in_its_last_fit_gives_way(monkeypatch):
    finish = MixtureSearch.finish
    monkeypatch.setattr(MixtureSearch, "finish", lambda self, key: 1 / 0 if key[0] == 3 else finish(self, key))
    assert select(Gaussian(), VALUES, counts=[2, 3, 4], forms=["EII"]).best.k == 4


def test_the_failure_is_raised_if_no_candidate_is_left(monkeypatch):
    failing(monkeypatch, lambda model: True)
    with pytest.raises(ObjectiveFell):
        select(Gaussian(), VALUES, counts=[2, 3])


def test_candidates_may_be_of_different_families():
    counts = np.random.default_rng(1).poisson(np.repeat([[3, 40], [30, 4]], 150, axis=0)).astype(float)
    families = {Variant("poisson"): Poisson().bind(counts), Variant("gaussian", "VVV"): Gaussian().bind(counts)}
    best = MixtureSearch(families, Dataset(counts), 3, "bic", None, Settings(), Workers(1)).run([1, 2, 3], 300)
    assert len(best.candidates) == 6
    assert best.bic == pytest.approx(fit_mixture(Poisson(), 2, counts).bic)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("as_in_0_2", [False, True])
@pytest.mark.parametrize(
    ("family", "start", "kind"),
    [("bernoulli", None, NotIdentified), ("poisson", {"weights": [0.5, 0.5], "rates": [1, 900]}, Degenerate)],
)
def test_diagnostics_keep_their_type_in_a_model_file(family, start, kind, as_in_0_2, tmp_path):
    emstep.Mixture(family, 2, start=start).fit(np.c_[[0, 1, 1, 0, 1]]).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    n_parameters = document["n_parameters"]
    if as_in_0_2:
        del document["note_kinds"], document["n_parameters"]
    else:
        document["notes"] = ["Some later wording."] * len(document["notes"])
    path.write_text(json.dumps(document))
    loaded = emstep.load(path)
    assert kind in map(type, loaded.result_.notes)
    assert (loaded.identified_, loaded.result_.usable) == (kind is Degenerate, False)
    assert loaded.result_.n_parameters == n_parameters

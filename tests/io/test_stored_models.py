"""Model files as each format version wrote them. They must open in every later release, so never rewrite them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import emstep
from emstep.engine import fitting
from emstep.program import main


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("format_*/*.json")), ids=lambda path: path.stem)
def test_a_stored_model_still_gives_its_own_likelihood(path):
    stored, model = json.loads(path.read_text()), emstep.load(path)
    if "frequencies" in stored:
        assert model.frequencies == stored["frequencies"]
        return
    rows = pd.read_csv(path.with_name("rows.csv"))[stored["columns"]]
    if stored["kind"] == "imputer":
        pd.testing.assert_series_equal(pd.Series(model.mean_, rows.columns), rows.mean())
    else:
        total = model.score(rows) * (len(rows) if stored["kind"] == "mixture" else 1)
        assert total == pytest.approx(stored["log_likelihood"], abs=1e-8)


@pytest.mark.parametrize("job", ["cluster", "hmm fit"])
def test_a_stored_checkpoint_goes_on_from_where_it_stood(job, tmp_path):
    folder = Path(__file__).parent / "format_1"
    saved = shutil.copy(folder / "checkpoints" / f"{job.split()[0]}.json", tmp_path)
    (before,) = json.loads(Path(saved).read_text())["fits"]
    words = [*job.split(), str(folder / "rows.csv"), "-k", "3", "--family", "gaussian", "--json", "--checkpoint", saved]
    choose = fitting._choose_climb

    def after_the_stored_fit(problem, settings, bar):
        """The stored mixture ends on a sliver, so a search follows it. Only that may race."""
        assert job == "cluster"
        assert settings.checkpoint.fits[0]["remaining"] < 1e-6
        return choose(problem, settings, bar)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "_choose_climb", after_the_stored_fit)
        assert json.loads(CliRunner().invoke(main, words, catch_exceptions=False).stdout)["converged"]
    after = json.loads(Path(saved).read_text())["fits"][0]
    assert after["trace"][: len(before["trace"])] == before["trace"]
    assert len(after["trace"]) > len(before["trace"])

"""Model files as each format version wrote them. They must open in every later release, so never rewrite them."""

import json
from pathlib import Path

import pandas as pd
import pytest

import emstep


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

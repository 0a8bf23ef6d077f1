"""Standard errors of haplotype frequencies, and the probabilities of pairs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from genetics import oracles

from emstep import haplotype_frequencies, load
from emstep.genetics import haplotype_errors


def fitted(calls, **options):
    """Alleles are named from 0, so a gap is NaN."""
    return haplotype_frequencies(np.where(calls < 0, np.nan, calls), format="columns", **options)


@pytest.mark.parametrize(("seed", "missing", "n_fixed"), [(0, 0, 0), (1, 0.15, 0), (2, 0.15, 1), (3, 0.1, 0)])
def test_errors_are_those_of_the_numerical_hessian(seed, missing, n_fixed):
    calls, _, _ = oracles.simulate(np.random.default_rng(seed), 150, [2, 2, 2], 12, missing, missing / 3)
    calls = np.where(calls < 0, -1, calls + 1)
    held = dict(list(fitted(calls).frequencies.items())[:n_fixed])
    result = fitted(calls, tol=1e-11, start=held or None, fixed=list(held))
    haplotypes, p = oracles.as_arrays(result.frequencies)
    fits, free = (
        oracles.all_fitting_pairs(calls, haplotypes),
        np.array([name not in held for name in result.frequencies]),
    )
    first, *others = np.eye(len(p))[free]
    directions = np.array(others) - first

    def loss(step):
        return -np.log(fits @ (p + step) @ (p + step)).sum()

    steps = 1e-5 * directions
    hessian = np.array([[loss(u + v) - loss(u - v) - loss(v - u) + loss(-u - v) for u in steps] for v in steps]) / 4e-10
    errors = np.sqrt((directions.T @ np.linalg.inv(hessian) @ directions).diagonal())
    np.testing.assert_allclose(list(result.standard_errors.values()), errors, rtol=2e-3)


def test_intervals_cover_the_truth_where_those_for_known_phase_would_not():
    rng, truth = np.random.default_rng(0), np.array([0.25, 0.25, 0.25, 0.25])
    haplotypes, scores = np.array([[1, 1], [1, 2], [2, 1], [2, 2]]), []
    for _ in range(150):
        result = fitted(haplotypes[rng.choice(4, (200, 2), p=truth)].transpose(0, 2, 1), n_init=1)
        scores.append([(result.frequencies["1~1"] - 0.25), result.standard_errors["1~1"]])
    misses, errors = np.transpose(scores)
    assert misses.std() == pytest.approx(errors.mean(), rel=0.15)
    assert errors.mean() > 1.1 * np.sqrt(0.25 * 0.75 / 400)


def test_frequencies_that_the_data_leave_open_have_no_error():
    rows = [["a", "a", "x", "x"]] * 5 + [["b", "b", None, None]] * 5 + [["a", "a", "y", "y"]]
    errors = haplotype_frequencies(rows, start={"a~x": 0.4, "a~y": 0.1, "b~x": 0.3, "b~y": 0.2}).standard_errors
    assert np.isnan([errors["b~x"], errors["b~y"]]).all()
    assert errors["a~x"] == pytest.approx(np.sqrt(5 / 11 * 6 / 11 / 22), rel=1e-3)


def test_beyond_the_limit_the_commonest_keep_their_errors(monkeypatch):
    calls, _, _ = oracles.simulate(np.random.default_rng(1), 300, [8, 8, 8], 40)
    whole = np.array(list(fitted(calls + 1).standard_errors.values()))
    monkeypatch.setattr(haplotype_errors, "MOST_ERRORS", 10)
    part = np.array(list(fitted(calls + 1).standard_errors.values()))
    np.testing.assert_allclose(part[:10], whole[:10], rtol=0.03)
    assert np.isnan(part[10:]).all()


def test_errors_are_in_the_files_and_a_model_without_them_loads(run):
    calls, _, _ = oracles.simulate(np.random.default_rng(2), 60, [2, 2], 6)
    result = fitted(calls + 1)
    result.write("out")
    written = pd.read_csv("out/frequencies.csv")
    assert written.standard_error.tolist() == pytest.approx(list(result.standard_errors.values()))
    assert ((written.lower_95 < written.frequency) & (written.frequency < written.upper_95)).all()
    assert load("out/model.json").intervals == result.intervals
    document = json.loads(Path("out/model.json").read_text())
    del document["standard_errors"], document["ambiguous"]
    Path("old.json").write_text(json.dumps(document))
    assert np.isnan(list(load("old.json").standard_errors.values())).all()


@pytest.mark.parametrize(
    ("sizes", "n_haplotypes", "missing"), [([12, 12, 12], 400, 0), ([2] * 12, 150, 0), ([12, 10, 15], 100, 0.1)]
)
def test_pairs_that_are_called_sure_are_right(sizes, n_haplotypes, missing):
    rng = np.random.default_rng(5)
    calls, _, _ = oracles.simulate(rng, 300, sizes, n_haplotypes)
    pairs = fitted(np.where(rng.random((300, len(sizes), 1)) < missing, -1, calls + 1)).pairs
    truth = [{"~".join(map(str, own)) for own in person.T} for person in calls + 1]
    right = np.array([{a, b} == own for a, b, own in zip(pairs.first, pairs.second, truth, strict=True)])
    sure = pairs.probability >= 0.95
    assert right.mean() < 0.95  # so that calling every pair sure would fail
    assert sure.mean() > 0.1
    assert right[sure].mean() > 0.93


def test_a_pair_that_only_its_own_carriers_support_is_in_doubt():
    common = [["a", "a", "x", "x"]] * 20
    for n_alike in (1, 8):
        pairs = haplotype_frequencies(common + [["b", "c", "y", "z"]] * n_alike).pairs
        assert (pairs.probability[0], pairs.probability[-1]) == (pytest.approx(1), pytest.approx(0.5, abs=0.05))
    assert haplotype_frequencies([*common, ["a", "b", "x", "y"]]).pairs.probability[-1] > 0.9

"""The default imputer, on tables whose truth is known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from sklearn.utils.estimator_checks import check_estimator

import emstep
from emstep.imputation.copula import fitting
from emstep.imputation.copula_result import FewCells, GapsLeft, Unused
from emstep.program import main
from emstep.shell.estimator import FitWarning


def survey(n=400, seed=0):
    rng = np.random.default_rng(seed)
    level, noise = rng.normal(size=n), rng.normal(size=(7, n))
    return pd.DataFrame(
        {
            "volume": np.exp(1.2 * level + 0.3 * noise[0]).round(2),
            "visits": rng.poisson(np.exp(level - 0.5)),
            "rating": (3 + level + 0.5 * noise[1]).clip(1, 5).round(),
            "dose": 5 * (10 + 3 * level + noise[2]).round(),
            "debt": -np.maximum(level + 0.3 * noise[3], 0).round(1),
            "smokes": (level + 0.5 * noise[4] > 0.5).astype(int),
            "stage": np.array(["early", "mid", "late"])[np.digitize(level + 0.3 * noise[5], [-0.5, 0.6])],
            "owner": level + 0.4 * noise[6] > 0,
        }
    )


def punched(frame, share=0.2, seed=1):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(line, code=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert "no report" not in result.stderr
        return result

    return invoke


def test_fills_are_values_that_the_column_can_hold():
    truth = survey()
    given = punched(truth)
    result = emstep.impute(given, draws=3)
    for table in (result.filled, *result.draws):
        assert table.notna().all(axis=None)
        pd.testing.assert_frame_equal(table.mask(given.isna()), given)
        assert table.volume.min() > 0 >= table.debt.max()
        assert (table.volume == table.volume.round(2)).all()
        assert not (table.dose % 5).any()
        assert not (table.visits % 1).any()
        for name in ("rating", "smokes", "stage", "owner"):
            assert set(table[name]) == set(truth[name])
    for name, error in result.errors.items():
        true, fills = truth[name][given[name].isna()], result.filled[name][given[name].isna()]
        found = (true != fills).mean() if name in ("smokes", "stage", "owner") else ((true - fills) ** 2).mean() ** 0.5
        assert name == "volume" or found == pytest.approx(error.error, rel=0.35, abs=0.07)  # its tail is too long
    assert np.mean([own.error / own.baseline for own in result.errors.values()]) < 0.7


def test_the_reported_error_is_not_flattered_by_the_fit():
    noise = punched(pd.DataFrame(np.random.default_rng(0).normal(size=(120, 15))))
    assert np.mean([own.error / own.baseline for own in emstep.impute(noise).errors.values()]) > 0.99


def test_a_column_seen_only_in_older_rows_stays_positive_and_small_in_the_young():
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 20, 500).round(1)
    volume = (1 + 20 / (1 + np.exp(13 - age)) * rng.lognormal(0, 0.2, 500)).round()
    stage = np.array(["child", "youth", "adult"])[np.digitize(age + rng.normal(size=500), [11, 15])]
    given = pd.DataFrame({"age": age, "volume": volume, "stage": stage})
    given.loc[(age < 8) | (rng.random(500) < 0.3), ["volume", "stage"]] = None
    result = emstep.impute(given, draws=2)
    for table in (result.filled, *result.draws):
        assert table.volume.min() >= 1
        assert table.volume[age < 8].mean() < 2.5
        assert (table.stage[age < 8] == "child").mean() > 0.85


def test_frames_keep_their_types():
    types = {"volume": "float32", "visits": "Int64", "rating": "category", "stage": "string", "owner": "boolean"}
    given = punched(survey(150)).astype(types).set_axis(range(300, 0, -2)).assign(day=pd.Timestamp("2020-01-01"))
    for filled in (emstep.impute(given).filled, emstep.Imputer().fit_transform(given)):
        assert filled.dtypes.equals(given.dtypes)
        assert filled.notna().all(axis=None)
        pd.testing.assert_frame_equal(filled.mask(given.isna()), given)
    table = pa.Table.from_pandas(given.drop(columns="rating"), preserve_index=False)
    filled = emstep.impute(table).filled
    assert filled.schema.types == table.schema.types
    assert not any(column.null_count for column in filled.columns)


def test_a_file_gets_fills_spelled_like_its_cells_and_keeps_the_rest(run):
    given = punched(survey(120))
    typed = given.assign(volume=given.volume.map("{:.2f}".format, na_action="ignore"), blank=None)
    typed = typed.astype({"visits": "Int64", "rating": "Int64", "dose": "Int64", "smokes": "Int64"})
    typed.assign(remark=[f"remark {i}" if i % 3 else None for i in range(120)]).to_csv("t.csv", index=False)
    printed = run("impute t.csv -o out --draws 2").stdout
    assert "Left out (empty): 'blank'" in printed
    assert "Left out (free text): 'remark'" in printed
    before = pd.read_csv("t.csv", dtype=str)
    for name in ("imputed", "draw_2"):
        after = pd.read_csv(f"out/{name}.csv", dtype=str)
        pd.testing.assert_frame_equal(after.mask(before.isna()), before)
        assert after.volume.str.fullmatch(r"\d+\.\d\d").all()
        assert (after.visits + after.rating + after.dose).str.isdigit().all()
        assert set(after.stage) == {"early", "mid", "late"}
        assert after.remark.isna().sum() == 40
    pd.testing.assert_frame_equal(pd.read_csv("out/was_filled.csv"), given.isna().astype(int))
    assert run("predict out/model.json t.csv").stdout == Path("out/imputed.csv").read_text()


def test_ids_are_never_touched_and_doses_are_used(run):
    rng = np.random.default_rng(0)
    dose = np.arange(1, 121)
    effect = (100 / (1 + dose / 4) + rng.normal(0, 0.5, 120)).round(1)
    frame = pd.DataFrame(
        {"id": dose, "dose": np.where(dose == 99, 121, dose), "effect": np.where(dose % 7, effect, 99)}
    )
    frame.to_csv("t.csv", index=False)
    run("impute t.csv --na 99 -o out")
    filled = pd.read_csv("out/imputed.csv")
    assert filled.id.equals(frame.id)
    assert abs(filled.effect - effect).max() < 5


@pytest.mark.parametrize("n_parts", [2, 6])
def test_parts_and_their_total_add_up(n_parts):
    rng = np.random.default_rng(0)
    parts = pd.DataFrame(rng.lognormal(np.linspace(0, 3, n_parts), 0.7, (150, n_parts)).round(1)).add_prefix("part")
    truth = parts.assign(total=parts.sum(axis=1).round(1), other=rng.normal(size=150))
    given = punched(truth, 0.15)
    result = emstep.impute(given, draws=2)
    (found,) = result.to_dict()["sums"]
    assert set(found.replace("=", "+").split(" + ")) == {*parts, "total"}
    alone = given.drop(columns="other").isna().sum(axis=1) == 1
    for table in (result.filled, *result.draws):
        np.testing.assert_allclose(table[parts.columns].sum(axis=1), table.total, atol=1e-9)
        own = table.drop(columns="other")
        assert (own >= 0).all(axis=None)
        assert own.equals(own.round(1))
        assert own[alone].equals(truth.drop(columns="other")[alone])


def test_shares_and_indicators_keep_their_constant_sums():
    rng = np.random.default_rng(0)
    shares = pd.DataFrame(rng.multinomial(100, rng.dirichlet([1, 2, 3], 300)), columns=list("abc"))
    flags = pd.DataFrame(np.eye(3)[rng.integers(3, size=300)], columns=list("xyz"))
    result = emstep.impute(punched(shares.join(flags)), draws=1)
    for table in (result.filled, *result.draws):
        assert (table.a + table.b + table.c == 100).all()
        assert (table.x + table.y + table.z == 1).all()
        assert table.min(axis=None) == 0
        assert table[list("xyz")].isin([0, 1]).all(axis=None)


def test_censored_cells_are_intervals():
    rng = np.random.default_rng(0)
    logs = rng.multivariate_normal([0, 4], [[1, 0.42], [0.42, 0.36]], 1000)
    lead, load = np.exp(logs[:, 0]).round(2), np.exp(logs[:, 1]).round()
    limits = rng.choice([0.5, 1.0], 1000)
    low, high = lead < limits, load > 100
    text = {
        "lead": np.where(low, [f"<{x}" for x in limits], lead.astype(str)),
        "load": np.where(high, ">100", load.astype(str)),
    }
    result = emstep.impute(pd.DataFrame(text), draws=8)
    for table in (result.filled, *result.draws):
        assert ((table.lead > 0) & (table.lead < limits))[low].all()
        assert (table.load[high] > 100).all()
        assert (table.lead[~low] == lead[~low]).all()
    drawn = np.log(pd.concat(result.draws))
    np.testing.assert_allclose(drawn.mean(), logs.mean(0), atol=0.07)
    np.testing.assert_allclose(drawn.std(), logs.std(0), rtol=0.09)
    assert drawn.corr().iloc[0, 1] == pytest.approx(np.corrcoef(logs.T)[0, 1], abs=0.06)


def test_a_saved_imputer_fills_new_rows(tmp_path):
    imputer, new = emstep.Imputer().fit(punched(survey())), punched(survey(60, seed=5))
    new.loc[0, ["stage", "volume"]], new["owner"] = ("unheard of", np.nan), np.nan
    imputer.save(tmp_path / "model.json")
    filled = emstep.load(tmp_path / "model.json").transform(new)
    pd.testing.assert_frame_equal(filled, imputer.transform(new))
    assert filled.notna().all(axis=None)
    assert filled.stage[0] == "unheard of"
    pd.testing.assert_frame_equal(
        emstep.predict(tmp_path / "model.json", new.iloc[:, ::-1]).filled, filled.iloc[:, ::-1]
    )
    stored = json.loads((tmp_path / "model.json").read_text())
    stored["margins"][6]["values"].append(3)
    (tmp_path / "model.json").write_text(json.dumps(stored))
    with pytest.raises(emstep.InputError, match="damaged"):
        emstep.load(tmp_path / "model.json")


@pytest.mark.filterwarnings("ignore")
def test_it_is_a_scikit_learn_transformer():
    check_estimator(emstep.Imputer(n_jobs=1))


def test_the_seed_decides_and_threads_change_nothing():
    given = punched(survey(150))
    first, second, other = (emstep.impute(given, draws=9, **own) for own in ({"n_jobs": 1}, {"n_jobs": 2}, {"seed": 1}))
    pd.testing.assert_frame_equal(first.draws[8], second.draws[8])
    assert not first.draws[8].equals(other.draws[8])
    assert not first.draws[8].equals(first.draws[0])


@pytest.mark.parametrize(("n", "d"), [(25, 400), (200, 120)])
def test_a_wide_table_is_filled_in_groups(n, d, tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)) + 0.5 * rng.normal(size=(n, d))
    given = np.where(missing := rng.random((n, d)) < 0.1, np.nan, truth)
    result = emstep.impute(given, draws=1)
    assert max(len(own.layout.owners) for own in result.model.copulas.ensembles) < 60
    assert (result.filled - truth)[missing].std() < 0.55 * (np.nanmean(given, 0) - truth)[missing].std()
    assert np.isfinite(result.draws[0]).all()
    result.save(tmp_path / "model.json")
    np.testing.assert_array_equal(emstep.load(tmp_path / "model.json").transform(given), result.filled)


def test_a_long_table_is_sampled_without_losing_a_rare_column(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_ROWS", 300)
    monkeypatch.setattr(fitting, "FEWEST_CELLS", 100)
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(50_000, 1)) + 0.2 * rng.normal(size=(50_000, 3))
    given = np.where(missing := rng.random(truth.shape) < [0, 0.2, 0.998], np.nan, truth)
    result = emstep.impute(given, draws=2)
    assert result.checks.n_rows < 600
    assert (result.filled - truth)[missing].std() < 0.35
    assert 0.28 < (result.draws[1] - truth)[missing].std() < 0.5


def test_options_of_the_normal_imply_it_and_json_keeps_its_keys(run):
    given = punched(survey(100))
    given[["volume", "dose"]].to_csv("numbers.csv", index=False)
    given.to_csv("mixed.csv", index=False)
    default, normal = (
        json.loads(run(f"impute numbers.csv --json {more}").stdout) for more in ("", "--family gaussian")
    )
    assert all(default[key] == normal[key] for key in normal)
    mixed = json.loads(run("impute mixed.csv --json").stdout)
    assert set(mixed) > set(normal)
    assert mixed["columns"] == list(given)[:6]
    np.testing.assert_allclose(mixed["mean"], survey(100).iloc[:, :6].mean(), rtol=0.15)
    assert np.shape(mixed["covariance"]) == (6, 6)
    for option in ("--errors", "--trace", "--start mean=0,0", "--fix mean=0,0"):
        assert "Log-likelihood" in run(f"impute numbers.csv {option}").stdout
        run(f"impute numbers.csv {option} --family copula", code=2)


def test_tiny_and_odd_tables():
    result = emstep.impute({"x": [5.0, 11.0, None], "y": [1e200, None, 3e200], "z": ["a", None, "b"]}, tol=1, draws=1)
    assert {type(note) for note in result.notes} == {FewCells, Unused}
    assert result.draws[0]["x"][2] in (5, 11)
    with pytest.warns(FitWarning):
        filled = emstep.Imputer().fit_transform(np.array([[1, np.nan, 2], [np.nan, np.nan, 2]]))
    np.testing.assert_array_equal(filled, [[1, np.nan, 2], [1, np.nan, 2]])
    with pytest.raises(emstep.InputError, match="'two' is not a number"):
        emstep.impute({"x": ["1", "two", "3.5", None], "y": [1, 2, 4, 3]})


def test_a_wholly_empty_row_keeps_its_place_and_two_units_stay_in_step(run):
    celsius = np.random.default_rng(0).normal(15, 8, 60).round(1)
    given = punched(pd.DataFrame({"c": celsius, "f": (1.8 * celsius + 32).round(2)}))
    given.loc[[3, 30]] = np.nan
    given.to_csv("t.csv", index=False)
    assert "f = 1.8 * c + 32" in run("impute t.csv -o out").stdout.replace("1.8 * c + 32 = f", "f = 1.8 * c + 32")
    filled = pd.read_csv("out/imputed.csv")
    assert (filled.c == celsius)[given.notna().any(axis=1)].all()
    assert filled.f.equals((1.8 * filled.c + 32).round(2))


def two_related_columns():
    x = np.random.default_rng(0).normal(size=40).round(2)
    return {"x": [np.nan, *x[1:]], "y": x**2}


def test_ids_come_back_with_all_their_digits(tmp_path):
    ids = {"id": [f"{i:04d}" for i in range(40)], "tweet_id": [str(1234567890123456789 + i) for i in range(40)]}
    pd.DataFrame(ids | two_related_columns()).to_csv(tmp_path / "t.csv", index=False)
    filled = emstep.impute(tmp_path / "t.csv").filled
    assert {name: filled[name].tolist() for name in ids} == ids


def test_durations_come_back_as_durations():
    frame = pd.DataFrame(two_related_columns())
    frame["x"] = pd.to_timedelta(frame["x"] + 5, "s")
    filled = emstep.impute(frame).filled
    pd.testing.assert_frame_equal(filled[1:], frame[1:])
    assert frame["x"].min() <= filled["x"][0] <= frame["x"].max()


@pytest.mark.parametrize("first", [None, "yes"])
def test_gaps_that_stay_in_a_constant_column_are_named(first):
    result = emstep.impute(two_related_columns() | {"ticked": [first, *["yes"] * 39]})
    assert result.filled["ticked"][0] == first
    assert any(isinstance(note, GapsLeft) for note in result.notes) == (first is None)

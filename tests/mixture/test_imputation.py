import numpy as np
import pandas as pd
import pytest
from mixture_cases import FULL

import emstep
from emstep.engine import Settings
from emstep.missing.normal import fit_normal


def table(n, seed=0, missing=0.25):
    rng = np.random.default_rng(seed)
    values = rng.multivariate_normal([1, 2, 3], FULL[0], n)
    return np.where(rng.random(values.shape) < missing, np.nan, values)


def test_holes_get_their_regression_on_the_rest_and_other_cells_stay():
    values = table(300)
    imputer = emstep.NormalImputer().fit(values)
    mean, covariance, expected = imputer.mean_, imputer.covariance_, values.copy()
    for row in expected:
        holes = np.isnan(row)
        slopes = np.linalg.solve(covariance[np.ix_(~holes, ~holes)], covariance[np.ix_(~holes, holes)])
        row[holes] = mean[holes] + (row - mean)[~holes] @ slopes
    filled = imputer.transform(values)
    np.testing.assert_allclose(filled, expected)
    np.testing.assert_array_equal(filled[~np.isnan(values)], values[~np.isnan(values)])


def test_monotone_holes_have_a_closed_form():
    """Anderson (1957): regress on the complete rows, then use the whole first column."""
    x, y = table(200, missing=0).T[:2]
    y[x > 1.3] = np.nan
    slope, intercept = np.polyfit(x[x <= 1.3], y[x <= 1.3], 1)
    imputer = emstep.NormalImputer().fit(np.column_stack([x, y]))
    np.testing.assert_allclose(imputer.mean_, [x.mean(), intercept + slope * x.mean()], atol=1e-4)
    assert imputer.covariance_[0, 1] == pytest.approx(slope * x.var(), abs=1e-4)


def test_mean_or_covariance_held():
    values = np.array([[5], [11], [np.nan], [np.nan]])
    unit = emstep.NormalImputer(covariance_init=1, fixed=["covariance"]).fit(values)
    assert (unit.mean_[0], unit.covariance_[0, 0]) == pytest.approx((8, 1))
    assert unit.standard_errors(values).errors["mean"] == pytest.approx(2**-0.5)
    centred = emstep.NormalImputer(mean_init=0, fixed=["mean"]).fit(values)
    assert (centred.mean_[0], centred.covariance_[0, 0]) == pytest.approx((0, 73), rel=1e-5)


def test_draws_pooled_by_rubins_rules_give_the_standard_error():
    values = table(400, missing=0.45)
    imputer = emstep.NormalImputer().fit(values)
    draws = np.array(imputer.draws(values, 200, random_state=0))
    assert (draws[:, ~np.isnan(values)] == values[~np.isnan(values)]).all()
    pooled = np.sqrt(draws.var(1).mean(0) / 400 + draws.mean(1).var(0))
    np.testing.assert_allclose(pooled, imputer.standard_errors(values).errors["mean"], rtol=0.07)
    np.testing.assert_allclose(np.mean([np.cov(draw.T) for draw in draws], 0), imputer.covariance_, atol=0.03)


def test_dependent_and_empty_columns_are_named():
    frame = pd.DataFrame(table(100, missing=0.1), columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="columns 'b', 'twice' are linearly dependent"):
        emstep.NormalImputer().fit(frame.assign(twice=2 * frame.b))
    with pytest.raises(ValueError, match="column 'blank' has no values"):
        emstep.NormalImputer().fit(frame.assign(blank=np.nan))


def test_too_sparse_a_table_is_refused_long_before_the_last_update():
    rng, steps = np.random.default_rng(0), []
    rows = np.where(rng.random((100, 20)) < 0.4, np.nan, rng.standard_normal((100, 20)))
    with pytest.raises(ValueError, match="all present in only 0 rows"):
        fit_normal(rows, settings=Settings(callback=steps.append))
    assert len(steps) < 1000


def test_saved_imputer_fills_alike(tmp_path):
    frame = pd.DataFrame(table(100), columns=["a", "b", "c"])
    imputer = emstep.NormalImputer().set_output(transform="pandas").fit(frame)
    imputer.save(tmp_path / "model.json")
    np.testing.assert_array_equal(emstep.load(tmp_path / "model.json").transform(frame), imputer.transform(frame))

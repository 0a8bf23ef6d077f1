import numpy as np
import pandas as pd
import pytest
from mixture_cases import FULL
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import emstep
from emstep.shell.estimator import FitWarning


def table(n, seed=0, missing=0.25):
    rng = np.random.default_rng(seed)
    values = rng.multivariate_normal([1, 2, 3], FULL[0], n)
    return np.where(rng.random(values.shape) < missing, np.nan, values)


def test_missing_cells_get_their_regression_on_the_rest_and_other_cells_stay():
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


def test_monotone_missing_cells_have_a_closed_form():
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


def sparse_table(n, d, missing):
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((n, 2)) @ rng.standard_normal((2, d)) + 0.5 * rng.standard_normal((n, d))
    return np.where(rng.random((n, d)) < missing, np.nan, truth), truth


@pytest.mark.parametrize("shape", [(100, 20, 0.4), (100, 30, 0.1), (25, 40, 0.1)])
def test_a_table_whose_likelihood_has_no_maximum_is_still_filled_well(shape, tmp_path):
    rows, truth = sparse_table(*shape)
    with pytest.warns(FitWarning, match="Ridge prior"):
        imputer = emstep.NormalImputer().fit(rows)
    holes = np.isnan(rows)
    assert (imputer.transform(rows) - truth)[holes].std() < 0.6 * (np.nanmean(rows, 0) - truth)[holes].std()
    assert np.isnan(imputer.standard_errors(rows).errors["mean"]).all()
    imputer.save(tmp_path / "model.json")
    draws = [model.draws(rows, 2, random_state=0) for model in (imputer, emstep.load(tmp_path / "model.json"))]
    np.testing.assert_allclose(*draws, atol=1e-6)
    assert 0.3 < (draws[0][0] - draws[0][1])[holes].std() < 2


def test_the_ridge_fit_is_the_mode_that_direct_optimisation_finds():
    rows, _ = sparse_table(7, 4, 0.3)
    with pytest.warns(FitWarning, match="Ridge prior"):
        imputer = emstep.NormalImputer().fit(rows)
    variances, lower = np.nanvar(rows, axis=0), np.tril_indices(4)

    def unpack(x):
        root = np.zeros((4, 4))
        root[lower] = x[4:]
        return x[:4], root @ root.T

    def cost(x):
        mean, cov = unpack(x)
        prior = -np.linalg.slogdet(cov)[1] - variances @ np.linalg.inv(cov).diagonal()  # two imagined rows
        seen = ((row, ~np.isnan(row)) for row in rows if not np.isnan(row).all())
        return -prior - sum(multivariate_normal(mean[o], cov[np.ix_(o, o)]).logpdf(row[o]) for row, o in seen)

    mean, covariance = unpack(minimize(cost, np.r_[np.zeros(4), np.eye(4)[lower]]).x)
    np.testing.assert_allclose(imputer.mean_, mean, atol=1e-3)
    np.testing.assert_allclose(imputer.covariance_, covariance, atol=1e-3)


def test_saved_imputer_fills_alike(tmp_path):
    frame = pd.DataFrame(table(100), columns=["a", "b", "c"])
    imputer = emstep.NormalImputer().set_output(transform="pandas").fit(frame)
    imputer.save(tmp_path / "model.json")
    np.testing.assert_array_equal(emstep.load(tmp_path / "model.json").transform(frame), imputer.transform(frame))


def test_impute_gives_back_what_it_was_given(tmp_path):
    values = table(100)
    expected = emstep.NormalImputer().fit_transform(values)
    frame = pd.DataFrame(values, columns=["a", "b", "c"], index=range(100, 200)).assign(note="x")
    frame.to_csv(tmp_path / "t.csv", index=False)
    results = [emstep.impute(data, draws=2, family="gaussian") for data in (values, frame, tmp_path / "t.csv")]
    np.testing.assert_allclose(results[0].filled, expected)
    pd.testing.assert_frame_equal(results[1].filled, frame.assign(**dict(zip("abc", expected.T, strict=True))))
    np.testing.assert_allclose(results[2].filled["b"], expected[:, 1])
    assert [len(result.draws) for result in results] == [2, 2, 2]
    results[1].save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(emstep.predict(tmp_path / "model.json", frame).filled, results[1].filled)

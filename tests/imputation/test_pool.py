import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as formulas

import emstep


def test_rubins_rules_agree_with_mice():
    """The figures are mice 3.15's pool.scalar(c(1.2, 0.9, 1.5, 1.1), c(.3, .35, .28, .31)^2, n = 30, k = 3)."""
    pooled = emstep.pool([1.2, 0.9, 1.5, 1.1], [0.3, 0.35, 0.28, 0.31], df=27)
    found = pooled.estimate, pooled.standard_error**2, pooled.df, pooled.missing_information
    assert found == pytest.approx((1.175, 0.174875, 7.2330762, 0.55487788), rel=1e-6)


def test_equal_analyses_give_the_complete_data_interval():
    pooled = emstep.pool([[2, 0]] * 3, [[0.5, 0]] * 3, level=0.9)
    np.testing.assert_allclose([pooled.low, pooled.high], [[2 - 1.6448536 / 2, 0], [2 + 1.6448536 / 2, 0]], atol=1e-6)
    assert pooled.p_value[0] == pytest.approx(6.334e-5, rel=1e-3)


def test_statsmodels_results_are_pooled_by_name():
    frames = [pd.DataFrame(np.random.default_rng(seed).normal(size=(30, 3)), columns=list("abc")) for seed in range(3)]
    fits = [
        formulas.ols(f"a ~ {terms}", own).fit() for own, terms in zip(frames, ["b + c", "c + b", "b + c"], strict=True)
    ]
    table = pd.DataFrame((pooled := emstep.pool(fits)).to_dict()).set_index("term")
    alone = emstep.pool([fit.params.c for fit in fits], [fit.bse.c for fit in fits], df=27)
    assert table.loc["c", ["estimate", "standard_error", "df"]].tolist() == pytest.approx(
        [alone.estimate, alone.standard_error, alone.df]
    )
    assert repr(pooled).splitlines()[1].startswith("Intercept")
    with pytest.raises(emstep.InputError, match="different terms, such as 'c'"):
        emstep.pool([fits[0], formulas.ols("a ~ b", frames[0]).fit()])


@pytest.mark.parametrize(
    "given", [([1.0], [0.1]), ([1, 2],), ([1, 2], [0.1]), ([1, 2], [1, -1]), ([[1], [1, 2]], [1, 1])]
)
def test_what_cannot_be_pooled_is_refused(given):
    with pytest.raises(emstep.InputError):
        emstep.pool(*given)

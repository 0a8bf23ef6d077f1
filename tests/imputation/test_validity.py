"""Regressions pooled over draws, against those of the full data."""

import numpy as np
import pandas as pd

import emstep


def simulated(seed, n):
    """A text predictor, a skewed one and their interaction. Cells go missing more often where z is high."""
    rng = np.random.default_rng(seed)
    group, z = rng.choice(3, n, p=[0.45, 0.35, 0.2]), rng.normal(size=n)
    full = pd.DataFrame({"group": np.array(list("abc"))[group], "x": rng.lognormal(0.25 * z, 0.6), "z": z})
    full["y"] = design(full) @ SLOPES + rng.normal(size=n)
    missing = rng.random((n, 4)) < np.outer(0.05 + 0.4 * full.z.rank() / n, [1, 1, 0, 1])
    return full, full.mask(missing)


SLOPES = np.array([1, 0.6, 0.5, 0.8, -0.6, 0.9, -0.7])


def design(table):
    b, c, x = table.group.to_numpy() == "b", table.group.to_numpy() == "c", table.x.to_numpy()
    return np.column_stack([np.ones(len(x)), x, table.z, b, c, x * b, x * c])


def regression(table, terms=design):
    x = terms(table)
    slopes, squares = np.linalg.lstsq(x, table.y.to_numpy())[:2]
    return slopes, np.sqrt(np.linalg.inv(x.T @ x).diagonal() * squares / (len(x) - len(slopes)))


def test_a_regression_with_an_interaction_is_unbiased_and_its_intervals_cover():
    shifts, covered = [], []
    for seed in range(40):
        full, given = simulated(seed, 400)
        pooled = emstep.pool(*zip(*map(regression, emstep.impute(given, draws=8, n_jobs=1).draws), strict=True), df=393)
        shifts.append((pooled.estimate - regression(full)[0]) / pooled.standard_error)
        covered.append((pooled.low < SLOPES) & (pooled.high > SLOPES))
    assert abs(np.mean(shifts, 0)).max() < 0.45  # chance alone gives 0.2, and one normal gives 2
    assert 0.9 < np.mean(covered) < 0.995


def test_text_is_used_when_drawing():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=600)
    length = (5 + 0.8 * kind + 0.5 * rng.normal(size=600)).round(1)
    width = (1.7 + 0.35 * length - 1.0 * (kind > 0) + 0.28 * rng.normal(size=600)).round(1)
    full = pd.DataFrame({"kind": np.array(list("abc"))[kind], "length": length, "y": width})
    draws = emstep.impute(full.assign(y=full.y.mask(rng.random(600) < 0.4)), draws=16).draws

    def terms(table):
        return np.column_stack([pd.get_dummies(table.kind).to_numpy(float), table.length])

    pooled = emstep.pool(*zip(*(regression(table, terms) for table in draws), strict=True))
    assert (abs(pooled.estimate - regression(full, terms)[0]) < 1.6 * pooled.standard_error).all()
    assert 0.2 < pooled.missing_information[-1] < 0.7


def test_a_rows_missing_cells_are_drawn_together():
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=500)
    full = pd.DataFrame(
        {"kind": np.array(["u", "v"])[kind], "a": 6 * kind + rng.normal(size=500), "c": rng.random(500)}
    )
    full["b"] = full.a + 0.2 * rng.normal(size=500)
    full.loc[:149, ["kind", "a", "b"]] = None
    drawn = pd.concat(table[:150] for table in emstep.impute(full, draws=4).draws)
    assert (drawn.a - drawn.b).std() < 0.3
    assert ((drawn.a > 3) == (drawn.kind == "v")).mean() > 0.95

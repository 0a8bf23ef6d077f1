import numpy as np

from emstep.kernels import lanes
from emstep.kernels.jit import OPTIONS, numba
from emstep.kernels.tiles import add_products, column_totals, from_tiles, to_tiles, weighted_sums


@numba.njit(**OPTIONS)
def exp_and_log(x, out):
    for g in range(len(x)):
        lanes.store(out, (0, g), lanes.exp(lanes.load(x, (g,))))
        lanes.store(out, (1, g), lanes.ln(lanes.load(out, (0, g))))


def test_exp_and_log_match_numpy():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 8)) * np.geomspace(1e-3, 700, 2000)[:, None]
    x[0, :3] = -np.inf, np.nan, -709
    out = np.empty((2, *x.shape))
    exp_and_log(x, out)
    assert (out[0, 0, :3] == 0).all()
    assert (np.abs(out[0, 1:] / np.exp(x[1:]) - 1) < (4 + np.abs(x[1:])) * 2e-16).all()
    np.testing.assert_allclose(out[1, 1:], np.log(out[0, 1:]), rtol=1e-15, atol=1e-18)


def test_tile_products_match_matrix_products():
    rng = np.random.default_rng(1)
    for n, d, k in [(1, 1, 1), (13, 3, 5), (700, 6, 2), (300, 7, 9)]:
        table, weights, coefficients = rng.normal(size=(n, d)), rng.random((n, k)), rng.normal(size=(k, d))
        out = to_tiles(weights)
        add_products(to_tiles(table), coefficients, out)
        np.testing.assert_allclose(from_tiles(out, n), weights + table @ coefficients.T)
        np.testing.assert_allclose(weighted_sums(to_tiles(weights, padding=0), to_tiles(table)), weights.T @ table)
        np.testing.assert_allclose(column_totals(to_tiles(table, padding=0)), table.sum(0))

"""Fits in child processes, after the parent has used its own threads."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import emstep


def fitted_means(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((60_000, 2)) + 5 * rng.integers(2, size=(60_000, 1))
    return emstep.GaussianMixture(2, random_state=0, n_init=2, n_jobs=2).fit(values).means_.tolist()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", ["threads", "fork"])
def test_concurrent_fits_match(kind):
    if kind == "fork" and kind not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    expected = [fitted_means(seed) for seed in range(3)]
    pool = (
        ThreadPoolExecutor
        if kind == "threads"
        else partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context(kind))
    )
    with pool(2) as running:
        assert list(running.map(fitted_means, range(3), timeout=120)) == expected

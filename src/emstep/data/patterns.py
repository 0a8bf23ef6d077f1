"""Rows of whole numbers that repeat, so that each pattern's density need be worked out only once."""

import numpy as np

from emstep.data.dataset import Dataset
from emstep.engine.values import Array

SPARE_BITS = 12  # with over 2**12 times more possible patterns than rows, too few repeat to repay the sort


def row_keys(values: Array, most_bits: float) -> Array | None:
    """A whole number that tells apart rows of counts or codes, if `most_bits` are enough for it."""
    n_levels = np.nan_to_num(np.fmax.reduce(values)) + 2.0
    if np.log2(n_levels).sum() > most_bits:
        return None
    keys = np.zeros(len(values))
    for column, n in zip(values.T, n_levels, strict=True):
        keys = keys * n + np.fmin(column, n - 1)
    return keys.astype(np.int64)


def merge_repeats(data: Dataset) -> Dataset:
    """The distinct rows with their total weights, if the response is all that tells rows apart and has few patterns."""
    if data.offsets is not None or data.arrays.keys() - {"response", "weights"}:
        return data
    if (keys := row_keys(data.response, min(50, np.log2(len(data.response)) + SPARE_BITS))) is None:
        return data
    _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
    return data.replace(response=data.response[firsts], weights=np.bincount(patterns, data.weights).astype(float))

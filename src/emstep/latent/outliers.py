"""Wild cells, such as typing slips: a few values that a wide gap parts from all the rest of their column."""

from collections.abc import Sequence

import numpy as np

from emstep.data.scratch import row_slices
from emstep.diagnostics import Diagnostic
from emstep.engine.values import Array

MOST_WILD = 0.02  # of a column's values, at each end; more would set aside small clusters, and fewer miss slips
FEWEST_VALUES = 5  # distinct ones in the rest; with fewer, their range says nothing of what is far
GAP = 2.0  # times the range of the rest, which the tail of no usual distribution leaves empty
SMALL_SAMPLE_GAP = 20.0  # over the number of rows, and added to that: a few rows leave wide gaps by chance
LOG_GAP = 0.8  # the same on a log scale, so that the long tail of a skewed column is not wild


class Outliers(Diagnostic):
    """Rows lie so far from all others that they were kept out of the clusters or states."""


def fences(values: Array, columns: Sequence[int] | None = None) -> tuple[Array, Array]:
    """The least and the greatest value in each column of (n, d) `values` that is not wild.

    Only `columns` are looked at, if given.

    >>> fences(np.array([[5.1], [4.9], [4.7], [99999], [5.0], [5.4], [4.6]]))
    (array([4.6]), array([5.4]))
    """
    low, high = np.full(values.shape[1], -np.inf), np.full(values.shape[1], np.inf)
    for j in range(values.shape[1]) if columns is None else columns:
        ordered = np.sort(np.asarray(values[:, j], float))
        if len(ordered := ordered[np.isfinite(ordered)]):
            most = max(1, int(MOST_WILD * len(ordered)), min(3, len(ordered) // 10))
            # Wild values at one end would hide those at the other, so the far end is left out of each test.
            spare = most if len(ordered) > 4 * FEWEST_VALUES else 0
            low[j], high[j] = -_last_tame(-ordered[::-1][spare:], most), _last_tame(ordered[spare:], most)
    return low, high


def wild_cells(values: Array, low: Array, high: Array) -> Array:
    """(n, d): which cells lie outside the `fences`. A missing cell does not."""
    return (values < low) | (values > high)


def wild_rows(values: Array, low: Array, high: Array) -> Array:
    """The positions of the rows that have a wild cell."""
    slices = row_slices(values)
    return np.concatenate([rows.start + np.flatnonzero(wild_cells(values[rows], low, high).any(1)) for rows in slices])


def _last_tame(ordered: Array, most: int) -> float:
    """The value below the lowest wide gap among the last `most` gaps."""
    if len(ordered) <= most + 1:
        return ordered[-1]
    reach = ordered - ordered[0]
    tame, beyond = reach[-most - 1 : -1], reach[-most:]
    n_distinct = np.cumsum(np.diff(reach, prepend=-1) > 0)
    # The offset makes the scale logarithmic for a skewed column, and nearly straight for a symmetric one.
    offset = max(reach[len(reach) // 2], reach[min(reach.searchsorted(0, "right"), len(reach) - 1)], 1e-300)
    with np.errstate(over="ignore", invalid="ignore"):
        is_wide = (beyond - tame > (GAP + SMALL_SAMPLE_GAP / len(ordered)) * tame) & (
            np.log1p(beyond / offset) > (1 + LOG_GAP) * np.log1p(tame / offset)
        )
    is_wide &= n_distinct[-most - 1 : -1] >= FEWEST_VALUES
    return ordered[-most - 1 + is_wide.argmax()] if is_wide.any() else ordered[-1]

"""What the gaps between a column's values say about how it was recorded."""

import numpy as np

from emstep.engine.values import Array

NOISE_RANGE, NOISE_RATIO = 1e3, 1e8  # the least gaps are noise if this alike, and this far below all the others
FEWEST_STEPS = 4  # further gaps that show it; fewer could be those between tight groups
ON_ONE_VALUE = 0.4  # sd, in steps of rounding, at which a normal gives its own step a probability of 1
WINDOWS = 10  # a column's distinct values are cut into this many runs; more would see finer groups, and more noise
WINDOWS_TO_SD = 5.0  # for one normal, this times a run's usual width is 1.5 sd, so that only real groups lower it


def sorted_gaps(sample: Array) -> Array:
    """(d, n): the gaps between each column's distinct values, rising, and then infinities."""
    gaps = np.sort(np.ascontiguousarray(sample.T))
    gaps[:, :-1], gaps[:, -1] = gaps[:, 1:] - gaps[:, :-1], np.inf
    gaps[~(gaps > 0)] = np.inf
    gaps.sort()
    # Differences of rounded values, such as 0.3 - 0.2 and 0.1, are equal but for a few units of float64's last place.
    n_least = (gaps <= NOISE_RANGE * gaps[:, :1]).sum(1)
    places = np.minimum(n_least[:, None] + [0, FEWEST_STEPS], gaps.shape[1] - 1)
    following, later = np.take_along_axis(gaps, places, 1).T
    for j in np.flatnonzero((following > NOISE_RATIO * gaps[:, 0]) & (later < np.inf)):
        gaps[j] = np.append(gaps[j, n_least[j] :], np.full(n_least[j], np.inf))
    return gaps


def rounding_steps(sample: Array) -> Array:
    """The step to which each column is rounded: its least gap, or 0 if it has a single value."""
    return np.nan_to_num(sorted_gaps(sample)[:, 0], posinf=0.0)


def local_variances(sample: Array) -> Array:
    """Each column's variance, or less if its values lie in tight groups far apart, which would inflate that."""
    variances = np.nanvar(sample, 0)
    for j, column in enumerate(sample.T):
        distinct = np.unique(column[~np.isnan(column)])
        if (run := len(distinct) // WINDOWS) > 1:
            variances[j] = min(variances[j], (WINDOWS_TO_SD * np.median(distinct[run:] - distinct[:-run])) ** 2)
    return variances

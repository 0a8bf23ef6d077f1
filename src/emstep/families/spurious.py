"""Telling a real small or tight normal component from one that a few rows make by chance.

A component that lies far from all the others is always real, be it a single wild row.
"""

from math import lgamma, log

import numpy as np

from emstep.engine.values import Array
from emstep.families.floors import Floors, not_above, variances_of
from emstep.families.matrices import whiten

THIN = 1e-4  # of the columns' whole variance; the usual mark of a degenerate solution
THINNER_THAN_OTHERS = 0.05  # of the variance within components; a higher share suspects real tight groups
SPECK = 0.04  # of the rows: inside another component, a thin one this small is suspect however thin it is
LOG_UNLIKELY = -7.0  # an alignment that chance gives less often than this is believed
ROWS_PER_DIMENSION = 10  # so is a thin component with more rows than this, which saves the test
MASS_EXCESS, MASS_ROWS = 3.0, 5.0  # a point mass has this many times the rows expected there, and this many more
FAR = 7.0  # standard deviations of the other components' rows; no tail of theirs reaches there


def stands_apart(means: Array, covariances: Array, counts: Array, component: int) -> bool:
    """For one climb: whether a component lies far outside the others' rows in some column."""
    shares = np.where(np.arange(len(counts)) == component, 0, counts)
    shares /= shares.sum() or 1
    centre = shares @ means
    variances = shares @ (variances_of(covariances) + (means - centre) ** 2)
    return bool(((means[component] - centre) ** 2 > FAR**2 * variances).any())


def spikes(floors: Floors, means: Array, covariances: Array, counts: Array) -> Array:
    """Which components are narrower than the rounding, on a value that is hardly more common than its neighbours.

    Only a floor of the user's own lets that happen. `counts` is (climbs, k).
    """
    variances, k = variances_of(covariances), counts.shape[1]
    narrow, found = variances < floors.rounding, np.zeros(counts.size, bool)
    for c, j in np.argwhere(narrow).tolist():
        others = [other for other in range(c - c % k, c - c % k + k) if not narrow[other, j]]
        own = variances[others, j]
        densities = np.exp(-0.5 * (means[others, j] - means[c, j]) ** 2 / own) / np.sqrt(2 * np.pi * own)
        found[c] |= counts.flat[c] < MASS_ROWS + MASS_EXCESS * floors.steps[j] * (counts.flat[others] @ densities)
    return found


def slivers(floors: Floors, means: Array, covariances: Array, counts: Array) -> Array:
    """Which components are far thinner than the others of their climb, and so small that some such set of rows would
    line up by chance. Each must also be thin beside the whole data, or lie inside another.

    `counts` is (climbs, k).
    """
    (n_climbs, k), d, rows = counts.shape, means.shape[1], counts.ravel()
    found = rows < ROWS_PER_DIMENSION * (d + 1)
    if not found.any():
        return found
    totals, by_climb = counts.sum(1), covariances.reshape(n_climbs, k, -1)
    within = (counts * (THINNER_THAN_OTHERS / totals[:, None]))[:, None] @ by_climb
    found &= not_above((by_climb - within).reshape(covariances.shape), np.zeros(d))
    if not len(suspects := np.flatnonzero(found)):
        return found
    floored = floors.n_floored(covariances) > floors.n_flat
    for c, thinness in zip(suspects.tolist(), _thinness(floors, covariances[suspects]).tolist(), strict=True):
        n, m, climb = float(totals[c // k]), float(rows[c]), slice(c - c % k, c - c % k + k)
        # Among the C(n, m) sets of m rows, each row past those that define a plane lies this near it by chance.
        log_sets, n_anchors = lgamma(n + 1) - lgamma(m + 1) - lgamma(n - m + 1), d if covariances.ndim == 3 else 1
        found[c] = log_sets + 0.5 * (m - n_anchors) * log(max(thinness, 1e-300)) > LOG_UNLIKELY and (
            thinness < THIN
            or ((m < SPECK * n or floored[c]) and _lies_inside_another(means[climb], covariances[climb], c % k))
        )
    return found


def _thinness(floors: Floors, covariances: Array) -> Array:
    if covariances.ndim == 2:
        return np.where(floors.constant, 1, np.minimum(covariances, floors.variances) / floors.variances).min(1)
    lengths = np.linalg.eigvalsh(covariances / np.outer(*[np.sqrt(floors.variances)] * 2))
    return lengths[:, min(floors.n_flat, lengths.shape[1] - 1)]


def _lies_inside_another(means: Array, covariances: Array, component: int) -> bool:
    gaps = means[component] - means
    scaled = (
        gaps / np.sqrt(covariances) if covariances.ndim == 2 else (whiten(covariances)[0] @ gaps[:, :, None])[:, :, 0]
    )
    return bool((np.square(scaled).sum(1) < (means.shape[1] ** 0.5 + 3) ** 2).sum() > 1)  # one is itself

"""Telling a real small component from a few rows that happen to lie close to a point or a line."""

import numpy as np

from emstep.engine.values import Array
from emstep.families.gamma_functions import log_gammas

ROWS_PER_TERM = 3  # a fit to more rows than this is believed; a higher number suspects real small groups
LOG_UNLIKELY = -7.0  # so is one that chance gives less often than this
FAR = 4.0  # and one that lies this many of the largest component's standard deviations from it


def fits_by_chance(counts: Array, n_terms: int, narrowing: Array, centres: Array, sds: Array) -> Array:
    """Which small components fit their rows no more closely than some such set of rows would by chance.

    `counts` is (climbs, k). The others are (components, columns): each spread over that of one component fitted to all
    the rows, and the centres with the standard deviations about them.

    If all rows came from one normal, the squared residuals of m of them about their own fit would add to a chi-square
    on m - terms degrees of freedom. Chernoff's bound on its lower tail is taken over all the sets of m rows.
    """
    (n_climbs, k), rows = counts.shape, counts.ravel()
    if not (small := (rows < ROWS_PER_TERM * (n_terms + 1)) & (k > 1)).any():
        return small
    degrees, totals = np.maximum(rows - n_terms, 0.5), counts.sum(1).repeat(k)
    shares = np.clip(narrowing**2 * (rows / degrees)[:, None], 1e-300, 1)
    whole, chosen, others = log_gammas(np.array([totals, rows, totals - rows]) + 1)[0]
    tails = degrees / 2 * (np.log(shares) + 1 - shares).sum(1)
    main = (counts.argmax(1) + k * np.arange(n_climbs)).repeat(k)
    apart = (np.abs(centres - centres[main]) > FAR * sds[main]).any(1)
    # If all are small, none is a yardstick, and the chance of the whole partition decides.
    together = whole + (tails - chosen).reshape(-1, k).sum(1).repeat(k)
    return small & np.where(
        small[main], together > LOG_UNLIKELY, (whole - chosen - others + tails > LOG_UNLIKELY) & ~apart
    )

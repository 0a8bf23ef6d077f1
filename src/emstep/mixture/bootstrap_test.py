"""The parametric bootstrap of the likelihood ratio of k against k + 1 components (McLachlan 1987).

The ratio has no chi-squared distribution, since k components lie on the edge of the range of k + 1.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from emstep.data.dataset import Dataset
from emstep.engine import Settings
from emstep.engine.climb import FAILURES
from emstep.engine.progress import ProgressBar
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.latent.roles import NO_ROLES
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.rows import typical_rows

MOST_REPLICATES = 199  # the least p-value is then 0.005
ENOUGH_EXCEEDANCES = 15  # after these the p-value is known to be large, and sampling stops (Besag & Clifford 1991)
TESTED_ROWS = 5000  # with more, any real table rejects, and the test takes minutes
N_STARTS = 4  # the data and each replicate get the same search, which keeps the test valid however thorough it is
TOL_PER_ROW = 1e-5


class RatioTest(NamedTuple):
    """A small `p_value` says that k + 1 components fit better than k would by chance."""

    k: int
    statistic: float
    """Twice the gain in log-likelihood."""
    p_value: float
    replicates: int
    n_rows: int

    def __str__(self) -> str:
        verdict = "fit better than chance allows" if self.p_value <= 0.05 else "fit no better than chance allows"
        return (
            f"{self.k + 1} clusters {verdict}: p = {self.p_value:.3g} against {self.k} (likelihood ratio "
            f"{self.statistic:.2f} on {self.n_rows:,} rows, {self.replicates} bootstrap samples)."
        )


def ratio_test(mixture: FittedMixture, data: Dataset, seed: int | None, progress: bool = True) -> RatioTest:
    family, k, rng = mixture.family, mixture.k, np.random.default_rng(seed)
    if (
        any(part.n_outcomes < part.n_columns for part, _, _ in family.parts())
        or mixture.fixed
        or mixture.roles != NO_ROLES
    ):
        raise InputError("--test simulates whole rows, so it cannot go with --fix or columns in other roles")
    rows = typical_rows(data, TESTED_ROWS, rng)
    rows = rows[mixture.labels(rows) >= 0]

    def ratio(values: Array) -> tuple[float, FittedMixture]:
        settings = Settings(n_init=N_STARTS, seed=int(rng.integers(1 << 32)), progress=False)
        fewer, more = (fit_mixture(family, own, values, tol=TOL_PER_ROW, settings=settings) for own in (k, k + 1))
        return max(0.0, 2 * (more.log_likelihood - fewer.log_likelihood)) if more.usable else 0.0, fewer

    (observed, null), n_drawn, n_beyond = ratio(rows), 0, 0
    with ProgressBar(progress) as bar:
        for attempt in range(MOST_REPLICATES):
            bar.show("testing", attempt / MOST_REPLICATES)
            drawn = rng.permutation(null.sample(len(rows), rng)[0])
            with suppress(*FAILURES):
                n_beyond += ratio(np.where(np.isnan(rows), np.nan, drawn))[0] >= observed
                n_drawn += 1
            if n_beyond == ENOUGH_EXCEEDANCES:
                return RatioTest(k, observed, n_beyond / n_drawn, n_drawn, len(rows))
    return RatioTest(k, observed, (n_beyond + 1) / (n_drawn + 1), n_drawn, len(rows))

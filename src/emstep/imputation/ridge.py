"""A normal for tables with too few rows for their missing cells, whose likelihood has no maximum."""

from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.families import Gaussian
from emstep.families.priors import NormalWishart

ROWS_PER_COLUMN = 0.5  # near the least error in the fills, for weak and strong correlations alike


class RidgeGaussian(Gaussian, register_name=False):
    """Adds imagined rows with the columns' own variances and no correlation: Schafer's (1997) ridge prior."""

    name = Gaussian.name  # the prior shapes the fit only, so a model file holds a plain normal

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        super().survey(values, sample, sample_weights)
        n_imagined = ROWS_PER_COLUMN * self.n_columns
        scatter = n_imagined * np.diag(np.where(self.floors.constant, 0.0, self.floors.variances))
        self.prior = NormalWishart(self.floors.means[None], np.zeros(1), scatter[None], np.full(1, n_imagined))

    def maximize(self, params: Any, stats: Any) -> Any:
        return self.prior.maximize(self, params, stats)

    def log_prior(self, params: Any) -> float:
        return self.prior.log_density(self, params)

    def project(self, params: Any, plain: Any) -> Any:
        """Not offered, since `gradient` leaves the prior out."""
        return None

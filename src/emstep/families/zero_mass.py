"""What the gamma and log-normal families share: positive values, and a mass at zero in columns that have zeros."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.families.columns import Lines, ratio, standardized
from emstep.families.counts import finite_log
from emstep.families.parameters import NEARLY_CERTAIN, Probability
from emstep.families.sufficient import ContinuousFamily
from emstep.families.support import NON_NEGATIVE

ZERO_MASSES = Probability("zero mass")


class ZeroMassFamily(ContinuousFamily, register_name=False):
    """The last parameter is `zero_masses`. The first two features say whether a cell is zero, and whether positive.

    `zeros` has the positions of the columns with a mass at zero. A fit adds those in which it finds zeros.
    """

    support = NON_NEGATIVE

    def __init__(self, zeros: Sequence[int] = ()) -> None:
        self.zeros = [int(column) for column in zeros]

    def options(self) -> dict[str, Any]:
        return {"zeros": self.zeros} if self.zeros else {}

    @property
    def has_zeros(self) -> Array:
        return np.isin(np.arange(self.n_columns), self.zeros)

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        self.zeros = np.flatnonzero(self.has_zeros | (np.fmin.reduce(values) == 0)).tolist()
        super().survey(values, sample, sample_weights)
        masses = np.clip(self.overall.zero_masses, 1e-4 * self.has_zeros, 1 - 1e-4)  # the sample may have missed some
        self.overall = self.overall._replace(zero_masses=masses)

    def embed(self, values: Array) -> Array:
        smallest = np.fmin.reduce(np.where(values > 0, values, np.nan), initial=1e140)
        return standardized(np.log(np.maximum(values, smallest / 2)))

    def residuals(self, values: Array, fitted: Array) -> Array:
        logs = np.log(np.where(values > 0, values, np.nan))
        return logs - self.link.apply(fitted) if self.link else logs

    @staticmethod
    def mass_coefficients(params: Any) -> tuple[Array, Array]:
        return finite_log(params.zero_masses), finite_log(1 - params.zero_masses)

    @staticmethod
    def best_masses(params: Any, stats: Array) -> Array:
        return np.minimum(ratio(stats[:, 0], stats[:, 0] + stats[:, 1], params.zero_masses), NEARLY_CERTAIN)

    @staticmethod
    def mass_gradient(params: Any, stats: Array) -> Array:
        masses, none = params.zero_masses, np.zeros(params.zero_masses.shape)
        return ratio(stats[:, 0], masses, none) - ratio(stats[:, 1], 1 - masses, none)

    def continuous_rows(self, params: Any, counts: Array) -> Array:
        return counts[:, None] * (1 - params.zero_masses)

    def sizes(self, k: int) -> list[int]:
        return [*super().sizes(k)[:-1], k * len(self.zeros)]

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        *others, masses = super().charts(params, counts)
        return [*others, masses._replace(boundary=masses.boundary & np.tile(self.has_zeros, len(counts)))]

    def with_zeros(self, params: Any, components: Array, positive: Array, rng: np.random.Generator) -> Array:
        return np.where(rng.random(positive.shape) < params.zero_masses[components], 0.0, positive)

    def column_density(self, params: Any, column: int, x: Array) -> Array:
        """Of the positive values: the mass at zero is not a density."""
        return super().column_density(params, column, x) * (x > 0)

    def table(self, params: Any, columns: list[str]) -> Lines:
        lines = super().table(params._replace(zero_masses=params.zero_masses.round(12)), columns)  # as EM leaves a 0
        return lines[: -self.n_columns] + [lines[column - self.n_columns] for column in self.zeros]

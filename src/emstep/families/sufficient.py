"""Families whose log density is linear in a few functions of each cell, with columns independent within a component."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.families.chance import fits_by_chance
from emstep.families.columns import ratio
from emstep.families.counts import LOG_ZERO
from emstep.families.family import Collapse, Collect
from emstep.families.parameters import NEGLIGIBLE_COUNT
from emstep.families.spacing import ON_ONE_VALUE, rounding_steps
from emstep.families.tiled import TiledFamily
from emstep.kernels.tiles import add_products, empty_tiles, to_tiles, weighted_sums

FEWEST_ROWS = 2.5  # two rows always fit a location and a spread, and tell nothing


class Features(NamedTuple):
    tiles: Array
    """(groups, features x columns, 8), zero where a cell is missing."""
    constants: Array
    """(groups, 1, 8): the terms of each row's log density that involve no parameter."""


class SufficientFamily(TiledFamily, register_name=False):
    """A subclass gives the `features` of a cell and their `coefficients`. Its statistics are (k, features, columns)."""

    typical = 1.0
    """Any value in the support. It stands in for missing cells while features are worked out."""

    @abstractmethod
    def features(self, cells: Array) -> tuple[Sequence[Array], Any]:
        """Arrays shaped like the tiles of `cells`; and the terms of the log density that involve no parameter."""

    @abstractmethod
    def coefficients(self, params: Any) -> Sequence[Array]:
        """(k, columns) for each feature, with `finite_log` for logs."""

    def encode(self, values: Array) -> Features:
        self.check(values)
        cells = to_tiles(values)
        present = ~np.isnan(cells)
        features, constants = self.features(np.where(present, cells, self.typical))
        tiles = np.concatenate([own * present for own in features], axis=1, dtype=float)
        return Features(tiles, np.sum(constants * present, axis=1, keepdims=True))

    def prepare(self, params: Any) -> Any:
        return np.concatenate(self.coefficients(self.validated(params)), axis=1)

    def evaluate(self, prepared: Any, cells: Features) -> tuple[Array, Collect]:
        k, log_densities = len(prepared), empty_tiles(len(cells.tiles), len(prepared))
        log_densities[:] = cells.constants
        add_products(cells.tiles, prepared, log_densities)
        if np.fmin.reduce(prepared, axis=None) <= LOG_ZERO:
            log_densities[log_densities <= LOG_ZERO / 2] = -np.inf
        return log_densities, lambda weights: weighted_sums(weights, cells.tiles).reshape(k, -1, self.n_columns)

    @staticmethod
    def per_component(
        coefficients: Sequence[Array], features: Sequence[Array], constants: Array
    ) -> tuple[Array, Collect]:
        """`evaluate` for (groups, k or 1, columns, 8) features, which in a regression differ by component."""
        terms = sum(own[:, :, None] * feature for own, feature in zip(coefficients, features, strict=True))
        log_densities = np.sum(terms, axis=2) + constants
        log_densities[log_densities <= LOG_ZERO / 2] = -np.inf
        return log_densities, lambda w: np.stack([np.einsum("gkl,gkdl->kd", w, own) for own in features], axis=1)


class ContinuousFamily(SufficientFamily, register_name=False):
    """The second parameter sets the spread. As it shrinks onto a few rows, the likelihood grows without bound."""

    @abstractmethod
    def spreads(self, params: Any) -> tuple[Array, Array]:
        """(k, columns) each: the spread on the family's own scale, 0 at its limit; and the sd in the data's units."""

    def continuous_rows(self, params: Any, counts: Array) -> Array:
        """The expected number of cells that set the spread, shaped to broadcast over components and columns."""
        return counts[:, None]

    def survey(self, values: Array, sample: Array, sample_weights: Array) -> None:
        self.steps = rounding_steps(sample)
        super().survey(values, sample, sample_weights)

    def collapses(self, params: Any, counts: Array) -> list[Collapse]:
        k, name = self.k or len(counts), self.parameter_names[1]
        found: list[Collapse] = [None] * (len(counts) // k)
        if name in self.fixed:
            return found
        (spreads, sds), rows = self.spreads(params), self.continuous_rows(params, counts)
        narrowing = ratio(spreads, self.spreads(self.overall)[0], np.ones(spreads.shape))
        slivers = fits_by_chance(counts.reshape(-1, k), 1, narrowing, self.moments(params)[0], sds)
        flaws = {
            "has too few rows to estimate its spread": (rows < FEWEST_ROWS) & (k > 1),
            "has collapsed onto tied values": (spreads == 0) | ((sds < ON_ONE_VALUE * self.steps) & (k > 1)),
            "is a thin sliver through a few rows": slivers[:, None],
        }
        for flaw, marks in flaws.items():
            for c in np.flatnonzero((marks & (rows > NEGLIGIBLE_COUNT)).any(1)).tolist():
                found[c // k] = found[c // k] or (c % k, flaw)
        return found

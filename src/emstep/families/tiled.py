"""The base of the families that work on the kernels' tiles, and that can take predictors."""

from abc import abstractmethod
from typing import Any

from emstep.engine.values import Array
from emstep.families.family import Collect, Family
from emstep.families.links import IDENTITY, CollectScores
from emstep.kernels.tiles import from_tiles, to_tiles


class TiledFamily(Family, register_name=False):
    """A family that writes `encode` and `evaluate` on tiles, for speed, in place of `log_density` and `statistics`.

    It marginalises missing cells, takes held parameters and batches, and its `estimate` copes with empty components.

    >>> from emstep.families import Poisson
    >>> issubclass(Poisson, TiledFamily)
    True
    """

    takes_missing = takes_fixed = batched = True

    @abstractmethod
    def encode(self, values: Array) -> Any: ...

    @abstractmethod
    def evaluate(self, prepared: Any, cells: Any) -> tuple[Array, Collect]: ...

    def log_density(self, params: Any, rows: Array) -> Array:
        return from_tiles(self.evaluate(self.prepare(params), self.encode(rows))[0], len(rows))

    def statistics(self, params: Any, rows: Array, responsibilities: Array) -> Any:
        return self.evaluate(self.prepare(params), self.encode(rows))[1](to_tiles(responsibilities, padding=0))

    def maximize(self, params: Any, stats: Any) -> Any:
        return self.hold_fixed(params, self.estimate(params, stats))

    # For a family with a `link` and independent columns

    def encode_responses(self, values: Array) -> Any:
        """The `cells` of `at_predictors`."""
        return self.encode(values)

    def at_predictors(self, params: Any, predictors: Array, cells: Any) -> tuple[Array, CollectScores]:
        """`evaluate`, with (groups, k, columns, 8) linear predictors in place of the first parameter."""
        raise NotImplementedError

    def observed(self, values: Array) -> tuple[Array, str]:
        """The responses on the scale of the first parameter, and what to call them, with {} for the column's name."""
        return values, "{}"

    def predictor_spreads(self, params: Any) -> Any:
        """(k, columns): the responses' sd on the scale of the linear predictor, or None if it cannot shrink to 0."""
        return self.units(params)[0] if self.link is IDENTITY else None

    def maximize_rest(self, params: Any, stats: Any) -> Any:
        """The M-step of the other parameters, from `Scores.rest`. The first is held where the predictor is zero."""
        return self.maximize(params, stats)

    def rest_gradient(self, params: Any, stats: Any) -> Any:
        return self.gradient(params, stats)

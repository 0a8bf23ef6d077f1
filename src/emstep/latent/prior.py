"""The prior of the hidden labels: a mixture's weights, or a hidden Markov model's start and transitions."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.families.parameters import NEGLIGIBLE_COUNT, read_probabilities, short_of_zero

NO_COUNT = 1e-60  # a smaller total may come from the recursions' floor alone, and says nothing of how to share it


@dataclass(frozen=True, eq=False)
class Probabilities:
    """Probabilities of k labels that are the same for every row: one set of shape (k,), or (k, k) for transitions.

    The value is an array of `shape`, and its statistics are the expected counts, shaped alike. A batch of climbs is
    their arrays joined along the first axis.

    >>> Probabilities("weights", (2,)).maximize(np.array([0.5, 0.5]), np.array([30.0, 10.0])).tolist()
    [0.75, 0.25]
    """

    name: str
    shape: tuple[int, ...]
    given: Array | None = None
    """The value that every start takes. Its zeros stay zero."""
    held: bool = False
    pseudocounts: Any = 0.0
    """A number, or an array of `shape`."""
    n_draws: float = 1.0
    """About how many labels are drawn from it."""

    @cached_property
    def flat(self) -> bool:
        return not np.any(self.pseudocounts)

    @property
    def n_parameters(self) -> int:
        """Neither a held value nor a given zero counts."""
        size = prod(self.shape) if self.given is None else int(np.count_nonzero(self.given))
        return 0 if self.held else size - prod(self.shape[:-1])

    def guided(self, start: Any, held: bool) -> Self:
        """With a user's starting value, or None. A single set that is held without a value is held equal."""
        if start is None and held and len(self.shape) == 1:
            start = 1 / self.shape[0]
        return replace(self, given=None if start is None else self.read(start), held=held)

    def read(self, value: Any) -> Array:
        """A value from a user or a file, checked."""
        return read_probabilities(self.name, value, self.shape)

    def starting_at(self, probabilities: Array) -> Array:
        """The value of a start whose labels have these probabilities overall."""
        return probabilities if self.given is None else self.given

    def maximize(self, value: Array, counts: Array) -> Array:
        if self.held:
            return value
        if not self.flat:
            counts = counts + self._tiled(self.pseudocounts, value) * (value != 0)
        sets = counts.reshape(-1, self.shape[-1])
        totals = sets.sum(1, keepdims=True)
        if not totals.min() > NO_COUNT:  # a state that is never left keeps its row
            sets = np.where(totals > NO_COUNT, sets, np.abs(value).reshape(sets.shape))
            totals = sets.sum(1, keepdims=True)
        return (sets / totals).reshape(value.shape)

    def project(self, value: Array, plain: Array) -> Array:
        """An extrapolated value back among the probabilities, given the `plain` EM step."""
        if self.held:
            return plain
        sets = short_of_zero(value, plain).reshape(-1, self.shape[-1])
        return (sets / sets.sum(1, keepdims=True)).reshape(value.shape)

    def log_density(self, value: Array) -> Array:
        """Of each climb's value under the pseudocounts, up to a constant. A probability of zero is left out."""
        logs = self._tiled(self.pseudocounts, value) * np.log(np.abs(value) + (value == 0))
        return logs.reshape(-1, prod(self.shape)).sum(1)

    def gradient(self, value: Array, counts: Array) -> Array:
        return np.divide(counts, value, out=np.zeros(value.shape), where=value > 0)

    def units(self, value: Array) -> Array:
        return np.ones(value.shape)

    def chart(self, value: Array) -> Chart:
        return charts.held(value) if self.held else charts.simplex(value, NEGLIGIBLE_COUNT / self.n_draws)

    def softened(self, value: Array, share: float) -> Array:
        """With `share` of the probability spread evenly, since a label that a sample never showed may yet occur."""
        allowed = np.ones(self.shape) if self.given is None else self.given > 0
        return value if self.held else (1 - share) * value + share * allowed / allowed.sum(-1, keepdims=True)

    def reordered(self, value: Array, order: Array) -> Array:
        order = np.concatenate([order, np.arange(len(order), self.shape[0])])  # noise stays last
        return value[np.ix_(*[order] * len(self.shape))]

    def tells_labels_apart(self) -> bool:
        """Whether the given value or the pseudocounts would differ if the labels were reordered."""
        arrays = (np.broadcast_to(own, self.shape) for own in (self.given, self.pseudocounts) if own is not None)
        same = np.eye(self.shape[-1], dtype=bool) if len(self.shape) == 2 else np.ones(self.shape, bool)
        return any((part != part[:1]).any() for array in arrays for part in (array[same], array[~same]))

    def _tiled(self, array: Any, batch: Array) -> Array:
        return np.resize(np.broadcast_to(array, self.shape), batch.shape)

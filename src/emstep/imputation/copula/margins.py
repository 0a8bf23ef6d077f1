"""Each column by itself: the values that it can hold, and its maps to and from the normal scale."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from math import erfc, hypot, pi, sqrt
from typing import Any

import numpy as np

from emstep.kernels import Array

SCALES = ("scores", "plain")
"""Normal scores make a Gaussian copula. The plain scale keeps straight-line relations straight."""
MOST_KNOTS = 200  # of a map to normal scores; more follow the tails little better and lengthen the model file
FEW_VALUES = 12  # a column with no more, each used twice on average, gets only values that it already has
MOST_INDICATORS = 24  # for one column; the time goes as their cube, so rarer levels share the last one
COMMON = 0.02  # a value with this share of a column stands for an interval; smaller ties cannot trap a component
OPEN_TAIL = 0.4  # the length of the last 5% of a column against the 45% before: 0.1 if uniform, about 0.8 if normal
GRID = 128  # points of a curve for expected values
Z = np.linspace(-6, 6, 481)
PHI = np.array([0.5 * erfc(-z / sqrt(2)) for z in Z.tolist()])


@dataclass(frozen=True)
class Category:
    """A column of labels, or of at most two numbers. The commonest value is the reference and has no indicator."""

    values: Array
    """The codes or numbers, commonest first."""
    counts: Array

    @staticmethod
    def of(cells: Array) -> "Category":
        values, counts = np.unique(cells, return_counts=True)
        order = np.argsort(-counts, stable=True)
        return Category(values[order], counts[order])

    @cached_property
    def width(self) -> int:
        return min(len(self.values) - 1, MOST_INDICATORS)

    @property
    def natural_bounds(self) -> tuple[float, float]:
        return self.values.min(), self.values.max()

    @property
    def spread(self) -> float:
        return float(np.ptp(self.values)) / 2

    def errors(self, truth: Array, fills: Array) -> tuple[float, float]:
        """The share that is wrong, and the same for the commonest value."""
        return float((truth != fills).mean()), float((truth != self.values[0]).mean())

    def floors(self, scale: str) -> Array:
        """With this variance a normal density peaks at 1, as a probability does."""
        return np.full(self.width, 1 / (2 * pi))

    def encode(self, cells: Array, scale: str) -> Array:
        """(cells, width). A value that the fit did not see counts as missing."""
        values, indicators = self._indicators
        places = np.searchsorted(values[:-1], cells)
        return indicators[np.where(values[places] == cells, places, -1)]

    @cached_property
    def _indicators(self) -> tuple[Array, Array]:
        """The sorted values and their indicators, and last NaN for any other."""
        order = np.argsort(self.values)
        indicators = np.minimum(order, self.width)[:, None] == np.arange(1, self.width + 1)
        return np.append(self.values[order], np.nan), np.vstack([indicators, np.full(self.width, np.nan)])

    def curves(self, scale: str) -> Array:
        return np.zeros((self.width, GRID + 2))

    def best(self, shares: Array) -> Array:
        """From (cells, width) expected indicators."""
        shares = np.column_stack([1 - shares.sum(1), shares])
        shares[:, -1] *= self.counts[self.width] / self.counts[self.width :].sum()
        return self.values[shares.argmax(1)]

    def decode(self, indicators: Array, rng: np.random.Generator) -> Array:
        """From (cells, width, lanes) drawn indicators."""
        places = (np.arange(1, self.width + 1) @ indicators).round().astype(int)
        if len(rare := self.counts[self.width :]) > 1:
            shared = places == self.width
            places[shared] += rng.choice(len(rare), shared.sum(), p=rare / rare.sum())
        return self.values[places]

    def possible(self, cells: Array) -> Array:
        """The nearest values of a column of numbers."""
        return _nearest(np.sort(self.values), cells)


@dataclass(frozen=True)
class Number:
    """A column of numbers. Its maps to the normal scale are linear between `knots`."""

    knots: Array
    scores: Array
    shares: Array
    """Of the cells, at each knot that is `COMMON`."""
    mean: float
    sd: float
    """0 for a censored column, whose plain scale is that of its scores."""
    low: float
    high: float
    step: float
    """Every value is `low` plus a multiple of this; 0 if there is no such step."""
    decimals: int
    few: bool
    """Whether the knots are the only possible values."""
    width = 1

    @staticmethod
    def of(cells: Array) -> "Number":
        values, counts = np.unique(cells, return_counts=True)
        shares = counts / len(cells)
        scores, kept = np.interp(np.cumsum(shares) - shares / 2, PHI, Z).round(7), np.arange(len(values))
        if len(values) > MOST_KNOTS:
            spaced = np.searchsorted(scores, np.linspace(scores[0], scores[-1], MOST_KNOTS))
            tied = np.flatnonzero(shares > 1 / MOST_KNOTS)
            kept = np.unique(np.concatenate([spaced, tied - 1, tied, tied + 1]).clip(0, len(values) - 1))
        maps = values[kept], scores[kept], np.where((shares > COMMON) & (counts > 1), shares, 0)[kept]
        unit = max(-values[0], values[-1]) or 1.0  # squares of huge values would overflow
        moments = float(cells.mean()), float(unit * (cells / unit).std())
        few = len(values) <= min(FEW_VALUES, len(cells) / 2)
        return Number(*maps, *moments, float(values[0]), float(values[-1]), *step_of(values), few)

    @property
    def natural_bounds(self) -> tuple[float, float]:
        """Those that hold even beyond the range that was seen."""
        return 0.0 if self.low >= 0 else -np.inf, 0.0 if self.high <= 0 else np.inf

    @property
    def outer_bounds(self) -> tuple[float, float]:
        """The range that was seen, opened on a side where the values thin out with no sign of a bound."""
        low, middle, high = np.interp([-1.645, 0, 1.645], self.scores, self.knots)  # 5%, 50% and 95%
        least, most = self.natural_bounds
        most = min([most, *(full for full in (1, 100) if self.low >= 0 and self.high <= full)])  # shares, percentages
        open_below, open_above = (
            low - self.low > OPEN_TAIL * (middle - low),
            self.high - high > OPEN_TAIL * (high - middle),
        )
        return least if open_below and least < 0 else self.low, most if open_above else self.high

    @property
    def spread(self) -> float:
        return self.sd

    def errors(self, truth: Array, fills: Array) -> tuple[float, float]:
        """The root mean square error, and the same for the column's mean."""
        return hypot(*(truth - fills)) / sqrt(len(truth)), hypot(*(truth - self.mean)) / sqrt(len(truth))

    def latent(self, scale: str) -> Array:
        """The knots on the normal scale."""
        return (self.knots - self.mean) / self.sd if scale == "plain" and self.sd else self.scores

    def floors(self, scale: str) -> Array:
        """A common value stands for the interval around it, and no component may be narrower."""
        return np.array([self.shares @ np.gradient(self.latent(scale)) ** 2 / (2 * pi) + 1e-8])

    def encode(self, cells: Array, scale: str) -> Array:
        if scale == "plain" and self.sd:
            return ((cells.clip(self.low, self.high) - self.mean) / self.sd)[:, None]
        return np.interp(cells, self.knots, self.scores)[:, None]

    def curves(self, scale: str) -> Array:
        """The map back from the normal scale, as `kernels.expect_values` reads it."""
        latent = self.latent(scale)
        values = np.interp(np.linspace(latent[0], latent[-1], GRID), latent, self.knots)
        return np.concatenate([[latent[0], (GRID - 1) / (latent[-1] - latent[0])], values])[None]

    def best(self, means: Array) -> Array:
        return self.possible(means[:, 0])

    def possible(self, cells: Array) -> Array:
        """The nearest values that the column can hold."""
        if self.few:
            return _nearest(self.knots, cells)
        return self.rounded(cells).clip(self.low, self.high)

    def rounded(self, cells: Array, to_whole: Any = np.round) -> Array:
        if not self.step:
            return cells
        return (self.low + to_whole(((cells - self.low) / self.step).round(6)) * self.step).round(self.decimals) + 0.0

    def inside(self, cells: Array, sides: Array, limits: Array) -> Array:
        """Possible values moved strictly beyond their limits. `sides` are -inf, +inf, or anything else for no limit."""
        step = self.step or 1e-9 * abs(limits)
        below = np.maximum(self.rounded(limits - step, np.ceil), np.minimum(self.low, limits))
        above = self.rounded(limits + step, np.floor)
        return cells.clip(np.where(sides == np.inf, above, -np.inf), np.where(sides == -np.inf, below, np.inf))


Margin = Category | Number


def _nearest(values: Array, cells: Array) -> Array:
    return values[np.searchsorted((values[1:] + values[:-1]) / 2, cells)]


def step_of(values: Array) -> tuple[float, int]:
    """The step between sorted distinct values, and its decimals. The step is 0 if they are not rounded."""
    largest = max(-values[0], values[-1])
    with np.errstate(over="ignore"):
        error = 1e-7 if (values.astype(np.float32) == values).all() else 1e-15
    for decimals in range(16):
        slack = error * largest * 10.0**decimals if decimals else 0.0
        if slack > 0.02 or largest > 2**53:
            break
        if all(
            (abs((scaled := own * 10.0**decimals) - scaled.round()) <= slack).all() for own in (values[:50], values)
        ):
            multiple = max(1, int(np.gcd.reduce(np.diff(scaled.round().astype(np.int64)))))
            by_chance = (len(values) - 1) * np.log(multiple) < 7  # once in a thousand columns, or more often
            return (1 if by_chance else multiple) / 10**decimals, decimals
    return 0.0, 0


def margin_fields(margin: Margin) -> dict[str, Any]:
    return {field.name: getattr(margin, field.name) for field in fields(margin)}


def margin_from(stored: Mapping[str, Any]) -> Margin:
    own: dict[str, Any] = {name: np.array(v, float) if isinstance(v, list) else v for name, v in stored.items()}
    arrays = [value for value in own.values() if isinstance(value, np.ndarray)]
    if {array.shape for array in arrays} != {(len(arrays[0]),)} or not all(np.isfinite(v).all() for v in own.values()):
        raise ValueError("a column's lists must be of numbers, and equally long")
    margin = Category(**own) if "counts" in own else Number(**own)
    if isinstance(margin, Number) and not (np.diff([margin.knots, margin.scores]).min() > 0 <= margin.sd):
        raise ValueError("a column's knots and scores must rise")
    return margin

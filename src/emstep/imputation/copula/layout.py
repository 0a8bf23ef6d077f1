"""Where each column stands on the normal scale."""

from collections.abc import Callable, Sequence

import numpy as np

from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.margins import SCALES, Category, Margin, Number
from emstep.kernels import Array


class NormalLayout:
    """Categories come first, and then numbers from the coarsest, so that a floor on one biases no later slope."""

    def __init__(self, margins: Sequence[Margin]) -> None:
        self.margins = margins
        floors = {scale: [margin.floors(scale) for margin in margins] for scale in SCALES}
        self.order = sorted(
            range(len(margins)), key=lambda j: (isinstance(margins[j], Number), -floors["scores"][j][0])
        )
        self.owners = np.repeat(self.order, [margins[j].width for j in self.order])
        """The column that each place on the normal scale belongs to."""
        firsts = np.unique(self.owners, return_index=True)[1]
        self.spans = [slice(first, first + margin.width) for first, margin in zip(firsts, margins, strict=True)]
        self.widths = np.zeros(len(self.owners), np.intp)
        self.widths[firsts] = [margin.width * isinstance(margin, Category) for margin in margins]
        self.floors = {scale: np.concatenate([floors[scale][j] for j in self.order]) for scale in SCALES}
        self.curves = {scale: np.concatenate([margins[j].curves(scale) for j in self.order]) for scale in SCALES}

    def encode(self, cases: Cases, scale: str) -> Cases:
        def encoded(values: Array) -> Array:
            out = np.empty((len(values), len(self.owners)))
            for margin, span, column in zip(self.margins, self.spans, values.T, strict=True):
                out[:, span] = margin.encode(column, scale)
            return out

        if not len(cases.limits):
            return Cases.of(encoded(cases.x))
        sides = cases.x[:, self.owners]
        return Cases(np.where(np.isinf(sides), sides, encoded(cases.x)), encoded(cases.limits))

    def clipped(self, expected: Array, places: Array) -> Array:
        """Expected indicators are linear in the other cells, so far from the data they leave 0 to 1."""
        return np.where(places < self.widths.sum(), expected.clip(0, 1), expected)

    def decode(self, cases: Cases, unknown: Array, cells: Array, value_of: Callable[[int, Array], Array]) -> Array:
        """`cases.x` with its unknown cells filled: (n, d), or (n, d, lanes) if `cells` has lanes.

        `cells` has an entry for each place that `unknown` marks, and `value_of(j, (m, width, ...))` reads column j's.
        """
        lanes, places = cells.shape[1:], np.cumsum(unknown).reshape(unknown.shape) - 1
        out = np.empty((*cases.x.shape, *lanes))
        out.T[...] = cases.x.T
        wanted = cases.unknown
        for j in np.flatnonzero(wanted.any(0)).tolist():
            rows, margin = np.flatnonzero(wanted[:, j]), self.margins[j]
            values = value_of(j, cells[places[rows, self.spans[j]]])
            if len(cases.limits) and isinstance(margin, Number):
                values = margin.inside(values.T, cases.x[rows, j], cases.limits[rows, j]).T
            out[rows, j] = values
        return out

"""Eight multiple imputations at a time, each from its own bootstrap of the rows."""

from collections.abc import Iterator

import numpy as np

from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.ensemble import CopulaEnsemble
from emstep.imputation.copula.margins import Category, Number
from emstep.kernels import Array
from emstep.kernels.lanes import WIDTH

STEPS = (8, 40)  # from the fit to its bootstrap, as no cell and as every cell of a column is unknown: EM slows down


class Sampler:
    """Refits an ensemble's drawing member under (rows, 8) bootstrap `weights`, as Honaker & King (2010) do a normal."""

    def __init__(self, ensemble: CopulaEnsemble, cases: Cases, weights: Array, rng: np.random.Generator) -> None:
        self.layout, (self.scale, start) = ensemble.layout, ensemble.members[0]
        self.cases, self.encoded = cases, self.layout.encode(cases, self.scale)
        steps = round(float(np.interp(cases.unknown.mean(0).max() ** 2, [0, 1], STEPS)))
        self.mixtures = start.improved(self.encoded, weights, self.layout.floors[self.scale], steps)
        self.offsets = self.mixtures.level_offsets(self.layout.widths)
        self.maps = {j: self._map(j, m, rng) for j, m in enumerate(self.layout.margins) if isinstance(m, Number)}

    def _map(self, j: int, margin: Number, rng: np.random.Generator) -> tuple[Array, Array]:
        """From draws to values. It makes draws of the observed cells, each hidden in turn, come out as those cells do.

        So spikes, gaps and skew that the mixture smooths over are put back, and no more than that is changed.
        """
        known, span = np.isfinite(self.cases.x[:, j]), self.layout.spans[j]
        if known.all() or not known.any() or not margin.sd:  # the exact cells of a censored column are no fair sample
            return margin.latent(self.scale), margin.knots
        test = self.encoded.take(known).hiding((slice(None), span))
        drawn = self._draw(test, rng)[np.nonzero(test.unknown)[1] == span.start]
        return np.sort(drawn, None)[WIDTH // 2 :: WIDTH], np.sort(self.cases.x[known, j])

    def _draw(self, encoded: Cases, rng: np.random.Generator) -> Array:
        return self.mixtures.draw(encoded, self.layout.widths, self.offsets, rng)

    def draw(self, cases: Cases, rng: np.random.Generator) -> Array:
        """(n, d, 8)"""
        return next(self.draws(cases, rng))

    def draws(self, cases: Cases, rng: np.random.Generator) -> Iterator[Array]:

        def value_of(j: int, drawn: Array) -> Array:
            if isinstance(margin := self.layout.margins[j], Category):
                return margin.decode(drawn, rng)
            return margin.possible(np.interp(drawn[:, 0], *self.maps[j]))

        encoded = self.layout.encode(cases, self.scale)
        while True:
            yield self.layout.decode(cases, encoded.unknown, self._draw(encoded, rng), value_of)

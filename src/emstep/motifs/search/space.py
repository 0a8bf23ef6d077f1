"""The motifs that a search may consider, and how to make a model and a start for any one of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.motifs.model.chunks import Chunks
from emstep.motifs.model.posteriors import ZONES
from emstep.motifs.model.priors import ColumnPrior
from emstep.motifs.model.shape import NO_GAP, MotifShape
from emstep.motifs.model.site_models import MotifParams, SiteModel
from emstep.motifs.search.similarity import MatrixSet

_shape = lru_cache(maxsize=1024)(MotifShape)  # a shape caches its index arrays


class MotifStart(NamedTuple):
    """Where a climb begins."""

    shape: MotifShape
    params: MotifParams
    n_expect: int | None = None
    """E-steps to take from here, if not the search's usual number."""


@dataclass(frozen=True)
class MotifSpace:
    """The site model, widths, strands and prior of a search."""

    model: type[SiteModel]
    widths: range
    """Columns in all, without the spacer."""
    gaps: range | None
    both_strands: bool
    palindrome: bool
    prior: ColumnPrior
    fixed: frozenset[str] = frozenset()
    zoned: bool = False
    """Whether sites may prefer the centre of a sequence."""
    site_cost: float = 0.0

    @property
    def size(self) -> int:
        return len(self.prior.letters)

    @property
    def n_strands(self) -> int:
        """A palindrome reads the same on the other strand, so one is enough."""
        return 2 if self.both_strands and not self.palindrome else 1

    def matrix_set(self) -> MatrixSet:
        return MatrixSet(self.prior.letters, self.both_strands)

    def similarity(self, new: Array, old: Array) -> float:
        known = self.matrix_set()
        known.add(old)
        return known.similarity(new)

    def blank(self, width: int) -> Array:
        return np.tile(self.prior.letters, (width, 1))

    def start(
        self,
        blocks: Sequence[Array],
        n_sites: float,
        data: Chunks,
        gaps: Array | None = None,
        positions: Array | None = None,
    ) -> MotifStart:
        """From one or two matrices, whose outer ends are padded or cut if their width is out of range."""
        blocks = self._within_widths(list(blocks))
        matrix = np.concatenate(blocks)
        if self.palindrome:
            matrix = (matrix + matrix[::-1, ::-1]) / 2
        shape = _shape(tuple(map(len, blocks)), self.gaps or NO_GAP, self.n_strands)
        gaps = np.ones(len(shape.gaps)) if gaps is None else gaps
        positions = np.ones(len(ZONES)) if self.zoned and positions is None else positions
        rate = self.model.rate_for(max(n_sites, 0.5), data)
        return MotifStart(shape, MotifParams(matrix, rate, gaps / gaps.sum(), None, positions))

    def _within_widths(self, blocks: list[Array]) -> list[Array]:
        width = sum(map(len, blocks))
        change = min(max(width, self.widths[0]), self.widths[-1]) - width
        if change > 0:
            blocks[0] = np.concatenate([self.blank(change // 2), blocks[0]])
            blocks[-1] = np.concatenate([blocks[-1], self.blank(change - change // 2)])
        for _ in range(-change):
            weaker_first = blocks[0][0].max() < blocks[-1][-1].max()
            if len(blocks[0]) > len(blocks[-1]) or (len(blocks[0]) == len(blocks[-1]) and weaker_first):
                blocks[0] = blocks[0][1:]
            else:
                blocks[-1] = blocks[-1][:-1]
        return blocks

    def model_for(self, start: MotifStart, also_fixed: frozenset[str] = frozenset()) -> SiteModel:
        pseudocounts = self.prior.pseudocounts(start.params.matrix)
        return self.model(start.shape, pseudocounts, self.palindrome, self.fixed | also_fixed, site_cost=self.site_cost)

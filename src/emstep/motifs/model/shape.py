"""How a motif's columns fall on a sequence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emstep.engine.values import Array

NO_GAP = range(1)


@dataclass(frozen=True)
class MotifShape:
    """One block of columns, or two with a spacer between. A variant is one strand with one spacer length."""

    blocks: tuple[int, ...]
    gaps: range = NO_GAP
    n_strands: int = 1

    @property
    def width(self) -> int:
        return sum(self.blocks)

    @property
    def n_variants(self) -> int:
        return self.n_strands * len(self.gaps)

    @cached_property
    def reverse(self) -> Array:
        """(variants,): whether the site lies on the other strand."""
        return np.arange(self.n_variants) >= len(self.gaps)

    @cached_property
    def gap(self) -> Array:
        """(variants,)"""
        return self.gaps.start + np.arange(self.n_variants) % len(self.gaps)

    @cached_property
    def spans(self) -> Array:
        """(variants,): the letters that a site covers, spacer included."""
        return self.width + self.gap

    @cached_property
    def spacers(self) -> Array:
        """(variants,): where the spacer starts, from the site's leftmost letter."""
        return np.where(self.reverse, self.width - self.blocks[0], self.blocks[0])

    @cached_property
    def columns(self) -> Array:
        """(variants, width): each column's distance from the site's leftmost letter."""
        return self.flanked_columns(0)

    @cached_property
    def covered_columns(self) -> Array:
        """(variants, longest span): likewise with the spacer's letters; a shorter variant repeats its last."""
        steps = np.minimum(np.arange(self.spans.max()), self.spans[:, None] - 1)
        return np.where(self.reverse[:, None], self.spans[:, None] - 1 - steps, steps)

    def outer_columns(self, margin: int) -> Array:
        """Like `columns`, with `margin` more before the first block and after the last."""
        flanked = self.flanked_columns(margin)
        return np.hstack([flanked[:, :margin], self.columns, flanked[:, -margin:]])

    def flanked_columns(self, margin: int) -> Array:
        """Like `columns`, with `margin` more columns on both sides of each block."""
        offsets = np.concatenate([np.arange(-margin, block + margin) for block in self.blocks])
        second = np.arange(len(offsets)) >= self.blocks[0] + 2 * margin
        forward = offsets + second * (self.blocks[0] + self.gap[:, None])
        return np.where(self.reverse[:, None], self.spans[:, None] - 1 - forward, forward)

"""A memory-mapped table, encoded afresh a block at a time on every pass."""

from collections.abc import Sequence

import numpy as np

from emstep.data.dataset import Block, Blocks, Table, check_weights
from emstep.data.pool import draw_rows, pool_share, scaled
from emstep.data.scratch import is_mapped, row_slices
from emstep.engine.values import Array
from emstep.families import Family, Gaussian


def as_table(family: Family, values: Array | Table, weights: Array | None, k: int) -> Table:
    if isinstance(values, Table):
        return values
    return streamed(family, values, weights, k) if is_mapped(values) and values.size else Table(values, weights)


def streamed(family: Family, values: Array, weights: Array | None, k: int) -> Table:
    if weights is not None and weights.shape != (len(values),):
        check_weights(weights, len(values))
    share, pooled, total = pool_share(len(values), values.shape[1], k), [], 0.0
    for seed, rows in enumerate(row_slices(values)):
        part, own = values[rows], None if weights is None else weights[rows]
        if own is not None:
            check_weights(own, len(part), first_row=rows.start)
        total += len(part) if own is None else own.sum()
        drawn, drawn_weights = draw_rows(part.T, len(part), own, share, not isinstance(family, Gaussian), seed)
        pooled.append((part[drawn], drawn_weights, rows.start + drawn))
    sample, sample_weights, positions = map(np.concatenate, zip(*pooled, strict=True))

    def blocks(bound: Family, k: int) -> Sequence[Block]:
        return Blocks(bound, values, weights, k)

    return Table(sample, scaled(sample_weights, total), len(values), blocks, positions)

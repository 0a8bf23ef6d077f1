"""The sequences of a hidden Markov model on Dask workers. A sequence is never divided between them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from emstep.data.dask.shared_file import shared_arrays, whole_sequence_edges
from emstep.data.dask.workers import OnWorkers, compute, task
from emstep.data.pool import pool_share
from emstep.engine.values import Array
from emstep.errors import BadCell, BadData
from emstep.families import Family
from emstep.hmm.blocks import SeriesChunk, cut
from emstep.hmm.series import RemoteSeries, Series

POOL_TIMES = 4  # an HMM's race needs more rows than a mixture's, since neighbouring rows say much the same
PIECES_PER_PART = 4


def scatter(parts: Sequence[Any], survey: tuple[Array, Array] | None = None) -> RemoteSeries:
    """From a task per partition that yields a `Series`. `survey` is weighted rows that witness every label."""
    shapes = compute([task(_shape, part) for part in parts])
    parts, lengths = [part for part, (n, _) in zip(parts, shapes, strict=True) if n], [n for n, _ in shapes if n]
    if not parts:
        raise BadData("there is nothing to fit: the data have 0 rows")
    share = POOL_TIMES * pool_share(sum(lengths), max(width for _, width in shapes), 1)
    pieces = compute([task(_pieces, part, share, seed) for seed, part in enumerate(parts)])
    offsets = np.concatenate([[0], *(np.diff(piece.offsets) for piece in pieces)]).cumsum()
    pool = Series(np.concatenate([piece.rows(0, len(piece)) for piece in pieces]), offsets)
    return RemoteSeries(pool, sum(lengths), _chunks_on_workers(parts, lengths), survey)


@contextmanager
def series_through_file(series: Series) -> Iterator[RemoteSeries]:
    """For a series that the command line has read."""
    edges = np.unique(series.offsets[whole_sequence_edges(series.offsets)])
    with shared_arrays(edges) as share:
        rows = share(series.values if series.codes is None else series.codes)
        distinct = None if series.codes is None else series.values
        offsets = [series.offsets[(a <= series.offsets) & (series.offsets <= b)] - a for a, b in pairwise(edges)]
        parts = [task(_assemble, part, own, distinct) for part, own in zip(rows, offsets, strict=True)]
        yield RemoteSeries(series, len(series), _chunks_on_workers(parts, np.diff(edges).tolist()))


def _assemble(rows: Array, offsets: Array, distinct: Array | None) -> Series:
    return Series(rows, offsets) if distinct is None else Series(distinct, offsets, rows)


def _shape(series: Series) -> tuple[int, int]:
    return len(series), series.values.shape[1]


def _pieces(series: Series, share: float, seed: int) -> Series:
    n_rows = max(1, int(share * len(series)))
    longest = max(1000, n_rows // PIECES_PER_PART)
    return series if share >= 1 else series.pieces(n_rows, longest, np.random.default_rng(seed))


def _chunks_on_workers(parts: Sequence[Any], lengths: Sequence[int]) -> Any:
    firsts = np.cumsum([0, *lengths[:-1]]).tolist()

    def chunks(family: Family, k: int) -> OnWorkers:
        return OnWorkers([task(_cut, family, k, part, first) for part, first in zip(parts, firsts, strict=True)])

    return chunks


def _cut(family: Family, k: int, series: Series, first_row: int) -> list[SeriesChunk]:
    try:
        with series.placed():
            family.check(series.values)
    except BadCell as error:
        raise BadCell(first_row + error.row, error.column, error.problem) from None
    return cut(family, series.coded() if family.discrete else series, k, keep=True)

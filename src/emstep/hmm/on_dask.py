"""The sequences of a hidden Markov model on Dask workers. A sequence is never divided between them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from emstep.data.dask.bags import packed_partitions
from emstep.data.dask.frames import DaskTable
from emstep.data.dask.partitions import on_workers
from emstep.data.dask.shared_file import through_file
from emstep.data.dask.workers import compute, task
from emstep.data.dataset import Dataset, Elsewhere, Encode
from emstep.data.frames import ArraySource, learn_columns
from emstep.data.pool import pool_share
from emstep.data.sequences import Sequences
from emstep.data.variables import Variables
from emstep.engine.values import Array
from emstep.errors import BadData
from emstep.families import Family
from emstep.hmm.letters import Letters
from emstep.hmm.series import Series, offsets_of

POOL_TIMES = 4  # an HMM's race needs more rows than a mixture's, since neighbouring rows say much the same
PIECES_PER_PART = 4  # stretches sampled from a partition: more see more of it, and each shows less of a long dwell


@contextmanager
def series_on_workers(series: Series) -> Iterator[Series]:
    """For a series that has been read here."""
    with through_file(series, series) as shared:
        symbols = None if series.codes is None else series.values
        elsewhere = Elsewhere(len(series), lambda encode: shared.chunks(partial(_encode_part, encode, symbols)))
        yield Series.from_dataset(shared, symbols, elsewhere)


def _encode_part(encode: Encode, symbols: Array | None, part: Dataset) -> Sequence[Any]:
    return encode(Series.from_dataset(part, symbols))


def letters_on_workers(bag: Any, letters: Letters) -> Series:
    return _gathered([task(_spelled, part, letters) for part in packed_partitions(bag, letters.alphabet)])


def tables_on_workers(estimator: Any, family: Family, bag: Any, example: Any) -> tuple[Family, Variables, Any, Series]:
    """Each sequence is an array or a data frame, like `example`."""
    parts, empty = bag.to_delayed(), _stacked([example], None)[:0]
    rows = DaskTable([task(_stacked, part, empty) for part in parts], empty.shape[1])
    sample, weights, _ = rows.pool(1, family.needs_every_value)
    family, variables, source = learn_columns(estimator, family, sample)
    series = _gathered([task(_tabulated, part, variables) for part in parts])
    series.survey = variables.read(source), weights
    return family, variables, source, series


def _gathered(parts: Sequence[Any]) -> Series:
    """From a task per partition that yields a `Series`."""
    lengths, widths = zip(*compute([task(_shape, part) for part in parts]), strict=True)
    if not sum(lengths):
        raise BadData("there is nothing to fit: the data have 0 rows")
    share = POOL_TIMES * pool_share(sum(lengths), max(widths), 1)
    pieces = compute([task(_pieces, part, share, seed) for seed, part in enumerate(parts) if lengths[seed]])
    offsets = np.concatenate([[0], *(np.diff(piece.offsets) for piece in pieces)]).cumsum()
    pool = Dataset(np.concatenate([piece.rows(0, len(piece)) for piece in pieces]), offsets=offsets)
    return Series.from_dataset(pool, None, on_workers(pool, parts, lengths).elsewhere)


def _shape(series: Series) -> tuple[int, int]:
    return len(series), series.values.shape[1]


def _pieces(series: Series, share: float, seed: int) -> Series:
    n_rows = max(1, int(share * len(series)))
    longest = max(1000, n_rows // PIECES_PER_PART)
    return series if share >= 1 else series.pieces(n_rows, longest, np.random.default_rng(seed))


def _spelled(sequences: Sequences | None, letters: Letters) -> Series:
    return Series(np.empty((0, 1)), np.zeros(1, int)) if sequences is None else letters.series(sequences)


def _stacked(part: Sequence[Any], empty: Any) -> Any:
    if not (sequences := list(part)):
        return empty
    if hasattr(sequences[0], "iloc"):
        import pandas as pd

        return pd.concat(sequences)
    return np.concatenate([np.reshape(sequence, (len(sequence), -1)) for sequence in sequences if len(sequence)])


def _tabulated(part: Sequence[Any], variables: Variables) -> Series:
    if not (lengths := [len(sequence) for sequence in part]):
        return Series(np.empty((0, len(variables.columns))), np.zeros(1, int))
    values = variables.read(ArraySource(_stacked(part, None), variables.inputs))
    offsets = offsets_of(lengths, len(values))
    return Series(variables.fill_lags(values, offsets), offsets)

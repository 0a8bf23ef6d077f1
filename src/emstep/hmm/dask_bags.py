"""A Dask bag of sequences as the data of a hidden Markov model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emstep.data.dask.bags import packed_partitions
from emstep.data.dask.frames import DaskTable
from emstep.data.dask.workers import task
from emstep.data.frames import ArraySource, learn_columns
from emstep.data.sequences import Sequences
from emstep.data.variables import Variables
from emstep.families import Family, Gaussian
from emstep.hmm.dask_series import scatter
from emstep.hmm.formats.tracks import letter_tracks
from emstep.hmm.letters import Letters
from emstep.hmm.series import RemoteSeries, Series, offsets_of


def letters_on_workers(bag: Any, letters: Letters) -> RemoteSeries:
    return scatter([task(_spelled, part, letters) for part in packed_partitions(bag, letters.alphabet)])


def tables_on_workers(
    estimator: Any, family: Family, bag: Any, example: Any
) -> tuple[Family, Variables, ArraySource, RemoteSeries]:
    """Each sequence is an array or a data frame, like `example`."""
    parts, empty = bag.to_delayed(), _stacked([example], None)[:0]
    rows = DaskTable([task(_stacked, part, empty) for part in parts], empty.shape[1])
    sample, weights, _ = rows.pool(1, every_value=not isinstance(family, Gaussian))
    family, variables, source = learn_columns(estimator, family, sample)
    series = [task(_tabulated, part, variables) for part in parts]
    return family, variables, source, scatter(series, (variables.read(source), weights))


def _spelled(sequences: Sequences | None, letters: Letters) -> Series:
    if sequences is None:
        return Series(np.empty((0, 1)), np.zeros(1, int))
    return letter_tracks("X", sequences, letters.order).series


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
    values = variables.read(ArraySource(_stacked(part, None), variables.columns))
    return Series(values, offsets_of(lengths, len(values)))

"""A table that the command line has read, handed to Dask workers through a file that they can all see."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from emstep.data.dask.partitions import blocks_on_workers
from emstep.data.dask.workers import TASKS_PER_THREAD, n_worker_threads, task
from emstep.data.dataset import Table
from emstep.data.streaming import streamed
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family

PARTITION_CELLS = 1 << 23


@contextmanager
def shared_arrays(edges: Array) -> Iterator[Callable[[Array | None], list[Any]]]:
    """Gives a function from an array to tasks that read its rows between the `edges`.

    Workers read their own rows, so Dask can have a lost worker's rows read again.
    """
    with tempfile.TemporaryDirectory(prefix="emstep-") as folder:

        def share(array: Array | None) -> list[Any]:
            if array is None:
                return [None] * (len(edges) - 1)
            np.save(path := os.path.join(folder, f"{len(os.listdir(folder))}.npy"), array)
            return [task(_read, path, first, last) for first, last in pairwise(edges.tolist())]

        yield share


@contextmanager
def through_file(family: Family, values: Array, weights: Array | None, k: int) -> Iterator[Table]:
    table, n_groups = streamed(family, values, weights, k), TASKS_PER_THREAD * n_worker_threads()
    n_parts = min(len(values), n_groups * -(-values.size // (n_groups * PARTITION_CELLS)))
    edges = np.linspace(0, len(values), n_parts + 1).astype(int)
    with shared_arrays(edges) as share:
        yield table._replace(blocks=blocks_on_workers(share(values), share(weights), np.diff(edges).tolist()))


def whole_sequence_edges(offsets: Array) -> list[int]:
    """The numbers of the sequences at which partitions of about equal length begin, and then the count of all."""
    targets = np.linspace(0, offsets[-1], TASKS_PER_THREAD * n_worker_threads() + 1)[:-1]
    return np.unique([*np.searchsorted(offsets, targets), len(offsets) - 1]).tolist()


def _read(path: str, first: int, last: int) -> Array:
    if not os.path.exists(path):
        raise InputError(f"a worker cannot see {path}: set TMPDIR to a folder that all the workers share")
    return np.array(np.load(path, mmap_mode="r")[first:last])

"""Data that have been read here, handed to Dask workers through a file that they can all see."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from emstep.data.dask.partitions import on_workers
from emstep.data.dask.workers import TASKS_PER_THREAD, n_worker_threads, task
from emstep.data.dataset import Dataset
from emstep.engine.values import Array
from emstep.errors import InputError

PARTITION_CELLS = 1 << 23  # what a worker reads at once; smaller parts mean more tasks to schedule


@contextmanager
def shared_arrays(edges: Array) -> Iterator[Callable[[Array], list[Any]]]:
    """Gives a function from an array to tasks that read its rows between the `edges`.

    Workers read their own rows, so Dask can have a lost worker's rows read again.
    """
    with tempfile.TemporaryDirectory(prefix="emstep-") as folder:

        def share(array: Array) -> list[Any]:
            np.save(path := os.path.join(folder, f"{len(os.listdir(folder))}.npy"), array)
            return [task(_read, path, first, last) for first, last in pairwise(edges.tolist())]

        yield share


@contextmanager
def through_file(data: Dataset, sample: Dataset) -> Iterator[Dataset]:
    """All of `data` on the workers, with `sample` at hand. A sequence is never divided between them."""
    if data.offsets is None:
        n_groups = TASKS_PER_THREAD * n_worker_threads()
        n_parts = min(len(data), n_groups * -(-data.response.size // (n_groups * PARTITION_CELLS)))
        edges = np.linspace(0, len(data), n_parts + 1).astype(int)
    else:
        edges = np.unique(data.offsets[whole_sequence_edges(data.offsets)])
    with shared_arrays(edges) as share:
        offsets = [data.take(slice(first, stop)).offsets for first, stop in pairwise(edges)]
        shared = zip(offsets, *map(share, data.arrays.values()), strict=True)
        parts = [task(_assemble, list(data.arrays), *own) for own in shared]
        yield on_workers(sample, parts, np.diff(edges).tolist(), sample.elsewhere and sample.elsewhere.positions)


def _assemble(names: list[str], offsets: Array | None, *arrays: Any) -> Dataset:
    return Dataset(offsets=offsets, **dict(zip(names, arrays, strict=True)))


def whole_sequence_edges(offsets: Array) -> list[int]:
    """The numbers of the sequences at which partitions of about equal length begin, and then the count of all."""
    targets = np.linspace(0, offsets[-1], TASKS_PER_THREAD * n_worker_threads() + 1)[:-1]
    return np.unique([*np.searchsorted(offsets, targets), len(offsets) - 1]).tolist()


def _read(path: str, first: int, last: int) -> Array:
    if not os.path.exists(path):
        raise InputError(f"a worker cannot see {path}: set TMPDIR to a folder that all the workers share")
    return np.array(np.load(path, mmap_mode="r")[first:last])

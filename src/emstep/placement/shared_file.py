"""A table that the command line has read, handed to Dask workers through a file that they can all see."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family
from emstep.mixture.rows import Table
from emstep.placement.mapped import streamed
from emstep.placement.partitions import blocks_on_workers
from emstep.placement.workers import current_client, task

PARTITION_CELLS = 1 << 23


@contextmanager
def through_file(family: Family, values: Array, weights: Array | None, k: int) -> Iterator[Table]:
    """Workers read their own rows, so Dask can have a lost worker's rows read again."""
    table = streamed(family, values, weights, k)
    n_threads = sum(current_client().nthreads().values())
    n_parts = min(len(values), 2 * n_threads * -(-values.size // (2 * n_threads * PARTITION_CELLS)))
    edges = np.linspace(0, len(values), n_parts + 1).astype(int)
    with tempfile.TemporaryDirectory(prefix="emstep-") as folder:

        def parts(name: str, array: Array | None) -> list[object]:
            if array is None:
                return [None] * n_parts
            np.save(path := os.path.join(folder, name), array)
            return [task(_read, path, int(edges[i]), int(edges[i + 1])) for i in range(n_parts)]

        yield table._replace(
            blocks=blocks_on_workers(
                parts("values.npy", values), parts("weights.npy", weights), np.diff(edges).tolist()
            )
        )


def _read(path: str, first: int, last: int) -> Array:
    if not os.path.exists(path):
        raise InputError(f"a worker cannot see {path}: set TMPDIR to a folder that all the workers share")
    return np.array(np.load(path, mmap_mode="r")[first:last])

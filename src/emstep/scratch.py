"""Arrays too large for memory: on disk, and walked through a slice at a time."""

import mmap
import tempfile
from collections.abc import Iterator
from math import prod
from typing import IO, Any

import numpy as np

from emstep.engine.values import Array

LARGEST_IN_MEMORY = 1 << 27  # bytes
SLICE_CELLS = 1 << 20


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def scratch_file() -> IO[bytes]:
    """In the temporary folder (TMPDIR). It has no name, so it goes with the process however that ends."""
    return tempfile.TemporaryFile(prefix="emstep-")


def scratch_array(shape: tuple[int, ...], dtype: Any = float) -> Array:
    """An uninitialised array: in memory if small, else mapped to a scratch file."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if size <= LARGEST_IN_MEMORY:
        return np.empty(shape, dtype)
    with scratch_file() as file:
        # Written out, not merely sized: a full disk is then an OSError now, and not a crash on a later store.
        zeros = bytes(1 << 22)
        for written in range(0, size, len(zeros)):
            file.write(zeros[: size - written])
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def row_slices(array: Array) -> Iterator[slice]:
    """Slices of about a million cells, so that temporaries stay small."""
    step = max(1, SLICE_CELLS // max(1, prod(array.shape[1:])))
    return (slice(first, first + step) for first in range(0, len(array), step))

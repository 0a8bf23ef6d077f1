"""Arrays too large for memory: on disk, and walked through a slice at a time."""

import errno
import mmap
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError

LARGEST_IN_MEMORY = 1 << 27  # bytes; larger arrays go to the disk, which is slower but bounds the memory used
SLICE_CELLS = 1 << 20  # bounds the temporaries of a pass; smaller slices cost more Python
OPEN_FILES = Path("/proc/self/fd")


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def fits_in_memory(shape: tuple[int, ...], dtype: Any = float) -> bool:
    """A single column gets a smaller share, since a job holds several: weights, lines, labels, densities."""
    share = 8 if prod(shape[1:]) == 1 else 1
    return share * prod(shape) * np.dtype(dtype).itemsize <= LARGEST_IN_MEMORY


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"the temporary folder {tempfile.gettempdir()} has too little room for these data. "
            "Set TMPDIR to a folder on a larger disk"
        ) from error


def scratch_file() -> IO[bytes]:
    """In the temporary folder (TMPDIR). It has no name, so it goes with the process however that ends."""
    return tempfile.TemporaryFile(prefix="emstep-")


@contextmanager
def scratch_path() -> Iterator[Path]:
    """A scratch file for libraries that open files by name. On Linux it too outlives no process."""
    if OPEN_FILES.is_dir():
        with scratch_file() as file:
            yield OPEN_FILES / str(file.fileno())
    else:
        with tempfile.TemporaryDirectory(prefix="emstep-", ignore_cleanup_errors=True) as folder:
            yield Path(folder, "scratch")


def scratch_array(shape: tuple[int, ...], dtype: Any = float) -> Array:
    """An uninitialised array: in memory if small, else mapped to a scratch file."""
    if fits_in_memory(shape, dtype):
        return np.empty(shape, dtype)
    size = prod(shape) * np.dtype(dtype).itemsize
    with needing_room(), scratch_file() as file:
        # Reserved, not merely sized: a full disk is then an error now, and not a crash on a later store.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            zeros = bytes(1 << 22)
            for written in range(0, size, len(zeros)):
                file.write(zeros[: size - written])
            file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def array_beside(data: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
    """An uninitialised array for results, which may go to the disk only if `data` lie there."""
    return scratch_array(shape, dtype) if is_mapped(data) else np.empty(shape, dtype)


class Spool:
    """An array whose length is not known until its last rows have been added."""

    def __init__(self, dtype: Any, row_shape: tuple[int, ...] = ()) -> None:
        self._dtype, self._row_shape, self.n_rows = dtype, row_shape, 0
        self._room = 1 + LARGEST_IN_MEMORY // 32
        self._file = tempfile.SpooledTemporaryFile(self._room, prefix="emstep-")  # noqa: SIM115
        self._close = weakref.finalize(self, self._file.close)

    def add(self, rows: Any) -> None:
        rows = np.asarray(rows, self._dtype)
        with needing_room():
            for some in row_slices(rows):
                self._file.write(np.ascontiguousarray(rows[some]).data)
            self._file.flush()
        self.n_rows += len(rows)

    def finish(self) -> Array:
        """All the rows: mapped and read-only, unless they are too few to have reached the disk."""
        shape = (self.n_rows, *self._row_shape)
        if self._file.tell() <= self._room:
            self._file.seek(0)
            self._file.readinto((array := np.empty(shape, self._dtype)).data)
        else:
            array = np.asarray(np.memmap(self._file, self._dtype, "r", shape=shape))
        self._close()
        return array


def row_slices(array: Array, cells: int | None = None) -> Iterator[slice]:
    """Slices of about a million cells, so that temporaries stay small."""
    step = max(1, (cells or SLICE_CELLS) // max(1, prod(array.shape[1:])))
    return (slice(first, first + step) for first in range(0, len(array), step))


def by_rows(function: Callable[[Array], Array], array: Array, dtype: Any = float) -> Array:
    """`function(array)` in a scratch array, for a function that treats each row on its own."""
    result = scratch_array((len(array), *function(array[:1]).shape[1:]), dtype)
    for rows in row_slices(array):
        result[rows] = function(array[rows])
    return result


def first_row(test: Callable[[Array], Any], array: Array) -> int | None:
    """The first row that `test` marks, given a slice of rows at a time."""
    for rows in row_slices(array):
        if (marked := test(array[rows])).any():
            return rows.start + int(marked.argmax())
    return None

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
    return isinstance(_buffer(array), mmap.mmap)


def _buffer(array: Any) -> Any:
    while isinstance(array, np.ndarray):
        array = array.base
    return array


def page_out(*arrays: Array) -> None:
    """Takes mapped arrays out of this process's memory until they are next used. Their files keep the values."""
    for array in arrays:
        whole = array if isinstance(array, np.memmap) else array.base
        # A copy-on-write map would lose its changes.
        if getattr(whole, "mode", "c") != "c" and is_mapped(array) and hasattr(mmap, "MADV_DONTNEED"):
            _buffer(array).madvise(mmap.MADV_DONTNEED)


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
    """An array whose length is not known until its last rows have been added.

    It is in memory if `most_rows`, a generous guess, holds and fits there. Otherwise it is mapped and read-only.
    """

    def __init__(self, dtype: Any, row_shape: tuple[int, ...], most_rows: int) -> None:
        room = most_rows if fits_in_memory((most_rows, *row_shape), dtype) else 0
        self._held, self.n_rows = np.empty((room, *row_shape), dtype), 0
        self._file: IO[bytes] | None = None

    def add(self, rows: Array) -> None:
        start, self.n_rows = self.n_rows, self.n_rows + len(rows)
        if self.n_rows <= len(self._held):
            self._held[start : self.n_rows] = rows
            return
        with needing_room():
            if self._file is None:
                self._file = scratch_file()
                weakref.finalize(self, self._file.close)
                self._file.write(self._held[:start].data)
            self._file.write(np.ascontiguousarray(rows, self._held.dtype).data)
            self._file.flush()

    def finish(self) -> Array:
        if self._file is None:
            return self._held[: self.n_rows]
        with self._file:
            return np.asarray(np.memmap(self._file, self._held.dtype, "r", shape=(self.n_rows, *self._held.shape[1:])))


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

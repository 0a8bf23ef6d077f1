"""The one place where Numba's options are set."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would also assume away NaN and infinity, which mean "missing" and "impossible" here.
OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}

# Numba's cache notices edits only in a kernel's own file. So a kernel may call helpers from that file and from this
# package alone, and this package's checksum goes into the name of every cache entry.
SHARED_CHECKSUM = crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk if there is anywhere to write."""
    function.__qualname__ += f"_{SHARED_CHECKSUM:08x}"
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**OPTIONS)(function)


def helper(function: Function) -> Function:
    """A function that only kernels call, merged into each caller."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)

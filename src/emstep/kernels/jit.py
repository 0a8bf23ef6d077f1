"""The one place where Numba's options are set."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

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


class QuickCache(FunctionCache):
    """Before it loads a cached kernel, Numba imports all that compiling needs, SciPy included: 0.3 s of every command.

    Machine code needs only the runtime. The compiler refreshes its own context, and Numba's lock is held here.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        context.refresh = lambda: None
        try:
            return super().load_overload(signature, context)
        finally:
            del context.refresh


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk if there is anywhere to write."""
    function.__qualname__ += f"_{SHARED_CHECKSUM:08x}"
    compiled = numba.njit(**OPTIONS)(function)
    with suppress(RuntimeError):
        compiled._cache = QuickCache(function)
    return compiled


def helper(function: Function) -> Function:
    """A function that only kernels call, merged into each caller."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)

"""Arrow's arrays and functions, reached in ways that keep start-up short.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` import pandas (0.25 s), so arrays pass through their buffers here.
`pyarrow.compute` spends 20 ms writing docstrings, so its functions are called by name.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from emstep.engine.values import Array

try:
    from pyarrow._compute import CastOptions, MatchSubstringOptions, ReplaceSubstringOptions, TrimOptions, call_function
except ImportError:  # that module is private, and the public one has the same names
    from pyarrow.compute import CastOptions, MatchSubstringOptions, ReplaceSubstringOptions, TrimOptions, call_function

Texts = Any
"""An Arrow array of strings."""


def call(function: str, *arguments: Any, options: Any = None) -> Any:
    return call_function(function, list(arguments), options)


def texts(cells: Sequence[str]) -> Texts:
    joined = "".join(cells)
    sizes = map(len, cells) if joined.isascii() else (len(cell.encode(errors="replace")) for cell in cells)
    offsets = np.zeros(len(cells) + 1, np.int32)
    np.cumsum(np.fromiter(sizes, np.int32, len(cells)), out=offsets[1:])
    return from_bytes(offsets, joined.encode(errors="replace"))


def from_bytes(offsets: Array, content: Any) -> Texts:
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(content)])


def to_bytes(cells: Texts) -> tuple[Array, Array]:
    """Where each cell starts and the last one ends, and the UTF-8 bytes of all."""
    _, offsets, content = cells.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    start = offsets[0]
    return offsets - start if start else offsets, np.frombuffer(content or b"", np.uint8)[start : offsets[-1]]


def end_bytes(cells: Texts) -> tuple[Array, Array]:
    """The first and the last byte of each cell, or 0 for an empty one."""
    offsets, content = to_bytes(cells)
    if not len(content):
        return np.zeros(len(cells), np.uint8), np.zeros(len(cells), np.uint8)
    filled = offsets[1:] > offsets[:-1]
    return content.take(offsets[:-1], mode="clip") * filled, content.take(offsets[1:] - 1, mode="clip") * filled


def from_numpy(array: Array) -> Any:
    """Of numbers or truth values."""
    stored = np.packbits(array, bitorder="little") if array.dtype == bool else np.ascontiguousarray(array)
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, pa.py_buffer(stored)])


def to_numpy(array: Any, dtype: Any) -> Array:
    """A read-only view, in which a null is any value."""
    if dtype is bool:
        return to_numpy(cast(array, pa.uint8()), np.uint8).view(bool)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def cast(array: Any, to: Any) -> Any:
    return call("cast", array, options=CastOptions.unsafe(to))


def parse_floats(cells: Texts, chosen: Array) -> Array:
    """The chosen cells as floats, and any value for the others. Raises ValueError if a chosen one is no float."""
    if not chosen.all():
        offsets, content = map(pa.py_buffer, to_bytes(cells))
        cells = pa.Array.from_buffers(pa.string(), len(cells), [from_numpy(chosen).buffers()[1], offsets, content])
    return to_numpy(cast(cells, pa.float64()), float)


def take(cells: Texts, positions: Array) -> Texts:
    return call("array_take", cells, from_numpy(positions))


def put(cells: Texts, chosen: Array, new: Texts) -> Texts:
    """With `new` cells, in order, where `chosen` is true."""
    return call("replace_with_mask", cells, from_numpy(chosen), new)


def distinct(cells: Texts) -> tuple[Texts, Array]:
    """The distinct cells in order of appearance, and which of them each cell is."""
    encoded = call("dictionary_encode", cells)
    return encoded.dictionary, to_numpy(encoded.indices, np.int32)


def matches(cells: Texts, pattern: str) -> Array:
    """Whether a regular expression is found in each cell."""
    return to_numpy(call("match_substring_regex", cells, options=MatchSubstringOptions(pattern)), bool)


def count(cells: Texts, part: str) -> Array:
    return to_numpy(call("count_substring", cells, options=MatchSubstringOptions(part)), np.int32)


def replace(cells: Texts, old: str, new: str, regex: bool = False) -> Texts:
    function = "replace_substring_regex" if regex else "replace_substring"
    return call(function, cells, options=ReplaceSubstringOptions(old, new))


def strip(cells: Texts, characters: str) -> Texts:
    return call("utf8_trim", cells, options=TrimOptions(characters))


def join(parts: Sequence[Texts | str], separator: str = "") -> Texts:
    """Cell by cell. A string stands for a column of itself."""
    return call("binary_join_element_wise", *(texts([p])[0] if isinstance(p, str) else p for p in (*parts, separator)))


def concatenate(parts: Sequence[Texts]) -> Texts:
    return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)

"""Arithmetic on values: numbers, arrays, and tuples, lists or dicts of them, nested to any depth."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emstep.kernels import Array as Array


def map_leaves(function: Callable[..., Any], value: Any, *others: Any) -> Any:
    """Apply `function` to corresponding leaves, keeping the structure. None stays None."""
    if isinstance(value, (tuple, list)):
        parts = [map_leaves(function, *group) for group in zip(value, *others, strict=True)]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    if isinstance(value, dict):
        return {key: map_leaves(function, part, *(other[key] for other in others)) for key, part in value.items()}
    return None if value is None else function(value, *others)


def add(first: Any, second: Any) -> Any:
    return map_leaves(lambda a, b: a + b, first, second)


def flatten(value: Any) -> Array:
    """All the numbers of a value as one vector."""
    leaves: list[Array] = []
    _gather((value,), leaves)
    return np.concatenate(leaves, axis=None, dtype=np.float64)


def _gather(value: Any, leaves: list[Array]) -> None:
    for part in value.values() if isinstance(value, dict) else value:
        if isinstance(part, (tuple, list, dict)):
            _gather(part, leaves)
        elif part is not None:
            leaves.append(part)


def unflatten(vector: Array, template: Any) -> Any:
    """The inverse of `flatten`, for a value shaped like `template`."""
    end = 0

    def take(leaf: Any) -> Any:
        nonlocal end
        if isinstance(leaf, np.ndarray):
            end += leaf.size
            return vector[end - leaf.size : end].reshape(leaf.shape)
        end += 1
        return float(vector[end - 1])

    return map_leaves(take, template)

"""Starting and held values, in each of the forms in which people give them."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from emstep.data.output import PathLike
from emstep.data.variables import Variables
from emstep.errors import InputError

Start = Mapping[str, Any] | PathLike | Iterable[str] | None
"""Values by name, the path of a model file, or several of NAME=1,2,3, NAME=[[1,2],[3,4]] and paths."""


def starting_values(start: Start, from_file: Callable[[str], Mapping[str, Any]]) -> dict[str, Any]:
    """By name. Later entries win."""
    if isinstance(start, Mapping):
        return dict(start)
    values: dict[str, Any] = {}
    for entry in _entries(start):
        values |= from_file(entry) if _is_model_file(entry) else _typed_values(entry)
    return values


def model_files(start: Start) -> list[str]:
    return [] if isinstance(start, Mapping) else [entry for entry in _entries(start) if _is_model_file(entry)]


def held_names(fixed: str | Iterable[str]) -> list[str]:
    return [name.strip().lower() for name in ([fixed] if isinstance(fixed, str) else fixed)]


def check_same_columns(path: str, stored: Variables, named: bool, in_use: Variables) -> None:
    """For a model file that gives starting values."""
    if named and stored != in_use:
        raise InputError(f"{path} has other columns or labels than are in use here: {', '.join(stored.columns)}")


def _entries(start: PathLike | Iterable[str] | None) -> list[str]:
    return [os.fspath(start)] if isinstance(start, (str, os.PathLike)) else [os.fspath(own) for own in start or ()]


def _is_model_file(entry: str) -> bool:
    return "=" not in entry or os.path.exists(entry)


def _typed_values(entry: str) -> dict[str, Any]:
    name, _, numbers = entry.partition("=")
    try:
        flat = not numbers.lstrip().startswith("[")
        values = [float(word) for word in numbers.replace(",", " ").split()] if flat else json.loads(numbers)
    except (ValueError, RecursionError):
        values = None
    if not values:
        raise InputError(f"--start {entry}: write numbers as {name}=1,2,3 or {name}=[[1,2],[3,4]]")
    return {name.strip().lower(): values}

"""The arguments that `allele_frequencies` and `haplotype_frequencies` share."""

import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

from emstep.data.opening import source_name
from emstep.data.tables import split_reading
from emstep.errors import InputError
from emstep.shell.effort import Effort
from emstep.shell.model_file import read_model


def split_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], Effort]:
    """Those that say how a table is read, and the rest."""
    reading, rest = split_reading(keywords)
    effort = Effort(**rest)
    if effort.on_dask or effort.checkpoint:
        raise InputError("allele and haplotype frequencies take no checkpoint, workers or scheduler")
    return reading, effort


def source_of(data: Any) -> str | None:
    return source_name(data) if isinstance(data, (str, os.PathLike)) else None


def loaded_start(start: Any, kind: str, load: Callable[[dict[str, Any]], Any]) -> Any:
    return read_model(start, {kind: load}) if isinstance(start, (str, os.PathLike)) else start


def start_frequencies(start: Any) -> dict[str, float] | None:
    start = getattr(start, "frequencies", start)
    if start is None:
        return None
    if not isinstance(start, Mapping) or not all(isinstance(value, Real) for value in start.values()):
        raise InputError("start must be a dict of frequencies by name, a result, or the path of a model file")
    return {str(name): float(value) for name, value in start.items()}


def name_list(names: Iterable[str]) -> list[str]:
    """From a list of names, or from text with commas between them."""
    entries = [names] if isinstance(names, str) else map(str, names)
    return [name.strip() for entry in entries for name in entry.split(",") if name.strip()]

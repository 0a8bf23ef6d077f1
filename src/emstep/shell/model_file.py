"""The envelope of a saved model: versioned JSON that names its kind. Each kind lays out its own fields."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from emstep.data.output import PathLike, to_json
from emstep.errors import InputError, UnknownFamily

FORMAT_VERSION = 1
NEWEST_VERSION = 2  # written only for a model that version 1 cannot express, so that older releases read all others
LARGEST_FILE = 1 << 30

Loaded = TypeVar("Loaded")


def model_text(kind: str, fields: Mapping[str, Any]) -> str:
    return to_json({"format_version": FORMAT_VERSION, "kind": kind, **fields})


def read_model(path: PathLike, builders: Mapping[str, Callable[[dict[str, Any]], Loaded]]) -> Loaded:
    """Open a model file with the builder for its kind. Whatever a builder trips over is reported as damage."""
    try:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over the 1 GiB limit for a model file")
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not an emstep model file, or is cut short: {error}") from error
    if not isinstance(document, dict) or not isinstance(version := document.get("format_version"), int):
        raise InputError(f"{path} is not an emstep model file: it has no format_version")
    if version > NEWEST_VERSION:
        raise InputError(f"{path} has format version {version}, but this emstep reads up to {NEWEST_VERSION}: upgrade")
    kind = str(document.get("kind"))
    if kind not in builders:
        raise InputError(f"{path} holds a model of kind {kind!r}; expected {' or '.join(builders)}")
    try:
        return builders[kind](document)
    except UnknownFamily as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path} is damaged: {error} is missing or unknown") from error
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error}") from error

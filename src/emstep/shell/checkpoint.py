"""The file in which a long job records its fits, so that the same command can go on after a stop."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from time import monotonic
from typing import Any

from emstep.data.output import refuse_overwriting, write_files
from emstep.engine.settings import State
from emstep.errors import InputError
from emstep.shell.model_file import model_text, read_model

KIND = "checkpoint"
INTERVAL = 2.0  # seconds between writes, which is about the most work that a stop can lose
MOST_OVERHEAD = 0.05  # the share of the time spent writing; a large model is written less often

# 0.2.0 named the options as its commands did, and wrote out their defaults.
RENAMED_SINCE_0_2 = {"starts": "n_init", "counts": "k", "fix": "fixed"}
DEFAULTS_OF_0_2 = {"criterion": "bic", "pseudocount": 0.0}


class Checkpoint:
    """An `engine.settings.Recorder` on disk."""

    def __init__(self, path: Path, inputs: Iterable[Any], options: Mapping[str, Any]) -> None:
        inputs = [file for given in inputs for file in _files_of(given)]
        refuse_overwriting([path], inputs)
        self.path = path
        self.identity: dict[str, Any] = {
            "data": [_digest(name) for name in inputs],
            "options": json.loads(json.dumps(options, default=_plain)),
        }
        self.fits = self._earlier_fits() if path.exists() else []
        self.resumed = bool(self.fits)
        self._current = -1
        self.write()

    def _earlier_fits(self) -> list[State]:
        data, options, fits = read_model(
            self.path, {KIND: lambda saved: (saved["data"], dict(saved["options"]), list(map(dict, saved["fits"])))}
        )
        own = self.identity["options"]
        options = _migrated(options, own) if "n_init" not in options and "n_init" in own else options
        differing = [name for name in own | options if _spelled(own.get(name)) != _spelled(options.get(name))]
        if data != self.identity["data"] or differing:
            other = f"other options ({', '.join(differing)})" if differing else "other data"
            raise InputError(f"{self.path} is the checkpoint of a fit with {other}; delete it or name another file")
        return fits

    def begin(self) -> State | None:
        self._current += 1
        return self.fits[self._current] if self._current < len(self.fits) else None

    def is_due(self) -> bool:
        return monotonic() >= self._due

    def record(self, state: State) -> None:
        self.fits[self._current : self._current + 1] = [state]
        if self.is_due():
            self.write()

    def write(self) -> None:
        began = monotonic()
        write_files({self.path: model_text(KIND, self.identity | {"fits": self.fits})})
        self._due = monotonic() + max(INTERVAL, (monotonic() - began) / MOST_OVERHEAD)


def _plain(value: Any) -> Any:
    """An option as JSON that is the same in every run."""
    if isinstance(value, (set, frozenset, range)):
        return sorted(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _migrated(options: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The options in a checkpoint of 0.2.0 as today's keywords. Its states have today's fields, and more."""
    renamed = {RENAMED_SINCE_0_2.get(name, name): value for name, value in options.items()}
    defaults = [name for name, value in DEFAULTS_OF_0_2.items() if options.get(name) == value]
    unset = {name: None for name in defaults if own.get(name) is None}
    return renamed | unset | {"command": own.get("command"), "fixed": sorted(set(_spelled(renamed.get("fixed"))))}


def _spelled(value: Any) -> list[str]:
    """An option's words, so that 3 is [3], "a,b" is ["a", "b"], and None is False or empty."""
    if isinstance(value, list):
        return [word for part in value for word in _spelled(part)]
    return [] if value is None or value is False or value == {} else str(value).split(",")


def _files_of(given: Any) -> list[Path]:
    if not isinstance(given, (str, os.PathLike)) or not (os.path.isfile(given) or os.path.isdir(given)):
        raise InputError("--checkpoint needs its data in a file, not on a pipe or in memory")
    return sorted(filter(Path.is_file, Path(given).glob("[!.]*"))) if os.path.isdir(given) else [Path(given)]


def _digest(name: Path) -> str:
    with open(name, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

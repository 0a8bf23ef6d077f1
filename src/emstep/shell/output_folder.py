"""The folder of `-o` holds one run. A hidden list says which of its files are emstep's; no other is touched."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from emstep.data.output import Content, PathLike, refuse_overwriting, write_files
from emstep.errors import InputError

LIST_FILE = ".emstep-run.json"
MODEL_FILE = "model.json"
MODEL_FILES = MODEL_FILE, "motifs.json"

Stamp = list[int] | None
"""A file's size and time as it was written. None for one that the user has since taken up, which is never removed."""


class OutputFolder:
    """`inputs` are neither overwritten nor removed. With `clobber`, files are overwritten whoever wrote them."""

    def __init__(self, path: PathLike, inputs: Iterable[PathLike] = (), clobber: bool = False) -> None:
        self.path, self.inputs = Path(path), list(inputs)
        self._own, self._written = self._earlier_files(), set[str]()
        # Version 0.2.0 kept no list, but its model file shows that the folder is ours.
        self._clobber = clobber or (not self._own and any(_is_our_model(self.path / name) for name in MODEL_FILES))

    def _earlier_files(self) -> dict[str, Stamp]:
        with suppress(OSError, ValueError, TypeError, KeyError):
            listed = dict(json.loads((self.path / LIST_FILE).read_bytes())["files"])
            return {name: stamp for name, stamp in listed.items() if Path(name).name == name}
        return {}

    def check(self, names: Iterable[str]) -> None:
        """Raise unless these files can be written. A command asks before a long fit."""
        paths = [self.path / name for name in names]
        refuse_overwriting(paths, self.inputs)
        nearest = next(folder for folder in (self.path, *self.path.absolute().parents) if os.path.exists(folder))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"cannot write to {self.path}: {nearest} is not a folder that you may write in")
        for path in paths:
            if path.is_file() and not (self._clobber or path.name in self._own or _is_our_model(path)):
                raise InputError(f"{path} was not written by emstep; move it away, or choose another folder")

    def write(self, files: Mapping[str, Content]) -> None:
        """All of them or none."""
        self.check(files)
        write_files({self.path / name: content for name, content in files.items()}, self.inputs)
        self._written |= files.keys()
        self._own |= {name: _stamp(self.path / name) for name in files}
        self._save_list()

    def remove_earlier(self) -> list[str]:
        """Removes what earlier runs wrote and this one has not, unless it was changed since. Returns the names."""
        removed, taken_up = [], [_stamp(Path(path)) for path in self.inputs]
        for name in sorted(self._own.keys() - self._written):
            stamp = _stamp(self.path / name)
            if stamp and stamp == self._own[name] and stamp not in taken_up:
                (self.path / name).unlink()
                removed.append(name)
            self._own[name] = None
        self._own = {name: stamp for name, stamp in self._own.items() if (self.path / name).exists()}
        self._save_list()
        return removed

    def _save_list(self) -> None:
        write_files({self.path / LIST_FILE: json.dumps({"files": self._own}) + "\n"})


def _stamp(path: Path) -> Stamp:
    return [(status := path.stat()).st_size, status.st_mtime_ns] if path.is_file() else None


def _is_our_model(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return path.name in MODEL_FILES and bool(re.match(rb'{"format_version": \d+, "kind": ', file.read(100)))
    return False

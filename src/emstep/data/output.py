"""Writing results whole or not at all, and never over an input."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from emstep.errors import InputError

PathLike = str | os.PathLike[str]
Content = str | Callable[[Path], object]
"""The text of a file, or a function that writes the file at the path it is given."""


def refuse_overwriting(paths: Iterable[PathLike], inputs: Iterable[PathLike | None]) -> None:
    sources = [source for source in inputs if source is not None and os.path.exists(source)]
    for path in paths:
        if os.path.exists(path) and any(os.path.samefile(path, source) for source in sources):
            raise InputError(f"{path} is an input and would be overwritten; choose another place for the output")


def write_files(files: Mapping[Path, Content], inputs: Iterable[PathLike | None] = ()) -> None:
    """Write every file beside its destination, and move them into place only when all are complete."""
    refuse_overwriting(files, inputs)
    drafts: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            if path.is_dir():
                raise InputError(f"cannot write {path}: it is a folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path] = draft = path.with_name(f".{os.urandom(4).hex()}.{path.name}")
            if isinstance(content, str):
                draft.write_text(content, encoding="utf-8", errors="backslashreplace", newline="\n")
            else:
                content(draft)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def to_json(document: Any) -> str:
    """Strict JSON. Arrays become lists, named tuples objects, and NaN or infinity null."""
    return json.dumps(_plain(document), allow_nan=False, ensure_ascii=False) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        finite = value.dtype.kind in "biuf" and np.isfinite(value).all()
        return value.tolist() if finite else _plain(value.tolist())
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(part) for part in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value

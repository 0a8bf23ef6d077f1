"""Opening an input, whether it is a file, an archive or standard input ("-")."""

import os
import shutil
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from emstep.data.output import PathLike
from emstep.data.scratch import needing_room, scratch_path
from emstep.errors import InputError

LARGEST_TEXT = 1 << 28
COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", *(b"BZh%d1AY" % level for level in range(1, 10)))


def xopen(file: Any, mode: Any, **text: Any) -> Any:
    """Unpacks what is compressed. Imported late, since most runs would pay 10 ms for nothing."""
    import xopen

    return xopen.xopen(file, mode, threads=0, **text)


def source_name(path: PathLike) -> str:
    return "standard input" if str(path) == "-" else os.fspath(path)


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Reports what goes wrong as a fault of the file. Each compression library has its own exceptions."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({str(error)[:100]})"
        raise InputError(f"cannot read {source_name(path)}: {reason}") from error


@contextmanager
def opened_text(path: PathLike) -> Iterator[IO[str]]:
    source: Any = sys.stdin.buffer if path == "-" else path
    with reading(path), xopen(source, "rt", encoding="utf-8-sig", errors="backslashreplace") as file:
        yield file


def whole_text(path: PathLike) -> str:
    with opened_text(path) as file:
        text = file.read(LARGEST_TEXT)
    if len(text) == LARGEST_TEXT:
        raise InputError(f"{path} is over the limit of 256 MB for such a file")
    if "\0" in text:
        raise InputError(f"{path} is not plain text; save it as UTF-8")
    return text


def first_bytes(path: PathLike) -> bytes:
    """Unpacked. A pipe is left unread, and a file that cannot be read is left for its reader to explain."""
    with suppress(Exception):
        if os.path.isfile(path):
            with xopen(path, "rb") as file:
                return file.read(4096)
    return b""


class LocalFile:
    """An uncompressed file that can be read twice. A pipe or an archive is copied, for as long as this object lives."""

    def __init__(self, path: PathLike) -> None:
        self.source, self.path = source_name(path), Path(path).absolute()
        if str(path) == "-":
            self._copy(sys.stdin.buffer)
        elif not self.path.is_file():
            with self.path.open("rb") as pipe:
                self._copy(pipe)
        if self.start().startswith(COMPRESSED):
            with reading(path), self.path.open("rb") as packed, xopen(packed, "rb") as stream:
                self._copy(stream)
        self._seen = self._state()

    def _copy(self, stream: Any) -> None:
        weakref.finalize(self, (stack := ExitStack()).close)
        self.path = stack.enter_context(scratch_path())
        with needing_room(), self.path.open("wb") as file:
            shutil.copyfileobj(stream, file, 1 << 20)

    def start(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(8)

    def _state(self) -> tuple[int, int] | None:
        return ((status := self.path.stat()).st_size, status.st_mtime_ns) if self.path.exists() else None

    def check_unchanged(self) -> None:
        if self._state() != self._seen:
            raise InputError(f"{self.source} changed while it was in use; run the command again")

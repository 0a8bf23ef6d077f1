"""Opening an input, whether it is a file, an archive or standard input ("-")."""

import io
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

LARGEST_TEXT = 1 << 28  # characters of a file that is read whole, such as motifs or a list of samples
COMPRESSED = {b"\x1f\x8b": "gz", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zst", b"\x50\x2a\x4d\x18": "zst"}
COMPRESSED |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
ZIP = b"PK\x03\x04"


def _compression(start: bytes) -> str | None:
    return next((kind for magic, kind in COMPRESSED.items() if start.startswith(magic)), None)


@contextmanager
def unpacked(path: PathLike) -> Iterator[IO[bytes]]:
    """A file's bytes. They say whether it is compressed; its name may be wrong, as after a browser unpacks it."""
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(open(path, "rb"))
        if not hasattr(file, "peek"):
            file = io.BufferedReader(file)
            stack.callback(file.detach)
        if kind := _compression(file.peek(8)):
            from xopen import xopen  # 10 ms that most runs need not pay

            file = stack.enter_context(xopen(file, "rb", threads=0, format=kind))
        yield file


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
    with reading(path), unpacked(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", "backslashreplace")
        try:
            yield text
        finally:
            text.detach()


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
            with unpacked(path) as file:
                return file.read(4096)
    return b""


class LocalFile:
    """An uncompressed file that can be read twice. A pipe or an archive is copied, for as long as this object lives.

    `stream` is read in place of `path`, for a caller that has already looked into a pipe.
    """

    def __init__(self, path: PathLike, stream: IO[bytes] | None = None) -> None:
        self.source, self.path = source_name(path), Path(path).absolute()
        if stream is not None:
            with reading(path):
                self._copy(stream)
        elif str(path) == "-":
            self._copy(sys.stdin.buffer)
        elif not self.path.is_file():
            with self.path.open("rb") as pipe:
                self._copy(pipe)
        with reading(path):
            if _compression(self.start()):
                with unpacked(self.path) as content:
                    self._copy(content)
            elif self.start().startswith(ZIP):
                self._unzip()
        self._seen = self._state()

    def _unzip(self) -> None:
        """An archive of one file. A workbook has several, and its reader explains one that is damaged."""
        import zipfile

        if zipfile.is_zipfile(self.path):
            with zipfile.ZipFile(self.path) as archive:
                names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
                if len(names) == 1:
                    with archive.open(names[0]) as stream:
                        self._copy(stream)
                elif not {"[Content_Types].xml", "mimetype", "content.xml"}.intersection(names):
                    raise InputError(f"{self.source} is an archive of {len(names)} files; unpack the one to read")

    def _copy(self, stream: Any) -> None:
        weakref.finalize(self, (stack := ExitStack()).close)
        self.path = stack.enter_context(scratch_path())
        with needing_room(), self.path.open("wb") as file:
            shutil.copyfileobj(stream, file, 1 << 20)

    def start(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(32)

    def _state(self) -> tuple[int, int] | None:
        return ((status := self.path.stat()).st_size, status.st_mtime_ns) if self.path.exists() else None

    def check_unchanged(self) -> None:
        if self._state() != self._seen:
            raise InputError(f"{self.source} changed while it was in use; run the command again")

"""Results go to stdout and notes to stderr. Users' text is never read as markup or as terminal codes."""

import logging
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import isnan
from typing import Any

import click
import numpy as np

from emstep.data.output import Content, to_json
from emstep.data.scratch import needing_room, row_slices, scratch_path

JSON_CELLS = 1 << 16  # printed at a time; more take more memory and save little
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
PLAIN_BYTES = bytes({9, 10, *range(32, 256)} - {0x7F, 0xC2})  # in UTF-8 the upper controls start with C2


def printable(text: str) -> str:
    return CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    """What the code page lacks is shown as an escape, as Python does on stderr."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def note(text: str) -> None:
    """A closed pipe, as after `2>&1 | head`, must not stop a job that has yet to write its files."""
    try:
        click.echo(printable(text), err=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return "-" if isnan(value) else f"{value:.6g}"
    return printable(" ".join(str(value).splitlines()))


def say_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for line in table_lines(header, rows):
        say(line)


def table_lines(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Aligned columns, the first to the left. Unlike rich's tables, it never cuts a number short to fit the window."""
    lines = [[cell_text(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()


@contextmanager
def announce_compiling() -> Iterator[None]:
    """Say once why a first run is slow."""
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                note("Compiling for this machine. This takes a few seconds, once.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


def print_file(content: Content) -> None:
    """As UTF-8. Control characters stay as they are only on their way into a file, where no terminal obeys them."""
    with scratch_path() as path:
        with needing_room():
            path.write_bytes(content.encode()) if isinstance(content, str) else content(path)
        is_raw = _is_file(sys.stdout)
        with path.open("rb") as written:
            while lines := written.read(1 << 20) + written.readline():
                if not is_raw and lines.translate(None, PLAIN_BYTES):
                    lines = printable(lines.decode(errors="backslashreplace")).encode()
                sys.stdout.buffer.write(lines)
    sys.stdout.flush()


def _is_file(stream: Any) -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return False


def print_json(document: dict[str, Any]) -> None:
    """As UTF-8. Arrays go out a few rows at a time, since as Python objects they take many times their size."""

    def put(text: str) -> None:
        if not text.isascii() or "\x7f" in text:  # JSON has escaped the other controls
            text = CONTROL_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
        click.echo(text.encode(errors="backslashreplace"), nl=False)

    for position, (key, value) in enumerate(document.items()):
        put(f"{', ' if position else '{'}{to_json(key).rstrip()}: ")
        if not isinstance(value, np.ndarray) or value.size <= JSON_CELLS:
            put(to_json(value).rstrip())
            continue
        for rows in row_slices(value, JSON_CELLS):
            put((", " if rows.start else "[") + to_json(value[rows]).rstrip()[1:-1])
        put("]")
    put("}\n")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    """What cannot wait for the result, such as why nothing is happening, goes through the "emstep" logger."""
    logger, handler = logging.getLogger("emstep"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)

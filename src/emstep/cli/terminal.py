"""Results go to stdout and notes to stderr. Users' text is never read as markup or as terminal codes."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import isnan
from typing import Any

import click

from emstep.io.output import Content
from emstep.scratch import needing_room, scratch_path

CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return "-" if isnan(value) else f"{value:.6g}"
    return printable(" ".join(str(value).splitlines()))


def say_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns, the first to the left. Unlike rich's tables, it never cuts a number short to fit the window."""
    lines = [[cell_text(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip())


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
    if isinstance(content, str):
        sys.stdout.buffer.write(content.encode())
        return
    with scratch_path() as path:
        with needing_room():
            content(path)
        with path.open("rb") as written:
            shutil.copyfileobj(written, sys.stdout.buffer)

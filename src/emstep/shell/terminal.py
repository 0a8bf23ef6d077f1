"""Results go to stdout and notes to stderr. Users' text is never read as markup or as terminal codes."""

import logging
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import isnan
from typing import Any

import click
import numpy as np

from emstep.data.output import Content, to_json
from emstep.data.scratch import needing_room, row_slices, scratch_path

JSON_CELLS = 1 << 16  # printed at a time; more take more memory and save little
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


def print_json(document: dict[str, Any]) -> None:
    """Arrays go out a few rows at a time, since as Python objects they take many times their size."""
    for position, (key, value) in enumerate(document.items()):
        click.echo(f'{", " if position else "{"}"{key}": ', nl=False)
        if not isinstance(value, np.ndarray) or value.size <= JSON_CELLS:
            click.echo(to_json(value).rstrip(), nl=False)
            continue
        for rows in row_slices(value, JSON_CELLS):
            click.echo((", " if rows.start else "[") + to_json(value[rows]).rstrip()[1:-1], nl=False)
        click.echo("]", nl=False)
    click.echo("}")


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

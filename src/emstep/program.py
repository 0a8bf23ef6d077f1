"""The `emstep` program."""

import gc
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from emstep import JOBS, __version__
from emstep.errors import InputError

COMMANDS = {name: job for job in JOBS for name in job.commands}


class BadInput(click.ClickException):
    exit_code = 2


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """So that `kill`, like Ctrl-C, leaves no draft or temporary file behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class Program(click.Group):
    """Imports a command only when it runs, and turns bad input into a message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        job = COMMANDS.get(cmd_name)
        return job.fetch(job.commands[cmd_name]) if job else None

    def invoke(self, ctx: click.Context) -> Any:
        from emstep.shell.terminal import announce_compiling, printable, showing_log

        try:
            with announce_compiling(), showing_log(), _unwinding_on_termination():
                return super().invoke(ctx)
        except InputError as error:
            raise BadInput(printable(str(error))) from error
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            raise BadInput(printable(str(error))) from error
        except MemoryError as error:
            raise BadInput("out of memory: try fewer rows, columns or components") from error


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="emstep")
def main() -> None:
    """Fit models with hidden variables by expectation-maximisation."""


def run() -> None:
    """The installed program. Loading Numba makes many objects and no garbage, so the collector is kept off them."""
    gc.set_threshold(200_000, 20, 20)
    try:
        main(prog_name="emstep")
    finally:
        gc.freeze()

"""The one path from a command's arguments to its files and its terminal output."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any

import click

from emstep.data.names import listing
from emstep.errors import InputError
from emstep.shell.output_folder import LIST_FILE, OutputFolder
from emstep.shell.result import REPORT_FILE, Listing, NoReport, Result, TextTable
from emstep.shell.terminal import note, print_file, print_json, say, say_table

WRITTEN_OPTIONS = {"checkpoint"}


def runs_job(*file_names: str, details: bool = False) -> Callable[[Callable[..., Result]], Callable[..., None]]:
    """Makes a command of a function that returns a result, and adds --json and -o.

    `file_names` are those that -o usually writes, so that a clash with an input stops the job before a long fit.
    `details` adds --details, for a result whose summary leaves tables out.
    """

    def decorate(job: Callable[..., Result]) -> Callable[..., None]:
        @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
        @click.option(
            "-o",
            "--output",
            type=click.Path(file_okay=False, path_type=Path),
            metavar="DIR",
            help="Write the results here.",
        )
        @wraps(job)
        def command(as_json: bool, output: Path | None, details: bool = False, **options: Any) -> None:
            run(lambda: job(**options), output, file_names, as_json, details=details)

        return (
            click.option("--details", is_flag=True, help="Print the full tables too.")(command) if details else command
        )

    return decorate


def run(
    job: Callable[[], Result],
    output: Path | None,
    file_names: Iterable[str] = (),
    as_json: bool = False,
    quiet: bool = False,
    clobber: bool = False,
    details: bool = False,
) -> None:
    """Files come before printing, so that a closed pipe loses nothing.

    `quiet` does not say what was written, and `clobber` overwrites files that emstep did not write.
    """
    context = click.get_current_context()
    folder = _checked_folder(context, output, list(file_names), clobber) if output else None
    result = job()
    written, removed = result.write_into(folder, command_line(), context.params.get("seed")) if folder else ([], [])
    if as_json:
        diagnostics = [{"kind": own.kind, "serious": own.serious, "text": own} for own in result.notes]
        print_json(result.to_dict() | {"diagnostics": diagnostics})
    else:
        _print_summary([*result.summary(), *(result.details() if details else ())], with_listings=not output)
    for text in result.notes:
        note(text)
    if output and not quiet:
        _say_written(output, written, removed)


def _checked_folder(context: click.Context, output: Path, names: list[str], clobber: bool) -> OutputFolder:
    others = {option: Path(path) for option in WRITTEN_OPTIONS if (path := context.params.get(option))}
    results = {(output / name).resolve() for name in (".", *names, REPORT_FILE, LIST_FILE)}
    for option, path in others.items():
        if path.resolve() in results:
            raise InputError(f"-o would overwrite --{option} {path}; give that file another name")
    folder = OutputFolder(output, [*_input_files(context), *others.values()], clobber)
    folder.check(names)
    return folder


def command_line() -> str:
    return shlex.join(["emstep", *sys.argv[1:]])


def _input_files(context: click.Context) -> Iterator[Path]:
    """Every file that an argument or an option names, and those in a folder that an argument names."""
    for parameter in context.command.params:
        given = context.params.get(str(parameter.name))
        for value in given if isinstance(given, (tuple, list)) else [given]:
            if not isinstance(value, (str, Path)) or parameter.name in WRITTEN_OPTIONS:
                continue
            if os.path.isfile(value):
                yield Path(value)
            elif isinstance(parameter, click.Argument) and os.path.isdir(value):
                yield from Path(value).iterdir()


def _print_summary(parts: Iterable[str | TextTable | Listing], with_listings: bool) -> None:
    for part in parts:
        if isinstance(part, TextTable):
            say_table(*part)
        elif not isinstance(part, Listing):
            say(part)
        elif with_listings:
            print_file(part.content)


def _say_written(directory: Path, written: list[str], removed: list[str]) -> None:
    if removed:
        note(f"Removed from {directory} what an earlier run wrote: {listing(removed, 5)}")
    note(f"Wrote {', '.join(name for name in written if not isinstance(name, NoReport))} to {directory}")
    for name in written:
        if isinstance(name, NoReport):
            note(name)
        elif name.endswith(".html"):
            note(f"Open {directory / name} to see the fit.")

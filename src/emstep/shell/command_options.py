"""Options that several commands have. Each arrives under the name of the public functions' keyword."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from emstep.engine import Settings

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]

INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)


def together(*options: Decorator) -> Decorator:
    """One decorator for several options, which the help lists in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def comma_list(_context: click.Context, _option: click.Parameter, given: str | None) -> list[str] | None:
    return None if given is None else [name.strip() for name in given.split(",") if name.strip()]


def _expanding_fix(command: Callable[..., Any]) -> Callable[..., Any]:
    """`--fix NAME=VALUES` is short for `--start NAME=VALUES --fix NAME`."""

    @wraps(command)
    def expanded(start: tuple[str, ...], fixed: tuple[str, ...], **options: Any) -> Any:
        names = tuple(name for entry in fixed for name in re.findall(r"([^=,]+)=", entry) or [entry])
        return command(start=(*start, *(entry for entry in fixed if "=" in entry)), fixed=names, **options)

    return expanded


columns_option = click.option(
    "--columns", metavar="A,B", callback=comma_list, help="Columns to use [default: every usable one]."
)
by_option = click.option("--by", metavar="COL", help="Fit each group of rows that this column names by itself.")
seed_option = click.option("--seed", type=click.IntRange(0), default=Settings.seed, metavar="N", show_default=True)
threads_option = click.option(
    "--threads", "n_jobs", type=click.IntRange(1), metavar="N", help="Threads [default: every core]."
)
effort_options = together(
    click.option(
        "--starts", "n_init", type=click.IntRange(1, 100_000), metavar="N", help="Starts to race; 1 for no race."
    ),
    click.option("--max-iter", type=click.IntRange(0), default=Settings.max_iter, metavar="N", show_default=True),
    click.option("--tol", type=click.FloatRange(0), metavar="GAIN", help="Stop when less than this is left."),
    seed_option,
    threads_option,
)
fitting_options = together(
    click.option("--start", multiple=True, metavar="NAME=VALUES|FILE", help="Starting values, or a model file."),
    click.option("--fix", "fixed", multiple=True, metavar="NAME[=VALUES]", help="Hold a parameter at its start."),
    _expanding_fix,
    click.option("--trace", is_flag=True, help="Take plain EM steps and print each one."),
    effort_options,
)
checkpoint_option = click.option(
    "--checkpoint",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Save progress here, and resume from it.",
)
dask_options = together(
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."),
    click.option("--workers", type=click.IntRange(1, 256), metavar="N", help="Run on N local Dask worker processes."),
)
reading_options = together(
    click.option("--delimiter", metavar="CHAR", help="What separates cells: a character, tab or space."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option("--skip", type=click.IntRange(0), metavar="N", help="Lines above the table."),
    click.option("--na", multiple=True, metavar="TEXT", help="Another spelling of a missing cell."),
    click.option(
        "--not-na", multiple=True, type=float, metavar="N", help="A real value that looks like a code, as 99."
    ),
    click.option("--encoding", metavar="NAME", help="Encoding of a text file [default: UTF-8]."),
    click.option("--sheet", metavar="NAME|N", help="Sheet of a workbook [default: the first with a table]."),
)

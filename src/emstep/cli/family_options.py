"""What the commands that fit a family to a table share: its options, starting values, and printing its parameters."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

import click
import numpy as np

from emstep.cli.options import Command
from emstep.cli.terminal import note, say, say_table
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family
from emstep.families.catalogue import FAMILIES, parts_of
from emstep.io.family_choice import FamilyChoice
from emstep.io.names import listing
from emstep.io.tables import Table
from emstep.io.variables import Variables
from emstep.scratch import row_slices

MOST_LINES = 60


def family_options(command: Command) -> Command:
    """Adds --family, --covariance and --trials to a click command, which receives them as one argument, `choice`."""

    @click.option(
        "--family",
        multiple=True,
        metavar="NAME[:A,B]",
        help=f"{', '.join(FAMILIES)}, or mixed to judge by column. Repeat it with columns to combine families.",
    )
    @click.option("--covariance", metavar="FORM", help="full, tied, diag, spherical, or one of mclust's 14 codes.")
    @click.option("--trials", metavar="N|COL", help="The trials behind binomial counts.")
    @wraps(command)
    def with_choice(family: tuple[str, ...], covariance: str | None, trials: str | None, **given: Any) -> None:
        command(choice=FamilyChoice(family, covariance, trials), **given)

    return with_choice


class Counts(click.ParamType):
    """3, 2-6 or 2,4,8, as a sorted list."""

    name = "counts"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[int]:
        try:
            bounds = [[int(end) for end in part.replace(":", "-").split("-")] for part in str(value).split(",")]
        except ValueError:
            bounds = []
        if not bounds or not all(len(ends) <= 2 and 1 <= ends[0] <= ends[-1] <= 10_000 for ends in bounds):
            self.fail(f"{value!r} is not a number from 1 to 10000, a range such as 2-6, or a list such as 2,4,8")
        return sorted({k for ends in bounds for k in range(ends[0], ends[-1] + 1)})


def is_model_file(entry: str) -> bool:
    return "=" not in entry or os.path.exists(entry)


def read_start(entries: Sequence[str], from_file: Callable[[str], Mapping[str, Any]]) -> dict[str, Any]:
    """Starting values by name, from NAME=1,2,3 or NAME=[[1,2],[3,4]], or from a model file. Later entries win."""
    start: dict[str, Any] = {}
    for entry in entries:
        name, _, numbers = entry.partition("=")
        if is_model_file(entry):
            start |= from_file(entry)
            continue
        try:
            flat = not numbers.lstrip().startswith("[")
            values = [float(word) for word in numbers.replace(",", " ").split()] if flat else json.loads(numbers)
        except (ValueError, RecursionError):
            values = None
        if not values:
            raise InputError(f"--start {entry}: write numbers as {name}=1,2,3 or {name}=[[1,2],[3,4]]")
        start[name.strip().lower()] = values
    return start


def family_text(family: Family) -> str:
    """Such as "gaussian (full)" or "poisson + categorical"."""
    options = [(part.name, part.options().get("covariance")) for part, _ in parts_of(family)]
    return " + ".join(f"{name} ({form})" if form else name for name, form in options)


def count_missing(values: Array) -> Array:
    """By column."""
    return sum((np.isnan(values[rows]).sum(0) for rows in row_slices(values)), np.zeros(values.shape[1], int))


def note_left_out(left_out: Mapping[str, str]) -> None:
    """On stderr, for when stdout holds JSON."""
    if left_out:
        note("Left out: " + ", ".join(f"{name} ({reason})" for name, reason in left_out.items()))


def say_data(table: Table, family: Family, variables: Variables, left_out: Mapping[str, str], n_missing: int) -> None:
    holes = f", {n_missing} missing cells" if n_missing else ""
    say(f"{table.source}: {table.n_rows} rows{holes}")
    for part, positions in parts_of(family):
        say(f"Columns used ({part.name}): {listing([variables.columns[j] for j in positions], 30)}")
    for reason in dict.fromkeys(left_out.values()):
        say(f"Left out ({reason}): {listing([name for name, why in left_out.items() if why == reason], 30)}")


def say_parameters(
    heading: str, lines: Sequence[tuple[str, str, Array]], errors: Sequence[tuple[str, str, Array]] | None = None
) -> None:
    """Lines from `Family.table`, with a column per component."""
    rows = [[f"{name} {column}".strip(), *map(float, values)] for name, column, values in lines[:MOST_LINES]]
    for row, (_, _, own) in zip(rows, errors or (), strict=False):
        row[1:] = [f"{x:.6g} ({error:.2g})" if error > 0 else x for x, error in zip(row[1:], own, strict=True)]
    say_table([heading, *(str(number + 1) for number in range(len(lines[0][2])))], rows)
    if len(lines) > MOST_LINES:
        say(f"... and {len(lines) - MOST_LINES} more lines; --json has them all")

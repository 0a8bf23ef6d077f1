"""The options of the commands that fit a family: the family, the number of components, and starting values."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import signature
from typing import Any

import click

from emstep.data.variables import Variables
from emstep.errors import InputError
from emstep.families.catalogue import registered
from emstep.latent.family_choice import FamilyChoice
from emstep.shell.options import Command


class _FamilyOption(click.Option):
    """Lists the families only when help is asked for, as that imports them all."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        names = ", ".join(registered())
        self.help = f"{names}, or mixed to judge by column. Repeat it with columns to combine families."
        return super().get_help_record(ctx)


def family_options(command: Command) -> Command:
    """Adds --family, --covariance and --trials, which are the keywords of `choose_family`."""

    @click.option("--family", cls=_FamilyOption, multiple=True, metavar="NAME[:A,B]", help="The distribution.")
    @click.option("--covariance", metavar="FORM", help="full, tied, diag, spherical, or one of mclust's 14 codes.")
    @click.option("--trials", metavar="N|COL", help="The trials behind binomial counts.")
    @wraps(command)
    def with_choice(**given: Any) -> None:
        if {"choice", "emissions"} & signature(command).parameters.keys():
            given["choice"] = FamilyChoice(given.pop("family"), given.pop("covariance"), given.pop("trials"))
        command(**given)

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


def check_same_columns(path: str, stored: Variables, named: bool, in_use: Variables) -> None:
    """For a model file that gives starting values."""
    if named and stored != in_use:
        raise InputError(f"{path} has other columns or labels than are in use here: {', '.join(stored.columns)}")

"""The options of the commands that fit a family: the family, and the number of components."""

from typing import Any

import click

from emstep.families.catalogue import registered
from emstep.shell.command_options import comma_list, together


class _FamilyOption(click.Option):
    """Lists the families only when help is asked for, as that imports them all."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        names = ", ".join(registered())
        self.help = f"{names}, or mixed to judge by column. Repeat it with columns to combine families."
        return super().get_help_record(ctx)


family_options = together(
    click.option("--family", cls=_FamilyOption, multiple=True, metavar="NAME[:A,B]", help="The distribution."),
    click.option("--covariance", metavar="FORM", help="full, tied, diag, spherical, or one of mclust's 14 codes."),
    click.option("--trials", metavar="N|COL", help="The trials behind binomial counts."),
)
regression_options = together(
    click.option("--predictors", metavar="A,B", callback=comma_list, help="Regress each mean on these columns."),
    click.option("--lags", type=click.IntRange(0), metavar="N", help="Regress each mean on the N rows before."),
)
role_options = together(
    click.option("--covariates", metavar="A,B", callback=comma_list, help="Let the weights or moves depend on these."),
    click.option("--labels", metavar="COL", help="A column of known classes, blank where unknown."),
)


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

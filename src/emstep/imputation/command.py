"""emstep impute"""

from typing import Any

import click

from emstep.errors import InputError
from emstep.imputation.api import FAMILIES, impute
from emstep.imputation.result import GAPS_FILE, IMPUTED_FILE
from emstep.shell.command_options import (
    INPUT,
    by_option,
    checkpoint_option,
    columns_option,
    dask_options,
    fitting_options,
    reading_options,
)
from emstep.shell.result import MODEL_FILE, Result
from emstep.shell.runner import runs_job


@click.command()
@click.argument("file", type=INPUT)
@columns_option
@by_option
@click.option(
    "--draws", type=click.IntRange(0, 1000), default=0, metavar="M", help="Also write M multiple imputations."
)
@click.option(
    "--family",
    type=click.Choice(FAMILIES, case_sensitive=False),
    help="gaussian is one normal, for numbers only; --start, --fix, --trace and --errors imply it [default: copula].",
)
@click.option("--errors", is_flag=True, help="Add standard errors of the normal's mean and covariance.")
@dask_options
@fitting_options
@checkpoint_option
@reading_options
@runs_job(MODEL_FILE, IMPUTED_FILE, GAPS_FILE, details=True)
def command(file: str, **options: Any) -> Result:
    """Fill a table's missing cells: numbers, ratings, yes/no and text.

    Prints how well each column can be filled. -o writes the filled table, and with --draws multiple imputations.
    """
    if options["draws"] and not click.get_current_context().params["output"]:
        raise InputError("--draws needs -o DIR to write the tables to")
    return impute(file, **options)

"""emstep predict"""

from typing import Any

import click

from emstep.saved import predict
from emstep.shell import command_options as shared
from emstep.shell.result import Result
from emstep.shell.runner import runs_job


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False))
@click.argument("data", metavar="FILE", type=shared.INPUT)
@shared.threads_option
@shared.reading_options
@runs_job()
def command(**options: Any) -> Result:
    """Apply a saved model to a table, whose columns are matched by name.

    Prints the table as CSV: with each row's cluster and probabilities, or with its holes filled. With a model of
    `emstep admixture`, FILE holds genotypes, and each person's ancestry is printed.
    """
    return predict(**options)

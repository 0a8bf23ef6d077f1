"""emstep hmm"""

import click

from emstep.cli.hmm_decode import decode
from emstep.cli.hmm_fit import fit


@click.group(commands=[fit, decode])
def command() -> None:
    """Fit hidden Markov models, and decode sequences with them."""

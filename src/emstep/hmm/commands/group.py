"""emstep hmm"""

import click

from emstep.hmm.commands.decode import decode
from emstep.hmm.commands.fit import fit


@click.group(commands=[fit, decode])
def command() -> None:
    """Fit hidden Markov models, and decode sequences with them."""

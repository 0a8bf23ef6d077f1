"""emstep hmm"""

from typing import Any

import click

from emstep.data.sequences import ALPHABETS
from emstep.hmm.api import decode_hmm, fit_hmm
from emstep.hmm.decoding import METHODS, SEGMENTS_FILE, STATES_FILE
from emstep.hmm.formats.inputs import BIN_SIZE, KINDS
from emstep.shell import command_options as shared
from emstep.shell.family_options import Counts, family_options, regression_options, role_options
from emstep.shell.result import MODEL_FILE, Result
from emstep.shell.runner import runs_job

input_options = shared.together(
    click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True)),
    click.option("--sequence", metavar="COL", help="The column that divides the rows, or none [default: found]."),
    click.option("--time", metavar="COL", help="The column that orders them, or none [default: found]."),
    click.option("--kind", type=click.Choice(KINDS, False), help="What the files are [default: by their first lines]."),
    click.option(
        "--bin-size", type=click.IntRange(1, 10**9), metavar="N", help=f"Bases in a ChromHMM bin [{BIN_SIZE}]."
    ),
    shared.reading_options,
    click.option("--residuals", is_flag=True, help="Add each row's pseudo-residuals."),
    click.option("--forecast", type=click.IntRange(1), metavar="N", help="Forecast N steps after each sequence."),
)


@click.group()
def command() -> None:
    """Fit hidden Markov models, and decode sequences with them."""


@command.command()
@click.option("-k", type=Counts(), metavar="N|A-B", help="States, or a range to choose from [default: search].")
@shared.columns_option
@shared.by_option
@family_options
@regression_options
@role_options
@click.option("--mix", type=click.IntRange(1), metavar="N", help="Let each state emit a mixture of N normals.")
@click.option("--order", type=click.IntRange(0, 1), help="1 lets a letter depend on the one before it.")
@click.option("--alphabet", type=click.Choice(list(ALPHABETS), False), help="Of a FASTA file [default: detected].")
@click.option("--pseudocount", type=float, default=0.0, metavar="X", help="Added to each count behind a probability.")
@click.option("--errors", is_flag=True, help="Add standard errors.")
@shared.dask_options
@shared.fitting_options
@shared.checkpoint_option
@input_options
@runs_job(MODEL_FILE, SEGMENTS_FILE, STATES_FILE, details=True)
def fit(files: tuple[str, ...], **options: Any) -> Result:
    """Fit a hidden Markov model to FASTA files, a table, or ChromHMM's binarised files (or their folder).

    Without -k, the number of states is chosen by BIC. --tol is per row. -o writes the model and its states.
    """
    return fit_hmm(files, **options)


@command.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--method",
    type=click.Choice(METHODS, False),
    help="The likeliest path; or each position's likeliest state, given all the data or (filtered) only the past "
    "[default: as in the fit, usually viterbi].",
)
@click.option(
    "--positions/--segments",
    default=None,
    help="CSV with each position's state and probabilities, or BED [default: positions for a table].",
)
@shared.threads_option
@input_options
@runs_job()
def decode(model: str, files: tuple[str, ...], **options: Any) -> Result:
    """Find the hidden states of sequences, given the model.json of `emstep hmm fit`. States count from 1."""
    return decode_hmm(model, files, **options)

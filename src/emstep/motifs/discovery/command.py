"""`emstep motifs`: find the motifs that a set of sequences shares."""

from dataclasses import replace
from typing import Any

import click

from emstep.errors import InputError
from emstep.motifs.command_options import alphabet_option, peak_options, strands_option
from emstep.motifs.discovery.api import discover_motifs
from emstep.motifs.discovery.results import FILE_NAMES, Discovery
from emstep.motifs.model.site_models import MODELS
from emstep.shell.command_options import INPUT, dask_options, fitting_options
from emstep.shell.runner import runs_job


def _gap(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    parts = text.replace("-", ":").split(":")
    if len(parts) > 2 or not all(part.strip().isdecimal() for part in parts):
        raise click.BadParameter(f"expected MIN:MAX, such as 15:19, not {text!r}")
    return int(parts[0]), int(parts[-1])


@click.command("motifs", short_help="Find motifs in sequences or peaks.")
@click.argument("file", type=INPUT)
@click.option("-n", "--n-motifs", type=int, metavar="N", help="Motifs to report [default: all that are significant].")
@peak_options
@click.option(
    "--known",
    metavar="FILE|jaspar[:GROUP]|none",
    help="Name motifs after these [default: jaspar:vertebrates, if the jaspar extra is installed].",
)
@click.option("-w", "--width", type=int, metavar="W", help="One width.")
@click.option("--min-width", type=int, metavar="W", help="[default: 6; protein 8]")
@click.option("--max-width", type=int, metavar="W", help="[default: 24; protein 50]")
@click.option(
    "--model",
    type=click.Choice(list(MODELS), False),
    default="zoops",
    help="Sites per sequence: zero or one (default), one, any number; or a mixture over windows.",
)
@alphabet_option
@strands_option
@click.option("--palindrome", is_flag=True, help="Only motifs that equal their reverse complement.")
@click.option("--gap", callback=_gap, metavar="MIN:MAX", help="Two blocks with a spacer of varying length.")
@click.option("--consensus", multiple=True, metavar="WORD", help="Start from this word; ambiguity letters are allowed.")
@click.option("--background", metavar="uniform|FILE", help="[default: estimated]")
@click.option("--background-order", type=int, metavar="K", help="Of the Markov chain [default: up to 2; protein 0].")
@click.option("--pseudocount", type=float, metavar="N", help="For a whole column [default: 1; protein 5].")
@click.option(
    "--format", "layout", type=click.Choice(["summary", "meme"], False), default="summary", help="What to print."
)
@dask_options
@runs_job(*FILE_NAMES)
@fitting_options
def command(file: str, consensus: tuple[str, ...], start: tuple[str, ...], layout: str, **options: Any) -> Discovery:
    """Find motifs in DNA, RNA or protein sequences (FASTA), or in peaks on a genome.

    --start takes a consensus, a motif file or rate=NUMBER. --fix takes matrix, rate, gaps, background or positions.
    """
    if click.get_current_context().params["as_json"] and layout != "summary":
        raise InputError("--json and --format both say what to print; give one, or use -o for all formats")
    starts, rate = _starts(start)
    return replace(discover_motifs(file, start=[*consensus, *starts], rate=rate, **options), layout=layout)


def _starts(given: tuple[str, ...]) -> tuple[list[str], float | None]:
    starts, rate = [], None
    for text in given:
        name, _, value = text.partition("=")
        if name.strip().lower() == "rate":
            try:
                rate = float(value)
            except ValueError:
                raise InputError(f"--start rate= takes a number, not {value!r}") from None
        else:
            starts.append(value if name.strip().lower() == "consensus" else text)
    return starts, rate

"""`emstep motifs`: find the motifs that a set of sequences shares."""

from math import isinf
from typing import Any

import click
import numpy as np

from emstep.data.sequences import ALPHABETS
from emstep.errors import InputError
from emstep.motifs.api import discover_motifs
from emstep.motifs.discovery.options import DEFAULT_TOL
from emstep.motifs.discovery.results import Discovery, FoundMotif, scientific
from emstep.motifs.formats.writing import FILE_NAMES, json_text, letter_line, minimal_meme, result_files
from emstep.motifs.model.site_models import MODELS
from emstep.shell import report
from emstep.shell.options import INPUT, Fitting, check_output, fitting_options, write_output
from emstep.shell.reporting import write_report
from emstep.shell.scaling import dask_options
from emstep.shell.terminal import note, say, say_table

MODEL_NAMES = {
    "zoops": "zero or one site in each sequence",
    "oops": "one site in each sequence",
    "anr": "any number of sites",
    "windows": "a mixture over all windows",
}


def _gap(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    parts = text.replace("-", ":").split(":")
    if len(parts) > 2 or not all(part.strip().isdecimal() for part in parts):
        raise click.BadParameter(f"expected MIN:MAX, such as 15:19, not {text!r}")
    return int(parts[0]), int(parts[-1])


@click.command("motifs")
@click.argument("file", type=INPUT)
@click.option("-n", "--n-motifs", type=int, metavar="N", help="Motifs to report [default: all that are significant].")
@click.option("-w", "--width", type=int, metavar="W", help="One width.")
@click.option("--min-width", type=int, metavar="W", help="[default: 6; protein 8]")
@click.option("--max-width", type=int, metavar="W", help="[default: 24; protein 50]")
@click.option(
    "--model",
    type=click.Choice(list(MODELS), False),
    default="zoops",
    help="Sites per sequence: zero or one (default), one, any number; or a mixture over windows.",
)
@click.option("--alphabet", type=click.Choice(list(ALPHABETS), False), help="[default: detected]")
@click.option("--both-strands/--one-strand", default=None, help="[default: both for DNA]")
@click.option("--palindrome", is_flag=True, help="Only motifs that equal their reverse complement.")
@click.option("--gap", callback=_gap, metavar="MIN:MAX", help="Two blocks with a spacer of varying length.")
@click.option("--consensus", multiple=True, metavar="WORD", help="Start from this word; ambiguity letters are allowed.")
@click.option("--control", type=INPUT, metavar="FASTA", help="Sequences without the motifs, to compare with.")
@click.option("--background", metavar="uniform|FILE", help="[default: estimated from the control or the input]")
@click.option("--background-order", type=int, metavar="K", help="Of the Markov chain [default: up to 2; protein 0].")
@click.option("--pseudocount", type=float, metavar="N", help="For a whole column [default: 1; protein 5].")
@click.option(
    "--format", "layout", type=click.Choice(["summary", "meme"], False), default="summary", help="What to print."
)
@dask_options
@fitting_options
def command(file: str, consensus: tuple[str, ...], layout: str, fitting: Fitting, **options: Any) -> None:
    """Find motifs in DNA, RNA or protein sequences (FASTA).

    --start takes a consensus, a motif file or rate=NUMBER. --fix takes matrix, rate, gaps or background.
    """
    if fitting.as_json and layout != "summary":
        raise InputError("--json and --format both say what to print; give one, or use -o for all formats")
    starts, rate = _starts(fitting.start)
    inputs = [file, options["control"], options["background"], *starts]
    check_output(fitting.output, FILE_NAMES, inputs)
    settings = vars(fitting.settings(DEFAULT_TOL))
    found = discover_motifs(
        file, start=[*consensus, *starts] or None, rate=rate, fixed=fitting.fix, **options, **settings
    )
    if fitting.as_json:
        click.echo(json_text(found, **({"trace": fitting.steps} if fitting.trace else {})), nl=False)
    elif layout == "meme":
        click.echo(minimal_meme(found), nl=False)
        if doubtful := [motif.name for motif in found if not motif.significant]:
            note(f"Not significant: {', '.join(doubtful)}")
    else:
        if fitting.trace:
            fitting.say_trace(["rate", "information"], lambda params: _trace_values(params, found))
            say()
        _say_summary(found)
    if fitting.output:
        write_output(fitting.output, result_files(found), inputs)
        write_report(
            fitting.output,
            fitting.seed,
            inputs,
            lambda: report.MotifView(found.motifs, found.sequences, file, found.stopped),
        )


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


def _trace_values(params: Any, found: Discovery) -> list[float]:
    """The rate, and the matrix's relative entropy in bits."""
    return [params.rate, float(np.vdot(params.matrix, np.log2(params.matrix / found.background.letters)))]


def _say_summary(found: Discovery) -> None:
    sequences, background = found.sequences, found.background
    strands = (", both strands" if found.both_strands else ", one strand") * sequences.alphabet.nucleic
    say(
        f"{len(sequences):,} {sequences.alphabet.name} sequences, {sequences.offsets[-1]:,} letters{strands}; "
        f"{MODEL_NAMES[found.model]}."
    )
    local = "" if isinf(background.local_weight) else ", adjusted to each sequence"
    say(
        f"Background: order {background.order} from {background.source}{local} "
        f"({letter_line(sequences.alphabet, background.letters.round(3))})."
    )
    say()
    say_table(["motif", "width", "sites", "sequences", "E-value", "p-value", "significant"], map(_row, found))
    say()
    for motif in found:
        if spacer := motif.spacer:
            shares = ", ".join(
                f"{n}: {p:.0%}" for n, p in zip(spacer.lengths, spacer.probabilities, strict=True) if p >= 0.005
            )
            say(f"Gap of {motif.name}, after column {spacer.after}: {shares}")
        if not motif.fit.converged:
            note(f"{motif.name} has NOT converged (raise --max-iter).")
    say(f"P-values: {'; '.join(dict.fromkeys(str(motif.test) for motif in found))}. Stopped because {found.stopped}.")


def _row(motif: FoundMotif) -> list[Any]:
    counts = [motif.width, motif.n_sites, len(set(motif.sites.sequence.tolist()))]
    return [motif.name, *counts, scientific(motif.log10_evalue), scientific(motif.log10_p_value or 0.0), motif.verdict]

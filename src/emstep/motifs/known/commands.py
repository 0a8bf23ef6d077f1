"""`emstep match` and `emstep enrich`."""

from typing import Any

import click

from emstep.motifs.command_options import alphabet_option, peak_options, strands_option
from emstep.motifs.known import matching, ranking
from emstep.motifs.known.database import DEFAULT_DATABASE, MATCH_THRESHOLD
from emstep.shell.command_options import INPUT, seed_option, threads_option
from emstep.shell.result import Result
from emstep.shell.runner import runs_job

known_argument = click.argument("known", default=DEFAULT_DATABASE)


@click.command("match", short_help="Name motifs by their likeness to known ones.")
@click.argument("motifs", type=click.Path(exists=True, dir_okay=False))
@known_argument
@click.option("--known", "given", metavar="FILE", hidden=True)
@click.option(
    "--threshold", type=float, default=MATCH_THRESHOLD, show_default=True, metavar="Q", help="The largest q-value."
)
@click.option("--top", type=click.IntRange(1), metavar="N", help="The most matches of a motif [default: all].")
@strands_option
@threads_option
@runs_job(matching.FILE_NAME)
def match(motifs: str, known: str, given: str | None, **options: Any) -> Result:
    """Compare MOTIFS with KNOWN ones, as Tomtom does.

    KNOWN is a motif file, or with the jaspar extra: jaspar, jaspar:plants, jaspar:vertebrates (the default) and so on.
    """
    return matching.match_motifs(motifs, given or known, **options)


@click.command("enrich", short_help="Rank known motifs by enrichment and centrality.")
@click.argument("file", type=INPUT)
@known_argument
@click.option("--known", "given", metavar="FILE", hidden=True)
@peak_options
@alphabet_option
@strands_option
@seed_option
@threads_option
@runs_job(ranking.FILE_NAME)
def enrich(file: str, known: str, given: str | None, **options: Any) -> Result:
    """Rank KNOWN motifs by their enrichment and centrality in FILE (FASTA, or peaks with --genome).

    KNOWN is a motif file, or with the jaspar extra: jaspar, jaspar:plants, jaspar:vertebrates (the default) and so on.
    """
    return ranking.rank_motifs(file, given or known, **options)

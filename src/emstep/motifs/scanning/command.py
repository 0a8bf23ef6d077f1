"""`emstep scan`: every match of known motifs."""

from typing import Any

import click

from emstep.motifs.command_options import genome_option, mask_option, strands_option
from emstep.motifs.scanning.api import FILE_NAME, scan_motifs
from emstep.motifs.scanning.pvalues import PSEUDOCOUNT
from emstep.motifs.scanning.scanner import THRESHOLD
from emstep.shell.command_options import INPUT, threads_option
from emstep.shell.result import Result
from emstep.shell.runner import runs_job


@click.command("scan")
@click.argument("motifs", type=click.Path(exists=True, dir_okay=False))
@click.argument("file", type=INPUT)
@click.option("--threshold", type=float, default=THRESHOLD, show_default=True, metavar="P", help="The largest p-value.")
@click.option("--motif", "only", multiple=True, metavar="NAME", help="Only this motif; may be repeated.")
@click.option("--background", metavar="uniform|FILE", help="[default: the motif file's, or else uniform]")
@strands_option
@genome_option
@mask_option
@click.option(
    "--pseudocount", type=float, default=PSEUDOCOUNT, show_default=True, metavar="N", help="For a whole column."
)
@click.option("--genomic", is_flag=True, help="Turn names such as chr1:100-200 into genome coordinates.")
@click.option("--stream", is_flag=True, help="Write matches as they are found: unsorted and without q-values.")
@threads_option
@runs_job(FILE_NAME)
def command(motifs: str, file: str, **options: Any) -> Result:
    """Scan sequences (FASTA) for MOTIFS (MEME, STREME, JASPAR, TRANSFAC, HOMER...). The columns are FIMO's."""
    return scan_motifs(motifs, file, **options)

"""Options that several of the motif commands have."""

import click

from emstep.data.sequences import ALPHABETS
from emstep.shell.command_options import together

alphabet_option = click.option("--alphabet", type=click.Choice(list(ALPHABETS), False), help="[default: detected]")
strands_option = click.option("--both-strands/--one-strand", default=None, help="[default: both for DNA]")
genome_option = click.option(
    "--genome",
    type=click.Path(exists=True, dir_okay=False),
    metavar="FASTA|2BIT",
    help="FILE lists peaks on this genome, as BED or narrowPeak.",
)
mask_option = click.option(
    "--mask-lower", is_flag=True, help="Leave out lower case, which marks repeats in most genomes."
)
peak_options = together(
    genome_option,
    click.option(
        "--window",
        type=click.IntRange(0),
        metavar="N",
        help="Letters about each summit; 0 for whole peaks [default: 100; 200 without summits].",
    ),
    mask_option,
    click.option(
        "--control",
        metavar="FILE|shuffles",
        help="Sequences or peaks without the motifs [default: shuffles; with --genome, windows of like GC content].",
    ),
)

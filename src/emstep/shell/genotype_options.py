"""The options of every command that reads genotypes. Each arrives under the name of the public functions' keyword."""

import click

from emstep.data.genotypes import FORMATS
from emstep.shell.command_options import comma_list, together

genotype_options = together(
    click.option("--format", type=click.Choice(FORMATS, case_sensitive=False), help="[default: from the file]"),
    click.option("--loci", metavar="A,B,DRB1", callback=comma_list, help="Loci to use, in this order [default: all]."),
    click.option("--region", metavar="CHROM:FROM-TO", help="The part of a VCF or of PLINK's files to use."),
    click.option("--fields", type=click.IntRange(1, 4), metavar="N", help="Shorten HLA names to N fields."),
    click.option("--ignore-likelihoods", is_flag=True, help="Use the calls of a VCF, and not its PL or GL."),
)

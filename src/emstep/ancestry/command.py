"""emstep admixture"""

from typing import Any

import click

from emstep.ancestry.api import admixture
from emstep.ancestry.result import FILES
from emstep.shell import command_options as shared
from emstep.shell.family_options import Counts
from emstep.shell.genotype_options import genotype_options
from emstep.shell.result import Result
from emstep.shell.runner import runs_job


@click.command("admixture", short_help="Each person's ancestry in K populations.")
@click.argument("data", metavar="FILE", type=shared.INPUT)
@click.option("-k", type=Counts(), metavar="N|A-B", help="Populations, or a range to choose from.")
@click.option("--labels", metavar="COL|FILE", help="People of known origin, whose ancestry is fixed.")
@click.option("--groups", metavar="COL|FILE", help="Where people were sampled, to arrange the output by.")
@click.option(
    "--folds", type=click.IntRange(2, 100), metavar="N", help="Cross-validate [default: 5 for a range of -k]."
)
@genotype_options
@shared.effort_options
@shared.checkpoint_option
@shared.dask_options
@shared.reading_options
@runs_job(*FILES)
def command(**options: Any) -> Result:
    """Estimate each person's ancestry in K populations, from genotype calls or likelihoods.

    FILE is a VCF, one of PLINK's, GENEPOP's or STRUCTURE's files, or a table with a row per person.

    \b
      emstep admixture cohort.bed -k 3
      emstep admixture cohort.vcf.gz -k 1-8 --groups places.csv -o results
      emstep admixture cohort.bed --labels reference.csv
    """
    return admixture(**options)

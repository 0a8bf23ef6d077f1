"""emstep cluster"""

from typing import Any

import click

from emstep.latent.search import CRITERIA
from emstep.mixture.clustering import cluster
from emstep.mixture.result import CLUSTERS_FILE
from emstep.shell import command_options as shared
from emstep.shell.family_options import Counts, family_options, regression_options, role_options
from emstep.shell.result import MODEL_FILE, Result
from emstep.shell.runner import runs_job


@click.command()
@click.argument("data", metavar="FILE", type=shared.INPUT)
@click.option("-k", type=Counts(), metavar="N|A-B", help="Clusters, or a range to choose from [default: search].")
@shared.columns_option
@shared.by_option
@family_options
@regression_options
@role_options
@click.option("--sequence", metavar="COL", help="Keep the rows of each value of this column in one cluster.")
@click.option("--noise", is_flag=True, help="Add a uniform component, cluster 0.")
@click.option("--outcomes", metavar="A,B", callback=shared.comma_list, help="Compare these columns between clusters.")
@click.option("--weights", metavar="COL", help="A column that says how many times each row counts.")
@click.option("--sampling-weights", metavar="COL", help="A survey's weights, whose scale means nothing.")
@click.option("--criterion", type=click.Choice(CRITERIA, case_sensitive=False), help="Choose among plain fits by this.")
@click.option("--errors", is_flag=True, help="Add standard errors.")
@click.option("--test", is_flag=True, help="Test the number of clusters against one more, by a bootstrap.")
@click.option("--device", default="cpu", metavar="cuda[:N]", help="Run a Gaussian mixture on a GPU.")
@shared.dask_options
@shared.fitting_options
@shared.checkpoint_option
@shared.reading_options
@runs_job(MODEL_FILE, CLUSTERS_FILE, details=True)
def command(**options: Any) -> Result:
    """Cluster the rows of a table with a mixture model.

    By default emstep chooses the model, and without -k the number of clusters too. With --family, --covariance or
    --criterion the fit is plain maximum likelihood, and any choice is by BIC. --tol is per row.
    """
    return cluster(**options)

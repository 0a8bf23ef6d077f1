"""The per-row columns that clustering reads and writes."""

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.io.output import Content
from emstep.io.tables import Table
from emstep.mixture.fitted import FittedMixture

MODEL_FILE = "model.json"
CLUSTERS_FILE = "clusters.csv"


def read_weights(table: Table, column: str | None) -> Array | None:
    if column is None:
        return None
    weights = table.numbers([column])[:, 0]
    if (bad := ~(weights >= 0)).any():
        found = "is missing" if np.isnan(weights[bad.argmax()]) else f"is {weights[bad.argmax()]:g}"
        raise InputError(
            f"{table.place(int(bad.argmax()), table.find(column))}: the weight {found}; it must be 0 or more"
        )
    return weights


def rows_with_clusters(
    table: Table, mixture: FittedMixture, values: Array, weights: Array | None, threads: int | None
) -> Content:
    """The table's own cells, then each row's cluster (from 1) and its probability of each cluster."""
    if weights is not None:  # a row that did not count may be impossible under the fit
        values = np.where(np.isneginf(mixture.log_densities(values, threads))[:, None], np.nan, values)
    probabilities = mixture.probabilities(values, threads)
    added = {f"probability_{c + 1}": probabilities[:, c].round(10) for c in range(mixture.k)}
    return table.writer({"cluster": probabilities.argmax(1) + 1, **added})

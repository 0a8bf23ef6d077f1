"""The per-row columns that clustering reads and writes."""

import numpy as np

from emstep.data.output import Content
from emstep.data.scratch import by_rows, first_row, row_slices, scratch_array
from emstep.data.tables import Table
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.mixture.fitted import FittedMixture

CLUSTERS_FILE = "clusters.csv"


def read_weights(table: Table, column: str | None) -> Array | None:
    if column is None:
        return None
    weights = table.numbers([column])[:, 0]
    if (row := first_row(lambda part: ~(part >= 0), weights)) is not None:
        found = "is missing" if np.isnan(weights[row]) else f"is {weights[row]:g}"
        raise InputError(f"{table.place(row, table.find(column))}: the weight {found}; it must be 0 or more")
    return weights


def rows_with_clusters(
    table: Table, mixture: FittedMixture, values: Array, weights: Array | None, threads: int | None
) -> Content:
    """The table's own cells, then each row's cluster (from 1) and its probability of each cluster."""
    if weights is not None:  # a row that did not count may be impossible under the fit
        values = _blank_impossible(values, mixture.log_densities(values, threads))
    probabilities = mixture.probabilities(values, threads)
    clusters = clusters_of(probabilities)
    for rows in row_slices(probabilities):
        probabilities[rows] = probabilities[rows].round(10)
    added = {f"probability_{c + 1}": probabilities[:, c] for c in range(mixture.k)}
    return table.writer({"cluster": clusters, **added})


def clusters_of(probabilities: Array) -> Array:
    return by_rows(lambda part: part.argmax(1) + 1, probabilities, np.int32)


def _blank_impossible(values: Array, log_densities: Array) -> Array:
    if first_row(np.isneginf, log_densities) is None:
        return values
    blanked = scratch_array(values.shape)
    for rows in row_slices(values):
        blanked[rows] = np.where(np.isneginf(log_densities[rows])[:, None], np.nan, values[rows])
    return blanked

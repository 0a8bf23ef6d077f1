"""Columns outside the model, compared between its clusters by the three-step method.

Averaging an outcome over the rows assigned to each cluster shrinks the differences, since some rows are assigned
wrongly. The weights of Bolck, Croon & Hagenaars (2004) undo that, and the errors are the sandwich of Vermunt (2010).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emstep.data.dataset import Dataset
from emstep.data.predictors import holds_words
from emstep.data.variables import Source
from emstep.engine.values import Array
from emstep.errors import InputError

MOST_LEVELS = 50  # of an outcome of labels; each is a line of the table
LEAST_DISTINCT = 1e-6  # singular value of the misclassification matrix, below which its inverse is rounding
OUTCOMES_CAPTION = "Outcomes by cluster, corrected for rows that are assigned wrongly, with standard errors:"


class Outcome(NamedTuple):
    """A column's mean in each cluster, or for a column of labels the share of each."""

    name: str
    levels: list[str] | None
    means: Array
    """(k,), or (k, levels). So are the `standard_errors`."""
    standard_errors: Array
    n_rows: int
    """Those in which it is present."""
    p_value: float
    """Of a Wald test that the clusters do not differ."""


def outcomes_by_cluster(
    source: Source, names: Sequence[str], probabilities: Array, data: Dataset, weights_count: bool = True
) -> list[Outcome]:
    """From the (n, k) posterior `probabilities` of the source's rows, and the `data` of the fit, for its weights.

    >>> from emstep.data.tables import open_table
    >>> sure = np.array([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    >>> (income,) = outcomes_by_cluster(open_table({"income": [1, 3, 7, 9]}), ["income"], sure, Dataset(sure))
    >>> income.means.tolist()
    [2.0, 8.0]
    """
    k, order = probabilities.shape[1], data.arrays.get("position", slice(None))
    posterior, weights = probabilities[order], np.ones(len(data)) if data.weights is None else data.weights
    if (noise := 1 - posterior.sum(1)).max() > 1e-6:
        posterior = np.column_stack([posterior, noise])
    assigned, shares = posterior.argmax(1), np.ones(len(data))
    if data.offsets is not None:  # a subject counts once, however many rows it has
        shares /= np.diff(data.offsets).repeat(np.diff(data.offsets))
    confusion = np.array([np.bincount(assigned, weights * shares * own, posterior.shape[1]) for own in posterior.T])
    kept = [c for c in range(len(confusion)) if c < k or confusion[:, c].any()]
    confusion = confusion[np.ix_(kept, kept)]
    confusion = confusion / np.maximum(confusion.sum(1, keepdims=True), 1e-300)
    if np.linalg.svd(confusion, compute_uv=False).min() < LEAST_DISTINCT:
        raise InputError("outcomes cannot be compared: some cluster is the likeliest for no row. Try fewer clusters")
    corrections, found = np.linalg.inv(confusion)[np.minimum(assigned, len(kept) - 1), :k], []
    for name in map(source.find, names):
        levels, values = _read(source, name)
        present = ~np.isnan(values[order, 0])
        values, own = np.nan_to_num(values[order]), corrections * (shares * present)[:, None]
        if not ((totals := weights @ own) > 0).all():
            raise InputError(f"{source.source}: the outcome {name!r} has too few values in some cluster")
        means = (own.T * weights) @ values / totals[:, None]
        influence = ((own / totals)[:, :, None] * (values[:, None] - means)).reshape(len(own), -1)
        influence *= (np.sqrt(weights) if weights_count else weights)[:, None]
        influence = influence if data.offsets is None else np.add.reduceat(influence, data.offsets[:-1])
        covariance = influence.T @ influence
        errors, p_value = np.sqrt(covariance.diagonal()).reshape(means.shape), _equal_means(means, covariance)
        columns = slice(None) if levels else 0
        found.append(Outcome(name, levels, means[:, columns], errors[:, columns], int(present.sum()), p_value))
    return found


def outcome_cells(outcomes: Sequence[Outcome]) -> tuple[list[str], list[list[str]]]:
    """A header and rows of text."""
    k, rows = len(outcomes[0].means), []
    for name, levels, means, errors, n_rows, p_value in outcomes:
        test = [f"{n_rows:,}", "-" if p_value != p_value else "<0.0001" if p_value < 1e-4 else f"{p_value:.2g}"]
        for level, *own in zip(levels or [""], means.reshape(k, -1).T, errors.reshape(k, -1).T, strict=True):
            digits = 3 if levels else int(np.clip(1 - np.floor(np.log10(own[1].max() or 1)), 0, 15))
            cells = [
                f"{round(mean, digits) + 0:.{digits}f} ({error:.{digits}f})" for mean, error in zip(*own, strict=True)
            ]
            rows.append([f"{name} = {level}" if levels else name, *cells, *test])
            test = ["", ""]
    return ["cluster", *map(str, range(1, k + 1)), "rows", "p"], rows


def _read(source: Source, name: str) -> tuple[list[str] | None, Array]:
    """Its levels, and a column of numbers or an indicator for each level."""
    if not holds_words(source, name):
        return None, source.numbers([name])
    levels, codes = source.labels(name)
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"{source.source}: the outcome {name!r} has {len(levels)} labels, over the limit of {MOST_LEVELS}"
        )
    return levels, np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(levels)))


def _equal_means(means: Array, covariance: Array) -> float:
    from scipy.special import chdtrc

    k, width = means.shape
    contrasts = np.kron(np.eye(k)[1:] - np.eye(k)[0], np.eye(width))
    gaps, (variances, axes) = contrasts @ means.ravel(), np.linalg.eigh(contrasts @ covariance @ contrasts.T)
    free = variances > 1e-10 * variances.max(initial=0)  # shares add up to 1, so one of them is not
    return float(chdtrc(free.sum(), ((gaps @ axes[:, free]) ** 2 / variances[free]).sum())) if free.any() else np.nan

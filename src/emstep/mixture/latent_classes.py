"""How well latent classes account for a table of answers: entropy, G-squared and bivariate residuals."""

from itertools import combinations
from math import log, prod
from typing import NamedTuple

import numpy as np

from emstep.data.dataset import Dataset
from emstep.data.patterns import merge_repeats
from emstep.engine.values import Array
from emstep.mixture.fitted import FittedMixture

MOST_ITEMS = 100  # the pairs grow with the square, and nobody reads more
MOST_ROWS = 2_000_000  # the patterns are counted in memory


class Residual(NamedTuple):
    """Pearson's chi-squared of two items' table against the classes', per degree of freedom (Vermunt & Magidson 2005).

    Well above 4, the two are related within the classes.
    """

    first: str
    second: str
    value: float


class ClassFit(NamedTuple):
    entropy: float
    """1 if every row's class is certain, and 0 if the answers say nothing of it (Ramaswamy et al. 1993)."""
    g_squared: float
    """Against the table of the complete rows' patterns."""
    degrees_of_freedom: float
    bivariate_residuals: list[Residual]
    """The largest first."""


def class_fit(mixture: FittedMixture, data: Dataset, names: list[str]) -> ClassFit | None:
    """None unless every column holds labels, or yes and no."""
    parts = [part for part, _, _ in mixture.family.parts()]
    is_items = all(part.reads_labels or (part.discrete and part.support.high == 1) for part in parts)
    if not is_items or not 1 < len(names) <= MOST_ITEMS or len(data) > MOST_ROWS:
        return None
    weights: Array = np.ones(len(data)) if data.weights is None else np.asarray(data.weights)
    merged = merge_repeats(Dataset(np.asarray(data.response, float)[weights > 0], weights[weights > 0]))
    values, weights = merged.response, merged.get("weights")
    shares = mixture.probabilities(values)
    doubt = -weights @ (shares * np.log(shares + 1e-300)).sum(1) / (weights.sum() * log(max(mixture.k, 2)))
    complete = ~np.isnan(values).any(1)
    patterns, pattern_of = np.unique(values[complete], axis=0, return_inverse=True)
    counts = np.bincount(pattern_of.ravel(), weights[complete])
    g_squared = (
        2 * counts @ (np.log(counts / counts.sum()) - mixture.log_densities(patterns)) if len(counts) else np.nan
    )
    answers = [np.unique(column[~np.isnan(column)]) for column in values.T]
    n_cells = prod(float(len(own)) for own in answers)
    residuals = _residuals(mixture, values, weights, answers, names)
    return ClassFit(float(1 - doubt), float(g_squared), n_cells - 1 - mixture.n_parameters, residuals)


def _residuals(
    mixture: FittedMixture, values: Array, weights: Array, answers: list[Array], names: list[str]
) -> list[Residual]:
    chances = [_by_class(mixture, j, own) for j, own in enumerate(answers)]
    codes = [own.searchsorted(column) for own, column in zip(answers, values.T, strict=True)]  # one past if missing
    residuals = []
    for i, j in combinations([j for j, own in enumerate(answers) if len(own) > 1], 2):
        rows, columns = len(answers[i]), len(answers[j])
        table = np.bincount(codes[i] * (columns + 1) + codes[j], weights, (rows + 1) * (columns + 1))
        observed = table.reshape(rows + 1, columns + 1)[:rows, :columns]
        expected = observed.sum() * (chances[i] * mixture.params.weights) @ chances[j].T
        chi_squared = ((observed - expected) ** 2 / np.maximum(expected, 1e-12)).sum()
        residuals.append(Residual(names[i], names[j], float(chi_squared / ((rows - 1) * (columns - 1)))))
    return sorted(residuals, key=lambda residual: -residual.value)


def _by_class(mixture: FittedMixture, column: int, answers: Array) -> Array:
    """(answers, k) probabilities, as those of rows with no other cell."""
    rows = np.full((len(answers), mixture.family.n_columns), np.nan)
    rows[:, column] = answers
    return np.exp(mixture.family.log_density(mixture.params.components, rows))

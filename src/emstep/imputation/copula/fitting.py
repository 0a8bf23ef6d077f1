"""Fitting the imputer to a sample of a table's rows, and testing it on hidden cells."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emstep.data.scratch import row_slices
from emstep.engine import Settings
from emstep.engine.fitting import working
from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.censoring import censored_margin
from emstep.imputation.copula.ensemble import Hidden, fit_ensemble, lane_weights
from emstep.imputation.copula.layout import NormalLayout
from emstep.imputation.copula.margins import Category, Margin, Number
from emstep.imputation.copula.model import Copulas
from emstep.imputation.copula.sums import Sum, deduce, find_sums
from emstep.imputation.copula.wide import ColumnGroups
from emstep.kernels import Array

MOST_ROWS = 20_000  # that the mixtures are fitted to; ten times as many lower the error by under 1%
FEWEST_CELLS = 2000  # of each column in that sample, where the table has them
SIZES = {3: 30, 8: 100, 20: 3000}  # components, and the rows that they need to be of use
MOST_WORK = 4e8  # rows x components x squared width: about five seconds


class ColumnError(NamedTuple):
    """How the fills did on a column's hidden cells: the root mean square error, or for categories the share wrong."""

    n_hidden: int
    error: float
    baseline: float
    """The same for filling with the column's mean or commonest value."""


class Checks(NamedTuple):
    """What is learnt in a fit, and not needed to apply it."""

    errors: list[ColumnError]
    n_rows: int
    """That the mixtures were fitted to."""
    steps: list[int]
    """Of each group's single normal."""


def fit_copulas(cases: Cases, labelled: Collection[int], settings: Settings) -> tuple[Copulas, Checks]:
    """`labelled` are the columns that hold the codes of labels. Every column must have a cell that is known."""
    rng = np.random.default_rng(settings.seed)
    seed = int(rng.integers(2**31))
    margins = [_margin(cases, j, j in labelled) for j in range(cases.x.shape[1])]
    sample, _, weights = sample_of(cases, seed)
    model = Copulas(margins, ColumnGroups.of(margins, sample.x, rng), [], [], seed)
    parts = model.parts(sample)
    layouts = [
        NormalLayout([*(margins[j] for j in own), *(Number.of(_varied(more)) for more in part.x.T[len(own) :])])
        for own, part in zip(model.groups.columns, parts, strict=True)
    ]
    work = len(weights) * sum(len(layout.owners) ** 2 for layout in layouts)
    sizes = [k for k, rows in SIZES.items() if len(weights) >= rows * len(layouts) ** 0.5 and k * work <= MOST_WORK]
    with working(settings) as (workers, _):
        tasks = list(zip(parts, layouts, rng.spawn(len(parts)), strict=True))
        fitted = workers.map(lambda task: fit_ensemble(task[0], weights, task[1], sizes, task[2], workers), tasks)
        model = replace(model, ensembles=[ensemble for ensemble, _, _ in fitted])
        model = replace(model, sums=_sums(model, cases, sample, labelled))
    errors = _errors(model, sample, [hidden for _, hidden, _ in fitted])
    return model, Checks(errors, len(weights), [steps for _, _, steps in fitted])


def _margin(cases: Cases, j: int, labelled: bool) -> Margin:
    cells = np.asarray(cases.x[:, j], float)
    if np.isinf(cells).any():
        return censored_margin(cells, cases.limits[:, j])
    cells = cells[~np.isnan(cells)]
    if labelled or not ((cells > cells.min()) & (cells < cells.max())).any():
        return Category.of(cells)
    return Number.of(cells)


def _varied(summary: Array) -> Array:
    return summary if np.ptp(summary) > 0 else summary + np.linspace(-1, 1, len(summary))


def _sums(model: Copulas, cases: Cases, sample: Cases, labelled: Collection[int]) -> list[Sum]:
    """Within each group."""
    some = sample.take(np.argsort(sample.unknown.sum(1), stable=True)[: max(300, len(sample.x) // 4)])
    filled = model.completed(some, [ensemble.fill for ensemble in model.ensembles], 1)[:, :, 0]
    usable = np.array([j not in labelled and margin.spread > 0 for j, margin in enumerate(model.margins)])
    return [own for group in model.groups.columns for own in find_sums(cases.x, some.x, filled, group[usable[group]])]


def _errors(model: Copulas, sample: Cases, hidden: Sequence[Hidden]) -> list[ColumnError]:
    errors, summed = [ColumnError(0, 0.0, 0.0)] * len(model.margins), {j for own in model.sums for j in own.columns}
    for group, (rows, columns, fills) in zip(model.groups.columns, hidden, strict=True):
        for place, j in enumerate(group.tolist()):
            own, guesses = rows[columns == place], fills[columns == place]
            if j in summed:
                x, unknown = np.nan_to_num(sample.x[own]), ~np.isfinite(sample.x[own])
                x[:, j], unknown[:, j] = guesses, True
                deduce(model.sums, x, unknown)
                guesses = x[:, j]
            errors[j] = ColumnError(len(own), *model.margins[j].errors(sample.x[own, j], guesses))
    return errors


def sample_of(cases: Cases, seed: int) -> tuple[Cases, Array, Array]:
    """Rows to fit, their weights, and those by lane. Rows that have a rarely observed column are favoured."""
    rng, n = np.random.default_rng(seed), len(cases.x)
    chances = np.ones(n)
    if n > MOST_ROWS:
        counts = sum(np.isfinite(cases.x[rows]).sum(0) for rows in row_slices(cases.x))
        needed = FEWEST_CELLS / np.maximum(FEWEST_CELLS, counts)
        for rows in row_slices(cases.x):
            chances[rows] = np.maximum(MOST_ROWS / n, (np.isfinite(cases.x[rows]) * needed).max(1))
        chances *= min(1, 2 * MOST_ROWS / chances.sum())
    chosen = np.flatnonzero(rng.random(n) < chances)
    row_weights = 1 / chances[chosen]
    row_weights /= row_weights.mean()
    return cases.take(chosen), row_weights, lane_weights(row_weights, rng)

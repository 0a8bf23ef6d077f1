"""The design matrix of a regression, and the Newton step that log and logit links share."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import BadCell, BadColumn, InputError
from emstep.families.matrices import whiten
from emstep.families.support import REAL, refuse_cells

INTERCEPT = "intercept"
MOST_TERMS = 500  # each row costs their number squared, so more would take minutes an iteration
SLAB_NUMBERS = 1 << 20  # handled at once, so that a long table is never expanded whole
COLLINEAR = 1e-12  # of a term's variance: if the earlier terms leave less unexplained, the rest is rounding
RIDGE = 1e-11  # of the mean curvature: a direction with less is left where it is


class Design:
    """An intercept, a term for each column of numbers, and an indicator for each label but the first of the others.

    `names` are the columns. `labels` has the levels of those that hold codes. Once bound to data, `matrix` gives
    uncorrelated terms of variance 1, and `to_user` restates coefficients on those in the columns' own units.

    >>> Design(["dose", "site"], {"site": ["north", "south"]}).terms
    ['intercept', 'dose', 'site = south']
    """

    def __init__(self, names: Sequence[str], labels: Mapping[str, Sequence[Any]] | None = None) -> None:
        self.names = list(names)
        self.labels = {name: list(labels[name]) for name in self.names if labels and name in labels}
        columns: list[int] = []
        self.terms, codes = [INTERCEPT], []
        for j, name in enumerate(self.names):
            levels = self.labels.get(name)
            self.terms += [name] if levels is None else [f"{name} = {level}" for level in levels[1:]]
            codes += [-1] if levels is None else list(range(1, len(levels)))
            columns += [j] * (len(codes) - len(columns))
        if len(self.terms) > MOST_TERMS:
            widest = self.names[int(np.bincount(columns).argmax())]
            raise InputError(f"{len(self.terms)} terms are over the limit of {MOST_TERMS}; {widest!r} gives the most")
        self._columns, self._codes = np.array(columns, np.intp), np.array(codes)
        self._centre, self._root = np.zeros(len(codes)), np.eye(len(codes))
        self._forth = self._back = np.eye(len(self.terms))
        self.reach = np.ones(len(self.terms))
        """The largest size of each term of `matrix` in the data."""

    def check(self, values: Array, needed: Array | None = None) -> None:
        """Raise `BadCell` for a cell of the (n, columns) `values` that is infinite, or missing in a `needed` row."""
        refuse_cells(REAL.excludes(values), values, REAL.problem)
        missing = np.isnan(values) if needed is None else np.isnan(values) & needed[:, None]
        if missing.any():
            row, column = np.argwhere(missing)[0]
            raise BadCell(row, column, "is missing, but the model depends on it: fill it in, or remove the row")

    def _expanded(self, values: Array) -> Array:
        cells = np.asarray(values, float)[:, self._columns]
        return np.where(self._codes < 0, cells, cells == self._codes) if self.labels else cells

    def matrix(self, values: Array, needed: Array | None = None) -> Array:
        """(n, terms). A row that is not `needed` may have missing cells, which are taken at their means."""
        self.check(values, needed)
        matrix, deviations = np.ones((len(values), len(self.terms))), self._expanded(values) - self._centre
        deviations[np.isnan(deviations)] = 0
        matrix[:, 1:] = deviations @ self._root.T
        return matrix

    def bind(self, values: Array, weights: Array | None = None) -> Self:
        """A copy standardised on the rows with any weight. Raises `BadColumn` if they cannot tell the terms apart."""
        weights = np.ones(len(values)) if weights is None else np.asarray(weights, float)
        self.check(values, weights > 0)
        used, size = np.flatnonzero(weights), max(1, SLAB_NUMBERS // len(self.terms))
        slabs, total = [used[first : first + size] for first in range(0, len(used), size)], weights.sum()
        bound, origin = copy(self), self._expanded(values[used[:1]])[0]  # from a row, a constant is exactly zero
        shift = sum(weights[rows] @ (self._expanded(values[rows]) - origin) for rows in slabs) / total
        bound._centre, scatter = origin + shift, np.zeros(self._root.shape)
        for rows in slabs:
            deviations = self._expanded(values[rows]) - bound._centre
            scatter += deviations.T * (weights[rows] / total) @ deviations
        self._refuse_redundant(scatter)
        bound._root = whiten(scatter[None])[0][0]
        bound._back = np.eye(len(self.terms))
        bound._back[1:, 1:], bound._back[1:, 0] = bound._root, -bound._root @ bound._centre
        bound._forth = np.eye(len(self.terms))
        bound._forth[1:, 1:], bound._forth[1:, 0] = scatter @ bound._root.T, bound._centre
        bound.reach = np.max([np.abs(bound.matrix(values[rows])).max(0) for rows in slabs], axis=0)
        return bound

    def _refuse_redundant(self, scatter: Array) -> None:
        sds = np.sqrt(scatter.diagonal())
        if single := sorted(set(range(len(self.names))) - set(self._columns.tolist())):
            raise BadColumn(single[:1], "has only one value, so its effect cannot be estimated: leave it out")
        if not sds.all():
            term = int(sds.argmin())
            what = "has only one value" if self._codes[term] < 0 else f"has {self.terms[term + 1]} in no row or in all"
            raise BadColumn([self._columns[term]], f"{what}, so its effect cannot be estimated: leave it out")
        correlations = scatter / np.outer(sds, sds)
        if whiten(correlations[None], share=COLLINEAR)[2]:
            blend = np.abs(np.linalg.eigh(correlations)[1][:, 0])
            involved = np.unique(self._columns[blend > 1e-3 * blend.max()])
            raise BadColumn(involved, "are collinear, so their effects cannot be told apart: leave one out")

    def to_user(self, coefficients: Array) -> Array:
        """From coefficients on `matrix`, along the last axis, to those on the columns as they are."""
        return coefficients @ self._back

    def to_standard(self, coefficients: Array) -> Array:
        return coefficients @ self._forth

    def user_gradient(self, gradient: Array) -> Array:
        """From derivatives by the coefficients on `matrix` to those by the user's."""
        return gradient @ self._forth.T

    def units(self) -> Array:
        """(terms,): how far each of the user's coefficients goes when the linear predictor moves by about 1."""
        return np.sqrt(np.square(self._back).sum(0))

    def chart(self, coefficients: Array, units: Any = 1.0) -> Chart:
        """The user's coefficients, moved along standardised terms, by the `units` of the linear predictor."""
        steps = charts.free(np.zeros(coefficients.shape), units)
        return steps._replace(move=lambda step: coefficients + self.to_user(steps.move(step)))


def solved(curvatures: Array, slopes: Array) -> Array:
    """(m, p, r) solutions of m systems, from the lower triangles of their (m, p, p) matrices, even if singular."""
    matrices = curvatures.copy()
    diagonals = np.einsum("mjj->mj", matrices)
    diagonals += RIDGE * np.abs(diagonals).mean(1, keepdims=True) + 1e-100
    roots, log_determinants, n_failed = whiten(matrices)
    if n_failed:
        roots[np.isnan(log_determinants)] = 0
    return roots.transpose(0, 2, 1) @ (roots @ slopes)


def newton_step(gradient: Array, hessian: Array, reach: Array) -> Array:
    """(m, p) steps from (m, p) gradients and (m, p, p) negative Hessians, shortened so that they cannot descend.

    Under a log or logit link the third derivative in the linear predictor is at most the second. So if a step changes
    no row's predictor by more than c, a share log(1 + 1.7 c) / c of it ascends (after Bach 2010, Self-concordant
    analysis for logistic regression). `reach` (p,) bounds the size of each term.
    """
    step = solved(hessian, gradient[:, :, None])[:, :, 0]
    change = np.maximum(np.abs(step) @ reach, 1.0)
    return step * np.where(change > 1, np.log1p(1.7 * change) / change, 1.0)[:, None]

"""Wide tables: groups of related columns, each modelled beside a few summaries of all the others.

A full covariance costs the square of the width for every row, and cannot be estimated from few rows anyway.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emstep.imputation.copula.margins import Category, Margin
from emstep.kernels import Array

WIDEST = 96  # places on the normal scale that are modelled together; past it, groups fill as well and much faster
GROUP_WIDTH = 40  # places; wider groups keep more relations, and each costs the square of its width
SUMMARIES = 8  # principal components; with under 40 rows, one for every 5
SEARCH_ROWS = 2000  # show which columns are related; more would see weaker relations, which help fills little


def _centred(margins: Sequence[Margin], x: Array) -> Array:
    """Normal scores and indicators, with 0 for a cell that is not known."""
    parts = []
    for margin, column in zip(margins, np.where(np.isfinite(x), x, np.nan).T, strict=True):
        own = margin.encode(column, "scores")
        if isinstance(margin, Category):
            own = 2 * (own - margin.counts[1 : margin.width + 1] / margin.counts.sum())
        parts.append(own)
    return np.nan_to_num(np.hstack(parts))


@dataclass(frozen=True)
class ColumnGroups:
    columns: Sequence[Array]
    loadings: Array
    """(places on the normal scale, summaries), in the order of the groups' columns."""

    @staticmethod
    def of(margins: Sequence[Margin], x: Array, rng: np.random.Generator) -> "ColumnGroups":
        widths = np.array([margin.width for margin in margins])
        if widths.sum() <= WIDEST:
            return ColumnGroups([np.flatnonzero(widths)] * bool(widths.any()), np.zeros((widths.sum(), 0)))
        z, owners = _centred(margins, x[rng.permutation(len(x))[:SEARCH_ROWS]]), np.repeat(range(len(widths)), widths)
        basis = rng.standard_normal((z.shape[1], 2 * SUMMARIES))
        for _ in range(4):  # subspace iteration (Halko, Martinsson & Tropp 2011)
            basis = np.linalg.qr(z.T @ (z @ basis))[0]
        loadings = basis @ np.linalg.svd(z @ basis, full_matrices=False)[2][: min(SUMMARIES, len(z) // 5)].T
        z -= z @ loadings @ loadings.T  # the summaries carry that part, so columns are grouped by what is left
        z = (z / (np.linalg.norm(z, axis=0) + 1e-12)).astype(np.float32)
        groups = _grouped(z, owners, widths, int(np.ceil(widths.sum() / np.ceil(widths.sum() / GROUP_WIDTH))))
        ranks = np.zeros(len(widths), int)
        ranks[np.concatenate(groups)] = np.arange(np.count_nonzero(widths))
        return ColumnGroups(groups, loadings[np.argsort(ranks[owners], stable=True)].round(6))

    def summaries(self, margins: Sequence[Margin], x: Array) -> list[Array]:
        """For each group, (rows, summaries) from the columns of the other groups."""
        if not self.loadings.size:
            return [np.empty((len(x), 0)) for _ in self.columns]
        ends = np.cumsum([sum(margins[j].width for j in own) for own in self.columns])
        shares = [
            _centred([margins[j] for j in own], x[:, own]) @ loadings
            for own, loadings in zip(self.columns, np.split(self.loadings, ends[:-1]), strict=True)
        ]
        total = sum(shares)
        return [total - own for own in shares]


def _grouped(z: Array, owners: Array, widths: Array, width: int) -> list[Array]:
    """Each group grows by the column that is most correlated with any that it has."""
    left, groups = widths > 0, []
    while left.any():
        group, closeness = list[int](), np.zeros(len(widths))
        while left.any() and widths[group].sum() < width:
            group.append(j := int(np.where(left, closeness, -1).argmax()))
            left[j] = False
            np.maximum.at(closeness, owners, abs(z[:, owners == j].T @ z).max(0).astype(float))
        groups.append(np.sort(group))
    return groups

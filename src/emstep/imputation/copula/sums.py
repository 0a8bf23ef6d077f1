"""Exact linear relations among columns, such as parts and their total: finding them, and keeping them in fills."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emstep.data.scratch import row_slices
from emstep.imputation.copula.margins import Margin
from emstep.kernels import Array

MOST_TERMS = 40  # longer sums are rarely complete in enough rows to be proved
SPARE_ROWS = 6  # distinct rows beyond the number of terms; with fewer, small whole numbers add up by chance
SEARCH_ROWS = 300  # suggest a sum, which all the rows then prove; more only take longer
SUSPECT = 0.2  # of a filled column's variance that the others leave; a sum leaves less even with many cells missing
EXACT = 1e-9  # relative to the size of the terms


class Sum(NamedTuple):
    """x[columns] @ coefficients = total in every row."""

    columns: Array
    coefficients: Array
    total: float

    @property
    def digits(self) -> int:
        """That a cell deduced from it can be trusted to."""
        return 9 if (self.coefficients % 1).any() else 14

    def gaps(self, x: Array) -> Array:
        return self.total - x[:, self.columns] @ self.coefficients

    def holds(self, table: Array) -> bool:
        """In all the rows that have its columns, which must be enough to rule out chance."""
        distinct = n_rows = 0
        for rows in row_slices(table):
            own = table[rows][:, self.columns]
            own = own[np.isfinite(own).all(1)]
            if (abs(self.total - own @ self.coefficients) > EXACT * (abs(own) @ abs(self.coefficients) + 1e-3)).any():
                return False
            distinct = max(distinct, len(np.unique(own[:SEARCH_ROWS], axis=0)))
            n_rows += len(own)
        # Indicators of one category, or a copy of a rating, have few distinct rows however long the table is.
        return distinct >= len(self.columns) + SPARE_ROWS or (distinct >= len(self.columns) and n_rows >= 30 * distinct)

    def text(self, names: Sequence[str]) -> str:
        def side(sign: int) -> str:
            terms = zip(self.columns.tolist(), (sign * self.coefficients).tolist(), strict=True)
            words = [names[j] if size == 1 else f"{size:g} * {names[j]}" for j, size in terms if size > 0]
            return " + ".join(words + [f"{-sign * self.total:g}"] * (sign * self.total < 0)) or "0"

        return f"{side(1)} = {side(-1)}"


def find_sums(table: Array, sample: Array, filled: Array, columns: Array) -> list[Sum]:
    """Among these `columns`. A `sample` of the rows and its `filled` copy suggest sums, and `table` proves them."""
    if len(columns := columns[np.ptp(filled[:, columns], axis=0) > 0]) < 2:
        return []
    scaled = filled[:, columns] / abs(filled[:, columns]).max(0)
    precision = np.linalg.inv(np.corrcoef(scaled.T) + 1e-4 * np.eye(len(columns)))
    sums, known = list[Sum](), np.isfinite(sample)
    for a in np.argsort(-precision.diagonal(), stable=True):
        if precision[a, a] < 1 / SUSPECT or any(columns[a] in own.columns for own in sums):
            continue
        closeness = abs(precision[a]) / np.sqrt(precision.diagonal())
        closeness[a] = np.inf
        order = columns[np.argsort(-closeness, stable=True)[:MOST_TERMS]]
        complete = np.logical_and.accumulate(known[:, order], 1)
        width = int((complete.sum(0) >= np.arange(len(order)) + 4).sum())
        own = _exact_fit(sample[complete[:, width - 1]][:SEARCH_ROWS], order[:width]) if width > 1 else None
        if own is not None and own.holds(table):
            sums.append(own)
    return sums


def _exact_fit(rows: Array, order: Array) -> Sum | None:
    """The first column from as few of the next ones as give it exactly."""
    centre = rows[:, order].mean(0)
    units = abs(rows[:, order] - centre).max(0)
    x = (rows[:, order] - centre) / np.where(units > 0, units, 1)
    along = np.linalg.qr(np.roll(x, -1, 1), mode="r").T[-1]  # type: ignore[attr-defined]
    left = np.sqrt(np.cumsum(along[::-1] ** 2)[::-1])  # the residual after 0, 1, 2, ... columns
    if not units[0] or left[-1] > 1e-7:
        return None
    slopes = np.linalg.lstsq(x[:, 1 : 1 + (left <= 1e-7).argmax()], x[:, 0])[0]
    used = np.flatnonzero(abs(np.append(1, slopes)) > 1e-7)
    coefficients = np.append(1, -slopes)[used] / units[used]
    coefficients = np.array([float(f"{c:.11g}") for c in coefficients / abs(coefficients).min()])
    total = _tidy(centre[used] @ coefficients, abs(rows[:, order[used]]).max(0) @ abs(coefficients), 10)
    return Sum(order[used], coefficients, float(total))


def _tidy(values: Array, sizes: Array, digits: int) -> Array:
    """Without the rounding error of sums of terms of these `sizes`."""
    scales = 10.0 ** (digits - np.ceil(np.log10(np.maximum(sizes, 1e-8)))).clip(0)
    return np.round(values * scales) / scales + 0.0


def deduce(sums: Sequence[Sum], x: Array, unknown: Array) -> None:
    """In place, gives each cell that is a sum's only unknown its value, and clears its mark. `x` has no NaN."""
    changed = True
    while changed:
        changed = False
        for own in sums:
            if len(rows := np.flatnonzero(unknown[:, own.columns].sum(1) == 1)):
                places = unknown[rows][:, own.columns].argmax(1)
                cells, coefficients = (rows, own.columns[places]), own.coefficients[places]
                x[cells] = 0
                sizes = (abs(x[rows][:, own.columns]) @ abs(own.coefficients) + abs(own.total)) / abs(coefficients)
                x[cells] = _tidy(own.gaps(x[rows]) / coefficients, sizes, own.digits)
                unknown[cells], changed = False, True


def keep_sums(sums: Sequence[Sum], margins: Sequence[Margin], x: Array, unknown: Array) -> None:
    """In place, moves the filled cells of `x` until every sum holds.

    They share the gap, and are then settled one by one at possible values that leave the rest a solution.
    """
    deduce(sums, x, unknown := unknown.copy())
    columns = np.unique(np.concatenate([own.columns for own in sums]))
    bounds, spreads = np.zeros((2, x.shape[1])), np.zeros(x.shape[1])
    for j in columns:
        bounds[:, j], spreads[j] = margins[j].natural_bounds, margins[j].spread
    for j in columns[np.argsort(spreads[columns], stable=True)]:
        if not len(rows := np.flatnonzero(unknown[:, j])):
            continue
        part, open_cells, low, high = x[rows], unknown[rows], -np.inf, np.inf
        for own in (own for own in sums if j in own.columns):
            free, others = open_cells[:, own.columns], own.columns != j
            slope, variances = own.coefficients[~others][0], (own.coefficients * spreads[own.columns]) ** 2
            part[:, j] += own.gaps(part) * variances[~others] / (free @ variances) / slope
            ends = np.sort(bounds[:, own.columns] * own.coefficients, 0)[:, None]
            terms = np.where(free, ends, part[:, own.columns] * own.coefficients)[..., others]
            least, most = np.sort((own.total - terms.sum(2)) / slope, 0)
            low, high = np.maximum(low, least), np.minimum(high, most)
        settled = margins[j].possible(part[:, j]).clip(low, high)
        x[rows, j], unknown[rows, j] = (
            _tidy(settled, abs(part[:, columns]).max(1), min(own.digits for own in sums)),
            False,
        )
        deduce(sums, x, unknown)

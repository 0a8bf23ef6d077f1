"""The bounded sample of a large table from which scales, labels and starts are learnt."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.errors import BadData

POOL_ROWS = 100_000  # a larger sample shows rarer clusters to the starts, and takes longer to gather
POOL_CELLS = 2_000_000  # bounds its memory on wide tables
EXAMPLE_WEIGHT = 1e-9  # of a row that is there only to show that its value occurs


def pool_share(n_rows: int, n_columns: int, k: int) -> float:
    """The share of the rows to sample, for k components."""
    return min(1.0, max(min(POOL_ROWS, POOL_CELLS // n_columns), 200 * k) / max(n_rows, 1))


def draw_rows(
    columns: Iterable[Array], n_rows: int, weights: Array | None, share: float, every_value: bool, seed: int
) -> tuple[Array, Array]:
    """The positions and weights of about `share` of one part's rows.

    With them come, at almost no weight, examples of what they miss: of the other values of a column that would look
    constant and, if `every_value`, of each label and count, and of a zero among positive numbers.
    """
    counted = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    n = len(counted)
    drawn = np.sort(np.random.default_rng(seed).choice(n, min(n, int(np.ceil(share * n_rows))), False, shuffle=False))
    examples = [np.empty(0, np.intp)]
    for column in columns if len(drawn) < n else ():
        cells = column if n == n_rows else column[counted]
        seen = cells[drawn]
        if cells.dtype.kind not in "biuf":
            examples.append(np.fromiter(dict(zip(map(str, cells), range(n), strict=True)).values(), np.intp))
        elif every_value and not (np.floor(seen.astype(float)) < seen).any():
            examples.append(np.unique(cells, return_index=True)[1])
        elif not np.fmax.reduce(seen) > np.fmin.reduce(seen) and not np.isnan(cells).all():
            examples.append(np.array([np.nanargmin(cells), np.nanargmax(cells)]))
        elif every_value and np.fmin.reduce(cells) == 0:
            examples.append(np.array([np.nanargmin(cells)]))
    rows = counted[np.concatenate([drawn, np.setdiff1d(np.concatenate(examples), drawn)])]
    factors = np.where(np.arange(len(rows)) < len(drawn), n / max(len(drawn), 1), EXAMPLE_WEIGHT)
    return rows, factors if weights is None else factors * weights[rows]


def draw_by_label(
    columns: Iterable[Array], labels: Array | None, n_rows: int, weights: Array | None, *how: Any
) -> tuple[Array, Array]:
    """`draw_rows` for the labelled rows and for the others apart, so that a few labels all reach the sample."""
    if labels is None:
        return draw_rows(columns, n_rows, weights, *how)
    columns, masses = [*columns, labels], np.ones(n_rows) if weights is None else weights
    parts = [draw_rows(columns, n_rows, masses * own, *how) for own in (labels >= 0, np.isnan(labels))]
    return np.concatenate([rows for rows, _ in parts]), np.concatenate([own for _, own in parts])


def scaled(weights: Array, total: float) -> Array:
    """The pool's weights, made to add up to the table's."""
    if not weights.any():
        raise BadData("all the weights are zero")
    return weights * (total / weights.sum())

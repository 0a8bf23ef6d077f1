"""From a single normal to mixtures of several sizes, on one scale."""

from collections.abc import Iterator, Sequence

import numpy as np

from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.layout import NormalLayout
from emstep.imputation.copula.mixtures import Mixtures, triangle
from emstep.imputation.ridge import ROWS_PER_COLUMN
from emstep.kernels import Array
from emstep.kernels.lanes import WIDTH

FIRST_STEPS = 300  # for the single normal, which is climbed far: where cells are rare, the mixtures keep its answer
FIRST_TOL = 0.03  # of its log-likelihood over 1,000 rows; a tighter one takes more steps
STEPS = 10  # for a mixture: 5 cost 0.5% more error on real tables, and more than 12 gain nothing
SHARPNESS = 2.0  # of the first division of the rows, as precision per unit of variance; 6 does as well
BLUR = {"scores": 0.4, "plain": 0.0}  # shrinks the slopes on categories, which helps small tables; weights decide
RARE = 0.5  # a column with more of its cells missing starts from a regression, which EM would take long to reach
MOST_DONORS = 300  # rows among which the nearest is sought; it is only a start


def fit_sizes(
    cases: Cases, weights: Array, layout: NormalLayout, scale: str, sizes: Sequence[int], rng: np.random.Generator
) -> Iterator[Mixtures]:
    """The single normal, and a mixture of each size.

    Each lane starts from rows of its own, and from its own idea of which columns matter, as a forest's trees do.
    """
    floors, blur, unknown = layout.floors[scale], BLUR[scale], cases.unknown
    completed, covariance = _first_guess(cases, floors)
    root = np.linalg.inv(np.linalg.cholesky(covariance))[triangle(len(floors))[:2]]
    share, means, roots = (np.tile(own[None, :, None], WIDTH) for own in (np.ones(1), completed.mean(0), root))
    single = Mixtures(share, means, roots)
    yield (single := single.improved(cases, weights, floors, FIRST_STEPS, FIRST_TOL / min(len(weights), 1000), blur))
    if sizes:  # from draws, since expected indicators stray outside 0 to 1 just where a category is never observed
        completed[unknown] = single.draw(cases, layout.widths, single.level_offsets(layout.widths), rng).mean(1)
        _copy_rare_categories(completed, unknown, layout, rng)
    for k in sizes:
        rows = np.stack([rng.choice(len(completed), k, replace=False) for _ in range(WIDTH)], 1)
        emphasis = rng.standard_exponential((len(layout.margins), WIDTH))[layout.owners] + 1e-3
        start = Mixtures.independent(
            completed[rows].swapaxes(1, 2), SHARPNESS * emphasis / np.maximum(covariance.diagonal(), floors)[:, None]
        )
        start = start.improved(Cases.of(completed), weights, floors, 1, blur=blur)
        yield start.improved(cases, weights, floors, STEPS, blur=blur)


def _copy_rare_categories(completed: Array, unknown: Array, layout: NormalLayout, rng: np.random.Generator) -> None:
    """From the nearest rows that have them. Far from those rows, EM keeps its start, and a normal's is no guide."""
    shares = unknown.mean(0)
    for first in np.flatnonzero((layout.widths > 0) & (shares > RARE) & (shares < 1)):
        own, x = slice(first, first + layout.widths[first]), completed[:, shares <= RARE]
        donors = rng.permutation(np.flatnonzero(~unknown[:, first]))[:MOST_DONORS]
        distances = (x[donors] ** 2).sum(1) - 2 * x[unknown[:, first]] @ x[donors].T
        completed[unknown[:, first], own] = completed[donors, own][distances.argmin(1)]


def _first_guess(cases: Cases, floors: Array) -> tuple[Array, Array]:
    """The rows with means in their missing cells, or in rare columns regressions, and a covariance to go with them."""
    x = np.where(np.isinf(cases.x), cases.limits, cases.x) if len(cases.limits) else cases.x
    known, (n, d) = ~np.isnan(x), x.shape
    counts = known.sum(0).clip(1)
    means = np.where(known, x, 0).sum(0) / counts
    x = np.where(known, x - means, 0)
    variances = (x**2).sum(0) / counts + 1e-6
    left, order = variances.copy(), np.argsort(-counts, stable=True)
    for place in np.flatnonzero(counts[order] < RARE * n):
        j, earlier = order[place], order[:place]
        design = np.column_stack([np.ones(n), x[:, earlier]])
        own, ridge = design[known[:, j]], np.diag([1e-9, *(ROWS_PER_COLUMN * d * variances[earlier])])
        fitted = design @ np.linalg.solve(own.T @ own + ridge, x[known[:, j], j] @ own)
        left[j], x[~known[:, j], j] = ((x[:, j] - fitted)[known[:, j]] ** 2).sum() / counts[j], fitted[~known[:, j]]
    centred = x - x.mean(0)
    spare = left * (1 - counts / n + ROWS_PER_COLUMN * d / n) + 1e-3 * floors + 1e-6
    return x + means, centred.T @ centred / n + np.diag(spare)

"""Eight normal mixtures of one size, fitted side by side to differently weighted rows.

The M-step shrinks by amounts that follow the estimates, and the climb is cut short on purpose. No fixed objective
rises, so the engine's loop, which checks that one does, is not used.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.workers import check_stop
from emstep.imputation.copula import kernels
from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.kernels import Row, Terms
from emstep.imputation.ridge import ROWS_PER_COLUMN
from emstep.kernels import Array
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import empty_tiles

POOLED_ROWS = 0.7  # per column, that each component borrows from the pooled covariance; 0.3 to 3 fill about as well
PRIOR_ROWS = 1e-3  # at the overall mean, so that an empty component stays defined
LEAST_VARIANCE = 1e-9  # on the normal scale, where an exact sum among columns leaves none


class Triangle(NamedTuple):
    """Where each entry of a packed matrix stands, and which entries are the diagonal."""

    rows: Array
    columns: Array
    diagonal: Array


@cache
def triangle(d: int) -> Triangle:
    rows, columns = np.tril_indices(d)
    return Triangle(rows, columns, np.flatnonzero(rows == columns))


@dataclass(frozen=True)
class Mixtures:
    weights: Array
    """(k, 1, 8)"""
    means: Array
    """(k, d, 8)"""
    roots: Array
    """(k, d (d + 1) / 2, 8): triangular, with root' root the precision matrix."""
    n_steps: int = 0
    """Of the last climb."""

    @staticmethod
    def independent(means: Array, precisions: Array) -> "Mixtures":
        k, d, _ = means.shape
        roots = np.zeros((k, d * (d + 1) // 2, WIDTH))
        roots[:, triangle(d).diagonal] = np.sqrt(precisions)
        return Mixtures(np.full((k, 1, WIDTH), 1 / k), np.ascontiguousarray(means), roots)

    @property
    def k(self) -> int:
        return len(self.means)

    @cached_property
    def terms(self) -> Terms:
        terms = Terms(np.log(self.weights), empty_tiles(*self.means.shape[:2]), empty_tiles(*self.roots.shape[:2]))
        kernels.add_terms(self.means, self.roots, terms)
        return terms

    def _moments(self, cases: Cases, weights: Array) -> tuple[Array, Array, Array, float]:
        check_stop()
        counts = np.zeros((self.k + 1, 1, WIDTH))
        sums, products = empty_tiles(*self.means.shape[:2]), empty_tiles(*self.roots.shape[:2])
        sums[:], products[:] = 0, 0
        kernels.add_moments(*cases, weights, self.terms, Row.for_terms(self.terms), counts, sums, products)
        return counts[:-1], sums, products, float(counts[-1].sum() / counts[:-1].sum())

    def log_likelihood(self, cases: Cases, weights: Array) -> float:
        """Per row, less the constants of the normal density."""
        return self._moments(cases, weights)[-1]

    def improved(
        self, cases: Cases, weights: Array, floors: Array, steps: int, tol: float = 0.0, blur: float = 0.0
    ) -> "Mixtures":
        """After `steps` EM steps with (rows, 8) `weights`, or the first that gains less than `tol` a row.

        `floors` (d,) bound each column's variance given those before it, and `blur` times them is added as noise.
        """
        mixtures, trace = self, list[float]()
        while len(trace) < steps and (len(trace) < 2 or abs(trace[-1] - trace[-2]) >= tol):
            counts, sums, products, log_likelihood = mixtures._moments(cases, weights)
            mixtures = _maximize(counts, sums, products, floors[:, None], blur)
            trace.append(log_likelihood)
        return replace(mixtures, n_steps=len(trace))

    def expected(self, cases: Cases, curves: Array, weights: Array | None = None) -> Array:
        """One value for each unknown cell. `kernels.expect_values` explains the arguments."""
        out = np.zeros(np.count_nonzero(cases.unknown))
        weights = np.ones((len(cases.x), WIDTH)) if weights is None else weights
        kernels.expect_values(*cases, weights, self.terms, Row.for_terms(self.terms), curves, out)
        return out

    def level_offsets(self, widths: Array) -> Array:
        """What turns the normal density at a category's corners into the log odds of discriminant analysis.

        The categories come first, so their own covariance is that of the leading corner of the root.
        """
        offsets, d = np.zeros(self.means.shape), int(widths.sum())
        roots = np.zeros((self.k, WIDTH, d, d))
        roots[:, :, *triangle(d)[:2]] = self.roots[:, : d * (d + 1) // 2].swapaxes(1, 2)
        factors = np.linalg.inv(roots)
        for first in np.flatnonzero(widths):
            own = slice(first, first + widths[first])
            means = self.means[:, own].swapaxes(1, 2)
            precisions = np.linalg.inv(factors[:, :, own] @ factors[:, :, own].swapaxes(2, 3))
            shares = np.concatenate([1 - means.sum(2, keepdims=True), means], 2).clip(1e-4)
            log_density = (precisions @ means[..., None])[..., 0] - 0.5 * precisions.diagonal(0, 2, 3)
            offsets[:, own] = (np.log(shares[..., 1:] / shares[..., :1]) - log_density).swapaxes(1, 2)
        return offsets

    def draw(self, cases: Cases, widths: Array, offsets: Array, rng: np.random.Generator) -> Array:
        """(unknown cells, 8). `kernels.draw_cells` explains the arguments."""
        columns = np.nonzero(cases.unknown)[1]
        indicators, runs = columns < widths.sum(), widths[columns]
        out = np.empty((len(columns), WIDTH))
        out[~indicators] = rng.standard_normal((len(columns) - indicators.sum(), WIDTH))
        references = rng.standard_exponential((np.count_nonzero(runs), WIDTH)).repeat(runs[runs > 0], 0)
        out[indicators] = np.log(references / rng.standard_exponential(references.shape))
        uniform = rng.random((len(cases.x), WIDTH))
        kernels.draw_cells(*cases, self.terms, Row.for_terms(self.terms), widths, offsets, uniform, out)
        return out

    def as_stored(self) -> "Mixtures":
        """Rounded as a model file rounds them, so that a saved imputer fills exactly alike."""
        weights, means, roots = (part.astype("<f4").astype(float) for part in self._parts())
        return Mixtures(weights, means, roots, self.n_steps)

    def fields(self) -> dict[str, Any]:
        numbers = np.concatenate(self._parts(), 1).astype("<f4")
        return {"k": self.k, "parameters": b64encode(numbers.tobytes()).decode()}

    @staticmethod
    def from_fields(fields: Mapping[str, Any], d: int) -> "Mixtures":
        numbers = np.frombuffer(b64decode(fields["parameters"]), "<f4").reshape(fields["k"], -1, WIDTH)
        weights, means, roots = (np.array(part, float, order="C") for part in np.split(numbers, [1, 1 + d], 1))
        if roots.shape[1] != d * (d + 1) // 2 or not np.isfinite(numbers).all():
            raise ValueError(f"a mixture's parameters are not those of {d} columns")
        if min(weights.min(), roots[:, triangle(d).diagonal].min()) <= 0:
            raise ValueError("a mixture's weights and scales must be positive")
        return Mixtures(weights, means, roots)

    def _parts(self) -> list[Array]:
        return [self.weights, self.means, self.roots]


def _roots(covariances: Array, d: int) -> Array:
    roots, lines = empty_tiles(*covariances.shape[:2]), empty_tiles(1, d)
    for c in range(len(roots)):
        kernels.whiten(covariances, c, roots, c, d, lines)
    return roots


def _maximize(counts: Array, sums: Array, products: Array, floors: Array, blur: float) -> Mixtures:
    d = sums.shape[1]
    i, j, diagonal = triangle(d)
    n = counts.sum(0) + PRIOR_ROWS
    centre = sums.sum(0) / n
    counts, sums = counts + PRIOR_ROWS, sums + PRIOR_ROWS * centre
    means = sums / counts
    products += PRIOR_ROWS * centre[i] * centre[j] - sums[:, i] * means[:, j]
    pooled = products.sum(0, keepdims=True) / n
    covariances = (products + POOLED_ROWS * d * pooled) / (counts + POOLED_ROWS * d)
    variances = pooled[0, diagonal] + LEAST_VARIANCE
    ridge = _ridge(pooled, variances, floors, ROWS_PER_COLUMN * d / n)
    covariances[:, diagonal] += ridge
    scales = np.sqrt(variances / (variances + ridge)).clip(0.7)  # the ridge is meant for the correlations alone
    covariances *= scales[i] * scales[j]
    covariances[:, diagonal] += blur * floors
    roots = _roots(covariances, d)
    # A row of the root is one column's regression on those before it. Scaling the row leaves the slopes unbiased.
    roots /= np.maximum(1, roots[:, diagonal] * np.sqrt(floors))[:, i]
    return Mixtures(counts / counts.sum(0), means, roots)


def _ridge(pooled: Array, variances: Array, floors: Array, share: Array) -> Array:
    """Schafer's (1997) imagined rows, with the variance that the other columns leave, to spare close relations."""
    d = len(variances)
    diagonal, precision = triangle(d).diagonal, np.empty_like(pooled)
    pooled[0, diagonal] = variances * (1 + 0.5 * share**2)  # keeps it invertible with fewer rows than columns
    kernels.square(_roots(pooled, d), 0, precision, 0, d)
    return share * (1 / precision[0, diagonal] + floors) + LEAST_VARIANCE

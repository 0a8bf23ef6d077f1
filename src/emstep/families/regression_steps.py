"""The E-step and M-step of a regression, on standardised terms. `coefficients` are (k, responses, terms).

Each M-step returns the change in the coefficients, and the inner family's other parameters.
"""

from typing import Any, NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.families import conditionals
from emstep.families.design import newton_step, solved
from emstep.families.ellipsoids import Cells, Moments, RotatedEllipsoids, moments_about
from emstep.families.family import Collect
from emstep.families.gaussian import Gaussian, full_matrices
from emstep.families.links import IDENTITY, LARGEST_PREDICTOR
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import add_products, from_tiles, to_tiles, weighted_sums


class NormalSteps:
    """Weighted least squares, for normal and t responses with any covariance form.

    A row is its terms and responses side by side. If W whitens the responses, [[0, 0], [-W B, W]] takes a row to its
    whitened residuals. So the kernels for plain ellipsoids give the densities, the missing cells and the joint moments.
    """

    exact = True

    def encode(self, family: Any, responses: Array, matrix: Array) -> Cells:
        family.check(responses)
        tiles = to_tiles(np.hstack([matrix[:, 1:], responses]))
        return Cells(tiles, conditionals.rows_by_pattern(np.isnan(from_tiles(tiles, tiles.size))))

    def prepare(self, family: Any, coefficients: Array, rest: Any) -> Any:
        (k, d, n_terms), shapes = coefficients.shape, RotatedEllipsoids(rest[0], full_matrices(rest[1]), family.k)
        whiteners = np.zeros((k, n_terms - 1 + d, n_terms - 1 + d))
        whiteners[:, -d:] = shapes.whiteners @ _to_residuals(coefficients)
        shapes.means, shapes.whiteners = _origins(coefficients), whiteners
        return family.prepare(rest, shapes)

    def evaluate(self, family: Any, prepared: Any, cells: Cells) -> tuple[Array, Collect]:
        return family.evaluate(prepared, cells)

    def estimate(
        self, family: Any, coefficients: Array, rest: Any, stats: Any, reach: Array, held: bool
    ) -> tuple[Array, Any]:
        step, n_slopes = np.zeros(coefficients.shape), coefficients.shape[2] - 1
        origins = _origins(coefficients)
        means, scatter = Gaussian.recentre(origins, _moments(stats), moves=not held)
        if not held:
            across = scatter[:, :n_slopes] @ _to_residuals(coefficients).transpose(0, 2, 1)
            step[:, :, 1:] = solved(scatter[:, :n_slopes, :n_slopes], across).transpose(0, 2, 1)
        transform = _to_residuals(coefficients + step)
        step[:, :, 0] = (transform @ (means - origins)[:, :, None])[:, :, 0]
        return step, family.maximize(rest, _of_residuals(stats, rest, transform, scatter))

    def gradient(self, family: Any, coefficients: Array, rest: Any, stats: Any) -> tuple[Array, Any]:
        moments, (k, _, n_terms) = _moments(stats), coefficients.shape
        scatter, transform = Gaussian.recentre(_origins(coefficients), moments, False)[1], _to_residuals(coefficients)
        deviations = moments.sums.reshape(k, -1, scatter.shape[1])[:, -1, :, None]
        across = transform @ np.concatenate([deviations, scatter[:, :, : n_terms - 1]], axis=2)
        by_rest = family.gradient(rest, _of_residuals(stats, rest, transform, scatter))
        return solved(full_matrices(rest[1]), across) if rest[1].ndim == 3 else across / rest[1][:, :, None], by_rest


def _origins(coefficients: Array) -> Array:
    k, _, n_terms = coefficients.shape
    return np.concatenate([np.zeros((k, n_terms - 1)), coefficients[:, :, 0]], axis=1)


def _to_residuals(coefficients: Array) -> Array:
    """[-B, I], which takes a row's distance from its origin to its residuals."""
    k, d, _ = coefficients.shape
    return np.concatenate([-coefficients[:, :, 1:], np.eye(d)[None].repeat(k, 0)], axis=2)


def _moments(stats: Any) -> Moments:
    return getattr(stats, "moments", stats)


def _of_residuals(stats: Any, rest: Any, transform: Array, scatter: Array) -> Any:
    """The statistics that the inner family would have had, if its rows were the residuals."""
    (k, d, _), own = transform.shape, transform @ scatter @ transform.transpose(0, 2, 1)
    sums = np.zeros((k, d + 1 if rest[1].ndim == 3 else 2, d))
    if rest[1].ndim == 3:
        sums[:, :d] = own
    else:
        sums[:, 1] = np.maximum(own.diagonal(0, 1, 2), 0)
    moments = Moments(_moments(stats).masses, sums.reshape(-1, d))
    return stats._replace(moments=moments) if hasattr(stats, "moments") else moments


class NewtonStats(NamedTuple):
    slopes: Array
    """(k x responses, terms)."""
    curvatures: Array
    """(k x responses, terms, terms), of which the lower triangles count."""
    rest: Any


class GeneralisedSteps:
    """One Newton step for each component and response, for a family that has `at_predictors`."""

    exact = False

    def encode(self, family: Any, responses: Array, matrix: Array) -> tuple[Any, Array]:
        return family.encode_responses(responses), to_tiles(matrix)

    def prepare(self, family: Any, coefficients: Array, rest: Any) -> Any:
        return coefficients, family.validated(rest)

    def evaluate(self, family: Any, prepared: Any, cells: tuple[Any, Array]) -> tuple[Array, Collect]:
        (coefficients, rest), (responses, terms) = prepared, cells
        k, d, n_terms = coefficients.shape
        predictors = np.zeros((len(terms), k * d, WIDTH))
        add_products(terms, coefficients.reshape(-1, n_terms), predictors)
        if family.link is not IDENTITY:
            np.minimum(np.maximum(predictors, -LARGEST_PREDICTOR, out=predictors), LARGEST_PREDICTOR, out=predictors)
        log_densities, scores = family.at_predictors(rest, predictors.reshape(-1, k, d, WIDTH), responses)

        def collect(weights: Array) -> NewtonStats:
            slopes, curvatures, others = scores(weights)
            sums = moments_about(terms, np.zeros((k * d, n_terms)), curvatures.reshape(predictors.shape)).sums
            by_terms = weighted_sums(slopes.reshape(predictors.shape), terms)
            return NewtonStats(by_terms, sums.reshape(k * d, -1, n_terms)[:, :-1], others)

        return log_densities, collect

    def estimate(
        self, family: Any, coefficients: Array, rest: Any, stats: Any, reach: Array, held: bool
    ) -> tuple[Array, Any]:
        step = newton_step(stats.slopes, stats.curvatures, reach * (family.link is not IDENTITY)) * (not held)
        return step.reshape(coefficients.shape), rest if stats.rest is None else family.maximize_rest(rest, stats.rest)

    def gradient(self, family: Any, coefficients: Array, rest: Any, stats: Any) -> tuple[Array, Any]:
        by_rest = rest if stats.rest is None else family.rest_gradient(rest, stats.rest)
        return stats.slopes.reshape(coefficients.shape), by_rest


NORMAL: Any = NormalSteps()
GENERALISED: Any = GeneralisedSteps()

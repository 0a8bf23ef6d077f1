"""The maximum-likelihood normal of an incomplete table, as a mixture of one, and the cells filled from it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from emstep.data.blocks import Blocks
from emstep.data.dataset import Dataset
from emstep.data.placement import streamed_if_mapped
from emstep.data.scratch import array_beside
from emstep.diagnostics import Diagnostic
from emstep.engine import Settings, StandardErrors, Step
from emstep.engine.values import Array
from emstep.errors import BadColumn, InputError
from emstep.families import Gaussian, conditionals, ellipsoids
from emstep.families.gaussian import full_matrices
from emstep.families.given import name_set
from emstep.imputation.ridge import RidgeGaussian
from emstep.kernels.tiles import from_tiles
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.model import MixtureParams

TOL_PER_ROW = 1e-11  # about six right digits in the mean; a single normal is cheap enough to afford them
DEFAULT_SETTINGS = Settings(tol=TOL_PER_ROW)
NAMES = {"mean": "means", "covariance": "covariances"}
DEPENDENT = 1e-7  # a correlation eigenvalue below this counts as zero; higher would refuse merely close columns
WATCH_EVERY = 50  # updates between tests for a singular covariance, which would otherwise use up max_iter
DRAW_TOL = 1e-4  # in total: far inside the spread between draws


class Ridge(Diagnostic):
    """The likelihood has no maximum, so the fit took a ridge prior."""


RIDGE_NOTE = Ridge(
    "Ridge prior: too few rows have these columns together for the likelihood to have a maximum, "
    "so the correlations are shrunk towards zero."
)


def fit_normal(
    values: Array | Dataset,
    *,
    start: Mapping[str, Any] | None = None,
    fixed: Iterable[str] = (),
    settings: Settings = DEFAULT_SETTINGS,
) -> FittedMixture:
    """`start` and `fixed` speak of "mean" and "covariance". Here `settings.tol` is per row."""
    start, fixed = start or {}, name_set(fixed)
    if unknown := sorted({*start, *fixed} - {*NAMES, *NAMES.values()}):
        raise InputError(f"this model has no parameter {unknown[0]!r}; it has mean and covariance")
    given = {NAMES.get(name, name): value for name, value in start.items()}
    held = [NAMES.get(name, name) for name in fixed]
    table = streamed_if_mapped(Dataset.of(values), Gaussian(), 1)

    def fit(family: Gaussian, settings: Settings) -> FittedMixture:
        normal = fit_mixture(family.unrounded(), 1, table, start=given, fixed=held, tol=settings.tol, settings=settings)
        return replace(normal, notes=())

    if "covariances" in held or not table.response.size:
        return fit(Gaussian(), settings)
    varying = np.flatnonzero(np.fmax.reduce(table.response) > np.fmin.reduce(table.response))

    def watch(step: Step) -> bool:
        stopped = settings.callback is not None and settings.callback(step) is True
        return stopped or ((step.iteration + 1) % WATCH_EVERY == 0 and _dependent(step.params, varying).size > 0)

    if len(table.response) > len(varying):
        normal = fit(Gaussian(), replace(settings, callback=watch))
        if not len(columns := _dependent(normal.params, varying)):
            return normal
        cells = table.response[:, columns]
        if len(np.unique(cells[~np.isnan(cells).any(1)], axis=0)) > len(columns):
            raise BadColumn(
                columns, "are linearly dependent, so their covariance is singular; leave one or more of them out"
            )
    return replace(fit(RidgeGaussian(), settings), notes=(RIDGE_NOTE,))


def by_name(params: MixtureParams) -> dict[str, Array]:
    means, covariances = params.components
    return {"mean": means[0], "covariance": full_matrices(covariances)[0]}


def _dependent(params: MixtureParams, columns: Array) -> Array:
    """Those of the `columns` that make the covariance singular."""
    covariance = by_name(params)["covariance"][np.ix_(columns, columns)]
    sds = np.sqrt(covariance.diagonal())
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(sds, sds))
    return columns[np.linalg.norm(vectors[:, eigenvalues < DEPENDENT], axis=1) > 1e-3]


def has_ridge(normal: FittedMixture) -> bool:
    return any(isinstance(note, Ridge) for note in normal.notes)


def impute(normal: FittedMixture, values: Array, rng: np.random.Generator | None = None) -> Array:
    """A copy with each missing cell's conditional mean, or with a conditional draw if there is a generator."""
    mean, covariance = by_name(normal.params).values()
    precision = ellipsoids.RotatedEllipsoids(mean[None], covariance[None]).precision(0)
    blocks, filled = Blocks(normal.family, Dataset(values), 1), array_beside(values, values.shape)
    for index, block in enumerate(blocks):
        if len(block.cells.incomplete):
            noise = conditionals.NO_NOISE if rng is None else rng.standard_normal(block.cells.tiles.shape)
            tiles, _ = conditionals.fill(block.cells.tiles, block.cells.incomplete, mean, precision, noise)
            filled[blocks.rows(index)] = from_tiles(tiles, block.n_rows)
        else:
            filled[blocks.rows(index)] = values[blocks.rows(index)]
    return filled


def draws(normal: FittedMixture, values: Array, n_draws: int, settings: Settings) -> Iterator[Array]:
    """Proper multiple imputations, whose spread includes the uncertainty of the mean and covariance.

    Each refits the normal to a bootstrap of the rows, as Honaker & King (2010) do. The bootstrap is Rubin's Bayesian
    one, which drops no row and so cannot lose a rarely observed column.
    """
    rng = np.random.default_rng(settings.seed)
    start = normal.family.export(normal.params.components)
    tol, refit = DRAW_TOL / len(values), replace(settings, callback=None, checkpoint=None)
    family = RidgeGaussian() if has_ridge(normal) else Gaussian()
    lowest = np.fmin.reduce(values)
    constant = lowest == np.fmax.reduce(values)
    for _ in range(n_draws):
        weights = rng.standard_exponential(out=array_beside(values, (len(values),)))
        drawn = fit_mixture(family, 1, values, weights, start=start, fixed=normal.fixed, tol=tol, settings=refit)
        filled = impute(drawn, values, rng)
        if "covariances" not in normal.fixed:
            filled[:, constant] = lowest[constant]
        yield filled


def errors(normal: FittedMixture, values: Array | Dataset, n_jobs: int | None) -> StandardErrors:
    if has_ridge(normal):
        unknown = {name: np.full_like(value, np.nan) for name, value in by_name(normal.params).items()}
        return StandardErrors(
            unknown, "No standard errors: they need a maximum of the likelihood. Use multiple imputation."
        )
    result = normal.standard_errors(values, None, n_jobs)
    return replace(result, errors=by_name(result.errors))

"""The model that `cluster` fits when no family is named. docs/clustering.md describes the steps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import log
from typing import NamedTuple

import numpy as np

from emstep.data.dataset import Dataset
from emstep.data.scratch import first_row
from emstep.engine import Settings
from emstep.engine.climb import FAILURES
from emstep.engine.fitting import working
from emstep.engine.values import Array
from emstep.families import Family, NegativeBinomial, Poisson
from emstep.latent.fitting import fit_model
from emstep.latent.outliers import fences, wild_rows
from emstep.mixture.choice.counting import LEAST_SEPARATION, PER_PARAMETER, Trial, count_groups, trial
from emstep.mixture.choice.ensemble import Ensemble, Grouping
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_mixture
from emstep.mixture.guided import mixture_model
from emstep.mixture.noise import Noise
from emstep.mixture.rare import rare_groups
from emstep.mixture.rows import typical_rows, usable_rows
from emstep.mixture.selection import Selection, select

SAMPLE_ROWS = 1200  # on which the groups are chosen; with more, every flaw in a group's shape looks like another group
ROWS_PER_GROUP = 50  # or this many for each group that is asked for, if that is more
FEW_COUNTS = 3  # columns; with no more, groups of counts overlap too much to be found but by their likelihood
COUNT_ALLOWANCE = 0.04  # per cell, in -2 log-likelihood: what a density can overstate common values by
RARE_SEPARATION = 4.0  # sd; a rare group must stand well apart, or it is a tail or a scatter of slips


class DefaultFit(NamedTuple):
    mixture: FittedMixture
    selection: Selection | None
    origin: str = ""
    """Where the fit's one start came from."""


def choose_model(
    family: Family, whole: Dataset, placed: Dataset, counts: Sequence[int] | None, tol: float | None, settings: Settings
) -> DefaultFit:
    """The groups in `whole`, described by one model that is fitted to all its rows, which lie as `placed` has them.

    `family` says how each column is modelled, and has a normal part for the measurements.
    """
    rng, largest = np.random.default_rng(settings.seed), max(counts or [1])
    placed = usable_rows(family, placed, largest, min(counts or [1]))
    measured = next(columns for part, columns, _ in family.bind(placed.response).parts() if part.plain_normal)
    wild = wild_rows(whole.response, *fences(whole.response, measured))
    sample = _showing_every_column(
        typical_rows(whole, max(SAMPLE_ROWS, ROWS_PER_GROUP * largest), rng, wild), whole, wild
    )
    with working(settings) as (workers, bar):
        ensemble = Ensemble(family, sample, rng, workers, settings.n_init)
        best, candidates = count_groups(ensemble, counts, bar.show)
        start = _simplest(ensemble, best, whole).mixture
        is_counts = not start.family.covariance_widths(sample.shape[1])
        by_likelihood = is_counts and len(measured) <= FEW_COUNTS and not len(wild)
        if not by_likelihood and len(sample) < len(whole):
            start = _with_rare_groups(ensemble, best, start, whole, counts)
    if by_likelihood:
        return _fit_counts(start.family, placed, counts, tol, settings)
    mixture = _fit_all(start, placed, whole, wild, tol, settings)
    selection = Selection(mixture, "score", candidates) if len(candidates) > 1 else None
    return DefaultFit(mixture, selection, "started from the consensus of several models" * (mixture.k > 1))


def _showing_every_column(sample: Array, whole: Dataset, wild: Array) -> Array:
    """With two more rows for each column that is blank or constant in the sample, but not in the table."""
    rows: list[int] = []
    for j in np.flatnonzero(~(np.fmax.reduce(sample) > np.fmin.reduce(sample))) if len(sample) < len(whole) else ():
        column = np.array(whole.response[:, j], float)
        column[wild] = np.nan
        column[slice(0) if whole.weights is None else whole.weights == 0] = np.nan
        rows += [] if np.isnan(column).all() else [int(np.nanargmin(column)), int(np.nanargmax(column))]
    return np.vstack([sample, whole.response[sorted(set(rows))]])


def _simplest(ensemble: Ensemble, robust: Trial, whole: Dataset) -> Grouping:
    """The same groups as plain normals or as counts, if that fits as well."""
    values, groups = ensemble.data.response[:, ensemble.measured], robust.free.memberships
    fits = [(robust.free_cost, robust.free)]
    if normal := ensemble.best_normal(groups, log(len(values))):
        fits.append((normal.cost(PER_PARAMETER), normal))
    not_counts = first_row(lambda rows: Poisson.support.excludes(rows[:, ensemble.measured]).any(1), whole.response)
    for kind in (Poisson, NegativeBinomial) if not_counts is None else ():
        with suppress(*FAILURES):
            fit = ensemble.climb(kind().bind(values), [groups])
            fits.append((fit.cost(PER_PARAMETER) - COUNT_ALLOWANCE * values.size, fit))
    return min(fits, key=lambda fit: fit[0])[1]


def _fit_counts(
    family: Family, placed: Dataset, counts: Sequence[int] | None, tol: float | None, settings: Settings
) -> DefaultFit:
    """Counts have no ties to fear and no scale to choose, so the plain likelihood serves."""
    if counts and len(counts) == 1:
        return DefaultFit(fit_mixture(family, counts[0], placed, tol=tol, settings=settings), None)
    selection = select(family, placed, None, counts, None, "bic", tol, settings)
    return DefaultFit(selection.best, selection)


def _with_rare_groups(
    ensemble: Ensemble, best: Trial, start: FittedMixture, whole: Dataset, counts: Sequence[int] | None
) -> FittedMixture:
    """With the groups too rare for the sample. If their number is set, they take the place of needless splits."""
    widened = rare_groups(best.free.mixture, whole, ensemble.rng, lambda fit: _stands_apart(ensemble, fit))
    n_rare = widened.k - best.k
    if not n_rare or not counts or widened.k in counts:
        return widened if n_rare else start
    if best.k > n_rare:
        fewer = trial(ensemble, ensemble.agreed(best.k - n_rare))
        if fewer.score < best.score or best.separation < LEAST_SEPARATION:
            widened = rare_groups(fewer.free.mixture, whole, ensemble.rng, lambda fit: _stands_apart(ensemble, fit))
    return widened if widened.k in counts else start


def _stands_apart(ensemble: Ensemble, widened: FittedMixture) -> bool:
    return ensemble.separations(widened)[-1, :-1].min() >= RARE_SEPARATION


def _fit_all(
    start: FittedMixture, placed: Dataset, whole: Dataset, wild: Array, tol: float | None, settings: Settings
) -> FittedMixture:
    """From the sample's fit to that of all the rows, with a uniform component if some are `wild`."""
    noise = Noise.of(start.family, whole.response) if len(wild) else None
    model = mixture_model(start.family, start.k, placed.total_weight, noise=noise)
    weights, components = start.params.weights, start.family.soften(start.params.components)
    if noise:
        share = max(whole.take(wild).total_weight / placed.total_weight, 1e-12)
        weights = np.append(weights * (1 - share), share)
    fit = fit_model(model, model.encode(placed), len(placed), tol, settings, model.Params(weights, components))
    return FittedMixture.of(model, replace(fit, params=model.arrange(fit.params)))

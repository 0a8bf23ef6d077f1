"""Fit a hidden Markov model, with a given number of states or the best by BIC."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from emstep.engine import Settings, solve
from emstep.errors import BadData, InputError
from emstep.families import Family
from emstep.families.family import read_probabilities
from emstep.families.given import name_set, read_given
from emstep.hmm.fitted import Candidate, FittedHmm
from emstep.hmm.model import CHAIN_NAMES, EncodedSeries, HmmModel, HmmParams, HmmPriors
from emstep.hmm.series import RemoteSeries, Series
from emstep.mixture.fitting import DEFAULT_SETTINGS, MOST_PARAMETERS, default_tol

MOST_STATES = 2000
MOST_UNASKED = 12
RACE_TOL_PER_ROW = 1e-6
SURVEY_STARTS = 6
SURVEY_UPDATES = 60  # a surplus state gains next to nothing, for thousands of updates


def fit_series(
    family: Family,
    k: int,
    series: Series | RemoteSeries,
    *,
    start: Mapping[str, Any] | None = None,
    fixed: Iterable[str] = (),
    priors: HmmPriors | None = None,
    tol: float | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> FittedHmm:
    """`start` has any of the parameters by name, and `fixed` names those to hold. `tol` is as for `fit_mixture`."""
    fixed = name_set(fixed)
    family, series = _bind(family, k, series, fixed)
    given = read_given(family, k, _chain_shapes(k), start or {}, fixed)
    model = HmmModel(family, k, len(series), given, fixed.intersection(CHAIN_NAMES), priors)
    return _fit(model, series, tol, settings, model.given_start())


def fit_or_select(
    family: Family,
    k: Any,
    series: Series | RemoteSeries,
    start: Mapping[str, Any] | None,
    fixed: Iterable[str],
    priors: HmmPriors,
    tol: float | None,
    settings: Settings,
) -> FittedHmm:
    """`k` is a number of states, several to choose from, or None to search."""
    counts = None if k is None else list(k) if isinstance(k, Iterable) else [k]
    if counts is not None and len(counts) == 1:
        return fit_series(
            family, counts[0], series, start=start, fixed=fixed, priors=priors, tol=tol, settings=settings
        )
    if start or fixed:
        raise InputError("--start and --fix need a single number of states: give -k N")
    return select_states(family, counts, series, priors, tol, settings)


def select_states(
    family: Family,
    counts: Sequence[int] | None,
    series: Series | RemoteSeries,
    priors: HmmPriors | None = None,
    tol: float | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> FittedHmm:
    """The best of `counts` states by BIC. By default, from 1 up until two more in a row are no better.

    Each count gets a small race, and the best of them the usual one as well.
    """
    if counts is not None and not len(counts):
        raise InputError("give at least one number of states")
    for k in counts or ():
        check_states(k)
    wanted = sorted(set(counts or range(1, MOST_UNASKED + 1)))
    family, series = _bind(family, wanted[0], series, frozenset())
    survey = replace(settings, max_iter=min(settings.max_iter, SURVEY_UPDATES), n_init=settings.n_init or SURVEY_STARTS)
    fits: dict[int, FittedHmm] = {}
    for k in (k for k in wanted if k <= len(series)):
        fits[k] = _fit(
            HmmModel(family, k, len(series), priors=priors), series, max(tol or 0, RACE_TOL_PER_ROW), survey, None
        )
        best = min(fits.values(), key=_rank)
        if counts is None and k >= best.k + 2:
            break
    model = HmmModel(family, best.k, len(series), priors=priors)
    raced = _fit(model, series, max(tol or 0, RACE_TOL_PER_ROW), replace(survey, n_init=settings.n_init), None)
    best = min(raced, best, key=_rank)
    final = _fit(model, series, tol, settings, best.params)
    assert best.fit is not None
    assert final.fit is not None
    params, trace = model.arrange(final.params), np.concatenate([best.fit.trace, final.fit.trace[1:]])
    fit = replace(final.fit, params=params, trace=trace, starts=best.fit.starts)
    fits[best.k] = final = replace(final, params=params, fit=fit)
    return replace(final, candidates=tuple(map(_candidate, fits.values())))


def _rank(hmm: FittedHmm) -> tuple[bool, float]:
    return not _candidate(hmm).usable, hmm.bic


def _candidate(hmm: FittedHmm) -> Candidate:
    assert hmm.fit is not None
    return Candidate(hmm.k, hmm.log_likelihood, hmm.n_parameters, hmm.bic, not hmm.fit.collapsed)


def check_states(k: Any) -> None:
    if not isinstance(k, Integral) or not 1 <= int(k) <= MOST_STATES:
        raise InputError(f"the number of states must be a whole number from 1 to {MOST_STATES}, not {k!r}")


def _bind(
    family: Family, k: int, series: Series | RemoteSeries, fixed: frozenset[str]
) -> tuple[Family, Series | RemoteSeries]:
    check_states(k)
    at_hand = series.pool if isinstance(series, RemoteSeries) else series
    if not len(series) or not at_hand.values.size:
        raise BadData(f"there is nothing to fit: the data have {len(series)} rows")
    if len(series) < k:
        raise BadData(f"there are fewer rows ({len(series)}) than states ({k})")
    values, weights = getattr(series, "survey", None) or (at_hand.values, at_hand.tally())
    with at_hand.placed():
        bound = family.bind(values, weights, fixed.difference(CHAIN_NAMES))
        if bound.discrete:
            bound.check(at_hand.values)
    at_hand = at_hand.coded() if bound.discrete else at_hand
    return bound, replace(series, pool=at_hand) if isinstance(series, RemoteSeries) else at_hand


def _fit(
    model: HmmModel, series: Series | RemoteSeries, tol: float | None, settings: Settings, start: HmmParams | None
) -> FittedHmm:
    if model.n_parameters > MOST_PARAMETERS:
        raise InputError(f"{model.n_parameters} parameters are over the limit of {MOST_PARAMETERS}; try fewer states")
    race_tol = max(settings.race_tol, RACE_TOL_PER_ROW * min(len(series), 2 * model.race_size()))
    in_total = replace(settings, tol=default_tol(len(series)) if tol is None else tol * len(series), race_tol=race_tol)
    fit = solve(model, EncodedSeries.encode(model.family, series, model.k), in_total, start)
    notes = [f"Degenerate fit: {fit.collapsed}. Try fewer states or a simpler family."] if fit.collapsed else []
    fixed = model.family.fixed | model.held
    return FittedHmm(
        model.family,
        fit.params,
        fit.log_likelihood,
        fit.converged,
        len(series),
        model.n_parameters,
        fixed,
        (*notes,),
        fit,
    )


def _chain_shapes(k: int) -> dict[str, tuple[int, ...]]:
    return {"start": (k,), "transitions": (k, k)}


def restore_params(family: Family, k: int, values: Mapping[str, Any]) -> HmmParams:
    """The inverse of `HmmParams.by_name(family.export)`."""
    check_states(k)
    start, transitions = (read_probabilities(name, values[name], shape) for name, shape in _chain_shapes(k).items())
    return HmmParams(start, transitions, family.restore(values, k))

"""Fit a hidden Markov model, with a given number of states or the best by BIC."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from emstep.engine import Settings
from emstep.errors import BadData, InputError
from emstep.families import Family
from emstep.families.given import name_set
from emstep.families.parameters import read_probabilities
from emstep.hmm.covariates import CovariateHmm, FittedCovariateHmm
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.model import CHAIN_NAMES, RACE_TOL_PER_ROW, HmmModel, HmmParams, HmmPriors
from emstep.hmm.series import Series
from emstep.latent.fitting import DEFAULT_SETTINGS, check_count, fit_model, read_counts
from emstep.latent.labels import Labelled
from emstep.latent.logit import LOG_ODDS
from emstep.latent.roles import NO_ROLES, Roles
from emstep.latent.search import Key, Search, Variant

MOST_STATES = 2000  # a row costs k squared operations, so more would take hours
SURVEY_STARTS = 6  # for each number of states; the best number then gets a full race
SURVEY_UPDATES = 60  # a surplus state gains next to nothing, for thousands of updates


def fit_series(
    family: Family,
    k: Any,
    series: Series,
    *,
    start: Mapping[str, Any] | None = None,
    fixed: Iterable[str] = (),
    priors: HmmPriors | None = None,
    roles: Roles = NO_ROLES,
    tol: float | None = None,
    settings: Settings = DEFAULT_SETTINGS,
    search: "type[StateSearch] | None" = None,
) -> FittedHmm:
    """`k` is a number of states, several to choose from by BIC, or None to search. `tol` is per row.

    `start` has any of the parameters by name, and `fixed` names those to hold. The series has the arrays that `roles`
    call for.
    """
    fixed = name_set(fixed)
    counts = roles.counts(read_counts(k, "state", MOST_STATES))
    family, series = _bind(family, min(counts or [1]), series, fixed)
    guided: Any = Labelled(family) if roles.labels else family
    search = search if search and np.size(counts or []) != 1 else StateSearch
    make = partial(partial(CovariateHmm, roles.design) if roles.design else search.Model, priors=priors)
    if counts is not None and len(counts) == 1:
        hmm = _fit(make(guided, counts[0], len(series), start, fixed), series, tol, settings)
    elif start or fixed:
        raise InputError("--start and --fix need a single number of states: give -k N")
    else:
        hmm = search(guided, series, make, tol, settings).run(counts, len(series))
    hmm = replace(hmm, family=family.grouped(hmm.k), roles=roles) if roles else hmm
    return FittedCovariateHmm(**vars(hmm)).checked_on(series.at_hand) if roles.design else hmm


class StateSearch(Search):
    """Each number of states gets a small race, and the best of them the usual one as well."""

    Model: type[HmmModel] = HmmModel

    def __init__(
        self, family: Family, series: Series, make: Callable[..., HmmModel], tol: float | None, settings: Settings
    ) -> None:
        super().__init__({Variant(family.name, family.options().get("covariance")): family})
        self.series, self.make, self.tol, self.settings = series, make, tol, settings

    def survey(self, k: int, variants: list[Variant]) -> None:
        self._try((k, variants[0]), self.settings.n_init or SURVEY_STARTS)

    def race(self, key: Key) -> None:
        self._try(key, self.settings.n_init)

    def _try(self, key: Key, n_init: int | None) -> None:
        rough = replace(self.settings, max_iter=min(self.settings.max_iter, SURVEY_UPDATES), n_init=n_init)
        self.record(key, _fit(self._model(key), self.series, max(self.tol or 0, RACE_TOL_PER_ROW), rough))

    def finish(self, key: Key) -> FittedHmm:
        model, rough = self._model(key), self.fits[key].fit
        fit = _fit(model, self.series, self.tol, self.settings, rough.params).fit
        assert fit is not None
        trace, objectives = np.append(rough.trace, fit.trace[1:]), np.append(rough.objectives, fit.objectives[1:])
        whole = replace(fit, trace=trace, objectives=objectives, starts=rough.starts)
        return FittedHmm.of(model, replace(whole, params=model.arrange(fit.params)))

    def _model(self, key: Key) -> HmmModel:
        return self.make(self.families[key[1]], key[0], len(self.series))


def check_states(k: Any) -> None:
    check_count(k, "state", MOST_STATES)


def _bind(family: Family, k: int, series: Series, fixed: frozenset[str]) -> tuple[Family, Series]:
    if not len(series) or not series.values.size:
        raise BadData(f"there is nothing to fit: the data have {len(series)} rows")
    if len(series) < k:
        raise BadData(f"there are fewer rows ({len(series)}) than states ({k})")
    values, weights = series.survey or (series.values, series.tally())
    with series.placed():
        bound = family.bind(values, weights, fixed - {*CHAIN_NAMES, LOG_ODDS})
        if bound.discrete:
            bound.check(series.values)
    return bound, series.coded() if bound.discrete else series


def _fit(model: HmmModel, series: Series, tol: float | None, settings: Settings, start: Any = None) -> FittedHmm:
    data = model.encode(series)
    return FittedHmm.of(model, fit_model(model, data, len(series), tol, settings, start))


def restore_params(family: Family, k: int, values: Mapping[str, Any]) -> HmmParams:
    """The inverse of `FittedHmm.by_name`."""
    check_states(k)
    start = read_probabilities("start", values["start"], (k,))
    return HmmParams(start, read_probabilities("transitions", values["transitions"], (k, k)), family.restore(values, k))

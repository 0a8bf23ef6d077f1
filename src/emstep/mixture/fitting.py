"""Fit one mixture to a dataset."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from emstep.data.dataset import Dataset, Encoded
from emstep.engine import Settings
from emstep.engine.climb import FAILURES
from emstep.engine.values import Array
from emstep.families import Family
from emstep.families.given import name_set, set_apart
from emstep.latent.fitting import DEFAULT_SETTINGS, fit_model
from emstep.latent.logit import LOG_ODDS
from emstep.latent.roles import NO_ROLES, Roles
from emstep.latent.subsample import race_size
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.guided import mixture_model
from emstep.mixture.model import MixtureModel
from emstep.mixture.noise import Noise
from emstep.mixture.rare import with_rare_group
from emstep.mixture.rows import usable_rows


def fit_mixture(
    family: Family,
    k: int,
    values: Array | Dataset,
    weights: Array | None = None,
    *,
    start: Mapping[str, Any] | None = None,
    fixed: Iterable[str] = (),
    start_kind: str = "mixed",
    roles: Roles = NO_ROLES,
    noise: Noise | None = None,
    tol: float | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> FittedMixture:
    """k components of `family`, fitted to a dataset or to (n, d) `values` and their `weights`.

    `start` has any of the parameters by name, and `fixed` names those to hold. `tol` is per row, or None for
    `default_tol`, and takes the place of `settings.tol`. The dataset has the arrays that `roles` call for.
    """
    fixed = name_set(fixed)
    data = usable_rows(family, Dataset.of(values, weights), k)
    family = set_apart(family, ["weights"], data.response.shape[1])
    family = family.bind(data.response, data.weights, fixed - {"weights", LOG_ODDS})
    model = mixture_model(family, k, data.total_weight, start, fixed, start_kind, roles=roles, noise=noise)
    rows = model.encode(data)
    fitted = fit_rows(model, rows, tol, settings)
    was_sampled = race_size(len(data), k, model.n_parameters) < len(data) and not (
        settings.n_init == 1 or model.is_located
    )
    is_free = roles == NO_ROLES and not (noise or fixed or family.discrete or settings.callback)
    return _with_rare_groups(fitted, model, rows, tol, settings) if k > 1 and was_sampled and is_free else fitted


def _with_rare_groups(
    fitted: FittedMixture, model: MixtureModel, rows: Encoded, tol: float | None, settings: Settings
) -> FittedMixture:
    """The race saw only a sample, so groups that are too rare for one get their chance here."""
    rng = np.random.default_rng(settings.seed)
    with suppress(*FAILURES):
        while fitted.fit and (start := with_rare_group(fitted, model, rows, rng)):
            fit = fit_model(model, rows, len(rows.data), tol, settings, start)
            if fit.collapsed or fit.objective <= fitted.fit.objective + model.race_tol(rows) / 100:
                break
            fitted = FittedMixture.of(model, replace(fit, params=model.arrange(fit.params), starts=fitted.fit.starts))
    return fitted


def fit_rows(model: MixtureModel, rows: Encoded, tol: float | None, settings: Settings) -> FittedMixture:
    return FittedMixture.of(model, fit_model(model, rows, len(rows.data), tol, settings)).checked_on(rows.data)

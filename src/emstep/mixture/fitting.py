"""Fit one mixture to a table."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from emstep.data.dataset import Rows, Table, usable_rows
from emstep.data.streaming import as_table
from emstep.engine import Fit, Settings, solve
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family
from emstep.families.given import name_set, read_given, set_apart
from emstep.mixture.fitted import NOT_IDENTIFIED, FittedMixture
from emstep.mixture.model import MixtureModel, MixtureParams

MOST_PARAMETERS = 50_000_000
DEFAULT_SETTINGS = Settings()


def fit_mixture(
    family: Family,
    k: int,
    values: Array | Table,
    weights: Array | None = None,
    *,
    start: Mapping[str, Any] | None = None,
    fixed: Iterable[str] = (),
    start_kind: str = "mixed",
    tol: float | None = None,
    settings: Settings = DEFAULT_SETTINGS,
) -> FittedMixture:
    """`start` has any of the parameters by name, and `fixed` names those to hold.

    `tol` is per row, or None for `default_tol`, and takes the place of `settings.tol`.
    """
    fixed = name_set(fixed)
    table = usable_rows(family, as_table(family, values, weights, k), k)
    family = set_apart(family, ["weights"], table.values.shape[1]).bind(
        table.values, table.weights, fixed - {"weights"}
    )
    given = read_given(family, k, {"weights": (k,)}, start or {}, fixed)
    rows = Rows.of(table, family, k)
    model = MixtureModel(family, k, rows.total_weight, given, "weights" in fixed, start_kind)
    return fit_rows(model, rows, tol, settings)


def fit_rows(model: MixtureModel, rows: Rows, tol: float | None, settings: Settings) -> FittedMixture:
    if model.n_parameters > MOST_PARAMETERS:
        raise InputError(f"{model.n_parameters:,} parameters are over the limit of {MOST_PARAMETERS:,}; try diag")
    tol = default_tol(len(rows)) if tol is None else tol * model.n_rows
    in_total = replace(settings, tol=tol, race_tol=model.race_tol(rows))
    return describe_fit(model, solve(model, rows, in_total, model.given_start()))


def default_tol(n_distinct_rows: int) -> float:
    """In total. Small tables converge to many digits at no cost; 0.01 is a seventh of one standard error."""
    return min(max(1e-12 * n_distinct_rows**2, 1e-9), 0.01)


def describe_fit(model: MixtureModel, fit: Fit) -> FittedMixture:
    notes = []
    if fit.collapsed:
        notes.append(f"Degenerate fit: {fit.collapsed}. Try fewer components or a simpler covariance form.")
    if model.n_parameters > model.family.n_distinguishable():
        notes.append(_what_is_identified(model, fit.params))
    fixed = model.family.fixed | ({"weights"} if model.hold_weights else set())
    return FittedMixture(
        model.family, fit.params, fit.log_likelihood, fit.converged, model.n_rows, fixed, fit, tuple(notes)
    )


def _what_is_identified(model: MixtureModel, params: MixtureParams) -> str:
    known = model.family.what_is_identified(params.weights, params.components)
    return (
        f"{NOT_IDENTIFIED}: the model has {model.n_parameters} free parameters, but such data determine at most "
        f"{model.family.n_distinguishable():.0f}, so other values fit equally well. What is identified is {known}."
    )

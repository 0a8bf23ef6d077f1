"""The limits and tolerances with which a mixture or a hidden Markov model is fitted."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

from emstep.engine import Fit, Settings, solve
from emstep.errors import InputError
from emstep.latent.model import LatentModel

MOST_PARAMETERS = 50_000_000  # acceleration keeps a dozen copies, at 400 MB each
DEFAULT_SETTINGS = Settings()


class TooManyParameters(InputError):
    """A model is over the limit of size."""


def check_count(k: Any, noun: str, most: int) -> None:
    if not isinstance(k, Integral) or not 1 <= int(k) <= most:
        raise InputError(f"the number of {noun}s must be a whole number from 1 to {most}, not {k!r}")


def read_counts(given: Any, noun: str, most: int) -> list[int] | None:
    """One number of components or several, as a sorted list. None stays None."""
    if given is None:
        return None
    counts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not counts:
        raise InputError("give at least one number to choose from")
    for k in counts:
        check_count(k, noun, most)
    return sorted(set(map(int, counts)))


def default_tol(n_distinct_rows: int) -> float:
    """In total. Small tables converge to many digits at no cost; 0.01 is a seventh of one standard error."""
    return min(max(1e-12 * n_distinct_rows**2, 1e-9), 0.01)


def fit_model(
    model: LatentModel, data: Any, n_distinct_rows: int, tol: float | None, settings: Settings, start: Any = None
) -> Fit:
    """Climb from `start`, from the model's given values if they are complete, or else from the best of a race.

    `tol` is per row, or None for `default_tol`, and takes the place of `settings.tol`.
    """
    if model.n_parameters > MOST_PARAMETERS:
        raise TooManyParameters(
            f"{model.n_parameters:,} parameters are over the limit of {MOST_PARAMETERS:,}; "
            f"try fewer {model.noun}s or a simpler {model.simpler}"
        )
    tol = default_tol(n_distinct_rows) if tol is None else tol * model.n_rows
    return solve(model, data, replace(settings, tol=tol, race_tol=model.race_tol(data)), start or model.given_start())

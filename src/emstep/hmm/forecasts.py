"""Forecasts and pseudo-residuals (Zucchini, MacDonald & Langrock 2016, chapters 5 and 6)."""

from typing import Any

import numpy as np

from emstep.data.variables import Variables
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.series import Series
from emstep.hmm.varying import first_rows

TAILS = np.array([0.025, 0.975])
DRAWN_CELLS = 2_000_000  # for the intervals, which this many place to about a hundredth of a standard deviation
N_GRID = 2000  # values at which each state's distribution function is kept
N_PATHS = 20_000  # of an autoregression, for each sequence
MOST_FORECAST_ROWS = 100_000  # sequences x steps
SLAB = 1 << 14  # rows whose distribution functions are held at once
SMALLEST_TAIL = 1e-15  # that 1 minus a probability can show, so residuals lie within 7.9 of zero


def pseudo_residuals(hmm: FittedHmm, series: Series, n_jobs: int | None = None) -> Array:
    """(n, columns): each cell's normal quantile in its forecast from the rows before. A count takes its step's middle.

    They are independent standard normals if the model is right. NaN stands for a missing or unordered cell.
    """
    from scipy.special import ndtri

    before = np.roll(hmm.probabilities(series, n_jobs, filtered=True)[1], 1, axis=0)
    predicted = hmm.one_step_on(before, series)
    predicted[first_rows(series.offsets, hmm.family.lags)] = hmm.params.start
    shares = np.empty((len(series), series.values.shape[1]))
    for first in range(0, len(series), SLAB):
        below, upto = hmm.family.cumulative(hmm.params.emissions, series.rows(first, first + SLAB))
        shares[first : first + SLAB] = np.einsum("tk,tkj->tj", predicted[first : first + SLAB], (below + upto) / 2)
    return ndtri(shares.clip(SMALLEST_TAIL, 1 - SMALLEST_TAIL))


def forecast(
    hmm: FittedHmm, variables: Variables, series: Series, n_steps: int, n_jobs: int | None = None
) -> tuple[Array, dict[str, Any]]:
    """For `n_steps` after the end of each sequence in turn: the states' probabilities, and columns of a table.

    Those are each measurement's mean and 95% interval, and the probability of each label.
    """
    if hmm.roles.design:
        raise InputError("a forecast would need future covariates; add rows that have only those, and decode them")
    most_steps = MOST_FORECAST_ROWS // (len(series.offsets) - 1)
    if not isinstance(n_steps, (int, np.integer)) or not 1 <= n_steps <= most_steps:
        raise InputError(f"a forecast has from 1 whole step up to {MOST_FORECAST_ROWS:,} rows over all sequences")
    if np.diff(series.offsets).min() <= hmm.family.lags:
        raise InputError("a sequence is too short to forecast from")
    for part, own, _ in hmm.family.parts():
        if any(variables.columns[j] not in variables.lags for j in own[len(own) - part.n_predictors :]):
            raise InputError("a forecast would need future predictors; add rows that have only those, and decode them")
    lasts, rng = series.offsets[1:] - 1, np.random.default_rng(0)
    states = [hmm.probabilities(series, n_jobs, filtered=True)[1][lasts]]
    for _ in range(n_steps):
        states.append(states[-1] @ hmm.params.transitions)
    ahead = np.stack(states[1:], axis=1).reshape(-1, hmm.k)
    if not variables.lags:
        return ahead, _mixed(hmm, variables, ahead, rng)
    each = zip(states[0], lasts, strict=True)
    rows = [row for now, last in each for row in _simulated(hmm, variables, now, series.values[last], n_steps, rng)]
    return ahead, {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _mixed(hmm: FittedHmm, variables: Variables, ahead: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Each step's distribution is the mixture of the states' own."""
    k, d = hmm.k, len(variables.columns)
    columns: dict[str, Array] = {}
    components = np.arange(k).repeat(max(N_GRID, DRAWN_CELLS // (k * d)))
    draws = hmm.family.sample(hmm.params.emissions, components, rng).reshape(k, -1, d)
    for own in hmm.family.marginals(hmm.params.emissions, variables.columns):
        name, values = variables.columns[own.position], np.sort(draws[:, :, own.position])
        if name in variables.labels:
            continue
        grid = np.unique(values[:, :: max(1, values.shape[1] // N_GRID)])
        below = np.array([state.searchsorted(grid, "right") for state in values]) / values.shape[1]
        means, opposites = ahead @ own.means, np.zeros(len(ahead))
        if own.circular:  # the interval lies around the mean direction, so shares are counted from its opposite
            means = np.angle(ahead @ np.exp(1j * values).mean(1))
            cuts = grid.searchsorted((means + np.pi - grid[0]) % (2 * np.pi) + grid[0]).clip(max=len(grid) - 1)
            opposites = (ahead * below[:, cuts].T).sum(1)
        ends = [(row @ below).searchsorted((TAILS + shift) % 1) for row, shift in zip(ahead, opposites, strict=True)]
        low, high = grid.take(ends, mode="clip").T
        columns |= {f"{name}_mean": means, f"{name}_low": low, f"{name}_high": high}
    for part, positions, params in hmm.family.parts(hmm.params.emissions):
        for place, name in enumerate(variables.columns[j] for j in positions):
            if labels := variables.labels.get(name):
                chances = ahead @ part.column_density(params, place, np.arange(len(labels), dtype=float))
                columns |= {f"{name}={label}": own for label, own in zip(labels, chances.T, strict=True)}
    return columns


def _simulated(
    hmm: FittedHmm, variables: Variables, now: Array, last: Array, n_steps: int, rng: np.random.Generator
) -> list[dict[str, float]]:
    """An autoregression's steps, from paths that go on from the `last` row and its states' probabilities."""
    rows, states = np.tile(last, (N_PATHS, 1)), rng.choice(hmm.k, N_PATHS, p=now / now.sum())
    steps: list[dict[str, float]] = []
    places = {lag: variables.columns.index(name) for name, lag in variables.lags.items()}
    earlier = [places.get((name, lag - 1), variables.columns.index(name)) for name, lag in places]
    thresholds = hmm.params.transitions.cumsum(1)[:, :-1]
    for _ in range(n_steps):
        rows[:, list(places.values())] = rows[:, earlier]
        states = (thresholds[states] <= rng.random((N_PATHS, 1))).sum(1)
        for part, own, params in hmm.family.parts(hmm.params.emissions):
            width, components, inner = len(own) - part.n_predictors, states, part
            if part.n_predictors:
                regression: Any = part
                params, inner = regression.at_rows(params, rows[:, own[width:]]), regression.family
                components = states * N_PATHS + np.arange(N_PATHS)
            rows[:, own[:width]] = inner.sample(params, components, rng)
        steps.append({})
        for name, values in zip(variables.columns[: -len(places)], rows.T, strict=False):
            if name in variables.labels:
                steps[-1] |= {f"{name}={label}": np.mean(values == i) for i, label in enumerate(variables.labels[name])}
            else:
                low, high = np.quantile(values, TAILS, method="inverted_cdf")
                steps[-1] |= {f"{name}_mean": values.mean(), f"{name}_low": low, f"{name}_high": high}
    return steps

"""The margin of a censored column. Ranks say nothing of the shape beyond a limit, so it takes a parametric one."""

from math import log, pi

import numpy as np

from emstep.imputation.copula.margins import Number, Z, step_of
from emstep.kernels import Array

POWERS = (0.0, 0.5, 1.0)  # Box & Cox's; 0 is the logarithm. A finer choice is mostly noise
MOST_STEPS, TOL = 300, 1e-5  # of the mean, in standard deviations; EM is slow when most cells are censored
STEPS_BELOW = 10  # a column with decimals gets more of them until this many values lie below its lowest limit


def censored_margin(cells: Array, limits: Array) -> Number:
    """`cells` are numbers, -inf and +inf. The column is taken to be normal after the likeliest of the `POWERS`."""
    exact, sides = cells[np.isfinite(cells)], np.sign(cells[np.isinf(cells)])
    limits = limits[np.isinf(cells)]
    values = np.unique(np.concatenate([exact, limits]))
    signed = values[0] < 0 or (limits[sides < 0] <= 0).any()
    powers = POWERS[2:] if signed else POWERS[int(values[0] == 0) :]
    _, power, mean, sd = max(_fit(power, exact, limits, sides) for power in powers)
    ends = (_transformed(values[[0, -1]], power) - mean) / sd
    scores = np.linspace(min(Z[0], ends[0] - 1), max(Z[-1], ends[1] + 1), 161)
    if power and not signed:
        scores = np.append(-mean / sd, scores[mean + sd * scores > 0.01 * sd])
    knots = np.exp(mean + sd * scores) if power == 0 else mean + sd * scores
    knots = knots if signed else knots.clip(0) ** (1 / (power or 1))
    step, decimals = step_of(values)
    while decimals and not signed and (limits[sides < 0] < STEPS_BELOW * step).any():
        step, decimals = step / 10, decimals + 1
    low, high = float(values[0]), float(values[-1])
    if (sides < 0).any():
        lowest = knots[0] if signed else step / 2 if decimals else 0.0
        low = round(low - step * np.floor((low - lowest) / step), decimals) if step else float(knots[0])
    high = float(knots[-1]) if (sides > 0).any() else high
    return Number(knots, scores, np.zeros(len(knots)), float(exact.mean()), 0.0, low, high, step, decimals, False)


def _transformed(values: Array, power: float) -> Array:
    return np.log(values) if power == 0 else values**power


def _fit(power: float, exact: Array, limits: Array, sides: Array) -> tuple[float, float, float, float]:
    """The log-likelihood, the power, and the mean and sd after it, by EM (Dempster, Laird & Rubin 1977)."""
    from scipy.special import log_ndtr

    (limits, sides), counts = np.unique([limits, sides], axis=1, return_counts=True)
    y, limits, n = _transformed(exact, power), _transformed(limits, power), len(exact) + counts.sum()
    centre, scatter = y.mean(), y.var() * len(y)
    mean, sd = centre, np.append(y, limits).std() or 1.0
    least = 0.01 * sd
    for _ in range(MOST_STEPS):
        t = sides * (mean - limits) / sd
        ratio = np.exp(-0.5 * (t * t + log(2 * pi)) - log_ndtr(t))
        means, variances = mean + sides * sd * ratio, sd**2 * (1 - ratio * (ratio + t))
        old, mean = mean, (len(y) * centre + counts @ means) / n
        squares = scatter + len(y) * (centre - mean) ** 2
        sd = max(least, np.sqrt((squares + counts @ (variances + (means - mean) ** 2)) / n))
        if abs(mean - old) < TOL * sd:
            break
    stretch = 0.0 if power == 1 else (log(power or 1) + (power - 1) * np.log(exact[exact > 0])).sum()
    density = stretch - 0.5 * squares / sd**2 - len(y) * log(sd)
    return density + counts @ log_ndtr(sides * (mean - limits) / sd), power, mean, sd

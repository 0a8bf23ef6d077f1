"""Groups too rare for the sample on which a large table's starts were raced."""

from collections.abc import Callable
from dataclasses import replace
from math import log

import numpy as np

from emstep.data.dataset import Dataset, Encoded
from emstep.data.scratch import row_slices
from emstep.engine.problem import Problem
from emstep.engine.values import Array, apart, join, map_leaves
from emstep.engine.workers import Workers
from emstep.latent.starts import Starter
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model import MixtureModel, MixtureParams
from emstep.mixture.rows import typical_rows

WORST_ROWS = 1000  # those that a fit explains worst; a larger group than this shows in the sample anyway
N_SEEDS = 12  # places among them where a component is tried
FEWEST_ROWS = 8  # fewer rows together are slips, not a group
LEAST_GAIN = 3.0  # in log density for each of its rows; less is a heavier tail than the model's, not a group
N_STEPS = 5  # of EM on the new component alone; its rows are far from the others, so it settles at once
SLICE_CELLS = 1 << 17  # scored at a time; more take memory, and fewer take Python
MOST_GROUPS = 8


def rare_groups(
    mixture: FittedMixture,
    data: Dataset,
    rng: np.random.Generator,
    accept: Callable[[FittedMixture], bool] = lambda _: True,
    most: int = MOST_GROUPS,
) -> FittedMixture:
    """`mixture` with a component added, last, for each group of rows that it explains badly and `accept` allows."""
    if (n_worst := min(WORST_ROWS, len(data) // 20)) < FEWEST_ROWS:
        return mixture
    rows = data.take(_worst_rows(mixture, data, n_worst))
    for _ in range(most):
        widened = next(filter(accept, _widenings(mixture, rows, data.total_weight, rng)), None)
        if widened is None:
            break
        mixture = widened
    return mixture


def _worst_rows(mixture: FittedMixture, data: Dataset, n: int) -> Array:
    worst, lowest = np.zeros(0, int), np.zeros(0)
    for rows in row_slices(data.response, SLICE_CELLS):
        densities = mixture.log_densities(np.asarray(data.response[rows]), n_jobs=1)
        is_worse = densities < (lowest.max() if len(lowest) == n else np.inf)
        own = np.flatnonzero(is_worse if data.weights is None else is_worse & (data.weights[rows] > 0))
        worst, lowest = np.append(worst, rows.start + own), np.append(lowest, densities[own])
        kept = np.argsort(lowest, stable=True)[:n]
        worst, lowest = worst[kept], lowest[kept]
    return worst


def with_rare_group(
    fitted: FittedMixture, model: MixtureModel, rows: Encoded, rng: np.random.Generator
) -> MixtureParams | None:
    """A start in which a rare group, if there is one, takes the place of the component that is least missed."""
    data = rows.data.elsewhere.mapped if rows.data.elsewhere else rows.data
    if data is None or (widened := rare_groups(fitted, data, rng, most=1)).k == fitted.k:
        return None
    sample = typical_rows(data, WORST_ROWS, rng)
    kept = 1 - fitted.probabilities(sample, n_jobs=1)
    spare = int((np.log(kept + 1e-300).mean(0) - np.log(1 - fitted.params.weights + 1e-300)).argmax())
    weights, components = map_leaves(lambda leaf: np.delete(leaf, spare, 0), widened.params)
    start = MixtureParams(weights / weights.sum(), components)
    with Workers(1) as workers:  # one step makes the newcomer obey any constraint among the components
        return model.maximize(start, Problem(model, rows, workers).evaluate(start).stats)


def _widenings(mixture: FittedMixture, rows: Dataset, n_rows: float, rng: np.random.Generator) -> list[FittedMixture]:
    """The mixture with one more component among `rows`, in each way that pays for itself by BIC, best first."""
    values = np.asarray(rows.response, float)
    starter = Starter(mixture.family, values, rows.weights, 1, rng)
    known, points = mixture.log_densities(values, n_jobs=1)[:, None], mixture.family.embed(values)
    # Seeds thin out from the very worst row, since a rare group may lie behind a few slips.
    seeds = np.argsort(known[:, 0], stable=True)[np.unique(np.geomspace(1, len(values), N_SEEDS).astype(int)) - 1]
    distances = np.stack([((points - points[seed]) ** 2).sum(1) for seed in seeds], axis=1)
    shares = (distances.argsort(0).argsort(0) < max(FEWEST_ROWS, values.shape[1] + 2)).astype(float)
    with np.errstate(all="ignore"):
        for _ in range(N_STEPS):
            components = join([own for _, own in starter.from_many(list(shares.T[:, :, None]))])
            weights = starter.weights @ shares / n_rows
            odds = np.log(weights) + _log_densities(starter, components, len(seeds), values) - known
            shares = np.nan_to_num(1 / (1 + np.exp(-odds)))
        sizes = starter.weights @ shares
        gains = np.nan_to_num(starter.weights @ np.logaddexp(0, odds) - sizes, nan=-np.inf)
    cost = log(n_rows) * (mixture.family.n_parameters(2) - mixture.family.n_parameters(1) + 1) / 2
    paying = np.flatnonzero((sizes >= FEWEST_ROWS - 0.5) & (gains > cost) & (gains > LEAST_GAIN * sizes))
    each = apart(components, len(seeds))
    return [_widened(mixture, sizes[j] / n_rows, each[j]) for j in paying[np.argsort(-gains[paying], stable=True)]]


def _log_densities(starter: Starter, components: object, n: int, values: Array) -> Array:
    family = starter.family
    each = [components] if family.batched else apart(components, n)
    return np.hstack([family.log_density(own, values) for own in each])


def _widened(mixture: FittedMixture, weight: float, component: object) -> FittedMixture:
    weights, components = np.append(mixture.params.weights * (1 - weight), weight), mixture.params.components
    family = mixture.family.grouped(mixture.k + 1)
    return replace(mixture, family=family, params=MixtureParams(weights, join([components, component])))

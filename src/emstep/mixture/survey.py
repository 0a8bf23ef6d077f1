"""Short climbs of many candidate mixtures at once, each started from the fits of its neighbours."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emstep.data.dataset import Encoded
from emstep.engine import Fit, Settings
from emstep.engine.climb import Climbs
from emstep.engine.problem import Problem
from emstep.engine.values import Array, apart
from emstep.engine.workers import Workers
from emstep.latent.starts import Starter
from emstep.mixture.forms_batch import FormParams, FormsBatch
from emstep.mixture.model import MixtureModel

SHORT = Settings(max_iter=60)
FIRST_LOOK = 3  # E-steps after which each candidate goes on from its best start alone
ROUND = 4  # E-steps between looks at whether a climb has slowed; fewer cost more Python, and more overshoot

Tolerance = Callable[[Array, Array], Array]
"""From candidates' positions and log-likelihoods to the gain in two updates below which each may stop."""


@np.errstate(all="ignore")  # a failed climb is NaN
def short_climbs(
    model: MixtureModel,
    codes: Sequence[Any],
    starter: Starter,
    seeds: Array,
    sample: Encoded,
    tolerance: Tolerance,
    workers: Workers,
) -> list[Fit | Exception]:
    """For `model` under each covariance code, its best sound climb, if it has one.

    `seeds` are (groups, codes x starts x k, 8) tiles of memberships of the sample's rows.
    """
    batch, n_each = FormsBatch(model, codes), seeds.shape[1] // (len(codes) * model.k)
    forms = np.arange(len(codes)).repeat(n_each)
    starts = _starts(batch, forms.astype(float), starter, seeds)
    climbs = Climbs(Problem(batch, sample, workers), starts, SHORT)
    least = float(tolerance(forms[:1], np.array([np.inf]))[0])
    climbs.advance(least, FIRST_LOOK)
    while True:
        # Each candidate's highest climb that is still sound goes on, until it slows; if it collapses, the next does.
        flawed = np.array([flaw is not None for flaw in climbs.collapsed()])
        heights = climbs.objectives.reshape(-1, n_each)
        chosen = np.lexsort((-heights, flawed.reshape(-1, n_each)))[:, 0] + n_each * np.arange(len(codes))
        n_iter, n_expect = climbs.state["n_iter"][chosen], climbs.state["n_expect"][chosen]
        now, before = climbs.traces[chosen, n_iter], climbs.traces[chosen, np.maximum(n_iter - 2, 0)]
        going = ~(flawed | climbs.finished(least))[chosen] & (now - before >= tolerance(forms[chosen], now))
        if not going.any():
            return _fits(climbs, chosen)
        climbs.advance(least, n_expect[going].max() + ROUND, chosen[going])


def _starts(batch: FormsBatch, forms: Array, starter: Starter, seeds: Array) -> list[FormParams]:
    model = batch.model
    if model.family.batched:
        starts = starter.from_tiles(seeds, batch.under(forms).family)
    else:
        each = zip(np.split(seeds, len(forms), axis=1), forms[:, None], strict=True)
        starts = [starter.from_tiles(own.copy(), batch.under(form).family)[0] for own, form in each]
    return [FormParams(form, model.with_given(start)) for form, start in zip(forms[:, None], starts, strict=True)]


def _fits(climbs: Climbs, rows: Array) -> list[Fit | Exception]:
    fits: dict[int, Any] = dict(climbs.errors)
    if standing := [row for row in rows.tolist() if row not in fits]:
        each = apart(climbs.gather(np.array(standing)).params.mixture, len(standing))
        totals = climbs.state[["log_likelihood", "objective", "n_iter", "n_expect"]][standing].tolist()
        for row, params, flaw, own in zip(standing, each, climbs.collapsed(standing), totals, strict=True):
            log_likelihood, objective, n_iter, n_expect = own
            trace = climbs.traces[row, : n_iter + 1].copy()
            fits[row] = Fit(params, log_likelihood, objective, False, trace, n_expect, collapsed=flaw)
    return [fits[row] for row in rows.tolist()]

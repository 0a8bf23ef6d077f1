"""How many groups there are: whether the rows split at all, and if so into how many that stand apart."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf, log, log2
from typing import NamedTuple

import numpy as np

from emstep.engine.climb import FAILURES
from emstep.engine.values import Array
from emstep.families import Gaussian
from emstep.families.spacing import rounding_steps
from emstep.latent.fitted import Candidate
from emstep.mixture.choice.ensemble import Ensemble, Grouping

PER_PARAMETER = 3.0  # AIC3 (Bozdogan 1994); BIC's log n misses groups in wide tables, and AIC's 2 invents them
LEAST_SEPARATION = 2.5  # sd; two equal normals nearer than about this have no dip between them
GAIN_WITHOUT_A_DIP = 0.06  # per row: what two overlapping groups must gain, more than a lopsided single one does
PATIENCE = 3  # counts past the best that are tried; more find a second peak now and then, and cost the most
PER_DOUBLING = 0.35  # per row, for twice as many groups; clear groups gain many times this, and flaws in shape less
USUAL_MOST = 9  # more groups than this are found only if they all stand well apart
MOST_UNASKED = 60
WELL_APART = 4.5  # sd, at which 1 row in 100 is in doubt; halves of one group lie nearer than this, even if it is flat
ROWS_PER_GROUP = 4  # on average, at least

OVERLAPPING = "two of its groups have no dip between them"
NOT_SPLIT = "no better than one group"
SPLIT = "more than one group fits better"


class Trial(NamedTuple):
    """What was found with one number of groups. Costs are on the scale of -2 log-likelihood, so lower is better."""

    free: Grouping
    shared: Grouping
    free_cost: float
    """By AIC3."""
    score: float
    """The mean of the two fits' costs with their entropies, which count against overlap as in ICL."""
    separation: float

    @property
    def k(self) -> int:
        return self.free.mixture.k


def trial(ensemble: Ensemble, agreed: Array) -> Trial:
    """From (n, k) memberships."""
    fits = [ensemble.climb(ensemble.drawn(own, agreed), [agreed]) for own in (ensemble.free, ensemble.straight) if own]
    free = min(fits, key=lambda fit: (not fit.mixture.usable, fit.mixture.bic))
    shared = ensemble.climb(ensemble.shared, [agreed])
    # The prior holds a small group's covariance near the typical one, so only a share of its parameters are free.
    rows, d = free.memberships.sum(0), len(ensemble.measured)
    unshared = max(free.mixture.n_parameters - shared.mixture.n_parameters, 0)
    n_effective = free.mixture.n_parameters - unshared * np.mean((d + 2) / (rows + d + 2))
    free_cost = PER_PARAMETER * n_effective - 2 * free.mixture.log_likelihood
    shared_cost = shared.cost(PER_PARAMETER)
    score = (free_cost + shared_cost) / 2 + _entropy(free) + _entropy(shared)
    score += PER_DOUBLING * len(agreed) * log2(agreed.shape[1])
    return Trial(free, shared, free_cost, score, float(ensemble.separations(free.mixture).min()))


def _entropy(grouping: Grouping) -> float:
    return -float((grouping.memberships * np.log(grouping.memberships + 1e-300)).sum())


def count_groups(
    ensemble: Ensemble, counts: Sequence[int] | None, show: Callable[[str], None]
) -> tuple[Trial, list[Candidate]]:
    """The best trial among `counts`, or among as many as it takes, and a candidate for each that was tried."""
    n_rows, trials, failures = len(ensemble.data), dict[int, Trial](), {}
    for k in counts or range(1, min(USUAL_MOST, max(n_rows // ROWS_PER_GROUP, 1)) + 1):
        if k > n_rows and trials:
            break
        show(f"trying k = {k}")
        try:
            trials[k] = trial(ensemble, ensemble.agreed(k))
        except FAILURES as error:
            failures[k] = error
        split = [own for own in trials.values() if own.k > 1 and own.free.mixture.usable]
        if not counts and k >= PATIENCE + (min(split, key=lambda own: own.score).k if split else 1):
            break
    if not counts:
        with suppress(*FAILURES):
            trials |= {
                own.k: own for own in _many_groups(ensemble) if own.k not in trials or own.score < trials[own.k].score
            }
    if not trials:
        raise next(iter(failures.values()))
    flaws = _flaws(ensemble, trials)
    best = min(trials.values(), key=lambda own: (flaws[own.k] is not None, not own.free.mixture.usable, own.score))
    candidates = [_candidate(own, flaws[k]) for k, own in trials.items()]
    candidates += [Candidate(k, None, np.nan, 0, inf, None, False, failure=str(why)) for k, why in failures.items()]
    return best, sorted(candidates, key=lambda candidate: candidate.k)


def _many_groups(ensemble: Ensemble) -> list[Trial]:
    """The groups that stand well apart, however many: cut the rows finely, and join the pieces that touch."""
    n_pieces = min(MOST_UNASKED, len(ensemble.data) // (2 * ROWS_PER_GROUP))
    if n_pieces <= PATIENCE + 1:
        return []
    groups, n_before = ensemble.partitions(n_pieces, 1)[0], 0
    while groups.shape[1] != n_before:  # joined pieces are wider, and may then touch others
        n_before, pieces = groups.shape[1], ensemble.climb(ensemble.even, [groups])
        # Only nearest neighbours join, or the tails of two groups would chain them together.
        distances, labels = ensemble.separations(pieces.mixture), np.arange(n_before)
        nearest = distances.argmin(1)
        is_joined = (nearest[nearest] == labels) & (distances.min(1) < WELL_APART)
        targets = np.where(is_joined, np.minimum(labels, nearest), labels)
        if not is_joined.any():  # what is left of a group's tail lies a little further out
            sizes = pieces.memberships.sum(0)
            targets = np.where((sizes < np.median(sizes) / 3) & (distances.min(1) < 2 * WELL_APART), nearest, labels)
        joined = targets[pieces.labels]
        groups = joined[:, None] == np.unique(joined)
        if not 1 < groups.shape[1] < n_pieces:  # pieces that touch none only show that there are too few rows
            return []
    found = trial(ensemble, groups)
    return [found] if found.separation >= WELL_APART else []


def _flaws(ensemble: Ensemble, trials: dict[int, Trial]) -> dict[int, str | None]:
    """Why each count cannot be chosen, if there is a reason."""
    fewest = min((k for k in trials if k > 1), default=0)
    flaws: dict[int, str | None] = {k: next(iter(own.free.mixture.notes), None) for k, own in trials.items()}
    flaws |= {k: OVERLAPPING for k, own in trials.items() if k > fewest > 0 and own.separation < LEAST_SEPARATION}
    if 1 not in trials or len(trials) == 1:
        return flaws
    if _splits(ensemble, trials[1], [own for k, own in trials.items() if k > 1 and not flaws[k]]):
        return flaws | {1: SPLIT}
    return {k: (flaw or NOT_SPLIT) if k > 1 else None for k, flaw in flaws.items()}


def _one_group(ensemble: Ensemble, single: Trial) -> tuple[float, float]:
    """The least AIC3 and BIC of a single group: robust, normal, or spread evenly over a box."""
    fits = [single.free.mixture]
    values, everyone = ensemble.data.response[:, ensemble.measured], single.free.memberships
    for form in ("diag", "EII") if ensemble.is_wide else ("full", "diag", "EII"):
        with suppress(*FAILURES):
            normal = Gaussian(form)
            normal.min_variance = ensemble.straight_floors  # ties must help it no more than they help the groups
            fits.append(ensemble.climb(normal.bind(values), [everyone]).mixture)
    scores = [(fit.log_likelihood, fit.n_parameters) for fit in fits]
    if values.shape == ensemble.data.response.shape:
        widths = np.nanmax(values, 0) - np.nanmin(values, 0) + rounding_steps(values)
        if widths.all():
            scores.append((-float(np.isfinite(values).sum(0) @ np.log(widths)), 2 * values.shape[1]))
    aic3, bic = (min(cost * p - 2 * fit for fit, p in scores) for cost in (PER_PARAMETER, log(len(values))))
    return aic3, bic


def _splits(ensemble: Ensemble, single: Trial, splits: list[Trial]) -> bool:
    """Whether some split is clearly better than one group."""
    n_rows, (aic3, bic) = len(ensemble.data), _one_group(ensemble, single)

    def is_clear(own: Trial, gain: float) -> bool:
        without_a_dip = 2 * GAIN_WITHOUT_A_DIP * n_rows * (own.separation < LEAST_SEPARATION)
        return gain > max(2 * log(n_rows) + 2, without_a_dip)  # the first allows for having searched over partitions

    if any(is_clear(own, aic3 - own.free_cost) for own in splits):
        return True
    simpler = ((own, ensemble.best_normal(own.free.memberships, log(n_rows))) for own in splits)
    return any(
        is_clear(own, bic - min(own.shared.mixture.bic, fit.mixture.bic if fit else inf)) for own, fit in simpler
    )


def _candidate(own: Trial, flaw: str | None) -> Candidate:
    fit = own.free.mixture
    numbers = fit.log_likelihood, fit.n_parameters, fit.bic, None
    return Candidate(own.k, None, *numbers, flaw is None, "robust", flaw, own.score)

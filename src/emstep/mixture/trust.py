"""How far a clustering can be trusted: its rivals, and whether its clusters come back when the rows are resampled."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from emstep.data.dataset import Dataset, Encoded
from emstep.diagnostics import Doubt
from emstep.engine import Settings
from emstep.engine.climb import FAILURES, Climbs
from emstep.engine.fitting import working
from emstep.engine.problem import Problem
from emstep.engine.values import Array
from emstep.latent.fitted import Candidate
from emstep.latent.starts import Starter
from emstep.mixture.choice.agreement import best_overlaps
from emstep.mixture.choice.counting import USUAL_MOST
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model import MixtureModel
from emstep.mixture.rows import typical_rows
from emstep.mixture.selection import Selection

RESAMPLED_ROWS = 1000  # more would show large tables' clusters as still steadier, and take longer
MOST_RESAMPLES, FEWEST_RESAMPLES = 20, 5  # the mean of 20 overlaps is good to about 0.03
RESAMPLING_SECONDS = 0.25  # by the model's formula, so that results repeat; wide tables get the fewest resamples
FRESH_STARTS = 2  # beside the fit itself, so that a resample can prefer other clusters
N_STEPS = 12  # for each start; memberships settle long before the likelihood does
UNSTABLE = 0.6  # Hennig (2008): below this, a cluster should not be trusted
CLOSE = 6.0  # a margin that Kass & Raftery (1995) call less than strong


class Unstable(Doubt):
    """A cluster often fails to come back when the rows are resampled."""


class AtTheEdge(Doubt):
    """The winner has the most or the fewest clusters that were tried."""


class RunnerUp(NamedTuple):
    """The best candidate with another number of clusters, or if only one was tried, with another covariance form."""

    k: int
    covariance: str | None
    margin: float
    """How far behind it is by the criterion."""


def runner_up(selection: Selection | None) -> RunnerUp | None:
    if selection is None:
        return None
    ranked = sorted((own for own in selection.candidates if own.usable), key=lambda own: _score(selection, own))
    one_count = len({own.k for own in selection.candidates}) == 1
    rival = next((own for own in ranked[1:] if one_count or own.k != ranked[0].k), None)
    return rival and RunnerUp(rival.k, rival.covariance, _score(selection, rival) - _score(selection, ranked[0]))


def _score(selection: Selection, candidate: Candidate) -> float:
    return getattr(candidate, selection.criterion)


def edge_doubts(selection: Selection | None, k: int) -> list[Doubt]:
    counts = {own.k for own in selection.candidates} if selection else {k}
    if selection and selection.criterion == "score" and k > USUAL_MOST and k - 1 not in counts:
        return []  # found by joining pieces, which sets no limit
    if len(counts) > 1 and k == max(counts) and k > 1:
        return [AtTheEdge(f"{k} clusters are the most that were tried, so more may fit better: try a higher -k.")]
    if len(counts) > 1 and k == min(counts) and k > 2:
        return [AtTheEdge(f"{k} clusters are the fewest that were tried, so fewer may fit better: try a lower -k.")]
    return []


def stability(mixture: FittedMixture, data: Dataset, seed: int | None) -> Array:
    """For each cluster, its mean Jaccard overlap with the most similar cluster of a fit to resampled rows.

    That is the clusterwise stability of Hennig (2007). It is NaN for a cluster too rare to be in the sample.
    """
    rng, k = np.random.default_rng(seed), mixture.k
    rows = typical_rows(data, RESAMPLED_ROWS, rng)
    labels = mixture.labels(rows, n_jobs=1)
    rows, labels = rows[labels >= 0], labels[labels >= 0]
    model = MixtureModel(mixture.family, k, len(rows))
    cost = (1 + FRESH_STARTS) * N_STEPS * model.step_seconds(len(rows))
    if cost * FEWEST_RESAMPLES > 10 * RESAMPLING_SECONDS:
        return np.full(k, np.nan)
    n_resamples = int(np.clip(RESAMPLING_SECONDS / cost, FEWEST_RESAMPLES, MOST_RESAMPLES))
    starter, overlaps = Starter(model.family, rows, None, k, rng), []
    fresh = [model.with_given(start) for start in islice(starter.starts(), FRESH_STARTS * n_resamples)]
    own = model.with_given(starter.from_labels(labels))
    with working(Settings(progress=False)) as (workers, _):
        for number in range(n_resamples):
            times = np.bincount(rng.integers(len(rows), size=len(rows)), minlength=len(rows))
            resampled: Encoded = model.encode(Dataset(rows, times.astype(float)))
            with suppress(*FAILURES):
                starts = [own, *fresh[number::n_resamples]]
                climbs = Climbs(Problem(model, resampled, workers), starts, Settings(max_iter=N_STEPS))
                climbs.advance(1e-3 * len(rows), N_STEPS)
                sound = np.array([flaw is None for flaw in climbs.collapsed()])
                best = climbs[int(np.lexsort([climbs.objectives, sound])[-1])]
                best.check()
                overlaps.append(best_overlaps(labels, starter.memberships(*best.point.params)[0].argmax(1), k))
    return np.mean(overlaps, 0) if overlaps else np.full(k, np.nan)


def stability_doubts(stabilities: Sequence[float] | Array) -> list[Doubt]:
    shaky = [str(number) for number, own in enumerate(stabilities, 1) if own < UNSTABLE]
    if not shaky:
        return []
    subject = f"Cluster {shaky[0]} is" if len(shaky) == 1 else f"Clusters {', '.join(shaky)} are"
    return [Unstable(f"{subject} unstable: resampled rows often give other clusters.")]

"""What sets the states apart besides their parameters: how much they hold, how long they last, and their letters."""

from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.hmm.chain import stationary_distribution
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.letters import Letters

ISLAND_GC, ISLAND_CPG = 0.55, 0.6  # G + C, and CpG over its expected number, from which a state is called an island
C, G = 1, 2


def chain_profile(hmm: FittedHmm) -> dict[str, Array]:
    """Each state's `dwell_times`, the mean number of rows in a stay, and its `stationary` share of a long sequence."""
    leaving = (1 - hmm.params.transitions.diagonal()).round(10)  # what EM leaves of a zero
    dwell_times = np.divide(1, leaving, out=np.full(hmm.k, np.inf), where=leaving > 0)
    return {"dwell_times": dwell_times, "stationary": stationary_distribution(hmm.params.transitions)}


def residual_checks(residuals: Array) -> list[float]:
    """The mean, the standard deviation and the correlation at lag 1 of those that are not missing."""
    deviations = residuals - np.nanmean(residuals)
    correlation = np.nansum(deviations[1:] * deviations[:-1]) / max(np.nansum(deviations**2), 1e-300)
    return [round(float(own), 3) for own in (np.nanmean(residuals), np.nanstd(residuals), correlation)]


def base_profile(hmm: FittedHmm, letters: Letters | None) -> dict[str, Any]:
    """For DNA and RNA, each state's `gc` share. Of order 1, also its `cpg_ratio`, and the `island_states` from 1."""
    if letters is None or not letters.alphabet.nucleic:
        return {}
    after = hmm.params.emissions.probabilities.reshape(hmm.k, -1, 4)
    bases = np.array([stationary_distribution(own) for own in after]) if letters.order else after[:, 0]
    gc = bases[:, C] + bases[:, G]
    if not letters.order:
        return {"gc": gc}
    ratios = after[:, C, G] / np.maximum(bases[:, G], 1e-12)
    # Islands stand out only in a genome that has lost CpG elsewhere, as a vertebrate's has.
    is_depleted = stationary_distribution(hmm.params.transitions) @ ratios < ISLAND_CPG
    islands = np.flatnonzero((gc >= ISLAND_GC) & (ratios >= ISLAND_CPG) & is_depleted) + 1
    return {"gc": gc, "cpg_ratio": ratios, "island_states": islands.tolist()}

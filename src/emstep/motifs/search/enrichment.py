"""Ranking motifs by how well they tell the sequences from negatives: a control, or their own shuffles.

A likelihood ratio trusts the background, and real genomes are no Markov chains. It favours whatever mends the chain,
and underrates a GC box, whose words the chain has learnt. Negatives have no such faults (Bailey 2021).
"""

from math import log

import numpy as np

from emstep.engine.values import Array
from emstep.motifs.model.chunks import Chunks
from emstep.motifs.search.bayes_factor import BayesFactor
from emstep.motifs.search.race import ScoredMotif
from emstep.motifs.search.space import MotifSpace

# A motif fitted to noise tells its training sequences from negatives by about this many nats a column, for each nat
# that one such sequence is worth. Less lets wide noise win; more favours fragments of wide motifs.
CHANCE_PER_COLUMN = 0.5
# Counts say little of a motif with few but certain sites, so a share of what its log Bayes factor has over that of
# noise may up to double its enrichment. More finds rarer motifs in clean sequences, and more old repeats in genomes.
BAYES_SHARE, BAYES_BY_CHANCE = 0.5, -24.0
MOST_FROM_BAYES = 15.0  # nats, which lifts any such motif above noise; beyond it the commoner motif should lead
VAGUE = 0.35  # nats in each of the three best columns; less is a difference in composition, as H (not G) has 0.29


class Enrichment(BayesFactor):
    """Widths are still chosen by the Bayes factor, which is the smoother of the two."""

    def __init__(self, space: MotifSpace, negatives: Chunks) -> None:
        super().__init__(space)
        self.negatives = negatives

    def merit(self, candidate: ScoredMotif, data: Chunks) -> float:
        model, params = candidate.model, candidate.params
        own, others = model.ratios(params, data), model.ratios(params, self.negatives)
        gain = best_separation(own, others)
        gain += min(gain, MOST_FROM_BAYES, BAYES_SHARE * max(candidate.score - BAYES_BY_CHANCE, 0.0))
        information = (params.matrix * np.log(params.matrix / self.space.prior.letters)).sum(1)
        gain *= np.sort(information)[-3:].mean() >= VAGUE
        return gain - CHANCE_PER_COLUMN * model.shape.width * log(1 + len(others) / len(own))


def best_separation(own: Array, others: Array) -> float:
    """The largest log-likelihood ratio, over thresholds above 0, that more of `own` than of `others` pass."""
    thresholds = np.sort(own[own > 0])
    n_own = len(thresholds) - np.searchsorted(thresholds, thresholds)
    n_others = len(others) - np.searchsorted(np.sort(others), thresholds)
    table = np.array([[n_own, len(own) - n_own], [n_others, len(others) - n_others]], float)
    expected = table.sum(0) * table.sum(1, keepdims=True) / (len(own) + len(others))
    ratios = (table * np.log(np.maximum(table, 0.5) / np.maximum(expected, 1e-9))).sum((0, 1))
    return float(ratios.max(initial=0.0, where=n_own > expected[0, 0]))

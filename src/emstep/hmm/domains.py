"""The choice of states for DNA and RNA: regions that last, such as isochores, islands and stretches of one skew.

The likelihood of a genome is raised most by states that switch every few letters, and so imitate codons and pairs of
letters. They mark no region, and the likeliest path never enters them. So this search allows no such state.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.fitting import StateSearch
from emstep.hmm.letters import Letters
from emstep.hmm.model import N_PIECES, HmmModel, Transitions
from emstep.hmm.starts import HmmStarter
from emstep.latent.fitting import fit_model

SHORTEST_STAY = 1000  # letters, on average. A shorter region is still found if it stands out; less splits up repeats
SEARCHED_LETTERS = 1 << 19  # more would take longer, and show further states that differ ever less


class LastingTransitions(Transitions):
    """Under which no state is left more often than once in SHORTEST_STAY letters."""

    def maximize(self, value: Array, counts: Array) -> Array:
        return _lasting(super().maximize(value, counts))

    def project(self, value: Array, plain: Array) -> Array:
        return _lasting(super().project(value, plain))

    def starting_at(self, probabilities: Array) -> Array:
        return _lasting(probabilities)


def _lasting(transitions: Array) -> Array:
    """The moves out of a state keep their proportions, which is the constrained maximum."""
    stays = np.resize(np.eye(transitions.shape[1]), transitions.shape)
    moves = transitions * (1 - stays)
    moves /= np.maximum(SHORTEST_STAY * moves.sum(1, keepdims=True), 1)
    return moves + stays * (1 - moves.sum(1, keepdims=True))


class DomainModel(HmmModel):
    Transitions = LastingTransitions

    def make_starter(self, data: Any, rng: np.random.Generator) -> HmmStarter:
        return HmmStarter(self.family, data.data, self.k, rng, narrowest=SHORTEST_STAY // 10)


class DomainSearch(StateSearch):
    Model = DomainModel

    def run(self, counts: Sequence[int] | None, most: int, show: Callable[..., None] = lambda *_: None) -> FittedHmm:
        """A long genome is searched in a sample of stretches, and only the winner is fitted to all of it."""
        whole, rng = self.series, np.random.default_rng(self.settings.seed)
        if len(whole) <= 2 * SEARCHED_LETTERS:
            return super().run(counts, most, show)
        self.series = whole.at_hand.pieces(SEARCHED_LETTERS, SEARCHED_LETTERS // N_PIECES, rng)
        best = super().run(counts, most, show)
        model = self.make(best.family, best.k, len(whole))
        data, start = model.encode(whole), model.with_given(model.generalize(best.params))
        fit = replace(fit_model(model, data, len(whole), self.tol, self.settings, start), starts=best.fit.starts)
        return replace(FittedHmm.of(model, fit), candidates=best.candidates)


def search_for(letters: Letters | None) -> type[StateSearch]:
    return DomainSearch if letters and letters.alphabet.nucleic else StateSearch

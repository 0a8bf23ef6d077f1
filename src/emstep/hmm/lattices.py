"""One block's forward and backward values, rescaled or in logs."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from emstep.engine.values import Array
from emstep.errors import BadRow, InvalidParameters
from emstep.hmm import logs, scaled
from emstep.hmm.blocks import SeriesBlock, clear_padding
from emstep.hmm.chain import SAFE, Chain
from emstep.hmm.emissions import Emissions
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import empty_tiles, weighted_sums

BLAS_STATES = 48  # from here on a matrix product repays the copies that it needs
FORWARD, BACKWARD = 0, 1
IMPOSSIBLE = "this observation is impossible under the model: no state that the chain can be in there emits it"


class NeedsLogs(Exception):
    """Rescaled probabilities may not give the exact answer."""


class ImpossibleObservation(BadRow, InvalidParameters):
    """The first row at which a sequence's probability becomes zero."""


class Lattice(ABC):
    """Blocks pass messages: a head is the forward value at a block's edge, and a tail is the backward value."""

    in_logs: ClassVar[bool]

    def __init__(self, chain: Chain, emissions: Emissions, block: SeriesBlock) -> None:
        self.chain, self.block = chain, block
        self.tiles, self.log_scale, self.record = emissions.emit(block)
        self._work = empty_tiles(2, chain.k)
        self._edges = np.full((2, chain.k, WIDTH + 1), 0.0 if self.in_logs else 1 / chain.k)
        self.head, self.tail = self._edges[FORWARD, :, -1], self._edges[BACKWARD, :, 0]
        """The messages that this block passes to the next one and to the previous one."""

    def forward(self, head: Array | None) -> float:
        """The log-probability of the block's rows, given those before them."""
        if head is not None:
            self._edges[FORWARD, :, 0] = head
        self.ahead = empty_tiles(len(self.tiles), self.chain.k + 1)
        return self.log_scale + self._sweep(FORWARD, False, self.ahead)[0]

    def backward(self, tail: Array | None) -> bool:
        """Without a tail, as if the sequence ended here. Returns whether the lanes converged from their guesses."""
        if tail is not None:
            self._edges[BACKWARD, :, -1] = tail
        self.behind = empty_tiles(len(self.tiles), self.chain.k + 1)
        return self._sweep(BACKWARD, False, self.behind)[1]

    def correct(self, tail: Array) -> bool:
        """Redo `backward` from the true tail as far as it differs. Returns whether `self.tail` is unchanged."""
        before = self.tail.copy()
        self._edges[BACKWARD, :, -1] = tail
        self._sweep(BACKWARD, True, self.behind)
        return bool((before == self.tail).all())

    def check_first_rows(self) -> None:
        """Without a backward pass to check it, a sequence whose first row only FLOOR allows must be done in logs."""
        if not self.in_logs and self.chain.start.min() < SAFE:
            normalisers = self.ahead[np.flatnonzero(self.block.marks[FORWARD]), -1]
            if not normalisers.min(initial=1) > SAFE:
                raise NeedsLogs

    @abstractmethod
    def _sweep(self, side: int, resume: bool, out: Array) -> tuple[float, bool]: ...

    @abstractmethod
    def combine(self, counting: bool) -> tuple[Array, Array] | None:
        """Turn `tiles` into posteriors. If `counting`, the expected first states and the expected moves."""

    @abstractmethod
    def filtered(self) -> Array:
        """Tiles of each state's probability given the rows so far."""


class ScaledLattice(Lattice):
    in_logs = False

    def _sweep(self, side: int, resume: bool, out: Array) -> tuple[float, bool]:
        if not self.log_scale > -np.inf:
            raise NeedsLogs
        chain = self.chain
        moves = chain.matrices[side], chain.spans[side], chain.resets[side], self.block.marks[side]
        return scaled.sweep(self.tiles, *moves, side == FORWARD, resume, self._edges[side], self._work, out)

    def combine(self, counting: bool) -> tuple[Array, Array] | None:
        block, starts = self.block, np.empty(self.chain.k)
        sweeps, factors = (self.ahead, self.behind), (self.ahead[:, :-1], self.behind[:, :-1])
        floor_use = scaled.combine(
            self.tiles, *sweeps, block.marks[0], self._edges[0], self._work, block.n_rows, starts
        )
        if not floor_use < scaled.MOST_FLOOR_USE:
            raise NeedsLogs
        clear_padding(self.tiles, block.n_rows)
        if not counting:
            return None
        moves = weighted_sums(*factors) if self.chain.k < BLAS_STATES else np.tensordot(*factors, ((0, 2), (0, 2)))
        return starts * self.chain.start, moves * self.chain.transitions

    def filtered(self) -> Array:
        self.tiles *= self.ahead[:, :-1] / self.ahead[:, -1:]
        return self.tiles


class LogLattice(Lattice):
    in_logs = True
    summed = True

    def forward(self, head: Array | None) -> float:
        if not (total := super().forward(head)) > -np.inf:
            raise ImpossibleObservation(self.block.first + self.ahead[:, -1].T.argmin(), IMPOSSIBLE)
        return total

    def _sweep(self, side: int, resume: bool, out: Array) -> tuple[float, bool]:
        resets, matrices = self.chain.logs
        moves = matrices[side], self.chain.spans[side], resets[side], self.block.marks[side]
        return logs.sweep(self.tiles, *moves, side == FORWARD, resume, self._edges[side], self._work, out, self.summed)

    def combine(self, counting: bool) -> tuple[Array, Array] | None:
        fresh, moves = scaled.LANE_BITS[self.block.marks[0]], np.zeros((self.chain.k, self.chain.k))
        arrivals = self.chain.logs[1][FORWARD]
        logs.combine(self.tiles, self.ahead, self.behind, arrivals, 1 - fresh, self._edges[0], self._work, moves)
        clear_padding(self.tiles, self.block.n_rows)
        return np.einsum("gjl,gl->j", self.tiles, fresh), moves

    def filtered(self) -> Array:
        return np.exp(self.ahead[:, :-1])


class BestPathLattice(LogLattice):
    """`forward` gives the log-probability of the best path in place of the sum over all."""

    summed = False

    def forward(self, head: Array | None) -> float:
        return super().forward(head) - (-self.block.n_rows % WIDTH) * self.chain.logs[0][FORWARD].max()

    def trace_back(self, path: Array, knows_next: bool, resume: bool) -> bool:
        """Fill in the block's part of `path`, or with `resume` correct it. True if its first state is unchanged."""
        stop = self.block.first + self.block.n_rows
        arrivals, ends = self.chain.logs[1][FORWARD], self.block.marks[BACKWARD]
        next_state = int(path[stop]) if knows_next else self.chain.k
        return logs.trace_back(self.ahead, arrivals, ends, next_state, resume, path[self.block.first : stop])

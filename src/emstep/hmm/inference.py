"""Likelihood, posteriors and the best path for one chunk, holding at most two of its blocks in memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

from emstep.engine.values import Array, add
from emstep.hmm.blocks import SeriesBlock, SeriesChunk, gather_rows
from emstep.hmm.chain import Chain
from emstep.hmm.emissions import emissions_of
from emstep.hmm.lattices import BestPathLattice, Lattice, LogLattice, NeedsLogs, ScaledLattice

Visit = Callable[[SeriesBlock, Array], None]
"""Sees a block and tiles of its states' probabilities. If it sees a block again, the later values are right."""


class PreparedHmm(NamedTuple):
    chain: Chain
    emissions: Any


class HmmStats(NamedTuple):
    starts: Array
    moves: Array
    emissions: Any

    @property
    def counts(self) -> Array:
        """The expected number of rows in each state."""
        return self.starts + self.moves.reshape(-1, *self.moves.shape[1:] * 2).sum(1).ravel()


class _WrongBackwardGuess(Exception):
    """A block's tail depends on rows beyond the block, though it seemed not to."""


def smooth(prepared: PreparedHmm, chunk: SeriesChunk, visit: Visit | None = None) -> tuple[Any, float]:
    """The statistics (None if there is a `visit`) and the log-likelihood. Raises `ImpossibleObservation`."""
    try:
        return _smooth(ScaledLattice, prepared, chunk, visit)
    except NeedsLogs:
        return _smooth(LogLattice, prepared, chunk, visit)


def _smooth(kind: type[Lattice], prepared: PreparedHmm, chunk: SeriesChunk, visit: Visit | None) -> tuple[Any, float]:
    try:
        return _smooth_once(kind, prepared, chunk, visit, guessing=True)
    except _WrongBackwardGuess:
        return _smooth_once(kind, prepared, chunk, visit, guessing=False)


def _smooth_once(
    kind: type[Lattice], prepared: PreparedHmm, chunk: SeriesChunk, visit: Visit | None, guessing: bool
) -> tuple[Any, float]:
    """Forward-backward in one pass from left to right, which looks one block ahead.

    The backward recursion usually loses its dependence on its starting value within a block. So, if `guessing`, a
    block's tail comes from the next block run from a guess, and the guess is checked when that block's turn comes.
    Otherwise all the tails come from a pass backwards over the whole chunk.
    """
    emissions, last = emissions_of(chunk, prepared.emissions, kind.in_logs), len(chunk) - 1
    tails: dict[int, Array] = {}

    def run_back(index: int) -> tuple[Lattice, bool]:
        lattice = kind(prepared.chain, emissions, chunk[index])
        return lattice, lattice.backward(tails.get(index))

    def find_tails(first: int, stop: int) -> None:
        for index in range(stop, first, -1):
            tails[index - 1] = run_back(index)[0].tail.copy()

    def look_ahead(index: int) -> Lattice:
        lattice, converged = run_back(index)
        if not converged and index < last and index not in tails:  # as in a long gap of a chromosome
            find_tails(index, next((ahead for ahead in range(index + 1, last) if run_back(ahead)[1]), last))
            lattice.correct(tails[index])
        return lattice

    if not guessing:
        find_tails(0, last)
    following, head, log_likelihood = look_ahead(0), None, 0.0
    counts: Any = None
    for index in range(len(chunk)):
        lattice = following
        if index < last:
            following = look_ahead(index + 1)
            if index not in tails and not lattice.correct(following.tail) and index > 0:
                raise _WrongBackwardGuess
        log_likelihood += lattice.forward(head)
        head, own = lattice.head, lattice.combine(counting=visit is None)
        if visit is None:
            lattice.record(lattice.tiles)
            counts = own if counts is None else add(counts, own)
        else:
            visit(lattice.block, lattice.tiles)
    return counts and HmmStats(counts[0], counts[1], emissions.statistics()), log_likelihood


def run_forward(prepared: PreparedHmm, chunk: SeriesChunk, visit: Visit | None = None) -> float:
    """The log-likelihood. `visit` sees filtered probabilities."""
    try:
        if prepared.chain.mixes:
            return _run_forward(ScaledLattice, prepared, chunk, visit)
        if visit is None:  # the backward recursion, which checks the forward one, costs less than logs do
            return _smooth(ScaledLattice, prepared, chunk, lambda *_: None)[1]
    except NeedsLogs:
        pass
    return _run_forward(LogLattice, prepared, chunk, visit)


def _run_forward(kind: type[Lattice], prepared: PreparedHmm, chunk: SeriesChunk, visit: Visit | None) -> float:
    emissions, head, log_likelihood = emissions_of(chunk, prepared.emissions, kind.in_logs), None, 0.0
    for block in chunk:
        lattice = kind(prepared.chain, emissions, block)
        log_likelihood += lattice.forward(head)
        lattice.check_first_rows()
        head = lattice.head
        if visit is not None:
            visit(block, lattice.filtered())
    return log_likelihood


def best_path(prepared: PreparedHmm, chunk: SeriesChunk, path: Array) -> float:
    """Fill in the chunk's part of `path` (Viterbi 1967), and return the log-probability of that part with its rows."""
    emissions, log_probability = emissions_of(chunk, prepared.emissions, True), 0.0
    heads: list[Array | None] = [None]
    previous, moved = None, set()  # the blocks whose first state changed after the block before was corrected
    for index, block in enumerate(chunk):
        lattice = BestPathLattice(prepared.chain, emissions, block)
        log_probability += lattice.forward(heads[-1])
        heads.append(lattice.head.copy())
        lattice.trace_back(path, knows_next=False, resume=False)
        if previous is not None and not previous.trace_back(path, knows_next=True, resume=True):
            moved.add(index - 1)
        previous = lattice
    for index in reversed(range(len(chunk))):
        if index + 1 in moved:
            lattice = BestPathLattice(prepared.chain, emissions, chunk[index])
            lattice.forward(heads[index])
            if not lattice.trace_back(path, knows_next=True, resume=True):
                moved.add(index)
    return log_probability


def state_probabilities(prepared: PreparedHmm, chunk: SeriesChunk, table: Array, filtered: bool = False) -> float:
    """Fill in the chunk's rows of a (rows, states) `table`, and return its log-likelihood."""

    def visit(block: SeriesBlock, tiles: Array) -> None:
        gather_rows(tiles, table[block.first : block.first + block.n_rows])

    return visit_states(prepared, chunk, visit, filtered)


def visit_states(prepared: PreparedHmm, chunk: SeriesChunk, visit: Visit, filtered: bool) -> float:
    return run_forward(prepared, chunk, visit) if filtered else smooth(prepared, chunk, visit)[1]

"""Likelihood, posteriors and the best path for one chunk, holding at most two of its blocks in memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

from emstep.engine.values import Array, add
from emstep.hmm.blocks import Block, Chunk, gather_rows
from emstep.hmm.chain import Chain
from emstep.hmm.evidence import evidence_in
from emstep.hmm.lattices import BestPathLattice, Lattice, LogLattice, NeedsLogs, ScaledLattice

Visit = Callable[[Block, Array], None]
"""Sees a block and tiles of its states' probabilities. If it sees a block again, the later values are right."""


class Prepared(NamedTuple):
    chain: Chain
    emissions: Any


class HmmStats(NamedTuple):
    starts: Array
    moves: Array
    emissions: Any

    @property
    def counts(self) -> Array:
        """The expected number of rows in each state."""
        return self.starts + self.moves.sum(0)


class _RemembersTooLong(Exception):
    """A block's tail depends on rows beyond the block."""


def smooth(prepared: Prepared, chunk: Chunk, visit: Visit | None = None) -> tuple[Any, float]:
    """The statistics (None if there is a `visit`) and the log-likelihood. Raises `ImpossibleObservation`."""
    try:
        return _smooth(ScaledLattice, prepared, chunk, visit)
    except NeedsLogs:
        return _smooth(LogLattice, prepared, chunk, visit)


def _smooth(kind: type[Lattice], prepared: Prepared, chunk: Chunk, visit: Visit | None) -> tuple[Any, float]:
    try:
        return _smooth_once(kind, prepared, chunk, visit, None)
    except _RemembersTooLong:
        return _smooth_once(kind, prepared, chunk, visit, _checkpoints(kind, prepared, chunk))


def _smooth_once(
    kind: type[Lattice], prepared: Prepared, chunk: Chunk, visit: Visit | None, tails: list[Array | None] | None
) -> tuple[Any, float]:
    """Without `tails`, each block takes its tail from the next block alone, which is checked one block later."""
    evidence = evidence_in(chunk, prepared.emissions, kind.in_logs)

    def look_ahead(index: int) -> Lattice:
        lattice = kind(prepared.chain, evidence, chunk[index])
        lattice.backward(tails[index] if tails else None)
        return lattice

    following, head, log_likelihood = look_ahead(0), None, 0.0
    counts: Any = None
    for index in range(len(chunk)):
        lattice = following
        if index + 1 < len(chunk):
            following = look_ahead(index + 1)
            if not tails and not lattice.correct(following.tail) and index > 0:
                raise _RemembersTooLong
        log_likelihood += lattice.forward(head)
        head, own = lattice.head, lattice.combine(counting=visit is None)
        if visit is None:
            lattice.record(lattice.tiles)
            counts = own if counts is None else add(counts, own)
        else:
            visit(lattice.block, lattice.tiles)
    return counts and HmmStats(counts[0], counts[1], evidence.statistics()), log_likelihood


def _checkpoints(kind: type[Lattice], prepared: Prepared, chunk: Chunk) -> list[Array | None]:
    evidence = evidence_in(chunk, prepared.emissions, kind.in_logs)
    tails: list[Array | None] = [None]
    for index in range(len(chunk) - 1, 0, -1):
        lattice = kind(prepared.chain, evidence, chunk[index])
        lattice.backward(tails[-1])
        tails.append(lattice.tail.copy())
    return tails[::-1]


def run_forward(prepared: Prepared, chunk: Chunk, visit: Visit | None = None) -> float:
    """The log-likelihood. `visit` sees filtered probabilities."""
    try:
        if prepared.chain.mixes:
            return _run_forward(ScaledLattice, prepared, chunk, visit)
        if visit is None:  # the backward recursion, which vouches for the forward one, costs less than logs do
            return _smooth(ScaledLattice, prepared, chunk, lambda *_: None)[1]
    except NeedsLogs:
        pass
    return _run_forward(LogLattice, prepared, chunk, visit)


def _run_forward(kind: type[Lattice], prepared: Prepared, chunk: Chunk, visit: Visit | None) -> float:
    evidence, head, log_likelihood = evidence_in(chunk, prepared.emissions, kind.in_logs), None, 0.0
    for block in chunk:
        lattice = kind(prepared.chain, evidence, block)
        log_likelihood += lattice.forward(head)
        lattice.vouch_for_starts()
        head = lattice.head
        if visit is not None:
            visit(block, lattice.filtered())
    return log_likelihood


def best_path(prepared: Prepared, chunk: Chunk, path: Array) -> float:
    """Fill in the chunk's part of `path` (Viterbi 1967), and return the log-probability of that part with its rows."""
    evidence, log_probability = evidence_in(chunk, prepared.emissions, True), 0.0
    heads: list[Array | None] = [None]
    previous, settled = None, True
    for block in chunk:
        lattice = BestPathLattice(prepared.chain, evidence, block)
        log_probability += lattice.forward(heads[-1])
        heads.append(lattice.head.copy())
        lattice.trace_back(path, knows_next=False, resume=False)
        if previous is not None:
            settled &= previous.trace_back(path, knows_next=True, resume=True)
        previous = lattice
    for index in () if settled else range(len(chunk) - 3, -1, -1):
        lattice = BestPathLattice(prepared.chain, evidence, chunk[index])
        lattice.forward(heads[index])
        lattice.trace_back(path, knows_next=True, resume=True)
    return log_probability


def state_probabilities(prepared: Prepared, chunk: Chunk, table: Array, filtered: bool = False) -> float:
    """Fill in the chunk's rows of a (rows, states) `table`, and return its log-likelihood."""

    def visit(block: Block, tiles: Array) -> None:
        gather_rows(tiles, table[block.first : block.first + block.n_rows])

    return visit_states(prepared, chunk, visit, filtered)


def visit_states(prepared: Prepared, chunk: Chunk, visit: Visit, filtered: bool) -> float:
    return run_forward(prepared, chunk, visit) if filtered else smooth(prepared, chunk, visit)[1]

"""What a chunk's rows say about the states: a family's densities on the way in, its statistics on the way out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.values import Array, add
from emstep.families import Family
from emstep.hmm.blocks import SeriesBlock, SeriesChunk, clear_padding
from emstep.hmm.scaled import NEGLIGIBLE
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import empty_tiles, to_tiles


class Emitted(NamedTuple):
    tiles: Array
    """Log densities; or densities over each row's largest. The padding has density 1."""
    log_scale: float
    """The log of all that was divided out."""
    record: Callable[[Array], None]
    """Takes the block's posterior probabilities."""


class RowEmissions:
    def __init__(self, family: Family, prepared: Any, in_logs: bool) -> None:
        self.family, self.prepared, self.in_logs = family, prepared, in_logs
        self._total: Any = None

    def emit(self, block: SeriesBlock) -> Emitted:
        tiles, collect = self.family.evaluate(self.prepared, block.cells)
        clear_padding(tiles, block.n_rows)

        def record(posterior: Array) -> None:
            stats = collect(posterior)
            self._total = stats if self._total is None else add(self._total, stats)

        return Emitted(tiles, 0.0 if self.in_logs else _exponentiate(tiles, NEGLIGIBLE), record)

    def statistics(self) -> Any:
        return self._total


class SymbolEmissions:
    """For coded rows: the family sees each distinct row once, with the weight of all its occurrences."""

    def __init__(self, family: Family, prepared: Any, in_logs: bool, symbols: Any, n_symbols: int) -> None:
        tiles, self._collect = family.evaluate(prepared, symbols)
        self._table = np.empty((n_symbols + 1, tiles.shape[1] + 1))
        _tabulate(tiles, in_logs, NEGLIGIBLE, self._table)
        self._tallies = np.zeros((n_symbols + 1, tiles.shape[1]))

    def emit(self, block: SeriesBlock) -> Emitted:
        tiles = empty_tiles(block.cells.shape[1], self._tallies.shape[1])
        log_scale = _look_up(block.cells, self._table, tiles)
        return Emitted(tiles, log_scale, lambda posterior: _tally(block.cells, posterior, self._tallies))

    def statistics(self) -> Any:
        return self._collect(to_tiles(self._tallies[:-1], padding=0))


Emissions = RowEmissions | SymbolEmissions


def emissions_of(chunk: SeriesChunk, prepared: Any, in_logs: bool) -> Emissions:
    if chunk.symbols is None:
        return RowEmissions(chunk.family, prepared, in_logs)
    return SymbolEmissions(chunk.family, prepared, in_logs, chunk.symbols, len(chunk.series.values))


@kernel
def _exponentiate(tiles: Array, cutoff: float) -> float:
    """Dividing by each row's largest density keeps an outlier from underflowing in every state."""
    n_steps, k, _ = tiles.shape
    log_scale = lanes.spread(0.0)
    for g in range(n_steps):
        largest = lanes.load(tiles, (g, 0))
        for j in range(1, k):
            largest = lanes.maximum(largest, lanes.load(tiles, (g, j)))
        log_scale += largest
        for j in range(k):
            lanes.store(tiles, (g, j), lanes.exp_above(lanes.load(tiles, (g, j)) - largest, cutoff))
    return lanes.total(log_scale)


@kernel
def _tabulate(tiles: Array, in_logs: bool, cutoff: float, table: Array) -> None:
    """A line per symbol and a last one for padding: its entry for each state, then the log of its scale."""
    k = tiles.shape[1]
    for symbol in range(len(table)):
        largest = -np.inf
        for j in range(k):
            table[symbol, j] = tiles[symbol // WIDTH, j, symbol % WIDTH] if symbol < len(table) - 1 else 0.0
            largest = max(largest, table[symbol, j])
        table[symbol, k] = 0.0 if in_logs else largest
        for j in range(0 if in_logs else k):
            gap = table[symbol, j] - largest
            table[symbol, j] = np.exp(gap) if gap > cutoff else 0.0


@kernel
def _look_up(codes: Array, table: Array, tiles: Array) -> float:
    n_steps, k, _ = tiles.shape
    log_scale = 0.0
    for g in range(n_steps):
        for j in range(k):
            for lane in range(WIDTH):
                lanes.put(tiles, (g, j, lane), lanes.at(table, (lanes.at(codes, (lane, g)), j)))
        part = 0.0
        for lane in range(WIDTH):
            part += lanes.at(table, (lanes.at(codes, (lane, g)), k))
        log_scale += part
    return log_scale


@kernel
def _tally(codes: Array, posterior: Array, tallies: Array) -> None:
    n_steps, k, _ = posterior.shape
    for g in range(n_steps):
        for j in range(k):
            for lane in range(WIDTH):
                place = (lanes.at(codes, (lane, g)), j)
                lanes.put(tallies, place, lanes.at(tallies, place) + lanes.at(posterior, (g, j, lane)))

"""Forward-backward for a batch of climbs, eight at a time, with a climb in each SIMD lane.

This is how starts are raced. Unlike `scaled`, whose lanes are stretches of one sequence, it never repeats a step to
correct a guess, so it suits short sequences and slowly mixing chains. Underflow is guarded against as it is there.
"""

from typing import Any, NamedTuple

import numpy as np

from emstep.data.blocks import encode_block
from emstep.data.dataset import Dataset
from emstep.engine.values import Array
from emstep.families import Family
from emstep.hmm import scaled
from emstep.hmm.series import Series
from emstep.kernels import lanes
from emstep.kernels.jit import helper, kernel
from emstep.kernels.lanes import WIDTH
from emstep.kernels.tiles import empty_tiles

SEGMENT_NUMBERS = 1 << 13  # rows x states of forward values kept; more leave the L2 cache, and others are recomputed
MOST_TABLE_NUMBERS = 1 << 15  # distinct rows x states; each takes 128 bytes, and more would leave the cache
MOST_ROWS = 1 << 21  # keeps a call short enough for Ctrl-C
RUN = 32  # rows whose expected moves are summed at a time: more leave the L1 cache
FAINT = 1e-200  # a forward value below this is outweighed by the floor, and its products would be subnormal and slow
LIMITS = np.array([scaled.FLOOR, scaled.MOST_FLOOR_USE, scaled.IMPROBABLE, scaled.NEGLIGIBLE])


class WholeSeries(NamedTuple):
    """All the sequences as one chunk."""

    cells: Any
    """The family's encoding of the series' `values`."""
    weights: Array
    """Tiles of how often each of them occurs."""
    codes: Array
    """Each row's place among them; or -1 minus that place, if it begins a sequence."""

    @staticmethod
    def encode(family: Family, series: Series) -> "WholeSeries":
        block = encode_block(family, Dataset(series.values, series.tally()))
        codes = np.arange(len(series), dtype=np.int32) if series.codes is None else series.codes.astype(np.int32)
        firsts = series.offsets[series.offsets < len(series)]
        codes[firsts] = -1 - codes[firsts]
        return WholeSeries(block.cells, block.weights, codes)


def is_quicker(n_climbs: int, n_rows: int, n_values: int, k: int) -> bool:
    """Than taking the climbs one at a time through `scaled`, by rough nanoseconds."""
    if n_values * k > MOST_TABLE_NUMBERS or n_rows > MOST_ROWS:
        return False
    return -(-n_climbs // WIDTH) * n_rows * (22 + 1.8 * k * k) < n_climbs * (6e4 + n_rows * (3 + 2 * k + 0.2 * k * k))


def smooth_batch(tiles: Array, whole: WholeSeries, start: Array, transitions: Array) -> tuple[Array, Array, Array]:
    """Turn tiles of log densities into each value's expected rows, for climbs that are joined along the first axis.

    Returns the expected first states, the expected moves and the log-likelihoods, which are NaN or -inf for an invalid
    climb and +inf for one that needs logs.
    """
    k = transitions.shape[1]
    starts, moves, totals = np.empty(len(start)), np.empty(transitions.shape), np.empty(len(start) // k)
    n_values, length = WIDTH * len(tiles), min(len(whole.codes), SEGMENT_NUMBERS // k)
    work = empty_tiles(2 * n_values + 2 * k + length + len(whole.codes) // length + RUN + 7, k + 1, busy=True)
    _smooth(tiles, whole.weights, whole.codes, start, transitions, length, LIMITS, work, starts, moves, totals)
    return starts, moves, totals


@helper
def _multiply(chain: Array, k: int, forward: bool, vectors: Array, t: int, out: Array, place: int) -> None:
    """out[place] = vectors[t] @ chain, or chain @ vectors[t]. Four sums at a time hide each other's latency."""
    for j0 in range(0, k, 4):
        j1, j2, j3 = min(j0 + 1, k - 1), min(j0 + 2, k - 1), min(j0 + 3, k - 1)
        sum0 = sum1 = sum2 = sum3 = lanes.spread(0.0)
        for i in range(k):
            weight = lanes.load(vectors, (t, i))
            sum0 += weight * lanes.load(chain, (i, j0) if forward else (j0, i))
            sum1 += weight * lanes.load(chain, (i, j1) if forward else (j1, i))
            sum2 += weight * lanes.load(chain, (i, j2) if forward else (j2, i))
            sum3 += weight * lanes.load(chain, (i, j3) if forward else (j3, i))
        lanes.store(out, (place, j3), sum3)
        lanes.store(out, (place, j2), sum2)
        lanes.store(out, (place, j1), sum1)
        lanes.store(out, (place, j0), sum0)


@helper
def _forward(codes: Array, densities: Array, chain: Array, k: int, ahead: Array) -> Any:
    """ahead[t + 1] = densities[t] * (normalised ahead[t] @ chain), and in column k the inverse of its sum.

    Returns the log-likelihood (Rabiner 1989).
    """
    log_total, product, inverse = lanes.spread(0.0), lanes.spread(1.0), lanes.load(ahead, (0, k))
    for t in range(len(codes)):
        code, total = lanes.at(codes, (t,)), lanes.spread(0.0)
        if code < 0:
            code, inverse = -1 - code, lanes.spread(1.0)
            for j in range(k):
                lanes.store(ahead, (t + 1, j), lanes.load(chain, (k, j)))
        else:
            _multiply(chain, k, True, ahead, t, ahead, t + 1)
        for j in range(k):
            weight = lanes.load(ahead, (t + 1, j)) * (inverse * lanes.load(densities, (code, j)))
            lanes.store(ahead, (t + 1, j), lanes.if_above(weight, FAINT, weight, 0.0))
            total += weight
        inverse, product = 1.0 / total, product * total
        lanes.store(ahead, (t + 1, k), inverse)
        if lanes.bits_above(FAINT, product):
            log_total, product = log_total + lanes.ln(product), lanes.spread(1.0)
    return log_total + lanes.ln(product)


@helper
def _backward(arrays: Any, k: int, first: int, stop: int) -> None:
    """Carry behind[RUN] back through these rows, and leave in behind[t - first] what each move into row t is worth."""
    codes, densities, chain, ahead, behind, tallies, flows = arrays
    for t in range(stop - 1, first - 1, -1):
        code, inverse = lanes.at(codes, (t,)), lanes.load(ahead, (t + 1, k))
        value, earlier = max(code, -1 - code), lanes.load(ahead, (t, k))
        for j in range(k):
            future = lanes.load(behind, (RUN, j)) * inverse
            lanes.store(tallies, (value, j), lanes.load(tallies, (value, j)) + future * lanes.load(ahead, (t + 1, j)))
            future *= lanes.load(densities, (value, j))
            future = lanes.if_above(future, FAINT**0.5, future, 0.0)
            lanes.store(behind, (RUN + 1, j), future)
            lanes.store(behind, (t - first, j), future * earlier)
        if code >= 0:
            _multiply(chain, k, False, behind, RUN + 1, behind, RUN)
        for j in range(k if code < 0 else 0):
            lanes.store(flows, (k, j), lanes.load(flows, (k, j)) + lanes.load(behind, (RUN + 1, j)))
            lanes.store(behind, (t - first, j), 0.0)
            lanes.store(behind, (RUN, j), 1.0)


@helper
def _add_flows(ahead: Array, behind: Array, k: int, first: int, stop: int, flows: Array) -> None:
    """`flows`, times the chain, are the expected moves. At an edge an index repeats, and counts once."""
    for i0 in range(0, k, 2):
        for j0 in range(0, k, 2):
            i1, j1 = min(i0 + 1, k - 1), min(j0 + 1, k - 1)
            sum00, sum01 = lanes.load(flows, (i0, j0)), lanes.load(flows, (i0, j1))
            sum10, sum11 = lanes.load(flows, (i1, j0)), lanes.load(flows, (i1, j1))
            for t in range(first, stop):
                past0, past1 = lanes.load(ahead, (t, i0)), lanes.load(ahead, (t, i1))
                future0, future1 = lanes.load(behind, (t - first, j0)), lanes.load(behind, (t - first, j1))
                sum00, sum01 = sum00 + past0 * future0, sum01 + past0 * future1
                sum10, sum11 = sum10 + past1 * future0, sum11 + past1 * future1
            lanes.store(flows, (i0, j0), sum00)
            lanes.store(flows, (i0, j1), sum01)
            lanes.store(flows, (i1, j0), sum10)
            lanes.store(flows, (i1, j1), sum11)


@helper
def _densities(tiles: Array, weights: Array, first: int, k: int, cutoff: float, lane: int, densities: Array) -> float:
    """One climb's densities over each value's largest, into its lane. Returns the log of all that was divided out."""
    log_scale, valid = lanes.spread(0.0), 255
    for g in range(len(tiles)):
        largest, weight = lanes.load(tiles, (g, first)), lanes.load(weights, (g,))
        for j in range(1, k):
            largest = lanes.maximum(largest, lanes.load(tiles, (g, first + j)))
        log_scale += lanes.if_above(weight, 0.0, weight * largest, 0.0)
        for j in range(k):
            valid &= lanes.bits_above(np.inf, lanes.load(tiles, (g, first + j)))
            lanes.store(tiles, (g, first + j), lanes.exp_above(lanes.load(tiles, (g, first + j)) - largest, cutoff))
            for value in range(WIDTH):
                lanes.put(densities, (WIDTH * g + value, j, lane), lanes.at(tiles, (g, first + j, value)))
    return lanes.total(log_scale) if valid == 255 else np.nan


@kernel
def _smooth(
    tiles: Array,
    weights: Array,
    codes: Array,
    start: Array,
    transitions: Array,
    length: int,
    limits: Array,
    work: Array,
    starts: Array,
    moves: Array,
    totals: Array,
) -> None:
    """The forward values are kept for one segment of `length` rows at a time, and at the edges between segments."""
    floor, most_floor_use, improbable, cutoff = limits[0], limits[1], limits[2], limits[3]
    k, n, n_segments = transitions.shape[1], WIDTH * len(tiles), -(-len(codes) // length)
    densities, tallies, rest = work[:n], work[n : 2 * n], work[2 * n :]
    chain, flows, rest = rest[: k + 1], rest[k + 1 : 2 * k + 2], rest[2 * k + 2 :]  # row k is for the first states
    behind, ahead, edges = rest[: RUN + 2], rest[RUN + 2 : RUN + length + 3], rest[RUN + length + 3 :]
    for j in range(k + 1):
        lanes.store(edges, (0, j), 1.0)
    for first in range(0, len(totals), WIDTH):
        n_climbs = min(WIDTH, len(totals) - first)
        for j in range(k):
            for value in range(n):
                lanes.store(tallies, (value, j), 0.0)
                if n_climbs < WIDTH:
                    lanes.store(densities, (value, j), 1.0)
            for i in range(k + 1):
                lanes.store(flows, (i, j), 0.0)
                lanes.store(chain, (i, j), 1 / k)
            lanes.store(behind, (RUN, j), 1.0)
        for lane in range(n_climbs):
            own = (first + lane) * k
            totals[first + lane] = _densities(tiles, weights, own, k, cutoff, lane, densities)
            for i in range(k + 1):  # reflected into the simplex, as in `Chain`
                row, total = transitions[own + i] if i < k else start[own : own + k], 0.0
                for j in range(k):
                    total += abs(lanes.at(row, (j,)))
                for j in range(k):
                    lanes.put(chain, (i, j, lane), abs(lanes.at(row, (j,))) / total + floor)
        log_likelihood = lanes.spread(0.0)
        for turn in range(2 * n_segments - 1):
            segment = min(turn, 2 * n_segments - 2 - turn)
            part = codes[segment * length : (segment + 1) * length]
            for j in range(k + 1):
                lanes.store(ahead, (0, j), lanes.load(edges, (segment, j)))
            gained = _forward(part, densities, chain, k, ahead)
            for stop in range(len(part) if turn >= n_segments - 1 else 0, 0, -RUN):
                _backward((part, densities, chain, ahead, behind, tallies, flows), k, max(stop - RUN, 0), stop)
                _add_flows(ahead, behind, k, max(stop - RUN, 0), stop, flows)
            if turn < n_segments:
                log_likelihood += gained
                for j in range(k + 1):
                    lanes.store(edges, (segment + 1, j), lanes.load(ahead, (len(part), j)))
        lanes.store(behind, (0, 0), log_likelihood)
        for lane in range(n_climbs):
            own, flow = (first + lane) * k, 0.0
            for i in range(k + 1):
                row = moves[own + i] if i < k else starts[own : own + k]
                for j in range(k):
                    flow += lanes.at(flows, (i, j, lane))
                    lanes.put(row, (j,), lanes.at(flows, (i, j, lane)) * (lanes.at(chain, (i, j, lane)) - floor))
            if totals[first + lane] > -np.inf:
                totals[first + lane] += lanes.at(behind, (0, 0, lane)) if floor * flow < most_floor_use else np.inf
            for g in range(len(tiles)):
                for j in range(k):
                    for value in range(WIDTH):
                        tally = lanes.at(tallies, (WIDTH * g + value, j, lane))
                        lanes.put(tiles, (g, own + j, value), tally if tally > improbable else 0.0)

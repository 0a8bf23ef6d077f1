"""The recursions for transitions that differ from row to row (Rabiner 1989, with scaling).

Transitions are (from, to, rows): those at row t lead into it. None is zero, so no forward sum underflows.
"""

from math import exp, inf, log
from typing import Any, NamedTuple

import numpy as np

from emstep.data.dataset import renumbered
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family
from emstep.hmm.series import Series
from emstep.kernels.jit import kernel
from emstep.latent.logit import Logit

CHUNK_NUMBERS = 1 << 16  # rows x states x states in a chunk of short sequences: more leave the cache
MOST_NUMBERS = 1 << 28  # the same in one sequence, which is held whole: 2 GB, several times over
LEAST_START = 1e-100


class VaryingChunk(NamedTuple):
    """Whole sequences."""

    rows: slice
    cells: Any
    terms: Array
    firsts: Array
    """Whether the chain begins afresh at each row."""


def first_rows(offsets: Array, lags: int) -> Array:
    """Where a sequence begins. Its first rows only supply `lags`, so the chain starts afresh after each of them."""
    firsts = np.zeros(offsets[-1] + 1, bool)
    firsts[np.minimum(offsets[:-1, None] + np.arange(lags + 1), offsets[1:, None])] = True
    return firsts[:-1]


def varying_chunks(family: Family, logit: Logit, series: Series) -> list[VaryingChunk]:
    k, firsts, chunks = logit.shape[0], first_rows(series.offsets, family.lags), []
    if (longest := np.diff(series.offsets).max()) * k * k > MOST_NUMBERS:
        most = MOST_NUMBERS // k**2
        raise InputError(f"with covariates and {k} states a sequence may have {most:,} rows, not {longest:,}")
    for rows in series.slices(max(1024, CHUNK_NUMBERS // k**2)):
        with renumbered(lambda row, first=rows.start: first + row):  # type: ignore[misc]
            cells = family.encode(series.rows(rows.start, rows.stop))
        chunks.append(
            VaryingChunk(rows, cells, logit.terms(series.get("covariates")[rows], ~firsts[rows]), firsts[rows])
        )
    return chunks


def smooth(
    tiles: Array, start: Array, transitions: Array, firsts: Array, filtered: bool = False
) -> tuple[Array, Array, Array]:
    """Turn tiles of log densities into each state's probabilities, for climbs that are joined along the first axis.

    Returns the expected first states, the expected moves into each row, and the log-likelihoods. With `filtered` the
    probabilities are given only the rows so far, and there are no expectations.
    """
    (_, k, n), starts = transitions.shape, np.zeros(len(start))
    moves, totals = np.empty(transitions.shape), np.empty(len(start) // k)
    work = np.empty((n + 2, k + 1))
    _smooth(tiles, np.maximum(start, LEAST_START), transitions, firsts, filtered, work, starts, moves, totals)
    tiles[-1, :, n % 8 or 8 :] = 0
    return starts, moves, totals


@kernel
def _smooth(
    tiles: Array,
    start: Array,
    transitions: Array,
    firsts: Array,
    filtered: bool,
    work: Array,
    starts: Array,
    moves: Array,
    totals: Array,
) -> None:
    """work[t] has the normalised forward values and their inverse sum. Its last two rows serve the backward pass."""
    _, k, n = transitions.shape
    for climb in range(len(totals)):
        top, total, product = climb * k, 0.0, 1.0
        for t in range(n):
            largest, whole = -inf, 0.0
            for j in range(k):
                largest = max(largest, tiles[t >> 3, top + j, t & 7])
            for j in range(k):
                ahead = start[top + j]
                if not firsts[t]:
                    ahead = 0.0
                    for i in range(k):
                        ahead += work[t - 1, i] * transitions[top + i, j, t]
                tiles[t >> 3, top + j, t & 7] = density = exp(tiles[t >> 3, top + j, t & 7] - largest)
                work[t, j] = ahead * density
                whole += ahead * density
            work[t, k] = inverse = 1 / whole
            for j in range(k):
                work[t, j] *= inverse
            total, product = total + largest, product * whole
            if product < 1e-150:  # one logarithm serves many rows
                total, product = total + log(product), 1.0
        totals[climb] = total + log(product)
        for t in range(n - 1, -1, -1):
            for j in range(k):
                behind = 1.0 if filtered or t == n - 1 or firsts[t + 1] else work[n, j]
                work[n + 1, j] = tiles[t >> 3, top + j, t & 7] * behind * work[t, k]
                tiles[t >> 3, top + j, t & 7] = work[t, j] * behind
                starts[top + j] += work[t, j] * behind * firsts[t]
            for i in range(k):
                behind, before = 0.0, 0.0 if firsts[t] else work[t - 1, i]
                for j in range(k):
                    onward = transitions[top + i, j, t] * work[n + 1, j]
                    moves[top + i, j, t] = before * onward
                    behind += onward
                work[n, i] = behind


def best_path(tiles: Array, start: Array, log_transitions: Array, firsts: Array, path: Array) -> float:
    """Fill in Viterbi's `path`, and return its log-probability together with the data."""
    k, _, n = log_transitions.shape
    log_start, sources = np.log(np.maximum(start, LEAST_START)), np.empty((n, k), np.uint16)
    return _best_path(tiles, log_start, log_transitions, firsts, np.zeros((2, k)), sources, path)


@kernel
def _best_path(
    tiles: Array, log_start: Array, log_transitions: Array, firsts: Array, scores: Array, sources: Array, path: Array
) -> float:
    k, _, n = log_transitions.shape
    for t in range(n):
        for j in range(k):
            best, sources[t, j] = -inf, 0
            for i in range(k):
                score = scores[~t & 1, i] + (log_start[j] if firsts[t] else log_transitions[i, j, t])
                if score > best:
                    best, sources[t, j] = score, i
            scores[t & 1, j] = best + tiles[t >> 3, j, t & 7]
    state = 0
    for j in range(k):
        state = j if scores[~n & 1, j] > scores[~n & 1, state] else state
    log_probability = scores[~n & 1, state]
    for t in range(n - 1, -1, -1):
        path[t] = state
        state = int(sources[t, state])
    return log_probability

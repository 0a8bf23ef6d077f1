"""Finding the few windows that reach a score, 16 positions on both strands at a time.

A window's shortfall from the best possible score is scaled so that the allowed shortfall is 254, rounded down, and
added up in saturating bytes. Windows that end at 255 cannot pass; the others are scored exactly.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel

GROUP = 16  # positions; with two strands they fill a 256-bit register
BYTES = ir.VectorType(ir.IntType(8), 2 * GROUP)
FAILED = 255  # where a saturating byte stops
BUFFER = 1 << 12  # hits that one kernel call returns; more would only waste memory on rare motifs


def word_length(size: int) -> int:
    return 4 if size == 4 else 1


def packed_words(codes: Array, size: int) -> Array:
    """A byte for each word of the sequence, and padding. An unknown base counts as an A until the exact check."""
    words = np.zeros(len(codes) // word_length(size) + 2 * GROUP, np.uint8)
    if size == 4:
        _pack_bases(codes, words)
    else:
        words[: len(codes)] = codes
    return words


class Prefilter:
    """The table of byte shortfalls for one motif and threshold."""

    def __init__(self, points: Array, least_total: int, both_strands: bool) -> None:
        width, size = points.shape
        self.least_total = least_total
        self.points = np.stack([points, points[::-1, ::-1]])[: 1 + both_strands]
        self.word_length = length = word_length(size)
        self.n_words = -(-(width + GROUP - 1) // length)
        allowed = max(int(points.max(1).sum()) - least_total, 1)
        # Rows run from right to left, since later windows see a word at a smaller offset.
        last = (self.n_words - 1) * length
        shortfalls = np.zeros((size + 1, last + GROUP + length - 1, 2), np.int64)
        columns = slice(last + length - width, last + length)
        shortfalls[:size, columns, : len(self.points)] = (self.points.max(2, keepdims=True) - self.points)[:, ::-1].T
        shortfalls[:, columns, len(self.points) :] = shortfalls[size, columns] = 2 * allowed
        self.table = np.empty((256 if size == 4 else size + 1, 2 * (last + GROUP)), np.uint8)
        scaled = np.minimum(shortfalls.reshape(size + 1, -1) * ((FAILED - 1) / allowed), FAILED)
        _tabulate(scaled.astype(np.float32), length, self.table)

    def search(self, codes: Array, words: Array, first: int, stop: int) -> Array:
        """(3, windows): position, strand and total of those that start in a range. `first` is a multiple of GROUP."""
        stop = min(stop, len(codes) - self.points.shape[1] + 1)
        parts = [np.empty((3, 0), np.int64)]
        while first < stop:
            found = np.empty((3, BUFFER), np.int64)
            first, n_found = _search(
                self.table, self.word_length, words, codes, self.points, self.least_total, first, stop, found
            )
            parts.append(found[:, :n_found])
        return np.concatenate(parts, axis=1)


@intrinsic
def _passing(typing: Any, table: Any, words: Any, first: Any, n_words: Any, step: Any) -> Any:
    """A bit for each of the 32 bytes that stays below 255 when the rows of `n_words` words are added.

    Each word's row is read `step` bytes further to the left than the one before, the last one from its start.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, words = (context.make_array(signature.args[i])(context, builder, values[i]) for i in range(2))
        first, n_words, step = values[2:]
        stride = cgutils.unpack_tuple(builder, table.strides)[0]
        add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(BYTES, [BYTES, BYTES]), "llvm.uadd.sat.v32i8"
        )
        total = cgutils.alloca_once(builder, BYTES)
        builder.store(ir.Constant(BYTES, None), total)
        last = builder.add(first, builder.sub(n_words, n_words.type(1)))
        with cgutils.for_range(builder, n_words) as loop:
            word = builder.zext(builder.load(builder.gep(words.data, [builder.sub(last, loop.index)])), stride.type)
            row = builder.gep(table.data, [builder.add(builder.mul(word, stride), builder.mul(loop.index, step))])
            shortfalls = builder.load(builder.bitcast(row, BYTES.as_pointer()), align=1)
            builder.store(builder.call(add, [builder.load(total), shortfalls]), total)
        passing = builder.icmp_unsigned("!=", builder.load(total), ir.Constant(BYTES, [FAILED] * BYTES.count))
        return builder.zext(builder.bitcast(passing, ir.IntType(BYTES.count)), ir.IntType(64))

    return types.int64(table, words, types.int64, types.int64, types.int64), emit


@kernel
def _pack_bases(codes: Array, words: Array) -> None:
    n_whole = len(codes) // 4
    for k in range(n_whole):
        word = 0
        for i in range(4):
            word |= (lanes.at(codes, (4 * k + i,)) & 3) << 2 * i
        words[k] = word
    for i in range(len(codes) - 4 * n_whole):
        words[n_whole] |= (codes[4 * n_whole + i] & 3) << 2 * i


@kernel
def _tabulate(shortfalls: Array, length: int, table: Array) -> None:
    sums = np.empty(table.shape[1], np.float32)
    for word in range(len(table)):
        for e in range(len(sums)):
            sums[e] = 0.0
        for k in range(length):
            row = shortfalls[word >> 2 * k & 3 if length > 1 else word, 2 * (length - 1 - k) :]
            for e in range(len(sums)):
                sums[e] += row[e]
        entries = table[word]
        for e in range(len(sums)):
            entries[e] = min(np.int32(sums[e]), np.int32(FAILED))


@kernel
def _search(
    table: Array,
    length: int,
    words: Array,
    codes: Array,
    points: Array,
    least: int,
    first: int,
    stop: int,
    found: Array,
) -> tuple[int, int]:
    """Returns where it stopped, which is early if `found` is full, and how many it found."""
    _, width, size = points.shape
    n_words, shift, n_found = (width + GROUP + length - 2) // length, length // 2, 0
    for group in range(first, stop, GROUP):
        passing = _passing(table, words, group >> shift, n_words, 2 * length)
        if passing == 0:
            continue
        if n_found + 2 * GROUP > found.shape[1]:
            return group, n_found
        for lane in range(2 * min(GROUP, stop - group)):
            if passing >> lane & 1:
                start, strand, total = group + (lane >> 1), lane & 1, 0
                for c in range(width):
                    code = codes[start + c]
                    if code == size:
                        total = -1
                        break
                    total += points[strand, c, code]
                if total >= least:
                    found[0, n_found], found[1, n_found], found[2, n_found] = start, strand, total
                    n_found += 1
    return stop, n_found

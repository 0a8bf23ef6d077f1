"""Random sequences that keep each sequence's own word counts."""

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine.values import Array
from emstep.kernels.jit import helper, kernel


def shuffled(sequences: Sequences, n_copies: int, rng: np.random.Generator) -> Sequences:
    """`n_copies` of each sequence in turn, drawn uniformly from those with its 3-mer counts (protein: its letters).

    An unknown letter counts as a letter of its own.
    """
    alphabet, lengths = sequences.alphabet, np.repeat(sequences.lengths, n_copies)
    codes = np.empty(lengths.sum(), np.uint8)
    order = 2 if alphabet.nucleic else 0
    state = rng.integers(1 << 63, size=1, dtype=np.uint64)
    _shuffle(sequences.codes, sequences.offsets, alphabet.size + 1, order, n_copies, state, codes)
    return Sequences(alphabet, [""] * len(lengths), codes, np.concatenate([[0], np.cumsum(lengths)]))


@helper
def _below(n: int, state: Array) -> int:
    """From the high bits of Knuth's MMIX generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64(state[0] >> np.uint64(33)) * n >> 31)


@kernel
def _shuffle(codes: Array, offsets: Array, base: int, order: int, n_copies: int, state: Array, out: Array) -> None:
    """A random Eulerian walk on the graph whose nodes are contexts and whose edges are letters (Kandel et al. 1996).

    Each node's last exit comes from a random tree into the final node (Wilson 1996); its others come in any order.
    """
    n_nodes = base**order
    following = np.empty((n_nodes, base), np.int64)
    for node in range(n_nodes):
        for letter in range(base):
            following[node, letter] = (node * base + letter) % n_nodes
    firsts, cursors, last_exits = (
        np.empty(n_nodes + 1, np.int64),
        np.empty(n_nodes, np.int64),
        np.empty(n_nodes, np.int64),
    )
    in_tree = np.empty(n_nodes, np.bool_)
    exits = np.empty(len(codes), np.uint8)
    written = 0
    for i in range(len(offsets) - 1):
        sequence = codes[offsets[i] : offsets[i + 1]]
        n_head, origin = min(order, len(sequence)), 0
        for p in range(n_head):
            origin = following[origin, sequence[p]]
        for node in range(n_nodes + 1):
            firsts[node] = 0
        node = origin
        for p in range(n_head, len(sequence)):
            firsts[node + 1] += 1
            node = following[node, sequence[p]]
        for node in range(n_nodes):
            firsts[node + 1] += firsts[node]
            cursors[node] = firsts[node]
        final = origin
        for p in range(n_head, len(sequence)):
            exits[cursors[final]] = sequence[p]
            cursors[final] += 1
            final = following[final, sequence[p]]
        for _ in range(n_copies):
            for node in range(n_nodes):
                in_tree[node] = node == final or firsts[node] == firsts[node + 1]
            for source in range(n_nodes):
                node = source
                while not in_tree[node]:
                    last_exits[node] = firsts[node] + _below(firsts[node + 1] - firsts[node], state)
                    node = following[node, exits[last_exits[node]]]
                node = source
                while not in_tree[node]:
                    in_tree[node] = True
                    chosen, end = last_exits[node], firsts[node + 1] - 1
                    exits[chosen], exits[end] = exits[end], exits[chosen]
                    node = following[node, exits[end]]
            for node in range(n_nodes):
                cursors[node] = firsts[node]
                for k in range(firsts[node + 1] - firsts[node] - (node != final) - 1, 0, -1):
                    here, there = firsts[node] + k, firsts[node] + _below(k + 1, state)
                    exits[here], exits[there] = exits[there], exits[here]
            node = origin
            for p in range(len(sequence)):
                letter = sequence[p]
                if p >= n_head:
                    letter = exits[cursors[node]]
                    cursors[node] += 1
                    node = following[node, letter]
                out[written] = letter
                written += 1

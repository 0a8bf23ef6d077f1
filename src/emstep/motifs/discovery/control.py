"""Sequences that should lack the motifs: cut to the input's lengths."""

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine.values import Array
from emstep.motifs.discovery.corpus import Corpus
from emstep.motifs.model.background import Background

CONTROL_LETTERS = 2_000_000  # the most that are used; the test takes no more for its largest held-out set


def control_corpus(
    control: Sequences, like: Sequences, background: Background, shortest_repeat: int | None, rng: np.random.Generator
) -> Corpus:
    """Pieces about as long as the sequences that they are `like`, in random order and masked as those are."""
    starts, lengths = _pieces(control, like)
    order = rng.permutation(len(starts))
    order = order[: max(int(np.searchsorted(np.cumsum(lengths[order]), CONTROL_LETTERS)), min(len(like), 100))]
    pieces = control.stretches(starts[order], lengths[order])
    return Corpus(pieces, background, [np.arange(len(pieces))], shortest_repeat)


def _pieces(control: Sequences, like: Sequences) -> tuple[Array, Array]:
    """The starts and lengths of separate stretches of the control."""
    n_pieces = np.maximum(control.lengths // max(int(np.median(like.lengths)), 1), control.lengths > 0)
    owners = np.repeat(np.arange(len(control)), n_pieces)
    lengths = control.lengths[owners] // n_pieces[owners]
    return control.offsets[owners] + (np.arange(len(owners)) - np.searchsorted(owners, owners)) * lengths, lengths


def matched(tested: Sequences, control: Sequences, most: int, rng: np.random.Generator) -> tuple[Sequences, Sequences]:
    """For each tested sequence, up to `most` separate stretches of the control, all cut to the same length.

    If the control has fewer stretches than there are sequences, a random choice of those is tested.
    """
    starts, lengths = _pieces(control, tested)
    n_tested = min(len(tested), len(starts))
    tested = tested.take(rng.permutation(len(tested))) if n_tested < len(tested) else tested
    chosen = rng.permutation(len(starts))[: n_tested * min(most, len(starts) // n_tested)]
    chosen = chosen[np.argsort(lengths[chosen], kind="stable")].reshape(n_tested, -1)
    order = np.argsort(tested.lengths[:n_tested], kind="stable")
    shared = np.minimum(tested.lengths[order], lengths[chosen].min(1))

    def middles(source: Sequences, starts: Array, lengths: Array, kept: Array) -> Sequences:
        return source.stretches(starts + (lengths - kept) // 2, kept)

    negatives = middles(control, starts[chosen.ravel()], lengths[chosen.ravel()], np.repeat(shared, chosen.shape[1]))
    return middles(tested, tested.offsets[order], tested.lengths[order], shared), negatives

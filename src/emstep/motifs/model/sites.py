"""Picking a motif's sites out of the scores of all windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.motifs.model.chunks import Chunks, SequenceChunk
from emstep.motifs.model.posteriors import ZONES, add_by_zone
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.site_models import MotifParams
from emstep.motifs.model.windows import score_windows, tabulate


class Sites(NamedTuple):
    """Windows chosen as sites of one motif, an array per field."""

    sequence: Array
    """The number of the sequence in the input."""
    start: Array
    """The leftmost letter, from 0."""
    variant: Array
    score: Array
    """Log-odds against the background, with those of the spacer's length and the site's zone."""
    letters: Array
    """(sites, columns): codes as the motif reads them, with any flanks asked for."""

    @staticmethod
    def joined(parts: Sequence["Sites"]) -> "Sites":
        return parts[0] if len(parts) == 1 else Sites(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Array | slice) -> "Sites":
        return Sites(*(column[which] for column in self))

    def best_first(self) -> "Sites":
        return self.take(np.argsort(-self.score, kind="stable"))


class SitePicker:
    """Sites that score above `threshold`: the best of each sequence, or all that no better site overlaps."""

    def __init__(self, shape: MotifShape, params: MotifParams, threshold: float, one_per_sequence: bool) -> None:
        self.shape = shape
        self.size = params.matrix.shape[1]
        self.tables = tabulate(shape, np.log(params.matrix))
        self.zone_bonuses = (
            None if params.positions is None else np.log(params.positions / (params.positions @ np.diff([0, *ZONES])))
        )
        self.bonuses = np.log(params.gaps)[shape.gap - shape.gaps.start]
        self.threshold = threshold
        self.one_per_sequence = one_per_sequence

    def pick(self, chunk: SequenceChunk) -> tuple[Array, Array, Array]:
        """Variants, positions in the chunk and scores."""
        scores = score_windows(self.shape, self.tables, chunk)
        if len(self.shape.gaps) > 1:
            scores += self.bonuses[:, None]
        if self.zone_bonuses is not None:
            add_by_zone(scores, chunk.starts, chunk.lengths - (self.shape.spans[0] - 1), self.zone_bonuses)
        if self.one_per_sequence:
            variants, positions = np.empty((2, len(chunk.lengths)), np.int64)
            _best_windows(scores, chunk.starts, variants, positions)
            kept = scores[variants, positions] > self.threshold
        else:
            found = np.flatnonzero(scores > self.threshold)
            variants, positions = np.divmod(found[np.argsort(-scores.ravel()[found], kind="stable")], scores.shape[1])
            kept = kept_apart(positions, self.shape.spans[variants], np.zeros(len(chunk.codes), bool))
        return variants[kept], positions[kept], scores[variants[kept], positions[kept]]

    def collect(self, data: Chunks, margin: int = 0) -> Sites:
        shape, parts = self.shape, []
        columns = shape.flanked_columns(margin) if margin else shape.columns
        for chunk in data:
            variants, positions, scores = self.pick(chunk)
            owners = chunk.sequence_at(positions)
            starts, letters = positions - chunk.starts[owners], np.empty((len(owners), columns.shape[1]), np.uint8)
            _read(chunk.codes, chunk.starts, owners, starts, variants, columns, shape.reverse, self.size, letters)
            parts.append(Sites(chunk.numbers[owners], starts, variants, scores, letters))
        return Sites.joined(parts)


def letters_at(sequences: Sequences, shape: MotifShape, sites: Sites, columns: Array) -> Array:
    """Like `Sites.letters` for any `columns` (variants, n), but from the input, where nothing is erased."""
    letters, size = np.empty((len(sites.start), columns.shape[1]), np.uint8), sequences.alphabet.size
    _read(sequences.codes, sequences.offsets, *sites[:3], columns, shape.reverse, size, letters)
    return letters


def letter_counts(letters: Array, size: int) -> Array:
    """(columns, size), without the unknown letters."""
    width = letters.shape[1]
    cells = np.bincount((letters + (size + 1) * np.arange(width)).ravel(), minlength=width * (size + 1))
    return cells.reshape(width, -1)[:, :size].astype(float)


@kernel
def _best_windows(scores: Array, starts: Array, variants: Array, positions: Array) -> None:
    for i in range(len(positions)):
        best = scores[0, starts[i]]
        variants[i], positions[i] = 0, starts[i]
        for v in range(len(scores)):
            for group in range(starts[i], starts[i + 1], lanes.WIDTH):
                if lanes.bits_above(lanes.load(scores, (v, group)), best):
                    for p in range(group, group + lanes.WIDTH):
                        if lanes.at(scores, (v, p)) > best + 1e-9:  # a palindrome's strands differ only by rounding
                            best, variants[i], positions[i] = lanes.at(scores, (v, p)), v, p


@kernel
def kept_apart(positions: Array, spans: Array, taken: Array) -> Array:
    """Which sites no earlier kept one overlaps. `taken` has a False for each letter."""
    kept = np.ones(len(positions), np.bool_)
    for k in range(len(positions)):
        for p in range(positions[k], positions[k] + spans[k]):
            if taken[p]:
                kept[k] = False
                break
        if kept[k]:
            for p in range(positions[k], positions[k] + spans[k]):
                taken[p] = True
    return kept


@kernel
def _read(
    codes: Array,
    starts: Array,
    owners: Array,
    positions: Array,
    variants: Array,
    columns: Array,
    reverse: Array,
    size: int,
    letters: Array,
) -> None:
    for k in range(len(positions)):
        for c in range(columns.shape[1]):
            p = starts[owners[k]] + positions[k] + columns[variants[k], c]
            code = codes[p] if starts[owners[k]] <= p < starts[owners[k] + 1] else size
            letters[k, c] = size - 1 - code if reverse[variants[k]] and code < size else code

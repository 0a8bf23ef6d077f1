"""Where a search begins: enriched words at any size, and every substring as far as time allows."""

from collections.abc import Iterator
from itertools import takewhile, zip_longest
from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.motifs.model.chunks import Chunks, SequenceChunk, count_letters, count_sequences, erased
from emstep.motifs.search.similarity import MatrixSet
from emstep.motifs.search.space import MotifSpace, MotifStart
from emstep.motifs.search.substrings import Substrings
from emstep.motifs.search.words import (
    REACH,
    Word,
    conserved_stretches,
    contrasted_words,
    enriched_pairs,
    enriched_words,
    extended_words,
    patterns_for,
)

MOST_FOR_SUBSTRINGS = 60_000  # letters of DNA; in more, any motif that can be told from chance enriches some word
FEWEST_FOR_STRETCHES = 6000  # in fewer letters every substring is tried
# Larger budgets try more substrings of a medium input, at quadratic cost.
PAIR_BUDGET = 3e8  # seeds x windows, for each width
MATCH_BUDGET = 200_000  # seeds x sequences
WORD_FLANK = 2  # blank columns beside a word, which EM can fill before the first move
SITES_PER_WORD = 2  # about as many sites again differ from the word
SAME_SEED = 0.75  # cosine; higher spends starts on shifts of one word
KNOWN_SEED = 0.85  # cosine with an earlier motif; lower would skip its relatives

CENTRAL_SHARE = 0.2  # of a sequence, in which words are compared with the rest of it
CENTRAL_START = np.array([3.0, 3.0, 1.0, 0.5])  # the zones' weights for such a word
WIDER_GAIN = 4.0  # nats; flanks that agree this much join such a word, and less is often chance
LEAST_CONTRAST = 1.0  # nats beyond the cost of choosing the word; lower would spend starts on chance


class Seed(NamedTuple):
    blocks: list[Array]
    density: float
    """The number of sites expected per letter."""
    positions: Array | None = None


def motif_starts(
    space: MotifSpace,
    data: Chunks,
    sample: Chunks,
    n_starts: int,
    site_limits: tuple[int, int],
    known: MatrixSet,
    workers: Workers,
    negatives: Chunks = (),
    hurried: bool = False,
) -> Iterator[MotifStart]:
    """At least about `n_starts`, unlike each other and the `known` motifs, the most promising first.

    Words are counted in `data` and any `negatives`, and the starts are meant for `sample`. A `hurried` search tries a
    quarter as many substrings of DNA, which costs little where words give starts too.
    """
    kinds = [_word_seeds(space, data, workers)]
    if space.size > 4 or count_letters(data) <= MOST_FOR_SUBSTRINGS:
        budget = PAIR_BUDGET / (4 if hurried and space.size == 4 else 1)
        kinds.insert(0, _substring_seeds(space, sample, n_starts, site_limits, workers, budget))
    if space.size == 4 and not space.gaps and count_letters(data) > FEWEST_FOR_STRETCHES and space.widths[-1] > 8:
        kinds.append(_stretch_seeds(space, data))
    if negatives:
        kinds.insert(0, _contrast_seeds(space, data, negatives))
    if space.zoned:
        parts = zip(*(_centre_and_rest(chunk, space.size) for chunk in data), strict=True)
        kinds.append(seed._replace(positions=CENTRAL_START) for seed in _contrast_seeds(space, *parts))
    if space.gaps:
        kinds = [_pair_seeds(space, data), *(_with_second_block(space, kind) for kind in kinds)]
    elif space.palindrome:
        kinds = [(_centred(space, seed) for seed in kind) for kind in kinds]
    n_letters = count_letters(sample)
    for group in zip_longest(*(_distinct(space, kind, known) for kind in kinds)):
        for seed in filter(None, group):
            yield space.start(seed.blocks, seed.density * n_letters, sample, positions=seed.positions)


def _centre_and_rest(chunk: SequenceChunk, size: int) -> tuple[SequenceChunk, SequenceChunk]:
    reach = (CENTRAL_SHARE * chunk.lengths / 2).astype(np.int64) + 3  # half a word more
    first, stop = (chunk.starts[:-1] + np.clip(chunk.lengths // 2 + side * reach, 0, chunk.lengths) for side in (-1, 1))
    edges = np.concatenate([[0], np.column_stack([first, stop]).ravel(), [len(chunk.codes)]])
    central = np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))
    return erased(chunk, ~central, size), erased(chunk, central, size)


def _contrast_seeds(space: MotifSpace, data: Chunks, reference: Chunks) -> Iterator[Seed]:
    words = contrasted_words(data, reference, space.widths[-1], space.size, space.both_strands)
    for word in takewhile(lambda word: word.score > LEAST_CONTRAST, words):
        seed, codes = _word_seed(space, word), np.concatenate([word.left, word.right])
        if space.size == 4 and not space.gaps:
            number = codes[::-1] @ 4 ** np.arange(len(codes))
            around, left, right, gain = extended_words(
                data, number[None], len(codes), space.prior.letters, space.both_strands
            )
            if gain[0] > WIDER_GAIN:
                matrix = space.prior.matrix(around[0, REACH - left[0] : REACH + len(codes) + right[0]])
                seed = seed._replace(blocks=[0.85 * matrix + 0.15 * space.prior.letters])
        yield seed


def _word_seed(space: MotifSpace, word: Word) -> Seed:
    flank = space.blank(WORD_FLANK)
    columns = [flank, spelled(space, word.left), space.blank(word.gap), spelled(space, word.right), flank]
    return Seed([np.concatenate(columns)], SITES_PER_WORD * word.surplus)


def _distinct(space: MotifSpace, seeds: Iterator[Seed], known: MatrixSet) -> Iterator[Seed]:
    chosen = space.matrix_set()
    for seed in seeds:
        matrix = np.concatenate(seed.blocks)
        if chosen.similarity(matrix) < SAME_SEED and known.similarity(matrix) < KNOWN_SEED:
            chosen.add(matrix)
            yield seed


def _substring_seeds(
    space: MotifSpace, sample: Chunks, n_starts: int, site_limits: tuple[int, int], workers: Workers, budget: float
) -> Iterator[Seed]:
    chunk = sample[0]
    piece = None if space.model.one_per_sequence else max(50, int(chunk.starts[-1]) // 200)
    text = Substrings(chunk, space.size, space.both_strands, piece)
    n_letters = min(int(chunk.lengths.sum()), int(text.starts[-1]))
    n_seeds = int(min(budget / len(text.codes), MATCH_BUDGET / text.n_owners))
    share = text.n_owners / count_sequences(sample) if piece is None else n_letters / count_letters(sample)
    most = min(max(round(site_limits[1] * share), 1), text.n_owners)
    levels = np.array(_geometric_steps(min(max(round(site_limits[0] * share), 2), most), most, 1.7))
    widths = _geometric_steps(space.widths[0], space.widths[-1], 1.5)
    if space.gaps:
        widths = _geometric_steps(min(6, space.widths[-1]), max(min(6, space.widths[-1]), space.widths[-1] // 2), 1.5)
    n_best = -(-2 * n_starts // (len(levels) * len(widths)))
    found = workers.map(lambda width: list(text.best_alignments(width, levels, n_seeds, n_best, space.prior)), widths)
    for alignment in sorted((each for group in found for each in group), key=lambda each: -each.score):
        yield Seed([space.prior.matrix(alignment.counts)], alignment.n_sites / n_letters)


def _geometric_steps(lowest: int, highest: int, ratio: float) -> list[int]:
    n_steps = 1 + int(np.ceil(np.log(highest / lowest) / np.log(ratio) - 0.2))
    return sorted({round(step) for step in np.geomspace(lowest, highest, max(n_steps, 2))})


def spelled(space: MotifSpace, codes: Array) -> Array:
    """A matrix that leans towards a word."""
    return 0.5 * np.eye(space.size)[codes] + 0.5 * space.prior.substitutions[codes]


def _word_seeds(space: MotifSpace, data: Chunks, workers: Workers) -> Iterator[Seed]:
    n_letters = count_letters(data)
    patterns = patterns_for(space.size, min(8, space.widths[-1]) if space.gaps else space.widths[-1], n_letters)
    for word in enriched_words(data, patterns, space.size, space.both_strands, space.palindrome, workers):
        yield _word_seed(space, word)


def _stretch_seeds(space: MotifSpace, data: Chunks) -> Iterator[Seed]:
    for counts in conserved_stretches(data, space.prior.letters, space.both_strands):
        yield Seed([space.prior.matrix(counts)], 3 * counts.max() / count_letters(data))


def _pair_seeds(space: MotifSpace, data: Chunks) -> Iterator[Seed]:
    assert space.gaps
    flank = space.blank(WORD_FLANK)
    halves = [half for half in ((3, 4) if space.size == 4 else (2,)) if 2 * half <= space.widths[-1]] or [2]
    words = [
        w
        for half in halves
        for w in enriched_pairs(data, half, space.gaps, space.size, space.both_strands, space.palindrome)
    ]
    for word in sorted(words, key=lambda word: -word.score):
        inset = space.blank(word.gap // 2)
        left, right = [flank, spelled(space, word.left), inset], [inset, spelled(space, word.right), flank]
        yield Seed([np.concatenate(left), np.concatenate(right)], SITES_PER_WORD * word.surplus * len(space.gaps))


def _with_second_block(space: MotifSpace, seeds: Iterator[Seed]) -> Iterator[Seed]:
    """A block that is enriched by itself, with its mirror image or with a blank partner for EM to fill in."""
    for (block,), density, _ in seeds:
        if space.palindrome:
            yield Seed([block, block[::-1, ::-1]], density)
            yield Seed([block[::-1, ::-1], block], density)
        else:
            yield Seed([block, space.blank(len(block))], density)
            yield Seed([space.blank(len(block)), block], density)


def _centred(space: MotifSpace, seed: Seed) -> Seed:
    """Padded so that its middle is where it best mirrors itself."""
    (matrix,), density, _ = seed
    centred = matrix - space.prior.letters
    overlaps = sum(np.convolve(centred[:, letter], centred[:, 3 - letter]) for letter in range(4))
    excess = int(np.argmax(overlaps)) + 1 - len(matrix)
    padded = np.concatenate([space.blank(max(-excess, 0)), matrix, space.blank(max(excess, 0))])
    cut = max(len(padded) - space.widths[-1] + 1, 0) // 2
    return Seed([padded[cut : len(padded) - cut]], density)

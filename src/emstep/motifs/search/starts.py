"""Where a search begins: enriched words at any size, and every substring as far as time allows."""

from collections.abc import Iterator
from itertools import islice, zip_longest

import numpy as np

from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.motifs.model.chunks import Chunks, count_letters, count_sequences
from emstep.motifs.search.similarity import MatrixSet
from emstep.motifs.search.space import MotifSpace, MotifStart
from emstep.motifs.search.substrings import Substrings
from emstep.motifs.search.words import conserved_stretches, enriched_pairs, enriched_words, patterns_for

MOST_FOR_SUBSTRINGS = 60_000  # letters of DNA; in more, any motif that can be told from chance enriches some word
FEWEST_FOR_STRETCHES = 6000  # in fewer letters every substring is tried
# Larger budgets try more substrings of a medium input, at quadratic cost.
PAIR_BUDGET = 3e8  # seeds x windows, for each width
MATCH_BUDGET = 200_000  # seeds x sequences
WORD_FLANK = 2  # blank columns beside a word, which EM can fill before the first move
SITES_PER_WORD = 2  # about as many sites again differ from the word
SAME_SEED = 0.75  # cosine; higher spends starts on shifts of one word
KNOWN_SEED = 0.85  # cosine with an earlier motif; lower would skip its relatives

Seed = tuple[list[Array], float]
"""The blocks of a matrix, and the number of sites expected per letter."""


def choose_starts(
    space: MotifSpace,
    data: Chunks,
    sample: Chunks,
    n_starts: int,
    site_limits: tuple[int, int],
    known: MatrixSet,
    workers: Workers,
) -> list[MotifStart]:
    """Unlike each other and the `known` motifs. Words are counted in `data`, and the starts are meant for `sample`."""
    kinds = [_word_seeds(space, data, workers)]
    if space.size > 4 or count_letters(data) <= MOST_FOR_SUBSTRINGS:
        kinds.insert(0, _substring_seeds(space, sample, n_starts, site_limits, workers))
    if space.size == 4 and not space.gaps and count_letters(data) > FEWEST_FOR_STRETCHES and space.widths[-1] > 8:
        kinds.append(_stretch_seeds(space, data))
    if space.gaps:
        kinds = [_pair_seeds(space, data), *(_with_second_block(space, kind) for kind in kinds)]
    elif space.palindrome:
        kinds = [(_centred(space, seed) for seed in kind) for kind in kinds]
    kinds = [_distinct(space, kind, known) for kind in kinds]
    seeds = (seed for group in zip_longest(*kinds) for seed in group if seed is not None)
    n_letters = count_letters(sample)
    return [space.start(blocks, density * n_letters, sample) for blocks, density in islice(seeds, n_starts)]


def _distinct(space: MotifSpace, seeds: Iterator[Seed], known: MatrixSet) -> Iterator[Seed]:
    chosen = space.matrix_set()
    for seed in seeds:
        matrix = np.concatenate(seed[0])
        if chosen.similarity(matrix) < SAME_SEED and known.similarity(matrix) < KNOWN_SEED:
            chosen.add(matrix)
            yield seed


def _substring_seeds(
    space: MotifSpace, sample: Chunks, n_starts: int, site_limits: tuple[int, int], workers: Workers
) -> Iterator[Seed]:
    chunk = sample[0]
    piece = None if space.model.one_per_sequence else max(50, int(chunk.starts[-1]) // 200)
    text = Substrings(chunk, space.size, space.both_strands, piece)
    n_letters = min(int(chunk.lengths.sum()), int(text.starts[-1]))
    n_seeds = int(min(PAIR_BUDGET / len(text.codes), MATCH_BUDGET / text.n_owners))
    share = text.n_owners / count_sequences(sample) if piece is None else n_letters / count_letters(sample)
    most = min(max(round(site_limits[1] * share), 1), text.n_owners)
    levels = np.array(_geometric_steps(min(max(round(site_limits[0] * share), 2), most), most, 1.7))
    widths = _geometric_steps(space.widths[0], space.widths[-1], 1.5)
    if space.gaps:
        widths = _geometric_steps(min(6, space.widths[-1]), max(min(6, space.widths[-1]), space.widths[-1] // 2), 1.5)
    n_best = -(-2 * n_starts // (len(levels) * len(widths)))
    found = workers.map(lambda width: list(text.best_alignments(width, levels, n_seeds, n_best, space.prior)), widths)
    for alignment in sorted((each for group in found for each in group), key=lambda each: -each.score):
        yield [space.prior.matrix(alignment.counts)], alignment.n_sites / n_letters


def _geometric_steps(lowest: int, highest: int, ratio: float) -> list[int]:
    n_steps = 1 + int(np.ceil(np.log(highest / lowest) / np.log(ratio) - 0.2))
    return sorted({round(step) for step in np.geomspace(lowest, highest, max(n_steps, 2))})


def spelled(space: MotifSpace, codes: Array) -> Array:
    """A matrix that leans towards a word."""
    return 0.5 * np.eye(space.size)[codes] + 0.5 * space.prior.substitutions[codes]


def _word_seeds(space: MotifSpace, data: Chunks, workers: Workers) -> Iterator[Seed]:
    n_letters, flank = count_letters(data), space.blank(WORD_FLANK)
    patterns = patterns_for(space.size, min(8, space.widths[-1]) if space.gaps else space.widths[-1], n_letters)
    for word in enriched_words(data, patterns, space.size, space.both_strands, space.palindrome, workers):
        columns = [flank, spelled(space, word.left), space.blank(word.gap), spelled(space, word.right), flank]
        yield [np.concatenate(columns)], SITES_PER_WORD * word.surplus


def _stretch_seeds(space: MotifSpace, data: Chunks) -> Iterator[Seed]:
    for counts in conserved_stretches(data, space.prior.letters, space.both_strands):
        yield [space.prior.matrix(counts)], 3 * counts.max() / count_letters(data)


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
        yield [np.concatenate(left), np.concatenate(right)], SITES_PER_WORD * word.surplus * len(space.gaps)


def _with_second_block(space: MotifSpace, seeds: Iterator[Seed]) -> Iterator[Seed]:
    """A block that is enriched by itself, with its mirror image or with a blank partner for EM to fill in."""
    for (block,), density in seeds:
        if space.palindrome:
            yield [block, block[::-1, ::-1]], density
            yield [block[::-1, ::-1], block], density
        else:
            yield [block, space.blank(len(block))], density
            yield [space.blank(len(block)), block], density


def _centred(space: MotifSpace, seed: Seed) -> Seed:
    """Padded so that its middle is where it best mirrors itself."""
    (matrix,), density = seed
    centred = matrix - space.prior.letters
    overlaps = sum(np.convolve(centred[:, letter], centred[:, 3 - letter]) for letter in range(4))
    excess = int(np.argmax(overlaps)) + 1 - len(matrix)
    padded = np.concatenate([space.blank(max(-excess, 0)), matrix, space.blank(max(excess, 0))])
    cut = max(len(padded) - space.widths[-1] + 1, 0) // 2
    return [padded[cut : len(padded) - cut]], density

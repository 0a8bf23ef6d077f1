"""Starts for small input: every substring gathers its best match in each sequence (Bailey & Elkan 1995)."""

from collections.abc import Iterator
from math import inf, lgamma, log
from typing import NamedTuple

import numpy as np

from emstep.data.sequences import reverse_complement
from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import kernel
from emstep.motifs.model.chunks import SequenceChunk
from emstep.motifs.model.priors import ColumnPrior

POSITION_BITS = 16  # a match is one int32: its score, then its position
MOST_POSITIONS = 1 << POSITION_BITS
SEEDS_AT_ONCE = 2048  # their running scores fit the first-level cache
SCORE_RANGE = 12_000  # points for a whole window, so that sums stay within the upper 16 bits
NO_MATCH = -(1 << 31)


class SeedAlignment(NamedTuple):
    score: float
    counts: Array
    n_sites: int


class Substrings:
    """The text that is searched: the first sequences of a chunk, each followed by its reverse complement if wanted."""

    def __init__(self, chunk: SequenceChunk, size: int, both_strands: bool, piece: int | None) -> None:
        """With `piece`, each stretch of about that length may give a site; otherwise each sequence may."""
        n_strands = 1 + both_strands
        end = min(chunk.starts[-1], MOST_POSITIONS // n_strands - 1)
        self.starts = np.append(chunk.starts[chunk.starts < end], end)
        self.codes = np.append(chunk.codes[:end], np.uint8(size))
        self.size, self.n_strands = size, n_strands
        logs = np.append(np.diff(chunk.cumulative[: end + 1]), 0.0)
        if both_strands:
            self.codes = np.concatenate([self.codes, reverse_complement(self.codes[:-1]), self.codes[-1:]])
            logs = np.concatenate([logs, logs[-2::-1], [0.0]])
        self.cumulative = np.concatenate([[0.0], np.cumsum(logs)])
        self.n_unknown = np.concatenate([[0], np.cumsum(self.codes == size)])
        cuts = self.starts[:-1] if piece is None else np.arange(0, end, piece)
        self.owners = np.searchsorted(cuts, np.arange(end + 1), side="right") - 1
        self.n_owners = len(cuts)

    def best_alignments(
        self, width: int, levels: Array, n_seeds: int, n_best: int, prior: ColumnPrior
    ) -> Iterator[SeedAlignment]:
        """For each number of sites in `levels`, the `n_best` alignments that the first `n_seeds` substrings give."""
        if len(self.codes) <= width:
            return
        usable = self.n_unknown[width:] == self.n_unknown[:-width]
        background = self.cumulative[width:] - self.cumulative[:-width]
        matches = self._match(width, usable, background, min(n_seeds, len(self.owners) - width), prior)
        ratios = np.full((len(matches), len(levels)), -inf)
        n_log_n = np.arange(self.n_owners + 1) * np.log(np.maximum(np.arange(self.n_owners + 1), 1))
        _score_alignments(
            matches, self.codes, background, levels, n_log_n, np.empty((width, self.size), np.int32), ratios
        )
        n_windows = max(usable.sum() / self.n_owners, 1)
        for n_sites, column in zip(levels.tolist(), ratios.T, strict=True):
            placements = lgamma(self.n_owners + 1) - lgamma(n_sites + 1) - lgamma(self.n_owners - n_sites + 1)
            for _ in range(n_best):
                if not len(column) or column[seed := column.argmax()] == -inf:
                    break
                column[max(0, seed - width // 2) : seed + width // 2 + 1] = -inf
                sites = matches[seed, : -n_sites - 1 : -1] & (MOST_POSITIONS - 1)
                letters = self.codes[sites[:, None] + np.arange(width)] + self.size * np.arange(width)
                counts = np.bincount(letters.ravel(), minlength=width * self.size).reshape(width, -1).astype(float)
                ratio = prior.log_marginal(counts).sum() - background[sites].sum()
                yield SeedAlignment(ratio - placements - n_sites * log(n_windows), counts, n_sites)

    def _match(self, width: int, usable: Array, background: Array, n_seeds: int, prior: ColumnPrior) -> Array:
        """(usable seeds, owners): each seed's best match with each owner, worst first."""
        logs = np.log(prior.substitutions)
        scale = min(16.0, SCORE_RANGE / max(width * np.abs(logs).max(), np.abs(background).max()))
        scores = np.zeros((self.size + 1, self.size + 1), np.int32)
        scores[: self.size, : self.size] = np.rint(scale * logs.T).astype(np.int32) << POSITION_BITS
        bonuses = (np.rint(-scale * background).astype(np.int32) << POSITION_BITS) + np.arange(
            len(usable), dtype=np.int32
        )
        owners = self.owners if self.n_strands == 1 else np.concatenate([self.owners, self.owners[-1 - width :: -1]])
        owners = np.where(usable, np.resize(owners, len(usable)), -1)
        matches = [np.empty((0, self.n_owners), np.int32)]
        for first in range(0, n_seeds, SEEDS_AT_ONCE):
            n = min(SEEDS_AT_ONCE, n_seeds - first)
            profile = np.zeros((self.size + 1, n + 2 * width), np.int32)
            profile[:, width : n + 2 * width - 1] = scores[:, self.codes[first : first + n + width - 1]]
            best = np.full((self.n_owners, n), NO_MATCH, np.int32)
            _best_matches(profile, self.codes, width, owners, bonuses, best)
            matches.append(best.T[usable[first : first + n]])
        return np.sort(np.concatenate(matches), axis=1)


@kernel
def _best_matches(profile: Array, codes: Array, width: int, owners: Array, bonuses: Array, best: Array) -> None:
    """Seed i + 1 against window j + 1 differs from seed i against window j by one letter at each end.

    `profile[letter, width + i]` scores a letter against the seeds' letter i, and is zero before the first.
    """
    n_seeds, n_windows = best.shape[1], len(owners)
    diagonals = np.zeros(n_seeds + n_windows + 2 * width, np.int32)
    for j in range(1 - width, n_windows):
        running = diagonals[n_windows - j :]
        entering, leaving = profile[codes[j + width - 1], width:], profile[codes[j - 1]] if j > 0 else profile[-1]
        for i in range(width - 1):
            running[i] += entering[i]
        running, entering, leaving = running[width - 1 :], entering[width - 1 :], leaving[width - 1 :]
        if j >= 0 and owners[j] >= 0:
            bonus, row = bonuses[j], best[owners[j]]
            for i in range(n_seeds):
                score = np.int32(running[i] + entering[i] - leaving[i])
                running[i] = score
                row[i] = max(row[i], np.int32(score + bonus))
        else:
            for i in range(n_seeds):
                running[i] += entering[i] - leaving[i]


@kernel
def _score_alignments(
    matches: Array, codes: Array, background: Array, levels: Array, n_log_n: Array, counts: Array, ratios: Array
) -> None:
    """The log-likelihood ratio of each seed's best matches, taken `levels` at a time."""
    width, size = counts.shape
    for seed in range(len(matches)):
        for c in range(width):
            for letter in range(size):
                counts[c, letter] = 0
        n, null = 0, 0.0
        for level in range(len(levels)):
            if matches[seed, matches.shape[1] - levels[level]] == NO_MATCH:
                break
            while n < levels[level]:
                n += 1
                site = matches[seed, matches.shape[1] - n] & (MOST_POSITIONS - 1)
                null += background[site]
                for c in range(width):
                    place = (c, lanes.at(codes, (site + c,)))
                    lanes.put(counts, place, lanes.at(counts, place) + 1)
            ratio = -null - width * n_log_n[n]
            for c in range(width):
                for letter in range(size):
                    ratio += lanes.at(n_log_n, (counts[c, letter],))
            ratios[seed, level] = ratio

"""Repeats, which are real enrichment but not independent evidence for a motif."""

from typing import Literal

import numpy as np

from emstep.engine.values import Array
from emstep.kernels.jit import helper, kernel
from emstep.motifs.model.chunks import Chunks, erased
from emstep.motifs.model.sites import letter_counts

LONGEST_PERIOD = 6
TANDEM_RUN = 8  # letters in a row that equal the letter one period earlier; shorter runs are common by chance
# Two stretches are copies if they align without gaps for this score. It takes 50 letters at 80% identity, as between
# Alus, and chance does not reach it among the letters that are compared at once.
MATCH, MISMATCH, COPY_SCORE = 2, -3, 50
# A match with a copy of a copy of a copy needs less, at any length: the ends of peaks cut most of a family short.
FAMILY_GENERATION, FAMILY_SCORE = 3, 34
X_DROP = 20  # an extension ends this far below its best score; more crosses poor stretches, at a cost for every seed
MOST_COMPARED = 12  # earlier occurrences of a seed; in a large family any few of them will do
CHUNKS_AT_ONCE = 128  # about 4 million letters; a family too rare to recur among them cannot pass for a motif
SIMPLE_REACH = 24  # a letter whose 4-mer occurred this recently is of low complexity, and its match scores nothing
FLANK = 32  # letters beside a site in which a repeat shows; more would mostly lie past the ends of peaks
BEYOND_MOTIF = 10  # conserved letters more than the widest motif that make a stretch a repeat
WIDEST_FACTOR = 24  # few factors bind more letters, so this stands for the widest motif when less is asked for
CONSERVED = 0.08  # nats a site, as at 45% identity with a consensus; lower would flag the faint flanks of true sites
CHANCE_GAIN = 2.4  # nats; a column of unrelated letters gains 1.5 on average
PERIODIC = 0.85  # the cosine of a motif with itself shifted by one period; a GC box has 0.7
TWIN_IDENTITY, TWIN_ODDS = 0.8, 300.0  # of two sites that descend from one, and the odds that make them twins

RepeatKind = Literal["tandem", "interspersed"]


def shortest_repeat(max_width: int) -> int:
    return max(max_width, WIDEST_FACTOR) + BEYOND_MOTIF


def in_tandem_repeats(codes: Array) -> Array:
    """Whether each base lies in a run such as AAAAAAAAA or CACACACACA."""
    inside = np.zeros(len(codes), bool)
    for period in range(1, LONGEST_PERIOD + 1):
        runs, length = (codes[period:] == codes[:-period]) & (codes[period:] < 4), 1
        while length < TANDEM_RUN:
            runs, length = runs[length:] & runs[:-length], 2 * length
        inside[np.flatnonzero(runs)[:, None] + np.arange(TANDEM_RUN + period)] = True
    return inside


def without_tandem_repeats(chunks: Chunks) -> Chunks:
    return [erased(chunk, in_tandem_repeats(chunk.codes), 4) for chunk in chunks]


def later_copies(codes: Array, shortest: int) -> Array:
    """Whether each base lies in a copy of an earlier stretch, on either strand. Unknown letters part sequences.

    Tandem repeats are spared even inside a copy, since a protein may bind them there.
    """
    seed_length = int(np.clip(np.log(len(codes) + 1) / np.log(4) + 1.5, 8, 12))
    copied, latest, earlier = (
        np.zeros(len(codes), np.uint8),
        np.zeros(4**seed_length, np.int32),
        np.zeros(len(codes), "i4"),
    )
    _mark_copies(codes, seed_length, shortest, np.empty(len(codes), np.int8), latest, earlier, copied)
    return (copied > 0) & ~in_tandem_repeats(codes) if copied.any() else copied > 0


def without_later_copies(chunks: Chunks, shortest: int) -> Chunks:
    """Each family of interspersed repeats, and each stretch that overlapping peaks share, then counts once."""
    masked = []
    for first in range(0, len(chunks), CHUNKS_AT_ONCE):
        group = chunks[first : first + CHUNKS_AT_ONCE]
        copied = later_copies(np.concatenate([chunk.codes for chunk in group]), shortest)
        parts = np.split(copied, np.cumsum([len(chunk.codes) for chunk in group]))
        masked += [erased(chunk, part, 4) if part.any() else chunk for chunk, part in zip(group, parts, strict=False)]
    return masked


def commonest_copy(unmasked: Chunks, masked: Chunks, width: int) -> Array | None:
    """The `width` letters that begin with the commonest word of the masked stretches, unless every word is rare."""
    codes, left = (np.concatenate([chunk.codes for chunk in chunks]) for chunks in (unmasked, masked))
    n_hidden = np.append(0, np.cumsum(codes != left))
    starts = np.flatnonzero((n_hidden[width:] - n_hidden[:-width]) == width)
    words = codes[starts[:, None] + np.arange(min(width, 12))] @ 4 ** np.arange(min(width, 12))
    _, firsts, counts = np.unique(words, return_index=True, return_counts=True)
    return codes[starts[firsts[counts.argmax()]] :][:width] if counts.max(initial=0) >= FAMILY_GENERATION else None


def repeat_kind(flanked_sites: Array, shortest: int, independent: bool) -> RepeatKind | None:
    """What most of these sites are part of, if anything. Each row has `FLANK` letters on both sides of a site.

    The sites should be `independent` if they come from sequences whose copies are masked.
    """
    counts = letter_counts(flanked_sites, 4)
    if _is_periodic(counts[FLANK:-FLANK]):
        return "tandem"
    if _conserved_length(counts) >= shortest:
        return "interspersed"
    tandem = in_tandem_repeats(np.pad(flanked_sites, ((0, 0), (0, 1)), constant_values=4).ravel())
    in_sites = tandem.reshape(len(flanked_sites), flanked_sites.shape[1] + 1)[:, FLANK : -FLANK - 1]
    if 2 * (in_sites.mean(1) >= 0.5).sum() > len(flanked_sites):
        return "tandem"
    return "interspersed" if independent and 2 * _have_twins(flanked_sites, counts).sum() > len(flanked_sites) else None


def _conserved_length(counts: Array) -> int:
    """Old repeats such as MIRs differ too much to be masked, but aligned on a motif they agree far beyond it."""
    n_known, letters = counts.sum(1, keepdims=True), counts.sum(0) + 1
    gains = (counts * np.log(np.maximum(counts, 1) / (np.maximum(n_known, 1) * letters / letters.sum()))).sum(1)
    excess = gains - CONSERVED * n_known[:, 0] - CHANCE_GAIN
    reaches = (np.cumsum(np.append(0.0, side)).argmax() for side in (excess[FLANK - 1 :: -1], excess[-FLANK:]))
    return int(len(excess) - 2 * FLANK + sum(reaches))


def _have_twins(flanked_sites: Array, counts: Array) -> Array:
    """Whether each site, alone or with a flank, is more like another than their profile explains.

    So it is with the ends of tRNA genes or Alus that a peak cuts too short to be masked.
    """
    letters = np.eye(5, 4, dtype=np.float32)[flanked_sites]
    profile = (counts + 1) / (counts + 1).sum(1, keepdims=True)
    log_odds = np.log(1 - TWIN_IDENTITY + TWIN_IDENTITY * letters / profile, dtype=np.float32) * letters.any(
        2, keepdims=True
    )

    def scores(first: int, stop: int) -> Array:
        a, b = (each[:, first:stop].reshape(len(letters), 4 * (stop - first)) for each in (log_odds, letters))
        return a @ b.T

    end = letters.shape[1] - FLANK
    total = scores(FLANK, end) + sum(
        np.maximum(scores(*side), 0) for side in ((FLANK // 2, FLANK), (end, end + FLANK // 2))
    )
    np.fill_diagonal(total, 0.0)
    return total.max(1, initial=0.0) > np.log(TWIN_ODDS * max(len(letters), 1))


def _is_periodic(counts: Array) -> bool:
    """Three periods or more: two are a dimer's site, or the GC box GGGGCGGGGC."""
    centred = counts - counts.mean(1, keepdims=True)
    pairs = ((centred[period:], centred[:-period]) for period in range(1, min(LONGEST_PERIOD, len(counts) // 3) + 1))
    return any(np.vdot(a, b) > PERIODIC * np.sqrt(np.vdot(a, a) * np.vdot(b, b)) for a, b in pairs)


@helper
def _extended(codes: Array, worth: Array, p: int, q: int, step: int, turned: bool) -> tuple[int, int]:
    """The best score of aligning from `p` in the direction `step` with the letters from `q`, and its length."""
    score, best, length, n = 0, 0, 0, 0
    while score > best - X_DROP and min(p, q) >= 0 and max(p, q) < len(codes) and codes[p] < 4 and codes[q] < 4:
        n += 1
        score += worth[p] if codes[p] == (3 - codes[q] if turned else codes[q]) else MISMATCH
        if score > best:
            best, length = score, n
        p, q = p + step, q + (-step if turned else step)
    return best, length


@kernel
def _mark_copies(
    codes: Array, k: int, shortest: int, worth: Array, latest: Array, earlier: Array, copied: Array
) -> None:
    """Seed and extend, as in BLAST (Altschul et al. 1990). `latest` and `earlier` chain the ends of each k-mer."""
    seen, word = np.full(256, -SIMPLE_REACH - 1, np.int64), 0
    for p in range(len(codes)):
        word = (word << 2 | codes[p] & 3) & 255
        worth[p] = 0 if p - seen[word] <= SIMPLE_REACH else MATCH
        seen[word] = p
    word, mirror, n_known, marked_to = 0, 0, 0, 0
    for p in range(len(codes)):
        code = int(codes[p])
        n_known = n_known + 1 if code < 4 else 0
        word, mirror = (word << 2 | code & 3) & (len(latest) - 1), mirror >> 2 | (3 - (code & 3)) << 2 * (k - 1)
        if n_known < k or not worth[p]:
            continue
        for strand in range(2):
            end, n_compared = int(latest[mirror if strand else word]), 0
            while end and n_compared < MOST_COMPARED and p >= marked_to:
                q = end - (k - 1) * strand
                left, n_left = _extended(codes, worth, p, q, -1, strand == 1)
                right, n_right = _extended(codes, worth, p + 1, q + 1 - 2 * strand, 1, strand == 1)
                is_long = left + right >= COPY_SCORE and n_left + n_right >= shortest
                if p - end > k and (is_long or (copied[q] >= FAMILY_GENERATION and left + right >= FAMILY_SCORE)):
                    marked_to, generation = p + n_right + 1, min(copied[q] + 1, FAMILY_GENERATION) if is_long else 1
                    for place in range(p + 1 - n_left, marked_to):
                        copied[place] = max(copied[place], generation)
                end, n_compared = int(earlier[end]), n_compared + 1
        earlier[p], latest[word] = latest[word], p

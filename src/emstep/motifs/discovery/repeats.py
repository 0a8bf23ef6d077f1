"""Repeats, which are real enrichment but not independent evidence for a motif."""

import numpy as np

from emstep.engine.values import Array
from emstep.kernels.jit import kernel
from emstep.kernels.lanes import count_bits

FLANK = 32  # bases, which fill one 64-bit word
LONGEST_PERIOD = 6
TANDEM_RUN = 8  # letters in a row that equal the letter one period earlier
MOST_COMPARED = 5000


def in_tandem_repeats(codes: Array) -> Array:
    """The positions of bases in runs such as AAAAAAAAA or CACACACACA."""
    inside = np.zeros(len(codes), bool)
    for period in range(1, LONGEST_PERIOD + 1):
        runs, length = (codes[period:] == codes[:-period]) & (codes[period:] < 4), 1
        while length < TANDEM_RUN:
            runs, length = runs[length:] & runs[:-length], 2 * length
        inside[np.flatnonzero(runs)[:, None] + np.arange(TANDEM_RUN + period)] = True
    return np.flatnonzero(inside)


def are_copies(flanked_sites: Array, first: int) -> Array:
    """From site `first` on: is a flank nearly that of an earlier site, as in Alus or duplicate records?"""
    flanks = np.stack([flanked_sites[:, :FLANK], flanked_sites[:, -FLANK:]], axis=1).astype(np.int64)
    places = 2 * np.arange(FLANK)
    bases, known = ((flanks & 3) << places).sum(2), ((flanks < 4) << places).sum(2)
    n = np.arange(2 * FLANK + 1)
    enough = np.ceil(0.3 * n + 2.5 * np.sqrt(n) + 0.01).astype(np.int64)  # 5.5 standard deviations above chance
    copies = np.zeros(len(flanks) - first, bool)
    _find_copies(bases, known, enough, copies)
    return copies


@kernel
def _find_copies(bases: Array, known: Array, enough: Array, copies: Array) -> None:
    for k in range(len(copies)):
        site = len(bases) - len(copies) + k
        for other in range(max(0, site - MOST_COMPARED), site):
            n_both, same_both = 0, 0
            for side in range(2):
                compared, differing = known[site, side] & known[other, side], bases[site, side] ^ bases[other, side]
                n, same = count_bits(compared), count_bits(compared & ~(differing | differing >> 1))
                copies[k] |= same >= enough[n]
                n_both, same_both = n_both + n, same_both + same
            if copies[k] or same_both >= enough[n_both]:
                copies[k] = True
                break

"""The sequences about the summits of peaks, and as many from the rest of the genome, matched for GC content."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from emstep.data.names import count_of
from emstep.data.sequences import Sequences, reverse_complement
from emstep.diagnostics import Diagnostic, Doubt, Reading
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.motifs.discovery.control import CONTROL_LETTERS
from emstep.motifs.discovery.options import MOST_LETTERS
from emstep.motifs.peaks.bed import NO_SUMMIT, Peaks
from emstep.motifs.peaks.genome import Genome

# Letters. Most sites lie within 50 of a summit, but the middle of a peak can miss the summit by as much again.
AT_SUMMIT, AT_MIDDLE = 100, 200
MOST_MISSING = 0.2  # of the peaks, on contigs that the genome lacks; more than its unplaced ones would explain
MOST_IN_GAPS = 0.02  # of the peaks in runs of N, where no read of the right assembly maps
CONTROLS_PER_PEAK = 4  # more give a small set a sharper test
BLOCK = 10_000  # letters read at one random place; longer blocks are quicker, and more alike within
BLOCKS_AT_ONCE, MOST_BATCHES = 200, 60  # 120 million letters hold some 5,000 windows of CpG islands
GC_BINS = 25
GC_TOLERANCE = 0.03


class ChromosomesRenamed(Reading):
    """The peaks and the genome spell the same chromosomes differently."""


class PeaksLeftOut(Reading):
    """Some peaks lie on contigs that the genome lacks."""


class WindowsCut(Reading):
    """Where the sequences came from."""


class OtherAssembly(Doubt):
    """The peaks may have been called on another assembly."""


class ControlUnmatched(Doubt):
    """The genome has too little sequence like the peaks' in GC content."""


class PeakWindows(NamedTuple):
    """Each sequence is named as by bedtools, chr1:100-200 or chr1:100-200(-), in the peaks' own spelling."""

    sequences: Sequences
    peaks: Peaks
    """Under the genome's names, and widened to hold their windows."""
    notes: list[Diagnostic]


def cut_windows(peaks: Peaks, genome: Genome, window: int | None) -> PeakWindows:
    """`window` letters about each summit or middle, or with 0 the whole peaks."""
    peaks, own_names, notes = _on_genome(peaks, genome)
    lengths, has_summit = np.array([genome.lengths[name] for name in own_names]), peaks.summit != NO_SUMMIT
    middles = np.where(has_summit, peaks.summit, (peaks.start + peaks.end) // 2)
    if (beyond := np.flatnonzero((middles >= lengths) & (peaks.end > lengths))).size:
        k, others = beyond[0], f" ({beyond.size:,} peaks do)" * (beyond.size > 1)
        raise InputError(
            f"{peaks.place(k)} lies past the end of {own_names[k]}, which has {lengths[k]:,} letters in "
            f"{genome.source}{others}. Were the peaks called on another assembly?"
        )
    window = (AT_SUMMIT if has_summit.all() else AT_MIDDLE) if window is None else window
    starts, stops = (middles - window // 2, middles - window // 2 + window) if window else (peaks.start, peaks.end)
    n_clipped = int(((starts < 0) | (stops > lengths)).sum())
    starts, stops = np.maximum(starts, 0), np.minimum(stops, lengths)
    if (total := int((stops - starts).sum())) > MOST_LETTERS:
        raise InputError(f"the windows have {total:,} letters, over the limit of {MOST_LETTERS:,}; lower --window")
    parts: list[Array] = [np.empty(0, np.uint8)] * len(starts)
    for name, rows in _by_chromosome(own_names).items():
        for k, codes in zip(rows.tolist(), genome.stretches(name, starts[rows], stops[rows]), strict=True):
            parts[k] = reverse_complement(codes) if peaks.reverse[k] else codes
    places = zip(peaks.chromosome, starts.tolist(), stops.tolist(), peaks.reverse.tolist(), strict=True)
    names = [f"{name}:{start}-{stop}{'(-)' * reverse}" for name, start, stop, reverse in places]
    sequences = Sequences(genome.alphabet, names, np.concatenate(parts), np.append(0, np.cumsum(stops - starts)))
    what = f"{window} letters about the {'summit' if has_summit.all() else 'middle'}" if window else "the whole"
    clipped = f"; {n_clipped:,} stop short at the end of a chromosome" * bool(n_clipped)
    notes.append(WindowsCut(f"Using {what} of each of {count_of(len(names), 'peak')}{clipped}."))
    n_blank = sum(bool(len(codes)) and codes.min() == genome.alphabet.unknown for codes in parts)
    if n_blank > MOST_IN_GAPS * len(parts) and not genome.mask_lower:
        advice = "If it is not a masked genome, the peaks were called on another assembly."
        notes.append(OtherAssembly(f"{n_blank:,} of the peaks lie in runs of N in {genome.source}. {advice}"))
    covering = peaks._replace(
        chromosome=own_names, start=np.minimum(starts, peaks.start), end=np.maximum(stops, peaks.end)
    )
    return PeakWindows(sequences, covering, notes)


def _on_genome(peaks: Peaks, genome: Genome) -> tuple[Peaks, Array, list[Diagnostic]]:
    """The peaks that it has, and its name for the chromosome of each."""
    spellings = {name: genome.name_for(name) for name in dict.fromkeys(peaks.chromosome)}
    own_names, notes = np.array([spellings[name] for name in peaks.chromosome], object), list[Diagnostic]()
    if renamed := next((name for name, own in spellings.items() if own not in (name, None)), None):
        notes.append(
            ChromosomesRenamed(f"Reading the peaks' {renamed} as the genome's {spellings[renamed]}, and so on.")
        )
    missing = [name for name, own in spellings.items() if own is None]
    kept = np.array([name is not None for name in own_names])
    text = f"{count_of(int((~kept).sum()), 'peak')} on {_some(missing)}, which {genome.source} does not have"
    if 1 - kept.mean() > MOST_MISSING:
        raise InputError(
            f"{peaks.source} has {text}: it has {_some(list(genome.lengths))}. "
            "Give the genome that the peaks were called on."
        )
    notes += [PeaksLeftOut(f"Left out {text}.")] * bool(missing)
    return peaks.take(kept), own_names[kept], notes


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + f" and {len(names) - 4:,} more" * (len(names) > 4)


def _by_chromosome(names: Array) -> dict[str, Array]:
    distinct, which = np.unique(names.astype(str), return_inverse=True)
    return dict(zip(distinct.tolist(), np.split(np.argsort(which), np.cumsum(np.bincount(which))[:-1]), strict=True))


def matched_control(
    windows: PeakWindows, genome: Genome, rng: np.random.Generator
) -> tuple[Sequences | None, list[Diagnostic]]:
    """Windows of the usual length that overlap no peak, with the peaks' distribution of GC content."""
    own, width = windows.sequences, max(int(np.median(windows.sequences.lengths)), 1)
    sums = [np.append(0, np.cumsum(each))[own.offsets] for each in (_is_gc(own.codes), own.codes < 4)]
    n_gc, n_known = np.diff(sums)
    own_gc = n_gc[n_known > 0] / n_known[n_known > 0]
    n_wanted = min(CONTROLS_PER_PEAK * len(own_gc), max(CONTROL_LETTERS // width, 100))
    quotas = np.ceil(np.bincount(_gc_bin(own_gc), minlength=GC_BINS) * n_wanted / max(len(own_gc), 1)).astype(int)
    drawn: list[list[Array]] = [[] for _ in quotas]
    for batch in _random_windows(windows.peaks, genome, width, rng):
        bins = _gc_bin(_is_gc(batch).sum(1) / (batch < 4).sum(1))
        for k, rows in enumerate(drawn):
            rows.extend(batch[bins == k][: quotas[k] - len(rows)].copy())
        if sum(map(len, drawn)) >= 0.98 * quotas.sum():
            break
    # A bin that is short of windows shrinks all the others, down to one control a peak, so that the match holds.
    filled = np.array(list(map(len, drawn)))
    shares = np.repeat(filled / np.maximum(quotas, 1), quotas)
    least = min(len(own_gc), 2000) / max(n_wanted, 1)
    scale = max(float(np.quantile(shares, 0.05)), least) if len(shares) else 0.0
    rows = [row for rows, quota in zip(drawn, quotas, strict=True) for row in rows[: int(np.ceil(scale * quota))]]
    if 2 * len(rows) < min(len(own_gc), 2000) or not rows:
        text = f"{genome.source} has too little sequence like the peaks' outside them, so shuffles are the control."
        return None, [ControlUnmatched(text)]
    codes = np.concatenate(rows)
    peaks_gc, control_gc = n_gc.sum() / n_known.sum(), _is_gc(codes).sum() / (codes < 4).sum()
    kind = WindowsCut if abs(peaks_gc - control_gc) <= GC_TOLERANCE else ControlUnmatched
    text = f"The control is {len(rows):,} windows of the genome: {control_gc:.0%} GC, for the peaks' {peaks_gc:.0%}."
    return Sequences(own.alphabet, [""] * len(rows), codes, width * np.arange(len(rows) + 1)), [kind(text)]


def _is_gc(codes: Array) -> Array:
    return (codes == 1) | (codes == 2)


def _gc_bin(shares: Array) -> Array:
    return np.minimum((shares * GC_BINS + 1e-9).astype(int), GC_BINS - 1)


def _random_windows(peaks: Peaks, genome: Genome, width: int, rng: np.random.Generator) -> Iterator[Array]:
    """Batches (windows, width) from the chromosomes that have peaks, none twice, in a peak or mostly unknown."""
    rows_of, block = _by_chromosome(peaks.chromosome), max(BLOCK // width, 1) * width
    names = list(rows_of)
    firsts = np.append(0, np.cumsum([-(-genome.lengths[name] // block) for name in names]))
    numbers = rng.choice(firsts[-1], min(firsts[-1], BLOCKS_AT_ONCE * MOST_BATCHES * BLOCK // block + 1), replace=False)
    edges = {name: (np.sort(peaks.start[rows]), np.sort(peaks.end[rows])) for name, rows in rows_of.items()}
    for batch in np.array_split(numbers, -(-len(numbers) * block // (BLOCKS_AT_ONCE * BLOCK))):
        parts = [np.empty((0, width), np.uint8)]
        for number, k in zip(batch.tolist(), np.searchsorted(firsts, batch, side="right") - 1, strict=True):
            name, first = names[k], int(number - firsts[k]) * block
            if len(starts := np.arange(first, min(first + block, genome.lengths[name]) - width + 1, width)):
                codes = genome.codes(name, first, int(starts[-1]) + width).reshape(-1, width)
                peak_starts, peak_ends = edges[name]
                is_free = peak_starts.searchsorted(starts + width) == peak_ends.searchsorted(starts, "right")
                parts.append(codes[is_free & (2 * (codes < 4).sum(1) > width)])
        yield rng.permutation(np.concatenate(parts))

"""The sequences of a job and their control, whether they come as FASTA or as peaks on a genome."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from emstep.data.opening import first_bytes
from emstep.data.sequences import Sequences, alphabet_named
from emstep.diagnostics import Diagnostic
from emstep.errors import InputError
from emstep.motifs.formats.inputs import Cleaning, path_of, to_sequences

SHUFFLES = "shuffles"  # as a control: none is to be drawn from the genome


class JobInput(NamedTuple):
    sequences: Sequences
    control: Sequences | None
    notes: list[Diagnostic]


def job_input(
    given: Any, control: Any, alphabet: Any, genome: Any, window: int | None, mask_lower: bool, seed: int | None
) -> JobInput:
    """With a `genome`, `given` is peaks, and `control` may be too."""
    draws_control = control is None
    control = None if isinstance(control, str) and control == SHUFFLES else control
    cleaning = Cleaning(mask_lower)
    if genome is None:
        if window is not None:
            raise InputError("--window cuts peaks from a genome, so it needs --genome")
        sequences = to_sequences(given, alphabet, cleaning)
        control = None if control is None else to_sequences(control, sequences.alphabet, cleaning)
        return JobInput(sequences, control, cleaning.notes)
    from emstep.motifs.peaks.bed import read_peaks
    from emstep.motifs.peaks.genome import open_genome
    from emstep.motifs.peaks.windows import cut_windows, matched_control

    if window is not None and (not isinstance(window, Integral) or window < 0):
        raise InputError(f"the window must be a whole number of letters, or 0 for whole peaks, not {window!r}")
    if not (letters := alphabet_named(alphabet or "dna")).nucleic:
        raise InputError("a genome gives DNA or RNA, not protein")
    peaks = read_peaks(given)
    with open_genome(genome, letters, mask_lower) as opened:
        windows = cut_windows(peaks, opened, window)
        if draws_control:
            control, notes = matched_control(windows, opened, np.random.default_rng(seed))
        elif control is None or not _is_peaks(control):
            control, notes = control and to_sequences(control, letters, cleaning), cleaning.notes
        else:
            width = int(np.median(windows.sequences.lengths)) if window is None else window
            control, _, notes = cut_windows(read_peaks(control), opened, width)
            notes = [type(note)(f"Control: {note}") for note in notes]
    return JobInput(windows.sequences, control, windows.notes + notes)


def _is_peaks(given: Any) -> bool:
    if path_of(given) is not None:
        return not first_bytes(given).lstrip(b"\xef\xbb\xbf \r\n").startswith(b">")
    return hasattr(given, "itertuples") or (
        isinstance(given, list) and all(isinstance(row, (tuple, list)) for row in given)
    )

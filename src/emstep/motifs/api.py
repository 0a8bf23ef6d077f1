"""Finding motifs in sequences, and scanning sequences for motifs."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from emstep.data.dask.bags import first_sequences, packed_partitions
from emstep.data.dask.workers import is_dask
from emstep.data.sequences import Sequences
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.families.given import name_set
from emstep.motifs.discovery.dask_corpus import discover_on_workers, sequences_through_file
from emstep.motifs.discovery.finder import discover
from emstep.motifs.discovery.options import DEFAULT_TOL, MotifOptions, default_strands
from emstep.motifs.discovery.results import Discovery, FoundMotif
from emstep.motifs.formats.inputs import to_background, to_batches, to_motifs, to_sequences, to_starts
from emstep.motifs.motif import Hits
from emstep.motifs.scanning.scanner import PSEUDOCOUNT, THRESHOLD, Scanner
from emstep.shell import report
from emstep.shell.display import Shown


@dataclass(frozen=True, eq=False, kw_only=True)
class DiscoveredMotif(FoundMotif, Shown):
    number: int = field(repr=False)
    sequences: Sequences = field(repr=False)

    def _view(self) -> "report.View":
        return report.MotifView([self], self.sequences, first=self.number)


class DiscoveredMotifs(Discovery, Shown):
    def _view(self) -> "report.View":
        return report.MotifView(self.motifs, self.sequences, stopped=self.stopped)


def discover_motifs(
    sequences: Any,
    n_motifs: int | None = None,
    *,
    width: int | None = None,
    min_width: int | None = None,
    max_width: int | None = None,
    model: str = "zoops",
    alphabet: str | None = None,
    both_strands: bool | None = None,
    palindrome: bool = False,
    gap: int | tuple[int, int] | None = None,
    control: Any = None,
    background: Any = None,
    background_order: int | None = None,
    start: Any = None,
    rate: float | None = None,
    fixed: str | Iterable[str] = (),
    pseudocount: float | None = None,
    tol: float = DEFAULT_TOL,
    on_dask: bool = False,
    **settings: Any,
) -> DiscoveredMotifs:
    """Find `n_motifs` motifs, or without it all the significant ones (and the best one if none is).

    `sequences` and `control` are each a FASTA path, strings, Biopython records or a mapping from names to sequences.
    `sequences` may also be a Dask bag of them, and `on_dask` hands any others to the current Dask client.
    `model` is "zoops" (zero or one site in a sequence), "oops" (one), "anr" (any number) or "windows".
    `gap=(least, most)` seeks two blocks with a spacer of varying length; widths then count the blocks alone.
    `background` is "uniform", letter frequencies or a MEME background file; by default it is estimated.
    `start` is a consensus, a motif file or motifs. `fixed` holds "matrix", "rate", "gaps" or "background".
    The other keywords are those of `emstep.fit`, such as `seed`, `n_jobs` and `n_init`.
    """
    if width is not None and (min_width is not None or max_width is not None):
        raise InputError("give one width, or a least and a greatest, but not both")
    if gap is not None and not isinstance(gap, Integral) and (not isinstance(gap, (tuple, list)) or len(gap) != 2):
        raise InputError(f"gap must be a length or a pair (least, most), not {gap!r}")
    bag = sequences if is_dask(sequences) else None
    sequences = to_sequences(sequences if bag is None else first_sequences(bag), alphabet)
    both_strands = default_strands(sequences.alphabet, both_strands)
    options = MotifOptions(
        n_motifs=n_motifs,
        min_width=min_width if width is None else width,
        max_width=max_width if width is None else width,
        model=str(model).lower(),
        both_strands=both_strands,
        palindrome=palindrome,
        gap=gap if gap is None or isinstance(gap, (tuple, list)) else (gap, gap),
        background=to_background(background, sequences.alphabet, both_strands, background_order),
        background_order=background_order,
        control=None if control is None else to_sequences(control, sequences.alphabet),
        starts=to_starts(start, sequences.alphabet),
        rate=rate,
        fixed=name_set(fixed),
        pseudocount=pseudocount,
        settings=Settings(tol=tol, **settings),
    )
    if bag is not None:
        found = discover_on_workers(packed_partitions(bag, sequences.alphabet), options)
    elif on_dask:
        with sequences_through_file(sequences) as parts:
            found = discover_on_workers(parts, options)
    else:
        found = discover(sequences, options)
    motifs = [DiscoveredMotif(**vars(motif), number=n, sequences=found.sequences) for n, motif in enumerate(found, 1)]
    return DiscoveredMotifs(**vars(replace(found, motifs=list(motifs))))


def scan_motifs(
    motifs: Any,
    sequences: Any,
    *,
    threshold: float = THRESHOLD,
    background: Any = None,
    both_strands: bool | None = None,
    pseudocount: float = PSEUDOCOUNT,
    n_jobs: int | None = None,
) -> Hits:
    """Every window whose p-value is at most `threshold`, by motif and then by place.

    `motifs` is a motif file, the result of `discover_motifs`, Biopython motifs or (width, letters) matrices.
    `background` is "uniform", letter frequencies or a MEME background file. By default it is the one stored with the
    motifs, or else uniform, so that a sequence's hits never depend on what else is scanned.
    """
    motifs = to_motifs(motifs)
    given = to_background(background, motifs[0].alphabet, False, 0) if motifs else None
    scanner = Scanner(motifs, given, threshold, both_strands, pseudocount, n_jobs)
    return scanner.scan(to_batches(sequences, scanner.alphabet))

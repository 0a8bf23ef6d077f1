"""`scan_motifs`, and its results."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from emstep import __version__
from emstep.data.output import Content
from emstep.data.scratch import scratch_path
from emstep.data.sequences import Sequences
from emstep.diagnostics import Diagnostic, Doubt, Reading
from emstep.engine.progress import ProgressBar
from emstep.errors import InputError
from emstep.motifs.formats.inputs import Cleaning, to_background, to_batches, to_motifs
from emstep.motifs.formats.writing import hits_writer, letter_line
from emstep.motifs.hits import Hits
from emstep.motifs.motif import Motif
from emstep.motifs.peaks.inputs import SHUFFLES, job_input
from emstep.motifs.scanning.pvalues import PSEUDOCOUNT
from emstep.motifs.scanning.regions import on_genome
from emstep.motifs.scanning.scanner import THRESHOLD, Scanner
from emstep.shell.result import Listing, Result
from emstep.shell.terminal import printable

FILE_NAME = "hits.tsv"
ROWS_AT_ONCE = 500_000  # written at a time; as text, more would take several times the memory of the hits


class OutOfReach(Doubt):
    """A motif's best possible match does not pass the threshold."""


class NotOnGenome(Reading):
    """A sequence's name gives no genome coordinates."""


def scan_motifs(
    motifs: Any,
    sequences: Any,
    *,
    threshold: float = THRESHOLD,
    background: Any = None,
    both_strands: bool | None = None,
    pseudocount: float = PSEUDOCOUNT,
    only: Iterable[str] = (),
    genome: Any = None,
    mask_lower: bool = False,
    genomic: bool = False,
    stream: bool = False,
    n_jobs: int | None = None,
) -> "Scan | StreamedScan":
    """Every window whose p-value is at most `threshold`, by motif and then by place.

    `motifs` is a motif file, the result of `discover_motifs`, Biopython motifs or (width, letters) matrices; `only`
    names those to use. `sequences` is a FASTA path, strings or Biopython records, or peaks on a `genome`.
    `background` is "uniform", letter frequencies or a MEME background file. By default it is the one stored with the
    motifs, or else uniform, so that a sequence's hits never depend on what else is scanned.
    `genomic` turns names such as chr1:100-200 into genome coordinates. With `stream`, the result's `parts` yields
    hits as they are found, without q-values.

    >>> import emstep, numpy as np
    >>> hits = emstep.scan_motifs({"box": np.eye(4)[[2, 0, 3, 3, 0, 1, 0, 2]]}, {"promoter": "CCGATTACAGCC"})
    >>> [(hit.motif_id, hit.sequence_name, hit.start, hit.stop, hit.strand) for hit in hits]
    [('box', 'promoter', 3, 10, '+')]
    """
    known = _named(to_motifs(motifs), set([only] if isinstance(only, str) else only))
    given = to_background(background, known[0].alphabet, False, 0) if known else None
    scanner = Scanner(known, given, threshold, both_strands, pseudocount, n_jobs)
    notes: list[Diagnostic] = []
    if weak := scanner.out_of_reach:
        some = f"{len(weak)} of {len(known)} motifs, such as {weak[0].name}"
        notes.append(OutOfReach(f"No match can reach p <= {threshold:g} for {some}; raise --threshold."))
    if genome is not None:
        sequences, _, of_peaks = job_input(sequences, SHUFFLES, scanner.alphabet, genome, 0, mask_lower, None)
        notes += of_peaks
    cleaning = Cleaning(mask_lower)
    batches = to_batches(sequences, scanner.alphabet, cleaning)
    parts = _scanned(scanner, batches, cleaning, stream, genomic or genome is not None, notes)
    if stream:
        return StreamedScan(parts, scanner, notes)
    (hits,) = parts
    return Scan(**vars(hits), scanner=scanner, notes=notes)


def _named(motifs: list[Motif], names: set[str]) -> list[Motif]:
    if missing := names - {name for motif in motifs for name in (motif.name, motif.alt_name)}:
        raise InputError(f"there is no motif named {min(missing)!r}")
    return [motif for motif in motifs if not names or names & {motif.name, motif.alt_name}]


def _scanned(
    scanner: Scanner,
    batches: Iterable[Sequences],
    cleaning: Cleaning,
    stream: bool,
    genomic: bool,
    notes: list[Diagnostic],
) -> Iterator[Hits]:
    """Adds to `notes` as it goes."""
    lengths = []

    def announced(bar: ProgressBar) -> Iterator[Sequences]:
        for batch in batches:
            bar.show(f"scanning {batch.names[0]}")
            lengths.append(batch.lengths)
            yield batch

    with ProgressBar(not stream) as bar:
        parts = scanner.stream(announced(bar), ROWS_AT_ONCE) if stream else [scanner.scan(announced(bar))]
    for hits in parts:
        if genomic:
            hits, n_unplaced = on_genome(hits, lengths[-1] if stream else np.concatenate(lengths))
            if n_unplaced and not any(isinstance(note, NotOnGenome) for note in notes):
                text = "Some names are not chrom:start-end with the sequence's length; their positions count from 1."
                notes.append(NotOnGenome(text))
        yield hits
    notes += cleaning.notes


@dataclass(eq=False)
class StreamedScan(Result):
    """A scan that runs while `parts` is read, which can be done once."""

    parts: Iterator[Hits]
    scanner: Scanner = field(repr=False)
    notes: Sequence[Diagnostic] = ()

    def _pieces(self) -> Iterator[Content]:
        """The text of hits.tsv."""
        for k, hits in enumerate(self.parts):
            for first in range(0, max(len(hits), 1), ROWS_AT_ONCE):
                yield hits_writer(hits.take(slice(first, first + ROWS_AT_ONCE)), header=not k and not first)
        scanner = self.scanner
        strands = "both strands" if scanner.both_strands else "one strand"
        source = " ".join(printable(scanner.background_source).split())
        yield (
            f"\n# emstep {__version__} scan: p <= {scanner.threshold:g}, {strands}; "
            "positions count from 1 and include both ends\n"
            f"# background from {source}: {letter_line(scanner.alphabet, scanner.background)}\n"
        )

    def _write(self, path: Path) -> None:
        with path.open("wb") as sink, scratch_path() as part:
            for piece in self._pieces():
                if isinstance(piece, str):
                    sink.write(piece.encode())
                    continue
                piece(part)
                with part.open("rb") as rows:
                    shutil.copyfileobj(rows, sink)

    def summary(self) -> Iterator[Listing]:
        return map(Listing, self._pieces())

    def to_dict(self) -> dict[str, Any]:
        raise InputError("--json needs all the hits at once, so it cannot go with --stream")

    def files(self) -> dict[str, Content]:
        return {FILE_NAME: self._write}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scan(Hits, Result):
    """All the hits of a scan. Its table and its file are sorted by p-value."""

    scanner: Scanner
    notes: Sequence[Diagnostic]

    def _sorted(self) -> StreamedScan:
        order = np.argsort(self.p_value, kind="stable")
        parts = (self.take(order[first : first + ROWS_AT_ONCE]) for first in range(0, len(self) or 1, ROWS_AT_ONCE))
        return StreamedScan(parts, self.scanner)

    def summary(self) -> Iterator[Listing]:
        yield Listing(self.files()[FILE_NAME])

    def to_dict(self) -> dict[str, Any]:
        return {"threshold": self.scanner.threshold, "background": self.scanner.background, **self.columns()}

    def files(self) -> dict[str, Content]:
        return {FILE_NAME: lambda path: self._sorted()._write(path)}

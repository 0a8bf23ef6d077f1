"""`discover_like_meme`: MEME's defaults, and the result that writes its files."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import inf, log10
from typing import Any

from emstep.data.output import Content
from emstep.data.sequences import Sequences
from emstep.diagnostics import Diagnostic, Reading
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.motifs.discovery.options import DEFAULT_TOL, MotifOptions
from emstep.motifs.discovery.results import Discovery
from emstep.motifs.discovery.rounds import discover
from emstep.motifs.formats.inputs import path_of
from emstep.motifs.meme.finder import discover_by_evalue
from emstep.motifs.meme.flags import MemeFlags
from emstep.motifs.meme.reports import MemeReport
from emstep.motifs.peaks.inputs import job_input
from emstep.shell.output_folder import OutputFolder
from emstep.shell.result import REPORT_FILE, Listing

FILE_NAMES = "meme.txt", "meme.xml", "meme.html"


class AlphabetAssumed(Reading):
    """No alphabet was named, and MEME would have assumed another."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MemeDiscovery(Discovery):
    """Motifs that print and write as MEME's do."""

    flags: MemeFlags = field(repr=False)
    command: str = field(repr=False)

    @property
    def notes(self) -> list[Diagnostic]:  # type: ignore[override]
        """MEME reports motifs however poor they are, after at most `maxiter` updates, so neither is remarked on."""
        return list(self.input_notes)

    def summary(self) -> Iterator[Listing]:
        yield Listing(lambda path: path.write_bytes(MemeReport(self).text().encode()))

    def files(self) -> dict[str, Content]:
        report = MemeReport(self)
        return {"meme.txt": report.text(), "meme.xml": report.xml()}

    def _write_report(self, folder: OutputFolder, files: list[str], command: str, seed: int | None) -> list[str]:
        """It is also written as meme.html, which pipelines look for."""
        if REPORT_FILE in (written := super()._write_report(folder, files, command, seed)):
            folder.write({"meme.html": (folder.path / REPORT_FILE).read_text("utf-8")})
            return ["meme.html", *written]
        return written


def discover_like_meme(sequences: Any, *, command: str | None = None, **flags: Any) -> MemeDiscovery:
    """Find motifs by MEME's criterion and with its defaults, as `emstep meme` does.

    `sequences` is a FASTA path, strings or Biopython records. `flags` are MEME's, without the dash; docs/from-meme.md
    lists them. `command` is the command line that the reports show. The result is like that of `discover_motifs`,
    and its `write(folder)` writes MEME's files.

    >>> from emstep.motifs import discover_like_meme
    >>> sequences = ["CCGATTACAGTT", "GATTACAGAACG", "TTTCGATTACAG", "AGATTACAGCTC"]
    >>> discover_like_meme(sequences, dna=True, w=8)[0].consensus
    'GATTACAG'
    """
    given, source = MemeFlags(**flags), path_of(sequences)
    sequences, control, notes = job_input(sequences, given.neg, given.alphabet, None, None, False, None)
    options = given.options(sequences)
    notes += [*_input_notes(sequences, given, source or "the input"), *given.adjustments(sequences, options)]
    settings = Settings(
        tol=DEFAULT_TOL, max_iter=given.maxiter, seed=given.seed, n_jobs=given.p, progress=not given.nostatus
    )
    if given.is_classic:
        found = discover_by_evalue(sequences, given, options, settings)
    else:
        found = _by_enrichment(sequences, given, replace(options, control=control), settings)
    own: dict[str, Any] = {"source": given.sf or source, "input_notes": notes}
    return MemeDiscovery(**vars(found) | own, flags=given, command=command or shlex.join(["meme", source or "-"]))


def _by_enrichment(sequences: Sequences, flags: MemeFlags, options: MotifOptions, settings: Settings) -> Discovery:
    """The search of `discover_motifs`. As in MEME, the E-value is then that of a test on held-out sequences."""
    options = replace(options, n_motifs=None) if flags.nmotifs is None and flags.evt < inf else options
    found = discover(sequences, options, settings)
    tested = (replace(motif, log10_evalue=motif.log10_p_value or 0.0, log10_alignments=0.0) for motif in found)
    passing = [motif for motif in tested if motif.log10_evalue <= log10(flags.evt)]
    return replace(found, motifs=[motif.ranked(n, motif.consensus, f"MEME-{n}") for n, motif in enumerate(passing, 1)])


def _input_notes(sequences: Sequences, flags: MemeFlags, source: str) -> Iterator[Diagnostic]:
    if "WEIGHTS" in sequences.names and not len(sequences[sequences.names.index("WEIGHTS")]):
        raise InputError(f"{source} has a >WEIGHTS line, and sequence weights are not supported")
    if flags.alphabet is None and sequences.alphabet.nucleic:
        advice = "MEME would take it for protein; give -protein for that."
        yield AlphabetAssumed(f"Reading {source} as {sequences.alphabet.name}. {advice}")

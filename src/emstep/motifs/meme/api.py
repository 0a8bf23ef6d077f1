"""`discover_like_meme`: MEME's defaults, and the result that writes its files."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from emstep.data.output import Content
from emstep.data.sequences import Sequences
from emstep.diagnostics import Diagnostic, Reading
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.motifs.discovery.options import DEFAULT_TOL
from emstep.motifs.discovery.results import Discovery
from emstep.motifs.formats.inputs import path_of, to_sequences
from emstep.motifs.meme.finder import discover_by_evalue
from emstep.motifs.meme.flags import MemeFlags
from emstep.motifs.meme.reports import MemeReport
from emstep.shell.result import Listing

FILE_NAMES = "meme.txt", "meme.xml"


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
        return dict(zip(FILE_NAMES, (report.text(), report.xml()), strict=True))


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
    sequences = to_sequences(sequences, given.alphabet)
    notes = list(_input_notes(sequences, given, source or "the input"))
    settings = Settings(
        tol=DEFAULT_TOL, max_iter=given.maxiter, seed=given.seed, n_jobs=given.p, progress=not given.nostatus
    )
    found = discover_by_evalue(sequences, given, settings)
    own: dict[str, Any] = {"source": given.sf or source, "input_notes": notes}
    return MemeDiscovery(**vars(found) | own, flags=given, command=command or shlex.join(["meme", source or "-"]))


def _input_notes(sequences: Sequences, flags: MemeFlags, source: str) -> Iterator[Diagnostic]:
    if "WEIGHTS" in sequences.names and not len(sequences[sequences.names.index("WEIGHTS")]):
        raise InputError(f"{source} has a >WEIGHTS line, and sequence weights are not supported")
    if flags.alphabet is None and sequences.alphabet.nucleic:
        advice = "MEME would take it for protein; give -protein for that."
        yield AlphabetAssumed(f"Reading {source} as {sequences.alphabet.name}. {advice}")

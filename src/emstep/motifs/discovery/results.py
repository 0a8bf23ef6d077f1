"""What discovery hands back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isinf
from typing import TYPE_CHECKING, Any

import numpy as np

from emstep.data.output import Content, to_json
from emstep.data.sequences import Sequences
from emstep.diagnostics import Diagnostic, Doubt
from emstep.engine import Fit, Step
from emstep.engine.values import Array
from emstep.motifs.formats.writing import bed_writer, hits_writer, letter_line, minimal_meme, scientific
from emstep.motifs.hits import Hits
from emstep.motifs.known.database import Match, MotifDatabase, other_names, to_database
from emstep.motifs.model.background import Background
from emstep.motifs.model.site_models import MODELS
from emstep.motifs.motif import Motif
from emstep.motifs.scanning.regions import on_genome
from emstep.shell.effort import trace_table
from emstep.shell.model_file import FORMAT_VERSION
from emstep.shell.result import Listing, Result, TextTable

if TYPE_CHECKING:
    from emstep.motifs.view import MotifView

FILE_NAMES = "motifs.meme", "motifs.json", "sites.tsv", "sites.bed"
MOST_MATCHES = 10  # of a motif; `match_motifs` gives all


class MotifNotConverged(Doubt):
    """EM stopped before a motif's matrix had settled."""


class NotSignificant(Doubt):
    """A reported motif may be chance."""


@dataclass(frozen=True)
class Spacer:
    """The stretch of varying length between a motif's two blocks."""

    after: int
    """The columns of the first block."""
    lengths: range
    probabilities: Array
    """(lengths,)"""

    @property
    def usual(self) -> int:
        return self.lengths[int(self.probabilities.argmax())]


@dataclass(frozen=True, eq=False, kw_only=True)
class FoundMotif(Motif, Result):
    """One discovered motif. With a spacer, `matrix` has the usual number of background rows between the blocks."""

    sites: Hits = field(repr=False)
    """Best first. Their p-values are those of single windows, and they have no q-values."""
    sequences: Sequences = field(repr=False)
    log_likelihood_ratio: float
    """Of the aligned sites against the background's letter frequencies, in nats."""
    log10_evalue: float
    log10_alignments: float
    """The E-value is this many alignments times the p-value of one."""
    significant: bool
    log10_p_value: float | None = None
    test: str | None = None
    """What the p-value comes from."""
    repeat: bool = False
    spacer: Spacer | None = None
    fit: Fit = field(repr=False)
    """The last climb, on all the sequences. Its matrix has no spacer rows."""
    number: int = field(default=1, repr=False)
    """Its rank, from 1."""
    strength: float = field(default=0.0, repr=False)
    """What significant motifs are ranked by: their enrichment in the training and the held-out sequences, in nats."""
    middles: Array = field(repr=False)
    """Of the sites, within their own sequences even where `sites` has genome coordinates."""
    known: MotifDatabase | str | None = field(default=None, repr=False)
    both_strands: bool = field(default=False, repr=False)

    @cached_property
    def matches(self) -> list[Match]:
        """The known motifs that it resembles, best first. JASPAR is loaded only when these are first asked for."""
        if self.known is None or self.repeat:
            return []
        return to_database(self.known).matches(self, self.both_strands, most=MOST_MATCHES)

    @property
    def n_sequences(self) -> int:
        """Those that have a site."""
        return len(np.unique(self.sites.sequence))

    @property
    def verdict(self) -> str:
        """Whether it is significant, in words."""
        return ("yes" if self.significant else "no") + " (a repeat)" * self.repeat

    def ranked(self, number: int, name: str, alt_name: str) -> "FoundMotif":
        """With its final rank and names, which its table of sites carries too."""
        renamed = replace(self, name=name, alt_name=alt_name, number=number)
        return replace(renamed, sites=replace(self.sites, motifs=[renamed]))

    def to_dict(self) -> dict[str, Any]:
        spacer, sites = self.spacer, self.sites
        plain = (
            "name alt_name consensus width n_sites significant log10_p_value test repeat log10_evalue "
            "log_likelihood_ratio"
        )
        return {name: getattr(self, name) for name in plain.split()} | {
            "log_likelihood": self.fit.log_likelihood,
            "converged": self.fit.converged,
            "rate": self.fit.params.rate,
            "fitted_background": self.fit.params.background,
            "gap": spacer and vars(spacer) | {"lengths": list(spacer.lengths)},
            "positions": self.fit.params.positions,
            "matches": [match.to_dict() for match in self.matches],
            "matrix": self.matrix,
            "sites": {
                "sequence_number": sites.sequence + 1,
                "sequence_name": [sites.sequence_names[k] for k in sites.sequence.tolist()],
                "start": sites.start,
                "stop": sites.stop,
                "reverse": sites.reverse,
            },
        }

    def view(self) -> "MotifView":
        from emstep.motifs.view import MotifView

        return MotifView([self], self.sequences)


@dataclass(frozen=True, eq=False)
class Discovery(Result):
    """A sequence of motifs, with what they were found in."""

    motifs: list[FoundMotif]
    sequences: Sequences = field(repr=False)
    background: Background = field(repr=False)
    model: str
    both_strands: bool
    stopped: str
    """Why no more motifs were sought."""
    source: str | None = None
    """The file of the sequences."""
    steps: Sequence[Step] = field(default=(), repr=False)
    """With `trace`, the plain EM steps of each motif's last climb."""
    input_notes: Sequence[Diagnostic] = field(default=(), repr=False)
    layout: str = field(default="summary", repr=False)
    """What the command prints: "summary", or "meme" for minimal MEME format."""

    def __len__(self) -> int:
        return len(self.motifs)

    def __getitem__(self, index: int) -> FoundMotif:
        return self.motifs[index]

    def __iter__(self) -> Iterator[FoundMotif]:
        return iter(self.motifs)

    @property
    def sites(self) -> Hits:
        """The sites of all the motifs."""
        parts = [replace(motif.sites, motif=motif.sites.motif + k) for k, motif in enumerate(self)]
        return Hits.joined(self.motifs, (self[0].sites.sequence_names if self.motifs else self.sequences.names), parts)

    @property
    def notes(self) -> list[Diagnostic]:  # type: ignore[override]
        notes = list(self.input_notes)
        if doubtful := [motif.name for motif in self if not motif.significant]:
            notes.append(NotSignificant(f"Not significant: {', '.join(doubtful)}"))
        stopped = [motif.name for motif in self if not motif.fit.converged]
        return notes + [MotifNotConverged(f"{name} has NOT converged (raise --max-iter).") for name in stopped]

    def summary(self) -> Iterator[str | TextTable | Listing]:
        if self.layout == "meme":
            yield minimal_meme(self).removesuffix("\n")
            return
        if self.steps:
            yield from (trace_table(self.steps, ["rate", "information"], self._traced), "")
        yield from (motif_table(self.motifs), "")
        for motif in self:
            if spacer := motif.spacer:
                pairs = zip(spacer.lengths, spacer.probabilities, strict=True)
                shares = ", ".join(f"{length}: {p:.0%}" for length, p in pairs if p >= 0.005)
                yield f"Gap of {motif.name}, after column {spacer.after}: {shares}"
        yield from filter(None, [naming_line(self.motifs)])
        sequences, background = self.sequences, self.background
        strands = (", both strands" if self.both_strands else ", one strand") * sequences.alphabet.nucleic
        yield (
            f"{len(sequences):,} {sequences.alphabet.name} sequences, {sequences.offsets[-1]:,} letters{strands}; "
            f"{MODELS[self.model].description}."
        )
        local = "" if isinf(background.local_weight) else ", adjusted to each sequence"
        letters = letter_line(sequences.alphabet, background.letters.round(3))
        yield f"Background: order {background.order} from {background.source}{local} ({letters})."
        tests = "; ".join(dict.fromkeys(str(motif.test) for motif in self))
        yield f"P-values: {tests}. Stopped because {self.stopped}."

    def _traced(self, params: Any) -> list[float]:
        """The rate, and the matrix's relative entropy in bits."""
        return [params.rate, float(np.vdot(params.matrix, np.log2(params.matrix / self.background.letters)))]

    def to_dict(self) -> dict[str, Any]:
        """The contents of motifs.json. `log_likelihood` is that of the first motif's fit."""
        return {
            "format_version": FORMAT_VERSION,
            "kind": "motifs",
            "alphabet": self.sequences.alphabet.name,
            "letters": self.sequences.alphabet.letters,
            "n_sequences": len(self.sequences),
            "n_letters": self.sequences.offsets[-1],
            "model": self.model,
            "both_strands": self.both_strands,
            "background": {
                name: getattr(self.background, name) for name in ("source", "order", "letters", "local_weight")
            },
            "stopped": self.stopped,
            "log_likelihood": self[0].fit.log_likelihood if self.motifs else None,
            "converged": all(motif.fit.converged for motif in self),
            "motifs": [motif.to_dict() for motif in self],
        } | ({"trace": self.steps} if self.steps else {})

    def files(self) -> dict[str, Content]:
        sites = self.sites
        contents = (
            minimal_meme(self),
            to_json(self.to_dict()),
            hits_writer(sites, numbered=True),
            bed_writer(on_genome(sites, self.sequences.lengths)[0]),
        )
        return dict(zip(FILE_NAMES, contents, strict=True))

    def view(self) -> "MotifView":
        from emstep.motifs.view import MotifView

        return MotifView(
            self.motifs, self.sequences, self.source, self.stopped, [note for note in self.input_notes if note.serious]
        )


def motif_table(motifs: Sequence[FoundMotif]) -> TextTable:
    """A row for each motif, for the terminal and the report. Significance has one measure: the p-value, or else E."""
    is_tested, is_named = (any(getattr(motif, name) is not None for motif in motifs) for name in ("test", "known"))
    rows = []
    for motif in motifs:
        value = scientific(motif.log10_p_value or 0.0) if is_tested else scientific(motif.log10_evalue)
        names = [motif.matches[0].name if motif.matches else "-", other_names(motif.matches) or "-"] * is_named
        rows.append([motif.name, f"{motif.n_sites:,.0f}", f"{motif.n_sequences:,}", value, motif.verdict, *names])
    header = ["Motif", "Sites", "Sequences", "p-value" if is_tested else "E-value", "Significant"]
    return TextTable(header + ["Best match", "Also like"] * is_named, rows)


def naming_line(motifs: Sequence[FoundMotif]) -> str:
    if not motifs or (known := motifs[0].known) is None:
        return ""
    others = " For other organisms give --known jaspar:plants, jaspar:fungi and so on." * isinstance(known, str)
    return f"Names are from {to_database(known).source}; factors of one family share a motif.{others}"

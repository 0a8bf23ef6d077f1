"""MEME's flags, and the search that they ask for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any

from click import Choice, FloatRange, IntRange

from emstep.data.sequences import Sequences
from emstep.diagnostics import Diagnostic
from emstep.errors import InputError
from emstep.motifs.discovery.options import MOST_MOTIFS, MotifOptions
from emstep.motifs.formats.inputs import to_background, to_starts
from emstep.motifs.motif import default_strands

# MEME's own defaults.
MIN_WIDTH, MAX_WIDTH = 8, 50
NUCLEIC_PSEUDOCOUNT = 0.01
SITES_PER_SEQUENCE = 5  # at most, under anr


class FlagAdjusted(Diagnostic):
    """A flag could not hold as it was given."""


def _flag(default: Any, kind: Any, text: str, metavar: str | None = None) -> Any:
    """A field, with what the command needs to make an option of it."""
    return field(default=default, metadata={"type": kind, "help": text, "metavar": metavar})


@dataclass(frozen=True)
class MemeFlags:
    """Under MEME's names."""

    dna: bool = _flag(False, bool, "DNA sequences.")
    rna: bool = _flag(False, bool, "RNA sequences.")
    protein: bool = _flag(False, bool, "Protein sequences.")
    revcomp: bool = _flag(False, bool, "Sites may lie on both strands.")
    pal: bool = _flag(False, bool, "Only palindromes.")
    mod: str = _flag("zoops", Choice(["oops", "zoops", "anr", "tcm"]), "Sites per sequence [default: zoops].")
    objfun: str = _flag("classic", Choice(["classic", "nc", "de", "se", "cd", "ce"]), "[default: classic]")
    neg: str | None = _flag(None, str, "Control sequences.", "FILE")
    nmotifs: int | None = _flag(None, int, "Motifs to find [default: 1; with -evt, all that pass].", "N")
    evt: float = _flag(inf, FloatRange(0, min_open=True), "Stop at a motif whose E-value is larger.", "E")
    time: float = _flag(inf, FloatRange(0), "Start no motif that would end later.", "SECONDS")
    nsites: int | None = _flag(None, IntRange(2), "Sites of each motif.", "N")
    minsites: int | None = _flag(None, IntRange(2), "[default: 2]", "N")
    maxsites: int | None = _flag(None, IntRange(2), "[default: the number of sequences; five times that for anr]", "N")
    w: int | None = _flag(None, int, "Width.")
    minw: int | None = _flag(None, int, "[default: 8]")
    maxw: int | None = _flag(None, int, "[default: 50]")
    bfile: str | None = _flag(None, str, "A Markov background model.", "FILE")
    markov_order: int | None = _flag(None, int, "Order of the background [default: 0, or the file's].")
    cons: str | Sequence[str] = _flag((), str, "A consensus to start from; may be repeated.", "WORD")
    b: float | None = _flag(None, float, "Pseudocounts of a column [default: 0.01; protein 5].")
    maxiter: int = _flag(50, IntRange(1), "EM updates from any one start [default: 50].", "N")
    searchsize: int | None = _flag(None, IntRange(0), "Letters that starts are compared on; 0 for all.", "N")
    seed: int = _flag(0, IntRange(0), "[default: 0]", "N")
    p: int | None = _flag(None, IntRange(1, 999_999), "Threads [default: every core].", "N")
    sf: str | None = _flag(None, str, "The name to print for FILE.", "NAME")
    nostatus: bool = _flag(False, bool, "No progress bar, and no list of the files written.")

    @property
    def alphabet(self) -> str | None:
        chosen = [name for name in ("dna", "rna", "protein") if getattr(self, name)]
        if len(chosen) > 1:
            raise InputError(f"give -{chosen[0]} or -{chosen[1]}, not both")
        return chosen[0] if chosen else None

    @property
    def is_classic(self) -> bool:
        return self.objfun in ("classic", "nc") and self.neg is None

    def options(self, sequences: Sequences) -> MotifOptions:
        alphabet = sequences.alphabet
        starts, both_strands = to_starts(self.cons, alphabet), default_strands(alphabet, self.revcomp)
        min_width = min(MIN_WIDTH, self.maxw or MIN_WIDTH) if self.minw is None else self.minw
        max_width = max(MAX_WIDTH, min_width) if self.maxw is None else self.maxw
        n_motifs = max(len(starts), 1) if self.evt == inf else MOST_MOTIFS
        return MotifOptions(
            n_motifs=n_motifs if self.nmotifs is None else self.nmotifs,
            min_width=min(min_width, max_width) if self.w is None else self.w,
            max_width=max_width if self.w is None else self.w,
            model="anr" if self.mod == "tcm" else self.mod,
            both_strands=both_strands,
            palindrome=self.pal,
            background=to_background(self.bfile, alphabet, both_strands, self.markov_order),
            background_order=self.markov_order,
            starts=starts,
            pseudocount=NUCLEIC_PSEUDOCOUNT if self.b is None and alphabet.nucleic and self.is_classic else self.b,
        )

    def site_limits(self, sequences: Sequences, min_width: int) -> tuple[int, int]:
        """The fewest and the most sites of a motif."""
        fewest, most = self.nsites or self.minsites, self.nsites or self.maxsites
        n_fitting = int((sequences.lengths >= min_width).sum())
        if self.mod == "oops":
            return n_fitting, n_fitting
        room = n_fitting if self.mod == "zoops" else int((sequences.lengths // min_width).sum())
        most = min(most or max(SITES_PER_SEQUENCE * n_fitting, fewest or 0), room)
        return min(fewest or 2, most), most

    def adjustments(self, sequences: Sequences, options: MotifOptions) -> Iterator[Diagnostic]:
        """Where the flags cannot all hold, MEME warns and goes on."""
        if self.w is None and self.minw and self.minw != options.min_width:
            yield FlagAdjusted(f"-minw {self.minw} is above -maxw, so it is set to {options.min_width}.")
        if options.background and options.background.order < (self.markov_order or 0):
            yield FlagAdjusted(f"{self.bfile} has order {options.background.order}, which is used for -markov_order.")
        if self.neg is not None and self.objfun in ("classic", "nc"):
            yield FlagAdjusted("With -neg, motifs are chosen by their enrichment over it, as with -objfun de.")
        limits = self.site_limits(sequences, options.widths_for(sequences)[0])
        if not self.is_classic and (
            self.nsites or self.minsites or self.maxsites or self.time < inf or self.searchsize
        ):
            yield FlagAdjusted("-nsites, -minsites, -maxsites, -searchsize and -time apply to -objfun classic only.")
        elif (self.nsites or self.minsites or limits[0]) != limits[0]:
            why = "the oops model has one in each sequence" if self.mod == "oops" else "no more are allowed or possible"
            yield FlagAdjusted(f"A motif has {limits[0]:,} sites, since {why}.")

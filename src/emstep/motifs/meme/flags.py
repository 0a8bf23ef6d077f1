"""MEME's flags, and the search that they ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from emstep.data.output import PathLike
from emstep.data.sequences import Sequences
from emstep.errors import InputError
from emstep.motifs.discovery.options import MotifOptions
from emstep.motifs.formats.inputs import to_background, to_starts
from emstep.motifs.motif import default_strands

# MEME's own defaults.
MIN_WIDTH, MAX_WIDTH = 8, 50
NUCLEIC_PSEUDOCOUNT = 0.01
SITES_PER_SEQUENCE = 5  # at most, under anr


@dataclass(frozen=True)
class MemeFlags:
    """Under MEME's names. `emstep meme -h` says what each means."""

    dna: bool = False
    rna: bool = False
    protein: bool = False
    revcomp: bool = False
    pal: bool = False
    mod: str = "zoops"
    nmotifs: int | None = None
    evt: float = inf
    time: float = inf
    nsites: int | None = None
    minsites: int | None = None
    maxsites: int | None = None
    w: int | None = None
    minw: int | None = None
    maxw: int | None = None
    bfile: PathLike | None = None
    markov_order: int | None = None
    cons: str | Sequence[str] = ()
    b: float | None = None
    maxiter: int = 50
    searchsize: int | None = None
    seed: int = 0
    p: int | None = None
    sf: str | None = None
    nostatus: bool = False

    @property
    def alphabet(self) -> str | None:
        chosen = [name for name in ("dna", "rna", "protein") if getattr(self, name)]
        if len(chosen) > 1:
            raise InputError(f"give -{chosen[0]} or -{chosen[1]}, not both")
        return chosen[0] if chosen else None

    def options(self, sequences: Sequences) -> MotifOptions:
        alphabet = sequences.alphabet
        starts, both_strands = to_starts(self.cons, alphabet), default_strands(alphabet, self.revcomp)
        min_width = min(MIN_WIDTH, self.maxw or MIN_WIDTH) if self.minw is None else self.minw
        max_width = max(MAX_WIDTH, min_width) if self.maxw is None else self.maxw
        return MotifOptions(
            n_motifs=max(len(starts), 1) if self.nmotifs is None else self.nmotifs,
            min_width=min_width if self.w is None else self.w,
            max_width=max_width if self.w is None else self.w,
            model="anr" if self.mod == "tcm" else self.mod,
            both_strands=both_strands,
            palindrome=self.pal,
            background=to_background(self.bfile, alphabet, both_strands, self.markov_order),
            background_order=self.markov_order,
            starts=starts,
            pseudocount=NUCLEIC_PSEUDOCOUNT if self.b is None and alphabet.nucleic else self.b,
        )

    def site_limits(self, sequences: Sequences, min_width: int) -> tuple[int, int]:
        """The fewest and the most sites of a motif."""
        fewest, most = self.nsites or self.minsites, self.nsites or self.maxsites
        n_fitting = int((sequences.lengths >= min_width).sum())
        if self.mod == "oops":
            if {fewest, most} - {None, len(sequences)}:
                raise InputError("the oops model has one site in each sequence, so the number of sites cannot be set")
            return n_fitting, n_fitting
        room = n_fitting if self.mod == "zoops" else int((sequences.lengths // min_width).sum())
        fewest = fewest or min(2, room)
        most = min(most or max(SITES_PER_SEQUENCE * n_fitting, fewest), room)
        if fewest > most:
            raise InputError(f"at least {fewest} sites were asked for, but at most {most} are allowed or possible")
        return fewest, most

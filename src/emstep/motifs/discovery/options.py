"""What a user can ask of a search, checked against the sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from emstep.data.sequences import Sequences
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.motifs.model.background import Background
from emstep.motifs.model.site_models import MODELS
from emstep.motifs.motif import WIDEST

# The limits that docs/motifs.md states.
NARROWEST = 3
MOST_MOTIFS = 1000
MOST_GAPS = 100
MOST_LETTERS = 500_000_000
MOST_WINDOWS = 100_000_000  # of one sequence, over strands and spacer lengths; their scores are held at once
DEFAULT_TOL = 0.01  # nats
MANY_SEQUENCES = 150  # fewer give a held-out test no power, and too few sites to show where they lie
TOL_FOR_MANY = 0.3  # a weak motif then climbs slowly, and this is still far within its sampling error
FIXABLE = "matrix", "rate", "gaps", "background", "positions"


@dataclass(frozen=True)
class MotifOptions:
    """The keywords of `discover_motifs`, with files read."""

    n_motifs: int | None = None
    """None goes on while motifs are significant."""
    min_width: int | None = None
    max_width: int | None = None
    model: str = "zoops"
    both_strands: bool = False
    palindrome: bool = False
    gap: tuple[int, int] | None = None
    background: Background | None = None
    background_order: int | None = None
    control: Sequences | None = None
    starts: Sequence[Sequence[Array]] = ()
    """For each of the first motifs, the one or two blocks of a starting matrix."""
    rate: float | None = None
    """To start from, with `starts`."""
    fixed: frozenset[str] = frozenset()
    pseudocount: float | None = None

    def __post_init__(self) -> None:
        _check_whole("the number of motifs", self.n_motifs, 1, MOST_MOTIFS)
        _check_whole("a width", self.min_width, NARROWEST, WIDEST)
        _check_whole("a width", self.max_width, NARROWEST, WIDEST)
        _check_whole("the background order", self.background_order, 0, 8)
        if self.min_width and self.max_width and self.min_width > self.max_width:
            raise InputError(f"the least width, {self.min_width}, is above the greatest, {self.max_width}")
        if self.model not in MODELS:
            raise InputError(f"unknown model {self.model!r}; choose from {', '.join(MODELS)}")
        if self.gap is not None:
            _check_whole("the shortest gap", self.gap[0], 0, 1000)
            _check_whole("the longest gap", self.gap[1], self.gap[0], self.gap[0] + MOST_GAPS - 1)
            _check_whole("with a gap, the greatest width", self.max_width, 6, 200)
            _check_whole("with a gap, the least width", self.min_width, NARROWEST, 200)
            if self.model == "windows":
                raise InputError("the windows model has no gaps; use the anr model")
        if self.pseudocount is not None and not 0 <= self.pseudocount <= 1e6:
            raise InputError(f"the pseudocount must be from 0 to a million, not {self.pseudocount!r}")
        self._check_start()

    def _check_start(self) -> None:
        if unknown := self.fixed - set(FIXABLE):
            raise InputError(f"cannot fix {min(unknown)!r}; choose from {', '.join(FIXABLE)}")
        if not self.starts and (self.rate is not None or self.fixed - {"background", "gaps", "positions"}):
            raise InputError("a rate or a fixed matrix needs a start: give a consensus or a motif file")
        if "rate" in self.fixed and self.rate is None and self.model != "oops":
            raise InputError("give the rate that is to be fixed, as in rate=0.5")
        highest = {"zoops": 1.0, "oops": 1.0}.get(self.model, 0.5)
        if self.rate is not None and not (0 < self.rate <= highest and (self.model != "oops" or self.rate == 1)):
            allowed = "1" if self.model == "oops" else f"above 0 and at most {highest:g}"
            raise InputError(f"the rate of the {self.model} model must be {allowed}, not {self.rate!r}")
        for blocks in self.starts:
            if len(blocks) != (2 if self.gap else 1):
                raise InputError("a start has two blocks, as in TTGACA-TATAAT, if and only if a gap is given")
            _check_whole("the width of a start", sum(map(len, blocks)), NARROWEST, 200 if self.gap else WIDEST)
            if min(map(len, blocks)) < 2 or (self.palindrome and len(blocks[0]) != len(blocks[-1])):
                raise InputError("each block of a start needs two columns or more, and a palindrome's must be equal")

    @property
    def gaps(self) -> range | None:
        return self.gap and range(self.gap[0], self.gap[1] + 1)

    def widths_for(self, sequences: Sequences) -> range:
        """The widths asked for that fit the longest sequence."""
        if self.palindrome and not sequences.alphabet.nucleic:
            raise InputError("protein has no palindromes")
        least, most = (6, 24) if sequences.alphabet.nucleic else (8, 50)
        least = self.min_width or min(least, self.max_width or least)
        most = self.max_width or max(most, least)
        if self.starts and not self.min_width:
            least = min(least, *(sum(map(len, blocks)) for blocks in self.starts))
        if self.starts and not self.max_width:
            most = max(most, *(sum(map(len, blocks)) for blocks in self.starts))
        longest, gaps = int(sequences.lengths.max()), self.gaps or range(1)
        if self.gap:
            least = max(least, 6) if not self.starts else least
        if least + gaps[0] > longest:
            raise InputError(
                f"a motif covers at least {least + gaps[0]} letters, but the longest sequence has {longest}"
            )
        if len(sequences.codes) > MOST_LETTERS:
            raise InputError(f"{len(sequences.codes):,} letters is over the limit of {MOST_LETTERS:,} for discovery")
        if longest > (limit := MOST_WINDOWS // (2 * len(gaps))):
            raise InputError(f"a sequence of {longest:,} letters is over the limit of {limit:,}; cut it into pieces")
        widths = range(least, min(most, longest - gaps[0]) + 1)
        if self.palindrome and self.gap and len(widths) == 1 and least % 2:
            raise InputError("a palindrome with a gap has two equal blocks, so its width must be even")
        return widths


def _check_whole(what: str, value: int | None, least: int, most: int) -> None:
    if value is not None and (not isinstance(value, Integral) or not least <= value <= most):
        raise InputError(f"{what} must be a whole number from {least} to {most}, not {value!r}")

"""What discovery hands back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import floor

import numpy as np

from emstep.data.sequences import Sequences
from emstep.engine import Fit
from emstep.engine.values import Array
from emstep.motifs.model.background import Background
from emstep.motifs.motif import Hits, Motif


@dataclass(frozen=True)
class Spacer:
    after: int
    """The columns of the first block."""
    lengths: range
    probabilities: Array

    @property
    def usual(self) -> int:
        return self.lengths[int(self.probabilities.argmax())]


@dataclass(frozen=True, eq=False, kw_only=True)
class FoundMotif(Motif):
    """With a spacer, `matrix` has the usual number of background rows between the two blocks."""

    sites: Hits = field(repr=False)
    """Best first. Their p-values are those of single windows, and they have no q-values."""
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

    @property
    def verdict(self) -> str:
        """Whether it is significant, in words."""
        return "yes" if self.significant else "no (a repeat)" if self.repeat else "no"


@dataclass(frozen=True, eq=False)
class Discovery:
    """A sequence of motifs, with what they were found in."""

    motifs: list[FoundMotif]
    sequences: Sequences = field(repr=False)
    background: Background = field(repr=False)
    model: str
    both_strands: bool
    stopped: str
    """Why no more motifs were sought."""

    def __len__(self) -> int:
        return len(self.motifs)

    def __getitem__(self, index: int) -> FoundMotif:
        return self.motifs[index]

    def __iter__(self) -> Iterator[FoundMotif]:
        return iter(self.motifs)

    @property
    def sites(self) -> Hits:
        """The sites of all the motifs."""
        parts = [motif.sites.arrays() for motif in self]
        arrays = [np.concatenate(column) for column in zip(*parts, strict=True)]
        arrays[0] = np.repeat(np.arange(len(self)), [len(motif.sites) for motif in self])
        return Hits(self.motifs, self.sequences.names, *arrays)


def scientific(log10: float, exponent_digits: int = 1) -> str:
    """A number that may be too small for a float, such as 3.0e-685."""
    exponent = floor(log10)
    mantissa = round(10 ** (log10 - exponent), 1)
    if mantissa >= 10:
        mantissa, exponent = 1.0, exponent + 1
    return f"{mantissa:.1f}e{exponent:+0{exponent_digits + 1}d}"

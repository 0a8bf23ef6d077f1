"""The result of `haplotype_frequencies`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from emstep.data.output import Content
from emstep.data.tables import columns_writer
from emstep.engine.values import Array
from emstep.genetics.genotypes import SEPARATOR, check_locus_count
from emstep.genetics.linkage import Linkage, linkage
from emstep.genetics.result import Frequencies, saved_fit
from emstep.shell.effort import fit_line
from emstep.shell.model_file import model_text
from emstep.shell.result import MODEL_FILE, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View

FILES = (MODEL_FILE, "frequencies.csv", "pairs.csv", "linkage.csv")
SHOWN = 10  # rows of each table in the summary; the files have them all
CONFIDENT = 0.95


class LikeliestPairs(NamedTuple):
    """One entry per person."""

    sample: list[str]
    first: list[str]
    second: list[str | None]
    """None for a haploid person."""
    probability: Array


@dataclass
class HaplotypeFrequencies(Frequencies):
    """The frequencies of haplotypes, commonest first, each named by its alleles in the order of `loci`."""

    loci: list[str]
    n_people: int
    n_incomplete: int
    """People with a missing allele."""
    pairs: LikeliestPairs | None = field(default=None, repr=False)
    """Not kept in a model file."""

    @cached_property
    def linkage(self) -> Linkage:
        columns = zip(*(name.split(SEPARATOR) for name in self.frequencies), strict=True)
        codes = [np.unique(column, return_inverse=True)[1] for column in columns]
        return linkage(np.stack(codes, 1), self.fit.params)

    def summary(self) -> Iterator[str | TextTable]:
        yield from self._trace(SHOWN)
        gaps = f" ({self.n_incomplete:,} with missing calls, which are summed over)" * bool(self.n_incomplete)
        yield f"{self.n_people:,} people{gaps}; loci ({len(self.loci)}): {_some(self.loci)}."
        yield f"{fit_line(self.fit)}\n"
        top = list(islice(self.frequencies.items(), SHOWN))
        yield TextTable(["haplotype", "frequency"], [[name, f"{frequency:.6f}"] for name, frequency in top])
        if more := len(self.frequencies) - len(top):
            yield f"and {more:,} more, which add up to {self.fit.params[SHOWN:].sum():.6f}"
        if len(self.loci) > 1:
            yield from self._linkage_summary()
        if self.pairs is not None:
            n_sure = (self.pairs.probability >= CONFIDENT).sum()
            yield f"\nThe likeliest pair has probability {CONFIDENT} or more for {n_sure:,} people; -o DIR lists each."

    def _linkage_summary(self) -> Iterator[str | TextTable]:
        columns = self._linkage_columns()
        strongest = np.sort(np.argsort(-columns["r2"], kind="stable")[:SHOWN])
        rows = zip(*(column[strongest] for column in columns.values()), strict=True)
        cells = [[f"{a} {b}", *(v if isnan(v) else f"{v:.4f}" for v in measures)] for a, b, *measures in rows]
        yield from ("", TextTable(["loci", "D'", "r2"], cells))
        if more := len(columns["r2"]) - len(strongest):
            yield f"and {more:,} weaker pairs of loci"
        if constant := [name for name, r2 in zip(self.loci, self.linkage.r2.diagonal(), strict=True) if isnan(r2)]:
            yield f"D' and r2 are undefined for a locus with one allele: {_some(constant)}."

    def _linkage_columns(self) -> dict[str, Any]:
        i, j = np.triu_indices(len(self.loci), 1)
        loci, (d_prime, r2) = np.array(self.loci, object), self.linkage
        return {"locus_1": loci[i], "locus_2": loci[j], "d_prime": d_prime[i, j], "r2": r2[i, j]}

    def saved_fields(self) -> dict[str, Any]:
        return {"loci": self.loci, "people": self.n_people, "incomplete": self.n_incomplete} | super().saved_fields()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self.saved_fields() | {"linkage": self.linkage, "pairs": self.pairs}

    def files(self) -> dict[str, Content]:
        return {
            MODEL_FILE: model_text("haplotypes", self.saved_fields()),
            "frequencies.csv": columns_writer({"haplotype": list(self.frequencies), "frequency": self.fit.params}),
            **({"pairs.csv": columns_writer(self.pairs._asdict())} if self.pairs else {}),
            "linkage.csv": columns_writer(self._linkage_columns()),
        }

    def view(self) -> "View":
        from emstep.genetics.haplotype_view import HaplotypeView

        return HaplotypeView(self)


def load_haplotypes(document: Mapping[str, Any]) -> HaplotypeFrequencies:
    fit, loci = saved_fit(document), list(map(str, document["loci"]))
    check_locus_count(len(loci))
    frequencies = dict(zip(document["frequencies"], fit.params.tolist(), strict=True))
    if odd := [name for name in frequencies if name.count(SEPARATOR) != len(loci) - 1]:
        raise ValueError(f"haplotype {odd[0]!r} does not have {len(loci)} alleles")
    n_people, n_incomplete = int(document["people"]), int(document["incomplete"])
    return HaplotypeFrequencies(loci, n_people, n_incomplete, frequencies=frequencies, fit=fit)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= SHOWN else [*names[:3], "...", names[-1]])

"""The result of `haplotype_frequencies`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from emstep.data.names import count_of
from emstep.data.output import Content
from emstep.data.tables import columns_writer
from emstep.engine.values import Array
from emstep.genetics.classes import SEPARATOR, check_locus_count
from emstep.genetics.linkage import Linkage, linkage
from emstep.genetics.result import Frequencies, logit_intervals, saved_fit
from emstep.shell.effort import fit_line
from emstep.shell.model_file import model_text
from emstep.shell.result import MODEL_FILE, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View

FILES = (MODEL_FILE, "frequencies.csv", "pairs.csv", "linkage.csv")
SHOWN = 10  # haplotypes and loci in the summary; --details and the files have them all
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
    n_ambiguous: int = 0
    """People with a call that may be several genotypes."""
    pairs: LikeliestPairs | None = field(default=None, repr=False)
    """Not kept in a model file."""
    find_errors: Callable[[], Array] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def standard_errors(self) -> dict[str, float]:
        """From the observed information, so they allow for unknown phase. NaN where the data do not settle one."""
        errors = self.find_errors() if self.find_errors else np.full(len(self.frequencies), np.nan)
        return dict(zip(self.frequencies, errors.tolist(), strict=True))

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """95%: Wald's on the logit scale."""
        bounds = logit_intervals(self.fit.params, np.array(list(self.standard_errors.values())))
        return {name: (low, high) for name, (low, high) in zip(self.frequencies, bounds.tolist(), strict=True)}

    @cached_property
    def linkage(self) -> Linkage:
        columns = zip(*(name.split(SEPARATOR) for name in self.frequencies), strict=True)
        codes = [np.unique(column, return_inverse=True)[1] for column in columns]
        return linkage(np.stack(codes, 1), self.fit.params)

    def who(self) -> str:
        """Such as "500 people (3 with missing calls, which are summed over)"."""
        kinds = {"missing": self.n_incomplete, "uncertain": self.n_ambiguous}
        doubts = " and ".join(f"{n:,} with {kind} calls" for kind, n in kinds.items() if n)
        return count_of(self.n_people, "person", "people") + f" ({doubts}, which are summed over)" * bool(doubts)

    def summary(self) -> Iterator[str | TextTable]:
        yield from self._trace(SHOWN)
        yield f"{self.who()}; loci ({len(self.loci)}): {_some(self.loci)}."
        yield f"{fit_line(self.fit)}\n"
        yield self._frequency_table(SHOWN)
        if (more := len(self.frequencies) - SHOWN) > 0:
            yield f"and {more:,} more, which add up to {self.fit.params[SHOWN:].sum():.6f}"
        yield ""
        if len(self.loci) > 1:
            yield from self._strongest_linkage()
        if self.pairs is not None:
            n_sure = count_of(int((self.pairs.probability >= CONFIDENT).sum()), "person", "people")
            yield f"The likeliest pair has probability {CONFIDENT} or more for {n_sure}; -o DIR lists each."

    def details(self) -> Iterator[str | TextTable]:
        if len(self.loci) > SHOWN:
            yield f"\nThe loci, in order: {', '.join(self.loci)}."
        if len(self.frequencies) > SHOWN:
            yield from ("", self._frequency_table(None))
        if len(self.loci) > 1:
            rows = zip(*self._linkage_columns().values(), strict=True)
            cells = [[f"{a} {b}", *(v if isnan(v) else f"{v:.4f}" for v in measures)] for a, b, *measures in rows]
            yield from ("", TextTable(["loci", "D'", "r2"], cells))

    def _frequency_table(self, most: int | None) -> TextTable:
        top = islice(self.frequencies.items(), most)
        rows = [[_brief(name), f"{p:.6f}", f"{self.standard_errors[name]:.6f}".replace("nan", "-")] for name, p in top]
        return TextTable(["haplotype", "frequency", "std. error"], rows)

    def _strongest_linkage(self) -> Iterator[str]:
        columns = self._linkage_columns()
        if not np.isnan(columns["r2"]).all():
            a, b, d_prime, r2 = (column[np.nanargmax(columns["r2"])] for column in columns.values())
            yield f"Strongest linkage: {a} with {b}, D' {d_prime:.4f}, r2 {r2:.4f}. --details has the full tables."
        if constant := [name for name, r2 in zip(self.loci, self.linkage.r2.diagonal(), strict=True) if isnan(r2)]:
            yield f"D' and r2 are undefined for a locus with one allele: {_some(constant)}."

    def _linkage_columns(self) -> dict[str, Any]:
        i, j = np.triu_indices(len(self.loci), 1)
        loci, (d_prime, r2) = np.array(self.loci, object), self.linkage
        return {"locus_1": loci[i], "locus_2": loci[j], "d_prime": d_prime[i, j], "r2": r2[i, j]}

    def saved_fields(self) -> dict[str, Any]:
        people = {"people": self.n_people, "incomplete": self.n_incomplete, "ambiguous": self.n_ambiguous}
        return {"loci": self.loci, **people, **super().saved_fields(), "standard_errors": self.standard_errors}

    def to_dict(self) -> dict[str, Any]:
        return (
            super().to_dict()
            | self.saved_fields()
            | {"intervals": self.intervals, "linkage": self.linkage, "pairs": self.pairs}
        )

    def model_text(self) -> str:
        return model_text("haplotypes", self.saved_fields())

    def files(self) -> dict[str, Content]:
        lower, upper = zip(*self.intervals.values(), strict=True)
        errors = {"standard_error": list(self.standard_errors.values()), "lower_95": lower, "upper_95": upper}
        return {
            MODEL_FILE: self.model_text(),
            "frequencies.csv": columns_writer(
                {"haplotype": list(self.frequencies), "frequency": self.fit.params, **errors}
            ),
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
    people = int(document["people"]), int(document["incomplete"]), int(document.get("ambiguous", 0))
    errors = np.array([document.get("standard_errors", {}).get(name) for name in frequencies], float)
    return HaplotypeFrequencies(loci, *people, None, errors.copy, frequencies=frequencies, fit=fit)


def _brief(haplotype: str) -> str:
    """An allele that is a long list, by its first two."""
    return re.sub(r"(/[^/~]+)/[^~]+", r"\1/...", haplotype)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= SHOWN else [*names[:3], "...", names[-1]])

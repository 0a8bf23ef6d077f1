"""The results of `allele_frequencies`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import islice
from math import isnan
from typing import TYPE_CHECKING, Any

from emstep.data.names import count_of, listing
from emstep.data.output import Content
from emstep.data.tables import columns_writer
from emstep.diagnostics import Diagnostic
from emstep.genetics.hardy_weinberg import HardyWeinberg
from emstep.genetics.result import Frequencies
from emstep.genetics.systems import System
from emstep.shell.effort import fit_line
from emstep.shell.model_file import model_text
from emstep.shell.result import MODEL_FILE, SavedResult, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View

FILES = (MODEL_FILE, "frequencies.csv", "genotypes.csv")
# With no more than these a summary fits a small window. --details has the rest.
MOST_ALLELES, FEW_PHENOTYPES = 10, 6
MOST_POPULATIONS, MOST_ACROSS = 15, 6  # the second is of alleles, side by side


@dataclass
class AlleleFrequencies(Frequencies):
    """The frequencies of the alleles at one locus. Each dict is by the name of an allele, phenotype or genotype."""

    standard_errors: dict[str, float]
    """From the observed information; NaN where there is none, and `notes` says why."""
    intervals: dict[str, tuple[float, float]]
    """95%: Wald's on the logit scale, or from the profile likelihood for a frequency of 0 or 1."""
    observed: dict[str, int]
    expected: dict[str, float]
    """People by phenotype under Hardy-Weinberg."""
    genotype_counts: dict[str, float]
    """The people observed, shared among their genotypes by the last E-step."""
    hardy_weinberg: HardyWeinberg
    boundary: list[str]
    fixed: list[str]
    identified: bool
    system: System = field(repr=False)

    @property
    def n_people(self) -> int:
        return sum(self.observed.values())

    @property
    def p_value(self) -> float | None:
        """Of the test of Hardy-Weinberg proportions: by permutation where that was run, and None without a test."""
        test = self.hardy_weinberg
        return test.p_value if test.permutation_p_value is None else test.permutation_p_value

    def summary(self) -> Iterator[str | TextTable]:
        yield from self._trace()
        system = f", {self.system.name} system" * (self.system.name != "custom")
        yield f"{self.n_people:,} people{system}, {count_of(len(self.frequencies), 'allele')}. {fit_line(self.fit)}\n"
        shown = _commonest(self.frequencies)
        yield self._frequency_table(shown)
        if rest := [p for name, p in self.frequencies.items() if name not in shown]:
            yield f"and {len(rest):,} more, which add up to {sum(rest):.6f}; --details has them all"
        yield ""
        if len(self.observed) <= FEW_PHENOTYPES:
            yield from (self._phenotype_table(), "")
        chi_square, df, p, permuted, note = self.hardy_weinberg
        if chi_square is not None:
            also = "" if permuted is None else f"; by permutation p = {permuted:.3g}"
            yield f"Hardy-Weinberg: chi-square {chi_square:.4f}, {df} df, p = {p:.3g}{also}."
        if note and note not in self.notes:
            yield note

    def details(self) -> Iterator[str | TextTable]:
        if len(self.frequencies) > MOST_ALLELES:
            yield from ("", self._frequency_table(self.frequencies))
        if len(self.observed) > FEW_PHENOTYPES:
            yield from ("", self._phenotype_table())
        if len(self.observed) < len(self.genotype_counts):
            rows = [[name, f"{people:.2f}"] for name, people in self.genotype_counts.items()]
            yield from ("", TextTable(["genotype", "expected people"], rows))

    def _frequency_table(self, names: Iterable[str]) -> TextTable:
        rows = []
        for name in names:
            error, (low, high) = self.standard_errors[name], self.intervals[name]
            shown = "fixed" if name in self.fixed else "-" if isnan(error) else _share(error)
            interval = f"{_share(low)} to {_share(high)}" if low < high else "-"
            rows.append([name, _share(self.frequencies[name]), shown, interval])
        return TextTable(["allele", "frequency", "std. error", "95% interval"], rows)

    def _phenotype_table(self) -> TextTable:
        rows = [[name, str(count), f"{self.expected[name]:.2f}"] for name, count in self.observed.items()]
        return TextTable(["phenotype", "observed", "expected"], rows)

    def to_dict(self) -> dict[str, Any]:
        names = "standard_errors intervals observed expected genotype_counts hardy_weinberg boundary identified notes"
        fields = {name: getattr(self, name) for name in names.split()}
        return super().to_dict() | {"system": self.system.name, "people": self.n_people} | fields

    def saved_fields(self) -> dict[str, Any]:
        system = self.system
        phenotypes = {name: list(map(system.spelled, genotypes)) for name, genotypes in system.phenotypes.items()}
        own = {"system": system.name, "phenotypes": phenotypes, "counts": self.observed, "fixed": self.fixed}
        return own | super().saved_fields()

    def model_text(self) -> str:
        return model_text("alleles", self.saved_fields())

    def files(self) -> dict[str, Content]:
        return _files(self.model_text(), {None: self})

    def view(self) -> "View":
        from emstep.genetics.allele_view import AlleleView

        return AlleleView({None: self}, self.source)


class AllelesByPopulation(dict[str, AlleleFrequencies], SavedResult):
    """A dict of each population's `AlleleFrequencies`, and a result itself."""

    def __init__(self, results: Mapping[str, AlleleFrequencies], by: str = "population") -> None:
        super().__init__(results)
        self.by = by
        self.source: str | None = None
        self.notes: list[Diagnostic] = [
            type(note)(f"{name}: {note}") for name, result in results.items() for note in result.notes
        ]

    def summary(self) -> Iterator[str | TextTable]:
        if any(result.steps for result in self.values()):
            yield from self._each()
            return
        totals = Counter[str]()
        for result in self.values():
            totals.update({name: p * result.n_people for name, p in result.frequencies.items()})
        shown, rows = _commonest(totals, MOST_ACROSS), []
        for name, result in islice(self.items(), MOST_POPULATIONS):
            shares, p = [_share(result.frequencies.get(allele, 0.0)) for allele in shown], result.p_value
            rows.append([name, f"{result.n_people:,}", *shares, "-" if p is None else f"{p:.3g}"])
        yield f"The frequencies of {count_of(len(totals), 'allele')} in {count_of(len(self), 'population')}.\n"
        yield TextTable([self.by, "people", *shown, "Hardy-Weinberg p"], rows)
        more = {"more allele": len(totals) - len(shown), "more population": len(self) - len(rows)}
        hidden = "".join(f"{count_of(n, noun)}, " for noun, n in more.items() if n)
        yield f"\n--details has {hidden}each population's intervals and counts."
        if stopped := [name for name, result in self.items() if not result.converged]:
            yield f"NOT converged (raise --max-iter): {listing(stopped)}"

    def details(self) -> Iterable[str | TextTable]:
        return () if any(result.steps for result in self.values()) else self._each()

    def _each(self) -> Iterator[str | TextTable]:
        for name, result in self.items():
            yield from ("", f"== {self.by}: {name} ==", *result.summary(), *result.details())

    def to_dict(self) -> dict[str, Any]:
        return {
            "log_likelihood": sum(result.log_likelihood for result in self.values()),
            "converged": all(result.converged for result in self.values()),
            "populations": {name: result.to_dict() for name, result in self.items()},
        }

    def model_text(self) -> str:
        populations = {name: result.saved_fields() for name, result in self.items()}
        return model_text("alleles_by_population", {"populations": populations})

    def files(self) -> dict[str, Content]:
        return _files(self.model_text(), self)

    def view(self) -> "View":
        from emstep.genetics.allele_view import AlleleView

        return AlleleView(self, self.source)


def _commonest(frequencies: Mapping[str, float], most: int = MOST_ALLELES) -> list[str]:
    """All in their own order, if they are few."""
    return list(frequencies) if len(frequencies) <= most else nlargest(most, frequencies, frequencies.__getitem__)


def _share(value: float) -> str:
    return f"{value:.2e}" if 0 < value < 1e-4 else f"{value:.6f}"


def _files(model: str, results: Mapping[Any, AlleleFrequencies]) -> dict[str, Content]:
    def writer(header: list[str], rows: list[Any]) -> Content:
        columns = list(zip(["population", *header], zip(*rows, strict=True), strict=True))
        return columns_writer(dict(columns[None in results :]))

    frequencies = [
        (population, name, frequency, result.standard_errors[name], *result.intervals[name])
        for population, result in results.items()
        for name, frequency in result.frequencies.items()
    ]
    genotypes = [(name, *item) for name, result in results.items() for item in result.genotype_counts.items()]
    return {
        MODEL_FILE: model,
        "frequencies.csv": writer(["allele", "frequency", "standard_error", "lower_95", "upper_95"], frequencies),
        "genotypes.csv": writer(["genotype", "expected_people"], genotypes),
    }

"""The results of `allele_frequencies`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import isnan
from typing import TYPE_CHECKING, Any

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
LONGEST_TABLE = 30  # genotypes or phenotypes; a longer table would push the frequencies off the screen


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

    def summary(self) -> Iterator[str | TextTable]:
        yield from self._trace()
        yield f"{self.n_people:,} people, {self.system.name} system. {fit_line(self.fit)}\n"
        rows = []
        for name, frequency in self.frequencies.items():
            error, (low, high) = self.standard_errors[name], self.intervals[name]
            shown = "fixed" if name in self.fixed else "-" if isnan(error) else _share(error)
            rows.append([name, _share(frequency), shown, f"{_share(low)} to {_share(high)}" if low < high else "-"])
        yield from (TextTable(["allele", "frequency", "std. error", "95% interval"], rows), "")
        if len(self.observed) <= LONGEST_TABLE:
            rows = [[name, str(count), f"{self.expected[name]:.2f}"] for name, count in self.observed.items()]
            yield from (TextTable(["phenotype", "observed", "expected"], rows), "")
        if len(self.observed) < len(self.genotype_counts) <= LONGEST_TABLE:
            rows = [[name, f"{people:.2f}"] for name, people in self.genotype_counts.items()]
            yield from (TextTable(["genotype", "expected people"], rows), "")
        chi_square, df, p, permuted, note = self.hardy_weinberg
        if chi_square is not None:
            also = "" if permuted is None else f"; by permutation p = {permuted:.3g}"
            yield f"Hardy-Weinberg: chi-square {chi_square:.4f}, {df} df, p = {p:.3g}{also}."
        if note and note not in self.notes:
            yield note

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
        for name, result in self.items():
            yield from (f"== {self.by}: {name} ==", *result.summary(), "")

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

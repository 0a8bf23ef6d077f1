"""The result of `allele_frequencies` for many sites."""

import pickle
import shutil
import weakref
from collections.abc import Iterator
from functools import cached_property
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from emstep.data.names import count_of, listing
from emstep.data.output import Content
from emstep.data.scratch import needing_room, scratch_file, scratch_path
from emstep.data.tables import columns_writer
from emstep.diagnostics import Diagnostic
from emstep.engine.values import Array
from emstep.shell.result import Result, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View

SHOWN = 12  # rows in the summary and the report; frequencies.csv has them all
N_BINS = 20  # of a histogram, so that the first holds the p-values below 0.05
SMALL_P = 1e-3  # so many sites are tested that 5% would flag thousands by chance
WRITTEN_ROWS = 1 << 13  # at a time: fewer cost more in calls, and more in memory
HEADINGS = {"standard_error": "std. error", "inbreeding": "F", "hardy_weinberg_p": "HWE p"}


class SiteFrequencies(Result):
    """A row for each allele and population. `result["frequency"]` is a column, and `columns` has them all.

    The rows wait in a temporary file, so that memory does not grow with the sites until a column is asked for.
    """

    converged = True

    def __init__(self, source: str, n_people: int, populations: list[str]) -> None:
        self.source, self.n_people, self.populations = source, n_people, populations
        self.notes: list[Diagnostic] = []
        self.n_sites = self.n_from_likelihoods = self.n_rows = self.n_small_p = 0
        self.log_likelihood = 0.0
        self.spectra = np.zeros((len(populations) or 1, N_BINS), int)
        """For each population, the rows in each twentieth of the frequencies."""
        self.p_values = np.zeros(N_BINS, int)
        """The same for the tests."""
        self._file, self._places = scratch_file(), list[int]()
        weakref.finalize(self, self._file.close)

    def add(self, columns: dict[str, Array], n_sites: int, log_likelihood: float) -> None:
        self.n_sites += n_sites
        self.n_rows += len(columns["frequency"])
        self.log_likelihood += log_likelihood
        for spectrum, own in zip(self.spectra, columns["frequency"].reshape(-1, len(self.spectra)).T, strict=True):
            spectrum += _binned(own)
        self.p_values += _binned(columns["hardy_weinberg_p"])
        self.n_small_p += int((columns["hardy_weinberg_p"] < SMALL_P).sum())
        with needing_room():
            self._places.append(self._file.tell())
            pickle.dump(columns, self._file)

    def _parts(self, n_rows: float) -> Iterator[dict[str, Array]]:
        """The rows, in parts of `n_rows` or a few more."""
        blocks, length = [], 0
        for place in self._places:
            self._file.seek(place)
            blocks.append(pickle.load(self._file))
            if (length := length + len(blocks[-1]["frequency"])) >= n_rows or place == self._places[-1]:
                yield {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
                blocks, length = [], 0

    @cached_property
    def columns(self) -> dict[str, Array]:
        """As in frequencies.csv. `pandas.DataFrame` takes them as they are."""
        return next(self._parts(np.inf))

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __repr__(self) -> str:
        return f"SiteFrequencies({self.answer()})"

    def answer(self) -> str:
        within = f" in {count_of(len(self.populations), 'population')} ({listing(self.populations, 5)})"
        basis = {0: "calls", self.n_sites: "genotype likelihoods"}.get(
            self.n_from_likelihoods, f"genotype likelihoods at {self.n_from_likelihoods:,} and calls at the rest"
        )
        return (
            f"Allele frequencies at {count_of(self.n_sites, 'locus', 'loci')} in "
            f"{count_of(self.n_people, 'person', 'people')}{within * bool(self.populations)}, from {basis}."
        )

    def test_line(self) -> str:
        n_tests = int(self.p_values.sum())
        return (
            f"Hardy-Weinberg: p is below {SMALL_P} in {self.n_small_p:,} of {count_of(n_tests, 'test')}, where chance "
            f"alone would give about {SMALL_P * n_tests:.1f}."
        )

    def first_rows(self) -> TextTable:
        part = next(self._parts(SHOWN))
        names = [name for name in part if name not in ("chrom", "pos")]
        forms = {"frequency": ".6f", "standard_error": ".6f", "inbreeding": ".3f", "hardy_weinberg_p": ".3g"}
        columns = [
            ["-" if name in forms and isnan(cell) else format(cell, forms.get(name, "")) for cell in part[name][:SHOWN]]
            for name in names
        ]
        return TextTable([HEADINGS.get(name, name) for name in names], list(zip(*columns, strict=True)))

    def summary(self) -> Iterator[str | TextTable]:
        yield from (f"{self.answer()}\n", self.first_rows())
        if self.n_rows > SHOWN:
            yield f"and {self.n_rows - SHOWN:,} more rows; -o DIR writes them all"
        yield f"\n{self.test_line()}"
        yield "F is the share of the expected heterozygotes that are lacking."

    def to_dict(self) -> dict[str, Any]:
        own = {"log_likelihood": self.log_likelihood, "converged": self.converged, "people": self.n_people}
        return own | {"sites": self.n_sites, "frequencies": self.columns}

    def files(self) -> dict[str, Content]:
        def write(path: Path) -> None:
            with path.open("wb") as whole, scratch_path() as scratch:
                for number, part in enumerate(self._parts(WRITTEN_ROWS)):
                    columns_writer(part, header=not number)(scratch)
                    with scratch.open("rb") as written:
                        shutil.copyfileobj(written, whole)

        return {"frequencies.csv": write}

    def view(self) -> "View":
        from emstep.genetics.site_view import SiteView

        return SiteView(self)


def _binned(shares: Array) -> Array:
    return np.bincount(np.minimum(shares[~np.isnan(shares)] * N_BINS, N_BINS - 1).astype(int), minlength=N_BINS)

"""Allele frequencies at many sites."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from emstep.genetics.allele_view import MOST_POPULATIONS
from emstep.genetics.site_result import N_BINS, SiteFrequencies
from emstep.shell.report.marks import legend_above, whole_ticks
from emstep.shell.report.style import BLUE, GREY, colour
from emstep.shell.report.text import shortened, titled
from emstep.shell.report.view import PageTable, Panel, Section, View

EDGES = np.linspace(0, 1, N_BINS + 1)


@dataclass
class SiteView(View):
    result: SiteFrequencies

    def __post_init__(self) -> None:
        self.title = titled("Allele frequencies", self.result.source)

    def answer(self) -> str:
        return f"{self.result.answer()} {self.result.test_line()}"

    def summary(self) -> PageTable:
        header, rows = self.result.first_rows()
        caption = (
            f"The first {len(rows)} of the {self.result.n_rows:,} rows in frequencies.csv. F is the share of the "
            "expected heterozygotes that are lacking, and HWE p tests whether it is 0."
        )
        return PageTable(header, [[shortened(cell, 30) for cell in row] for row in rows], caption)

    def sections(self) -> Iterator[Section]:
        spectrum = "How many alleles have each frequency."
        spectrum += f" The first {MOST_POPULATIONS} populations are shown." * (
            len(self.result.spectra) > MOST_POPULATIONS
        )
        tests = (
            "The p-values of the Hardy-Weinberg tests. A bar above the line at the left points to mixed populations, "
            "inbreeding or faulty calls. Rare alleles gather at the right."
        )
        panels = [Panel("frequencies", spectrum, self._spectra), Panel("hardy_weinberg", tests, self._tests)]
        yield Section("Frequencies", panels, [self.summary()], " ".join(self.result.notes))

    def _spectra(self, ax: Axes) -> None:
        spectra = self.result.spectra[:MOST_POPULATIONS]
        handles = [
            ax.stairs(own, EDGES, fill=len(spectra) == 1, color=colour(i), lw=1.5) for i, own in enumerate(spectra)
        ]
        ax.set(xlabel="Frequency", ylabel="Alleles", xlim=(0, 1))
        whole_ticks(ax.yaxis)
        if self.result.populations:
            legend_above(ax, handles, self.result.populations[:MOST_POPULATIONS])

    def _tests(self, ax: Axes) -> None:
        ax.stairs(self.result.p_values, EDGES, fill=True, color=BLUE)
        ax.axhline(self.result.p_values.mean(), color=GREY, lw=0.8)
        ax.set(xlabel="p", ylabel="Tests", xlim=(0, 1))
        whole_ticks(ax.yaxis)

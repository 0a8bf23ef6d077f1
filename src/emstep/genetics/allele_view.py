"""Allele frequencies, in one population or several."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from emstep.data.names import count_of
from emstep.diagnostics import Reading
from emstep.genetics.allele_result import AlleleFrequencies
from emstep.shell.report.climb import climb_section, climbs_section, race, unconverged
from emstep.shell.report.components import MOST_LINES
from emstep.shell.report.marks import dots, intervals, legend_above, name_ticks, rows_height
from emstep.shell.report.style import BLUE, GREY, PALE, colour, marker
from emstep.shell.report.text import NONE, listed, number, percent, shortened, titled
from emstep.shell.report.view import HALF, PageTable, Panel, Section, View

# More than these make a figure too dense to read. The tables and files have the rest.
MOST_ALLELES = 24
MOST_POPULATIONS = 8
MOST_BARS = 16
LEVEL = 0.05  # of the test


@dataclass
class AlleleView(View):
    results: Mapping[Any, AlleleFrequencies]
    """By population; a single result is under None."""
    source: str | None = None

    def __post_init__(self) -> None:
        self.title = titled("Allele frequencies", self.source)
        self.single = self.results.get(None)

    def answer(self) -> str:
        if self.single is None:
            people = count_of(sum(result.n_people for result in self.results.values()), "individual")
            tested = {name: p for name, result in self.results.items() if (p := result.p_value) is not None}
            text = f"Allele frequencies were estimated from {people} in {count_of(len(self.results), 'population')}."
            departing = listed([shortened(name, 30) for name, p in tested.items() if p < LEVEL]) or "none"
            tests = f" Of the {len(tested)} tested for Hardy-Weinberg proportions, p is below {LEVEL} in {departing}."
            return text + tests * bool(tested)
        result = self.single
        commonest = sorted(result.frequencies, key=lambda name: -result.frequencies[name])[:5]
        shares = listed([f"{shortened(name, 30)} ({percent(result.frequencies[name])})" for name in commonest])
        which = "alleles" if len(result.frequencies) <= 5 else f"commonest of {len(result.frequencies)} alleles"
        text = f"Among {number(result.n_people)} individuals the {which} are {shares}."
        if (p := result.p_value) is None:
            return text
        verdict = "depart from" if p < LEVEL else "show no significant departure from"
        return f"{text} The counts {verdict} Hardy-Weinberg proportions (p = {number(p, digits=2)})."

    def warnings(self) -> Sequence[str]:
        notes = [
            note if name is None else f"{name}: {note}"
            for name, result in self.results.items()
            for note in result.notes
            if not isinstance(note, Reading)
        ]
        if (n_more := len(notes) - MOST_POPULATIONS) > 0:
            notes[MOST_POPULATIONS:] = [f"The command prints {count_of(n_more, 'more such note')}."]
        return [*notes, *unconverged(*(result.fit for result in self.results.values()))]

    def summary(self) -> PageTable:
        rows = []
        for population, result in self.results.items():
            for name, frequency in result.frequencies.items():
                error, (low, high) = result.standard_errors[name], result.intervals[name]
                interval = f"{number(low, digits=3)} to {number(high, digits=3)}" if low < high else NONE
                spread = "fixed" if name in result.fixed else number(error, digits=2)
                rows.append([shortened(population, 40), shortened(name, 40), number(frequency), spread, interval])
        header, skip = ["Population", "Allele", "Frequency", "Standard error", "95% interval"], self.single is not None
        return PageTable(header[skip:], [row[skip:] for row in rows])

    def sections(self) -> Iterator[Section]:
        yield Section("Frequencies", [self._frequencies(), self._counts()], [self.summary().cut(MOST_LINES)])
        yield Section("Hardy-Weinberg proportions", tables=[self._tests().cut(MOST_LINES)])
        if self.single is not None:
            yield climb_section(self.single.fit)
        else:
            fits = {str(name): result.fit for name, result in self.results.items()}
            races = {race(fit) for fit in fits.values()}
            text = [f"{shortened(name, 30)}: {race(fit)}" for name, fit in list(fits.items())[:MOST_POPULATIONS]]
            yield climbs_section(
                fits, "population", f"{races.pop()[:-1]} in each population." if len(races) == 1 else " ".join(text)
            )

    def _frequencies(self) -> Panel:
        results = dict(list(self.results.items())[:MOST_POPULATIONS])
        totals: dict[str, float] = {}
        for result in results.values():
            for name, frequency in result.frequencies.items():
                totals[name] = totals.get(name, 0.0) + frequency
        names = sorted(totals, key=lambda name: -totals[name])[: max(MOST_ALLELES // len(results), 6)]

        def draw(ax: Axes) -> None:
            handles = []
            for i, result in enumerate(results.values()):
                y = np.arange(len(names)) + 0.6 * (i - (len(results) - 1) / 2) / len(results)
                values = np.array([result.frequencies.get(name, np.nan) for name in names])
                bounds = np.array([result.intervals.get(name, (np.nan, np.nan)) for name in names])
                handles.append(intervals(ax, y, values, bounds, color=colour(i), marker=marker(i)))
            name_ticks(ax.yaxis, names)
            ax.set(
                xlim=(0, None), ylim=(len(names) - 0.5, -0.5), xlabel="Frequency, with 95% interval", ylabel="Allele"
            )
            if self.single is None:
                legend_above(ax, handles, list(map(str, results)))

        caption = "Maximum-likelihood frequencies under Hardy-Weinberg proportions."
        caption += f" The {len(names)} commonest of {len(totals)} alleles are shown." * (len(names) < len(totals))
        caption += f" The first {len(results)} populations are shown." * (len(results) < len(self.results))
        return Panel(
            "frequencies", caption, draw, (HALF, rows_height(len(names) * len(results) // (1 + (len(results) > 1))))
        )

    def _counts(self) -> Panel:
        caption = "The count of each phenotype, observed and expected under Hardy-Weinberg proportions."
        if self.single is not None and len(self.single.observed) <= MOST_BARS:
            return Panel("counts", caption, partial(_bars, self.single))
        cut = f" The first {MOST_POPULATIONS} populations are shown." * (len(self.results) > MOST_POPULATIONS)
        return Panel("counts", f"{caption} Points on the line agree.{cut}", self._agreement)

    def _agreement(self, ax: Axes) -> None:
        results = list(self.results.values())[:MOST_POPULATIONS]
        n_points, handles = sum(len(result.observed) for result in results), []
        for i, result in enumerate(results):
            x, y = (np.array(list(counts.values())) for counts in (result.expected, result.observed))
            handles.append(dots(ax, x, y, n_points // 2, color=colour(i), marker=marker(i)))
        top = max(ax.get_xlim()[1], ax.get_ylim()[1])
        ax.plot([0, top], [0, top], color=GREY, lw=0.8, zorder=1)
        ax.set(xlabel="Expected", ylabel="Observed")
        if self.single is None:
            legend_above(ax, handles, list(map(str, self.results))[:MOST_POPULATIONS])

    def _tests(self) -> PageTable:
        rows, notes = [], []
        for name, result in self.results.items():
            chi_square, df, p, permuted, note = result.hardy_weinberg
            cells = [NONE if value is None else number(value) for value in (chi_square, df, p, permuted)]
            rows.append(["All" if name is None else shortened(name, 40), number(result.n_people), *cells])
            notes += [note] if note else []
        width = 6 if any(row[-1] != NONE for row in rows) else 5
        header = ["Population", "Individuals", "Chi-square", "df", "p", "p by permutation"]
        return PageTable(header[:width], [row[:width] for row in rows], " ".join(list(dict.fromkeys(notes))[:3]))


def _bars(result: AlleleFrequencies, ax: Axes) -> None:
    x = np.arange(len(result.observed))
    observed = ax.bar(x - 0.2, list(result.observed.values()), 0.38, color=BLUE)
    expected = ax.bar(x + 0.2, list(result.expected.values()), 0.38, color=PALE, edgecolor=GREY, lw=0.6)
    if len(x) <= 5:
        ax.bar_label(observed, [number(n) for n in result.observed.values()], size=8, padding=2)
        ax.bar_label(expected, [number(round(n, 1)) for n in result.expected.values()], size=8, padding=2)
    name_ticks(ax.xaxis, list(result.observed), room=52, longest=18)
    ax.set(xlabel="Phenotype", ylabel="Individuals", ymargin=0.1)
    legend_above(ax, [observed, expected], ["observed", "expected"])

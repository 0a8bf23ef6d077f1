"""Haplotype frequencies and linkage disequilibrium."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from matplotlib.axes import Axes

from emstep.engine.values import Array
from emstep.genetics.classes import SEPARATOR
from emstep.genetics.haplotype_result import CONFIDENT, HaplotypeFrequencies
from emstep.shell.report.climb import climb_section, unconverged
from emstep.shell.report.marks import heat_map, intervals, name_ticks, rows_height
from emstep.shell.report.style import BLUE
from emstep.shell.report.text import listed, number, percent, shortened, titled
from emstep.shell.report.view import HALF, PageTable, Panel, Section, View

# More than these make a figure or a table too long to read. frequencies.csv has the rest.
MOST_DRAWN = 15
MOST_LISTED = 30
MOST_LOCI = 12  # in the answer; the first section names them all
LONGEST_NAME = 32  # in a figure; longer haplotypes go by their rank in the table


@dataclass
class HaplotypeView(View):
    result: HaplotypeFrequencies

    def __post_init__(self) -> None:
        self.title = titled("Haplotypes", self.result.source)
        self.loci = listed([shortened(name, 30) for name in self.result.loci], MOST_LOCI)
        top = dict(islice(self.result.frequencies.items(), MOST_LISTED))
        bases = all(len(name) == 2 * len(self.result.loci) - 1 for name in top) and len(self.result.loci) > 5
        self.names = [name.replace(SEPARATOR, "") if bases else name for name in top]
        self.frequencies = np.array(list(top.values()))

    def answer(self) -> str:
        result, frequencies = self.result, self.result.fit.params
        n_common = min(int(np.searchsorted(np.cumsum(frequencies), 0.9)) + 1, len(frequencies))
        text = (
            f"In {result.who()} typed at {self.loci}, in that order, "
            f"the commonest haplotype is {shortened(self.names[0], 60)} ({percent(frequencies[0])}), and it takes "
            f"{n_common:,} of the {len(frequencies):,} found to cover 90% of chromosomes."
        )
        if result.pairs is None:
            return text
        sure = percent((result.pairs.probability >= CONFIDENT).mean())
        return f"{text} For {sure} of people one pair has probability {CONFIDENT} or more."

    def warnings(self) -> Sequence[str]:
        return unconverged(self.result.fit)

    def summary(self) -> PageTable:
        errors = self.result.standard_errors.values()
        shares = zip(self.names, self.frequencies, errors, np.cumsum(self.frequencies), strict=False)
        rows = [
            [f"{i}. {shortened(name, 80)}", number(p), number(error, digits=2), percent(min(total, 1))]
            for i, (name, p, error, total) in enumerate(shares, 1)
        ]
        caption = f"Loci: {self.loci}."
        if n_more := len(self.result.frequencies) - len(rows):
            caption += f" There are {n_more:,} rarer haplotypes."
        return PageTable(["Haplotype", "Frequency", "Standard error", "Running total"], rows, caption)

    def sections(self) -> Iterator[Section]:
        caption = "The commonest haplotypes, with 95% intervals that allow for the unknown phase."
        panels = [Panel("frequencies", caption, self._frequencies, (HALF, rows_height(len(self.names[:MOST_DRAWN]))))]
        if self.result.pairs is not None:
            caption = "How sure the phase is: the probability of each person's likeliest pair of haplotypes."
            panels.append(Panel("phase", caption, self._phase, panels[0].size))
        order = [f"The loci, in order: {', '.join(self.result.loci)}."] * (len(self.result.loci) > MOST_LOCI)
        yield Section("Frequencies", panels, [self.summary()], " ".join([*order, *self.result.notes]))
        if np.isfinite(self.result.linkage.r2.diagonal()).sum() > 1:
            d_prime, r2 = self.result.linkage
            panels = [self._linkage("linkage", "r²", r2), self._linkage("d_prime", "|D'|", d_prime)]
            yield Section("Linkage disequilibrium", panels)
        yield climb_section(self.result.fit)

    def _frequencies(self, ax: Axes) -> None:
        p, names = self.frequencies[:MOST_DRAWN], self.names[:MOST_DRAWN]
        bounds = np.array(list(islice(self.result.intervals.values(), MOST_DRAWN)))
        intervals(ax, np.arange(len(p)), p, bounds, color=BLUE, marker="o")
        named = max(map(len, names)) <= LONGEST_NAME
        name_ticks(ax.yaxis, names if named else range(1, len(p) + 1), longest=LONGEST_NAME)
        ax.tick_params(axis="y", labelfontfamily="monospace", labelsize=8)
        ax.locator_params(axis="x", nbins=5)
        ax.set(
            xlim=(0, None), ylim=(len(p) - 0.5, -0.5), xlabel="Frequency", ylabel="" if named else "Haplotype, by rank"
        )

    def _phase(self, ax: Axes) -> None:
        assert self.result.pairs is not None
        ax.stairs(*np.histogram(self.result.pairs.probability, 20, (0, 1)), fill=True, color=BLUE)
        ax.set(xlabel="Probability of the likeliest pair", ylabel="People", xlim=(0, 1))

    def _linkage(self, kind: str, measure: str, matrix: Array) -> Panel:
        loci = self.result.loci

        def draw(ax: Axes) -> None:
            lower = np.where(np.tri(len(loci), k=-1, dtype=bool), matrix, np.nan)[1:, :-1]
            texts = [["" if x != x else f"{x:.2f}" for x in row] for row in lower] if len(loci) < 20 else None
            heat_map(ax, lower, loci[1:], loci[:-1], measure, texts)
            if len(loci) > 2 and not ax.child_axes:  # no colour bar names it
                ax.text(0.97, 0.97, measure, size=13, ha="right", va="top", transform=ax.transAxes)

        caption = f"{measure} between each two loci."
        caption += " A locus with one allele is blank." * bool(np.isnan(matrix).any())
        return Panel(kind, caption, draw, (HALF, 3.5 if len(loci) < 8 else 4.4))

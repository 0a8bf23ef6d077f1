"""Ancestry as a page: the bar plot, the choice of K, and Fst."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from matplotlib.axes import Axes

from emstep.ancestry.result import MAINLY, Ancestry
from emstep.kernels import Array
from emstep.shell.report.climb import climb_section, unconverged
from emstep.shell.report.marks import heat_map, legend_above, whole_ticks
from emstep.shell.report.style import BLUE, INK, ORANGE, colour, label
from emstep.shell.report.text import titled
from emstep.shell.report.view import FULL, PageTable, Panel, Section, View

MOST_BARS = 2000  # more than a page has pixels; beyond this, neighbours in the order are averaged
MOST_NAMED = 60  # people or groups whose names fit under the bars
MOST_GROUPS = 100  # lines in their table
MOST_OTHER_FITS = 12  # bar plots for the other values of K


@dataclass
class AncestryView(View):
    result: Ancestry

    def __post_init__(self) -> None:
        self.title = titled("Ancestry", self.result.source)

    def answer(self) -> str:
        return f"{self.result.answer()} {self.result.choice()}".strip()

    def warnings(self) -> Sequence[str]:
        return [*unconverged(self.result.fit), *(note for note in self.result.notes if note.serious)]

    def summary(self) -> PageTable:
        caption = (
            f"Each population's share of all ancestry, and the people who have {MAINLY:.0%} or more of theirs from it. "
            "Fst is 0 for populations with the same allele frequencies, and 1 for those that share no allele."
        )
        return PageTable(*self.result.population_table(), caption)

    def sections(self) -> Iterator[Section]:
        result, names = self.result, self.result.populations.names
        caption = "A bar for each person, divided by ancestry and sorted" + " within their group" * bool(result.groups)
        bars = Panel("ancestry", f"{caption}.", partial(self._bars, result.ancestry, names), (FULL, 3.4))
        tables = []
        if result.groups:
            shades = [None, None, *map(colour, range(result.k))]
            tables.append(PageTable(*result.group_table(), "Mean ancestry in each group.", shades).cut(MOST_GROUPS))
        remarks = [note for note in result.notes if not note.serious]
        yield Section("Ancestry", [bars], tables, " ".join(["The numbers are in ancestry.csv.", *remarks]))
        fst = Panel("fst", "Fst between the populations. Small samples inflate it.", self._fst)
        yield Section("Populations", [fst] * (result.k > 1), [self.summary()])
        if len(result.trials) > 1:
            yield self._choice()
        yield climb_section(result.fit)

    def _choice(self) -> Section:
        caption = (
            "Some genotypes were hidden, and predicted from a fit to the rest. The error is minus the mean log of the "
            "chance given to them, so lower is better."
        )
        panels = [Panel("cross_validation", caption, self._errors)]
        for trial in [own for own in self.result.trials if own.k > 1][:MOST_OTHER_FITS]:
            draw = partial(self._bars, trial.ancestry, None)
            panels.append(
                Panel(f"ancestry_{trial.k}", f"K = {trial.k}, with people in the same order.", draw, (FULL, 2.0))
            )
        table = PageTable(*self.result.trial_table(), "The standard error is that of the mean over the folds.")
        return Section("The number of populations", panels, [table], self.result.choice())

    @cached_property
    def _sorted_groups(self) -> dict[str, Array]:
        """Groups, and the people in each, by their main population and then by their share of it."""
        ancestry, members = self.result.ancestry, self.result.members
        names, means = list(members), np.array([ancestry[own].mean(0) for own in members.values()])
        return {names[g]: (own := members[names[g]])[_order(ancestry[own])] for g in _order(means)}

    def _bars(self, ancestry: Array, names: list[str] | None, ax: Axes) -> None:
        groups = self._sorted_groups
        order = np.concatenate(list(groups.values()))
        edges = np.unique(np.linspace(0, len(order), MOST_BARS + 1).astype(int))
        tops = (np.add.reduceat(ancestry[order], edges[:-1]) / np.diff(edges)[:, None]).cumsum(1)
        # Each population is painted over the next, from the floor up, so that no seam shows between them.
        handles = [ax.stairs(tops[:, c], edges, fill=True, color=colour(c), lw=0) for c in range(tops.shape[1])[::-1]]
        ends = np.cumsum([len(own) for own in groups.values()])
        ticks: Sequence[float] = []
        texts: list[str] = []
        if self.result.groups:
            middles, last = (ends - np.diff(ends, prepend=0) / 2).tolist(), -np.inf
            for middle, name in zip(middles, groups, strict=True):
                if middle - last >= len(order) / MOST_NAMED:
                    ticks, texts, last = [*ticks, middle], [*texts, label(name, 16)], middle
            ax.vlines(ends[:-1], 0, 1, color=INK, lw=0.8 if len(ends) <= MOST_NAMED else 0.2)
        elif len(order) <= MOST_NAMED:
            ticks, texts = (np.arange(len(order)) + 0.5).tolist(), [label(self.result.people[i], 16) for i in order]
        else:
            ax.set_xlabel(f"{len(order):,} people")
        room = 110 * np.diff(ticks).min() / len(order) if len(ticks) > 1 else np.inf  # in characters
        ax.set_xticks(ticks, texts, rotation=90 * any(len(text) >= room for text in texts))
        ax.tick_params(axis="x", length=0)
        ax.set(xlim=(0, len(order)), ylim=(0, 1), ylabel="Ancestry")
        if names:
            legend_above(ax, handles[::-1], names, "Population")

    def _fst(self, ax: Axes) -> None:
        fst, names = self.result.fst, self.result.populations.names
        texts = [[f"{value:.3f}" for value in row] for row in fst]
        heat_map(ax, fst, names, names, "Fst", texts, (0, max(fst.max(), 0.01)))

    def _errors(self, ax: Axes) -> None:
        errors = {trial.k: trial.validation.error for trial in self.result.trials if trial.validation}
        ax.plot(list(errors), list(errors.values()), color=BLUE, marker="o")
        ax.plot(self.result.k, errors[self.result.k], color=ORANGE, marker="o", ms=10)
        ax.set(xlabel="K", ylabel="Cross-validation error")
        whole_ticks(ax.xaxis)


def _order(ancestry: Array) -> Array:
    return np.lexsort((-ancestry.max(1), ancestry.argmax(1)))

"""The report of one fit for each group: their table, and how their estimates spread."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from emstep.engine.values import Array
from emstep.shell.report.style import BLUE, label
from emstep.shell.report.view import HALF, PageTable, Panel, Section, View
from emstep.shell.terminal import cell_text

if TYPE_CHECKING:
    from emstep.shell.groups import GroupedFits

MOST_PANELS = 6  # each takes a tenth of a second to draw
MOST_NAMED = 25  # groups along an axis; more get a histogram
MOST_ROWS = 200  # of the table; groups.csv has them all


class GroupsView(View):
    def __init__(self, fits: "GroupedFits") -> None:
        self.fits, self.title = fits, f"One fit for each {fits.division.by}"

    def answer(self) -> str:
        return self.fits.answer()

    def warnings(self) -> Sequence[str]:
        return [note for note in self.fits.notes if note.serious]

    def summary(self) -> PageTable:
        header, rows = self.fits.overview()
        return PageTable(header, [list(map(cell_text, row)) for row in rows])

    def sections(self) -> Iterator[Section]:
        table, numbers = self.fits.table, self.fits.numbers()
        varying = [name for name, own in numbers.items() if np.nanmax(own) > np.nanmin(own)]
        shown = [name for name in varying if name not in ("rows", "log_likelihood", "bic")][:MOST_PANELS] or ["rows"]
        panels = [
            Panel(name, f"{name}, by group.", partial(self._spread, name, numbers[name]), (HALF, 3)) for name in shown
        ]
        yield Section("Estimates", panels)
        rows = [["" if x is None else cell_text(x) for x in row] for row in zip(*table.values(), strict=True)]
        yield Section("Groups", tables=[PageTable(list(table), rows).cut(MOST_ROWS)])

    def _spread(self, name: str, values: Array, ax: Axes) -> None:
        if len(values) <= MOST_NAMED:
            ax.plot(values, range(len(values)), "o", color=BLUE)
            ax.set_yticks(range(len(values)), [label(group, 20) for group in self.fits.table["group"]])
            ax.invert_yaxis()
        else:
            ax.hist(values[np.isfinite(values)], 30, color=BLUE)
            ax.set_ylabel("Groups")
        ax.set_xlabel(label(name))

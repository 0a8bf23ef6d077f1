"""What every imputer's report shows: where the cells were missing, and what fills them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from emstep.engine.values import Array
from emstep.shell.report.marks import dots, legend_above, name_ticks, rows_height
from emstep.shell.report.sample import Sample, some_of
from emstep.shell.report.style import BLUE, ORANGE, PALE
from emstep.shell.report.text import number, percent, shortened
from emstep.shell.report.view import HALF, PageTable, Panel, Section, View

# As much as stays legible in a half-width figure.
MOST_PATTERNS, MOST_COLUMNS, MOST_STRIPS, MOST_PER_STRIP = 16, 30, 10, 400
MOST_LISTED = 40  # rows whose fills are listed; was_filled.csv has them all


class FillsView(View):
    names: Sequence[str]
    sample: Sample | None

    @cached_property
    def filled(self) -> Array:
        """The sample with its fills."""
        raise NotImplementedError

    def cell_text(self, column: int, value: float) -> str:
        return number(value, digits=6)

    @cached_property
    def missing(self) -> Array:
        assert self.sample is not None
        return ~np.isfinite(self.sample.values)

    @cached_property
    def incomplete(self) -> Array:
        """The columns with missing cells, from that with most."""
        return np.argsort(-self.missing.sum(0), stable=True)[: self.missing.any(0).sum()]

    def _listed_fills(self) -> Section:
        assert self.sample is not None
        rows, lines = np.flatnonzero(self.missing.any(1)), []
        for i in rows[:MOST_LISTED]:
            columns = np.flatnonzero(self.missing[i]).tolist()
            fills = [f"{shortened(self.names[j], 30)} = {self.cell_text(j, self.filled[i, j])}" for j in columns]
            lines.append(
                [f"{self.sample.rows[i] + 1:,}", "; ".join(fills[:8]) + "; \N{HORIZONTAL ELLIPSIS}" * (len(fills) > 8)]
            )
        caption = "Rows count from 1, without the header. was_filled.csv has a 1 for every filled cell of imputed.csv."
        caption += f" {len(lines)} of the rows with fills are shown." * (
            len(lines) < len(rows) or not self.sample.whole
        )
        return Section("Which cells were filled", tables=[PageTable(["Row", "Fills"], lines, caption)])

    def _patterns(self) -> Panel:
        assert self.sample is not None
        columns = (
            np.arange(len(self.names)) if len(self.names) <= MOST_COLUMNS else np.sort(self.incomplete[:MOST_COLUMNS])
        )
        missing, whole = self.missing[:, columns], self.sample.whole
        _, examples, counts = np.unique(missing @ (1 << np.arange(len(columns))), return_index=True, return_counts=True)
        order = np.argsort(-counts, stable=True)[:MOST_PATTERNS]

        def draw(ax: Axes) -> None:
            edges = np.arange(len(columns) + 1) - 0.5, np.arange(len(order) + 1) - 0.5
            colours = ListedColormap([PALE, ORANGE])
            ax.pcolormesh(*edges, missing[examples[order]], cmap=colours, vmin=0, vmax=1, edgecolors="white", lw=1)
            name_ticks(ax.yaxis, [f"{n:,}" if whole else percent(n / len(missing)) for n in counts[order]])
            name_ticks(ax.xaxis, [self.names[j] for j in columns.tolist()], room=52, longest=18)
            ax.set(ylim=(len(order) - 0.5, -0.5), ylabel="Rows with this pattern", frame_on=False)
            legend_above(ax, [Patch(color=PALE), Patch(color=ORANGE)], ["observed", "missing"])

        caption = "Each pattern of missing cells, commonest first."
        if len(order) < len(counts):
            covered = percent(counts[order].sum() / len(missing))
            caption = f"The {len(order)} commonest of {len(counts):,} patterns, which cover {covered} of rows."
        caption += f" The {len(columns)} columns with most missing cells are shown." * (len(columns) < len(self.names))
        return Panel("pattern", caption + self.sample.remark(), draw, (HALF, rows_height(len(order), 1.2)))

    def _strips(self, columns: Array) -> Panel:
        def draw(ax: Axes) -> None:
            rng, scores = np.random.default_rng(0), (self.filled - self.filled.mean(0)) / (self.filled.std(0) + 1e-300)
            handles = []
            for cells, shift, shade in ((~self.missing, -0.19, BLUE), (self.missing, 0.19, ORANGE)):
                strips = [scores[cells[:, j], j] for j in columns]
                strips = [strip[some_of(len(strip), MOST_PER_STRIP)] for strip in strips]
                y = np.arange(len(strips)).repeat(list(map(len, strips))) + shift
                n_points = min(len(scores), 2 * MOST_PER_STRIP) * len(columns)
                dots(
                    ax,
                    np.concatenate(strips),
                    y + rng.uniform(-0.13, 0.13, len(y)),
                    n_points if shade == BLUE else len(y),
                    color=shade,
                )
                handles.append(Patch(color=shade))
            name_ticks(ax.yaxis, [self.names[j] for j in columns], longest=20)
            ax.set(ylim=(len(columns) - 0.5, -0.5), xlabel="Standard deviations from the mean")
            legend_above(ax, handles, ["observed", "filled"])

        caption = (
            "Filled against observed values, in the columns with most missing cells. Expected values vary less "
            "than real ones; for inference, draw multiple imputations."
        )
        caption += f" Up to {MOST_PER_STRIP} of each are shown." * (len(self.missing) > MOST_PER_STRIP)
        return Panel("filled", caption, draw, (HALF, rows_height(len(columns), 1.8)))

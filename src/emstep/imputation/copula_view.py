"""The default imputer's report: which columns to trust, and their fills beside their observed values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from emstep.data.names import count_of
from emstep.engine import Settings
from emstep.engine.values import Array
from emstep.imputation.cells import TableCells
from emstep.imputation.copula.margins import Category
from emstep.imputation.copula_result import error_texts, verdict
from emstep.imputation.stored import StoredImputer
from emstep.imputation.view import MOST_COLUMNS, FillsView
from emstep.shell.report.components import MOST_LINES
from emstep.shell.report.marks import legend_above, name_ticks, rows_height
from emstep.shell.report.sample import Sample
from emstep.shell.report.style import BLUE, GREY, ORANGE
from emstep.shell.report.text import NONE, listed, number, percent, shortened, titled
from emstep.shell.report.view import HALF, PageTable, Panel, Section

MOST_STRIPS = 20  # columns of numbers in one figure
MOST_LEVELS, MOST_BARS = 6, 26  # of one column, and in the figure of categories


@dataclass
class CopulaView(FillsView):
    model: StoredImputer
    cells: TableCells | None = None
    headline: str = ""
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    n_fitted: int = 0
    """The rows of the fit, for a page."""

    def __post_init__(self) -> None:
        cells, self.names = self.cells, self.model.variables.columns
        self.title = titled("Missing values", cells.table.source if cells else None)
        self.sample = Sample.of(cells.values) if cells else None
        self.n_unknown = cells.n_missing + cells.n_censored if cells else np.zeros(len(self.names), int)
        order = np.argsort(-self.n_unknown, stable=True)
        self.judged: list[int] = order[: np.count_nonzero(self.n_unknown) or None].tolist()

    @cached_property
    def filled(self) -> Array:
        assert self.cells is not None
        assert self.sample is not None
        return self.model.copulas.fill(self.cells.cases.take(self.sample.rows), Settings(progress=False))

    def cell_text(self, column: int, value: float) -> str:
        labels = (self.cells or self.model).variables.labels.get(self.names[column])
        return shortened(labels[int(value)], 30) if labels else number(value, digits=6)

    def answer(self) -> str:
        if self.cells and not self.n_unknown.any():
            return self.headline
        verdicts = {shortened(self.names[j], 30): verdict(self.model.errors[j]) for j in self.judged}
        phrases = {
            ("good",): "can be filled well",
            ("fair",): "can be filled fairly well",
            ("weak", "no gain"): "cannot be filled much better than by the mean or commonest value",
        }
        groups = {text: [name for name, own in verdicts.items() if own in words] for words, text in phrases.items()}
        findings = "; ".join(f"{listed(names)} {text}" for text, names in groups.items() if names)
        return f"{self.headline} " * bool(self.headline) + f"On cells hidden for a test, {findings}." * bool(findings)

    def warnings(self) -> Sequence[str]:
        return [note for note in self.notes if getattr(note, "serious", False)]

    def summary(self) -> PageTable:
        header = ["Column", "To fill", "Observed", "Filled", "Typical error", "Of the mean or mode", "Verdict"]
        rows = [
            [shortened(self.names[j], 60), f"{self.n_unknown[j]:,}", *self._centres(j), *error_texts(self.model, j)]
            for j in self.judged[: MOST_LINES + 1]
        ]
        caption = (
            "Typical error is the root mean square error, or the share of wrong categories, on observed cells that "
            "were hidden for a test. Beside it is the error of filling with the mean or commonest value."
        )
        if not self.cells:
            return PageTable([header[0], *header[4:]], [[row[0], *row[4:]] for row in rows], caption)
        centres = " Observed and Filled are means or commonest values. They differ when missing cells are not typical."
        return PageTable(header, rows, caption + centres)

    def _centres(self, j: int) -> list[str]:
        def centre(cells: Array) -> str:
            if not len(cells):
                return NONE
            if not isinstance(self.model.copulas.margins[j], Category):
                return number(cells.mean())
            values, counts = np.unique(cells, return_counts=True)
            return f"{self.cell_text(j, values[counts.argmax()])} ({percent(counts.max() / len(cells))})"

        return (
            [centre(self.filled[rows, j]) for rows in (~self.missing[:, j], self.missing[:, j])]
            if self.cells
            else ["", ""]
        )

    def sections(self) -> Iterator[Section]:
        has_fills = self.sample is not None and self.missing.any()
        panels = [self._errors(), *([self._patterns()] if has_fills else [])]
        yield Section("Which columns to trust", panels, [self.summary().cut(MOST_LINES)])
        if has_fills:
            categories = np.array([isinstance(self.model.copulas.margins[j], Category) for j in self.incomplete])
            panels = [self._strips(np.sort(self.incomplete[~categories][:MOST_STRIPS]))] if not categories.all() else []
            panels += [self._shares(self.incomplete[categories].tolist())] if categories.any() else []
            yield Section("Filled against observed values", panels)
            yield self._listed_fills()
        yield Section("How the fills were found", text=self._method())

    def _method(self) -> str:
        copulas = self.model.copulas
        sizes = sorted({member.mixtures.k for ensemble in copulas.ensembles for member in ensemble.members})
        text = (
            "Each cell is filled from the rest of its row, assuming that whether it is missing depends only on cells "
            f"that are present. The fills average mixtures of {listed(list(map(str, sizes)) or ['1'])} normals, each "
            f"from eight starts, fitted by EM to {count_of(self.n_fitted, 'row')}."
        )
        if len(copulas.ensembles) > 1:
            text += f" The columns were modelled in {len(copulas.ensembles)} groups of related ones."
        text += "".join(f" Fills keep {shortened(own.text(self.names), 200)}." for own in copulas.sums[:10])
        left = [f"{shortened(name, 40)} ({why})" for name, why in self.left_out.items()]
        return text + f" Left as they are: {listed(left, 200)}." * bool(left)

    def _errors(self) -> Panel:
        shown = self.judged[:MOST_COLUMNS]
        ratios = np.array([self.model.errors[j].error / (self.model.errors[j].baseline or 1) for j in shown])
        order = np.argsort(ratios, stable=True)

        def draw(ax: Axes) -> None:
            ax.barh(np.arange(len(shown)), 100 * ratios[order], 0.7, color=BLUE)
            ax.axvline(100, color=GREY, ls="--", lw=1)
            name_ticks(ax.yaxis, [self.names[shown[i]] for i in order])
            ax.set(xlim=(0, 125), ylim=(len(shown) - 0.5, -0.5), xlabel="Error, as % of that of the mean or mode")

        caption = "The error on hidden cells. At 0 the fills are exact; at 100 the other columns tell nothing."
        caption += f" The {len(shown)} columns with most missing cells are shown." * (len(shown) < len(self.judged))
        return Panel("errors", caption, draw, (HALF, rows_height(len(shown))))

    def _shares(self, columns: list[int]) -> Panel:
        names, shares, n_shown = list[str](), list[list[float]](), 0
        for j in columns:
            margin = self.model.copulas.margins[j]
            assert isinstance(margin, Category)
            if len(names) + len(levels := margin.values[: 1 if margin.width == 1 else MOST_LEVELS]) > MOST_BARS:
                break
            n_shown, parts = n_shown + 1, (self.filled[~self.missing[:, j], j], self.filled[self.missing[:, j], j])
            names += [f"{shortened(self.names[j], 14)}: {self.cell_text(j, level)}" for level in levels]
            shares += [[100 * (own == level).sum() / max(1, len(own)) for own in parts] for level in levels]

        def draw(ax: Axes) -> None:
            for shift, own, shade in zip((-0.19, 0.19), np.transpose(shares), (BLUE, ORANGE), strict=True):
                ax.hlines(np.arange(len(names)) + shift, 0, own, color=shade, lw=4)
            name_ticks(ax.yaxis, names)
            ax.set(xlim=(0, None), ylim=(len(names) - 0.5, -0.5), xlabel="% of the column's cells")
            legend_above(ax, [Patch(color=BLUE), Patch(color=ORANGE)], ["observed", "filled"])

        caption = "The commonest categories. A single fill takes the likeliest one, so common ones gain; draws do not."
        caption += f" {n_shown} of {len(columns)} columns are shown." * (n_shown < len(columns))
        return Panel("categories", caption, draw, (HALF, rows_height(len(names), 1.2)))

"""A normal fitted to an incomplete table, and the values that fill it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from emstep.data.names import count_of
from emstep.engine import StandardErrors
from emstep.engine.values import Array
from emstep.imputation import normal
from emstep.imputation.view import MOST_COLUMNS, MOST_STRIPS, FillsView
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.view import errors_are_quick
from emstep.shell.report.climb import climb_section, total, unconverged
from emstep.shell.report.components import MOST_LINES, error_remark, left_out_text
from emstep.shell.report.marks import dots, heat_map, legend_above, rows_height
from emstep.shell.report.sample import Sample, some_of
from emstep.shell.report.style import BLUE, ORANGE, label
from emstep.shell.report.text import MINUS, NONE, estimate, number, percent, shortened, titled
from emstep.shell.report.view import HALF, PageTable, Panel, Section

MOST_POINTS = 3000  # in a scatter plot; more only hide each other


@dataclass
class NormalView(FillsView):
    fitted: FittedMixture
    names: Sequence[str]
    sample: Sample | None = None
    n_missing: Array | None = None
    """By column, in the whole table."""
    errors: StandardErrors | None = None
    source: str | None = None
    left_out: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        self.title = titled("Missing values", self.source)
        self.mean, covariance = normal.by_name(self.fitted.params).values()
        self.covariance, self.sds = covariance, np.sqrt(covariance.diagonal())

    def answer(self) -> str:
        columns = count_of(len(self.names), "column")
        if self.n_missing is None or self.sample is None:
            return f"A normal of {columns}, from {count_of(self.fitted.n_rows, 'row')}."
        n_missing, table = int(self.n_missing.sum()), f"{count_of(self.sample.n_rows, 'row')} of {columns}"
        if not n_missing:
            plain = "" if normal.has_ridge(self.fitted) else ", so the estimates are their plain mean and covariance"
            return f"No cell is missing in the {table}{plain}."
        share = percent(n_missing / (self.sample.n_rows * len(self.names)))
        worst = shortened(self.names[int(self.n_missing.argmax())], 40)
        return (
            f"The {table} have {count_of(n_missing, 'missing cell')} ({share}), most of all in "
            f"{worst}. Each is filled with its expected value given the "
            "rest of its row, assuming that the columns are jointly normal and that cells are missing at random."
        )

    def warnings(self) -> Sequence[str]:
        return [*self.fitted.notes, *unconverged(self.fitted.fit)]

    def summary(self, errors: StandardErrors | None = None, remark: str = "") -> PageTable:
        own = errors.errors["mean"] if errors else np.zeros(len(self.names))
        columns = {"Column": [shortened(name, 60) for name in self.names]}
        if self.n_missing is not None:
            columns["Missing"] = [f"{n:,}" for n in self.n_missing]
        columns["Mean"] = list(map(estimate, self.mean, own, self.sds / 10))
        columns["SD"] = list(map(number, self.sds))
        if self.sample is not None and self.sample.whole and self.missing.any():
            for name, cells in (("Mean of observed", ~self.missing), ("Mean of filled", self.missing)):
                sums = zip((self.filled * cells).sum(0), cells.sum(0), self.sds, strict=True)
                columns[name] = [number(whole / n, sd / 10) if n else NONE for whole, n, sd in sums]
        kind = "Shrunk" if normal.has_ridge(self.fitted) else "Maximum-likelihood"
        caption = f"{kind} estimates; log-likelihood {total(self.fitted.log_likelihood)}.{remark}"
        return PageTable(list(columns), list(zip(*columns.values(), strict=True)), caption)

    def sections(self) -> Iterator[Section]:
        if self.sample is not None and self.missing.any():
            panels = [self._patterns(), self._strips(np.sort(self.incomplete[:MOST_STRIPS]))]
            panels += [self._against_partner(j) for j in self.incomplete[: 2 * (len(self.names) > 1)]]
            yield Section("The missing cells and what fills them", panels)
        tables = []
        if self.source is not None:  # only the page has tables, and errors take time
            errors, sample = self.errors, self.sample
            if errors is None and sample and errors_are_quick(self.fitted, sample):
                errors = normal.errors(self.fitted, sample.values, n_jobs=1)
            table = self.summary(errors, error_remark(errors) + left_out_text(self.left_out))
            tables.append(table.cut(MOST_LINES))
        yield Section("Estimates", list(filter(None, [self._correlations()])), tables)
        if self.source is not None and self.missing.any():
            yield self._listed_fills()
        yield climb_section(self.fitted.fit)

    @cached_property
    def filled(self) -> Array:
        assert self.sample is not None
        return normal.impute(self.fitted, self.sample.values)

    def _against_partner(self, column: int) -> Panel:
        assert self.sample is not None
        missing = self.missing[:, column]
        usefulness = np.abs(self.covariance[column]) / self.sds * (~self.missing[missing]).mean(0)
        usefulness[column] = -1
        partner = int(usefulness.argmax())

        def draw(ax: Axes) -> None:
            drawn = some_of(len(missing), MOST_POINTS)
            drawn = drawn[~self.missing[drawn, partner]]
            filled = {"color": ORANGE, "marker": "D", "alpha": 0.9, "mec": "white", "mew": 0.3}
            for rows, look in ((drawn[~missing[drawn]], {"color": BLUE}), (drawn[missing[drawn]], filled)):
                dots(ax, self.filled[rows, partner], self.filled[rows, column], len(rows), **look)
            ax.locator_params(nbins=6)
            ax.set(xlabel=label(self.names[partner]), ylabel=label(self.names[column]))
            legend_above(ax, [Patch(color=BLUE), Patch(color=ORANGE)], ["observed", "filled"])

        caption = (
            f"Values of {shortened(self.names[column], 40)}, against the column that says most about its missing cells."
        )
        return Panel("scatter", caption + self.sample.remark(MOST_POINTS), draw)

    def _correlations(self) -> Panel | None:
        shown = slice(MOST_COLUMNS)
        matrix, names = self.covariance[shown, shown] / np.outer(self.sds[shown], self.sds[shown]), self.names[shown]
        texts = [[f"{r:z.2f}".replace("-", MINUS) for r in row] for row in matrix]
        draw = partial(heat_map, shades=matrix, rows=names, columns=names, scale="r", texts=texts, limits=(-1, 1))
        cut = f" of the first {MOST_COLUMNS} columns" * (len(self.names) > MOST_COLUMNS)
        panel = Panel(
            "correlation", f"The estimated correlations{cut}.", draw, (HALF, min(rows_height(len(names), 2), 4.6))
        )
        return panel if len(self.names) > 1 else None

"""Figures and tables of a family's components, whether they are clusters or hidden states."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from emstep.data.variables import Variables
from emstep.engine import StandardErrors
from emstep.engine.values import Array
from emstep.families import Family
from emstep.families.columns import Lines, Marginal, most_telling
from emstep.latent.roles import Roles
from emstep.shell.family_result import column_lines, role_lines
from emstep.shell.report.marks import heat_map, legend_above, probability_texts, rows_height, whole_ticks
from emstep.shell.report.regressions import draw_angles
from emstep.shell.report.sample import Sample
from emstep.shell.report.style import INK, MOST_OUTLINED, PALE, colour, label
from emstep.shell.report.text import estimate, listed, number, percent, shortened
from emstep.shell.report.view import HALF, PageTable, Panel

MOST_PROFILED = 30  # lines of a heat map; more cannot be labelled
MOST_COMPONENTS = 30  # in a legend or a table
MOST_NAMES = 500  # of columns; past this a list tells nobody anything
MOST_LINES = 120  # of a table; the model file has the rest


class Components(NamedTuple):
    noun: str
    weights: Array
    first: int
    """The number of the first: 1 in files and 0 in Python, as in their labels."""
    classes: Sequence[Any] = ()
    """The names of the first of them, if they were labelled."""

    @property
    def names(self) -> list[str]:
        named = [f"{self.first + c} {shortened(str(name), 20)}" for c, name in enumerate(self.classes)]
        return named + [str(self.first + c) for c in range(len(named), len(self.weights))]

    def shares_text(self) -> str:
        if len(self.weights) <= 6:
            return listed(list(map(percent, self.weights)))
        return f"from {percent(self.weights.min())} to {percent(self.weights.max())}"

    def cut_at(self, most: int) -> str:
        """For a caption."""
        return f" The first {most} {self.noun}s are drawn." * (len(self.weights) > most)

    def table(self, lines: Lines, errors: Lines | None = None, caption: str = "") -> PageTable:
        """`lines` are those of `Family.table`."""
        rows, k = [], min(len(self.weights), MOST_COMPONENTS)
        for i, (name, column, values) in enumerate(lines[:MOST_LINES]):
            own = errors[i][2] if errors else np.zeros(len(values))
            if name in ("probability", "start", "move to"):
                values = values.round(9)  # what EM leaves of a zero
            step = float(np.ptp(values)) / 10 if name == "mean" else 0.0
            cells = [estimate(value, error, step) for value, error in zip(values[:k], own[:k], strict=True)]
            rows.append([shortened(f"{name} {column}".strip(), 60), *cells])
        if len(lines) > MOST_LINES or len(self.weights) > k:
            caption += " The table is cut short; the model file has every parameter."
        return PageTable(
            [self.noun.capitalize(), *self.names[:k]], rows, caption.strip(), [None, *map(colour, range(k))]
        )

    def profile(self, kind: str, marginals: list[Marginal], spreads: bool = False) -> Panel:
        """With `spreads` it also has a line for the standard deviation of each continuous column."""
        shown = most_telling(marginals, self.weights, MOST_PROFILED)
        means, names = np.array([marginal.means for marginal in shown]), [marginal.name for marginal in shown]
        varying = [marginal for marginal in shown if spreads and marginal.density and not marginal.whole]
        shares = all(marginal.density is None for marginal in shown)

        def draw(ax: Axes) -> None:
            if shares:
                heat_map(
                    ax,
                    means,
                    names,
                    self.names,
                    "Probability",
                    probability_texts(means),
                    (means.min(), means.max() + 1e-9),
                )
            else:
                sds = [np.sqrt(marginal.variances) for marginal in varying]
                lines = zip([*shown, *varying], [*means, *sds], strict=True)
                shades = np.array([marginal.standardized(self.weights, line) for marginal, line in lines])
                texts = [[number(value, np.ptp(line), 3) for value in line] for line in (*means, *sds)]
                reach = float(np.clip(np.abs(shades).max(), 2, 3))
                heat_map(
                    ax,
                    shades,
                    names + [f"spread of {marginal.name}" for marginal in varying],
                    self.names,
                    "SDs from the overall mean",
                    texts,
                    (-reach, reach),
                )
            ax.set_xlabel(self.noun.capitalize())

        caption = f"The {'probability of each outcome' if shares else 'mean of each column'} in each {self.noun}."
        caption += "" if shares else " Red is above average and blue below, in standard deviations."
        caption += " Spread is the standard deviation (for t, the scale)." * bool(varying)
        caption += f" These are the {len(shown)} of {len(marginals):,} that differ most." * (
            len(shown) < len(marginals)
        )
        return Panel(kind, caption, draw, (HALF, rows_height(len(shown))))

    def histograms(self, marginals: list[Marginal], sample: Sample | None, most: int) -> list[Panel]:
        drawn = [own for own in marginals if own.density]
        chosen = most_telling([own for own in drawn if not own.circular], self.weights, most)
        chosen += most_telling([own for own in drawn if own.circular], self.weights, most)
        what = f"each {self.noun}'s fitted distribution, scaled by its share, and their sum"
        what = what if len(self.weights) > 1 else "the fitted distribution"
        lead, remark = ("A histogram of ", sample.remark()) if sample else ("The values of ", "")
        remark += self.cut_at(MOST_OUTLINED)
        panels = []
        for own in chosen:
            caption = f"{lead}{shortened(own.name, 60)}, with {what}.{remark}"
            if own.circular:
                caption = f"{caption} Angles go round the circle, and area is probability."
                panels.append(Panel("angles", caption, partial(draw_angles, own, self, sample)))
            else:
                panels.append(Panel("histogram", caption, partial(self._histogram, own, sample)))
        return panels

    def _histogram(self, marginal: Marginal, sample: Sample | None, ax: Axes) -> None:
        assert marginal.density is not None
        cells = sample.values[:, marginal.position] if sample else np.empty(0)
        present = ~np.isnan(cells)
        masses = (np.ones(len(cells)) if sample is None or sample.weights is None else sample.weights)[present]
        edges, outside = _edges(marginal, self.weights, cells[present], masses.sum()), ""
        if present.any():
            heights = np.histogram(cells[present], edges, weights=masses)[0] / masses.sum()
            ax.stairs(heights / np.diff(edges), edges, fill=True, color=PALE)
            if n_outside := int(((cells < edges[0]) | (cells > edges[-1])).sum()):
                outside = f" ({n_outside:,} beyond the axis)"
        x = np.linspace(edges[0], edges[-1], 400)
        if marginal.whole:
            x = np.unique(x.clip(edges[0] + 0.5, edges[-1] - 0.5).round())
            whole_ticks(ax.xaxis)
        else:  # a narrow component must not fall between the points
            near = marginal.means[:, None] + np.sqrt(marginal.variances)[:, None] * np.linspace(-4, 4, 33)
            x = np.unique(np.append(x, near[:MOST_COMPONENTS].clip(edges[0], edges[-1])))
        curves = self.weights[:, None] * marginal.density(x)
        points = "o" if marginal.whole and len(x) <= 45 else ""
        lines = [
            ax.plot(x, y, color=colour(c), lw=1.8, marker=points, ms=3.5)[0]
            for c, y in enumerate(curves[:MOST_OUTLINED])
        ]
        if len(curves) > 1:
            lines += ax.plot(x, curves.sum(0), color=INK, lw=1, ls="--", zorder=3)
        if 1 < len(curves) <= MOST_COMPONENTS:
            legend_above(ax, lines, [*self.names, "all"], self.noun)
        ax.locator_params(nbins=6)
        ax.yaxis.set_major_formatter("{x:g}")  # a shared power of ten would lie under the legend
        ax.set(
            xlabel=label(marginal.name) + outside, ylabel="Probability" if marginal.whole else "Density", ylim=(0, None)
        )
        if present.any():  # a very narrow component must not flatten the histogram
            ax.set_ylim(0, min(ax.get_ylim()[1], 3 * (heights / np.diff(edges)).max()))


def family_words(family: Family) -> str:
    return listed([part.caption().replace(")", " covariance)") for part, _, _ in family.parts()])


def error_remark(errors: StandardErrors | None) -> str:
    if errors is None:
        return " Add --errors to the command for standard errors."
    return " ± is one standard error." * (errors.root is not None) + (f" {errors.note}" if errors.note else "")


def left_out_text(left_out: Mapping[str, str] | None) -> str:
    names = [f"{shortened(name, 40)} ({reason})" for name, reason in (left_out or {}).items()]
    return f" Left out: {listed(names, MOST_NAMES)}." if names else ""


def inputs_text(family: Family, variables: Variables, roles: Roles, left_out: Mapping[str, str] | None) -> str:
    """Every column, and the part that it plays."""
    lines = [*column_lines(family, variables, {}, MOST_NAMES), *role_lines(roles, MOST_NAMES)]
    return ". ".join(lines) + "." + left_out_text(left_out)


def _edges(marginal: Marginal, weights: Array, cells: Array, n_rows: float) -> Array:
    """Bins over the data, short of a few far outliers, or without data over the components."""
    sds = np.sqrt(marginal.variances)
    low, high = (marginal.means - 4 * sds).min(), (marginal.means + 4 * sds).max()
    if len(cells) and np.ptp(cells) > 0:
        inner = np.quantile(cells, [0.005, 0.995])
        centres = marginal.means[weights >= min(0.01, weights.max())]
        reach = 0.4 * (np.ptp(inner) or np.ptp(cells))
        low = max(cells.min(), min(inner[0] - reach, centres.min()))
        high = min(cells.max(), max(inner[1] + reach, centres.max()))
    n_bins = int(np.clip(2.2 * np.sqrt(n_rows), 12, 70)) if len(cells) else 60
    if marginal.whole:
        low = np.floor(max(low, 0))
        width = max(1, ceil((high - low) / 45))
        return low - 0.5 + width * np.arange(ceil((high - low + 1) / width) + 1)
    width, distinct = (high - low) / n_bins, np.unique(cells)
    if len(distinct) > 3 and (grain := np.diff(distinct).min()) > width / 20:
        # Rounded values: unless each bin spans the same number of them, the histogram shows false teeth.
        width, low = grain * max(1, round(width / grain)), distinct[np.searchsorted(distinct, low)] - grain / 2
    return low + width * np.arange(-1, ceil((high - low) / width) + 2)

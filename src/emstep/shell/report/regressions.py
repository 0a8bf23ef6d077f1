"""Figures of regression lines and of angles, and the table of coefficients."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from emstep.engine.values import Array
from emstep.families.columns import Lines, Marginal, Trend
from emstep.shell.coefficients import coefficient_cells, coefficient_table
from emstep.shell.report.marks import dots, legend_above
from emstep.shell.report.sample import Sample, some_of
from emstep.shell.report.style import GREY, INK, MOST_OUTLINED, PALE, colour, label, marker
from emstep.shell.report.text import shortened
from emstep.shell.report.view import PageTable, Panel

if TYPE_CHECKING:
    from emstep.shell.report.components import Components

MOST_POINTS = 4000  # more would hide each other and swell the page
MOST_PANELS = 4
MOST_COEFFICIENTS = 200  # rows of the table; --json has the rest
N_SECTORS = 24


def regression_panels(
    trends: list[Trend], components: "Components", sample: Sample, labels: Callable[[], Array]
) -> list[Panel]:
    """`labels()` gives the likeliest component of each row of the sample."""

    def draw(trend: Trend, ax: Axes) -> None:
        drawn = some_of(len(trend.x), MOST_POINTS)
        own = labels()[drawn]
        for c in np.unique(own):
            rows, shade = drawn[own == c], colour(c) if 0 <= c < len(trend.curves) else GREY
            dots(ax, trend.x[rows], trend.y[rows], len(drawn), color=shade, marker=marker(c))
        ax.set(xlabel=label(trend.predictor), ylabel=label(trend.response), ylim=ax.get_ylim())  # the data set the view
        curves = trend.curves[:MOST_OUTLINED]
        lines = [ax.plot(trend.grid, y, color=colour(c), lw=2, zorder=3)[0] for c, y in enumerate(curves)]
        if len(lines) > 1:
            legend_above(ax, lines, components.names[: len(lines)], components.noun)
        ax.locator_params(nbins=6)

    def caption(trend: Trend) -> str:
        text = f"Each {components.noun}'s fitted mean of {shortened(trend.response, 60)} along "
        text += f"{shortened(trend.predictor, 60)}, over the rows, which are coloured by their likeliest."
        text += " The other predictors follow their own trend along it." * trend.has_others
        text += f" {MOST_PANELS} of {len(trends)} such figures are drawn." * (len(trends) > MOST_PANELS)
        return text + components.cut_at(MOST_OUTLINED) + sample.remark(MOST_POINTS)

    return [Panel("regression", caption(trend), partial(draw, trend)) for trend in trends[:MOST_PANELS]]


def draw_angles(marginal: Marginal, components: "Components", sample: Sample | None, ax: Axes) -> None:
    """A rose diagram. The radius is the root of the density, so that area is probability."""
    assert marginal.density is not None
    turn, edges, tallest = np.linspace(-np.pi, np.pi, 361), np.linspace(-np.pi, np.pi, N_SECTORS + 1), 0.0
    if sample is not None and (present := ~np.isnan(cells := sample.values[:, marginal.position])).any():
        weights = None if sample.weights is None else sample.weights[present]
        heights = np.histogram((cells[present] + np.pi) % (2 * np.pi) - np.pi, edges, weights=weights, density=True)[0]
        angles, radii = np.linspace(edges[:-1], edges[1:], 6).T.ravel(), np.sqrt(heights).repeat(6)
        ax.fill(radii * np.cos(angles), radii * np.sin(angles), color=PALE, lw=0)
        tallest = radii.max()
    densities = components.weights[: len(marginal.means), None] * marginal.density(turn)
    radii, around = np.sqrt(densities), np.array([np.cos(turn), np.sin(turn)])
    lines = [ax.plot(*(own * around), color=colour(c), lw=1.8)[0] for c, own in enumerate(radii[:MOST_OUTLINED])]
    whole = np.sqrt(densities.sum(0))
    if len(lines) > 1:
        lines += ax.plot(*(whole * around), color=INK, lw=1, ls="--", zorder=3)
        legend_above(ax, lines, [*components.names[: len(lines) - 1], "all"], components.noun)
    rim = 1.04 * max(tallest, min(whole.max(), 2 * tallest or np.inf))
    ax.plot(*(rim * around), color=GREY, lw=0.6)
    for text, (x, y) in {"0": (1, 0), "π/2": (0, 1), "±π": (-1, 0), "-π/2": (0, -1)}.items():
        ax.plot([0, rim * x], [0, rim * y], color=GREY, lw=0.4, zorder=1)
        ax.text(1.13 * rim * x, 1.09 * rim * y, text, color=INK, size=9, ha="center", va="center")
    view = -1.2 * rim, 1.2 * rim
    ax.set(xlim=view, ylim=view, xticks=[], yticks=[], xlabel=label(marginal.name), frame_on=False, aspect="equal")


def coefficient_tables(lines: Lines, errors: Lines | None, components: "Components") -> list[PageTable]:
    """One table, or none if there are no coefficients or no standard errors."""
    if not errors or not (rows := coefficient_table(lines, errors, first=components.first)):
        return []
    header, cells = coefficient_cells(rows[:MOST_COEFFICIENTS], components.noun)
    caption = "Coefficients on the scale of the link, in the columns' own units, with Wald intervals and tests."
    caption += f" These are the first {MOST_COEFFICIENTS} of {len(rows)}." * (len(rows) > MOST_COEFFICIENTS)
    return [PageTable([name.capitalize() if len(name) > 1 else name for name in header], cells, caption)]

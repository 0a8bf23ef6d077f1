"""How the components' probabilities change along each covariate."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from emstep.data.variables import Variables
from emstep.engine.values import Array
from emstep.shell.report.components import MOST_COMPONENTS, Components
from emstep.shell.report.marks import legend_above
from emstep.shell.report.style import GREY, colour, label, marker
from emstep.shell.report.view import Panel

MOST_COVARIATES = 4  # each figure takes a tenth of a second
N_POINTS = 100


def covariate_panels(
    covariates: Variables, rows: Array, probabilities_at: Callable[[Array], Array], what: str, components: Components
) -> list[Panel]:
    """`probabilities_at` gives (n, k) for (n, columns) covariates, of which `rows` are a sample. `what` names them."""
    rows = rows[~np.isnan(rows).any(1)]
    typical = np.array(
        [
            np.bincount(column.astype(int)).argmax() if name in covariates.labels else column.mean()
            for name, column in zip(covariates.columns, rows.T, strict=True)
        ]
    )

    def draw(j: int, name: str, ax: Axes) -> None:
        levels = covariates.labels.get(name)
        x = np.arange(len(levels)) if levels else np.linspace(rows[:, j].min(), rows[:, j].max(), N_POINTS)
        curves = probabilities_at(np.where(np.arange(len(typical)) == j, x[:, None], typical)).T[:MOST_COMPONENTS]
        styles = [{"marker": marker(c), "ls": ":"} if levels else {"lw": 2} for c in range(len(curves))]
        handles = [ax.plot(x, own, color=colour(c), **styles[c])[0] for c, own in enumerate(curves)]
        if levels:
            ax.set_xticks(x, [label(level, 12) for level in levels], rotation=45 * (len(levels) > 5))
        else:
            ax.plot(seen := np.unique(rows[:500, j]), np.zeros(len(seen)), "|", color=GREY, alpha=0.5)
        ax.set(xlabel=label(name), ylabel=what, ylim=(-0.03, 1.03))
        legend_above(ax, handles, components.names[: len(handles)], components.noun.capitalize())

    others = ", with the other covariates at their means or commonest labels" * (len(typical) > 1)
    cut = f" The first {MOST_COVARIATES} covariates are drawn." * (len(typical) > MOST_COVARIATES)
    return [
        Panel(f"covariate_{j + 1}" if j else "covariate", f"{what} along {name}{others}.{cut}", partial(draw, j, name))
        for j, name in enumerate(covariates.columns[:MOST_COVARIATES])
    ]

"""Normal and t components as ellipses in a plane, over their rows."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from emstep.engine.values import Array
from emstep.families import conditionals
from emstep.families.columns import Marginal, most_telling
from emstep.kernels.tiles import from_tiles, to_tiles
from emstep.mixture.fitted import FittedMixture
from emstep.shell.report.components import MOST_COMPONENTS, Components
from emstep.shell.report.marks import dots
from emstep.shell.report.sample import Sample, some_of
from emstep.shell.report.style import GREY, INK, MOST_OUTLINED, colour, label, marker
from emstep.shell.report.view import Panel

MOST_POINTS = 5000  # more would hide each other and swell the page
MOST_PROJECTED = 40  # columns; more cost cubic time and add little to a plane
COVERAGE = 0.9
RIDGE = 0.02  # of each column's variance within clusters; without it a direction of pure rounding could be chosen


class Ellipsoids(NamedTuple):
    marginals: list[Marginal]
    means: Array
    covariances: Array
    radii: Array
    """Of the ellipses that hold `COVERAGE` of each component in any plane, in its standard deviations."""


def ellipsoids_of(mixture: FittedMixture, marginals: list[Marginal]) -> Ellipsoids | None:
    """Of the first part of the family that has two continuous columns among the `marginals`."""
    for part, positions, own in mixture.family.parts(mixture.params.components):
        index = {position: j for j, position in enumerate(positions)}
        if len(usable := [marginal for marginal in marginals if marginal.position in index]) > 1:
            usable = most_telling(usable, mixture.params.weights, MOST_PROJECTED)
            if contours := part.contours(own, [index[marginal.position] for marginal in usable], COVERAGE):
                return Ellipsoids(usable, *contours)
    return None


def best_plane(weights: Array, means: Array, covariances: Array) -> tuple[Array, Array]:
    """Fisher's two discriminants, with principal components for any that too few clusters leave open.

    Returns them as columns, and again in units of each column's standard deviation within clusters.
    """
    within = np.einsum("k,kij->ij", weights, covariances)
    sds = np.sqrt(within.diagonal())
    spreads, axes = np.linalg.eigh(within / np.outer(sds, sds) + RIDGE * np.eye(len(sds)))
    whitener = axes / np.sqrt(spreads)
    centres = (means - weights @ means) / sds @ whitener
    between = centres.T * weights @ centres
    order = between / (between.trace() or 1.0) + 1e-9 * np.diag(spreads)
    loadings = whitener @ np.linalg.eigh(order)[1][:, :-3:-1]
    loadings *= np.sign(loadings[np.abs(loadings).argmax(0), [0, 1]])
    return loadings / sds[:, None], loadings


def scatter_panel(shapes: Ellipsoids, components: Components, sample: Sample | None, labels: Any) -> Panel:
    """`labels()` gives the cluster of each row of the sample, or -1 for noise, which is drawn in grey."""
    marginals, k = shapes.marginals, len(components.weights)
    projected, positions = len(marginals) > 2, np.array([marginal.position for marginal in marginals])

    def draw(ax: Axes) -> None:
        plane, origin, names = np.eye(2), np.zeros(2), [label(marginal.name) for marginal in marginals]
        if projected:
            plane, loadings = best_plane(components.weights, shapes.means, shapes.covariances)
            origin = components.weights @ shapes.means
            kinds = ["Discriminant 1" if k > 1 else "Component 1", "Discriminant 2" if k > 2 else "Component 2"]
            leaders = [label(marginals[j].name, 20) for j in np.abs(loadings).argmax(0)]
            names = [f"{kind}\n(led by {leader})" for kind, leader in zip(kinds, leaders, strict=True)]
        if sample is not None:
            drawn = some_of(len(sample.rows), MOST_POINTS)
            values, own = sample.values[np.ix_(drawn, positions)], labels()[drawn]
            for c in np.unique(own):
                rows = _filled(values[own == c], shapes, max(c, 0)) if projected else values[own == c]
                x, y = ((rows - origin) @ plane).T
                dots(ax, x, y, len(drawn), color=colour(c) if c >= 0 else GREY, marker=marker(max(c, 0)))
        turn = np.linspace(0, 2 * np.pi, 90)
        for c in range(min(k, MOST_OUTLINED)):
            centre = (shapes.means[c] - origin) @ plane
            spreads, axes = np.linalg.eigh(plane.T @ shapes.covariances[c] @ plane)
            outline = shapes.radii[c] * axes * np.sqrt(spreads.clip(0)) @ [np.cos(turn), np.sin(turn)]
            ax.plot(*(centre[:, None] + outline), color=colour(c), lw=1.5 if k < 9 else 0.9, zorder=3)
            if 1 < k <= MOST_COMPONENTS:
                badge = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": colour(c), "lw": 1.4, "alpha": 0.9}
                x, y = centre
                ax.text(x, y, components.names[c], size=8, color=INK, ha="center", va="center_baseline", bbox=badge)
        ax.locator_params(nbins=6)
        ax.set(xlabel=names[0], ylabel=names[1])

    caption = f"Each ellipse holds {COVERAGE:.0%} of its cluster's fitted distribution."
    caption += components.cut_at(MOST_OUTLINED)
    if sample is not None:
        caption = f"Rows, coloured by their likeliest cluster. {caption}{sample.remark(MOST_POINTS)}"
    if projected:
        aim = "best separates the clusters" if k > 1 else "shows most of their variation"
        which = " that differ most" * (len(marginals) == MOST_PROJECTED)
        caption += f" The {len(marginals)} columns{which} are projected onto the plane that {aim}."
    if sample is not None and np.isnan(sample.values[:, positions]).any():
        caption += " Missing cells take their expected values." if projected else " Incomplete rows are not drawn."
    return Panel("scatter", caption, draw)


def _filled(rows: Array, shapes: Ellipsoids, component: int) -> Array:
    """With the component's conditional means in the missing cells."""
    if not len(incomplete := conditionals.rows_by_pattern(np.isnan(rows))):
        return rows
    mean, precision = shapes.means[component].copy(), np.linalg.inv(shapes.covariances[component])
    return from_tiles(conditionals.fill(to_tiles(rows), incomplete, mean, precision)[0], len(rows))

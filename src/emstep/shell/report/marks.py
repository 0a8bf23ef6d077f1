"""Pieces of figures that several kinds of result use."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from emstep.engine.values import Array
from emstep.shell.report.style import INK, MOST_VECTOR_POINTS, label

MOST_TICKS = 32  # more names along one axis would overlap
MOST_WRITTEN_CELLS = 130  # of a heat map: more numbers than this are too small to read


def legend_above(ax: Axes, handles: Sequence[Any], names: Sequence[str], title: str | None = None) -> None:
    """Where it hides no data. `title` goes before the first name."""
    names = [label(name, 22) for name in names]
    names[0] = f"{title} {names[0]}" if title else names[0]
    across = max(2, int(50 // (np.mean([len(name) for name in names]) + 5)))
    n_columns = ceil(len(names) / ceil(len(names) / across))
    order = [i for column in range(n_columns) for i in range(column, len(names), n_columns)]  # to read along rows
    entries = [handles[i] for i in order], [names[i] for i in order]
    ax.legend(*entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=n_columns, borderaxespad=0.2, borderpad=0.1)


def whole_ticks(axis: Axis, most: int = 8) -> None:
    axis.set_major_locator(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def name_ticks(axis: Axis, names: Sequence[Any], room: int | None = None, longest: int = 26) -> None:
    """At 0, 1, 2, ..., thinned if they are many, and turned if they exceed `room` characters side by side."""
    places = range(0, len(names), ceil(len(names) / MOST_TICKS))
    texts = [label(names[i], longest) for i in places]
    turned = room is not None and (max(map(len, texts)) + 1) * len(texts) > room
    options: dict[str, Any] = (
        {"rotation": 45 if len(texts) < 16 else 90, "ha": "right", "va": "center"} if turned else {}
    )
    axis.set_tick_params(length=0, pad=6 if turned else 4, labelsize=9 if len(texts) < 20 else 7.5)
    axis.set_ticks(places, texts, rotation_mode="anchor", **options)


def rows_height(n_rows: int, margin: float = 0.9) -> float:
    """In inches, for a figure with a named row for each of some things."""
    return float(np.clip(margin + 0.2 * n_rows, 3.5, 5.6))


def dots(ax: Axes, x: Array, y: Array, n_in_all: int, **options: Any) -> Any:
    """Smaller and fainter the more there are."""
    size, alpha = np.interp(np.log10(max(n_in_all, 1)), [2, 3.7], [4.5, 1.8]), 0.8 if n_in_all < 500 else 0.55
    defaults: Any = {"marker": "o", "ms": size, "mew": 0, "alpha": alpha, "rasterized": n_in_all > MOST_VECTOR_POINTS}
    return ax.plot(x, y, linestyle="none", **defaults | options)[0]


def heat_map(
    ax: Axes,
    shades: Array,
    rows: Sequence[Any],
    columns: Sequence[Any],
    scale: str,
    texts: Sequence[Sequence[str]] | None = None,
    limits: tuple[float, float] = (0, 1),
) -> None:
    """Cells show their `texts` if there is room. A bar explains the `scale` if they do not."""
    (n_rows, n_columns), (low, high) = shades.shape, limits
    edges = np.arange(n_columns + 1) - 0.5, np.arange(n_rows + 1) - 0.5
    lines = {"edgecolors": "white", "linewidth": 0.8} if max(shades.shape) <= MOST_TICKS else {}
    colours: Any = {"cmap": "RdBu_r" if low < 0 else "Blues", "vmin": low, "vmax": high, **lines}
    mesh = ax.pcolormesh(*edges, np.ma.masked_invalid(shades), rasterized=shades.size > 400, **colours)
    ax.set(ylim=(n_rows - 0.5, -0.5), frame_on=False)
    name_ticks(ax.yaxis, rows)
    name_ticks(ax.xaxis, columns, room=48, longest=18)
    longest = max(len(text) for row in texts for text in row) if texts else 0
    if not texts or shades.size > MOST_WRITTEN_CELLS or (longest + 1) * n_columns > 60:
        bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0.1, 0.035, 0.8)), label=scale, ticks=MaxNLocator(4))
        bar.ax.set_frame_on(False)
        return
    size = 9 if (longest + 1) * n_columns <= 42 and n_rows < 20 else 7
    for (i, j), shade in np.ndenumerate(shades):
        ink = "white" if abs(shade - max(low, 0)) > 0.57 * (high - max(low, 0)) else INK
        ax.text(j, i, texts[i][j], color=ink, size=size, ha="center", va="center_baseline", in_layout=False)


def probability_texts(table: Array) -> list[list[str]]:
    """Two decimals, or as many as it takes to tell a probability from 0 or 1."""

    def text(p: float) -> str:
        room = min(p, 1 - p)
        if not room >= 1e-9:
            return "" if p != p else f"{p:.0f}"
        return f"{p:.2f}" if room >= 0.0095 else f"{p:.{ceil(-np.log10(room))}f}" if room >= 1e-4 else f"≈{p:.0f}"

    return [[text(p) for p in row] for row in table]


def intervals(ax: Axes, y: Array, values: Array, bounds: Array, **look: Any) -> Any:
    """Points with horizontal lines from `bounds[:, 0]` to `bounds[:, 1]`."""
    ax.hlines(y, bounds[:, 0], bounds[:, 1], color=look["color"], lw=1.6)
    ax.grid(axis="x", color="#ECEEF1")
    ax.set_axisbelow(True)
    return ax.plot(values, y, linestyle="none", ms=5.5, clip_on=False, in_layout=False, **look)[0]

"""The decoded states along the data."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import FuncFormatter, MaxNLocator

from emstep.data.tables.dates import DAY
from emstep.engine.values import Array
from emstep.families.columns import Marginal
from emstep.hmm.formats.tracks import Tracks
from emstep.shell.report.components import Components
from emstep.shell.report.marks import dots, name_ticks, whole_ticks
from emstep.shell.report.style import GREY, INK, PALE, colour, label
from emstep.shell.report.text import number
from emstep.shell.report.view import FULL, Panel

MOST_UNBINNED = 3000  # rows; more than the figure has pixels are summarised in bins
N_BINS = 800  # about one to a pixel
MOST_PER_BIN = 400  # rows looked at; enough for shares to a few percent
FEWEST_LETTERS = 150  # in a window of G + C; fewer show only noise
MOST_BOUNDARIES = 60  # between sequences; more lines would hide the data
SIGNAL_HEIGHT = 1.7  # inches


class PathFigure(NamedTuple):
    tracks: Tracks
    path: Array
    components: Components
    signal: Marginal | None
    """The column that is drawn above the states."""

    @property
    def shows_gc(self) -> bool:
        return bool(self.tracks.letters and self.tracks.letters.alphabet.nucleic)

    @property
    def unit(self) -> str:
        return "bases" if self.tracks.cells or self.shows_gc else f"{self.tracks.unit}s"

    def panel(self, kind: str, first: int, stop: int) -> Panel:
        lanes = float(np.clip(0.2 * len(self.components.weights), 0.5, 3.2))
        share = SIGNAL_HEIGHT / (SIGNAL_HEIGHT + lanes) if self.signal or self.shows_gc else 0.0
        caption = "The states" + (", under the data." if share else ".")
        if stop - first < len(self.path):
            caption = "A close-up of the path."
        if stop - first > MOST_UNBINNED:
            width = number(round((stop - first) / N_BINS) * self.tracks.step)
            caption += f" A bar's height is the state's share of about {width} {self.unit}."
            caption += " The band holds 90% of the values, around their median." * bool(self.signal)
        if len(self.tracks.names) > 1 and stop - first == len(self.path):
            caption += f" The {len(self.tracks.names):,} sequences are laid end to end."
        size = FULL, 0.9 + (lanes + SIGNAL_HEIGHT if share else max(lanes, 1.0))
        return Panel(kind, caption, lambda ax: self._draw(first, stop, share, ax), size)

    def _draw(self, first: int, stop: int, share: float, ax: Axes) -> None:
        """The states take the lower part of `ax`, and the data an inset over the upper `share` of it."""
        k, binned = len(self.components.weights), stop - first > MOST_UNBINNED
        rows = _binned(first, stop, N_BINS) if binned else np.arange(first, stop)[:, None]
        edges = np.linspace(first, stop, len(rows) + 1) + 0.5
        cells = self.path[rows] + k * np.arange(len(rows))[:, None]
        shares = np.bincount(cells.ravel(), minlength=k * len(rows)).reshape(-1, k).T / rows.shape[1]
        if k <= 40:
            for state, heights in enumerate(shares):
                changes = np.flatnonzero(np.diff(heights, prepend=-1))
                x, tops = edges[np.append(changes, len(heights))], state + 0.42 - 0.84 * heights[changes]
                ax.fill_between(x, state + 0.42, np.append(tops, tops[-1]), step="post", color=colour(state), lw=0.3)
        else:
            shades = np.array([to_rgb(colour(state)) for state in range(k)])[:, None].repeat(len(rows), 1)
            ax.imshow(np.dstack([shades, shares]), aspect="auto", extent=(edges[0], edges[-1], k - 0.5, -0.5))
        name_ticks(ax.yaxis, self.components.names)
        whole_ticks(ax.xaxis)
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: number(x * self.tracks.step)))
        ax.set(xlim=(edges[0], edges[-1]), ylim=(k - 0.4, k - 0.4 - (k + 0.1) / (1 - share)))
        ax.set_xlabel(f"Position ({self.unit})")
        self._mark_times(first, stop, ax)
        ax.set_ylabel("State", y=(1 - share) / 2)
        ax.spines["left"].set_visible(False)
        top = ax
        if share:
            top = ax.inset_axes((0, 1.03 - share, 1, share - 0.03), sharex=ax)
            top.xaxis.set_visible(False)
            top.spines["bottom"].set_visible(False)
            top.locator_params(axis="y", nbins=4)
            if self.signal:
                self._draw_signal(self.signal, rows, edges, top)
            else:
                self._draw_gc(first, stop, top)
        self._draw_boundaries(first, stop, top)

    def _mark_times(self, first: int, stop: int, ax: Axes) -> None:
        """Within one sequence, the ticks are at round times. The rows stay evenly spaced."""
        line = self.tracks.timeline
        if line.times is None or len(set(line.names)) > 1:
            return
        rows = np.arange(first, stop) if line.rows is None else line.rows[first:stop]
        known = np.flatnonzero((rows >= 0) & ~np.isnan(line.times.values[rows]))
        times = line.times.values[rows[known]] / (DAY if line.times.are_dates else 1)
        if len(times) < 2 or not times[-1] > times[0]:
            return
        if line.times.are_dates:
            locator = dates.AutoDateLocator(minticks=3, maxticks=8)
            ticks = locator.tick_values(*dates.num2date(times[[0, -1]]))
        else:
            ticks = MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(times[0], times[-1])
        ticks = np.array([tick for tick in ticks if times[0] <= tick <= times[-1]])
        name, texts = label(str(line.time), 30), [f"{tick:.10g}" for tick in ticks]
        if line.times.are_dates and len(ticks):
            texts = (formatter := dates.ConciseDateFormatter(locator)).format_ticks(ticks)
            name += f" ({formatter.get_offset()})" * bool(formatter.get_offset() and times[-1] > 1)
        ax.set_xticks(np.interp(ticks, times, first + known + 1), texts)
        ax.set_xlabel(name)

    def _draw_signal(self, signal: Marginal, rows: Array, edges: Array, ax: Axes) -> None:
        series, x = self.tracks.series, (edges[:-1] + edges[1:]) / 2
        values = series.values[rows if series.codes is None else series.codes[rows], signal.position]
        ax.set_ylabel(label(signal.name, 22))
        if rows.shape[1] > 1:
            ranked, n_present = np.sort(values), (~np.isnan(values)).sum(1)
            low, middle, high = ranked[
                np.arange(len(x)), np.outer([0.05, 0.5, 0.95], n_present - 1).round().astype(int)
            ]
            ax.fill_between(x, low, high, color=PALE, lw=0)
            ax.plot(x, middle, color=INK, lw=0.6)
            return
        values, states = values[:, 0], self.path[rows[:, 0]]
        ax.plot(x, values, color=PALE, lw=0.7, zorder=1)
        for state in np.unique(states):
            dots(ax, x[states == state], values[states == state], len(x), color=colour(state), alpha=1)

    def _draw_gc(self, first: int, stop: int, ax: Axes) -> None:
        rows = _binned(first, stop, int(np.clip((stop - first) // FEWEST_LETTERS, 1, N_BINS // 2)))
        series = self.tracks.series
        assert series.codes is not None
        letters = np.fmax.reduce(series.values, axis=1)[series.codes[rows]]
        known = (~np.isnan(letters)).sum(1)
        shares = np.isin(letters, (1, 2)).sum(1) / np.where(known, known, np.nan)
        ax.stairs(100 * shares, np.linspace(first, stop, len(rows) + 1) + 0.5, baseline=None, color=INK, lw=0.7)
        ax.set_ylabel("G + C (%)")

    def _draw_boundaries(self, first: int, stop: int, ax: Axes) -> None:
        offsets = self.tracks.series.offsets
        begin, end = np.searchsorted(offsets, first, "right") - 1, np.searchsorted(offsets, stop)
        if len(offsets) == 2 or end - begin > MOST_BOUNDARIES:
            return
        ends, place = offsets[begin : end + 1].clip(first, stop) + 0.5, ax.get_xaxis_transform()
        ax.vlines(ends[1:-1], 0, 1, transform=place, color=GREY, lw=0.5, linestyles="dotted")
        for i, (left, right) in enumerate(pairwise(ends), int(begin)):
            name = label(self.tracks.names[i], 24)
            if len(name) < 130 * (right - left) / (stop - first):
                ax.text((left + right) / 2, 1.01, name, transform=place, size=8, color=GREY, ha="center", va="bottom")


def _binned(first: int, stop: int, n_bins: int) -> Array:
    """(bins, rows): all of each bin's rows, or some spread over it with no period for the data to match."""
    width = (stop - first) / n_bins
    n = min(int(width), MOST_PER_BIN)
    within = np.arange(n) + (np.random.default_rng(0).random(n) if width >= 2 * n else 0)
    return first + (width * (np.arange(n_bins)[:, None] + within / n)).astype(np.intp)

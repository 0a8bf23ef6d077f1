"""Sequence logos (Schneider & Stephens 1990), from the outlines of the font that comes with matplotlib."""

from functools import cache

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath

from emstep.data.sequences import Alphabet
from emstep.engine.values import Array
from emstep.shell.report.style import GREY, INK

# The customary hues, in shades that colour-blind readers can tell apart. Amino acids are grouped by chemistry.
BASES = {"A": "#009E73", "C": "#0072B2", "G": "#E69F00", "TU": "#D55E00"}
RESIDUES = {"GSTYC": "#009E73", "NQ": "#CC79A7", "KRH": "#0072B2", "DE": "#D55E00", "AVLIPWFM": INK}
SMALLEST = 0.007  # of the axis: a letter lower than this would not show
LETTER_WIDTH = 0.92  # of a column


def letter_colour(letter: str, alphabet: Alphabet) -> str:
    return next(shade for group, shade in (BASES if alphabet.nucleic else RESIDUES).items() if letter in group)


@cache
def glyph(letter: str) -> Path:
    """Stretched to the unit square; but an I keeps its own width, or it would be a block."""
    path = TextPath((0, 0), letter, size=1, prop=FontProperties(family="DejaVu Sans", weight="bold"))
    points = np.asarray(path.vertices)
    drawn = points[np.asarray(path.codes) != Path.CLOSEPOLY]
    low, high = drawn.min(0), drawn.max(0)
    return Path((points - (low + high) / 2) / np.maximum(high - low, [0.55, 0]) + 0.5, path.codes)


def letter_heights(matrix: Array) -> Array:
    """In bits: each column's information, shared out by probability."""
    return matrix * (
        np.log2(matrix.shape[1]) + (matrix * np.log2(np.maximum(matrix, 1e-300))).sum(1, keepdims=True)
    ).clip(0)


def draw_logo(ax: Axes, matrix: Array, alphabet: Alphabet, spacer: tuple[range, str] | None = None) -> None:
    """`spacer` has the columns to leave empty, and what to write there."""
    heights, top = letter_heights(matrix), float(np.log2(alphabet.size))
    if spacer:
        columns, text = spacer
        heights[columns] = 0
        ax.axvspan(columns.start + 0.5, columns.stop + 0.5, color="#EEF0F3", lw=0, zorder=0)
        turn = 90 if len(columns) < 0.25 * len(matrix) else 0
        ax.text(
            (columns.start + columns.stop + 1) / 2, top / 2, text, color=GREY, ha="center", va="center", rotation=turn
        )
    _stack_letters(ax, heights, alphabet, 1, 0.0)
    step = 5 * max(1, len(matrix) // 50)
    ticks = range(1, len(matrix) + 1) if len(matrix) < 10 else [1, *range(step, len(matrix) + 1, step)]
    ax.set(xlim=(0.4, len(matrix) + 0.6), ylim=(0, top), xticks=ticks, yticks=range(int(top) + 1), ylabel="Bits")


def draw_alignment(query: Array, known: Array, offset: int, alphabet: Alphabet, name: str, ax: Axes) -> None:
    """Two logos, the query's first column above column `offset` of the known one."""
    top = float(np.log2(alphabet.size))
    _stack_letters(ax, letter_heights(query), alphabet, 1, 1.1 * top)
    _stack_letters(ax, letter_heights(known), alphabet, 1 - offset, 0.0)
    ax.axhline(1.1 * top, color=GREY, lw=0.6)
    ends = min(1, 1 - offset) - 0.6, max(len(query), len(known) - offset) + 0.6
    ax.set(xlim=ends, ylim=(0, 2.1 * top), xticks=[1, *range(5, len(query) + 1, 5 * max(1, len(query) // 50))])
    ax.set_yticks([0.5 * top, 1.6 * top], [name, "This motif"])
    ax.tick_params(axis="y", length=0)


def _stack_letters(ax: Axes, heights: Array, alphabet: Alphabet, first: int, floor: float) -> None:
    top = np.log2(alphabet.size)
    stacks: dict[str, list[Path]] = {}
    for column, own in enumerate(heights, first):
        order = np.argsort(own, stable=True)
        for code, base in zip(order, np.cumsum(own[order]) - own[order], strict=True):
            if own[code] > SMALLEST * top:
                shape, corner = glyph(letter := alphabet.letters[code]), (column - LETTER_WIDTH / 2, floor + base)
                placed = Path(np.asarray(shape.vertices) * (LETTER_WIDTH, 0.98 * own[code]) + corner, shape.codes)
                stacks.setdefault(letter_colour(letter, alphabet), []).append(placed)
    paths = [Path.make_compound_path(*letters) for letters in stacks.values()]
    ax.add_collection(PathCollection(paths, facecolors=list(stacks), linewidths=0), autolim=False)

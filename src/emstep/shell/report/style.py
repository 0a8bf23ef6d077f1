"""The look that all figures share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib

from emstep.shell.report.text import shortened

# Okabe & Ito's colours for colour-blind readers, then some of Paul Tol's. Numbers and markers tell repeats apart.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933"),
    *("#882255", "#44AA99", "#DDCC77", "#AA4499", "#117733", "#CC6677", "#555555"),
)
MARKERS = "os^Dv<>"
BLUE, ORANGE = COLOURS[:2]
INK, GREY, PALE = "#222222", "#767676", "#D5D9DE"
MOST_OUTLINED = 100  # components drawn as curves or ellipses
MOST_VECTOR_POINTS = 1200  # more are drawn as pixels, which keeps the file small

RC: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.formatter.offset_threshold": 5,
    "axes.formatter.limits": (-6, 10),
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handlelength": 1.2,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "text.usetex": False,
    "text.parse_math": True,  # `label` relies on it
}


def colour(component: int) -> str:
    return COLOURS[component % len(COLOURS)]


def marker(component: int) -> str:
    return MARKERS[component % len(MARKERS)]


def label(text: object, most: int = 40) -> str:
    """A user's text for a figure. Dollars are escaped, because tick labels are made anew outside `styled`."""
    return shortened(text, most).replace("$", r"\$")


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # a browser finds another font
        yield

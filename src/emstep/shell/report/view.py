"""What a result looks like, apart from where it is shown: a page, matplotlib axes or a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from emstep.errors import InputError
from emstep.shell.report.style import styled

HALF, FULL = 4.9, 10.0  # inches; a page is two halves wide


class Panel(NamedTuple):
    """One figure. `kind` is its name for `plot`."""

    kind: str
    caption: str
    draw: Callable[[Axes], object]
    size: tuple[float, float] = (HALF, 3.5)
    margins: tuple[float, float] | None = None
    """Inches to the left and below, if known: measuring the labels takes as long as drawing them."""


class PageTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    colours: Sequence[str | None] = ()
    """Of the header's cells."""

    def cut(self, most_rows: int, most_columns: int = 31) -> "PageTable":
        caption = self.caption
        if len(self.rows) > most_rows:
            caption += f" The first {most_rows} lines are shown."
        if len(self.header) > most_columns:
            caption += f" The first {most_columns} of {len(self.header):,} columns are shown."
        rows = [row[:most_columns] for row in self.rows[:most_rows]]
        return PageTable(self.header[:most_columns], rows, caption.strip(), self.colours)


class Section(NamedTuple):
    title: str
    panels: Sequence[Panel] = ()
    tables: Sequence[PageTable] = ()
    text: str = ""


class View(ABC):
    title: str

    @abstractmethod
    def answer(self) -> str:
        """The result in a sentence or two."""

    @abstractmethod
    def summary(self) -> PageTable:
        """The main table."""

    @abstractmethod
    def sections(self) -> Iterator[Section]:
        """Its first panel is the default figure."""

    def warnings(self) -> Sequence[str]:
        """What a reader must know before relying on the result."""
        return ()

    def plot(self, kind: str | None = None, ax: Axes | None = None) -> Axes:
        kinds = []
        for panel in (panel for section in self.sections() for panel in section.panels):
            if kind in (None, panel.kind):
                with styled():
                    ax = _new_axes(panel.size) if ax is None else ax
                    panel.draw(ax)
                return ax
            kinds.append(panel.kind)
        raise InputError(f"there is no figure {kind!r} for this result; it has {', '.join(dict.fromkeys(kinds))}")

    def html(self) -> str:
        """For a notebook."""
        from emstep.shell.report.page import render

        return render("notebook.html.j2", answer=self.answer(), warnings=self.warnings(), table=self.summary().cut(20))


def _new_axes(size: tuple[float, float]) -> Axes:
    from matplotlib import pyplot  # so that a notebook or `pyplot.show()` shows it

    return pyplot.figure(figsize=(1.2 * size[0], 1.2 * size[1]), layout="constrained").add_subplot()

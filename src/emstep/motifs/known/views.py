"""Motifs beside their matches, and known motifs by enrichment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from emstep.data.names import count_of
from emstep.motifs.known.matching import Matches
from emstep.motifs.known.ranking import MotifRanking, RankedMotif
from emstep.motifs.logos import draw_logo
from emstep.motifs.view import MOST_DRAWN, MOST_LISTED, match_panel, match_table, page_table
from emstep.shell.report.style import BLUE
from emstep.shell.report.text import shortened, titled
from emstep.shell.report.view import HALF, PageTable, Panel, Section, View

MOST_TABLED = 30  # of a ranking: about a screen
MOST_RANKED = 6  # drawn; those further down are mostly of the same families


@dataclass
class MatchView(View):
    result: Matches

    def __post_init__(self) -> None:
        self.title = titled("Matches of the motifs", self.result.source)

    def answer(self) -> str:
        result, n_named = self.result, sum(map(bool, self.result.matches))
        return f"{n_named:,} of {count_of(len(result), 'motif')} matched one in {result.database.source}."

    def warnings(self) -> Sequence[str]:
        return [note for note in self.result.notes if note.serious]

    def summary(self) -> PageTable:
        return page_table(self.result.table(), f"A match has a q-value of {self.result.threshold:g} or less.")

    def sections(self) -> Iterator[Section]:
        named = [pair for pair in zip(self.result.queries, self.result.matches, strict=True) if pair[1]]
        cut = f"The first {MOST_DRAWN} with a match are drawn below." * (len(named) > MOST_DRAWN)
        yield Section("Summary", tables=[self.summary().cut(MOST_LISTED)], text=cut)
        for query, matches in named[:MOST_DRAWN]:
            yield Section(shortened(query.name, 60), [match_panel(query, matches[0])], [match_table(matches)])


@dataclass
class RankingView(View):
    result: MotifRanking

    def __post_init__(self) -> None:
        self.title = titled("Known motifs", self.result.source)

    def answer(self) -> str:
        first = self.result[0]
        return self.result.answer() + f" The first is {shortened(first.name, 40)}." * first.significant

    def warnings(self) -> Sequence[str]:
        return [note for note in self.result.notes if note.serious]

    def summary(self) -> PageTable:
        caption = (
            "The shares have a site. An E-value is the number of motifs that chance would make as enriched, or as "
            "central. In peaks, the factor that was pulled down is usually both."
        )
        caption += f" The first {MOST_TABLED} motifs are listed." * (len(self.result.motifs) > MOST_TABLED)
        return page_table(self.result.table(MOST_TABLED), caption)

    def sections(self) -> Iterator[Section]:
        cut = f"The first {MOST_RANKED} are drawn below." * (len(self.result.motifs) > MOST_RANKED)
        yield Section("Summary", tables=[self.summary()], text=cut)
        for each in self.result.motifs[:MOST_RANKED]:
            logo = partial(draw_logo, matrix=each.motif.matrix, alphabet=each.motif.alphabet)
            panels = [
                Panel("logo", f"The motif's logo ({shortened(each.id, 40)}).", logo, (HALF, 1.8), (0.62, 0.5)),
                Panel(
                    "positions",
                    "Where each sequence's best site lies.",
                    partial(_places, each),
                    (HALF, 1.8),
                    (0.72, 0.5),
                ),
            ]
            yield Section(shortened(each.name, 60) + " (not significant)" * (not each.significant), panels)


def _places(ranked: RankedMotif, ax: Axes) -> None:
    ax.stairs(*np.histogram(100 * ranked.places, 15, (0, 100)), fill=True, color=BLUE)
    ax.set(xlim=(0, 100), xlabel="Position in the sequence (% of its length)", ylabel="Sites")

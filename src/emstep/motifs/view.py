"""Discovered motifs: their logos, where their sites lie, and their spacers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from emstep.data.names import count_of
from emstep.data.sequences import Sequences
from emstep.motifs.discovery.results import FoundMotif, motif_table, naming_line
from emstep.motifs.discovery.significance import LEVEL
from emstep.motifs.known.database import Match
from emstep.motifs.logos import draw_alignment, draw_logo
from emstep.motifs.motif import Motif
from emstep.shell.report.climb import climbs_section, race, unconverged
from emstep.shell.report.marks import whole_ticks
from emstep.shell.report.style import colour
from emstep.shell.report.text import NONE, listed, percent, shortened, titled
from emstep.shell.report.view import FULL, HALF, PageTable, Panel, Section, View
from emstep.shell.result import TextTable

MOST_DRAWN = 20  # motifs; each takes about 0.1 s and 35 kB
MOST_LISTED = 200  # rows of a table; the result files have them all
MOST_MATCHES = 5  # listed under a motif
WIDEST_HALF = 30  # columns that stay legible on half a page


@dataclass
class MotifView(View):
    motifs: Sequence[FoundMotif]
    sequences: Sequences
    source: str | None = None
    stopped: str | None = None
    doubts: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.title = titled("Motifs", self.source)

    def answer(self) -> str:
        data = count_of(len(self.sequences), f"{self.sequences.alphabet.name} sequence")
        if not self.motifs:
            return f"No motif was found in the {data}."
        n_significant = sum(motif.significant for motif in self.motifs)
        best = next((motif for motif in self.motifs if motif.significant), self.motifs[0])
        found = (
            f"{shortened(best.consensus, 60)}, has {count_of(best.n_sites, 'site')} in {self._coverage(best)} of them"
        )
        if not n_significant:
            return f"No significant motif was found in the {data}. The first candidate, {found}, but may be chance."
        like = f", and is most like the motif of {shortened(best.matches[0].name, 30)}" if best.matches else ""
        verb = "was" if n_significant == 1 else "were"
        lead = "The motif" if n_significant == 1 else "The first"
        return f"{count_of(n_significant, 'significant motif')} {verb} found in the {data}. {lead}, {found}{like}."

    def warnings(self) -> Sequence[str]:
        return [*self.doubts, *unconverged(*(motif.fit for motif in self.motifs))]

    def summary(self) -> PageTable:
        tests = list(dict.fromkeys(motif.test for motif in self.motifs if motif.test))
        caption = f"P-values: {listed(tests)}." * bool(tests)
        caption += f" The search stopped because {self.stopped}." * bool(self.stopped)
        if tests:
            caption += " A p-value is the chance of such enrichment where there is no motif. Significant means that it"
            caption += f" is {LEVEL} or less, with a stricter limit for a repeat or a motif as faint as noise."
        return page_table(motif_table(self.motifs), f"{caption} {naming_line(self.motifs)}".strip())

    def sections(self) -> Iterator[Section]:
        if not self.motifs:
            return
        if self.source is not None:
            cut = f"The first {MOST_DRAWN} are drawn below." * (len(self.motifs) > MOST_DRAWN)
            yield Section("Summary", tables=[self.summary().cut(MOST_LISTED)], text=cut)
        for motif in self.motifs[:MOST_DRAWN]:
            n, doubt = (
                motif.number,
                " (a repeat)" if motif.repeat else "" if motif.significant else " (not significant)",
            )
            like = f", like {shortened(motif.matches[0].name, 30)}" if motif.matches else ""
            title, tables = f"Motif {n}: {shortened(motif.consensus, 60)}{like}{doubt}", [match_table(motif.matches)]
            yield Section(title, self._panels(motif, colour(n - 1)), tables * bool(like))
        fits = {str(motif.number): motif.fit for motif in self.motifs}
        raced = [f"Motif {n}: {race(fit)}" for n, fit in list(fits.items())[:10] if fit.starts.tried > 1]
        text = " ".join(raced) or "Each motif's last climb began from the best of its starts, so it may be short."
        yield climbs_section(fits, "motif", text)

    def _coverage(self, motif: FoundMotif) -> str:
        return percent(motif.n_sequences / len(self.sequences))

    def _panels(self, motif: FoundMotif, shade: str) -> list[Panel]:
        size, margins = (
            (HALF if motif.width <= WIDEST_HALF else FULL, 1.65 if motif.alphabet.nucleic else 2.1),
            (0.62, 0.32),
        )
        panels = [Panel("logo", "The motif's logo.", partial(_logo, motif, False), size, margins)]
        if motif.alphabet.name == "DNA":
            panels.append(Panel("reverse", "Its reverse complement.", partial(_logo, motif, True), size, margins))
        size, margins, sites = (HALF, max(1.8, size[1])), (0.72, 0.5), motif.sites
        other = f"; {percent(sites.reverse.mean())} are on the other strand" if sites.reverse.any() else ""
        caption = f"Where its {count_of(len(sites), 'site')} lie{other}."
        panels.append(Panel("positions", caption, partial(self._positions, motif, shade), size, margins))
        panels += [match_panel(motif, match) for match in motif.matches[:1]]
        if motif.spacer:
            caption = f"The length of the spacer after column {motif.spacer.after}."
            panels.append(Panel("spacer", caption, partial(_spacer, motif, shade), size, margins))
        return panels

    def _positions(self, motif: FoundMotif, shade: str, ax: Axes) -> None:
        sites, lengths = motif.sites, self.sequences.lengths
        middles = motif.middles
        n_bins = int(np.clip(2 * np.sqrt(len(sites)), 10, 50))
        if (longest := lengths.max()) == lengths.min():
            edges = 0.25 + np.arange(0, longest + (width := -(-longest // n_bins)), width)  # whole letters in a bin
            ax.set(xlim=(0, longest), xlabel="Position in the sequence")
        else:
            middles, edges = 100 * (middles - 0.5) / lengths[sites.sequence], np.linspace(0, 100, n_bins + 1)
            ax.set(xlim=(0, 100), xlabel="Position in the sequence (% of its length)")
        ax.stairs(np.histogram(middles, edges)[0], edges, fill=True, color=shade)
        ax.set_ylabel("Sites")
        whole_ticks(ax.xaxis, 5)
        whole_ticks(ax.yaxis, 3)


def page_table(table: TextTable, caption: str) -> PageTable:
    return PageTable(table.header, [[shortened(cell, 60) for cell in row] for row in table.rows], caption)


def match_panel(query: Motif, match: Match) -> Panel:
    known = f"{shortened(match.name, 40)} ({shortened(match.id, 30)}{', reversed' * (match.strand == '-')})"
    draw = partial(draw_alignment, query.matrix, match.matrix, match.offset, query.alphabet, shortened(match.name, 12))
    size = HALF if query.width + match.motif.width - match.overlap <= WIDEST_HALF else FULL, 2.4
    return Panel("match", f"The motif (above) aligned with its best match, {known}.", draw, size, (0.95, 0.32))


def match_table(matches: Sequence[Match]) -> PageTable:
    rows = [[m.name, m.id, m.consensus, f"{m.q_value:.2g}", str(m.offset), m.strand] for m in matches[:MOST_MATCHES]]
    table = TextTable(["Known motif", "Id", "Consensus", "q-value", "Offset", "Strand"], rows)
    return page_table(table, "A q-value is the share of matches as good as this one that chance would explain.")


def _logo(motif: FoundMotif, reverse: bool, ax: Axes) -> None:
    gap = None
    if spacer := motif.spacer:
        after = motif.width - spacer.after - spacer.usual if reverse else spacer.after
        ends = dict.fromkeys([str(spacer.lengths[0]), str(spacer.lengths[-1])])
        gap = range(after, after + spacer.usual), f"gap of {NONE.join(ends)}"
    draw_logo(ax, motif.matrix[::-1, ::-1] if reverse else motif.matrix, motif.alphabet, gap)


def _spacer(motif: FoundMotif, shade: str, ax: Axes) -> None:
    assert motif.spacer is not None
    ax.bar(motif.spacer.lengths, motif.spacer.probabilities, color=shade)
    ax.set(xlabel="Spacer length", ylabel="Probability")
    whole_ticks(ax.xaxis, 12)
    ax.locator_params(axis="y", nbins=3)

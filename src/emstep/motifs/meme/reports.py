"""meme.txt and meme.xml, laid out as their readers expect. Both list every site, at any size of input."""

from dataclasses import dataclass
from functools import cache, cached_property
from math import exp, inf, log, log2
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from emstep import __version__
from emstep.data.sequences import reverse_complement
from emstep.engine.values import Array
from emstep.motifs.discovery.results import FoundMotif
from emstep.motifs.formats.writing import letter_line, probability_block, scientific
from emstep.motifs.model.background import plain_background
from emstep.motifs.model.chunks import lay_out
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.site_models import MotifParams
from emstep.motifs.model.sites import SitePicker, kept_apart
from emstep.motifs.motif import allowed_letters
from emstep.motifs.scanning.scanner import Scanner
from emstep.motifs.search.evalue import log_product_p

if TYPE_CHECKING:
    from emstep.motifs.meme.api import MemeDiscovery

FORMAT_VERSION = "5.4.1"  # readers choose their parser by it
DIAGRAM_THRESHOLD = 1e-4  # MEME's
FLANK = 10  # letters shown beside a site, as by MEME
ZERO_SCORE = 1e-4  # stands for a probability of 0 in a log-odds matrix


class ReportedSite(NamedTuple):
    sequence: int
    name: str
    start: int
    reverse: bool
    p_value: float
    before: str
    letters: str
    after: str


@cache
def _template(name: str) -> Template:
    options: dict[str, Any] = {"undefined": StrictUndefined, "trim_blocks": True, "keep_trailing_newline": True}
    environment = Environment(loader=PackageLoader("emstep.motifs.meme"), autoescape="xml" in name, **options)
    return environment.get_template(name)


@dataclass
class MemeReport:
    """The values that the two templates need."""

    found: "MemeDiscovery"

    def text(self) -> str:
        return self._render("meme.txt.j2")

    def xml(self) -> str:
        return self._render("meme.xml.j2")

    def _render(self, template: str) -> str:
        found, sequences = self.found, self.found.sequences
        options = found.flags.options(sequences)
        widths = options.widths_for(sequences)
        text = _template(template).render(
            {each.__name__: each for each in (letter_line, probability_block, scientific, zip)},
            format_version=FORMAT_VERSION,
            version=__version__,
            threshold=DIAGRAM_THRESHOLD,
            report=self,
            found=found,
            options=options,
            widths=widths,
            site_limits=found.flags.site_limits(sequences, widths[0]),
            alphabet=sequences.alphabet,
            lengths=sequences.lengths.tolist(),
        )
        return text.translate(dict.fromkeys({*range(32), 0xFFFE, 0xFFFF} - {9, 10}, "?"))  # which XML cannot hold

    @property
    def objective(self) -> str:
        return "E-value of product of p-values" if self.found.flags.is_classic else "Differential Enrichment"

    @cached_property
    def frequencies(self) -> Array:
        sequences = self.found.sequences
        counts = np.bincount(sequences.codes, minlength=sequences.alphabet.size + 1)[:-1]
        counts = counts + counts[::-1] if self.found.both_strands else counts
        return counts / counts.sum()

    @property
    def ambiguity_letters(self) -> dict[str, tuple[str, str]]:
        """Each one's letters and its other spellings."""
        alphabet = self.found.sequences.alphabet
        symbols, aliases = ("NVHDBMRWSYK", {"N": "X."}) if alphabet.nucleic else ("XBZJ", {"X": "*."})
        sets = zip(symbols, allowed_letters(symbols, alphabet), strict=True)
        return {symbol: (alphabet.decode(np.flatnonzero(row)), aliases.get(symbol, "")) for symbol, row in sets}

    @cached_property
    def diagrams(self) -> list[tuple[float, list[tuple[int, int, bool, float]]]]:
        """For each sequence, a p-value and the matches that no better one overlaps: start, motif, strand, p-value."""
        found, sequences = self.found, self.found.sequences
        if not found.motifs:
            return []
        scanner = Scanner(found.motifs, found.background, DIAGRAM_THRESHOLD, found.both_strands)
        hits = scanner.scan([sequences])
        hits = hits.take(np.argsort(hits.p_value, kind="stable"))
        positions = sequences.offsets[hits.sequence] + hits.start - 1
        hits = hits.take(kept_apart(positions, hits.stop - hits.start + 1, np.zeros(len(sequences.codes), bool)))
        blocks: list[list[Any]] = [[] for _ in sequences.names]
        columns = hits.sequence, hits.start, hits.motif + 1, hits.reverse, hits.p_value
        for index, *block in sorted(zip(*(column.tolist() for column in columns), strict=True)):
            blocks[index].append(block)
        return list(zip(_combined_p_values(found, scanner), blocks, strict=True))

    def sites(self, motif: FoundMotif) -> list[ReportedSite]:
        sequences, sites = self.found.sequences, []
        for index, hit in zip(motif.sites.sequence.tolist(), motif.sites, strict=True):
            codes, reverse = sequences[index], hit.strand == "-"
            flanks = [codes[max(hit.start - 1 - FLANK, 0) : hit.start - 1], codes[hit.stop : hit.stop + FLANK]]
            if reverse:
                flanks = [reverse_complement(flank) for flank in flanks[::-1]]
            before, after = map(sequences.alphabet.decode, flanks)
            sites.append(
                ReportedSite(
                    index, hit.sequence_name, hit.start, reverse, hit.p_value, before, hit.matched_sequence, after
                )
            )
        return sites

    def layout(self, length: int, blocks: list[tuple[int, int, bool, str]]) -> str:
        """Such as 57_[+1]_29, from each block's start, motif number, strand and note."""
        parts, end = [], 0
        for start, number, reverse, note in blocks:
            strand = "+-"[reverse] * self.found.both_strands
            parts += [str(start - 1 - end), f"[{strand}{number}{note}]"]
            end = start - 1 + self.found[number - 1].width
        return "_".join(part for part in [*parts, str(length - end)] if part != "0") or "0"

    def site_layouts(self, motif: FoundMotif, number: int) -> list[tuple[str, float, str]]:
        """Name, best p-value and layout of each sequence that has a site."""
        grouped: dict[int, list[ReportedSite]] = {}
        for site in self.sites(motif):
            grouped.setdefault(site.sequence, []).append(site)
        lengths = self.found.sequences.lengths
        return [
            (
                sites[0].name,
                sites[0].p_value,
                self.layout(lengths[i], sorted((s.start, number, s.reverse, "") for s in sites)),
            )
            for i, sites in grouped.items()
        ]

    def combined_layout(self, length: int, blocks: list[tuple[int, int, bool, float]]) -> str:
        return self.layout(length, [(start, number, reverse, f"({p:.2e})") for start, number, reverse, p in blocks])

    def log_odds(self, motif: FoundMotif) -> list[list[int]]:
        """In hundredths of a bit."""
        return np.rint(100 * np.log2(np.maximum(motif.matrix, ZERO_SCORE) / motif.background)).astype(int).tolist()

    def n_windows(self, motif: FoundMotif) -> int:
        return int(np.maximum(self.found.sequences.lengths - motif.width + 1, 0).sum())

    def bayes_threshold(self, motif: FoundMotif) -> float:
        return log2(max(self.n_windows(motif) - motif.n_sites, 1) / motif.n_sites)

    def information(self, motif: FoundMotif) -> float:
        return float(np.vdot(motif.matrix, np.log2(np.maximum(motif.matrix, ZERO_SCORE) * motif.alphabet.size)))

    def relative_entropy(self, motif: FoundMotif) -> float:
        return motif.log_likelihood_ratio / motif.n_sites / log(2)

    def expression(self, motif: FoundMotif) -> str:
        """Each column's letters of probability 0.2 or more, the likeliest first."""
        columns = []
        for row in motif.matrix:
            order = np.argsort(-row, kind="stable")
            letters = motif.alphabet.decode(order[row[order] >= 0.2 - 1e-9]) or motif.alphabet.ambiguous[0]
            columns.append(letters if len(letters) == 1 else f"[{letters}]")
        return "".join(columns)


def _combined_p_values(found: "MemeDiscovery", scanner: Scanner) -> list[float]:
    """Of each sequence's best matches to all the motifs together (Bailey & Gribskov 1998)."""
    sequences, n_strands = found.sequences, 1 + found.both_strands
    chunks = lay_out(sequences, plain_background(scanner.background, ""))
    log_products = np.zeros(len(sequences))
    for motif, table in zip(found, scanner.tables, strict=True):
        matrix = scanner.background * np.exp2(table.points / table.scale + table.offset)
        best = SitePicker(
            MotifShape((motif.width,), n_strands=n_strands), MotifParams(matrix, 1.0, np.ones(1)), -inf, True
        ).collect(chunks)
        n_windows = n_strands * (sequences.lengths[best.sequence] - motif.width + 1)
        p_values = np.clip(table.p_values(table.total(best.letters)), 1e-300, 1 - 1e-15)
        log_products[best.sequence] += np.log(-np.expm1(n_windows * np.log1p(-p_values)))
    return [exp(log_product_p(value, len(found))) for value in log_products.tolist()]

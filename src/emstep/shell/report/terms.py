"""What the words and the files of a report mean. A page explains each term once, below its first use."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from emstep.families.forms import CODES, Form
from emstep.shell.report.view import Section

# Each term, how to find it, and what it means. A pattern is narrow where a column could have the same name.
TERMS = [
    (
        "Heavy-tailed",
        r"heavy-tailed|Family: robust",
        "A cluster is a t distribution (the robust family), which expects more far-off rows than a normal one and is "
        "pulled less by them.",
    ),
    ("Log scale", r"on a log scale", "The fit uses the column's logarithm. Centres are in its own units."),
    (
        "Score",
        r"behind in score|^Score by",
        "What chose the number of clusters: the misfit, plus charges for each parameter and for rows in doubt. Lower "
        "is better, and a margin under 6 is close.",
    ),
    (
        "BIC",
        r"\bBIC\b",
        "The Bayesian information criterion: the misfit (\N{MINUS SIGN}2 log-likelihood) plus a charge for each "
        "parameter. Lower is better, and a margin under 6 is close.",
    ),
    ("ICL", r"\bICL\b", "BIC plus a charge for rows in doubt, so that it favours clusters that stand apart."),
    ("Entropy", r"Entropy \d", "How surely the rows fall into classes, from 0 (not at all) to 1."),
    (
        "G2",
        r"G2 \d",
        "How far the counts of the patterns of answers lie from the model's. In a good fit it is near its degrees of "
        "freedom (df), unless most patterns are rare.",
    ),
    (
        "Scale",
        r"^scale ",
        "A heavy-tailed column's spread, in squared units like a variance. Its root is near a standard deviation.",
    ),
    ("Covariance", r"covariance", "The size, shape and tilt of a group's cloud of rows."),
    ("Emissions", r"^Emissions:", "The distribution of what is observed in each state."),
    ("Segment", r"\bsegments?\b", "A stretch of positions that the path spends in one state."),
    (
        "Pseudo-residual",
        r"^Pseudo-residuals",
        "How surprising a value is under the model, on a scale that is standard normal if the model is right.",
    ),
    (
        "Hardy-Weinberg proportions",
        r"Hardy-Weinberg",
        "The genotypes' shares if a person's two alleles are drawn independently. A small p speaks against that.",
    ),
    ("Phase", r"\bphase is\b|unknown phase", "Which of a person's alleles lie together on one chromosome."),
    ("r²", r"r² between", "How well the allele at one locus predicts that at the other, from 0 to 1."),
    ("D'", r"D'\| between", "How near two loci come to the strongest association that their frequencies allow."),
    (
        "Bits",
        r"^The motif's logo",
        "A stack is taller the more conserved its column, and each letter's height is its share.",
    ),
    (
        "R, Y, W, S, K, M, B, D, H, V and N",
        r"^Its reverse complement",
        "In a consensus: A or G, C or T, A or T, C or G, G or T, A or C, not A, not C, not G, not T, and any.",
    ),
    (
        "Log-likelihood",
        r"[Ll]og-likelihood",
        "The logarithm of the probability, or density, of the data under the model. Higher is a closer fit.",
    ),
    (
        "Start",
        r"Of \d+ starts",
        "EM climbs from a first guess to the nearest optimum. The more starts reach the best one, the less likely it "
        "is that a better one was missed.",
    ),
    (
        "Collapsed",
        r"\d collapsed|Degenerate fits",
        "In a collapsed or degenerate fit a group has lost its rows or shrunk onto a few, so its likelihood misleads.",
    ),
]
TERMS += [
    (
        form.name,
        rf"\b{form.code}\b|leading forms .*\b{form.name}\b",
        f"A covariance form: {form.in_words(2).partition(' (')[0]}.",
    )
    for form in map(Form, CODES)
]

FILES = {
    "model.json": "The fitted model, which emstep.load reads.",
    "clusters.csv": "Each row, with its cluster and its probability of each.",
    "groups.csv": "A line of estimates for each group.",
    "imputed.csv": "The table with its gaps filled.",
    "draw_*.csv": "The table with its gaps filled by one random draw.",
    "was_filled.csv": "A 1 for each cell that was filled.",
    "states.csv": "Each row, with its state and its probability of each.",
    "segments.*": "Where each segment starts and ends, and its state.",
    "dense.bed": "The segments in colour, for a genome browser.",
    "forecast.csv": "The forecast, with its intervals.",
    "frequencies.csv": "Every estimated frequency.",
    "genotypes.csv": "The expected number of people with each genotype.",
    "pairs.csv": "Each person's likeliest pair of haplotypes.",
    "linkage.csv": "D' and r² for each two loci.",
    "motifs.meme": "The motifs' matrices, in MEME's format.",
    "motifs.json": "The motifs and their statistics.",
    "meme.*": "The motifs and their sites, for programs that read MEME's output.",
    "sites.*": "Where each site of each motif lies.",
    "matches.tsv": "The known motifs that are most like each one.",
    "enrichment.tsv": "Every known motif, ranked by its enrichment.",
    "ancestry.csv": "Each person's share of each ancestry.",
    "*.Q": "Each person's shares, in ADMIXTURE's format.",
    "*.P": "Each ancestry's allele frequencies, in ADMIXTURE's format.",
}


def file_meaning(name: str) -> str:
    return next((meaning for pattern, meaning in FILES.items() if fnmatchcase(name, pattern)), "")


class Glossary:
    """The terms that one page has yet to explain."""

    def __init__(self) -> None:
        self._left = list(TERMS)

    def new_in(self, texts: Iterable[str]) -> list[tuple[str, str]]:
        text = "\n".join(texts)
        found = [entry for entry in self._left if re.search(entry[1], text, re.MULTILINE)]
        self._left = [entry for entry in self._left if entry not in found]
        return [(term, meaning) for term, _, meaning in found]

    def new_in_section(self, section: Section) -> list[tuple[str, str]]:
        return self.new_in(_words_of(section))


def _words_of(section: Section) -> Iterator[str]:
    yield from (section.title, section.text, *(panel.caption for panel in section.panels))
    for table in section.tables:
        yield from (table.caption, *table.header, *(row[0] for row in table.rows))

"""`rank_motifs`: known motifs by their enrichment in sequences, as by SEA, and their centrality, as by CentriMo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import log
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from emstep.data.output import Content
from emstep.data.sequences import Sequences
from emstep.diagnostics import Diagnostic, Reading
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.motifs.discovery.control import matched
from emstep.motifs.discovery.shuffle import shuffled
from emstep.motifs.formats.inputs import path_of
from emstep.motifs.formats.writing import scientific, tsv_writer
from emstep.motifs.known.database import DEFAULT_DATABASE, MotifDatabase, to_database
from emstep.motifs.model.background import estimate_background
from emstep.motifs.motif import Motif, default_strands
from emstep.motifs.peaks.inputs import job_input
from emstep.motifs.scanning.prefilter import Prefilter, packed_words
from emstep.motifs.scanning.pvalues import ScoreTable
from emstep.motifs.tails import centrality, log_fisher_tail
from emstep.shell.result import Result, TextTable

if TYPE_CHECKING:
    from emstep.motifs.known.views import RankingView

FILE_NAME = "enrichment.tsv"
LEVEL = 0.05  # of an E-value: a p-value times the number of motifs
# The chance that a random sequence has a site, at each score threshold tried. Each costs a factor in the p-value.
CHANCES = np.geomspace(0.3, 3e-4, 7)
CENTRAL_THRESHOLD = 1  # the one of those at which sites are tested for centrality
NEGATIVE_LETTERS, MOST_NEGATIVES = 500_000, 8  # more negatives a sequence sharpen the test of a small input
MOST_SHOWN = 12


class SmallControl(Reading):
    """The control could match only some of the sequences, so only those were tested."""


class RankedMotif(NamedTuple):
    """How one known motif fares. E-values are p-values adjusted for the thresholds, regions and motifs tried."""

    id: str
    name: str
    consensus: str
    log10_evalue: float
    """That more of the sequences than of the negatives have a site."""
    share: float
    negatives_share: float
    """Those that have a site, at the threshold that tells them apart best."""
    threshold: float
    """In bits."""
    log10_central_evalue: float
    """That the sequences' best sites gather at the centre."""
    central_share: float
    """The part of a sequence, about its centre, in which they do so most."""
    motif: Motif
    places: Array
    """Of the sites tested for centrality, from 0 at a sequence's start to 1 at its end."""

    @property
    def significant(self) -> bool:
        return 10**self.log10_evalue <= LEVEL


@dataclass(frozen=True, eq=False)
class MotifRanking(Result):
    """A sequence of `RankedMotif`, the most enriched first."""

    motifs: list[RankedMotif] = field(repr=False)
    database: MotifDatabase = field(repr=False)
    n_sequences: int
    negatives: str
    source: str | None = None
    notes: Sequence[Diagnostic] = ()

    def __len__(self) -> int:
        return len(self.motifs)

    def __getitem__(self, index: int) -> RankedMotif:
        return self.motifs[index]

    def __iter__(self) -> Iterator[RankedMotif]:
        return iter(self.motifs)

    def columns(self) -> dict[str, list[Any]]:
        return {name: [getattr(each, name) for each in self] for name in (*RankedMotif._fields[:-2], "significant")}

    def to_pandas(self) -> Any:
        """A data frame of `columns`."""
        import pandas

        return pandas.DataFrame(self.columns())

    def answer(self) -> str:
        n_enriched, known = sum(each.significant for each in self), f"{len(self):,} motifs of {self.database.source}"
        return (
            f"{n_enriched:,} of the {known} {'is' if n_enriched == 1 else 'are'} enriched in the "
            f"{self.n_sequences:,} sequences over {self.negatives} (E-value {LEVEL} or less)."
        )

    def table(self, most: int) -> TextTable:
        rows = [
            [
                each.name if each.name == each.id else f"{each.name} ({each.id})",
                each.consensus,
                f"{each.share:.1%}",
                f"{each.negatives_share:.1%}",
                *(scientific(value) for value in (each.log10_evalue, each.log10_central_evalue)),
            ]
            for each in self.motifs[:most]
        ]
        return TextTable(["Motif", "Consensus", "Sequences", "Negatives", "E-value", "Central E-value"], rows)

    def summary(self) -> Iterator[str | TextTable]:
        yield from (self.answer(), "", self.table(MOST_SHOWN))
        if (n_more := len(self.motifs) - MOST_SHOWN) > 0:
            yield f"and {n_more:,} more; -o DIR writes them all"

    def to_dict(self) -> dict[str, Any]:
        columns = self.columns()
        motifs = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return {
            "database": self.database.source,
            "n_sequences": self.n_sequences,
            "negatives": self.negatives,
            "motifs": motifs,
        }

    def files(self) -> dict[str, Content]:
        return {FILE_NAME: tsv_writer(self.columns())}

    def view(self) -> "RankingView":
        from emstep.motifs.known.views import RankingView

        return RankingView(self)


def rank_motifs(
    sequences: Any,
    known: Any = DEFAULT_DATABASE,
    *,
    control: Any = None,
    genome: Any = None,
    window: int | None = None,
    mask_lower: bool = False,
    alphabet: str | None = None,
    both_strands: bool | None = None,
    seed: int | None = 0,
    n_jobs: int | None = None,
) -> MotifRanking:
    """Rank the `known` motifs by how many more of the `sequences` have a site than of a control or their shuffles.

    `sequences`, `control`, `genome`, `window` and `mask_lower` are as for `discover_motifs`, and `known` as for
    `match_motifs`. Each motif is also tested for sites that gather at the centre of the sequences.

    >>> import emstep, numpy as np
    >>> flanks = ["".join(row) for row in np.random.default_rng(0).choice(list("ACGT"), (40, 50))]
    >>> known = {"box": np.eye(4)[[2, 0, 3, 3, 0, 1, 0, 2]], "other": np.eye(4)[[1, 1, 0, 0, 3, 2, 2, 1]]}
    >>> best = emstep.rank_motifs([text[:25] + "GATTACAG" + text[25:] for text in flanks], known)[0]
    >>> best.name, best.share, best.significant, best.log10_central_evalue < -10
    ('box', 1.0, True, True)
    """
    database, rng = to_database(known), np.random.default_rng(seed)
    given, control, notes = job_input(sequences, control, alphabet, genome, window, mask_lower, seed)
    database.check_alphabet(given.alphabet.size, given.alphabet.name)
    if control is not None and not len(control.codes):
        raise InputError("the control has no letters")
    n_negatives = int(np.clip(NEGATIVE_LETTERS // max(len(given.codes), 1), 1, MOST_NEGATIVES))
    if control is None:
        tested, negatives = given, shuffled(given, n_negatives, rng)
    elif np.ptp(np.concatenate([given.lengths, control.lengths])) <= 0.02 * given.lengths.max():
        tested, negatives = given, control
    else:
        tested, negatives = matched(given, control, n_negatives, rng)
    if len(tested) < len(given):
        text = f"A random {len(tested):,} of the {len(given):,} sequences are tested: the control can match no more."
        notes.append(SmallControl(text))
    ranker = _Ranker(tested, negatives, default_strands(given.alphabet, both_strands), len(database.motifs), rng)
    with Workers(n_jobs) as workers:
        motifs = sorted(
            workers.map(ranker.rank, database.motifs), key=lambda each: (each.log10_evalue, each.log10_central_evalue)
        )
    against = "their shuffles" if control is None else "the control"
    return MotifRanking(motifs, database, len(tested), against, path_of(sequences), notes)


class _Ranker:
    def __init__(
        self, tested: Sequences, negatives: Sequences, both_strands: bool, n_motifs: int, rng: np.random.Generator
    ) -> None:
        self.sequences, self.n_tested = Sequences.joined([tested, negatives]), len(tested)
        self.words, self.lengths = packed_words(self.sequences.codes, tested.alphabet.size), self.sequences.lengths
        self.letters = estimate_background(self.sequences, 0, both_strands, "", local=False).letters
        self.both_strands, self.log_n_motifs, self.salt = both_strands, log(n_motifs), int(rng.integers(1 << 30))

    def rank(self, motif: Motif) -> RankedMotif:
        table = ScoreTable.smoothed(motif.matrix, motif.n_sites, self.letters)
        n_windows = (1 + self.both_strands) * max(self.lengths.mean() - motif.width + 1, 1)
        thresholds = np.minimum([table.least_total(chance / n_windows) for chance in CHANCES], table.highest)
        owners, starts, totals = self._best_sites(table, int(thresholds[0]), motif.width)
        is_tested, n_negatives = owners < self.n_tested, len(self.sequences) - self.n_tested
        tests = []
        for threshold in np.unique(thresholds).tolist():
            a, b = (int((totals[which] >= threshold).sum()) for which in (is_tested, ~is_tested))
            tests.append(
                (log_fisher_tail(a, self.n_tested, b, n_negatives), a / self.n_tested, b / n_negatives, threshold)
            )
        log_p, share, negatives_share, threshold = min(tests)
        kept = is_tested & (totals >= thresholds[CENTRAL_THRESHOLD])
        room = self.lengths[owners[kept]] - motif.width + 1
        log_central, central_share = centrality(starts[kept], room)
        return RankedMotif(
            motif.name,
            motif.alt_name or motif.name,
            motif.consensus,
            (min(log_p + log(len(tests)), 0.0) + self.log_n_motifs) / log(10),
            share,
            negatives_share,
            float(table.bits(np.array(threshold))),
            (log_central + self.log_n_motifs) / log(10),
            central_share,
            motif,
            ((starts[kept] + 0.5) / room).astype(np.float32),
        )

    def _best_sites(self, table: ScoreTable, least: int, width: int) -> tuple[Array, Array, Array]:
        """The sequence, start and score of the best site of each sequence that has one."""
        codes, offsets = self.sequences.codes, self.sequences.offsets
        positions, _, totals = Prefilter(table.points, least, self.both_strands).search(
            codes, self.words, 0, len(codes)
        )
        owners = np.searchsorted(offsets, positions, side="right") - 1
        inside = np.flatnonzero(positions + width <= offsets[owners + 1])
        # Equal sites are chosen between by a hash of their places, since the first would lie far from the centre.
        ties = (positions[inside] + self.salt) * 2654435761 % 65521
        order = inside[np.argsort(owners[inside] << 36 | (table.highest - totals[inside]) << 16 | ties)]
        best = order[np.flatnonzero(np.diff(owners[order], prepend=-1))]
        return owners[best], positions[best] - offsets[owners[best]], totals[best]

"""`match_motifs`: which known motifs some motifs resemble."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from emstep.data.output import Content
from emstep.diagnostics import Diagnostic
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.motifs.formats.inputs import path_of, to_motifs
from emstep.motifs.formats.writing import tsv_writer
from emstep.motifs.known.database import (
    DEFAULT_DATABASE,
    MATCH_THRESHOLD,
    Match,
    MotifDatabase,
    database_notes,
    other_names,
    to_database,
)
from emstep.motifs.motif import Motif, default_strands
from emstep.shell.result import Result, TextTable

if TYPE_CHECKING:
    from emstep.motifs.known.views import MatchView

FILE_NAME = "matches.tsv"
COLUMNS = {
    "Query_ID": None,
    "Target_ID": "id",
    "Optimal_offset": "offset",
    "p-value": "p_value",
    "E-value": "e_value",
    "q-value": "q_value",
    "Overlap": "overlap",
    "Query_consensus": None,
    "Target_consensus": "consensus",
    "Orientation": "strand",
    "Target_name": "name",
}
"""For each column of that file, the attribute of a `Match` that it holds, unless it is the query's."""


@dataclass(frozen=True, eq=False)
class Matches(Result):
    """A sequence with a list of `Match` for each query, best first."""

    queries: Sequence[Motif] = field(repr=False)
    matches: list[list[Match]] = field(repr=False)
    database: MotifDatabase = field(repr=False)
    threshold: float
    source: str | None = None
    notes: Sequence[Diagnostic] = ()

    def __len__(self) -> int:
        return len(self.matches)

    def __getitem__(self, index: int) -> list[Match]:
        return self.matches[index]

    def __iter__(self) -> Iterator[list[Match]]:
        return iter(self.matches)

    def columns(self) -> dict[str, list[Any]]:
        """Tomtom's columns under its names, and then the factor's name."""
        columns: dict[str, list[Any]] = {name: [] for name in COLUMNS}
        for query, matches in zip(self.queries, self.matches, strict=True):
            of_query = {"Query_ID": query.name, "Query_consensus": query.consensus}
            for name, attribute in COLUMNS.items():
                columns[name] += [getattr(match, attribute) if attribute else of_query[name] for match in matches]
        return columns

    def to_pandas(self) -> Any:
        """A data frame of `columns`."""
        import pandas

        return pandas.DataFrame(self.columns())

    def table(self) -> TextTable:
        rows = []
        for query, matches in zip(self.queries, self.matches, strict=True):
            best = [f"{m.name} ({m.id})" if m.name != m.id else m.id for m in matches[:1]]
            numbers = [f"{matches[0].q_value:.2g}", str(matches[0].offset), matches[0].strand] if matches else ["-"] * 3
            rows.append([query.name, *(best or ["none"]), *numbers, other_names(matches)])
        return TextTable(["Motif", "Best match", "q-value", "Offset", "Strand", "Also like"], rows)

    def summary(self) -> Iterator[str | TextTable]:
        yield from (self.table(), "")
        known = f"{len(self.database.motifs):,} motifs of {self.database.source}"
        yield f"Matches have q <= {self.threshold:g} among the {known}."

    def to_dict(self) -> dict[str, Any]:
        motifs = [
            {"name": query.name, "consensus": query.consensus, "matches": [match.to_dict() for match in matches]}
            for query, matches in zip(self.queries, self.matches, strict=True)
        ]
        return {"database": self.database.source, "threshold": self.threshold, "motifs": motifs}

    def files(self) -> dict[str, Content]:
        return {FILE_NAME: tsv_writer(self.columns())}

    def view(self) -> "MatchView":
        from emstep.motifs.known.views import MatchView

        return MatchView(self)


def match_motifs(
    motifs: Any,
    known: Any = DEFAULT_DATABASE,
    *,
    threshold: float = MATCH_THRESHOLD,
    top: int | None = None,
    both_strands: bool | None = None,
    n_jobs: int | None = None,
) -> Matches:
    """Compare each of `motifs` with a database, as Tomtom does.

    Each is a motif file, the result of `discover_motifs`, Biopython motifs or (width, letters) matrices. With the
    `jaspar` extra, `known` may also be "jaspar", or one of its groups such as "jaspar:plants".
    The result has a list for each motif: up to `top` matches with a q-value of at most `threshold`, best first.

    >>> import emstep, numpy as np
    >>> known = {f"m{k}": np.random.default_rng(k).dirichlet([0.3] * 4, 10) for k in range(60)}
    >>> best = emstep.match_motifs(known["m7"][2:], known)[0][0]
    >>> best.name, best.offset, best.strand
    ('m7', 2, '+')
    """
    if not 0 < threshold <= 1:
        raise InputError(f"the q-value threshold must be above 0 and at most 1, not {threshold!r}")
    if top is not None and top < 1:
        raise InputError(f"top must be 1 or more, not {top!r}")
    if not (queries := to_motifs(motifs)):
        raise InputError("there are no motifs to match")
    database, strands = to_database(known), default_strands(queries[0].alphabet, both_strands)
    database.check_alphabet(queries[0].alphabet.size, queries[0].alphabet.name)
    database.columns(strands)
    with Workers(n_jobs) as workers:
        matches = workers.map(lambda query: database.matches(query, strands, threshold, top), queries)
    return Matches(queries, matches, database, threshold, path_of(motifs), database_notes(database))

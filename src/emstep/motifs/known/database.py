"""A database of known motifs, from a file or from JASPAR, and a motif's matches in it."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from emstep.data.sequences import DNA
from emstep.diagnostics import Diagnostic, Doubt
from emstep.errors import InputError
from emstep.motifs.formats.inputs import path_of, to_motifs
from emstep.motifs.known.tomtom import TargetColumns
from emstep.motifs.motif import Motif, consensus_of
from emstep.motifs.tails import q_values

MATCH_THRESHOLD = 0.1  # the largest q-value; Tomtom's 0.5 would give a name to nearly any motif
FEWEST_KNOWN = 50  # Tomtom's advice: p-values come from the database's own columns
MOST_SHOWN = 3  # names beside the best match in a summary
DEFAULT_DATABASE = "jaspar:vertebrates"
# pyjaspar's own fetch takes 3 s, as it asks for each matrix in turn. The tables are those of JASPAR's SQL dump.
JASPAR_MATRICES = """
    SELECT BASE_ID || '.' || max(VERSION), NAME, ID FROM MATRIX WHERE COLLECTION = 'CORE' GROUP BY BASE_ID
"""
JASPAR_GROUPS = "SELECT ID, VAL FROM MATRIX_ANNOTATION WHERE TAG = 'tax_group'"
JASPAR_COUNTS = "SELECT val FROM MATRIX_DATA WHERE ID = ? ORDER BY row, col"


class SmallDatabase(Doubt):
    """There are too few known motifs for their columns to show what chance gives."""


class Match(NamedTuple):
    """A known motif that a query resembles."""

    id: str
    name: str
    """The factor's name, or the id where the database gives none."""
    p_value: float
    e_value: float
    q_value: float
    offset: int
    """The column of the known motif, from 0, that lies under the query's first; negative if the query overhangs."""
    overlap: int
    strand: str
    """If it is "-", the offset and the consensus are those of the known motif's reverse complement."""
    motif: Motif

    @property
    def matrix(self) -> Any:
        """(width, letters), on the query's strand."""
        return self.motif.matrix[::-1, ::-1] if self.strand == "-" else self.motif.matrix

    @property
    def consensus(self) -> str:
        return consensus_of(self.matrix, self.motif.alphabet)

    def to_dict(self) -> dict[str, Any]:
        return dict(zip(self._fields[:-1], self, strict=False)) | {"consensus": self.consensus}


@dataclass(frozen=True, eq=False)
class MotifDatabase:
    """Known motifs of one alphabet."""

    source: str
    motifs: Sequence[Motif]
    _columns: dict[bool, TargetColumns] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.motifs or len({motif.alphabet.size for motif in self.motifs}) > 1:
            raise InputError(f"{self.source} must hold motifs, all of bases or all of amino acids")

    def columns(self, both_strands: bool) -> TargetColumns:
        if both_strands not in self._columns:
            self._columns[both_strands] = TargetColumns([motif.matrix for motif in self.motifs], both_strands)
        return self._columns[both_strands]

    def check_alphabet(self, size: int, name: str) -> None:
        if (own := self.motifs[0].alphabet).size != size:
            raise InputError(f"{self.source} holds {own.name} motifs, which cannot be compared with {name}")

    def matches(
        self, query: Motif, both_strands: bool, threshold: float = MATCH_THRESHOLD, most: int | None = None
    ) -> list[Match]:
        """Those with a q-value of at most `threshold`, best first."""
        self.check_alphabet(query.alphabet.size, query.alphabet.name)
        p_values, offsets, reverse = self.columns(both_strands).align(query.matrix)
        kept, matches = np.flatnonzero(p_values <= threshold), []  # no other p-value could give a q-value that passes
        kept = kept[np.argsort(p_values[kept])]
        adjusted = q_values(p_values[kept], len(p_values))
        for k, q in zip(kept[adjusted <= threshold][:most].tolist(), adjusted, strict=False):
            known, p, offset = self.motifs[k], float(p_values[k]), int(offsets[k])
            overlap = min(query.width + offset, known.width) - max(offset, 0)
            statistics = p, p * len(p_values), float(q)
            strand = "-" if reverse[k] else "+"
            matches.append(Match(known.name, known.alt_name or known.name, *statistics, offset, overlap, strand, known))
        return matches


def other_names(matches: Sequence[Match]) -> str:
    """Of the runners-up. Factors of one family bind nearly the same motif, so the best name is only one candidate."""
    return ", ".join(list(dict.fromkeys(match.name for match in matches))[1 : 1 + MOST_SHOWN])


def database_notes(database: MotifDatabase) -> list[Diagnostic]:
    text = f"{database.source} has under {FEWEST_KNOWN} motifs, so the p-values of matches are rough."
    return [SmallDatabase(text)] if len(database.motifs) < FEWEST_KNOWN else []


def has_jaspar() -> bool:
    return find_spec("pyjaspar") is not None


def to_database(given: Any) -> MotifDatabase:
    """From "jaspar", "jaspar:plants" and the like, or whatever gives motifs."""
    if isinstance(given, MotifDatabase):
        return given
    if isinstance(given, str) and given.lower().partition(":")[0] == "jaspar" and not os.path.isfile(given):
        return _jaspar(given.lower().partition(":")[2])
    return MotifDatabase(path_of(given) or "the known motifs", to_motifs(given))


@cache
def _jaspar(group: str) -> MotifDatabase:
    """The latest version of each CORE matrix (Rauluseviciute et al. 2024)."""
    if not has_jaspar():
        raise InputError("JASPAR is not installed: run pip install 'emstep[jaspar]', or give a file of known motifs")
    from pyjaspar import jaspardb

    database, motifs = jaspardb(), []
    with closing(database.conn) as connection:
        groups = dict(connection.execute(JASPAR_GROUPS))
        if group and group not in groups.values():
            raise InputError(f"JASPAR has no group {group!r}; choose from {', '.join(sorted(set(groups.values())))}")
        for identifier, name, number in connection.execute(JASPAR_MATRICES).fetchall():
            if not group or groups.get(number) == group:
                counts = np.array([count for (count,) in connection.execute(JASPAR_COUNTS, [number])]).reshape(4, -1).T
                motifs.append(Motif.from_counts(identifier, DNA, counts, name))
    return MotifDatabase(f"{database.release} CORE {group}".strip(), motifs)

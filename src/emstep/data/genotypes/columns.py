"""Genotypes in a table: which columns hold which locus, and how."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from emstep.data.cells import factorised, label_key
from emstep.data.genotypes import hla
from emstep.data.genotypes.cells import BLANK, NO_CALL, AlleleLabels
from emstep.data.genotypes.gl_strings import OPERATOR
from emstep.data.tables import Table
from emstep.data.tables.kinds import ID_NAME
from emstep.errors import InputError
from emstep.kernels import Array

# A.a1, A_allele1, A_1, A (1), A1 and A_a. Without a separator, DRB11 could be either DRB1's first or DRB's eleventh.
NUMBERED = re.compile(
    r"(?i)(.+?)(?!(?<=^hla)[\s._-]+[ab](?![a-z]))"  # the A of HLA-A names the locus
    r"(?:([\s._(\[-]+)(?:a|al(?:lele)?[\s._-]?)?([12])[)\]]?|(?:allele)?([12])|[\s._-]+([ab]))"
)
BOTH_ALLELES = re.compile(r"(?i)([^/|+]+)([/|])([^/|+]+)|([ACGT0NDI-])()([ACGT0NDI-])|(?-i:([AB])()([AB]))")
SAMPLE_NAME = re.compile(r"(?i)iid|ind|indiv|individual|person|donor|animal")
JUDGED_CELLS = 500  # the first of a column show what it holds; more would only take longer


class Columns(Mapping[str, list[str | None]]):
    """A table's columns as text, or as numbers in one set of `labels`. Each is read when it is first asked for."""

    def __init__(self, table: Table | Array) -> None:
        """An array of numbers needs none of a table's rules, which take as long as a small fit."""
        self.labels, self._table = AlleleLabels(), table
        self._codes: dict[str, Array] = {}
        self._tops: dict[str, Counter[str]] = {}
        if isinstance(table, Table):
            self.source, self.names, self.has_header = table.source, table.names, table.has_header
            self.n_rows = table.n_rows
            self.place: Callable[[int, str], str] = table.place
            return
        self.source, self.names, self.has_header = "the data", [f"V{j + 1}" for j in range(table.shape[1])], False
        self.n_rows, self.place = len(table), lambda row, name: f"the data, row {row}, column {name!r}"
        values = np.unique(table)
        codes = self._numbered([None if value != value else str(value) for value in values])
        self._codes = dict(zip(self.names, codes[np.searchsorted(values, table.T)], strict=True))

    def _numbered(self, cells: list[Any]) -> Array:
        """One gap makes a data frame write its whole numbers as 1.0."""
        return self.labels.of([cell[:-2] if cell and re.fullmatch(r"-?\d+\.0", cell) else cell for cell in cells])

    def codes(self, name: str) -> Array:
        if name not in self._codes:
            distinct, codes = factorised(self._table.text(name))  # type: ignore[union-attr]
            self._codes[name] = self._numbered(distinct)[codes]
        return self._codes[name]

    def __getitem__(self, name: str) -> list[str | None]:
        if isinstance(self._table, Table):
            return self._table.text(name).tolist()
        return np.array(self.labels.texts, object)[self.codes(name)].tolist()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def top(self, name: str) -> Counter[str]:
        """The first calls in a column, counted."""
        if name not in self._tops:
            codes, counts = np.unique(self.codes(name)[:JUDGED_CELLS], return_counts=True)
            cells = dict(zip(map(self.labels.texts.__getitem__, codes), counts.tolist(), strict=True))
            called = [(cell, n) for cell, n in cells.items() if cell is not None and not NO_CALL.fullmatch(cell)]
            self._tops[name] = Counter(dict(called))
        return self._tops[name]

    def share(self, name: str, test: Callable[[str], Any]) -> float:
        """Of the first calls, those that pass the test."""
        top = self.top(name)
        return sum(n for cell, n in top.items() if test(cell)) / max(top.total(), 1)

    def is_distinct(self, name: str) -> bool:
        return len(np.unique(self.codes(name))) == self.n_rows and BLANK not in self.codes(name)

    @cached_property
    def id_column(self) -> str | None:
        """The one that its name marks as the people's."""
        ids = [name for name in self.names if self.has_header and is_id(name)]
        return next((name for name in ids if name.upper() != "FID"), None)

    def holds_gl_strings(self, name: str) -> bool:
        if not isinstance(self._table, Table):
            return False
        named = self.share(name, lambda cell: OPERATOR.search(cell) or hla.gene_of(cell))
        return self.share(name, OPERATOR.search) > 0 and (named > 0.5 or self.share(name, hla.is_marked) > 0.5)

    def holds_both(self, name: str) -> bool:
        """Whether its cells are genotypes such as 01:01/02:01, A|G or AG. Two letters could be a state or initials."""
        if not isinstance(self._table, Table):
            return False
        parted = self.share(name, lambda cell: len(cell) > 2 and BOTH_ALLELES.fullmatch(cell))
        joined = self.share(name, lambda cell: len(cell) == 2 and BOTH_ALLELES.fullmatch(cell))
        doubled = self.share(name, lambda cell: cell == 2 * cell[0])
        return parted > 0.5 or joined > 0.9 or (joined > 0.5 and doubled > 0.1)


def is_id(name: str) -> bool:
    return bool((ID_NAME.fullmatch(name) and not NUMBERED.fullmatch(name)) or SAMPLE_NAME.fullmatch(name))


def named_loci(table: Columns, strict: bool) -> dict[str, tuple[str, ...]]:
    """Each locus's one or two columns, in the table's order. If `strict`, half a locus is refused."""
    names, keys = table.names, {label_key(name): name for name in table.names}
    halves: dict[tuple[str, int], str] = {}
    for name in names:
        if (match := NUMBERED.fullmatch(name)) and label_key(name[:-1] + "3") not in keys:
            halves[label_key(match[1]), "1a2b".index((match[3] or match[4] or match[5]).lower()) // 2] = name
    columns: dict[str, tuple[str, ...]] = {}
    taken: set[str] = set()
    for j, name in enumerate(names):
        if name in taken or is_id(name) or name == f"V{j + 1}":
            continue
        match = NUMBERED.fullmatch(name)
        stem = label_key(match[1]) if match else ""
        again = [keys.get(label_key(name + suffix)) for suffix in (".1", "_1", ".2", "_2")]  # as repeated names become
        locus, pair = name, (name, next((other for other in again if other), ""))
        if sum(map(bool, again)) != 1:
            pair = name, f"V{j + 2}" if names[j + 1 : j + 2] == [f"V{j + 2}"] else ""  # a merged header cell
        if not pair[1] and match and name in (halves.get((stem, 0)), halves.get((stem, 1))):
            locus, pair = match[1], (halves.get((stem, 0), ""), halves.get((stem, 1), ""))
        marked = bool(match and match[2]) or (locus == name and bool(pair[1]))
        # Lists of two HLA alleles in a pair of columns are ambiguous alleles, and not genotypes.
        listed = all(pair) and marked and table.share(name, hla.is_marked) > 0.5
        if table.holds_gl_strings(name) or (not listed and table.holds_both(name)):
            columns[name] = (name,)
        elif all(pair) and locus not in columns:
            columns[locus] = pair
            taken.update(pair)
        elif strict and ((marked and locus != name) or table.share(name, _is_hla_list) > 0.5):
            raise InputError(f"{table.source}: column {name!r} has no partner for the other allele; or pass --loci")
    return columns


def _is_hla_list(cell: str) -> bool:
    """With a gene or a slash, since 02:01 alone could be the time of day."""
    return hla.is_marked(cell) and ("*" in cell or "/" in cell) and hla.members(cell, "", None) is not None

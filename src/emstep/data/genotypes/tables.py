"""The layouts of a genotype table, each recognised by its own marks."""

import re
from collections.abc import Callable

import numpy as np

from emstep.data.cells import factorised, is_numeral
from emstep.data.genotypes import hla
from emstep.data.genotypes.cells import BLANK, NO_CALL, AlleleCells
from emstep.data.genotypes.columns import BOTH_ALLELES, NUMBERED, Columns, is_id, named_loci
from emstep.data.genotypes.genotypes import UnknownLayout
from emstep.data.genotypes.gl_strings import gl_cells
from emstep.data.genotypes.people import People
from emstep.data.genotypes.selection import LocusSelection, locus_key
from emstep.data.genotypes.structure import NOT_A_LOCUS, SURE_PAIRS, are_paired, from_two_rows
from emstep.data.names import listing
from emstep.errors import InputError
from emstep.kernels import Array

WHAT_IS_READ = (
    "The genotype formats are VCF and BCF (vcf), PLINK's .bed, .ped and .raw (bed, ped, raw), GENEPOP (genepop), "
    "STRUCTURE (structure), and tables with two columns per locus such as A_1 and A_2 or one with both alleles "
    "(columns), with 0, 1 or 2 copies of an allele (dosages), or with GL strings (gl). Name one with --format"
)
DOSAGES = {"0": ("0", "0"), "1": ("0", "1"), "2": ("1", "1")}
MANY_PEOPLE = 50  # a first column with more distinct cells than this is no allele
MOSTLY = 0.8  # a column with this share of dosages is a locus, so its other cells are refused and not passed over

LocusColumns = dict[str, tuple[str, ...]]
"""Each locus's columns."""


class TableReader:
    """`form` is "columns", "dosages", "gl" or "structure", or None to tell from the table."""

    def __init__(
        self, table: Columns, form: str | None, selection: LocusSelection, note: Callable[[str], None]
    ) -> None:
        self.table, self.form, self.selection, self.note = table, form, selection, note

    def read(self) -> tuple[str, People, AlleleCells]:
        """The layout's name, the people, and their cells at the loci wanted."""
        table = self.table
        if self.form == "structure" or (self.form is None and self._has_two_rows()):
            people, cells = self._two_rows()
            return "structure", people, cells.take(self.selection.among(cells.loci, table.source))
        form, layout = self._named_layout() if table.has_header else self._unnamed_layout()
        others = [name for name in table.names if name not in {name for own in layout.values() for name in own}]
        sample = table.id_column if table.id_column in others else None
        if sample is None and others[:1] == table.names[:1] and (form == "gl" or table.is_distinct(others[0])):
            sample = others[0]
        names = [name or "" for name in table[sample]] if sample else list(map(str, range(1, table.n_rows + 1)))
        if sum(bool(re.fullmatch(r"rs\d+", name)) for name in names[:20]) > len(names[:20]) / 2:
            raise InputError(f"{table.source} has a row for each SNP; transpose it, so that each row is a person")
        people = People(names, {name: table[name] for name in others if name != sample})
        if form == "gl":
            people, cells = self._gl_strings(layout, people)
            chosen = self.selection.among(cells.loci, table.source)
            cells, unused = cells.take(chosen), [name for i, name in enumerate(cells.loci) if i not in chosen]
        else:
            loci = list(layout)
            wanted = {loci[i]: layout[loci[i]] for i in self.selection.among(loci, table.source)}
            cells = self._cells(wanted, form == "dosages")
            unused = [name for locus, own in layout.items() if locus not in wanted for name in own]
        if unused := [*people.columns, *unused]:
            self.note(f"columns not used: {listing(unused)}")
        return form, people, cells

    def _has_two_rows(self) -> bool:
        table = self.table
        column = table.id_column or table.names[0]
        enough = table.n_rows >= 2 * (2 if table.id_column else SURE_PAIRS)
        if not enough or table.n_rows % 2 or not are_paired(table.codes(column).tolist()):
            return False
        others = [name for name in table.names if name != column]
        return not any(table.holds_gl_strings(name) or table.holds_both(name) for name in others[-3:])

    def _two_rows(self) -> tuple[People, AlleleCells]:
        table = self.table
        first = table.id_column or table.names[0]
        names = [first, *(name for name in table.names if name != first)]
        if not are_paired(table.codes(first).tolist()):
            raise InputError(f"{table.source}: each individual needs two rows with the same label in column {first!r}")
        grid, headings = np.stack(list(map(table.codes, names)), 1), names if table.has_header else None

        def place(row: int, column: int) -> str:
            return table.place(row, names[column])

        return from_two_rows(grid, table.labels, headings, place, table.source, self.selection, self.note)

    def _named_layout(self) -> tuple[str, LocusColumns]:
        table = self.table
        if self.form in (None, "dosages") and (dosages := self._dosage_columns()):
            return "dosages", {name: (name,) for name in dosages}
        layout = {} if self.form == "dosages" else named_loci(table, strict=self.selection.loci is None)
        if self.form == "gl":
            layout |= {name: (name,) for name in table.names if table.share(name, hla.gene_of) > 0.5}
        if not layout:
            raise UnknownLayout(
                f"{table.source} has no two columns such as A_1 and A_2 for a locus among {listing(table.names)}, and "
                f"the marks of no other format. {WHAT_IS_READ}; if the first row is a person, pass --no-header"
            )
        return "gl" if any(map(self._is_gl, layout.values())) else "columns", layout

    def _is_gl(self, columns: tuple[str, ...]) -> bool:
        return len(columns) == 1 and (self.form == "gl" or self.table.holds_gl_strings(columns[0]))

    def _dosage_columns(self) -> list[str]:
        """Columns of 0, 1 and 2, unless they pair up by their names, or as alleles 1 and 2 with 0 for missing."""
        table = self.table
        names = [name for name in table.names if not is_id(name) and not NOT_A_LOCUS.fullmatch(name)]
        found = [name for name in names if table.share(name, _is_dosage) >= MOSTLY]
        if self.form == "dosages" or not found:
            return found
        seen = {round(float(cell)) for name in found for cell in table.top(name) if _is_dosage(cell)}
        if 2 * len(found) <= len(names) or not {0, 2} <= seen:
            return []
        pairs = [own for own in named_loci(table, strict=False).values() if len(own) == 2]
        if not {name for own in pairs for name in own} >= set(found):
            return found
        marked = all((match := NUMBERED.fullmatch(own[1])) is None or match[2] for own in pairs)
        if (marked and len(pairs) > 1) or self._zeros_pair_up([name for own in pairs for name in own]):
            return []
        if marked:
            raise self._two_readings()
        return found

    def _zeros_pair_up(self, names: list[str]) -> bool:
        zero = np.array(list(map(self.table.codes, names))) == self.table.labels.get("0", -1)
        return bool((zero[::2] == zero[1::2]).all())

    def _two_readings(self) -> InputError:
        return InputError(
            f"{self.table.source} holds 0, 1 and 2, which could count one allele's copies or name three alleles. Say "
            "which with --format dosages, or with --format columns for two columns per locus"
        )

    def _unnamed_layout(self) -> tuple[str, LocusColumns]:
        """After at most one column of names, the rest in ones or twos."""
        table, names, form = self.table, self.table.names, self.form
        if form == "gl" or table.holds_gl_strings(names[-1]):
            strings = [name for name in names if table.holds_gl_strings(name) or table.share(name, hla.gene_of) > 0.5]
            if not any(table.share(name, hla.gene_of) for name in strings):
                raise InputError(f"{table.source} has no header, and no GL strings that name their genes")
            return "gl", {name: (name,) for name in strings}
        first = table.codes(names[0])
        named = len(names) > 1 and table.n_rows > 3 and table.is_distinct(names[0])
        used = np.flatnonzero(np.bincount(np.concatenate([table.codes(name) for name in names[named:]])))
        calls = {
            label for label in np.array(table.labels.texts, object)[used] if label and not NO_CALL.fullmatch(label)
        }
        if form is None and calls == set(DOSAGES):
            if (len(names) - named) % 2:
                form = "dosages"
            elif not self._zeros_pair_up(names[named:]):
                raise self._two_readings()
        if form == "dosages":
            width, lead = 1, int(named)
        else:
            width = 1 if table.holds_both(names[-1]) and all(map(table.holds_both, names[1:])) else 2
            lead = len(names) % 2 if width == 2 else int(not table.holds_both(names[0]))
        sets = [tuple(names[j : j + width]) for j in range(lead, len(names), width)]
        distinct = len(np.unique(first)) == table.n_rows
        misplaced = not distinct if lead else distinct and table.n_rows > MANY_PEOPLE
        if not sets or misplaced or (form is None and width == 2 and not all(self._are_alike(*own) for own in sets)):
            raise UnknownLayout(
                f"{table.source} has no header, so it needs two columns per locus, after at most one of distinct "
                f"sample names; it has {len(names)}. {WHAT_IS_READ}; if the first row names the columns, pass --header"
            )
        return form or "columns", dict(zip(self.selection.names_for(len(sets), table.source), sets, strict=True))

    def _are_alike(self, one: str, other: str) -> bool:
        """Whether two columns could be one locus: of one kind, and sharing alleles if the people are many."""
        a, b = self.table.top(one), self.table.top(other)
        if not a or not b or a.keys() & b.keys():
            return True
        same_kind = any(map(is_numeral, a)) == any(map(is_numeral, b))
        return same_kind and (self.table.n_rows < MANY_PEOPLE or len(a) + len(b) <= 4)

    def _cells(self, layout: LocusColumns, dosages: bool) -> AlleleCells:
        table, sets = self.table, list(layout.values())
        codes = np.empty((len(sets), table.n_rows, 2), np.int32)
        phased = np.zeros(codes.shape[:2], np.int32)
        for locus, own in enumerate(sets):
            if len(own) == 2:
                codes[locus, :, 0], codes[locus, :, 1] = map(table.codes, own)
            else:
                codes[locus], phased[locus] = self._split(own[0], dosages)

        def place(locus: int, row: int, side: int) -> str:
            return table.place(row, sets[locus][-side])

        if dosages:
            self.note("read each number as the copies of allele 1; the other allele is called 0")
        phase_sets = phased if phased.any() else None
        return AlleleCells(list(layout), table.labels, codes, place, phase_sets, missing=set() if dosages else None)

    def _split(self, column: str, dosages: bool) -> tuple[Array, Array]:
        """The two alleles in each cell, and whether they are phased."""
        table = self.table
        used, first_rows, codes = np.unique(table.codes(column), return_index=True, return_inverse=True)
        labels, halves = table.labels.texts, np.full((len(used), 3), BLANK)
        for own, code, row in zip(halves, used.tolist(), first_rows.tolist(), strict=True):
            if (cell := labels[code]) is None or NO_CALL.fullmatch(cell):
                continue
            if dosages and cell in DOSAGES:
                own[:2] = table.labels.of(DOSAGES[cell])
            elif not dosages and (match := BOTH_ALLELES.fullmatch(cell)):
                a, separator, b = (part.strip() for part in match.groups() if part is not None)
                own[:] = table.labels[a], table.labels[b], separator == "|"
            else:
                expected = "0, 1 or 2 copies" if dosages else "two alleles"
                remedy = "Correct it, or name it with --na if it means missing"
                raise InputError(f"{table.place(row, column)}: {cell[:40]!r} is not {expected}. {remedy}")
        return halves[codes, :2], halves[codes, 2]

    def _gl_strings(self, layout: LocusColumns, people: People) -> tuple[People, AlleleCells]:
        """Other columns of genotypes may stand beside the strings. One column of strings may have a row per locus."""
        table = self.table
        strings = {own[0]: table[own[0]] for own in layout.values() if self._is_gl(own)}
        numbers = list(range(table.n_rows))
        if len(layout) == 1 and len({hla.gene_of(cell or "") for cell in next(iter(strings.values()))} - {None}) > 1:
            numbers = factorised(people.names)[1].tolist()
            people = people.take(np.unique(numbers, return_index=True)[1].tolist())
        cells = gl_cells(strings, numbers, table.labels, table.place, self.note)
        if not (rest := {locus: own for locus, own in layout.items() if not self._is_gl(own)}):
            return people, cells
        plain, n = self._cells(rest, False), len(cells.loci)
        unphased = np.zeros((n + len(rest), table.n_rows), np.int32)
        for own, part in ((cells, unphased[:n]), (plain, unphased[n:])):
            part[:] = 0 if own.phase_sets is None else own.phase_sets
        both = AlleleCells(
            cells.loci + plain.loci,
            table.labels,
            np.concatenate([cells.codes, plain.codes]),
            lambda locus, row, side: cells.place(locus, row, side) if locus < n else plain.place(locus - n, row, side),
            unphased if unphased.any() else None,
            cells.alternatives,
        )
        ranks = {locus_key(locus): rank for rank, locus in enumerate(layout)}
        return people, both.take(sorted(range(len(both.loci)), key=lambda i: ranks.get(locus_key(both.loci[i]), 0)))


def _is_dosage(cell: str) -> bool:
    """Imputed ones count too, so that they are refused by name."""
    return cell in DOSAGES or (is_numeral(cell) and bool(re.fullmatch(r"[01]\.\d+|2\.0+", cell)))

"""STRUCTURE's format (its manual, version 2.3, section 2), and tables that likewise give a person two rows."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from emstep.data.genotypes.cells import AlleleCells, AlleleLabels
from emstep.data.genotypes.people import POPULATION_NAME, People
from emstep.data.genotypes.selection import LocusSelection
from emstep.data.names import column_names, count_of
from emstep.errors import InputError
from emstep.kernels import Array

INTEGER = re.compile(r"-?\d+")
NOT_A_LOCUS = re.compile(
    r"(?i)(.*[\W_])?(pop\w*|flag|sex|gender|age|status|pheno\w*|case|affect\w*|group|trait|site|region|loc(ation|data))"
    r"|fid|family|pat|mat|father|mother|species|breed|colony|cohort|year"
)
MOST_LEADING = 6  # columns before the genotypes: label, population, flag, location, phenotype and one more
SURE_PAIRS = 5  # fewer pairs of rows could begin with the same number by chance

Line = tuple[int, list[str]]
"""A line's number and its words."""


def looks_like_structure(rows: Sequence[Line]) -> bool:
    """Whole numbers, in pairs of rows with one label or under a row that names each two columns."""
    names, rows = _under_names(rows)
    body = [words for _, words in rows]
    if len(body) < 2 or len(body[0]) < 2 or len(set(map(len, body))) > 1:
        return False
    if not all(INTEGER.fullmatch(word) for words in body for word in words[min(2, len(words) - 1) : 100]):
        return False
    if names and len(names) > 1 and 1 <= len(body[0]) - 2 * len(names) <= MOST_LEADING:
        return True
    labels = [words[0] for words in body]
    sure = 2 * (SURE_PAIRS if INTEGER.fullmatch(labels[0]) else 2)
    return len(body) >= sure and are_paired(labels[: len(labels) // 2 * 2])


def are_paired(labels: Sequence[object]) -> bool:
    return list(labels[::2]) == list(labels[1::2]) and 2 * len(set(labels)) == len(labels)


def read_structure(
    rows: Iterable[Line], source: str, selection: LocusSelection, note: Callable[[str], None]
) -> tuple[People, AlleleCells]:
    labels, rows = AlleleLabels(), iter(rows)
    names, top = _under_names([row for _, row in zip(range(5), rows, strict=False)])
    lines, codes = list[int](), list[Array]()
    for part in (top, rows):
        for number, words in part:
            if codes and len(words) != len(codes[0]):
                raise InputError(
                    f"{source}, line {number}: {len(words)} columns, but line {lines[0]} has {len(codes[0])}"
                )
            lines.append(number)
            codes.append(labels.of(words))
    if not codes:
        raise InputError(f"{source} has no rows of genotypes")
    grid, width = np.array(codes), len(codes[0])

    def place(row: int, column: int) -> str:
        return f"{source}, line {lines[row]}, column {column + 1}"

    alone = np.flatnonzero(grid[: len(grid) // 2 * 2 : 2, 0] != grid[1::2, 0])
    if len(grid) > 1 and 2 * len(alone) < len(grid) // 2:
        if len(alone) or len(grid) % 2:
            row = 2 * alone[0] if len(alone) else -1
            raise InputError(f"{source}, line {lines[row]}: each individual needs two rows with the same label")
        people, cells = from_two_rows(grid, labels, names, place, source, selection, note)
    else:
        n_leading = width - 2 * len(names) if names else 2 - width % 2
        if not 1 <= n_leading < width:
            raise InputError(f"{source}: {width} columns are not a label and two alleles for each marker named")
        loci = names or selection.names_for((width - n_leading) // 2, source)
        pairs = grid[:, n_leading:].reshape(len(grid), -1, 2).transpose(1, 0, 2)
        cells = AlleleCells(loci, labels, pairs, lambda locus, row, side: place(row, n_leading + 2 * locus + side))
        people = _people(grid[:, :n_leading], labels, None)
        note(f"read one row for each of {len(grid):,} individuals, with {_leading(n_leading)}")
    # The manual's mark is -9, which leaves 0 to be an allele. PLINK and Stacks write 0 for both missing alleles.
    zero = cells.codes == labels.get("0", -1)
    cells.missing = set() if "-9" in labels else {"0"} if (zero[..., 0] == zero[..., 1]).all() else None
    return people, cells


def from_two_rows(
    grid: Array,
    labels: AlleleLabels,
    names: list[str] | None,
    place: Callable[[int, int], str],
    source: str,
    selection: LocusSelection,
    note: Callable[[str], None],
) -> tuple[People, AlleleCells]:
    """`grid` is rows x columns, with the label first. `names` are those of all the columns, or of the loci alone."""
    width, same = grid.shape[1], (grid[::2] == grid[1::2]).all(0)
    if names and len(names) < width:
        n_leading, headings = width - len(names), None
    elif names:
        described = [j == 0 or (same[j] and bool(NOT_A_LOCUS.fullmatch(name))) for j, name in enumerate(names)]
        n_leading, headings = max(j for j in range(width) if described[j] and same[: j + 1].all()) + 1, names
    else:  # what describes a person stands in both rows, as the alleles of inbred lines do too
        n_leading, headings = int(same.argmin()) if not same[: MOST_LEADING + 1].all() else min(2, width - 1), None
    if not 1 <= n_leading < width or len(names or ()) > width:
        raise InputError(f"{source}: {width} columns are not a label and an allele for each marker named")
    loci = names[n_leading - width :] if names else selection.names_for(width - n_leading, source)
    pairs = grid[:, n_leading:].reshape(-1, 2, len(loci)).transpose(2, 0, 1)
    note(f"read two rows for each of {len(grid) // 2:,} individuals, with {_leading(n_leading)}")
    cells = AlleleCells(loci, labels, pairs, lambda locus, person, side: place(2 * person + side, n_leading + locus))
    return _people(grid[::2, :n_leading], labels, headings), cells


def _under_names(rows: Sequence[Line]) -> tuple[list[str] | None, Sequence[Line]]:
    """The marker names, if any, and the rows after them and after the recessive alleles and the distances."""
    rows = [row for row in rows if not row[1][0].startswith("#")]
    if len(rows) < 2:
        return None, rows
    first, width = rows[0][1], len(rows[-1][1])
    if len(first) == width and INTEGER.fullmatch(first[-1]):
        return None, rows
    skipped = 1 + sum(len(words) == len(first) < width for _, words in rows[1:3])
    return column_names(first, len(first)), rows[skipped:]


def _people(grid: Array, labels: AlleleLabels, headings: list[str] | None) -> People:
    names, *others = np.array(labels.texts, object)[grid.T].tolist()
    columns = dict(zip(headings[1:] if headings else ["population"], others, strict=False))
    if not any(map(POPULATION_NAME.fullmatch, columns)) and others:
        columns["population"] = others[0]
    return People(names, columns)


def _leading(n_columns: int) -> str:
    others = f", {count_of(n_columns - 2, 'more column')}" * (n_columns > 2)
    return f"a label{', a population' * (n_columns > 1)}{others} and then the loci"

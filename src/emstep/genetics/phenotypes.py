"""Phenotypes in a table: a count per row, a person per row, or a column of counts per phenotype."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from emstep.data.cells import factorised, is_numeral, label_key, split_unit
from emstep.data.genotypes.columns import BOTH_ALLELES, NUMBERED
from emstep.data.genotypes.gl_strings import OPERATOR
from emstep.data.tables import Table
from emstep.data.tables.kinds import ID_NAME, ROW_NAMES
from emstep.diagnostics import Diagnostic, Reading
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics.systems import System, UnknownPhenotypes, blood_type

MOST_PEOPLE = 10**12
MOST_POPULATIONS = 10_000
JUDGED_COLUMNS = 50  # a wider table is one of genotypes, which its first columns show
COUNT_NAME = re.compile(
    r"(?i)n|num|people|persons|individuals|observed|obs|total|cases|(.*[\W_])?(counts?|freq|frequency)|"
    r"(n|no\.?|number|count)[\W_]+(of|obs).*|number"
)
NOT_SHARES = "give whole numbers of people, not shares, as the errors depend on them"
PHENOTYPE_NAME = re.compile(r"(?i).*(pheno|geno|blood|abo\b).*")

Chooser = Callable[[Iterable[str]], System]
"""Gives the system for these labels."""


class Tally(NamedTuple):
    system: System
    counts: dict[str | None, dict[str, int]]
    """By population, or under None for the whole table, then by phenotype."""
    notes: list[Diagnostic]


def tally_counts(counts: Iterable[tuple[Any, Any]], choose: Chooser) -> Tally:
    """From pairs of phenotype and count."""
    counts = [(str(label).strip(), count) for label, count in counts]
    if not counts:
        raise InputError("there are no counts")
    system = choose(label for label, _ in counts)
    totals: dict[str, int] = {}
    for label, count in counts:
        if (name := system.find(label)) is None:
            raise InputError(system.unknown(label))
        if complaint := _complaint(count):
            raise InputError(f"the count of {label} {complaint}")
        totals[name] = totals.get(name, 0) + int(count)
    return Tally(system, {None: totals}, [])


def tally_table(
    table: Table, choose: Chooser, column: str | None = None, counts: str | None = None, by: str | None = None
) -> Tally:
    """`counts` may be "none", for one person per row whatever the other columns are."""
    per_person = counts == "none" and counts not in table.names
    counts = None if per_person else counts
    column, counts, by = (name if name is None else table.find(name) for name in (column, counts, by))
    tops = _tops(table, [name for name in table.names if name not in (counts, by)])
    populations, of_row = ([None], np.zeros(table.n_rows, np.intp)) if by is None else _populations(table, by)
    if column is None and counts is None and not per_person and (wide := _phenotype_headers(table, tops, choose)):
        system, columns = wide
        used, layout = [*columns, by], "counts from the columns " + ", ".join(columns)
        cells = [np.full(table.n_rows, list(system.phenotypes).index(system.find(name) or "")) for name in columns]
        codes, of_row = np.concatenate(cells), np.tile(of_row, len(columns))
        weights = np.concatenate([_counts(table, name) for name in columns])
    else:
        guessed, column = column is None, column or _phenotype_column(table, tops, choose)
        system, codes = _phenotypes(table, column, choose)
        if guessed and table.has_header and system.find(column) is not None:
            raise InputError(
                f"{table.source}: {column!r} in the first row is a phenotype. Pass --no-header to count that row, or "
                f"--column {column} if it names the column"
            )
        if counts is None and not per_person:
            counts = _count_column(table, tops, column, of_row)
        weights = np.ones(table.n_rows) if counts is None else _counts(table, counts)
        used = [column, counts, by]
        layout = f"phenotypes from {column!r}, " + (f"counts from {counts!r}" if counts else "one person per row")
    notes = [f"{table.source}: {table.n_rows:,} rows; {layout}"]
    if unused := [name for name in table.names if name not in used]:
        notes[0] += f"; not used: {', '.join(unused[:10])}{' and more' * (len(unused) > 10)}"
    if untyped := weights[codes < 0].sum():
        notes.append(f"{table.source}: {untyped:,.0f} without a phenotype, who say nothing about the frequencies")
    names, totals = list(system.phenotypes), [dict[str, int]() for _ in populations]
    keys, inverse = np.unique((of_row * len(names) + codes)[codes >= 0], return_inverse=True)
    for key, total in zip(keys.tolist(), np.bincount(inverse, weights[codes >= 0]).tolist(), strict=True):
        totals[key // len(names)][names[key % len(names)]] = int(total)
    return Tally(system, dict(zip(populations, totals, strict=True)), [*table.notes, *map(Reading, notes)])


def shows_phenotypes(table: Table, by: Any) -> bool:
    """Whether the table has counts, blood groups, or one column of genotypes, which the codominant system reads."""
    if table.has_header and (any(map(COUNT_NAME.fullmatch, table.names)) or "O" in map(blood_type, table.names)):
        return True
    tops = _tops(table, [name for name in table.names[:JUDGED_COLUMNS] if name != by])

    def mostly(test: Callable[[str], Any]) -> list[str]:
        return [name for name, top in tops.items() if 2 * sum(bool(test(cell)) for cell in top[:50]) > len(top[:50])]

    if mostly(OPERATOR.search):
        return False
    groups = mostly(lambda cell: cell != "0" and blood_type(cell))
    genotypes = mostly(BOTH_ALLELES.fullmatch)
    if not table.has_header:
        return len(genotypes) < 2
    stems = Counter(match[1] for match in map(NUMBERED.fullmatch, table.names) if match)
    paired = any(stems[match[1]] > 1 for match in map(NUMBERED.fullmatch, groups + genotypes) if match)
    return len(genotypes) < 2 and not paired and bool(groups or genotypes)


def _complaint(count: Any) -> str | None:
    if not isinstance(count, Real):
        return f"is {count!r}, which is not a number"
    if count != count:
        return "is missing; write 0 if nobody has the phenotype"
    if count < 0:
        return f"is negative ({count})"
    if not count <= MOST_PEOPLE:
        return f"is over the limit of {MOST_PEOPLE:,}"
    return f"is {count}; {NOT_SHARES}" if count % 1 else None


def _counts(table: Table, name: str) -> Array:
    if _is_share(first := table.text(name)[:1]):
        raise InputError(f"{table.place(0, name)}: the count is {first[0]}; {NOT_SHARES}")
    values = table.numbers([name])[:, 0]
    for row in np.flatnonzero(~((values >= 0) & (values <= MOST_PEOPLE) & (values == np.floor(values))))[:1]:
        value = float(values[row])
        raise InputError(
            f"{table.place(row, name)}: the count {_complaint(int(value) if value.is_integer() else value)}"
        )
    return values


def _populations(table: Table, by: str) -> tuple[list[Any], Array]:
    labels, codes = factorised(table.text(by))
    if None in labels:
        raise InputError(f"{table.place(int((codes == labels.index(None)).argmax()), by)}: the population is missing")
    keys, merged = factorised(np.array(list(map(label_key, labels)), object))
    if len(keys) > MOST_POPULATIONS:
        raise InputError(f"column {by!r} has {len(keys):,} populations, over the limit of {MOST_POPULATIONS:,}")
    return [labels[first] for first in np.unique(merged, return_index=True)[1]], merged[codes]


def _known_share(labels: Sequence[str], choose: Chooser) -> float:
    try:
        system = choose(labels)
    except InputError:
        return 0.0
    return sum(system.find(label) is not None for label in labels) / max(len(labels), 1)


def _is_numeric(top: list[str]) -> bool:
    return 2 * sum(map(is_numeral, top)) > len(top)


def _is_share(top: Iterable[str | None]) -> bool:
    return any((unit := split_unit(cell or "")[1]) and unit.key == "%" for cell in top)


def _tops(table: Table, names: list[str]) -> dict[str, list[str]]:
    """The first cells of each column that could hold phenotypes or counts."""
    chosen = [name for name in names if not ID_NAME.fullmatch(name) and not ROW_NAMES.fullmatch(name)]
    chosen = chosen if chosen and table.n_rows > 1000 else names  # reading a million ids takes seconds
    tops = {name: [cell for cell in table.text(name)[:1000] if cell is not None] for name in chosen}
    counter = [str(row + 1) for row in range(min(table.n_rows, 1000))]
    if tops.get(table.names[0]) == counter and table.n_rows > 2:
        del tops[table.names[0]]
    return tops


def _phenotype_headers(table: Table, tops: dict[str, list[str]], choose: Chooser) -> tuple[System, list[str]] | None:
    numeric = [name for name, top in tops.items() if _is_numeric(top) and not ID_NAME.fullmatch(name)]
    labels = [name for name in numeric if not COUNT_NAME.fullmatch(name)]
    if not table.has_header or len(labels) < 2 or _known_share(labels, choose) <= 0.5:
        return None
    system = choose(labels)
    if unknown := [name for name in labels if system.find(name) is None]:
        raise InputError(f"{table.source}, header: {system.unknown(unknown[0])}")
    return system, [
        name
        for name in table.names
        if system.find(name) and (name in numeric or (name == table.names[0] and name not in tops))
    ]


def _phenotype_column(table: Table, tops: dict[str, list[str]], choose: Chooser) -> str:
    names, words = list(tops), [name for name, top in tops.items() if not _is_numeric(top)]
    shares = {name: _known_share(list(dict.fromkeys(top)), choose) for name, top in tops.items()}
    likely = [name for name in words or names if shares[name] >= 0.5] or [name for name in names if shares[name] == 1]
    for choices in (likely, [name for name in likely or words if PHENOTYPE_NAME.fullmatch(name)], words, names):
        if len(choices) == 1:
            return choices[0]
    listed = ", ".join((likely or table.names)[:10])
    raise UnknownPhenotypes(f"{table.source}: which of {listed} holds the phenotypes? Name it with --column")


def _phenotypes(table: Table, column: str, choose: Chooser) -> tuple[System, Array]:
    """The system, and each row's phenotype as a number, -1 if it is missing."""
    labels, codes = factorised(table.text(column))
    if labels == [None]:
        raise InputError(f"{table.source}: column {column!r} is empty")
    system = choose(label for label in labels if label is not None)
    numbers: Mapping[str | None, int] = {name: number for number, name in enumerate(system.phenotypes)}
    found = [-1 if label is None else numbers.get(system.find(label)) for label in labels]
    if None in found:
        row = int((codes == found.index(None)).argmax())
        raise InputError(f"{table.place(row, column)}: {system.unknown(labels[found.index(None)])}")
    return system, np.array(found)[codes]


def _count_column(table: Table, tops: dict[str, list[str]], column: str, populations: Array) -> str | None:
    """A column named as counts are, or the one numeric column of a table that lists each phenotype once."""
    names = [name for name in tops if name != column]
    numeric = [name for name in names if _is_numeric(tops[name]) and not ID_NAME.fullmatch(name)]
    numeric = numeric or [name for name in names if _is_share(tops[name])]  # to be refused, not taken for one person
    choices = [name for name in names if COUNT_NAME.fullmatch(name)]
    if not choices and not numeric:
        return None

    def joined(keys: Array, name: str) -> tuple[Array, int]:
        labels, codes = factorised(table.text(name))
        return np.unique(keys * len(labels) + codes, return_inverse=True)[1], len(labels)

    keys, _ = joined(populations, column)
    choices = choices or (numeric if keys.max() + 1 == table.n_rows else [])
    if len(choices) == 1:
        return choices[0]
    for name in names if not choices else ():  # each phenotype once per population, perhaps
        finer, n_labels = joined(keys, name)
        if 2 * n_labels <= table.n_rows == finer.max() + 1 and numeric != [name]:
            choices = numeric
    if choices:
        raise InputError(
            f"{table.source}: does {' or '.join(choices[:5])} hold the counts? Name it with --counts, or pass "
            "--counts none for one person per row"
        )
    return None

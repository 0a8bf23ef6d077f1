"""Phenotypes in a table: a count per row, a person per row, or a column of counts per phenotype."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics.systems import System
from emstep.io.cells import is_numeral, label_key
from emstep.io.labelled import Labelled, factorised
from emstep.io.table_kinds import ID_NAME, ROW_NAMES

MOST_PEOPLE = 10**12
MOST_POPULATIONS = 10_000
COUNT_NAME = re.compile(
    r"(?i)n|num|people|persons|individuals|observed|obs|total|cases|(.*[\W_])?(counts?|freq|frequency)|"
    r"(n|no\.?|number|count)[\W_]+(of|obs).*|number"
)
PHENOTYPE_NAME = re.compile(r"(?i).*(pheno|geno|blood|abo\b).*")

Chooser = Callable[[Iterable[str]], System]
"""Gives the system for these labels."""


class Tally(NamedTuple):
    system: System
    counts: dict[str | None, dict[str, int]]
    """By population, or under None for the whole table, then by phenotype."""
    notes: list[str]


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
    table: Labelled, choose: Chooser, column: str | None = None, counts: str | None = None, by: str | None = None
) -> Tally:
    """`counts` may be "none", for one person per row whatever the other columns are."""
    per_person = counts == "none" and counts not in table.names
    counts = None if per_person else counts
    column, counts, by = (name if name is None else table.find(name) for name in (column, counts, by))
    free = [name for name in table.names if name not in (counts, by)]
    populations, of_row = ([None], np.zeros(table.n_rows, np.intp)) if by is None else _populations(table, by)
    if column is None and counts is None and not per_person and (wide := _phenotype_headers(table, free, choose)):
        system, columns = wide
        used, layout = [*columns, by], "counts from the columns " + ", ".join(columns)
        cells = [np.full(table.n_rows, list(system.phenotypes).index(system.find(name) or "")) for name in columns]
        codes, of_row = np.concatenate(cells), np.tile(of_row, len(columns))
        weights = np.concatenate([_counts(table, name) for name in columns])
    else:
        column = column or _phenotype_column(table, free, choose)
        system, codes = _phenotypes(table, column, choose)
        if counts is None and not per_person:
            counts = _count_column(table, [name for name in free if name != column], codes, of_row)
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
    return Tally(system, dict(zip(populations, totals, strict=True)), notes)


def _complaint(count: Any) -> str | None:
    if not isinstance(count, Real):
        return f"is {count!r}, which is not a number"
    if count != count:
        return "is missing; write 0 if nobody has the phenotype"
    if count < 0:
        return f"is negative ({count})"
    if not count <= MOST_PEOPLE:
        return f"is over the limit of {MOST_PEOPLE:,}"
    return f"is {count}; give whole numbers of people, not shares, as the errors depend on them" if count % 1 else None


def _counts(table: Labelled, name: str) -> Array:
    values = table.numbers([name])[:, 0]
    for row in np.flatnonzero(~((values >= 0) & (values <= MOST_PEOPLE) & (values == np.floor(values))))[:1]:
        value = float(values[row])
        raise InputError(
            f"{table.place(row, name)}: the count {_complaint(int(value) if value.is_integer() else value)}"
        )
    return values


def _populations(table: Labelled, by: str) -> tuple[list[Any], Array]:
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


def _is_numeric(table: Labelled, name: str) -> bool:
    cells = [cell for cell in table.text(name)[:100] if cell is not None]
    return 2 * sum(map(is_numeral, cells)) > len(cells)


def _phenotype_headers(table: Labelled, names: list[str], choose: Chooser) -> tuple[System, list[str]] | None:
    numeric = [name for name in names if not _is_id(name) and _is_numeric(table, name)] if table.has_header else []
    labels = [name for name in numeric if not COUNT_NAME.fullmatch(name)]
    if len(labels) < 2 or _known_share(labels, choose) <= 0.5:
        return None
    system = choose(labels)
    if unknown := [name for name in labels if system.find(name) is None]:
        raise InputError(f"{table.source}, header: {system.unknown(unknown[0])}")
    return system, [name for name in numeric if system.find(name) is not None]


def _labels(table: Labelled, name: str) -> list[str]:
    return [label for label in dict.fromkeys(table.text(name)[:1000]) if label is not None]


def _is_id(name: str) -> bool:
    return bool(ID_NAME.fullmatch(name) or ROW_NAMES.fullmatch(name) or name == "V1")


def _phenotype_column(table: Labelled, names: list[str], choose: Chooser) -> str:
    if not names:
        raise InputError(f"{table.source} has no column left for the phenotypes")
    if len(names) == 1:
        return names[0]
    words = [name for name in names if not _is_numeric(table, name)]
    shares = {name: _known_share(_labels(table, name), choose) for name in names}
    likely = [name for name in words or names if shares[name] >= 0.5] or [name for name in names if shares[name] == 1]
    for choices in (likely, [name for name in likely or words if PHENOTYPE_NAME.fullmatch(name)], words):
        if len(choices) == 1:
            return choices[0]
    listed = ", ".join((likely or names)[:10])
    raise InputError(f"{table.source}: which of {listed} holds the phenotypes? Name it with --column")


def _phenotypes(table: Labelled, column: str, choose: Chooser) -> tuple[System, Array]:
    """The system, and each row's phenotype as a number, -1 if it is missing."""
    labels, codes = factorised(table.text(column))
    if labels == [None]:
        raise InputError(f"{table.source}: column {column!r} is empty")
    system = choose(label for label in labels if label is not None)
    if table.has_header and system.find(column) is not None and len(table.names) == 1:
        raise InputError(f"{table.source}: the first row, {column!r}, is a phenotype; pass --no-header to count it")
    numbers: Mapping[str | None, int] = {name: number for number, name in enumerate(system.phenotypes)}
    found = [-1 if label is None else numbers.get(system.find(label)) for label in labels]
    if None in found:
        row = int((codes == found.index(None)).argmax())
        raise InputError(f"{table.place(row, column)}: {system.unknown(labels[found.index(None)])}")
    return system, np.array(found)[codes]


def _count_column(table: Labelled, names: list[str], phenotypes: Array, populations: Array) -> str | None:
    """A column named as counts are, or the one numeric column of a table that lists each phenotype once."""
    named = [name for name in names if COUNT_NAME.fullmatch(name)]
    numeric = [name for name in names if not _is_id(name) and _is_numeric(table, name)]
    keys = populations * (phenotypes.max() + 2) + phenotypes
    once = len(np.unique(keys)) == len(keys)
    choices = named or (numeric if once else [])
    counter = (
        len(choices) == 1 and not once and table.text(choices[0]).tolist() == [str(i + 1) for i in range(len(keys))]
    )
    if len(choices) == 1 and not counter:
        return choices[0]
    for name in names if numeric and not choices else ():  # each phenotype once per population, perhaps
        labels, codes = factorised(table.text(name))
        if name not in numeric and 2 * len(labels) <= len(keys) == len(np.unique(keys * len(labels) + codes)):
            choices = numeric
    if choices and not counter:
        raise InputError(
            f"{table.source}: does {' or '.join(choices[:5])} hold the counts? Name it with --counts, or pass "
            "--counts none for one person per row"
        )
    return None

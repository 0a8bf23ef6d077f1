"""Which family models which column of a table, by the user's word or by what the column holds."""

from collections.abc import Sequence
from inspect import signature
from typing import Any, NamedTuple

from emstep.data.tables import Table, choose_columns
from emstep.data.variables import Variables, adapt
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Bernoulli, Binomial, Categorical, Family, Gaussian, Product
from emstep.families.catalogue import family_named

MIXED = "mixed"
FEW_VALUES = 7  # a column of whole numbers with no more is a rating or a coded group
ROWS_PER_VALUE = 5  # with fewer, a column's few values are more likely a short measurement than labels

Families = str | Family | Sequence[str] | None


class Chosen(NamedTuple):
    family: Family
    variables: Variables
    left_out: dict[str, str]
    """Why each column that nobody named is not used."""


def choose_family(
    table: Table,
    columns: Sequence[str] | None = None,
    *,
    family: Families = (),
    covariance: str | None = None,
    trials: int | str | None = None,
    exclude: Sequence[str] = (),
) -> Chosen:
    """The family for the `columns` of a table, or for all that suit it, and how it reads them.

    `family` is a `Family`, or one or more of: a name, for all columns not otherwise spoken for; "mixed", to judge each
    column by what it holds; NAME:COLUMN,COLUMN. `trials` is a number or a column. `exclude` names columns that have
    another job, such as weights.
    """
    if isinstance(family, Family):
        return _given_family(table, columns, family, covariance, trials, exclude)
    trials = _trials(table, trials)
    exclude = [*exclude, trials] if isinstance(trials, str) else list(exclude)
    assigned, general = _assignments(table, _entries(family), exclude)
    if not family:
        general = Binomial.name if trials is not None else Gaussian.name if covariance else None
    left_out: dict[str, str] = {}
    if general or columns or not assigned:
        kinds = (
            {table.role(name) for name in table.names if name not in map(table.find, exclude)} if not general else set()
        )
        text = general in (MIXED, Categorical.name, Bernoulli.name) or (not general and "measurement" not in kinds)
        names, left_out = choose_columns(table, columns, exclude, text)
        if columns is None and text:
            free = [name for name in names if name not in assigned and _is_free_text(table, name, general)]
            is_frequency_table = exclude and len(free) == len(names)  # each label once, beside its weight
            left_out |= dict.fromkeys(() if is_frequency_table else free, "text")
        rest = [name for name in names if name not in assigned and name not in left_out]
        if general is None or general == MIXED:
            few = table.few_values([name for name in rest if table.holds_numbers(name)], FEW_VALUES)
            assigned |= {name: _suited_family(table, name, few.get(name)) for name in rest}
        else:
            assigned |= dict.fromkeys(rest, family_named(general))
    else:
        left_out = {name: "not named" for name in table.names if name not in {*assigned, *map(table.find, exclude)}}
    if not assigned:
        raise InputError(f"{table.source} has no column that suits the model; name columns with --columns")
    built, names = _build(assigned, covariance, trials)
    return Chosen(*adapt(built, table, names), {name: why for name, why in left_out.items() if name not in assigned})


def family_names(family: Families) -> list[str]:
    """The names that `family` asks for, as the families spell them."""
    if isinstance(family, Family):
        return [part.name for part, _, _ in family.parts()]
    names = [entry.partition(":")[0].strip() for entry in _entries(family)]
    return [MIXED if name.lower() == MIXED else family_named(name).name for name in names]


def _entries(family: str | Sequence[str] | None) -> Sequence[str]:
    entries = [family] if isinstance(family, str) else family or ()
    if not isinstance(entries, Sequence) or not all(isinstance(entry, str) for entry in entries):
        raise InputError(f"family must be a name, a list of NAME:COLUMNS, or a family such as Poisson(): {family!r}")
    return entries


def _given_family(
    table: Table, columns: Sequence[str] | None, family: Family, covariance: Any, trials: Any, exclude: Sequence[str]
) -> Chosen:
    if covariance is not None or trials is not None:
        raise InputError(f"give covariance and trials to the family's own constructor, not beside {family!r}")
    named = [column for _, own, _ in family.parts() for column in own]
    if columns is None and named and all(isinstance(column, str) for column in named):
        columns = list(dict.fromkeys(map(str, named)))
    text = bool({Categorical.name, Bernoulli.name}.intersection(family_names(family)))
    names, left_out = choose_columns(table, columns, exclude, text)
    return Chosen(*adapt(family, table, names), left_out)


def _trials(table: Table, given: int | str | None) -> int | str | None:
    if not isinstance(given, str):
        return given
    return int(given) if given.isdecimal() and given not in table.names else table.find(given)


def _assignments(
    table: Table, families: Sequence[str], exclude: Sequence[str]
) -> tuple[dict[str, type[Family]], str | None]:
    assigned: dict[str, type[Family]] = {}
    general = None
    for entry in families:
        name, colon, listed = entry.partition(":")
        if colon:
            columns = [column.strip() for column in listed.split(",") if column.strip()]
            assigned |= dict.fromkeys(choose_columns(table, columns, [*exclude, *assigned])[0], family_named(name))
        elif general:
            raise InputError(f"--family {general} and --family {name} both claim every column; write {name}:COL,COL")
        else:
            [general] = family_names(name)
    return assigned, general


def _is_free_text(table: Table, name: str, general: str | None) -> bool:
    if table.holds_numbers(name):
        return False
    return table.is_free_text(name) or (table.count_labels(name) == table.n_rows > 2 and general != Bernoulli.name)


def _suited_family(table: Table, name: str, distinct: Array | None) -> type[Family]:
    """`distinct` has the column's values, if they are few."""
    if not table.holds_numbers(name):
        return Categorical if table.role(name) != "measurement" else Gaussian  # whose reading reports the stray word
    if distinct is None or (distinct != distinct.round()).any() or len(distinct) < 2:
        return Gaussian
    if distinct.tolist() == [0, 1]:
        return Bernoulli
    return Categorical if table.n_rows >= ROWS_PER_VALUE * len(distinct) else Gaussian


def _build(
    assigned: dict[str, type[Family]], covariance: str | None, trials: int | str | None
) -> tuple[Family, list[str]]:
    groups: dict[type[Family], list[str]] = {}
    for name, kind in assigned.items():
        groups.setdefault(kind, []).append(name)
    if (trials is None) == any(kind.needs_trials for kind in groups):
        raise InputError("--trials, a number or a column, goes with --family binomial; each needs the other")
    with_form = [kind for kind in groups if "covariance" in signature(kind).parameters]
    if covariance and not with_form:
        raise InputError("--covariance applies only to the gaussian and t families")
    parts: list[tuple[Family, list[str]]] = []
    for kind, names in groups.items():
        options: dict[str, Any] = {"covariance": covariance} if covariance and kind in with_form else {}
        if kind.needs_trials and isinstance(trials, str):
            names = [*names, trials]
        elif kind.needs_trials:
            options["trials"] = trials
        parts.append((kind(**options), names))
    return parts[0] if len(parts) == 1 else (Product(parts), [name for _, names in parts for name in names])

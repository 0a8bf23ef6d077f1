"""Which family models which column of a table, by the user's word or by what the column holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from emstep.data.tables import Table, choose_columns
from emstep.data.variables import Variables, adapt
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Bernoulli, Binomial, Categorical, Family, Gaussian, Product
from emstep.families.catalogue import family_named
from emstep.families.floors import FEW_VALUES

MIXED = "mixed"
ROWS_PER_VALUE = 5


@dataclass(frozen=True)
class FamilyChoice:
    families: tuple[str, ...] = ()
    """Each is a family's name, for all columns not otherwise spoken for, or NAME:COLUMN,COLUMN."""
    covariance: str | None = None
    trials: str | None = None
    """A number, or the name of a column."""


class Chosen(NamedTuple):
    family: Family
    variables: Variables
    left_out: dict[str, str]
    """Why each column that nobody named is not used."""


def choose_family(
    table: Table, wanted: Sequence[str] | None, choice: FamilyChoice, exclude: Sequence[str] = ()
) -> Chosen:
    """`exclude` names columns that have another job, such as weights."""
    trials = _trials(table, choice.trials)
    exclude = [*exclude, trials] if isinstance(trials, str) else list(exclude)
    assigned, general = _assignments(table, choice.families, exclude)
    if not choice.families:
        general = Binomial.name if trials is not None else Gaussian.name if choice.covariance else None
    left_out: dict[str, str] = {}
    if general or wanted or not assigned:
        kinds = (
            {table.kind(name) for name in table.names if name not in map(table.find, exclude)} if not general else set()
        )
        text = general in (MIXED, Categorical.name, Bernoulli.name) or (not general and "number" not in kinds)
        names, left_out = choose_columns(table, wanted, exclude, text)
        if wanted is None and text:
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
    family, columns = _build(assigned, choice.covariance, trials)
    return Chosen(*adapt(family, table, columns), {name: why for name, why in left_out.items() if name not in assigned})


def _trials(table: Table, given: str | None) -> int | str | None:
    if given is None:
        return None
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
            general = MIXED if name.lower() == MIXED else family_named(name).name
    return assigned, general


def _is_free_text(table: Table, name: str, general: str | None) -> bool:
    if table.holds_numbers(name):
        return False
    n_levels = table.count_labels(name)
    return n_levels > max(20, table.n_rows // 2) or (n_levels == table.n_rows > 2 and general != Bernoulli.name)


def _suited_family(table: Table, name: str, distinct: Array | None) -> type[Family]:
    """`distinct` has the column's values, if they are few."""
    if not table.holds_numbers(name):
        return Categorical if table.kind(name) != "number" else Gaussian  # whose reading reports the stray word
    if distinct is None or (distinct != distinct.round()).any() or len(distinct) < 2:
        return Gaussian
    return (
        Bernoulli
        if distinct.tolist() == [0, 1]
        else Categorical
        if table.n_rows >= ROWS_PER_VALUE * len(distinct)
        else Gaussian
    )


def _build(
    assigned: dict[str, type[Family]], covariance: str | None, trials: int | str | None
) -> tuple[Family, list[str]]:
    groups: dict[type[Family], list[str]] = {}
    for name, kind in assigned.items():
        groups.setdefault(kind, []).append(name)
    if (trials is None) == (Binomial in groups):
        raise InputError("--trials, a number or a column, goes with --family binomial; each needs the other")
    if covariance and not any(issubclass(kind, Gaussian) for kind in groups):
        raise InputError("--covariance applies only to the gaussian and t families")
    parts: list[tuple[Family, list[str]]] = []
    for kind, names in groups.items():
        if issubclass(kind, Gaussian):
            parts.append((kind(covariance or "full"), names))
        elif kind is Binomial:
            parts.append((Binomial(), [*names, trials]) if isinstance(trials, str) else (Binomial(trials), names))
        else:
            parts.append((kind(), names))
    return parts[0] if len(parts) == 1 else (Product(parts), [name for _, names in parts for name in names])

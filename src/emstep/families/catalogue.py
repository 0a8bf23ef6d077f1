"""Families by name, and as the plain data that a model file holds."""

from typing import Any

from emstep.errors import InputError
from emstep.families import (
    Bernoulli,
    Binomial,
    Categorical,
    Family,
    Gaussian,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Product,
    StudentT,
)

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for kind in (Gaussian, StudentT, Bernoulli, Binomial, Categorical, Multinomial, Poisson, NegativeBinomial)
}
ALIASES = {"normal": "gaussian", "student": "t", "student-t": "t", "negbin": "negative-binomial"}


def family_named(name: str) -> type[Family]:
    key = str(name).strip().lower().replace("_", "-").replace(" ", "-")
    if ALIASES.get(key, key) not in FAMILIES:
        raise InputError(f"unknown family {name!r}: use {', '.join(FAMILIES)}")
    return FAMILIES[ALIASES.get(key, key)]


def parts_of(family: Family) -> list[tuple[Family, list[int]]]:
    """Each plain family and the positions of its columns."""
    return family.options()["parts"] if isinstance(family, Product) else [(family, list(range(family.n_columns)))]


def parts_with(family: Family, params: Any) -> list[tuple[Family, list[int], Any]]:
    """And each one's parameters."""
    by_part = params if isinstance(family, Product) else [params]
    return [(part, columns, own) for (part, columns), own in zip(parts_of(family), by_part, strict=True)]


def family_fields(family: Family) -> dict[str, Any]:
    if isinstance(family, Product):
        return {"name": family.name, "parts": [family_fields(part) | {"columns": c} for part, c in parts_of(family)]}
    return {"name": family.name, **family.options()}


def family_from(fields: dict[str, Any], n_columns: int) -> Family:
    """The inverse of `family_fields`. The family can score and sample; to fit again it must be bound to data."""
    family: Family
    if fields["name"] == Product.name:
        family = Product((family_from(part, len(part["columns"])), part["columns"]) for part in fields["parts"])
        family.check_coverage(n_columns)
    else:
        options = {name: value for name, value in fields.items() if name not in ("name", "columns")}
        family = family_named(fields["name"])(**options)
    family.n_columns = n_columns
    return family

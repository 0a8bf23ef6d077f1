"""The names of the parameters that a user gives or holds."""

from collections.abc import Iterable

from emstep.families.family import Family
from emstep.families.product import Product


def name_set(names: str | Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def set_apart(family: Family, taken: Iterable[str], n_columns: int) -> Family:
    """The family, as a product of one part if the model has a parameter of the same name as one of its own."""
    return family if set(taken).isdisjoint(family.parameter_names) else Product([(family, range(n_columns))])

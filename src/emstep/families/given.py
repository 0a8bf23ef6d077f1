"""Starting values and held parameters, by name, for a model made of a family and probabilities of its own."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families.family import Family
from emstep.families.parameters import read_probabilities
from emstep.families.product import Product


def name_set(names: str | Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def set_apart(family: Family, taken: Iterable[str], n_columns: int) -> Family:
    """The family, as a product of one part if the model has a parameter of the same name as one of its own."""
    return family if set(taken).isdisjoint(family.parameter_names) else Product([(family, range(n_columns))])


def read_given(
    family: Family, k: int, own: Mapping[str, tuple[int, ...]], start: Mapping[str, Any], fixed: frozenset[str]
) -> dict[str, Array]:
    """`start` checked and in working shapes. `own` has the shapes of the model's probabilities.

    The first of those, if held without a value, is held equal.
    """
    names = (*own, *family.parameter_names)
    if unknown := sorted((start.keys() | fixed) - set(names)):
        raise InputError(f"this model has no parameter {unknown[0]!r}; it has {', '.join(names)}")
    given = {names[0]: np.full(k, 1 / k)} if names[0] in fixed else {}
    for name, value in start.items():
        given[name] = read_probabilities(name, value, own[name]) if name in own else family.read(name, value, k)
    if unset := sorted(fixed - given.keys()):
        raise InputError(f"{unset[0]} cannot be held fixed without a starting value")
    return given

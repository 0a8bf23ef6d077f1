"""A family's columns one at a time, under the names that a report gives them."""

from typing import Any

from emstep.data.variables import Variables
from emstep.engine.values import Array
from emstep.families import Family
from emstep.families.columns import Marginal, most_telling

Trait = Marginal
__all__ = ["Trait", "most_telling", "traits_of"]


def traits_of(family: Family, params: Any, variables: Variables, values: Array | None = None) -> list[Marginal]:
    """A column of two words is named with the one whose probability is shown."""
    words = {name: labels[-1] for name, labels in variables.labels.items()}
    marginals = family.marginals(params, variables.columns, values)
    return [own._replace(name=f"{own.name}: {words[own.name]}") if own.name in words else own for own in marginals]

"""Families by name, and as the plain data that a model file holds."""

import json
import pkgutil
from functools import cache
from inspect import isabstract, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emstep.errors import InputError, UnknownFamily

if TYPE_CHECKING:
    from emstep.families.family import Family

ALIASES = {"normal": "gaussian", "student": "t", "student-t": "t", "negbin": "negative-binomial"}
_registered: dict[str, type["Family"]] = {}


def register(kind: type["Family"]) -> None:
    """Called for every subclass of `Family`. A user's class may be defined again, as in a notebook."""
    if not _is_built_in(kind):
        _discover()
        if (taken := _registered.get(ALIASES.get(kind.name, kind.name))) and _is_built_in(taken):
            raise TypeError(f"the family name {kind.name!r} is taken: give {kind.__name__} another `name`")
    _registered[kind.name] = kind


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("emstep.")


@cache
def _discover() -> None:
    """Import every file in this folder. It waits until a name is not found, so that start-up pays for none."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        pkgutil.resolve_name(f"{__package__}.{module.name}")


def registered() -> dict[str, type["Family"]]:
    """Every family that a name alone can ask for: emstep's own, and those that the program has defined.

    >>> registered()["poisson"].__name__
    'Poisson'
    """
    _discover()
    return {name: kind for name, kind in sorted(_registered.items()) if _stands_alone(kind)}


def _stands_alone(kind: type) -> bool:
    return not isabstract(kind) and all(own.default is not own.empty for own in signature(kind).parameters.values())


def family_named(name: str) -> type["Family"]:
    """The class that a user means by `name`, whatever its case, and with spaces or underscores for hyphens."""
    key = str(name).strip().lower().replace("_", "-").replace(" ", "-")
    kind = _find(name) or _find(ALIASES.get(key, key))
    if kind is None or not _stands_alone(kind):
        raise InputError(f"unknown family {name!r}: use {', '.join(registered())}")
    return kind


def _find(name: str) -> type["Family"] | None:
    if name not in _registered:
        _discover()
    return _registered.get(name)


def family_fields(family: "Family") -> dict[str, Any]:
    """What `family_from` needs. A family that could not be read back is refused."""
    kind, known = type(family), _registered.get(family.name)
    if _is_built_in(kind):
        return {"name": family.name, **family.fields()}
    refusal = f"a model of the family {kind.__name__} cannot be saved"
    if known is None or (known.__module__, known.__qualname__) != (kind.__module__, kind.__qualname__):
        raise InputError(f"{refusal}: the name {family.name!r} does not stand for that class; give it its own `name`")
    try:
        fields = json.loads(json.dumps(family.fields(), allow_nan=False))
        if taken := fields.keys() & {"name", "columns"}:
            raise ValueError(f"model files have another use for {taken.pop()!r}")
        kind.from_fields(fields)
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{refusal}: options() must give its constructor's arguments as JSON ({error})") from error
    return {"name": family.name, **fields}


def family_from(fields: dict[str, Any], n_columns: int) -> "Family":
    """The inverse of `family_fields`. The family can score and sample; to fit again it must be bound to data."""
    if (kind := _find(fields["name"])) is None:
        raise UnknownFamily(f"its family {fields['name']!r} is not defined: import the module that defines it first")
    options = {name: value for name, value in fields.items() if name not in ("name", "columns")}
    return kind.from_fields(options).with_columns(n_columns)

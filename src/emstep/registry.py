"""How a job's folder declares what it offers, without importing any of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Job:
    """Each value is a "module.name" inside `package`, imported on first use.

    scikit-learn alone takes a second to import, and the command line never needs it.
    """

    package: str
    names: Mapping[str, str] = field(default_factory=dict)
    """Public in `emstep` and in the package."""
    own_names: Mapping[str, str] = field(default_factory=dict)
    """Public in the package only."""
    commands: Mapping[str, str] = field(default_factory=dict)
    loaders: Mapping[str, str] = field(default_factory=dict)
    """By kind of model file: a function from the file's fields to what `emstep.load` returns."""
    predictors: Mapping[str, str] = field(default_factory=dict)
    """By kind of model file: a function from the file's fields to a function `(data, **options) -> Result`."""

    def fetch(self, place: str) -> Any:
        module, name = place.rsplit(".", 1)
        return getattr(import_module(f"{self.package}.{module}"), name)

    def attribute(self, name: str) -> Any:
        """The package's `__getattr__`."""
        if (place := self.names.get(name) or self.own_names.get(name)) is None:
            raise AttributeError(f"module {self.package!r} has no attribute {name!r}")
        return self.fetch(place)

"""What a result's reader should know, as typed values."""

import re
from collections.abc import Iterable
from typing import ClassVar


class Diagnostic(str):
    """A sentence for people, whose class tells programs what it is about. Test the class, never the wording.

    >>> class Extrapolated(Doubt): ...
    >>> Extrapolated("Some rows lie outside the fitted range.").kind
    'extrapolated'
    """

    serious: ClassVar[bool] = False
    """Whether the answer should not be relied on without reading this."""

    @property
    def kind(self) -> str:
        """The class's name as JSON and model files have it, so a class that was released keeps its name."""
        return _kind(type(self))


class Doubt(Diagnostic):
    """A reason to distrust the answer."""

    serious = True


class Reading(Diagnostic):
    """Something that was skipped, left out or assumed while the input was read."""


class Degenerate(Doubt):
    """A component is empty or has collapsed."""


class NotIdentified(Doubt):
    """Other parameters fit such data equally well."""


class NoErrors(Diagnostic):
    """Some or all standard errors do not exist."""


def restored(kind: str, text: str) -> Diagnostic:
    """A diagnostic from a file. Its class must have been imported; a kind that is unknown here stays a plain one."""
    return next((own for own in _family_tree(Diagnostic) if _kind(own) == kind), Diagnostic)(text)


def _family_tree(root: type[Diagnostic]) -> Iterable[type[Diagnostic]]:
    yield root
    for child in root.__subclasses__():
        yield from _family_tree(child)


def _kind(own: type[Diagnostic]) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", own.__name__).lower()

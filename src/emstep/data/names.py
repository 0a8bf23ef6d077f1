"""Names of columns, marks and loci: made distinct, matched as people type them, and listed in messages."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from emstep.data.cells import label_key, plain_text, shorten
from emstep.errors import InputError


class Names:
    """`owner` begins a message, as in "data.csv has no column 'x'"."""

    def __init__(
        self, names: Sequence[str], owner: str, noun: str = "column", key: Callable[[str], str] = label_key
    ) -> None:
        self.names, self.owner, self.noun, self.key = names, owner, noun, key
        self._exact = {name: position for position, name in reversed(list(enumerate(names)))}

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(self.key(name), []).append(name)
        return groups

    def find(self, name: str) -> str:
        """This name, or else the one that differs only in case or spaces."""
        matches = [name] if name in self._exact else self._loose.get(self.key(name), [])
        if len(matches) > 1:
            raise InputError(f"{self.owner}: the {self.noun} {name!r} could be any of {listing(matches)}")
        if not matches:
            raise InputError(f"{self.owner} has no {self.noun} {name!r}; it has {listing(self.names, 30)}")
        return matches[0]

    def position(self, name: str) -> int:
        return self._exact[self.find(name)]


def column_names(header: Sequence[str] | None, width: int) -> list[str]:
    """Distinct names: V3 for a third column that has none, and x.1 for a second x."""
    given = [" ".join(plain_text(cell).splitlines()) for cell in header or [""] * width]
    reserved, used, suffixes, names = set(given), set(), Counter[str](), []
    for j, original in enumerate(given, 1):
        name = stem = original or f"V{j}"
        while name in used or (name != original and name in reserved):
            suffixes[stem] += 1
            name = f"{stem}.{suffixes[stem]}"
        used.add(name)
        names.append(name)
    return names


def listing(names: Sequence[str], most: int = 10) -> str:
    shown = ", ".join(repr(shorten(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def count_of(number: float, noun: str, plural: str | None = None) -> str:
    """Such as "1 row" or "1,200 rows". A sum of weights may have a fraction."""
    return f"{round(number, 2):,.15g} {noun if number == 1 else plural or noun + 's'}"

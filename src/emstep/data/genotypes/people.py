"""Who was typed, and which population each belongs to."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from emstep.data.cells import label_key
from emstep.data.names import Names, listing
from emstep.data.tables import open_table
from emstep.errors import InputError
from emstep.kernels import Array

POPULATION_NAME = re.compile(r"(?i)pop(ulat(ion)?)?s?([\W_]?(id|name|code))?")


@dataclass(frozen=True)
class People:
    names: list[str]
    columns: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """What else the file says of each person, such as "population" or PLINK's "FID"."""
    founders: Array | None = None
    """In a pedigree file, whether each person has no parent named."""

    def __len__(self) -> int:
        return len(self.names)

    def take(self, chosen: Sequence[int]) -> Self:
        columns = {name: [cells[i] for i in chosen] for name, cells in self.columns.items()}
        founders = None if self.founders is None else self.founders[list(chosen)]
        return type(self)([self.names[i] for i in chosen], columns, founders)

    def populations(self, by: Any = None) -> list[str | None] | None:
        """Each person's population, None for those who have none.

        `by` is one of `columns`, a dict by person, or a table of people and their populations. Without it they are the
        file's own populations, if it has any.
        """
        if by is None:
            return next((list(self.columns[name]) for name in self.columns if POPULATION_NAME.fullmatch(name)), None)
        if isinstance(by, str) and label_key(by) in map(label_key, self.columns):
            return list(self.columns[Names(list(self.columns), "the file").find(by)])
        if isinstance(by, str) and not os.path.exists(by):
            own = f"one of {listing(list(self.columns))}, or " if self.columns else ""
            raise InputError(f"--by {by} must be {own}a file that lists each sample and its population")
        listed = {str(name): str(own) for name, own in by.items()} if isinstance(by, Mapping) else self._listed(by)
        if not any(name in listed for name in self.names):
            raise InputError(f"--by names none of the people, who are {listing(self.names, 3)}")
        return [listed.get(name) for name in self.names]

    def _listed(self, data: Any) -> dict[str, Any]:
        """People are in the column that names most of them. Populations are in the one so named, or else the next."""
        table, own = open_table(data), set(self.names)
        if table.has_header and own.intersection(table.names):
            table = open_table(data, header=False)
        matches = [len(own.intersection(table.text(name))) for name in table.names]
        at = max(range(len(matches)), key=lambda j: (matches[j], j))  # the later, as a family ID often repeats the ID
        others = table.names[at + 1 :] + table.names[:at]
        if not others:
            raise InputError(f"{table.source} needs two columns: the samples and their populations")
        column = next(filter(POPULATION_NAME.fullmatch, others), others[0])
        listed: dict[str, Any] = {}
        for row, (name, population) in enumerate(zip(table.text(table.names[at]), table.text(column), strict=True)):
            if listed.setdefault(name, population) != population and name in own:
                raise InputError(f"{table.place(row)}: {name!r} is listed in two populations")
        return listed

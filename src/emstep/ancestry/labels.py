"""What is known of people beforehand: their origin, which a fit obeys, and their group, which it does not."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emstep.data.genotypes import People
from emstep.data.names import count_of
from emstep.data.opening import opened_text
from emstep.diagnostics import Diagnostic, Reading
from emstep.errors import InputError
from emstep.kernels import Array

UNKNOWN = {None, "", "-", "?", ".", "NA", "nan", "None"}
LEAST_PER_FAMILY = 4  # people on average, for PLINK's family IDs to be sampling places and not families


class Labelled(Reading):
    """How many people's ancestry was fixed."""


class Labels(NamedTuple):
    names: list[str]
    """Of the populations, in the order of their first appearance."""
    numbers: Array
    """Each person's, or -1."""
    notes: list[Diagnostic]


def read_labels(labels: Any, people: People) -> Labels:
    origins = _by_person(labels, people, "--labels")
    numbers = {name: number for number, name in enumerate(dict.fromkeys(filter(None, origins)))}
    if not numbers:
        raise InputError("--labels gives nobody a population")
    n_known = count_of(sum(own is not None for own in origins), "person", "people")
    note = Labelled(f"The ancestry of {n_known} in {count_of(len(numbers), 'population')} is fixed by --labels.")
    return Labels(list(numbers), np.array([numbers[own] if own else -1 for own in origins]), [note])


def groups_of(people: People, groups: Any = None) -> list[str | None] | None:
    """Those given, or else the file's own populations, or family IDs that many people share."""
    if groups is not None:
        return _by_person(groups, people, "--groups")
    families = people.columns.get("FID", ())
    are_places = 1 < len(set(families)) <= len(people) / LEAST_PER_FAMILY
    return people.populations() or (list(families) if are_places else None)


def _by_person(given: Any, people: People, option: str) -> list[str | None]:
    if isinstance(given, (str, os.PathLike)) and Path(given).suffix == ".pop" and os.path.isfile(given):
        with opened_text(Path(given)) as lines:  # ADMIXTURE's format: a line for each person
            given = [line.strip() for line in lines]
    if isinstance(given, (list, tuple, np.ndarray)):
        if len(given) != len(people):
            raise InputError(f"{option} has {len(given):,} entries, but there are {len(people):,} people")
        found: Any = list(map(str, given))
    else:
        try:
            found = people.populations(given)
        except InputError as error:
            raise InputError(str(error).replace("--by", option)) from None
    return [None if own in UNKNOWN else own for own in found]

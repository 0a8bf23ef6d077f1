"""Dask bags with one item per sequence."""

from collections.abc import Iterable
from typing import Any

from emstep.data.dask.workers import compute, task
from emstep.data.sequences import Alphabet, Sequences, from_texts
from emstep.errors import BadData, InputError

DETECTION_SAMPLE = 100  # sequences


def first_sequences(bag: Any) -> list[Any]:
    """Enough to tell what the bag holds, and its alphabet."""
    if hasattr(bag, "ndim") or not hasattr(bag, "to_delayed"):
        raise InputError("on Dask, give a bag with one item per sequence")
    for part in bag.to_delayed():
        if found := compute([task(_head, part)])[0]:
            return found
    raise BadData("there is nothing to fit: the bag is empty")


def packed_partitions(bag: Any, alphabet: Alphabet) -> list[Any]:
    """A task per partition, which yields its `Sequences`, or None if it is empty."""
    return [task(_packed, part, alphabet) for part in bag.to_delayed()]


def _head(part: Iterable[Any]) -> list[Any]:
    sequences = list(part)
    return sequences[: 1 if sequences and hasattr(sequences[0], "shape") else DETECTION_SAMPLE]


def _packed(part: Iterable[Any], alphabet: Alphabet) -> Sequences | None:
    return from_texts(texts, alphabet) if (texts := list(part)) else None

"""The rows that a model is fitted to: named arrays aligned by row, wherever they lie."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.errors import BadCell, BadRow, InputError

Encode = Callable[["Dataset"], Sequence[Any]]
"""From rows at hand to the chunks that a model's E-step sums over. It may be sent to a Dask worker."""


class Elsewhere(NamedTuple):
    """Rows that lie on a disk, on Dask workers or on a GPU."""

    n_rows: int
    chunks: Callable[[Encode], Any]
    """Applies a model's `Encode` where the rows are."""
    positions: Array | None = None
    """Where each row of the sample at hand stands among them."""
    mapped: "Dataset | None" = None
    """All the rows, if this process can read them from a disk."""


class Dataset:
    """Arrays with a row for each observation: the (n, d) `response`, and any others by name, such as `weights`.

    Storage, sampling and transport treat all the arrays alike, so a new one needs no code there. If the rows come in
    sequences, sequence i is rows `offsets[i]` to `offsets[i + 1] - 1`. If they lie `elsewhere` (see `placement`), the
    arrays hold a sample for the starts, weighted to stand for the whole. If they were reordered, the array `position`
    has their first places.

    >>> data = Dataset(np.zeros((3, 2)), covariates=np.array([[1.0], [2.0], [3.0]]))
    >>> data.take([0, 2]).get("covariates").ravel().tolist()
    [1.0, 3.0]
    """

    def __init__(
        self,
        response: Array,
        weights: Array | None = None,
        offsets: Array | None = None,
        elsewhere: Elsewhere | None = None,
        **more: Array | None,
    ) -> None:
        self.response, self.weights, self.offsets, self.elsewhere = response, weights, offsets, elsewhere
        named = {"response": response, "weights": weights, **more}
        self.arrays: dict[str, Any] = {name: array for name, array in named.items() if array is not None}

    @staticmethod
    def of(values: "Array | Dataset", weights: Array | None = None) -> "Dataset":
        """For functions that take either a dataset or its response and weights."""
        return values if isinstance(values, Dataset) else Dataset(values, weights)

    def __len__(self) -> int:
        return self.elsewhere.n_rows if self.elsewhere else len(self.response)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def get(self, name: str) -> Any:
        """The array of that name, or None."""
        return self.arrays.get(name)

    def replace(self, **changes: Any) -> "Dataset":
        """With other arrays, `offsets` or `elsewhere`. None removes one."""
        own: dict[str, Any] = {"offsets": self.offsets, "elsewhere": self.elsewhere}
        return Dataset(**self.arrays | own | changes)

    def take(self, rows: Any) -> "Dataset":
        """Some of the rows at hand, by slice, mask or positions. Each sequence keeps those that are its own."""
        offsets = None
        if self.offsets is not None and isinstance(rows, slice):
            first, stop, _ = rows.indices(len(self.response))
            inside = self.offsets[self.offsets.searchsorted(first, "right") : self.offsets.searchsorted(stop)]
            offsets = np.concatenate([[first], inside, [stop]]) - first
        elif self.offsets is not None:
            owners = self.offsets.searchsorted(np.arange(len(self.response))[rows], "right")
            offsets = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        return Dataset(offsets=offsets, **{name: array[rows] for name, array in self.arrays.items()})

    def in_source_order(self) -> Array:
        """The response, with any reordering undone."""
        return self.response[np.argsort(self.get("position"))] if "position" in self.arrays else self.response

    def slices(self, size: int) -> list[slice]:
        """Of the rows at hand: `size` each, or as near to it as whole sequences allow."""
        edges: Any = [*range(0, len(self.response), size), len(self.response)]
        if self.offsets is not None:
            edges = np.unique(self.offsets[self.offsets.searchsorted(edges)]).tolist()
        return [slice(first, stop) for first, stop in pairwise(edges)]

    def chunks(self, encode: Encode) -> Any:
        """The chunks of all the rows: a sequence of them, or the engine's `Remote`."""
        return self.elsewhere.chunks(encode) if self.elsewhere else list(encode(self))

    @contextmanager
    def placed(self) -> Iterator[None]:
        """Restate a complaint about a row at hand with that row's place in the source."""
        positions = self.arrays.get("position", self.elsewhere and self.elsewhere.positions)
        with renumbered(lambda row: row if positions is None else positions[row]):
            yield


class Encoded(NamedTuple):
    """What the engine hands to a model as its data: rows for the starts, and chunks for the E-step."""

    data: Dataset
    chunks: Any


@contextmanager
def renumbered(place: Callable[[int], int]) -> Iterator[None]:
    """Restate a complaint about a row of some part with the row's `place` in the whole."""
    try:
        yield
    except BadCell as error:
        raise BadCell(place(error.row), error.column, error.problem) from None
    except BadRow as error:
        error.row = int(place(error.row))
        error.args = (error.row, *error.args[1:])  # as it is pickled
        raise


def check_weights(weights: Array, n_rows: int, first_row: int = 0) -> None:
    if weights.shape != (n_rows,):
        raise InputError(f"there must be one weight per row: {n_rows}, not shape {weights.shape}")
    if (bad := ~((weights >= 0) & (weights < 1e100))).any():
        raise InputError(
            f"weights must be numbers, zero or more, but row {first_row + bad.argmax()} has {weights[bad.argmax()]}"
        )

"""The data of a hidden Markov model: the rows of all sequences, one after another."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from emstep.data.dataset import Dataset, Elsewhere
from emstep.data.patterns import row_keys
from emstep.engine.values import Array
from emstep.errors import BadCell, InputError

SLAB = 1 << 20  # rows handled at once, so that no temporary is the size of a chromosome
MOST_KEYS = 1 << 22  # up to here a table with an entry per key is quicker than a sort


class Series(Dataset):
    """A dataset in sequences, whose response may be codes: row t is then `values[codes[t]]`.

    Without `codes`, `values` are the rows themselves. A sequence may be empty.
    """

    offsets: Array
    survey: tuple[Array, Array] | None = None
    """Weighted rows that include every label, if those at hand are a sample that may not."""

    def __init__(
        self, values: Array, offsets: Array, codes: Array | None = None, elsewhere: Elsewhere | None = None, **more: Any
    ) -> None:
        super().__init__(values if codes is None else codes, None, offsets, elsewhere, **more)
        self.values, self.codes, self.more = values, codes, more

    @staticmethod
    def from_dataset(data: Dataset, symbols: Array | None, elsewhere: Elsewhere | None = None) -> "Series":
        """If there are `symbols`, the response of `data` is codes for them."""
        assert data.offsets is not None
        more = {name: array for name, array in data.arrays.items() if name != "response"}
        values, codes = (data.response, None) if symbols is None else (symbols, data.response)
        return Series(values, data.offsets, codes, elsewhere, **more)

    @property
    def at_hand(self) -> "Series":
        return Series(self.values, self.offsets, self.codes, **self.more) if self.elsewhere else self

    def with_labels_as_column(self) -> "Series":
        """As a `Labelled` family reads it."""
        more = dict(self.more)
        if (labels := more.pop("labels", None)) is None:
            return self
        return Series(np.column_stack([self.rows(0, len(labels)), labels]), self.offsets, **more)

    def rows(self, first: int, stop: int) -> Array:
        return self.values[first:stop] if self.codes is None else self.values[self.codes[first:stop]]

    def tally(self) -> Array | None:
        """How often each of `values` occurs, if not once."""
        if self.codes is None:
            return None
        slabs = (self.codes[first : first + SLAB] for first in range(0, len(self.codes), SLAB))
        return sum((np.bincount(slab, minlength=len(self.values)) for slab in slabs), np.zeros(len(self.values)))

    @contextmanager
    def placed(self) -> Iterator[None]:
        """Restate a complaint about one of `values` with the first row that holds it."""
        try:
            yield
        except BadCell as error:
            row = error.row if self.codes is None else (self.codes == error.row).argmax()
            raise BadCell(row, error.column, error.problem) from None

    def locate(self, row: int) -> tuple[int, int]:
        """The sequence that a row is in, and its position there."""
        sequence = int(np.searchsorted(self.offsets, row, side="right")) - 1
        return sequence, row - int(self.offsets[sequence])

    def coded(self) -> "Series":
        """Rows of whole numbers as codes, if they repeat enough that densities are better worked out once for each."""
        if self.codes is not None or len(self.values) < 32 or (keys := row_keys(self.values, most_bits=52)) is None:
            return self
        codes = dense_codes(keys)
        if 2 * int(codes.max()) > len(codes):
            return self
        return Series(self.values[examples(codes)], self.offsets, codes, self.elsewhere, **self.more)

    def pieces(self, n_rows: int, longest: int, rng: np.random.Generator) -> "Series":
        """About `n_rows` rows, as whole sequences or stretches of at most `longest`, drawn at random."""
        edges = np.unique(np.concatenate([self.offsets, np.arange(0, len(self), longest)]))
        lengths, order = np.diff(edges), rng.permutation(len(edges) - 1)
        chosen = np.sort(order[: np.searchsorted(np.cumsum(lengths[order]), n_rows) + 1])
        offsets = np.concatenate([[0], np.cumsum(lengths[chosen])])
        rows = np.arange(offsets[-1]) + (edges[chosen] - offsets[:-1]).repeat(lengths[chosen])
        more = {name: array[rows] for name, array in self.more.items()}
        if self.codes is None:
            return Series(self.values[rows], offsets, **more)
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        return Series(self.values[present], offsets, codes, **more)


def dense_codes(keys: Array) -> Array:
    """The rank of each key, a whole number from 0 up, among the distinct keys."""
    if keys.max() >= MOST_KEYS:
        return np.unique(keys, return_inverse=True)[1]
    ranks = np.cumsum(np.bincount(keys) > 0) - 1
    return ranks.astype(np.min_scalar_type(ranks[-1]))[keys]


def examples(codes: Array) -> Array:
    """A row that has each code."""
    rows = np.empty(int(codes.max()) + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def stacked(data: Any, lengths: Any) -> tuple[Any, Any]:
    """A list of sequences as their rows one after another, and their lengths. Other data come back as they are.

    Items of one dimension are rows, unless their lengths differ, or they are arrays longer than the list.
    """
    if not isinstance(data, (list, tuple)) or not data or isinstance(first := data[0], (str, bytes)):
        return data, lengths
    if not isinstance(first, (list, tuple)) and getattr(first, "ndim", 0) == 0 and not hasattr(first, "columns"):
        return data, lengths
    sizes = [len(item) if hasattr(item, "__len__") else -1 for item in data]
    is_array = not isinstance(first, (list, tuple))
    if -1 in sizes or not (np.ndim(first) > 1 or len(set(sizes)) > 1 or (is_array and sizes[0] > len(data))):
        return data, lengths
    if lengths is not None:
        raise InputError("a list of sequences has its own lengths; leave `lengths` out")
    if hasattr(first, "iloc"):
        import pandas as pd

        frames = [pd.DataFrame(item) if np.ndim(item) > 1 else pd.Series(item).to_frame(0) for item in data]
        if odd := [i for i, frame in enumerate(frames) if set(frame.columns) != set(frames[0].columns)]:
            raise InputError(f"sequence {odd[0]} has other columns than sequence 0")
        return pd.concat(frames, ignore_index=True), sizes
    parts = {i: np.reshape(item, (len(item), -1)) for i, item in enumerate(data) if len(item)}
    widths = [part.shape[1] for part in parts.values()]
    if odd := [i for i, part in parts.items() if part.shape[1] != widths[0]]:
        raise InputError(f"sequence {odd[0]} has {parts[odd[0]].shape[1]} columns, but the first has {widths[0]}")
    return np.concatenate(list(parts.values())), sizes


def offsets_of(lengths: Any, n_rows: int) -> Array:
    """From the lengths of the sequences, or None for a single sequence."""
    if lengths is None:
        return np.array([0, n_rows])
    given = np.asarray(lengths)
    if given.ndim != 1 or given.dtype.kind not in "iuf" or not ((given >= 0) & (given == np.floor(given))).all():
        raise InputError("lengths must be a list of whole numbers, the number of rows in each sequence")
    if given.sum(dtype=float) != n_rows:
        raise InputError(f"lengths add up to {given.sum(dtype=float):.0f}, but there are {n_rows} rows")
    return np.concatenate([[0], np.cumsum(given, dtype=np.int64)])

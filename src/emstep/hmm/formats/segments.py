"""Writing decoded states a slab at a time: runs as BED, and every position as CSV. A chromosome has 1e8 of either."""

from collections.abc import Iterable, Iterator, Sequence
from colorsys import hsv_to_rgb
from typing import BinaryIO

import numpy as np

from emstep.data.tables.writing import as_text, csv_field
from emstep.engine.values import Array
from emstep.hmm.series import SLAB
from emstep.kernels.jit import helper, kernel

DECIMALS = 6
ONE = 10**DECIMALS


def segments(path: Array, offsets: Array, origins: Array | None = None) -> Iterator[Array]:
    """Rows of sequence, start, end and state (from 1) for the runs of one state. Ends are exclusive.

    Each sequence's positions count from its entry in `origins`, or from 0.
    """
    start = int(offsets[0])
    for first in range(start, int(offsets[-1]), SLAB):
        stop = min(first + SLAB, int(offsets[-1]))
        stretch = path[first : stop + 1]
        closes = np.zeros(stop - first, bool)
        closes[: len(stretch) - 1] = stretch[1:] != stretch[:-1]
        closes[offsets[slice(*np.searchsorted(offsets, (first, stop), side="right"))] - first - 1] = True
        ends = first + 1 + np.flatnonzero(closes)
        if len(ends):
            starts, start = np.concatenate([[start], ends[:-1]]), ends[-1]
            sequences = np.searchsorted(offsets, starts, side="right") - 1
            zeros = offsets[sequences] - (0 if origins is None else origins[sequences])
            yield np.column_stack([sequences, starts - zeros, ends - zeros, path[starts].astype(np.int64) + 1])


def bed_name(name: str) -> str:
    return as_text("_".join(name.split()))


def write_bed(file: BinaryIO, names: Sequence[str], runs: Iterable[Array], label: str) -> None:
    """A state is named by `label` and its number."""
    lines = _Lines(list(map(bed_name, names)), "\t", label)
    for slab in runs:
        file.write(lines.spell(slab, np.empty((len(slab), 0))))


def write_dense_bed(file: BinaryIO, names: Sequence[str], runs: Iterable[Array], title: str, shares: Array) -> None:
    """Nine columns under a track line, which browsers show as one band of colours. The commonest state is grey."""
    hues = (hsv_to_rgb(0.618 * state % 1, 0.8, 0.95 - 0.2 * (state // 5 % 3)) for state in range(len(shares)))
    colours = [",".join(str(round(255 * part)) for part in hue) for hue in hues]
    colours[shares.argmax()], names = "225,225,225", list(map(bed_name, names))
    file.write(f'track name="{title}" description="{title}, {len(shares)} states" visibility=1 itemRgb="On"\n'.encode())
    for slab in runs:
        lines = (f"{names[i]}\t{a}\t{b}\t{j}\t0\t.\t{a}\t{b}\t{colours[j - 1]}\n" for i, a, b, j in slab.tolist())
        file.write("".join(lines).encode())


class PositionWriter:
    """Takes stretches of rows in order. One that comes again replaces all that was written from it on."""

    def __init__(self, file: BinaryIO, names: Sequence[str], offsets: Array, origins: Array | None, k: int) -> None:
        self.file, self.offsets, self._zeros = file, offsets, offsets[:-1] - (0 if origins is None else origins)
        self._lines = _Lines([csv_field(name, ",") for name in names], ",", "")
        self._places: dict[int, int] = {}
        header = ["sequence", "position", "state", *(f"probability_{state + 1}" for state in range(k))]
        file.write(",".join(header).encode() + b"\n")

    def write(self, first: int, states: Array, probabilities: Array) -> None:
        if first in self._places:
            self.file.truncate(self.file.seek(self._places[first]))
            self._places = {row: place for row, place in self._places.items() if row < first}
        self._places[first] = self.file.tell()
        rows = np.arange(first, first + len(states))
        sequences = np.searchsorted(self.offsets, rows, side="right") - 1
        numbers = np.column_stack([sequences, rows - self._zeros[sequences] + 1, states.astype(np.int64) + 1])
        self.file.write(self._lines.spell(numbers, probabilities))


class _Lines:
    def __init__(self, names: Sequence[str], delimiter: str, label: str) -> None:
        words = [word.encode() for word in (*names, label)]
        self.words = np.frombuffer(bytearray(b"".join(words)), np.uint8)
        self.edges, self.delimiter = np.cumsum([0, *map(len, words)]), ord(delimiter)
        self.sizes = np.diff(self.edges)

    def spell(self, numbers: Array, probabilities: Array) -> memoryview:
        digits = numbers.shape[1] * (len(str(numbers.max())) + 1) + probabilities.shape[1] * (DECIMALS + 3)
        text = np.empty(self.sizes[numbers[:, 0]].sum() + len(numbers) * (digits + self.sizes[-1]), np.uint8)
        return text[: _spell(self.words, self.edges, self.delimiter, numbers, probabilities, text)].data


@helper
def _put_digits(text: Array, end: int, number: int, n_digits: int) -> int:
    for place in range(end + n_digits - 1, end - 1, -1):
        text[place] = ord("0") + number % 10
        number //= 10
    return end + n_digits


@kernel
def _spell(words: Array, edges: Array, delimiter: int, numbers: Array, probabilities: Array, text: Array) -> int:
    """A line's first number picks its name from `words`, and the last word goes before its last number."""
    end, last = 0, numbers.shape[1] - 1
    for line in range(len(numbers)):
        for j in range(last + 1):
            if j == 0 or j == last:
                word = numbers[line, 0] if j == 0 else len(edges) - 2
                for place in range(edges[word], edges[word + 1]):
                    text[end] = words[place]
                    end += 1
            if j > 0:
                n_digits, bound = 1, 10
                while numbers[line, j] >= bound:
                    n_digits, bound = n_digits + 1, 10 * bound
                end = _put_digits(text, end, numbers[line, j], n_digits)
            text[end] = delimiter
            end += 1
        for j in range(probabilities.shape[1]):
            parts = int(probabilities[line, j] * ONE + 0.5)
            text[end], text[end + 1] = ord("0") + parts // ONE, ord(".")
            end = _put_digits(text, end + 2, parts, DECIMALS) + 1
            text[end - 1] = delimiter
        text[end - 1] = ord("\n")
    return end

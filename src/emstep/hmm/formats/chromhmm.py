"""ChromHMM's binarised files: a line with the cell type and chromosome, a line of marks, and 0, 1 or 2 for each bin."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emstep.data.names import Names, listing
from emstep.data.opening import opened_text
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.hmm.series import Series, dense_codes, examples

NAME_MARK = "_binary"
OPENING = re.compile(rb"[^\t\n,;]+\tchr[^\t\n]*\t*\n[^\n]+\n[012](\t[012])*\s*\n", re.IGNORECASE)
USUAL_NAME = re.compile(r"chr(\d+[A-Z]?|[A-Z]+)")
PART_BINS = 5000  # in each part of a split file but the last, unless the files show otherwise
MOST_KEYED_MARKS = 39  # 3 to this power fits in 63 bits
STATES = np.array([0, 1, np.nan], np.float32)  # absent, present, missing

Places = tuple[list[str], list[str], Array]


class Binarised(NamedTuple):
    marks: list[str]
    cells: list[str]
    chromosomes: list[str]
    origins: Array
    """The bin at which each sequence begins."""
    series: Series
    """A sequence for each file, or for each run of the parts of a split file."""


def is_binarised(path: str, opening: bytes) -> bool:
    """By ChromHMM's own rule for names, or by the look of the first lines."""
    first_line = opening.partition(b"\n")[0].strip()
    return (NAME_MARK + ".txt" in os.path.basename(path) and first_line.count(b"\t") == 1) or bool(
        OPENING.match(opening)
    )


def read_binarised(paths: Sequence[str], wanted: Sequence[str] | None = None) -> Binarised:
    """The `wanted` marks, or all those of the first file. Files may list them in any order."""
    marks, parts = list(wanted or ()), []
    homes: dict[tuple[str, str], str] = {}
    for path in paths:
        home, own, bins = _read(path)
        if home in homes:
            raise InputError(f"{homes[home]} and {path} both hold {home[1]} of {home[0]}")
        homes[home], marks = path, marks or own
        if wanted is None and len(own) != len(marks):
            raise InputError(f"{path} has {len(own)} marks and {paths[0]} has {len(marks)}; choose with --columns")
        positions = list(map(Names(own, path, "mark").position, marks))
        parts.append(np.ascontiguousarray(bins if own == marks else bins[:, positions]))
        marks = [own[position] for position in positions]
    if len(set(marks)) < len(marks):
        raise InputError(f"{paths[0]}: a mark is named twice in {listing(marks, 30)}")
    order, firsts, places = _joined(list(homes), list(map(len, parts)))
    parts = [parts[i] for i in order]
    offsets = np.cumsum([0, *map(len, parts)])[[*firsts, len(parts)]]
    if len(marks) > MOST_KEYED_MARKS:
        return Binarised(marks, *places, Series(STATES[np.concatenate(parts)], offsets))
    powers = 3 ** np.arange(len(marks))
    keys = np.concatenate([np.einsum("tj,j->t", bins, powers) for bins in parts])
    codes = dense_codes(keys)
    return Binarised(marks, *places, Series(STATES[keys[examples(codes), None] // powers % 3], offsets, codes))


def _joined(homes: list[tuple[str, str]], sizes: list[int]) -> tuple[list[int], list[int], Places]:
    """The files in order, those among them that begin a sequence, and each sequence's cell, chromosome and first bin.

    With -splitrows, ChromHMM cuts chr1 into chr1.0, chr1.1 and so on. An accession's version looks the same, as in
    NC_000001.11, so a name is a part's only if the first part is there too, or if the rest of it is such as chr1.
    """
    by_chromosome: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for file, (cell, name) in enumerate(homes):
        stem, _, suffix = name.rpartition(".")
        is_part = stem and suffix.isdecimal() and ((cell, f"{stem}.0") in homes or USUAL_NAME.fullmatch(stem))
        by_chromosome.setdefault((cell, stem if is_part else name), []).append((int(suffix) if is_part else -1, file))
    order: list[int] = []
    firsts, cells, chromosomes, origins = [], [], [], []
    for (cell, name), parts in by_chromosome.items():
        parts.sort()
        full = {sizes[file] for _, file in parts[:-1]} or {max(PART_BINS, sizes[parts[0][1]])}
        if len(full) > 1 or (len(parts) > 1 and (parts[0][0] < 0 or sizes[parts[-1][1]] > max(full))):
            raise InputError(
                f"the files for {name} of {cell} are not the parts of one: they differ in size, or overlap"
            )
        for place, (number, file) in enumerate(parts):
            if not place or number > parts[place - 1][0] + 1:
                firsts.append(len(order))
                cells.append(cell)
                chromosomes.append(name)
                origins.append(max(number, 0) * max(full))
            order.append(file)
    return order, firsts, (cells, chromosomes, np.array(origins))


def _read(path: str) -> tuple[tuple[str, str], list[str], Array]:
    with opened_text(path) as file:
        home, marks = ([name.strip() for name in file.readline().strip().split("\t")] for _ in range(2))
        body = file.read().rstrip().encode() + b"\n"
    if len(home) != 2 or not all(marks):
        raise InputError(f"{path} must begin with a cell type and a chromosome, then a line of marks, parted by tabs")
    if body == b"\n":
        raise InputError(f"{path} has no bins")
    if (bins := _regular(body, len(marks))) is None:
        bins = _regular(b"".join(_tidy(path, body, len(marks))), len(marks))
    assert bins is not None
    return (home[0], home[1]), marks, bins


def _regular(body: bytes, n_marks: int) -> Array | None:
    """The bins, if every line is digits and tabs by turns."""
    if body[1::2] != (b"\t" * (n_marks - 1) + b"\n") * (len(body) // (2 * n_marks)) or len(body) % 2:
        return None
    bins = np.frombuffer(body[::2], np.uint8).reshape(-1, n_marks) - np.uint8(ord("0"))
    return bins if bins.max() <= 2 else None


def _tidy(path: str, body: bytes, n_marks: int) -> list[bytes]:
    lines = body.splitlines()
    tidied = dict.fromkeys(lines, b"")
    for line in tidied:
        cells = line.split()
        if len(cells) != n_marks or not set(cells) <= {b"0", b"1", b"2"}:
            raise InputError(
                f"{path}, line {lines.index(line) + 3}: each bin needs 0, 1 or 2 (missing) for each of the {n_marks} "
                f"marks, but this line is {line[:60].decode(errors='replace')!r}"
            )
        tidied[line] = b"\t".join(cells) + b"\n"
    return [tidied[line] for line in lines]

"""Delimited text as rows of cells. Arrow's CSV reader is the only parser."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from emstep.data.tables import arrow
from emstep.data.tables.grid import Grid, TextRows, check_width
from emstep.engine.values import Array

NEWLINE = ord("\n")
ASCII_DELIMITER = "\x1f"  # stands in for one that takes several bytes, which Arrow refuses


class Split(NamedTuple):
    rows: TextRows
    """Their lines count from 0."""
    n_lines: int
    unfinished: str
    """The text from the start of a last row in which a quote is still open."""


def split(text: str, delimiter: str, width: int) -> Split:
    """Whole lines, ending in "\\n", as rows. Those without `width` cells are right too, but much slower."""
    # With an empty line added, the last row is that line or else an unfinished one. Either way it is left out.
    content = (_without_padding(text, delimiter) + "\n").encode()
    delimiter = delimiter if delimiter.isascii() else ASCII_DELIMITER
    is_newline = np.frombuffer(content, np.uint8) == NEWLINE
    n_lines = int(np.count_nonzero(is_newline)) - 1
    columns, others = _parse(content, delimiter, width)
    count = len(columns[0]) + len(others) - 1
    uneven = _split_others([row for row in others if row.number <= count], delimiter)
    if uneven:  # they join the others, padded or cut, and all are put back in order
        order = np.argsort(np.append(np.delete(np.arange(count + 1), [row.number - 1 for row in others]), [*uneven]))
        padded = Grid.of(list(uneven.values()), width)
        columns = [arrow.concatenate([column, padded.column(j)]) for j, column in enumerate(columns)]
        grid = Grid(arrow.concatenate(columns), width).take(order[:count])
    else:
        grid = Grid(arrow.concatenate([column[:count] for column in columns]), width)
    lines = np.arange(count + 1) if count == n_lines else _starts(grid, uneven)
    if not arrow.end_bytes(grid.column(0))[0].all():  # Arrow reads an empty line as a row of empty cells
        is_empty = np.diff(np.flatnonzero(is_newline), prepend=-1) == 1
        uneven |= {i: [] for i in np.flatnonzero(is_empty[lines[:-1]]).tolist()}
    done = int(lines[-1])
    return Split(TextRows(grid, lines[:-1], uneven), done, text.split("\n", done)[-1] if done < n_lines else "")


def _parse(content: bytes, delimiter: str, width: int) -> tuple[list[Any], list[Any]]:
    """The columns of the rows that have `width` cells, and the other rows."""
    others: list[Any] = []

    def keep(row: Any) -> str:
        others.append(row)
        return "skip"

    check_width(width)
    names, as_text = _columns_as_text(width)
    table = csv.read_csv(
        pa.py_buffer(content),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
        csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=keep
        ),
        as_text,
    )
    return [arrow.concatenate(column.chunks or [arrow.texts([])]) for column in table.columns], others


@lru_cache(4)
def _columns_as_text(width: int) -> tuple[list[str], Any]:
    names = list(map(str, range(width)))
    return names, csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)


def _split_others(others: list[Any], delimiter: str) -> dict[int, list[str]]:
    """The cells of each row by its position, from one more parse for each length of row."""
    by_width: dict[int, list[Any]] = {}
    for row in others:
        by_width.setdefault(row.actual_columns, []).append(row)
    found: dict[int, list[str]] = {}
    for width, rows in by_width.items():
        columns, _ = _parse("".join(row.text + "\n" for row in rows).encode(), delimiter, width)
        found |= zip((row.number - 1 for row in rows), Grid(arrow.concatenate(columns), width).lists(), strict=True)
    return found


def _starts(grid: Grid, uneven: dict[int, list[str]]) -> Array:
    """The first line of each row and of the next one, where some cells hold line breaks."""
    breaks = arrow.count(grid.cells, "\n").reshape(grid.width, -1).sum(0)
    breaks[[*uneven]] = ["".join(cells).count("\n") for cells in uneven.values()]
    return np.append(0, np.cumsum(breaks + 1))


def _without_padding(text: str, delimiter: str) -> str:
    """Arrow would read each space of a run as a delimiter, and a quote after a space as a character."""
    if delimiter != " " and delimiter.isascii() and not ('"' in text and ' "' in text):
        return text
    ends = " \t" if delimiter == " " else re.escape(delimiter)
    quoted = rf'(?<![^{ends}\n]){" *" * (delimiter != " ")}("(?:[^"]++|"")*+"?)'
    parts = re.split(quoted, text) if '"' in text else [text]
    outside = "\0".join(parts[::2])
    if delimiter == " ":
        outside = outside.replace("\t", " ")
        while "  " in outside:
            outside = outside.replace("  ", " ")
        outside = outside.replace("\n ", "\n").replace(" \n", "\n").removeprefix(" ")
    elif not delimiter.isascii():
        outside = outside.replace(delimiter, ASCII_DELIMITER)
    parts[::2] = outside.split("\0")
    return "".join(parts)

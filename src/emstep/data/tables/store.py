"""A table's numbers, and its text in batches of rows that are read again whenever the text is needed.

A batch has one list of text per row, so that no query grows with the number of columns. Nothing here holds more than
a few batches at a time, and a small table is simply one batch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from emstep.data.cells import factorised
from emstep.data.scratch import by_rows, fits_in_memory, is_mapped
from emstep.data.tables.database import Database
from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError

MOST_COLUMNS = 100_000
BATCH_CELLS = 1 << 19
BATCH_ROWS = 1 << 17  # results may add many columns to a narrow table
BATCH_BYTES = 1 << 23
MOST_THREADS = 4  # each holds a batch
TOP_ROWS = 200
NEXT_CELL, NEXT_ROW = "\0c", "\0r"

Result = TypeVar("Result")
Opener = Callable[[Any], AbstractContextManager[str]]
"""Given a connection, provides a query for a batch's rows, as the column `cells`."""


class Batch:
    """Rows that DuckDB reads."""

    def __init__(self, database: Database, rows: slice, opener: Opener) -> None:
        self.database, self.rows, self._open = database, rows, opener

    @contextmanager
    def query(self, action: str | None = None) -> Iterator[tuple[Any, str]]:
        """A connection, and a query for the rows as the column `cells`."""
        with self.database.cursor(action) as cursor, self._open(cursor) as query:
            yield cursor, f"({query} LIMIT {self.rows.stop - self.rows.start})"

    def text(self, first: int, count: int) -> list[list[str]]:
        with self.query() as (cursor, query):
            return [cells for (cells,) in cursor.execute(f"FROM {query} LIMIT {count} OFFSET {first}").fetchall()]

    def coded(self, columns: Sequence[int]) -> tuple[list[str], Array]:
        """The distinct cells of these columns, and a (rows, columns) array of positions among them."""
        with self.query() as (cursor, query):
            cursor.execute(
                f"""CREATE TEMP TABLE picked AS SELECT unnest(list_select(cells, {[j + 1 for j in columns]})) AS cell
                FROM {query}; CREATE TEMP TYPE level AS ENUM (SELECT DISTINCT cell FROM picked)"""
            )
            codes = cursor.execute("SELECT enum_code(cell::level) AS code FROM picked").fetchnumpy()["code"]
            return cursor.execute("SELECT enum_range(NULL::level)").fetchone()[0], codes.reshape(-1, len(columns))


class JoinedBatch(Batch):
    """Rows that Python has split. They are kept as one string, cut at NUL, which no text table holds."""

    def __init__(self, database: Database, rows: slice, joined: Callable[[], str]) -> None:
        @contextmanager
        def opener(cursor: Any) -> Iterator[str]:
            split = "SELECT string_split(unnest(string_split(?, ?)), ?) AS cells"
            cursor.execute(f"CREATE TEMP TABLE joined AS {split}", [joined(), NEXT_ROW, NEXT_CELL])
            yield "FROM joined"

        super().__init__(database, rows, opener)
        self._joined = joined

    def text(self, first: int, count: int) -> list[list[str]]:
        stop = min(first + count, self.rows.stop - self.rows.start)
        return [row.split(NEXT_CELL) for row in self._joined().split(NEXT_ROW, stop)[first:stop]]

    def coded(self, columns: Sequence[int]) -> tuple[list[str], Array]:
        cells, codes = factorised([row[j] for row in self.text(0, self.rows.stop) for j in columns])
        return cells, codes.reshape(-1, len(columns))


def check_width(columns: int, source: str) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, over the limit of {MOST_COLUMNS:,}")


def batch_length(width: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_CELLS // width))


def cut(count: int, length: int) -> list[slice]:
    return [slice(first, min(first + length, count)) for first in range(0, count, length)]


def each_batch(batches: Sequence[Batch], function: Callable[[Batch], Result], consume: Callable[[Result], Any]) -> None:
    """Runs `function` on several batches at once, and consumes the results in order."""
    with Workers(MOST_THREADS) as workers:
        workers.feed(function, batches, consume)


class Store:
    """`values` has every cell as a float. `typed` lists the columns that the file itself stores as numbers."""

    def __init__(self, values: Array, batches: list[Batch], typed: Iterable[int] = ()) -> None:
        self.values, self.batches, self.typed = values, batches, frozenset(typed)

    @cached_property
    def top(self) -> list[list[str]]:
        """The text of the first rows."""
        count = min(TOP_ROWS, max(8, 200_000 // self.values.shape[1]))
        batches = (batch for batch in self.batches if batch.rows.start < count)
        return [row for batch in batches for row in batch.text(0, count - batch.rows.start)]

    def cell(self, row: int, index: int) -> str:
        if index in self.typed:
            return str(self.values[row, index])
        batch = next(batch for batch in self.batches if row < batch.rows.stop)
        return batch.text(row - batch.rows.start, 1)[0][index]

    def drop_last_row(self) -> None:
        self.values = self.values[:-1]
        last = self.batches.pop()
        if last.rows.start < len(self.values):
            last.rows = slice(last.rows.start, len(self.values))
            self.batches.append(last)

    def take(self, columns: list[int]) -> Array:
        values = self.values
        if columns != list(range(values.shape[1])):
            return by_rows(lambda block: block.take(columns, axis=1), values)
        as_stored = values.dtype in (np.float32, np.float64) and values.flags.c_contiguous and values.flags.aligned
        large = is_mapped(values) and not fits_in_memory(values.shape)
        return values if large and as_stored else by_rows(np.asarray, values)

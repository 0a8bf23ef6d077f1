"""A table's numbers, and its text in batches of rows that DuckDB reads again whenever the text is needed.

A batch has one list of text per row, so that no query grows with the number of columns. Nothing here holds more than
a few batches at a time, and a small table is simply one batch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from emstep.engine.values import Array
from emstep.engine.workers import Workers
from emstep.errors import InputError
from emstep.io.cells import CellRules
from emstep.scratch import by_rows, fits_in_memory, is_mapped

MOST_COLUMNS = 100_000
BATCH_CELLS = 1 << 19
BATCH_ROWS = 1 << 17  # results may add many columns to a narrow table
BATCH_BYTES = 1 << 23
MOST_THREADS = 4  # each holds a batch
TOP_ROWS = 200
SETTINGS = {
    # That optimiser would lift the costly steps out of CASE branches, and run them for every cell.
    "disabled_optimizers": "'common_subexpressions'",
    # These three would keep whole row groups of a Parquet file in memory.
    "enable_external_file_cache": "false",
    "read_ahead_depth": "0",
    "disable_parquet_prefetching": "true",
    "parquet_metadata_cache": "true",
}

Result = TypeVar("Result")
Opener = Callable[[Any], AbstractContextManager[str]]
"""Given a connection, provides a query for a batch's rows, as the column `cells`."""


class Batch(NamedTuple):
    rows: slice
    open: Opener


def connect() -> Any:
    """Each query runs in order on its caller's thread. Queries go through `cursor_of`, one for each thread."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={**offline, "temp_directory": "", "threads": 1})
    return database.execute("; ".join(f"SET GLOBAL {name} = {value}" for name, value in SETTINGS.items()))


def cursor_of(database: Any) -> Any:
    return database.cursor().execute("SET enable_progress_bar = false")  # it would write to stdout


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turns DuckDB's failures into messages."""
    import duckdb

    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise MemoryError from error
    except duckdb.Error as error:
        raise InputError(f"cannot {action}: {str(error).splitlines()[0]}") from error
    except RuntimeError as error:
        if isinstance(cause := error.__cause__ or error.__context__, (KeyboardInterrupt, SystemExit)):
            raise cause from None
        if "interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def check_width(columns: int, source: str) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, over the limit of {MOST_COLUMNS:,}")


def batch_length(width: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_CELLS // width))


def cut(count: int, length: int) -> list[slice]:
    return [slice(first, min(first + length, count)) for first in range(0, count, length)]


def each_batch(
    database: Any,
    batches: Sequence[Batch],
    function: Callable[[Any, str, slice], Result],
    consume: Callable[[Result], Any] = lambda _: None,
) -> None:
    """Runs `function(connection, query, rows)` on several batches at once, and consumes the results in order."""

    def run(batch: Batch) -> Result:
        with cursor_of(database) as cursor, batch.open(cursor) as query:
            return function(cursor, f"({query} LIMIT {batch.rows.stop - batch.rows.start})", batch.rows)

    with Workers(MOST_THREADS) as workers:
        workers.feed(run, batches, consume)


def scannable(numbers: Array) -> Array:
    """The same numbers in a form that DuckDB reads in place. It takes NaN as NULL."""
    kind = numbers.dtype.kind
    wide = {"f": np.float32 if numbers.itemsize <= 4 else np.float64, "u": np.uint64}.get(kind, np.int64)
    return np.ascontiguousarray(numbers, dtype=wide)


def fetch_numbers(cursor: Any, query: str, width: int, rules: CellRules) -> Array:
    """Every cell of a query's rows as a float (see cells.py)."""
    found = cursor.execute(f"SELECT {rules.sql('cell')} AS value FROM (SELECT unnest(cells) AS cell FROM ({query}))")
    return rules.without_codes(np.asarray(found.fetchnumpy()["value"]).reshape(-1, width))


class Store:
    """`values` has every cell as a float. `typed` lists the columns that the file itself stores as numbers."""

    def __init__(self, values: Array, batches: list[Batch], typed: Iterable[int] = (), database: Any = None) -> None:
        self.values, self.batches, self.typed = values, batches, frozenset(typed)
        self._database = database

    @property
    def database(self) -> Any:
        self._database = self._database or connect()
        return self._database

    def _fetch(self, batch: Batch, what: str, which: str) -> list[Any]:
        found: list[Any] = []
        with explained("read the table"):
            each_batch(
                self.database,
                [batch],
                lambda cursor, query, _: cursor.execute(f"SELECT {what} FROM {query} {which}").fetchall(),
                found.extend,
            )
        return [value for (value,) in found]

    @cached_property
    def top(self) -> list[list[str]]:
        """The text of the first rows."""
        count = min(TOP_ROWS, max(8, 200_000 // self.values.shape[1]))
        batches = (batch for batch in self.batches if batch.rows.start < count)
        return [row for batch in batches for row in self._fetch(batch, "cells", f"LIMIT {count - batch.rows.start}")]

    def cell(self, row: int, index: int) -> str:
        if index in self.typed:
            return str(self.values[row, index])
        batch = next(batch for batch in self.batches if row < batch.rows.stop)
        return self._fetch(batch, f"cells[{index + 1}]", f"LIMIT 1 OFFSET {row - batch.rows.start}")[0]

    def drop_last_row(self) -> None:
        self.values = self.values[:-1]
        rows, opener = self.batches.pop()
        if rows.start < len(self.values):
            self.batches.append(Batch(slice(rows.start, len(self.values)), opener))

    def take(self, columns: list[int]) -> Array:
        values = self.values
        if columns != list(range(values.shape[1])):
            return by_rows(lambda block: block.take(columns, axis=1), values)
        as_stored = values.dtype in (np.float32, np.float64) and values.flags.c_contiguous and values.flags.aligned
        large = is_mapped(values) and not fits_in_memory(values.shape)
        return values if large and as_stored else by_rows(np.asarray, values)

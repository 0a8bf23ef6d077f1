"""A table's cells, held by DuckDB as one list of text per row, so that no query grows with the number of columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from emstep.errors import InputError
from emstep.io.cells import CellRules

MOST_COLUMNS = 100_000
MOST_CELLS = 1_000_000_000
BATCH_CELLS = 200_000
TOP_ROWS = 200
COLUMN_BLOCKS = 16  # text is fetched by blocks of columns, so reading every column takes this many passes at most


def connect() -> Any:
    import duckdb

    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    )
    # That optimiser would lift the costly steps out of CASE branches, and run them for every cell.
    database.execute("SET enable_progress_bar = false; SET disabled_optimizers = 'common_subexpressions'")
    return database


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
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt) or "interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def check_size(rows: int, columns: int, source: str) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, over the limit of {MOST_COLUMNS:,}")
    if rows * columns > MOST_CELLS:
        raise InputError(f"{source} is over the limit of {MOST_CELLS:,} cells; save the numbers as a .npy file")


def load_rows(database: Any, rows: Iterable[Sequence[str]], width: int, source: str) -> None:
    """Fill the table `cells`. A batch travels as one string, cut at NUL, which no text table holds."""
    database.execute("CREATE TABLE cells (cells VARCHAR[])")
    batch: list[str] = []

    def send() -> None:
        cut = "SELECT string_split(unnest(string_split(?, chr(0) || 'r')), chr(0) || 'c')"
        database.execute(f"INSERT INTO cells {cut}", ["\0r".join(batch)])
        batch.clear()

    for count, cells in enumerate(rows, 1):
        batch.append("\0c".join(cells))
        if len(batch) * width >= BATCH_CELLS:
            check_size(count, width, source)
            send()
    if batch:
        send()


def scannable(numbers: np.ndarray) -> np.ndarray:
    """The same numbers in a form that DuckDB reads in place. It takes NaN as NULL."""
    kind = numbers.dtype.kind
    wide = {"f": np.float32 if numbers.itemsize <= 4 else np.float64, "u": np.uint64}.get(kind, np.int64)
    return np.ascontiguousarray(numbers, dtype=wide)


def numbers_sql(rows: str, rules: CellRules) -> str:
    """Every cell of a query's rows as a float, row after row. Fetch it whole, or in batches."""
    return f"SELECT {rules.sql('cell')} AS value FROM (SELECT unnest(cells) AS cell FROM ({rows}))"


def fetch_numbers(database: Any, rows: str, width: int, rules: CellRules) -> np.ndarray:
    return np.asarray(database.execute(numbers_sql(rows, rules)).fetchnumpy()["value"]).reshape(-1, width)


class Store:
    """`values` has every cell as a float (see cells.py). Text is loaded only when someone asks for it.

    `typed` lists the columns that the file itself stores as numbers, and `top` is the text of the first rows.
    """

    def __init__(
        self,
        values: np.ndarray,
        open_database: Callable[[], Any],
        typed: Iterable[int] = (),
        top: Sequence[Sequence[str]] = (),
    ) -> None:
        self.values, self.typed, self.top = values, frozenset(typed), top[:TOP_ROWS]
        self._open_database = open_database
        self._block: tuple[int, np.ndarray] | None = None

    @classmethod
    def of_text(cls, database: Any, width: int, rules: CellRules) -> "Store":
        top = database.execute(f"FROM cells LIMIT {min(TOP_ROWS, max(8, BATCH_CELLS // width))}").fetchall()
        return cls(fetch_numbers(database, "FROM cells", width, rules), lambda: database, top=[row for (row,) in top])

    @cached_property
    def database(self) -> Any:
        """A connection with the table `cells`."""
        with explained("read the table"):
            return self._open_database()

    def drop_last_row(self) -> None:
        self.values = self.values[:-1]
        self.top, count, open_whole = self.top[: len(self.values)], len(self.values), self._open_database
        self._open_database = lambda: open_whole().execute(f"DELETE FROM cells WHERE rowid = {count}")

    def _is_all(self, columns: Sequence[int]) -> bool:
        return len(columns) == self.values.shape[1] and list(columns) == list(range(len(columns)))

    def take(self, columns: Sequence[int]) -> np.ndarray:
        """Some columns as a float64 array that the caller may change."""
        if self._is_all(columns):
            return np.array(self.values, dtype=np.float64, order="C")
        taken = np.empty((len(self.values), len(columns)))
        step, index = max(1, BATCH_CELLS // max(1, len(columns))), np.asarray(columns, dtype=np.intp)
        for at in range(0, len(taken), step):  # by blocks, so that a mapped float32 file is not copied twice
            taken[at : at + step] = self.values[at : at + step, index]
        return taken

    def column(self, index: int) -> np.ndarray:
        size = -(-self.values.shape[1] // COLUMN_BLOCKS)
        first = index - index % size
        if self._block is None or self._block[0] != first:
            query = f"SELECT unnest(cells[{first + 1}:{first + size}]) AS cell FROM cells"
            with explained("read the table"):
                cells = self.database.execute(query).fetchnumpy()["cell"]
            self._block = first, np.asarray(cells).reshape(len(self.values), -1)
        return self._block[1][:, index - first]

    def cell(self, row: int, index: int) -> str:
        if index in self.typed:
            return str(self.values[row, index])
        with explained("read the table"):
            return self.database.execute(f"SELECT cells[{index + 1}] FROM cells LIMIT 1 OFFSET {row}").fetchall()[0][0]

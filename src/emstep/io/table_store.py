"""A table's cells, held by DuckDB as one list of text per row, so that no query grows with the number of columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from emstep.errors import InputError
from emstep.io.cells import CellRules, quoted

MOST_CELLS = 500_000_000
BATCH_CELLS = 200_000
COLUMN_BLOCKS = 16  # text is fetched by blocks of columns, so reading every column takes this many passes at most


def connect() -> Any:
    import duckdb

    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    )
    database.execute("SET enable_progress_bar = false")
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
    if rows * columns > MOST_CELLS:
        raise InputError(f"{source} is over the limit of {MOST_CELLS:,} cells; save the numbers as a .npy file")


def load_rows(database: Any, rows: Iterable[Sequence[str]], width: int, source: str) -> None:
    """Fill the table `cells`. A batch travels as one string, cut at NUL, which no text table holds."""
    database.execute("CREATE OR REPLACE TABLE cells (cells VARCHAR[])")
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


def csv_rows_sql(path: str, delimiter: str, skip: int, width: int) -> str:
    """The rows of a regular CSV file. Nothing is sniffed, and a row of another length is an error."""
    columns = ", ".join(f"c{j}: 'VARCHAR'" for j in range(width))
    return f"""SELECT [{", ".join(f"c{j}" for j in range(width))}] AS cells FROM read_csv(
        {quoted(path)}, columns = {{{columns}}}, delim = {quoted(delimiter)}, skip = {skip}, header = false,
        auto_detect = false, quote = '"', escape = '"', nullstr = chr(1), compression = 'none',
        hive_partitioning = false)"""


def numbers_sql(rows: str, rules: CellRules) -> str:
    """Every cell of a query's rows as a float, row after row. Fetch it whole, or in batches."""
    return f"SELECT {rules.sql('cell')} AS value FROM (SELECT coalesce(unnest(cells), '') AS cell FROM ({rows}))"


class Store:
    """`values` has every cell as a float (see cells.py). The text stays in DuckDB until someone asks for it."""

    def __init__(self, values: np.ndarray, open_database: Callable[[], Any], typed: Iterable[int] = ()) -> None:
        self.values = values
        self._typed = frozenset(typed)  # the columns that the file itself stores as numbers
        self._open_database = open_database
        self._block: tuple[int, np.ndarray] | None = None

    @classmethod
    def of_text(cls, database: Any, width: int, rules: CellRules) -> "Store":
        values = database.execute(numbers_sql("FROM cells", rules)).fetchnumpy()["value"]
        return cls(np.asarray(values).reshape(-1, width), lambda: database)

    @cached_property
    def database(self) -> Any:
        return self._open_database()

    def take(self, columns: Sequence[int]) -> np.ndarray:
        """Some columns as a float64 array that the caller may change."""
        return np.ascontiguousarray(np.take(self.values, np.asarray(columns, dtype=np.intp), axis=1), dtype=np.float64)

    def column(self, index: int) -> np.ndarray:
        size = -(-self.values.shape[1] // COLUMN_BLOCKS)
        first = index - index % size
        if self._block is None or self._block[0] != first:
            query = f"SELECT coalesce(unnest(cells[{first + 1}:{first + size}]), '') AS cell FROM cells"
            with explained("read the table"):
                cells = self.database.execute(query).fetchnumpy()["cell"]
            self._block = first, np.asarray(cells).reshape(len(self.values), -1)
        return self._block[1][:, index - first]

    def rows(self, start: int, count: int) -> list[list[str]]:
        with explained("read the table"):
            found = self.database.execute(f"SELECT cells FROM cells LIMIT {count} OFFSET {start}").fetchall()
        return [[cell or "" for cell in cells] for (cells,) in found]

    def holds_text(self, index: int) -> bool:
        return index not in self._typed

    def cell(self, row: int, index: int) -> str:
        return self.rows(row, 1)[0][index] if self.holds_text(index) else str(self.values[row, index])

    def top(self) -> list[list[str]]:
        """A few rows of text, or none if the file has only numbers."""
        width = self.values.shape[1]
        return self.rows(0, min(200, max(8, 20_000 // width))) if len(self._typed) < width else []

"""DuckDB, which parses large files, reads Parquet and writes tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np

from emstep.data.cells import CellRules
from emstep.engine.values import Array
from emstep.errors import InputError

SETTINGS = {
    # That optimiser would lift the costly steps out of CASE branches, and run them for every cell.
    "disabled_optimizers": "'common_subexpressions'",
    # These three would keep whole row groups of a Parquet file in memory.
    "enable_external_file_cache": "false",
    "read_ahead_depth": "0",
    "disable_parquet_prefetching": "true",
    "parquet_metadata_cache": "true",
}


class Database:
    """Started by its first query, which takes a tenth of a second. A small text file needs none."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._connection: Any = None
        self._starting = Lock()

    @contextmanager
    def cursor(self, action: str | None = None) -> Iterator[Any]:
        """For one thread, on which its queries run in order. DuckDB's failures become messages."""
        import duckdb

        with self._starting:
            if self._connection is None:
                offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
                self._connection = duckdb.connect(config={**offline, "temp_directory": "", "threads": 1})
                self._connection.execute("; ".join(f"SET GLOBAL {name} = {value}" for name, value in SETTINGS.items()))
        try:
            with self._connection.cursor() as cursor:
                yield cursor.execute("SET enable_progress_bar = false")  # it would write to stdout
        except duckdb.OutOfMemoryException as error:
            raise MemoryError from error
        except duckdb.Error as error:
            raise InputError(f"cannot {action or f'read {self.source}'}: {str(error).splitlines()[0]}") from error
        except RuntimeError as error:
            if isinstance(cause := error.__cause__ or error.__context__, (KeyboardInterrupt, SystemExit)):
                raise cause from None
            if "interrupted" in str(error):
                raise KeyboardInterrupt from None
            raise


def scannable(numbers: Array) -> Array:
    """The same numbers in a form that DuckDB reads in place. It takes NaN as NULL."""
    kind = numbers.dtype.kind
    wide = {"f": np.float32 if numbers.itemsize <= 4 else np.float64, "u": np.uint64}.get(kind, np.int64)
    return np.ascontiguousarray(numbers, dtype=wide)


def fetch_numbers(cursor: Any, query: str, width: int, rules: CellRules) -> Array:
    """Every cell of a query's rows as a float (see cells.py)."""
    found = cursor.execute(f"SELECT {rules.sql('cell')} AS value FROM (SELECT unnest(cells) AS cell FROM ({query}))")
    return rules.without_codes(np.asarray(found.fetchnumpy()["value"]).reshape(-1, width))

"""Telling the kinds of file apart."""

import os
from typing import Any

from emstep.data.opening import LocalFile, source_name
from emstep.data.output import PathLike
from emstep.data.tables.delimited import read_text
from emstep.data.tables.grid import TooWide
from emstep.data.tables.options import TableOptions
from emstep.data.tables.table import Table
from emstep.data.tables.typed import read_array, read_memory, read_parquet
from emstep.data.tables.workbook import read_workbook
from emstep.errors import InputError

AUTOMATIC = TableOptions()
# By a file's first bytes, since a pipe has no name. PAR1 alone could be the name of a column.
READERS = {
    b"PK\x03\x04": read_workbook,
    b"\xd0\xcf\x11\xe0": read_workbook,
    b"PAR1\x15": read_parquet,
    b"PAR1\x19": read_parquet,
    b"\x93NUMPY": read_array,
}


def read_table(path: PathLike, options: TableOptions = AUTOMATIC) -> Table:
    """Read a local file, or standard input for "-"."""
    try:
        file = LocalFile(path)
        start = file.start()
        reader = next((reader for magic, reader in READERS.items() if start.startswith(magic)), read_text)
        return Table(reader(file, options))
    except TooWide as error:
        raise InputError(f"{source_name(path)} {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {source_name(path)}: {error.strerror or error}") from error


def open_table(data: Any, **reading: Any) -> Table:
    """A table from a path, "-" for standard input, a data frame, a dict of columns, an array, or a `Table`.

    `reading` are the fields of `TableOptions`: encoding, delimiter, decimal, skip, header, sheet and na.

    >>> open_table({"x": [1.5, None], "kind": ["a", "b"]}).numbers(["x"]).tolist()
    [[1.5], [nan]]
    """
    options = TableOptions(**reading)
    if isinstance(data, Table):
        return data
    return read_table(data, options) if isinstance(data, (str, os.PathLike)) else Table(read_memory(data, options))

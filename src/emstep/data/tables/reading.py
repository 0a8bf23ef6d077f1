"""Telling the kinds of file apart."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from emstep.data.opening import LocalFile, source_name
from emstep.data.output import PathLike
from emstep.data.tables.delimited import read_text
from emstep.data.tables.grid import TooWide
from emstep.data.tables.options import TableOptions
from emstep.data.tables.sheet import Sheet
from emstep.data.tables.table import Table
from emstep.data.tables.typed import IN_MEMORY, read_array, read_memory, read_parquet, read_statistical
from emstep.data.tables.workbook import read_workbook
from emstep.errors import InputError

AUTOMATIC = TableOptions()
# By a file's first bytes, since a pipe has no name. PAR1 alone could be the name of a column.
READERS: dict[bytes, Callable[[LocalFile, TableOptions], Sheet]] = {
    b"PK\x03\x04": read_workbook,
    b"\xd0\xcf\x11\xe0": read_workbook,
    b"PAR1\x15": read_parquet,
    b"PAR1\x19": read_parquet,
    b"\x93NUMPY": read_array,
    **dict.fromkeys([b"$FL2@(#)", b"$FL3@(#)"], partial(read_statistical, "sav")),
    b"<stata_dta>": partial(read_statistical, "dta"),
    # Up to Stata 12: the format's number, the byte order, and 1.
    **{bytes([form, order, 1]): partial(read_statistical, "dta") for form in range(104, 116) for order in (1, 2)},
    bytes(12) + b"\xc2\xea\x81\x60": partial(read_statistical, "sas7bdat"),
    b"HEADER RECORD*******LIB": partial(read_statistical, "xport"),
}


def read_table(path: PathLike | LocalFile, options: TableOptions = AUTOMATIC) -> Table:
    """Read a local file, or standard input for "-"."""
    with _naming(path.source if isinstance(path, LocalFile) else source_name(path)):
        file = path if isinstance(path, LocalFile) else LocalFile(path)
        start = file.start()
        reader = next((reader for magic, reader in READERS.items() if start.startswith(magic)), read_text)
        return Table(reader(file, options), options.not_na)


def open_table(data: Any, **reading: Any) -> Table:
    """A table from a path, "-" for standard input, a data frame, a dict of columns, an array, or a `Table`.

    `reading` are the fields of `TableOptions`: encoding, delimiter, decimal, skip, header, sheet, na, not_na
    and keep_empty.

    >>> open_table({"x": [1.5, None], "kind": ["a", "b"]}).numbers(["x"]).tolist()
    [[1.5], [nan]]
    """
    options = TableOptions(**reading)
    if isinstance(data, Table):
        return data
    if isinstance(data, (str, os.PathLike, LocalFile)):
        return read_table(data, options)
    with _naming(IN_MEMORY):
        return Table(read_memory(data, options), options.not_na)


@contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except TooWide as error:
        raise InputError(f"{source} {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}") from error

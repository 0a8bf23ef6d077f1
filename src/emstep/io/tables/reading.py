"""Telling the kinds of file apart."""

from emstep.errors import InputError
from emstep.io.opening import LocalFile, source_name
from emstep.io.output import PathLike
from emstep.io.tables.delimited import read_text
from emstep.io.tables.npy import read_array
from emstep.io.tables.options import TableOptions
from emstep.io.tables.parquet import read_parquet
from emstep.io.tables.table import Table
from emstep.io.tables.workbook import read_workbook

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
    except OSError as error:
        raise InputError(f"cannot read {source_name(path)}: {error.strerror or error}") from error

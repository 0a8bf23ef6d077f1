"""Tables as people save them: CSV and its relatives, Parquet, workbooks and NumPy arrays. See docs/tables.md."""

from emstep.io.tables.choice import choose_columns
from emstep.io.tables.options import TableOptions
from emstep.io.tables.reading import read_table
from emstep.io.tables.table import Table
from emstep.io.tables.writing import columns_writer

__all__ = ["Table", "TableOptions", "choose_columns", "columns_writer", "read_table"]

"""Tables as people save them: CSV and its relatives, Parquet, workbooks and NumPy arrays. See docs/tables.md."""

from emstep.data.tables.choice import choose_columns
from emstep.data.tables.options import TableOptions, split_reading
from emstep.data.tables.reading import open_table, read_table
from emstep.data.tables.table import Table
from emstep.data.tables.writing import columns_writer

__all__ = ["Table", "TableOptions", "choose_columns", "columns_writer", "open_table", "read_table", "split_reading"]

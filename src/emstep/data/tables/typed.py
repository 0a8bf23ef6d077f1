"""Tables whose columns have types: Parquet, NumPy, SPSS, Stata and SAS files, data frames and arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa

from emstep.data.cells import CellRules
from emstep.data.opening import LocalFile, reading
from emstep.data.scratch import Spool
from emstep.data.tables import arrow
from emstep.data.tables.arrow import Texts
from emstep.data.tables.grid import Grid, check_width
from emstep.data.tables.options import TableOptions
from emstep.data.tables.sheet import HEAD_ROWS, Sheet
from emstep.data.tables.store import Store, batch_length, cut, map_ahead
from emstep.data.tables.writing import spell_numbers
from emstep.engine.values import Array
from emstep.errors import InputError

IN_MEMORY = "the data"
TypedColumn = Any
"""An array of NumPy's or of Arrow's."""


def read_parquet(file: LocalFile, options: TableOptions) -> Sheet:
    from pyarrow.parquet import ParquetFile

    def opened() -> Any:
        file.check_unchanged()
        return ParquetFile(pa.OSFile(str(file.path)), buffer_size=1 << 16, pre_buffer=False)  # never a whole row group

    with reading(file.source), opened() as stored:
        names, facts = stored.schema_arrow.names, stored.metadata
    check_width(len(names))
    size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))

    def batches() -> Iterator[list[TypedColumn]]:
        with reading(file.source), opened() as stored:
            for batch in stored.iter_batches(
                batch_length(len(names), size / max(1, facts.num_rows)), use_threads=False
            ):
                yield batch.columns

    if not facts.num_rows or not names:
        raise InputError(f"{file.source} has no rows")
    return _read_batches(file.source, names, batches, facts.num_rows, options)


def read_array(file: LocalFile, options: TableOptions) -> Sheet:
    """The file is mapped and not copied."""
    try:
        array = np.asarray(np.load(file.path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError, SyntaxError, OverflowError, TokenError) as error:
        problem = "is cut short, damaged, or holds Python objects, which are never loaded"
        raise InputError(f"{file.source} {problem}") from error
    return _read_numpy(file.source, array, options)


def read_statistical(kind: str, file: LocalFile, options: TableOptions) -> Sheet:
    """A file of SPSS, Stata or SAS, whole. Its own missing values are missing, and labelled codes stay numbers."""
    try:
        import pyreadstat
    except ImportError:
        program = {"sav": "SPSS", "dta": "Stata"}.get(kind, "SAS")
        raise InputError(f"{file.source} is a file of {program}. To read it, pip install 'emstep[stats]'") from None
    with reading(file.source):
        read = getattr(pyreadstat, f"read_{kind}")
        columns, _ = read(str(file.path), output_format="dict", encoding=options.encoding)
    check_width(len(columns))
    return read_columns(file.source, list(columns), [_as_array(cells) for cells in columns.values()], options)


def read_memory(data: Any, options: TableOptions) -> Sheet:
    """A data frame of pandas, Polars or Arrow, a dict of columns, or an array. Its rows count from 0."""
    if hasattr(data, "iloc"):
        data = data.to_frame() if data.ndim == 1 else data
        columns = [_from_pandas(column) for _, column in data.items()]
        sheet = read_columns(IN_MEMORY, list(data.columns), columns, options)
    elif isinstance(data, Mapping):
        sheet = read_columns(IN_MEMORY, list(data), [_as_array(cells) for cells in data.values()], options)
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        table = pa.table(data)
        columns = [column.combine_chunks() for column in table.columns]
        sheet = read_columns(IN_MEMORY, table.column_names, columns, options)
    else:
        sheet = _read_numpy(IN_MEMORY, _as_array(data), options)
    sheet.lines = range(len(sheet.lines))
    return sheet


def _from_pandas(column: Any) -> TypedColumn:
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    try:
        converted = pa.array(column)
    except (pa.ArrowException, TypeError):  # sparse columns, or categories of several types
        return _as_array(column.tolist())
    return converted.combine_chunks() if isinstance(converted, pa.ChunkedArray) else converted


def _as_array(cells: Any) -> Array:
    if np.ma.isMaskedArray(cells):
        return np.ma.filled(cells.astype(float if cells.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(cells)
    except ValueError:
        raise InputError(f"the rows of {IN_MEMORY} differ in length") from None
    if array.dtype == object and array.ndim == 1 and all(cell is None or type(cell) is float for cell in array):
        return array.astype(float)
    is_mixed = array.dtype.kind == "U" and not isinstance(cells, np.ndarray)  # None and NaN would become words
    return np.array(cells, object) if is_mixed else array


def _read_numpy(source: str, array: Array, options: TableOptions) -> Sheet:
    header = array.dtype.names
    parts = [array[name] for name in header] if header else [array]
    if not all(part.dtype.kind in "biufUSTMmO" and 1 <= part.ndim <= (1 if header else 2) for part in parts):
        raise InputError(f"{source} holds {array.dtype} of shape {array.shape}, not rows and columns of reals or text")
    if not array.size:
        raise InputError(f"{source} is empty")
    if header:
        return read_columns(source, header, parts, options)
    array = array.reshape(len(array), -1)
    check_width(width := array.shape[1])
    if array.dtype.kind not in "biuf":
        return read_columns(source, range(width), list(array.T), options)

    def scan(columns: Sequence[int]) -> Iterator[Grid]:
        for rows in cut(len(array), batch_length(len(columns), 20 * len(columns))):
            yield Grid(spell_numbers(array[rows][:, columns].T.ravel(), missing="NA"), len(columns))

    rules = CellRules.of((), None, options.na)
    store = Store(array, scan, range(width))
    return Sheet(source, store, None, rules, range(1, len(array) + 1))


def read_columns(source: str, names: Sequence[Any], columns: Sequence[TypedColumn], options: TableOptions) -> Sheet:
    """Whole columns. Names that only number them, as pandas' 0, 1, 2 do, are no header."""
    if not columns or not len(columns[0]):
        raise InputError(f"{source} has no rows")
    if any(len(column) != len(columns[0]) or getattr(column, "ndim", 1) != 1 for column in columns):
        raise InputError(f"the columns of {source} must be flat and of one length")
    columns = [column / np.timedelta64(1, "s") if _is_duration(column) else column for column in columns]
    header = None if list(names) == list(range(len(names))) else list(map(str, names))
    count = len(columns[0])
    slices = cut(count, batch_length(len(columns)))
    return _read_batches(
        source, header, lambda: ([column[rows] for column in columns] for rows in slices), count, options
    )


def _is_duration(column: TypedColumn) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind == "m"


def _read_batches(
    source: str,
    header: Sequence[str] | None,
    batches: Callable[[], Iterable[list[TypedColumn]]],
    count: int,
    options: TableOptions,
) -> Sheet:
    first = next(iter(batches()))
    typed = [j for j, column in enumerate(first) if _holds_numbers(column)]
    worded = sorted(set(range(len(first))) - set(typed))
    sample = [cell for j in worded for cell in _spell(first[j][:HEAD_ROWS], ".").to_pylist()]
    rules = CellRules.of(sample, options.decimal, options.na)

    def text(columns: list[TypedColumn], chosen: Sequence[int]) -> Grid:
        return Grid(arrow.concatenate([_spell(columns[j], rules.decimal) for j in chosen]), len(chosen))

    def numbers(columns: list[TypedColumn]) -> Array:
        values = np.empty((len(columns), len(columns[0])))
        for j in typed:
            values[j] = _floats(columns[j])
        if worded:
            values[worded] = text(columns, worded).numbers(rules).T
        return np.ascontiguousarray(values.T)

    spool = Spool(float, (len(first),), count)
    for values in map_ahead(numbers, batches()):
        spool.add(values)
    store = Store(spool.finish(), lambda chosen: (text(columns, chosen) for columns in batches()), typed)
    return Sheet(source, store, header, rules, range(1, count + 1))


def _holds_numbers(column: TypedColumn) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind in "iuf"
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)


def _floats(column: TypedColumn) -> Array:
    if isinstance(column, np.ndarray):
        return column
    if pa.types.is_decimal(column.type):  # the direct cast can miss the nearest float
        column = arrow.cast(column, pa.string())
    values = arrow.to_numpy(arrow.cast(column, pa.float64()), float)
    return (
        np.where(arrow.to_numpy(arrow.call("is_null", column), bool), np.nan, values) if column.null_count else values
    )


def _spell(column: TypedColumn, decimal: str) -> Texts:
    """The cells as a CSV file would have them."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "iuf":
            return spell_numbers(column, decimal, "")
        if column.dtype.kind == "M":
            column = np.where(np.isnat(column), "", np.datetime_as_string(column, "auto"))
        return arrow.texts([_spell_object(cell, decimal) for cell in column.tolist()])
    if pa.types.is_floating(column.type):
        return spell_numbers(_floats(column).astype(f"f{column.type.byte_width}"), decimal, "")
    try:
        cells = arrow.call("coalesce", arrow.cast(column, pa.string()), arrow.texts([""])[0])
        cells.validate(full=True)
    except pa.ArrowException:  # lists, records, or bytes that are not text
        return arrow.texts([_spell_object(cell, decimal) for cell in column.to_pylist()])
    return arrow.replace(cells, ".", decimal) if decimal != "." and _holds_numbers(column) else cells


def _spell_object(cell: Any, decimal: str) -> str:
    if isinstance(cell, (float, np.floating)):
        return str(cell).replace(".", decimal) if cell == cell else ""
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return "" if cell is None or (text in ("<NA>", "NaT") and not isinstance(cell, str)) else text

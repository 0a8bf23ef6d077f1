"""Writing CSV that a spreadsheet opens safely and `read_table` reads back the same."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from emstep.data.cells import NEEDS_APOSTROPHE, NUMERAL, CellRules, Unit, quoted
from emstep.data.scratch import scratch_path
from emstep.data.tables.database import Database, scannable
from emstep.data.tables.store import Batch, Store, batch_length, cut, each_batch

Writer = Callable[[Path], None]

ANY_NUMERAL = "|".join(numeral.pattern for numeral in NUMERAL.values())
UNSAFE = re.compile(NEEDS_APOSTROPHE)
HARMLESS = re.compile(rf" *(?:{ANY_NUMERAL}|-+|-[iI]nf) *")


def as_text(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet would take it for a formula."""
    return "'" + text if UNSAFE.match(text) and not HARMLESS.fullmatch(text) else text


def csv_field(text: str, delimiter: str) -> str:
    text = as_text(text)
    return '"' + text.replace('"', '""') + '"' if re.search(_needs_quotes(delimiter), text) else text


def _needs_quotes(delimiter: str) -> str:
    # Quoting a tab or a semicolon as well keeps it from being taken for the delimiter when the file is read back.
    return f'["\r\n\t{re.escape(delimiter)}{";" if delimiter == "," else ""}]'


def _field_sql(cell: str, delimiter: str) -> str:
    """`csv_field` for a cell as it stood in a file, where an apostrophe already guards what follows it."""
    unsafe = f"NOT starts_with({cell}, '''') AND regexp_matches({cell}, {quoted('^' + NEEDS_APOSTROPHE)})"
    harmless = f"regexp_full_match({cell}, {quoted(HARMLESS.pattern)})"
    text = f"CASE WHEN {unsafe} AND NOT {harmless} THEN '''' || {cell} ELSE {cell} END"
    return f"""CASE WHEN regexp_matches({cell}, {quoted(_needs_quotes(delimiter))})
        THEN '"' || replace({text}, '"', '""') || '"' ELSE {text} END"""


class _Columns:
    """Arrays that DuckDB reads in place, each with the SQL that spells its values."""

    def __init__(self, delimiter: str, decimal: str) -> None:
        self.delimiter, self.decimal = delimiter, decimal
        self.arrays: dict[str, np.ndarray] = {}

    def _name(self, array: np.ndarray) -> str:
        self.arrays[name := f"a{len(self.arrays)}"] = array
        return name

    def number(self, array: np.ndarray) -> str:
        """NULL for NaN."""
        text = f"{self._name(scannable(array))}::VARCHAR"
        return text if self.decimal == "." else f"replace({text}, '.', ',')"

    def field(self, values: np.ndarray) -> str:
        if values.dtype.kind in "biuf":
            return f"coalesce({self.number(values)}, 'NA')"
        cells = values.tolist()
        fields = {value: self._spell(value) for value in set(cells)}
        return f"{self._name(np.array([fields[value] for value in cells], dtype=object))}::VARCHAR"

    def _spell(self, value: Any) -> str:
        if value is None or value != value or value == "":
            return "NA"
        if isinstance(value, float):
            return str(value).replace(".", self.decimal)
        return csv_field(str(value), self.delimiter)


def _as_arrays(columns: Mapping[str, Any], length: int) -> list[np.ndarray]:
    arrays = []
    for name, values in columns.items():
        if len(values) != length:
            raise ValueError(f"column {name!r} has {len(values)} values for {length} rows")
        if not isinstance(values, np.ndarray):
            numeric = all(isinstance(value, (int, float, np.number)) for value in values)
            values = np.array(values) if numeric else np.fromiter(values, object, length)
        arrays.append(values)
    return arrays


def _write(
    path: Path,
    batches: Sequence[Batch],
    names: Sequence[str] | None,
    marks: tuple[str, str],
    fields_of: Callable[[_Columns, slice], list[str]],
    with_cells: bool,
) -> None:
    """Each batch is spelled into a scratch file of its own, and those are joined in order."""

    def spell(batch: Batch) -> tuple[ExitStack, Path]:
        columns = _Columns(*marks)
        # One column of finished lines, since DuckDB's quoting knows no formulas.
        line = f"concat_ws({quoted(columns.delimiter)}, {', '.join(fields_of(columns, batch.rows))})"
        if names and len(names) == 1:  # an empty line would be read as a spacer
            line = f"""regexp_replace({line}, '^$', '""')"""
        part = (stack := parts.enter_context(ExitStack())).enter_context(scratch_path())
        with batch.query("write the table") as (cursor, query):
            sources = [query] if with_cells else []
            if columns.arrays:
                cursor.register("added", columns.arrays)
                sources.append("added")
            cursor.execute(
                f"""COPY (SELECT {line} FROM {" POSITIONAL JOIN ".join(sources)}) TO {quoted(str(part))}
                (FORMAT csv, HEADER false, QUOTE '', ESCAPE '', COMPRESSION 'none', USE_TMP_FILE false)"""
            )
        return stack, part

    def append(spelled: tuple[ExitStack, Path]) -> None:
        with spelled[0], spelled[1].open("rb") as part:
            shutil.copyfileobj(part, file, 1 << 20)

    with ExitStack() as parts, path.open("wb") as file:
        if names:
            file.write((marks[0].join(csv_field(name, marks[0]) for name in names) + "\n").encode())
        each_batch(batches, spell, append)


def columns_writer(columns: Mapping[str, Any], delimiter: str = ",", header: bool = True) -> Writer:
    """A new table from arrays or lists. None and NaN are written as NA."""
    count = len(next(iter(columns.values())))
    arrays = _as_arrays(columns, count)
    database = Database("the table")
    batches = [Batch(database, rows, lambda _: nullcontext("")) for rows in cut(count, batch_length(len(arrays)))]

    def fields_of(spelled: _Columns, rows: slice) -> list[str]:
        return [spelled.field(values[rows]) for values in arrays]

    return lambda path: _write(path, batches, list(columns) if header else None, (delimiter, "."), fields_of, False)


def cells_writer(
    store: Store,
    rules: CellRules,
    names: Sequence[str],
    worded: np.ndarray,
    added: Mapping[str, Any],
    fills: Mapping[int, np.ndarray],
    units: Mapping[int, Unit],
) -> Writer:
    """A store's cells with `added` beside them. `fills` has values for the missing cells of some columns."""
    arrays = _as_arrays(added, len(store.values))
    # A cell that was read as a plain number or a gap needs neither apostrophe nor quotes, which saves most time.
    guarded = worded | rules.grouped | bool(rules.na)
    guarded[list(units)] = True

    def fields_of(spelled: _Columns, rows: slice) -> list[str]:
        def cell(j: int) -> str:
            if j not in fills:
                return f"cells[{j + 1}]"
            fill = np.where(np.isnan(store.values[rows, j]), fills[j][rows], np.nan)
            text = spelled.number(fill)
            if j in units:
                text = f"{quoted(units[j].before)} || {text} || {quoted(units[j].after)}"
            return f"coalesce({text}, cells[{j + 1}])"

        fields = []
        for guard, group in groupby(range(len(guarded)), guarded.__getitem__):
            run = list(group)
            cells = f"cells[{run[0] + 1}:{run[-1] + 1}]"
            if any(j in fills for j in run):
                cells = f"[{', '.join(map(cell, run))}]"
            if guard:
                cells = f"list_transform({cells}, lambda cell: {_field_sql('cell', spelled.delimiter)})"
            joined = f"array_to_string({cells}, {quoted(spelled.delimiter)})"
            fields.append(joined if guard else f"replace(replace({joined}, chr(10), ' '), chr(13), ' ')")
        return fields + [spelled.field(values[rows]) for values in arrays]

    marks = "," if rules.decimal == "." else ";", rules.decimal
    return lambda path: _write(path, store.batches, names, marks, fields_of, True)

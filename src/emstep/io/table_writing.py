"""Writing CSV that a spreadsheet opens safely and `read_table` reads back the same."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from emstep.io.cells import NEEDS_APOSTROPHE, NUMERAL, CellRules, quoted
from emstep.io.table_store import Store, connect, explained, scannable

Writer = Callable[[Path], None]

ANY_NUMERAL = "|".join(numeral.pattern for numeral in NUMERAL.values())
UNSAFE = re.compile(NEEDS_APOSTROPHE)
HARMLESS = re.compile(rf" *(?:{ANY_NUMERAL}|-+|-[iI]nf) *")


def _field(text: str, delimiter: str) -> str:
    if UNSAFE.match(text) and not HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(_needs_quotes(delimiter), text) else text


def _needs_quotes(delimiter: str) -> str:
    # Quoting a tab or a semicolon as well keeps it from being taken for the delimiter when the file is read back.
    return f'["\r\n\t{re.escape(delimiter)}{";" if delimiter == "," else ""}]'


def _field_sql(cell: str, delimiter: str) -> str:
    """`_field` for a cell as it stood in a file, where an apostrophe already guards what follows it."""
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

    def field(self, values: Any) -> str:
        if not isinstance(values, np.ndarray):
            numeric = all(isinstance(value, (int, float, np.number)) for value in values)
            values = np.array(values) if numeric else np.fromiter(values, object, len(values))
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
        return _field(str(value), self.delimiter)


def _copy(
    database: Any, fields: Sequence[str], source: str, columns: _Columns, names: Sequence[str] | None, path: Path
) -> None:
    delimiter = columns.delimiter
    if columns.arrays:
        database.register("added", columns.arrays)
    title = delimiter.join(_field(name, delimiter) for name in names or ())
    # One column of finished lines, since DuckDB's header would rename x and X, and its quoting knows no formulas.
    line = f"concat_ws({quoted(delimiter)}, {', '.join(fields)})"
    if len(fields) == 1 and names and len(names) == 1:  # an empty line would be read as a spacer
        line = f"""regexp_replace({line}, '^$', '""')"""
    ending = f", PREFIX {quoted(title + chr(10))}, SUFFIX {quoted(chr(10))}" if names else ""
    try:
        database.execute(
            f"""COPY (SELECT {line} FROM {source}) TO {quoted(str(path.absolute()))} (FORMAT csv, HEADER false,
            QUOTE '', ESCAPE '', COMPRESSION 'none', USE_TMP_FILE false{ending})"""
        )
    finally:
        database.unregister("added")


def _same_length(columns: Mapping[str, Any], length: int) -> None:
    for name, values in columns.items():
        if len(values) != length:
            raise ValueError(f"column {name!r} has {len(values)} values for {length} rows")


def columns_writer(columns: Mapping[str, Any], delimiter: str = ",", header: bool = True) -> Writer:
    """A new table from arrays or lists. None and NaN are written as NA."""
    count = len(next(iter(columns.values())))
    _same_length(columns, count)

    def write(path: Path) -> None:
        if not count:
            title = delimiter.join(_field(name, delimiter) for name in columns) + "\n"
            path.write_text(title if header else "", encoding="utf-8", newline="")
            return
        arrays = _Columns(delimiter, ".")
        fields = [arrays.field(values) for values in columns.values()]
        with explained("write the table"), connect() as database:
            _copy(database, fields, "added", arrays, list(columns) if header else None, path)

    return write


def cells_writer(
    store: Store, rules: CellRules, names: Sequence[str], added: Mapping[str, Any], fills: Mapping[int, np.ndarray]
) -> Writer:
    """A store's cells with `added` beside them. `fills` replaces cells of some columns, wherever it is not NaN."""
    _same_length(added, len(store.values))

    def write(path: Path) -> None:
        arrays = _Columns("," if rules.decimal == "." else ";", rules.decimal)
        delimiter = quoted(arrays.delimiter)
        # A cell that was read as a plain number or a gap needs neither apostrophe nor quotes, which saves most time.
        guarded = np.isinf(store.values).any(axis=0) | rules.grouped | bool(rules.na)
        fields = []
        for guard, group in groupby(range(len(guarded)), guarded.__getitem__):
            run = list(group)
            cells = f"cells[{run[0] + 1}:{run[-1] + 1}]"
            if any(j in fills for j in run):
                each = (f"coalesce({arrays.number(fills[j]) if j in fills else 'NULL'}, cells[{j + 1}])" for j in run)
                cells = f"[{', '.join(each)}]"
            if guard:
                cells = f"list_transform({cells}, lambda cell: {_field_sql('cell', arrays.delimiter)})"
            joined = f"array_to_string({cells}, {delimiter})"
            fields.append(joined if guard else f"replace(replace({joined}, chr(10), ' '), chr(13), ' ')")
        fields += [arrays.field(values) for values in added.values()]
        source = "cells POSITIONAL JOIN added" if arrays.arrays else "cells"
        with explained("write the table"):
            _copy(store.database, fields, source, arrays, names, path)

    return write

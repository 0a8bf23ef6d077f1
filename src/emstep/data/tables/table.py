"""A table that has been read: its columns as numbers, text or labels."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import inf, isfinite
from typing import Any, Literal, NamedTuple

import numpy as np

from emstep.data.cells import OTHER_MARK, is_numeral, label_key, label_keys, plain_text
from emstep.data.names import Names, column_names, listing
from emstep.data.scratch import by_rows, first_row, row_slices
from emstep.data.tables import labels
from emstep.data.tables.kinds import CODE, ID_NAME, ROW_NAMES, Profile, is_counter, is_distinct, is_whole
from emstep.data.tables.labels import Coder, TooManyLabels
from emstep.data.tables.sheet import Sheet
from emstep.data.tables.store import TOP_ROWS
from emstep.data.tables.writing import Writer, cells_writer
from emstep.diagnostics import Reading
from emstep.errors import InputError

Kind = Literal["number", "text", "id", "constant", "empty"]


class _Distinct(NamedTuple):
    """The distinct cells of a column."""

    texts: list[str | None]  # None if missing
    values: np.ndarray
    counts: np.ndarray
    spread: Callable[[np.ndarray], np.ndarray]  # from an entry for each of them to an entry for each row


class Table:
    """Named columns, each available as numbers, text or labels. `open_table` makes one. Rows count from 0.

    `notes` says what was skipped or assumed. It can grow when `labels` is called, so collect it last.

    >>> from emstep.data.tables import open_table
    >>> table = open_table({"dose": ["1.5", "n/a", "3"], "arm": ["b", "a", "b"]})
    >>> table.numbers(["dose"]).ravel().tolist(), table.labels("arm")[0]
    ([1.5, nan, 3.0], ['a', 'b'])
    """

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self._store, self._rules = sheet, sheet.store, sheet.rules
        self.source = sheet.source
        self.n_rows, width = sheet.store.values.shape
        self.has_header = sheet.header is not None
        self.names = column_names(sheet.header, width)
        if not self.n_rows:
            raise InputError(f"{self.source} has a header but no rows of data. If that row is data, pass --no-header")
        self._coder = Coder(sheet.store)
        self._names = Names(self.names, self.source)
        self.notes: list[Reading] = []
        for text in sheet.notes:
            self._note(text)
        if self._rules.decimal == ",":
            self._note("read decimal commas")
        if self._rules.grouped and (cell := self._grouped_cell()):
            self._note(f"read {cell} as {self._rules.number(cell):.0f}; --decimal names the decimal mark")
        if units := [f"{self.names[j]} ({unit.key})" for j, unit in sheet.column_units.items()]:
            self._note(f"read as numbers, without the unit: {listing(units)}")
        given = [plain_text(cell) for cell in sheet.header or ()]
        if repeated := [name for name, count in Counter(given).items() if name and count > 1]:
            self._note(f"repeated column names got a suffix, as in {repeated[0]}.1: {listing(repeated)}")

    def _grouped_cell(self) -> str | None:
        grouper, rules = OTHER_MARK[self._rules.decimal], self._rules
        cells = (cell for j, column in enumerate(self._store.top) if j not in self._store.typed for cell in column)
        whole = (cell.strip() for cell in cells if grouper in cell and rules.decimal not in cell)
        return next((cell for cell in whole if isfinite(rules.number(cell))), None)

    def _note(self, text: str) -> None:
        if (text := f"{self.source}: {text}") not in self.notes[-100:]:
            self.notes.append(Reading(text))

    def find(self, name: str) -> str:
        """The column's name as the table spells it."""
        try:
            return self._names.find(name)
        except InputError as error:
            line = self._sheet.lines[0]
            if line <= 1 or label_key(name) not in (label_key(cells[0]) for cells in self._store.top):
                raise
            raise InputError(f"{error}. If {self._sheet.unit} {line} is the header, pass --skip {line - 1}") from None

    def _at(self, name: str) -> int:
        return self._names.position(name)

    def place(self, row: int, column: str | None = None) -> str:
        """For messages, such as "data.csv, line 3, column 'x'"."""
        where = f"{self.source}, {self._sheet.unit} {self._sheet.lines[row]}"
        return where if column is None else f"{where}, column {column!r}"

    def cell(self, row: int, name: str) -> str:
        """One cell without its surrounding spaces, which costs far less than the column's `text`."""
        return plain_text(self._store.cell(row % self.n_rows, self._at(name)))

    def holds_numbers(self, name: str) -> bool:
        """Whether every cell is a number or missing."""
        j = self._at(name)
        return not (self._profile.words[j] or self._profile.doubtful[j])

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """An array (rows, columns), with NaN where a cell is missing.

        A small one is new and float64. A large one is memory-mapped, and may be read-only or a file's own float32.
        """
        columns = [self._at(name) for name in names]
        if strays := sorted(self._at(name) for name in names if not self.holds_numbers(name)):
            row = first_row(lambda block: np.isinf(block[:, strays]).any(1), self._store.values) or 0
            j = strays[np.isinf(self._store.values[row, strays]).argmax()]
            cell = self.cell(row, self.names[j])
            message = f"{self.place(row, self.names[j])}: {self._rules.complaint(cell)}"
            if row == 0 and len(strays) == len(columns) and self._sheet.lines[0] > 1 and not is_numeral(cell):
                message += f". If this row is the header, pass --skip {self._sheet.lines[0] - 1}"
            raise InputError(message)
        return self._store.take(columns)

    def few_values(self, names: Sequence[str], most: int) -> dict[str, np.ndarray]:
        """The sorted distinct numbers of those columns that have no more than `most`."""
        values = self._store.values
        found = {name: np.empty(0) for name in names}
        for rows in (slice(100), *row_slices(values)):
            for name, known in list(found.items()):
                part = values[rows, self._at(name)]
                found[name] = np.union1d(known, part[~np.isnan(part)])
                if len(found[name]) > most:
                    del found[name]
        return found

    def _distinct(self, j: int, most: float = inf) -> _Distinct:
        coded = self._coder.column(j, most)
        used = np.flatnonzero(counts := coded.counts())
        if len(used) > most:
            raise TooManyLabels
        texts: list[str | None] = [plain_text(coded.cells[code]) for code in used.tolist()]
        # Beside 0 and 1, or 1 to 5, "None" and "-" are gaps. Beside words they are answers.
        numeric = self._profile.numbers[j] > 0 and not self._profile.words[j]
        for code in np.flatnonzero(np.isnan(coded.numbers[used])):
            if numeric or self._rules.is_missing_label(texts[code] or ""):
                texts[code] = None

        def spread(entries: np.ndarray) -> np.ndarray:
            by_code = np.empty(len(counts), entries.dtype)
            by_code[used] = entries
            return (
                by_code[coded.codes] if entries.dtype == object else by_rows(by_code.take, coded.codes, entries.dtype)
            )

        return _Distinct(texts, coded.numbers[used], counts[used], spread)

    def count_labels(self, name: str) -> float:
        """Infinite for a column with too many to be labels, which is then not read to its end."""
        try:
            distinct = self._distinct(self._at(name), labels.MOST_LABELS)
        except TooManyLabels:
            return inf
        present = [text for text in distinct.texts if text is not None]
        return len(set(map(label_keys(present), present)))

    def text(self, name: str) -> np.ndarray:
        """An object array of each cell without its surrounding spaces, None where it is missing."""
        distinct = self._distinct(self._at(name))
        return distinct.spread(np.array(distinct.texts, dtype=object))

    def labels(self, name: str) -> tuple[list[str], np.ndarray]:
        """The sorted levels and each row's code, -1 where missing. `label_keys` tells levels apart."""
        texts, values, tally, spread = self._distinct(self._at(name))
        key_of = label_keys(text for text in texts if text is not None)
        present = [(key_of(text), text, code) for code, text in enumerate(texts) if text is not None]
        numbers = values.tolist() if np.isfinite(values[[code for *_, code in present]]).all() else [0] * len(texts)
        counts = tally.tolist()
        # The commonest spelling of each level comes first, and names it.
        order = sorted((numbers[code], key, -counts[code], text, code) for key, text, code in present)
        levels: list[str] = []
        recode, previous, merged = [-1] * len(texts), None, None
        for _, key, _, text, code in order:
            if key != previous:
                previous = key
                levels.append(text)
            elif text != levels[-1]:
                merged = merged or f"{levels[-1]!r} and {text!r}"
            recode[code] = len(levels) - 1
        if merged:
            self._note(f"in column {self.find(name)!r}, labels such as {merged} count as one")
        return levels, spread(np.array(recode))

    @cached_property
    def _profile(self) -> Profile:
        return Profile(self._store.values)

    def kind(self, name: str) -> Kind:
        """A column that is mostly numbers is a number, so that `numbers` reports the words in it."""
        j = self._at(name)
        profile, values = self._profile, self._store.values[:, j]
        given = plain_text(self._sheet.header[j]) if self._sheet.header else None
        row_names = given is not None and (j == 0 or given.startswith("__")) and bool(ROW_NAMES.fullmatch(given))
        named = len(self.names) > 1 and (row_names or bool(given and ID_NAME.fullmatch(given)))
        words = 0 if j in self._store.typed else profile.words[j]  # else they are infinities
        if profile.missing[j] == self.n_rows or profile.numbers[j] < words:
            return self._text_kind(j, named)
        if not self.holds_numbers(name):
            return "number"
        if named and self.n_rows > 1 and is_whole(values) and (row_names or is_distinct(values)):
            return "id"
        if not profile.varies[j]:
            return "constant"
        if len(self.names) > 1 and is_counter(values):
            return "id"
        return "text" if j not in self._store.typed and self._is_coded(j) else "number"

    def _is_coded(self, j: int) -> bool:
        if (self._store.values[:TOP_ROWS, j] % 1 > 0).any():
            return False
        cells = [cell.strip() for cell in self._store.top[j]]
        return any(map(CODE.fullmatch, cells)) and not any("." in cell or "," in cell for cell in cells)

    def _text_kind(self, j: int, named: bool) -> Kind:
        if j in self._store.typed:
            return "empty"
        if not named:
            first = set(map(plain_text, self._store.top[j]))
            if len({label_key(text) for text in first if not self._rules.is_missing_label(text)}) > 1:
                return "text"
        if (count := self.count_labels(self.names[j])) < 2:
            return "constant" if count else "empty"
        return "id" if named and (count == inf or len(self._distinct(j).texts) == self.n_rows) else "text"

    def writer(self, added: Mapping[str, Any] | None = None, filled: Mapping[str, np.ndarray] | None = None) -> Writer:
        """A CSV of the original cells, with `added` columns beside them and the gaps of `filled` columns filled."""
        added = added or {}
        given = self._sheet.header or self.names
        # A blank name stays blank, so that row names are still row names when read back.
        names = [name if plain_text(cell) else "" for name, cell in zip(self.names, given, strict=True)]
        taken = set(map(label_key, self.names))
        for name in added:
            while label_key(name) in taken:
                name = f"emstep_{name}"
            taken.add(label_key(name))
            names.append(name)
        columns = {self._at(name): values for name, values in (filled or {}).items()}
        fills = {j: values for j, values in columns.items() if self._profile.missing[j]}
        return cells_writer(self._store, self._rules, names, added, fills, self._sheet.column_units)

"""Which of a table's columns a command uses."""

from collections import Counter
from collections.abc import Sequence

from emstep.data.cells import label_key, shorten
from emstep.data.tables.kinds import ID_NAME, ROW_NAMES
from emstep.data.tables.table import Table
from emstep.errors import InputError


def choose_columns(
    table: Table, wanted: Sequence[str] | None, exclude: Sequence[str] = (), text: bool = False
) -> tuple[list[str], dict[str, str]]:
    """The `wanted` columns, or else every usable one; and the kind of each column that was left out unasked.

    `exclude` names the columns that have another job, such as weights.
    """
    excluded = {table.find(name) for name in exclude}
    if wanted is not None:
        names = [table.find(name) for name in _rejoined(table, wanted)]
        if not names:
            raise InputError("--columns names no column")
        if twice := [name for name, count in Counter(names).items() if count > 1 or name in excluded]:
            raise InputError(f"column {twice[0]!r} is named twice")
        return names, {}
    kinds = {name: table.kind(name) for name in table.names if name not in excluded}
    names = [name for name, kind in kinds.items() if kind == "number" or (text and kind == "text")]
    if not names and excluded:  # 0, 1, 2, ... beside weights are the values of a frequency table
        names = [name for name, kind in kinds.items() if kind == "id" and not _names_rows(table, name)]
    used = set(names)
    left_out: dict[str, str] = {name: kind for name, kind in kinds.items() if name not in used}
    if not names:
        found = ", ".join(f"{shorten(name)!r} is {kind}" for name, kind in list(left_out.items())[:10])
        raise InputError(
            f"{table.source} has no usable column{'' if text else ' of numbers'}{': ' if found else ''}{found}. "
            "Name columns with --columns, or check --delimiter and --skip"
        )
    return names, left_out


def _names_rows(table: Table, name: str) -> bool:
    return bool(ID_NAME.fullmatch(name) or ROW_NAMES.fullmatch(name) or (table.has_header and name == "V1"))


def _rejoined(table: Table, parts: Sequence[str]) -> list[str]:
    """Puts together again a name such as "length, cm" that --columns split at its comma."""
    commas = {tuple(map(label_key, name.split(","))): name for name in table.names if "," in name}
    sizes = sorted({len(key) for key in commas}, reverse=True)
    names, at = [], 0
    while at < len(parts):
        keys = (tuple(map(label_key, parts[at : at + size])) for size in sizes)
        key = next((key for key in keys if key in commas), None)
        names.append(parts[at] if key is None else commas[key])
        at += len(key) if key else 1
    return names

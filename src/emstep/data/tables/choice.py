"""Which of a table's columns a command uses."""

from collections import Counter
from collections.abc import Collection, Sequence

from emstep.data.cells import label_key, shorten
from emstep.data.tables.table import Table
from emstep.errors import InputError

# With nothing better, these are what the user came to model: 0, 1, 2, ... beside weights are a frequency table.
LAST_RESORTS = ("label", "counter", "time")


def choose_columns(
    table: Table,
    wanted: Sequence[str] | None,
    exclude: Sequence[str] = (),
    text: bool = False,
    also: Collection[str] = (),
) -> tuple[list[str], dict[str, str]]:
    """The `wanted` columns, or else the measurements; and the role of each column that was left out unasked.

    `exclude` names the columns that have another job, such as weights. `text` and the roles in `also` are taken as
    well. Far-off codes for missing in the chosen columns become missing, with a note.

    >>> from emstep.data.tables import open_table
    >>> choose_columns(open_table({"id": [7, 9], "day": ["2024-05-01", "2024-05-02"], "mg": [1.5, 2.5]}), None)
    (['mg'], {'id': 'id', 'day': 'time'})
    """
    excluded = {table.find(name) for name in exclude}
    if wanted is None:
        names, left_out = _by_role(table, excluded, text, also)
    else:
        names, left_out = [table.find(name) for name in _rejoined(table, wanted)], {}
        if not names:
            raise InputError("--columns names no column")
        if twice := [name for name, count in Counter(names).items() if count > 1 or name in excluded]:
            raise InputError(f"column {twice[0]!r} is named twice")
    table.screen(names)
    return names, left_out


def _by_role(table: Table, excluded: set[str], text: bool, also: Collection[str]) -> tuple[list[str], dict[str, str]]:
    roles = {name: table.role(name) for name in table.names if name not in excluded}

    def is_readable(name: str) -> bool:
        return text or table.holds_numbers(name)

    taken = {*also, "text"} if text else also
    names = [name for name, role in roles.items() if role == "measurement" or (role in taken and is_readable(name))]
    for resort in LAST_RESORTS if excluded else LAST_RESORTS[:1]:
        names = names or [name for name, role in roles.items() if role == resort and is_readable(name)]
    used = set(names)
    left_out: dict[str, str] = {name: role for name, role in roles.items() if name not in used}
    if not names:
        found = ", ".join(f"{shorten(name)!r} is {role}" for name, role in list(left_out.items())[:10])
        raise InputError(
            f"{table.source} has no usable column{'' if text else ' of numbers'}{': ' if found else ''}{found}. "
            "Name columns with --columns, or check --delimiter and --skip"
        )
    return names, left_out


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

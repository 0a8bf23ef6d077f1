"""What a row looks like, before it is known what the row is."""

from collections import Counter
from collections.abc import Sequence

from emstep.data.cells import MISSING, SPACES, split_unit


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip(SPACES))


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip(SPACES)


def has_unit(cells: Sequence[str]) -> bool:
    return any(split_unit(cell)[1] for cell in cells)


def reach(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that is filled."""
    count = len(cells)
    while count and not cells[count - 1].strip(SPACES):
        count -= 1
    return count


def usual_length(rows: Sequence[Sequence[str]]) -> int:
    """The length of row that holds most of the cells, leaving aside the top of the file, where titles are."""
    lengths = list(map(len, rows))
    if lengths and lengths.count(lengths[0]) == len(lengths):
        return lengths[0]
    everywhere, lower = Counter(lengths), Counter(lengths[len(rows) // 4 :])
    return max(lower, key=lambda length: (everywhere[length] > 1, lower[length] * length), default=1)


def is_hashed(cells: Sequence[str]) -> bool:
    """Whether a row may be a comment. It may also start with a colour, a rank or a spreadsheet's error value."""
    first = cells[0].strip(SPACES) if cells else ""
    return first[:1] == "#" and first not in MISSING and not (first.isupper() and first[-1] in "!?")


def is_plain(cells: Sequence[str]) -> bool:
    """Neither blank nor perhaps a comment. The first character of most rows shows it."""
    return bool(cells) and ("#" < cells[0][:1] < "~" or not (is_blank(cells) or is_hashed(cells)))

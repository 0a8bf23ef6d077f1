"""Where a table starts among the first rows of a file, and whether a row names its columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from emstep.data.cells import SPACES, CellRules, is_numeral, plain_text
from emstep.data.tables.grid import TextRow
from emstep.data.tables.options import TableOptions
from emstep.data.tables.rows import filled, has_unit, is_blank, is_hashed, is_plain, reach
from emstep.data.tables.top import Top
from emstep.errors import InputError

ANSWER_NAMES = {"Response", "Open-Ended Response"}  # SurveyMonkey's, below a question that has one column


@dataclass(frozen=True)
class Layout:
    header: list[str] | None  # one cell per column; R's missing first name is filled in as ""
    width: int
    first_line: int  # rows from here on are data
    titles: list[TextRow]
    numeric: list[int]  # the columns that hold mostly numbers in the first rows
    rules: CellRules
    more_header: Sequence[TextRow] = ()  # units, questions or tickers below the names
    guessed: bool = False  # whether the header, or the lack of one, is our own finding
    short_header: bool = False
    doubtful_header: bool = False  # numbers, or labels with nothing to set them apart from the labels below


def find_layout(head: Sequence[TextRow], options: TableOptions, source: str, rules: CellRules) -> Layout:
    plain = [row for row in head if is_plain(row.cells)]
    rows = plain if len(plain) == len(head) else [row for row in head if not is_blank(row.cells)]
    if not rows:
        raise InputError(f"{source} is empty" + (f" after --skip {options.skip}" if options.skip else ""))
    plain = plain or rows
    top = Top(plain, rules)
    marked = top.marked_header() if options.header is not False else None
    start = marked.start if marked else top.first_row() if options.skip is None else 0
    if (hashed := top.hashed_header(rows, start, options)) is not None:
        first, named = hashed, True
    else:
        first = plain[start]
        named = bool(marked) or top.is_header(start, source) if options.header is None else options.header
    titles = [row for row in rows if row.line < first.line]
    body = [row.cells for row in plain if row.line > first.line]
    if not named:
        if (
            titles
            and titles[-1].line == first.line - 1
            and 1 < filled(titles[-1].cells) == len(titles[-1].cells) < top.width
            and not is_hashed(titles[-1].cells)
        ):
            raise InputError(
                f"{source}, line {titles[-1].line}: {len(titles[-1].cells)} names for {top.width} columns. "
                f"Correct the header, set --delimiter, or pass --skip {titles[-1].line} if it is a title"
            )
        first_line = titles[-1].line + 1 if titles else head[0].line if "" in rules.na else first.line
        return Layout(None, top.width, first_line, titles, top.numeric, rules, guessed=options.header is None)
    header = [cell.lstrip(" ") for cell in first.cells]
    if short := len(header) == top.width - 1 and _has_row_names([cells for cells in body if len(cells) >= top.width]):
        header.insert(0, "")
    header = header[: max(reach(header), top.width)]
    numeric = [j for j in top.numeric if j < len(header)]
    more = [] if hashed else plain[start + 1 : marked.stop] if marked else top.more_header(start + 1)
    first_line = (more or [first])[-1].line + 1
    above = titles[-1].cells if titles and titles[-1].line + 1 == first.line else []
    header = _stacked_names(above, header, [row.cells for row in more])
    unproven = not (numeric or any(map(has_unit, body[:1])) or short or hashed or marked or top.recurs(start + 1))
    doubtful = unproven or any(is_numeral(header[j]) for j in numeric)
    guessed = options.header is None
    return Layout(header, len(header), first_line, titles, numeric, rules, more, guessed, short, doubtful)


def _stacked_names(above: list[str], header: list[str], below: Sequence[list[str]]) -> list[str]:
    """The header, completed from the rows around it where its names repeat: "Close AAPL", "Close MSFT"."""
    if not (above or below):
        return header
    header, width = list(header), len(header)
    if len(below) > 1 and reach(below[-1]) == 1:  # pandas puts the name of the index in a row of its own
        header[0], below = below[-1][0], [["", *cells[1:]] for cells in below[:-1]]
    named = [name for name in map(plain_text, header) if name]
    is_lower = len(set(named)) < len(named) or not ANSWER_NAMES.isdisjoint(named)
    is_lower = is_lower and len(above) == width and filled(above) > 1
    if not (is_lower or below):
        return header
    upper, lower = (above, header) if is_lower else (header, [*below[0], *[""] * width][:width])
    groups = list(accumulate(map(plain_text, upper), _merged))
    counts, names = Counter(groups), []
    for cell, group, own in zip(header, groups, map(plain_text, lower), strict=True):
        is_joined = is_lower or (group and counts[group] > 1)
        names.append(f"{group} {'' if own in ANSWER_NAMES else own}".strip() if is_joined else cell)
    return names if len(set(names)) == width else header


def _merged(left: str, cell: str) -> str:
    """A merged cell is saved in its first column only."""
    return cell or left


def _has_row_names(body: Sequence[Sequence[str]]) -> bool:
    """R's write.table leaves the header one field short. So does a decimal comma without quotes, which is an error."""
    names = [cells[0].strip(SPACES) for cells in body]
    if len(set(names) - {""}) < len(names):
        return False
    if all(name.isdigit() for name in names):
        counted = names == [str(number) for number in range(1, len(names) + 1)]
        return counted or not all(cell.strip().isdigit() for cells in body for cell in cells[1:2])
    return 2 * sum(map(is_numeral, names)) < len(names)

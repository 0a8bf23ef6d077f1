"""Which delimiter a text file has."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from emstep.data.cells import MISSING_AMONG_NUMBERS, is_numeral, split_unit
from emstep.data.tables.grid import TextRow
from emstep.data.tables.options import TableOptions
from emstep.data.tables.rows import is_blank, is_plain, usual_length
from emstep.errors import InputError

COMMA_NUMBER = re.compile(r"[+-]?[0-9][0-9.]*,([0-9]+)(?:[eE][+-]?[0-9]+)?")


def choose_delimiter(
    lines: Sequence[str], rows_with: Callable[[str], list[TextRow]], options: TableOptions, source: str
) -> str:
    """The delimiter that gives most of the first `lines` one length. `rows_with` splits them at a delimiter.

    Libraries' sniffers split decimal commas, know no runs of spaces, or take one ragged row for the table.
    """

    @cache
    def split(delimiter: str) -> list[list[str]]:
        rows = [row.cells for row in rows_with(delimiter)]
        return list(filter(is_plain, rows)) or [cells for cells in rows if not is_blank(cells)]

    text = "".join(lines)
    shares = {mark: _share_of_one_length(split(mark)) if mark in text else 0.0 for mark in "\t;,|"}
    best = max(shares, key=shares.__getitem__)
    if shares[best] > 0.5 and (best != "," or not (" " in text or "\t" in text)):
        return ";" if best == "," and _is_one_column(split(","), lines, options, source) else best
    spaced = split(" ")
    by_spaces, lower = _share_of_one_length(spaced), spaced[len(spaced) // 2 :]
    numerals = [
        is_numeral(cell) for cells in lower[:20] for cell in cells[:100] if cell.lower() not in MISSING_AMONG_NUMBERS
    ]
    if best == "," and by_spaces >= max(shares[","], 0.5) and all(numerals) and _no_loose_commas(lower):
        return " "
    ends_evenly = len({len(cells) for cells in split(best)[-3:]} | {usual_length(split(best))}) == 1
    if shares[best] > 0.5 or (shares[best] > 0 and (ends_evenly or shares[best] >= by_spaces)):
        return ";" if best == "," and _is_one_column(split(","), lines, options, source) else best
    if lower and len(spaced[0]) == 1 and _are_single_numbers(lines[1:]):  # under a header of one word
        return ";" if "," in text else ","
    if by_spaces == 1 or (by_spaces >= 0.5 and (any(numerals) or len(lower[-1]) > 2)):
        return " "
    return ";" if any(COMMA_NUMBER.fullmatch(line.strip()) for line in lines) else ","


def _share_of_one_length(rows: Sequence[Sequence[str]]) -> float:
    """The share of rows that have the usual length, or 0 if that is one cell."""
    usual = usual_length(rows)
    return list(map(len, rows)).count(usual) / len(rows) if usual > 1 else 0.0


def _are_single_numbers(lines: Sequence[str]) -> bool:
    """12 345 is one number, and so is 12 kg."""
    cells = [split_unit(line) for line in lines if line.strip().lower() not in MISSING_AMONG_NUMBERS]
    return len({unit for _, unit in cells}) == 1 and all(is_numeral(text) for text, _ in cells)


def _no_loose_commas(rows: Sequence[Sequence[str]]) -> bool:
    """`1,5 2,5` is two decimals, but `1, 5` is two integers."""
    return not any(cell.endswith(",") for cells in rows for cell in cells)


def _is_one_column(rows: Sequence[Sequence[str]], raw: Sequence[str], options: TableOptions, source: str) -> bool:
    """Whether the commas of rows such as 3,25 lie inside numbers."""

    def joined(cells: Sequence[str]) -> str:
        return split_unit(",".join(cell.strip() for cell in cells))[0]

    if not any(is_numeral(joined(cells)) for cells in rows[:: -1 - len(rows) // 10]):
        return False
    lines = list(map(joined, rows))
    start = next((i for i, line in enumerate(lines) if is_numeral(line)), len(lines))
    body = [line for line in lines[start:] if line.lower() not in MISSING_AMONG_NUMBERS]
    if not body or sum(map(is_numeral, body)) < 0.9 * len(body) or (start and len(rows[start - 1]) > 1):
        return False
    if start or options.decimal == ",":
        return True
    if (raw[0].startswith("#") and raw[0].count(",") == 1) or ", " in raw[-1]:  # a header "# x,y", or a row "1, 2"
        return False
    fractions = [match[1] for match in map(COMMA_NUMBER.fullmatch, body) if match and "." not in match[0]]
    if len(fractions) < sum("," in line for line in body) or options.decimal == ".":
        return False
    if any(len(digits) > 1 and digits[0] == "0" for digits in fractions) or len(fractions) < 0.9 * len(lines):
        return True
    # Decimals are written to one length, or else without their last zeros.
    if len(set(map(len, fractions))) > 1 and any(digits[-1] == "0" for digits in fractions):
        return False
    raise InputError(
        f"{source}: rows such as {body[0]!r} may be two whole numbers or one with a decimal comma. "
        "Pass --delimiter , or --decimal , to say which"
    )

"""Delimited text as rows of cells, with the line on which each row starts."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TextIO

from emstep.data.cells import MISSING_AMONG_NUMBERS, is_numeral, split_unit
from emstep.data.tables.layout import Row, is_blank, is_hashed, usual_length
from emstep.data.tables.options import TableOptions
from emstep.errors import InputError

LONGEST_LINE = 1 << 24
COMMA_NUMBER = re.compile(r"[+-]?[0-9][0-9.]*,([0-9]+)(?:[eE][+-]?[0-9]+)?")


def text_lines(file: TextIO, source: str) -> Iterator[str]:
    while line := file.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise InputError(f"{source} has a line over the limit of 16 MiB")
        if "\0" in line:
            raise InputError(f"{source} is not a text table. If it is UTF-16, pass --encoding utf-16-le")
        yield line


def split_rows(lines: Iterable[str], delimiter: str, source: str, first_line: int = 1) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    ended, latest = False, ""

    def feed() -> Iterator[str]:
        nonlocal ended, latest
        for latest in lines:
            yield latest.replace("\t", " ").strip() + "\n" if delimiter == " " else latest
        ended = True

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            if ended:  # the reader asks past the last line only from inside quotes
                raise csv.Error("a quote opens here and never closes")
            yield Row(line, cells if len(cells) != 1 or latest.strip() else [])
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: {error}") from error


def choose_delimiter(lines: Sequence[str], options: TableOptions, source: str) -> str:
    """The delimiter that gives most rows one length.

    DuckDB's sniffer cannot serve: it splits decimal commas, knows no spaces, and takes one ragged row for the table.
    """
    splits = {delimiter: _split(lines, delimiter) for delimiter in "\t;,| "}
    shares = {delimiter: _share_of_one_length(rows) for delimiter, rows in splits.items()}
    best = max("\t;,|", key=shares.__getitem__)
    lower = splits[" "][len(splits[" "]) // 2 :]
    numerals = [
        is_numeral(cell) for cells in lower[:20] for cell in cells[:100] if cell.lower() not in MISSING_AMONG_NUMBERS
    ]
    if best == "," and shares[" "] >= max(shares[","], 0.5) and all(numerals) and _no_loose_commas(lower):
        return " "
    ends_evenly = len({len(cells) for cells in splits[best][-3:]} | {usual_length(splits[best])}) == 1
    if shares[best] > 0.5 or (shares[best] > 0 and (ends_evenly or shares[best] >= shares[" "])):
        return ";" if best == "," and _is_one_column(splits[","], lines, options, source) else best
    if lower and len(splits[" "][0]) == 1 and _are_single_numbers(lines[1:]):  # under a header of one word
        return ";" if "," in "".join(lines) else ","
    if shares[" "] == 1 or (shares[" "] >= 0.5 and (any(numerals) or len(lower[-1]) > 2)):
        return " "
    return ";" if any(COMMA_NUMBER.fullmatch(line.strip()) for line in lines) else ","


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(InputError):  # the sample may end inside quotes
        rows.extend(cells for _, cells in split_rows(lines, delimiter, "") if not is_blank(cells))
    return [cells for cells in rows if not is_hashed(cells)] or rows


def _share_of_one_length(rows: Sequence[Sequence[str]]) -> float:
    """The share of rows that have the usual length, or 0 if that is one cell."""
    usual = usual_length(rows)
    return sum(len(cells) == usual for cells in rows) / len(rows) if usual > 1 else 0.0


def _are_single_numbers(lines: Sequence[str]) -> bool:
    """12 345 is one number, and so is 12 kg."""
    cells = [split_unit(line) for line in lines if line.strip().lower() not in MISSING_AMONG_NUMBERS]
    return len({unit for _, unit in cells}) == 1 and all(is_numeral(text) for text, _ in cells)


def _no_loose_commas(rows: Sequence[Sequence[str]]) -> bool:
    """`1,5 2,5` is two decimals, but `1, 5` is two integers."""
    return not any(cell.endswith(",") for cells in rows for cell in cells)


def _is_one_column(rows: Sequence[Sequence[str]], raw: Sequence[str], options: TableOptions, source: str) -> bool:
    """Whether the commas of rows such as 3,25 lie inside numbers."""
    lines = [split_unit(",".join(cells).strip())[0] for cells in rows]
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

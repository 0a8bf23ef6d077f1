"""Dates and times of day, however they are spelled, as seconds since 1970."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from math import nan
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from emstep.data.scratch import first_row
from emstep.data.tables import arrow
from emstep.engine.values import Array
from emstep.errors import InputError

DAY = 86_400
YEARS = range(1700, 2200)  # other numbers of four digits are not taken for years
FIRST_YEAR = 1969  # of those that two digits stand for, as in POSIX
ORDERS = ("dmy", "mdy", "ymd")
# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents. Three letters or more will do.
MONTHS = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
MONTH_OF = {
    name[:size]: month for month, names in enumerate(MONTHS, 1) for name in names.split() for size in range(3, 11)
}
# What is no part of the day: weekdays, the "th" of 5th, and the characters for year, month and day.
FILLER = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|er|of|de|at|[年月日년월일]")
CLOCK = re.compile(
    r"(?:(?<=\d)t|(?<![\w:]))(\d\d?):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?(?: ?([ap])\.?m\.?)?"
    r"(?: ?(?:z|utc|gmt|[a-z]{1,3}t\b))?(?: ?([+-])(\d\d):?(\d\d)?)?"
)
COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)?(?:[t_ ]?(\d\d)(\d\d)(\d\d)?z?)?(?:\.0)?")
# The parts of a date by its shape: Y is a year of four digits, M a month's name, and n one or two digits.
SHAPES = {"Ynn": "ymd", "YMn": "ymd", "nMY": "dmy", "nMn": "dmy", "MnY": "mdy", "Mnn": "mdy", "nM": "dm"}
SHAPES |= {"MY": "my", "YM": "ym", "Yn": "ym", "nY": "my", "Ymn": "y-m", "Yqn": "y-q", "qnY": "-qy", "Ywn": "y-w"}


class Times(NamedTuple):
    """When each row is."""

    values: Array
    """(rows,), NaN where missing. Dates are seconds since 1970 in UTC, and other numbers are themselves."""
    are_dates: bool


def seconds(cell: str, order: str = "dmy") -> float:
    """NaN for anything but a date, a time of day or both. `order` settles dates such as 01/02/03.

    >>> seconds("2 Jan 1970, 1:00 am"), seconds("01/02/1970", "mdy")
    (90000.0, 86400.0)
    """
    text = cell.lower()
    if (compact := COMPACT.fullmatch(text)) and int(compact[1]) in YEARS and int(compact[2]) <= 12:
        year, month, day, hour, minute, second = compact.groups()
        text = f"{year}-{month}-{day or 1} {hour or 0}:{minute or '00'}:{second or '00'}"
    elif text.isdecimal() and len(text) == 8:
        text = f"{text[:2]}/{text[2:4]}/{text[4:]}"
    if not (clock := CLOCK.search(text)):
        return DAY * _day(text, order)
    hour, minute, second, half, sign, ahead, ahead_minutes = clock.groups("")
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    offset = int(f"{sign}1") * (60 * int(ahead or 0) + int(ahead_minutes or 0))
    rest = f"{text[: clock.start()]} {text[clock.end() :]}".strip()
    since_midnight = 60 * (60 * hours + int(minute) - offset) + float(second.replace(",", ".") or 0)
    return since_midnight + DAY * (_day(rest, order) if rest else 0.0)


@lru_cache(1 << 12)
def _day(text: str, order: str) -> float:
    if len(text) > 40 or not re.fullmatch(r"[\w\s./,'-]+", text):
        return nan
    plain = "".join(char for char in unicodedata.normalize("NFD", text) if not unicodedata.combining(char))
    words = re.findall(r"[0-9]+|[^\W0-9_]+", unicodedata.normalize("NFC", plain))
    words = [word for word in words if not FILLER.fullmatch(word)]
    parts = _parts("".join(map(_shape, words)), words, text, order)
    found = {part: MONTH_OF.get(word) or int(word) for part, word in zip(parts, words, strict=False) if part != "-"}
    year = found.get("y", 2000)  # a leap year, for days without one
    year = year if year > 99 else FIRST_YEAR + (year - FIRST_YEAR) % 100
    with suppress(ValueError, KeyError):
        month = 1 if "w" in found else 3 * found["q"] - 2 if "q" in found else found["m"]
        day = date.fromisocalendar(year, found["w"], 1) if "w" in found else date(year, month, found.get("d", 1))
        return float((day - date(1970, 1, 1)).days)
    return nan


def _shape(word: str) -> str:
    if word.isdecimal():
        return "n" if len(word) <= 2 else "Y" if len(word) == 4 and int(word) in YEARS else "?"
    return "M" if word in MONTH_OF else word if word in ("q", "w", "m") else "?"


def _parts(shape: str, words: Sequence[str], text: str, order: str) -> str:
    if shape == "Mn":  # Jan-20 is a spreadsheet's month, and Jan 20 a day
        return "my" if re.search(r"[-'][0-9]{2}$", text) else "md"
    if shape == "nnn" and (len(words[2]) < 2 or ("." in text and min(map(len, words)) < 2)):  # a version, 1.2.10
        return ""
    if shape in ("nnY", "nnn"):  # nobody puts the month first with points
        return "" if (order == "mdy" and "." in text) or (order == "ymd" and shape == "nnY") else order
    return SHAPES.get(shape, "")


def read_column(cells: Sequence[str | None], spread: Callable[[Array], Array], shown: Callable[[int], str]) -> Array:
    """Each row's seconds, from a column's distinct cells. `spread` maps those to rows, and `shown` quotes a row."""
    present, candidates = [code for code, cell in enumerate(cells) if cell is not None], []
    for reading in _readings([cell for cell in cells if cell is not None]):
        values = np.full(len(cells), np.nan)
        values[present] = np.where(np.isnan(reading), np.inf, reading)
        candidates.append(spread(values))
    if (row := first_row(np.isinf, candidates[0])) is not None:
        raise InputError(f"{shown(row)} is not a date or a time. Write it as 2024-01-31 or 2024-01-31 13:45")
    if (found := candidates[0] if len(candidates) == 1 else _likeliest(candidates)) is None:
        row = int((np.nan_to_num(candidates[0]) != np.nan_to_num(candidates[1])).argmax())
        raise InputError(f"{shown(row)} does not show which is the day and which the month. Write dates as 2024-01-31")
    return found


def _readings(cells: Sequence[str]) -> list[Array]:
    """The seconds of the cells, under each order of day, month and year that reads most of them. Alike ones are one."""
    with suppress(ValueError):  # ISO 8601, twenty times as fast
        return [arrow.to_numpy(arrow.cast(arrow.texts(cells), pa.timestamp("us")), np.int64) / 1e6]
    is_numbered = any(re.match(r"\D*(\d\d?[-/. ]\d\d?[-/. ]\d\d|\d{8}$)", cell) for cell in cells)
    found = [np.array([seconds(cell, order) for cell in cells]) for order in ORDERS[: 3 if is_numbered else 1]]
    fewest = min(np.isnan(values).sum() for values in found)
    return list({values.tobytes(): values for values in found if np.isnan(values).sum() == fewest}.values())


def _likeliest(candidates: Sequence[Array]) -> Array | None:
    """Of several readings of a column, the one that has the rows in order; None if they disagree and none does."""
    candidates = sorted(candidates, key=_irregularity)
    ordered = [values for values in candidates if _turns(values) == min(map(_turns, candidates))]
    ranks = {np.argsort(values, kind="stable").tobytes() for values in ordered}
    return ordered[0] if len(ranks) == 1 and (len(ordered) == len(candidates) or is_ordered(ordered[0])) else None


def _turns(values: Array) -> int:
    steps = np.diff(values[~np.isnan(values)])
    return int(min((steps > 0).sum(), (steps < 0).sum()))


def _irregularity(values: Array) -> float:
    gaps = np.diff(np.unique(values[~np.isnan(values)]))
    return float(gaps.max() / gaps.min()) if len(gaps) else 1.0


def is_ordered(values: Array) -> bool:
    """Whether they rise or fall down the rows, perhaps starting afresh now and then, as in a panel."""
    values = values[~np.isnan(values)].astype(float)
    steps = np.diff(values)
    ups, downs = int((steps > 0).sum()), int((steps < 0).sum())
    if ups + downs < 2:
        return False
    # Short runs turn too often for the first test, but all start at the same time.
    restarts = downs >= 5 and ups >= 1.5 * downs and bool((values[1:][steps < 0] == values.min()).all())
    return max(ups, downs) >= 0.85 * (ups + downs) or restarts

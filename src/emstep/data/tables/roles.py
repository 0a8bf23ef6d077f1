"""What each column is for, from its name and its values. A name alone is never enough to set numbers aside."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from typing import Literal

import numpy as np

from emstep.data.tables.dates import DAY, ORDERS, YEARS, Times, is_ordered, seconds
from emstep.data.tables.kinds import ID_NAME, ROW_NAMES, is_counter, is_distinct, is_whole
from emstep.engine.values import Array

Role = Literal["measurement", "text", "label", "id", "counter", "time", "sequence", "weight", "constant", "empty"]
KEYS = ("id", "counter", "time", "sequence")
"""The roles that say which row this is. No code for missing applies to them."""

SAMPLE_ROWS = 10_000  # show order and repeats; more would slow a large table for nothing
MOST_CLASSES = 50  # a column of numbers with more values is a measurement, whatever its name
FEWEST_DATES = 6  # different numbers that are all valid dates by chance less than once in 100,000 columns
UNIX_TIMES = (3e8, 2.2e9)  # seconds; 1979 to 2039
SERIAL_DAYS, SERIAL_1970 = (10_000, 80_000), 25_569  # spreadsheets count days from 1900; 1927 to 2119

# These are matched against a name's words in lower case, joined by spaces.
UNIT = r"( (s|ms|us|secs?|seconds|mins?|minutes|h|hr|hours|d|days|bp|kb|mb|utc|index|no|number|point))*"
DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|stamp|datum|fecha|dob|\w+ed (at|on))|(date|timestamp) .*|dt|ts")
TIME_NAME = re.compile(
    r"(time|t|time ?(step|point)|elapsed( time)?|epoch|year|yr|quarter|month|week|day|hour|minute|sec|seconds?|period|"
    r"step|frame|tick|trial|wave|zeit|jahr|monat|tag|temps|année|tiempo|año|anno|ano|"
    rf"position|pos|bp|bin|(chrom )?(start|end)){UNIT}"
)
EVENT_NAME = re.compile(r"status|event|cens(or(ed)?)?|death|dead", re.IGNORECASE)
SEQUENCE_NAME = re.compile(
    r"(sequence|seq|series|chromosome|chrom|chr|contig|scaffold|track|trajectory|session|episode|recording)"
    r"( ?(id|name|no|number))?"
)
SURE_ID_NAME = re.compile(r"(.* )?(id|uuid|identifier)|id .*|\w{3,}(?<=row|ple|ect|ent|ase|ser|mer|son|ant|old)id")
UNIT_OF_STUDY = re.compile(r"(subject|subj|patient|participant|respondent|individual|person|animal)( (no|number))?")
LABEL_NAME = re.compile(r"(.* )?(labels?|cluster)|((true|target) )?(class|target)|(ground )?truth|y true")
CODED_LABEL_NAME = re.compile(r"(.* )?(class|type|category)|group|species|cultivar|variety|diagnosis|outcome")
RANKED_CLASS = re.compile(r"\d+(st|nd|rd)|first|upper|middle|working|economy", re.IGNORECASE)
WEIGHT_NAME = re.compile(
    r"(sampl(e|ing)|survey|design|final|post ?strat\w*) ?(weights?|wg?t)|p ?weight|fnlwgt|perwt|hhwt|pspwght"
)
QUANTITY_NAME = re.compile(
    r"(.* )?(dose|dosage|age|temp|temperature|conc|concentration|distance|depth|height|length|width|size|weight|mass|"
    r"speed|pressure|load|price|cost|income|level|score|count|amount|volume|ph|angle|years|months|days|hours|"
    r"mg|kg|ml|mm|cm|km)( .*)?"
)


def words_of(name: str) -> str:
    """patientID and Patient_id are both "patient id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


@dataclass
class Column:
    """What a role is decided on."""

    header: str | None
    position: int
    names: Sequence[str]
    """Of all the table's columns."""
    values: Array
    ends: tuple[float, float]
    holds_numbers: bool
    first_cells: Callable[[], list[str]]
    """Those that are not missing, among the first rows. Text is read only if the name or the numbers leave doubt."""

    @cached_property
    def words(self) -> str:
        return words_of(self.header or "")

    @cached_property
    def sample(self) -> Array:
        first = self.values[:SAMPLE_ROWS].astype(float)
        return first[~np.isnan(first)]

    @cached_property
    def is_whole(self) -> bool:
        return all(float(end).is_integer() for end in self.ends) and is_whole(self.values)

    @cached_property
    def n_values(self) -> int:
        return len(np.unique(self.sample))

    @property
    def is_row_names(self) -> bool:
        header = self.header
        return header is not None and (not self.position or header[:2] == "__") and bool(ROW_NAMES.fullmatch(header))

    def is_named(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(self.words))


def special_role(column: Column) -> Role | None:
    """None for an ordinary column of numbers or words. A table's only column is always that."""
    if len(column.names) == 1:
        return None
    return _role_of_numbers(column) if column.holds_numbers else _role_of_words(column)


def _role_of_numbers(column: Column) -> Role | None:
    if _numbers_are_times(column):
        return "time"
    if column.is_named(WEIGHT_NAME) and column.ends[0] >= 0:
        return "weight"
    if not column.is_whole:
        return None
    if column.is_named(SEQUENCE_NAME):
        return "id" if is_distinct(column.values) else "sequence"
    if column.is_row_names or column.is_named(SURE_ID_NAME):
        return "id"
    if ID_NAME.fullmatch(column.header or "") and is_distinct(column.values):
        return "id"
    if column.is_named(UNIT_OF_STUDY) and column.n_values > 2:  # with two, `patient` is yes or no
        return "id"
    if _numbers_are_classes(column):
        return "label"
    return "counter" if is_counter(column.values) and not column.is_named(QUANTITY_NAME) else None


def _numbers_are_classes(column: Column) -> bool:
    is_last_y = column.words == "y" and column.position == len(column.names) - 1 > 1
    is_last_y = is_last_y and "x" not in map(str.lower, column.names)
    if not (is_last_y or column.is_named(LABEL_NAME) or column.is_named(CODED_LABEL_NAME)):
        return False
    low, high = column.ends
    if is_last_y:  # often a measurement, so the codes must be just 0, 1, 2 or 1, 2, 3
        return low in (-1, 0, 1) and high - low <= 2 and len(column.sample) >= 10
    return 2 * column.n_values <= min(2 * MOST_CLASSES, len(column.sample))


def _numbers_are_times(column: Column) -> bool:
    low, high = column.ends
    if low >= 1000 and (column.is_named(DATE_NAME) or are_compact_dates(column) or _unix_unit(column)):
        return True
    if not (column.is_named(TIME_NAME) or column.is_named(DATE_NAME)) or len(column.sample) < 4:
        return False
    if column.words == "time" and any(EVENT_NAME.fullmatch(name) for name in column.names):
        return _is_evenly_spaced(column.sample)  # a log may have a status too; survival times are often sorted
    # A duration or a model year has such a name too, but is in no order.
    is_shuffled_range = column.n_values == high - low + 1 >= 10 and not np.ptp(
        np.unique(column.sample, return_counts=True)[1]
    )
    return is_ordered(column.sample) or is_shuffled_range


def _is_evenly_spaced(values: Array) -> bool:
    steps = np.diff(values)
    return bool(np.median(steps)) and np.isclose(steps, np.median(steps), rtol=0.05).mean() >= 0.6


def are_compact_dates(column: Column) -> bool:
    """202001, 20200131 or 20200131235959."""
    low, high = column.ends
    if not any(YEARS[0] * 100**n <= low and high < YEARS[-1] * 100**n for n in (1, 2, 4, 5)):
        return False
    distinct = np.unique(column.sample)[:200].tolist()
    is_named = column.is_named(DATE_NAME) or column.is_named(TIME_NAME)
    is_valid = column.is_whole and not any(isnan(seconds(f"{value:.0f}")) for value in distinct)
    return is_valid and (is_named or len(distinct) >= FEWEST_DATES)


def has_digit_dates(column: Column) -> bool:
    """Those, or 31012020 under a date's name."""
    is_named = column.is_named(DATE_NAME) and column.is_whole
    return are_compact_dates(column) or (is_named and set(map(len, column.first_cells())) == {8})


def counted_times(column: Column, values: Array) -> Times:
    """Unix times and a spreadsheet's day numbers as dates, and other numbers as they are."""
    if unit := _unix_unit(column):
        return Times(values / unit, True)
    if column.is_named(DATE_NAME) and SERIAL_DAYS[0] <= column.ends[0] and column.ends[1] <= SERIAL_DAYS[1]:
        return Times(np.round((values - SERIAL_1970) * DAY, 3), True)
    return Times(values, False)


def _unix_unit(column: Column) -> float | None:
    """How many of the column's units make a second, if it holds Unix times."""
    low, high = column.ends
    for unit in 1.0, 1e3, 1e6, 1e9:
        if UNIX_TIMES[0] * unit <= low and high <= UNIX_TIMES[1] * unit:
            if column.is_named(DATE_NAME) or re.search(r"time|epoch|unix|utc|created|^t$", column.words):
                return unit
            # Sorted sums of money lie in this range too, but far apart.
            if high - low < 0.1 * low and len(column.sample) >= 10 and is_ordered(column.sample):
                return unit
    return None


def _role_of_words(column: Column) -> Role | None:
    if not (cells := column.first_cells()):
        return None
    if _words_are_times(column, cells):
        return "time"
    repeats = len(set(cells)) < len(cells)
    if column.is_named(SEQUENCE_NAME) and repeats:
        return "sequence"
    if column.is_named(SURE_ID_NAME) or (column.is_named(UNIT_OF_STUDY) and _stand_in_runs(cells)):
        return "id"
    if not repeats and len(cells) > 1 and (column.is_row_names or ID_NAME.fullmatch(column.header or "")):
        return "id"
    if column.is_named(LABEL_NAME) and repeats and not any(map(RANKED_CLASS.match, cells)):  # travel, or society
        return "label"
    return None


def _stand_in_runs(cells: Sequence[str]) -> bool:
    """As the rows of one person do. School subjects, or yes and no, are scattered."""
    return 1 + sum(map(str.__ne__, cells, cells[1:])) == len(set(cells))


def _words_are_times(column: Column, cells: Sequence[str]) -> bool:
    if not any(map(str.isdecimal, "".join(cells[:3]))):
        return False
    sample = list(dict.fromkeys(cells))[:30]
    is_named = column.is_named(DATE_NAME) or column.is_named(TIME_NAME)
    if not is_named and any(re.fullmatch(r"\d+(:\d\d)*", cell) and cell.count(":") < 2 for cell in sample):
        return False  # 02:01 may be an allele or a score
    if all(re.fullmatch(r"\d\d:\d\d:\d\d", cell) for cell in sample) and not is_named:
        return is_ordered(np.array(list(map(seconds, cells))))
    read = sum(any(not isnan(seconds(cell, order)) for order in ORDERS) for cell in sample)
    return read >= 0.8 * len(sample)

"""What columns hold: counts and ranges, and the tests on names and numbers that their roles rest on."""

import re

import numpy as np

from emstep.data.cells import DOUBTFUL, WORD
from emstep.data.scratch import by_rows, first_row, row_slices

FOLD = 32  # rows laid side by side, since NumPy is slow to reduce a few long columns
SHORTEST_COUNTER = 10  # 1, 2, 3 may well be measurements
SHORTEST_FROM_ZERO = 30  # and 0, 1, 2, ... the counts of a frequency table
ROW_NAMES = re.compile(r"|unnamed: ?0|\.\.\.1|row[._ ]?names?|__index_level_0__", re.IGNORECASE)
ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|identifier)|id[\W_].*|#|idx|index|key|nr\.?|name|"
    r"(row|sample|subject|patient|case|record|participant|respondent|customer|user|serial)[\W_]?(id|no\.?|number|name)?)"
    r"|.*[a-z](Id|ID)|[Nn]o\.?|Obs"
)
CODE = re.compile(r"0[0-9]{2,}")  # an allele or a postcode such as 0101


class Profile:
    """Counts and ranges of every column, from one pass over blocks of rows."""

    def __init__(self, values: np.ndarray) -> None:
        count, width = values.shape
        self.words, self.doubtful, self.missing = np.zeros((3, width), dtype=np.int64)
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        for block in (values[rows] for rows in row_slices(values)):
            if not (finite := np.isfinite(block)).all():
                columns, odd = np.flatnonzero(~finite) % width, block[~finite]
                for total, value in (self.words, WORD), (self.doubtful, DOUBTFUL):
                    total += np.bincount(columns[odd == value], minlength=width)
                self.missing += np.bincount(columns[np.isnan(odd)], minlength=width)
                block = np.where(finite, block, np.nan) if np.isinf(odd).any() else block
            even = len(block) // FOLD * FOLD
            for part in block[:even].reshape(-1, FOLD * width), block[even:]:
                for ends, pick in (self.low, np.fmin), (self.high, np.fmax):
                    if len(part):
                        pick(ends, pick.reduce(pick.reduce(part).reshape(-1, width)), out=ends)
        self.numbers = count - self.words - self.missing


def is_whole(column: np.ndarray) -> bool:
    return first_row(lambda part: part > np.floor(part.astype(float)), column) is None


def is_distinct(column: np.ndarray) -> bool:
    ordered = by_rows(np.asarray, column, column.dtype)
    ordered.sort()
    return not any((ordered[1:][rows] == ordered[:-1][rows]).any() for rows in row_slices(ordered))


def is_counter(column: np.ndarray) -> bool:
    shortest = SHORTEST_COUNTER if column[0] else SHORTEST_FROM_ZERO
    if len(column) < shortest or not float(column[0]).is_integer() or float(column[1]) != float(column[0]) + 1:
        return False
    return all((column[1:][rows].astype(float) - column[:-1][rows] == 1).all() for rows in row_slices(column))

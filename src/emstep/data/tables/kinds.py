"""What a column is for: measurements, labels, or only telling rows apart."""

import re

import numpy as np

from emstep.data.cells import WORD
from emstep.data.scratch import by_rows, first_row, row_slices

FIRST_ROWS = 20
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
        self.varies = np.zeros(width, dtype=bool)
        seen = np.full(width, np.nan)
        # The first rows show that most columns vary, which spares looking at the rest of them.
        for block in (values[:FIRST_ROWS], *(values[FIRST_ROWS:][rows] for rows in row_slices(values[FIRST_ROWS:]))):
            finite = np.isfinite(block)
            if not finite.all():
                rows, columns = np.nonzero(~finite)
                odd = block[rows, columns]
                for total, chosen in (
                    (self.words, odd == WORD),
                    (self.doubtful, odd < 0),
                    (self.missing, np.isnan(odd)),
                ):
                    total += np.bincount(columns[chosen], minlength=width)
            if len(same := np.flatnonzero(~self.varies)):
                part = np.where(finite[:, same], block[:, same], np.nan)
                low, seen[same] = (ends.reduce(np.vstack([part, seen[same]])) for ends in (np.fmin, np.fmax))
                self.varies[same] = low < seen[same]
        self.numbers = count - self.words - self.missing


def is_whole(column: np.ndarray) -> bool:
    return first_row(lambda part: part != np.floor(part.astype(float)), column) is None


def is_distinct(column: np.ndarray) -> bool:
    ordered = by_rows(np.asarray, column, column.dtype)
    ordered.sort()
    return not any((ordered[1:][rows] == ordered[:-1][rows]).any() for rows in row_slices(ordered))


def is_counter(column: np.ndarray) -> bool:
    shortest = SHORTEST_COUNTER if column[0] else SHORTEST_FROM_ZERO
    if len(column) < shortest or not float(column[0]).is_integer() or float(column[1]) != float(column[0]) + 1:
        return False
    return all((column[1:][rows].astype(float) - column[:-1][rows] == 1).all() for rows in row_slices(column))

"""What a user can settle about a table when the file itself does not."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from emstep.errors import InputError

DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class TableOptions:
    """None means automatic. `na` adds spellings of a missing cell; with "" among them, blank rows are kept.

    `not_na` names numbers such as 99 that are real values, however much they look like codes for missing.
    `keep_empty` is for series, where a row of empty cells is a step in time and not a spacer.
    """

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip: int | None = None
    header: bool | None = None
    sheet: str | None = None
    na: tuple[str, ...] = ()
    not_na: tuple[float, ...] = ()
    keep_empty: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "na", tuple(map(str, _several(self.na))))
        try:
            object.__setattr__(self, "not_na", tuple(map(float, _several(self.not_na))))
        except ValueError:
            raise InputError(f"--not-na takes numbers, not {self.not_na!r}") from None
        if self.sheet is not None:
            object.__setattr__(self, "sheet", str(self.sheet))
        if self.delimiter is not None:
            delimiter = DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
            if len(delimiter) != 1 or delimiter in '"\r\n\0':
                raise InputError(f"--delimiter must be one character, tab or space, not {self.delimiter!r}")
            object.__setattr__(self, "delimiter", delimiter)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be . or , not {self.decimal!r}")
        if self.skip is not None and self.skip < 0:
            raise InputError(f"--skip must be 0 or more, not {self.skip}")
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError) as error:
            raise InputError(f"unknown --encoding {self.encoding!r}; try utf-8, utf-16 or cp1252") from error


def _several(given: Any) -> list[Any]:
    return [] if given is None else [given] if isinstance(given, (str, Real)) else list(given)


def split_reading(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A job's keywords as those for `open_table`, and the rest.

    >>> split_reading({"skip": 2, "seed": 1})
    ({'skip': 2}, {'seed': 1})
    """
    names = {option.name for option in fields(TableOptions)}
    reading = {name: value for name, value in keywords.items() if name in names}
    return reading, {name: value for name, value in keywords.items() if name not in names}

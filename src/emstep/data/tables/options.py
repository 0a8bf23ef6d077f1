"""What a user can settle about a table when the file itself does not."""

from dataclasses import dataclass

from emstep.errors import InputError

DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class TableOptions:
    """None means automatic. `na` adds spellings of a missing cell; with "" among them, blank rows are kept."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip: int | None = None
    header: bool | None = None
    sheet: str | None = None
    na: tuple[str, ...] = ()

    def __post_init__(self) -> None:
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

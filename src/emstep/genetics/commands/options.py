"""What `emstep alleles` and `emstep haplotypes` read from the command line alike."""

import os
import re
from collections.abc import Iterable

from emstep.errors import InputError


def assignments(words: Iterable[str], what: str) -> list[tuple[str, float]]:
    """Words such as A=16, or A=.4,B=.2, as names and numbers."""
    pairs = []
    for word in words:
        for part in re.split(r"[,;\s]+(?=[^=,;]+=)", word.strip(" ,;")) if word.count("=") > 1 else [word.rstrip(",;")]:
            name, equals, text = part.rpartition("=")
            if not equals or not name.strip():
                raise InputError(f"{part!r} is neither a file nor {what}")
            if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) and text != "1.000":
                raise InputError(f"{part!r}: the sign in {text} may mark decimals or thousands; leave it out")
            try:
                value = float(text)
            except ValueError:
                raise InputError(f"{part!r}: {text!r} is not a number") from None
            pairs.append((name.strip(), int(value) if value.is_integer() and abs(value) < 1e15 else value))
    return pairs


def start_option(words: tuple[str, ...]) -> str | dict[str, float] | None:
    """The path of a model file, or frequencies by name."""
    if len(words) == 1 and os.path.isfile(words[0]):
        return words[0]
    pairs = assignments(words, "a frequency such as A=0.4")
    if len(dict(pairs)) < len(pairs):
        raise InputError("--start names a frequency twice")
    return dict(pairs) or None


def fix_option(words: tuple[str, ...]) -> list[str]:
    return [name.strip() for word in words for name in word.split(",")]

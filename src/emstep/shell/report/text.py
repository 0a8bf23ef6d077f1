"""Numbers and names as people read them."""

from collections.abc import Sequence
from math import ceil, floor, inf, isfinite, log10
from pathlib import PurePath

NONE = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"


def visible(text: object) -> str:
    """On one line, with control characters spelled out: they would make a page or an SVG image invalid."""
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in str(text))


def shortened(text: object, most: int) -> str:
    """Cut in the middle, since long names often differ only at the end."""
    text = visible(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def titled(subject: str, source: str | None) -> str:
    return f"{subject} in {'standard input' if source == '-' else PurePath(source).name}" if source else subject


def number(value: float, step: float = 0.0, digits: int = 4) -> str:
    """With more than `digits` if it takes more to show a difference of `step`."""
    if not isfinite(value):
        return NONE
    if value and step > 0:
        digits = min(max(digits, ceil(log10(abs(value) / step)) + 1), 12)
    text = f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"
    return text.replace("-", MINUS)


def estimate(value: float, error: float, step: float = 0.0) -> str:
    """To the second digit of the error, if there is one."""
    if not 0 < error < inf:
        return number(value, step)
    places = 1 - floor(log10(error))
    if not -9 < places < 9:
        return f"{number(value, error)} ± {number(error, digits=2)}"
    return " ± ".join(f"{round(x, places):z,.{max(places, 0)}f}" for x in (value, error)).replace("-", MINUS)


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.095 <= share < 0.995 or share in (0, 1) else f"{100 * share:.{2 + (share > 0.5)}g}%"


def listed(words: Sequence[str], most: int = 6) -> str:
    words = list(words) if len(words) <= most else [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))

"""The demo as one call: the reader's numbers checked, and the six problems solved."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from emstep.data.names import count_of
from emstep.demo import counting, sequences
from emstep.demo.scenes import Lesson, demo_page
from emstep.errors import InputError
from emstep.genetics.alleles import allele_frequencies
from emstep.shell.result import Result, TextTable

COUNTS = {"A": 16, "B": 2, "AB": 1, "O": 11}
NUMBERS = {
    "values": (5, 11, nan, nan),
    "means": (0, 3),
    "heads": (5, 9, 8, 4, 7),
    "flips": 10,
    "counts": COUNTS,
    "sixes": 0.6,
    "motif": "TGACGTCA",
}
STARTS = {"mean": 0, "means": None, "coins": (0.6, 0.5), "alleles": (0.4, 0.2, 0.4), "sixes": 0.25, "motif": None}
PROBLEMS = {  # each one's numbers, and its start
    "missing": (["values"], "mean"),
    "normals": (["means"], "means"),
    "coins": (["heads", "flips"], "coins"),
    "alleles": (["counts"], "alleles"),
    "casino": (["sixes"], "sixes"),
    "motif": (["motif"], "motif"),
}
MOST_VALUES = 100  # in a list of draws or rounds: more cannot be told apart in a chart
LARGEST = 10_000  # of a value or a mean: beside a variance of 1, larger ones leave the curves too narrow to see


@dataclass
class Demo(Result):
    lessons: list[Lesson]
    options: dict[str, str]
    opening: str
    seed: int
    notes = ()

    def page(self, command: str = "") -> str:
        return demo_page(self.lessons, self.options, self.opening, command, self.seed)

    def summary(self) -> Iterator[TextTable]:
        yield TextTable(["problem", "end"], [[lesson.title, lesson.ending()] for lesson in self.lessons])

    def to_dict(self) -> dict[str, Any]:
        return {
            lesson.key: {name: np.array(path) for name, path in lesson.parameters.items()} for lesson in self.lessons
        }

    def files(self) -> dict[str, str]:
        return {"emstep-demo.html": self.page()}


def replay(*, start: Mapping[str, Any] | None = None, seed: int = 0, **numbers: Any) -> Demo:
    """Solve the six problems of `emstep demo` by plain EM, keeping every step.

    `values` are normal draws with NaN for the missing ones, and `means` the true means of two Gaussians. `heads` has
    the heads in each round of `flips`, and `counts` the people of each blood group, as `allele_frequencies` takes
    them. `sixes` is the loaded die's chance of a six, and `motif` the word to plant. `start` may set "mean", "means",
    "coins", "alleles", "sixes" and "motif". The result's `to_dict()` has each parameter's path, and `write(folder)`
    writes the page, which opens on the first problem whose numbers or start were given.

    >>> from emstep.demo import replay
    >>> replay().to_dict()["missing"]["mean"][:4].tolist()
    [0.0, 4.0, 6.0, 7.0]
    """
    if unknown := set(start or ()) - set(STARTS):
        raise InputError(f"--start {unknown.pop()}: write NAME=VALUES, where NAME is one of {', '.join(STARTS)}")
    if unknown := set(numbers) - set(NUMBERS):
        raise TypeError(f"replay() got an unexpected keyword argument {unknown.pop()!r}")
    numbers = {name: value for name, value in numbers.items() if value is not None}
    own: dict[str, Any] = NUMBERS | numbers
    first: dict[str, Any] = STARTS | dict(start or {})
    draws, means = _numbers("--values", own["values"], missing=True), _numbers("--means", own["means"], 2)
    if np.isnan(draws).all():
        raise InputError("--values needs at least one number")
    if len(heads := _whole("--heads", own["heads"], own["flips"])) < 2:
        raise InputError("--heads needs two rounds or more")
    own["counts"] = _blood_groups(own["counts"])
    if abs(sum(alleles := _probabilities("--start alleles", first["alleles"], 3)) - 1) > 0.011:  # thirds as 0.33 pass
        raise InputError(f"--start alleles: the frequencies of A, B and O must sum to 1, not {sum(alleles):g}")
    first["means"] = [max(means), max(means) + 2] if first["means"] is None else first["means"]
    own["motif"] = _word("--motif", own["motif"], "ACGT")
    first["motif"] = _word("--start motif", first["motif"] or sequences.misspelled(own["motif"]), "ACGTN")
    dice = _probabilities("--sixes", own["sixes"], 1) + _probabilities("--start sixes", first["sixes"], 1)
    rngs = np.random.default_rng(seed).spawn(3)  # so that an option changes only its own problem
    lessons = [
        counting.missing_values(np.array(draws), _numbers("--start mean", first["mean"], 1)[0]),
        counting.two_normals(means, _numbers("--start means", first["means"], 2, largest=2 * LARGEST), rngs[0]),
        counting.two_coins(heads, own["flips"], _probabilities("--start coins", first["coins"], 2)),
        counting.blood_groups(own["counts"], [p / sum(alleles) for p in alleles]),
        sequences.casino(dice[0], dice[1], rngs[1]),
        sequences.planted_motif(own["motif"], first["motif"], rngs[2]),
    ]
    options = {
        key: shlex.join([*(word for name in names for word in (f"--{name}", _spelled(own[name]))), "--start"])
        + f" {origin}={_spelled(first[origin])}"
        for key, (names, origin) in PROBLEMS.items()
    }
    given = [key for key, (names, origin) in PROBLEMS.items() if numbers.keys() & names or origin in (start or ())]
    return Demo(lessons, options, [*given, lessons[0].key][0], seed)


def _spelled(value: Any) -> str:
    """As the command takes it."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={count}" for name, count in value.items())
    return value if isinstance(value, str) else ",".join("?" if x != x else f"{x:.12g}" for x in np.atleast_1d(value))


def _blood_groups(counts: Any) -> dict[str, int]:
    try:
        observed = allele_frequencies(counts, "abo").observed
    except InputError as error:
        raise InputError(f"--counts: {error}") from None
    return dict(zip(COUNTS, _whole("--counts", [observed.get(group, 0) for group in COUNTS], 10**9), strict=True))


def _numbers(
    option: str, given: Any, length: int | None = None, missing: bool = False, largest: float = LARGEST
) -> list[float]:
    numbers = np.atleast_1d(np.asarray(given, float)).tolist()
    if bad := [x for x in numbers if not (abs(x) <= largest or (missing and x != x))]:
        raise InputError(f"{option}: {bad[0]:g} is out of range; the most is {largest:,.0f}")
    if len(numbers) != (length or min(len(numbers), MOST_VALUES)):
        wanted = count_of(length, "number") if length else f"at most {MOST_VALUES} numbers"
        raise InputError(f"{option} takes {wanted}, not {len(numbers)}")
    return numbers


def _whole(option: str, given: Any, largest: int) -> list[int]:
    numbers = _numbers(option, given, largest=largest)
    if bad := [x for x in numbers if x < 0 or not x.is_integer()]:
        raise InputError(f"{option}: {bad[0]:g} is not a count")
    return list(map(int, numbers))


def _probabilities(option: str, given: Any, length: int) -> list[float]:
    numbers = _numbers(option, given, length)
    if bad := [p for p in numbers if not 1e-6 <= p <= 1 - 1e-6]:
        raise InputError(f"{option} takes probabilities between 0 and 1, not {bad[0]:g}")
    return numbers


def _word(option: str, text: str, letters: str) -> str:
    if not re.fullmatch(f"[{letters}]{{4,16}}", word := text.strip().upper()):
        raise InputError(f"{option} takes 4 to 16 of the letters {letters}, not {text!r}")
    return word

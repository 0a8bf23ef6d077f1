"""The demo as one call: the reader's numbers checked, and the six problems solved."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from emstep.data.names import count_of
from emstep.demo import counting, sequences
from emstep.demo.scenes import Lesson, demo_page
from emstep.errors import InputError
from emstep.shell.result import Result, TextTable

STARTS = {"mean": 0, "means": None, "coins": (0.6, 0.5), "alleles": (0.4, 0.2, 0.4), "sixes": 0.25, "motif": None}
COUNTS = {"A": 16, "B": 2, "AB": 1, "O": 11}
MOST_VALUES = 100  # in a list of draws or rounds: more cannot be told apart in a chart
LARGEST = 10_000  # of a value or a mean: beside a variance of 1, larger ones leave the curves too narrow to see


@dataclass
class Demo(Result):
    lessons: list[Lesson]
    seed: int
    notes = ()

    def page(self, command: str = "") -> str:
        return demo_page(self.lessons, command, self.seed)

    def summary(self) -> Iterator[TextTable]:
        yield TextTable(["problem", "steps"], [[lesson.title, len(lesson.steps) - 1] for lesson in self.lessons])

    def to_dict(self) -> dict[str, Any]:
        return {
            lesson.key: {name: np.array(path) for name, path in lesson.parameters.items()} for lesson in self.lessons
        }

    def files(self) -> dict[str, str]:
        return {"emstep-demo.html": self.page()}


def replay(
    *,
    values: Sequence[float] = (5, 11, nan, nan),
    means: Sequence[float] = (0, 3),
    heads: Sequence[int] = (5, 9, 8, 4, 7),
    flips: int = 10,
    counts: Mapping[str, float] = COUNTS,
    sixes: float = 0.6,
    motif: str = "TGACGTCA",
    start: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Demo:
    """Solve the six problems of `emstep demo` by plain EM, keeping every step.

    `values` are normal draws with NaN for the missing ones, and `means` the true means of two Gaussians. `heads` has
    the heads in each round of `flips`, and `counts` the people of blood groups A, B, AB and O. `sixes` is the loaded
    die's chance of a six, and `motif` the word to plant. `start` may set "mean", "means", "coins", "alleles", "sixes"
    and "motif". The result's `to_dict()` has each parameter's path, and `write(folder)` writes the page.

    >>> from emstep.demo import replay
    >>> replay().to_dict()["missing"]["mean"][:4].tolist()
    [0.0, 4.0, 6.0, 7.0]
    """
    if unknown := set(start or ()) - set(STARTS):
        raise InputError(f"--start {unknown.pop()}: write NAME=VALUES, where NAME is one of {', '.join(STARTS)}")
    first: dict[str, Any] = STARTS | dict(start or {})
    draws, means = _numbers("--values", values, missing=True), _numbers("--means", means, 2)
    if np.isnan(draws).all():
        raise InputError("--values needs at least one number")
    if len(heads := _whole("--heads", heads, flips)) < 2:
        raise InputError("--heads needs two rounds or more")
    if set(counts) - set(COUNTS):
        raise InputError(f"--counts takes the blood groups {', '.join(COUNTS)}, as in A=16,B=2,AB=1,O=11")
    if not any(people := _whole("--counts", [counts.get(group, 0) for group in COUNTS], 10**9)):
        raise InputError("--counts: there is nobody to count")
    if abs(sum(alleles := _probabilities("--start alleles", first["alleles"], 3)) - 1) > 0.011:  # thirds as 0.33 pass
        raise InputError(f"--start alleles: the frequencies of A, B and O must sum to 1, not {sum(alleles):g}")
    first_means = [max(means), max(means) + 2]
    if first["means"] is not None:
        first_means = _numbers("--start means", first["means"], 2)
    first_word = first["motif"] and _word("--start motif", first["motif"], "ACGTN")
    dice = _probabilities("--sixes", sixes, 1) + _probabilities("--start sixes", first["sixes"], 1)
    rngs = np.random.default_rng(seed).spawn(3)  # so that an option changes only its own problem
    lessons = [
        counting.missing_values(np.array(draws), _numbers("--start mean", first["mean"], 1)[0]),
        counting.two_normals(means, first_means, rngs[0]),
        counting.two_coins(heads, flips, _probabilities("--start coins", first["coins"], 2)),
        counting.blood_groups(dict(zip(COUNTS, people, strict=True)), [p / sum(alleles) for p in alleles]),
        sequences.casino(dice[0], dice[1], rngs[1]),
        sequences.planted_motif(_word("--motif", motif, "ACGT"), first_word, rngs[2]),
    ]
    return Demo(lessons, seed)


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

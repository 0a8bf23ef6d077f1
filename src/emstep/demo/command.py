"""emstep demo"""

import re
import webbrowser
from math import nan
from pathlib import Path

import click
import numpy as np

from emstep.data.output import write_files
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.shell.reporting import command_line
from emstep.shell.terminal import note

STARTS = {"mean": "0", "means": "", "coins": "0.6,0.5", "alleles": "0.4,0.2,0.4", "sixes": "0.25", "motif": ""}
GROUPS = ("A", "B", "AB", "O")
MOST_VALUES = 100
LARGEST = 10_000  # of a value or a mean; the variance is 1
UNKNOWN = ("?", "na", "nan")


@click.command("demo", short_help="Watch EM at work on six small problems.")
@click.option("--values", default="5,11,?,?", show_default=True, metavar="X,..", help="Normal draws; ? is missing.")
@click.option("--means", default="0,3", show_default=True, metavar="A,B", help="The two Gaussians' true means.")
@click.option("--heads", default="5,9,8,4,7", show_default=True, metavar="N,..", help="Heads in each round.")
@click.option("--flips", type=click.IntRange(1, 10_000), default=10, show_default=True, metavar="N", help="In a round.")
@click.option("--counts", default="A=16,B=2,AB=1,O=11", show_default=True, metavar="A=N,..", help="Blood groups.")
@click.option("--sixes", default="0.6", show_default=True, metavar="P", help="The loaded die's chance of a six.")
@click.option("--motif", default="TGACGTCA", show_default=True, metavar="WORD", help="The word to plant.")
@click.option(
    "--start",
    "starts",
    multiple=True,
    metavar="NAME=VALUES",
    help="Where EM begins: mean=0, means=A,B, coins=0.6,0.5, alleles=0.4,0.2,0.4, sixes=0.25 or motif=WORD.",
)
@click.option("--seed", type=click.IntRange(0), default=Settings.seed, metavar="N", show_default=True)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default="emstep-demo.html", show_default=True
)
@click.option("--open/--no-open", "opens", default=True, help="Open the page in a browser [default: open].")
def command(flips: int, starts: tuple[str, ...], seed: int, output: Path, opens: bool, **data: str) -> None:
    """Write and open a page that replays EM, step by step, on six small problems.

    \b
      emstep demo
      emstep demo --counts A=725,B=258,AB=72,O=1073 --start alleles=0.3,0.3,0.4
    """
    start = _starts(starts)
    draws = _numbers("--values", data["values"], holes=True)
    if np.isnan(draws).all():
        raise InputError("--values needs at least one number")
    means, heads = _numbers("--means", data["means"], 2), _whole("--heads", data["heads"], flips)
    if len(heads) < 2:
        raise InputError("--heads needs two rounds or more")
    first_means = _numbers("--start means", start["means"], 2) if start["means"] else [max(means), max(means) + 2]
    alleles = _probabilities("--start alleles", start["alleles"], 3)
    if abs(sum(alleles) - 1) > 0.011:
        raise InputError(f"--start alleles: the frequencies of A, B and O must sum to 1, not {sum(alleles):g}")
    (sixes,), (first_sixes,) = (
        _probabilities("--sixes", data["sixes"], 1),
        _probabilities("--start sixes", start["sixes"], 1),
    )
    (first_mean,), coins = (
        _numbers("--start mean", start["mean"], 1),
        _probabilities("--start coins", start["coins"], 2),
    )
    counts, word = _blood_groups(data["counts"]), _word("--motif", data["motif"], "ACGT")
    first_word = start["motif"] and _word("--start motif", start["motif"], "ACGTN")

    from emstep.demo import counting, sequences
    from emstep.demo.scenes import demo_page

    rngs = np.random.default_rng(seed).spawn(3)  # so that an option changes only its own problem
    lessons = [
        counting.missing_values(np.array(draws), first_mean),
        counting.two_normals(means, first_means, rngs[0]),
        counting.two_coins(heads, flips, coins),
        counting.blood_groups(counts, [p / sum(alleles) for p in alleles]),
        sequences.casino(sixes, first_sixes, rngs[1]),
        sequences.planted_motif(word, first_word, rngs[2]),
    ]
    write_files({output: demo_page(lessons, command_line(), seed)})
    note(f"Wrote {output}")
    if opens and not webbrowser.open(output.resolve().as_uri()):
        note("No browser was found; open that file in one.")


def _starts(entries: tuple[str, ...]) -> dict[str, str]:
    start = dict(STARTS)
    for entry in entries:
        name, _, value = map(str.strip, entry.partition("="))
        if name.lower() not in STARTS or not value:
            raise InputError(f"--start {entry}: write NAME=VALUES, where NAME is one of {', '.join(STARTS)}")
        start[name.lower()] = value
    return start


def _numbers(
    option: str, text: str, length: int | None = None, holes: bool = False, largest: float = LARGEST
) -> list[float]:
    words, numbers = re.split(r"\s*[,;\s]\s*", text.strip()), []
    for word in words:
        missing = holes and word.lower() in UNKNOWN
        try:
            numbers.append(nan if missing else float(word))
        except ValueError:
            raise InputError(f"{option}: {word!r} is not a number") from None
        if not (missing or abs(numbers[-1]) <= largest):
            raise InputError(f"{option}: {word} is out of range; the most is {largest:,.0f}")
    if len(words) != (length or min(len(words), MOST_VALUES)):
        raise InputError(
            f"{option} takes {length or f'at most {MOST_VALUES}'} number{'s' * (length != 1)}, not {len(words)}"
        )
    return numbers


def _whole(option: str, text: str, largest: int, length: int | None = None) -> list[int]:
    numbers = _numbers(option, text, length, largest=largest)
    if bad := [x for x in numbers if x < 0 or not x.is_integer()]:
        raise InputError(f"{option}: {bad[0]:g} is not a count")
    return list(map(int, numbers))


def _probabilities(option: str, text: str, length: int) -> list[float]:
    numbers = _numbers(option, text, length)
    if not all(1e-6 <= p <= 1 - 1e-6 for p in numbers):
        raise InputError(f"{option} takes probabilities between 0 and 1, not {text}")
    return numbers


def _blood_groups(text: str) -> dict[str, int]:
    counts: dict[str, int] = {}
    for entry in re.split(r"[,;\s]+", re.sub(r"\s*=\s*", "=", text.strip())):
        name, equals, count = entry.upper().partition("=")
        if name not in GROUPS or name in counts or not equals:
            raise InputError(f"--counts {text}: give each of {', '.join(GROUPS)} once, as in A=16,B=2,AB=1,O=11")
        (counts[name],) = _whole("--counts", count, 10**9, 1)
    if not any(counts.values()):
        raise InputError("--counts: there is nobody to count")
    return {name: counts.get(name, 0) for name in GROUPS}


def _word(option: str, text: str, letters: str) -> str:
    if not re.fullmatch(f"[{letters}]{{4,16}}", word := text.strip().upper()):
        raise InputError(f"{option} takes 4 to 16 of the letters {letters}, not {text!r}")
    return word

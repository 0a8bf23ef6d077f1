"""GENEPOP's format (its manual, version 4.7, section 3)."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from emstep.data.genotypes.cells import BLANK, NO_SECOND, AlleleCells, AlleleLabels
from emstep.data.genotypes.people import People
from emstep.data.names import column_names
from emstep.errors import InputError

POP = re.compile(r"(?i)\s*pop\s*")
MARKS = re.compile(r"(?im)\n[ \t]*pop[ \t]*\n\s*[^,\n]*,[ \t]*\d{2,6}(?:[ \t]|$)")


def read_genepop(lines: Iterable[tuple[int, str]], source: str) -> tuple[People, AlleleCells]:
    """A title, the loci, and after each line Pop some rows such as `name , 0101 120124`, which may run over lines."""
    loci: list[str] = []
    rows: list[tuple[int, str, int, list[str]]] = []  # the line, name, population and genotypes of each individual
    n_populations = 0
    for number, line in lines:
        if number == 1 or line.isspace():
            continue
        if POP.fullmatch(line):
            n_populations += 1
        elif not n_populations:
            loci += filter(None, map(str.strip, line.split(",")))
        elif "," in line:
            name, _, genotypes = line.partition(",")
            rows.append((number, name.strip(), n_populations, genotypes.split()))
        elif rows and len(rows[-1][3]) < len(loci):
            rows[-1][3].extend(line.split())
        else:
            raise InputError(f"{source}, line {number}: expected Pop, or a name and a comma before the genotypes")
    if not rows or not loci:
        raise InputError(f"{source} is not in GENEPOP's format: a title, the loci, a line Pop, and the individuals")
    if len(loci) == 1 and len(loci[0].split()) == len(rows[0][3]) > 1:  # the web version allows spaces between loci
        loci = loci[0].split()
    labels = AlleleLabels()

    @lru_cache(None)
    def alleles(word: str) -> tuple[int, int]:
        if not word.isdecimal() or len(word) not in (2, 3, 4, 6):
            raise ValueError(f"{word[:40]!r} is not a genotype such as 0102 or 120124")
        halves = [word] if len(word) < 4 else [word[: len(word) // 2], word[len(word) // 2 :]]
        first, *second = (labels[half] if int(half) else BLANK for half in halves)
        return first, second[0] if second else NO_SECOND if first != BLANK else BLANK

    codes = np.empty((len(loci), len(rows), 2), np.int32)
    for person, (number, _, _, words) in enumerate(rows):
        try:
            if len(words) != len(loci):
                raise ValueError(f"{len(words)} genotypes for {len(loci)} loci")
            codes[:, person] = list(map(alleles, words))
        except ValueError as error:
            raise InputError(f"{source}, line {number}: {error}") from None
    names = column_names(loci, len(loci))
    cells = AlleleCells(names, labels, codes, lambda _, row, __: f"{source}, line {rows[row][0]}", missing=set())
    return _people([row[1] for row in rows], [row[2] for row in rows]), cells


def _people(names: list[str], numbers: Sequence[int]) -> People:
    """A population has the name of its last individual, as in GENEPOP's own output."""
    last = dict(zip(numbers, names, strict=True))
    titles = dict(zip(last, column_names([name or f"pop{n}" for n, name in last.items()], len(last)), strict=True))
    distinct = column_names([name or str(i) for i, name in enumerate(names, 1)], len(names))
    return People(distinct, {"population": [titles[number] for number in numbers]})

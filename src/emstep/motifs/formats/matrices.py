"""Reading count matrices through Biopython: JASPAR, TRANSFAC and HOMER."""

import re
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from emstep.data.sequences import DNA, RNA
from emstep.errors import InputError
from emstep.motifs.motif import Motif

TRANSFAC_HEADING = re.compile(r"^P[0O]\s+A\s+C\s+G\s+[TU]\s*$", re.M)
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
NUMBERS = rf"(?:{NUMBER}(?:\s+|$|(?=\])))+"
JASPAR_ROW = re.compile(rf"(?:([ACGTU])\s*\[\s*)?({NUMBERS})\]?", re.I)


def read_matrices(text: str, source: str) -> list[Motif] | None:
    """None if the text has the marks of none of these formats."""
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    lines = [(number, line) for number, line in lines if not line.startswith("#")]
    try:
        if TRANSFAC_HEADING.search(text):
            return _transfac("\n".join(line for _, line in lines), source)
        if lines and JASPAR_ROW.fullmatch(lines[0][1]):  # a bare matrix
            lines.insert(0, (1, f">{Path(source).stem.replace(' ', '_')}"))
        if len(lines) < 2 or not lines[0][1].startswith(">") or not JASPAR_ROW.fullmatch(lines[1][1]):
            return None
        heads = [k for k, (_, line) in enumerate(lines) if line.startswith(">")]
        return [_headed(lines[a:b], source) for a, b in zip(heads, [*heads[1:], len(lines)], strict=True)]
    except InputError:
        raise
    except (ValueError, LookupError, AssertionError) as error:
        raise InputError(f"{source} is damaged: {error}") from error


def _parsed(text: str, layout: str) -> Any:
    from Bio import motifs

    return motifs.parse(StringIO(text), layout, strict=False)


def _counts(motif: Any) -> Any:
    return np.array([motif.counts[letter] for letter in "ACGT"], float).T


def _transfac(text: str, source: str) -> list[Motif]:
    motifs: list[Motif] = []
    text = TRANSFAC_HEADING.sub("P0  A  C  G  T", text.removesuffix("//") + "\n//")
    for each in _parsed(text.replace("\n\n", "\n"), "transfac"):
        name = (each.get("AC") or each.get("ID") or each.get("NA") or f"motif_{len(motifs) + 1}").split()[0]
        other = each.get("NA") or each.get("ID") or ""
        motifs.append(Motif.from_counts(name, DNA, _counts(each), "" if other == name else other))
    if len(motifs) != len(TRANSFAC_HEADING.findall(text)):
        raise InputError(f"{source} lacks the line // between two of its matrices")
    return motifs


def _headed(lines: list[tuple[int, str]], source: str) -> Motif:
    """JASPAR has a row for each letter. HOMER has one of four probabilities for each column, and tabs in its header."""
    (first, header), rows = lines[0], [JASPAR_ROW.fullmatch(line) for _, line in lines[1:]]
    for (number, line), row in zip(lines[1:], rows, strict=True):
        if row is None:
            raise InputError(f"{source}, line {number}: expected a row of a JASPAR or HOMER matrix, not {line[:60]!r}")
    labels = "".join(row[1] or "" for row in rows if row).upper()
    numbers = [row[2].split() for row in rows if row]
    names, is_even = header[1:].split() or [f"motif_{first}"], len(set(map(len, numbers))) == 1
    body = ">m\n" + "\n".join(map(" ".join, numbers)) + "\n"
    is_probabilities = is_even and np.allclose(np.array(numbers, float).sum(1), 1, atol=0.03)
    if not labels and is_even and len(numbers[0]) == 4 and (is_probabilities or len(numbers) != 4):
        counts = _counts(_parsed(body, "pfm-four-columns")[0])
        if len(fields := header[1:].split("\t")) > 2:  # the consensus, the name and a threshold
            names = [fields[1].strip().replace(" ", "_"), re.split(r"[(/,]", fields[1])[0]]
    elif len(numbers) == 4 and is_even and labels in ("", "ACGT", "ACGU"):
        counts = _counts(_parsed(body, "jaspar")[0])
    else:
        raise InputError(f"{source}, line {first}: motif {names[0]} needs rows of equal length for A, C, G and T")
    try:
        return Motif.from_counts(names[0], RNA if "U" in labels else DNA, counts, " ".join(names[1:2]))
    except InputError as error:
        raise InputError(f"{source}, line {first}: {error}") from None

"""Genotypes in a table: two columns per locus, or one that holds both alleles."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emstep.data.cells import MISSING as MISSING_CELLS
from emstep.data.cells import factorised, label_key
from emstep.data.names import Names
from emstep.data.tables import Table
from emstep.data.tables.kinds import ID_NAME
from emstep.diagnostics import Reading
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.genetics.genotypes import MISSING, Genotypes, check_locus_count

# A.a1, A_allele1, A_1, A (1), A1 and A_a. Without a separator, DRB11 could be either DRB1's first or DRB's eleventh.
NUMBERED = re.compile(
    r"(?i)(.+?)(?:([\s._(\[-]+)(?:a|al|allele)?[\s._-]?([12])[)\]]?|(?:allele)?([12])|[\s._-]+([ab]))"
)
BOTH_ALLELES = re.compile(r"([^/|+]+)([/|+])([^/|+]+)|([ACGT0N-])()([ACGT0N-])", re.IGNORECASE)
NO_CALL = re.compile(r"\*{2,}|-{2,}|\?+|-[19]|(?i:x{3,}|n/?a|n\.a\.|nan|null|none|missing)")
BASES = re.compile(r"[ACGT]+", re.IGNORECASE)
SAMPLE_NAME = re.compile(r"(?i)iid|ind|indiv|individual|person|donor")
PED_COLUMNS = 6  # before the genotypes of a PLINK .ped file
MANY_HETEROZYGOTES = 10  # among fewer, a real allele may well never be heterozygous


def table_genotypes(table: Table, loci: Sequence[str] | None = None, phase: bool = True) -> Genotypes:
    """The `loci` named, or all. If there is no header, `loci` gives names to all of them."""
    if table.has_header:
        columns = _named_columns(table, strict=loci is None)
        chosen = list(columns) if loci is None else choose_loci(loci, list(columns), table.source)
        others = [name for name in table.names if not any(name in pair for pair in columns.values())]
        ids = [name for name in others if ID_NAME.fullmatch(name) or SAMPLE_NAME.fullmatch(name)]
        sample = next(iter(ids or [name for name in others if name == table.names[0] and _distinct(table, name)]), None)
    else:
        sample, columns = _unnamed_columns(table, loci)
        chosen = list(columns)
    check_locus_count(len(chosen))
    labels, cells, phased = zip(*(_read_locus(table, columns[locus]) for locus in chosen), strict=True)
    no_calls, notes = _no_call_marks(labels, cells)
    coded = [_coded(*locus, no_calls) for locus in zip(chosen, labels, cells, strict=True)]
    used = {sample, *(name for locus in chosen for name in columns[locus])}
    if unused := [name for name in table.names if name not in used]:
        notes.append(f"columns not used: {', '.join(unused[:10])}{' and more' * (len(unused) > 10)}")
    samples = None if sample is None else [name or "" for name in table.text(sample)]
    sets = np.stack(phased, 1).astype(np.int8) if phase and any(column.any() for column in phased) else None
    calls = np.stack([codes for _, codes in coded], 1)
    genotypes = with_calls(table.source, chosen, [names for names, _ in coded], calls, sets, samples, notes)
    return replace(genotypes, notes=[*table.notes, *genotypes.notes])


def with_calls(
    source: str,
    loci: list[str],
    alleles: list[list[str]],
    calls: Array,
    phase_sets: Array | None,
    samples: list[str] | None,
    notes: list[str],
) -> Genotypes:
    """The genotypes at those loci where anybody has a call."""
    typed = calls.max(0).max(1) >= 0
    if not typed.any():
        raise InputError(f"{source} has no genotype calls at {', '.join(loci[:10])}")
    if not typed.all():
        notes = [*notes, f"left out, as nobody has a call there: {', '.join(np.array(loci)[~typed])}"]
        loci, alleles = [loci[i] for i in np.flatnonzero(typed)], [alleles[i] for i in np.flatnonzero(typed)]
        calls, phase_sets = calls[:, typed], None if phase_sets is None else phase_sets[:, typed]
    return Genotypes(loci, alleles, calls, phase_sets, samples, [Reading(f"{source}: {note}") for note in notes])


def choose_loci(wanted: Sequence[str], known: Sequence[str], source: str) -> list[str]:
    chosen = list(map(Names(known, source, "locus", _locus_key).find, wanted))
    if twice := [name for name, count in Counter(chosen).items() if count > 1]:
        raise InputError(f"locus {twice[0]!r} is named twice")
    if not chosen:
        raise InputError("the list of loci is empty")
    return chosen


def _locus_key(name: str) -> str:
    return re.sub("^hla[-_. ]?(?=.)", "", label_key(name))


def _holds_both(table: Table, name: str) -> bool:
    cells = Counter(table.text(name)[:200].tolist())
    calls = {cell: n for cell, n in cells.items() if cell is not None and not NO_CALL.fullmatch(cell)}
    return sum(n for cell, n in calls.items() if BOTH_ALLELES.fullmatch(cell)) > 0.9 * sum(calls.values())


def _distinct(table: Table, name: str) -> bool:
    return len(set(table.text(name))) == table.n_rows


def _named_columns(table: Table, strict: bool) -> dict[str, tuple[str, ...]]:
    """Each locus's columns, in the table's order."""
    names, keys = table.names, {label_key(name): name for name in table.names}
    halves: dict[tuple[str, int], str] = {}
    for name in names:
        if (match := NUMBERED.fullmatch(name)) and label_key(name[:-1] + "3") not in keys:
            halves[label_key(match[1]), "1a2b".index((match[3] or match[4] or match[5]).lower()) // 2] = name
    columns: dict[str, tuple[str, ...]] = {}
    taken: set[str] = set()
    for j, name in enumerate(names):
        if name in taken or (ID_NAME.fullmatch(name) and not NUMBERED.fullmatch(name)) or name == f"V{j + 1}":
            continue
        match = NUMBERED.fullmatch(name)
        stem = label_key(match[1]) if match else ""
        again = [keys.get(label_key(name + suffix)) for suffix in (".1", "_1", ".2", "_2")]  # as repeated names become
        locus, pair = name, (name, next((other for other in again if other), ""))
        if sum(map(bool, again)) != 1:
            pair = name, f"V{j + 2}" if names[j + 1 : j + 2] == [f"V{j + 2}"] else ""  # a merged header cell
        if not pair[1] and match and name in (halves.get((stem, 0)), halves.get((stem, 1))):
            locus, pair = match[1], (halves.get((stem, 0), ""), halves.get((stem, 1), ""))
        marked = bool(match and match[2]) or (locus == name and bool(pair[1]))
        if not (all(pair) and marked) and _holds_both(table, name):
            columns[name] = (name,)
        elif all(pair) and locus not in columns:
            columns[locus] = pair
            taken.update(pair)
        elif strict and marked and locus != name:
            raise InputError(f"{table.source}: column {name!r} has no partner for the other allele; or pass --loci")
    if not columns:
        raise InputError(
            f"{table.source} has no two columns such as A_1 and A_2 for a locus among {', '.join(names[:10])}. "
            "If the first row is a person, pass --no-header"
        )
    return columns


def _unnamed_columns(table: Table, loci: Sequence[str] | None) -> tuple[str | None, dict[str, tuple[str, ...]]]:
    """The sample column, if any, and the rest taken in twos."""
    names, is_ped = table.names, table.source.lower().removesuffix(".gz").endswith(".ped")
    width = 1 if _holds_both(table, names[-1]) and all(_holds_both(table, name) for name in names[1:]) else 2
    lead = PED_COLUMNS if is_ped else len(names) % 2 if width == 2 else int(not _holds_both(table, names[0]))
    sample = names[1] if is_ped and len(names) > lead else names[0] if lead else None
    sets = [tuple(names[j : j + width]) for j in range(lead, len(names), width)]
    numerous = table.n_rows > 50 and not lead and _distinct(table, names[0])
    if not sets or len(sets[-1]) < width or numerous or (lead == 1 and not _distinct(table, names[0])):
        raise InputError(
            f"{table.source} has no header, so it needs two columns per locus, after at most one of distinct sample "
            f"names; it has {len(names)}. If the first row names the columns, pass --header"
        )
    if loci is not None and not len(sets) == len(loci) == len(set(loci)):
        raise InputError(f"{table.source} has {len(sets)} loci and no header, so the loci named must be as many")
    return sample, dict(zip(loci or [f"L{i + 1}" for i in range(len(sets))], sets, strict=True))


def _read_locus(table: Table, columns: tuple[str, ...]) -> tuple[list[str | None], Array, Array]:
    """The distinct labels, each person's two as numbers, and whether each call is phased."""
    labels, codes = factorised(np.concatenate([table.text(name) for name in columns]))
    if len(columns) == 2:
        return labels, codes.reshape(2, -1).T, np.zeros(table.n_rows, bool)
    parts: list[Sequence[str | None]] = []
    for code, label in enumerate(labels):
        if label is None or NO_CALL.fullmatch(label):
            parts.append((None, "", None))
        elif match := BOTH_ALLELES.fullmatch(label):
            parts.append([part.strip() for part in match.groups() if part is not None])
        else:
            raise InputError(f"{table.place(int((codes == code).argmax()), columns[0])}: {label!r} is not two alleles")
    labels, halves = factorised(np.array(parts, object)[:, ::2].ravel())
    return labels, halves.reshape(-1, 2)[codes], np.array([part[1] == "|" for part in parts])[codes]


def _no_call_marks(labels: Sequence[list[str | None]], cells: Sequence[Array]) -> tuple[set[str | None], list[str]]:
    """The labels that mean no call. 0, N, - and * are alleles in some tables and gaps in others."""
    names = {label for locus in labels for label in locus if label is not None}
    marks: set[str | None] = {None, *(name for name in names if name in MISSING_CELLS or NO_CALL.fullmatch(name))}
    doubtful = sorted(name for name in names - marks if re.fullmatch(r"0+(:0+)*|[N*-]", name))
    if not doubtful:
        return marks, []
    others = names.difference(marks, doubtful)
    bases = bool(others) and all(map(BASES.fullmatch, others)) and len(others) > 1
    beside: set[str | None] = set()  # the labels found in heterozygotes
    n_plain = 0
    for locus, codes in zip(labels, cells, strict=True):
        called = np.array([label not in marks for label in locus])
        mixed = codes[(codes[:, 0] != codes[:, 1]) & called[codes].all(1)]
        beside.update(locus[code] for code in np.flatnonzero(np.bincount(mixed.ravel())))
        n_plain += np.array([label in others for label in locus])[mixed].all(1).sum()
    notes = []
    for mark in doubtful:
        plausible = bases if mark in "*-" else not bases and not any(":" in name for name in others)
        if not plausible or (mark not in beside and n_plain >= MANY_HETEROZYGOTES):
            marks.add(mark)
            notes.append(f"{mark} is read as a missing allele")
        elif n_plain:
            notes.append(f"{mark} is read as an allele; if it means missing, pass --na {mark}")
    return marks, notes


def _coded(locus: str, labels: list[str | None], cells: Array, no_calls: set[str | None]) -> tuple[list[str], Array]:
    """The allele names, sorted, and `cells` as their numbers. A and a differ, but not a*01:01, A*01:01 and 01:01."""
    names = [label for label in labels if label is not None and label not in no_calls]
    letters = {name.upper() for name in names}
    bases = len(letters) > 1 and letters <= set("ACGT")
    prefix = re.compile(rf"^(HLA-)?{re.escape(_locus_key(locus).upper())}\*")
    keys = {name: prefix.sub("", name.upper()) if bases or ":" in name or "*" in name else name for name in names}
    spelling: dict[str, str] = {}
    if len(set(keys.values())) < len(keys):
        names = [
            label
            for label, _ in Counter(dict(zip(labels, np.bincount(cells.ravel()), strict=True))).most_common()
            if label in keys
        ]
    for name in names:
        spelling.setdefault(keys[name], name)
    order = sorted(spelling)
    numbers = {key: number for number, key in enumerate(order)}
    codes = np.array([numbers[keys[label]] if label in keys else MISSING for label in labels], np.int32)
    return [spelling[key] for key in order], codes[cells]

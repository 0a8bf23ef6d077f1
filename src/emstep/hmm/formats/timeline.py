"""How a table's rows make sequences in time: which belong together, in what order, and which steps are missing."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from emstep.data.names import count_of
from emstep.data.tables import Table
from emstep.data.tables.dates import DAY, MONTH_OF, Times
from emstep.data.tables.roles import TIME_NAME, words_of
from emstep.diagnostics import Doubt, Reading
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.hmm.series import offsets_of

NONE = "none"
"""As `sequence` or `time`: take no column for it."""
CYCLE_NAME = re.compile(r"(quarter|month|week|day|weekday|hour|minute|sec|seconds?|season|monat|tag)( .*)?")
FEW_TIES = 0.1  # the share of repeated times that a single series may have; with more, it is several
FEW_SWAPS = 0.005  # of the rows; irregular positions are estimates, as on a genetic map, whose own order is better
REGULAR = 0.6  # the share of intervals that must be one step, for the others to be gaps
LONGEST_HOLIDAY = 5  # weekdays; in data with no weekends, a shorter gap is a closure and not a missing step
MOST_INSERTED = 4  # missing steps per row. Past this the longest gaps are shortened, which the chain barely notices


class Reordered(Reading):
    """The rows were put in the order of a time column."""


class MissingSteps(Reading):
    """Gaps in regular time were taken for missing steps."""


class UnclearOrder(Reading, Doubt):
    """A column looks like time, but does not put the rows in one order."""


class Timeline(NamedTuple):
    """The steps of all sequences, one sequence after another."""

    offsets: Array
    names: Sequence[str]
    rows: Array | None = None
    """The table's row at each step, or -1 in a gap. None if the steps are the rows."""
    sequence: str | None = None
    """The column that tells sequences apart; several are joined by commas."""
    time: str | None = None
    times: Times | None = None
    """Of the table's rows."""
    origins: Array | None = None
    """The position at which each sequence begins, if one was cut at its gaps."""
    finer: Sequence[str] = ()
    """Columns such as the month, if `time` is only the year."""


def timeline_of(
    table: Table, empty: Array, used: Collection[str], sequence: str | None, time: str | None, lengths: Any, fill: bool
) -> Timeline:
    """`empty` marks the rows with no modelled cell, and `used` names the modelled columns.

    Without `fill`, as for a regression, a gap ends a sequence, since a missing step would have no predictors.
    """
    clocks = [] if _is_none(table, time) else [table.find(time)] if time else _by_role(table, "time")
    if lengths is not None:
        sizes = np.diff(offsets_of(lengths, table.n_rows))
        keys, codes, names = [], np.arange(len(sizes)).repeat(sizes), _numbered(len(sizes))
    else:
        keys = _sequence_columns(table, sequence, used, clocks)
        codes, names = _sequences(table, keys, empty)
    order = np.argsort(codes, kind="stable")
    clock = _clock(table, clocks, order, codes) if clocks else None
    if clock and not keys and lengths is None and not sequence and (runs := _restarts(table, clock)) is not None:
        codes, names = runs, _numbered(runs[-1] + 1)
        table.notes.append(Reading(f"{table.source}: a new sequence begins wherever {clock!r} starts again"))
    if clock and (in_time := _in_time(table, clock, order, codes, empty, asked=bool(time))) is None:
        clock = None
    sequence = NONE if _is_none(table, sequence) else ",".join(keys) or None
    offsets = np.concatenate([[0], np.bincount(codes, minlength=len(names)).cumsum()])
    if not clock or in_time is None:
        return Timeline(offsets, names, _unless_identity(order), sequence, NONE if _is_none(table, time) else None)
    line = Timeline(offsets, names, in_time, sequence, clock, table.times(clock))
    if len(clocks) > 1 and _tie_share(table, [clock], codes) > FEW_TIES:
        line = line._replace(finer=[name for name in clocks if name != clock])
    return _with_gaps(table, line, _gaps(line), fill)


def _is_none(table: Table, given: str | None) -> bool:
    return given == NONE and NONE not in table.names


def _by_role(table: Table, *roles: str) -> list[str]:
    return [name for name in table.names if table.role(name) in roles]


def _numbered(n: int) -> list[str]:
    return [f"sequence_{number + 1}" for number in range(n)]


def _unless_identity(rows: Array) -> Array | None:
    return None if (rows == np.arange(len(rows))).all() else rows


def named_columns(table: Table, given: str | None) -> list[str]:
    """The columns that `sequence=` or `time=` names."""
    if not given or _is_none(table, given):
        return []
    return [given] if given in table.names else [table.find(name.strip()) for name in given.split(",")]


def _sequence_columns(table: Table, given: str | None, used: Collection[str], clocks: Sequence[str]) -> list[str]:
    """Those named as sequences or as ids that repeat; or else a column of words within which no time repeats."""
    if given:
        return named_columns(table, given)
    keys: list[str] = []
    for name in _by_role(table, "sequence", "id"):
        if name not in used and 2 * table.count_labels(name) <= table.n_rows:
            before, after = (_joint_codes(table, own) for own in (keys, [*keys, name]))
            # An id that rows share now and then, such as a customer's in a log of sales, divides no series.
            is_series = table.role(name) == "sequence" or _in_runs(after) or _tells_ties_apart(table, clocks, after)
            if is_series and before.max() < after.max() < table.n_rows / 2:
                keys.append(name)
    if keys or not clocks or _tie_share(table, clocks, _joint_codes(table, [])) < 0.5:
        return keys
    for name in _by_role(table, "text", "label"):
        if name in used or table.is_free_text(name) or _is_part_of_time(table, name):
            continue
        if _tells_ties_apart(table, clocks, _joint_codes(table, [name])):
            return [name]
    return []


def _is_part_of_time(table: Table, name: str) -> bool:
    words = words_of(name)
    months = all(level.lower() in MONTH_OF for level in table.labels(name)[0])
    return months or bool(TIME_NAME.fullmatch(words) or CYCLE_NAME.fullmatch(words))


def _joint_codes(table: Table, names: Sequence[str]) -> Array:
    codes = np.zeros(table.n_rows, np.intp)
    for name in names:
        levels, own = table.labels(name)
        codes = np.unique(codes * (len(levels) + 1) + own + 1, return_inverse=True)[1]
    return codes


def _in_runs(codes: Array) -> bool:
    """Whether the rows of each code stand together, or all the codes take turns."""
    n = codes.max() + 1
    return bool(np.count_nonzero(np.diff(codes)) < 0.5 * len(codes) or (codes[n:] == codes[:-n]).mean() > 0.5)


def _tie_share(table: Table, clocks: Sequence[str], codes: Array) -> float:
    keys = np.array([codes, *(table.times(name).values for name in clocks)])
    return float((np.diff(keys[:, np.lexsort(keys)]) == 0).all(0).mean()) if len(codes) > 1 else 0.0


def _tells_ties_apart(table: Table, clocks: Sequence[str], codes: Array) -> bool:
    return bool(clocks) and _tie_share(table, clocks, 0 * codes) > FEW_TIES > 10 * _tie_share(table, clocks, codes)


def _sequences(table: Table, keys: Sequence[str], empty: Array) -> tuple[Array, list[str]]:
    """Each row's sequence, numbered in order of appearance, and their names. An empty row goes with the one before."""
    if not keys:
        return np.zeros(table.n_rows, np.intp), ["sequence"]
    labels = [table.labels(name) for name in keys]
    for name, (_, codes) in zip(keys, labels, strict=True):
        if (unnamed := (codes < 0) & ~empty).any() or codes.max() < 0:
            place = table.place(int(unnamed.argmax()), name)
            raise InputError(f"{place}: the name of the sequence is missing; every row needs one (or --sequence none)")
    sources = _latest(np.min([codes for _, codes in labels], axis=0) >= 0)
    _, firsts, codes = np.unique(_joint_codes(table, keys)[sources], return_index=True, return_inverse=True)
    names = [":".join(levels[own[sources[row]]] for levels, own in labels) for row in np.sort(firsts)]
    return np.argsort(np.argsort(firsts))[codes], names


def _latest(present: Array) -> Array:
    """For each row, the last one up to it that is `present`; or failing that the first."""
    return np.maximum.accumulate(np.where(present, np.arange(len(present)), present.argmax()))


def _intervals(times: Array, order: Array, codes: Array) -> Array:
    """Between the rows that follow each other in a sequence and have a time."""
    order = order[~np.isnan(times[order])]
    return np.diff(times[order])[np.diff(codes[order]) == 0]


def _clock(table: Table, clocks: Sequence[str], order: Array, codes: Array) -> str:
    """Of several, such as year and month: one that never turns back, then one of dates, then the finest."""

    def rank(name: str) -> tuple[Any, ...]:
        times, are_dates = table.times(name)
        intervals = _intervals(times, order, codes)
        return (intervals >= 0).all() or (intervals <= 0).all(), are_dates, np.count_nonzero(intervals)

    return max(clocks, key=rank) if len(clocks) > 1 else clocks[0]


def name_of_runs(table: Table) -> str | None:
    """A column of numbers that changes just where time starts again, and so numbers the sequences."""
    clocks = _by_role(table, "time")
    if len(clocks) != 1 or (runs := _restarts(table, clocks[0])) is None or _by_role(table, "sequence"):
        return None
    for name in filter(table.holds_numbers, _by_role(table, "measurement")):
        values = table.numbers([name])[:, 0]
        if ((np.diff(values) != 0) == np.diff(runs)).all() and np.ptp(values) == runs[-1] == len(set(values)) - 1:
            return name
    return None


def _restarts(table: Table, clock: str) -> Array | None:
    """Each row's run, if time goes back to its beginning again and again, as in recordings pasted together."""
    times, are_dates = table.times(clock)
    times = times[_latest(~np.isnan(times))]
    is_cycle = CYCLE_NAME.fullmatch(words_of(clock)) or (are_dates and times.max() <= DAY)
    for sign in () if is_cycle else (1, -1):
        backwards = np.diff(sign * times, prepend=-np.inf) < 0
        if 0 < backwards.sum() <= len(times) / 3 and (times[backwards] == times[0]).all():
            return backwards.cumsum()
    return None


def _in_time(table: Table, clock: str, order: Array, codes: Array, empty: Array, asked: bool) -> Array | None:
    """The rows in order of sequence and time. None for a column that does not order them, unless it was `asked` for."""
    times, are_dates = table.times(clock)
    intervals, known = _intervals(times, order, codes), ~np.isnan(times)
    if (intervals >= 0).all():
        return order
    is_reversed = np.count_nonzero(intervals < 0) > np.count_nonzero(intervals > 0)
    filled = np.empty(len(times))
    filled[order] = times[order][_latest(known[order])]
    ranked = np.lexsort((np.arange(len(times)) * (-1 if is_reversed else 1), filled, codes))
    if (intervals > 0).any():
        wraps = CYCLE_NAME.fullmatch(words_of(clock)) or (are_dates and np.nanmax(times) <= DAY)
        ordered = _intervals(times, ranked, codes)
        ties, is_regular = (ordered == 0).mean(), np.isclose(ordered, np.median(ordered), 0.1).mean() >= REGULAR
        if not (asked or are_dates or is_regular) and (ranked != order).mean() < FEW_SWAPS:
            text = f"a few neighbours are swapped by column {clock!r}, and were left so; --time {clock} sorts them"
            table.notes.append(Reading(f"{table.source}: {text}"))
            return order
        # So does a clock such as 2350, 0, 10: it falls back nearly all the way, and sorted it would have a gap.
        turns = np.abs(intervals[intervals > 0 if is_reversed else intervals < 0])
        wraps = wraps or (
            not are_dates and turns.min() > 0.8 * np.ptp(times[known]) and np.ptp(ordered) > ordered.min()
        )
        if not asked and wraps and (np.diff(np.sign(intervals[intervals != 0])) != 0).mean() < 0.5:
            return order[::-1][np.argsort(codes[order[::-1]], kind="stable")] if is_reversed else None
        if not asked and ties > FEW_TIES:
            raise InputError(
                f"{table.source}: column {clock!r} repeats its times out of order, as if there were several series. "
                f"Name the column that tells them apart with --sequence COL, or keep the file's order with --time none"
            )
        if (untimed := ~known & ~empty).any():
            raise InputError(
                f"{table.place(int(untimed.argmax()), clock)}: the time is missing, so the row has no place"
            )
    how = "runs backwards, so the rows were reversed" if (intervals <= 0).all() else "is out of order, so it was sorted"
    table.notes.append(Reordered(f"{table.source}: column {clock!r} {how}; results keep the file's order"))
    return ranked


def _gaps(line: Timeline) -> Array | None:
    """How many steps are missing before each row, in order. None unless time is regular."""
    assert line.times is not None
    assert line.rows is not None
    times = line.times.values[line.rows]
    known = np.flatnonzero(~np.isnan(times))
    within = np.diff(line.offsets.searchsorted(known, "right")) == 0
    counted, closure = _calendar(times[known], within) if line.times.are_dates else (times[known], 0)
    intervals = np.diff(counted)[within]
    if len(intervals) < 4 or not (step := np.median(intervals)) > 0:
        return None
    steps = intervals / step
    if (np.abs(steps - 1) < 0.1).mean() < REGULAR or (np.abs(steps - steps.round()) < 0.25).mean() < 0.95:
        return None
    missing = np.minimum(steps.round(), 1e9).astype(np.int64) - np.diff(known)[within]
    for base in () if line.times.are_dates else (10, 100):  # 1250 is followed by 1300, and 20234 by 20241
        carries = np.diff(counted // base)[within] == 1
        if carries.sum() >= 3 and missing[carries].min() > 0:
            missing[carries] -= missing[carries].min()
    gaps = np.zeros(len(times), np.int64)
    gaps[known[1:][within]] = np.where(missing > closure, missing, 0)
    return gaps


def _calendar(seconds: Array, within: Array) -> tuple[Array, int]:
    """Dates counted in months or in weekdays, if those are their steps; and the longest gap that is only a closure."""
    usual = np.median(np.diff(seconds)[within]) / DAY if within.any() else 0
    days = np.floor(seconds / DAY + 0.5 * (usual > 0.9)).astype(np.int64).astype("datetime64[D]")
    if usual > 27.5 and usual not in (28, 35, 42, 56):  # whole weeks are not months
        return (days - np.median(days - days.astype("datetime64[M]")) + 15).astype("datetime64[M]").astype(float), 0
    present = np.bincount((np.floor(seconds / DAY).astype(np.int64) + 3) % 7, minlength=7) > 0
    if 0.9 < usual < 1.1 and not present.all() and len(seconds) >= 10:
        plain = np.floor(seconds / DAY).astype(np.int64).astype("datetime64[D]")
        return np.busday_count(plain.min(), plain, present.tolist()).astype(float), LONGEST_HOLIDAY
    return seconds, 0


def _with_gaps(table: Table, line: Timeline, gaps: Array | None, fill: bool) -> Timeline:
    assert line.rows is not None
    assert line.times is not None
    if gaps is None or not gaps.any():
        codes = np.arange(len(line.names)).repeat(np.diff(line.offsets))
        intervals = _intervals(line.times.values[line.rows], np.arange(len(codes)), codes)
        if line.times.are_dates and len(intervals) > 4 and (intervals == 0).mean() >= 0.45:
            advice = "if they are several series, name the column that tells them apart with --sequence COL"
            table.notes.append(UnclearOrder(f"{table.source}: many rows share their {line.time!r}; {advice}"))
        return line._replace(rows=_unless_identity(line.rows))
    found = f"{table.source}: column {line.time!r} has {count_of((gaps > 0).sum(), 'gap')}"
    if not fill:
        offsets = np.sort(np.concatenate([line.offsets, np.flatnonzero(gaps)]))
        owners = line.offsets.searchsorted(offsets[:-1], "right") - 1
        places = np.arange(len(gaps)) + gaps.cumsum()
        table.notes.append(MissingSteps(f"{found}, and a new sequence begins after each"))
        origins = places[offsets[:-1]] - places[line.offsets[owners]]
        return line._replace(offsets=offsets, names=[line.names[owner] for owner in owners], origins=origins)
    table.notes.append(MissingSteps(f"{found}, taken as {count_of(int(gaps.sum()), 'missing step')}"))
    while gaps.sum() > max(MOST_INSERTED * len(gaps), 100_000):
        gaps = np.minimum(gaps, gaps.max() // 2)
    places = np.arange(len(gaps)) + gaps.cumsum()
    rows = np.full(places[-1] + 1, -1)
    rows[places] = line.rows
    return line._replace(offsets=np.append(places, len(rows))[line.offsets], rows=rows)

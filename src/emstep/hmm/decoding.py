"""What `decode_hmm` returns: the states along the data, and the files that list them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from emstep.data.output import Content
from emstep.data.tables import columns_writer
from emstep.diagnostics import Diagnostic
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.hmm.chain import stationary_distribution
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.forecasts import forecast, pseudo_residuals
from emstep.hmm.formats.segments import PositionWriter, bed_name, segments, write_bed, write_dense_bed
from emstep.hmm.formats.tracks import Tracks
from emstep.shell.family_result import class_column
from emstep.shell.result import Listing, Result

SEGMENTS_FILE = "segments.bed"
DENSE_FILE = "dense.bed"
FORECAST_FILE = "forecast.csv"
TIMES_FILE = "segments.csv"
STATES_FILE = "states.csv"
VITERBI, POSTERIOR, FILTERED = METHODS = ("viterbi", "posterior", "filtered")
MOST_MISPLACED = 0.1  # the share of the rows by which a path's states may differ from the model's expected shares


class PosteriorDecoding(Diagnostic):
    """The states are each position's likeliest, since the likeliest path misrepresents the model."""


@dataclass(repr=False)
class Decoding(Result):
    """`states` (n,), which count from 1, and `probabilities` (n, k), in the order of the data. See `decode_hmm`."""

    hmm: FittedHmm
    tracks: Tracks
    method: str = VITERBI
    positions: bool | None = None
    n_jobs: int | None = None
    with_residuals: bool = False
    n_ahead: int | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"the method must be one of {', '.join(METHODS)}, not {self.method!r}")
        self.positions = self.tracks.table is not None if self.positions is None else self.positions
        self.notes = self.tracks.notes
        if self.tracks.table is None and (self.with_residuals or self.n_ahead):
            raise InputError("forecasts and residuals are for tables")
        self.ahead = None if self.n_ahead is None else self.forecast(self.n_ahead)

    @cached_property
    def path(self) -> Array:
        """States from 0, in the order of the series."""
        with self.tracks.placed():
            if self.method == VITERBI:
                return self.hmm.viterbi(self.tracks.series, self.n_jobs)[1]
            return self.hmm.likeliest_states(self.tracks.series, self.n_jobs, self.method == FILTERED)[1]

    @property
    def states(self) -> Array:
        return self.tracks.in_table_order(self.path).astype(np.intp) + 1

    @cached_property
    def probabilities(self) -> Array:
        with self.tracks.placed():
            table = self.hmm.probabilities(self.tracks.series, self.n_jobs, self.method == FILTERED)[1]
        return self.tracks.in_table_order(table)

    @cached_property
    def log_likelihood(self) -> float:
        with self.tracks.placed():
            return self.hmm.score(self.tracks.series, self.n_jobs)

    @cached_property
    def residuals_in_time(self) -> dict[str, Array]:
        with self.tracks.placed():
            table = pseudo_residuals(self.hmm, self.tracks.series, self.n_jobs)
        columns = zip(self.tracks.variables.columns, table.T, strict=True)
        return {name: own for name, own in columns if not np.isnan(own).all()}

    @property
    def residuals(self) -> dict[str, Array]:
        """By column, each row's pseudo-residual. They are independent standard normals if the model is right."""
        return {name: self.tracks.in_table_order(own) for name, own in self.residuals_in_time.items()}

    def forecast(self, n_steps: int) -> dict[str, Any]:
        """A table's columns, with `n_steps` rows after each sequence: means, intervals and states' probabilities."""
        tracks = self.tracks
        with tracks.placed():
            states, columns = forecast(self.hmm, tracks.variables, tracks.series, n_steps, self.n_jobs)
        names = np.repeat(tracks.names, n_steps)
        table = {"sequence": names, "step": np.arange(len(names)) % n_steps + 1, **columns}
        table |= {f"probability_{state + 1}": own for state, own in enumerate(states.round(10).T)}
        is_last = np.repeat([*map(str.__ne__, tracks.names, tracks.names[1:]), True], n_steps)  # not cut at a gap
        return {name: own[is_last] for name, own in table.items()}

    def extras(self) -> dict[str, Any]:
        """The forecast and the residuals, if they were asked for."""
        ahead = {"forecast": self.ahead} if self.ahead else {}
        return ahead | ({"residuals": self.residuals} if self.with_residuals else {})

    def runs(self) -> Iterator[Array]:
        """Slabs of segments: the number of the sequence, the start and the end as BED has them, and the state."""
        for slab in segments(self.path, self.tracks.series.offsets, self.tracks.origins):
            slab[:, 1:3] *= self.tracks.step
            yield slab

    @cached_property
    def lengths_by_state(self) -> Array:
        """(2, k): each state's number of segments, and of rows."""
        totals = np.zeros((2, self.hmm.k), np.int64)
        for _, start, end, state in map(np.transpose, segments(self.path, self.tracks.series.offsets)):
            totals += [np.bincount(state - 1, own, self.hmm.k).astype(np.int64) for own in (None, end - start)]
        return totals

    @property
    def shares(self) -> Array:
        """(k,): how much of the data each state holds. Steps in a table's gaps do not count."""
        if self.tracks.timeline.rows is None:
            return self.lengths_by_state[1] / len(self.path)
        return np.bincount(self.states - 1, minlength=self.hmm.k) / len(self.states)

    @cached_property
    def segments(self) -> list[dict[str, Any]]:
        """Each run of one state: `sequence`, `start`, `end` and `state` as in BED, and any times, `from` and `to`."""
        names, found, first = self._full_names(), [], 0
        for sequence, start, end, state in np.concatenate(list(self.runs())).tolist():
            found.append({"sequence": names[sequence], "start": start, "end": end, "state": state})
            if self.tracks.timeline.times:
                found[-1]["from"], found[-1]["to"] = self.tracks.times_of(first, first := first + end - start)
        return found

    def summary(self) -> Iterator[Listing]:
        times = self.tracks.timeline.times
        if self.ahead:
            yield Listing(columns_writer(self.ahead))
        elif self.positions or (times and times.are_dates):
            yield Listing(self._position_file() if self.positions else self._dated_bed())
        else:
            yield Listing(_needs_a_folder if len(set(self.tracks.cells)) > 1 else self._bed(None))

    def to_dict(self) -> dict[str, Any]:
        states: Any = {"state": self.states, "probabilities": self.probabilities} if self.positions else None
        return {"log_likelihood": self.log_likelihood, **(states or {"segments": self.segments}), **self.extras()}

    def files(self) -> dict[str, Content]:
        files = self._segment_files() | ({STATES_FILE: self._position_file()} if self.positions else {})
        if self.tracks.timeline.times:
            names = "sequence", "state", "from", "to", "start", "end"
            files[TIMES_FILE] = columns_writer({name: [own[name] for own in self.segments] for name in names})
        return files | ({FORECAST_FILE: columns_writer(self.ahead)} if self.ahead else {})

    def by_row(self) -> dict[str, dict[str, Array]]:
        probabilities = self.probabilities.round(10)
        added = {f"probability_{state + 1}": probabilities[:, state] for state in range(self.hmm.k)}
        if self.with_residuals:
            added |= {f"residual_{name}": own.round(6) for name, own in self.residuals.items()}
        return {STATES_FILE: {"state": self.states, **class_column(self.hmm, self.states - 1), **added}}

    def _segment_files(self) -> dict[str, Content]:
        """One for each cell type, if there are several, since they share their coordinates."""
        cells = list(dict.fromkeys(self.tracks.cells))
        if not cells:
            return {SEGMENTS_FILE: self._bed(None)}
        stems = [re.sub(r"[^\w+-]", "_", cell) for cell in cells]
        if len({stem.lower() for stem in stems}) < len(stems):
            stems = [f"{number + 1}_{stem}" for number, stem in enumerate(stems)]
        files: dict[str, Content] = {}
        for cell, stem in zip(cells, stems, strict=True):
            prefix = f"{stem}_" * (len(cells) > 1)
            files |= {prefix + SEGMENTS_FILE: self._bed(cell), prefix + DENSE_FILE: self._bed(cell, title=stem)}
        return files

    def _bed(self, cell: str | None, title: str | None = None) -> Content:
        """Of one cell type, or of everything. With a `title`, in the dense form for browsers."""
        tracks = self.tracks

        def write(path: Path) -> None:
            wanted = np.array([own == cell for own in tracks.cells])
            runs = (slab if cell is None else slab[wanted[slab[:, 0]]] for slab in self.runs())
            with path.open("wb") as file:
                if title is None:
                    write_bed(file, tracks.names, filter(len, runs), "E" if tracks.cells else "state")
                else:
                    write_dense_bed(file, tracks.names, runs, title, self.shares)

        return write

    def _dated_bed(self) -> str:
        cells = (
            [bed_name(own["sequence"]), own["start"], own["end"], f"state{own['state']}", own["from"], own["to"]]
            for own in self.segments
        )
        return "".join("\t".join(" ".join(str(cell).split()) for cell in row) + "\n" for row in cells)

    def _position_file(self) -> Content:
        tracks = self.tracks
        if tracks.table is not None:
            return tracks.table.writer(self.by_row()[STATES_FILE])

        def write(path: Path) -> None:
            states = self.path
            with path.open("wb") as file, tracks.placed():
                writer = PositionWriter(file, self._full_names(), tracks.series.offsets, tracks.origins, self.hmm.k)
                self.hmm.stream_probabilities(
                    tracks.series,
                    lambda first, rows: writer.write(first, states[first : first + len(rows)], rows),
                    self.method == FILTERED,
                )

        return write

    def _full_names(self) -> list[str]:
        if len(set(self.tracks.cells)) < 2:
            return list(self.tracks.names)
        return [f"{cell}:{name}" for cell, name in zip(self.tracks.cells, self.tracks.names, strict=True)]


def representative_decoding(hmm: FittedHmm, tracks: Tracks, **options: Any) -> Decoding:
    """The likeliest path, unless it shuns states that switch quickly and posterior decoding does not."""

    def misplaced(decoding: Decoding, shares: Array) -> float:
        return float(np.abs(decoding.shares - shares).sum() / 2)

    best = Decoding(hmm, tracks, VITERBI, **options)
    if misplaced(best, stationary_distribution(hmm.params.transitions)) < MOST_MISPLACED:  # spares two passes
        return best
    if tracks.table is not None:
        expected = best.probabilities.mean(0)
    else:  # a chromosome's would not fit in memory
        sums: dict[int, Array] = {}
        hmm.stream_probabilities(tracks.series, lambda first, rows: sums.update({first: rows.sum(0)}))
        expected = np.sum(list(sums.values()), axis=0) / tracks.n_rows
    other = Decoding(hmm, tracks, POSTERIOR, **options)
    if misplaced(best, expected) < max(MOST_MISPLACED, misplaced(other, expected) + MOST_MISPLACED / 2):
        return best
    state = int(np.abs(best.shares - expected).argmax())
    text = (
        f"Each {tracks.unit} is given its likeliest state, because the likeliest path misrepresents the model: "
        f"it gives state {state + 1} {best.shares[state]:.0%} of them, where {expected[state]:.0%} are expected."
    )
    other.notes = [*other.notes, PosteriorDecoding(text)]
    return other


def _needs_a_folder(_: Path) -> None:
    raise InputError("each cell type gets its own BED file, so name a folder for them with -o")

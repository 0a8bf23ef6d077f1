"""What `decode_hmm` returns: the states along the data, and the files that list them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from emstep.data.output import Content
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.formats.segments import PositionWriter, segments, write_bed
from emstep.hmm.formats.tracks import Tracks
from emstep.shell.family_result import class_column
from emstep.shell.result import Listing, Result

SEGMENTS_FILE = "segments.bed"
STATES_FILE = "states.csv"
VITERBI, POSTERIOR, FILTERED = METHODS = ("viterbi", "posterior", "filtered")


@dataclass(repr=False)
class Decoding(Result):
    """`states` (n,), which count from 1, and `probabilities` (n, k), in the order of the data. See `decode_hmm`."""

    hmm: FittedHmm
    tracks: Tracks
    method: str = VITERBI
    positions: bool | None = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"the method must be one of {', '.join(METHODS)}, not {self.method!r}")
        self.positions = self.tracks.table is not None if self.positions is None else self.positions
        self.notes = self.tracks.notes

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

    def summary(self) -> Iterator[Listing]:
        first, *others = [self._position_file()] if self.positions else self._segment_files().values()
        yield Listing(_needs_a_folder if others else first)

    def to_dict(self) -> dict[str, Any]:
        if self.positions:
            return {"log_likelihood": self.log_likelihood, "state": self.states, "probabilities": self.probabilities}
        names, step = self._full_names(), self.tracks.step
        runs = np.concatenate(list(segments(self.path, self.tracks.series.offsets))).tolist()
        found = [{"sequence": names[i], "start": a * step, "end": b * step, "state": state} for i, a, b, state in runs]
        return {"log_likelihood": self.log_likelihood, "segments": found}

    def files(self) -> dict[str, Content]:
        return self._segment_files() | ({STATES_FILE: self._position_file()} if self.positions else {})

    def by_row(self) -> dict[str, dict[str, Array]]:
        probabilities = self.probabilities.round(10)
        added = {f"probability_{state + 1}": probabilities[:, state] for state in range(self.hmm.k)}
        return {STATES_FILE: {"state": self.states, **class_column(self.hmm, self.states - 1), **added}}

    def _segment_files(self) -> dict[str, Content]:
        """One for each cell type, if there are several, since they share their coordinates."""
        cells = list(dict.fromkeys(self.tracks.cells))
        if len(cells) < 2:
            return {SEGMENTS_FILE: self._bed([slice(0, len(self.tracks.names))])}
        stems = [re.sub(r"[^\w+-]", "_", cell) for cell in cells]
        if len({stem.lower() for stem in stems}) < len(stems):
            stems = [f"{number + 1}_{stem}" for number, stem in enumerate(stems)]
        owners = list(enumerate(self.tracks.cells))
        return {
            f"{stem}_{SEGMENTS_FILE}": self._bed([slice(i, i + 1) for i, owner in owners if owner == cell])
            for cell, stem in zip(cells, stems, strict=True)
        }

    def _bed(self, spans: list[slice]) -> Content:
        tracks, label = self.tracks, "E" if self.tracks.cells else "state"

        def write(path: Path) -> None:
            with path.open("wb") as file:
                for span in spans:
                    offsets = tracks.series.offsets[span.start : span.stop + 1]
                    write_bed(file, tracks.names[span], offsets, self.path, label, self.tracks.step)

        return write

    def _position_file(self) -> Content:
        tracks = self.tracks
        if tracks.table is not None:
            return tracks.table.writer(self.by_row()[STATES_FILE])

        def write(path: Path) -> None:
            states = self.path
            with path.open("wb") as file, tracks.placed():
                writer = PositionWriter(file, self._full_names(), tracks.series.offsets, self.hmm.k)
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


def _needs_a_folder(_: Path) -> None:
    raise InputError("each cell type gets its own BED file, so name a folder for them with -o")

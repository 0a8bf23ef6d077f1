"""Decoded states, as the files that `emstep hmm` writes."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from emstep.data.output import Content
from emstep.engine.values import Array
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.formats.segments import PositionWriter, segments, write_bed
from emstep.hmm.formats.tracks import Tracks

SEGMENTS_FILE = "segments.bed"
STATES_FILE = "states.csv"
VITERBI, POSTERIOR, FILTERED = METHODS = ("viterbi", "posterior", "filtered")


@dataclass(frozen=True)
class Decoding:
    hmm: FittedHmm
    tracks: Tracks
    method: str
    bin_size: int
    threads: int | None

    @cached_property
    def path(self) -> Array:
        with self.tracks.placed():
            if self.method == VITERBI:
                return self.hmm.viterbi(self.tracks.series, self.threads)[1]
            return self.hmm.likeliest_states(self.tracks.series, self.threads, self.method == FILTERED)[1]

    def probabilities(self) -> Array:
        with self.tracks.placed():
            return self.hmm.probabilities(self.tracks.series, self.threads, self.method == FILTERED)[1]

    def files(self, positions: bool) -> dict[str, Content]:
        return self.segment_files() | ({STATES_FILE: self.position_file()} if positions else {})

    def segment_files(self) -> dict[str, Content]:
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
                    write_bed(file, tracks.names[span], offsets, self.path, label, self.bin_size)

        return write

    def position_file(self) -> Content:
        tracks = self.tracks
        if tracks.table is not None:
            probabilities = tracks.in_table_order(self.probabilities()).round(10)
            added = {f"probability_{state + 1}": probabilities[:, state] for state in range(self.hmm.k)}
            return tracks.table.writer({"state": tracks.in_table_order(self.path) + 1, **added})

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

    def fields(self, positions: bool) -> dict[str, Any]:
        """For `--json`."""
        if positions:
            in_order = self.tracks.in_table_order
            return {"state": in_order(self.path) + 1, "probabilities": in_order(self.probabilities())}
        names, step = self._full_names(), self.bin_size
        runs = np.concatenate(list(segments(self.path, self.tracks.series.offsets))).tolist()
        found = [{"sequence": names[i], "start": a * step, "end": b * step, "state": state} for i, a, b, state in runs]
        return {"segments": found}

"""What `fit_hmm` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emstep.data.names import count_of
from emstep.data.output import Content, PathLike, write_files
from emstep.diagnostics import NoErrors
from emstep.engine import StandardErrors, Step
from emstep.engine.values import Array
from emstep.hmm.decoding import VITERBI, Decoding
from emstep.hmm.formats.model_file import StoredHmm, hmm_text, letter_fields
from emstep.hmm.formats.timeline import NONE
from emstep.shell.family_result import column_lines, estimates_of, model_fields, model_summary, role_lines
from emstep.shell.result import MODEL_FILE, Result, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View

MOST_MOVES_SHOWN = 30  # states; above this the summary lists only the chance of staying, as a full matrix is unreadable


@dataclass(repr=False)
class HmmResult(Result):
    """A fitted hidden Markov model with the states of its data, which count from 1 as in the command's files.

    `k`, `log_likelihood`, `bic` and `converged` describe the fit, and `parameters` holds it by name. `states` (n,) and
    `probabilities` (n, k) are in the order of the data. See `fit_hmm` for an example.
    """

    decoding: Decoding
    errors: StandardErrors | None = None
    steps: Sequence[Step] = ()

    def __post_init__(self) -> None:
        self.hmm, self.tracks, hmm = self.decoding.hmm, self.decoding.tracks, self.decoding.hmm
        self.k, self.log_likelihood, self.bic, self.converged = hmm.k, hmm.log_likelihood, hmm.bic, hmm.converged
        self.parameters = hmm.params.by_name(hmm.family.describe)
        self._doubts = [*hmm.notes, *([NoErrors(self.errors.note)] if self.errors and self.errors.note else [])]
        self.notes = [*self.decoding.notes, *self._doubts]

    @property
    def states(self) -> Array:
        return self.decoding.states

    @property
    def probabilities(self) -> Array:
        return self.decoding.probabilities

    @property
    def stored(self) -> StoredHmm:
        tracks = self.tracks
        named = tracks.table is None or tracks.table.has_header
        layout = tracks.timeline.sequence, tracks.timeline.time, tracks.limits
        method = None if self.decoding.method == VITERBI else self.decoding.method
        return StoredHmm(self.hmm, tracks.variables, named, tracks.letters, *layout, method)

    def by_row(self) -> dict[str, dict[str, Array]]:
        return self.decoding.by_row()

    def estimates(self) -> dict[str, Any]:
        """The fit as one row of a table."""
        hmm = self.hmm
        return estimates_of(hmm, hmm.lines(hmm.params, self.tracks.variables.columns, most_moves=MOST_MOVES_SHOWN))

    def model_text(self) -> str:
        return hmm_text(self.stored)

    def save(self, path: PathLike) -> None:
        """Write the model file, for `emstep.load`, `decode_hmm` and `emstep hmm decode`."""
        write_files({Path(path): self.model_text()})

    def summary(self) -> Iterator[str | TextTable]:
        hmm, tracks, n_missing = self.hmm, self.tracks, self.tracks.n_missing()
        unit = f"{tracks.letters.alphabet.name} letter" if tracks.letters else tracks.unit
        missing = f", {n_missing} {'letters' if tracks.letters else 'cells'} missing" if n_missing else ""
        yield f"{tracks.source}: {tracks.n_rows} {unit}s in {count_of(len(tracks.names), 'sequence')}{missing}"
        if not tracks.letters:
            yield from column_lines(hmm.family, tracks.variables, tracks.left_out)
        yield from role_lines(hmm.roles)
        keys = {"Sequences by": tracks.timeline.sequence, "Time": tracks.timeline.time}
        yield from (f"{role}: {name}" for role, name in keys.items() if name not in (None, NONE))
        if hmm.candidates:
            yield ""
            yield TextTable(
                ["states", "log-likelihood", "BIC"],
                [
                    [c.k, f"{c.log_likelihood:.2f}", f"{c.bic:.2f}" if c.usable else "degenerate"]
                    for c in hmm.candidates
                ],
            )
        lines = partial(hmm.lines, columns=tracks.variables.columns, most_moves=MOST_MOVES_SHOWN)
        yield from model_summary(hmm, "state", lines, self.errors, self.steps)

    def to_dict(self) -> dict[str, Any]:
        hmm, tracks = self.hmm, self.tracks
        fields = model_fields(hmm, tracks.variables, tracks.left_out, self.errors, self.steps, self._doubts)
        fields |= {"n_rows": hmm.n_rows, "n_sequences": len(tracks.names), **letter_fields(tracks.letters)}
        fields |= {"sequence": tracks.timeline.sequence, "time": tracks.timeline.time, "method": self.decoding.method}
        return fields | ({"candidates": hmm.candidates} if hmm.candidates else {})

    def files(self) -> dict[str, Content]:
        return {MODEL_FILE: self.model_text(), **self.decoding.files()}

    def view(self) -> "View":
        from emstep.hmm.view import HmmView

        return HmmView(self.hmm, self.tracks.variables, self.tracks, self.decoding.path, self.errors)

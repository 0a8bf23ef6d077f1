"""What `fit_hmm` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from emstep.data.names import count_of
from emstep.data.output import Content
from emstep.diagnostics import NoErrors
from emstep.engine import StandardErrors, Step
from emstep.engine.values import Array
from emstep.families.columns import COEFFICIENT, most_telling
from emstep.hmm.decoding import VITERBI, Decoding
from emstep.hmm.domains import SHORTEST_STAY
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.formats.model_file import StoredHmm, hmm_text, letter_fields
from emstep.hmm.formats.timeline import NONE
from emstep.hmm.formats.tracks import Tracks
from emstep.hmm.profiles import base_profile, chain_profile, residual_checks
from emstep.shell.effort import fit_line
from emstep.shell.family_result import (
    column_lines,
    estimates_of,
    marginals_of,
    model_fields,
    model_summary,
    role_lines,
)
from emstep.shell.result import MODEL_FILE, SavedResult, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View

FEW_SEGMENTS = 10  # up to this many are listed in the summary
FEW_COLUMNS = 2  # with more, their parameters take that room, and the segments wait for --details
MOST_LINES_AT_FIRST = 8  # of parameters; with more, only the columns that differ most come before --details
MOST_MOVES_SHOWN = 30  # states; above this the summary lists only the chance of staying, as a full matrix is unreadable


def rival_sentence(hmm: FittedHmm) -> str:
    """Empty if no other number of states could be fitted."""
    if not (rivals := [own for own in hmm.candidates if own.usable and own.k != hmm.k]):
        return ""
    second, largest = min(rivals, key=lambda own: own.bic), hmm.candidates[-1].k
    text = f"That is the best by BIC of {hmm.candidates[0].k} to {largest}; the next is {second.k}, "
    return text + f"{second.bic - hmm.bic:.1f} behind." + " More were not tried." * (hmm.k == largest)


def segment_fields(tracks: Tracks) -> list[str]:
    """Those that a table of segments shows."""
    ends = ["from", "to"] if tracks.timeline.times else ["start", "end"]
    return ["sequence"] * (len(tracks.names) > 1) + ["state", *ends]


def timeline_lines(tracks: Tracks) -> list[str]:
    keys = {
        "Sequences by": tracks.timeline.sequence,
        "Time": tracks.timeline.time and ", ".join([tracks.timeline.time, *tracks.timeline.finer]),
    }
    return [f"{role}: {name}" for role, name in keys.items() if name not in (None, NONE)]


@dataclass(repr=False)
class HmmResult(SavedResult):
    """A fitted hidden Markov model with the states of its data, which count from 1 as in the command's files.

    `k`, `log_likelihood`, `bic` and `converged` describe the fit, and `parameters` holds it by name. `states` (n,) and
    `probabilities` (n, k) are in the order of the data. `profile` has each state's `dwell_times` and
    `stationary` share. `segments` and `residuals` are as in `Decoding`. See `fit_hmm` for an example.
    """

    decoding: Decoding
    errors: StandardErrors | None = None
    steps: Sequence[Step] = ()

    def __post_init__(self) -> None:
        self.hmm, self.tracks, hmm = self.decoding.hmm, self.decoding.tracks, self.decoding.hmm
        self.k, self.log_likelihood, self.bic, self.converged = hmm.k, hmm.log_likelihood, hmm.bic, hmm.converged
        self.parameters = hmm.params.by_name(hmm.family.describe)
        self.profile = chain_profile(hmm) | base_profile(hmm, self.tracks.letters)
        self._doubts = [*hmm.notes, *([NoErrors(self.errors.note)] if self.errors and self.errors.note else [])]
        self.notes = [*self.decoding.notes, *self._doubts]

    @property
    def states(self) -> Array:
        return self.decoding.states

    @property
    def probabilities(self) -> Array:
        return self.decoding.probabilities

    @property
    def segments(self) -> list[dict[str, Any]]:
        return self.decoding.segments

    @property
    def residuals(self) -> dict[str, Array]:
        return self.decoding.residuals

    def forecast(self, n_steps: int) -> dict[str, Any]:
        """See `Decoding.forecast`."""
        return self.decoding.forecast(n_steps)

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

    def summary(self) -> Iterator[str | TextTable]:
        hmm, tracks = self.hmm, self.tracks
        yield self._answer()
        if not tracks.letters:
            yield from column_lines(hmm.family, tracks.variables, tracks.left_out)
        yield from role_lines(hmm.roles)
        yield from timeline_lines(tracks)
        if hmm.k > 1:
            yield from ("", self._state_table())
        if len(tracks.variables.columns) <= FEW_COLUMNS:
            yield from self._few_segments()
        yield from self._parameters() if self.errors or self.steps else self._emissions()
        if self.decoding.with_residuals:
            rows = [[name, *residual_checks(own)] for name, own in self.decoding.residuals_in_time.items()]
            yield from (
                "",
                TextTable(["pseudo-residuals", "mean (0)", "sd (1)", "correlation with the last (0)"], rows),
            )
        if ahead := self.decoding.ahead:
            names = list(ahead)[len(tracks.names) == 1 :]
            rows = np.array([ahead[name].tolist() for name in names], object).T.tolist()
            yield from ("\nForecast, with 95% intervals:", TextTable(names, rows[:FEW_SEGMENTS]))
            if len(rows) > FEW_SEGMENTS:
                yield f"... and {len(rows) - FEW_SEGMENTS} more rows; -o and --json have them all"

    def details(self) -> Iterator[str | TextTable]:
        if self.hmm.candidates:
            rows = [
                [own.k, f"{own.log_likelihood:.2f}", f"{own.bic:.2f}" if own.usable else "degenerate"]
                for own in self.hmm.candidates
            ]
            yield from ("", TextTable(["states", "log-likelihood", "BIC"], rows))
        if not (self.errors or self.steps):
            yield from self._parameters()
        if len(self.tracks.variables.columns) > FEW_COLUMNS:
            yield from self._few_segments()

    def _few_segments(self) -> Iterator[str | TextTable]:
        if len(self.tracks.names) < self.decoding.lengths_by_state[0].sum() <= FEW_SEGMENTS:
            names = segment_fields(self.tracks)
            yield from ("", TextTable(names, [[own[name] for name in names] for own in self.decoding.segments]))

    def _parameters(self) -> Iterator[str | TextTable]:
        lines = partial(self.hmm.lines, columns=self.tracks.variables.columns, most_moves=MOST_MOVES_SHOWN)
        return model_summary(self.hmm, "state", lines, self.errors, self.steps)

    def _emissions(self) -> Iterator[str | TextTable]:
        """What sets the states apart: their parameters for the columns that differ most."""
        hmm, columns = self.hmm, self.tracks.variables.columns
        lines = [] if self.tracks.letters else hmm.family.table(hmm.params.emissions, columns)
        if len(lines) > MOST_LINES_AT_FIRST:
            marginals = marginals_of(hmm.family, hmm.params.emissions, self.tracks.variables)
            most = MOST_LINES_AT_FIRST // (1 + any(own.density for own in marginals))
            telling = most_telling(marginals, np.asarray(self.decoding.shares), most)
            lines = [line for line in lines if line[0] == COEFFICIENT][:MOST_LINES_AT_FIRST]
            lines += [("mean" if own.density else "probability", own.name, own.means) for own in telling]
            lines += [("spread", own.name, np.sqrt(own.variances)) for own in telling if own.density]
        rows = [[f"{name} {column}".strip(), *values.round(9).tolist()] for name, column, values in lines]
        yield from ("", TextTable(["state", *map(str, range(1, self.k + 1))], rows)) if rows else ()
        assert hmm.fit is not None
        yield f"\n{fit_line(hmm.fit)} BIC {hmm.bic:.2f}."
        yield f"Emissions: {hmm.family.caption()}. --details has every parameter, the moves and any search."

    def _answer(self) -> str:
        hmm, tracks, n_missing = self.hmm, self.tracks, self.tracks.n_missing()
        unit = f"{tracks.letters.alphabet.name} letter" if tracks.letters else tracks.unit
        if tracks.letters and tracks.letters.order and n_missing <= len(tracks.names):
            n_missing = 0  # only first letters, which follow none
        missing = f", {count_of(n_missing, 'letter' if tracks.letters else 'cell')} missing" if n_missing else ""
        data = f"{tracks.n_rows} {unit}s in {count_of(len(tracks.names), 'sequence')}{missing}"
        text = f"{count_of(hmm.k, 'state')} in {tracks.source} ({data})."
        text += f"\n{rival_sentence(hmm)}".rstrip()
        for state in self.profile.get("island_states", ()):
            text += f"\nState {state} has the letters of CpG islands."
        return text

    def _state_table(self) -> TextTable:
        n_segments, n_rows = self.decoding.lengths_by_state
        unit, profile = f"{self.tracks.unit}s", self.profile
        columns = {
            unit: [f"{share:.1%}" for share in self.decoding.shares],
            "segments": n_segments.tolist(),
            f"mean stay ({unit})": [f"{own:.1f}" if own < np.inf else "for ever" for own in profile["dwell_times"]],
            "long run": [f"{share:.1%}" for share in profile["stationary"]],
        }
        if self.tracks.letters and np.isclose(profile["dwell_times"], SHORTEST_STAY).any():  # the limit, not the data
            lengths = (n_rows / np.maximum(n_segments, 1)).round().astype(int).tolist()
            columns = {unit: columns[unit], "segments": columns["segments"], "mean length": lengths}
        columns |= {"G+C": [f"{share:.1%}" for share in profile["gc"]]} if "gc" in profile else {}
        columns |= {"CpG/expected": [f"{own:.2f}" for own in profile["cpg_ratio"]]} if "cpg_ratio" in profile else {}
        return TextTable(["state", *columns], list(zip(range(1, self.k + 1), *columns.values(), strict=True)))

    def to_dict(self) -> dict[str, Any]:
        hmm, tracks = self.hmm, self.tracks
        fields = model_fields(hmm, tracks.variables, tracks.left_out, self.errors, self.steps, self._doubts)
        fields |= {"n_rows": hmm.n_rows, "n_sequences": len(tracks.names), **letter_fields(tracks.letters)}
        fields |= {"sequence": tracks.timeline.sequence, "time": tracks.timeline.time, "method": self.decoding.method}
        fields |= self.profile | self.decoding.extras()
        return fields | ({"candidates": hmm.candidates} if hmm.candidates else {})

    def files(self) -> dict[str, Content]:
        return {MODEL_FILE: self.model_text(), **self.decoding.files()}

    def view(self) -> "View":
        from emstep.hmm.view import HmmView

        return HmmView(
            self.hmm, self.tracks.variables, self.tracks, self.decoding.path, self.errors, decoding=self.decoding
        )

"""A fitted hidden Markov model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from emstep.data.names import count_of
from emstep.data.variables import Variables
from emstep.engine import StandardErrors
from emstep.engine.values import Array
from emstep.families.columns import Lines, most_telling
from emstep.hmm.chain import stationary_distribution
from emstep.hmm.decoding import VITERBI, Decoding, PosteriorDecoding
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.formats.segments import segments
from emstep.hmm.formats.timeline import UnclearOrder
from emstep.hmm.formats.tracks import Tracks
from emstep.hmm.model import HmmParams
from emstep.hmm.profiles import base_profile, chain_profile
from emstep.hmm.residual_figures import residual_panels
from emstep.hmm.result import rival_sentence, segment_fields, timeline_lines
from emstep.hmm.track_figure import MOST_UNBINNED, N_BINS, PathFigure
from emstep.latent.outliers import Outliers
from emstep.shell.family_result import marginals_of
from emstep.shell.report.climb import choice_panel, climb_section, total, unconverged
from emstep.shell.report.components import (
    MOST_COMPONENTS,
    Components,
    error_remark,
    family_words,
    inputs_text,
)
from emstep.shell.report.covariates import covariate_panels
from emstep.shell.report.marks import heat_map, name_ticks, probability_texts, rows_height
from emstep.shell.report.regressions import coefficient_tables, regression_panels
from emstep.shell.report.sample import MOST_CELLS, MOST_ROWS, Sample, some_of
from emstep.shell.report.style import INK, colour
from emstep.shell.report.text import number, shortened, titled
from emstep.shell.report.view import HALF, PageTable, Panel, Section, View

MOST_RUNS = 200_000  # kept for the quantiles of their lengths
MOST_SEGMENTS_LISTED = 40  # about a screen
SHOWN_NOTES = Outliers, PosteriorDecoding, UnclearOrder
MOST_DOTS = 20  # segments of a state; more are drawn as quantiles
CLOSE_UP_RUNS = 60  # segments that can be told apart across a page
MOST_MOVES_LISTED = 10  # states; with more, the heat map shows the moves better than a table


@dataclass
class HmmView(View):
    hmm: FittedHmm
    variables: Variables
    tracks: Tracks | None = None
    path: Array | None = None
    errors: StandardErrors | None = None
    first: int = 1
    decoding: Decoding | None = None

    def __post_init__(self) -> None:
        self.title = titled("Hidden states", self.tracks.source if self.tracks else None)
        if self.path is None:
            shares = stationary_distribution(self.hmm.params.transitions)
        else:
            shares = self.runs[1] / len(self.path)
        self.components = Components("state", shares, self.first, self.hmm.roles.classes)

    @cached_property
    def runs(self) -> tuple[int, Array, Array]:
        """How many segments there are, each state's number of rows, and the state and length of some segments."""
        assert self.tracks is not None
        assert self.path is not None
        n_runs, n_rows, kept = 0, np.zeros(self.hmm.k), np.empty((0, 2), np.int64)
        rng, chance = np.random.default_rng(0), 1.0
        for runs in segments(self.path, self.tracks.series.offsets):
            pairs = np.column_stack([runs[:, 3] - 1, runs[:, 2] - runs[:, 1]])
            n_runs += len(pairs)
            n_rows += np.bincount(pairs[:, 0], pairs[:, 1], self.hmm.k)
            kept = np.concatenate([kept, pairs[rng.random(len(pairs)) < chance]])
            while len(kept) > MOST_RUNS:
                kept, chance = kept[rng.random(len(kept)) < 0.5], chance / 2
        return n_runs, n_rows, kept

    def answer(self) -> str:
        hmm, sizes = self.hmm, self.components.shares_text()
        model = count_of(hmm.k, "hidden state")
        rival = f" {rival_sentence(hmm)}".rstrip()
        if self.tracks is None:
            return f"A model with {model}.{rival}" + f" In the long run they hold {sizes} of the rows." * (hmm.k > 1)
        data = count_of(self.tracks.n_rows, self.tracks.unit)
        data += f" in {len(self.tracks.names):,} sequences" * (len(self.tracks.names) > 1)
        path = "The likeliest path" if not self.decoding or self.decoding.method == VITERBI else "Posterior decoding"
        path = f" {path} has {count_of(self.runs[0], 'segment')}, and the states hold {sizes} of it."
        return f"The {data} are fitted with {model}.{rival}" + path * (hmm.k > 1)

    def warnings(self) -> Sequence[str]:
        found = [own for own in (self.decoding.notes if self.decoding else ()) if isinstance(own, SHOWN_NOTES)]
        return [*self.hmm.notes, *found, *unconverged(self.hmm.fit)]

    def summary(self, remark: str = "") -> PageTable:
        hmm, errors = self.hmm, self._lines(self.errors.errors) if self.errors else None
        caption = f"Emissions: {family_words(hmm.family)}."
        if hmm.n_rows:
            caption += f" Log-likelihood {total(hmm.log_likelihood)}, BIC {total(hmm.bic)}."
        return self.components.table(self._lines(hmm.params), errors, caption + remark)

    def sections(self) -> Iterator[Section]:
        hmm, components, sample = self.hmm, self.components, self._sample()
        marginals = marginals_of(hmm.family, hmm.params.emissions, self.variables, sample and sample.values)
        closing = components.histograms(marginals, sample, 1)
        if self.tracks is not None and self.path is not None:
            signal = next(
                iter(most_telling([own for own in marginals if own.density], components.weights, 1)),
                None,
            )
            track, n = PathFigure(self.tracks, self.path, components, signal), len(self.path)
            panels = [track.panel("track", 0, n)]
            if n > MOST_UNBINNED and self.runs[0] > N_BINS / 4:
                width = max(CLOSE_UP_RUNS * n // self.runs[0], 200)
                panels.append(track.panel("close_up", *self._busy_stretch(width)))
            yield Section("The states", panels, self._segment_tables(), self._inputs(self.tracks))
            closing.append(self._lengths(track.unit))
        if sample is not None and (path := self.path) is not None:
            trends = hmm.family.trends(hmm.params.emissions, self.variables.columns, sample.values)
            closing += regression_panels(trends, components, sample, lambda: path[sample.rows])
        if sample is not None and self.tracks and (covariates := hmm.roles.covariates):
            rows, staying = self.tracks.series.get("covariates")[sample.rows], hmm.staying_at  # type: ignore[attr-defined]
            closing += covariate_panels(covariates, rows, staying, "Probability of staying", components)
        profiles = [components.profile("emissions", marginals, spreads=len(marginals) <= 5)] if marginals else []
        errors = self._lines(self.errors.errors) if self.errors else None
        tables = [
            self.summary(error_remark(self.errors)),
            self._stays(),
            *coefficient_tables(self._lines(hmm.params), errors, components),
        ]
        yield Section("The model", [self._transitions(), *profiles, *closing], tables)
        if self.decoding and self.decoding.with_residuals and self.decoding.residuals_in_time:
            yield Section("Pseudo-residuals", residual_panels(self.decoding.residuals_in_time))
        yield climb_section(hmm.fit, choice_panel(hmm.candidates, "bic", "state"))

    def _inputs(self, tracks: Tracks) -> str:
        text = "" if tracks.letters else inputs_text(self.hmm.family, self.variables, self.hmm.roles, tracks.left_out)
        return " ".join([text, *(f"{line}." for line in timeline_lines(tracks))]).strip()

    def _segment_tables(self) -> list[PageTable]:
        if self.decoding is None or self.runs[0] > MOST_SEGMENTS_LISTED:
            return []
        tracks = self.decoding.tracks
        names = segment_fields(tracks)
        rows = [[shortened(str(own[name]), 40) for name in names] for own in self.decoding.segments]
        caption = (
            "The segments." if tracks.timeline.times else "The segments, from 0 and without their ends, as in BED."
        )
        return [PageTable(names, rows, caption)]

    def _stays(self) -> PageTable:
        profile = chain_profile(self.hmm) | base_profile(self.hmm, self.tracks.letters if self.tracks else None)
        titles = {
            "dwell_times": "mean stay",
            "stationary": "long-run share",
            "gc": "G + C",
            "cpg_ratio": "CpG / expected",
        }
        rows = [
            [title, *map(number, profile[key][:MOST_COMPONENTS])] for key, title in titles.items() if key in profile
        ]
        caption = "How many positions a stay in each state lasts on average, and its share of a very long sequence."
        return PageTable(["state", *self.components.names[:MOST_COMPONENTS]], rows, caption)

    def _sample(self) -> Sample | None:
        if self.tracks is None:
            return None
        series = self.tracks.series
        rows = some_of(len(series), min(MOST_ROWS, MOST_CELLS // series.values.shape[1]))
        values = series.values[rows if series.codes is None else series.codes[rows]]
        return Sample(rows, np.asarray(values, float), None, len(series))

    def _busy_stretch(self, width: int) -> tuple[int, int]:
        """Of some evenly spaced stretches, the first with the most states in it."""
        assert self.path is not None
        starts = np.linspace(0, len(self.path) - width, 30).astype(int)
        first = int(max(starts, key=lambda start: np.count_nonzero(np.bincount(self.path[start : start + width]))))  # type: ignore[index]
        return first, first + width

    def _lines(self, params: HmmParams) -> Lines:
        return self.hmm.lines(params, self.variables.columns, most_moves=MOST_MOVES_LISTED, first=self.first)

    def _transitions(self) -> Panel:
        matrix, names = self.hmm.params.transitions, self.components.names

        def draw(ax: Axes) -> None:
            heat_map(ax, matrix, names, names, "Probability", probability_texts(matrix) if len(names) < 12 else None)
            ax.set(xlabel="To state", ylabel="From state")

        return Panel("transitions", "The probability of each move between one position and the next.", draw)

    def _lengths(self, unit: str) -> Panel:
        assert self.tracks is not None
        states, lengths = self.runs[2].T * [[1], [self.tracks.step]]
        names = self.components.names[:MOST_COMPONENTS]

        def draw(ax: Axes) -> None:
            for state in range(len(names)):
                own, shade = lengths[states == state], colour(state)
                if len(own) > MOST_DOTS:
                    low, lower, middle, upper, high = np.quantile(own, [0.05, 0.25, 0.5, 0.75, 0.95])
                    bar = float(np.clip(110 / len(names), 4, 16))
                    ax.hlines([state] * 2, [low, lower], [high, upper], color=shade, lw=[1.3, bar])
                    ax.plot(middle, state, "|", color=INK, ms=bar, mew=1.5)
                else:
                    ax.plot(
                        own, state + 0.2 * np.sin(2.4 * np.arange(len(own))), "o", color=shade, ms=7, mew=0, alpha=0.75
                    )
            ax.set(xscale="log", xlabel=f"Length of a segment ({unit})", ylabel="State", ylim=(len(names) - 0.5, -0.5))
            low, high = ax.get_xlim()
            ax.set_xlim(low / 1.5, high * 1.5)
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,)))
            ax.xaxis.set_minor_locator(NullLocator())
            ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: number(x)))
            name_ticks(ax.yaxis, names)

        caption = (
            "How long the path stays in each state. A bar holds the middle half of the segments and a line 90%; where "
            "they are few, each is a dot."
        )
        return Panel(
            "lengths", caption + self.components.cut_at(MOST_COMPONENTS), draw, (HALF, rows_height(len(names)))
        )

"""A fitted mixture."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes

from emstep.data.dataset import Dataset
from emstep.data.names import count_of
from emstep.data.variables import Source, Variables
from emstep.engine import StandardErrors
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families.columns import Lines, Marginal, most_telling, ratio
from emstep.mixture.findings import Trust, model_sentence, verdicts
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model import MixtureParams
from emstep.mixture.noise import NOISE
from emstep.mixture.outcomes import OUTCOMES_CAPTION, Outcome, outcome_cells
from emstep.mixture.scatter import ellipsoids_of, scatter_panel
from emstep.mixture.selection import Selection
from emstep.mixture.trust import UNSTABLE
from emstep.shell.family_result import marginals_of
from emstep.shell.report.climb import choice_panel, climb_section, total, unconverged
from emstep.shell.report.components import Components, error_remark, family_words, inputs_text
from emstep.shell.report.covariates import covariate_panels
from emstep.shell.report.marks import name_ticks
from emstep.shell.report.regressions import coefficient_tables, regression_panels
from emstep.shell.report.sample import Sample
from emstep.shell.report.style import colour
from emstep.shell.report.text import listed, number, percent, shortened, titled
from emstep.shell.report.view import PageTable, Panel, Section, View

CONFIDENT = 0.9
MOST_DOUBTFUL = 10
MOST_BARS = 60
MOST_CELLS_SHOWN = 8  # columns beside a doubtful row; more do not fit the page
ERROR_SECONDS = 0.4  # by a formula and not a clock, so that the page repeats


@dataclass
class ClusterView(View):
    mixture: FittedMixture
    variables: Variables
    sample: Sample | None = None
    selection: Selection | None = None
    errors: StandardErrors | None = None
    source: Source | None = None
    left_out: Mapping[str, str] | None = None
    columns: Sequence[str | int] | None = None
    """Those to draw, if not all."""
    first: int = 1
    trust: Trust | None = None
    doubts: Sequence[str] = ()
    data: Dataset | None = None
    """All the rows that the sample is from, for a model that reads more than their values."""
    outcomes: Sequence[Outcome] = ()
    weights_count: bool = True
    origin: str = ""

    def __post_init__(self) -> None:
        self.title = titled("Clusters", self.source.source if self.source else None)
        self.components = Components("cluster", self.mixture.params.weights, self.first, self.mixture.roles.classes)

    def answer(self) -> str:
        mixture, n_columns = self.mixture, len(self.variables.columns)
        rows = f"{count_of(mixture.n_rows, 'row')} of {count_of(n_columns, 'column')}"
        subject = f"The {rows}" if mixture.n_rows > 1 else "The rows"
        text = f"{subject} are fitted as {model_sentence(mixture, self.variables.columns)}"
        if self.trust:
            text = " ".join([text, *verdicts(self.selection, self.trust)])
        if mixture.k == 1 or self.sample is None:
            return text
        sure = np.average(self.probabilities.max(1) >= CONFIDENT, weights=self.sample.weights)
        about = "" if self.sample.whole else "about "
        return f"{text} Of the rows, {about}{percent(sure)} belong to one with probability {CONFIDENT} or more."

    def warnings(self) -> Sequence[str]:
        return [*self.mixture.notes, *self.doubts, *unconverged(self.mixture.fit)]

    def summary(self, errors: StandardErrors | None = None, remark: str = "") -> PageTable:
        mixture = self.mixture
        caption = f"Family: {family_words(mixture.family)}."
        if mixture.n_rows > 1:
            caption += f" Log-likelihood {total(mixture.log_likelihood)}, BIC {total(mixture.bic)}."
        caption += f" Held fixed: {listed(sorted(mixture.fixed))}." * bool(mixture.fixed)
        return self.components.table(
            self._lines(mixture.params), self._lines(errors.errors) if errors else None, caption + remark
        )

    def sections(self) -> Iterator[Section]:
        marginals, components = self._marginals(), self.components
        panels, mixture = [], self.mixture
        if self.sample is not None:
            trends = mixture.family.trends(mixture.params.components, self.variables.columns, self.sample.values)
            panels += regression_panels(trends, components, self.sample, self._labels)
        if shapes := ellipsoids_of(self.mixture, marginals):
            panels.append(scatter_panel(shapes, components, self.sample, self._labels))
        if (len(marginals) > 2 and self.mixture.k > 1) or any(marginal.density is None for marginal in marginals):
            panels.append(components.profile("profile", marginals))
        if self.sample and self.data and (covariates := self.mixture.roles.covariates):
            rows = self.data.get("covariates")[self.sample.rows]
            panels += covariate_panels(covariates, rows, self.mixture.shares_at, "Share", components)
        sizes = [self._sizes()] if self.mixture.k > 1 else []
        panels += components.histograms(marginals, self.sample, 2 - len(panels + sizes) % 2 if panels else 2) + sizes
        used = inputs_text(mixture.family, self.variables, mixture.roles, self.left_out)
        if self.sample is not None and self.sample.weights is not None:
            used += " Each row counts by its weight."
        tables = [self._sizes_table(self.trust)] if self.trust and self.mixture.k > 1 else []
        tables += [PageTable(*outcome_cells(self.outcomes), OUTCOMES_CAPTION)] if self.outcomes else []
        yield Section("The clusters", panels, tables, used)
        if self.source is not None:  # only the page has tables, and errors take time
            yield Section("Parameters", tables=self._parameters())
            yield self._doubtful(marginals)
        selection = self.selection
        chosen = choice_panel(selection.candidates, selection.criterion, "cluster") if selection else None
        yield climb_section(self.mixture.fit, chosen, origin=self.origin)

    @cached_property
    def probabilities(self) -> Array:
        assert self.sample is not None
        if self.mixture.roles and self.data is not None:
            return self.mixture.probabilities(self.data, n_jobs=1)[self.sample.rows]
        return self.mixture.probabilities(self.sample.values, n_jobs=1)

    def _labels(self) -> Array:
        return np.where(1 - self.probabilities.sum(1) > self.probabilities.max(1), NOISE, self.probabilities.argmax(1))

    def _lines(self, params: MixtureParams) -> Lines:
        return self.mixture.lines(params, self.variables.columns)

    def _marginals(self) -> list[Marginal]:
        values, names = self.sample and self.sample.values, self.variables.columns
        marginals = marginals_of(self.mixture.family, self.mixture.params.components, self.variables, values)
        if self.columns is None:
            return marginals
        wanted = [self.columns] if isinstance(self.columns, (str, int)) else list(self.columns)
        chosen = [
            [t for t in marginals if column in (t.position, names[t.position])] for column in dict.fromkeys(wanted)
        ]
        if not chosen or not all(chosen):
            raise InputError(f"columns must be names or positions among {listed(names, 12)}, not {self.columns!r}")
        return [marginal for own in chosen for marginal in own]

    def _sizes_table(self, trust: Trust) -> PageTable:
        each = zip(self.components.names, trust.rows, self.components.weights, trust.stability, strict=True)
        rows = [
            [name, f"{n:,.0f}", percent(weight), "-" if own != own else f"{own:.2f}"] for name, n, weight, own in each
        ]
        caption = (
            "Rows counts each row in its most probable cluster, while the weight shares it out by its probabilities. "
            "Stability is the overlap with the most similar cluster when the rows are resampled and fitted again: "
            f"1 is perfect, and below {UNSTABLE} a cluster should not be trusted."
        )
        return PageTable(["Cluster", "Rows", "Weight", "Stability"], rows, caption).cut(MOST_BARS)

    def _sizes(self) -> Panel:
        weights, names = self.components.weights[:MOST_BARS], self.components.names[:MOST_BARS]

        def draw(ax: Axes) -> None:
            places, shades, sure = np.arange(len(names)), [colour(c) for c in range(len(names))], np.ones(len(names))
            if self.sample is not None:
                shares = self.probabilities[:, :MOST_BARS]
                confident, whole = (
                    np.average(p, 0, self.sample.weights) for p in (shares * (shares >= CONFIDENT), shares)
                )
                sure = ratio(confident, whole, sure)
            bars = ax.bar(places, 100 * weights, 0.7, color=shades, alpha=0.35)
            ax.bar(places, 100 * weights * sure, 0.7, color=shades)
            if len(names) <= 10:
                ax.bar_label(bars, list(map(percent, weights)), size=9, padding=2)
            name_ticks(ax.xaxis, names, room=60)
            ax.set(xlabel="Cluster", ylabel="Weight (%)", ymargin=0.1)

        solid = f" The solid part comes from rows that belong to it with probability {CONFIDENT} or more."
        return Panel(
            "sizes",
            f"Each cluster's weight, which shares rows out by their probabilities.{self.components.cut_at(MOST_BARS)}"
            + solid * (self.sample is not None),
            draw,
        )

    def _parameters(self) -> list[PageTable]:
        errors, mixture, sample = self.errors, self.mixture, self.sample
        if errors is None and sample and self.weights_count and errors_are_quick(mixture, sample):
            with suppress(InputError):
                errors = mixture.standard_errors(self.data or Dataset(sample.values, sample.weights), n_jobs=1)
        lines, error_lines = self._lines(mixture.params), self._lines(errors.errors) if errors else None
        return [self.summary(errors, error_remark(errors)), *coefficient_tables(lines, error_lines, self.components)]

    def _doubtful(self, marginals: list[Marginal]) -> Section:
        sample, title = self.sample, "The least certain rows"
        if sample is None or self.source is None or self.mixture.k == 1:
            return Section(title)
        certainty = np.where(self._labels() == NOISE, 1.0, self.probabilities.max(1))
        distinct = np.unique(certainty, return_index=True)[1]
        doubtful = [i for i in distinct[:MOST_DOUBTFUL] if certainty[i] < 0.995]
        if not doubtful:
            return Section(title, text=f"Every row has one cluster with probability 0.995 or more.{sample.remark()}")
        positions = list(range(n_columns := len(self.variables.columns)))
        if n_columns > MOST_CELLS_SHOWN:
            telling = most_telling(marginals, self.components.weights, MOST_CELLS_SHOWN)
            positions = list(dict.fromkeys(marginal.position for marginal in telling))
        names, rows = [self.variables.columns[j] for j in positions], []
        for i in doubtful:
            row = [self.source.place(int(sample.rows[i])).rpartition(", ")[2]]
            for c in np.argsort(-self.probabilities[i], stable=True)[:2]:
                row += [self.components.names[c], f"{self.probabilities[i, c]:.3f}"]
            rows.append(row + [self._cell(*pair) for pair in zip(names, sample.values[i, positions], strict=True)])
        header = ["Row", "Cluster", "Probability", "Or", "Probability", *(shortened(name, 24) for name in names)]
        caption = f"The distinct rows whose cluster is most in doubt, with their second choice.{sample.remark()}"
        if n_hidden := n_columns - len(positions):
            caption += f" {n_hidden:,} of the {n_columns:,} columns are hidden; clusters.csv has them all."
        return Section(title, tables=[PageTable(header, rows, caption)])

    def _cell(self, column: str, value: float) -> str:
        labels = self.variables.labels.get(column)
        return shortened(labels[int(value)], 24) if labels and value == value else number(value, digits=7)


def errors_are_quick(mixture: FittedMixture, sample: Sample) -> bool:
    """They take two E-steps for each parameter, and under a constrained covariance a small sum for each pair."""
    p = mixture.n_parameters
    seconds = 2 * p * (3e-4 + 1e-9 * len(sample.rows) * (10 * mixture.k + p)) + 5e-5 * p * p
    return sample.whole and mixture.converged and seconds < ERROR_SECONDS

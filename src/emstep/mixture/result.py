"""Rows with their clusters: what `cluster` and `predict` return."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from emstep.data.output import Content, PathLike, write_files
from emstep.data.scratch import by_rows, first_row, row_slices, scratch_array
from emstep.data.tables import Table, open_table
from emstep.diagnostics import Diagnostic, NoErrors
from emstep.engine import StandardErrors, Step
from emstep.engine.values import Array
from emstep.mixture.model import MixtureParams
from emstep.mixture.model_file import StoredMixture, mixture_from, mixture_text
from emstep.mixture.selection import Selection
from emstep.shell.family_result import column_lines, count_missing, estimates_of, model_fields, model_summary, size_line
from emstep.shell.result import MODEL_FILE, Listing, Result, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View

CLUSTERS_FILE = "clusters.csv"


@dataclass(repr=False)
class Memberships(Result):
    """A mixture applied to the rows of a table."""

    stored: StoredMixture
    table: Table
    values: Array
    weights: Array | None = None
    n_jobs: int | None = None

    @property
    def k(self) -> int:
        """The number of clusters."""
        return self.stored.mixture.k

    @cached_property
    def probabilities(self) -> Array:
        """(n, k): each row's probability of each cluster."""
        mixture, values = self.stored.mixture, self.values
        with self.stored.variables.placed(self.table):
            if self.weights is not None:  # a row that did not count may be impossible under the fit
                values = _blank_impossible(values, mixture.log_densities(values, self.n_jobs))
            return mixture.probabilities(values, self.n_jobs)

    @cached_property
    def labels(self) -> Array:
        """(n,): each row's most probable cluster, from 0."""
        return by_rows(lambda part: part.argmax(1), self.probabilities, np.int32)

    @property
    def notes(self) -> Sequence[Diagnostic]:  # type: ignore[override]
        return self.table.notes

    def summary(self) -> Iterator[str | TextTable | Listing]:
        yield Listing(self._rows_with_clusters())

    def to_dict(self) -> dict[str, Any]:
        clusters = self._numbered_from_one()
        return {
            "log_likelihood": self.stored.mixture.log_densities(self.values, self.n_jobs).sum(),
            "columns": self.stored.variables.columns,
            "cluster": clusters,
            "probabilities": self.probabilities,
        }

    def files(self) -> Mapping[str, Content]:
        return {CLUSTERS_FILE: self._rows_with_clusters()}

    def _numbered_from_one(self) -> Array:
        return by_rows(lambda part: part + 1, self.labels, np.int32)

    def _rows_with_clusters(self) -> Content:
        return self.table.writer(self.by_row()[CLUSTERS_FILE])

    def by_row(self) -> dict[str, dict[str, Array]]:
        rounded = scratch_array(self.probabilities.shape)
        for rows in row_slices(rounded):
            rounded[rows] = self.probabilities[rows].round(10)
        added = {f"probability_{c + 1}": rounded[:, c] for c in range(self.k)}
        return {CLUSTERS_FILE: {"cluster": self._numbered_from_one(), **added}}


@dataclass(repr=False)
class Clustering(Memberships):
    """A mixture, and the rows that it was fitted to. `labels` and `probabilities` have the rows' clusters."""

    left_out: Mapping[str, str] = field(default_factory=dict)
    """Why each column that nobody named is not used."""
    selection: Selection | None = None
    errors: StandardErrors | None = None
    steps: Sequence[Step] = ()
    remarks: Sequence[Diagnostic] = ()
    """About the choice of model."""

    @cached_property
    def model(self) -> Any:
        """The fitted estimator, with scikit-learn's methods and attributes."""
        from emstep.mixture.loading import mixture_estimator

        return mixture_estimator(self.stored)

    @property
    def notes(self) -> Sequence[Diagnostic]:  # type: ignore[override]
        return [*self.table.notes, *self.remarks, *self._model_notes()]

    def estimates(self) -> dict[str, Any]:
        """The fit as one row of a table."""
        mixture = self.stored.mixture
        return estimates_of(mixture, mixture.params.lines(mixture.family, self.stored.variables.columns))

    def model_text(self) -> str:
        return mixture_text(self.stored)

    def save(self, path: PathLike) -> None:
        """Write the model file, which `emstep.load`, `emstep.predict` and `start` take."""
        write_files({Path(path): self.model_text()})

    def summary(self) -> Iterator[str | TextTable]:
        mixture, variables, _ = self.stored
        yield size_line(self.table.source, self.table.n_rows, count_missing(self.values).sum())
        yield from column_lines(mixture.family, variables, self.left_out)
        if self.selection:
            yield from _search_table(self.selection)
        lines_of = partial(MixtureParams.lines, family=mixture.family, columns=variables.columns)
        yield from model_summary(mixture, "cluster", lines_of, self.errors, self.steps)

    def to_dict(self) -> dict[str, Any]:
        mixture, variables, _ = self.stored
        document = model_fields(mixture, variables, self.left_out, self.errors, self.steps, self._model_notes())
        document["identified"] = mixture.identified
        return document | ({"candidates": self.selection.candidates} if self.selection else {})

    def files(self) -> Mapping[str, Content]:
        return {MODEL_FILE: self.model_text(), **super().files()}

    def view(self) -> "View":
        from emstep.mixture.view import ClusterView
        from emstep.shell.report.sample import Sample

        mixture, variables, _ = self.stored
        sample = Sample.of(self.values, self.weights)
        return ClusterView(mixture, variables, sample, self.selection, self.errors, self.table, self.left_out)

    def _model_notes(self) -> list[Any]:
        about_errors = [NoErrors(self.errors.note)] if self.errors and self.errors.note else []
        return [*self.stored.mixture.notes, *about_errors]


def predictor(document: dict[str, Any]) -> Callable[..., Memberships]:
    stored = mixture_from(document)

    def predict(data: Any, n_jobs: int | None = None, **reading: Any) -> Memberships:
        table = open_table(data, **reading)
        variables = stored.variables.matched(table, stored.named)
        return Memberships(stored._replace(variables=variables), table, variables.read(table), n_jobs=n_jobs)

    return predict


def _blank_impossible(values: Array, log_densities: Array) -> Array:
    if first_row(np.isneginf, log_densities) is None:
        return values
    blanked = scratch_array(values.shape)
    for rows in row_slices(values):
        blanked[rows] = np.where(np.isneginf(log_densities[rows])[:, None], np.nan, values[rows])
    return blanked


def _search_table(selection: Selection) -> Iterator[str | TextTable]:
    scores = {(c.covariance, c.k): getattr(c, selection.criterion) if c.usable else None for c in selection.candidates}
    forms, counts = (list(dict.fromkeys(keys)) for keys in zip(*scores, strict=True))
    usable = [score for score in scores.values() if score is not None]
    if not usable:
        return

    def cell(form: str | None, k: int) -> str:
        score = scores.get((form, k), "")
        return "-" if score is None else score and f"{score - min(usable):.1f}"

    yield f"\n{selection.criterion.upper()} above the best, {min(usable):.2f} (lower is better; - is degenerate):"
    yield TextTable(["k", *map(str, counts)], [[form or "", *(cell(form, k) for k in counts)] for form in forms])

"""Rows with their clusters: what `cluster` and `predict` return."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from emstep.data.dataset import Dataset
from emstep.data.output import Content
from emstep.data.scratch import by_rows, first_row, row_slices, scratch_array
from emstep.data.tables import Table, open_table
from emstep.data.variables import Variables
from emstep.diagnostics import Diagnostic, NoErrors
from emstep.engine import StandardErrors, Step
from emstep.engine.values import Array
from emstep.latent.outliers import Outliers
from emstep.latent.roles import NO_ROLES, Roles
from emstep.mixture.bootstrap_test import RatioTest
from emstep.mixture.findings import Trust, cluster_table, model_sentence, search_table, verdicts
from emstep.mixture.latent_classes import class_fit
from emstep.mixture.model_file import StoredMixture, mixture_from, mixture_text
from emstep.mixture.noise import NOISE
from emstep.mixture.outcomes import OUTCOMES_CAPTION, Outcome, outcome_cells, outcomes_by_cluster
from emstep.mixture.selection import Selection
from emstep.mixture.trust import edge_doubts, runner_up, stability, stability_doubts
from emstep.shell.effort import fit_line
from emstep.shell.family_result import (
    class_column,
    column_lines,
    count_missing,
    estimates_of,
    model_fields,
    model_summary,
    role_lines,
    size_line,
)
from emstep.shell.result import MODEL_FILE, Listing, Result, SavedResult, TextTable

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

    def __post_init__(self) -> None:
        self.data = dataset_of(self.table, self.stored.variables, self._roles(), self.values, self.weights)
        """The rows as the model reads them."""

    def _roles(self) -> Roles:
        return self.stored.mixture.roles.for_new_rows

    @cached_property
    def probabilities(self) -> Array:
        """(n, k): each row's probability of each cluster."""
        mixture, data = self.stored.mixture, self.data
        with self.stored.variables.placed(self.table):
            if self.weights is not None:  # a row that did not count may be impossible under the fit
                log_densities = mixture.log_densities(data, self.n_jobs)[data.arrays.get("position", slice(None))]
                data = data.replace(response=_blank_impossible(data.response, log_densities))
            return mixture.probabilities(data, self.n_jobs)

    @cached_property
    def labels(self) -> Array:
        """(n,): each row's most probable cluster, from 0, or -1 for an outlier."""
        return by_rows(lambda p: np.where(1 - p.sum(1) > p.max(1), NOISE, p.argmax(1)), self.probabilities, np.int32)

    @property
    def notes(self) -> Sequence[Diagnostic]:  # type: ignore[override]
        return self.table.notes

    def summary(self) -> Iterator[str | TextTable | Listing]:
        yield Listing(self._rows_with_clusters())

    def to_dict(self) -> dict[str, Any]:
        clusters = self._numbered_from_one()
        return {
            "log_likelihood": self.stored.mixture.log_densities(self.data, self.n_jobs).sum(),
            "columns": self.stored.variables.columns,
            "cluster": clusters,
            **class_column(self.stored.mixture, self.labels),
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
        return {
            CLUSTERS_FILE: {
                "cluster": self._numbered_from_one(),
                **class_column(self.stored.mixture, self.labels),
                **added,
            }
        }


@dataclass(repr=False)
class Clustering(Memberships, SavedResult):
    """A mixture, and the rows that it was fitted to. `labels` and `probabilities` have the rows' clusters."""

    left_out: Mapping[str, str] = field(default_factory=dict)
    """Why each column that nobody named is not used."""
    selection: Selection | None = None
    errors: StandardErrors | None = None
    steps: Sequence[Step] = ()
    remarks: Sequence[Diagnostic] = ()
    """About the choice of model."""
    seed: int | None = 0
    test: RatioTest | None = None
    outcome_names: Sequence[str] = ()
    are_sampling_weights: bool = False
    origin: str = ""
    """Where the fit's start came from, if it was chosen and not raced."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.outcomes: list[Outcome] = []
        """Each of the columns that were named as outcomes, by cluster."""
        if self.outcome_names:
            weighing = self.data, not self.are_sampling_weights
            self.outcomes = outcomes_by_cluster(self.table, self.outcome_names, self.probabilities, *weighing)

    def _roles(self) -> Roles:
        return self.stored.mixture.roles

    @cached_property
    def trust(self) -> Trust:
        """Each cluster's rows and stability, the outliers, the runner-up, and any test."""
        mixture, variables, _ = self.stored
        data, counted = Dataset(self.values, self.weights), np.zeros(self.k + 1)
        for rows in row_slices(self.labels):
            counts = None if self.weights is None or self.are_sampling_weights else self.weights[rows]
            counted += np.bincount(self.labels[rows] + 1, counts, self.k + 1)
        is_free = self.k > 1 and not mixture.fixed and not self.steps and mixture.roles == NO_ROLES
        return Trust(
            rows=counted[1:],
            stability=stability(mixture, data, self.seed)
            if is_free and not self.one_of_many
            else np.full(self.k, np.nan),
            outliers=np.flatnonzero(self.labels < 0) if counted[0] else np.zeros(0, int),
            runner_up=runner_up(self.selection),
            at_edge=bool(edge_doubts(self.selection, self.k)),
            test=self.test,
            latent_classes=class_fit(mixture, data, variables.columns) if mixture.roles == NO_ROLES else None,
        )

    @cached_property
    def model(self) -> Any:
        """The fitted estimator, with scikit-learn's methods and attributes."""
        from emstep.mixture.loading import mixture_estimator

        return mixture_estimator(self.stored)

    @property
    def notes(self) -> Sequence[Diagnostic]:  # type: ignore[override]
        return [*self.table.notes, *self.remarks, *self._model_notes(), *self._doubts()]

    def estimates(self) -> dict[str, Any]:
        """The fit as one row of a table."""
        mixture = self.stored.mixture
        return estimates_of(mixture, mixture.lines(mixture.params, self.stored.variables.columns))

    def model_text(self) -> str:
        return mixture_text(self.stored)

    def summary(self) -> Iterator[str | TextTable]:
        mixture, variables, _ = self.stored
        yield size_line(self.table.source, self.table.n_rows, count_missing(variables.without_lags(self.values)).sum())
        yield from column_lines(mixture.family, variables, self.left_out)
        yield from role_lines(mixture.roles)
        if self.errors or self.steps:
            yield from self._parameters()
            yield from verdicts(self.selection, self.trust)
        else:
            assert mixture.fit is not None
            yield "\n" + model_sentence(mixture, variables.columns)
            yield from verdicts(self.selection, self.trust)
            yield f"{fit_line(mixture.fit, self.origin)} BIC {mixture.bic:.2f}.\n"
            yield from cluster_table(mixture, variables, self.trust)
        if self.outcomes:
            yield "\n" + OUTCOMES_CAPTION
            yield TextTable(*outcome_cells(self.outcomes))

    def details(self) -> Iterator[str | TextTable]:
        if self.selection:
            yield from search_table(self.selection)
        if not (self.errors or self.steps):
            yield from self._parameters()

    def _parameters(self) -> Iterator[str | TextTable]:
        mixture, variables, _ = self.stored
        lines_of = partial(mixture.lines, columns=variables.columns)
        return model_summary(mixture, "cluster", lines_of, self.errors, self.steps, self.origin)

    def to_dict(self) -> dict[str, Any]:
        mixture, variables, _ = self.stored
        document = model_fields(mixture, variables, self.left_out, self.errors, self.steps, self._model_notes())
        document |= {"identified": mixture.identified, **self.trust._asdict(), "outliers": self.trust.outliers + 1}
        document |= {"outcomes": self.outcomes} if self.outcomes else {}
        return document | ({"candidates": self.selection.candidates} if self.selection else {})

    def files(self) -> Mapping[str, Content]:
        return {MODEL_FILE: self.model_text(), **super().files()}

    def view(self) -> "View":
        from emstep.mixture.view import ClusterView
        from emstep.shell.report.sample import Sample

        mixture, variables, _ = self.stored
        sample = Sample.of(self.values, self.weights)
        shown = self.selection, self.errors, self.table, self.left_out
        return ClusterView(
            mixture,
            variables,
            sample,
            *shown,
            trust=self.trust,
            doubts=self._doubts(),
            data=self.data,
            outcomes=self.outcomes,
            weights_count=not self.are_sampling_weights,
            origin=self.origin,
        )

    def _doubts(self) -> list[Diagnostic]:
        doubts: list[Diagnostic] = [*edge_doubts(self.selection, self.k), *stability_doubts(self.trust.stability)]
        if n_outliers := len(outliers := self.trust.outliers):
            places = "; ".join(self.table.place(row).rpartition(", ")[2] for row in outliers[:5].tolist())
            subject = "1 row lies" if n_outliers == 1 else f"{n_outliers:,} rows lie"
            doubts.append(
                Outliers(f"{subject} outside every cluster, in cluster 0: {places}{'; ...' * (n_outliers > 5)}")
            )
        return doubts

    def _model_notes(self) -> list[Any]:
        about_errors = [NoErrors(self.errors.note)] if self.errors and self.errors.note else []
        return [*self.stored.mixture.notes, *about_errors]


def dataset_of(table: Table, variables: Variables, roles: Roles, values: Array, weights: Array | None) -> Dataset:
    """Any lags among the `values` are changed in place, to look back within each subject."""
    data = roles.dataset(table, values, weights)
    if variables.lags and data.offsets is not None:
        values[data.get("position")] = variables.fill_lags(data.response, data.offsets).copy()
    return data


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

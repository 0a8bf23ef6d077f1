"""Covariates, labels and subjects as an estimator takes them: columns of `X` by name, or arrays beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emstep.data.dask.workers import is_dask
from emstep.data.dataset import Dataset
from emstep.data.frames import ArraySource
from emstep.data.variables import Variables
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.latent.roles import NO_ROLES, Roles

UNLABELLED = -1  # as in scikit-learn's semi-supervised estimators


class SideColumns:
    """A source of the columns that have those `roles`. `X` is what is left of the estimator's data."""

    source = "X"

    def __init__(self, X: Any) -> None:
        self.X, self.n_rows, self.roles = X, 0, NO_ROLES
        self._columns: dict[str, ArraySource] = {}

    @staticmethod
    def for_fit(X: Any, covariates: Any, labels: Any, subjects: Any = None) -> "SideColumns":
        side = SideColumns(X)
        names, label, subject = (
            side.add("covariate", covariates),
            side.add("label", labels),
            side.add("sequence", subjects),
        )
        if len(label) > 1 or len(subject) > 1:
            raise InputError("labels and sequence are one column each")
        side.roles = Roles.learn(side, names, *(own[0] if own else None for own in (label, subject)))
        return side

    @staticmethod
    def for_model(
        X: Any,
        roles: Roles,
        covariates: Any = None,
        labels: Any = None,
        sequence: Any = None,
        with_labels: bool = False,
    ) -> "SideColumns":
        """What is not given is sought in a data frame under the names that it had in the fit."""
        side, present = SideColumns(X), getattr(X, "columns", ())
        wanted = {
            "covariates": (covariates, roles.covariates.columns if roles.covariates else []),
            "labels": (labels, roles.labels.columns if roles.labels else []),
            "sequence": (sequence, [roles.subjects] if roles.subjects else []),
        }
        for role, (given, names) in wanted.items():
            if given is not None and not names:
                raise InputError(f"the model was fitted without {role}")
            if given is not None or (names and all(name in present for name in names)):
                side.add(role.rstrip("s"), names if given is None else given, names)
            elif names and (role != "labels" or with_labels):
                raise InputError(f"the model needs its {role} ({', '.join(names)}): as columns of X, or as {role}=")
        side.roles = roles if with_labels or labels is not None else roles.for_new_rows
        return side

    def add(self, noun: str, given: Any, names: Sequence[str] | None = None) -> list[str]:
        """Take in the `given` columns, and return their names. They must be `names`, if the model is fitted."""
        if given is None or (isinstance(given, (list, tuple)) and not given and not names):
            return []
        listed, present = [given] if isinstance(given, str) else given, getattr(self.X, "columns", ())
        if isinstance(listed, (list, tuple)) and all(isinstance(name, str) and name in present for name in listed):
            given, self.X = self.X[list(listed)], self.X.drop(columns=list(listed))
        elif isinstance(given, str):
            raise InputError(f"X has no column {given!r}")
        given = given.compute() if is_dask(given) else given
        given = given.to_frame(given.name or noun) if hasattr(given, "to_frame") else given
        if hasattr(given, "columns"):
            given = given[list(names)] if names and set(names) <= set(given.columns) else given
            columns = {str(name): given[[name]] for name in given.columns}
        else:
            cells = np.array(given, object if isinstance(given, (list, tuple)) else None).reshape(len(given), -1).T
            columns = {f"{noun}_{j + 1}" if len(cells) > 1 else noun: own[:, None] for j, own in enumerate(cells)}
        if names and len(names) != len(columns):
            raise InputError(f"the model has {len(names)} {noun} columns, not {len(columns)}")
        for name, column in zip(names or columns, columns.values(), strict=True):
            if noun == "label" and (unknown := np.equal(np.asarray(column, object).astype(str), str(UNLABELLED))).any():
                column = np.where(unknown, np.array(None), np.asarray(column, object))
            self._columns[name], self.n_rows = ArraySource(column, [name]), len(column)
        return list(names or columns)

    def dataset(self, variables: Variables | None, values: Array, weights: Array | None = None) -> Dataset:
        """Any lags among the `values` look back within each subject."""
        self.check_length(len(values))
        data = self.roles.dataset(self, values, weights)
        if variables and data.offsets is not None:
            variables.fill_lags(data.response, data.offsets)
        return data

    def check_length(self, n_rows: int) -> None:
        for name, column in self._columns.items():
            if column.n_rows != n_rows:
                raise InputError(f"X has {n_rows} rows, but {name!r} has {column.n_rows}")

    def find(self, name: str) -> str:
        return name

    def place(self, row: int, column: str | None = None) -> str:
        return f"X, row {row}" + ("" if column is None else f", column {column!r}")

    def numbers(self, names: Sequence[str]) -> Array:
        return np.column_stack([self._columns[name].numbers([name]) for name in names]).astype(float)

    def labels(self, name: str) -> tuple[list[Any], Array]:
        return self._columns[name].labels(name)

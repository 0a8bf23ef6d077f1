"""Arrays and data frames as a source of columns, with the checks that scikit-learn's users expect."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from emstep.data.predictors import predictor_names, regressed
from emstep.data.variables import Variables, adapt
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family


def frame_or_array(data: Any) -> Any:
    """A data frame as it is, and anything else as a checked (n, d) array with NaN or None for a missing cell."""
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    is_plain = type(data) is np.ndarray and data.ndim == 2 and data.size and data.dtype.kind in "biuf"
    if is_plain or hasattr(data, "columns"):
        return data
    mixed = isinstance(data, list) and np.asarray(data).dtype.kind == "U"  # would turn None and NaN into words
    return check_array(np.array(data, object) if mixed else data, dtype=None, ensure_all_finite=False)


class ArraySource:
    """Columns go by a data frame's names if they are all text, and otherwise by V1, V2, ..."""

    source = "X"

    def __init__(self, data: Any, names: Sequence[str] | None = None) -> None:
        self._is_frame = hasattr(data, "columns")
        self._data = data = frame_or_array(data)
        self._refuse_dates()
        self.n_rows, width = data.shape
        self.named = self._is_frame and all(isinstance(name, str) for name in data.columns)
        self.names = list(names or (data.columns if self.named else (f"V{j + 1}" for j in range(width))))

    def _refuse_dates(self) -> None:
        """As floats they would be counts of nanoseconds, and NaT the lowest of them all."""
        data = self._data
        types = zip(data.columns, getattr(data, "dtypes", ()), strict=False) if self._is_frame else [(0, data.dtype)]
        for name, dtype in types:
            if getattr(dtype, "kind", None) in ("M", "m") or str(dtype).startswith("Date"):
                raise InputError(f"X has dates or times in column {name!r}. Leave them out, or turn them into numbers")

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    def find(self, name: str) -> str:
        if name not in self._index:
            raise InputError(f"X has no column {name!r}")
        return name

    def place(self, row: int, column: str | None = None) -> str:
        shown = "" if column is None else f", column {repr(column) if self.named else self._index[column]}"
        return f"X, row {row}{shown}"

    def numbers(self, names: Sequence[str]) -> Array:
        """The caller's own array where that is possible: blocks are converted to float64 one at a time."""
        data = self._data
        if list(names) != self.names:
            at = [self._index[name] for name in names]
            data = data[[data.columns[j] for j in at]] if self._is_frame else data[:, at]
        if isinstance(data, np.ndarray) and data.dtype in (np.float64, np.float32):
            return data
        if isinstance(data, np.ndarray) and data.dtype.kind in "biu":
            return data.astype(float)
        return check_array(data, dtype=[np.float64, np.float32], ensure_all_finite=False)

    def _column(self, name: str) -> Array:
        j = self._index[name]
        return np.asarray(self._data[self._data.columns[j]]) if self._is_frame else self._data[:, j]

    def labels(self, name: str) -> tuple[list[Any], Array]:
        cells = self._column(name)
        if cells.dtype.kind in "biuf":
            distinct, codes = np.unique(cells, return_inverse=True)
            levels = [_whole_if_possible(level) for level in distinct.tolist() if level == level]
            return levels, np.where(codes < len(levels), codes, -1)
        cells = cells.tolist()
        # NaN and NaT differ from themselves, and pandas' NA will not say.
        present = [cell for cell in set(cells) if cell is not None and str(cell == cell) == "True"]
        present.sort(key=lambda cell: (isinstance(cell, str), cell))
        code = {cell: position for position, cell in enumerate(present)}
        return [_whole_if_possible(cell) for cell in present], np.array([code.get(cell, -1) for cell in cells])


def _whole_if_possible(level: Any) -> Any:
    level = level.item() if isinstance(level, np.generic) else level
    return int(level) if isinstance(level, float) and level.is_integer() else level


def learn_columns(estimator: Any, family: Family, data: Any) -> tuple[Family, Variables, ArraySource]:
    """For `fit`: also sets `n_features_in_` and `feature_names_in_`."""
    source = ArraySource(data)
    validate_data(estimator, data, skip_check_array=True)
    predictors = predictor_names(source, source.names, getattr(estimator, "predictors", None))
    if not (responses := [name for name in source.names if name not in predictors]):
        raise InputError("X needs a column to model, beside its predictors")
    family, variables = regressed(*adapt(family, source, responses), source, predictors, getattr(estimator, "lags", 0))
    return family, variables if variables.inputs == source.names else replace(variables, given=source.names), source


def known_columns(estimator: Any, variables: Variables, data: Any) -> ArraySource:
    """For `predict`: the data must have the columns seen in `fit`."""
    source = ArraySource(data, variables.inputs)
    as_fitted = type(data) is np.ndarray and data.shape[1] == len(variables.inputs)
    if not as_fitted or hasattr(estimator, "feature_names_in_"):  # the check costs as much as a small prediction
        validate_data(estimator, data, skip_check_array=True, reset=False)
    return source


def remember_columns(estimator: Any, variables: Variables, named: bool) -> None:
    """For a model read from a file."""
    estimator.n_features_in_ = len(variables.inputs)
    if named:
        estimator.feature_names_in_ = np.array(variables.inputs, object)


def as_weights(sample_weight: Any) -> Array | None:
    return None if sample_weight is None else np.asarray(sample_weight, float)


def as_seed(random_state: Any) -> int:
    """A number stands for itself; a generator, or None for NumPy's global one, is drawn from."""
    if isinstance(random_state, (int, np.integer)):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))

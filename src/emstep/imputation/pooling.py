"""Combining the analyses of multiple imputations by Rubin's (1987) rules."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.shell.result import Result, TextTable
from emstep.shell.terminal import table_lines


@dataclass(repr=False)
class Pooled(Result):
    """Each field but `names` has the shape of one analysis's estimates. `pandas.DataFrame(to_dict())` is a table."""

    names: list[str]
    estimate: Array
    standard_error: Array
    low: Array
    high: Array
    """The ends of the confidence interval."""
    df: Array
    p_value: Array
    """Two-sided, against 0."""
    missing_information: Array
    """The fraction of the information about the estimate that the missing cells took with them."""
    notes = ()

    def to_dict(self) -> dict[str, Any]:
        return {"term": self.names} | {own.name: np.ravel(getattr(self, own.name)) for own in fields(self)[1:]}

    def summary(self) -> Iterator[TextTable]:
        columns = self.to_dict()
        rows = [[name, *(f"{x:.4g}" for x in row)] for name, *row in zip(*columns.values(), strict=True)]
        yield TextTable([name.replace("_", " ") for name in columns], rows)

    def __repr__(self) -> str:
        return "\n".join(table_lines(*next(self.summary())))


def pool(
    estimates: Iterable[Any],
    standard_errors: Iterable[Any] | None = None,
    *,
    df: float | None = None,
    level: float = 0.95,
) -> Pooled:
    """Combine one analysis of each of m multiple imputations into estimates, standard errors and intervals.

    `estimates` are m fitted statsmodels results. Or they are m numbers, arrays (p,) or pandas Series, and then
    `standard_errors` are of the same shape. `df` is the residual degrees of freedom that complete data would have; a
    result's own are the default, and otherwise infinity. `level` is the intervals' confidence. The degrees of freedom
    are Barnard and Rubin's (1999), as in R's mice.

    >>> import emstep
    >>> pooled = emstep.pool([1.0, 1.2, 1.1], [0.2, 0.2, 0.2], df=50)
    >>> round(float(pooled.estimate), 2), round(float(pooled.standard_error), 3), round(float(pooled.df), 1)
    (1.1, 0.231, 17.0)
    """
    estimates = list(estimates)
    if len(estimates) < 2:
        raise InputError(f"pooling needs the analyses of at least 2 imputations, not {len(estimates)}")
    if standard_errors is None:
        if not all(hasattr(own, "params") and hasattr(own, "bse") for own in estimates):
            raise InputError("give fitted statsmodels results, or else estimates and their standard errors")
        df = min(getattr(own, "df_resid", np.inf) for own in estimates) if df is None else df
        estimates, standard_errors = [own.params for own in estimates], [own.bse for own in estimates]
    names = _names(estimates[0])
    q, errors = _stacked(estimates, names), _stacked(list(standard_errors), names)
    if q.shape != errors.shape or (errors < 0).any():
        raise InputError(
            f"each of the estimates {q.shape} needs a standard error of 0 or more; these are {errors.shape}"
        )
    if not 0 < level < 1 or not (df is None or df > 0):
        raise InputError("level must lie between 0 and 1, and df must be positive")
    m, mean = len(q), q.mean(0)
    between = (1 + 1 / m) * q.var(0, ddof=1)
    total = (errors**2).mean(0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(total == 0, 0.0, between / total)
        observed = np.inf if df is None or df == np.inf else (df + 1) / (df + 3) * df * (1 - share)
        freedom = 1 / (share**2 / (m - 1) + 1 / observed)
        p_value = 2 * stdtr(freedom, -abs(mean) / np.sqrt(total))
    reach = stdtrit(freedom, (1 + level) / 2) * np.sqrt(total)
    lost = share + (1 - share) * 2 / (freedom + 3)
    names = names or [str(j) for j in range(mean.size)]
    return Pooled(names, mean, np.sqrt(total), mean - reach, mean + reach, freedom, p_value, lost)


def _names(values: Any) -> list[str]:
    """Of a pandas Series, or of a frame's cells by row."""
    if not hasattr(values, "iloc"):
        return []
    return (
        [f"{row}, {column}" for row in values.index for column in values]
        if values.ndim > 1
        else list(map(str, values.index))
    )


def _stacked(analyses: Sequence[Any], names: list[str]) -> Array:
    """Terms with names are matched by them."""
    rows = []
    for number, own in enumerate(analyses, 1):
        rows.append(np.asarray(own, float))
        if names and (theirs := _names(own)) and theirs != names:
            if odd := sorted(set(theirs) ^ set(names)):
                raise InputError(f"analyses 1 and {number} have different terms, such as {odd[0]!r}")
            rows[-1] = rows[-1].ravel()[list(map(theirs.index, names))].reshape(rows[-1].shape)
        if rows[-1].shape != rows[0].shape:
            raise InputError(f"analysis {number} has shape {rows[-1].shape}, but the first has {rows[0].shape}")
    return np.array(rows)

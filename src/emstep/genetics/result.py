"""What the results for alleles and for haplotypes have in common."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from emstep.diagnostics import Diagnostic
from emstep.engine import Fit, Starts, Step
from emstep.engine.values import Array
from emstep.genetics.starts import ROUNDING
from emstep.shell.coefficients import Z_95
from emstep.shell.effort import fit_fields, trace_table
from emstep.shell.result import SavedResult, TextTable


@dataclass(kw_only=True)
class Frequencies(SavedResult):
    frequencies: dict[str, float]
    """By name. `fit.params` holds the same numbers in the same order."""
    notes: Sequence[Diagnostic] = ()
    fit: Fit = field(repr=False)
    source: str | None = field(default=None, repr=False)
    steps: Sequence[Step] = field(default=(), repr=False)
    """With `trace`, the plain EM steps. The params of each are frequencies by name."""

    @property
    def log_likelihood(self) -> float:
        return self.fit.log_likelihood

    @property
    def converged(self) -> bool:
        return self.fit.converged

    def to_dict(self) -> dict[str, Any]:
        trace = [{"frequencies": step.params, "log_likelihood": step.log_likelihood} for step in self.steps]
        return {**fit_fields(self.fit), "frequencies": self.frequencies} | ({"trace": trace} if trace else {})

    def saved_fields(self) -> dict[str, Any]:
        return {"frequencies": self.frequencies, "log_likelihood": self.log_likelihood, "converged": self.converged}

    def _trace(self, most_columns: int | None = None) -> Iterator[str | TextTable]:
        if self.steps:
            names = list(self.steps[0].params)[:most_columns]
            yield trace_table(self.steps, names, lambda params: islice(params.values(), most_columns))
            yield ""


def logit_intervals(frequencies: Array, errors: Array) -> Array:
    """(frequencies, 2): Wald's 95% intervals on the logit scale, which keeps them between 0 and 1."""
    p = frequencies[:, None]
    with np.errstate(all="ignore"):
        odds = np.exp(Z_95 * errors[:, None] / (p * (1 - p)) * [1, -1]) * (1 - p) / p
    return np.where(errors[:, None] == 0, p, 1 / (1 + odds))


def saved_fit(document: Mapping[str, Any]) -> Fit:
    """The inverse of `saved_fields`."""
    frequencies = np.array(list(document["frequencies"].values()), float)
    if frequencies.ndim != 1 or not ((frequencies >= 0).all() and abs(frequencies.sum() - 1) < ROUNDING):
        raise ValueError("the frequencies are not numbers between 0 and 1 that add up to 1")
    total = float(document["log_likelihood"])
    return Fit(frequencies, total, total, bool(document["converged"]), np.array([total]), 0, Starts())

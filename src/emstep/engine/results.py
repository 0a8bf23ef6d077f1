"""What a fit hands back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.values import Array


class Step(NamedTuple):
    """Where a climb stands after `iteration` updates."""

    iteration: int
    params: Any
    log_likelihood: float
    objective: float


class Starts(NamedTuple):
    """How the race went."""

    tried: int = 1
    finished: int = 1
    """Starts that were run to their optimum; the others were dropped while behind, or collapsed."""
    agreed: int = 1
    """Finished starts that reached the winner's objective."""
    collapsed: int = 0

    def __str__(self) -> str:
        if self.tried == 1:
            return "1 start"
        discarded = f"; {self.collapsed} collapsed" if self.collapsed else ""
        return f"{self.tried} starts; {self.agreed} of the {self.finished} run to the end agreed{discarded}"


@dataclass(frozen=True)
class Fit:
    """The result of `fit`.

    >>> class Halving:
    ...     def expect(self, x, data):
    ...         return None, -(x**2)
    ...     def maximize(self, x, stats):
    ...         return x / 2
    >>> result = emstep.fit(Halving(), None, start=4.0, max_iter=2)
    >>> result.params, result.n_iter, result.converged, result.trace.tolist()
    (1.0, 2, False, [-16.0, -4.0, -1.0])
    """

    params: Any
    log_likelihood: float
    """Of `params`, without any prior."""
    objective: float
    """The log-likelihood plus the log prior."""
    converged: bool
    """True only if the projected remaining gain fell below `tol`."""
    trace: Array = field(repr=False)
    """The log-likelihood after 0, 1, 2, ... updates."""
    n_expect: int
    """E-steps that the returned climb took. An accelerated update takes two."""
    starts: Starts = field(default_factory=Starts)
    collapsed: str | None = None
    """What is degenerate about the fit. After a race it is set only if every start collapsed."""
    objectives: Array = field(default_factory=lambda: np.empty(0), repr=False)
    """`trace` with the log prior."""

    @property
    def n_iter(self) -> int:
        """The number of updates."""
        return len(self.trace) - 1

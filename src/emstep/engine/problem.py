"""A model joined to its data: the E-step as one sum over chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from emstep.engine.model import Hooks
from emstep.engine.values import add
from emstep.engine.workers import Workers, check_stop
from emstep.errors import InvalidParameters

REFUSALS = InvalidParameters, np.linalg.LinAlgError
"""How a model says that it cannot work with some parameters."""


class Point(NamedTuple):
    """Parameters with the result of their E-step."""

    params: Any
    stats: Any
    log_likelihood: float
    objective: float


class Remote(ABC):
    """Chunks that live in other processes. A model's `split` may return this in place of the chunks themselves."""

    @abstractmethod
    def map(self, function: Callable[[Sequence[Any]], Any]) -> list[Any]:
        """`function` of each group of chunks, run where the group lives, in a fixed order."""


def _expect_all(model: Any, prepared: Any, workers: Workers | None, chunks: Sequence[Any]) -> tuple[Any, Any]:
    totals: list[Any] = []

    def accumulate(part: Any) -> None:
        totals.append(add(totals.pop(), part) if totals else part)

    def expect(chunk: Any) -> Any:
        with np.errstate(all="ignore"):  # each thread has its own setting
            return model.expect(prepared, chunk)

    (workers or Workers(1)).feed(expect, chunks, accumulate)
    return totals[0]


class Problem:
    """A model, its data in chunks, and the threads that share them."""

    def __init__(self, model: Any, data: Any, workers: Workers) -> None:
        self.model = model
        self.hooks = Hooks(model)
        self.data = data
        self.chunks = self.hooks.split(data)
        self.workers = workers
        self.batch_size = self.hooks.batch_size(data)
        self._is_remote = isinstance(self.chunks, Remote)
        self._projects: bool | None = None

    def expect(self, params: Any) -> tuple[Any, Any]:
        """The statistics and log-likelihoods of a batch."""
        check_stop()
        prepared = self.hooks.prepare(params)
        if self._is_remote:
            return reduce(add, self.chunks.map(partial(_expect_all, self.model, prepared, None)))
        if len(self.chunks) == 1:
            return self.model.expect(prepared, self.chunks[0])
        return _expect_all(self.model, prepared, self.workers, self.chunks)

    def evaluate(self, params: Any) -> Point:
        """The E-step of one climb. Raises `InvalidParameters`."""
        stats, log_likelihood = self.expect(params)
        objective = np.asarray(log_likelihood + self.hooks.log_prior(params), float).item()
        if not isfinite(objective):
            raise impossible()
        return Point(params, stats, np.asarray(log_likelihood, float).item(), objective)

    def collapsed(self, params: Any, stats: Any, size: int = 1) -> list[str | None]:
        """What is degenerate about each climb of a batch."""
        found = self.hooks.collapsed(params, stats)
        return found if isinstance(found, list) else [found] * size

    def allows_newton(self, params: Any) -> bool:
        """Whether the model offers both `gradient` and `project`, which one climb's `params` show."""
        if self._projects is None:
            try:
                self._projects = hasattr(self.model, "gradient") and self.hooks.project(params, params) is not None
            except REFUSALS:
                return True
        return self._projects


def impossible() -> InvalidParameters:
    return InvalidParameters("the log-likelihood is not finite: the data are impossible under the parameters")

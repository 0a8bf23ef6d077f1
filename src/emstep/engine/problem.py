"""A model joined to its data: the E-step as one sum over chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import isfinite
from typing import Any, NamedTuple

from emstep.engine.model import Hooks
from emstep.engine.values import add
from emstep.engine.workers import Workers, check_stop
from emstep.errors import InvalidParameters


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


def _expect_all(model: Any, prepared: Any, workers: Workers | None, chunks: Sequence[Any]) -> tuple[Any, float]:
    totals: list[Any] = []

    def accumulate(part: Any) -> None:
        totals.append(add(totals.pop(), part) if totals else part)

    (workers or Workers(1)).feed(lambda chunk: model.expect(prepared, chunk), chunks, accumulate)
    return totals[0]


class Problem:
    def __init__(self, model: Any, data: Any, workers: Workers) -> None:
        self.model = model
        self.hooks = Hooks(model)
        self.data = data
        self.chunks = self.hooks.split(data)
        self.workers = workers
        self._is_remote = isinstance(self.chunks, Remote)

    def evaluate(self, params: Any) -> Point:
        check_stop()
        prepared = self.hooks.prepare(params)
        if self._is_remote:
            stats, log_likelihood = reduce(add, self.chunks.map(partial(_expect_all, self.model, prepared, None)))
        elif len(self.chunks) == 1:
            stats, log_likelihood = self.model.expect(prepared, self.chunks[0])
        else:
            stats, log_likelihood = _expect_all(self.model, prepared, self.workers, self.chunks)
        objective = float(log_likelihood + self.hooks.log_prior(params))
        if not isfinite(objective):
            raise InvalidParameters(f"the log-likelihood is {objective}: the data are impossible under the parameters")
        return Point(params, stats, float(log_likelihood), objective)

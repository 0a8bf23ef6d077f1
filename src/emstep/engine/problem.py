"""A model joined to its data: the E-step as one sum over chunks."""

from math import isfinite
from typing import Any, NamedTuple

from emstep.engine.model import Hooks
from emstep.engine.values import add
from emstep.engine.workers import Workers
from emstep.errors import InvalidParameters


class Point(NamedTuple):
    """Parameters with the result of their E-step."""

    params: Any
    stats: Any
    log_likelihood: float
    objective: float


class Problem:
    def __init__(self, model: Any, data: Any, workers: Workers) -> None:
        self.model = model
        self.hooks = Hooks(model)
        self.data = data
        self.chunks = self.hooks.split(data)
        self.workers = workers

    def evaluate(self, params: Any) -> Point:
        prepared = self.hooks.prepare(params)
        totals: list[Any] = []

        def accumulate(part: Any) -> None:
            totals.append(add(totals.pop(), part) if totals else part)

        self.workers.feed(lambda chunk: self.model.expect(prepared, chunk), self.chunks, accumulate)
        stats, log_likelihood = totals[0]
        objective = float(log_likelihood + self.hooks.log_prior(params))
        if not isfinite(objective):
            raise InvalidParameters(f"the log-likelihood is {objective}: the data are impossible under the parameters")
        return Point(params, stats, float(log_likelihood), objective)

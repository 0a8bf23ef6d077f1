"""Parts of the data that stay on Dask workers. Dask does all the scheduling, transport and recovery."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emstep.engine.problem import Remote
from emstep.errors import InputError

TASKS_PER_THREAD = 2  # more would even out unequal parts, and each costs the scheduler milliseconds on every pass


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def import_dask() -> Any:
    try:
        import dask
        import distributed  # noqa: F401
    except ImportError as error:
        raise InputError("this needs Dask: pip install 'emstep[dask]'") from error
    return dask


def current_client() -> Any:
    import_dask()
    import distributed

    try:
        return distributed.get_client()
    except ValueError:
        return None


def n_worker_threads() -> int:
    client = current_client()
    return max(1, sum(client.nthreads().values())) if client else 1


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A delayed call. Dask is kept from taking our named tuples and dataclasses apart to look for its own objects."""
    dask = import_dask()
    wrapped = [argument if is_dask(argument) else dask.delayed(argument, traverse=False) for argument in arguments]
    return dask.delayed(function, pure=False)(*wrapped)


def compute(tasks: Sequence[Any]) -> list[Any]:
    return list(import_dask().compute(*tasks))


class OnWorkers(Remote):
    """Each task yields a list of chunks. They are kept in a few groups, so traffic does not grow with the data."""

    def __init__(self, tasks: Sequence[Any]) -> None:
        dask = import_dask()
        if current_client() is None:  # the local scheduler cannot spill, so it reads the data again on each pass
            self.groups = list(tasks)
            return
        n_groups = min(len(tasks), TASKS_PER_THREAD * n_worker_threads())
        members = np.array_split(np.arange(len(tasks)), n_groups)
        self.groups = list(dask.persist(*(task(_joined, *(tasks[i] for i in group)) for group in members)))

    def map(self, function: Callable[[Sequence[Any]], Any]) -> list[Any]:
        return compute([task(function, group) for group in self.groups])

    def update(self, function: Callable[[Sequence[Any]], Sequence[Any]]) -> None:
        """Replace each group with `function` of it."""
        tasks = [task(function, group) for group in self.groups]
        self.groups = tasks if current_client() is None else list(import_dask().persist(*tasks))


def _joined(*lists: Sequence[Any]) -> list[Any]:
    return [chunk for chunks in lists for chunk in chunks]

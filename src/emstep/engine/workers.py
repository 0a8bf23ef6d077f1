"""Threads that share out a list of tasks and hand the results back in order."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from math import ceil
from pathlib import Path
from threading import Lock, local
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Stopped(Exception):
    """Unwinds a task because another one failed or the user pressed Ctrl-C."""


_thread = local()


def check_stop() -> None:
    """For a task that runs long to call now and then, so that Ctrl-C reaches it on any thread."""
    if (workers := getattr(_thread, "workers", None)) is not None and workers._stopping:
        raise Stopped


def usable_cores() -> int:
    """The cores that this process may run on, or its container's CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota() or cores)


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The tightest limit on this process's control group and those above it, in whole cores (cgroups(7), v1 and v2)."""
    shares = []
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(group.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / level for level in (own, *own.parents)):
            limit = [word for name in files for word in _words(folder / name)]
            if len(limit) == 2 and limit[0].isdigit():  # no limit is "max" or -1
                shares.append(ceil(int(limit[0]) / int(limit[1])))
    return min(shares, default=None)


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


class Workers:
    """A pool in which the calling thread works too. A task that asks for the pool again runs its tasks in turn."""

    def __init__(self, n_jobs: int | None = None) -> None:
        cores = usable_cores()
        self.n_threads = cores if n_jobs is None else min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)
        self._pool: ThreadPoolExecutor | None = None
        self._busy = False
        self._stopping = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: list[Result] = []
        self.feed(function, items, results.append)
        return results

    def feed(
        self, function: Callable[[Item], Result], items: Sequence[Item], consume: Callable[[Result], None]
    ) -> None:
        """Pass each `function(item)` to `consume` in the order of `items`, so sums round alike on any thread count."""
        n_helpers = 0 if self._busy else min(self.n_threads, len(items)) - 1
        if n_helpers < 1:
            for item in items:
                if self._stopping:
                    raise Stopped
                consume(function(item))
            return
        waiting = iter(range(len(items)))
        done: dict[int, Result] = {}
        failures: dict[int, BaseException] = {}
        lock = Lock()
        consumed = 0

        def work() -> None:
            nonlocal consumed
            index, _thread.workers = -1, self
            try:
                while not self._stopping and (index := next(waiting, -1)) >= 0:
                    done[index] = function(items[index])
                    with lock:
                        while consumed in done:
                            consume(done.pop(consumed))
                            consumed += 1
            except Stopped:
                pass
            except BaseException as error:
                failures[index if isinstance(error, Exception) else -1] = error
                self._stopping = True

        self._pool = self._pool or ThreadPoolExecutor(self.n_threads - 1, "emstep")
        self._busy = True
        helpers = []
        try:
            for _ in range(n_helpers):
                helpers.append(self._pool.submit(work))
            work()
            wait(helpers)
        except BaseException:
            self._stopping = True
            deque(waiting, 0)  # Ctrl-C inside `submit` leaves a helper that nobody waits for
            wait(helpers)
            raise
        finally:
            self._busy = self._stopping = False
        if failures:
            raise failures[min(failures)]


@cache
def _blas_controller(scipy_is_loaded: bool) -> Any:
    """SciPy ships its own BLAS, which a controller made before it was loaded would miss."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_blas_lock = Lock()
_blas_limits: list[Any] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads fight the pool for cores. Overlapping callers share one limit, which the last one lifts."""
    with _blas_lock:
        controller = _blas_controller("scipy.linalg" in sys.modules)
        _blas_limits.append(None if _blas_limits else controller.limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            if (limit := _blas_limits.pop()) is not None:
                limit.restore_original_limits()

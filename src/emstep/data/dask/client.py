"""The Dask client that `--scheduler` or `--workers` asks for."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from emstep.data.dask.workers import import_dask
from emstep.errors import InputError

CONNECT_SECONDS = 10  # longer helps a slow network, and keeps a mistyped address waiting
# Even with no dashboard, a scheduler serves a few status pages; they too are kept to this machine.
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


@contextmanager
def open_client(scheduler: str | None, n_workers: int | None) -> Iterator[None]:
    with ExitStack() as stack:
        _connect(stack, scheduler, n_workers)
        yield


def _connect(stack: ExitStack, scheduler: str | None, n_workers: int | None) -> None:
    dask = import_dask()
    import distributed

    if scheduler is None:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="emstep-"))
        stack.enter_context(dask.config.set({"temporary-directory": folder}))
        cluster = distributed.LocalCluster(
            n_workers=n_workers, threads_per_worker=1, silence_logs=logging.CRITICAL, **LOOPBACK
        )
        stack.enter_context(distributed.Client(stack.enter_context(cluster)))
        return
    try:
        client = stack.enter_context(distributed.Client(scheduler, timeout=CONNECT_SECONDS))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    if not client.nthreads():
        logging.getLogger("emstep").info("The scheduler at %s has no workers yet; waiting for one.", scheduler)
        client.wait_for_workers(1)

"""The options that every fitting job shares: how hard it tries, and where it runs."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from emstep.data.dask.client import open_client
from emstep.data.names import count_of
from emstep.data.output import PathLike
from emstep.engine import Fit, Settings, Step
from emstep.engine.values import flatten
from emstep.errors import InputError
from emstep.shell.checkpoint import Checkpoint
from emstep.shell.result import TextTable


@dataclass
class Effort:
    """The keywords that a job's public function takes as `**effort`. docs/api.md explains them."""

    n_init: int | None = None
    max_iter: int = Settings.max_iter
    tol: float | None = None
    seed: int | None = Settings.seed
    n_jobs: int | None = None
    accelerate: bool = True
    callback: Callable[[Step], object] | None = None
    progress: bool = True
    trace: bool = False
    checkpoint: PathLike | None = None
    workers: int | None = None
    scheduler: str | None = None
    steps: list[Step] = field(default_factory=list, init=False)
    """With `trace`, the plain EM steps taken."""

    def __post_init__(self) -> None:
        if self.scheduler and self.workers:
            raise InputError("give --scheduler or --workers, not both")
        if self.trace and self.checkpoint:
            raise InputError("--trace prints every step from the start, so it cannot go with --checkpoint")

    @property
    def on_dask(self) -> bool:
        return bool(self.scheduler or self.workers)

    def settings(self, default_tol: float = Settings.tol, checkpoint: Checkpoint | None = None) -> Settings:
        return Settings(
            tol=default_tol if self.tol is None else self.tol,
            max_iter=self.max_iter,
            accelerate=self.accelerate and not self.trace,
            n_init=self.n_init,
            seed=self.seed,
            n_jobs=self.n_jobs,
            callback=self._record if self.trace else self.callback,
            progress=self.progress,
            checkpoint=checkpoint,
        )

    def _record(self, step: Step) -> object:
        self.steps.append(step)
        return self.callback and self.callback(step)

    @contextmanager
    def running(
        self, inputs: Iterable[Any], options: Mapping[str, Any], default_tol: float = Settings.tol
    ) -> Iterator[Settings]:
        """The engine's settings, with any Dask client and checkpoint open.

        `inputs` are the job's data and `options` all else that decides its answer: a checkpoint made with others is
        refused.
        """
        with ExitStack() as stack:
            checkpoint = None
            if self.checkpoint is not None:
                own = {"n_init": self.n_init, "max_iter": self.max_iter, "tol": self.tol, "seed": self.seed}
                checkpoint = Checkpoint(Path(self.checkpoint), inputs, own | dict(options))
                stack.callback(checkpoint.write)
                if checkpoint.resumed:
                    logging.getLogger("emstep").info("Resuming from %s", self.checkpoint)
            if self.on_dask:
                stack.enter_context(open_client(self.scheduler, self.workers))
            yield self.settings(default_tol, checkpoint)


def trace_table(
    steps: Iterable[Step], names: Sequence[str], values: Callable[[Any], Iterable[float]] = flatten
) -> TextTable:
    """Plain EM steps, with a column for each of `values(params)`."""
    rows = [
        [step.iteration, f"{step.log_likelihood:.6f}", *(f"{value:.6f}" for value in values(step.params))]
        for step in steps
    ]
    return TextTable(["step", "log-likelihood", *names], rows)


def fit_fields(fit: Fit) -> dict[str, Any]:
    """The keys that every command's `--json` has."""
    return {
        "log_likelihood": fit.log_likelihood,
        "converged": fit.converged,
        "iterations": fit.n_iter,
        "starts": fit.starts,
    }


def fit_line(fit: Fit, origin: str = "") -> str:
    """`origin` says where a single start came from, if more than chance chose it."""
    ending = "converged" if fit.converged else "NOT converged (raise --max-iter)"
    updates = count_of(fit.n_iter, "update")
    return f"Log-likelihood {fit.log_likelihood:.4f}, {ending} after {updates} ({origin or fit.starts})."

"""The options of a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Protocol

from emstep.engine.results import Step
from emstep.errors import InputError

State = dict[str, Any]
"""Where a fit stands: numbers and arrays. Arrays may come back as lists."""


class Recorder(Protocol):
    """Remembers each of a job's fits, which must begin in the same order every time the job runs."""

    def begin(self) -> State | None:
        """Turn to the next fit, and give its last recorded state if it has one."""

    def is_due(self) -> bool:
        """Whether it is time to record the fit in progress again."""

    def record(self, state: State) -> None: ...


@dataclass(frozen=True)
class Settings:
    """How hard a fit tries. These are the keywords of `fit`."""

    tol: float = 1e-8
    """Stop when the projected remaining gain in the total objective is below this. Zero runs `max_iter` updates."""
    max_iter: int = 10_000
    accelerate: bool = True
    n_init: int | None = None
    """Starts to race. None lets the model choose; 1 turns racing off."""
    race_tol: float = 1e-3
    """The looser `tol` to which starts are run while they are only being compared."""
    seed: int | None = 0
    n_jobs: int | None = None
    """Threads. None or -1 is every core, -2 all but one. The answer does not depend on it."""
    callback: Callable[[Step], object] | None = None
    """Sees the start and each update of the climb that is returned. Returning True stops the fit."""
    progress: bool = True
    """Whether a long fit shows a bar when stderr is a terminal."""
    checkpoint: Recorder | None = None
    """Where the final climb records its state as it goes, and resumes from."""

    def __post_init__(self) -> None:
        if not self.tol >= 0:
            raise InputError(f"tol must be zero or more, not {self.tol!r}")
        if not isinstance(self.max_iter, Integral) or self.max_iter < 0:
            raise InputError(f"max_iter must be a whole number, zero or more, not {self.max_iter!r}")
        if self.n_init is not None and (not isinstance(self.n_init, Integral) or self.n_init < 1):
            raise InputError(f"n_init must be a whole number, 1 or more, not {self.n_init!r}")
        if isinstance(self.seed, Real) and (not isinstance(self.seed, Integral) or self.seed < 0):
            raise InputError(f"the seed must be a whole number, zero or more, not {self.seed!r}")
        if self.n_jobs == 0:
            raise InputError("n_jobs must not be 0: give a number of threads, or -1 for every core")

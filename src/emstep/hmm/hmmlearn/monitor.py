"""hmmlearn's monitor, through which users watch a fit, set its limits and stop it."""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from emstep.engine import Fit, Step


class ConvergenceMonitor:
    """The progress of a fit, as a model's `monitor_`. A subclass that overrides `converged` can stop a fit.

    `tol`, `n_iter` and `verbose` are the model's, unless you set them or assign a monitor of your own: the fit then
    obeys them. `history` has the log-likelihood before each update.

    >>> from emstep import hmm
    >>> hmm.PoissonHMM(1).fit([[2], [4]]).monitor_.converged
    True
    """

    def __init__(self, tol: float | None, n_iter: int, verbose: bool) -> None:
        self.tol, self.n_iter, self.verbose = tol, n_iter, verbose
        self._reset()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(iter={self.iter}, converged={self.converged}, tol={self.tol})"

    def _reset(self) -> None:
        self.history: deque[float] = deque()
        self.iter, self._tolerance_met = 0, False

    def report(self, log_prob: float) -> None:
        if self.verbose:
            gain = log_prob - self.history[-1] if self.history else np.nan
            print(f"{self.iter + 1:>10d} {log_prob:>16.8f} {gain:>+16.8f}", file=sys.stderr)
        self.history.append(log_prob)
        self.iter += 1

    @property
    def converged(self) -> bool:
        return self._tolerance_met


def listener(monitor: Any) -> Callable[[Step], bool] | None:
    """Reset the monitor, and give a callback if it must see each update as it happens."""
    before = []
    monitor._reset()

    def listen(step: Step) -> bool:
        before.append(step.log_likelihood)
        if step.iteration:
            monitor.report(before[-2])
        return bool(step.iteration and monitor.converged)

    return listen if monitor.verbose or type(monitor) is not ConvergenceMonitor else None


def conclude(monitor: Any, fit: Fit, listened: bool) -> None:
    """Tell the monitor how the fit ended, and its updates too unless it `listened` to them."""
    judges = type(monitor).converged is not ConvergenceMonitor.converged
    for log_likelihood in () if listened else fit.trace[:-1].tolist():
        monitor.report(log_likelihood)
    for _ in range(2):  # a monitor of the user's judges by its last two values, and the top is where EM stays
        if fit.converged and judges and not (monitor.history and monitor.converged):
            monitor.report(fit.log_likelihood)
    monitor._tolerance_met = fit.converged

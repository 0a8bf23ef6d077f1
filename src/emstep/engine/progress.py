"""A progress bar that appears only when a job in a terminal turns out to be long."""

import sys
from threading import Lock
from time import monotonic
from typing import Any, Self

PATIENCE = 1.0  # seconds before the bar appears
REFRESH = 0.1  # seconds between drawings


class ProgressBar:
    _one_at_a_time = Lock()  # a job made of many fits shows its own bar, not theirs

    def __init__(self, wanted: bool = True) -> None:
        self.active = wanted and sys.stderr is not None and sys.stderr.isatty()
        self._due = monotonic() + PATIENCE
        self._bar: Any = None
        self._drawing = Lock()

    def __enter__(self) -> Self:
        self.active = self.active and self._one_at_a_time.acquire(blocking=False)
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.stop()
        if self.active:
            self._one_at_a_time.release()

    def show(self, text: str, share_done: float | None = None) -> None:
        if not self.active or monotonic() < self._due:
            return
        with self._drawing:
            self._due = monotonic() + REFRESH
            if self._bar is None:
                from rich.console import Console
                from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

                columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
                self._bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
                self._bar.add_task(text, total=None)
                self._bar.start()
            total = None if share_done is None else 1.0
            self._bar.update(self._bar.task_ids[0], description=text, total=total, completed=share_done)
